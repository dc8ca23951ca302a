"""Taking the noise out of a policy, as far as its own episodes show that to pay.

Each slip costs too little for PPO to see it in any one state. The policy's sharpness is one number
for all states, so the evidence of a whole batch adds up.
"""

import numpy as np

from appo.networks._network import ACTOR
from appo.policy._mixture import log_density, restrict
from appo.policy._policy import Policy
from appo.ppo._window import Batch

_DAMPING = 0.02
_MOST_IN_A_RUN = 9
"""At the full rate. Unbounded, a long run would lose all its noise early, and stop learning."""


def sharpen(policy: Policy, batch: Batch, rate: float, budget: int) -> None:
    """A step of the natural gradient along the logarithm of the sharpness, up or down."""
    layout, rows = policy.actions, policy.network.outputs(batch.inputs, batch.image)[ACTOR]
    legal = restrict(rows.copy(), batch.legal)
    _, slopes = log_density(legal, batch.offline, batch.actions, layout.groups)
    by_column = (slopes * rows)[:, :-1] if layout.choices else -slopes[:, layout.size : -1]
    scores, gains = by_column.sum(axis=1), batch.advantages - batch.advantages.mean()
    gradient = np.mean(scores * batch.weights * gains) / (gains.std() + 1e-8)
    most = _MOST_IN_A_RUN * batch.fresh / budget
    policy.sharpen(rate * float(np.clip(gradient / (np.mean(scores**2) + _DAMPING), -most, most)))
