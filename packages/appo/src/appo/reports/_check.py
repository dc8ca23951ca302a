"""A look at a task before training: what random and offline play make of it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import twtl
from appo._arrays import Array, Signals
from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo._setup import Setup
from appo.environment._backends import Step, backend_name
from appo.environment._problem import Problem
from appo.environment._signals import Past, plain_array
from appo.play._arena import Actor, Arena, random_actor
from appo.reports._evaluation import Evaluation, evaluation_of
from appo.reports._waiting import waiting
from appo.reward._referee import Episode
from appo.tasks._files import load_task
from appo.tasks._task import Task

_ENVS, _EPISODES, _MOST_LISTED = 8, 200, 12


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
    """Those of numbers. Each entry of a vector has its own: `goal[0]`."""
    predicates: dict[str, Range]
    evaluation: Evaluation
    words: dict[str, list[str]]
    """What each signal of words has been."""

    def __str__(self) -> str:
        width = max(map(len, ["margin of", *self.signals, *self.predicates]))
        lines = [f"{'signal':{width}} {'least':>10} {'most':>10}"]
        lines += [f"{n:{width}} {r.least:10.4g} {r.most:10.4g}" for n, r in self.signals.items()]
        lines += [f"{n:{width}} {', '.join(w[:_MOST_LISTED])}" for n, w in self.words.items()]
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
    signals: dict[str, int]
    """Every signal that the task could read, with how many numbers it has. Words have none."""
    waiting: str | None
    """If the task forces an agent to wait for a window to close, how to write it without."""

    def __str__(self) -> str:
        parts = [f"== {who}: {play.steps:,} steps ==\n{play}" for who, play in self.plays.items()]
        plays = list(self.plays.values())
        never = [n for n in plays[0].predicates if not any(p.predicates[n].holds for p in plays)]
        if never:
            parts.append(
                f"Never true: {'; '.join(never)}. Where the task needs one to be, check its "
                "names and numbers against the ranges above."
            )
        return "\n\n".join(filter(None, [self.heading, *parts, self.waiting]))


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
    length = f"An attempt takes up to {problem.attempt_steps:,} steps, and an episode has {limit}."
    if problem.formula.endless:
        length = f"An episode must last its {problem.attempt_steps:,} steps with no violation."
    signals, others = _offered(problem, arena.last)
    lines = [
        f"{task.name}: {' '.join(task.formula.split())}",
        f"{length} The back end is {backend_name(task, machine)}.",
        f"Signals: {_listed(signals) or 'none'}.",
        *[f"Listing them under `info` would add: {_listed(others)}."] * bool(others),
    ]
    if task.action_mask is None and "action_mask" in signals | others:
        lines.append('There is an action mask, which is ignored. Add action_mask = "action_mask".')
    return Check("\n".join(lines), plays, signals, waiting(problem))


def _offered(problem: Problem, step: Step) -> tuple[dict[str, int], dict[str, int]]:
    """The sizes of the signals that there are, and of the other entries of `info`."""

    def sizes(batches: Mapping[str, Any]) -> dict[str, int]:
        arrays = {name: plain_array(values) for name, values in batches.items()}
        usable = {name: array for name, array in arrays.items() if array.dtype.kind in "biufUS"}
        return {name: a.size // _ENVS * (a.dtype.kind in "biuf") for name, a in usable.items()}

    task, sources = problem.task, problem.sources
    infos = sizes({name: v for name, v in step.info.items() if not str(name).startswith("_")})
    found = {name: len(place.columns) for name, place in sources.offered.items() if name != "_"}
    found |= {name: infos.pop(name) for name in task.info if name in infos}
    if task.signals is not None:
        found |= sizes(sources.computed(step.observation, step.info))
    return found, infos


def _listed(sizes: dict[str, int]) -> str:
    kinds = {0: " (words)", 1: ""}
    return ", ".join(f"{name}{kinds.get(n, f' ({n} numbers)')}" for name, n in sizes.items())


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
    past = Past(max(phi.lookback for phi in (problem.formula, *_states(problem).values())))
    for ruling, counts in arena.watch(actor, _EPISODES):
        for episode in ruling.episodes:
            by_env[episode.env].append(episode)
        recent = past.extend(ruling.signals, ruling.state.steps == 1)
        seen.append({name: values[counts] for name, values in recent.items()})
        # The first step may have had to compile.
        deadline = deadline or time.perf_counter() + seconds
        if time.perf_counter() > deadline:
            break
    traces = {name: np.concatenate([step[name] for step in seen]) for name in seen[0]}
    ranges: dict[str, Range] = {}
    words: dict[str, list[str]] = {}
    for name, trace in traces.items():
        if name in problem.sources.words:
            words[name] = np.unique(trace[:, -1]).astype(str).tolist()
        elif name in problem.sources.vectors:
            ranges |= {f"{name}[{i}]": _range(entry) for i, entry in enumerate(trace[:, -1].T)}
        else:
            ranges[name] = _range(trace[:, -1])
    predicates = _predicates(problem, traces, past) if traces else {}
    steps = len(next(iter(traces.values()), ()))
    # As many from each environment as the slowest has ended, so that short ones don't prevail.
    episodes = list(chain(*zip(*by_env, strict=False)))
    return Play(steps, ranges, predicates, evaluation_of(problem, episodes), words)


def _range(values: Array, holds: Array | None = None) -> Range:
    share = None if holds is None else float(holds.mean())
    return Range(float(values.min()), float(values.max()), share)


def _states(problem: Problem) -> dict[str, twtl.Formula]:
    """The named predicates that are about one sample."""
    named, parts = problem.task.predicates, {}
    for name, text in named.items():
        with suppress(twtl.TwtlError):  # A sub-formula may need the task's reading.
            parts[name] = twtl.parse(text, definitions=named)
    return {name: p for name, p in parts.items() if p.signals and not (p.horizon or p.endless)}


def _predicates(problem: Problem, traces: Signals, past: Past) -> dict[str, Range]:
    """Those states and then each comparison, at the last sample of each trace."""
    found = {}
    for name, state in _states(problem).items():
        # One that the task does not use may read other signals.
        with suppress(twtl.TwtlError):
            now = past.at_end(state)
            found[name] = _range(now.robustness(traces), now.satisfied(traces))
    atoms = zip(problem.formula.predicates, *problem.formula.atom_values(traces), strict=True)
    return found | {name: _range(margins[:, -1], holds[:, -1]) for name, margins, holds in atoms}
