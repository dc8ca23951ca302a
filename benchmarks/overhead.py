"""The share of a training run's time that goes to the task's monitor and to shaping.

    python benchmarks/overhead.py

The referee is all that stands between the environments and the learner: signals, monitor,
progress, rewards and shaping.
"""

import time

import appo
from appo._setup import Setup
from appo.environment._problem import Problem
from appo.networks._device import placed
from appo.ppo._learner import PpoLearner
from appo.reward._monitor import TaskMonitor
from appo.reward._referee import Referee
from appo.reward._shaping import Shaper

ONE_CORE = appo.Machine(threads=1, device="cpu")
PARTS = {
    "monitor and shaping": [(TaskMonitor, "update"), (TaskMonitor, "reset"), (Shaper, "reward")],
    "whole referee": [(Referee, "rule"), (Referee, "reset")],
}
spent = dict.fromkeys(PARTS, 0.0)


def timed(function, part):
    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        spent[part] += time.perf_counter() - start
        return result

    return call


def shares(name, **changes):
    """Over 60,000 steps with guidance on, after a first update that may compile."""
    problem = Problem.of(appo.load_task(name))
    settings = appo.Settings(evaluation_episodes=1, **changes).resolved(problem)
    with placed(problem, ONE_CORE):
        rows = PpoLearner.start(Setup(problem, settings, ONE_CORE)).run()
        first = next(rows)["steps"]
        spent.update(dict.fromkeys(spent, 0.0))
        start = time.perf_counter()
        steps = next(row["steps"] for row in rows if row["steps"] >= first + 60_000) - first
        seconds = time.perf_counter() - start
    return [f"{steps / seconds:,.0f}", *(f"{part / seconds:.1%}" for part in spent.values())]


if __name__ == "__main__":
    for part, methods in PARTS.items():
        for owner, name in methods:
            setattr(owner, name, timed(getattr(owner, name), part))
    print(f"| Task | Potential | Steps a second | {' | '.join(PARTS)} |\n" + "| --- " * 5 + "|")
    for name in ("lunar-lander", "pendulum", "inverted-pendulum"):
        for potential in ("none", "mean"):
            print(f"| {name} | {potential} | {' | '.join(shares(name, potential=potential))} |")
