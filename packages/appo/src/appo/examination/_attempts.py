"""What twtl says of each attempt at the task: its margins and, if it failed, why."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

import twtl
from appo._arrays import Floats, Signals
from appo.environment._problem import Problem
from appo.examination._episodes import Played, Seat


class Attempt(NamedTuple):
    seat: Seat
    first: int
    """The sample of its episode at which it began."""
    trace: Signals
    """Up to its verdict."""
    robustness: float
    """Where the samples leave it open, the bound nearer to zero. -inf if it ended early."""
    relaxation: float
    """How many steps late it was or, below zero, had to spare."""
    cause: twtl.Cause | None
    """None if it succeeded."""


@dataclass(frozen=True)
class CauseCount:
    """How many attempts failed for one cause. `twtl.Cause` describes the other fields."""

    kind: str
    stage: int | None
    text: str
    count: int


@dataclass(frozen=True)
class Spread:
    """Five of the values that a figure took, by their rank."""

    least: float
    tenth: float
    """A tenth of the values are no greater."""
    median: float
    ninetieth: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        ranked = np.quantile(values, [0, 0.1, 0.5, 0.9, 1], method="inverted_cdf")
        return cls(*(ranked + 0.0).tolist())


def attempts_of(problem: Problem, episodes: Iterable[Played]) -> list[Attempt]:
    """Each attempt that was settled, in the order of play."""
    formula = problem.formula
    cuts = [cut for played in episodes for cut in _cuts(problem, played)]
    traces = [cut.longer if cut.won else cut.trace for cut in cuts]
    if formula.endless:
        lower = upper = _each(formula.robustness, traces)
    else:
        lower, upper = _each(lambda x: np.transpose(formula.bounds(x)[:2]), traces, (2,)).T
    late = _each(formula.relaxation, [cut.longer for cut in cuts])
    causes: dict[bytes, twtl.Cause] = {}
    attempts = []
    for cut, low, high, shift in zip(cuts, lower, upper, late, strict=True):
        cause, robustness = None, max(low, 0.0)
        if not cut.won:
            # A task that repeats fails often, and mostly with the same truth values.
            key = formula.atom_values(cut.trace)[1].tobytes()
            cause = causes[key] = causes.get(key) or _cause(problem, cut.trace)
            robustness = high
            if cause.kind == "ended early":
                robustness, shift = -math.inf, math.inf
        attempts.append(
            Attempt(cut.seat, cut.first, cut.trace, float(robustness), float(shift), cause)
        )
    return attempts


def count_causes(attempts: Iterable[Attempt]) -> tuple[CauseCount, ...]:
    """The commonest first."""
    counts = Counter(_whenever(x.cause) for x in attempts if x.cause)
    return tuple(CauseCount(x.kind, x.stage, x.text, n) for x, n in counts.most_common())


def worst_first(attempts: Iterable[Attempt]) -> list[Attempt]:
    """The least robust failure of each cause, then the next of each, and the successes last."""
    ranks: Counter[twtl.Cause] = Counter()

    def rank(attempt: Attempt) -> float:
        if attempt.cause is None:
            return math.inf
        ranks[cause := _whenever(attempt.cause)] += 1
        return ranks[cause]

    return sorted(sorted(attempts, key=lambda x: (x.robustness, -x.relaxation)), key=rank)


def _whenever(cause: twtl.Cause) -> twtl.Cause:
    return replace(cause, sample=0)


def _cause(problem: Problem, trace: Signals) -> twtl.Cause:
    # A log may end while a rule still holds. An episode that the environment ends has failed it.
    found = problem.formula.explain(trace).cause
    return found or twtl.Cause("ended early", None, problem.task.formula, _length(trace) - 1)


class _Cut(NamedTuple):
    seat: Seat
    first: int
    won: bool
    trace: Signals
    longer: Signals


def _cuts(problem: Problem, played: Played) -> Iterator[_Cut]:
    """Each attempt's samples up to its verdict, and with those that were played after it."""
    signals, samples, horizon = played.signals, _length(played.signals), problem.formula.horizon
    if played.rests:
        rows = np.minimum(np.arange(samples + horizon), samples - 1)
        signals = {name: values[rows] for name, values in signals.items()}
    first = 0
    for last, won in played.verdicts:
        stop = last + 1
        if played.rests and stop == samples:
            stop = samples + horizon if problem.formula.endless else first + horizon + 1
        reach = max(stop, first + problem.attempt_steps * (1 if won else 2))
        trace, longer = ({k: v[first:to] for k, v in signals.items()} for to in (stop, reach))
        yield _Cut(played.seat, first, won, trace, longer)
        first = last + 1


def _each(
    measure: Callable[[Signals], Any], traces: list[Signals], shape: tuple[int, ...] = ()
) -> Floats:
    """A figure of each trace. Those of one length are measured as a batch."""
    alike, figures = defaultdict(list), np.empty((len(traces), *shape))
    for index, trace in enumerate(traces):
        alike[_length(trace)].append(index)
    for rows in alike.values():
        figures[rows] = measure({k: np.stack([traces[i][k] for i in rows]) for k in traces[0]})
    return figures


def _length(trace: Signals) -> int:
    return len(next(iter(trace.values())))
