"""How fast each method learns the built-in tasks.

    python benchmarks/learning.py STUDY [--workers N]

A study that was interrupted goes on where it stopped. Results go to runs/learning/STUDY.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import appo
from appo._setup import Setup
from appo.comparison._statistics import interquartile_mean, ratio_of_medians
from appo.environment._problem import Problem
from appo.play._arena import play, random_actor
from appo.play._figures import outcomes
from appo.ppo._learner import PpoLearner
from appo.prior._actors import as_actor, resolve_offline

SEEDS = range(100, 105)
"""The defaults were tuned on seeds below 100."""
QUICK = ["pendulum", "inverted-pendulum", "cart-pole", "mountain-car", "two-routes"]
BUILT_IN = ["lunar-lander", *QUICK, "reacher", "lunar-lander-4"]
UNTIL_SOLVED = {"until_solved": True, "evaluation_episodes": 20}
ONE_CORE = appo.Machine(threads=1, device="cpu")


def built_in(name):
    task = appo.load_task(name)
    return replace(task, settings={"steps": 1_000_000}) if name == "lunar-lander-4" else task


def methods(out, workers):
    """APPO uses its whole budget, to show where it ends. The others stop once they are solved.

    For its seconds to mean anything, nothing else may run on the machine.
    """
    rivals = {name: {"method": name, **UNTIL_SOLVED} for name in ("bc-init", "ppo")}
    tasks = map(built_in, BUILT_IN)
    found = appo.compare(tasks, {"appo": {}, **rivals}, SEEDS, out, workers=workers)
    found.write(out)
    return found.table()


def ablation(out, workers):
    """Small effects need more seeds than large ones do."""
    small = {
        "no mixture": {"mixture": "none"},
        "scalar alpha": {"mixture": "scalar"},
        "no warm critic": {"warm_critic": False},
    }
    others = {
        "no guidance": {"guidance": False},
        "potential, hold-last": {"potential": "mean"},
        "potential, LSTM": {"predictor": "lstm"},
        "as printed": {"method": "ppo", "mixture": "scalar", "potential": "printed"},
    }
    lines = [table_head("Variant", "Seeds", *QUICK, "Default against it")]
    for rows, seeds in ((small, range(100, 110)), (others, SEEDS)):
        rows = {"appo": {}, **rows}
        found = appo.compare(QUICK, rows, seeds, out, workers=workers, **UNTIL_SOLVED)
        steps = {row: solved_steps(found, QUICK, row) for row in rows}
        for row, values in steps.items():
            ratio = "" if row == "appo" else ratio_of_medians(steps["appo"], values).show(".2f")
            lines.append(table_row(row, str(len(seeds)), *thousands(values), ratio))
    return "\n".join(lines)


def alone(out, workers):
    """The quick tasks without their scripts, with the scout and without."""
    tasks = [replace(appo.load_task(name), offline=None) for name in QUICK]
    rows = {"appo": {}, "no scout": {"scout": False}}
    return appo.compare(tasks, rows, SEEDS, out, workers=workers, **UNTIL_SOLVED).table()


def relapse(out, workers, steps=80_000):
    """How runs end that go on after they are solved, on a budget too short to recover in."""
    tasks = ["cart-pole", "inverted-pendulum", "reacher"]
    found = appo.compare(tasks, ["appo"], range(500, 520), out, workers=workers, steps=steps)
    lines = [table_head("Task", "Solved, of 20", "Of those, end below 80%", "Worst of those")]
    for task in tasks:
        solved, final = (found.values(task, "appo", key) for key in ("solved", "success_rate"))
        final = final[solved > 0]
        lines.append(
            table_row(task, f"{len(final)}", f"{np.sum(final < 0.8)}", f"{final.min():.2f}")
        )
    return "\n".join(lines)


def lasting(out, workers):
    """The same on the default budget."""
    return relapse(out, workers, appo.Settings().steps)


def rewarded(out, workers):
    """The lander's own return, with `env_reward`, no settings and no script."""
    keys = {"formula": "[H^10 landed]^[0,400]", "env_reward": 0.01, "offline": None}
    task = replace(appo.load_task("lunar-lander"), **keys)
    rows = {"appo": {}, "with sharpening": {"sharpen": True}}
    found = appo.compare([task], rows, SEEDS, out, workers=workers)
    lines = [table_head("Method", "Final return, IQM", "Worst seed")]
    for row in rows:
        returns = found.values(task.name, row, "env_return")
        lines.append(
            table_row(row, interquartile_mean(returns).show(".0f"), f"{returns.min():.0f}")
        )
    return "\n".join(lines)


def solved_steps(comparison, tasks, label):
    return np.array([comparison.values(task, label, "solved_steps") for task in tasks])


def thousands(steps):
    return [f"{np.median(seeds) / 1000:.0f}" for seeds in steps]


def spoil(task, how):
    """A task whose script acts at random, or takes the opposite of each of its actions."""
    problem, script = Problem.of(task), resolve_offline(task.offline)
    actions = problem.actions

    def act(observation, stage, rng):
        state = appo.State(observation, observation, None, stage, None, None)
        if how == "useless":
            return actions.to_env(random_actor(actions, rng)(state))
        rows = as_actor(script, problem, rng)(state)
        return actions.to_env(actions.groups - 1 - rows if actions.choices else -rows)

    return replace(task, offline=act)


def spoiled(out, workers):
    """Against the same tasks with no offline policy."""
    tasks = [replace(appo.load_task(name), offline=None) for name in QUICK]
    given = {"workers": workers, **UNTIL_SOLVED}
    found = {"none": appo.compare(tasks, ["appo"], SEEDS, out / "none", **given)}
    for how in ("useless", "harmful"):
        spoilt = [spoil(appo.load_task(name), how) for name in QUICK]
        found[how] = appo.compare(spoilt, ["appo"], SEEDS, out / how, **given)
    steps = {how: solved_steps(runs, QUICK, runs.labels[0]) for how, runs in found.items()}
    lines = [table_head("Offline policy", *QUICK, "Against none")]
    for how, values in steps.items():
        ratio = "" if how == "none" else ratio_of_medians(values, steps["none"]).show(".2f")
        lines.append(table_row(how, *thousands(values), ratio))
    return "\n".join(lines)


def offline(out, workers):
    """The success rates of each script and of its clones, over 200 episodes for each seed."""
    lines = [table_head("Task", "Script", "greedy", "Best of 5 clones", "greedy")]
    for name in BUILT_IN:
        problem, rng = Problem.of(appo.load_task(name)), np.random.default_rng(0)
        plain = (
            appo.Settings(seed=seed, evaluation_episodes=1).resolved(problem) for seed in SEEDS
        )
        clones = [
            PpoLearner.start(Setup(problem, settings, ONE_CORE)).prior.clone for settings in plain
        ]
        cells = []
        for policies in ([resolve_offline(problem.task.offline)], clones):
            for noise in (rng, None):
                actors = (as_actor(policy, problem, noise) for policy in policies)
                runs = (outcomes(play(problem, actor, 200, rng, ONE_CORE)) for actor in actors)
                cells.append(f"{max(run['success_rate'] for run in runs):.2f}")
        lines.append(table_row(name, *cells))
    return "\n".join(lines)


def table_row(*cells):
    return "| " + " | ".join(cells) + " |"


def table_head(*names):
    return table_row(*names) + "\n" + table_row(*["---"] * len(names))


if __name__ == "__main__":
    every = (methods, ablation, alone, relapse, lasting, rewarded, spoiled, offline)
    studies = {study.__name__: study for study in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print(studies[options.study](Path("runs/learning") / options.study, options.workers))
