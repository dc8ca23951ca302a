"""Optimise a robot's path by gradient, until it meets a mission of three stages and an obstacle.

python examples/gradient_mission.py [PICTURE.png]
"""

import sys

import matplotlib.pyplot as plt
import torch

import twtl
import twtl.torch

# Each disc is (x, y, radius). The straight ways to the shelf and to the dock cross the pond.
DISCS = {"shelf": (8, 7, 0.8), "desk": (1.5, 6, 0.8), "dock": (8, 2, 0.8), "pond": (4.7, 4.8, 1.9)}
START, TOP_SPEED = (1.0, 1.0), 0.8

MISSION = twtl.parse(
    "([H^2 shelf]^[0,20] * [H^2 desk]^[0,16] * [H^2 dock]^[0,18]) while !pond",
    definitions={name: f"norm(p[0] - {x}, p[1] - {y}) < {r}" for name, (x, y, r) in DISCS.items()},
)


def path_of(controls):
    """Positions, (T, 2), under controls that are squashed to stay below the top speed."""
    velocity = TOP_SPEED * controls / (1 + controls.square().sum(1, keepdim=True)).sqrt()
    return torch.cat([torch.tensor([START]), velocity]).cumsum(0)


def optimise(most_steps=400):
    """The path and its exact robustness at each step, up to the first that meets the mission."""
    controls = torch.zeros(MISSION.horizon, 2, requires_grad=True)
    history = []
    for _ in range(most_steps):
        path = path_of(controls)
        trace = {"p": path.detach()}
        history.append((trace["p"], MISSION.robustness(trace)))
        if MISSION.satisfied(trace):
            return history
        smooth = twtl.torch.robustness(MISSION, {"p": path}, temperature=0.1)
        jerkiness = controls.diff(dim=0).square().mean()
        (slope,) = torch.autograd.grad(smooth - jerkiness, controls)
        with torch.no_grad():
            controls += 0.4 * slope / slope.norm()
    raise SystemExit(f"the mission is not met after {most_steps} steps")


def draw(history, file):
    paths, values = zip(*history, strict=True)
    figure, (ground, curve) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    for name, (x, y, radius) in DISCS.items():
        colour = "tab:red" if name == "pond" else "tab:green"
        ground.add_patch(plt.Circle((x, y), radius, color=colour, alpha=0.25))
        ground.annotate(name, (x, y - 0.6 * radius), ha="center", va="center")
    for index, path in enumerate(paths[10:-1:10]):
        ground.plot(*path.T, color="0.8", linewidth=0.8, label=None if index else "every 10th step")
    ground.plot(*paths[-1].T, ".-", label="the result")
    ground.plot(*START, "ks", label="start")
    ground.set(aspect="equal", title="Shelf, then desk, then dock, and never the pond")
    ground.legend(loc="lower center", ncols=3, fontsize="small")
    ground.set(xlim=(0, 10), ylim=(-0.3, 8.5))
    curve.axhline(0, color="0.8")
    curve.plot(values)
    curve.set(xlabel="step of the optimiser", title="Exact robustness")
    figure.savefig(file, dpi=90)


if __name__ == "__main__":
    torch.set_num_threads(1)  # These tensors are too small to gain from more.
    history = optimise()
    print(f"Met after {len(history) - 1} steps, with a robustness of {history[-1][1]:.3f}.")
    draw(history, sys.argv[1] if len(sys.argv) > 1 else "gradient_mission.png")
