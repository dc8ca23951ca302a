"""Concrete syntax to a formula tree: names, arithmetic, windows and calls."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import Any, cast

from lark import Token, Tree, v_args
from lark.exceptions import VisitError
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from twtl._errors import TwtlError, near_miss
from twtl._syntax.chains import AlwaysPrefix, Chains, Link, Piece
from twtl._syntax.grammar import STL, TextError, syntax_tree
from twtl._syntax.lengths import check_windows
from twtl._syntax.printer import CONSTANTS, IDENTIFIER, check_name, show
from twtl._syntax.terms import Number, Operator, Signal, Term, Word, calculate, earlier_term
from twtl._syntax.tree import (
    Comparison,
    Constant,
    Named,
    Node,
    Proposition,
    Relation,
    Semantics,
    Within,
    earlier,
)

_ARGUMENTS = dict.fromkeys(["abs", "sqrt", "exp", "log", "sin", "cos", "prev"], "one argument")
_ARGUMENTS |= {"min": "two or more", "max": "two or more", "atan2": "two", "norm": "one or more"}
_COUNTS = {"one argument": {1}, "two": {2}, "two or more": {2, 3}, "one or more": {1, 2, 3}}


@dataclass(frozen=True)
class Options:
    """What the reading of a text depends on, besides its definitions.

    Attributes:
        checked_under: The reading under which a window too tight for its body is refused, if any.
        steps: From a duration as it is typed, such as "10" or "0.5 s", to steps.
    """

    checked_under: Semantics | None
    steps: Callable[[str], int]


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
        dotted = re.search(rf"(?<![`\w.]){IDENTIFIER}(\.{IDENTIFIER})+", text[:1000])
        hint = (
            f"\nA . joins stages. If {dotted[0]} is one name, write `{dotted[0]}`" if dotted else ""
        )
        raise TwtlError(f"{where}{cause}{hint}") from None


@v_args(meta=True)
class _Reader(Transformer_NonRecursive[Token, Piece]):
    """One method for each rule of the grammar."""

    def __init__(self, text: str, names: Mapping[str, Node], options: Options) -> None:
        super().__init__(visit_tokens=False)
        self._names, self._options = names, options
        self._chains = Chains(text, self._node, options.steps)

    def read(self, syntax: Tree[Token]) -> Node:
        try:
            return self._node(self.transform(syntax))
        except VisitError as error:
            if isinstance(error.orig_exc, TwtlError) and isinstance(error.obj, Tree):
                raise TextError(str(error.orig_exc), error.obj.meta.start_pos) from None
            raise error.orig_exc from None

    def name(self, meta: Meta, parts: list[Any]) -> Piece:
        name, index = parts
        if index is not None and len(index := index[1:-1].strip()) > 9:
            raise TwtlError("this index is too large")
        return _piece(Signal(name.strip("`"), index=index and int(index)), meta)

    def word(self, meta: Meta, parts: list[Token]) -> Piece:
        return _piece(Word(parts[0][1:-1]), meta)

    def number(self, meta: Meta, parts: list[Token]) -> Piece:
        if not math.isfinite(value := float(parts[0])):
            raise TwtlError("this number is too large")
        return _piece(Number(value), meta)

    def constant(self, meta: Meta, parts: list[Token]) -> Piece:
        return _piece(Constant(CONSTANTS[str(parts[0])]), meta)

    def group(self, meta: Meta, parts: list[Piece]) -> Piece:
        return _piece(parts[0].item, meta)._replace(bracketed=True)

    def call(self, meta: Meta, parts: list[Any]) -> Piece:
        function, *arguments, _ = parts
        if function not in _ARGUMENTS:
            raise TwtlError(
                f"unknown function {function[:30]!r}.{near_miss(function[:30], _ARGUMENTS)} "
                f"There are {', '.join(_ARGUMENTS)}. Of STL's operators, {STL}"
            )
        if min(len(arguments), 3) not in _COUNTS[_ARGUMENTS[function]]:
            raise TwtlError(f"{function} takes {_ARGUMENTS[function]}")
        if function == "prev":
            item = self._defined(arguments[0].item)
            return _piece(earlier_term(item) if isinstance(item, Term) else earlier(item), meta)
        return _piece(calculate(cast(Operator, str(function)), *map(self._term, arguments)), meta)

    def signed(self, meta: Meta, parts: list[Any]) -> Piece:
        term = self._term(parts[-1])
        for _ in range(parts[:-1].count("-")):
            term = calculate("neg", term)
        return _piece(term, meta)

    def sum(self, meta: Meta, parts: list[Any]) -> Piece:
        term = self._term(parts[0])
        pairs = zip(map(str, parts[1::2]), parts[2::2], strict=True)
        for operator, run in groupby(pairs, key=lambda pair: pair[0]):
            operands = [self._term(piece) for _, piece in run]
            term = calculate(cast(Operator, operator), term, *operands)
        return _piece(term, meta)

    product = sum

    def power(self, meta: Meta, parts: list[Piece]) -> Piece:
        if len(parts) > 2:
            a, b, c = (self._chains.quote(part.start, part.end) for part in parts[:3])
            raise TwtlError(f"powers need brackets. Write ({a} ^ {b}) ^ {c} or {a} ^ ({b} ^ {c})")
        return _piece(calculate("^", *map(self._term, parts)), meta)

    def comparison(self, meta: Meta, parts: list[Any]) -> Piece:
        left, relation, right, *more = parts
        if more:
            raise TextError(
                "comparisons cannot be chained. For both at once write (a < x) & (x < b), and for "
                "one after the other x > a then y > b: inside a comparison, * is a product",
                more[0].start_pos,
            )
        relation = cast(Relation, str(relation))
        return _piece(Comparison(self._term(left), relation, self._term(right)), meta)

    def time(self, meta: Meta, parts: list[Token | None]) -> int:
        return self._options.steps(" ".join(filter(None, parts)))

    def within(self, meta: Meta, parts: list[Any]) -> Piece:
        first, second, _, start, end, _ = parts
        window = Within(self._node(second or first), start, end, second and self._node(first))
        if self._options.checked_under:
            check_windows(window, self._options.checked_under)
        return _piece(window, meta)

    def always(self, meta: Meta, parts: list[Any]) -> AlwaysPrefix:
        return AlwaysPrefix((parts[1], parts[2]) if len(parts) > 1 else None, meta.end_pos)

    def link(self, meta: Meta, parts: list[Any]) -> Link:
        return Link(parts[:-1], parts[-1], meta.start_pos)

    def chain(self, meta: Meta, parts: list[Any]) -> Piece:
        if len(parts) == 1 and not parts[0].prefixes:
            return cast(Piece, parts[0].piece)
        return _piece(self._chains.read(parts), meta)

    def _node(self, piece: Piece) -> Node:
        item = self._defined(piece.item)
        if isinstance(item, Signal):
            return Proposition(item.name, item.lag, item.index)
        if isinstance(item, Term):
            text = self._chains.quote(piece.start, piece.end)
            advice = f"Compare it, as in {text} > 0" + ". Conjunction is written &" * ("^" in text)
            if isinstance(item, Word):
                advice = f"Compare a signal with it, as in gear == {text}. A name goes in backticks"
            kind = "word" if isinstance(item, Word) else "number"
            raise TextError(f"{text} is a {kind} where a formula has to be. {advice}", piece.start)
        return item

    def _term(self, piece: Piece) -> Term:
        if isinstance(item := self._defined(piece.item), Term):
            return item
        raise TextError(
            f"{show(item)[:60]} is true or false, so it cannot be part of arithmetic or of a "
            "comparison. If * means 'then', put the comparison next to it in brackets",
            piece.start,
        )

    def _defined(self, item: Node | Term) -> Node | Term:
        """What `item` stands for, if it is a defined name."""
        if not isinstance(item, Signal) or (node := self._names.get(item.name)) is None:
            return item
        if item.index is not None:
            raise TwtlError(f"{item.name} is true or false, and has no entry {item.index}")
        for _ in range(item.lag):
            node = earlier(node)
        return node


def _piece(item: Node | Term, meta: Meta) -> Piece:
    return Piece(item, meta.start_pos, meta.end_pos)
