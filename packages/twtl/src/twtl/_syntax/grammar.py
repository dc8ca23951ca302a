"""Text to a concrete syntax tree, with errors that point at the place in the text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from twtl._errors import TwtlError
from twtl._limits import MAX_CHARACTERS, MAX_DEPTH, MAX_SIZE
from twtl._syntax.printer import IDENTIFIER

# A unit needs an operand after it: in `H^3s>1`, `s` is a signal, and `H^3min(x,y)>1` has a call.
_OPERAND = r"[(~¬`]|!(?!=)"
_UNIT = rf"m?s(?=\s*({_OPERAND})|\s+[\w.+-])|(min|h)(?=\s+({_OPERAND}|\w))"

# Formulas and arithmetic share one grammar, because a bracket may open either. A chain is flat,
# because how far a hold reaches depends on what its operands are: `_parser` settles both.
_GRAMMAR = rf"""
chain: link ((AND | OR | IMPLIES | THEN | WHILE) link)*
link: (NOT | HOLD | always)* comparison
always: ALWAYS | ALWAYS_IN _LEFT time _COMMA time RIGHT
?comparison: sum (RELATION sum)*
?sum: product ((PLUS | MINUS) product)*
?product: signed ((TIMES | SLASH) signed)*
?signed: (PLUS | MINUS)* power
?power: primary (_CARET exponent)*
exponent: (PLUS | MINUS)* primary -> signed
?primary: NAME [INDEX] -> name
    | WORD -> word
    | NUMBER -> number
    | CONSTANT -> constant
    | NAME _OPEN chain (_COMMA chain)* CLOSE -> call
    | _OPEN chain CLOSE -> group
    | _LEFT chain [_UNTIL chain] RIGHT _CARET _LEFT time _COMMA time RIGHT -> within
time: NUMBER [NAME]

HOLD.2: /H\s*\^\s*[0-9]+(\.[0-9]+)?({_UNIT})?/
CONSTANT.2: /([Tt]rue|[Ff]alse)\b/
NUMBER.2: /([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
RELATION.2: /[<>=!]=|[<>]/
NAME: /{IDENTIFIER}|`[^`\n]+`/
INDEX.2: /\[\s*[0-9]+\s*\]/
WORD: /"[^"\n]*"|'[^'\n]*'/
IMPLIES.2: /->|→/
AND: /&&?|∧/
OR: /\|\|?|\u2228/
NOT: /[!~¬]/
THEN: /[.·]/
TIMES: "*"
SLASH: "/"
PLUS: "+"
MINUS: "-"
_OPEN: "("
CLOSE: ")"
_LEFT: "["
RIGHT: "]"
_CARET: "^"
_COMMA: ","
COMMENT.3: /\/\/[^\n]*/
%declare WHILE _UNTIL ALWAYS ALWAYS_IN
%ignore COMMENT
%ignore /\s+/
"""

_MAX_TOKENS = 10 * MAX_SIZE
_VALUES = {"NAME", "NUMBER", "WORD"}
_ARITHMETIC = {*_VALUES, "INDEX", "PLUS", "MINUS", "TIMES", "SLASH", "_CARET", "_COMMA"}
_BEGINS = {*_VALUES, "CONSTANT", "NOT", "HOLD", "_OPEN", "_LEFT"}
_ENDS = {*_VALUES, "CONSTANT", "INDEX", "CLOSE", "RIGHT"}
_INFIX = {"then": "THEN", "while": "WHILE", "until": "_UNTIL"}
_CLOSERS = {"_OPEN": "CLOSE", "_LEFT": "RIGHT"}
_WINDOW = "a window is written [f]^[a,b], with whole numbers 0 <= a <= b"
_HOLD = "a hold is written H^d s, with a whole number d >= 0"
_BACKTICKS = "a name with spaces or signs goes in backticks, as in `Temp (C)`"
STL = "G is written always f or always[a,b] f, F is written [f]^[a,b], and U [s until f]^[a,b]"
_FOREIGN = dict.fromkeys(["G", "F", "U", "eventually", "globally"], f"of STL's operators, {STL}")
_FOREIGN |= dict.fromkeys(["if", "implies"], "'if A then B' is written A -> B")
_FOREIGN |= {"never": "'never A' is written always !A"}
_STRAY = {
    "=": "equality is written ==, and implication ->",
    "≤": "write <=",
    "≥": "write >=",
    "≠": "write !=",
    "#": "a comment starts with //",
    "{": f"{_HOLD}, and {_WINDOW}",
    "`": "a quoted name needs a closing backtick",
    '"': "a word needs a closing quote",
}


class TextError(Exception):
    """A fault at an offset in a text, which `located` turns into a `TwtlError`."""

    def __init__(self, message: str, offset: int | None) -> None:
        super().__init__(message)
        self.offset = offset or 0

    def located(self, text: str) -> TwtlError:
        """The error for users: the message, then the line with a mark under the place."""
        begin = text.rfind("\n", 0, self.offset) + 1
        column = self.offset - begin
        skipped = max(column - 60, 0)
        line = text[begin + skipped : self.offset + 40].split("\n")[0]
        line = "".join(c if c.isprintable() else " " for c in line)
        number = text.count("\n", 0, begin) + 1
        place = f"line {number}, " if "\n" in text.strip() else ""
        mark = " " * (column - skipped) + "^"
        return TwtlError(f"{place}column {column + 1}: {self}\n  {line}\n  {mark}")


def syntax_tree(text: str) -> Tree[Token]:
    """The concrete syntax of `text`. Raises `TextError` where it has none."""
    if len(text) > MAX_CHARACTERS:
        raise TwtlError(f"the formula is longer than {MAX_CHARACTERS:,} characters")
    try:
        return _lark().parse(text)
    except UnexpectedCharacters as error:
        hint = f": {_STRAY.get(error.char, _BACKTICKS)}"
        raise TextError(f"unexpected character {error.char!r}{hint}", error.pos_in_stream) from None
    except UnexpectedToken as error:
        raise _unexpected(error, text) from None


@cache
def _lark() -> Lark:
    return Lark(
        _GRAMMAR,
        start="chain",
        parser="lalr",
        lexer="basic",
        postlex=_Stars(),
        propagate_positions=True,
    )


def _unexpected(error: UnexpectedToken, text: str) -> TextError:
    token, expected = error.token, error.expected
    at_end = token.type == "$END"
    if at_end and not token.end_pos:
        return TextError("the formula is empty", 0)
    offset = (token.end_pos if at_end else token.start_pos) or 0
    before = text[:offset].rstrip()
    if token.type == "_CARET":
        hint = "conjunction is written &, and a window [f]^[a,b]"
    elif token.type == "INDEX":
        hint = f"an index follows the name of a vector signal, and {_WINDOW}"
    elif token.type == "_UNTIL":
        hint = "until needs a deadline, and is written [s until f]^[a,b]"
    elif (word := before.rpartition(" ")[2].lstrip("(")) in _FOREIGN or token in _FOREIGN:
        hint = _FOREIGN.get(token) or _FOREIGN[word]
    elif token == "*" and before.endswith("*"):
        hint = "a power is written x ^ 2"
    elif token.type == "_COMMA" and before[-1:].isdigit() and text[offset + 1 :][:1].isdigit():
        hint = f"a number has a decimal point, and {_WINDOW}"
    elif "CONSTANT" in expected:
        hint = "a proposition, a comparison, a hold or a window has to come here"
    elif "AND" not in expected:
        hint = _WINDOW
    elif before.endswith(",") or token.type == "_COMMA":
        hint = f"a comma belongs in min(), max() or a window's bounds, and {_WINDOW}"
    else:
        hint = "join formulas with & (and), | (or) or then, as in [H^3 A]^[0,5] then H^2 B"
    found = "end of the formula" if at_end else repr(token[:30])
    return TextError(f"unexpected {found}: {hint}", offset)


def _least_size(tokens: list[Token]) -> int:
    """A size that the tree will reach, known long before it is built."""
    kinds = Counter(token.type for token in tokens)
    nodes = sum(kinds[kind] for kind in ("NAME", "NUMBER", "CONSTANT", "HOLD"))
    # A window is one node, with two numbers and their units.
    return nodes - 3 * (kinds["_CARET"] + kinds["ALWAYS_IN"])


def _mark_keywords(tokens: list[Token]) -> None:
    """Make `then`, `while`, `until` and `always` operators wherever they cannot be signals."""
    kinds = [token.type for token in tokens] + ["$END"] * 4
    after_operand, bounds_end = False, -1
    for index, token in enumerate(tokens):
        ahead = kinds[index + 1 : index + 5]
        if token == "H" and ahead[0] == "_CARET":  # which is a slip in a hold, and no power
            raise TextError(f"unexpected '^': {_HOLD}", tokens[index + 1].start_pos)
        if token.type == "NAME" and after_operand:
            token.type = _INFIX.get(token, "NAME")
        elif token == "always" and ahead[0] in _BEGINS:
            if ahead[:2] == ["_LEFT", "NUMBER"] and "_COMMA" in ahead:
                bounds = kinds[index : index + 8]
                token.type = "ALWAYS_IN"
                bounds_end = index + bounds.index("RIGHT") if "RIGHT" in bounds else -1
            elif not (tokens[index + 1] in _INFIX and ahead[1] in _BEGINS):
                token.type = "ALWAYS"
        after_operand = token.type in _ENDS and index != bounds_end


@dataclass
class _Bracket:
    """An open bracket, and the run of arithmetic and relations that is being read inside it."""

    opener: Token | None = None
    only_arithmetic: bool = True
    run: list[Token] = field(default_factory=list)

    def end_run(self) -> None:
        compares = any(token.type == "RELATION" for token in self.run)
        for index, token in enumerate(self.run):
            if token.type == "TIMES" and not (compares and 0 < index < len(self.run) - 1):
                token.type = "THEN"
        self.only_arithmetic, self.run = False, []


class _Stars(PostLex):
    """Tells a product from a concatenation: `*` multiplies where it is part of a comparison."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        tokens = list(islice(stream, _MAX_TOKENS + 1))
        _mark_keywords(tokens)
        if len(tokens) > _MAX_TOKENS or _least_size(tokens) > MAX_SIZE:
            raise TwtlError(f"the formula has more than {MAX_SIZE:,} operators and operands")
        stack = [_Bracket()]
        for token in tokens:
            top = stack[-1]
            if token.type in _CLOSERS:
                if len(stack) > MAX_DEPTH:
                    message = f"the formula is nested more than {MAX_DEPTH} levels deep"
                    raise TextError(message, token.start_pos)
                stack.append(_Bracket(token, only_arithmetic=token.type == "_OPEN"))
            elif token.type in _CLOSERS.values():
                if top.opener is None or _CLOSERS[top.opener.type] != token.type:
                    raise TextError(f"this {token} closes no bracket of its kind", token.start_pos)
                stack.pop()
                if top.only_arithmetic:
                    stack[-1].run += [top.opener, *top.run, token]
                else:
                    top.end_run()
                    stack[-1].end_run()
            elif token.type in _ARITHMETIC or token.type == "RELATION":
                top.run.append(token)
                top.only_arithmetic &= token.type != "RELATION"
            else:
                top.end_run()
        if (opener := stack[-1].opener) is not None:
            raise TextError(f"this {opener} is never closed", opener.start_pos)
        stack[0].end_run()
        return iter(tokens)
