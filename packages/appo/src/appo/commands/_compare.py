"""The command appo-compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro

from appo._errors import AppoError
from appo._machine import Machine
from appo.commands._shell import TypedSettings, command, given


@dataclass(frozen=True)
class Options:
    """Train several methods over several seeds, and tabulate them. Run it again to resume."""

    tasks: tyro.conf.Positional[list[str]]
    """TOML files, or built-in tasks."""
    methods: tuple[str, ...] = ("appo", "bc-init", "ppo")
    """The first is set against the others. Settings may follow a name: appo,predictor=lstm."""
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """The seeds that each method runs with."""
    out: Path = Path("runs/comparison")
    """Where the runs, table.md and curves.png go."""
    workers: int | None = None
    """Runs at a time. By default one for each core, of this machine or of the Ray cluster."""
    quiet: bool = False
    """Show no progress bar."""
    settings: TypedSettings = field(default_factory=TypedSettings)
    machine: Machine = field(default_factory=Machine)


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-compare", Options, arguments, "Run the same command to go on.") as options:
        changes = given(options.settings)
        for name in changes.keys() & {"method", "seed"}:
            raise AppoError(f"A comparison takes --{name}s, and not --{name}.")
        from appo.comparison._compare import compare

        comparison = compare(
            options.tasks,
            {method: _settings(method) for method in options.methods},
            options.seeds,
            options.out,
            workers=options.workers,
            machine=options.machine,
            quiet=options.quiet,
            **changes,
        )
    print(f"{comparison.table()}\nThe curves are in {options.out / 'curves.png'}.")


def _settings(method: str) -> dict[str, Any]:
    name, *pairs = method.split(",")
    values = (pair.partition("=") for pair in pairs)
    return {"method": name} | {key.replace("-", "_"): value for key, _, value in values}
