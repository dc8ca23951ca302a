"""The one training loop, of which every method is a setting."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._arena import Arena
from appo.environment._problem import Problem
from appo.learning._evaluation import outcomes
from appo.learning._ppo import update
from appo.learning._rollout import collect
from appo.offline._prior import Prior, learn_prior
from appo.policy._kernels import GATE_GAIN, alpha_of
from appo.policy._optimiser import Optimiser
from appo.policy._policy import Policy
from appo.reward._referee import Episode
from appo.reward._shaping import Shaping, guidance_weight

RECENT = 100
"""How many of the latest episodes a row of progress is about."""
SOLVED_RATE, SOLVED_REPORTS = 0.8, 3
"""A task counts as solved once this many rows running have this success rate."""
START_LOG_STD = -0.5
SOFTEN = 0.5
WARM_LOG_STD = -1.0
START_GATE = 0.0


@dataclass
class Learner:
    """All that a run has learned, and how far it has come."""

    problem: Problem
    settings: Settings
    machine: Machine
    prior: Prior
    policy: Policy
    steps: int
    recent: deque[Episode] = field(default_factory=lambda: deque(maxlen=RECENT))
    streak: int = 0
    """For how many rows the success rate has been high enough. It stops at `SOLVED_REPORTS`."""

    def __post_init__(self) -> None:
        self.optimiser = Optimiser(self.policy.network)
        if self.settings.mixture != "none":
            self.policy.offline = self.prior.offline

    @classmethod
    def start(cls, problem: Problem, settings: Settings, machine: Machine) -> Self:
        """A learner before its first update. `settings` must be resolved."""
        prior, wandering, shown = learn_prior(problem, settings, machine)
        policy = Policy(problem, settings.hidden, settings.seed, machine.device)
        w, b, size = policy.network.w3.data[0], policy.network.b3.data[0, 0], problem.actions.size
        if settings.warm_start:
            assert prior.clone is not None
            policy.load(prior.clone.arrays())
            if problem.actions.choices:
                w *= SOFTEN
                b *= SOFTEN
            else:
                w[:, size:] = 0
                b[size:-1] = WARM_LOG_STD
        elif not problem.actions.choices:
            b[size:-1] = START_LOG_STD
        b[-1] = START_GATE / GATE_GAIN
        policy.normaliser.observe(wandering.features)
        return cls(problem, settings, machine, prior, policy, prior.steps)

    def run(self) -> Iterator[dict[str, float]]:
        """Train to the end of the budget, and give a row of figures after each update."""
        settings, policy = self.settings, self.policy
        assert settings.gamma is not None
        # No environment is saved, so a resumed run starts new episodes, from the seed and the step.
        rng = np.random.default_rng([settings.seed, self.steps])
        with Arena.open(self.problem, settings.envs, rng, self.machine, self.shaping) as arena:
            while length := self._next_length():
                done = self.steps / settings.steps
                guidance = guidance_weight(done) if settings.guidance else 0.0
                if arena.referee.shaper:
                    arena.referee.shaper.weight = guidance
                rollout = collect(arena, policy, length, rng, settings.gamma, settings.gae_lambda)
                rate = settings.learning_rate * (1 - done)
                figures = update(policy, self.optimiser, rollout, settings, rate, rng)
                if not np.isfinite(figures["value_loss"] + figures["kl"]):
                    raise AppoError(
                        f"Training diverged at step {self.steps}. Try a lower learning_rate."
                    )
                policy.normaliser.observe(rollout.features)
                self.steps += length * arena.count
                self.recent.extend(rollout.episodes)
                alpha = alpha_of(rollout.rows).mean() if policy.offline else 1.0
                parts = {"alpha": float(alpha), "guidance": guidance}
                row = {"steps": self.steps} | outcomes(self.recent) | parts | figures
                if not self.solved:
                    high = row["episodes"] == RECENT and row["success_rate"] >= SOLVED_RATE
                    self.streak = self.streak + 1 if high else 0
                yield row

    @property
    def solved(self) -> bool:
        return self.streak == SOLVED_REPORTS

    def _next_length(self) -> int:
        """The length of the next rollout. The last is shorter, so that the budget is kept."""
        settings = self.settings
        left = 0 if settings.until_solved and self.solved else settings.steps - self.steps
        return min(settings.rollout, max(left, 0) // settings.envs)

    @property
    def shaping(self) -> Shaping | None:
        settings, prior = self.settings, self.prior
        assert settings.gamma is not None and settings.potential is not None
        if settings.potential == "none" and not settings.guidance:
            return None
        guidance = bool(settings.guidance)
        return Shaping(prior.scales, settings.gamma, settings.potential, guidance, prior.predictor)
