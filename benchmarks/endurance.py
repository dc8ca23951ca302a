"""Kill a run again and again, and watch the memory of a long one.

python benchmarks/endurance.py kills [COUNT]
python benchmarks/endurance.py memory [TASK]
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

import appo
from appo.runs._checkpoint import read_checkpoint

ROWS = 32 * 32
# appo-train, with checkpoints so frequent that many kills land in the writing of one.
TRAIN = """
import sys
from appo.commands._train import main
from appo.training import _session
_session.CHECKPOINT_SECONDS = float(sys.argv[1])
main(sys.argv[2:])
"""


def rows_of(folder):
    """The rows of progress.csv, after a check that none is torn, doubled or missing."""
    text = (folder / "progress.csv").read_text() if (folder / "progress.csv").exists() else ""
    assert not text or text.endswith("\n"), "a torn row"
    names, *rows = csv.reader(text.splitlines() or [""])
    assert all(len(row) == len(names) for row in rows), "a torn row"
    steps = [int(row[0]) for row in rows]
    assert all(b - a == ROWS for a, b in pairwise(steps[:-1])), steps
    return rows


def kills(count=20, seed=0):
    """One kill in four comes at any time from the start, and the others once training has begun."""
    rng, kept, saved, start_up = random.Random(seed), [], 0, 5.0
    options = {"method": "shaping", "envs": 32, "rollout": 32, "evaluation_episodes": 8}
    flags = [f"--{name}={value}" for name, value in options.items()]
    print("| Kill | Seconds in | Checkpoint's step | Steps lost |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "run"
        arguments = ["two-routes", f"--out={folder}", "--resume", "--quiet", "--steps=9999999"]
        for kill in range(1, int(count) + 1):
            interval, began = ("0.3", "0")[kill % 2], time.time()
            with subprocess.Popen(
                [sys.executable, "-c", TRAIN, interval, *arguments, *flags]
            ) as run:
                if kill % 4 == 0 or (kill == 1 and int(count) > 4):
                    time.sleep(rng.uniform(0, start_up))
                else:
                    wait_for_an_update(run, folder, began)
                    start_up = time.time() - began
                    time.sleep(rng.uniform(0, 1))
                assert run.poll() is None, "the run ended by itself"
                run.kill()
            rows, before = rows_of(folder), saved
            if (folder / "checkpoint.safetensors").exists():
                saved = read_checkpoint(folder).header.steps
            assert saved >= before and rows[: len(kept)] == kept, "something saved was lost"
            kept = [row for row in rows if int(row[0]) <= saved]
            lost = (len(rows) - len(kept)) * ROWS
            print(f"| {kill} | {time.time() - began:.1f} | {saved:,} | {lost:,} |", flush=True)
        assert kept, "no kill came after a checkpoint with any training in it"
        summary = appo.train("two-routes", out=folder, resume=True, quiet=True, steps=saved + ROWS)
        assert rows_of(folder)[:-1] == kept and summary.summary["steps"] == saved + ROWS
    return saved


def wait_for_an_update(run, folder, since):
    checkpoint, table = folder / "checkpoint.safetensors", folder / "progress.csv"
    while run.poll() is None and not (checkpoint.exists() and checkpoint.stat().st_mtime > since):
        time.sleep(0.02)
    size = table.stat().st_size
    while run.poll() is None and table.stat().st_size == size:
        time.sleep(0.02)


def memory(task="pendulum"):
    steps, sizes = 10 * appo.Settings().steps, {}

    def note(row):
        sizes.setdefault(int(10 * row["steps"] / steps + 0.01), psutil.Process().memory_info().rss)

    with tempfile.TemporaryDirectory() as folder:
        appo.train(task, out=folder, steps=steps, quiet=True, callback=note)
    print("| Steps | Resident memory, MB |\n| --- | --- |")
    for tenth, size in sizes.items():
        print(f"| {tenth * steps // 10:,} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    {"kills": kills, "memory": memory}[sys.argv[1]](*sys.argv[2:])
