"""The command appo-export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from appo.commands._shell import command


@dataclass(frozen=True)
class Options:
    """Write a run's greedy policy as a graph, with its normaliser and its offline part."""

    run: tyro.conf.Positional[Path]
    """A run's folder."""
    out: tyro.conf.Positional[Path]
    """A new file: .onnx for ONNX, or .pt2 for torch.export."""
    task: str | None = None
    """The task's file. It is needed if the task has a signals function or a network."""


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-export", Options, arguments) as options:
        from appo._agent import load

        agent = load(options.run, options.task)
        agent.export(options.out)
    print(f"Wrote {options.out}. Its features are: {', '.join(agent.feature_names)}.")
