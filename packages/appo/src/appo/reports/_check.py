"""A look at a task before training: what random and offline play make of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from appo._arrays import Signals
from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo._setup import Setup
from appo.environment._backends import backend_name
from appo.environment._problem import Problem
from appo.play._arena import Actor, Arena, random_actor
from appo.reports._evaluation import Evaluation, evaluation_of
from appo.reward._referee import Episode
from appo.tasks._files import load_task
from appo.tasks._task import Task

_ENVS, _EPISODES = 8, 200


class Range(NamedTuple):
    """The values that a signal, or a predicate's margin, has taken."""

    least: float
    most: float
    holds: float | None = None
    """For a predicate, the share of the samples at which it is true."""


@dataclass(frozen=True)
class Play:
    """What one policy made of the task."""

    steps: int
    signals: dict[str, Range]
    predicates: dict[str, Range]
    evaluation: Evaluation

    def __str__(self) -> str:
        width = max(map(len, ["margin of", *self.signals, *self.predicates]))
        lines = [f"{'signal':{width}} {'least':>10} {'most':>10}"]
        lines += [f"{n:{width}} {r.least:10.4g} {r.most:10.4g}" for n, r in self.signals.items()]
        lines.append(f"\n{'margin of':{width}} {'least':>10} {'most':>10} {'holds':>8}")
        for name, (least, most, holds) in self.predicates.items():
            share = "never" if not holds else "always" if holds == 1 else f"{holds:.2%}"
            lines.append(f"{name:{width}} {least:10.4g} {most:10.4g} {share:>8}")
        return "\n".join([*lines, "", str(self.evaluation)])


@dataclass(frozen=True)
class Check:
    """A task, as each policy played it. Print it for the report."""

    heading: str
    plays: dict[str, Play]
    """By policy: "random", and "offline" or the demonstrations' "clone" if the task has one."""

    def __str__(self) -> str:
        parts = [f"== {who}: {play.steps:,} steps ==\n{play}" for who, play in self.plays.items()]
        plays = list(self.plays.values())
        never = [n for n in plays[0].predicates if not any(p.predicates[n].holds for p in plays)]
        if never:
            parts.append(
                f"Never true: {'; '.join(never)}. Where the task needs one to be, check its "
                "names and numbers against the ranges above."
            )
        return "\n\n".join([self.heading, *parts])


def check(
    task: str | Path | Task, *, seconds: float = 2.0, seed: int = 0, machine: Machine | None = None
) -> Check:
    """Play a task at random and by its offline policy, each for at most about `seconds`."""
    if not seconds > 0 or seed < 0:
        raise AppoError("seconds must be positive, and the seed must be zero or more.")
    problem, rng = Problem.of(load_task(task)), np.random.default_rng(seed)
    task, machine, plays = problem.task, machine or Machine(), {}
    for name, actor in _actors(problem, rng):
        with Arena.open(problem, _ENVS, rng, machine) as arena:
            plays[name] = _play(arena, actor, seconds)
    limit = f"at most {problem.episode_steps:,} steps" if problem.episode_steps else "no time limit"
    heading = (
        f"{task.name}: {' '.join(task.formula.split())}\n"
        f"An attempt takes up to {problem.formula.horizon + 1:,} steps, "
        f"and an episode has {limit}. The back end is {backend_name(task, machine)}."
    )
    return Check(heading, plays)


def _actors(problem: Problem, rng: np.random.Generator) -> Iterator[tuple[str, Actor]]:
    yield "random", random_actor(problem.actions, rng)
    task = problem.task
    if not task.has_offline:
        return
    # These bring in torch, which a task with no prior knowledge need not wait for.
    from appo.networks._device import placed
    from appo.prior._actors import as_actor, resolve_offline
    from appo.prior._prior import Prior
    from appo.prior._trials import run_trials

    with placed(problem, Machine(device="cpu")) as machine:
        if task.offline is not None:
            yield "offline", as_actor(resolve_offline(task.offline), problem, rng)
            return
        setup = Setup(problem, Settings(method="bc-init").resolved(problem), machine)
        clone = Prior.learn(setup, run_trials(setup, rng), rng).clone
        yield "clone", as_actor(clone, problem, rng)


def _play(arena: Arena, actor: Actor, seconds: float) -> Play:
    problem, seen, deadline = arena.referee.problem, [], None
    by_env: list[list[Episode]] = [[] for _ in range(_ENVS)]
    for ruling, counts in arena.watch(actor, _EPISODES):
        for episode in ruling.episodes:
            by_env[episode.env].append(episode)
        seen.append({name: values[counts] for name, values in ruling.signals.items()})
        # The first step may have had to compile.
        deadline = deadline or time.perf_counter() + seconds
        if time.perf_counter() > deadline:
            break
    signals = {name: np.concatenate([step[name] for step in seen]) for name in seen[0]}
    ranges = {name: Range(float(v.min()), float(v.max())) for name, v in signals.items()}
    predicates = _predicates(problem, signals) if signals else {}
    steps = len(next(iter(signals.values()), ()))
    # As many from each environment as the slowest has ended, so that short ones don't prevail.
    episodes = list(chain(*zip(*by_env, strict=False)))
    return Play(steps, ranges, predicates, evaluation_of(problem, episodes))


def _predicates(problem: Problem, signals: Signals) -> dict[str, Range]:
    """The named predicates that are about one sample, and then each comparison."""
    samples = {name: values[:, None] for name, values in signals.items()}
    found = {}
    for name in (*problem.task.predicates, *problem.formula.predicates):
        part = problem.task.parse(problem.task.predicates.get(name, name))
        if not part.horizon and part.signals and set(part.signals) <= signals.keys():
            margins, holds = part.robustness(samples), np.mean(part.satisfied(samples))
            found[name] = Range(float(np.min(margins)), float(np.max(margins)), float(holds))
    return found
