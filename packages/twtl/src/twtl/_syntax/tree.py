"""The formula tree: frozen dataclasses that check the limits as they are built.

A node without a hold, a window or a sequence is a *state*: it reads one sample, and means `H^0` of
itself. A `Shorthand` is kept as the user wrote it, and has a `meaning` in the other nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, assert_never, cast, get_args

from twtl._errors import TwtlError
from twtl._limits import MAX_HORIZON
from twtl._syntax.terms import Measured, Signal, Term, Word, earlier_term, walk

Semantics: TypeAlias = Literal["window", "eager", "gapped"]
SEMANTICS: tuple[Semantics, ...] = get_args(Semantics)

Relation: TypeAlias = Literal["<", "<=", ">", ">=", "==", "!="]

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class _Node(Measured):
    horizon: int = field(init=False, repr=False)
    is_state: bool = field(init=False, repr=False)
    is_endless: bool = field(init=False, repr=False)
    is_plain: bool = field(init=False, repr=False)  # `plain` would leave it as it is

    def __post_init__(self) -> None:
        super().__post_init__()
        node = cast("Node", self)
        below = subformulas(node)
        if (horizon := _horizon(node)) > MAX_HORIZON:
            raise TwtlError(f"the formula's horizon is more than {MAX_HORIZON:,} samples")
        endless = any(part.is_endless for part in below)
        if endless and not isinstance(node, And | Named):
            raise TwtlError(
                "`always` without bounds stands only at the top of a formula, alone or joined by "
                "&. Anywhere else write always[a,b], or `f while s` for as long as f takes"
            )
        timeless = isinstance(node, Leaf | Not | And | Or | Named | Implies)
        vars(self).update(horizon=horizon, is_endless=endless or isinstance(node, Forever))
        vars(self).update(is_state=timeless and all(part.is_state for part in below))
        vars(self).update(is_plain=_is_plain(node))


class Leaf(_Node):
    """A formula with no formula inside it."""


@dataclass(frozen=True, eq=False)
class Constant(Leaf):
    """`true` or `false`."""

    value: bool


@dataclass(frozen=True, eq=False)
class Proposition(Leaf):
    """A Boolean signal, or a numeric one that is true where it is positive."""

    name: str
    lag: int = 0
    index: int | None = None

    @property
    def signal(self) -> Signal:
        return Signal(self.name, self.lag, self.index)


@dataclass(frozen=True, eq=False)
class Comparison(Leaf):
    """`left relation right`."""

    left: Term
    relation: Relation
    right: Term

    def __post_init__(self) -> None:
        for word, other in ((self.left, self.right), (self.right, self.left)):
            whole = isinstance(other, Signal) and other.index is None
            if isinstance(word, Word) and not (whole and self.relation in ("==", "!=")):
                raise TwtlError('a word is compared with a signal by == or !=, as in gear == "low"')
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Not(_Node):
    """`!body`."""

    body: Node


@dataclass(frozen=True, eq=False)
class And(_Node):
    """Two or more parts joined by `&`."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Or(_Node):
    """Two or more parts joined by `|`."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Hold(_Node):
    """`H^duration body`: the state `body` holds for `duration + 1` samples."""

    duration: int
    body: Node

    def __post_init__(self) -> None:
        if self.duration < 0:
            raise TwtlError(f"a hold cannot last {self.duration} steps")
        _check_state(self.body, "a hold takes")
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Within(_Node):
    """`[body]^[start,end]`: `body` starts at `start` or later, and is complete by `end`.

    With a `guard` it is `[guard until body]`: that state holds at each sample before `body` starts.
    """

    body: Node
    start: int
    end: int
    guard: Node | None = None

    def __post_init__(self) -> None:
        _check_bounds(self.start, self.end)
        if self.guard is not None:
            _check_state(self.guard, "before `until` come")
        super().__post_init__()

    def _below(self, values: tuple[Any, ...]) -> tuple[Measured, ...]:
        return (self.body,) if self.guard is None else (self.guard, self.body)


@dataclass(frozen=True, eq=False)
class Concat(_Node):
    """Two or more parts in sequence, associated to the left. `then`: written with that word."""

    parts: tuple[Node, ...]
    then: bool = False


@dataclass(frozen=True, eq=False)
class While(_Node):
    """`body while guard`: the state `guard` holds until `body` is complete, that sample too."""

    body: Node
    guard: Node

    def __post_init__(self) -> None:
        _check_state(self.guard, "after `while` come")
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Forever(_Node):
    """`always body`: from every start, for as long as there are samples."""

    body: Node


class Shorthand(_Node):
    """A way of writing `meaning`, on which alone results depend."""

    @cached_property
    def meaning(self) -> Node:
        match node := cast("Named | Implies | Always", self):
            case Named(_, body):
                return body
            case Implies(condition, body):
                return Or((Not(condition), body))
            case Always(body, start):
                return Not(Within(Not(body), start, node.horizon))
            case _:
                assert_never(node)


@dataclass(frozen=True, eq=False)
class Named(Shorthand):
    """`body` under a name. With a `lag`, `body` is that many `prev` of what was named."""

    name: str
    body: Node
    lag: int = 0


@dataclass(frozen=True, eq=False)
class Implies(Shorthand):
    """`condition -> body`."""

    condition: Node
    body: Node


@dataclass(frozen=True, eq=False)
class Always(Shorthand):
    """`always[start,end] body`: from every start in that range."""

    body: Node
    start: int
    end: int

    def __post_init__(self) -> None:
        _check_bounds(self.start, self.end)
        super().__post_init__()


Atom: TypeAlias = Proposition | Comparison
Core: TypeAlias = Constant | Atom | Not | And | Or | Hold | Within | Concat | While | Forever
Node: TypeAlias = Core | Named | Implies | Always


def _check_state(node: Node, place: str) -> None:
    if not node.is_state:
        raise TwtlError(
            f"{place} propositions and comparisons joined by &, | and !, "
            "and no other hold, window or concatenation"
        )


def _check_bounds(start: int, end: int) -> None:
    if not 0 <= start <= end:
        raise TwtlError(f"a window [a,b] needs 0 <= a <= b, not [{start},{end}]")


def _horizon(node: Node) -> int:
    match node:
        case Leaf():
            return 0
        case Hold(steps) | Within(_, _, steps):
            return steps
        case Always(body, _, end):
            return end + body.horizon
        case Concat(parts):
            return sum(part.horizon + 1 for part in parts) - 1
        case Not() | And() | Or() | While() | Forever() | Named() | Implies():
            return max(part.horizon for part in subformulas(node))
        case _:
            assert_never(node)


def _is_plain(node: Node) -> bool:
    below = subformulas(node)
    opened = below[:1] if isinstance(node, Concat) else below if isinstance(node, And | Or) else ()
    if isinstance(node, Shorthand) or (isinstance(node, Concat) and node.then):
        return False
    return all(part.is_plain for part in below) and type(node) not in map(type, opened)


def subformulas(node: Node) -> tuple[Node, ...]:
    """The formulas directly below `node`, in the order of the text."""
    return () if isinstance(node, Leaf) else cast("tuple[Node, ...]", node.children)


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """`node` with each of its `subformulas` changed."""
    match node:
        case Leaf():
            return node
        case Not() | Hold() | Forever() | Named() | Always():
            return replace(node, body=change(node.body))
        case Within(body, start, end, guard):
            return Within(change(body), start, end, guard and change(guard))
        case While(first, second) | Implies(first, second):
            return type(node)(change(first), change(second))
        case And(parts) | Or(parts) | Concat(parts):
            return join(type(node), map(change, parts), then=isinstance(node, Concat) and node.then)
        case _:
            assert_never(node)


def atoms(node: Node) -> tuple[Atom, ...]:
    """The distinct propositions and comparisons, in the order of their first use."""
    return tuple(dict.fromkeys(x for x in walk(node) if isinstance(x, Proposition | Comparison)))


def signals(item: Measured) -> tuple[str, ...]:
    """The names of the signals that `item` reads, in the order of their first use."""
    return tuple(dict.fromkeys(x.name for x in walk(item) if isinstance(x, Proposition | Signal)))


def has_then(node: Node) -> bool:
    """Whether a sequence in `node` is written with `then`, which asks for the eager reading."""
    return not node.is_plain and any(isinstance(x, Concat) and x.then for x in walk(node))


def join(kind: type[And | Or | Concat], parts: Iterable[Node], *, then: bool = False) -> Node:
    """`parts` as one chain, without the brackets that make no difference.

    Only the first part of a concatenation is opened: `f * (g * h)` has the verdict of
    `f * g * h`, but not always its robustness.
    """
    flat: list[Node] = []
    for part in parts:
        if isinstance(part, kind) and not (kind is Concat and flat):
            flat.extend(part.parts)
            then |= isinstance(part, Concat) and part.then
        else:
            flat.append(part)
    return flat[0] if len(flat) == 1 else Concat(tuple(flat), True) if then else kind(tuple(flat))


def with_then(node: Node) -> Node:
    """`node` with `then` in place of each `*`. A name that hides one is written out."""
    changed = rebuilt(node, with_then)
    if isinstance(changed, Named) and changed != node:
        return changed.body
    return Concat(changed.parts, then=True) if isinstance(changed, Concat) else changed


def earlier(state: Node) -> Node:
    """`prev(state)`."""
    _check_state(state, "prev takes arithmetic, or")
    if isinstance(state, Comparison):
        return Comparison(earlier_term(state.left), state.relation, earlier_term(state.right))
    state = rebuilt(state, earlier)
    return replace(state, lag=state.lag + 1) if isinstance(state, Proposition | Named) else state


def unnamed(node: Node) -> Node:
    """`node` with every name written out."""
    if isinstance(node, Named):
        return unnamed(node.body)
    return node if node.is_plain else rebuilt(node, unnamed)


def plain(node: Node) -> Node:
    """`node` without shorthand: the tree that decides results and equality."""
    if isinstance(node, Shorthand):
        return plain(node.meaning)
    if isinstance(node, Concat) and node.then:
        node = Concat(node.parts)
    return node if node.is_plain else rebuilt(node, plain)


def fold_state(
    state: Node,
    leaf: Callable[[Atom | Constant, bool], _T],
    every: Callable[[list[_T]], _T],
    some: Callable[[list[_T]], _T],
    wanted: bool = True,
) -> _T:
    """A state's value in an algebra without negation. `leaf` is told which truth is `wanted`."""
    match state:
        case Leaf():
            return leaf(state, wanted)
        case Shorthand():
            return fold_state(state.meaning, leaf, every, some, wanted)
        case Not(body):
            return fold_state(body, leaf, every, some, not wanted)
        case And(parts) | Or(parts):
            values = [fold_state(part, leaf, every, some, wanted) for part in parts]
            return (every if isinstance(state, And) == wanted else some)(values)
        case Hold() | Within() | Concat() | While() | Forever():
            raise AssertionError(f"not a state: {state}")
        case _:
            assert_never(state)


def endless(lacking: str) -> TwtlError:
    """The refusal of an endless formula by an operation that needs an end."""
    return TwtlError(
        f"`always` without bounds never ends, so it has no {lacking}. Write always[a,b], or "
        "`f while s` for a condition that lasts as long as f takes"
    )
