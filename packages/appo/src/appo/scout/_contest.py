"""Who meets each stage more often, the policy or the scout, and what follows from that."""

import numpy as np

from appo._arrays import Floats, Mask
from appo.scout._party import OWN, SEEKING, Trail

_FORGETTING, _CLEAR_LEAD = 0.96, 0.1
_MOST_SHARE, _LEAST_TRUST, _ENOUGH = 0.75, 0.2, 0.7


class Contest:
    def __init__(self, stages: int) -> None:
        self.counts = np.zeros((2, 2, stages + 1))
        """Fading counts of stages met and tried, by role. After the last stage comes the wait for
        the verdict."""

    def add(self, trail: Trail) -> None:
        for step in np.flatnonzero((trail.outcome != 0) & (trail.role <= SEEKING)):
            counts = self.counts[:, trail.role[step], trail.steps.stage[step]]
            counts[:] = _FORGETTING * counts + (trail.outcome[step] > 0, 1)

    @property
    def rates(self) -> Floats:
        """Of shape (2, stages + 1). What has hardly been tried counts as hardly met."""
        rates: Floats = self.counts[0] / (self.counts[1] + 1)
        return rates

    @property
    def share(self) -> float:
        """The scout's share of new episodes.

        It falls as either comes to succeed, and as the policy gets further than the scout.
        """
        reach = self.rates[:, :-1].cumprod(axis=1)
        need = 1 - max(reach[OWN, -1] / _ENOUGH, _MOST_SHARE * reach[SEEKING, -1])
        trust = 1 - (reach[OWN].sum() - reach[SEEKING].sum())
        return float(_MOST_SHARE * max(need, 0) * np.clip(trust, _LEAST_TRUST, 1))

    @property
    def taught(self) -> Mask:
        """The stages from which the scout is likelier to meet that stage, or any later one.

        So the policy is also taught a stage that it meets by way of a dead end.
        """
        own, scout = self.rates
        leads = [(scout[k:].cumprod() - own[k:].cumprod()).max() for k in range(len(own))]
        return np.array(leads) > _CLEAR_LEAD
