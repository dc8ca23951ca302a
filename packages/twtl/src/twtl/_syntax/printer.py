"""Trees as text that parses back to an equal tree."""

import re
from typing import assert_never

from twtl._errors import TwtlError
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
    Or,
    Proposition,
    Signal,
    Term,
    Within,
)

IDENTIFIER = r"[^\W\d]\w*"
CONSTANTS = {"true": True, "True": True, "false": False, "False": False}

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3}


def show(node: Node) -> str:
    """`node` as text. A `Named` part shows as its name: pass `unnamed(node)` to write it out."""
    match node:
        case Constant(value):
            return "true" if value else "false"
        case Proposition(name) | Named(name):
            return show_name(name)
        case Comparison(left, relation, right):
            return f"{show_term(left)} {relation} {show_term(right)}"
        case Not(body):
            return "!" + _bracketed(body, isinstance(body, Comparison | Hold | And | Or | Concat))
        case Hold(duration, body):
            return f"H^{duration} " + _bracketed(body, isinstance(body, And | Or))
        case Within(body, start, end):
            return f"[{show(body)}]^[{start},{end}]"
        case And(parts) | Or(parts):
            texts = []
            for part, following in zip(parts, (*parts[1:], None), strict=True):
                # A hold would take the state that follows it.
                greedy = isinstance(part, Hold) and following is not None and following.is_state
                texts.append(_bracketed(part, greedy or isinstance(part, And | Or | Concat)))
            return (" & " if isinstance(node, And) else " | ").join(texts)
        case Concat(parts):
            texts = []
            for part in parts:
                # Next to a comparison, `*` could be read as a product.
                last = part.body if isinstance(part, Hold) else part
                loose = isinstance(last, Comparison) or isinstance(part, And | Or | Concat)
                texts.append(_bracketed(part, loose))
            return " * ".join(texts)
        case _:
            assert_never(node)


def show_term(term: Term, at_least: int = 0) -> str:
    """`term` as text, in brackets if it binds less tightly than `at_least`."""
    match term:
        case Signal(name):
            return show_name(name)
        case Number(value):
            return repr(value).removesuffix(".0")
        case Arithmetic(operator, operands) if operator not in _PRECEDENCE:
            return f"{operator}({', '.join([show_term(operand) for operand in operands])})"
    level = _PRECEDENCE[term.operator]
    first, *rest = term.operands
    if term.operator == "neg":
        text = "-" + show_term(first, level)
    else:
        texts = [show_term(first, level), *[show_term(operand, level + 1) for operand in rest]]
        text = f" {term.operator} ".join(texts)
    return f"({text})" if level < at_least else text


def show_name(name: str) -> str:
    """`name`, in backticks unless it is a plain identifier."""
    return name if re.fullmatch(IDENTIFIER, name) and name not in CONSTANTS else f"`{name}`"


def check_name(name: object) -> None:
    """Refuse a name that no text could spell."""
    if not isinstance(name, str) or not name or "`" in name or "\n" in name:
        raise TwtlError(f"a name is one line of text without backticks, not {name!r}")


def _bracketed(node: Node, needed: bool) -> str:
    return f"({show(node)})" if needed else show(node)
