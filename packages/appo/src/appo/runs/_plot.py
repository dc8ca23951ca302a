"""The plot of one run."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from appo._atomic import replacing
from appo.runs._folder import PLOT
from appo.runs._progress import read_progress, stage_columns

_PANELS = {
    "success_rate": "true success rate, last 100 episodes",
    "stages_met": "stages met in an episode",
    "mean_return": "true return",
    "scout_share": "the scout's share of the episodes",
    "alpha": "alpha: the online policy's share",
    "bound_gain": "theorem 6: estimated gain on the offline policy",
    "bound_penalty": "theorem 6: penalty",
}


def plot_run(folder: Path, title: str) -> None:
    """Draw the columns of progress.csv that say something about this run."""
    columns = read_progress(folder)
    shown = [name for name in _PANELS if name in columns]
    if (columns["alpha"] == 1).all():
        shown.remove("alpha")
    for name in ("stages_met", "mean_return"):
        if np.array_equal(columns[name], columns["success_rate"], equal_nan=True):
            shown.remove(name)
    rows, across = -(-len(shown) // 2), min(len(shown), 2)
    figure = Figure(figsize=(4.5 * across, 3 * rows), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for place, name in enumerate(shown, 1):
        axes = figure.add_subplot(rows, across, place, title=_PANELS[name], xlabel="steps")
        if name == "stages_met" and (stages := stage_columns(columns)):
            axes.set_title("episodes that met each stage")
            for stage in stages:
                axes.plot(columns["steps"], columns[stage], label=stage.replace("_", " "))
            axes.legend(fontsize="small")
        else:
            axes.plot(columns["steps"], columns[name])
        if name == "bound_gain":
            low, high = (columns[name] + side * columns["bound_error"] for side in (-2, 2))
            axes.fill_between(columns["steps"], low, high, alpha=0.2, linewidth=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        if name in ("success_rate", "alpha"):
            axes.set_ylim(-0.02, 1.02)
    with replacing(folder / PLOT) as file:
        figure.savefig(file, format="png", dpi=100)
