"""What a task's files hold, so that a resume notices new contents and not a new place."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

from appo._errors import AppoError
from appo.tasks._task import Task

_CHECKPOINTS = "*.safetensors"


def fingerprints(task: Task) -> dict[str, str]:
    """A digest for each of the task's keys that names data on disk."""
    found = {}
    if task.demonstrations is not None and (path := dataset_path(task.demonstrations)).exists():
        files = [path] if path.is_file() else [p for p in path.rglob("*") if p.is_file()]
        found["demonstrations"] = _digest(files)
    if isinstance(task.offline, str | Path) and Path(task.offline).is_dir():
        found["offline"] = _digest(list(Path(task.offline).glob(_CHECKPOINTS)))
    return found


def dataset_path(source: str) -> Path:
    """Where demonstrations lie that are given by a path, or by a Minari id."""
    if Path(source).exists() or Path(source).suffix.lower() == ".npz" or not find_spec("minari"):
        return Path(source)
    from minari.storage import get_dataset_path

    return Path(get_dataset_path(source))


def _digest(files: list[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(files):
        try:
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise AppoError(f"Can't read {path}: {error.strerror}.") from None
    return total.hexdigest()
