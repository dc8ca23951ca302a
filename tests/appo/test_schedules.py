"""The schedules and the scaling of returns and advantages, against values worked by hand."""

import numpy as np
import pytest

import appo
from appo.environment._problem import Problem
from appo.policy._policy import Policy
from appo.ppo._scaling import Scaling
from appo.ppo._schedules import learning_rate, shaping_rates
from appo.runs._progress import read_progress


@pytest.mark.parametrize(
    ("steps", "success", "rate"),
    [(0, 0, 0.01), (250, 0, 0.0075), (1000, 0, 0), (0, 1, 0.002), (500, 0.5, 0.003)],
)
def test_the_rate_falls_with_the_steps_and_with_success(steps, success, rate):
    settings = appo.Settings(steps=1000, learning_rate=0.01)
    assert learning_rate(settings, steps, success) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("changes", "horizon", "steps", "gamma", "guidance"),
    [
        ({}, 199, 0, 1 - 4 / 200, 1),
        ({}, 199, 400, 1 - 4 / 200, 1),
        ({}, 199, 600, 0.989, 0.5),
        ({}, 199, 800, 0.998, 0),
        ({"warm_start": True}, 199, 0, 1 - 2 / 200, 1),
        ({}, 7, 0, 0.9, 1),
        ({"gamma": 0.5}, 199, 0, 0.5, 1),
        ({"guidance": False}, 199, 0, 0.998, 0),
    ],
)
def test_the_discount_rises_as_guidance_fades(changes, horizon, steps, gamma, guidance):
    settings = appo.Settings(**{"steps": 1000, "gamma": 0.998, "guidance": True} | changes)
    assert shaping_rates(settings, steps, horizon, 0.25) == pytest.approx((gamma, guidance))


def test_guidance_fades_only_as_far_as_there_is_success():
    settings = appo.Settings(steps=1000, gamma=0.99, guidance=True)
    found = [shaping_rates(settings, 900, 99, success).guidance for success in (0, 0.1, 0.25, 1)]
    assert found == pytest.approx([1, 0.6, 0, 0])


def test_with_the_environments_reward_guidance_fades_by_the_budget_alone(corridor, tmp_path):
    task = corridor(env_reward=1.0)
    appo.train(task, out=tmp_path, steps=800, envs=5, rollout=20, evaluation_episodes=1)
    # Random play takes the first 200 steps, and each rollout 100 more.
    expected = [1, 1, 0.75, 0.4375, 0.125, 0]
    assert read_progress(tmp_path)["guidance"] == pytest.approx(expected)


def test_advantages_are_centred_and_divided_by_the_deviation_of_recent_rollouts():
    scaling = Scaling()
    assert scaling.advantages(np.zeros(2)).tolist() == [0, 0]
    assert scaling.advantages(np.array([1.0, 5.0])) == pytest.approx([-1, 1])
    # The variance was 4 and is 84 here. A twentieth of the way is 8.
    rare = np.sqrt(84) * np.array([-1, 1])
    assert scaling.advantages(3 + rare) == pytest.approx(rare / np.sqrt(8))
    assert np.abs(scaling.advantages(np.array([-0.01, 0.01]))).max() < 0.01


def test_the_first_returns_are_standardised_by_all_that_have_been_seen(corridor):
    scaling, network = Scaling(), Policy(Problem.of(corridor()), 4, 0).network
    returns = np.random.default_rng(0).normal([[5], [-20], [0]], 3, (3, 50))
    for batch in returns:
        targets = scaling.targets(batch, network)
    assert targets == pytest.approx((returns[-1] - returns.mean()) / returns.std(), abs=1e-6)
    assert scaling.values(targets) == pytest.approx(returns[-1], abs=1e-5)
