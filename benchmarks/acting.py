"""What a trained policy costs to load and to ask, beside Stable-Baselines3's `predict`.

    python benchmarks/acting.py

Each figure is CPU time on one thread, or peak memory, of a fresh process whose kernels are
compiled already. Both libraries have networks of 64 by 64, and sample their actions. An agent also
follows its task, and asks both halves of its mixture. It needs Linux.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TASKS = ("pendulum", "lunar-lander")
PROCESSES, ROUNDS, STEPS = 3, 20, 150


def prepare(folder):
    """Untrained policies cost what trained ones do."""
    import gymnasium as gym
    import numpy as np
    from stable_baselines3 import PPO

    import appo

    for name in TASKS:
        short = {"steps": 1024, "envs": 4, "evaluation_episodes": 1, "quiet": True}
        machine = appo.Machine(backend="gymnasium")
        appo.train(name, out=f"{folder}/{name}", mixture="gate", machine=machine, **short)
        env = gym.make(appo.load_task(name).env)
        PPO("MlpPolicy", env, device="cpu").save(f"{folder}/{name}.zip")
        seen = [env.reset(seed=0)[0], *(env.step(env.action_space.sample())[0] for _ in range(49))]
        np.save(f"{folder}/{name}.npy", seen * (STEPS // 50))


def measure(library, stem):
    """Seconds and megabytes up to the first action, and microseconds for each later one."""
    import numpy as np

    if library == "appo":
        import appo

        act = appo.load(stem)
        reset = act.reset
    else:
        from stable_baselines3 import PPO

        act, reset = PPO.load(f"{stem}.zip", device="cpu").predict, lambda: None
    observations = list(np.load(f"{stem}.npy"))
    act(observations[0])
    seconds = time.process_time()
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    rounds = []
    for _ in range(ROUNDS):
        reset()
        start = time.process_time()
        for observation in observations:
            act(observation)
        rounds.append((time.process_time() - start) / STEPS * 1e6)
    print(json.dumps([seconds, megabytes, statistics.median(rounds)]))


def fresh(*arguments):
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    line = [sys.executable, __file__, *arguments]
    return subprocess.run(line, env=os.environ | one_thread, stdout=subprocess.PIPE, check=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        fresh("prepare", folder)
        fresh("measure", "appo", f"{folder}/{TASKS[0]}")
        print("| Task | Library | Load and first action, s | Peak MB | A step, µs |")
        print("| --- " * 5 + "|")
        for name in TASKS:
            for library in ("appo", "Stable-Baselines3"):
                runs = (fresh("measure", library, f"{folder}/{name}") for _ in range(PROCESSES))
                figures = zip(*(json.loads(run.stdout) for run in runs), strict=True)
                seconds, megabytes, step = map(statistics.median, figures)
                print(f"| {name} | {library} | {seconds:.2f} | {megabytes:.0f} | {step:.0f} |")


if __name__ == "__main__":
    {"prepare": prepare, "measure": measure, "": main}["".join(sys.argv[1:2])](*sys.argv[2:])
