"""The comparison of section 5: the offline policy, PPO, bc-init and APPO, on true events.

Run it again to go on after an interruption. It writes table.md and curves.png to OUT/SCENARIO.
"""

import csv
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats
from soccer_baselines import markdown

import appo
import soccer_predictor as soccer

COLUMNS = {
    "passes_per_1000": "Passes per 1,000 steps",
    "losses_per_1000": "Losses per 1,000 steps",
    "passes_per_episode": "Passes an episode",
}
FIXED = ("random", "expert", "offline")
PRIORS = {
    "attack": soccer.attack_prior,
    "academy": soccer.academy_prior,
    "11v11": soccer.eleven_prior,
}
FULL = {"academy": (300_000, (100, 101, 102)), "11v11": (500_000, (100,))}
PPO = {"learning-rate": 0.0025, "epochs": 8, "gae-lambda": 0.95}
"""Its own tuned defaults, in place of a task's, which are meant for a warm start."""


def act(who, scenario, games, observation, rng):
    """The actions of a policy that does not learn."""
    if who == "expert":
        return soccer.expert(games.frames, scenario, rng)
    logits = PRIORS[scenario].model(observation["image"]).action_logits if who == "offline" else 0
    return np.argmax(logits + rng.gumbel(size=(len(games.frames), 19)), axis=1)


def play_fixed(scenario, who, episodes, threads):
    """The figures of a policy that does not learn. Each game plays as many episodes."""
    rng, count = np.random.default_rng(0), min(episodes, 8)
    wanted, totals = np.bincount(np.arange(episodes) % count), np.zeros(3)
    with closing(soccer.PassingGames(scenario, count, 2**30, threads)) as games:
        observation = games.reset(np.ones(count, bool))
        while (counted := wanted > 0).any():
            step = games.step(act(who, scenario, games, observation, rng))
            totals += np.sum([step.info["passes"], step.info["losses"], counted], 1, where=counted)
            ended = step.terminated | step.truncated
            wanted -= ended
            observation = games.reset(ended) if ended.any() else step.observation
    passes, losses, steps = totals
    figures = (1000 * passes / steps, 1000 * losses / steps, passes / episodes)
    return dict(zip(COLUMNS, figures, strict=True))


def training(task, folder, options):
    """The command that starts a run, or goes on with it."""
    command = [Path(sys.executable).with_name("appo-train"), task, "--resume", f"--out={folder}"]
    return command + [f"--{name}={value}" for name, value in options.items()]


def read_run(folder):
    with (folder / "progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    curve = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
    return json.loads((folder / "summary.json").read_text()), curve


def steps_to(curve, level):
    """When a training curve first reaches a level of passes, and from when on it stays there."""
    above = curve["passes_per_1000"] >= level
    stays = np.logical_and.accumulate(above[::-1])[::-1]
    return [f"{curve['steps'][m][0] / 1000:.0f}k" if m.any() else "never" for m in (above, stays)]


def spread(values):
    """The mean over seeds, with Student's 95% interval."""
    if len(values) == 1:
        return f"{values[0]:.1f}"
    return f"{np.mean(values):.1f} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.1f}"


def table(fixed, runs):
    header = ["Policy", *COLUMNS.values(), "Steps to match PPO", "Steps to stay above it"]
    rows = [[who, *(f"{row[c]:.1f}" for c in COLUMNS), "", ""] for who, row in fixed.items()]
    finals = [summary["passes_per_1000"] for summary, _ in runs.get("ppo", [])]
    for method, seeds in runs.items():
        cells = [spread([summary[column] for summary, _ in seeds]) for column in COLUMNS]
        marks = [steps_to(curve, np.mean(finals)) if finals else ("", "") for _, curve in seeds]
        rows.append([method, *cells, *map(", ".join, zip(*marks, strict=True))])
    return markdown(header, rows)


def curves(fixed, runs):
    figure = Figure(figsize=(10.5, 3.4), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(1, 3), COLUMNS.items(), strict=True):
        lines = {}
        for index, (method, seeds) in enumerate(runs.items()):
            for _, curve in seeds:
                (lines[method],) = axes.plot(curve["steps"], curve[column], f"C{index}", lw=1.2)
        for (who, figures), style in zip(fixed.items(), (":", "-.", "--"), strict=True):
            lines[who] = axes.axhline(figures[column], color="0.3", linestyle=style, lw=1)
        axes.set(title=title, xlabel="steps", xlim=0, ylim=(0, 1.08 * axes.get_ylim()[1]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    return figure


def main(
    scenario: tyro.conf.Positional[Literal["academy", "11v11"]],
    out: Path = Path("runs/soccer-study"),
    steps: int | None = None,
    seeds: tuple[int, ...] | None = None,
    methods: tuple[str, ...] = ("appo", "ppo", "bc-init"),
    episodes: int | None = None,
    threads: int = 8,
):
    """By default the full study: 300k steps and three seeds, or 500k and one in 11v11."""
    task, out = f"soccer-{scenario}", out / scenario
    steps, seeds = steps or FULL[scenario][0], seeds or FULL[scenario][1]
    episodes = episodes or appo.load_task(task).settings["evaluation_episodes"]
    out.mkdir(parents=True, exist_ok=True)
    runs, fixed = {method: [] for method in methods}, {}
    for seed in seeds:
        for method in methods:
            folder = out / f"{method}-{steps}-{seed}"
            options = {"method": method, "seed": seed, "steps": steps, "threads": threads}
            options |= {"evaluation-episodes": episodes} | (PPO if method == "ppo" else {})
            if not (folder / "summary.json").exists():
                subprocess.run(training(task, folder, options), check=True)
            runs[method].append(read_run(folder))
            if (used := runs[method][-1][0]["episodes"]) != episodes:
                sys.exit(f"{folder} was evaluated on {used} episodes. Choose another --out.")
    for who in FIXED:
        if not (path := out / f"{who}-{episodes}.json").exists():
            path.write_text(json.dumps(play_fixed(scenario, who, episodes, threads)))
        fixed[who] = json.loads(path.read_text())
    text = f"{steps:,} steps, seeds {list(seeds)}, {episodes} episodes.\n\n{table(fixed, runs)}"
    (out / "table.md").write_text(text)
    curves(fixed, runs).savefig(out / "curves.png", dpi=90)
    print(text)


if __name__ == "__main__":
    tyro.cli(main)
