"""What the scout makes of an observation: its network's inputs, and a cell to count visits by."""

from typing import NamedTuple, Self

import numpy as np

from appo._arrays import Floats, Ints
from appo.environment._spaces import Observations

CELLS = 2**16
_WAVES, _CUTS, _CELLS_A_DEVIATION = 32, 4, 1.5
_FREQUENCIES = 0.2, 1.0
"""In radians a deviation. Higher ones drown what one step's action changes."""


class Senses(NamedTuple):
    """The scales are those of random play, and stay. The scout sees no clock and no progress."""

    shift: Floats
    gain: Floats
    waves: Floats
    """Random directions, along which sines and cosines tell near places apart."""
    cuts: Floats
    """Random directions, along which the observations are cut into cells."""

    @classmethod
    def of(cls, layout: Observations, features: Floats, rng: np.random.Generator) -> Self:
        """From the features of random play."""
        seen = features[:, : layout.width].astype(float)
        coded = np.array([flagged is not None for _, flagged in layout.codes])
        spread = seen.std(axis=0)
        gain = 1 / np.where(coded | (spread < 1e-8), 1, spread)
        directions = rng.standard_normal((layout.width, _WAVES + _CUTS))
        directions /= np.sqrt(max(np.sum(~coded), 1))
        waves = directions[:, :_WAVES] * np.geomspace(*_FREQUENCIES, _WAVES) * ~coded[:, None]
        # Discrete values lie so far apart that each has a cell of its own.
        cuts = directions[:, _WAVES:] * np.where(coded, 1000, _CELLS_A_DEVIATION)[:, None]
        arrays = (seen.mean(axis=0) * ~coded, gain, waves[:, : _WAVES * (not coded.all())], cuts)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    @property
    def width(self) -> int:
        return len(self.shift) + 2 * len(self.waves.T)

    def inputs(self, features: Floats) -> Floats:
        """Of shape (n, width), from features that begin with the observation's numbers."""
        scaled = self._scaled(features)
        if not self.waves.size:
            return scaled
        phases = scaled @ self.waves
        # Far outside random play a number keeps its order, and does not swamp the others.
        return np.concatenate([np.arcsinh(scaled), np.sin(phases), np.cos(phases)], axis=1)

    def cells(self, features: Floats) -> Ints:
        places = np.floor(self._scaled(features) @ self.cuts).clip(-1e9, 1e9).astype(np.int64)
        return np.asarray(places @ np.array([1, 40_503, 7_919, 25_997]) % CELLS)

    def _scaled(self, features: Floats) -> Floats:
        scaled: Floats = (features[:, : len(self.shift)] - self.shift) * self.gain
        return scaled
