"""Where the CPU time of APPO's training loop goes, on one thread, with the engine's process."""

import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from typing import Literal

import psutil
import tyro

import appo
import soccer_predictor as soccer
from soccer_predictor.engine._engine import Engine

PARTS = {
    "engine": [(Engine, "step"), (Engine, "reset")],
    "drawing": [(soccer.Trail, "update")],
    "CNN": [(soccer.Model, "__call__")],
}


def main(scenario: tyro.conf.Positional[Literal["attack", "academy", "11v11"]], steps: int = 8192):
    spent, marks = Counter(), []

    def mark(row):
        hosts = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
        marks.append((row["steps"], time.process_time() + hosts, spent + Counter(engine=hosts)))

    @contextmanager
    def timed(part):
        spent[part] -= time.process_time()
        yield
        spent[part] += time.process_time()

    for part, methods in PARTS.items():
        for owner, name in methods:
            setattr(owner, name, timed(part)(getattr(owner, name)))
    with tempfile.TemporaryDirectory() as folder:
        appo.train(
            f"soccer-{scenario}",
            out=folder,
            steps=steps,
            evaluation_episodes=1,
            machine=appo.Machine(threads=1),
            quiet=True,
            callback=mark,
        )
    # From the first update to the last, which leaves out compiling and cloning.
    (first, started, before), (last, ended, after) = marks[0], marks[-1]
    seconds = dict(after - before)
    seconds["the rest: online networks, updates, monitor"] = ended - started - sum(seconds.values())
    for part, value in seconds.items():
        print(
            f"{1e6 * value / (last - first):7.0f} us a step {value / (ended - started):6.1%} {part}"
        )


if __name__ == "__main__":
    tyro.cli(main)
