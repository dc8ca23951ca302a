"""Advantages, time limits and resets, against exact answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appo import Task
from appo.policy._policy import Policy
from appo.ppo._rollout import Collection
from appo.ppo._scaling import Scaling
from appo.ppo._window import Window, generalised_advantages
from appo.reward._shaping import Rates


def constant_critic(problem, value):
    policy = Policy(problem, hidden=8, seed=0)
    policy.network.weights["b3"][1, 0, 0] = value
    return policy


def play(envs, policy, length, rng, gamma):
    collection = Collection(length, Rates(gamma, 0), Scaling(), np.full(1, -1))
    return collection.run(envs, policy, rng, slice(None))


def collect(envs, policy, length, rng, gamma, gae_lambda):
    rollout = play(envs, policy, length, rng, gamma)
    return Window(1, gae_lambda, Scaling()).batch(rollout, policy, gamma)


def test_advantages_of_three_steps_worked_by_hand():
    rewards, values = np.array([[1.0], [0], [2]]), np.array([[1.0], [2], [3], [4]])
    found = generalised_advantages(rewards, values, np.zeros((3, 1), bool), 0.5, 0.5)
    # The residuals are 1, -0.5 and 1.
    assert found.ravel().tolist() == [1 - 0.125 + 0.0625, -0.5 + 0.25, 1]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 2**30), st.integers(1, 9), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_discounted_sums_of_eq_12(seed, length, gamma, lam):
    rng = np.random.default_rng(seed)
    rewards, values = rng.normal(size=(length, 3)), rng.normal(size=(length + 1, 3))
    ended = rng.random((length, 3)) < 0.3
    expected = np.zeros((length, 3))
    for start, env in np.ndindex(length, 3):
        for t in range(start, length):
            following = 0 if ended[t, env] else gamma * values[t + 1, env]
            residual = rewards[t, env] + following - values[t, env]
            expected[start, env] += (gamma * lam) ** (t - start) * residual
            if ended[t, env]:
                break
    assert generalised_advantages(rewards, values, ended, gamma, lam) == pytest.approx(expected)


@pytest.mark.parametrize(("terminates", "last"), [(False, 1 + 0.5 * 10), (True, 1)])
def test_a_time_limit_is_bootstrapped_and_a_terminal_state_is_not(tape, arena, terminates, last):
    envs = arena(tape("x > 0", [1, 1, 1], terminates, mode="repeat"))
    policy = constant_critic(envs.referee.problem, 10)
    batch = collect(envs, policy, 6, np.random.default_rng(0), gamma=0.5, gae_lambda=1)
    episode = [1 + 0.5 * (1 + 0.5 * last), 1 + 0.5 * last, last]
    assert batch.returns.tolist() == episode * 2


def test_the_bootstrap_is_from_the_last_state_and_not_from_the_next_episodes_first(tape, arena):
    envs = arena(tape("x > 9", [1, 2, 3], mode="repeat"))
    policy = constant_critic(envs.referee.problem, 0)
    policy.outputs = lambda features, image: np.stack([features] * 2)
    batch = collect(envs, policy, 3, np.random.default_rng(0), gamma=0.5, gae_lambda=0)
    assert batch.returns[-1] == 0.5 * 3


def test_the_end_of_the_tasks_own_clock_is_terminal(tape, arena):
    envs = arena(tape("[x > 9]^[0,2]", [1, 1, 1], episode_steps=3))
    policy = constant_critic(envs.referee.problem, 10)
    batch = collect(envs, policy, 3, np.random.default_rng(0), gamma=0.5, gae_lambda=1)
    assert batch.returns.tolist() == [0, 0, 0]


def test_a_window_credits_earlier_rollouts_with_what_came_of_them(tape, arena):
    envs, rng = arena(tape("[x > 0]^[0,9]", [-1] * 5 + [1] * 5)), np.random.default_rng(0)
    policy, window = constant_critic(envs.referee.problem, 8), Window(2, 1, Scaling())
    batches = [window.batch(play(envs, policy, 2, rng, 0.5), policy, 0.5) for _ in range(3)]
    assert [batch.fresh for batch in batches] == [2, 2, 2]
    # The critic's guess stands in for the end until the sixth step, and the first rollout has left.
    returns = [batch.returns.tolist() for batch in batches]
    assert returns == [[2, 4], [0.5, 1, 2, 4], [0.125, 0.25, 0.5, 1]]


def test_a_window_judges_earlier_steps_by_the_present_policy_and_critic(tape, arena):
    envs, rng = arena(tape("[x > 0]^[0,99]", [-1] * 100)), np.random.default_rng(0)
    policy, window = constant_critic(envs.referee.problem, 8), Window(2, 0, Scaling())
    policy.network.weights["w3"][:] = 0
    window.batch(play(envs, policy, 20, rng, 0.5), policy, 0.5)
    policy.network.weights["b3"][:, 0, 0] = np.log(3), 2
    batch = window.batch(play(envs, policy, 20, rng, 0.5), policy, 0.5)
    chances = np.where(batch.actions[:, 0] == 0, 0.75, 0.25)
    assert np.exp(batch.log_density) == pytest.approx(chances)
    assert batch.weights == pytest.approx(np.append(chances[:20] / 0.5, np.ones(20)))
    assert batch.advantages.tolist() == [0.5 * 2 - 2] * 40


def test_a_reset_is_never_a_row_of_the_rollout(tape, arena):
    envs = arena(tape("[x > 9]^[0,20]", [1, 2, 3], terminates=True))
    policy = constant_critic(envs.referee.problem, 0)
    rollout = play(envs, policy, 7, np.random.default_rng(0), gamma=1)
    assert rollout.played.features[:, 0, 0].tolist() == [-7, 1, 2, -7, 1, 2, -7]


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_every_row_obeys_the_cart_poles_physics_on_either_back_end(arena, backend):
    task = Task(
        "CartPole-v1", "[x > 9]^[0,14]", ("x", "v", "a", "w"), mode="repeat", episode_steps=15
    )
    with arena(task, count=4, backend=backend) as envs:
        rng, ends = np.random.default_rng(0), set()
        for _ in range(200):
            before = envs.state
            ruling = envs.step(rng.integers(2, size=(4, 1)).astype(np.float32))
            x, v = before.observation.T[:2]
            assert ruling.state.observation[:, 0] == pytest.approx(x + 0.02 * v, abs=1e-6)
            fallen = np.abs(ruling.state.observation[:, 2]) > np.radians(12)
            assert (ruling.terminated == fallen).all()
            assert (ruling.truncated == (before.steps == 14) & ~fallen).all()
            ended = ruling.terminated | ruling.truncated
            assert (np.abs(envs.state.observation[ended]) <= 0.05).all()
            ends |= set(zip(fallen[ended], before.steps[ended] == 14, strict=True))
    assert ends == {(True, False), (False, True), (True, True)}
