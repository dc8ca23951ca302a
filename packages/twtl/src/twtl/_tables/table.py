"""What every kind of file gives: named columns, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from twtl._errors import TwtlError, near_miss
from twtl._robustness.trace import Array

Cells: TypeAlias = list[str] | Array


class Batch(NamedTuple):
    """Some rows: the line of each, and for the place of a column its cells and its first text.

    An archive has no lines, and is one batch.
    """

    lines: Array | None
    cells: Callable[[int], Cells]
    example: Callable[[int], str]


class Table(NamedTuple):
    """`semicolons` says that a point may set off thousands, as it does where they separate.

    If it `holds_batches`, an array of two axes is several traces, unless a vector is asked for.
    """

    names: Sequence[str]
    batches: Iterator[Batch]
    semicolons: bool = False
    holds_batches: bool = False


class LineError(TwtlError):
    """A fault in one row. The rows above it are sound."""

    def __init__(self, line: int, why: str) -> None:
        super().__init__(f"line {line}: {why}")
        self.line = int(line)


class UnclearError(TwtlError):
    """The rows so far leave something open, which a stream is given `patience` rows to settle."""

    def __init__(self, message: str, patience: int = 10) -> None:
        super().__init__(message)
        self.patience = patience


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


def parts_of(name: str, names: Sequence[str]) -> list[str]:
    """The columns `name[0]`, `name[1]`, ... that hold a vector, or else just `name`."""
    folded, parts = {other.casefold() for other in names}, list[str]()
    while (part := f"{name}[{len(parts)}]").casefold() in folded:
        parts.append(part)
    return parts if parts and name.casefold() not in folded else [name]
