"""The fourteen tasks of examples/outside, and the rivals that a user could pick instead.

    python benchmarks/outside.py {defaults,distance,guided} [TASK ...] [--workers N]

`defaults` is appo with no settings. `distance` is Stable-Baselines3's PPO on a first-try distance
reward. `guided` is cloning and fine-tuning with appo's guidance, on the built-in tasks. A run stops
once it is solved. A study that was interrupted goes on where it stopped, from runs/outside.

baselines.csv holds each seed's result from these studies with the learner of 0.1.0, so that a later
learner has rivals that do not move. An empty `solved_steps` is a run that was never solved.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
from learning import HELD_ASIDE, SEEDS, TUNED_ON, built_in, table_head, table_row

import appo
from appo.comparison._statistics import interquartile_mean

FOLDER = Path(__file__).parents[1] / "examples" / "outside"
OUT = Path("runs/outside")
TASKS = sorted(path.stem for path in FOLDER.glob("*.toml"))
EPISODES = 100
"""The episodes that say whether a run is solved, and those of its final evaluation."""

CORNERS = [(-1.8, 0.9), (1.8, -0.9), (1.8, 0.9), (-1.8, -0.9)]
GOALS = {
    "waypoints": [*CORNERS, CORNERS[0]],
    "patrol": [(-1.7, 0.8), (1.7, -0.8)],
    "rooms9-far": [(24, 4), (24, 24)],
    "rooms9-back": [(24, 4), (4, 4)],
    "rooms16-long": [(4, 24), (24, 24), (24, 14), (34, 14), (14, 14), (14, 34)],
    "flat-three": [(-1.27, 0.79), (0.46, 0.42), (-1, -1.2)],
    "cheetah-run": [(2,), (4,), (6,), (8,), (10,)],
    "cheetah-back": [(5,), (0,)],
}
"""Where each stage is met, in the first numbers of the observation."""


def outside(name):
    return appo.load_task(FOLDER / f"{name}.toml")


def defaults(names, workers):
    tasks = map(outside, names or TASKS)
    given = {"until_solved": True, "evaluation_episodes": EPISODES, "workers": workers}
    return appo.compare(tasks, {"appo": {}}, SEEDS, OUT / "defaults", **given).table()


def guided(names, workers):
    methods = {"appo": {}, "bc-init, guided": {"method": "bc-init", "guidance": True}}
    tasks = map(built_in, names or TUNED_ON + HELD_ASIDE)
    given = {"until_solved": True, "evaluation_episodes": EPISODES, "workers": workers}
    return appo.compare(tasks, methods, SEEDS, OUT / "guided", **given).table()


class DistanceReward(gym.Wrapper):
    """The fall in distance to the current goal, 1 for reaching it, and -1 for a violation.

    The learner sees the task's progress, as appo does, and also its offset to the goal.
    """

    def __init__(self, name):
        super().__init__(appo.make_env(outside(name)))
        self._goals, self._patrols = np.array(GOALS[name]), name == "patrol"
        size = self.observation_space.shape[0] + self._goals.shape[1]
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self._stage = 0
        return self._seen(observation), info

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        offset, before = self._offset(observation), self._stage
        reward = self._distance - np.linalg.norm(offset)
        self._stage = before + (abs(offset).max() < 0.4) if self._patrols else info["stage"]
        reward += self._stage - before - (terminated and not info["is_success"])
        return self._seen(observation), reward, terminated, truncated, info

    def _offset(self, observation):
        return self._goals[self._stage % len(self._goals)] - observation[: self._goals.shape[1]]

    def _seen(self, observation):
        offset = self._offset(observation)
        self._distance = np.linalg.norm(offset)
        return np.append(observation, offset).astype(np.float32)


def on_distance(job):
    """Steps until solved or None, and the success rate of the final policy."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    name, seed = job
    if (path := OUT / "distance" / f"{name}-{seed}.json").exists():
        return json.loads(path.read_text())
    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(lambda: DistanceReward(name), 8, seed))
    model = PPO("MlpPolicy", envs, n_steps=256, batch_size=256, seed=seed, device="cpu")
    streak = 0
    while streak < 3 and model.num_timesteps < budget(name):
        model.learn(1, reset_num_timesteps=False)
        recent = model.ep_success_buffer
        streak = streak + 1 if len(recent) == EPISODES and np.mean(recent) >= 0.8 else 0
    envs.training, successes = False, []

    def note(step, _):
        if step["done"]:
            successes.append(step["info"]["is_success"])

    evaluate_policy(model, envs, EPISODES, deterministic=False, callback=note)
    result = model.num_timesteps if streak == 3 else None, float(np.mean(successes))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result))
    return result


def budget(name):
    return outside(name).settings.get("steps", appo.Settings().steps)


def distance(names, workers):
    names = names or list(GOALS)
    with ProcessPoolExecutor(workers) as pool:
        runs = pool.map(on_distance, product(names, SEEDS))
        lines = [table_head("Task", "Solved", "Thousand steps, IQM", "Final success, IQM")]
        for name in names:
            solved, final = zip(*(next(runs) for _ in SEEDS), strict=True)
            steps = np.array([steps or budget(name) for steps in solved]) / 1000
            count = f"{sum(map(bool, solved))} of {len(SEEDS)}"
            figures = interquartile_mean(steps).show(".0f"), interquartile_mean(np.array(final))
            lines.append(table_row(name, count, figures[0], figures[1].show(".2f")))
    return "\n".join(lines)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (defaults, distance, guided)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print(studies[options.study](options.tasks, options.workers))
