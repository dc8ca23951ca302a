"""The truth of each of a formula's states at each sample of some traces."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import and_, or_
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._syntax.tree import Atom, Constant, Node, fold_state

Flags: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Truths:
    """`values` has shape (atoms, traces, samples), of which each trace has its own `lengths`.

    `unknown`, of that shape too, marks the gaps in a trace that has some.
    """

    atoms: tuple[Atom, ...]
    values: Flags
    lengths: NDArray[np.int64]
    unknown: Flags | None = None

    @classmethod
    def of(cls, formula: Evaluator, table: Table, *, gaps: bool = False) -> "Truths":
        """Read all of `table`. With `gaps`, a NaN is unknown."""
        margins = formula.margins_with_gaps(table) if gaps else formula.margins(table)
        lengths = np.full(table.rows, table.samples)
        return cls(
            formula.atoms, formula.truths(margins), lengths, np.isnan(margins) if gaps else None
        )

    def part(self, rows: NDArray[np.intp], samples: int, start: int = 0) -> "Truths":
        """Up to `samples` of the traces in `rows`, from `start` on."""
        lengths = np.clip(self.lengths[rows] - start, 0, samples)
        return Truths(self.atoms, self.values[:, rows, start : start + samples], lengths)

    def __call__(self, state: Node, hopeful: bool) -> Flags:
        """The truth of a state, (traces, samples). If `hopeful`, gaps count in its favour."""

        def leaf(atom: Atom | Constant, wanted: bool) -> Flags:
            if isinstance(atom, Constant):
                return np.full(self.values.shape[1:], atom.value == wanted)
            row = self.atoms.index(atom)
            values: Flags = self.values[row] if wanted else ~self.values[row]
            return values if self.unknown is None else np.where(self.unknown[row], hopeful, values)

        return fold_state(state, leaf, partial(reduce, and_), partial(reduce, or_))
