"""Arithmetic over signals, and the base that terms share with formulas."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, assert_never, cast

from twtl._errors import TwtlError
from twtl._limits import MAX_DEPTH, MAX_SIZE

Unary: TypeAlias = Literal["neg", "abs", "sqrt", "exp", "log", "sin", "cos"]
Operator: TypeAlias = Unary | Literal["+", "-", "*", "/", "^", "min", "max", "atan2", "norm"]

VECTOR_OPERATORS = ("+", "-", "*", "/", "neg")


@dataclass(frozen=True, eq=False)
class Measured:
    """What every part of a tree knows of itself, so that no check has to walk the tree."""

    size: int = field(init=False, repr=False)
    depth: int = field(init=False, repr=False)
    children: tuple[Measured, ...] = field(init=False, repr=False)
    _values: tuple[object, ...] = field(init=False, repr=False)
    _hash: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        values = tuple(getattr(self, name) for name in cast(tuple[str], self.__match_args__))
        below = self._below(values)
        size = 1 + sum(child.size for child in below)
        depth = 1 + max((child.depth for child in below), default=0)
        if size > MAX_SIZE:
            raise TwtlError(f"the formula has more than {MAX_SIZE:,} operators and operands")
        if depth > MAX_DEPTH:
            raise TwtlError(f"the formula is nested more than {MAX_DEPTH} levels deep")
        vars(self).update(size=size, depth=depth, children=below)
        vars(self).update(_values=values, _hash=hash((type(self), values)))

    def _below(self, values: tuple[Any, ...]) -> tuple[Measured, ...]:
        flat = (x for value in values for x in (value if type(value) is tuple else (value,)))
        return tuple(x for x in flat if isinstance(x, Measured))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values == other._values

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._values  # another process has other hashes


@dataclass(frozen=True, eq=False)
class Signal(Measured):
    """A signal `lag` samples earlier. With an `index`, that entry of a vector signal."""

    name: str
    lag: int = 0
    index: int | None = None


@dataclass(frozen=True, eq=False)
class Number(Measured):
    """A finite number."""

    value: float


@dataclass(frozen=True, eq=False)
class Word(Measured):
    """A quoted word, which a signal of words may equal."""

    text: str

    def __post_init__(self) -> None:
        if not self.text.strip() or "\n" in self.text or {'"', "'"} <= set(self.text):
            raise TwtlError(
                f"a word is one line that is not empty, with one kind of quotes at most, "
                f"not {self.text!r:.40}"
            )
        super().__post_init__()


@dataclass(frozen=True, eq=False)
class Arithmetic(Measured):
    """A function of its operands, or an infix operator folded from the left."""

    operator: Operator
    operands: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Length(Measured):
    """`norm(vector)`. Inside it, each signal without an index is a vector."""

    vector: Term


Term: TypeAlias = Signal | Number | Word | Arithmetic | Length


def walk(item: Measured) -> Iterator[Measured]:
    """`item` and everything below it, in the order of the text."""
    stack = [item]
    while stack:
        top = stack.pop()
        yield top
        stack.extend(reversed(top.children))


def calculate(operator: Operator, *operands: Term) -> Term:
    """`operator` of `operands`, with `-3` as a number and `(a + b) + c` as one chain."""
    first = operands[0]
    if any(isinstance(operand, Word) for operand in operands):
        raise TwtlError("a word is no number: it can only be compared by == or !=")
    if operator == "neg" and isinstance(first, Number):
        return Number(-first.value)
    if operator == "norm" and len(operands) == 1:
        return _length(first)
    if operator in "+-*/" and isinstance(first, Arithmetic) and first.operator == operator:
        return Arithmetic(operator, first.operands + operands[1:])
    return Arithmetic(operator, operands)


def _length(vector: Term) -> Term:
    parts = list(walk(vector))
    if not any(isinstance(part, Signal) and part.index is None for part in parts):
        return Arithmetic("abs", (vector,))
    operators = {part.operator for part in parts if isinstance(part, Arithmetic)}
    if not operators <= {*VECTOR_OPERATORS} or any(isinstance(part, Length) for part in parts):
        raise TwtlError(
            "norm of one argument takes vector signals with + - * and /, as in norm(tip - goal). "
            "For numbers, write abs(x) or norm(x, y)"
        )
    return Length(vector)


def earlier_term(term: Term) -> Term:
    """`prev(term)`."""
    match term:
        case Signal(lag=lag):
            return replace(term, lag=lag + 1)
        case Number() | Word():
            return term
        case Arithmetic(operator, operands):
            return Arithmetic(operator, tuple(map(earlier_term, operands)))
        case Length(vector):
            return Length(earlier_term(vector))
        case _:
            assert_never(term)
