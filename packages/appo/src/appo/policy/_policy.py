"""A policy: a network, its normaliser and, in a mixture, a frozen offline policy."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from appo._arrays import Array, Arrays, Floats
from appo._errors import AppoError
from appo.environment._problem import Problem, State
from appo.environment._spaces import Actions
from appo.networks._network import ACTOR, CRITIC, make_network
from appo.play._arena import Actor
from appo.policy._mixture import restrict, sample
from appo.policy._normaliser import Normaliser


@runtime_checkable
class OfflinePolicy(Protocol):
    """The frozen half of the mixture."""

    def distribution(self, state: State) -> Floats:
        """A row for each environment.

        For discrete actions it holds logits, one group after another. For continuous ones it holds
        a Gaussian's means and then its log deviations, where -1 and 1 stand for the bounds.
        """


class Reading(NamedTuple):
    """What a policy makes of n states."""

    inputs: Floats
    rows: Floats
    """(n, width + 1): the online distribution, and the gate."""
    offline: Floats
    """(n, width), or (n, 0) without a mixture."""
    critic: Floats
    """(n,), on the scale on which it is trained."""


class Policy:
    """The policy of eq. 16, or the online one alone if `offline` is None, and its critic."""

    def __init__(
        self, problem: Problem, hidden: int | tuple[int, ...], seed: int | None, device: str = "cpu"
    ) -> None:
        self.actions, self._mask = problem.actions, problem.task.action_mask
        self.offline: OfflinePolicy | None = None
        self.normaliser = Normaliser(problem.observations.width, problem.width)
        self.network = make_network(problem, hidden, seed, device)

    def read(self, state: State) -> Reading:
        inputs = self.normaliser(state.features)
        outputs = self.network.outputs(inputs, state.image)
        offline = offline_rows(self.offline, state, self.actions)
        return Reading(
            inputs, restrict(outputs[ACTOR], state.legal), offline, outputs[CRITIC, :, 0]
        )

    def outputs(self, features: Floats, image: Array) -> Floats:
        """The network's rows alone, for features that are not yet normalised."""
        return self.network.outputs(self.normaliser(features), image)

    def distribution(self, state: State) -> Floats:
        """The online part alone. So a clone is an offline policy."""
        return self.outputs(state.features, state.image)[ACTOR, :, :-1]

    def actor(self, rng: np.random.Generator | None) -> Actor:
        """The policy as a function of the state. It is greedy without `rng`."""

        def act(state: State) -> Floats:
            if self._mask is not None and not state.legal.size:
                raise AppoError(f"This policy needs the action_mask {self._mask!r}, and has none.")
            reading = self.read(state)
            return draw(reading.rows, reading.offline, self.actions, rng)

        return act

    def loosen(self, temperature: float, std: float) -> None:
        """Make room to explore: divide the logits, or give every state the same deviation."""
        weights, biases = self.network.last_layer(ACTOR)
        if self.actions.choices:
            weights /= temperature
            biases /= temperature
        else:
            weights[:, self.actions.size : -1] = 0
            biases[:, self.actions.size : -1] = math.log(std)

    def sharpen(self, amount: float) -> None:
        """Multiply the logits, or divide the deviations, by e to this power."""
        weights, biases = self.network.last_layer(ACTOR)
        if self.actions.choices:
            weights[:, :-1] *= math.exp(amount)
            biases[:, :-1] *= math.exp(amount)
        else:
            biases[:, self.actions.size : -1] -= amount

    def rescale_inputs(self, features: Floats) -> None:
        """Follow the scale of these features, with no change in what the network computes.

        A normaliser that simply moved would undo a clone within a few rollouts.
        """
        normaliser = self.normaliser
        shift, gain = normaliser.shift.copy(), normaliser.gain.copy()
        normaliser.observe(features)
        self.network.absorb((normaliser.shift - shift) * gain, gain / normaliser.gain)

    def arrays(self) -> Arrays:
        """A copy of everything that was learned, less the offline part."""
        return self.network.arrays() | {"moments": self.normaliser.moments}

    def load(self, arrays: Arrays) -> None:
        self.network.load(arrays)
        self.normaliser.load(arrays["moments"])


def offline_rows(offline: OfflinePolicy | None, state: State, actions: Actions) -> Floats:
    """An offline policy's distributions, as the kernels take them."""
    count = len(state.features)
    if offline is None:
        return np.empty((count, 0), np.float32)
    if type(offline) is Policy:
        return restrict(np.ascontiguousarray(offline.distribution(state)), state.legal)
    # A logit of -inf is a fair way to rule an action out, and the kernels need it finite.
    rows = np.maximum(offline.distribution(state), -1e4, dtype=np.float32, order="C")
    if rows.shape != (count, actions.width) or not np.isfinite(rows).all():
        raise AppoError(
            f"The offline policy must give finite rows of shape {(count, actions.width)}, "
            f"and gave shape {rows.shape} with {np.sum(~np.isfinite(rows))} numbers not finite."
        )
    return restrict(rows, state.legal)


def draw(
    rows: Floats, offline: Floats, actions: Actions, rng: np.random.Generator | None
) -> Floats:
    """Actions from a mixture. Without `rng`, the likeliest one of the heavier component."""
    shape = (len(rows), actions.width if actions.choices else actions.size)
    if rng is None:
        return sample(rows, offline, actions.groups, np.zeros(len(rows)), np.zeros(shape))
    noise = rng.gumbel(size=shape) if actions.choices else rng.standard_normal(shape)
    return sample(rows, offline, actions.groups, rng.logistic(size=len(rows)), noise)
