"""A trained policy where there is no torch, and an exported one where there is no appo."""

import json
import pickle
import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import appo

TINY = {"steps": 256, "envs": 4, "hidden": 8, "evaluation_episodes": 1, "quiet": True}


class Noise(gym.Env):
    """Every kind of entry, at random."""

    action_space = spaces.MultiDiscrete([3, 4], start=[1, -2])

    def __init__(self):
        arm = spaces.Dict(tip=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(3, start=1))
        self.observation_space = spaces.Dict(arm=arm, note=spaces.Text(3), x=spaces.Box(-1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.step(None)[::4]

    def step(self, action):
        rng = self.np_random
        mask = tuple(np.int8(rng.permutation(n) < 2) for n in (3, 4))
        info = {"mask": mask, "gear": str(rng.choice(["low", "high"]))}
        return self.observation_space.sample(), 0.0, False, False, info


def noise(formula, **keys):
    named = {"near": "norm(`arm.tip`) < 0.9 & x > -0.8"}
    common = {"info": ["gear"], "leave_out": ["note"], "action_mask": "mask", "episode_steps": 30}
    return appo.Task(Noise, formula, predicates=named, **common, **keys)


def any_action(observations):
    return np.tile([1, 0], (len(observations["x"]), 1))


def python(program, folder):
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def test_loading_acting_and_evaluating_import_no_torch(tmp_path):
    appo.train("cart-pole", out=tmp_path, mixture="gate", **TINY)
    program = """
import sys, numpy, appo
from appo.commands._evaluate import main
assert appo.load(".")(numpy.zeros(4)) in (0, 1)
main([".", "--episodes", "2"])
assert "torch" not in sys.modules
"""
    python(program, tmp_path)


@pytest.mark.parametrize(
    "task",
    [
        noise('near & ([H^1 gear == "low"]^[0,3] then `arm.tool` > 1)', mode="repeat"),
        noise("always (x > prev(x) -> [near]^[0,9])", offline=any_action),
    ],
    ids=["repeated", "endless"],
)
def test_the_manuals_pilot_acts_as_the_agent_does_from_the_file_alone(task, tmp_path, request):
    pytest.importorskip("onnxruntime")
    manual = (request.config.rootpath / "docs/runs.md").read_text()
    (tmp_path / "pilot.py").write_text(re.search(r'title="pilot.py"\n(.*?)```', manual, re.S)[1])
    appo.train(task, out=tmp_path / "run", screen=False, **TINY)
    agent, env, rng = appo.load(tmp_path / "run"), Noise(), np.random.default_rng(0)
    # Weights by which every feature sways the action.
    for array in agent.policy.network.weights.values():
        array[:] = 0.5 * rng.standard_normal(array.shape)
    agent.export(tmp_path / "policy.onnx")
    episodes = []
    for seed in range(4):
        agent.reset()
        seen = [env.reset(seed=seed), *(env.step(None)[::4] for _ in range(29))]
        episodes.append([(*step, agent(*step, greedy=True).tolist()) for step in seen])
    for _, info, action in episodes[0]:
        assert info["mask"][0][action[0] - 1] and info["mask"][1][action[1] + 2]
    (tmp_path / "episodes").write_bytes(pickle.dumps(episodes))
    program = f"""
import pickle, sys
sys.modules.update(appo=None, torch=None, gymnasium=None)
from pilot import Pilot
pilot = Pilot("policy.onnx")
assert pilot.card["features"] == {list(agent.feature_names)!r}
for episode in pickle.load(open("episodes", "rb")):
    pilot.reset()
    assert [pilot(*step[:2]).tolist() for step in episode] == [step[2] for step in episode]
"""
    python(program, tmp_path)


class Picture(gym.Env):
    observation_space, action_space = spaces.Box(0, 255, (16, 16), np.uint8), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {"mask": [1, 1, 1], "lit": True}

    def step(self, action):
        observation, info = self.reset()
        return observation, 0.0, False, False, info


def test_a_pt2_file_has_the_card_and_takes_an_image_and_a_mask(tmp_path):
    task = appo.Task(Picture, "H^2 lit", info=["lit"], action_mask="mask")
    appo.train(task, out=tmp_path / "run", **TINY)
    agent, extra = appo.load(tmp_path / "run"), {"appo": ""}
    agent.export(tmp_path / "policy.pt2")
    graph = torch.export.load(tmp_path / "policy.pt2", extra_files=extra).module()
    card = json.loads(extra["appo"])
    assert (card["formula"], card["signals"]) == ("H^2 lit", {"lit": None})
    features, image = torch.zeros(3, len(card["features"])), torch.zeros(3, 1, 16, 16).byte()
    assert graph(features, image, torch.eye(3).bool()).tolist() == [0, 1, 2]
