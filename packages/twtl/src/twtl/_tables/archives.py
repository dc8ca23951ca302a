"""Parquet and NPZ files, each as one batch of rows."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from twtl._errors import TwtlError, require
from twtl._robustness.trace import Array
from twtl._tables.table import Batch, Table


@contextmanager
def parquet_table(stream: BinaryIO) -> Iterator[Table]:
    arrow, parquet = require("pyarrow"), require("pyarrow.parquet")

    def column(place: int) -> Array:
        values = file.read([names[place]]).column(names[:place].count(names[place]))
        if arrow.types.is_dictionary(values.type):  # whose nulls would become the last category
            values = values.cast(values.type.value_type)
        array: Array = values.to_numpy()
        return _stacked(array, names[place]) if hasattr(values.type, "value_type") else array

    def example(place: int) -> str:
        kind = file.schema_arrow.types[place]
        if arrow.types.is_floating(kind) or arrow.types.is_integer(kind):
            return ""
        batch = next(file.iter_batches(100, columns=[names[place]]), None)
        return "" if batch is None else _first(batch[0].drop_null().to_numpy(zero_copy_only=False))

    try:
        file = parquet.ParquetFile(stream)
        names = file.schema_arrow.names
        yield Table(names, iter([Batch(None, column, example)]))
    except arrow.ArrowException as error:
        raise TwtlError(f"this is not a Parquet file that can be read: {error}") from None


@contextmanager
def npz_table(stream: BinaryIO) -> Iterator[Table]:
    def column(place: int) -> Any:
        try:
            return archive[names[place]]
        except ValueError as error:
            raise TwtlError(
                f"{names[place]!r} is not a plain array, and is not read: {error}"
            ) from None

    def example(place: int) -> str:
        try:
            return _first(column(place))
        except TwtlError:
            return ""

    try:
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            names = archive.files
            yield Table(names, iter([Batch(None, column, example)]), holds_batches=True)
    except zipfile.BadZipFile as error:
        raise TwtlError(f"this is not an archive from numpy.savez: {error}") from None


def _first(values: Array) -> str:
    return str(values.flat[0]) if values.size else ""


def _stacked(lists: Array, name: str) -> Array:
    """A column of lists as (rows, k), with NaN for a missing list."""
    widths = {len(item) for item in lists if item is not None}
    if len(widths) > 1:
        raise TwtlError(f"the lists of column {name!r} differ in length")
    missing = np.full(max(widths, default=0), np.nan)
    return np.array([missing if item is None else item for item in lists])
