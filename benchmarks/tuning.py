"""A random search for better settings of a baseline, on the tasks and seeds kept for tuning.

    python benchmarks/tuning.py {bc-init,ppo}

Fifty candidates get a short trial, and the best three then meet the defaults on six tasks.
"""

import sys
from contextlib import closing

import numpy as np
from learning import ONE_CORE, QUICK, table_head, table_row
from returns import kept

import appo
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.networks._device import placed
from appo.play._figures import SOLVED_RATE
from appo.ppo._learner import PpoLearner

CHOICES = {
    "learning_rate": [3e-4, 6e-4, 1e-3, 2.5e-3, 5e-3],
    "epochs": [4, 8, 12],
    "rollout": [16, 32, 64],
    "gamma": [None, 0.98, 0.99, 0.997],
    "gae_lambda": [0.9, 0.95, 0.98],
    "entropy": [0.0, 0.0, 0.003, 0.02],
    "temperature": [0.75, 1.0, 1.33],
    "std": [0.2, 0.35, 0.5, 0.8],
}
TRIAL = (["cart-pole", "mountain-car", "two-routes"], [0], 80_000)
FINAL = (["lunar-lander", *QUICK], [1, 2], 200_000)


def cost(name, limit, settings):
    """Steps until solved. A run that is stopped at `limit` costs one to two times that."""
    problem = Problem.of(appo.load_task(name))
    with placed(problem, ONE_CORE):
        resolved = appo.Settings(evaluation_episodes=1, **settings).resolved(problem)
        learner = PpoLearner.start(Setup(problem, resolved, ONE_CORE))
        with closing(learner.run()) as rows:
            row = next(row for row in rows if learner.scoreboard.solved or row["steps"] >= limit)
    short = max(1 - row["success_rate"] / SOLVED_RATE, 0)
    return row["steps"] if learner.scoreboard.solved else limit * (1 + short)


def score(method, number, settings, tasks, seeds, limit):
    """The geometric mean of the costs."""

    def measure():
        given = [{"method": method, "seed": seed, **settings} for seed in seeds]
        return [cost(name, limit, own) for name in tasks for own in given]

    return float(np.exp(np.log(kept(f"tuning-{method}-{number}-{limit}", measure)).mean()))


def main(method):
    rng = np.random.default_rng(0)
    drawn = [{k: v[rng.integers(len(v))] for k, v in CHOICES.items()} for _ in range(50)]
    candidates = [{}, *drawn]
    best = sorted(range(1, 51), key=lambda n: score(method, n, candidates[n], *TRIAL))[:3]
    print(table_head("Settings", "Thousand steps"))
    for number in (0, *best):
        steps = score(method, number, candidates[number], *FINAL)
        print(table_row(str(candidates[number] or "The defaults"), f"{steps / 1000:.0f}"))


if __name__ == "__main__":
    main(sys.argv[1])
