"""What a learner needs to see of a task."""

import numpy as np
from numpy.typing import ArrayLike

from twtl._errors import TwtlError
from twtl._progress import kernels
from twtl._progress.goals import Goals
from twtl._progress.outline import Outline
from twtl._robustness.inputs import Recent
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Array, Trace


class Progress:
    """How far a task has come in each of n streams: its clock, its stage and its current holds.

    A TWTL reward depends on history, and `features` is the part of it that a policy needs. Each
    window follows one attempt at its body, and begins another when that fails. This is exact for
    windows over holds, their alternatives, and any sequence or Boolean combination of such
    windows. Deeper nesting can overlap attempts that it does not follow, so take verdicts from a
    monitor. `always f` follows the oldest open attempt at each conjunct of `f`.

    The arrays are updated in place.
    """

    def __init__(
        self, formula: Specification, streams: int = 1, scales: ArrayLike | None = None
    ) -> None:
        """`scales` is a typical margin for each of `formula.predicates`. Only `level` uses it."""
        self._formula, atoms = formula, len(formula.atoms)
        self._scales = np.array(np.ones(atoms) if scales is None else scales, np.float64)
        if self._scales.shape != (atoms,) or not np.all(self._scales > 0):
            raise TwtlError(f"scales must be {atoms} positive numbers, one for each predicate")
        self._recent = Recent(formula.evaluator.inputs)
        outline = Outline(formula.tree, formula.semantics, formula.atoms)
        self._tables = (outline.conditions, outline.nodes, outline.stages)
        self._states = np.zeros((streams, len(outline.nodes)), kernels.STATE)
        self._holding = np.zeros((streams, len(outline.conditions)), bool)
        self.goals = Goals(outline, self._states, self._holding)
        """What there is to reach, and how each stream stands to it."""
        self.feature_names = tuple(outline.feature_names)
        self.stage_names = outline.stage_names
        """The parts of the task's main sequence, or the whole task if it has none."""
        self.features = np.zeros((streams, len(self.feature_names)), np.float32)
        """Numbers from 0 to 1, of shape (streams, len(feature_names))."""
        self._counters, self._levels = np.zeros((2, streams), np.int64), np.zeros((2, streams))
        self.margins = np.zeros((atoms, streams))
        """The predicates' margins at the last sample."""
        self._outputs = (self._counters, self._levels, self.features)
        self.reset()

    @property
    def clock(self) -> Array:
        """How many samples each stream has seen."""
        return self._counters[0, :]

    @property
    def stage(self) -> Array:
        """How many stages each stream has met."""
        return self._counters[1, :]

    @property
    def level(self) -> Array:
        """From 0 to 1. It rises as a condition comes near, as a hold lasts, and with each stage."""
        return self._levels[0, :]

    @property
    def banked(self) -> Array:
        """The part of the level that comes from stages met and from nearest approaches."""
        return self._levels[1, :]

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Start these streams again, or all of them."""
        chosen = np.array(np.ones(len(self.clock)) if mask is None else mask, bool)
        if chosen.shape != self.clock.shape:
            raise TwtlError(f"the mask has shape {chosen.shape}, for {len(self.clock)} streams")
        kernels.restart(self._tables[1], self._states, chosen, self._outputs)

    def update(self, sample: Trace) -> None:
        """Read the next sample: a mapping from each signal's name to an array of `streams`."""
        formula, fresh = self._formula.evaluator, self.clock == 0
        given, shape = formula.inputs.read(sample)
        if given and shape != fresh.shape:
            raise TwtlError(f"the sample has shape {shape}, for {len(fresh)} streams")
        margins = formula.margins(formula.inputs.tabled(self._recent.derive(given, fresh), shape))
        self._recent.keep(given, fresh, np.ones_like(fresh))
        self.advance(margins[:, 0], formula.truths(margins[:, 0]))

    def advance(self, margins: Array, truths: Array) -> None:
        """The same, from the `margins` and `truths` of a monitor that has just read the sample."""
        if len(margins) and margins.shape != self.margins.shape:
            raise TwtlError(
                f"the sample has shape {margins.shape[1:]}, for {len(self.clock)} streams"
            )
        self.margins[:] = margins.reshape(self.margins.shape)
        read = (self.margins, truths.reshape(self.margins.shape), self._scales)
        horizon = self._formula.horizon
        kernels.advance(self._tables, horizon, read, self._states, self._holding, self._outputs)
