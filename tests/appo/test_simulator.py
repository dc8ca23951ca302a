"""A task in a simulator of tensors, against the wrapper round the same world in Gymnasium."""

from dataclasses import replace
from itertools import permutations

import gymnasium as gym
import numpy as np
import pytest
import torch

import appo

COUNT, LIMIT, EDGE = 6, 14, 3
SHAPED = {"gamma": 0.9, "steps": 1000, "scales": [2.0, 1.5]}
THERE_AND_BACK = "[H^1 x > 0.5]^[0,5] * [x < -0.5]^[0,6]"


class Walker(gym.Env):
    """One walk, which crashes at the edge."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1)

    def reset(self, *, seed=None, options=None):
        self.x = np.zeros(1, np.float32)
        return self.x, {}

    def step(self, action):
        self.x = self.x + action
        return self.x, 0.0, bool(abs(self.x[0]) >= EDGE), False, {}


class Walkers:
    """Many, in tensors that are overwritten, with the counters of Isaac Lab and mjlab."""

    num_envs, device, step_dt, max_episode_length = COUNT, "cpu", 0.02, LIMIT

    def __init__(self, task, signals=lambda env: {"x": env.x, "unread": object()}, **options):
        self.x, self.common_step_counter = torch.zeros(COUNT), 0
        self.episode_length_buf = torch.zeros(COUNT, dtype=torch.long)
        options = {"crashed": lambda env: env.x.abs() >= EDGE} | options
        self.task = appo.SimulatorTask(self, task, signals, **options)

    def move(self, actions=1.0):
        self.x += actions
        self.episode_length_buf += 1
        self.common_step_counter += 1

    def reset(self, env_ids=None):
        places = slice(None) if env_ids is None else env_ids
        self.x[places] = self.episode_length_buf[places] = 0
        self.task.reset(env_ids)
        return self


def walk(formula=THERE_AND_BACK, **keys):
    return appo.Task(Walker, formula, ("x",), **{"episode_steps": LIMIT} | keys)


def play_both(task, options, order):
    """Checks 250 random steps, and gives how many ended in success, in failure and on time."""
    simulator, rng, ends = Walkers(task, **options), np.random.default_rng(0), np.zeros(3)
    envs = gym.vector.SyncVectorEnv([Walker] * COUNT)
    envs = appo.VectorTaskWrapper(envs, task, autoreset_mode="SameStep", **options)
    own, first = simulator.task, envs.reset()[0][:, 1:]
    assert own.progress().shape == first.shape == (COUNT, len(own.feature_names))
    assert simulator.reset().task.progress().tolist() == first.tolist()
    for _ in range(250):
        actions = rng.uniform(-1, 1, (COUNT, 1)).astype(np.float32)
        observation, reward, terminated, truncated, info = envs.step(actions)
        ended, last = terminated | truncated, observation.copy()
        for index in np.flatnonzero(ended):
            last[index] = info["final_obs"][index]
        info = {"is_success": np.zeros(COUNT)} | info.get("final_info", info)
        expected = {"reward": reward, "terminated": terminated, "progress": last[:, 1:]}
        expected |= {"truncated": truncated, "reward_rate": reward / simulator.step_dt}

        simulator.move(torch.from_numpy(actions[:, 0]))
        for name in (*order, *expected):
            found = getattr(own, name)()
            assert found.dtype == (torch.bool if name.endswith("ated") else torch.float32)
            np.testing.assert_allclose(found, expected[name], atol=1e-6, rtol=1e-6, err_msg=name)
            found.zero_()
        simulator.reset(torch.from_numpy(ended).nonzero().squeeze(-1).int())
        assert own.progress().tolist() == observation[:, 1:].tolist()
        assert own.terminated().tolist() == terminated.tolist()
        np.testing.assert_allclose(own.reward(), reward, atol=1e-6)
        for name, values in own.info().items():
            np.testing.assert_allclose(values, info[name], atol=1e-6, err_msg=name)
        won = info["is_success"] > 0
        ends += won.sum(), (ended & ~won).sum(), truncated.sum()
    return ends


@pytest.mark.parametrize("order", list(permutations(["terminated", "reward", "progress"])))
def test_it_gives_what_the_wrapper_does_whichever_is_asked_first(order):
    won, lost, _ = play_both(walk(), SHAPED, order)
    assert won > 3 and lost > 3


@pytest.mark.parametrize("options", [{}, SHAPED], ids=["plain", "shaped"])
@pytest.mark.parametrize(
    "task",
    [
        walk("[x > 0.5]^[0,3] then [x < prev(x)]^[0,2]", mode="repeat", episode_steps=9),
        walk("[x > 0.5 & x < 2]^[0,2]", mode="sliding"),
        walk("always (x > 1 -> [x < 0.8]^[0,3])"),
        walk("[H^6 (x > 1 & x < 9)]^[0,12]", absorbing="x > prev(x)"),
    ],
    ids=["repeated", "sliding", "endless", "absorbing"],
)
def test_every_kind_of_task_gives_what_the_wrapper_does(task, options):
    won, lost, on_time = play_both(task, options, ())
    assert won and lost and bool(on_time) == (task.mode != "once")


def test_a_success_is_paid_once_and_in_full_by_a_manager_that_multiplies_by_dt():
    simulator, total = Walkers(walk("[x > 1.5]^[0,5]"), crashed=None).reset(), 0
    for step in range(1, 9):
        simulator.move()
        assert simulator.task.terminated().tolist() == [step == 2] * COUNT
        total += simulator.task.reward_rate() * simulator.step_dt
    assert total.tolist() == pytest.approx([1] * COUNT)


@pytest.mark.parametrize(
    ("env_ids", "expected"),
    [
        (None, range(COUNT)),
        (slice(None), range(COUNT)),
        (slice(1, 3), [1, 2]),
        ([4, 1], [1, 4]),
        ((0, 2), [0, 2]),
        (range(2), [0, 1]),
        ([], []),
        (np.array([3]), [3]),
        (torch.tensor([5, 0]), [0, 5]),
        (torch.tensor([], dtype=torch.int32), []),
        (torch.arange(COUNT) == 2, [2]),
    ],
    ids=str,
)
def test_a_reset_takes_every_form_of_env_ids_and_loses_no_step_of_the_others(env_ids, expected):
    simulator = Walkers(walk()).reset()
    first = simulator.task.progress()
    simulator.move()
    simulator.task.reset(env_ids)
    fresh = (simulator.task.progress() == first).all(dim=1)
    assert fresh.nonzero().flatten().tolist() == list(expected)


def test_an_episode_length_that_a_learner_has_set_cuts_short_and_moves_no_deadline():
    simulator, plain = (Walkers(walk("always x < 9")).reset() for _ in range(2))
    simulator.episode_length_buf = torch.tensor([0, LIMIT - 1, 1, 5, LIMIT - 1, 0])
    for env in (simulator, plain):
        env.move()
    assert simulator.task.truncated().tolist() == [False, True, False, False, True, False]
    assert not simulator.task.terminated().any() and not simulator.task.reward().any()
    assert torch.equal(simulator.task.progress(), plain.task.progress())


@pytest.mark.parametrize("observed", [False, True])
def test_a_counter_from_a_checkpoint_is_no_step(observed):
    simulator = Walkers(walk("H^1 x > 0.5")).reset()
    simulator.common_step_counter = 48_000
    if observed:
        simulator.task.progress()
    for reward in (0, 1):
        simulator.move()
        assert simulator.task.reward().tolist() == [reward] * COUNT


def test_a_step_that_was_missed_is_refused_until_all_are_reset():
    simulator = Walkers(walk()).reset()
    simulator.move(0.1)
    first = simulator.task.progress()
    simulator.move(0.1)
    simulator.move(0.1)
    for ask in (simulator.task.reward, simulator.task.progress, lambda: simulator.reset([0])):
        with pytest.raises(appo.AppoError, match="went from 1 to 3"):
            ask()
    simulator.reset().move(0.1)
    assert torch.equal(simulator.task.progress(), first)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64, torch.int32])
def test_signals_may_be_vectors_flags_and_of_any_type(dtype):
    def signals(env):
        tip = torch.stack([3 * env.x, 4 * env.x], dim=1).requires_grad_()
        return {"tip": tip.to(dtype), "odd": torch.arange(COUNT)[:, None] % 2 == 1}

    simulator = Walkers(walk("odd & norm(tip) > 4.9 & tip[0] < 3.1"), signals).reset()
    simulator.move()
    assert simulator.task.reward().tolist() == [0, 1] * (COUNT // 2)


def test_all_tensors_are_on_the_simulators_device():
    simulator = Walkers(walk()).reset()
    simulator.device, task = "meta", simulator.task
    simulator.move()
    asked = (task.reward, task.reward_rate, task.terminated, task.truncated, task.progress)
    assert all(x.is_meta for x in (*(ask() for ask in asked), *task.info().values()))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (walk(), {"steps": 100}, r"needs scales: a typical margin for x > 0.5, x < -0.5"),
        (walk(env_reward=1.0), {}, "leave env_reward out"),
        (walk(predictor="some:where"), SHAPED, "predictor reads observations"),
        (walk("[x > 0]^[0,20]"), {}, "can't settle within an episode"),
        (walk(), {"signals": lambda env: env.x}, "signals gave Tensor, and not tensors by name"),
        (walk(), {"signals": lambda env: {"X": env.x}}, "unknown signal 'x'. Did you mean 'X'"),
        (walk(), {"signals": lambda env: {"x": env.x[1:]}}, "one number for each of 6"),
        (walk(), {"signals": lambda env: {"x": env.x * torch.nan}}, "NaN"),
        (walk(), {"crashed": lambda env: env.x.any()}, "crashed must be one number for each"),
    ],
)
def test_what_would_be_wrong_is_refused(task, options, message):
    with pytest.raises(appo.AppoError, match=message):
        simulator = Walkers(task, **options).reset()
        simulator.move()
        simulator.task.reward()


def test_a_wrong_simulator_wrong_ids_and_a_forgotten_reset_are_refused():
    with pytest.raises(appo.AppoError, match="The simulator has no num_envs"):
        appo.SimulatorTask(Walker(), walk(), dict)
    simulator = Walkers(replace(walk(), env="a name that is never looked up"))
    for env_ids in ([COUNT], [0.5], "all"):
        with pytest.raises(appo.AppoError, match="env_ids must be some of 6 indices"):
            simulator.task.reset(env_ids)
    simulator.move()
    with pytest.raises(appo.AppoError, match="Pass its resets to `reset`"):
        simulator.task.terminated()
