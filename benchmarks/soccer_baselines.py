"""The CNN beside its three baselines, on the held-out games of a folder.

Each seed is another split of the games. Models that OUT already holds are not trained again.
It writes table.md and scores.png there.
"""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

import soccer_predictor as soccer

VIEWS = {"trail": "CNN, trail", "frame": "CNN, single frame", "coordinates": "Coordinates"}
SHOWN = (1, 5, 10, 20)


def spread(values, form=".2f"):
    """The mean over seeds, and the range."""
    mean = f"{np.mean(values):{form}}"
    return f"{mean} ({min(values):{form}}-{max(values):{form}})" if len(values) > 1 else mean


def table(results):
    first = next(iter(results.values()))
    header = ["Model", *(f"AP at {k}" for k in SHOWN), "AP, 5 to 20, over the base rate"]
    header += ["The same, unconditional", "Calibration error", "At 0.7 or more: said, true"]

    def at_steps(seeds, name):
        return [f"{np.mean([getattr(s, name)[k - 1] for s in seeds]):.2f}" for k in SHOWN]

    commonest = f"{np.mean([s.commonest_action for s in first]):.2f}"
    rows = [["Base rate", *at_steps(first, "base_rate"), "1", "1", "", "", commonest]]
    for name, seeds in results.items():
        said, true = np.mean([(s.confident_chance, s.confident_frequency) for s in seeds], axis=0)
        figures = [
            spread([s.early[0] / s.early[1] for s in seeds]),
            spread([s.unconditional / s.early[1] for s in seeds]),
            spread([np.mean(s.calibration_error) for s in seeds], ".3f"),
            f"{said:.2f}, {true:.2f}",
            f"{np.mean([s.action_accuracy for s in seeds]):.2f}",
        ]
        rows.append([name, *at_steps(seeds, "average_precision"), *figures])
    header.append("Actions")
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    sizes = [str(scores).splitlines()[0] for scores in first]
    return "\n".join([*sizes, "", *lines, ""]).replace("nan", "-")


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
            results[name].append(soccer.score(soccer.load_model(path), played))
    (out / "table.md").write_text(table(results))
    plot(results).savefig(out / "scores.png", dpi=90)
    print(table(results))


if __name__ == "__main__":
    tyro.cli(main)
