"""Formulas as LaTeX mathematics, in the subset that MathJax and KaTeX both draw."""

import re
from typing import assert_never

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

_RELATIONS = {"<": r"\lt", "<=": r"\le", ">": r"\gt", ">=": r"\ge", "==": "=", "!=": r"\ne"}
_CHAINS = {And: r" \land ", Or: r" \lor ", Concat: r" \cdot "}
_INFIX = {"+": (1, " + "), "-": (1, " - "), "*": (2, r" \times ")}
_SYMBOLS = {c: "\\" + c for c in "_#$%&{} "} | {
    "\\": r"\backslash ",
    "^": r"\hat{\ }",
    "~": r"\sim ",
    "<": r"\lt ",
    ">": r"\gt ",
}


def latex(node: Node) -> str:
    """`node` as the inside of a math environment. A named part shows as its name."""
    match node:
        case Constant(value):
            return r"\top" if value else r"\bot"
        case Proposition(name) | Named(name):
            return _name(name)
        case Comparison(left, relation, right):
            return f"{_term(left)} {_RELATIONS[relation]} {_term(right)}"
        case Not(body):
            return rf"\lnot {_operand(body, (Comparison, Hold))}"
        case Hold(duration, body):
            return rf"H^{{{duration}}}\,{_operand(body, (Comparison,))}"
        case Within(body, start, end):
            return rf"\left[{latex(body)}\right]^{{[{start},{end}]}}"
        case And(parts) | Or(parts) | Concat(parts):
            loose = (Comparison,) if isinstance(node, Concat) else ()
            return _CHAINS[type(node)].join([_operand(part, loose) for part in parts])
        case _:
            assert_never(node)


def _operand(node: Node, loose: tuple[type, ...]) -> str:
    return _brackets(latex(node), isinstance(node, (And, Or, Concat, *loose)))


def _term(term: Term, at_least: int = 0) -> str:
    match term:
        case Signal(name):
            return _name(name)
        case Number(value):
            digits, _, exponent = repr(value).removesuffix(".0").partition("e")
            text = rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
            return _brackets(text, value < 0 and at_least > 1)
        case Arithmetic("abs", (operand,)):
            return rf"\left|{_term(operand)}\right|"
        case Arithmetic("sqrt", (operand,)):
            return rf"\sqrt{{{_term(operand)}}}"
        case Arithmetic("neg", (operand,)):
            return _brackets(f"-{_term(operand, 2)}", at_least > 1)
        case Arithmetic("/", (above, *below)):
            divisor = r" \times ".join([_term(part, 2 * (len(below) > 1)) for part in below])
            return rf"\frac{{{_term(above)}}}{{{divisor}}}"
        case Arithmetic("min" | "max" as operator, operands):
            return rf"\{operator}" + _brackets(", ".join([_term(part) for part in operands]), True)
    level, symbol = _INFIX[term.operator]
    first, *rest = term.operands
    texts = [_term(first, level), *[_term(operand, level + 1) for operand in rest]]
    return _brackets(symbol.join(texts), level < at_least)


def _name(name: str) -> str:
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else name
    return rf"\mathrm{{{''.join(_SYMBOLS.get(character, character) for character in name)}}}"


def _brackets(text: str, needed: bool) -> str:
    return rf"\left({text}\right)" if needed else text
