"""Real processes: kills, collectors, and the workers of a comparison."""

import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import appo
from appo.runs._checkpoint import read_checkpoint
from appo.runs._progress import read_progress

ROOT = Path(__file__).parents[2]


def test_two_kills_lose_only_the_steps_since_a_checkpoint():
    kills = runpy.run_path(str(ROOT / "benchmarks" / "endurance.py"))["kills"]
    assert kills(2) > 2048


def test_a_collector_that_dies_is_a_clear_error(tmp_path):
    def kill_a_collector(row):
        if row["steps"] > 3600:
            children = psutil.Process().children()
            next(c for c in children if "--multiprocessing-fork" in c.cmdline()).kill()

    options = {"mixture": "gate", "offline_steps": 500, "envs": 5, "rollout": 32, "quiet": True}
    machine = appo.Machine(collectors=2)
    with pytest.raises(appo.AppoError, match=r"worker process has died.*is intact"):
        appo.train(
            "two-routes", out=tmp_path, machine=machine, callback=kill_a_collector, **options
        )
    rows = read_progress(tmp_path)
    assert set(np.diff(rows["steps"])) == {5 * 32}
    assert rows["episodes"][-1] > 5 and (rows["alpha"] < 1).all()
    assert not [c for c in psutil.Process().children() if "--multiprocessing-fork" in c.cmdline()]


def test_the_workers_of_a_killed_comparison_save_and_leave(tmp_path):
    command = [Path(sys.executable).with_name("appo-compare"), "two-routes", "--methods", "ppo"]
    command += ["--seeds", "0", "1", "2", "--workers", "2", "--out", tmp_path, "--quiet"]
    with subprocess.Popen(command) as comparison:
        while len([p for p in tmp_path.rglob("progress.csv") if p.stat().st_size]) < 2:
            assert comparison.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(comparison.pid).children()
        comparison.send_signal(signal.SIGKILL)
    deadline = time.time() + 30
    while any(map(is_alive, workers)):
        assert time.time() < deadline
        time.sleep(0.05)
    folders = [path.parent for path in tmp_path.rglob("progress.csv")]
    assert len(folders) == 2
    for folder in folders:
        assert read_checkpoint(folder).header.steps == read_progress(folder)["steps"][-1]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
