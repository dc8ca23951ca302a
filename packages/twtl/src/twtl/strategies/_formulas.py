"""Random formulas."""

from collections.abc import Sequence

from hypothesis import strategies as st

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._syntax.lengths import shortest
from twtl._syntax.printer import check_name
from twtl._syntax.terms import Number, Operator, Signal, Term, calculate
from twtl._syntax.tree import (
    SEMANTICS,
    Always,
    And,
    Comparison,
    Concat,
    Constant,
    Forever,
    Hold,
    Implies,
    Node,
    Not,
    Or,
    Proposition,
    Relation,
    Semantics,
    While,
    Within,
    join,
)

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
    prev: bool = False,
    endless: bool = False,
) -> Formula:
    """Formulas with every operator, in which each window has room for its body.

    Args:
        propositions: The names to use as propositions.
        signals: The names to use in comparisons.
        semantics: The reading, or any of the three.
        max_depth: The levels of operators above the holds.
        max_duration: The longest hold, and the most that a window waits or has to spare.
        prev: Whether states may use `prev`.
        endless: Whether each formula has an `always` without bounds.
    """
    if not propositions and not signals:
        raise TwtlError("formulas need at least one proposition or signal")
    for name in (*propositions, *signals):
        check_name(name)
    reading = semantics or draw(st.sampled_from(SEMANTICS))
    durations = st.integers(0, max_duration)
    lags = st.sampled_from([0, 0, 0, 1, 1, 2]) if prev else st.just(0)

    def term(depth: int) -> Term:
        if depth == 0 or draw(st.integers(0, 3)) < 3:
            return Signal(draw(st.sampled_from(signals)), draw(lags))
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
                return Proposition(draw(st.sampled_from(propositions)), draw(lags))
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
        kinds += ["until", "while", "->", "always"] * bool(depth)
        match draw(st.sampled_from(kinds)):
            case "hold":
                return Hold(draw(durations), state(2))
            case "state":
                return state(1)
            case "!":
                return Not(node(depth - 1))
            case "window" | "until" as kind:
                body, start = node(depth - 1), draw(durations)
                end = start + shortest(body, reading) + draw(durations)
                return Within(body, start, end, state(1) if kind == "until" else None)
            case "while":
                return While(node(depth - 1), state(1))
            case "->":
                return Implies(node(depth - 1), node(depth - 1))
            case "always":
                start = draw(durations)
                return Always(node(depth - 1), start, start + draw(durations))
            case kind:
                parts = [node(depth - 1) for _ in range(draw(st.integers(2, 3)))]
                then = kind == "*" and reading == "eager" and draw(st.booleans())
                return join(And if kind == "&" else Or if kind == "|" else Concat, parts, then=then)

    if not endless:
        return Formula(node(max_depth), reading)
    parts: list[Node] = [Forever(node(max_depth))]
    for rule in draw(st.lists(st.booleans(), max_size=2)):
        part = node(max(max_depth - 1, 0))
        parts.append(Forever(part) if rule else part)
    return Formula(join(And, draw(st.permutations(parts))), reading)
