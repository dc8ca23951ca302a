"""A run's folder: who may write to it, and its files."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from appo._atomic import PARTIAL, replacing
from appo._errors import AppoError

FORMAT_VERSION = 1
SETTINGS, PROGRESS, SUMMARY, PLOT = "settings.json", "progress.csv", "summary.json", "plot.png"
CHECKPOINT, _LOCK = "checkpoint.safetensors", ".lock"
# In an order that leaves a run to resume, wherever the writing stops.
_FILES = (SETTINGS, PROGRESS, CHECKPOINT, PLOT, SUMMARY)
EXTENSION = "extension"
"""The folder inside a finished run's in which it goes on."""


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
    (folder / EXTENSION / CHECKPOINT).unlink(missing_ok=True)
    shutil.rmtree(folder / EXTENSION, ignore_errors=True)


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


def summary(folder: Path) -> dict[str, Any]:
    """The final figures, or none if the run has not finished."""
    return read_json(folder / SUMMARY) if (folder / SUMMARY).exists() else {}
