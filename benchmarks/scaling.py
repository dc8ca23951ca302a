"""Estimate how training on soccer scales, from the costs of its parts.

    python benchmarks/scaling.py [RAY_ADDRESS]

Costs are CPU time. The engine is the real one. Learning and traffic are measured on a stand-in
with an observation of 128 numbers and 19 actions, and with no predictor.
"""

import sys
import time
import warnings
from dataclasses import replace

import envpool
import gymnasium as gym
import numpy as np

import appo
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.networks._device import placed
from appo.policy._policy import Policy
from appo.ppo._collectors import collectors
from appo.ppo._rollout import Collection
from appo.ppo._scaling import Scaling
from appo.ppo._update import update
from appo.ppo._window import Window
from appo.reward._shaping import Rates

ROLLOUT, EPOCHS, ROUNDS = 128, 8, 10


class StandIn(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (128,)), gym.spaces.Discrete(19)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(128, np.float32), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"received": action == 9}


def seconds(function, times):
    function()
    start = time.process_time()
    for _ in range(times):
        function()
    return (time.process_time() - start) / times


def engine_step(scenario):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        pool = envpool.make_gymnasium(f"gfootball/{scenario}-v1", num_envs=1, num_threads=1)
        pool.reset()
    return seconds(lambda: pool.step(rng.integers(19, size=1)), 1000)


def loop_costs(address):
    """A collector's cost a step, the learner's a step, and the learner's for each collector."""
    keys = {"info": ("received",), "mode": "repeat", "episode_steps": 3000}
    problem = Problem.of(appo.Task(StandIn, "[received]^[0,20]", **keys))
    settings = appo.Settings(method="ppo", epochs=EPOCHS, minibatch=256).resolved(problem)
    policy, rng = Policy(problem, 64, 0), np.random.default_rng(0)
    scaling = Scaling()
    work = Collection(ROLLOUT, Rates(0.98, 0), scaling, np.full(2, -1))
    with placed(problem, appo.Machine()) as here:
        alone = work._replace(cuts=np.full(1, -1))
        with collectors(Setup(problem, replace(settings, envs=1), here), rng, None) as gather:
            acting = seconds(lambda: gather(alone, policy), ROUNDS) / ROLLOUT
        there = appo.Machine(collectors=2, ray=address)
        with collectors(Setup(problem, replace(settings, envs=2), there), rng, None) as gather:
            traffic = seconds(lambda: gather(work, policy), ROUNDS) / 2
            batch = Window(1, 0.95, scaling).batch(gather(work, policy), policy, 0.98)
            given = (policy.network.optimiser(), scaling, batch, settings)
        learning = seconds(lambda: update(policy, *given, 1e-3, rng), ROUNDS)
    return acting, learning / (2 * ROLLOUT), traffic


if __name__ == "__main__":
    acting, learning, traffic = loop_costs(sys.argv[1] if sys.argv[1:] else None)
    print(f"Acting {acting * 1e3:.2f} ms a step, learning {learning * 1e3:.3f} ms a step,")
    print(f"and traffic {traffic * 1e3:.1f} ms for each collector and rollout.\n")
    print("| Scenario | Engine, ms a step | 1 core | 64 cores | 1,000 cores | Limit |")
    print("| --- " * 6 + "|")
    for scenario in ("11_vs_11_stochastic", "academy_3_vs_1_with_keeper"):
        engine, serial = engine_step(scenario), learning + traffic / ROLLOUT
        rates = [1 / (engine + acting + learning)]
        rates += [1 / ((engine + acting) / cores + serial) for cores in (64, 1000, np.inf)]
        print(f"| {scenario} | {engine * 1e3:.1f} | {' | '.join(f'{r:,.0f}' for r in rates)} |")
