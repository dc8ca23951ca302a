"""The command appo-evaluate."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import tyro

from appo._machine import BackendName, Machine
from appo.commands._shell import command


@dataclass(frozen=True)
class Options:
    """Report a run's success rate over fresh episodes, and the stages that its failures missed."""

    run: tyro.conf.Positional[Path]
    """A run's folder."""
    task: str | None = None
    """The task's file. It is needed if the task names Python code, which a run may not import."""
    episodes: int = 200
    """How many episodes to play."""
    greedy: bool = False
    """Take the likeliest actions, and do not sample."""
    seed: int = 0
    """The seed of the environments and of the policy."""
    video: Path | None = None
    """Film one more episode, to a new .gif or .mp4 file."""
    json: bool = False
    """Print the figures as JSON."""
    backend: BackendName = "auto"
    """What steps the environments."""


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-evaluate", Options, arguments) as options:
        from appo.reports._evaluate import evaluate

        keywords = {k: v for k, v in vars(options).items() if k not in ("json", "backend")}
        evaluation = evaluate(**keywords, machine=Machine(backend=options.backend, device="cpu"))
    print(json.dumps(asdict(evaluation), indent=2) if options.json else evaluation)
