"""Success against the deadline, from how late or early each attempt was."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from appo._atomic import replacing
from appo.environment._problem import Problem
from appo.examination._attempts import Attempt

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
AS_THEN = ", if each stage starts when the one before is met"
Curve = tuple[tuple[int, float], ...]


def count_deadlines(problem: Problem) -> int:
    """How many windows the formula has."""
    return str(problem.formula).count("]^[")


def timetable_note(problem: Problem) -> str:
    """The relaxation reads every sequence as `then`, which times a fixed one differently."""
    differs = problem.formula.semantics != "eager" and len(problem.stage_names) > 1
    return AS_THEN * differs


def success_by_shift(problem: Problem, attempts: Sequence[Attempt], *, overtime: bool) -> Curve:
    """The share of attempts that are in time at each shift of every deadline at which it changes.

    A later deadline can only be judged on failures that were played into `overtime`.
    """
    if not (attempts and (windows := count_deadlines(problem))):
        return ()
    needed = np.sort([attempt.relaxation for attempt in attempts])
    latest = (problem.formula.horizon + 1) // windows * overtime
    steps = needed[np.isfinite(needed) & (needed <= latest)]
    shifts = np.unique([steps.min(initial=0) - 1, *steps, 0, latest]).astype(int)
    shares = np.searchsorted(needed, shifts, "right") / len(needed)
    return tuple(zip(shifts.tolist(), shares.tolist(), strict=True))


def plot_curve(problem: Problem, curve: Curve, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    label = f"steps added to each deadline{timetable_note(problem)}"
    axes = figure.add_subplot(xlabel=label, ylabel="success rate", ylim=(-0.02, 1.02))
    # Matplotlib measures wrapped text as mathematics, whatever it is told.
    axes.set_title(problem.task.formula.replace("$", r"\$"), wrap=True, fontsize=10)
    axes.step(*np.reshape(curve, (-1, 2)).T, where="post")
    axes.axvline(0, color="grey", linestyle=":")
    axes.grid(alpha=0.3)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
