"""Hypothesis strategies for formulas and traces, to property-test controllers and monitors.

```python
from hypothesis import given
from twtl.strategies import satisfying

@given(satisfying(twtl.parse("[H^3 x > 0.5]^[0,20]")))
def test_alarm_stays_off(trace): ...
```
"""

import math
import random
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._monitor.ranges import read_ranges
from twtl._robustness.trace import Array

try:
    from hypothesis import assume
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "twtl.strategies needs Hypothesis: pip install hypothesis", name=error.name
    ) from error

from twtl.strategies._formulas import formulas
from twtl.strategies._samples import Demands, Samples
from twtl.strategies._search import Schedule

__all__ = ["formulas", "satisfying", "traces", "violating"]

Ranges: TypeAlias = Mapping[str, tuple[float, float]]

_MAX_SAMPLES = 100_000


def traces(
    formula: Formula, *, length: int | None = None, ranges: Ranges | None = None
) -> st.SearchStrategy[dict[str, Array]]:
    """Traces of the signals that `formula` reads, whatever their verdict.

    Args:
        formula: A signal that it uses only as a proposition is Boolean, unless it has a range.
        length: The samples in a trace. The default is `horizon + 1`, or three times that for an
            endless formula.
        ranges: The (low, high) of some signals, which the formula need not read. The others go up
            to twice the formula's largest number, in both directions.
    """
    return _with_verdict(formula, None, length, ranges)


def satisfying(
    formula: Formula, *, length: int | None = None, ranges: Ranges | None = None
) -> st.SearchStrategy[dict[str, Array]]:
    """`traces` that satisfy `formula`. They are built, so a rare verdict is no obstacle.

    The search is random. Where it finds nothing, Hypothesis raises `Unsatisfiable`.
    """
    return _with_verdict(formula, True, length, ranges)


def violating(
    formula: Formula, *, length: int | None = None, ranges: Ranges | None = None
) -> st.SearchStrategy[dict[str, Array]]:
    """`traces` that do not satisfy `formula`, found as for `satisfying`."""
    return _with_verdict(formula, False, length, ranges)


def _with_verdict(
    formula: Formula, verdict: bool | None, length: int | None, ranges: Ranges | None
) -> st.SearchStrategy[dict[str, Array]]:
    if not isinstance(formula, Formula):
        raise TwtlError(f"traces are drawn for a parsed formula, not for {formula!r}")
    count = (formula.horizon + 1) * (3 if formula.endless else 1) if length is None else length
    if not 0 <= count <= _MAX_SAMPLES:
        raise TwtlError(f"a drawn trace has 0 to {_MAX_SAMPLES:,} samples, not {count:,}")
    limits = read_ranges(ranges or {})
    if not all(math.isfinite(high - low) for low, high in limits.values()):
        raise TwtlError("traces are drawn from finite ranges")
    samples = Samples(formula, limits)
    # The first search loads the kernels and is slow, which Hypothesis must not count as a draw.
    samples.meeting(frozenset())
    if verdict is not None:
        Schedule(samples, formula.semantics, random.Random(0)).force_whole(
            formula.evaluator, count, verdict
        )
    kinds = [_values(*ends, boolean=i in samples.booleans) for i, ends in enumerate(samples.ranges)]
    rows = [arrays(float, count, elements=kind, fill=kind) for kind in kinds]

    @st.composite
    def repaired(draw: st.DrawFn) -> dict[str, Array]:
        """A drawn trace, in which only the samples that miss their demands are replaced."""
        values = np.array([draw(row) for row in rows])
        rng = random.Random(draw(st.integers(0, 2**32)))
        schedule = Schedule(samples, formula.semantics, rng)
        if verdict is not None:
            assume(schedule.force_whole(formula.evaluator, count, verdict))
        demands = [schedule.demands.get(time, frozenset()) for time in range(count)]
        (_repair_in_order if formula.lookback else _repair)(samples, values, demands, rng)
        trace = samples.as_trace(values)
        # An endless formula needs a start that settles, which a short trace may not have.
        assume(not (formula.endless and verdict) or formula.satisfied(trace))
        return trace

    return repaired()


def _repair(samples: Samples, values: Array, demands: list[Demands], rng: random.Random) -> None:
    times: dict[Demands, list[int]] = defaultdict(list)
    for time, own in enumerate(demands):
        times[own].append(time)
    for own, some in times.items():
        missed = np.array(some)[samples.shortfall(values[:, some], own) > 0]
        if missed.size:
            good = samples.meeting(own)
            assume(good.size)
            values[:, missed] = good[:, rng.choices(range(good.shape[1]), k=missed.size)]


def _repair_in_order(
    samples: Samples, values: Array, demands: list[Demands], rng: random.Random
) -> None:
    """With `prev`, a sample has to suit those before it. If none does, they are replaced too."""
    rows, count = values.shape
    for time, own in enumerate(demands):
        now = samples.with_past(values, np.array([time]))
        if samples.shortfall(now, own).item():
            good = samples.evolve(own, now[rows:]) if time else now[:, :0]
            good = good if good.size else samples.meeting(own)
            assume(good.size)
            chosen = good[:, rng.randrange(good.shape[1])].reshape(-1, rows)[: time + 1]
            values[:, time + 1 - len(chosen) : time + 1] = chosen[::-1].T
    whole = samples.with_past(values, np.arange(count))
    assume(not any(samples.shortfall(whole[:, [t]], own).item() for t, own in enumerate(demands)))


def _values(low: float, high: float, *, boolean: bool) -> st.SearchStrategy[float]:
    if boolean:
        return st.sampled_from((-1.0, 1.0))
    # Round numbers make ties, at which strict and weak comparisons differ.
    return st.floats(low, high) | st.floats(low, high).map(
        lambda value: min(max(round(2 * value) / 2, low), high)
    )
