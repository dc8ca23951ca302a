"""Time appo beside Stable-Baselines3 and SBX, with equal networks, batches and epochs.

    python benchmarks/trainers.py [--tasks pendulum ...] [--cores 1 2] [--peers-on-envpool]

Each library runs in a process of its own, pinned to its cores. A figure is steps a second of wall
time in the median iteration (a rollout and its update), after two of warm-up. Start-up is the time
from the first import to the end of the first iteration, so it holds any compilation.

appo trains on the built-in task, so it also pays for the task's monitor, and writes progress.csv
and checkpoints. The peers train on the bare environment, and normalise and write nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from itertools import pairwise, product
from statistics import median

ENVS, ROLLOUT, MINIBATCH, EPOCHS, HIDDEN = 32, 64, 256, 4, 64
TASKS = {
    "lunar-lander": "LunarLander-v3",
    "pendulum": "Pendulum-v1",
    "inverted-pendulum": "InvertedPendulum-v5",
    "reacher": "Reacher-v5",
}
WARM_UP = 2
METHODS = {
    "PPO": {"method": "ppo"},
    "appo": {"method": "appo", "window": 1},
    "appo with potential": {"method": "appo", "window": 1, "potential": "mean"},
}
SHARED = "PPO, a collector a core"
PEERS = {"SB3": "stable_baselines3", "SBX": "sbx"}


class EnoughError(Exception):
    """The stopwatch has what it needs."""


class Stopwatch:
    """Is told of the end of each iteration, and stops the training when its time is up."""

    def __init__(self, seconds):
        self.seconds, self.times = seconds, [time.perf_counter()]

    def lap(self):
        self.times.append(time.perf_counter())
        if len(self.times) > WARM_UP + 1 and self.times[-1] - self.times[WARM_UP] > self.seconds:
            raise EnoughError

    def figures(self):
        rate = ENVS * ROLLOUT / median(b - a for a, b in pairwise(self.times[WARM_UP:]))
        return {"rate": rate, "start": self.times[1] - self.times[0]}


def train_appo(method, task, backend, cores, watch):
    import appo

    collectors = cores if method == SHARED else None
    with tempfile.TemporaryDirectory() as folder:
        appo.train(
            task,
            out=folder,
            predictor="hold-last",
            steps=10**7,
            envs=ENVS,
            rollout=ROLLOUT,
            minibatch=MINIBATCH,
            epochs=EPOCHS,
            hidden=HIDDEN,
            # With no reward and no entropy the gradient is zero, and appo would skip epochs.
            entropy=1e-6,
            machine=appo.Machine(
                backend=backend, device="cpu", threads=cores, collectors=collectors
            ),
            quiet=True,
            callback=lambda row: watch.lap(),
            **METHODS["PPO" if collectors else method],
        )


def train_peer(library, task, backend, cores, watch):
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    class Laps(BaseCallback):
        def _on_rollout_start(self):
            if self.num_timesteps:
                watch.lap()

        def _on_step(self):
            return True

    # A second thread slows a network of this size down, so the peers get their better setting.
    torch.set_num_threads(1)
    name = TASKS[task]
    envs = pool_for_peers(name, cores) if backend == "envpool" else make_vec_env(name, ENVS, seed=0)
    __import__(PEERS[library]).PPO(
        "MlpPolicy",
        envs,
        n_steps=ROLLOUT,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
        policy_kwargs={"net_arch": [HIDDEN, HIDDEN]},
        device="cpu",
        seed=0,
    ).learn(10**7, callback=Laps())


def pool_for_peers(name, cores):
    """envpool as Stable-Baselines3's VecEnv, which resets an environment as soon as it ends."""
    import envpool
    import gymnasium as gym
    import numpy as np
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Pool(DummyVecEnv):
        def __init__(self):
            super().__init__([lambda: gym.make(name)])
            threads = 1 if name == "Pendulum-v1" else cores
            self.pool = envpool.make_gymnasium(name, num_envs=ENVS, num_threads=threads, seed=0)
            self.num_envs = ENVS

        def reset(self):
            return self.pool.reset()[0]

        def step_wait(self):
            observation, reward, terminated, truncated, _ = self.pool.step(self.actions)
            ended, infos = terminated | truncated, [{} for _ in range(ENVS)]
            for env in (ids := ended.nonzero()[0]):
                infos[env]["terminal_observation"] = observation[env].copy()
                infos[env]["TimeLimit.truncated"] = truncated[env]
            if len(ids):
                observation[ids] = self.pool.reset(ids.astype(np.int32))[0]
            return observation, reward, ended, infos

    return Pool()


def measure(trainers, tasks, backends, cores, seconds):
    """In the child process."""
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    results = []
    for task, backend, trainer in product(tasks, backends, trainers):
        watch = Stopwatch(seconds)
        with suppress(EnoughError):
            (train_peer if trainer in PEERS else train_appo)(trainer, task, backend, cores, watch)
        results.append([task, backend, trainer, watch.figures()])
    print(json.dumps(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.8)
    parser.add_argument("--collectors", action="store_true", help=f"add the column {SHARED!r}")
    parser.add_argument("--peers-on-envpool", action="store_true", help="add that row too")
    options = parser.parse_args()

    ours = [*METHODS, *[SHARED] * options.collectors]
    names = [*ours, *PEERS]
    print(f"| Task | Cores | Back end | {' | '.join(names)} | PPO/SB3 | PPO/SBX | Potential/PPO |")
    print("| --- " * (len(names) + 6) + "|")
    shared, starts = ["gymnasium", *["envpool"] * options.peers_on_envpool], []
    for cores in options.cores:
        rates = {}
        for trainers in (ours, ["SB3"], ["SBX"]):
            backends = ["gymnasium", "envpool"] if trainers is ours else shared
            call = json.dumps([trainers, options.tasks, backends, cores, options.seconds])
            output = subprocess.check_output([sys.executable, __file__, "--child", call], text=True)
            results = json.loads(output.splitlines()[-1])
            rates |= {tuple(key): figures["rate"] for *key, figures in results}
            starts.append(f"{trainers[0]} on {cores}: {results[0][-1]['start']:.1f} s")
        for task, label in product(options.tasks, ("default", *shared)):
            default = {name: "gymnasium" if name in PEERS else "envpool" for name in names}
            row = [rates[task, default[n] if label == "default" else label, n] for n in names]
            ppo, _, full, *_, sb3, sbx = row
            cells = [f"{rate:,.0f}" for rate in row]
            cells += [f"{ppo / sb3:.1f}", f"{ppo / sbx:.1f}", f"{full / ppo:.0%}"]
            print(f"| {task} | {cores} | {label} | {' | '.join(cells)} |", flush=True)
    print(f"\nStart-up on {options.tasks[0]}, by cores: {', '.join(starts)}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure(*json.loads(sys.argv[2]))
    else:
        main()
