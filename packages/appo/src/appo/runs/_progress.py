"""progress.csv, with a row for each update."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from appo._arrays import Floats
from appo._errors import AppoError, disk_errors
from appo.runs._folder import PROGRESS


class ProgressTable:
    """progress.csv, from where the checkpoint left it. It is not touched until the first `sync`."""

    def __init__(self, folder: Path, size: int) -> None:
        self._path, self.size = folder / PROGRESS, size
        self._held: list[bytes] | None = []
        kept = self._path.read_bytes()[:size] if self._path.is_file() else b""
        if len(kept) < size or b"\0" in kept:
            raise AppoError(f"Can't resume: {PROGRESS} has lost rows since the last checkpoint.")
        self._columns = next(csv.reader(io.StringIO(kept.decode(errors="replace"))), [])

    def append(self, row: Mapping[str, float]) -> None:
        """A run keeps the columns that it began with."""
        lines, first = io.StringIO(), not self._columns
        self._columns = self._columns or list(row)
        values = (str(v) if isinstance(v := row[k], int) else f"{v:.6g}" for k in self._columns)
        writer = csv.writer(lines, lineterminator="\n")
        writer.writerows([self._columns, values] if first else [values])
        if self._held is None:
            self._write(lines.getvalue().encode())
        else:
            self._held.append(lines.getvalue().encode())

    def sync(self) -> None:
        """Put the rows on the disk, before a checkpoint counts on them."""
        with disk_errors("write", self._path), self._path.open("ab", buffering=0) as file:
            if self._held is not None:
                file.truncate(self.size)
                self._write(b"".join(self._held))
                self._held = None
            os.fsync(file.fileno())

    def _write(self, text: bytes) -> None:
        with disk_errors("write", self._path), self._path.open("ab", buffering=0) as file:
            # One write, so that a kill leaves the whole row or none of it.
            if file.write(text) < len(text):
                file.truncate(self.size)
                raise AppoError(f"Can't write {self._path}: the disk is full.")
        self.size += len(text)


def read_progress(folder: Path) -> dict[str, Floats]:
    """The columns of a run's progress.csv."""
    with (folder / PROGRESS).open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))


def stage_columns(names: Iterable[str]) -> list[str]:
    """Those that say how often each stage was met."""
    return [name for name in names if re.fullmatch(r"stage_\d+", name)]
