"""Measure the table of docs/scaling.md: images, many environments, and a smooth robustness.

    uv run --group benchmarks python benchmarks/devices.py

On a GPU a figure is wall time. With none, the same runs small, in CPU time on one thread.
A learner's figure is steps a second in the median iteration, after one of warm-up.
The earlier appo, whose dense layers and update were always on the CPU, is taken from git.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import bare_ppo
import gradients
import gymnasium as gym
import numpy as np
import torch
import tyro
from simulator import FORMULAS, PLACES, Pucks, clock

import appo

EARLIER = "5a06335"
SOCCER = (72, 96, 4)


class Sides(gym.Env):
    """Lights one side of the picture, which the action has to name. It costs next to nothing."""

    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(0, 255, SOCCER, "u1")

    def __init__(self):
        self.pictures, half = np.zeros((2, *SOCCER), np.uint8), SOCCER[1] // 2
        self.pictures[0, :, :half] = self.pictures[1, :, half:] = 255

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        return self.pictures[self.side], {}

    def step(self, action):
        right = action == self.side
        return self.reset()[0], float(right), False, False, {"right": right}


class Puck(gym.Env):
    """The spaces of one puck, for appo to check the task against."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (4,)), gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


class PuckBackend:
    """The bare PPO's simulator, on the same device. What it gives is copied to the host."""

    def __init__(self, count, seed, threads, limit, device):
        self.pucks, self.moved = Pucks(count, device), partial(torch.as_tensor, device=device)

    def reset(self, mask):
        self.pucks.reset(self.moved(mask))
        return self.pucks.state.cpu().numpy().copy()

    def step(self, actions):
        pucks = self.pucks
        reward = pucks.step(self.moved(actions))
        given = (pucks.state, reward, pucks.episode_length_buf >= pucks.max_episode_length)
        state, reward, late = (x.cpu().numpy().copy() for x in given)
        return appo.Step(state, reward, np.zeros_like(late), late, {})

    def close(self):
        pass


def rate(times, sizes):
    return sizes["envs"] * sizes["rollout"] / np.median(np.diff(times))


def trained(task, method, device, rounds, sizes):
    """Both tasks have an `env_reward`, so that every rollout is followed by a whole update."""
    times, threads = [], 1 if device.startswith("cpu") else None
    with tempfile.TemporaryDirectory() as folder:
        appo.train(
            task,
            out=folder,
            method=method,
            steps=2048 + rounds * sizes["envs"] * sizes["rollout"],
            learning_rate=3e-4,
            evaluation_episodes=1,
            machine=appo.Machine(device=device, threads=threads),
            quiet=True,
            callback=lambda row: times.append(clock(device)),
            **sizes,
        )
    return rate(times, sizes)


def images(device, rounds):
    keys = {"info": ("right",), "mode": "repeat", "episode_steps": 32, "env_reward": 1.0}
    sizes = {"envs": 32, "rollout": 64, "minibatch": 256, "epochs": 4, "hidden": 64}
    return trained(appo.Task(Sides, "right", **keys), "ppo", device, rounds, sizes)


def earlier_images(device, rounds):
    """`images`, in a process that imports the earlier packages."""
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", EARLIER, "packages"], cwd=here.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        path = os.pathsep.join(f"{folder}/packages/{name}/src" for name in ("twtl", "appo"))
        program = [sys.executable, "-c", f"import devices; print(devices.images{device, rounds})"]
        return float(
            subprocess.check_output(program, cwd=here, env=os.environ | {"PYTHONPATH": path})
        )


def many_environments(device, rounds, envs):
    sizes = {"envs": envs, "rollout": 24, "minibatch": 6 * envs, "epochs": 5, "hidden": 256}
    task = appo.Task(
        Puck,
        FORMULAS["Three stages"],
        {"place": (0, 1), "speed": (2, 3)},
        PLACES,
        env_reward=1.0,
        episode_steps=Pucks.max_episode_length,
        batched_env=partial(PuckBackend, device=device),
    )
    times = [clock(device) for _ in islice(bare_ppo.iterations(device, **sizes), rounds)]
    return trained(task, "shaping", device, rounds, sizes), rate(times, sizes)


def main(device: str = "cuda" if torch.cuda.is_available() else "cpu"):
    """Print the table.

    Args:
        device: Where to measure. With cpu:0, the code for a GPU runs on the CPU.
    """
    small = device.startswith("cpu")
    rounds, envs, samples = (4, 256, 256) if small else (12, 4096, 1024)
    if small:
        torch.set_num_threads(1)
    print(torch.cuda.get_device_name(device) if "cuda" in device else device, torch.__version__)
    gradients.header("Work", "Now", "Against", "Ratio")

    def row(work, now, other, theirs):
        gradients.row(work, f"{now:,.0f}", f"{other}: {theirs:,.0f}", f"{now / theirs:.2f}x")

    now, before = images(device, rounds), earlier_images(device, rounds)
    row("Images of 72 x 96 x 4", now, "The earlier appo", before)
    now, bare = many_environments(device, rounds, envs)
    row(f"{envs:,} environments, width 256", now, "A bare PPO", bare)
    peer, _, own = gradients.contest(samples, device)
    cells = (gradients.cell(*own), f"stlcg++: {gradients.cell(*peer)}")
    ratio = f"{peer[0] / own[0]:.1f}x, in {own[1] / peer[1]:.1%} of the memory"
    gradients.row(f"Smooth robustness at {samples:,} samples", *cells, ratio)


if __name__ == "__main__":
    tyro.cli(main)
