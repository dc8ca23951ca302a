"""How many episodes `--search` takes to find a planted weakness, against uniform sampling.

    python benchmarks/search.py

A policy is trained for each task on a puck whose motor is sound. The environment has three options
from 0 to 1, and the motor fades near one setting of them, which each seed puts somewhere else.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import appo
from appo.examination._episodes import Seat
from appo.examination._search import find_weakness, try_setting
from appo.examination._subject import Subject
from appo.tasks.field import Field

OPTIONS = ("a", "b", "c")
WEAKNESSES = {
    # For each task: how far from the weak setting the motor has half of its thrust.
    "[x > 0.5]^[0,35] then [y > 0.5]^[0,25]": (0.08, 0.15),
    "always[10,50] x > -0.9 + 0.01 * time": (0.3,),
    "[H^5 (x > 0.3 & y < -0.3)]^[0,45]": (0.1,),
}


class FadingField(Field):
    def __init__(self, a=0.0, b=0.0, c=0.0, weak=(99, 99, 99), reach=1):
        super().__init__()
        self.thrust = 1 - 1 / (1 + (np.linalg.norm(np.subtract((a, b, c), weak)) / reach) ** 2)

    def reset(self, **keys):
        self.time = 0
        return super().reset(**keys)

    def step(self, action):
        self.time += 1
        return *super().step(self.thrust * action.clip(-1, 1))[:4], {"time": self.time}


def episodes_to_fail(subject, reach, seed, trials):
    """By the search, and by uniform sampling with four times its budget. It is inf past that."""
    rng = np.random.default_rng(seed)
    subject = subject.under({"weak": rng.uniform(0.1, 0.9, 3).tolist(), "reach": reach})
    found, _ = find_weakness(subject, dict.fromkeys(OPTIONS, (0, 1)), trials, rng)
    settings = (dict(zip(OPTIONS, row, strict=True)) for row in rng.random((4 * trials, 3)))
    uniform = (try_setting(subject, x, Seat.alone(rng)).cause is None for x in settings)
    return [
        next((n for n, satisfied in enumerate(verdicts, 1) if not satisfied), np.inf)
        for verdicts in ([trial.satisfied for trial in found.trials], uniform)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    parser.add_argument("--task", type=int, help="only this one of the tasks, from 0")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    tasks = list(WEAKNESSES.items())
    for formula, reaches in tasks if options.task is None else [tasks[options.task]]:
        task = appo.Task(FadingField, formula, ("x", "y", "vx", "vy"), info=("time",))
        with tempfile.TemporaryDirectory() as folder:
            run = appo.train(task, out=Path(folder, "run"), steps=60_000, quiet=True).folder
            sound = appo.evaluate(run, task, episodes=1000).success_rate
            subject = Subject.of(run, task, (None, {}), False, appo.Machine())
        print(f"{formula}: with a sound motor, {sound:.1%} of 1,000 episodes succeed", flush=True)
        for reach in reaches:
            seeds = range(options.first, options.first + options.seeds)
            counts = [episodes_to_fail(subject, reach, seed, options.trials) for seed in seeds]
            for method, own in zip(("search", "uniform"), np.transpose(counts), strict=True):
                each = " ".join(f"{n:g}" for n in np.sort(own))
                print(f"  {reach:4} {method:8} median {np.median(own):5g}, of {each}", flush=True)


if __name__ == "__main__":
    main()
