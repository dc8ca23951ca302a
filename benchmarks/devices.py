"""Time training on images of several sizes, on the CPU and on a GPU.

    python benchmarks/devices.py

The environment costs next to nothing. A figure is steps a second of wall time, in rollouts of
32 x 64 steps with 4 epochs of minibatches of 256, after one rollout of warm-up.
"""

import tempfile
import time

import gymnasium as gym
import numpy as np
import torch

import appo

SHAPES = ((16, 16, 1), (32, 32, 3), (72, 96, 4), (128, 128, 3))
SETTINGS = {"envs": 32, "rollout": 64, "minibatch": 256, "epochs": 4, "hidden": 64}


class Sides(gym.Env):
    """Lights one side of the picture, which the action has to name."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.pictures = np.zeros((2, *shape), np.uint8)
        self.pictures[0, :, : shape[1] // 2] = self.pictures[1, :, shape[1] // 2 :] = 255

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        return self.pictures[self.side], {}

    def step(self, action):
        right = action == self.side
        return self.reset()[0], 0.0, False, False, {"right": right}


def measure(shape, device, threads):
    task = appo.Task(
        lambda: Sides(shape), "right", info=("right",), mode="repeat", episode_steps=32
    )
    times = []
    with tempfile.TemporaryDirectory() as folder:
        summary = appo.train(
            task,
            out=folder,
            method="ppo",
            steps=6 * 2048,
            learning_rate=1e-3,
            evaluation_episodes=32,
            machine=appo.Machine(device=device, threads=threads),
            quiet=True,
            callback=lambda row: times.append(time.perf_counter()),
            **SETTINGS,
        ).summary
    return f"{2048 / np.median(np.diff(times)):,.0f} ({summary['success_rate']:.0%})"


if __name__ == "__main__":
    places = [("cpu", 1), ("cpu", torch.get_num_threads())]
    if torch.cuda.is_available():
        places.append(("cuda", 1))
        print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    print("Steps a second, and the success rate reached in five rollouts.\n")
    print("| Image |", " | ".join(f"{device}, {threads}" for device, threads in places), "|")
    print("| --- " * (len(places) + 1) + "|")
    for shape in SHAPES:
        cells = [measure(shape, *place) for place in places]
        print(f"| {' x '.join(map(str, shape))} | {' | '.join(cells)} |", flush=True)
