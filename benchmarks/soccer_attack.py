"""soccer-attack: APPO against cloning with guidance and against plain PPO, on equal budgets.

Run it again to go on after an interruption. It writes table.md and curves.png to OUT. The steps
that were recorded for the CNN count against each method that uses it, in every figure.
"""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats
from soccer_baselines import markdown
from soccer_memory import peak_memory
from soccer_study import FIXED, act, read_run, spread, training

import appo
import soccer_predictor as soccer

TASK = "soccer-attack"
METHODS = {"appo": {}, "bc-init": {"guidance": True}, "ppo": {}}
GAMES = 8


def play_fixed(who, episodes, threads):
    """For each episode of a policy that does not learn: success, passes, losses and goals."""
    task, rng = appo.load_task(TASK), np.random.default_rng(0)
    monitor, rows = task.parse(task.formula).monitor(streams=GAMES), []
    wanted = np.bincount(np.arange(episodes) % GAMES, minlength=GAMES)
    counts = np.zeros((GAMES, len(task.counts)))
    with closing(soccer.PassingGames("attack", GAMES, 2**30, threads)) as games:
        observation = games.reset(np.ones(GAMES, bool))
        while (wanted > 0).any():
            step = games.step(act(who, "attack", games, observation, rng))
            verdict = monitor.update(step.info).verdict
            counts += np.column_stack([step.info[name] for name in task.counts])
            ended = (verdict != 0) | step.terminated | step.truncated
            rows += np.column_stack([verdict > 0, counts])[ended & (wanted > 0)].tolist()
            wanted, counts[ended] = wanted - ended, 0
            monitor.reset(ended)
            observation = games.reset(ended) if ended.any() else step.observation
    return rows


def fixed_table(fixed):
    rows = []
    for who, episodes in fixed.items():
        success, passes, losses, goals = np.transpose(episodes)
        low, high = stats.binomtest(int(success.sum()), len(success)).proportion_ci(method="wilson")
        shares = (f"{np.mean(share):.0%}" for share in (passes >= 2, losses > 0, goals > 0))
        rows.append([who, f"{success.mean():.0%} [{low:.0%}, {high:.0%}]", *shares])
    return markdown(["Policy", "Success", "Two passes", "Ball lost", "Goal"], rows)


def recorded_steps():
    """Make the CNN if there is none, and count the steps that it took."""
    _ = soccer.attack_prior.model
    return sum(len(game) - 1 for game in soccer.read_games(soccer.attack_prior.folder / "games"))


def run(folder, options, recorded):
    """A finished run's summary and curve, with the recorded steps added to its own."""
    memory = folder.with_suffix(".gb")
    if not (folder / "summary.json").exists():
        memory.write_text(f"{peak_memory(training(TASK, folder, options)):.2f}")
    summary, curve = read_run(folder)
    curve["steps"] += recorded
    half = curve["steps"][(curve["success_rate"] >= 0.5) & (curve["episodes"] >= 100)]
    summary["half"] = half[0] if half.size else np.inf
    return summary | {"memory": memory.read_text() if memory.exists() else "-"}, curve


def ratio(ours, theirs, budget):
    """Of the geometric means, with Welch's 95% interval. Never counts as the budget."""
    logs = [np.log(np.minimum(steps, budget)) for steps in (ours, theirs)]
    text = f"{np.exp(logs[0].mean() - logs[1].mean()):.2f}"
    if min(map(len, logs)) > 1 and any(map(np.ptp, logs)):
        low, high = np.exp(stats.ttest_ind(*logs, equal_var=False).confidence_interval())
        text += f" [{low:.2f}, {high:.2f}]"
    return text + (", with never as the budget" if np.isinf([*ours, *theirs]).any() else "")


def table(runs, budget):
    def column(method, key):
        return [summary[key] for summary, _ in runs[method]]

    rows, first = [], next(iter(runs))
    for method in runs:
        success, half = 100 * np.array(column(method, "success_rate")), column(method, "half")
        cells = [
            spread(success),
            ", ".join(f"{percent:.0f}" for percent in success),
            spread(100 * np.array(column(method, "losses_per_episode"))),
            ", ".join("never" if np.isinf(steps) else f"{steps / 1000:.0f}k" for steps in half),
            "" if method == first else ratio(column(first, "half"), half, budget),
            max(column(method, "memory")),
        ]
        rows.append([method + " with guidance" * ("guidance" in METHODS[method]), *cells])
    header = ["Method", "Success, %", "By seed", "Ball lost, %", "Steps to 50%"]
    return markdown([*header, f"{first}'s steps over these", "Most GB"], rows)


def curves(runs):
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes, lines = figure.add_subplot(xlabel="steps", ylabel="success", ylim=(0, 1)), {}
    for index, (method, seeds) in enumerate(runs.items()):
        for _, curve in seeds:
            (lines[method],) = axes.plot(curve["steps"], curve["success_rate"], f"C{index}", lw=1)
    axes.set_xlim(0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    return figure


def main(
    out: Path = Path("runs/soccer-attack-study"),
    budget: int = 400_000,
    seeds: tuple[int, ...] = (100, 101, 102),
    methods: tuple[str, ...] = tuple(METHODS),
    episodes: int = 200,
    threads: int = 1,
):
    """EPISODES are those of the policies that do not learn. Seeds below 100 are for tuning."""
    out.mkdir(parents=True, exist_ok=True)
    recorded, runs, fixed = recorded_steps(), {method: [] for method in methods}, {}
    for who in FIXED:
        if not (path := out / f"{who}-{episodes}.json").exists():
            path.write_text(json.dumps(play_fixed(who, episodes, threads)))
        fixed[who] = json.loads(path.read_text())
    for seed in seeds:
        for method in methods:
            spent = 0 if method == "ppo" else recorded
            options = {"method": method, "seed": seed, "steps": budget - spent, "threads": threads}
            folder = out / f"{method}-{budget}-{seed}"
            runs[method].append(run(folder, options | METHODS[method], spent))
    title = f"{budget:,} steps, {recorded:,} of them for the CNN, and seeds {list(seeds)}.\n"
    text = "\n".join([title, table(runs, budget), f"{episodes} episodes.\n", fixed_table(fixed)])
    (out / "table.md").write_text(text)
    curves(runs).savefig(out / "curves.png", dpi=90)
    print(text)


if __name__ == "__main__":
    tyro.cli(main)
