"""Recording a policy to a file."""

from pathlib import Path
from typing import Any

import numpy as np

from appo._atomic import check_new
from appo._errors import AppoError
from appo._machine import Machine
from appo.demonstrations._datasets import write_demonstrations
from appo.demonstrations._demonstrations import Recorder
from appo.demonstrations._replay import replay
from appo.environment._problem import Problem
from appo.play._arena import Arena
from appo.play._figures import outcomes
from appo.prior._actors import as_actor, resolve_offline
from appo.tasks._files import load_task
from appo.tasks._task import Task

_MOST_ENVS = 32


def record_demonstrations(
    task: str | Path | Task,
    out: str | Path,
    policy: Any = None,
    *,
    episodes: int = 50,
    greedy: bool = False,
    seed: int = 0,
    machine: Machine | None = None,
) -> dict[str, float]:
    """Write whole episodes of a policy to a new NPZ file, and give their true figures.

    `policy` is anything that a task's `offline` may be, and by default that.
    """
    task, out = load_task(task), Path(out)
    check_new(out, (".npz",))
    if (policy := task.offline if policy is None else policy) is None:
        raise AppoError("The task has no offline policy, so give a policy to record.")
    if episodes < 1 or seed < 0:
        raise AppoError("There must be at least one episode, and the seed must be zero or more.")
    problem, rng = Problem.of(task), np.random.default_rng(seed)
    actor = as_actor(resolve_offline(policy), problem, None if greedy else rng)
    with Arena.open(problem, min(episodes, _MOST_ENVS), rng, machine or Machine()) as arena:
        demonstrations = Recorder(arena, actor).episodes(episodes)
    write_demonstrations(out, demonstrations, problem)
    return outcomes(replay(problem, demonstrations).finished)
