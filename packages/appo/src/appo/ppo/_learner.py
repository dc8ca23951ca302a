"""The one training loop, of which every method is a setting."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from appo._arrays import Groups
from appo._errors import AppoError
from appo._setup import CHOICE, START, Setup
from appo.demonstrations._replay import replay
from appo.play._figures import RECENT, SOLVED_RATE, Scoreboard, by_stage, outcomes
from appo.policy._mixture import alpha_of
from appo.policy._policy import Policy
from appo.policy._storing import policy_groups, stored_policy
from appo.ppo._best import TRIAL_EPISODES, BestPolicy
from appo.ppo._bound import BoundSample
from appo.ppo._collectors import collectors
from appo.ppo._rollout import Collection, Rollout
from appo.ppo._scaling import Scaling
from appo.ppo._schedules import learning_rate, shaping_rates, sharpening_rate
from appo.ppo._sharpening import sharpen
from appo.ppo._update import update
from appo.ppo._window import Batch, Window
from appo.prior._cloning import GOOD_RATE, fit_critic
from appo.prior._earlier import earlier_policy
from appo.prior._prior import Prior
from appo.prior._trials import Trials, run_trials
from appo.reward._shaping import Shaping
from appo.runs._checkpoint import Checkpoint
from appo.scout._party import Party
from appo.scout._scout import Scout

_HEAD_START, _PROMISING = 65_536, 0.1


@dataclass
class PpoLearner:
    """Algorithm 1, as a `Learner`."""

    setup: Setup
    prior: Prior
    policy: Policy
    scoreboard: Scoreboard
    scaling: Scaling = field(default_factory=Scaling)
    bound: BoundSample | None = None
    scout: Scout | None = None

    def __post_init__(self) -> None:
        self._best = BestPolicy(self.policy, self.scaling)
        self._optimiser = self.policy.network.optimiser()

    @classmethod
    def start(cls, setup: Setup) -> Self:
        rng = setup.rng(START)
        trials = run_trials(setup, rng)
        setup = setup._replace(settings=setup.settings.started(dropped=trials.dropped))
        problem, settings, machine = setup
        prior = Prior.learn(setup, trials, rng)
        scoreboard = Scoreboard(problem.task.counts, trials.steps)
        if settings.start_from is not None:
            policy, arrays, rate = earlier_policy(setup)
            prior = replace(prior, report=prior.report | {"start_success_rate": rate})
            learner = cls(setup, prior, policy, scoreboard)
            learner.scaling.load(arrays)
            return learner._with_scout(trials, rng)
        policy = Policy(problem, settings.hidden, settings.seed, machine.device)
        if settings.warm_start and prior.clone:
            policy.load(prior.clone.arrays())
        else:
            policy.normaliser.observe(trials.random.features)
        if settings.mixture != "none":
            policy.offline = prior.clone if trials.offline is None else trials.offline
        learner = cls(setup, prior, policy, scoreboard)
        learner._study(trials, rng)
        if settings.warm_start and trials.offline is None and not problem.task.env_reward:
            learner._keep_a_good_clone()
        assert settings.temperature is not None and settings.std is not None
        policy.loosen(settings.temperature, settings.std)
        return learner._with_scout(trials, rng)

    def _keep_a_good_clone(self) -> None:
        """Its test then counts as a trial, with its steps, so the run can fall back on it."""
        found = outcomes(trial := self.prior.trial)
        steps = self.scoreboard.steps + sum(episode.steps for episode in trial)
        good = len(trial) >= TRIAL_EPISODES and found["success_rate"] >= GOOD_RATE
        if good and steps <= self.setup.settings.steps // 2:
            self.scoreboard.steps = steps
            self._best.judge(found)

    def _with_scout(self, trials: Trials, rng: np.random.Generator) -> Self:
        if self.setup.settings.scout:
            self.scout = Scout.start(self.setup.problem, trials.random.features, rng)
            for lived in filter(None, (trials.random, trials.shown)):
                self.scout.study(lived.passage, lived.steps == 0)
        return self

    def _study(self, trials: Trials, rng: np.random.Generator) -> None:
        """Take from the demonstrations what the critic and theorem 6 need of the offline policy."""
        (problem, settings, _), shown = self.setup, trials.shown
        if shown is None or trials.dropped:
            return
        # An encoder is shared with the actor, whose warm start a critic's loss alone would undo.
        if settings.warm_critic and not problem.observations.shown:
            rates = shaping_rates(settings, 0, problem.reward_horizon, 0)
            shaping = rates.guidance * shown.shaping
            if settings.potential != "none":
                shaping = replay(problem, shown.source, self.shaping, rates).shaping
            returns = shown.returns(shown.rewards + shaping, rates.gamma)
            fit_critic(self.policy, shown, self.scaling.targets(returns, self.policy.network), rng)
        if settings.mixture != "none" and self.prior.clone:
            assert settings.gamma is not None
            self.bound = BoundSample.of(self.prior.clone, shown, settings.gamma, rng)

    def run(self) -> Generator[dict[str, float], None, None]:
        (problem, settings, _), policy, score = self.setup, self.policy, self.scoreboard
        assert settings.window and settings.gae_lambda is not None and settings.gamma is not None
        # No environment is saved, so a resumed run starts new episodes, from the seed and the step.
        rng = np.random.default_rng([settings.seed, score.steps])
        self._best.begin()
        if self.scout:
            self.scout.begin(settings.envs)
        # Episodes that all began together would show each update one part of the task only.
        cuts = np.arange(settings.envs) * problem.reward_horizon // settings.envs - 1
        window = Window(settings.window, settings.gae_lambda, self.scaling)
        with collectors(self.setup, rng, self.shaping) as gather:
            while length := self._next_length():
                rates = shaping_rates(settings, score.steps, problem.reward_horizon, self._paid)
                how = (rates, self.scaling, cuts, self._party())
                rollout, cuts = gather(Collection(length, *how), policy), cuts - length
                figures = self._improve(rollout, window.batch(rollout, policy, rates.gamma), rng)
                row = score.add(length * settings.envs, rollout.episodes)
                if problem.task.mode == "once":
                    row |= by_stage(score.recent, len(problem.stage_names))
                if not problem.task.env_reward:
                    self._best.follow(score, length, rollout.episodes, self._left)
                own = rollout.rows[rollout.played.own]
                mixed = policy.offline is not None and len(own)
                row["alpha"] = float(alpha_of(own).mean()) if mixed else 1.0
                if self.bound is not None:
                    row |= self.bound.terms(policy, settings.gamma)
                yield row | {"guidance": rates.guidance} | figures
        if not problem.task.env_reward:
            self._best.choose(score, lambda: self.setup.test(policy.actor, CHOICE))

    def _party(self) -> Party | None:
        """The scout's orders, from when it is needed until the task is solved."""
        settings, score, scout = self.setup.settings, self.scoreboard, self.scout
        if scout is None or (score.solved and not scout.afield):
            return None
        # A policy that knows something has the episodes to itself, unless it comes to nothing.
        hopeful = score.steps < _HEAD_START or self._success >= _PROMISING
        if (settings.warm_start or settings.start_from) and hopeful and not scout.called:
            return None
        return scout.party(wanted=not score.solved)

    def _improve(
        self, rollout: Rollout, batch: Batch, rng: np.random.Generator
    ) -> dict[str, float]:
        """Update the policy, unless it is on trial, and give the figures of that."""
        settings, score, policy = self.setup.settings, self.scoreboard, self.policy
        rate = 0.0 if self._best.on_trial else learning_rate(settings, score.steps, self._success)
        figures = update(policy, self._optimiser, self.scaling, batch, settings, rate, rng)
        if rate and batch.fresh and (pace := sharpening_rate(settings, score.steps, self._paid)):
            sharpen(policy, batch, pace, settings.steps)
        if not np.isfinite(figures["value_loss"] + figures["kl"]):
            raise AppoError(f"Training diverged at step {score.steps}. Try a lower learning_rate.")
        if self.scout and rollout.trails:
            self.scout.note(rollout.trails)
            if not score.solved:
                self.scout.work(rollout.played.own.size, policy, self._optimiser, rng)
        policy.rescale_inputs(np.concatenate(rollout.played.features))
        return figures | (self.scout.figures() if self.scout else {})

    @property
    def _left(self) -> int:
        """The steps of each environment that the budget still allows."""
        settings = self.setup.settings
        return max(settings.steps - self.scoreboard.steps, 0) // settings.envs

    def _next_length(self) -> int:
        """The length of the next rollout. The last is shorter, so that the budget is kept."""
        problem, settings, _ = self.setup
        sure = problem.task.env_reward or self._best.vouched >= SOLVED_RATE
        assert settings.rollout is not None
        done = settings.until_solved and self.scoreboard.solved and sure
        return 0 if done else min(settings.rollout, self._left)

    @property
    def _success(self) -> float:
        """The recent success rate, where that is all that counts. Episodes yet to come are 0."""
        recent = self.scoreboard.recent
        return 0 if self.setup.problem.task.env_reward else sum(e.success for e in recent) / RECENT

    @property
    def _paid(self) -> float:
        """How often an episode earns a true reward to learn from."""
        return 1 if self.setup.problem.task.env_reward else self._success

    @property
    def shaping(self) -> Shaping | None:
        potential = self.setup.settings.potential or "none"
        if potential == "none" and not self.setup.settings.guidance:
            return None
        return Shaping(self.prior.scales, potential, self.prior.predictor)

    def report(self) -> dict[str, float]:
        return self.prior.report | self._best.report

    def groups(self) -> Groups:
        groups = policy_groups(self.policy) | self.prior.groups(self.policy.offline)
        groups["policy"] |= self.scaling.arrays()
        groups |= {"optimiser": self._optimiser.arrays(), "best": self._best.kept}
        groups["scout"] = self.scout.arrays() if self.scout else {}
        return groups | {"probe": self.bound._asdict() if self.bound else {}}

    @classmethod
    def restore(cls, setup: Setup, checkpoint: Checkpoint) -> Self:
        groups = checkpoint.groups
        policy = stored_policy(setup.problem, setup.settings, groups, setup.machine.device)
        prior = Prior.restore(setup, checkpoint, policy.offline)
        learner = cls(setup, prior, policy, checkpoint.scoreboard())
        learner.scaling.load(groups["policy"])
        learner._optimiser.load(groups["optimiser"])
        learner._best.kept = groups.get("best", {})
        learner.bound = BoundSample(**groups["probe"]) if "probe" in groups else None
        learner.scout = Scout.restore(setup.problem, groups["scout"]) if "scout" in groups else None
        return learner
