"""Writing a file so that a crash leaves either the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from appo._errors import AppoError, disk_errors

PARTIAL = ".partial"


def check_new(path: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse a file to write that exists, has no folder, or is of another kind."""
    if path.suffix.lower() not in suffixes:
        raise AppoError(f"The name of {path} must end in {' or '.join(suffixes)}.")
    if path.exists():
        raise AppoError(f"{path} exists, and is never overwritten.")
    if not path.parent.is_dir():
        raise AppoError(f"There is no folder {path.parent} to write {path.name} to.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with disk_errors("write", path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
