"""The one training loop, of which every method is a setting."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from appo._arrays import Array
from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.learning._bound import Probe
from appo.learning._collectors import collectors
from appo.learning._ppo import update
from appo.learning._rollout import Plan, Rollout
from appo.offline._cloning import fit_critic
from appo.offline._demonstrations import Demonstrations, replay
from appo.offline._evidence import gather_evidence
from appo.offline._prior import Prior, learn_prior
from appo.play._evaluation import latest, outcomes, play, tallies
from appo.policy._kernels import alpha_of
from appo.policy._optimiser import Optimiser
from appo.policy._policy import Policy
from appo.reward._referee import Episode
from appo.reward._shaping import Shaping, guidance_weight

RECENT = 100
"""How many of the latest episodes a row of progress is about."""
_COUNTED_STEPS = 50_000
"""A row's counts reach no further back, because 100 long episodes can be most of a run."""
SOLVED_RATE, SOLVED_REPORTS = 0.8, 3
"""A task counts as solved once this many rows running have this success rate."""
_SETTLING = 0.8
"""How far success lowers the rate. Near the end of a task, large steps are mostly noise."""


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
    probe: Probe | None = None
    best: dict[str, Array] | None = None
    """The policy's arrays when `recent` was at its best, and that success rate."""

    def __post_init__(self) -> None:
        if self.settings.mixture != "none":
            self.policy.offline = self.prior.offline

    @cached_property
    def optimiser(self) -> Optimiser:
        """Made at first use, because only a network's latest optimiser moves its parameters."""
        return Optimiser(self.policy.network)

    @classmethod
    def start(cls, problem: Problem, settings: Settings, machine: Machine) -> Self:
        """A learner before its first update. `settings` must be resolved."""
        rng = np.random.default_rng([settings.seed, 0, 1])
        evidence = gather_evidence(problem, settings, machine, rng)
        settings = settings.started(dropped=evidence.dropped)
        prior = learn_prior(problem, settings, machine, evidence, rng)
        policy = Policy(problem, settings.hidden, settings.seed, machine.device)
        if settings.warm_start:
            assert prior.clone is not None
            policy.load(prior.clone.arrays())
        else:
            policy.normaliser.observe(evidence.features)
        assert settings.temperature is not None and settings.std is not None
        policy.loosen(settings.temperature, settings.std)
        learner = cls(problem, settings, machine, prior, policy, evidence.steps)
        if evidence.demonstrations is not None and not evidence.dropped:
            learner._study(evidence.demonstrations, rng)
        return learner

    def _study(self, demonstrations: Demonstrations, rng: np.random.Generator) -> None:
        """Take from the demonstrations what the critic and theorem 6 need of the offline policy."""
        settings, shaping, clone = self.settings, self.shaping, self.prior.clone
        # An encoder is shared with the actor, whose warm start a critic's loss alone would undo.
        if settings.warm_critic and self.policy.network.encoder is None:
            gamma = self._discount(guidance=1.0 if settings.guidance else 0.0)
            lived = replay(self.problem, demonstrations, shaping and replace(shaping, gamma=gamma))
            fit_critic(self.policy, lived, lived.returns(lived.rewards + lived.shaping, gamma), rng)
        if settings.mixture != "none" and clone is not None:
            lived = replay(self.problem, demonstrations)
            self.probe = Probe.of(clone, lived, self._discount(guidance=0.0), rng)

    def run(self) -> Generator[dict[str, float], None, None]:
        """Train to the end of the budget, and give a row of figures after each update."""
        problem, settings, policy = self.problem, self.settings, self.policy
        assert settings.gae_lambda is not None
        # No environment is saved, so a resumed run starts new episodes, from the seed and the step.
        rng = np.random.default_rng([settings.seed, self.steps])
        # Episodes that all began together would show each update one part of the task only.
        cuts = np.arange(settings.envs) * problem.reward_horizon // settings.envs - 1
        with collectors(problem, settings.envs, rng, self.machine, self.shaping) as gather:
            while length := self._next_length():
                done = self.steps / settings.steps
                guidance = guidance_weight(done) if settings.guidance else 0.0
                plan = Plan(length, self._discount(guidance), settings.gae_lambda, guidance, cuts)
                rollout = gather(plan.follow, policy)
                rate = self._rate(done)
                figures = update(policy, self.optimiser, rollout, settings, rate, rng)
                if not np.isfinite(figures["value_loss"] + figures["kl"]):
                    raise AppoError(
                        f"Training diverged at step {self.steps}. Try a lower learning_rate."
                    )
                policy.rescale_inputs(rollout.features)
                self.steps, cuts = self.steps + length * settings.envs, cuts - length
                yield self._report(rollout) | {"guidance": guidance} | figures
        self._undo_relapse()

    def _undo_relapse(self) -> None:
        """After a fall in the success rate, keep the better of the last policy and the best.

        The rate lags, so either may be much worse than it says. Fresh episodes decide.
        """
        error = np.sqrt(self._success * (1 - self._success) / RECENT)
        if self.best is None or self.best["success_rate"] <= self._success + error:
            return
        candidates, rates, steps = [self.policy.arrays(), self.best], [], 0
        count = -(-self.settings.evaluation_episodes // 4)
        for arrays in candidates:
            self.policy.load(arrays)
            rng = np.random.default_rng([self.settings.seed, 0, 4])
            episodes = play(self.problem, self.policy.actor(rng), count, rng, self.machine)
            rates.append(outcomes(episodes)["success_rate"])
            steps += sum(episode.steps for episode in episodes)
        self.policy.load(candidates[int(np.argmax(rates))])
        self.prior.report["selection_steps"] = steps

    @property
    def _success(self) -> float:
        """The recent success rate, where that is all that counts. Episodes yet to come are 0."""
        return 0 if self.problem.task.env_reward else sum(e.success for e in self.recent) / RECENT

    def _rate(self, done: float) -> float:
        assert self.settings.learning_rate is not None
        rate = self.settings.learning_rate * (1 - done)
        return rate * (1 - _SETTLING * self._success)

    def _discount(self, guidance: float) -> float:
        gamma = self.settings.gamma
        assert gamma is not None
        # The share of the horizon that the learner looks ahead under guidance, which pays early.
        foresight = 0.5 if self.settings.warm_start else 0.25
        reach = max(foresight * (self.problem.reward_horizon + 1), 10)
        return gamma - guidance * max(gamma - (1 - 1 / reach), 0)

    def _report(self, rollout: Rollout) -> dict[str, float]:
        self.recent.extend(rollout.episodes)
        row = {"steps": self.steps} | outcomes(self.recent)
        if counts := self.problem.task.counts:
            row |= tallies(latest(self.recent, _COUNTED_STEPS), counts)
        if not self.solved:
            high = row["episodes"] == RECENT and row["success_rate"] >= SOLVED_RATE
            self.streak = self.streak + 1 if high else 0
        if self._success > (0 if self.best is None else self.best["success_rate"]):
            self.best = self.policy.arrays() | {"success_rate": np.array(self._success)}
        row["alpha"] = 1.0 if self.policy.offline is None else float(alpha_of(rollout.rows).mean())
        if self.probe is not None:
            row |= self.probe.terms(self.policy, self._discount(guidance=0.0))
        return row

    @property
    def solved(self) -> bool:
        return self.streak == SOLVED_REPORTS

    def _next_length(self) -> int:
        """The length of the next rollout. The last is shorter, so that the budget is kept."""
        settings = self.settings
        left = 0 if settings.until_solved and self.solved else settings.steps - self.steps
        assert settings.rollout is not None
        return min(settings.rollout, max(left, 0) // settings.envs)

    @property
    def shaping(self) -> Shaping | None:
        settings, prior = self.settings, self.prior
        assert settings.gamma is not None and settings.potential is not None
        if settings.potential == "none" and not settings.guidance:
            return None
        guidance = bool(settings.guidance)
        return Shaping(prior.scales, settings.gamma, settings.potential, guidance, prior.predictor)
