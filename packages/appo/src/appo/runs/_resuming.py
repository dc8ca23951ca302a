"""Going on with a run: what must be as it was, and where it goes on so that nothing is lost."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from appo._errors import AppoError, disk_errors
from appo._settings import Settings
from appo.demonstrations._datasets import dataset_path
from appo.environment._problem import Problem
from appo.runs import _folder
from appo.runs._checkpoint import read_checkpoint
from appo.runs._folder import CHECKPOINT, EXTENSION, PLOT, SETTINGS, SUMMARY
from appo.tasks._files import load_task
from appo.tasks._task import Task

_MAY_CHANGE = ("name", "steps", "until_solved")
_LEG_FLAGS = "left_leg > 0.5 & right_leg > 0.5 & abs(vx) + abs(vy) + abs(spin) < 0.01"


def newest(folder: Path) -> Path:
    """Where a run has come furthest: in its folder, or in an extension that has not finished."""
    return folder / EXTENSION if (folder / EXTENSION / CHECKPOINT).exists() else folder


def has_checkpoint(folder: Path) -> bool:
    """Whether there is a checkpoint to go on from. Without one, there must be nothing to lose."""
    if (folder / CHECKPOINT).exists():
        return True
    if any(contents for name, contents in _folder.read_files(folder).items() if name != SETTINGS):
        refuse_resume(folder, f"its {CHECKPOINT} is gone")
    return False


@contextmanager
def working_folder(folder: Path) -> Iterator[Path]:
    """A finished run goes on in a copy, which takes its place once that has finished too."""
    copy = folder / EXTENSION
    if newest(folder) == folder and not (folder / SUMMARY).exists():
        yield folder
        return
    before = {k: v for k, v in _folder.read_files(folder).items() if k not in (PLOT, SUMMARY)}
    try:
        if newest(folder) == folder:
            _folder.write_files(copy, before)
        yield copy
        _folder.write_files(folder, _folder.read_files(copy))
    finally:
        if _folder.read_files(copy).get(CHECKPOINT) in (None, before.get(CHECKPOINT)):
            shutil.rmtree(copy, ignore_errors=True)


def refuse_resume(folder: Path, reason: str) -> NoReturn:
    raise AppoError(f"Can't resume {folder}: {reason}. Start a new run in another folder.")


def settings_record(task: Task, settings: Settings) -> dict[str, Any]:
    """What settings.json holds."""
    return {"task": task.describe(), "files": fingerprints(task), "settings": asdict(settings)}


def resumed(folder: Path, task: Task, changes: Mapping[str, Any]) -> tuple[Problem, Settings]:
    """The problem and the settings with which the run in a folder can go on."""
    settings = resumed_settings(source := newest(folder), task, changes)
    if not has_checkpoint(source):
        return Problem.of(task), settings
    stored = read_checkpoint(source).header
    if "steps" in changes and settings.steps < stored.steps:
        refuse_resume(folder, f"it has taken {stored.steps:,} steps already")
    problem = Problem.of(task, like=stored.problem)
    if (before := stored.episode_steps) != (now := problem.episode_steps):
        refuse_resume(folder, f"it had a time limit of {before} steps, and now that is {now}")
    return problem, settings


def resumed_settings(folder: Path, task: Task, changes: Mapping[str, Any]) -> Settings:
    """The settings of the run in a folder, if the task and `changes` agree with them.

    Only where it stops may change, the task's name, and where its files lie.
    """
    stored, files = _folder.read_json(folder / SETTINGS), fingerprints(task)
    if not all(isinstance(stored.get(key), dict) for key in ("task", "files", "settings")):
        raise AppoError(f"{folder / SETTINGS} is damaged, or is not from a run of appo.")

    predicates = stored["task"].get("predicates", {})
    if predicates.get("at_rest") == _LEG_FLAGS != task.predicates.get("at_rest"):
        # A run of the first release goes on with the landers' corrected predicate.
        predicates["at_rest"] = load_task("lunar-lander").predicates["at_rest"]
    # Keys that the first release did not have.
    stored["task"] = {"leave_out": [], "action_mask": None, "network": None} | stored["task"]
    parts = {"scout": False, "sharpen": False, "window": 1}
    before = Settings().changed(parts | stored["settings"]).started()
    settings = before.changed({k: v for k, v in changes.items() if v is not None})
    for old, new in ((stored["task"], task.describe()), (asdict(before), asdict(settings))):
        for name, value in old.items():
            if name in stored["files"] and new[name] is not None:
                if files.get(name) != stored["files"][name]:
                    reason = f"is gone, or no longer holds what it held as its {name}"
                    refuse_resume(folder, f"{new[name]} {reason}")
            elif name not in _MAY_CHANGE and new.get(name) != value:
                refuse_resume(folder, f"its {name} is {value!r}, and now it is {new.get(name)!r}")
    return settings


def fingerprints(task: Task) -> dict[str, str]:
    """A digest for each key that names data on disk. A resume minds its contents, not its place."""
    found = {}
    if task.demonstrations is not None and (path := dataset_path(task.demonstrations)).exists():
        files = [path] if path.is_file() else [p for p in path.rglob("*") if p.is_file()]
        found["demonstrations"] = _digest(files)
    if isinstance(task.offline, str | Path) and Path(task.offline).is_dir():
        found["offline"] = _digest(list(Path(task.offline).glob("*.safetensors")))
    return found


def _digest(files: list[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(files):
        with disk_errors("read", path), path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
