"""Grid worlds: one made from a picture in text, and a plan drawn on one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from twtl._errors import TwtlError, require
from twtl._planning.system import Run

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

_WALL, _FREE = "#", "."
_STRAIGHT = [(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)]
_DIAGONAL = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
_MOST_CELLS = 25_000_000


def grid_world(
    picture: str, legend: Mapping[str, str] | None = None, *, diagonal: bool = False
) -> networkx.DiGraph:
    """The transition system of a map in text, whose nodes are (row, column) from the top left.

    `#` is a wall and `.` is free. Any other character labels its cell with itself, or with its name
    in `legend`. Spaces are ignored. Each step waits, or moves to a neighbour. A `diagonal` move
    cannot cut a wall's corner.
    """
    rows = [row for line in picture.splitlines() if (row := "".join(line.split()))]
    if not rows:
        raise TwtlError("the picture of the grid is empty")
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise TwtlError(
                f"row {index} of the grid has {len(row)} cells, and row 0 has {len(rows[0])}"
            )
    cells = {
        (r, c): set() if mark == _FREE else {(legend or {}).get(mark, mark)}
        for r, row in enumerate(rows)
        for c, mark in enumerate(row)
        if mark != _WALL
    }
    graph = require("networkx").DiGraph()
    graph.add_nodes_from((cell, {"labels": labels}) for cell, labels in cells.items())
    graph.add_edges_from(
        ((r, c), (r + dr, c + dc))
        for r, c in cells
        for dr, dc in _STRAIGHT + _DIAGONAL * diagonal
        if (r + dr, c + dc) in cells and (r + dr, c) in cells and (r, c + dc) in cells
    )
    return graph


def plot_run(run: Run, graph: networkx.Graph, labels: str, title: str, ax: Axes | None) -> Axes:
    """The cells, coloured by label, and the path with the times at which it enters a region."""
    pyplot = require("matplotlib.pyplot")
    cells = _cells(graph)
    corner, extent = cells.min(0), np.ptp(cells, axis=0) + 1
    if extent.prod() > _MOST_CELLS:
        raise TwtlError(f"a grid of {extent[0]:,} by {extent[1]:,} cells is too large to draw")
    regions = {node: _region(label) for node, label in graph.nodes(data=labels)}
    palette = pyplot.get_cmap("Set3")
    colours = {
        name: palette(i % palette.N)[:3]
        for i, name in enumerate(sorted(set(regions.values()) - {""}))
    }
    image = np.full((*extent, 3), 0.25)
    image[tuple((cells - corner).T)] = [colours.get(name, (1, 1, 1)) for name in regions.values()]
    with pyplot.rc_context({"text.parse_math": False, "text.usetex": False}):
        axes: Axes = ax or pyplot.subplots(layout="constrained")[1]
        (top, left), (bottom, right) = corner - 0.5, corner + extent - 0.5
        axes.imshow(image, extent=(left, right, bottom, top), interpolation="nearest")
        rows, columns = np.array(run.nodes).T
        (path,) = axes.plot(columns, rows, color="#0072B2", linewidth=2)
        (start,) = axes.plot(columns[0], rows[0], "o", color="#0072B2")
        (end,) = axes.plot(columns[-1], rows[-1], "s", color="#0072B2")
        _note_times(axes, run, regions, nearby=extent.max() / 12)
        swatches = [pyplot.Rectangle((0, 0), 1, 1, color=colour) for colour in colours.values()]
        axes.legend(
            [path, start, end, *swatches][:20],
            ["plan", "start", "end", *colours][:20],
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
        )
        axes.set(title=title, xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
    return axes


def _cells(graph: networkx.Graph) -> Any:
    for node in graph:
        if not (
            isinstance(node, tuple)
            and len(node) == 2
            and all(isinstance(x, Integral) for x in node)
        ):
            raise TwtlError(f"a plan is drawn on nodes that are (row, column) pairs, not {node!r}")
    return np.array(list(graph))


def _region(label: Any) -> str:
    if isinstance(label, Mapping):
        label = [name for name, value in label.items() if value is True or value is np.True_]
    return label if isinstance(label, str) else ", ".join(sorted(map(str, label)))


def _note_times(axes: Axes, run: Run, regions: Mapping[Any, str], nearby: float) -> None:
    entries: dict[Any, list[str]] = {}
    previous = ""
    node: Any
    for node, time in zip(run.nodes, run.times, strict=True):
        if regions[node] and regions[node] != previous:
            # Notes on neighbouring cells of one region would hide each other.
            close = (
                n for n in entries if regions[n] == regions[node] and math.dist(n, node) < nearby
            )
            entries.setdefault(next(close, node), []).append(str(time))
        previous = regions[node]
    for (row, column), times in entries.items():
        axes.annotate(
            f"{regions[row, column]}: {', '.join(times)}",
            (column, row),
            xytext=(0, 7),
            textcoords="offset points",
            horizontalalignment="center",
            fontsize="small",
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        )
