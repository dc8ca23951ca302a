"""The command appo-train."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from appo._machine import Machine
from appo._settings import Settings
from appo.commands._shell import TypedSettings, command, given


@dataclass(frozen=True)
class Options:
    """Train a policy for a task with deadlines."""

    task: tyro.conf.Positional[str]
    """A TOML file, or a built-in task such as lunar-lander, pendulum or inverted-pendulum."""
    out: Path | None = None
    """The run's folder, by default runs/TASK-METHOD-SEED. It is never overwritten."""
    resume: bool = False
    """Go on from the folder's checkpoint, with its settings. Only where it stops may change."""
    check: bool = False
    """Train nothing. Show how random and offline play meet each predicate and each stage."""
    tensorboard: bool = False
    """Log to the folder tensorboard inside the run's, too."""
    quiet: bool = False
    """Show no progress bar."""
    settings: TypedSettings = field(default_factory=TypedSettings)
    machine: Machine = field(default_factory=Machine)


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-train", Options, arguments, "Go on with --resume.") as options:
        if options.check:
            from appo.reports._check import check

            seed = Settings().changed(given(options.settings)).seed
            print(check(options.task, seed=seed, machine=options.machine))
            return
        from appo._train import train
        from appo.runs._advice import advice
        from appo.runs._progress import read_progress
        from appo.tasks._files import load_task

        task = load_task(options.task)
        run = train(
            task,
            out=options.out,
            resume=options.resume,
            machine=options.machine,
            quiet=options.quiet,
            tensorboard=options.tensorboard,
            **given(options.settings),
        )
    summary = run.summary
    if summary.get("offline_dropped"):
        print("The offline policy did no better than random actions, so it was not used.")
    if summary.get("offline_lossy"):
        print("The demonstrations' images are JPEG, which is lossy: the clone saw other pixels.")
    if "start_success_rate" in summary:
        print(f"The policy began with a success rate of {summary['start_success_rate']:.0%}.")
    if "clone_error" in summary:
        rate = summary.get("clone_success_rate")
        success = "" if rate is None else f", and a success rate of {rate:.0%}"
        print(f"The clone had a held-out error of {summary['clone_error']:.3f}{success}.")
    print(
        f"Success rate {summary['success_rate']:.1%} over {summary['episodes']} fresh episodes, "
        f"after {summary['steps']:,} steps and {summary['seconds']:.0f} s. See {run.folder}."
    )
    if task.counts:
        rates = (f"{name} {summary[f'{name}_per_1000']:.1f}" for name in task.counts)
        print(f"In 1,000 steps: {', '.join(rates)}.")
    # Where attempts repeat, the stages are only those of the one that the episode's end cut short.
    if summary["success_rate"] < 0.5 and task.mode == "once":
        print(f"An episode meets {summary['stages_met']:.1f} stages on average.")
        print(advice(read_progress(run.folder)))
