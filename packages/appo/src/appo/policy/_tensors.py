"""PPO's loss on the mixture in torch, for a device that the kernels of `_mixture.py` can't reach.

Rows are as they are there. Nothing here reads a value back from the device.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from appo.policy._mixture import (
    GATE_GAIN,
    HALF_LOG_2PI,
    ILLEGAL,
    LEAST_LOG_STD,
    MOST_LOG_RATIO,
    MOST_LOG_STD,
)


def restricted(rows: Tensor, legal: Tensor) -> Tensor:
    """Logits with those ruled out that a mask (n, choices) forbids. An empty one forbids none."""
    return rows.where(legal, ILLEGAL) if legal.numel() else rows


def component(rows: Tensor, actions: Tensor, choices: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The log-densities (n,) of actions (n, size) in distributions, and their entropies (n,)."""
    if choices:
        groups = [group.log_softmax(1) for group in torch.split(rows, list(choices), dim=1)]
        chosen = zip(groups, actions.long()[:, :, None].unbind(1), strict=True)
        densities = torch.cat([group.gather(1, action) for group, action in chosen], dim=1)
        logs = torch.cat(groups, dim=1)
        return densities.sum(1), -(logs.exp() * logs).sum(1)
    means, raw = rows.chunk(2, dim=1)
    log_std = raw.clamp(LEAST_LOG_STD, MOST_LOG_STD)
    z = (actions - means) / log_std.exp()
    # The entropy still lifts a deviation that has sunk below its floor.
    lifted = log_std.detach() + (raw - raw.detach()) * (raw < MOST_LOG_STD)
    return -(0.5 * z * z + log_std + HALF_LOG_2PI).sum(1), (lifted + (0.5 + HALF_LOG_2PI)).sum(1)


def clipped_loss(
    outputs: Tensor,
    steps: list[Tensor],
    choices: tuple[int, ...],
    clip: float,
    entropy_weight: float,
) -> tuple[Tensor, Tensor]:
    """The loss (eq. 11) of outputs (2, n, width), and the sums of the kernel's four figures.

    `steps` holds their masks, the offline policy's log-densities, and their actions, log-densities,
    advantages and value targets. The first two may be empty.
    """
    legal, frozen, actions, old_density, advantages, targets = steps
    rows, critic = outputs.unbind()
    density, entropy = component(restricted(rows[:, :-1], legal), actions, choices)
    if frozen.numel():
        logit = GATE_GAIN * rows[:, -1]
        density = logsigmoid(logit) + torch.logaddexp(density, frozen - logit)
    change = density - old_density
    ratio = change.detach().clamp(max=MOST_LOG_RATIO).exp()
    clipped = torch.where(advantages > 0, ratio > 1 + clip, ratio < 1 - clip)
    value_loss = 0.5 * (critic[:, 0] - targets).square()
    # The gradient of the ratio is the ratio times that of its logarithm.
    loss = value_loss - (ratio * advantages).masked_fill(clipped, 0) * change
    if entropy_weight:
        loss = loss - entropy_weight * entropy
    with torch.no_grad():
        figures = torch.stack([value_loss, entropy, ratio - 1 - change, clipped.float()]).sum(1)
    return loss.mean(), figures
