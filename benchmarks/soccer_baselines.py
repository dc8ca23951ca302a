"""The CNN beside its three baselines, on the held-out games of a folder.

Each seed is another split of the games. Models that OUT already holds are not trained again.
It writes table.md and scores.png there.
"""

import sys
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

import soccer_predictor as soccer

VIEWS = {"trail": "CNN, trail", "frame": "CNN, single frame", "coordinates": "Coordinates"}
SHOWN = (1, 5, 10, 20)
TRUST = {
    "Confident: chance given": "confident_chance",
    "Confident: came true": "confident_frequency",
    "Action accuracy": "action_accuracy",
}


def spread(values, form=".2f"):
    """The mean over seeds, and the range."""
    mean = f"{np.mean(values):{form}}"
    return f"{mean} ({min(values):{form}}-{max(values):{form}})" if len(values) > 1 else mean


def markdown(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def tables(results):
    """How well each model ranks the frames, and how far its chances and actions are right."""
    first = next(iter(results.values()))

    def mean(seeds, name):
        return np.mean([getattr(scores, name) for scores in seeds], axis=0)

    def at_steps(seeds, name):
        return [f"{mean(seeds, name)[k - 1]:.2f}" for k in SHOWN]

    ranks = [["Base rate", *at_steps(first, "base_rate"), "1", "1"]]
    trust = [["Commonest action", "", "", "", f"{mean(first, 'commonest_action'):.2f}"]]
    for name, seeds in results.items():
        lifts = np.array([np.divide((s.early[0], s.unconditional), s.early[1]) for s in seeds])
        ranks.append([name, *at_steps(seeds, "average_precision"), *map(spread, lifts.T)])
        error = spread([np.mean(s.calibration_error) for s in seeds], ".3f")
        trust.append([name, error, *(f"{mean(seeds, field):.2f}" for field in TRUST.values())])
    ahead = [f"Precision {k / 10:g} s ahead" for k in SHOWN]
    parts = [
        "".join(f"{str(scores).splitlines()[0]}\n" for scores in first),
        markdown(["Model", *ahead, "Lift", "Lift, unconditional"], ranks),
        markdown(["Model", "Calibration error", *TRUST], trust),
    ]
    return "\n".join(parts).replace("nan", "-")


def plot(results):
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)

    def draw(axes, seeds, name, *style, **label):
        means = np.mean([getattr(scores, name) for scores in seeds], axis=0)
        axes.plot(np.arange(len(means)) + 1, means, *style, **label)

    for name, seeds in results.items():
        draw(left, seeds, "average_precision", label=name)
        draw(right, seeds, "calibration_error")
    draw(left, seeds, "base_rate", "k:", label="Base rate")
    for axes, title in ((left, "Average precision before the kick"), (right, "Calibration error")):
        axes.set(title=title, xlabel="steps ahead", xticks=(1, 5, 10, 15, 20), ylim=0)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def main(
    games: Path,
    out: Path,
    /,
    epochs: int = 6,
    seeds: tuple[int, ...] = (0, 4, 5),
    device: str = "cpu",
):
    """Train on GAMES, which `soccer record` or `soccer import` made. Seeds 1 to 3 were tuned on."""
    played, results = soccer.read_games(games), {name: [] for name in VIEWS.values()}
    for seed in seeds:
        for view, name in VIEWS.items():
            if not (path := out / f"{view}-{epochs}-{seed}.safetensors").exists():
                soccer.fit(played, view, epochs=epochs, seed=seed, device=device).save(path)
            if not set((model := soccer.load_model(path)).seen) <= {g.source for g in played}:
                sys.exit(f"{path} was trained on other games. Choose another OUT.")
            results[name].append(soccer.score(model, played))
    (out / "table.md").write_text(tables(results))
    plot(results).savefig(out / "scores.png", dpi=90)
    print(tables(results))


if __name__ == "__main__":
    tyro.cli(main)
