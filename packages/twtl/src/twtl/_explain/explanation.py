"""Explanations: each sub-formula's verdict, robustness and deciding sample on one trace."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from twtl._completion.truths import Truths
from twtl._errors import TwtlError
from twtl._explain.attempts import Attempt, Attempts
from twtl._explain.parts import Part, table
from twtl._explain.sentences import met_at, sentence
from twtl._monitor.monitor import state_after
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Array, Trace, read_trace
from twtl._robustness.unroll import simplified
from twtl._syntax.lengths import shortest, stretches
from twtl._syntax.printer import show
from twtl._syntax.tree import Atom, Concat, Hold, Named, Node, subformulas, unnamed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explanation:
    """Why a trace satisfies a formula or does not. Made by `Formula.explain`, and printable.

    Attributes:
        satisfied: The monitor's verdict: None if the trace is too short to tell.
        sentence: The reason, in one sentence.
    """

    def __init__(self, formula: Specification, trace: Trace) -> None:
        columns, shape = read_trace(trace, formula.signals)
        if len(shape) != 1:
            raise TwtlError(
                f"an explanation is of one trace, not of a batch of shape {shape}. Take one with "
                "{name: values[i] for name, values in batch.items()}"
            )
        self.formula = formula
        pairs = zip(formula.signals, columns, strict=True)
        self.signals = {name: column[: formula.horizon + 1].copy() for name, column in pairs}
        self.satisfied: bool | None = state_after(formula.evaluator, trace).verdict
        self._truths = Truths.of(formula, trace, formula.horizon + 1)
        self._attempts = Attempts(formula.tree, formula.semantics, self._truths)
        self._whole = Attempt(formula.tree, 0, formula.horizon)
        self.sentence = sentence(self._attempts, self._whole, self.satisfied)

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

        return plot_explanation(self.formula.tree, self.signals, self.sentence, self._nodes)

    def table(self) -> str:
        """`parts` as aligned text."""
        return table(self.parts)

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
        attempts, node = self._attempts, attempt.node
        verdict = attempts.verdict(attempt)
        robustness, sample, atom = deciders.of(attempt)
        met = met_at(attempts, attempt) if verdict else None
        verdict = verdict if depth else self.satisfied
        by = None if atom is None else show(atom)
        yield node, Part(show(node), depth, attempt.start, verdict, met, robustness, sample, by)
        below = subformulas(node)
        if node.is_state or isinstance(node, Hold):
            # The parts of a held state are shown at the sample that decided the hold.
            instant = attempt.start if sample is None else sample
            inside = [Attempt(part, instant, instant) for part in below]
        else:
            inside = list(attempts.parts(attempt))
        for inner in inside:
            yield from self._describe(inner, depth + 1, deciders)
        for unreached in below[len(inside) :]:
            yield unreached, Part(show(unreached), depth + 1)


class _Deciders:
    """Finds the one margin that a robustness is.

    Robustness only compares and negates margins. So it can be computed on their signed ranks, which
    are all distinct, and the rank that comes out names a sample and a predicate.
    """

    def __init__(self, formula: Specification, signals: dict[str, Array], truths: Truths) -> None:
        self._formula = formula
        values = truths.values[:, 0]
        self._margins = formula.evaluator.margins(signals) if signals else np.zeros(values.shape)
        # Of equal margins the earlier is the greater, so a hold is decided by its first break.
        earliness = np.broadcast_to(-np.arange(values.shape[1]), values.shape)
        self._order = np.lexsort((earliness.ravel(), np.abs(self._margins).ravel()))
        ranks = np.empty(values.size)
        ranks[self._order] = np.arange(1, values.size + 1)
        signed = np.where(values, 1, -1) * ranks.reshape(values.shape)
        self._profiles = ManyLengths(signed[:, None], formula.atoms, formula.semantics)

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
