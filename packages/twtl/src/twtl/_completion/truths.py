"""The truth of each of a formula's states at each sample of some traces."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from twtl._errors import TwtlError
from twtl._robustness.trace import Trace, read_trace
from twtl._syntax.tree import And, Atom, Comparison, Constant, Named, Node, Not, Or, Proposition

if TYPE_CHECKING:
    from twtl._formula import Formula


def check_formula(formula: object) -> None:
    """Refuse text, or anything else, where a formula is due."""
    if not hasattr(formula, "plain"):
        raise TwtlError(f"this takes a formula from twtl.parse, not {type(formula).__name__}")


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
    def of(cls, formula: Formula, trace: Trace, samples: int | None = None) -> Truths:
        """Read the first `samples` of `trace`, or all of it."""
        names = formula.signals
        columns, shape = read_trace(trace, names)
        length = shape[-1] if samples is None else min(shape[-1], samples)
        size = (len(formula.atoms), shape[0] if len(shape) == 2 else 1, length)
        cut = {name: column[..., :length] for name, column in zip(names, columns, strict=True)}
        values = formula.atom_values(cut)[1] if names else np.zeros(size, dtype=bool)
        return cls(formula.atoms, values.reshape(size), np.full(size[1], length), len(shape) == 2)

    def part(self, rows: NDArray[np.intp], samples: int) -> Truths:
        """The first `samples` of the traces in `rows`."""
        lengths = np.minimum(self.lengths[rows], samples)
        return Truths(self.atoms, self.values[:, rows, :samples], lengths, self.batched)

    def __call__(self, state: Node) -> NDArray[np.bool_]:
        """The truth of a Boolean combination of atoms, of shape (traces, samples)."""
        match state:
            case Constant(value):
                return np.full(self.values.shape[1:], value)
            case Proposition() | Comparison():
                return self.values[self.atoms.index(state)]  # type: ignore[no-any-return]
            case Named(_, body):
                return self(body)
            case Not(body):
                return ~self(body)
            case And(parts) | Or(parts):
                combine = np.logical_and if isinstance(state, And) else np.logical_or
                return reduce(combine, map(self, parts))
        raise AssertionError(f"not a state: {state}")
