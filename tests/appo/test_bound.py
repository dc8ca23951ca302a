"""Theorem 6 and corollary 8, exactly, on small tabular problems."""

import numpy as np
import pytest

import appo
from appo.ppo._bound import penalty
from appo.runs._progress import read_progress

STATES, ACTIONS = 5, 3


class Tabular:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.gamma = rng.uniform(0.3, 0.95)
        self.chances = rng.dirichlet(np.full(STATES, 0.2), (STATES, ACTIONS))
        self.rewards, self.start = rng.random((STATES, ACTIONS)), rng.dirichlet(np.ones(STATES))

    def random_policy(self):
        return self.rng.dirichlet(np.full(ACTIONS, 0.3), STATES)

    def solve(self, policy):
        """The return, the advantages, and the discounted visits to each state."""
        moves = np.einsum("sa,sat->st", policy, self.chances)
        visits = np.linalg.inv(np.eye(STATES) - self.gamma * moves)
        values = visits @ (policy * self.rewards).sum(axis=1)
        advantages = self.rewards + self.gamma * self.chances @ values - values[:, None]
        return self.start @ values, advantages, self.start @ visits

    def shortfall(self, old, new):
        """How far the new policy's return is below the estimate of eq. 18."""
        before, advantages, visits = self.solve(old)
        return before + visits @ (new * advantages).sum(axis=1) - self.solve(new)[0]

    def largest_advantage(self, old, online):
        return np.abs((online * self.solve(old)[1]).sum(axis=1)).max()


PROBLEMS = [Tabular(seed) for seed in range(200)]


@pytest.mark.parametrize("gated", [False, True])
def test_theorem_6_bounds_the_loss_of_any_mixture(gated):
    shares = []
    for problem in PROBLEMS:
        offline, online = problem.random_policy(), problem.random_policy()
        alpha = problem.rng.random((STATES if gated else 1, 1))
        shortfall = problem.shortfall(offline, (1 - alpha) * offline + alpha * online)
        largest = problem.largest_advantage(offline, online)
        shares.append(shortfall / penalty(largest, alpha.max(), problem.gamma))
    assert 0.05 < max(shares) <= 1


def test_corollary_8_bounds_the_loss_of_one_update():
    shares = []
    for problem in PROBLEMS:
        old, step = problem.random_policy(), problem.rng.random()
        new = (1 - step) * old + step * problem.random_policy()
        variation = np.abs(new - old).sum(axis=1).max() / 2
        # Eq. 29 solved for the policy towards which the update moves.
        target = old + (new - old) / variation
        bound = penalty(problem.largest_advantage(old, target), variation, problem.gamma)
        shares.append(problem.shortfall(old, new) / bound)
    assert 0.05 < max(shares) <= 1


def test_the_greedy_policys_advantage_bounds_no_other_online_policy():
    """From a best offline policy that advantage is zero, and so the penalty would be."""
    shortfalls = []
    for problem in PROBLEMS[:20]:
        best = problem.random_policy()
        for _ in range(20):
            best = np.eye(ACTIONS)[problem.solve(best)[1].argmax(axis=1)]
        assert problem.largest_advantage(best, best) < 1e-12
        shortfalls.append(problem.shortfall(best, (best + problem.random_policy()) / 2))
    assert max(shortfalls) > 0.01


def test_the_logged_gain_is_near_the_true_one_where_the_estimate_is_exact(corridor, tmp_path):
    """In a task of one step, eq. 18 has no error. A coin succeeds half the time."""

    def coin(observation, rng):
        return rng.integers(2, size=len(observation))

    task = corridor("x > 0.5", offline=coin)
    run = appo.train(task, out=tmp_path, method="mixing", steps=16_000, quiet=True)
    gain = read_progress(tmp_path)["bound_gain"][-1]
    assert gain == pytest.approx(run.summary["success_rate"] - 0.5, abs=0.06)
    assert gain > 0.3
