"""CSV, TSV and their kin, read a line at a time so that a live stream works as a file does."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from twtl._errors import TwtlError, near_miss
from twtl._robustness.trace import Array
from twtl._tables.cells import Column, Decimal, Words, is_missing, is_numeral, is_value
from twtl._tables.clock import check_clock, time_column

MAX_PREAMBLE = 1_000
"""The lines up to the first sample."""

_SEPARATORS = ";\t,| "


def locate(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where each of `wanted` is among `names`. Letter case counts only where it has to."""
    places = {}
    for name in wanted:
        found = [i for i, other in enumerate(names) if other == name] or [
            i
            for i, other in enumerate(names)
            if other.casefold() == name.casefold() and other not in wanted
        ]
        if len(found) > 1:
            raise TwtlError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}")
        if not found:
            listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
            garbled = "\N{REPLACEMENT CHARACTER}" in listed
            hint = " Save the file as CSV UTF-8." if garbled else near_miss(name, names)
            raise TwtlError(f"there is no column {name!r}.{hint} The columns are: {listed:.400}")
        places[name] = found[0]
    return places


@dataclass(frozen=True)
class _Header:
    separator: str
    names: list[str]


class DelimitedTable:
    """The columns `wanted` of a text table, or all that hold values."""

    def __init__(
        self,
        stream: io.BufferedReader,
        wanted: Sequence[str] | None,
        decimal: Decimal | None,
        words: Words,
    ) -> None:
        # What is not UTF-8, -16 or -32 is nearly always an accent in a column that nobody reads.
        encoding = json.detect_encoding(stream.peek(4)[:4])
        text = io.TextIOWrapper(stream, encoding, errors="replace", newline="")
        self._wanted, self._words = wanted, words
        self._header, self._above, read_ahead = _find_header(text, wanted or ())
        self._lines = chain(read_ahead, text)
        names = self._header.names
        self._places = locate([n for n in names if n] if wanted is None else wanted, names)
        semicolons = self._header.separator == ";" and len(names) > 1
        self._columns = [
            Column(n, decimal, words, points_may_group=semicolons) for n in self._places
        ]

    def samples(self) -> Iterator[tuple[int, dict[str, float | bool]]]:
        """Each row and its line number, as soon as it has arrived."""
        for line, row in self._rows():
            yield line, {c.name: c.value(row[self._places[c.name]], line) for c in self._columns}

    def arrays(self, period: float | None = None) -> dict[str, Array]:
        """Each column, whole. With `period`, a column of times is checked against it."""
        lines: list[int] = []
        cells: list[str] = []
        places = list(self._places.values())
        clock, times = time_column(self._header.names) if period else None, []
        for line, row in self._rows():
            lines.append(line)
            if clock is not None:
                times.append(row[clock])
            cells += map(row.__getitem__, places)
        if period and clock is not None:
            check_clock(self._header.names[clock], times, lines, period)
        arrays = {}
        for index, column in enumerate(self._columns):
            own = cells[index :: len(places)]
            asked_for = self._wanted is not None or column.name.casefold() in self._words
            if asked_for or _holds_values(own):
                arrays[column.name] = column.array(own, lines)
        if not arrays and self._wanted is None:
            raise TwtlError("no column holds numbers or truth values")
        return arrays

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width, separator = len(self._header.names), self._header.separator
        lines = map(_squeezed, self._lines) if separator == " " else self._lines
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                line = self._above + reader.line_num
                if len(row) == width and row[0] > "$":  # the usual row, which needs no more checks
                    yield line, row
                elif any(cell.strip() for cell in row[width:]) and not _is_comment(row):
                    raise TwtlError(
                        f"line {line} has {len(row)} cells, and the header has {width}. A cell "
                        f"that contains {separator!r} needs quotes"
                    )
                # A lone "" is how a missing value is written where there is one column.
                elif (any(cell.strip() for cell in row) and not _is_comment(row)) or (
                    row == [""] and width == 1
                ):
                    yield line, row + [""] * (width - len(row))
        except csv.Error as error:
            line = self._above + reader.line_num
            raise TwtlError(f"line {line}: {error}. A quote may be open or stray") from None


def _find_header(text: Iterator[str], wanted: Sequence[str]) -> tuple[_Header, int, list[str]]:
    """The last line before the first sample that could be the header.

    Returns it, its line number, and the lines that were read after it.
    """
    # With no names to look for, the table is known by its width. A live stream always has names.
    lines = [] if wanted else list(islice(text, MAX_PREAMBLE))
    widths = Counter((h.separator, len(h.names)) for line in lines for h in _headers(line))
    candidates: list[_Header] = []
    number = 0
    for count, line in enumerate(islice(text, MAX_PREAMBLE) if wanted else lines, 1):
        if wanted:
            lines.append(line)
        for header in candidates:
            if _is_sample(_cells(line, header.separator), header, wanted):
                return header, number, lines[number:]
        headers = [header for header in _headers(line) if _could_head(header, wanted)]
        if not wanted:
            named = _named(candidates[0]) if candidates else 0
            headers = [h for h in headers if _is_usual(h, widths) and _named(h) >= named]
        if headers:
            candidates, number = headers, count
    if candidates:
        return candidates[0], number, lines[number:]
    raise _no_header(lines, wanted)


def _headers(line: str) -> list[_Header]:
    """`line` under each separator, from the likeliest."""
    line = line.lstrip("\N{BYTE ORDER MARK}").removeprefix("# ")  # as `numpy.savetxt` writes it
    headers = [_Header(s, [cell.strip() for cell in _cells(line, s)]) for s in _SEPARATORS]
    if any(len(header.names) > 1 for header in headers[:-1]):
        headers = [header for header in headers[:-1] if len(header.names) > 1]
    return sorted(headers, key=lambda header: -len(header.names))


def _could_head(header: _Header, wanted: Sequence[str]) -> bool:
    if wanted:
        return _found(header, wanted) == len(wanted)
    return any(header.names) and not any(map(is_numeral, header.names))


def _is_usual(header: _Header, widths: Counter[tuple[str, int]]) -> bool:
    same = [count for (separator, _), count in widths.items() if separator == header.separator]
    return 2 * widths[header.separator, len(header.names)] > max(same)


def _named(header: _Header) -> int:
    return sum(map(bool, header.names))


def _found(header: _Header, wanted: Sequence[str]) -> int:
    names = {name.casefold() for name in header.names}
    return sum(name.casefold() in names for name in wanted)


def _is_sample(cells: list[str], header: _Header, wanted: Sequence[str]) -> bool:
    if header.separator == " " and len(cells) != len(header.names):
        return False
    folded = {name.casefold() for name in wanted or header.names} - {""}
    # `t` and `y` are both names and truth values.
    if wanted and folded <= {cell.strip().casefold() for cell in cells}:
        return False
    pairs = zip(header.names, cells, strict=False)
    values = [cell for name, cell in pairs if name.casefold() in folded and is_value(cell)]
    return any(wanted or is_numeral(cell) or len(cell.strip()) > 1 for cell in values)


def _no_header(lines: list[str], wanted: Sequence[str]) -> TwtlError:
    if any("\0" in line or line.count("\N{REPLACEMENT CHARACTER}") > 20 for line in lines):
        return TwtlError(
            "this is not text. Export a spreadsheet as CSV. Parquet and NPZ need their suffix"
        )
    headers = [header for line in lines for header in _headers(line)[:1]]
    if not any(any(header.names) for header in headers):
        return TwtlError("there is nothing in it, not even a header")
    if named := [header for header in headers if _could_head(header, ())]:
        likeliest = max(named, key=lambda h: (_found(h, wanted), h.separator != " ", _named(h)))
        try:
            locate(wanted, likeliest.names)
        except TwtlError as error:
            return error
    example = f", such as: {','.join(wanted)}" if wanted else ""
    return TwtlError(f"no line names the columns. Start the table with a header{example}")


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        line = _squeezed(line) if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []


def _squeezed(line: str) -> str:
    return " ".join(line.split())


def _is_comment(row: list[str]) -> bool:
    return row[0] == "#" or row[0].startswith("# ")


def _holds_values(cells: list[str]) -> bool:
    """Whether most of the cells are values. If so, one that is not is a slip, and is reported."""
    filled = list(islice((cell for cell in cells if cell and not is_missing(cell)), MAX_PREAMBLE))
    return 2 * sum(is_value(cell) and cell.count(".") < 2 for cell in filled) >= len(filled)
