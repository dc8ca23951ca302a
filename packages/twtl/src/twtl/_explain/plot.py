"""The picture of an explanation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from twtl._errors import require
from twtl._explain.parts import Part
from twtl._explain.wording import Wording
from twtl._robustness.inputs import input_name, inputs_of, word_code
from twtl._robustness.trace import Array
from twtl._syntax.printer import show
from twtl._syntax.terms import Length, Number, Signal, Word
from twtl._syntax.tree import Hold, Node, While, Within, atoms

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SIGNALS, MOST_BARS = 8, 24

# From the Okabe-Ito palette, which the colour-blind can tell apart.
_COLOURS = {True: "#009E73", False: "#D55E00", None: "#999999"}


def plot_explanation(
    tree: Node,
    trace: dict[str, Array],
    samples: int,
    title: str,
    parts: Sequence[tuple[Node, Part]],
    wording: Wording,
) -> Figure:
    """One panel for each signal, and one for the windows and holds."""
    pyplot = require("matplotlib.pyplot")
    spans = [
        (n, p) for n, p in parts if isinstance(n, Within | Hold | While) and p.start is not None
    ]
    spans = spans[:MOST_BARS]
    reads = {show(atom): _names(atom) for atom in atoms(tree)}
    deciding = reads.get(next((p.decided_by for _, p in parts if p.decided_by), ""), ())
    # Where there are too many signals to draw, those that decided the result stay.
    kept = sorted(trace, key=lambda name: name not in deciding)[:MOST_SIGNALS]
    names = [name for name in trace if name in kept]
    heights = [1.3] * len(names) + [0.3 * len(spans) + 0.3]
    with pyplot.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure: Figure = pyplot.figure(figsize=(9, sum(heights) + 1.3), layout="constrained")
        *panels, timeline = figure.subplots(
            len(heights), sharex=True, height_ratios=heights, squeeze=False
        )[:, 0]
        for name, panel in zip(names, panels, strict=True):
            values = _as_levels(panel, name, trace[name], tree)
            _draw_signal(panel, name, values, tree)
            _shade_windows(panel, name, spans)
            _mark_deciders(
                panel,
                values,
                [p for _, p in parts if name in reads.get(p.decided_by or "", ())],
            )
        _draw_timeline(timeline, spans)
        timeline.set_xlim(-0.5, samples - 0.5)
        if period := wording.period:
            timeline.set_xlabel("seconds")
            timeline.xaxis.set_major_formatter(lambda sample, _: f"{sample * period:g}")
        figure.suptitle(title, wrap=True, fontsize="medium")
        keys = {
            k: h for ax in figure.axes for h, k in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if keys:
            figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _as_levels(panel: Axes, name: str, values: Array, tree: Node) -> Array:
    """A signal of words as a level for each word that the formula names. Any other as it is."""
    sides = [side for atom in atoms(tree) if name in _names(atom) for side in atom.children]
    if not (words := {word_code(side.text): side.text for side in sides if isinstance(side, Word)}):
        return values
    panel.set_yticks(range(len(words) + 1), ["other", *words.values()], parse_math=False)
    levels = np.select([values == code for code in words], range(1, len(words) + 1))
    return np.where(np.isnan(values), np.nan, levels)


def _draw_signal(panel: Axes, name: str, values: Array, tree: Node) -> None:
    boolean = values.dtype.kind == "b"
    panel.plot(values, color="#0072B2", drawstyle="steps-mid" if boolean else "default")
    panel.set_ylabel(name)
    if boolean:
        panel.set_yticks([0, 1], ["false", "true"])
        panel.set_ylim(-0.25, 1.25)
    for atom in atoms(tree):
        kinds = {type(side): side for side in atom.children}
        if kinds.keys() in ({Signal, Number}, {Length, Number}) and _names(atom) == [name]:
            level = cast(Number, kinds[Number]).value
            panel.axhline(level, color="0.3", linestyle=":", linewidth=1, label="threshold")


def _shade_windows(panel: Axes, name: str, spans: Sequence[tuple[Node, Part]]) -> None:
    for node, part in spans:
        if isinstance(node, Within) and name in _names(node):
            first, last = _extent(node, part)
            panel.axvspan(first, last, color=_COLOURS[part.satisfied], alpha=0.1, linewidth=0)


def _mark_deciders(panel: Axes, values: Array, own: list[Part]) -> None:
    if samples := [part.decided_at for part in own if part.decided_at is not None]:
        panel.plot(samples, values[samples], "k.", label="decided a part")
    if own and not own[0].depth:
        style = {"markersize": 11, "fillstyle": "none", "label": "decided the whole"}
        panel.plot(samples[0], values[samples[0]], "ko", **style)  # type: ignore[arg-type]


def _draw_timeline(panel: Axes, spans: Sequence[tuple[Node, Part]]) -> None:
    for row, (node, part) in enumerate(spans):
        first, last = _extent(node, part)
        alpha = 0.9 if isinstance(node, Hold) else 0.3
        panel.barh(row, last - first, 0.7, first, color=_COLOURS[part.satisfied], alpha=alpha)
        if part.met_at is not None:
            panel.plot(part.met_at, row, "k|", markersize=12, label="met")
    texts = [part.text if len(part.text) <= 36 else f"{part.text[:33]}..." for _, part in spans]
    # Tick labels are made when the figure is drawn, so they need the setting themselves.
    panel.set_yticks(np.arange(len(spans)), texts, fontsize="small", parse_math=False)
    panel.set_ylim(max(len(spans), 1) - 0.4, -0.6)
    panel.set_xlabel("sample")
    panel.locator_params(axis="x", integer=True)


def _names(node: Node) -> list[str]:
    return [input_name(key) for key in inputs_of(node)]


def _extent(node: Node, part: Part) -> tuple[float, float]:
    assert part.start is not None
    delay = node.start if isinstance(node, Within) else 0
    return part.start + delay - 0.5, part.start + node.horizon + 0.5
