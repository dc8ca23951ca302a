"""What the stored files give through public names and commands.

`write.py` records these readings with the release that wrote the files.
"""

import csv
import json
import lzma
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path

import numpy as np

import appo
import soccer_predictor as soccer

MACHINE = appo.Machine(backend="gymnasium", device="cpu", threads=1)
TASKS = {"lander": "lunar-lander", "taught": "taught.toml", "corridor": "corridor.toml"}
"""The task of each folder in runs/."""
CHECKS = {
    "late": ["[H^1 z > 2]^[0,3]", "--explain"],
    "in time": ["[armed]^[0,1] * [z > 1]^[0,2]", "--semantics", "eager"],
    "undecided": ["[z > 3]^[0,9]"],
}


def actions(name):
    """Greedy and sampled actions on fixed observations."""
    rng = np.random.default_rng(0)
    if name == "corridor":
        agent = appo.load("runs/corridor", TASKS[name], seed=0)
        observations = rng.integers(256, size=(40, 1, 17, 17), dtype=np.uint8)
    else:
        agent = appo.load(f"runs/{name}", seed=0)
        observations = rng.uniform(-1, 1, (40, 8 if name == "lander" else 3)).astype(np.float32)
    found = {"features": list(agent.feature_names), "greedy": [], "sampled": []}
    for kind in ("greedy", "sampled"):
        for step, observation in enumerate(observations):
            if step % 10 == 0:
                agent.reset()
            action = agent(observation, {"row": 0}, greedy=kind == "greedy")
            found[kind].append(np.asarray(action).item())
    return found


def resumed(name):
    """The first new row of a run that goes on, and what its summary remembers."""
    before = Path(f"runs/{name}/progress.csv").read_text()
    run = appo.train(
        TASKS[name], out=f"runs/{name}", resume=True, steps=2560, machine=MACHINE, quiet=True
    )
    after = (run.folder / "progress.csv").read_text()
    row = list(csv.DictReader(after.splitlines()))[before.count("\n") - 1]
    figures = ("steps", "episodes", "alpha", "entropy", "value_loss")
    prior = ("offline_", "clone_", "predictor_", "hold_last_", "steps")
    return {
        "rows kept": after.startswith(before),
        "row": {key: float(row[key]) for key in figures},
        "summary": {key: value for key, value in run.summary.items() if key.startswith(prior)},
    }


def demonstrations():
    """The outcomes that a new run finds in shown.npz."""
    small = {"steps": 128, "envs": 4, "hidden": 8, "evaluation_episodes": 4, "screen": False}
    run = appo.train("taught.toml", out="new", machine=MACHINE, quiet=True, **small)
    return {"offline_success_rate": run.summary["offline_success_rate"]}


def games():
    return [
        {
            "source": game.source,
            "actions": int(game.actions.sum()),
            "sums": {k: float(np.nansum(v, dtype=float)) for k, v in asdict(game.frames).items()},
            "receptions": np.flatnonzero(soccer.find_events(game.frames).received).tolist(),
        }
        for game in soccer.read_games("games")
    ]


def forecasts(view):
    model, played = soccer.load_model(f"{view}.safetensors"), soccer.read_games("games")
    forecast = model.predict(played[0].frames[:12])
    return {
        "chances": forecast.chances[-1].tolist(),
        "action_logits": forecast.action_logits[-1].tolist(),
        "unseen frames": soccer.score(model, played).frames,
    }


def check(name):
    formula, *options = CHECKS[name]
    line = [Path(sys.executable).with_name("twtl"), "check", formula, "flight.csv", "--json"]
    return json.loads(subprocess.run([*line, *options], stdout=subprocess.PIPE).stdout)


READINGS = {
    **{f"actions of {name}": (actions, name) for name in TASKS},
    **{f"resume of {name}": (resumed, name) for name in TASKS},
    **{f"predictor on the {view}": (forecasts, view) for view in ("trail", "coordinates")},
    **{f"check {name}": (check, name) for name in CHECKS},
    "demonstrations": (demonstrations,),
    "games": (games,),
}


def read(name, scratch):
    """One reading, of a copy of this folder with its files unpacked."""
    with chdir(shutil.copytree(Path(__file__).parent, Path(scratch, "stored"))):
        for path in Path().rglob("*.xz"):
            path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
        function, *arguments = READINGS[name]
        return function(*arguments)
