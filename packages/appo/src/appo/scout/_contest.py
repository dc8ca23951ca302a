"""Who does better in each stage, the policy or the scout, and what follows from that."""

import numpy as np

from appo._arrays import Arrays, Floats, Mask
from appo.scout._party import OWN, SEEKING, Trail

_FORGETTING, _CLEAR_LEAD, _SELDOM = 0.96, 0.1, 0.3
_PAY_STEPS = 2000
"""Over how many of a role's steps in a stage its pay is forgotten."""
_MOST_SHARE, _LEAST_TRUST = 0.5, 0.2
_ENOUGH = 0.7
"""The policy's success rate from which it needs no scout."""
_RELIEF = 0.7
"""How much of its share a scout that always succeeds gives up, having little left to find."""


class Contest:
    def __init__(self, stages: int) -> None:
        self.counts = np.zeros((2, 2, stages + 1))
        """Fading counts of stages met and tried, by role. After the last stage comes the wait for
        the verdict."""
        self.earnings = np.zeros_like(self.counts)
        """Fading sums of the shaping paid, and of the steps."""

    def add(self, trail: Trail) -> None:
        contending, stage = trail.role <= SEEKING, trail.lessons.stage
        for step in np.flatnonzero((trail.outcome != 0) & contending):
            counts = self.counts[:, trail.role[step], stage[step]]
            counts[:] = _FORGETTING * counts + (trail.outcome[step] > 0, 1)
        paid, steps = new = np.zeros_like(self.earnings)
        places = trail.role[contending], stage[contending]
        np.add.at(paid, places, trail.pay[contending])
        np.add.at(steps, places, 1)
        self.earnings[:] = self.earnings * np.exp(-steps / _PAY_STEPS) + new

    @property
    def rates(self) -> Floats:
        """Of shape (2, stages + 1). What has hardly been tried counts as hardly met."""
        rates: Floats = self.counts[0] / (self.counts[1] + 1)
        return rates

    @property
    def failing(self) -> Floats:
        """How surely the scout fails in each stage. What has hardly been tried hardly fails."""
        met, tried = self.counts[:, SEEKING]
        failing: Floats = (tried - met) / (tried + 1)
        return failing

    @property
    def share(self) -> float:
        """The scout's share of new episodes.

        It falls as either comes to succeed, and as the policy gets further than the scout.
        """
        reach = self.rates[:, :-1].cumprod(axis=1)
        need = 1 - max(reach[OWN, -1] / _ENOUGH, _RELIEF * reach[SEEKING, -1])
        trust = 1 - (reach[OWN].sum() - reach[SEEKING].sum())
        return float(_MOST_SHARE * max(need, 0) * np.clip(trust, _LEAST_TRUST, 1))

    @property
    def taught(self) -> Mask:
        """The stages from which the scout is likelier to meet that stage, or any later one.

        So the policy is also taught a stage that it meets by way of a dead end. While it seldom
        meets a stage and the two are level, the pay of a step decides, which is known far sooner.
        """
        own, scout = self.rates
        leads = np.array([(scout[k:].cumprod() - own[k:].cumprod()).max() for k in range(len(own))])
        pace = self.earnings[0] / (self.earnings[1] + _PAY_STEPS / 10)
        quicker = (own < _SELDOM) & (pace[SEEKING] > np.maximum(pace[OWN], 0))
        return np.asarray(leads > np.where(quicker, -_CLEAR_LEAD, _CLEAR_LEAD))

    @property
    def state(self) -> Arrays:
        """Its arrays themselves, by name."""
        return {"contest": self.counts, "earnings": self.earnings}
