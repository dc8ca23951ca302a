"""One call that reads a trace from a file."""

import os
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twtl._errors import TwtlError, require
from twtl._robustness.trace import Array, read_signal
from twtl._tables.cells import Column, Decimal, Words, fold
from twtl._tables.clock import check_clock, time_column
from twtl._tables.delimited import DelimitedTable, locate

_Select = Callable[[Sequence[str], Callable[[str], Any]], dict[str, Array]]


def read_table(
    path: str | os.PathLike[str],
    columns: Iterable[str] | None = None,
    *,
    decimal: Decimal | None = None,
    words: Mapping[str, Mapping[str, bool]] | None = None,
    period: float | None = None,
) -> dict[str, Array]:
    """A trace from a `.parquet`, an `.npz`, or a text file such as CSV or TSV.

    Pass `columns=formula.signals` to read only those, in any letter case. By default, every column
    of numbers or truth values is read. A missing value is NaN. `decimal` settles whether `1,234` is
    a little over one or over a thousand, where no other cell of its column does. `words` reads
    columns of words as truth values, as in `{"door": {"open": True, "shut": False}}`. With
    `period`, the seconds between rows, a table whose column of times has a gap is refused.
    """
    if decimal not in (None, ".", ","):
        raise TwtlError(f"decimal is '.' or ',', not {decimal!r}")
    path = Path(path)
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    folded = fold(words or {})
    select = partial(_select, wanted=wanted, words=folded, period=period)
    try:
        match path.suffix.casefold():
            case ".parquet" | ".pq":
                return _read_parquet(path, select)
            case ".npz":
                return _read_npz(path, select)
            case _:
                with path.open("rb") as stream:
                    return DelimitedTable(stream, wanted, decimal, folded).arrays(period)
    except OSError as error:
        raise TwtlError(f"{path}: {error.strerror or error}") from None
    except TwtlError as error:
        raise TwtlError(f"{path}: {error}") from None


def _read_parquet(path: Path, select: _Select) -> dict[str, Array]:
    arrow, parquet = require("pyarrow"), require("pyarrow.parquet")
    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            names = file.schema_arrow.names
            return select(names, lambda name: file.read([name])[name].to_numpy())
    except arrow.ArrowException as error:
        raise TwtlError(f"this is not a Parquet file that can be read: {error}") from None


def _read_npz(path: Path, select: _Select) -> dict[str, Array]:
    def array(name: str) -> Any:
        try:
            return archive[name]
        except ValueError as error:
            raise TwtlError(f"{name!r} is not a plain array, and is not read: {error}") from None

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return select(archive.files, array)
    except zipfile.BadZipFile as error:
        raise TwtlError(f"this is not an archive from numpy.savez: {error}") from None


def _select(
    names: Sequence[str],
    column: Callable[[str], Any],
    wanted: Sequence[str] | None,
    words: Words,
    period: float | None,
) -> dict[str, Array]:
    def read(name: str, stored: str) -> Array:
        values = column(stored)
        if name.casefold() in words and values.ndim == 1:
            cells = list(map(str, values))
            return Column(name, None, words).array(cells, range(1, len(cells) + 1))
        return read_signal({name: values}, name)

    if period and (clock := time_column(names)) is not None:
        times = list(map(str, column(names[clock])))
        check_clock(names[clock], times, range(1, len(times) + 1), period)
    if wanted is not None:
        return {name: read(name, names[i]) for name, i in locate(wanted, names).items()}
    arrays = {}
    for name in names:
        try:
            arrays[name] = read(name, name)
        except TwtlError:  # Text, dates and the like are left out, unless they were asked for.
            if name.casefold() in words:
                raise
    return arrays
