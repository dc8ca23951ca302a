"""The CNN beside its three baselines, on the held-out games of a folder.

Models that OUT already holds are not trained again. It writes table.md and scores.png there.
"""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

import soccer_predictor as soccer

VIEWS = {"trail": "CNN, trail", "frame": "CNN, single frame", "coordinates": "Coordinates"}
SHOWN = (1, 5, 10, 20)


def table(results):
    first = next(iter(results.values()))
    header = ["Model", *(f"AP at {k}" for k in SHOWN), "AP, 5 to 20", "The same, ball owned"]
    header += ["Calibration error, mean and worst", "At 0.7 or more: said, true", "Actions"]

    def precisions(values, owned):
        pairs = ((np.mean(values[4:]), first.early[1]), (owned, first.owned[1]))
        means = [f"{mean:.3f} ({mean / base:.1f}x)" for mean, base in pairs]
        return [*(f"{values[k - 1]:.2f}" for k in SHOWN), *means]

    constant = precisions(first.base_rate, first.owned[1])
    rows = [["Base rate", *constant, "", "", f"{first.commonest_action:.2f}"]]
    for name, s in results.items():
        errors = f"{np.mean(s.calibration_error):.3f}, {max(s.calibration_error):.3f}"
        confident = f"{s.confident_chance:.2f}, {s.confident_frequency:.2f}"
        accuracy = f"{s.action_accuracy:.2f}"
        rows.append(
            [name, *precisions(s.average_precision, s.owned[0]), errors, confident, accuracy]
        )
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    return "\n".join([str(first).splitlines()[0], "", *lines, ""]).replace("nan", "-")


def plot(results):
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, scores in results.items():
        ahead = np.arange(len(scores.base_rate)) + 1
        left.plot(ahead, scores.average_precision, label=name)
        right.plot(ahead, scores.calibration_error)
    left.plot(ahead, scores.base_rate, "k:", label="Base rate")
    for axes, title in ((left, "Average precision before the kick"), (right, "Calibration error")):
        axes.set(title=title, xlabel="steps ahead", xticks=(1, 5, 10, 15, 20), ylim=0)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def main(games: Path, out: Path, /, epochs: int = 6, seed: int = 0, device: str = "cpu"):
    """Train on GAMES, which `soccer record` or `soccer import` made."""
    played, results = soccer.read_games(games), {}
    for view, name in VIEWS.items():
        if not (path := out / f"{view}-{epochs}-{seed}.safetensors").exists():
            soccer.fit(played, view, epochs=epochs, seed=seed, device=device).save(path)
        results[name] = soccer.score(soccer.load_model(path), played)
    (out / "table.md").write_text(table(results))
    plot(results).savefig(out / "scores.png", dpi=90)
    print(table(results))


if __name__ == "__main__":
    tyro.cli(main)
