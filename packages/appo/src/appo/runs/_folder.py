"""A run's folder: who may write to it, its settings, and its table of progress."""

import csv
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from filelock import FileLock, Timeout

from appo._arrays import Floats
from appo._atomic import PARTIAL, replacing
from appo._errors import AppoError
from appo._settings import Settings
from appo.runs._fingerprint import fingerprints
from appo.tasks._task import Task

FORMAT_VERSION = 1
SETTINGS, PROGRESS, SUMMARY, PLOT = "settings.json", "progress.csv", "summary.json", "plot.png"
CHECKPOINT, _LOCK = "checkpoint.safetensors", ".lock"


def is_unused(folder: Path) -> bool:
    """Whether a new run could start here with nothing lost."""
    try:
        return all(path.name in (_LOCK, SETTINGS + PARTIAL) for path in folder.iterdir())
    except FileNotFoundError:
        return True
    except OSError as error:
        raise AppoError(f"{folder} can't be a run's folder: {error.strerror}.") from None


def check_free(folder: Path, *, resume: bool) -> None:
    """Refuse a folder that holds anything but the run to resume."""
    if is_unused(folder) or (resume and (folder / SETTINGS).is_file()):
        return
    advice = "Go on with it by --resume, or choose" if (folder / SETTINGS).is_file() else "Choose"
    raise AppoError(f"{folder} exists, and is never overwritten. {advice} another by --out.")


@contextmanager
def claimed(folder: Path, *, resume: bool) -> Iterator[None]:
    """Be the only run in a folder."""
    lock = FileLock(folder / _LOCK, blocking=False)
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise AppoError(f"Another run is using {folder}.") from None
    except OSError as error:
        raise AppoError(f"Can't write to {folder}: {error.strerror}.") from None
    try:
        check_free(folder, resume=resume)
        yield
    finally:
        lock.release()
        # A run that was refused before it wrote anything leaves nothing behind.
        if new and is_unused(folder):
            shutil.rmtree(folder)
            with suppress(OSError):
                for parent in new[1:]:
                    parent.rmdir()


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps({"version": FORMAT_VERSION, **data}, indent=2).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise AppoError(f"Can't read {path}: {error}.") from None
    if (version := data.pop("version", None)) != FORMAT_VERSION:
        raise AppoError(f"{path} is of format version {version}, and not {FORMAT_VERSION}.")
    return data


def write_settings(folder: Path, task: Task, settings: Settings) -> None:
    stored = {"task": task.describe(), "files": fingerprints(task), "settings": asdict(settings)}
    write_json(folder / SETTINGS, stored)


def resumed_settings(folder: Path, task: Task, changes: Mapping[str, Any]) -> Settings:
    """The settings of the run in a folder, if the task and `changes` agree with them.

    Only the number of steps may change, the task's name, and where its files lie.
    """
    stored, files = read_json(folder / SETTINGS), fingerprints(task)
    if not all(isinstance(stored.get(key), dict) for key in ("task", "files", "settings")):
        raise AppoError(f"{folder / SETTINGS} is damaged, or is not from a run of appo.")

    def refuse(reason: str) -> NoReturn:
        raise AppoError(f"Can't resume {folder}: {reason}. Start a new run in another folder.")

    before = Settings().changed(stored["settings"])
    settings = before.changed({k: v for k, v in changes.items() if v is not None})
    for old, new in ((stored["task"], task.describe()), (asdict(before), asdict(settings))):
        for name, value in old.items():
            if name in stored["files"] and new[name] is not None:
                if files.get(name) != stored["files"][name]:
                    refuse(f"{new[name]} is gone, or no longer holds what it held as its {name}")
            elif name not in ("steps", "name") and new.get(name) != value:
                refuse(f"its {name} is {value!r}, and now it is {new.get(name)!r}")
    return settings


class ProgressTable:
    """progress.csv, cut back to where the checkpoint left it."""

    def __init__(self, folder: Path, size: int) -> None:
        self._path = folder / PROGRESS
        self.size = size
        with self._open() as file:
            if file.tell() < size:
                raise AppoError(f"{self._path} is shorter than when the checkpoint was written.")
            file.truncate(size)

    def append(self, row: Mapping[str, float]) -> None:
        values = (str(v) if isinstance(v, int) else f"{v:.6g}" for v in row.values())
        lines = io.StringIO()
        csv.writer(lines, lineterminator="\n").writerows([values] if self.size else [row, values])
        text = lines.getvalue().encode()
        with self._open() as file:
            # One write, so that a kill leaves the whole row or none of it.
            if file.write(text) < len(text):
                file.truncate(self.size)
                raise AppoError(f"Can't write {self._path}: the disk is full.")
        self.size += len(text)

    def sync(self) -> None:
        """Put the rows on the disk, before a checkpoint counts on them."""
        with self._open() as file:
            os.fsync(file.fileno())

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self._path.open("ab", buffering=0) as file:
                yield file
        except OSError as error:
            raise AppoError(f"Can't write {self._path}: {error.strerror}.") from error


def read_progress(folder: Path) -> dict[str, Floats]:
    """The columns of a run's progress.csv."""
    with (folder / PROGRESS).open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))
