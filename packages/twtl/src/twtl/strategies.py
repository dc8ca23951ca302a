"""Hypothesis strategies for formulas and traces, to property-test controllers and monitors.

```python
from hypothesis import given
from twtl.strategies import satisfying

@given(satisfying(twtl.parse("[H^3 x > 0.5]^[0,20]")))
def test_alarm_stays_off(trace): ...
```
"""

from collections.abc import Sequence

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._lengths import shortest
from twtl._printer import check_name
from twtl._tree import (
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

try:
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "twtl.strategies needs Hypothesis: pip install hypothesis", name=error.name
    ) from error

__all__ = ["formulas"]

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
