"""The formula tree: frozen dataclasses that check the limits as they are built.

A `Term` is arithmetic over signals, and a `Node` is a formula. A node without `Hold`, `Within` or
`Concat` is a *state*: it reads one sample, and means `H^0` of itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, TypeVar, assert_never, cast, get_args

from twtl._errors import TwtlError
from twtl._limits import MAX_DEPTH, MAX_HORIZON, MAX_SIZE

Semantics: TypeAlias = Literal["window", "eager", "gapped"]
SEMANTICS: tuple[Semantics, ...] = get_args(Semantics)

Operator: TypeAlias = Literal["+", "-", "*", "/", "neg", "abs", "sqrt", "min", "max"]
Relation: TypeAlias = Literal["<", "<=", ">", ">=", "==", "!="]

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class _Measured:
    """What every part of a tree knows of itself, so that no check has to walk the tree."""

    size: int = field(init=False, repr=False)
    depth: int = field(init=False, repr=False)
    horizon: int = field(init=False, repr=False)
    is_state: bool = field(init=False, repr=False)
    is_plain: bool = field(init=False, repr=False)  # without names, or chains that `join` opens
    _values: tuple[object, ...] = field(init=False, repr=False)
    _hash: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        item = cast("Node | Term", self)
        below = children(item)
        size = 1 + sum(child.size for child in below)
        depth = 1 + max((child.depth for child in below), default=0)
        horizon = _horizon(item)
        if size > MAX_SIZE:
            raise TwtlError(f"the formula has more than {MAX_SIZE:,} operators and operands")
        if depth > MAX_DEPTH:
            raise TwtlError(f"the formula is nested more than {MAX_DEPTH} levels deep")
        if horizon > MAX_HORIZON:
            raise TwtlError(f"the formula's horizon is more than {MAX_HORIZON:,} samples")
        timed = isinstance(self, Hold | Within | Concat)
        is_state = not timed and all(child.is_state for child in below)
        values = tuple(getattr(self, name) for name in cast(tuple[str], self.__match_args__))
        vars(self).update(size=size, depth=depth, horizon=horizon, is_state=is_state)
        vars(self).update(
            is_plain=_is_plain(item), _values=values, _hash=hash((type(self), values))
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values == other._values

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._values  # another process has other hashes


@dataclass(frozen=True, eq=False)
class Signal(_Measured):
    """A numeric signal."""

    name: str


@dataclass(frozen=True, eq=False)
class Number(_Measured):
    """A finite number."""

    value: float


@dataclass(frozen=True, eq=False)
class Arithmetic(_Measured):
    """`neg`, `abs` or `sqrt` of one operand, or another operator folded from the left."""

    operator: Operator
    operands: tuple[Term, ...]


class Leaf(_Measured):
    """A formula with no formula inside it."""


@dataclass(frozen=True, eq=False)
class Constant(Leaf):
    """`true` or `false`."""

    value: bool


@dataclass(frozen=True, eq=False)
class Proposition(Leaf):
    """A Boolean signal, or a numeric one that is true where it is positive."""

    name: str


@dataclass(frozen=True, eq=False)
class Comparison(Leaf):
    """`left relation right`."""

    left: Term
    relation: Relation
    right: Term


@dataclass(frozen=True, eq=False)
class Not(_Measured):
    """`!body`."""

    body: Node


@dataclass(frozen=True, eq=False)
class And(_Measured):
    """Two or more parts joined by `&`."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Or(_Measured):
    """Two or more parts joined by `|`."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Hold(_Measured):
    """`H^duration body`: the state `body` holds for `duration + 1` samples."""

    duration: int
    body: Node

    def __post_init__(self) -> None:
        if self.duration < 0:
            raise TwtlError(f"a hold cannot last {self.duration} steps")
        if not self.body.is_state:
            raise TwtlError(
                "a hold takes propositions and comparisons joined by &, | and !, "
                "and no other hold, window or concatenation"
            )
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Within(_Measured):
    """`[body]^[start,end]`: `body` starts at `start` or later, and is complete by `end`."""

    body: Node
    start: int
    end: int

    def __post_init__(self) -> None:
        if not 0 <= self.start <= self.end:
            raise TwtlError(f"a window [a,b] needs 0 <= a <= b, not [{self.start},{self.end}]")
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Concat(_Measured):
    """Two or more parts in sequence, associated to the left: `(p0 * p1) * p2`."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Named(_Measured):
    """`body` under a name, which serves messages and never changes a result."""

    name: str
    body: Node


Term: TypeAlias = Signal | Number | Arithmetic
Atom: TypeAlias = Proposition | Comparison
Node: TypeAlias = Constant | Atom | Not | And | Or | Hold | Within | Concat | Named


def subformulas(node: Node) -> tuple[Node, ...]:
    """The formulas directly below `node`."""
    match node:
        case Leaf():
            return ()
        case Not(body) | Hold(_, body) | Within(body) | Named(_, body):
            return (body,)
        case And(parts) | Or(parts) | Concat(parts):
            return parts
        case _:
            assert_never(node)


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """`node` with each of its `subformulas` changed."""
    match node:
        case Leaf():
            return node
        case Not(body) | Hold(_, body) | Within(body) | Named(_, body):
            return replace(node, body=change(body))
        case And(parts) | Or(parts) | Concat(parts):
            return join(type(node), map(change, parts))
        case _:
            assert_never(node)


def children(item: Node | Term) -> tuple[Node | Term, ...]:
    """The nodes or terms directly below `item`."""
    if isinstance(item, Signal | Number | Arithmetic):
        return item.operands if isinstance(item, Arithmetic) else ()
    return (item.left, item.right) if isinstance(item, Comparison) else subformulas(item)


def _horizon(item: Node | Term) -> int:
    match item:
        case Signal() | Number() | Arithmetic() | Leaf():
            return 0
        case Hold(steps) | Within(_, _, steps):
            return steps
        case Concat(parts):
            return sum(part.horizon + 1 for part in parts) - 1
        case Not() | And() | Or() | Named():
            return max(child.horizon for child in children(item))
        case _:
            assert_never(item)


def _is_plain(item: Node | Term) -> bool:
    below = children(item)
    opened = below[:1] if isinstance(item, Concat) else below if isinstance(item, And | Or) else ()
    if isinstance(item, Named) or any(type(child) is type(item) for child in opened):
        return False
    return all(child.is_plain for child in below)


def walk(item: Node | Term) -> Iterator[Node | Term]:
    """`item` and everything below it, in the order of the text."""
    stack = [item]
    while stack:
        top = stack.pop()
        yield top
        stack.extend(reversed(children(top)))


def atoms(node: Node) -> tuple[Atom, ...]:
    """The distinct propositions and comparisons, in the order of their first use."""
    return tuple(dict.fromkeys(x for x in walk(node) if isinstance(x, Proposition | Comparison)))


def signals(item: Node | Term) -> tuple[str, ...]:
    """The names of the signals that `item` reads, in the order of their first use."""
    return tuple(dict.fromkeys(x.name for x in walk(item) if isinstance(x, Proposition | Signal)))


def join(kind: type[And | Or | Concat], parts: Iterable[Node]) -> Node:
    """`parts` as one chain, without the brackets that make no difference.

    Only the first part of a concatenation is opened: `f * (g * h)` has the verdict of
    `f * g * h`, but not always its robustness.
    """
    flat: list[Node] = []
    for part in parts:
        if isinstance(part, kind) and not (kind is Concat and flat):
            flat.extend(part.parts)
        else:
            flat.append(part)
    return flat[0] if len(flat) == 1 else kind(tuple(flat))


def calculate(operator: Operator, *operands: Term) -> Term:
    """`operator` of `operands`, with `-3` as a number and `(a + b) + c` as one chain."""
    match operator, operands[0]:
        case "neg", Number(value):
            return Number(-value)
        case "+" | "-" | "*" | "/", Arithmetic(inner, first) if inner == operator:
            return Arithmetic(operator, first + operands[1:])
    return Arithmetic(operator, operands)


def unnamed(node: Node) -> Node:
    """`node` with every name written out: the tree that decides results and equality."""
    if isinstance(node, Named):
        return unnamed(node.body)
    return node if node.is_plain else rebuilt(node, unnamed)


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
        case Named(_, body) | Not(body):
            return fold_state(body, leaf, every, some, wanted != isinstance(state, Not))
        case And(parts) | Or(parts):
            values = [fold_state(part, leaf, every, some, wanted) for part in parts]
            return (every if isinstance(state, And) == wanted else some)(values)
        case Hold() | Within() | Concat():
            raise AssertionError(f"not a state: {state}")
        case _:
            assert_never(state)
