"""Sharpening, against natural gradients worked by hand."""

import numpy as np
import pytest
from gymnasium import spaces

from appo import Task
from appo.environment._problem import Problem
from appo.policy._policy import Policy
from appo.ppo._sharpening import sharpen
from appo.ppo._window import Batch


def sharpened(space, row, actions, gains, legal=(), budget=1):
    """The row of a policy that gives this one in every state, after a step at the rate 0.01."""
    task, count = Task("unused", "[x > 0]^[0,5]", observation=("x",)), len(actions)
    problem = Problem.of_env(task, spaces.Box(-1, 1, (1,)), space, 10)
    policy, inputs = Policy(problem, 8, 0), np.zeros((count, problem.width), np.float32)
    weights, biases = policy.network.last_layer(0)
    weights[:], biases[:] = 0, row
    image, offline = np.empty((count, 0, 0, 0), np.uint8), np.empty((count, 0), np.float32)
    seen = (inputs, image, np.tile(np.array(legal, bool), (count, 1)), offline)
    targets = (None, np.array(gains, float), None, np.ones(count))
    sharpen(policy, Batch(*seen, np.float32(actions)[:, None], *targets, count), 0.01, budget)
    return policy.network.outputs(inputs, image)[0, 0]


@pytest.mark.parametrize("sign", [1, -1])
def test_logits_grow_if_the_usual_action_pays_and_shrink_if_the_slip_does(sign):
    # The third action is illegal, so the chances are 3/4 and 1/4. The last number is the gate.
    row, gains = [np.log(3), 0, 5, 0.7], [sign, sign, sign, 0]
    found = sharpened(spaces.Discrete(3), row, [0, 0, 0, 1], gains, legal=[1, 1, 0])
    fisher = 3 / 16 * np.log(3) ** 2
    factor = np.exp(sign * 0.01 * np.sqrt(fisher) / (fisher + 0.02))
    assert found == pytest.approx([factor * np.log(3), 0, factor * 5, 0.7], rel=1e-5)


def test_a_gaussian_narrows_if_its_noise_costs_and_keeps_its_mean():
    # Half of the actions are at the mean, with a score of 1, and half have a score of -1.
    actions = 0.3 + np.array([0, 0, np.sqrt(2), -np.sqrt(2)]) / np.e
    found = sharpened(spaces.Box(-1, 1, (1,)), [0.3, -1, 0.7], actions, [1, 1, 0, 0])
    assert found == pytest.approx([0.3, -1 - 0.01 / 1.02, 0.7], rel=1e-5)


def test_a_policy_stays_as_it_is_where_no_action_pays_more_than_another():
    assert sharpened(spaces.Discrete(2), [1, 0, 0], [0, 0, 1], [2, 2, 2]).tolist() == [1, 0, 0]


def test_a_step_is_bounded_by_its_share_of_the_budget():
    found = sharpened(spaces.Discrete(2), [1, 0, 0], [0, 0, 1], [1, 1, 0], budget=300)
    assert found[0] == pytest.approx(np.exp(0.01 * 9 * 3 / 300), rel=1e-6)
