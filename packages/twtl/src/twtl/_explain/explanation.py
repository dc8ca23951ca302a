"""Explanations: each sub-formula's verdict, robustness and deciding sample on one trace."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from twtl._completion.truths import Truths
from twtl._errors import TwtlError
from twtl._explain.attempts import Attempt, Story
from twtl._explain.sentences import met_at, sentence
from twtl._robustness.many_lengths import Profiles
from twtl._robustness.trace import Array, Trace, read_trace
from twtl._robustness.unroll import simplified
from twtl._syntax.lengths import shortest, stretches
from twtl._syntax.printer import show
from twtl._syntax.tree import And, Atom, Concat, Hold, Named, Node, Not, Or, Within, unnamed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from twtl._formula import Formula

_WIDEST_TEXT = 60


@dataclass(frozen=True)
class Part:
    """One sub-formula, from where it started on this trace. What is not known is None.

    Attributes:
        text: The sub-formula, or its name.
        depth: How many parts it lies inside.
        start: Its first sample. None if an earlier stage was not met.
        satisfied: Its verdict, within the deadlines around it.
        met_at: The sample at which it had done its work.
        robustness: Its robustness from `start`.
        decided_at, decided_by: The sample and the predicate whose margin that robustness is.
    """

    text: str
    depth: int
    start: int | None = None
    satisfied: bool | None = None
    met_at: int | None = None
    robustness: float | None = None
    decided_at: int | None = None
    decided_by: str | None = None


class Explanation:
    """Why a trace satisfies a formula or does not. Made by `Formula.explain`, and printable.

    Attributes:
        satisfied: The monitor's verdict: None if the trace is too short to tell.
        sentence: The reason, in one sentence.
    """

    def __init__(self, formula: Formula, trace: Trace) -> None:
        columns, shape = read_trace(trace, formula.signals)
        if len(shape) != 1:
            raise TwtlError(
                f"an explanation is of one trace, not of a batch of shape {shape}. Take one with "
                "{name: values[i] for name, values in batch.items()}"
            )
        self.formula = formula
        pairs = zip(formula.signals, columns, strict=True)
        self.signals = {name: column[: formula.horizon + 1].copy() for name, column in pairs}
        self.satisfied: bool | None = formula.bounds(trace).verdict
        self._truths = Truths.of(formula, trace, formula.horizon + 1)
        self._story = Story(formula.tree, formula.semantics, self._truths)
        self._whole = Attempt(formula.tree, 0, formula.horizon)
        self.sentence = sentence(self._story, self._whole, self.satisfied)

    @property
    def parts(self) -> list[Part]:
        """Every sub-formula in the order of the text, the whole formula first."""
        return [part for _, part in self._nodes]

    @property
    def stages(self) -> list[Part]:
        """The stages of the formula if it is a concatenation, and otherwise the whole of it."""
        node, whole = next(pair for pair in self._nodes if not isinstance(pair[0], Named))
        if not isinstance(node, Concat):
            return self.parts[:1]
        return [part for part in self.parts if part.depth == whole.depth + 1]

    def plot(self) -> Figure:
        """The signals with their deciding samples, above a timeline of the windows and holds."""
        from twtl._explain.plot import plot_explanation

        return plot_explanation(self, self._nodes)

    def table(self) -> str:
        """`parts` as aligned text."""
        rows = [("sub-formula", "start", "verdict", "met at", "robustness", "decided by")]
        rows += map(_row, self.parts)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"{self.sentence}\n\n{self.table()}"

    @cached_property
    def _nodes(self) -> list[tuple[Node, Part]]:
        return list(
            self._describe(self._whole, 0, _Deciders(self.formula, self.signals, self._truths))
        )

    def _describe(
        self, attempt: Attempt, depth: int, deciders: _Deciders
    ) -> Iterator[tuple[Node, Part]]:
        story, node = self._story, attempt.node
        verdict = story.verdict(attempt)
        robustness, sample, atom = deciders.of(attempt)
        met = met_at(story, attempt) if verdict else None
        verdict = verdict if depth else self.satisfied
        by = None if atom is None else show(atom)
        yield node, Part(show(node), depth, attempt.start, verdict, met, robustness, sample, by)
        below = _below(node)
        if node.is_state or isinstance(node, Hold):
            # The parts of a held state are shown at the sample that decided the hold.
            instant = attempt.start if sample is None else sample
            attempts = [Attempt(part, instant, instant) for part in below]
        else:
            attempts = list(story.parts(attempt))
        for inner in attempts:
            yield from self._describe(inner, depth + 1, deciders)
        for unreached in below[len(attempts) :]:
            yield unreached, Part(show(unreached), depth + 1)


def explain(formula: Formula, trace: Trace) -> Explanation:
    """The explanation of `formula` on one trace."""
    return Explanation(formula, trace)


class _Deciders:
    """Finds the one margin that a robustness is.

    Robustness only compares and negates margins. So it can be computed on their signed ranks, which
    are all distinct, and the rank that comes out names a sample and a predicate.
    """

    def __init__(self, formula: Formula, signals: dict[str, Array], truths: Truths) -> None:
        self._formula = formula
        values = truths.values[:, 0]
        self._margins = formula.margins(signals) if signals else np.zeros(values.shape)
        # Of equal margins the earlier is the greater, so a hold is decided by its first break.
        earliness = np.broadcast_to(-np.arange(values.shape[1]), values.shape)
        self._order = np.lexsort((earliness.ravel(), np.abs(self._margins).ravel()))
        ranks = np.empty(values.size)
        ranks[self._order] = np.arange(1, values.size + 1)
        signed = np.where(values, 1, -1) * ranks.reshape(values.shape)
        self._profiles = Profiles(signed[:, None], formula.atoms, formula.semantics)

    def of(self, attempt: Attempt) -> tuple[float | None, int | None, Atom | None]:
        """The robustness of `attempt`, and the sample and atom that decide it."""
        semantics, samples = self._formula.semantics, self._margins.shape[1]
        node = simplified(unnamed(attempt.node), semantics)
        length = attempt.limit - attempt.start
        if length < shortest(node, semantics):
            return -math.inf, None, None
        if not stretches(node, semantics):
            length = min(length, node.horizon)
        if attempt.start + length >= samples:
            return None, None, None
        rank = self._profiles.signal(node, length, attempt.start, 1).item()
        if math.isinf(rank):
            return rank, None, None
        atom, sample = divmod(int(self._order[int(abs(rank)) - 1]), samples)
        margin = math.copysign(self._margins[atom, sample], rank) + 0.0
        return margin, sample, self._formula.atoms[atom]


def _below(node: Node) -> tuple[Node, ...]:
    match node:
        case Named(_, body) | Not(body) | Hold(_, body) | Within(body):
            return (body,)
        case And(parts) | Or(parts) | Concat(parts):
            return parts
    return ()


def _row(part: Part) -> tuple[str, str, str, str, str, str]:
    text = "  " * part.depth + part.text
    verdict = {True: "met", False: "failed", None: "open"}[part.satisfied]
    return (
        text if len(text) <= _WIDEST_TEXT else f"{text[: _WIDEST_TEXT - 3]}...",
        "" if part.start is None else str(part.start),
        "not reached" if part.start is None else verdict,
        "" if part.met_at is None else str(part.met_at),
        "" if part.robustness is None else f"{part.robustness:.4g}",
        "" if part.decided_by is None else f"{part.decided_by} at {part.decided_at}",
    )
