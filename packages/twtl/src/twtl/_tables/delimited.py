"""CSV, TSV and their kin, read a block at a time so that a live stream works as a file does."""

import codecs
import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, filterfalse, repeat
from typing import Any

import numpy as np

from twtl._robustness.trace import Array
from twtl._tables.cells import is_missing
from twtl._tables.header import Header, find_header
from twtl._tables.table import Batch, LineError, Table

BLOCK = 1 << 16
"""The bytes that are read at once."""


def delimited_table(
    blocks: Iterator[bytes], wanted: Sequence[str], worded: Collection[str]
) -> Table:
    """The table in `blocks`. It gives a batch for each block, before it asks for the next."""
    groups, head = _lines(blocks), list[str]()
    header = None
    while header is None:
        group = next(groups, None)
        head += group or []
        header = find_header(head, wanted, worded, ended=group is None)
    batches = _Rows(header).batches(chain([head[header.line :]], groups))
    return Table(header.names, batches, header.separator == ";")


def _lines(blocks: Iterator[bytes]) -> Iterator[list[str]]:
    """The lines that each block completes."""
    first = next(blocks, b"")
    # What is not UTF-8, -16 or -32 is nearly always an accent in a column that nobody reads.
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))("replace")
    decode, rest = io.IncrementalNewlineDecoder(decoder, translate=True).decode, list[str]()
    for block in chain([first], blocks, [b""]):
        *lines, last = decode(block, not block).split("\n")
        if lines:
            lines[0], rest = "".join([*rest, lines[0]]), []
        rest.append(last)
        yield lines
    yield ["".join(rest)]


class _Rows:
    """Splits the lines below `header`."""

    def __init__(self, header: Header) -> None:
        self._separator, self._width = header.separator, len(header.names)
        self._alone = sum(map(bool, header.names)) == 1
        self._done = header.line
        self._blank: int | None = None

    def batches(self, groups: Iterator[list[str]]) -> Iterator[Batch]:
        lines: list[str] = []
        for group in groups:
            lines += [" ".join(line.split()) for line in group] if self._separator == " " else group
            if cells := self._plain(lines):
                yield self._batch(cells, self._done + 1 + np.arange(len(lines)))
                self._done, lines = self._done + len(lines), []
                continue
            numbers, above, fault = [], self._done, None
            try:
                for number, row in self._checked(lines):
                    numbers.append(number)
                    cells += row[: self._width]
            except LineError as error:
                fault = error
            yield self._batch(cells, np.array(numbers, np.int64))
            if fault:
                raise fault
            lines = lines[self._done - above :]
        if lines:
            raise LineError(self._done + 1, "the file ends inside a cell. A quote may be open")

    def _plain(self, lines: list[str]) -> list[str]:
        """Every cell in turn, if each line is a whole row that needs no more checks."""
        text, separator = self._separator.join(lines), self._separator
        if '"' in text or f"{separator} " in text:
            try:
                rows = list(self._reader(lines))
            except csv.Error:
                return []
            cells, widths = list(chain.from_iterable(rows)), set(map(len, rows))
        else:
            cells = text.split(separator)
            widths = {count + 1 for count in set(map(str.count, lines, repeat(separator)))}
        whole = widths == {self._width} and len(cells) == self._width * len(lines)
        return cells if whole and not self._blank and min(cells[:: self._width]) > "$" else []

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)

    def _batch(self, cells: list[str], lines: Array) -> Batch:
        def column(place: int) -> list[str]:
            return cells[place :: self._width]

        return Batch(lines, column, lambda place: next(filterfalse(is_missing, column(place)), ""))

    def _checked(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each sample and its line, up to a quote that a later line may close."""
        above, width = self._done, self._width
        reader = self._reader(f"{line}\n" for line in lines)
        try:
            for row in reader:
                self._done = line = above + reader.line_num
                if row and (row[0] == "#" or row[0].startswith("# ")):
                    continue
                # A lone "" is how a missing value is written where there is one column.
                if not "".join(row).strip() and not (row == [""] and width == 1):
                    self._blank = self._blank or (line if self._alone else None)
                    continue
                if self._blank:
                    raise LineError(
                        self._blank,
                        "it is blank, which in a table of one column may be a missing sample. "
                        "Delete it, or write NaN there",
                    )
                if len(row) != width:
                    self._check_width(row, line)
                yield line, row + [""] * (width - len(row))
        except csv.Error as error:
            if "unexpected end" not in str(error):
                raise LineError(self._done + 1, f"{error}. A quote may be open or stray") from None

    def _check_width(self, row: list[str], line: int) -> None:
        counts = f"it has {len(row)} cells, and the header has {self._width}"
        if "".join(row[self._width :]).strip():
            raise LineError(
                line, f"{counts}. A cell that contains {self._separator!r} needs quotes"
            )
        if self._separator == " ":
            raise LineError(line, f"{counts}. Spaces do not show which is blank: write NaN there")
