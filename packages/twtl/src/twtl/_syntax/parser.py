"""Concrete syntax to a formula tree: what a hold takes, what binds first, and what names mean."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import Any, cast

from lark import Token, Tree, v_args
from lark.exceptions import VisitError
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from twtl._errors import TwtlError, near_miss
from twtl._syntax.durations import steps
from twtl._syntax.grammar import TextError, syntax_tree
from twtl._syntax.lengths import check_windows
from twtl._syntax.printer import CONSTANTS, check_name, show
from twtl._syntax.tree import (
    And,
    Arithmetic,
    Comparison,
    Concat,
    Constant,
    Hold,
    Named,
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
    walk,
)

_FUNCTIONS = ("abs", "sqrt", "min", "max")


@dataclass(frozen=True)
class Options:
    """What the reading of a text depends on, besides its definitions."""

    semantics: Semantics
    allow_infeasible: bool
    period: float | None


def parse_tree(text: str, definitions: Mapping[str, str | Node], options: Options) -> Node:
    """The tree of `text`, in which each defined name is a `Named` node."""
    names: dict[str, Node] = {}
    syntax: dict[str, Tree[Token]] = {}
    for name, definition in definitions.items():
        check_name(name)
        if isinstance(definition, str):
            with _reading(definition, name):
                syntax[name] = syntax_tree(definition)
        else:
            names[name] = Named(name, definition)
    for name in _in_order_of_use(syntax):
        source = cast(str, definitions[name])
        with _reading(source, name):
            names[name] = Named(name, _Reader(source, names, options).read(syntax[name]))
    with _reading(text):
        return _Reader(text, names, options).read(syntax_tree(text))


def _in_order_of_use(syntax: Mapping[str, Tree[Token]]) -> list[str]:
    uses = {
        name: {str(leaf.children[0]).strip("`") for leaf in tree.find_data("name")} & syntax.keys()
        for name, tree in syntax.items()
    }
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise TwtlError(
            f"a definition uses itself ({cycle}). A name cannot also be that of a signal"
        ) from None


@contextmanager
def _reading(text: str, name: str | None = None) -> Iterator[None]:
    try:
        yield
    except (TextError, TwtlError) as error:
        cause = error.located(text) if isinstance(error, TextError) else error
        where = "" if name is None else f"in the definition of {name!r}, "
        raise TwtlError(f"{where}{cause}") from None


@dataclass(frozen=True)
class _Piece:
    """A term or a formula, and where it stands. A lone name is a `Signal` until it is used."""

    item: Node | Term
    start: int
    end: int


@dataclass(frozen=True)
class _Link:
    """An operand of a chain: its negations and holds, then the rest."""

    prefixes: Sequence[Token]
    piece: _Piece
    start: int

    @cached_property
    def holds(self) -> list[Token]:
        return [token for token in self.prefixes if token.type == "HOLD"]


@v_args(meta=True)
class _Reader(Transformer_NonRecursive[Token, _Piece]):
    """One method for each rule of the grammar."""

    def __init__(self, text: str, names: Mapping[str, Node], options: Options) -> None:
        super().__init__(visit_tokens=False)
        self._text, self._names, self._options = text, names, options

    def read(self, syntax: Tree[Token]) -> Node:
        try:
            return self._node(self.transform(syntax))
        except VisitError as error:
            if isinstance(error.orig_exc, TwtlError) and isinstance(error.obj, Tree):
                raise TextError(str(error.orig_exc), error.obj.meta.start_pos) from None
            raise error.orig_exc from None

    def name(self, meta: Meta, parts: list[Token]) -> _Piece:
        return _piece(Signal(parts[0].strip("`")), meta)

    def number(self, meta: Meta, parts: list[Token]) -> _Piece:
        if not math.isfinite(value := float(parts[0])):
            raise TwtlError("this number is too large")
        return _piece(Number(value), meta)

    def constant(self, meta: Meta, parts: list[Token]) -> _Piece:
        return _piece(Constant(CONSTANTS[str(parts[0])]), meta)

    def group(self, meta: Meta, parts: list[_Piece]) -> _Piece:
        return _piece(parts[0].item, meta)

    def call(self, meta: Meta, parts: list[Any]) -> _Piece:
        function, *arguments, _ = parts
        if function not in _FUNCTIONS:
            raise TwtlError(
                f"unknown function {function[:30]!r}.{near_miss(function[:30], _FUNCTIONS)} "
                "There are abs, sqrt, min and max. 'Eventually f' is written [f]^[0,b], "
                "and 'always s' is written H^d s"
            )
        unary = function in ("abs", "sqrt")
        if unary != (len(arguments) == 1):
            raise TwtlError(f"{function} takes {'one argument' if unary else 'two or more'}")
        return _piece(calculate(cast(Operator, str(function)), *map(self._term, arguments)), meta)

    def signed(self, meta: Meta, parts: list[Any]) -> _Piece:
        term = self._term(parts[-1])
        for _ in range(parts[:-1].count("-")):
            term = calculate("neg", term)
        return _piece(term, meta)

    def sum(self, meta: Meta, parts: list[Any]) -> _Piece:
        term = self._term(parts[0])
        pairs = zip(map(str, parts[1::2]), parts[2::2], strict=True)
        for operator, run in groupby(pairs, key=lambda pair: pair[0]):
            operands = [self._term(piece) for _, piece in run]
            term = calculate(cast(Operator, operator), term, *operands)
        return _piece(term, meta)

    product = sum

    def comparison(self, meta: Meta, parts: list[Any]) -> _Piece:
        left, relation, right, *more = parts
        if more:
            raise TextError(
                "comparisons cannot be chained. For both at once write (a < x) & (x < b), and for "
                "one after the other (x > a) * (y > b): inside a comparison, * is a product",
                more[0].start_pos,
            )
        relation = cast(Relation, str(relation))
        return _piece(Comparison(self._term(left), relation, self._term(right)), meta)

    def time(self, meta: Meta, parts: list[Token | None]) -> int:
        return steps(" ".join(filter(None, parts)), self._options.period)

    def within(self, meta: Meta, parts: list[Any]) -> _Piece:
        body, _, start, end, _ = parts
        window = Within(self._node(body), start, end)
        if not self._options.allow_infeasible:
            check_windows(window, self._options.semantics)
        return _piece(window, meta)

    def link(self, meta: Meta, parts: list[Any]) -> _Link:
        return _Link(parts[:-1], parts[-1], meta.start_pos)

    def chain(self, meta: Meta, parts: list[Any]) -> _Piece:
        links: list[_Link] = parts[::2]
        if len(links) == 1 and not links[0].prefixes:
            return links[0].piece
        operands: list[_Piece] = []
        operators: list[Token] = []
        first = 0
        while first < len(parts):
            last = first
            while parts[first].holds and self._continues_run(parts[last + 1 : last + 3]):
                last += 2
            operands.append(self._operand(parts[first : last + 1]))
            operators += parts[last + 1 : last + 2]
            first = last + 2
        nodes = [self._node(operand) for operand in operands]
        sequential = [operator.type == "THEN" for operator in operators]
        if not any(sequential):
            return _piece(_boolean(nodes, operators), meta)
        if not all(sequential):
            raise self._mixed(operands, operators, sequential.index(not sequential[0]))
        return _piece(join(Concat, nodes), meta)

    def _continues_run(self, following: list[Any]) -> bool:
        if not following or following[0].type == "THEN":
            return False
        return not following[1].holds and self._node(following[1].piece).is_state

    def _operand(self, run: list[Any]) -> _Piece:
        """One link, or a hold with the run of links that it takes."""
        head: _Link = run[0]
        end = run[-1].piece.end
        if not head.holds:
            return _Piece(self._negated(head.piece, len(head.prefixes)), head.start, end)
        hold, *nested = head.holds
        outside = [token.type for token in head.prefixes].index("HOLD")
        if nested:
            raise TextError("a hold cannot take another hold", nested[0].start_pos)
        states = [self._negated(head.piece, len(head.prefixes) - outside - 1)]
        states += [self._negated(link.piece, len(link.prefixes)) for link in run[2::2]]
        if len(states) > 1 and not _joins_comparisons(states):
            raise TextError(
                "it is unclear how much this hold takes. Write either\n    "
                f"{hold} ({self._quote(hold.end_pos or 0, end)})\n  or\n    "
                f"({self._quote(hold.start_pos or 0, head.piece.end)}) "
                f"{self._quote(head.piece.end, end)}",
                run[1].start_pos,
            )
        try:
            duration = steps(hold.partition("^")[2].strip(), self._options.period)
            held = _Piece(Hold(duration, _boolean(states, run[1::2])), head.start, end)
        except TwtlError as error:
            raise TextError(str(error), hold.start_pos) from None
        return _Piece(self._negated(held, outside), head.start, end)

    def _mixed(self, operands: list[_Piece], operators: list[Token], at: int) -> TextError:
        left, middle, right = operands[at - 1 : at + 2]
        a, b, c = (self._quote(piece.start, piece.end) for piece in (left, middle, right))
        first, second = operators[at - 1 : at + 1]
        return TextError(
            f"mixing {first} with {second} needs brackets. Write either\n"
            f"    ({a} {first} {b}) {second} {c}\n  or\n    {a} {first} ({b} {second} {c})",
            second.start_pos,
        )

    def _negated(self, piece: _Piece, times: int) -> Node:
        node = self._node(piece)
        for _ in range(times):
            node = Not(node)
        return node

    def _node(self, piece: _Piece) -> Node:
        match piece.item:
            case Signal(name):
                return self._names.get(name) or Proposition(name)
            case Number() | Arithmetic():
                text = self._quote(piece.start, piece.end)
                raise TextError(
                    f"{text} is a number where a formula has to be. Compare it, as in {text} > 0",
                    piece.start,
                )
        return piece.item

    def _term(self, piece: _Piece) -> Term:
        item = piece.item
        if isinstance(item, Signal) and item.name in self._names:
            item = self._names[item.name]
        if isinstance(item, Signal | Number | Arithmetic):
            return item
        raise TextError(
            f"{show(item)[:60]} is true or false, so it cannot be part of arithmetic or of a "
            "comparison. If * means 'then', put the comparison next to it in brackets",
            piece.start,
        )

    def _quote(self, start: int, end: int) -> str:
        text = " ".join(self._text[start:end].split())
        return text if len(text) <= 90 else f"{text[:40]} ... {text[-40:]}"


def _piece(item: Node | Term, meta: Meta) -> _Piece:
    return _Piece(item, meta.start_pos, meta.end_pos)


def _boolean(operands: Sequence[Node], operators: Sequence[Token]) -> Node:
    """The operands joined by `&` and `|`, of which `&` binds tighter."""
    groups = [[operands[0]]]
    for operator, operand in zip(operators, operands[1:], strict=True):
        if operator.type == "OR":
            groups.append([])
        groups[-1].append(operand)
    return join(Or, [join(And, group) for group in groups])


def _joins_comparisons(states: Sequence[Node]) -> bool:
    """Whether a hold may take this run without brackets around it."""
    # In `H^3 (a > 0 & b > 0) & c > 0`, the brackets look like the end of the hold.
    if isinstance(states[0], And | Or):
        return False
    parts = (part for state in states for part in walk(state))
    return not any(isinstance(part, Proposition | Constant | Named) for part in parts)
