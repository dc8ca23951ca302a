"""A head for each goal, which foresees how soon it can be met, and a last one for novelty."""

from typing import NamedTuple

import numpy as np

import twtl
from appo._arrays import Arrays, Floats
from appo.networks._perceptron import Descent, Perceptron
from appo.scout._memory import Steps
from appo.scout._moves import Moves
from appo.scout._senses import Senses
from appo.scout._values import add_later_errors, targets

_HIDDEN, _RATE = 128, 1e-3
_FOLLOWING = np.float32(0.07)
"""How far each update moves the steady network towards the one that learns."""
_DOUBT = np.float32(0.15)
"""The share of the best move's lead that a target leaves out, as some of that lead is error."""
_NOVELTY_WEIGHT = 4
STRETCH = 4
"""The steps in a row that are learned from together. With more, values ran away behind walls."""


class Heads(NamedTuple):
    """All that it takes to act by the heads."""

    senses: Senses
    network: Perceptron
    moves: Moves

    def shaped(self, outputs: Floats) -> Floats:
        return outputs.reshape(len(outputs), -1, 1 + self.moves.width)

    def outputs(self, features: Floats) -> Floats:
        """Of shape (n, heads, 1 + terms): a level, and the weights of an action's terms."""
        return self.shaped(self.network(self.senses.inputs(features)))


class Foresight:
    """Double Q-learning, in which every step teaches every head."""

    def __init__(
        self, goals: twtl.Goals, senses: Senses, moves: Moves, rng: np.random.Generator
    ) -> None:
        self._goals = goals.lengths, goals.following
        outputs = (len(goals.names) + 1) * (1 + moves.width)
        self._network = Perceptron.drawn((senses.width, _HIDDEN, _HIDDEN, outputs), rng)
        self._descent = Descent(self._network)
        steady = Perceptron(self._network.sizes, self._network.values.copy())
        self.heads = Heads(senses, steady, moves)
        """With a running mean of the network, which gives the targets and acts with less noise."""

    def update(self, steps: Steps, strides: Floats, novelty: Floats) -> None:
        """One step of descent on stretches of steps, given each goal's typical stride."""
        (senses, steady, moves), shaped, count = self.heads, self.heads.shaped, len(novelty)
        inputs = senses.inputs(np.concatenate([steps.before, steps.after]))
        outputs, backward = self._network.trace(inputs)
        now, then = np.split(shaped(outputs), 2)
        judged = shaped(steady(inputs[count:]))
        # Novelty is gone before the steady network would know of it.
        judged[:, -1] = then[:, -1]
        _, ahead = moves.best(then, steps.legal, judged)
        ahead -= _DOUBT * (ahead - judged[..., 0])
        met = (steps.crashed, steps.reached, steps.guarded)
        worth = targets(ahead, (*met, steps.gain / strides, novelty), *self._goals)

        terms = np.hstack([np.ones((count, 1), np.float32), steps.terms])
        errors = (now @ terms[..., None])[..., 0] - worth
        add_later_errors(errors, steps.linked, steps.reached | ~steps.guarded, STRETCH)
        errors[:, -1] *= _NOVELTY_WEIGHT
        by_outputs = (errors / count)[..., None] * terms[:, None]
        backward(by_outputs.reshape(count, -1), self._descent.gradient)
        self._descent.step(_RATE)
        steady.values += _FOLLOWING * (self._network.values - steady.values)

    @property
    def state(self) -> Arrays:
        """Its arrays themselves, by name."""
        networks = {"network": self._network.values, "steady": self.heads.network.values}
        return networks | self._descent.state | self.heads.senses._asdict()
