"""Finding and reading task files."""

import filecmp
import re
import sys
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from appo._errors import AppoError, suggest
from appo.tasks._task import Task

ENTRY_POINT_GROUP = "appo.tasks"
MOST_BYTES = 1_000_000
_CODE_KEYS = ("env", "signals", "offline", "predictor", "batched_env", "network")


def built_in_tasks() -> dict[str, Path]:
    """Task files by name, from every package that the entry-point group names."""
    found: dict[str, Path] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            folder = Path(str(files(point.module)))
        except ImportError as error:
            # One broken package should not take the other tasks with it.
            warnings.warn(f"The tasks of {point.module} are left out: {error}", stacklevel=2)
        else:
            found |= {path.stem: path for path in sorted(folder.glob("*.toml"))}
    return found


def load_task(task: str | Path | Task) -> Task:
    """A task, from a built-in name or the path of a TOML file."""
    if isinstance(task, Task):
        return task
    known = built_in_tasks()
    path = known.get(task, Path(task)) if isinstance(task, str) else task
    if not path.is_file():
        hint = suggest(str(task), [*known, *map(str, path.parent.glob("*.toml"))])
        raise AppoError(f"{str(task)!r} is neither a built-in task nor a file. {hint}")
    if path.stat().st_size > MOST_BYTES:
        raise AppoError(f"{path} is not a task file: the limit is {MOST_BYTES:,} bytes.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        loaded = task_from({"name": path.stem} | table)
    except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise AppoError(f"{path} is not valid TOML in UTF-8: {error}{_line(path, error)}") from None
    except AppoError as error:
        raise AppoError(f"{path}: {error}") from None
    return loaded if path in known.values() else _beside(loaded, path.resolve().parent)


def _line(path: Path, error: Exception) -> str:
    """The line that an error names, with what only looks like a space or a quote spelt out."""
    if not (place := re.search(r"at line (\d+)", str(error))):
        return "."
    line = path.read_text(encoding="utf-8-sig").split("\n")[int(place[1]) - 1]
    return f". The line is {line[:200]!a}."


def task_from(table: Mapping[str, Any]) -> Task:
    """A task from plain data, after a check of its keys and their types."""
    types = get_type_hints(Task) | dict.fromkeys(_CODE_KEYS, str | None)
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in types:
            raise AppoError(f"Unknown key {key!r}. {suggest(key, types)}")
        # TOML puts every line below [predicates] into that table, which is easy to miss.
        if key in ("predicates", "observation") and isinstance(value, dict):
            for stray in sorted(value.keys() & types.keys() - {"name"}):
                raise AppoError(
                    f"The key {stray!r} stands below [{key}]. Move it above, or give the "
                    f"{'predicate' if key == 'predicates' else 'signal'} another name."
                )
        try:
            values[key] = msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            raise AppoError(f"The key {key!r} has the wrong kind of value: {error}.") from None
    for field in fields(Task):
        if field.default is field.default_factory is MISSING and field.name not in values:
            raise AppoError(f"The key {field.name!r} is missing.")
    return Task(**values)


def _beside(task: Task, folder: Path) -> Task:
    """Let the file's paths and modules be found next to it, wherever the command runs."""
    for name in (getattr(task, key) or "" for key in _CODE_KEYS):
        if ":" in name:
            _offer(re.split("[.:]", name)[0], folder)
    paths: dict[str, Any] = {
        key: str((folder / value).resolve())
        for key in ("offline", "demonstrations")
        if (value := getattr(task, key)) and (folder / value).exists()
    }
    return replace(task, **paths)


def _offer(module: str, folder: Path) -> None:
    """Let a module be imported from a folder, and refuse if a namesake would take its place."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    own = PathFinder.find_spec(module, [str(folder)]) if module else None
    if own and own.origin and (found := find_spec(module)):
        other = Path(found.origin or module)
        if other.is_file() and not filecmp.cmp(other, own.origin, shallow=False):
            raise AppoError(f"The task's module {own.origin} is hidden by {other}. Rename one.")
