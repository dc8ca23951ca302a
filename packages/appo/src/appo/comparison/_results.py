"""The table and the curves of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from appo._arrays import Floats
from appo._atomic import replacing
from appo.comparison._jobs import Job
from appo.comparison._statistics import interquartile_mean, ratio_of_medians
from appo.runs import _folder
from appo.runs._progress import read_progress

_POINTS = 100


class Comparison:
    """Finished runs, by task and method."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.tasks = list(dict.fromkeys(job.task.name for job in jobs))
        self.labels = list(dict.fromkeys(job.label for job in jobs))
        self._jobs: dict[tuple[str, str], list[tuple[Job, dict[str, Any]]]] = {}
        for job in jobs:
            summary = _folder.summary(job.folder)
            summary["solved"] = "solved_steps" in summary
            summary.setdefault("solved_steps", job.settings.steps)
            summary.setdefault("solved_seconds", summary["seconds"])
            self._jobs.setdefault((job.task.name, job.label), []).append((job, summary))

    def values(self, task: str, label: str, key: str) -> Floats:
        """One entry of each seed's summary. A run that was never solved counts as its budget."""
        return np.array([summary[key] for _, summary in self._jobs[task, label]], float)

    def ratio(self, label: str, baseline: str, key: str = "solved_steps") -> str:
        """A method's cost against another's: on all tasks, and on those that the other solves."""
        solved = [t for t in self.tasks if self.values(t, baseline, "solved").mean() > 0.5]
        cells = []
        for tasks in (self.tasks, solved):
            sides = (np.array([self.values(t, m, key) for t in tasks]) for m in (label, baseline))
            cells.append(ratio_of_medians(*sides).show(".2f") if tasks else "-")
        return f"{cells[0]} | {cells[1]} on {len(solved)} of {len(self.tasks)}"

    def table(self) -> str:
        """The results in Markdown. Brackets hold 95% bootstrap intervals over seeds."""
        lines = [
            "| Task | Method | Solved | Thousand steps, median | Thousand steps, IQM "
            "| Seconds, median | Final success, IQM | Worst seed |",
            "| --- " * 8 + "|",
        ]
        for task, label in self._jobs:
            keys = ("solved", "solved_steps", "solved_seconds", "success_rate")
            solved, steps, seconds, final = (self.values(task, label, key) for key in keys)
            cells = (
                f"{solved.sum():.0f} of {len(solved)}",
                f"{np.median(steps) / 1000:.0f}",
                interquartile_mean(steps / 1000).show(".0f"),
                f"{np.median(seconds):.1f}",
                interquartile_mean(final).show(".2f"),
                f"{final.min():.2f}",
            )
            lines.append(f"| {_text(task)} | {_text(label)} | {' | '.join(cells)} |")
        first, *others = self.labels
        if others:
            lines += ["", f"| {_text(first)} against | Cost | Ratio | Where the other is solved |"]
            lines.append("| --- " * 4 + "|")
        for other in others:
            for cost in ("steps", "seconds"):
                ratio = self.ratio(first, other, f"solved_{cost}")
                lines.append(f"| {_text(other)} | {cost} | {ratio} |")
        return "\n".join(lines) + "\n"

    def curves(self, column: str = "success_rate") -> Figure:
        """A column of progress.csv for each task: the interquartile mean, and its interval."""
        across = min(len(self.tasks), 4)
        down = -(-len(self.tasks) // across)
        figure = Figure(figsize=(max(3.2 * across, 6.5), 2.6 * down + 0.8), layout="constrained")
        for place, task in enumerate(self.tasks, 1):
            axes = figure.add_subplot(down, across, place, xlabel="steps")
            axes.set_title(task, parse_math=False)
            lines = []
            for label in self.labels:
                runs = [read_progress(job.folder) for job, _ in self._jobs[task, label]]
                steps = np.linspace(0, min(run["steps"][-1] for run in runs), _POINTS)
                seeds = np.array([np.interp(steps, r["steps"], r[column], np.nan) for r in runs])
                # Before the first episodes end there is no figure, and NaN makes SciPy crawl.
                known = ~np.isnan(seeds).any(axis=0)
                steps, (mean, low, high) = steps[known], interquartile_mean(seeds[:, known])
                lines += axes.plot(steps, mean)
                axes.fill_between(steps, low, high, alpha=0.2, linewidth=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(alpha=0.3)
        figure.supylabel(column.replace("_", " "))
        legend = figure.legend(lines, self.labels, loc="outside upper center", ncols=5)
        for text in legend.get_texts():
            text.set_parse_math(False)
        return figure

    def write(self, folder: Path) -> None:
        """Write `table.md` and `curves.png`."""
        with replacing(folder / "table.md") as file:
            file.write(self.table().encode())
        with replacing(folder / "curves.png") as file:
            self.curves().savefig(file, format="png", dpi=100)


def _text(name: str) -> str:
    """A user's name, with nothing in it that Markdown would act on."""
    return "".join(f"\\{c}" if c in "\\|<>[]*`&" else c for c in " ".join(name.split()))
