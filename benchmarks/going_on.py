"""Tightening a deadline: `start_from` an earlier run, against cloning it and against a new run.

    python benchmarks/going_on.py

Each rate is over 400 episodes under the tighter deadline. "At first" is before any update.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

import appo

LOOSE = appo.Task(
    "Pendulum-v1",
    "[H^50 upright]^[0,199]",
    ("cos", "sin", "speed"),
    {"upright": "cos > 0.95 & abs(speed) < 1"},
)
TIGHT = replace(LOOSE, formula="[H^50 upright]^[0,110]")
EPISODES = 400


def rates(folder, seed, first, more):
    common = {"seed": seed, "quiet": True, "evaluation_episodes": EPISODES}
    earlier = appo.train(LOOSE, out=folder / "earlier", steps=first, **common).folder
    found = {
        "earlier": appo.evaluate(earlier, formula=TIGHT.formula, episodes=EPISODES).success_rate
    }
    ways = {
        "start_from": (TIGHT, {"start_from": earlier}),
        "offline": (replace(TIGHT, offline=str(earlier)), {}),
        "new": (TIGHT, {}),
    }
    for name, (task, keys) in ways.items():
        run = appo.train(task, out=folder / name, steps=more, **keys, **common)
        found[name] = run.summary["success_rate"]
        if name != "new":
            # A rate too small to move a weight leaves the policy as training would begin with it.
            still = {"learning_rate": 1e-12, "steps": 25_000} | keys | common
            run = appo.train(task, out=folder / f"{name}-still", **still)
            found[f"{name}, at first"] = run.summary["success_rate"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=100_000, help="steps of the earlier run")
    parser.add_argument("--more", type=int, default=30_000, help="steps of each later one")
    options, rows = parser.parse_args(), []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(rates(Path(folder), seed, options.first, options.more))
        print(seed, rows[-1], flush=True)
    for name in rows[0]:
        own = np.array([row[name] for row in rows])
        error = stats.sem(own) * stats.t.ppf(0.975, len(own) - 1)
        print(f"{name:22} {own.mean():6.1%} ± {100 * error:.1f} (Student's 95% interval)")


if __name__ == "__main__":
    main()
