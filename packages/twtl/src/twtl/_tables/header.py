"""Which line of a text table names the columns, and what separates them."""

import csv
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from twtl._errors import TwtlError
from twtl._tables.cells import is_numeral, is_value
from twtl._tables.table import locate, parts_of

MAX_PREAMBLE = 1_000
"""The lines up to the first sample."""


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]

    def has(self, wanted: Sequence[str]) -> int:
        folded = {name.casefold() for name in self.names}
        return sum(parts_of(name, self.names)[0].casefold() in folded for name in wanted)

    @property
    def named(self) -> int:
        """How many columns have a name. None does in a row of numbers."""
        return 0 if any(map(is_numeral, self.names)) else sum(map(bool, self.names))


def find_header(
    lines: Sequence[str], wanted: Sequence[str], worded: Collection[str], *, ended: bool
) -> Header | None:
    """The last line before the first sample that has the names `wanted`, or else the most names.

    The columns `worded` hold words. None means that more lines are needed.
    """
    ended, lines = ended or len(lines) >= MAX_PREAMBLE, lines[:MAX_PREAMBLE]
    if not (wanted or ended):
        return None
    # With no names to look for, the table is known by its width.
    measured = () if wanted else lines
    widths = Counter((h.separator, len(h.names)) for line in measured for h in _splits(line))
    header = None
    for number, line in enumerate(lines, 1):
        splits = _splits(line, number)
        if wanted:
            heads = [h for h in splits if h.has(wanted) == len(wanted)]
        else:
            least = header.named if header else 1
            heads = [h for h in splits if h.named >= least and _is_usual(h, widths)]
        # `t` and `y` are both names and truth values.
        if header and not (wanted and heads) and _is_sample(line, header, wanted, worded):
            return header
        header = heads[0] if heads else header
    if ended and not header:
        raise _no_header(lines, wanted)
    return header if ended else None


def _splits(line: str, number: int = 0) -> list[Header]:
    """`line` under each separator, from the likeliest. Spaces are the last resort."""
    line = line.lstrip("\N{BYTE ORDER MARK}").removeprefix("# ")  # as `numpy.savetxt` writes it
    *others, spaces = (Header(number, s, _cells(line, s)) for s in ";\t,| ")
    return sorted((h for h in others if len(h.names) > 1), key=lambda h: -len(h.names)) or [spaces]


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        line = " ".join(line.split()) if separator == " " else line
        reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(reader, [])]
    return []


def _is_usual(header: Header, widths: Counter[tuple[str, int]]) -> bool:
    same = [count for (separator, _), count in widths.items() if separator == header.separator]
    return 2 * widths[header.separator, len(header.names)] > max(same)


def _is_sample(line: str, header: Header, wanted: Sequence[str], worded: Collection[str]) -> bool:
    cells = _cells(line, header.separator)
    if header.separator == " " and len(cells) != len(header.names):
        return False
    if not wanted:
        return any(is_numeral(cell) or (len(cell) > 1 and is_value(cell)) for cell in cells)
    read = {part.casefold() for name in wanted for part in parts_of(name, header.names)}
    pairs = zip(map(str.casefold, header.names), cells, strict=False)
    return any(
        name in read and (cell if name in worded else is_value(cell)) for name, cell in pairs
    )


def _no_header(lines: Sequence[str], wanted: Sequence[str]) -> TwtlError:
    if any("\0" in line or line.count("\N{REPLACEMENT CHARACTER}") > 20 for line in lines):
        return TwtlError(
            "this is not text. Export a spreadsheet as CSV. Parquet and NPZ need their suffix"
        )
    headers = [_splits(line)[0] for line in lines]
    if not any(any(header.names) for header in headers):
        return TwtlError("there is nothing in it, not even a header")
    if named := [header for header in headers if header.named]:
        try:
            locate(
                wanted, max(named, key=lambda h: (h.has(wanted), h.separator != " ", h.named)).names
            )
        except TwtlError as error:
            return error
    example = f", such as: {','.join(wanted)}" if wanted else ""
    return TwtlError(f"no line names the columns. Start the table with a header{example}")
