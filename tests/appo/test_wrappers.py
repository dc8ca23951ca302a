"""The wrappers, against Gymnasium's checker, each other and the trainer's own referee."""

import importlib.util
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import appo
from appo.reward._shaping import Rates, Shaping
from appo.tasks.field import Field

POLE = appo.Task("CartPole-v1", "[H^3 speed > 0.3]^[0,12]", ("x", "speed", "angle", "spin"))
SHAPED = {"gamma": 0.9, "steps": 10**6, "scales": [0.5]}


@pytest.mark.filterwarnings("ignore:.*(unwrapped version|symmetric and normalized|infinity)")
@pytest.mark.filterwarnings("error::UserWarning:gymnasium.utils.passive_env_checker")
@pytest.mark.parametrize("task", ["pendulum", "lunar-lander", "two-routes"])
@pytest.mark.parametrize("options", [{}, {"gamma": 0.99, "steps": 10_000}])
def test_it_passes_gymnasiums_checker(task, options):
    check_env(appo.make_env(task, **options), skip_render_check=True)


def test_a_spec_makes_the_same_wrapper_again():
    env = gym.make(appo.make_env(POLE, **SHAPED).spec)
    assert isinstance(env, appo.TaskWrapper)
    assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.parametrize("mode", ["once", "repeat", "sliding"])
def test_it_pays_and_shows_what_the_trainer_does(corridor, arena, mode):
    task, options = corridor(mode=mode), SHAPED | {"scales": [2, 3]}
    trainer = arena(task, shaping=Shaping(np.array([2.0, 3.0]), "mean"))
    env, paid = appo.make_env(task, **options), 0
    env.reset()
    for action in ([1] * 6 + [0] * 7) * 9:
        ruling = trainer.step(np.array([[action]]), Rates(0.9, 1))
        observation, reward, terminated, truncated, info = env.step(action)
        assert observation.tolist() == ruling.state.features[0].tolist()
        assert reward == ruling.reward[0] + ruling.shaping[0]
        assert (terminated, truncated) == (ruling.terminated[0], ruling.truncated[0])
        paid += info["task_reward"]
        if terminated or truncated:
            assert info["is_success"] == ruling.episodes[0].success
            env.reset()
    assert paid > 0


def test_without_options_it_pays_the_task_reward_alone(tape):
    env = appo.make_env(tape("[H^1 x > 0]^[0,2]", [0, 1, 1, 0]))
    env.reset()
    assert [env.step(0)[1:3] for _ in range(3)] == [(0, False), (0, False), (1, True)]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_guidance_fades_to_nothing_within_the_steps(corridor):
    env, guidance = appo.make_env(corridor(), steps=100), []
    for _ in range(25):
        env.reset()
        guidance.append(sum(env.step(1)[-1]["shaping"] for _ in range(4)))
    assert guidance[0] > 0
    assert guidance == sorted(guidance, reverse=True)
    assert guidance[-1] == 0


def test_every_copy_takes_the_same_scales():
    rewards = set()
    for _ in range(2):
        env = appo.make_env(POLE, gamma=0.9)
        env.reset(seed=1)
        rewards.add(tuple(env.step(1)[1] for _ in range(3)))
    assert len(rewards) == 1


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_wrapper_is_a_vector_of_single_ones_under_each_autoreset_mode(corridor, mode):
    task, options = corridor("[H^1 x > 1.5]^[0,4]", episode_steps=7), SHAPED
    if mode != AutoresetMode.SAME_STEP:
        task = corridor("[H^1 x > 1.5]^[0,4]", episode_steps=7, env_reward=1.0)
    theirs = SyncVectorEnv([lambda: appo.make_env(task, **options)] * 3, autoreset_mode=mode)
    ours = appo.VectorTaskWrapper(
        SyncVectorEnv([task.env] * 3), task, autoreset_mode=mode, **options
    )
    assert ours.metadata["autoreset_mode"] == mode
    assert ours.observation_space == theirs.observation_space
    assert ours.reset(seed=0)[0].tolist() == theirs.reset(seed=0)[0].tolist()
    rng, wins = np.random.default_rng(0), 0
    for _ in range(80):
        actions = rng.integers(2, size=3)
        (*found, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        for own, other in zip(found, expected, strict=True):
            assert own.tolist() == other.tolist()
        if not (ended := found[2] | found[3]).any():
            continue
        if mode == AutoresetMode.SAME_STEP:
            for env in ended.nonzero()[0]:
                assert info["final_obs"][env].tolist() == their_info["final_obs"][env].tolist()
            info, their_info = info["final_info"], their_info["final_info"]
        assert info["is_success"].tolist() == their_info["is_success"].tolist()
        wins += info["is_success"].sum()
        if mode == AutoresetMode.DISABLED:
            first = [envs.reset(options={"reset_mask": ended})[0] for envs in (ours, theirs)]
            assert first[0].tolist() == first[1].tolist()
    assert wins > 3


def test_episodes_that_the_task_ends_are_counted_by_gymnasiums_own_statistics():
    inner = gym.make_vec("CartPole-v1", 4, vectorization_mode="sync")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(appo.VectorTaskWrapper(inner, POLE))
    envs.reset(seed=0)
    ended = np.zeros(4, bool)
    for _ in range(60):
        observation, reward, terminated, truncated, _ = envs.step(np.array([0, 1, 0, 1]))
        assert (np.abs(observation[ended, :4]) <= 0.05).all() and not reward[ended].any()
        ended = terminated | truncated
    assert set(envs.return_queue) == {0, 1}
    assert max(envs.length_queue) <= 13


def test_a_vector_environment_that_would_reset_all_at_once_is_refused():
    with pytest.raises(appo.AppoError, match="vectorization_mode='sync'"):
        appo.VectorTaskWrapper(gym.make_vec("CartPole-v1", 2), POLE)


@pytest.mark.parametrize("inner_mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_workers_without_shared_memory_give_true_steps_or_are_refused(tape, inner_mode):
    task = tape("[x > 9]^[0,5]", [1, 2], terminates=True)
    with closing(
        AsyncVectorEnv([task.env], shared_memory=False, autoreset_mode=inner_mode)
    ) as inner:
        if inner_mode == AutoresetMode.NEXT_STEP:
            with pytest.raises(appo.AppoError, match="Give it autoreset_mode=DISABLED"):
                appo.VectorTaskWrapper(inner, task, autoreset_mode=AutoresetMode.SAME_STEP)
            return
        envs = appo.VectorTaskWrapper(inner, task, autoreset_mode=AutoresetMode.SAME_STEP)
        envs.reset()
        assert [envs.step(np.zeros(1, int))[0][0, 0] for _ in range(5)] == [1, -7, 1, -7, 1]


def test_a_normaliser_inside_the_wrapper_is_refused():
    def normalised():
        return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))

    plain = gym.make_vec("CartPole-v1", 2, vectorization_mode="sync")
    for wrapper, env in [
        (appo.TaskWrapper, normalised()),
        (appo.VectorTaskWrapper, SyncVectorEnv([normalised])),
        (appo.VectorTaskWrapper, gym.wrappers.vector.NormalizeObservation(plain)),
    ]:
        with pytest.raises(appo.AppoError, match="Put that wrapper outside"):
            wrapper(env, POLE)


def test_the_stable_baselines3_example_learns():
    pytest.importorskip("stable_baselines3")
    path = Path(__file__).parents[2] / "examples" / "sb3_pendulum.py"
    spec = importlib.util.spec_from_file_location("sb3_pendulum", path)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    # The pendulum takes 300,000 steps. This puck has only to push one way for long enough.
    example.TASK = appo.Task(Field, "[x > -0.55]^[0,24]", ("x", "y", "vx", "vy"))
    assert example.success_rate(example.learn(steps=4096, seed=0), episodes=20) >= 0.9
    idle = SimpleNamespace(predict=lambda seen, **_: (np.zeros((len(seen), 2)), None))
    assert example.success_rate(idle, episodes=20) < 0.2
