"""Failed attempts as files that `twtl check` reads."""

import csv
import json
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import twtl
from appo._arrays import Array, Signals
from appo._errors import AppoError, disk_errors
from appo.environment._problem import Problem
from appo.examination._attempts import Attempt

INDEX, FORMAT_VERSION = "failures.json", 1


@dataclass(frozen=True)
class Failure:
    """One failed attempt."""

    seed: int
    """As `repeat`, with the same other options, this plays its episode again."""
    first: int
    """The sample of that episode at which the attempt began."""
    robustness: float
    cause: twtl.Cause
    reason: str
    """The explanation's sentence."""
    file: str | None = None
    """Its samples, if they were written."""
    check: str | None = None
    """The command that explains that file."""


def failure_of(problem: Problem, attempt: Attempt) -> Failure:
    assert attempt.cause is not None
    reason = problem.formula.explain(attempt.trace).sentence
    if attempt.cause.kind == "ended early":
        reason = f"The episode ended at sample {attempt.cause.sample}, with the task still open."
    return Failure(attempt.seat.seed, attempt.first, attempt.robustness, attempt.cause, reason)


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything, or that could not be made."""
    with disk_errors("read", folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise AppoError(f"{folder} exists, and is never overwritten.")
        if not folder.parent.is_dir():
            raise AppoError(f"There is no folder {folder.parent} to make {folder.name} in.")


def write_failures(
    problem: Problem, attempts: Sequence[Attempt], folder: Path, options: Mapping[str, Any]
) -> tuple[Failure, ...]:
    """A CSV file for each attempt, and an index with the environment's changed `options`."""
    failures, digits = [], len(str(len(attempts)))
    with disk_errors("write", folder):
        folder.mkdir(exist_ok=True)
        for rank, attempt in enumerate(attempts, 1):
            path = folder / f"{rank:0{digits}}-seed-{attempt.seat.seed}.csv"
            with path.open("x", newline="", encoding="utf-8") as file:
                columns = _columns(attempt.trace)
                csv.writer(file).writerow(map(_text, columns))
                csv.writer(file).writerows(zip(*map(_cells, columns.values()), strict=True))
            written = {"file": str(path), "check": _check_command(problem, path)}
            failures.append(replace(failure_of(problem, attempt), **written))  # type: ignore[arg-type]
        with (folder / INDEX).open("x", encoding="utf-8") as file:
            index = {"version": FORMAT_VERSION, "env_options": options, "failures": failures}
            file.write(as_json(index))
    return tuple(failures)


def as_json(value: Any) -> str:
    """Strict JSON, in which an infinity is "inf" or "-inf", as in `twtl check --json`."""

    def plain(item: Any) -> Any:
        match item:
            case Mapping():
                return {key: plain(inner) for key, inner in item.items()}
            case list() | tuple():
                return list(map(plain, item))
            case float() if not math.isfinite(item):
                return None if math.isnan(item) else str(item)
        return plain(asdict(item)) if is_dataclass(item) and not isinstance(item, type) else item

    return json.dumps(plain(value), indent=2, allow_nan=False, default=repr)


def _columns(trace: Signals) -> dict[str, Array]:
    columns = {}
    for name, values in trace.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}[{index}]": column for index, column in enumerate(values.T)}
    counter, samples = "sample", len(next(iter(trace.values())))
    while counter in {name.casefold() for name in columns}:
        counter += "_"
    return {counter: np.arange(samples)} | columns


def _cells(values: Array) -> list[str]:
    if values.dtype.kind == "b":
        return ["true" if value else "false" for value in values]
    return [str(value) if values.dtype.kind in "iuf" else _text(str(value)) for value in values]


def _text(text: str) -> str:
    """After a space, which twtl ignores, a spreadsheet takes nothing for a formula."""
    return " " * text.startswith(("=", "+", "-", "@", "\t", "\r")) + text


def _check_command(problem: Problem, path: Path) -> str:
    task, words = problem.task, ["twtl", "check"]
    if problem.formula.semantics != "window":
        words += ["--semantics", problem.formula.semantics]
    for name, text in task.predicates.items():
        words += ["--define", f"{name}={text}"]
    words += ["--"] * (task.formula.startswith("-") or str(path).startswith("-"))
    return shlex.join([*words, task.formula, str(path)])
