"""Runs of format 1 whose spaces or task are read otherwise today. Release 0.1.0 wrote them."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import appo

RUNS = Path(__file__).with_name("earlier_runs")


class Crane(gym.Env):
    """Its frames were read as numbers, and its wide actions were not scaled."""

    observation_space = gym.spaces.Box(0, 255, (1, 16, 16, 1), np.uint8)
    action_space = gym.spaces.Box(0, 2e6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(1, 16, 16, 1), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"force": action[0]}


TASKS = {"crane": appo.Task(Crane, "force < 100", info=("force",)), "lander": "lunar-lander"}


def behaviour(name):
    """The greedy actions of one episode, and the mean length of a few more."""
    agent, actions = appo.load(RUNS / name), []
    env = Crane() if name == "crane" else gym.make("LunarLander-v3")
    observation, info = env.reset(seed=0)
    for _ in range(40):
        actions.append(agent(observation, info, greedy=True))
        observation, *_, info = env.step(actions[-1])
    machine = appo.Machine(backend="gymnasium")
    found = appo.evaluate(RUNS / name, TASKS[name], episodes=2, greedy=True, machine=machine)
    return [*np.ravel(actions).tolist(), found.episode_steps, found.success_rate]


@pytest.mark.parametrize("name", TASKS)
def test_it_acts_as_it_did(name):
    expected = json.loads((RUNS / "behaviour.json").read_text())[name]
    assert behaviour(name) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", TASKS)
def test_it_is_resumed(tmp_path, name):
    out = shutil.copytree(RUNS / name, tmp_path / name)
    summary = appo.train(TASKS[name], out=out, resume=True, steps=2400, quiet=True).summary
    assert summary["steps"] == 2400
    assert (out / "progress.csv").read_text().startswith((RUNS / name / "progress.csv").read_text())
    assert appo.load(out).problem.actions == appo.load(RUNS / name).problem.actions


def test_it_plays_in_todays_layout_of_the_same_spaces(tmp_path):
    figures = appo.record_demonstrations(TASKS["crane"], tmp_path / "shown.npz", RUNS / "crane")
    assert figures["success_rate"] == 1
