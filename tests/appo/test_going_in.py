"""Environments and files as they come: names, entries to leave out, masks and other actions."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from scipy import stats

import appo
from appo.demonstrations._datasets import read_demonstrations
from appo.environment._problem import Problem
from appo.play._arena import random_actor

SMALL = {"envs": 8, "evaluation_episodes": 16, "quiet": True}


class Doors(gym.Env):
    """Some of its doors are locked, other ones at each step. Trying one of those is a crash."""

    def __init__(self, sizes=(5,), inside=False):
        self.sizes, self.inside = sizes, inside
        self.action_space = (
            spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(5, start=3)
        )
        parts = {"best": spaces.MultiBinary(1), "open": spaces.MultiBinary(sum(sizes))}
        self.observation_space = spaces.Dict(parts if inside else {"best": parts["best"]})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.seen(False)

    def step(self, action):
        chosen = np.ravel(action - self.action_space.start)
        assert all(flags[i] for flags, i in zip(self.open, chosen, strict=True)), "illegal"
        self.time += 1
        observation, info = self.seen(chosen[0] == np.flatnonzero(self.open[0])[-1])
        # As in many games, the last state has no legal action.
        return observation, 0.0, self.time == 9, False, info if self.time < 9 else {}

    def seen(self, best):
        rng, observation = self.np_random, {"best": np.int8([best])}
        self.open = tuple(np.int8(rng.permutation(size) <= size // 2) for size in self.sizes)
        if self.inside:
            return observation | {"open": np.hstack(self.open)}, {}
        return observation, {"open": self.open if self.sizes[1:] else self.open[0]}


def doors(**options):
    return appo.Task(Doors, "H^5 best", env_options=options, action_mask="open")


def last_door(observations):
    """A script that knows nothing of locks."""
    return np.full(len(observations["best"]), 7)


def last_open_door(observations, legal):
    return 7 - legal[:, ::-1].argmax(axis=1)


def test_a_mazes_keys_are_signals():
    pytest.importorskip("gymnasium_robotics")
    formula = "[norm(achieved_goal - desired_goal) < 0.45 & vx < 9]^[0,200]"
    task = appo.Task("gymnasium_robotics:PointMaze_UMaze-v3", formula, {"vx": "observation[2]"})
    problem, env = Problem.of(task), gym.make("PointMaze_UMaze-v3")
    env.reset(seed=0)
    observation = env.step(np.float32([1, 0]))[0]
    signals = problem.signals(problem.observations.batch(observation), {}, 1)
    assert signals["desired_goal"].tolist() == [observation["desired_goal"].tolist()]
    assert signals["vx"] == observation["observation"][2] > 0
    assert problem.feature_names[3:7] == (
        "desired_goal[1]",
        "observation[0]",
        "observation[1]",
        "vx",
    )
    report = appo.check(task, seconds=0.1)
    assert report.signals == {"achieved_goal": 2, "desired_goal": 2, "observation": 4, "vx": 1}
    assert "would add: success" in str(report)


def test_a_functions_signal_hides_a_key_of_the_same_name():
    def signals(observations, infos):
        return {"open": observations["open"].sum(axis=1)}

    task = replace(doors(inside=True), formula="open > 0", signals=signals)
    assert appo.check(task).plays["random"].signals["open"][:2] == (3, 3)


def test_a_few_numbers_are_named_by_index(tmp_path):
    (tmp_path / "t.toml").write_text(
        'env = "CartPole-v1"\nformula = "norm(pole) > spin"\n'
        "observation = { spin = -1, pole = [2, 0] }"
    )
    problem = Problem.of(appo.load_task(tmp_path / "t.toml"))
    signals = problem.signals(np.array([[10.0, 11, 12, 13]]), {}, 1)
    assert {name: x.tolist() for name, x in signals.items()} == {"pole": [[12, 10]], "spin": [13]}
    assert problem.feature_names[:4] == ("pole[1]", "obs1", "pole[0]", "spin")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"observation": {"x": 6}}, "the indices are 0 to 5"),
        ({"observation": {"x": []}}, "the indices are 0 to 5"),
        ({"observation": {"x": [0, 1]}}, "must lie in one array"),
        ({"observation": {"x": "opn[1]"}}, "Did you mean 'open'"),
        ({"observation": {"x": "open[5]"}}, r"open has the shape \(5,\)"),
        ({"formula": "open > 0"}, r"by an index, as in v\[0\]"),
        ({"formula": "bets"}, "Did you mean 'best'"),
        ({"leave_out": ["opened"]}, "Did you mean 'open'"),
        ({"leave_out": ["best", "open"]}, "Nothing is left"),
        ({"action_mask": "mask"}, "each step and each reset must give it"),
        ({"action_mask": "best"}, "must be 5 flags"),
        ({"env": "Pendulum-v1", "env_options": {}, "formula": "true"}, "needs discrete actions"),
    ],
)
def test_a_wrong_name_or_place_is_refused(keys, message):
    with pytest.raises(appo.AppoError, match=message):
        Problem.of(replace(doors(inside=True), **keys))


def test_stock_minigrid_trains_once_its_text_is_left_out(tmp_path):
    pytest.importorskip("minigrid")
    # The cell in front of the agent holds the goal, which is object 8.
    task = appo.Task(
        "minigrid:MiniGrid-Empty-5x5-v0", "[ahead == 8]^[0,7]", {"ahead": "image[3,5,0]"}
    )
    with pytest.raises(appo.AppoError, match=r'leave_out = \["mission"\]'):
        Problem.of(task)
    task = replace(task, leave_out=["mission"])
    assert appo.train(task, out=tmp_path, steps=6000, **SMALL).summary["success_rate"] > 0.8
    agent, env = appo.load(tmp_path), gym.make("MiniGrid-Empty-5x5-v0")
    observation, _ = env.reset(seed=0)
    while (action := agent(observation, greedy=True)) is not None and agent.verdict is None:
        observation = env.step(action)[0]
    assert tuple(env.unwrapped.front_pos) == (3, 3)


@pytest.mark.parametrize(
    "task",
    [
        replace(doors(), offline=last_door),
        replace(doors(inside=True), offline=last_open_door),
        doors(sizes=(5, 2)),
    ],
    ids=["info", "observation", "two entries"],
)
def test_a_masked_task_is_learned_with_no_illegal_action(tmp_path, task):
    summary = appo.train(task, out=tmp_path, steps=20_000, offline_steps=800, **SMALL).summary
    assert summary["success_rate"] > 0.8
    assert (appo.load(tmp_path).policy.offline is None) == (task.offline is None)
    agent, env = appo.load(tmp_path, seed=0), Doors(**task.env_options)
    observation, info = env.reset(seed=0)
    for _ in range(8):
        observation, *_, info = env.step(agent(observation, info))
    assert appo.evaluate(tmp_path, task, episodes=20, greedy=True).success_rate > 0.8


def test_taxi_takes_no_action_that_its_own_mask_forbids(tmp_path):
    taken = []

    class Counted(gym.Wrapper):
        def step(self, action):
            taken.append(self.unwrapped.action_mask(self.unwrapped.s)[action])
            return self.env.step(action)

    task = appo.Task(lambda: Counted(gym.make("Taxi-v4")), "[cell == 0]^[0,30]", ("cell",))
    assert 'Add action_mask = "action_mask"' in str(appo.check(task, seconds=0.05))
    assert np.mean(taken) < 0.7
    taken.clear()
    appo.train(replace(task, action_mask="action_mask"), out=tmp_path, steps=1024, **SMALL)
    assert len(taken) > 1024 and all(taken)
    with pytest.raises(appo.AppoError, match="needs the action_mask"):
        appo.record_demonstrations(task, tmp_path / "unmasked.npz", tmp_path)


def test_an_offline_policy_that_insists_on_an_illegal_action_does_not_get_it(tmp_path):
    class Stubborn:
        def distribution(self, state):
            return np.tile([0, *[-np.inf] * 4], (len(state.features), 1))

    task = replace(doors(), offline=Stubborn())
    run = appo.train(task, out=tmp_path, steps=1024, mixture="gate", entropy=0.01, **SMALL)
    rows = np.genfromtxt(run.folder / "progress.csv", delimiter=",", names=True)
    assert (rows["alpha"] < 1).all() and (rows["entropy"] <= np.log(3) + 1e-6).all()
    assert np.isfinite(rows["bound_gain"]).all()


def test_random_play_is_uniform_over_the_legal_actions_and_no_other_gets_through(arena):
    envs = arena(doors())
    legal = envs.state.legal
    many = envs.state._replace(features=np.zeros((3000, 1)), legal=legal.repeat(3000, axis=0))
    rows = random_actor(envs.referee.problem.actions, np.random.default_rng(0))(many)
    counts = np.bincount(rows[:, 0].astype(int), minlength=5)
    assert not counts[~legal[0]].any() and stats.chisquare(counts[legal[0]]).pvalue > 0.01
    with pytest.raises(appo.AppoError, match="the mask forbids"):
        envs.step(np.float32([[legal.argmin()]]))


def test_demonstrations_keep_their_masks_and_an_illegal_action_in_them_is_refused(tmp_path):
    path, problem = tmp_path / "shown.npz", Problem.of(doors())
    appo.record_demonstrations(doors(), path, last_open_door, episodes=3)
    shown = read_demonstrations(str(path), problem)
    assert (last_open_door(None, shown.legal) == shown.actions[:, 0] + 3).all()
    arrays = dict(np.load(path))
    arrays["actions"][7] = 3 + shown.legal[7].argmin()
    np.savez(path, **arrays)
    with pytest.raises(appo.AppoError, match="episode 1, step 1: the mask forbids"):
        read_demonstrations(str(path), problem)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_wrapper_gives_the_mask_of_the_observation_that_it_gives(mode):
    envs = appo.VectorTaskWrapper(
        gym.vector.SyncVectorEnv([Doors] * 4), doors(), autoreset_mode=mode
    )
    (_, info), ends = envs.reset(seed=0), 0
    for _ in range(30):
        *_, terminated, _, info = envs.step(3 + info["open"].argmax(axis=1))
        ends += terminated.sum()
    assert ends > 30


class Switches(gym.Env):
    """Its lamps are to be set as it shows."""

    observation_space = spaces.Dict(wanted=spaces.MultiBinary(3), wrong=spaces.Box(0, 3))
    action_space = spaces.MultiBinary(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen(0), {}

    def step(self, action):
        assert action in self.action_space and action.dtype == np.int8
        return self.seen(np.sum(action != self.wanted)), 0.0, False, False, {}

    def seen(self, wrong):
        self.wanted = self.np_random.integers(2, size=3, dtype=np.int8)
        return {"wanted": self.wanted, "wrong": np.float32([wrong])}


def test_multibinary_actions_train(tmp_path):
    task = appo.Task(Switches, "[H^2 wrong < 0.5]^[0,4]")
    assert appo.train(task, out=tmp_path, steps=20_000, **SMALL).summary["success_rate"] > 0.9


def test_an_npz_with_episode_starts_loads(tmp_path, corridor):
    """The arrays and shapes of Stable-Baselines' `generate_expert_traj`."""
    path, problem = tmp_path / "expert.npz", Problem.of(corridor())
    starts = np.array([1, 0, 0, 1, 0, 0, 0], bool)
    arrays = {
        "obs": np.float32([[0], [1], [2], [0], [1], [2], [3]]),
        "actions": np.ones((7, 1), int),
    }
    np.savez(path, **arrays, rewards=np.zeros(7), episode_returns=[0, 0], episode_starts=starts)
    shown = read_demonstrations(str(path), problem)
    assert shown.next_observations[0].ravel().tolist() == [1, 2, 1, 2, 3]
    assert shown.ends.tolist() == [0, 1, 0, 0, 1]
    for wrong, message in ((~starts, "lacks its beginning"), (np.ones((7, 2)), "side by side")):
        np.savez(path, **arrays, episode_starts=wrong)
        with pytest.raises(appo.AppoError, match=message):
            read_demonstrations(str(path), problem)


def test_the_scout_of_a_masked_task_takes_demonstrations_that_have_no_masks(tmp_path):
    task = appo.Task("Taxi-v4", "[prob < 0.5]^[0,20]", info=("prob",))
    shown = tmp_path / "shown.npz"
    appo.record_demonstrations(task, shown, lambda observation, stage, rng: 0 * stage, episodes=2)
    masked = replace(task, action_mask="action_mask", demonstrations=shown)
    np.savez(shown, **{k: v for k, v in dict(np.load(shown)).items() if "mask" not in k})
    run = appo.train(masked, out=tmp_path / "run", steps=1024, **SMALL)
    assert run.summary["steps"] == 1024 and run.summary["offline_success_rate"] == 0
