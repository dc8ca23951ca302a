"""Learning on rewards that are not TWTL's: hand-written ones, and the environments' own.

    python benchmarks/returns.py {dense,published,own}

Each finished run is kept in runs/returns, so a study that was interrupted goes on.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from learning import ONE_CORE, SEEDS, table_head, table_row, thousands
from matplotlib.figure import Figure

import appo
from appo._setup import Setup
from appo.comparison._statistics import interquartile_mean, ratio_of_medians
from appo.environment._problem import Problem
from appo.networks._device import placed
from appo.play._arena import play
from appo.play._figures import outcomes
from appo.ppo._learner import PpoLearner

OUT = Path("runs/returns")


def kept(name, measure):
    """What `measure` gave the first time that it was run under this name."""
    path = OUT / f"{name}.json"
    if not path.exists():
        result = json.dumps(measure())
        OUT.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def trained(task, kind=PpoLearner, watch=lambda learner: None, **settings):
    problem = Problem.of(task)
    with placed(problem, ONE_CORE):
        resolved = appo.Settings(evaluation_episodes=1, **settings).resolved(problem)
        learner = kind.start(Setup(problem, resolved, ONE_CORE))
        for _ in learner.run():
            watch(learner)
    return learner


def env_return(problem, policy, episodes, *, greedy=False, seed=7):
    rng = np.random.default_rng(seed)
    actor = policy.actor(None if greedy else rng)
    return outcomes(play(problem, actor, episodes, rng, ONE_CORE))["env_return"]


# How good a state is, from 0 to 1, as a practitioner would write it.


def pendulum(observation, stage):
    """Gymnasium's own cost of angle and speed."""
    cos, sin, speed = observation.T
    return 1 - (np.arctan2(sin, cos) ** 2 + 0.1 * speed**2) / 16.3


def cart_pole(observation, stage):
    """A bonus for staying up, less the distance from the middle of the bay."""
    return 1 - np.abs(observation[:, 0] - 1.1) / 3.5


def inverted_pendulum(observation, stage):
    """The same towards the current stop, with a bonus for having made the first."""
    aim = np.where(stage == 0, 0.4, -0.4)
    return (np.minimum(stage, 1) + 1 - np.abs(observation[:, 0] - aim) / 1.4) / 2


DENSE = {"pendulum": pendulum, "cart-pole": cart_pole, "inverted-pendulum": inverted_pendulum}
DENSE_GAMMA = 0.95
"""The best of 0.95, 0.98 and 0.995, on seed 1."""


@dataclass
class HandWritten:
    """Stands in for the shaping. It is scaled so that success is worth the best state for ever."""

    quality: object
    scales = None

    def shaper(self, monitor):
        return self

    def reset(self, mask):
        pass

    def reward(self, state, signals, judgement, terminal, rates):
        return (1 - rates.gamma) * self.quality(state.observation, state.stage)


class DenseLearner(PpoLearner):
    @property
    def shaping(self):
        return HandWritten(DENSE[self.setup.problem.task.name])


def dense():
    """Thousands of steps until solved, against PPO on a hand-written reward."""
    rows = {
        "ppo, hand-written": {"kind": DenseLearner, "method": "ppo", "gamma": DENSE_GAMMA},
        "shaping": {"method": "shaping"},
        "appo": {"method": "appo"},
    }
    lines, steps = [table_head("Method", *DENSE, "Against hand-written")], []
    for label, given in rows.items():

        def solve(name, seed, given=given):
            return trained(
                appo.load_task(name), seed=seed, until_solved=True, **given
            ).scoreboard.steps

        found = [
            [kept(f"dense-{n}-{label}-{s}", lambda n=n, s=s: solve(n, s)) for s in SEEDS]
            for n in DENSE
        ]
        steps.append(np.array(found, float))
        ratio = ratio_of_medians(steps[-1], steps[0]).show(".2f") if len(steps) > 1 else ""
        lines.append(table_row(label, *thousands(found), ratio))
    return "\n".join(lines)


# The budget, the published return, whether that was greedy, and the settings.
PUBLISHED = {
    "LunarLander-v3": (1_000_000, 242, True, {"gamma": 0.999, "gae_lambda": 0.98, "entropy": 0.01}),
    "Pendulum-v1": (100_000, -172, True, {"gamma": 0.95}),
    "InvertedPendulum-v5": (200_000, 963, False, {"gamma": 0.99}),
}


def plain_ppo(env, seed, steps):
    task = appo.Task(env, "true", env_reward=1.0)
    return trained(task, method="ppo", seed=seed, steps=steps, **PUBLISHED[env][3])


def published():
    """Plain PPO on the environments' own rewards, beside RL Zoo's and CleanRL's returns."""
    lines = [table_head("Environment", "Steps", "Published", "Ours, mean", "By seed")]
    for env, (steps, mark, greedy, _) in PUBLISHED.items():

        def final(seed, env=env, steps=steps, greedy=greedy):
            learner = plain_ppo(env, seed, steps)
            return env_return(learner.setup.problem, learner.policy, 100, greedy=greedy)

        found = [kept(f"published-{env}-{seed}", lambda s=seed: final(s)) for seed in SEEDS]
        each = ", ".join(f"{value:.0f}" for value in found)
        lines.append(table_row(env, f"{steps:,}", str(mark), f"{np.mean(found):.0f}", each))
    return "\n".join(lines)


@dataclass(frozen=True)
class Own:
    """A task that adds the environment's reward, and what is asked of the learner on it."""

    task: str
    formula: str
    mark: float
    spoiled_to: float
    """Noise is added to a trained policy's weights until its return is below this."""
    steps: int
    every: int
    episodes: int
    """Fresh episodes behind each point of a curve. The last point has five times as many."""
    settings: dict
    """For every method. They were chosen on seeds 0 and 1."""


LONG, FAST = {"envs": 16, "rollout": 128}, {"learning_rate": 2.5e-3}
OWN = [
    Own(
        *("lunar-lander", "[H^10 landed]^[0,400]", 200, 50, 500_000, 40_960, 16),
        {"gamma": 0.999, "gae_lambda": 0.98, **LONG, **FAST},
    ),
    Own(
        *("pendulum", "[H^50 upright]^[0,199]", -200, -600, 60_000, 5120, 50),
        {"gamma": 0.95, "gae_lambda": 0.8, **FAST},
    ),
    Own(
        *("inverted-pendulum", "H^999 abs(angle) < 0.2", 950, 300, 60_000, 6144, 10),
        {"gamma": 0.99, **LONG},
    ),
]
EXPERT_STEPS = 300_000
OWN_METHODS = {
    "appo": {},
    "appo, scalar alpha": {"mixture": "scalar"},
    "mixing": {"method": "mixing"},
    "ppo": {"method": "ppo"},
}


def noisy_expert(env, own):
    """The published version's offline policy, and its return."""
    learner = plain_ppo(env, 0, min(own.steps, EXPERT_STEPS))
    problem, policy, clean = learner.setup.problem, learner.policy, learner.policy.arrays()
    rng = np.random.default_rng(0)
    noise = {k: rng.normal(0, v.std(), v.shape) for k, v in clean.items() if k.startswith("w")}
    for size in 0.1 * 1.1 ** np.arange(60):
        policy.load(clean | {k: (clean[k] + size * v).astype(np.float32) for k, v in noise.items()})
        if (score := env_return(problem, policy, 50)) < own.spoiled_to:
            break
    return appo.Agent(problem, policy), score


def curve(task, own, method, seed):
    """Steps and the return of fresh episodes."""
    points = []

    def add(learner, episodes):
        score = env_return(
            learner.setup.problem, learner.policy, episodes, seed=[seed, learner.scoreboard.steps]
        )
        points.append((learner.scoreboard.steps, score))

    def watch(learner):
        # Earlier points would be missing for the methods that first play the offline policy.
        if learner.scoreboard.steps % own.every == 0 and learner.scoreboard.steps > 10_000:
            add(learner, own.episodes)

    given = {"seed": seed, "steps": own.steps, **own.settings, **OWN_METHODS[method]}
    add(trained(task, watch=watch, **given), 5 * own.episodes)
    return points


def own_rewards():
    """The published version's experiments: steps to a return, and the final one."""
    head = ("Environment", "Mark", "Offline policy", "Method", "Reached")
    lines = [table_head(*head, "Thousand steps, median", "Final return, IQM")]
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for own, axes in zip(OWN, figure.subplots(1, len(OWN)), strict=True):
        task = appo.load_task(own.task)
        expert, score = noisy_expert(task.env, own)
        task = replace(task, formula=own.formula, env_reward=0.01, offline=expert)
        for method in OWN_METHODS:

            def measure(seed, given=(task, own, method)):
                return kept(f"own-{given[1].task}-{given[2]}-{seed}", lambda: curve(*given, seed))

            steps, returns = np.array([measure(seed) for seed in SEEDS]).transpose(2, 0, 1)
            reached = returns >= own.mark
            first = np.where(reached, steps, own.steps).min(axis=1)
            cells = (
                f"{reached.any(axis=1).sum()} of {len(returns)}",
                f"{np.median(first) / 1000:.0f}",
            )
            final = interquartile_mean(returns[:, -1]).show(".0f")
            lines.append(table_row(task.env, f"{own.mark}", f"{score:.0f}", method, *cells, final))
            mean, low, high = interquartile_mean(returns)
            axes.plot(steps[0] / 1000, mean, label=method)
            axes.fill_between(steps[0] / 1000, low, high, alpha=0.2, linewidth=0)
        axes.axhline(score, color="grey", linestyle=":", label="offline policy")
        axes.set(title=task.env, xlabel="thousand steps", ylabel="return")
    axes.legend()
    figure.savefig(OUT / "curves.png", dpi=100)
    return "\n".join(lines)


if __name__ == "__main__":
    studies = {"dense": dense, "published": published, "own": own_rewards}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    print(studies[parser.parse_args().study]())
