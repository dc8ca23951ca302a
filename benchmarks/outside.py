"""The fourteen tasks of examples/outside, and the rivals that a user could pick instead.

    python benchmarks/outside.py STUDY [TASK ...] [--workers N]

`defaults` is appo with no settings, and `aside` the same on the tasks that no tuning has seen.
`distance` sets it beside Stable-Baselines3's PPO on a first-try distance reward, which is trained
for the tasks that are named, and otherwise read from baselines.csv. `guided` sets it beside cloning
and fine-tuning with appo's guidance, on the built-in tasks. A run stops once it is solved, but in
`shown`. An interrupted study goes on where it stopped, in runs/outside.

baselines.csv holds each seed's result from `distance`, and from `guided` with 0.1.0, so that a
later learner has rivals that do not move. An empty `solved_steps` is a run that was never solved.
"""

import argparse
import csv
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
from learning import (
    BUILT_IN,
    SEEDS,
    built_in,
    solved_steps,
    table_head,
    table_row,
    thousands,
)

import appo
from appo.comparison._statistics import interquartile_mean, ratio_of_medians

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


def solved(tasks, methods, study, workers):
    given = {"until_solved": True, "evaluation_episodes": EPISODES, "workers": workers}
    return appo.compare(tasks, methods, SEEDS, OUT / study, **given)


def budget(name):
    task = outside(name) if name in TASKS else built_in(name)
    return task.settings.get("steps", appo.Settings().steps)


def baselines(method):
    with (Path(__file__).parent / "baselines.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["method"] == method]


def frozen(method, names):
    """Steps (tasks, seeds) from baselines.csv. A run that was never solved counts as its budget."""
    rows = baselines(method)
    steps = [[r["solved_steps"] or budget(n) for r in rows if r["task"] == n] for n in names]
    return np.array(steps, float)


def against_appo(steps, names):
    """A table of each method's steps (tasks, seeds), with appo's ratio to them."""
    lines = [table_head("Method", *names, "appo against it")]
    for label, values in steps.items():
        ratio = ratio_of_medians(steps["appo"], values).show(".2f") if label != "appo" else ""
        lines.append(table_row(label, *thousands(values), ratio))
    return "\n".join(lines)


def defaults(names, workers):
    found = solved(map(outside, names or TASKS), ["appo"], "defaults", workers)
    head = ("Solved", "Thousand steps, median and range", "With the trials, median")
    lines = [table_head("Task", *head, "Final success, IQM", "Worst seed")]
    for name in found.tasks:
        keys = ("solved", "solved_steps", "steps", "success_rate")
        done, steps, spent, final = (found.values(name, "appo", key) for key in keys)
        median, least, most = np.percentile(steps / 1000, (50, 0, 100))
        cells = (f"{done.sum():.0f} of {len(done)}", f"{median:.0f} ({least:.0f} to {most:.0f})")
        ends = (interquartile_mean(final).show(".2f"), f"{final.min():.2f}")
        lines.append(table_row(name, *cells, *thousands([spent]), *ends))
    return "\n".join(lines)


def aside(names, workers):
    names = names or sorted(path.stem for path in (FOLDER / "aside").glob("*.toml"))
    return defaults([f"aside/{name}" for name in names], workers)


def ablation(names, workers):
    names = names or ["office-coffee", "rooms9-back", "flat-three", "patrol", "cheetah-run"]
    methods = {"appo": {}, "no scout": {"scout": False}, "no guidance": {"guidance": False}}
    methods["no window"] = {"window": 1}
    found = solved(map(outside, names), methods, "defaults", workers)
    return against_appo({label: solved_steps(found, names, label) for label in methods}, names)


def guided(names, workers):
    names = names or BUILT_IN
    rival = {"method": "bc-init", "guidance": True}
    methods = {"appo": {}, "bc-init, guided": rival, "appo, no window": {"window": 1}}
    methods["bc-init, guided, window"] = rival | {"window": 4}
    found = solved(map(built_in, names), methods, "guided", workers)
    steps = {label: solved_steps(found, names, label) for label in methods}
    steps |= {label: frozen(label, names) for label in ("appo 0.1.0", "bc-init guided 0.1.0")}
    return against_appo(steps, names)


def pilot(observation, stage, rng):
    """A good script for `waypoints`. It passes below the hazard to B, and otherwise above it."""
    place, speed, aim = observation[:, :2], observation[:, 2:], np.array(GOALS["waypoints"])[stage]
    side, heading = np.where(stage == 1, -1.0, 1.0), np.sign(aim[:, 0] - 0.5)
    blocked, clear = (place[:, 0] - 0.5) * heading < 0.2, place[:, 1] * side > 0.75
    detour = np.stack([np.where(clear, aim[:, 0], 0.5 - 0.7 * heading), side], axis=1)
    wanted = np.where(blocked[:, None], detour, aim) - place
    return np.clip(4 * wanted - speed + rng.normal(0, 0.2, place.shape), -1, 1)


def shown(names, workers):
    """Where runs on `waypoints` end that have 30 good demonstrations and 300,000 steps."""
    if not (path := OUT / "waypoints.npz").exists():
        OUT.mkdir(parents=True, exist_ok=True)
        appo.record_demonstrations(outside("waypoints"), path, pilot, episodes=30)
    task = replace(outside("waypoints"), demonstrations=path.resolve())
    found = appo.compare([task], ["appo"], SEEDS, OUT / "shown", workers=workers, steps=300_000)
    lines = [table_head("Success of", *(f"Seed {seed}" for seed in SEEDS))]
    rows = {"The demonstrations": "offline_", "The clone": "clone_", "The final policy": ""}
    for label, key in rows.items():
        rates = found.values(task.name, "appo", f"{key}success_rate")
        lines.append(table_row(label, *(f"{rate:.2f}" for rate in rates)))
    return "\n".join(lines)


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


def distance(names, workers):
    rival = "SB3 PPO on distance"
    if names:
        with ProcessPoolExecutor(workers) as pool:
            runs = dict(
                zip(jobs := [*product(names, SEEDS)], pool.map(on_distance, jobs), strict=True)
            )
        steps = np.array(
            [[runs[name, seed][0] or budget(name) for seed in SEEDS] for name in names]
        )
    else:
        names = sorted({row["task"] for row in baselines(rival)})
        steps = frozen(rival, names)
    found = solved(map(outside, names), ["appo"], "defaults", workers)
    return against_appo({"appo": solved_steps(found, names, "appo"), rival: steps}, names)


if __name__ == "__main__":
    every = (defaults, aside, ablation, distance, guided, shown)
    studies = {study.__name__: study for study in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print(studies[options.study](options.tasks, options.workers))
