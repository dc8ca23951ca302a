"""Trees as text that parses back to an equal tree."""

import re
from typing import assert_never

from twtl._errors import TwtlError
from twtl._syntax.terms import Arithmetic, Length, Number, Signal, Term, Word
from twtl._syntax.tree import (
    Always,
    And,
    Comparison,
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
    Within,
)

IDENTIFIER = r"[^\W\d]\w*"
CONSTANTS = {"true": True, "True": True, "false": False, "False": False}
KEYWORDS = ("then", "while", "until", "always")

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}

LOOSE = (And, Or, Concat, Implies, While, Always, Forever)
"""What needs brackets to be an operand."""


def show(node: Node, period: float | None = None) -> str:
    """`node` as text, with durations in seconds if there is a `period`.

    A `Named` part shows as its name: pass `unnamed(node)` to write it out.
    """

    def operand(part: Node, *also: type, bracket: bool = False) -> str:
        text = show(part, period)
        return f"({text})" if bracket or isinstance(part, (*LOOSE, *also)) else text

    def time(steps: int) -> str:
        return f"{steps * period:.12g}s" if period and steps else str(steps)

    match node:
        case Constant(value):
            return "true" if value else "false"
        case Proposition():
            return show_term(node.signal)
        case Named(name, _, lag):
            return show_term(Signal(name, lag))
        case Comparison(left, relation, right):
            return f"{show_term(left)} {relation} {show_term(right)}"
        case Not(body):
            return f"!{operand(body, Comparison, Hold)}"
        case Hold(duration, body):
            return f"H^{time(duration)} {operand(body)}"
        case Within(body, start, end, guard):
            until = "" if guard is None else f"{show(guard, period)} until "
            return f"[{until}{show(body, period)}]^[{time(start)},{time(end)}]"
        case While(body, guard):
            return f"{operand(body)} while {operand(guard)}"
        case Implies(condition, body):
            return f"{operand(condition, Hold)} -> {operand(body)}"
        case Always(body) | Forever(body):
            bounds = f"[{time(node.start)},{time(node.end)}]" if isinstance(node, Always) else ""
            return f"always{bounds} {operand(body, Comparison)}"
        case And(parts) | Or(parts):
            # A hold would take the state that follows it.
            pairs = zip(parts, (*[part.is_state for part in parts[1:]], False), strict=True)
            texts = [
                operand(part, bracket=isinstance(part, Hold) and taken) for part, taken in pairs
            ]
            return (" & " if isinstance(node, And) else " | ").join(texts)
        case Concat(parts, then):
            # Next to a comparison, `*` could be read as a product.
            lasts = [part.body if isinstance(part, Hold) else part for part in parts]
            pairs = zip(parts, [isinstance(x, Comparison) and not then for x in lasts], strict=True)
            return (" then " if then else " * ").join([operand(p, bracket=b) for p, b in pairs])
        case _:
            assert_never(node)


def show_term(term: Term, at_least: int = 0) -> str:
    """`term` as text, in brackets if it binds less tightly than `at_least`."""
    match term:
        case Signal(name, lag, index):
            # `H ^ 2` would be a hold.
            if name == "H" and at_least > _PRECEDENCE["^"] and not lag and index is None:
                return "`H`"
            return "prev(" * lag + show_name(name) + f"[{index}]" * (index is not None) + ")" * lag
        case Number(value):
            text = repr(value).removesuffix(".0")
            return f"({text})" if text[0] == "-" and at_least > _PRECEDENCE["neg"] else text
        case Word(text):
            return f"'{text}'" if '"' in text else f'"{text}"'
        case Length(vector):
            return f"norm({show_term(vector)})"
        case Arithmetic(operator, operands):
            if (level := _PRECEDENCE.get(operator)) is None:
                return f"{operator}({', '.join([show_term(operand) for operand in operands])})"
            texts = [show_term(operands[0], level + (operator == "^"))]
            texts += [show_term(operand, level + 1) for operand in operands[1:]]
            text = f"-{texts[0]}" if operator == "neg" else f" {operator} ".join(texts)
            return f"({text})" if level < at_least else text
        case _:
            assert_never(term)


def show_name(name: str) -> str:
    """`name`, in backticks unless it is a plain identifier."""
    bare = re.fullmatch(IDENTIFIER, name) and name not in CONSTANTS and name not in KEYWORDS
    return name if bare else f"`{name}`"


def check_name(name: object) -> None:
    """Refuse a name that no text could spell."""
    if not isinstance(name, str) or not name or "`" in name or "\n" in name:
        raise TwtlError(f"a name is one line of text without backticks, not {name!r}")
