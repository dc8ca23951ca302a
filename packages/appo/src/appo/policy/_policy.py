"""A policy: a network, its normaliser and, in a mixture, a frozen offline policy."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch

from appo._arrays import Array, Floats
from appo._errors import AppoError
from appo.environment._problem import Problem, State
from appo.environment._spaces import Actions
from appo.play._arena import Actor
from appo.policy._kernels import sample
from appo.policy._network import ActorCritic
from appo.policy._normaliser import Normaliser

_FORGETTING = 0.05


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
    values: Floats


class Policy:
    """The policy of eq. 16, or the online one alone if `offline` is None, and its critic."""

    def __init__(self, problem: Problem, hidden: int, seed: int, device: str = "cpu") -> None:
        self.actions = problem.actions
        self.offline: OfflinePolicy | None = None
        self.normaliser = Normaliser(problem.observations.width, problem.width)
        self.network = ActorCritic(
            problem.width,
            problem.observations.image_shape,
            hidden,
            self.actions.width + 1,
            seed,
            device,
        )
        self.returns = np.array([0.0, 0.0, 1.0])
        """How many rollouts the critic has seen, and the mean and deviation of their returns."""
        self.surprise = np.zeros(1)
        """The running variance of their advantages."""

    def read(self, state: State) -> Reading:
        inputs = self.normaliser(state.features)
        rows, critic = self.network.outputs(inputs, state.image)
        offline = offline_rows(self.offline, state, self.actions)
        return Reading(inputs, rows, offline, self._in_returns(critic))

    def values(self, state: State) -> Floats:
        """The critic alone."""
        return self._in_returns(
            self.network.outputs(self.normaliser(state.features), state.image)[1]
        )

    def _in_returns(self, critic: Floats) -> Floats:
        values: Floats = critic[:, 0] * self.returns[2] + self.returns[1]
        return values

    def distribution(self, state: State) -> Floats:
        """The online part alone. So a clone is an offline policy."""
        return self.network.outputs(self.normaliser(state.features), state.image)[0, :, :-1]

    def actor(self, rng: np.random.Generator | None) -> Actor:
        """The policy as a function of the state. It is greedy without `rng`."""

        def act(state: State) -> Floats:
            reading = self.read(state)
            return draw(reading.rows, reading.offline, self.actions, rng)

        return act

    def loosen(self, temperature: float, std: float) -> None:
        """Make room to explore: divide the logits, or give every state the same deviation."""
        weights, biases = self.network.w3.data[0], self.network.b3.data[0]
        if self.actions.choices:
            weights /= temperature
            biases /= temperature
        else:
            weights[:, self.actions.size : -1] = 0
            biases[:, self.actions.size : -1] = math.log(std)

    def rescale_inputs(self, features: Floats) -> None:
        """Follow the scale of these features, with no change in what the network computes.

        A normaliser that simply moved would undo a clone within a few rollouts.
        """
        normaliser = self.normaliser
        shift, gain = normaliser.shift.copy(), normaliser.gain.copy()
        normaliser.observe(features)
        moved, stretched = (normaliser.shift - shift) * gain, gain / normaliser.gain
        weights = self.network.w1.data[:, : len(gain)]
        self.network.b1.data += weights.new_tensor(moved[None]) @ weights
        weights *= weights.new_tensor(stretched[:, None])

    def rescale_critic(self, returns: Floats) -> Floats:
        """Follow the scale of these returns with no change in any value, and standardise them.

        This is PopArt (van Hasselt et al., 2016). One learning rate then suits any reward.
        """
        seen, mean, std = self.returns
        rate = max(1 / (seen + 1), _FORGETTING)
        gap = returns.mean() - mean
        variance = (1 - rate) * (std**2 + rate * gap**2) + rate * returns.var()
        new_mean, new_std = mean + rate * gap, max(np.sqrt(variance), 1e-4)
        with torch.no_grad():
            self.network.w3[1, :, 0] *= std / new_std
            self.network.b3[1, :, 0].mul_(std / new_std).add_((mean - new_mean) / new_std)
        self.returns = np.array([seen + 1, new_mean, new_std])
        return np.asarray((returns - new_mean) / new_std, np.float32)

    def rescale_advantages(self, advantages: Floats) -> Floats:
        """Centre a rollout's advantages, and divide them by the deviation of the recent ones.

        By their own deviation, a rollout with a rare failure would count no more than one with
        nothing but noise, and the policy would drift towards such failures.
        """
        centred = advantages - advantages.mean()
        rate = _FORGETTING if self.surprise.any() else 1
        self.surprise = (1 - rate) * self.surprise + rate * centred.var()
        return np.asarray(centred / (np.sqrt(self.surprise) + 1e-8), np.float32)

    def arrays(self) -> dict[str, Array]:
        """A copy of everything that was learned, less the offline part."""
        weights = {k: v.cpu().numpy().copy() for k, v in self.network.state_dict().items()}
        moments = self.normaliser.moments
        return weights | {"moments": moments, "returns": self.returns, "surprise": self.surprise}

    def load(self, arrays: dict[str, Array]) -> None:
        names = self.network.state_dict()
        self.network.load_state_dict({name: torch.tensor(arrays[name]) for name in names})
        self.normaliser.load(arrays["moments"])
        self.returns, self.surprise = arrays["returns"], arrays["surprise"]


def offline_rows(offline: OfflinePolicy | None, state: State, actions: Actions) -> Floats:
    """An offline policy's distributions, as the kernels take them."""
    count = len(state.features)
    if offline is None:
        return np.empty((count, 0), np.float32)
    # A logit of -inf is a fair way to rule an action out, and the kernels need it finite.
    rows = np.maximum(offline.distribution(state), -1e4, dtype=np.float32, order="C")
    if rows.shape != (count, actions.width) or not np.isfinite(rows).all():
        raise AppoError(
            f"The offline policy must give finite rows of shape {(count, actions.width)}, "
            f"and gave shape {rows.shape} with {np.sum(~np.isfinite(rows))} numbers not finite."
        )
    return rows


def draw(
    rows: Floats, offline: Floats, actions: Actions, rng: np.random.Generator | None
) -> Floats:
    """Actions from a mixture. Without `rng`, the likeliest one of the heavier component."""
    shape = (len(rows), actions.width if actions.choices else actions.size)
    if rng is None:
        return sample(rows, offline, actions.groups, np.zeros(len(rows)), np.zeros(shape))
    noise = rng.gumbel(size=shape) if actions.choices else rng.standard_normal(shape)
    return sample(rows, offline, actions.groups, rng.logistic(size=len(rows)), noise)
