"""A run's folder: who may write to it, its settings, and its table of progress."""

import csv
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from filelock import FileLock, Timeout

from appo._arrays import Floats
from appo._atomic import PARTIAL, replacing
from appo._errors import AppoError
from appo._settings import Settings
from appo.runs._fingerprint import fingerprints
from appo.tasks._files import load_task
from appo.tasks._task import Task

FORMAT_VERSION = 1
SETTINGS, PROGRESS, SUMMARY, PLOT = "settings.json", "progress.csv", "summary.json", "plot.png"
CHECKPOINT, _LOCK = "checkpoint.safetensors", ".lock"
# In an order that leaves a run to resume, wherever the writing stops.
_FILES = (SETTINGS, PROGRESS, CHECKPOINT, PLOT, SUMMARY)
_EXTENSION = "extension"
_MAY_CHANGE = ("name", "steps", "until_solved")
_LEG_FLAGS = "left_leg > 0.5 & right_leg > 0.5 & abs(vx) + abs(vy) + abs(spin) < 0.01"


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


def read_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).exists()}


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Put a run in the place of the folder's, and of any extension of that."""
    with suppress(OSError):  # `replacing` says what is wrong.
        folder.mkdir(exist_ok=True)
        (folder / SUMMARY).unlink()
    for name, contents in files.items():
        with replacing(folder / name) as file:
            file.write(contents)
    (folder / _EXTENSION / CHECKPOINT).unlink(missing_ok=True)
    shutil.rmtree(folder / _EXTENSION, ignore_errors=True)


def newest(folder: Path) -> Path:
    """Where a run has come furthest: in its folder, or in an extension that has not finished."""
    return folder / _EXTENSION if (folder / _EXTENSION / CHECKPOINT).exists() else folder


def has_checkpoint(folder: Path) -> bool:
    """Whether there is a checkpoint to go on from. Without one, there must be nothing to lose."""
    if (folder / CHECKPOINT).exists():
        return True
    if any(contents for name, contents in read_files(folder).items() if name != SETTINGS):
        refuse_resume(folder, f"its {CHECKPOINT} is gone")
    return False


@contextmanager
def working_folder(folder: Path) -> Iterator[Path]:
    """A finished run goes on in a copy, which takes its place once that has finished too."""
    copy = folder / _EXTENSION
    if newest(folder) == folder and not (folder / SUMMARY).exists():
        yield folder
        return
    before = {k: v for k, v in read_files(folder).items() if k not in (PLOT, SUMMARY)}
    try:
        if newest(folder) == folder:
            write_files(copy, before)
        yield copy
        write_files(folder, read_files(copy))
    finally:
        if read_files(copy).get(CHECKPOINT) in (None, before.get(CHECKPOINT)):
            shutil.rmtree(copy, ignore_errors=True)


def refuse_resume(folder: Path, reason: str) -> NoReturn:
    raise AppoError(f"Can't resume {folder}: {reason}. Start a new run in another folder.")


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


def settings_record(task: Task, settings: Settings) -> dict[str, Any]:
    return {"task": task.describe(), "files": fingerprints(task), "settings": asdict(settings)}


def resumed_settings(folder: Path, task: Task, changes: Mapping[str, Any]) -> Settings:
    """The settings of the run in a folder, if the task and `changes` agree with them.

    Only where it stops may change, the task's name, and where its files lie.
    """
    stored, files = read_json(folder / SETTINGS), fingerprints(task)
    if not all(isinstance(stored.get(key), dict) for key in ("task", "files", "settings")):
        raise AppoError(f"{folder / SETTINGS} is damaged, or is not from a run of appo.")

    predicates = stored["task"].get("predicates", {})
    if predicates.get("at_rest") == _LEG_FLAGS != task.predicates.get("at_rest"):
        # A run of the first release goes on with the landers' corrected predicate.
        predicates["at_rest"] = load_task("lunar-lander").predicates["at_rest"]
    refuse = partial(refuse_resume, folder)
    before = Settings().changed(stored["settings"]).started()
    settings = before.changed({k: v for k, v in changes.items() if v is not None})
    for old, new in ((stored["task"], task.describe()), (asdict(before), asdict(settings))):
        for name, value in old.items():
            if name in stored["files"] and new[name] is not None:
                if files.get(name) != stored["files"][name]:
                    refuse(f"{new[name]} is gone, or no longer holds what it held as its {name}")
            elif name not in _MAY_CHANGE and new.get(name) != value:
                refuse(f"its {name} is {value!r}, and now it is {new.get(name)!r}")
    return settings


class ProgressTable:
    """progress.csv, from where the checkpoint left it. It is not touched until the first `sync`."""

    def __init__(self, folder: Path, size: int) -> None:
        self._path, self.size = folder / PROGRESS, size
        self._held: list[bytes] | None = []
        kept = self._path.read_bytes()[:size] if self._path.is_file() else b""
        if len(kept) < size or b"\0" in kept:
            refuse_resume(folder, f"its {PROGRESS} has lost rows since the checkpoint was written")

    def append(self, row: Mapping[str, float]) -> None:
        values = (str(v) if isinstance(v, int) else f"{v:.6g}" for v in row.values())
        lines, first = io.StringIO(), not (self.size or self._held)
        csv.writer(lines, lineterminator="\n").writerows([row, values] if first else [values])
        if self._held is None:
            self._write(lines.getvalue().encode())
        else:
            self._held.append(lines.getvalue().encode())

    def sync(self) -> None:
        """Put the rows on the disk, before a checkpoint counts on them."""
        with self._open() as file:
            if self._held is not None:
                file.truncate(self.size)
                self._write(b"".join(self._held))
                self._held = None
            os.fsync(file.fileno())

    def _write(self, text: bytes) -> None:
        with self._open() as file:
            # One write, so that a kill leaves the whole row or none of it.
            if file.write(text) < len(text):
                file.truncate(self.size)
                raise AppoError(f"Can't write {self._path}: the disk is full.")
        self.size += len(text)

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
