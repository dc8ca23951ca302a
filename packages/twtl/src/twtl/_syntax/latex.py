"""Formulas as LaTeX mathematics, in the subset that MathJax and KaTeX both draw."""

import re
from typing import assert_never

from twtl._syntax.printer import LOOSE
from twtl._syntax.terms import Arithmetic, Length, Number, Operator, Signal, Term, Word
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

_RELATIONS = {"<": r"\lt", "<=": r"\le", ">": r"\gt", ">=": r"\ge", "==": "=", "!=": r"\ne"}
_CHAINS = {And: r" \land ", Or: r" \lor ", Concat: r" \cdot "}
_INFIX = {"+": (1, " + "), "-": (1, " - "), "*": (2, r" \times ")}
_AROUND = {"abs": r"\left|...\right|", "sqrt": r"\sqrt{...}", "norm": r"\left\|(...)\right\|"}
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
        case Proposition():
            return _term(node.signal)
        case Named(name, _, lag):
            return _term(Signal(name, lag))
        case Comparison(left, relation, right):
            return f"{_term(left)} {_RELATIONS[relation]} {_term(right)}"
        case Not(body):
            return rf"\lnot {_operand(body, (Comparison, Hold))}"
        case Hold(duration, body):
            return rf"H^{{{duration}}}\,{_operand(body, (Comparison,))}"
        case Within(body, start, end, guard):
            until = "" if guard is None else _operand(guard, ()) + _keyword("until")
            return rf"\left[{until}{latex(body)}\right]^{{[{start},{end}]}}"
        case While(body, guard):
            return _operand(body, ()) + _keyword("while") + _operand(guard, ())
        case Implies(condition, body):
            return rf"{_operand(condition, ())} \rightarrow {_operand(body, ())}"
        case Always(body) | Forever(body):
            bounds = f"_{{[{node.start},{node.end}]}}" if isinstance(node, Always) else ""
            return rf"\mathrm{{always}}{bounds}\,{_operand(body, (Comparison,))}"
        case Concat(parts, then=True):
            return _keyword("then").join([_operand(part, ()) for part in parts])
        case And(parts) | Or(parts) | Concat(parts):
            loose = (Comparison,) if isinstance(node, Concat) else ()
            return _CHAINS[type(node)].join([_operand(part, loose) for part in parts])
        case _:
            assert_never(node)


def _operand(node: Node, loose: tuple[type, ...]) -> str:
    return _brackets(latex(node), isinstance(node, (*LOOSE, *loose)))


def _keyword(word: str) -> str:
    return rf"\;\mathrm{{{word}}}\;"


def _term(term: Term, at_least: int = 0) -> str:
    match term:
        case Signal(name, lag, index):
            text = _name(name) + f"[{index}]" * (index is not None)
            return r"\mathrm{prev}(" * lag + text + ")" * lag
        case Word(text):
            return _name(f'"{text}"')
        case Number(value):
            digits, _, exponent = repr(value).removesuffix(".0").partition("e")
            text = rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
            return _brackets(text, value < 0 and at_least > 1)
        case Length(vector):
            return rf"\left\|{_term(vector)}\right\|"
        case Arithmetic(operator, operands):
            return _arithmetic(operator, operands, at_least)
        case _:
            assert_never(term)


def _arithmetic(operator: Operator, operands: tuple[Term, ...], at_least: int) -> str:
    first, *rest = operands
    if operator in _INFIX:
        level, symbol = _INFIX[operator]
        texts = [_term(first, level), *[_term(operand, level + 1) for operand in rest]]
        return _brackets(symbol.join(texts), level < at_least)
    if operator == "neg":
        return _brackets(f"-{_term(first, 2)}", at_least > 1)
    if operator == "/":
        divisor = r" \times ".join([_term(part, 2 * (len(rest) > 1)) for part in rest])
        return rf"\frac{{{_term(first)}}}{{{divisor}}}"
    if operator == "^":
        return f"{{{_brackets(_term(first), not isinstance(first, Signal))}}}^{{{_term(rest[0])}}}"
    inside = ", ".join([_term(operand) for operand in operands])
    if operator in _AROUND:
        return _AROUND[operator].replace("...", inside)
    return (r"\mathrm{atan2}" if operator == "atan2" else rf"\{operator}") + _brackets(inside, True)


def _name(name: str) -> str:
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else name
    return rf"\mathrm{{{''.join(_SYMBOLS.get(character, character) for character in name)}}}"


def _brackets(text: str, needed: bool) -> str:
    return rf"\left({text}\right)" if needed else text
