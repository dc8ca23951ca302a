"""Files that are whole or absent, and never overwritten."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from appo import replacing
from soccer_predictor._arrays import Array
from soccer_predictor._errors import SoccerError

SUFFIX = ".safetensors"
_VERSIONS = {"recorded game": ("1",), "pass predictor": ("1", "2")}
"""Those that are read, of which the last is written. From 2 on, a predictor may foresee goals."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes to a folder. Others wait, and then find the work done."""
    lock = FileLock(folder / ".lock")
    with _refusing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def check_new(path: Path) -> None:
    if path.exists():
        raise SoccerError(f"{path} exists, and is never overwritten.")


def write_new(path: Path, content: bytes) -> None:
    check_new(path)
    with _refusing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


@contextmanager
def _refusing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SoccerError(f"Can't write to {folder}: {error.strerror or error}.") from None


def write_arrays(path: Path, kind: str, arrays: dict[str, Array], notes: dict[str, str]) -> None:
    """Store arrays and text, with a checksum. Reading them back runs no code."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    notes = notes | {"kind": kind, "version": _VERSIONS[kind][-1], "checksum": _checksum(arrays)}
    write_new(path, save(arrays, notes))


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, str]]:
    if not path.is_file():
        raise SoccerError(f"There is no {kind} at {path}.")
    advice = "Move it away, and make it again."
    try:
        with safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise SoccerError(f"{path} is damaged, or is not a {kind}: {error}. {advice}") from None
    if notes.get("kind") != kind:
        raise SoccerError(f"{path} is not a {kind}.")
    if (version := notes.get("version")) not in _VERSIONS[kind]:
        known = " or ".join(_VERSIONS[kind])
        raise SoccerError(f"{path} is of format version {version}, and not {known}.")
    if notes.get("checksum") != _checksum(arrays):
        raise SoccerError(f"{path} is damaged: its checksum does not match. {advice}")
    return arrays, notes


def _checksum(arrays: dict[str, Array]) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes(), total)
    return f"{total:08x}"
