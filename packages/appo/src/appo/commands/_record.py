"""The command appo-record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from appo._machine import Machine
from appo.commands._shell import command


@dataclass(frozen=True)
class Options:
    """Record demonstrations from any policy."""

    task: tyro.conf.Positional[str]
    """A TOML file, or a built-in task."""
    out: tyro.conf.Positional[Path]
    """The NPZ file to write. It is never overwritten."""
    policy: str | None = None
    """A run's folder, or `module:function`. By default the task's offline policy."""
    episodes: int = 50
    """How many whole episodes to record."""
    greedy: bool = False
    """Take the likeliest actions, and do not sample."""
    seed: int = 0
    """The seed of the environments and of the policy."""
    machine: Machine = field(default_factory=Machine)


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-record", Options, arguments) as options:
        from appo.prior._recording import record_demonstrations

        figures = record_demonstrations(**vars(options))
    print(
        f"Recorded {figures['episodes']} episodes, of which {figures['success_rate']:.0%} "
        f"succeed, in {options.out}."
    )
