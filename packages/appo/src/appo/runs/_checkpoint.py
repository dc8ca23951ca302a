"""The checkpoint: arrays and JSON in one safetensors file, so that reading it runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from appo._arrays import Array
from appo._atomic import replacing
from appo._errors import AppoError
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.environment._spaces import Actions, Observations
from appo.policy._policy import Policy
from appo.runs._folder import CHECKPOINT
from appo.tasks._files import task_from

FORMAT_VERSION = 1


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
    groups: dict[str, dict[str, Array]]
    """Arrays by name, for each of the policy, the optimiser, the clone and so on."""

    def policy(self, group: str, problem: Problem, device: str = "cpu") -> Policy:
        """The policy or the clone, with no offline part."""
        policy = Policy(problem, self.header.settings.hidden, 0, device)
        try:
            policy.load(self.groups[group])
        except (KeyError, RuntimeError, ValueError) as error:
            raise AppoError(f"The checkpoint's {group} does not fit its task: {error}") from None
        return policy


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, members in checkpoint.groups.items()
        for name, array in members.items()
    }
    # The standard library's JSON keeps infinities and NaN.
    header = json.dumps(msgspec.to_builtins(checkpoint.header))
    with replacing(folder / CHECKPOINT) as file:
        file.write(save(arrays, {"version": str(FORMAT_VERSION), "header": header}))


def read_checkpoint(folder: Path) -> Checkpoint:
    if not (path := folder / CHECKPOINT).is_file():
        raise AppoError(f"{folder} is not a run's folder: it has no {CHECKPOINT}.")
    groups: dict[str, dict[str, Array]] = {}
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := metadata["version"]) != str(FORMAT_VERSION):
                raise AppoError(
                    f"{path} is of format version {version}, and this appo reads "
                    f"version {FORMAT_VERSION}. Upgrade appo."
                )
            for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
        return Checkpoint(msgspec.convert(json.loads(metadata["header"]), Header), groups)
    except AppoError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise AppoError(f"{path} is damaged, or is not a checkpoint of appo: {error}.") from None
