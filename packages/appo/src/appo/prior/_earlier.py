"""Going on from another run's policy, as it is, under a task that differs in its numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from appo._arrays import Arrays, Floats
from appo._errors import AppoError
from appo._settings import Settings
from appo._setup import CLONE, Setup
from appo.environment._problem import Problem
from appo.play._figures import outcomes
from appo.policy._policy import Policy
from appo.policy._storing import require_same_network, stored_policy
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._task import Task

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.]*(e[-+]?\d+)?")
_WINDOW_CLOCK = re.compile(r".*,(\d+|\.\.\.)\]: elapsed", re.DOTALL)


def going_on(task: Task, settings: Settings, asked: Mapping[str, Any]) -> tuple[Problem, Settings]:
    """The problem and the settings of a run that starts from `settings.start_from`.

    The earlier run decides the layout, the network's size and the mixture, over the task's own
    settings. What the user has `asked` for must agree with it.
    """
    assert settings.start_from is not None
    folder = Path(settings.start_from)
    checkpoint = read_checkpoint(folder)
    before, old = checkpoint.header.settings, checkpoint.header.problem
    require_same_network(folder, old.task, task)
    problem = Problem.of(task, like=old)
    if _shape(old) != _shape(problem):
        raise AppoError(
            f"The policy of {folder} sees the progress of {old.task.formula}, and can't start on "
            f"{task.formula}. Deadlines, holds, thresholds and what a name stands for may change. "
            "For another shape, give that run as the task's `offline`, and it is cloned."
        )
    if before.mixture != "none" and "clone" not in checkpoint.groups and task.offline is None:
        raise AppoError(f"The mixture of {folder} holds an OfflinePolicy. Give it as `offline`.")
    kept = {"hidden": before.hidden, "mixture": before.mixture}
    kept |= {"warm_start": True, "warm_critic": False, "screen": False}
    for name, value in (kept | dict.fromkeys(["std", "temperature"])).items():
        if asked.get(name) not in (None, value):
            raise AppoError(f"The policy of {folder} is taken as it is, so leave {name} out.")
    return problem, replace(settings, **kept)  # type: ignore[arg-type]


def earlier_policy(setup: Setup) -> tuple[Policy, Arrays, float]:
    """The policy to start from, the arrays that were saved with it, and its success rate here.

    Its clocks are shares of deadlines. It may do better if they run at their old pace, so that it
    acts as it did, or at the new one, so that it keeps to a new timetable. Episodes decide.
    """
    problem, settings, machine = setup
    assert settings.start_from is not None
    checkpoint = read_checkpoint(Path(settings.start_from))
    old_pace, tried = _spans(problem) / _spans(checkpoint.header.problem), []
    for stretch in [old_pace] + [np.ones_like(old_pace)] * bool((old_pace != 1).any()):
        policy = stored_policy(problem, settings, checkpoint.groups, machine.device)
        for half in (policy, policy.offline) if "clone" in checkpoint.groups else (policy,):
            assert isinstance(half, Policy)
            centre = half.normaliser.shift * half.normaliser.gain
            half.network.absorb((stretch - 1) * centre, stretch)
        tried.append((outcomes(setup.test(policy.actor, CLONE)), policy))
    figures, policy = max(tried, key=lambda x: (x[0]["success_rate"], x[0]["stages_met"]))
    return policy, checkpoint.groups["policy"], figures["success_rate"]


def _spans(problem: Problem) -> Floats:
    """For each feature that is a clock, the samples in which it reaches 1. For the others, 1."""
    spans, samples = np.ones(problem.width, np.float32), problem.formula.horizon + 1
    first = problem.observations.width
    spans[first] = samples
    for index, name in enumerate(problem.feature_names[first:], first):
        if window := _WINDOW_CLOCK.fullmatch(name):
            spans[index] = samples if window[1] == "..." else min(int(window[1]) + 1, samples)
    if problem.ends_on_time:
        spans[-1] = problem.episode_steps
    return spans


def _shape(problem: Problem) -> list[str]:
    """What the features of the task's progress mean, but for the numbers in them."""
    return [_NUMBER.sub("#", name) for name in problem.feature_names[problem.observations.width :]]
