"""The cells of one column, as numbers, truth values or words."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np

from twtl._robustness.trace import Array, as_numbers, read_signal
from twtl._tables.table import Cells, LineError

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


def as_text(cells: Cells) -> list[str]:
    if isinstance(cells, list):
        return cells
    return list(map(str, cells.astype(str) if cells.dtype.kind in "SM" else cells))


def read_words(cells: Cells, _: Array) -> Array:
    """A signal of words, with "" for a missing one. `None` is a word unless it is a null."""
    if not isinstance(cells, list) and cells.dtype.kind == "O":
        cells = ["" if cell is None else str(cell) for cell in cells]
    texts = as_text(cells)
    known = {
        text: "" if is_missing(text) and _tidy(text) != "none" else text.strip()
        for text in set(texts)
    }
    return np.array([known[text] for text in texts], str)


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
        self._first_value = math.inf
        self._took_points = False
        self.boolean = False

    def read(self, cells: Cells, lines: Array) -> Array:
        """Some cells as numbers, with truth values as +1 and -1 and missing ones as NaN."""
        if not isinstance(cells, list) and not (self._words and cells.ndim == 1):
            return self._typed(cells)
        cells = as_text(cells)
        if self._points_may_group:
            self._decimal = self._decimal or _first_mark(cells)
        pointed = self._decimal == "." or not (self._decimal or self._points_may_group)
        if pointed and not (self.boolean or self._words):
            with suppress(ValueError):
                numbers = np.array([c or "nan" for c in cells] if "" in cells else cells, float)
                if not np.isnan(numbers).all():
                    self._first_value = min(self._first_value, lines[0])
                self._took_points = self._took_points or "." in "".join(cells)
                return numbers
        self._decimal = self._decimal or ("." if self._took_points else _first_mark(cells))
        known: dict[str, float] = {}
        for cell, line in zip(cells, lines.tolist(), strict=True):
            if cell not in known:
                known[cell] = self._value(cell, line)
        return np.array([known[cell] for cell in cells])

    def _typed(self, values: Array) -> Array:
        if values.dtype.kind == "O":
            self.boolean = isinstance(next((v for v in values.flat if v is not None), 0), bool)
        if values.ndim == 1 and values.dtype.kind in "OU":
            with suppress(TypeError):
                if all(value is None or is_missing(value) for value in values):
                    return np.full(len(values), np.nan)
        values = read_signal({self.name: values}, self.name)
        self.boolean |= values.dtype.kind == "b"
        return as_numbers(values, np.dtype(float)) if values.dtype.kind == "b" else values

    def _value(self, cell: str, line: int) -> float:
        text = _tidy(cell)
        if text in _MISSING and text not in self._words:
            return math.nan
        boolean = text in self._truths
        value = 2.0 * self._truths[text] - 1 if boolean else self._number(text, cell, line)
        if self._first_value == math.inf:
            self._first_value, self.boolean = line, boolean
        elif self.boolean != boolean:
            others = "true and false" if self.boolean else "numbers"
            raise self._error(cell, line, f"but its other cells are {others}")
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
            elif line < self._first_value:
                why += (
                    ". If that row gives units, delete it or start it with '# '. For a column of "
                    "words, give --words COLUMN=TRUE/FALSE (in Python, words=)"
                )
            raise self._error(cell, line, why) from None

    def _error(self, cell: str, line: int, why: str) -> LineError:
        return LineError(line, f"column {self.name!r} holds {cell!r:.40}, {why}")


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
