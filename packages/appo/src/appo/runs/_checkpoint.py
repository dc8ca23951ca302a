"""The checkpoint: arrays and JSON in one safetensors file, so that reading it runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from appo._arrays import Arrays, Groups
from appo._atomic import replacing
from appo._errors import AppoError
from appo._settings import Settings
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.environment._spaces import Actions, Observations
from appo.play._figures import Scoreboard
from appo.reward._referee import Episode
from appo.runs._folder import CHECKPOINT
from appo.tasks._files import task_from

FORMAT_VERSION = 2
"""Version 1 has no digest."""
_FIGURES = Episode._fields.index("counts")


@dataclass(frozen=True)
class Header:
    """What a checkpoint holds besides arrays."""

    task: dict[str, Any]
    observations: Observations
    actions: Actions
    episode_steps: int | None
    settings: Settings
    steps: int
    streak: int
    seconds: float
    progress_bytes: int
    """How much of progress.csv had been written."""
    report: dict[str, int | float]
    """Figures for the summary: of the prior knowledge, and of when the task was solved."""

    @property
    def problem(self) -> Problem:
        """The problem that the run was trained on, with no environment made."""
        return Problem(task_from(self.task), self.observations, self.actions, self.episode_steps)


@dataclass(frozen=True)
class Checkpoint:
    header: Header
    groups: Groups

    @classmethod
    def of(cls, setup: Setup, score: Scoreboard, groups: Groups, **rest: Any) -> Self:
        """A run's state. `rest` are the header's `seconds`, `progress_bytes` and `report`."""
        problem, settings, _ = setup
        layout = (problem.observations, problem.actions, problem.episode_steps)
        so_far = (settings, score.steps, score.streak)
        header = Header(problem.task.describe(), *layout, *so_far, **rest)
        recent = np.array([episode[:_FIGURES] + episode.counts for episode in score.recent])
        return cls(header, groups | {"run": groups.get("run", {}) | {"recent": recent}})

    def scoreboard(self) -> Scoreboard:
        rows = self.groups["run"]["recent"].tolist()
        recent = (Episode(*row[:_FIGURES])._replace(counts=tuple(row[_FIGURES:])) for row in rows)
        return Scoreboard(self.header.task["counts"], self.header.steps, recent, self.header.streak)


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, members in checkpoint.groups.items()
        for name, array in members.items()
    }
    # The standard library's JSON keeps infinities and NaN.
    header = json.dumps(msgspec.to_builtins(checkpoint.header))
    metadata = {"version": str(FORMAT_VERSION), "header": header, "sha256": _digest(header, arrays)}
    with replacing(folder / CHECKPOINT) as file:
        file.write(save(arrays, metadata))


def read_checkpoint(folder: Path) -> Checkpoint:
    if not (path := folder / CHECKPOINT).is_file():
        raise AppoError(f"{folder} is not a run's folder: it has no {CHECKPOINT}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := metadata["version"]) not in ("1", str(FORMAT_VERSION)):
                raise AppoError(
                    f"{path} is of format version {version}, and this appo reads "
                    f"up to version {FORMAT_VERSION}. Upgrade appo."
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if not _is_whole(metadata, arrays):
            raise ValueError("it no longer holds what was written")
        groups: Groups = {}
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = array
        return Checkpoint(msgspec.convert(json.loads(metadata["header"]), Header), groups)
    except AppoError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise AppoError(f"{path} is damaged, or is not a checkpoint of appo: {error}.") from None


def _digest(header: str, arrays: Arrays) -> str:
    total = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return total.hexdigest()


def _is_whole(metadata: dict[str, str], arrays: Arrays) -> bool:
    if metadata["version"] == "1":
        # No training leaves a hidden unit with every weight at zero, but a lost block does.
        # Nor are the probe's actions, which come last in a small file, all certain.
        rows = [a for name, a in arrays.items() if name.endswith("/w2")]
        rows += [arrays["probe/log_density"]] if np.any(arrays.get("probe/actions", 0)) else []
        return all(a.any(axis=-1).all() for a in rows)
    return metadata["sha256"] == _digest(metadata["header"], arrays)
