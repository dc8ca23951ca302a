"""Operands and the operators between them: what a hold takes, and what binds first.

Where a text could be read in two ways, it is refused with both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import Any, NamedTuple

from lark import Token

from twtl._errors import TwtlError
from twtl._syntax.grammar import TextError
from twtl._syntax.terms import Term, walk
from twtl._syntax.tree import (
    Always,
    And,
    Concat,
    Constant,
    Forever,
    Hold,
    Implies,
    Named,
    Node,
    Not,
    Or,
    Proposition,
    While,
    join,
)


class Piece(NamedTuple):
    """A term or a formula, and where it stands. A lone name is a `Signal` until it is used."""

    item: Node | Term
    start: int
    end: int
    bracketed: bool = False


class AlwaysPrefix(NamedTuple):
    """`always` or `always[a,b]`, and where it ends."""

    bounds: tuple[int, int] | None
    end: int


@dataclass(frozen=True)
class Link:
    """An operand of a chain: its negations, holds and `always`, then the rest."""

    prefixes: Sequence[Token | AlwaysPrefix]
    piece: Piece
    start: int

    @cached_property
    def holds(self) -> list[Token]:
        return [x for x in self.prefixes if isinstance(x, Token) and x.type == "HOLD"]

    @cached_property
    def always(self) -> AlwaysPrefix | None:
        return next((x for x in self.prefixes if isinstance(x, AlwaysPrefix)), None)


@dataclass(frozen=True)
class Chains:
    """Reads the chains of `text`. `node` gives a piece as a formula, and `steps` a duration."""

    text: str
    node: Callable[[Piece], Node]
    steps: Callable[[str], int]

    def read(self, parts: list[Any]) -> Node:
        """The formula of links with an operator between each two."""
        operands: list[Piece] = []
        operators: list[Token] = []
        first = 0
        while first < len(parts):
            last = first
            while parts[first].holds and self._continues_run(parts[last + 1 : last + 3]):
                last += 2
            operands.append(self._operand(parts[first : last + 1]))
            if parts[first].always and last + 1 < len(parts):
                self._check_always(parts[first], operands[-1].end, parts[last + 1 :])
            operators += parts[last + 1 : last + 2]
            first = last + 2
        self._check_mixing(operands, operators)
        nodes = [self.node(operand) for operand in operands]
        kinds = [operator.type for operator in operators]
        if "THEN" in kinds:
            return join(Concat, nodes, then="then" in operators)
        if "WHILE" in kinds:
            return reduce(While, nodes)
        if "IMPLIES" in kinds:
            at = kinds.index("IMPLIES") + 1
            condition = _boolean(nodes[:at], operators[: at - 1])
            return Implies(condition, _boolean(nodes[at:], operators[at:]))
        return _boolean(nodes, operators)

    def quote(self, start: int, end: int) -> str:
        """A stretch of the text, short enough for a message."""
        text = " ".join(self.text[start:end].split())
        return text if len(text) <= 90 else f"{text[:40]} ... {text[-40:]}"

    def _continues_run(self, following: list[Any]) -> bool:
        if not following or following[0].type in ("THEN", "WHILE"):
            return False
        link = following[1]
        return not link.holds and not link.always and self.node(link.piece).is_state

    def _operand(self, run: list[Any]) -> Piece:
        """One link, or a hold with the run of links that it takes."""
        head: Link = run[0]
        end = run[-1].piece.end
        if not head.holds:
            return Piece(_prefixed(self.node(head.piece), head.prefixes), head.start, end)
        hold, *nested = head.holds
        at = next(index for index, prefix in enumerate(head.prefixes) if prefix is hold)
        if nested:
            raise TextError("a hold cannot take another hold", nested[0].start_pos)
        states = [_prefixed(self.node(head.piece), head.prefixes[at + 1 :])]
        states += [_prefixed(self.node(link.piece), link.prefixes) for link in run[2::2]]
        implies = any(operator.type == "IMPLIES" for operator in run[1::2])
        if len(states) > 1 and (implies or not _joins_comparisons(states)):
            places = hold.start_pos or 0, hold.end_pos or 0, head.piece.end, end
            raise self._unclear("this hold", *places, run[1])
        try:
            duration = self.steps(hold.partition("^")[2].strip())
            held = Hold(duration, _boolean(states, run[1::2]))
        except TwtlError as error:
            raise TextError(str(error), hold.start_pos) from None
        return Piece(_prefixed(held, head.prefixes[:at]), head.start, end)

    def _check_always(self, link: Link, end: int, rest: list[Any]) -> None:
        """`always` ends with a bracket that follows it, or where another endless rule is joined."""
        assert link.always is not None
        endless = link.always.bounds is None
        joins_another = rest[1].always is not None and rest[1].always.bounds is None
        bracketed = link.prefixes[-1] is link.always and link.piece.bracketed
        if not (bracketed or (rest[0].type == "AND" and joins_another)):
            places = link.start, link.always.end, end, rest[-1].piece.end
            raise self._unclear(
                "always", *places, rest[0], both=not endless or rest[0].type == "AND"
            )

    def _unclear(
        self, what: str, start: int, body: int, short: int, long: int, at: Token, both: bool = True
    ) -> TextError:
        """A prefix from `start` to `body` may take the text up to `short`, or up to `long`."""
        wide = f"{self.quote(start, body)} ({self.quote(body, long)})"
        narrow = f"({self.quote(start, short)}) {self.quote(short, long)}"
        choice = f"either\n    {wide}\n  or\n    {narrow}" if both else wide
        return TextError(f"it is unclear how much {what} takes. Write {choice}", at.start_pos)

    def _check_mixing(self, operands: list[Piece], operators: list[Token]) -> None:
        """`&` and `|` bind tighter than one `->`. No other two operators have a rank."""
        kinds = [operator.type for operator in operators]
        families = [kind if kind in ("THEN", "WHILE") else "" for kind in kinds]
        arrows = [index for index, kind in enumerate(kinds) if kind == "IMPLIES"]
        run = len(list(next(groupby(families), ("", ()))[1]))
        if run == len(kinds) and len(arrows) < 2:
            return
        i, j = (run - 1, run) if run < len(kinds) else arrows[:2]
        spans = (i, i), (i + 1, j), (j + 1, j + 1)
        a, b, c = (self.quote(operands[x].start, operands[y].end) for x, y in spans)
        first, second = operators[i], operators[j]
        raise TextError(
            f"mixing {first} with {second} needs brackets. Write either\n"
            f"    ({a} {first} {b}) {second} {c}\n  or\n    {a} {first} ({b} {second} {c})",
            second.start_pos,
        )


def _prefixed(node: Node, prefixes: Sequence[Token | AlwaysPrefix]) -> Node:
    for prefix in reversed(prefixes):
        if isinstance(prefix, Token):
            node = Not(node)
        else:
            node = Forever(node) if prefix.bounds is None else Always(node, *prefix.bounds)
    return node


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
