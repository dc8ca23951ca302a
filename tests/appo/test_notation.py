"""`then`, `while`, `always`, `prev`, vectors and words, through each of appo's doors."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import appo
import twtl
from appo._machine import Machine
from appo.demonstrations._demonstrations import random_play
from appo.environment._problem import Problem
from appo.reports._waiting import waiting

SMALL = {"envs": 8, "evaluation_episodes": 40, "quiet": True}
ENDLESS = [
    "always x > -1.5",
    "always (x > 0 -> [x < 0]^[0,2])",
    "[H^1 x > 0]^[0,4] & always x >= prev(x) - 2",
    "always ([x > 0]^[0,2] then [x < 0]^[0,2])",
]


class Script(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-9, 9, (1,))

    def __init__(self, values=()):
        self.values = values

    def reset(self, *, seed=None, options=None):
        self.left = iter(self.values)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.float32([next(self.left)]), 0.0, False, False, {}


class Cart(gym.Env):
    """Is pushed along a line, with a vector in its observation, and a list and a word in `info`."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(
        place=gym.spaces.Box(-30, 30, (2,)), goal=gym.spaces.Box(-30, 30, (2,))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return self.seen(), {}

    def step(self, action):
        self.x += 2 * int(action) - 1
        info = {"gear": ("reverse", "on")[int(action)], "wheels": [self.x, -self.x], "odo": 1}
        return self.seen(), 0.0, False, False, info

    def seen(self):
        return {"place": np.float32([self.x, 0]), "goal": np.float32([3, 0])}


CART = appo.Task(
    Cart,
    '([there]^[0,8] then [gear == "reverse" & wheels[0] < prev(wheels[0])]^[0,2]) while safe',
    predicates={"there": "norm(place - goal) < 0.5", "safe": "place[0] > -2.5"},
    info=("gear", "wheels"),
    episode_steps=20,
)


def there_and_back(observations, stage):
    return stage == 0


def lived(env):
    env.reset(seed=0)
    steps = [env.step(0)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(0))
    return [step[1] for step in steps], *steps[-1][2:4]


def test_then_picks_the_reading_of_every_formula_of_the_task(tape):
    task = tape("[x > 0]^[0,2] then [x < 0]^[0,2]", [1, -1, 0, 0, 0, 0])
    assert lived(appo.make_env(task)) == ([0, 1], True, False)
    assert task.parse("[a]^[0,2] * b", "forecast").semantics == "eager"
    with pytest.raises(appo.AppoError, match="`then` means the 'eager' reading"):
        appo.make_env(replace(task, semantics="window"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(ENDLESS), st.lists(st.sampled_from([-2, -1, 1, 1]), min_size=8, max_size=8))
def test_an_endless_task_has_the_verdict_of_its_whole_trace(formula, values):
    task = appo.Task(Script, formula, ("x",), env_options={"values": values}, episode_steps=8)
    rewards, terminated, truncated = lived(appo.make_env(task))
    satisfied = twtl.parse(formula).satisfied({"x": np.array(values, float)})
    assert (sum(rewards), terminated, truncated) == (satisfied, True, False)
    assert len(rewards) == 8 or not satisfied


@pytest.mark.parametrize(
    ("values", "keys", "outcome"),
    [
        ([1, 1], {"terminates": True}, ([0, 0], True, False)),
        ([1, 1], {}, ([0, 0], False, True)),
        ([1, 1], {"terminates": True, "absorbing": "true"}, ([0, 1], True, False)),
        ([1, -1], {"terminates": True, "absorbing": "true"}, ([0, 0], True, False)),
        ([1, 1, 1, -1], {"terminates": True, "absorbing": "true"}, ([0, 0, 0, 1], True, False)),
        ([2, 1, 1], {"terminates": True, "absorbing": "x == prev(x)"}, ([0, 0, 1], True, False)),
        ([1, 1, 2], {"terminates": True, "absorbing": "x == prev(x)"}, ([0, 0, 0], True, False)),
        ([-1, -1, -1, 1, 1], {"env_reward": 2}, ([2, 2, 2, 2], True, False)),
    ],
)
def test_how_an_endless_task_ends(tape, values, keys, outcome):
    env = appo.make_env(tape("always [x > 0]^[0,2]", values, episode_steps=4, **keys))
    assert lived(env) == lived(env) == outcome


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("always x > 0", {"mode": "repeat"}, "no second attempt"),
        ("always x > 0", {"episode_steps": None}, "Set episode_steps"),
        ("x > 0", {"absorbing": "always x > 0"}, "about one sample"),
        ('x == "low"', {}, "must be a word"),
    ],
)
def test_what_has_no_meaning_is_refused(tape, formula, keys, message):
    with pytest.raises(appo.AppoError, match=message):
        Problem.of(tape(formula, [1], **keys))


@pytest.mark.parametrize("mode", ["repeat", "sliding"])
def test_prev_sees_the_sample_before_an_attempt_and_not_the_episode_before(tape, mode):
    env = appo.make_env(tape("x > prev(x)", [2, 3, 3, 4, 1], mode=mode, episode_steps=5))
    for _ in range(2):
        env.reset()
        assert [env.step(0)[1] for _ in range(5)] == [0, 1, 0, 1, 0]


def test_prev_looks_back_within_an_episode_in_the_scales_and_the_check(tape):
    task = tape("H^2 rising", [1, 2, 4], predicates={"rising": "x >= prev(x)"})
    _, scales = random_play(Problem.of(task), 2, 12, np.random.default_rng(0), Machine())
    assert scales == pytest.approx([np.sqrt(5 / 3)])
    found = appo.check(task).plays["random"].predicates
    assert found == {"rising": (0, 2, 1), "x >= prev(x)": (0, 2, 1)}


def test_a_sliding_task_reads_vectors_and_words():
    task = replace(CART, formula='H^1 (wheels[1] > 1 & gear == "reverse")', mode="sliding")
    assert lived(appo.make_env(task))[0] == [0, 0, *[1] * 18]


def test_the_check_lists_the_signals_and_gives_entries_and_words():
    report = appo.check(CART)
    assert report.signals == {"goal": 2, "place": 2, "gear": 0, "wheels": 2}
    assert "would add: odo." in str(report)
    assert report.plays["random"].signals["goal[0]"][:2] == (3, 3)
    assert report.plays["random"].words == {"gear": ["on", "reverse"]}
    assert report.waiting is None


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("[up]^[0,5]*[2 * x < 1]^[0,5]", "[up]^[0,5] then [2 * x < 1]^[0,5]"),
        ("[both]^[0,20]", "[[up]^[0,5] then up]^[0,20]"),
        ("[up]^[0,5] while x < 9", 'semantics = "eager".'),
        ("always (up -> ([up]^[0,5] * up))", "always (up -> ([up]^[0,5] then up))"),
        ("H^2 up * [up]^[0,5]", None),
        ("![up]^[0,5] * up", None),
        ("[H^5 up]^[0,5] while up", None),
        ("[x * x > 1]^[0,5] & [x * 2 > 1]^[0,5]", None),
        ("([up]^[0,5] then up) while up", None),
    ],
)
def test_the_check_says_when_a_task_forces_waiting(tape, formula, remedy):
    named = {"up": "x > 1", "both": "[up]^[0,5] * up"}
    note = waiting(Problem.of(tape(formula, [1], predicates=named)))
    assert note is None if remedy is None else note.endswith(remedy)


@pytest.mark.parametrize("potential", ["mean", "printed"])
def test_demonstrations_predictors_and_agents_take_vectors_words_and_prev(tmp_path, potential):
    shown = tmp_path / "shown.npz"
    assert appo.record_demonstrations(CART, shown, there_and_back, episodes=4)["success_rate"] == 1
    task = replace(CART, demonstrations=shown)
    options = {"out": tmp_path / "run", "predictor": "lstm", "potential": potential} | SMALL
    appo.train(task, steps=512, **options)
    assert appo.train(task, steps=768, resume=True, **options).summary["offline_success_rate"] == 1
    agent, env = appo.load(tmp_path / "run"), Cart()
    observation, info = env.reset()
    while agent.verdict is None:
        observation, *_, info = env.step(agent(observation, info, greedy=True))
    assert agent.verdict is True


def test_the_potential_of_an_endless_task_follows_the_whole_episode(tape):
    values = [1, 1, 3, 2, 1]
    env = appo.make_env(tape("always x > 0", values, episode_steps=5), gamma=1, scales=[4])
    words = np.array([np.pad(values[: t + 1], (0, 4 - t), "edge") for t in range(4)], float)
    expected = 0.1 * twtl.parse("always x > 0").mean_robustness({"x": words}, 4)
    assert np.cumsum(lived(env)[0]) == pytest.approx([*expected, 1], abs=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "([x > 3.5]^[0,6] then [x < 1.5]^[0,4] then [x > 3.5]^[0,4]) while x > 0.5",
        "always ([x > 2.5]^[0,5] & [x < 1.5]^[0,5])",
    ],
)
def test_a_tiny_task_is_learned(corridor, tmp_path, formula):
    task = corridor(formula, episode_steps=24)
    assert appo.check(task).plays["random"].evaluation.success_rate < 0.1
    assert appo.train(task, out=tmp_path, steps=16_000, **SMALL).summary["success_rate"] > 0.9
