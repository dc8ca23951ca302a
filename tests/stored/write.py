"""How the files in this folder were made, with the release 42aba96 installed.

They stand for what users have stored, so never write them again. A new format gets new files.
"""

import json
import lzma
import signal
import tempfile
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import own_task
import torch
from readings import MACHINE, READINGS, read

import appo
import soccer_predictor as soccer
from appo.runs._checkpoint import read_checkpoint, write_checkpoint

SMALL = {"steps": 2048, "envs": 4, "hidden": 8, "offline_steps": 512, "evaluation_episodes": 4}


def push(observation):
    return 2.0 * (observation[:, 2:] > 0) - 1


def interrupt(row):
    if row["steps"] > 1500:
        signal.raise_signal(signal.SIGINT)


def write_runs():
    options = SMALL | {"screen": False, "machine": MACHINE, "quiet": True}
    appo.train("lunar-lander", out="runs/lander", **options)
    # A task file would put this folder's full path into the run.
    taught = replace(appo.load_task("taught.toml"), demonstrations="shown.npz")
    appo.record_demonstrations(taught, "shown.npz", push, episodes=20, machine=MACHINE)
    appo.train(taught, out="runs/taught", predictor="lstm", **options)
    own_task.habit.logits *= -1
    with suppress(appo.Interrupted):
        appo.train("corridor.toml", out="runs/corridor", callback=interrupt, **options)
    own_task.habit.logits *= -1
    checkpoint = read_checkpoint(Path("runs/corridor"))
    for group in checkpoint.groups.values():
        group |= {name: thinned(array) for name, array in group.items() if array.size > 4000}
    write_checkpoint(Path("runs/corridor"), checkpoint)
    pack(Path("runs/corridor/checkpoint.safetensors"))


def write_soccer():
    games = soccer.record("academy", "games", 120, limit=30, quiet=True)
    for view in ("trail", "coordinates"):
        model = soccer.fit(games, view, epochs=2, quiet=True)
        for weights in model.network.parameters():
            weights.data = torch.from_numpy(4 * thinned(weights.detach().numpy()))
        model.save(path := Path(f"{view}.safetensors"))
        pack(path)


def thinned(array):
    """Only the largest numbers, in half precision, so that the file packs small."""
    least = np.sort(np.abs(array), axis=None)[-2000:][0]
    return np.where(np.abs(array) >= least, array, 0).astype(np.float16).astype(array.dtype)


def pack(path):
    Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
    path.unlink()


if __name__ == "__main__":
    with chdir(Path(__file__).parent), tempfile.TemporaryDirectory() as scratch:
        write_runs()
        write_soccer()
        for path in [*Path().rglob("plot.png"), *Path().rglob(".lock")]:
            path.unlink()
        lines = [f'"{name}": {json.dumps(read(name, Path(scratch, name)))}' for name in READINGS]
        Path("recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
