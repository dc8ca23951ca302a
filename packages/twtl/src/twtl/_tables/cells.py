"""The cells of one column of a text table, as numbers or truth values."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import Array

Decimal: TypeAlias = Literal[".", ","]
Words: TypeAlias = Mapping[str, dict[str, bool]]
"""For some columns, more words for true and false. Names and words are case-folded."""

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "on"], True)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "off"], False)
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "nan"}

_NUMERAL = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")
# Thousands set off by the other mark, for each decimal mark.
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED = re.compile(r"[+-]?\d{1,3}([ ']\d{3})+([.,]\d*)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def fold(words: Mapping[str, Mapping[str, bool]]) -> Words:
    return {
        name.casefold(): {word.casefold(): bool(truth) for word, truth in truths.items()}
        for name, truths in words.items()
    }


def is_value(cell: str) -> bool:
    """Whether `cell` looks like a number or a truth value."""
    text = _tidy(cell)
    return text in _TRUTHS or text.lstrip("+-") in ("nan", "inf") or is_numeral(text)


def is_missing(cell: str) -> bool:
    """Whether `cell` is empty, or a word for that such as `NA`."""
    return _tidy(cell) in _MISSING


def is_numeral(cell: str) -> bool:
    """Whether `cell` is written in digits, with either decimal mark."""
    return _NUMERAL.fullmatch(_tidy(cell)) is not None


class Column:
    """Reads the cells of column `name`, and learns its decimal mark from those that show it.

    `1,234` could be either of two numbers. So could `1.234` where `points_may_group`, as they may
    in a file with semicolons.
    """

    def __init__(
        self, name: str, decimal: Decimal | None, words: Words, *, points_may_group: bool = False
    ) -> None:
        self.name, self._words = name, words.get(name.casefold(), {})
        self._truths = _TRUTHS | self._words
        self._decimal = decimal
        self._points_may_group = points_may_group
        self._boolean: bool | None = None

    def array(self, cells: Sequence[str], lines: Sequence[int]) -> Array:
        """A whole column. With a value missing, truth values become +1 and -1 beside NaN."""
        if self._points_may_group:
            self._decimal = self._decimal or _first_mark(cells)
        if self._decimal == "." or not (self._decimal or self._points_may_group):
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in cells], dtype=np.float64)
        self._decimal = self._decimal or _first_mark(cells)
        known: dict[str, float | bool] = {}
        for cell, line in zip(cells, lines, strict=True):
            if cell not in known:
                known[cell] = self.value(cell, line)
        if self._boolean and not all(isinstance(value, bool) for value in known.values()):
            known = {cell: 2.0 * value - 1 for cell, value in known.items()}
        return np.array([known[cell] for cell in cells])

    def value(self, cell: str, line: int) -> float | bool:
        """One cell. A missing value is NaN."""
        text = _tidy(cell)
        if text in _MISSING:
            return math.nan
        value = self._truths[text] if text in self._truths else self._number(text, cell, line)
        if self._boolean is None:
            self._boolean = isinstance(value, bool)
        elif self._boolean != isinstance(value, bool):
            above = "true and false" if self._boolean else "numbers"
            raise self._error(cell, line, f"but the cells above it are {above}")
        return value

    def _number(self, text: str, cell: str, line: int) -> float:
        self._decimal = self._decimal or _mark(text)
        if self._decimal is None and ("," in text or ("." in text and self._points_may_group)):
            if _EITHER_WAY.fullmatch(text):
                raise self._error(
                    cell,
                    line,
                    "whose mark may be decimal or may set off thousands. Say which with "
                    "--decimal . or --decimal , (in Python, decimal=)",
                )
        elif self._decimal:
            grouping = "," if self._decimal == "." else "."
            if _GROUPED[self._decimal].fullmatch(text):
                text = text.replace(grouping, "")
            elif grouping in text and is_numeral(text):
                raise self._error(cell, line, f"but its decimal mark is {self._decimal!r}")
            text = text.replace(self._decimal, ".")
        try:
            return float(text)
        except ValueError:
            if text == self.name.casefold():
                raise self._error(cell, line, "so a second table starts there") from None
            why = "which is not a number, true or false"
            if self._words:
                why = f"which is not {' or '.join(self._words)}"
            elif self._boolean is None:
                why += (
                    ". If that row gives units, delete it or start it with '# '. For a column of "
                    "words, give --words COLUMN=TRUE/FALSE (in Python, words=)"
                )
            raise self._error(cell, line, why) from None

    def _error(self, cell: str, line: int, why: str) -> TwtlError:
        return TwtlError(f"line {line}: column {self.name!r} holds {cell!r:.40}, {why}")


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("\N{MINUS SIGN}", "-")
    return re.sub("[ ']", "", text) if _SPACED.fullmatch(text) else text


def _first_mark(cells: Sequence[str]) -> Decimal | None:
    return next(filter(None, (_mark(_tidy(c)) for c in cells if "." in c or "," in c)), None)


def _mark(text: str) -> Decimal | None:
    """The decimal mark that `text` proves its column to have."""
    if _EITHER_WAY.fullmatch(text) or not is_numeral(text):
        return None
    if _GROUPED["."].fullmatch(text):
        return "."
    if _GROUPED[","].fullmatch(text) or "," in text:
        return ","
    return "." if "." in text else None
