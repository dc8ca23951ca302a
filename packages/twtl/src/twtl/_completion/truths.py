"""The truth of each of a formula's states at each sample of some traces."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from twtl._robustness.specification import Specification
from twtl._robustness.trace import Trace, read_trace
from twtl._syntax.tree import Atom, Constant, Node, fold_state


@dataclass(frozen=True)
class Truths:
    """`values` has shape (atoms, traces, samples), of which each trace has its own `lengths`.

    `batched` is whether the user gave a batch.
    """

    atoms: tuple[Atom, ...]
    values: NDArray[np.bool_]
    lengths: NDArray[np.int64]
    batched: bool

    @classmethod
    def of(cls, formula: Specification, trace: Trace, samples: int | None = None) -> "Truths":
        """Read the first `samples` of `trace`, or all of it."""
        names = formula.signals
        columns, shape = read_trace(trace, names)
        length = shape[-1] if samples is None else min(shape[-1], samples)
        size = (len(formula.atoms), shape[0] if len(shape) == 2 else 1, length)
        cut = {name: column[..., :length] for name, column in zip(names, columns, strict=True)}
        values = formula.evaluator.atom_values(cut)[1] if names else np.zeros(size, dtype=bool)
        return cls(formula.atoms, values.reshape(size), np.full(size[1], length), len(shape) == 2)

    def part(self, rows: NDArray[np.intp], samples: int) -> "Truths":
        """The first `samples` of the traces in `rows`."""
        lengths = np.minimum(self.lengths[rows], samples)
        return Truths(self.atoms, self.values[:, rows, :samples], lengths, self.batched)

    def __call__(self, state: Node) -> NDArray[np.bool_]:
        """The truth of a Boolean combination of atoms, of shape (traces, samples)."""
        return fold_state(state, self._leaf, partial(reduce, and_), partial(reduce, or_))

    def _leaf(self, atom: Atom | Constant, wanted: bool) -> NDArray[np.bool_]:
        if isinstance(atom, Constant):
            return np.full(self.values.shape[1:], atom.value == wanted)
        values: NDArray[np.bool_] = self.values[self.atoms.index(atom)]
        return values if wanted else ~values
