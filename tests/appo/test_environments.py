"""Users' environments: every kind of space and signal, and the two back ends."""

import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import appo
from appo.environment._backends import ENVPOOL_TWINS
from appo.environment._infos import batch_infos
from appo.environment._problem import Problem
from appo.environment._spaces import Actions, Observations
from appo.play._arena import random_actor
from appo.tasks.scripts import lunar_lander

FAST = {"envs": 16, "rollout": 16, "minibatch": 64, "epochs": 4, "learning_rate": 3e-3}


def picture(side, shape):
    image = np.zeros((16, 16), np.uint8)
    image[:, 8 * side : 8 * side + 8] = 255
    return np.broadcast_to(image if len(shape) == 2 else image[..., None], shape).copy()


OBSERVATIONS = {
    "box": (spaces.Box(100, 101, (2, 1)), lambda side: np.full((2, 1), 100 + side, np.float32)),
    "discrete": (spaces.Discrete(2, start=5), lambda side: 5 + side),
    "dict": (
        spaces.Dict(a=spaces.MultiDiscrete([3, 2]), b=spaces.Tuple([spaces.MultiBinary(1)])),
        lambda side: {"a": np.array([2, side]), "b": (np.zeros(1, np.int8),)},
    ),
    "image": (spaces.Box(0, 255, (16, 16, 3), np.uint8), lambda side: picture(side, (16, 16, 3))),
    "image and numbers": (
        spaces.Dict(eye=spaces.Box(0, 255, (16, 16), np.uint8), z=spaces.Box(0, 1)),
        lambda side: {"eye": picture(side, (16, 16)), "z": np.zeros(1, np.float32)},
    ),
}
ACTIONS = {
    "discrete": (spaces.Discrete(2, start=-1), lambda action: action + 1),
    "multi": (spaces.MultiDiscrete([2, 3]), lambda action: action[0] if action[1] == 2 else -1),
    "box": (spaces.Box(10, 30, (1, 1)), lambda action: int(action.item() > 20)),
}


class Echo(gym.Env):
    """Shows a side, and reports in `info` whether the action names it."""

    def __init__(self, observation, action):
        self.observation_space, self.show = OBSERVATIONS[observation]
        self.action_space, self.read = ACTIONS[action]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.show(self.side), {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = np.bool_(self.read(action) == self.side)
        return self.reset()[0], 0.0, False, False, {"right": right}


@pytest.mark.parametrize(
    ("observation", "action"),
    [
        ("box", "discrete"),
        ("discrete", "box"),
        ("dict", "multi"),
        ("image", "discrete"),
        ("image and numbers", "box"),
    ],
)
def test_each_kind_of_space_is_learned_loaded_and_wrapped(tmp_path, observation, action):
    task = appo.Task(lambda: Echo(observation, action), "H^1 right", info=("right",))
    run = appo.train(task, out=tmp_path, method="ppo", steps=6000, quiet=True, **FAST)
    # Random play wins a quarter of the time at most.
    assert run.summary["success_rate"] > 0.9

    agent, env = appo.load(run.folder), Echo(observation, action)
    wrapped = appo.make_env(task)
    for seed in range(6):
        agent.reset()
        chosen = agent(env.reset(seed=seed)[0], greedy=True)
        assert env.step(chosen)[-1]["right"]
        seen, _ = wrapped.reset(seed=seed)
        assert seen in wrapped.observation_space
        features = seen["features"] if isinstance(seen, dict) else seen
        assert features.tolist() == agent.state.features[0].tolist()
        assert len(agent.feature_names) == len(features)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((4, 24, 20, 3), (0, 3, 1, 2)),
        ((4, 3, 24, 20), (0, 1, 2, 3)),
        ((32, 24, 20, 1), (0, 3, 1, 2)),
    ],
)
def test_stacked_frames_are_an_image_with_a_channel_for_each_plane(shape, order):
    space = spaces.Box(0, 255, shape, np.uint8, seed=0)
    layout, frames = Observations.of(space), space.sample()
    planes = frames.transpose(order).reshape(-1, 24, 20)
    assert (layout.width, layout.image_shape) == (0, planes.shape)
    assert (layout.pixels(frames[None], 1)[0] == planes).all()


@pytest.mark.parametrize(("low", "high"), [(0, 2e3), (0, 2e6), (-1e12, 3e12), (1e-9, 3e-9)])
def test_actions_are_scaled_to_their_bounds_of_any_size(low, high):
    actions = Actions.of(spaces.Box(low, high)).to_env(np.array([[-1.0], [0], [1]]))
    assert actions.ravel() == pytest.approx([low, (low + high) / 2, high], rel=1e-6, abs=0)


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_actions_with_no_bounds_are_not_scaled(bound):
    assert Actions.of(spaces.Box(-bound, bound)).to_env(np.array([[0.5]])) == 0.5


@pytest.mark.parametrize("name", ["Puck", "Puck-v0", "yard/Puck", "Field"])
def test_a_module_may_give_an_id_with_no_version(tmp_path, monkeypatch, name):
    (tmp_path / "pucks.py").write_text(
        "import gymnasium\nfrom appo.tasks.field import Field\n"
        f"if {name!r} != 'Field': gymnasium.register({name!r}, Field)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert Problem.of(appo.Task(f"pucks:{name}", "true")).observations.size == 4
        with pytest.raises(appo.AppoError, match="Unknown environment 'pucks:Pock'"):
            Problem.of(appo.Task("pucks:Pock", "true"))
    finally:
        sys.modules.pop("pucks", None)
        gym.registry.pop(name, None)


def test_two_task_files_never_share_a_module_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "namesake.py").write_text(f"Field = {folder.name!r}")
        (folder / "task.toml").write_text('env = "namesake:Field"\nformula = "true"')
    appo.load_task(tmp_path / "a/task.toml")
    with pytest.raises(appo.AppoError, match=r"b/namesake.py is hidden by .*a/namesake.py"):
        appo.load_task(tmp_path / "b/task.toml")


def test_gymnasium_is_used_where_envpool_does_not_import(tmp_path, monkeypatch):
    (tmp_path / "envpool.py").write_text("raise ImportError('libEGL.so.1: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "envpool", raising=False)
    task = appo.Task("CartPole-v1", "true")
    assert "The back end is gymnasium" in appo.check(task).heading
    with pytest.raises(appo.AppoError, match="envpool can't be imported: libEGL"):
        appo.check(task, machine=appo.Machine(backend="envpool"))


def test_without_box2d_only_the_landers_are_missing(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    for name, path in appo.built_in_tasks().items():
        if name.startswith("lunar-lander"):
            with pytest.raises(appo.AppoError, match=r"needs another package.*gymnasium\[box2d\]"):
                Problem.of(appo.load_task(name))
        elif path.parent.parent.name == "appo":
            assert Problem.of(appo.load_task(name)).observations.size


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
@pytest.mark.parametrize("name", ["lunar-lander", "lunar-lander-4"])
def test_a_lander_is_at_rest_exactly_when_the_simulator_pays_for_a_landing(arena, name, backend):
    task = replace(appo.load_task(name), env_reward=1.0)
    at_rest, ends, rng = Problem.of(task).absorbing, [], np.random.default_rng(0)
    with arena(task, 8, backend=backend) as envs:
        while len(ends) < 40:
            # In a hurry, so that some crash.
            seen = envs.state.observation * np.linspace([1] * 8, [1, 2.5, 1, 1, 1, 1, 1, 1], 8)
            ruling = envs.step(lunar_lander(seen, np.ones(8), rng)[:, None])
            for env in np.flatnonzero(ruling.terminated):
                last = {key: values[env : env + 1] for key, values in ruling.signals.items()}
                ends.append((bool(at_rest.satisfied(last)), ruling.reward[env] > 0))
    assert set(ends) == {(True, True), (False, False)}


def test_signals_come_from_the_observation_the_info_and_a_function(tape, arena):
    def more(observations, infos):
        return {"sum": observations[:, 0] + infos["time"]}

    task = tape("[x + time + sum > 99]^[0,2]", [5, 6, 7], info=("time",), signals=more)
    envs = arena(task, count=2)
    envs.step(np.zeros((2, 1)))
    signals = envs.step(np.zeros((2, 1))).signals
    assert {name: values.tolist() for name, values in signals.items()} == {
        "x": [6, 6],
        "time": [2, 2],
        "sum": [8, 8],
    }


def test_a_signals_function_for_one_observation_is_refused_before_training(tape, tmp_path):
    task = tape("y > 0", [1], signals=lambda observation, info: {"y": observation[0]})
    with pytest.raises(appo.AppoError, match="one number for each of 2 environments"):
        appo.train(task, out=tmp_path / "run")


def test_one_environments_whole_number_does_not_round_the_others():
    batch = batch_infos([{"gap": 0, "deep": {"a": 1}}, {"gap": 0.7, "note": "hit"}])
    assert batch["gap"].tolist() == [0, 0.7]
    assert batch["deep"]["a"].tolist() == [1, 0]
    assert batch["_note"].tolist() == [False, True]


def test_a_factory_that_gives_one_object_again_and_again_is_refused(arena):
    env = Echo("box", "discrete")
    with pytest.raises(appo.AppoError, match="same object twice"):
        arena(appo.Task(lambda: env, "right", info=("right",)), count=2)


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_seeds_repeat_and_no_two_environments_share_one(arena, backend):
    def starts(seed):
        with arena(appo.load_task("cart-pole"), 8, backend=backend, seed=seed) as envs:
            return [tuple(row) for row in envs.state.observation.tolist()]

    assert starts(0) == starts(0)
    assert len({*starts(0), *starts(1)}) == 16


@pytest.mark.parametrize("name", ENVPOOL_TWINS)
def test_envpools_twin_has_gymnasiums_observations_and_rewards(arena, name):
    """Eight random steps. benchmarks/backends.py compares whole episodes of trained policies."""
    task, sides = appo.Task(name, "[false]^[0,7]", mode="repeat", episode_steps=8), []
    for backend in ("gymnasium", "envpool"):
        with arena(task, 4, backend=backend) as envs:
            actor = random_actor(envs.referee.problem.actions, np.random.default_rng(0))
            sides.append(
                [
                    [*ruling.state.observation[episode.env], episode.env_return]
                    for ruling, _ in envs.watch(actor, 64)
                    for episode in ruling.episodes
                ]
            )
    ours, theirs = np.array(sides)
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / 64)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 4 * error + 1e-6).all()
    assert ours.std(axis=0) == pytest.approx(theirs.std(axis=0), rel=0.6, abs=0.01)


@pytest.mark.parametrize(("ours", "other"), [("envpool", "gymnasium"), ("gymnasium", "envpool")])
def test_a_policy_trained_on_one_back_end_scores_the_same_on_the_other(tmp_path, ours, other):
    task = appo.Task("CartPole-v1", "H^60 abs(angle) < 0.1", ("x", "speed", "angle", "spin"))
    machine = appo.Machine(backend=ours)
    options = {"method": "shaping", "steps": 8000, "evaluation_episodes": 400, **FAST}
    home = appo.train(task, out=tmp_path, machine=machine, quiet=True, **options).summary
    away = appo.evaluate(tmp_path, episodes=400, machine=appo.Machine(backend=other))
    # Random play lasts 14 steps.
    assert home["episode_steps"] > 30
    assert away.success_rate == pytest.approx(home["success_rate"], abs=0.11)
    assert away.episode_steps == pytest.approx(home["episode_steps"], abs=4)
