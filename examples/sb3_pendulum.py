"""Stable-Baselines3's PPO learns the Pendulum task through appo's wrapper.

pip install stable-baselines3
python examples/sb3_pendulum.py [SEED]
"""

import sys
from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import appo

TASK = Path(__file__).with_name("pendulum.toml")
ENVS, GAMMA = 8, 0.98


def learn(steps, seed):
    # Each copy of the wrapper fades its guidance over its own share of the steps.
    envs = make_vec_env(lambda: appo.make_env(TASK, gamma=GAMMA, steps=steps // ENVS), ENVS, seed)
    model = PPO(
        "MlpPolicy",
        envs,
        gamma=GAMMA,
        n_steps=128,
        batch_size=256,
        learning_rate=lambda left: 2e-3 * left,
        seed=seed,
        device="cpu",
    )
    return model.learn(steps)


def success_rate(model, episodes):
    # With no options the wrapper pays the task reward alone, so the mean return is the rate.
    envs = make_vec_env(lambda: appo.make_env(TASK), 4, seed=1000)
    return evaluate_policy(model, envs, episodes)[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = learn(300_000, seed=int(sys.argv[1]) if sys.argv[1:] else 0)
    print(f"Success rate {success_rate(model, 100):.0%} over 100 fresh episodes.")
