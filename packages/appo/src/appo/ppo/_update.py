"""The PPO update of eq. 10-11."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch

from appo._arrays import Array, Ints
from appo._settings import Settings
from appo.networks._network import ACTOR, OnDevice, Optimiser
from appo.policy import _tensors
from appo.policy._mixture import clipped_loss, restrict
from appo.policy._policy import Policy
from appo.ppo._scaling import Scaling
from appo.ppo._window import Batch

FIGURES = ("value_loss", "entropy", "kl", "clipped")


def update(
    policy: Policy,
    optimiser: Optimiser,
    scaling: Scaling,
    batch: Batch,
    settings: Settings,
    rate: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Improve the policy on a batch, and give the means of `FIGURES`."""
    if not batch.fresh:
        return dict.fromkeys(FIGURES, 0.0)
    assert settings.epochs is not None
    advantages = scaling.advantages(batch.advantages) * batch.weights
    targets = scaling.targets(batch.returns, policy.network)
    kind = _KernelLoss if policy.network.device == "cpu" else _DeviceLoss
    loss: Any = kind(batch._replace(advantages=advantages, returns=targets), policy, settings)
    # With no rate, or no gradient until a first reward comes, one pass gives the figures.
    epochs = settings.epochs if rate and (settings.entropy or batch.advantages.any()) else 1
    # The work follows the new steps, so each is used `epochs` times while it is in the window.
    count, draws = len(batch.actions), epochs * batch.fresh
    for left in range(draws, 0, -count):
        order = rng.permutation(count)[:left]
        for picks in loss.split(order, -(-len(order) // settings.minibatch)):
            loss.backward(picks)
            if settings.mixture == "scalar":
                policy.network.blind_gate()
            optimiser.step(rate)
    return dict(zip(FIGURES, (loss.figures / draws).tolist(), strict=True))


class _KernelLoss:
    """The loss on a standardised batch, whose gradient a kernel works out."""

    split = staticmethod(np.array_split)

    def __init__(self, batch: Batch, policy: Policy, settings: Settings) -> None:
        self._batch, self._network, self.figures = batch, policy.network, np.zeros(len(FIGURES))
        targets = (batch.log_density, batch.advantages, batch.returns)
        steps = (batch.offline, batch.actions, *targets)
        self._given = (steps, policy.actions.groups, float(settings.clip), float(settings.entropy))

    def backward(self, picks: Ints) -> None:
        """Add a minibatch's gradient to the network's, and its sums to `figures`."""
        batch = self._batch
        outputs, backward = self._network.trace(batch.inputs[picks], batch.image[picks])
        restrict(outputs[ACTOR], batch.legal[picks])
        backward(clipped_loss(outputs, picks, *self._given, self.figures))


class _DeviceLoss:
    """The same by autograd. The batch goes to the device once, and only `figures` comes back."""

    def __init__(self, batch: Batch, policy: Policy, settings: Settings) -> None:
        network, choices = cast(OnDevice, policy.network), policy.actions.choices
        self._module, self._device = network.module, network.device
        self._given = (choices, settings.clip, settings.entropy)
        arrays = (batch.inputs, batch.image, batch.legal, batch.offline, batch.actions)
        inputs, image, legal, offline, actions = map(self._moved, arrays)
        frozen = _tensors.component(offline, actions, choices)[0] if offline.numel() else offline
        others = map(self._moved, (batch.log_density, batch.advantages, batch.returns))
        self._columns = (inputs, image, legal, frozen, actions, *others)
        self.figures = torch.zeros(len(FIGURES), device=self._device)

    def _moved(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def split(self, order: Ints, parts: int) -> Sequence[torch.Tensor]:
        return self._moved(order).tensor_split(parts)

    def backward(self, picks: torch.Tensor) -> None:
        inputs, image, *steps = (column.index_select(0, picks) for column in self._columns)
        loss, figures = _tensors.clipped_loss(self._module(inputs, image), steps, *self._given)
        torch.autograd.backward(loss)
        self.figures += figures
