"""Check each of envpool's twins: a policy trained there has to score the same on Gymnasium.

    python benchmarks/backends.py [ENV ...]

The policy is plain PPO on the environment's own reward. `z` is the difference between the mean
returns, in standard errors.
"""

import sys
import tempfile

import gymnasium as gym
import numpy as np
from scipy import stats

import appo
from appo.environment._backends import ENVPOOL_TWINS
from appo.networks._device import placed
from appo.play._arena import play

STEPS, EPISODES, MOST_STEPS = 60_000, 100, 250

print("| Environment | envpool | Gymnasium | z |\n| --- | --- | --- | --- |")
for name in sys.argv[1:] or ENVPOOL_TWINS:
    limit = min(gym.spec(name).max_episode_steps, MOST_STEPS)
    task = appo.Task(name, "false", env_reward=1.0, episode_steps=limit)
    with tempfile.TemporaryDirectory() as folder:
        options = {"method": "ppo", "gamma": 0.98, "evaluation_episodes": 1, "quiet": True}
        machine = appo.Machine(backend="envpool", threads=1)
        agent = appo.load(
            appo.train(task, out=folder, steps=STEPS, machine=machine, **options).folder
        )
    rng, sides = np.random.default_rng(0), []
    for backend in ("envpool", "gymnasium"):
        with placed(agent.problem, appo.Machine(backend=backend, threads=1)) as machine:
            episodes = play(agent.problem, agent.policy.actor(rng), EPISODES, rng, machine)
        sides.append(np.array([episode.env_return for episode in episodes]))
    errors = [stats.sem(side) for side in sides]
    z = (sides[0].mean() - sides[1].mean()) / max(np.hypot(*errors), 1e-9)
    cells = " | ".join(f"{s.mean():.1f} ± {e:.1f}" for s, e in zip(sides, errors, strict=True))
    print(f"| {name} | {cells} | {z:.1f} |", flush=True)
