"""What became of a formula that ends, from one start of one trace."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from twtl._completion.truths import Truths
from twtl._explain.attempts import Attempt, Attempts
from twtl._explain.parts import Part
from twtl._explain.sentences import Sentences, met_at
from twtl._explain.wording import Wording
from twtl._monitor.monitor import as_state, results_after
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.trace import Array
from twtl._robustness.unroll import simplified
from twtl._syntax.lengths import shortest, stretches
from twtl._syntax.printer import show
from twtl._syntax.tree import Atom, Hold, Node, atoms, plain, subformulas


class Account:
    """`tree` from the sample `start` of `table`. `formula` evaluates that tree.

    Attributes:
        lower, upper, verdict: Bounds on the robustness, and the verdict or None.
    """

    def __init__(
        self, tree: Node, formula: Evaluator, table: Table, start: int, wording: Wording, gaps: bool
    ) -> None:
        table = table.cut(start, start + tree.horizon + 1)
        gaps = gaps and table.has_gaps
        self.lower, self.upper, self.verdict = as_state(
            results_after(formula, table, gaps=gaps), batched=False
        )
        self._formula, self._offset, self._wording = formula, start, wording
        self._margins = (formula.margins_with_gaps if gaps else formula.margins)(table)[:, 0]
        self._attempts = Attempts(tree, formula.semantics, Truths.of(formula, table, gaps=gaps))
        self.whole = Attempt(tree, 0, tree.horizon)
        if gaps and self.verdict is None and self._attempts.verdict(self.whole):
            # Bounds leave a sequence open if a stage may have been met in a gap. Times can tell.
            self.lower, self.verdict = 0.0, True
        self.sentences = Sentences(self._attempts, wording, start)

    def rows(self, depth: int, attempt: Attempt | None = None) -> Iterator[tuple[Node, Part]]:
        """Each sub-formula and how it fared, from the whole down."""
        attempts, period, top = self._attempts, self._wording.period, attempt is None
        attempt = attempt or self.whole
        node, verdict = attempt.node, attempts.verdict(attempt)
        robustness, sample, atom = self._decider(attempt)
        met = met_at(attempts, attempt) if verdict else None
        start, met, decided = (
            x if x is None else x + self._offset for x in (attempt.start, met, sample)
        )
        verdict, by = self.verdict if top else verdict, show(atom) if atom else None
        yield node, Part(show(node, period), depth, start, verdict, met, robustness, decided, by)
        below = subformulas(node)
        if node.is_state or isinstance(node, Hold):
            # The parts of a held state are shown at the sample that decided the hold.
            instant = attempt.start if sample is None else sample
            inside = [Attempt(part, instant, instant) for part in below]
        else:
            inside = list(attempts.parts(attempt))
        for inner in inside:
            yield from self.rows(depth + 1, inner)
        for unreached in below[len(inside) :]:
            yield unreached, Part(show(unreached, period), depth + 1)

    @cached_property
    def _ranked(self) -> tuple[Array, ManyLengths]:
        """The margins in order of size, and an evaluation on their signed ranks.

        Robustness only compares and negates margins. The ranks are all distinct, so the one that
        comes out names a sample and a predicate.
        """
        formula, values = self._formula, self._attempts.truths.values[:, 0]
        # Of equal margins the earlier is the greater, so a hold is decided by its first break.
        earliness = np.broadcast_to(-np.arange(values.shape[1]), values.shape)
        order = np.lexsort((earliness.ravel(), np.abs(self._margins).ravel()))
        ranks = np.empty(values.size)
        ranks[order] = np.arange(1, values.size + 1)
        signed = np.where(values, 1, -1) * ranks.reshape(values.shape)
        return order, ManyLengths(signed[:, None], formula.atoms, formula.semantics)

    def _decider(self, attempt: Attempt) -> tuple[float | None, int | None, Atom | None]:
        """The robustness of `attempt`, and the sample and atom that decide it."""
        semantics, samples = self._formula.semantics, self._margins.shape[1]
        node = simplified(plain(attempt.node), semantics)
        start, length = attempt.start, attempt.limit - attempt.start
        if length < shortest(node, semantics):
            return -math.inf, None, None
        if not stretches(node, semantics):
            length = min(length, node.horizon)
        read = [self._formula.atoms.index(atom) for atom in atoms(node)]
        if (
            start + length >= samples
            or np.isnan(self._margins[read, start : start + length + 1]).any()
        ):
            return None, None, None
        order, ranked = self._ranked
        rank = ranked.signal(node, length, start, 1).item()
        if math.isinf(rank):
            return rank, None, None
        atom, sample = divmod(int(order[int(abs(rank)) - 1]), samples)
        margin = math.copysign(self._margins[atom, sample], rank) + 0.0
        return margin, sample, self._formula.atoms[atom]
