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
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._monitor.ranges import read_ranges
from twtl._robustness.trace import Array
from twtl._syntax.lengths import shortest
from twtl._syntax.printer import check_name
from twtl._syntax.tree import (
    SEMANTICS,
    And,
    Comparison,
    Concat,
    Constant,
    Hold,
    Node,
    Not,
    Number,
    Operator,
    Or,
    Proposition,
    Relation,
    Semantics,
    Signal,
    Term,
    Within,
    calculate,
    join,
)
from twtl.strategies._search import Demands, Samples, Schedule

try:
    from hypothesis import assume
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "twtl.strategies needs Hypothesis: pip install hypothesis", name=error.name
    ) from error

__all__ = ["formulas", "satisfying", "traces", "violating"]

Ranges: TypeAlias = Mapping[str, tuple[float, float]]

_MAX_SAMPLES = 100_000
_RELATIONS: tuple[Relation, ...] = (">", "<", ">=", "<=", "==", "!=")
_OPERATORS: tuple[Operator, ...] = ("+", "-", "*", "min", "max", "abs", "neg")


@st.composite
def formulas(
    draw: st.DrawFn,
    *,
    propositions: Sequence[str] = ("A", "B"),
    signals: Sequence[str] = ("x", "y"),
    semantics: Semantics | None = None,
    max_depth: int = 3,
    max_duration: int = 3,
) -> Formula:
    """Formulas with every operator, in which each window has room for its body.

    Args:
        propositions: The names to use as propositions.
        signals: The names to use in comparisons.
        semantics: The reading, or any of the three.
        max_depth: The levels of operators above the holds.
        max_duration: The longest hold, and the most that a window waits or has to spare.
    """
    if not propositions and not signals:
        raise TwtlError("formulas need at least one proposition or signal")
    for name in (*propositions, *signals):
        check_name(name)
    reading = semantics or draw(st.sampled_from(SEMANTICS))
    durations = st.integers(0, max_duration)

    def term(depth: int) -> Term:
        if depth == 0 or draw(st.integers(0, 3)) < 3:
            return Signal(draw(st.sampled_from(signals)))
        operator = draw(st.sampled_from(_OPERATORS))
        if operator in ("abs", "neg"):
            return calculate(operator, term(depth - 1))
        return calculate(operator, *draw(st.permutations([term(depth - 1), side(depth - 1)])))

    def side(depth: int) -> Term:
        return term(depth) if draw(st.integers(0, 3)) == 3 else Number(draw(st.integers(-2, 2)) / 2)

    def state(depth: int) -> Node:
        kinds = ["proposition"] * 4 * bool(propositions) + ["comparison"] * 4 * bool(signals)
        match draw(st.sampled_from(kinds + ["!", "!", "&", "|", "constant"] * bool(depth))):
            case "proposition":
                return Proposition(draw(st.sampled_from(propositions)))
            case "comparison":
                return Comparison(term(2), draw(st.sampled_from(_RELATIONS)), side(1))
            case "constant":
                return Constant(draw(st.booleans()))
            case "!":
                return Not(state(depth - 1))
            case kind:
                return join(And if kind == "&" else Or, [state(depth - 1), state(depth - 1)])

    def node(depth: int) -> Node:
        kinds = ["hold", "state"] + ["window", "*", "window", "*", "|", "&", "!"] * bool(depth)
        match draw(st.sampled_from(kinds)):
            case "hold":
                return Hold(draw(durations), state(2))
            case "state":
                return state(1)
            case "!":
                return Not(node(depth - 1))
            case "window":
                body, start = node(depth - 1), draw(durations)
                return Within(body, start, start + shortest(body, reading) + draw(durations))
            case kind:
                parts = [node(depth - 1) for _ in range(draw(st.integers(2, 3)))]
                return join(And if kind == "&" else Or if kind == "|" else Concat, parts)

    return Formula(node(max_depth), reading)


def traces(
    formula: Formula, *, length: int | None = None, ranges: Ranges | None = None
) -> st.SearchStrategy[dict[str, Array]]:
    """Traces of the signals that `formula` reads, whatever their verdict.

    Args:
        formula: A signal that it uses only as a proposition is Boolean, unless it has a range.
        length: The samples in a trace. The default is `horizon + 1`.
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
    count = formula.horizon + 1 if length is None else length
    if not 0 <= count <= _MAX_SAMPLES:
        raise TwtlError(f"a drawn trace has 0 to {_MAX_SAMPLES:,} samples, not {count:,}")
    limits = read_ranges(ranges or {}, list(ranges or {}))
    if not all(math.isfinite(high - low) for low, high in limits.values()):
        raise TwtlError("traces are drawn from finite ranges")
    samples = Samples(formula, limits)
    # The first search loads the kernels and is slow, which Hypothesis must not count as a draw.
    end = min(count - 1, formula.horizon)
    samples.meeting(frozenset())
    if verdict is not None:
        Schedule(samples, formula.semantics, random.Random(0)).force(formula.plain, 0, end, verdict)
    kinds = [_values(*ends, boolean=n in samples.booleans) for n, ends in samples.ranges.items()]
    rows = [arrays(float, count, elements=kind, fill=kind) for kind in kinds]

    @st.composite
    def repaired(draw: st.DrawFn) -> dict[str, Array]:
        """A drawn trace, in which only the samples that miss their demands are replaced."""
        values = np.array([draw(row) for row in rows])
        rng = random.Random(draw(st.integers(0, 2**32)))
        schedule = Schedule(samples, formula.semantics, rng)
        if verdict is not None:
            assume(schedule.force(formula.plain, 0, end, verdict))
        times: dict[Demands, list[int]] = defaultdict(list)
        for time in range(count):
            times[schedule.demands.get(time, frozenset())].append(time)
        for demands, some in times.items():
            missed = np.array(some)[samples.shortfall(values[:, some], demands) > 0]
            if missed.size:
                good = samples.meeting(demands)
                assume(good.size)
                values[:, missed] = good[:, rng.choices(range(good.shape[1]), k=missed.size)]
        return samples.as_trace(values)

    return repaired()


def _values(low: float, high: float, *, boolean: bool) -> st.SearchStrategy[float]:
    if boolean:
        return st.sampled_from((-1.0, 1.0))
    # Round numbers make ties, at which strict and weak comparisons differ.
    return st.floats(low, high) | st.floats(low, high).map(
        lambda value: min(max(round(2 * value) / 2, low), high)
    )
