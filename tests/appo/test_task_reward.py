"""The task reward in its three modes, on tapes whose answers can be read off."""

import numpy as np
import pytest

import twtl

ACT = np.zeros((1, 1), np.float32)


def episode(envs):
    rewards = []
    while True:
        ruling = envs.step(ACT)
        rewards.append(ruling.reward[0])
        if ruling.episodes:
            return rewards, ruling


def test_a_task_that_runs_once_pays_and_ends_as_soon_as_it_settles(tape, arena):
    rewards, last = episode(arena(tape("[H^1 x > 0]^[0,8]", [0, 1, 0, 1, 1, 1, 1, 1, 1])))
    assert rewards == [0, 0, 0, 0, 1]
    assert last.terminated[0] and last.episodes[0].success == 1


def test_it_ends_as_soon_as_it_can_no_longer_be_met(tape, arena):
    rewards, last = episode(arena(tape("[H^2 x > 0]^[0,4]", [1, 1, 0, 1, 1, 1])))
    assert rewards == [0, 0, 0]
    assert last.terminated[0] and last.episodes[0].success == 0


def test_a_repeated_task_starts_afresh_each_time_that_it_settles(tape, arena):
    values = [1, 1, 1, 0, 0, 1, 1, 1]
    rewards, last = episode(arena(tape("[H^1 x > 0]^[0,2]", values, mode="repeat")))
    assert rewards == [0, 1, 0, 0, 0, 0, 1, 0]
    # The time limit leaves the fourth attempt undecided, so it does not count.
    assert last.truncated[0] and last.episodes[0].success == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(5))
def test_a_sliding_task_pays_eq_8_for_the_window_from_every_step(tape, arena, seed):
    formula = "[H^1 x > 0]^[0,3] * x < 0"
    values = [*np.random.default_rng(seed).choice([-1, 1, 1], 40), *[0] * 5]
    expected = (twtl.parse(formula).robustness_signal({"x": np.array(values, float)}) > 0).tolist()
    envs = arena(tape(formula, values, mode="sliding"))
    for _ in range(2):
        assert episode(envs)[0] == [0] * 4 + expected


@pytest.mark.parametrize(
    ("absorbing", "last", "paid"),
    [(None, 5, 0), ("x > 3", 5, 1), ("x > 3", 2, 0), ("x < 0", -1, 0)],
)
def test_an_early_end_fails_the_task_unless_its_last_sample_repeats(
    tape, arena, absorbing, last, paid
):
    task = tape("[H^5 x > 0]^[0,20]", [0, last], terminates=True, absorbing=absorbing)
    assert episode(arena(task))[0] == [0, paid]


def test_the_environments_reward_is_added_and_the_episode_goes_on(tape, arena):
    rewards, last = episode(arena(tape("[x > 0]^[0,2]", [0, 1, 1, 1], env_reward=0.5)))
    assert rewards == [0.5, 1.5, 0.5, 0.5]
    assert last.truncated[0]
    assert (last.episodes[0].total, last.episodes[0].env_return) == (3, 4)


def test_a_delayed_reward_comes_in_one_sum_with_nothing_to_bootstrap(tape, arena):
    task = tape("[x > 0]^[0,2]", [0, 1, 1, 1], env_reward=0.5, delay_env_reward=True)
    rewards, last = episode(arena(task))
    assert rewards == [0, 1, 0, 2]
    assert last.terminated[0]


@pytest.mark.parametrize(
    "keys",
    [{"info": ("time",)}, {"signals": lambda observation, info: {"time": info["time"]}}],
    ids=["info", "function"],
)
def test_signals_may_come_from_info_or_from_a_function(tape, arena, keys):
    assert episode(arena(tape("[time > 2.5]^[0,4]", [0] * 5, **keys)))[0] == [0, 0, 1]
