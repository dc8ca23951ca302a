"""Nothing is lost: seeds, resuming, failures in mid-run, and files that can't be trusted."""

import json
import os
import pickle
import resource
import shutil
import signal
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_info, threadpool_limits

import appo
from appo.ppo._learner import PpoLearner
from appo.runs._checkpoint import read_checkpoint
from appo.runs._progress import read_progress
from appo.tasks.field import Field
from appo.training import _session

SMALL = {"envs": 4, "rollout": 32, "minibatch": 64, "epochs": 2, "evaluation_episodes": 8}
CHECKPOINT = "checkpoint.safetensors"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """A plot takes longer than one of these runs."""
    monkeypatch.setattr(_session, "plot_run", lambda *arguments: None)


def to_the_right(observations, rng):
    return rng.normal([1, 0], 0.5, (len(observations), 2))


def field(**keys):
    keys = {"env": Field, "episode_steps": 20, "observation": ("x", "y", "vx", "vy")} | keys
    return appo.Task(**{"formula": "[x > -0.5]^[0,15]"} | keys)


def train(task, out, stop_at=None, number=signal.SIGTERM, **changes):
    """A short run, which is sent a signal after `stop_at` steps."""

    def stop(row):
        if stop_at and row["steps"] >= stop_at:
            os.kill(os.getpid(), number)

    options = {"steps": 2000, "quiet": True, "callback": stop} | SMALL | changes
    if stop_at is None:
        return appo.train(task, out=out, **options)
    with pytest.raises(appo.Interrupted) as interruption:
        appo.train(task, out=out, **options)
    assert interruption.value.signal == number


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def learned(folder):
    arrays = {name: array.tobytes() for name, array in load_file(folder / CHECKPOINT).items()}
    return arrays, (folder / "progress.csv").read_text()


@pytest.mark.parametrize("task", [field(offline=to_the_right), "lunar-lander"], ids=["gym", "pool"])
def test_the_same_seed_gives_the_same_run(tmp_path, task):
    method = "appo" if isinstance(task, appo.Task) else "shaping"
    for name, seed, threads in (("a", 1, 1), ("b", 1, 2), ("c", 2, 1)):
        machine = appo.Machine(threads=threads)
        train(task, tmp_path / name, seed=seed, method=method, envs=8, machine=machine)
    assert learned(tmp_path / "a") == learned(tmp_path / "b") != learned(tmp_path / "c")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_row_and_gives_the_handler_back(tmp_path, number):
    handler = signal.getsignal(number)
    train(field(), tmp_path, stop_at=1000, number=number)
    assert 1000 <= read_checkpoint(tmp_path).header.steps == read_progress(tmp_path)["steps"][-1]
    assert not (tmp_path / "summary.json").exists()
    assert signal.getsignal(number) == handler


def test_a_resumed_learner_is_the_one_that_was_stopped(tmp_path, monkeypatch):
    """It takes the same next step, so no weight, moment, scale or schedule can have been lost."""
    task, learners, start = field(offline=to_the_right), [], PpoLearner.start
    monkeypatch.setattr(PpoLearner, "start", lambda *a: learners.append(start(*a)) or learners[-1])
    train(task, tmp_path / "a", stop_at=1400, mixture="gate")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    unbroken = list(learners[0].run())

    for name in "ab":
        appo.train(task, out=tmp_path / name, resume=True, quiet=True)
    assert learned(tmp_path / "a") == learned(tmp_path / "b")
    resumed = read_progress(tmp_path / "a")
    assert len(unbroken) > 2
    for column in unbroken[0]:
        expected = [row[column] for row in unbroken]
        assert resumed[column][-len(unbroken) :] == pytest.approx(expected, rel=1e-5, nan_ok=True)


def test_rows_after_the_checkpoint_are_dropped_and_a_torn_one_too(tmp_path):
    train(field(), tmp_path, stop_at=1000)
    with (tmp_path / "progress.csv").open("a") as file:
        file.write("1140,0.5\n1268,0.")
    (tmp_path / f"{CHECKPOINT}.partial").write_bytes(b"half")
    train(field(), tmp_path, resume=True, steps=3000)
    steps = read_progress(tmp_path)["steps"]
    assert set(np.diff(steps[:-1])) == {128} and steps[-1] > 2990
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(
    ("keys", "changes", "message"),
    [
        ({}, {"resume": False}, "never overwritten. Go on with it by --resume"),
        ({"formula": "[x > -0.4]^[0,15]"}, {}, "its formula is"),
        ({"mode": "repeat"}, {}, "its mode is 'once', and now it is 'repeat'"),
        ({"observation": ("y", "x", "vx", "vy")}, {}, "its observation is"),
        ({}, {"epochs": 3}, "its epochs is 2, and now it is 3"),
        ({}, {"method": "ppo"}, "its method is 'appo'"),
    ],
)
def test_a_run_is_not_overwritten_nor_resumed_as_another(tmp_path, keys, changes, message):
    train(field(), tmp_path, steps=500)
    before = contents(tmp_path)
    with pytest.raises(appo.AppoError, match=message):
        train(field(**keys), tmp_path, **{"resume": True} | changes)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda env: gym.wrappers.RescaleAction(env, -2, 2), "was trained on Actions"),
        (lambda env: gym.wrappers.ReshapeObservation(env, (2, 2)), "was trained on Observations"),
        (lambda env: gym.wrappers.TimeLimit(env, 17), "time limit of 20 steps"),
    ],
)
def test_a_resume_notices_that_the_environments_code_has_changed(tmp_path, change, message):
    wrappers = [lambda env: env]
    task = field(env=lambda: wrappers[-1](Field()))
    train(task, tmp_path, steps=500)
    before = contents(tmp_path)
    wrappers.append(change)
    with pytest.raises(appo.AppoError, match=message):
        train(task, tmp_path, resume=True)
    assert contents(tmp_path) == before


def test_a_moved_project_resumes_until_its_demonstrations_change(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (here := tmp_path / "here").mkdir()
    appo.record_demonstrations(field(), here / "shown.npz", to_the_right, episodes=8)
    (here / "task.toml").write_text(
        'env = "appo.tasks.field:Field"\nobservation = ["x", "y", "vx", "vy"]\nepisode_steps = 20\n'
        'formula = "[x > -0.5]^[0,15]"\ndemonstrations = "shown.npz"'
    )
    train(here / "task.toml", here / "run", steps=500)
    there = here.rename(tmp_path / "there")
    assert train(there / "task.toml", there / "run", resume=True, steps=900).summary["steps"] > 890

    (there / "shown.npz").unlink()
    appo.record_demonstrations(field(), there / "shown.npz", to_the_right, episodes=8, seed=1)
    with pytest.raises(appo.AppoError, match="no longer holds what it held as its demonstrations"):
        train(there / "task.toml", there / "run", resume=True)


def test_a_second_run_in_the_same_folder_is_refused(tmp_path):
    def intrude(row):
        with pytest.raises(appo.AppoError, match="Another run is using"):
            train(field(), tmp_path, resume=True, steps=300)

    assert train(field(), tmp_path, steps=300, callback=intrude).summary["steps"] > 290


class Failing(gym.Wrapper):
    """Goes wrong at its 200th step."""

    def __init__(self, fault):
        super().__init__(Field())
        self.fault, self.taken = fault, 0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.taken += 1
        if self.taken == 200:
            observation, reward = self.fault(observation)
        return observation, reward, *rest


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda seen: (seen * [np.nan, 1, 1, 1], 0), "can't be read.*x"),
        (lambda seen: (seen * [1, 1, np.inf, 1], 0), "inf in its observation, at number 2"),
        (lambda seen: (seen, np.nan), "nan in its reward"),
        (lambda seen: 1 / 0, r"step raised ZeroDivisionError.*test_runs.py, line \d+"),
    ],
)
def test_a_failing_environment_leaves_a_good_checkpoint(tmp_path, monkeypatch, fault, message):
    monkeypatch.setattr(_session, "CHECKPOINT_SECONDS", 0)
    task = field(env=lambda: Failing(fault))
    with pytest.raises(appo.AppoError, match=rf"(?s){message}.*checkpoint of step 1,\d+ .* intact"):
        train(task, tmp_path)
    checkpoint = read_checkpoint(tmp_path)
    assert checkpoint.header.steps == read_progress(tmp_path)["steps"][-1]
    assert all(np.isfinite(array).all() for array in checkpoint.groups["policy"].values())


def zero_second_half(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / CHECKPOINT).unlink(), "safetensors is gone"),
        (lambda run: zero_second_half(run / CHECKPOINT), "is damaged"),
        (lambda run: (run / "progress.csv").unlink(), "has lost rows"),
        (lambda run: zero_second_half(run / "progress.csv"), "has lost rows"),
    ],
)
@pytest.mark.parametrize("stop_at", [None, 500], ids=["finished", "stopped"])
def test_a_damaged_run_is_refused_and_left_as_it_was(tmp_path, damage, message, stop_at):
    train(field(), tmp_path, steps=800, stop_at=stop_at)
    damage(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(appo.AppoError, match=message):
        train(field(), tmp_path, resume=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("stop_at", [None, 400], ids=["finished", "stopped"])
def test_a_resume_that_fails_leaves_every_file_as_it_was(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(_session, "CHECKPOINT_SECONDS", float("inf"))
    task = field(env=lambda: Failing(lambda seen: 1 / 0))
    train(task, tmp_path, steps=600, stop_at=stop_at)
    before = contents(tmp_path)
    with pytest.raises(appo.AppoError, match="ZeroDivisionError"):
        train(task, tmp_path, resume=True)
    assert contents(tmp_path) == before


def test_a_finished_run_stays_whole_until_its_extension_has_finished(tmp_path):
    train(field(), tmp_path, steps=600)
    before = contents(tmp_path)
    train(field(), tmp_path, resume=True, stop_at=1400)
    assert before.items() < contents(tmp_path).items()
    rows = []
    run = appo.train(field(), out=tmp_path, resume=True, quiet=True, callback=rows.append)
    assert rows[0]["steps"] > 1400 and run.summary["steps"] > 1990
    assert contents(tmp_path).keys() == before.keys()
    steps = read_progress(tmp_path)["steps"]
    assert (np.diff(steps) > 0).all() and steps[-1] == read_checkpoint(tmp_path).header.steps


def test_a_resume_with_nothing_left_to_do_changes_nothing(tmp_path):
    summary, before = train(field(), tmp_path, steps=600).summary, contents(tmp_path)
    assert train(field(), tmp_path, steps=600, resume=True).summary == summary
    with pytest.raises(appo.AppoError, match="has taken 600 steps already"):
        train(field(), tmp_path, steps=300, resume=True)
    assert contents(tmp_path) == before


def test_a_run_that_stopped_once_solved_can_go_on(tmp_path):
    task = field(formula="x < 9")
    assert train(task, tmp_path, until_solved=True).summary["steps"] < 1500
    assert train(task, tmp_path, resume=True, until_solved=False).summary["steps"] > 1990


@pytest.mark.parametrize("where", [-1, -3000, "header"])
def test_one_changed_bit_in_a_checkpoint_is_noticed(tmp_path, where):
    data = bytearray((train(field(), tmp_path, steps=200).folder / CHECKPOINT).read_bytes())
    data[data.index(b"[0,15]") + 4 if where == "header" else where] ^= 1
    (tmp_path / CHECKPOINT).write_bytes(data)
    with pytest.raises(appo.AppoError, match="is damaged"):
        appo.load(tmp_path)


@pytest.mark.parametrize("run", ["crane", "lander"])
def test_a_checkpoint_of_format_1_with_its_second_half_zeroed_is_refused(tmp_path, run):
    shutil.copytree(Path(__file__).with_name("earlier_runs") / run, tmp_path / run)
    zero_second_half(tmp_path / run / CHECKPOINT)
    with pytest.raises(appo.AppoError, match="is damaged"):
        appo.load(tmp_path / run)


def test_a_checkpoint_with_no_digest_opens_unless_its_weights_are_wiped(tmp_path):
    """Format 1 is from before the scout, so it holds none."""
    rewrite(train(field(), tmp_path, steps=200, scout=False).folder, version="1")
    appo.load(tmp_path)
    zero_second_half(tmp_path / CHECKPOINT)
    with pytest.raises(appo.AppoError, match="is damaged"):
        appo.load(tmp_path)


@pytest.mark.parametrize(
    ("changes", "used"),
    [({}, [2.5e-3, 1.0, 0.8]), ({"warm_start": True, "std": 0.3}, [1e-3, 1.33, 0.3])],
)
def test_settings_json_holds_the_values_that_were_used(tmp_path, changes, used):
    """The script leads away from the goal, so the screen drops it unless it is asked for."""
    task = field(offline=lambda observations: -np.ones((len(observations), 2)))
    train(task, tmp_path, steps=600, **changes)
    stored = json.loads((tmp_path / "settings.json").read_text())["settings"]
    assert [stored[name] for name in ("learning_rate", "temperature", "std")] == used
    assert [name for name, value in stored.items() if value is None] == ["start_from"]


@pytest.mark.parametrize(("room", "name"), [(4000, CHECKPOINT), (400, "progress.csv")])
def test_a_full_disk_leaves_a_good_checkpoint_and_whole_rows(tmp_path, room, name):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(appo.AppoError, match=f"Can't write .*{name}.* intact"):
            full = (room, limits[1])
            train(
                field(),
                tmp_path,
                callback=lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, full),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "progress.csv").read_text().endswith("\n")
    train(field(), tmp_path, resume=True)
    assert set(np.diff(read_progress(tmp_path)["steps"][:-1])) == {128}


def test_memory_does_not_grow_with_the_steps(tmp_path):
    """benchmarks/endurance.py measures the whole process, over five million steps."""
    used = []

    def measure(row):
        if not tracemalloc.is_tracing() and row["episodes"] == 100:
            tracemalloc.start()
        used.append(tracemalloc.get_traced_memory()[0])

    try:
        train(field(), tmp_path, steps=12_000, callback=measure)
    finally:
        tracemalloc.stop()
    # Keeping as little as each episode's figures would take 60 kB.
    assert np.median(used[-9:]) - np.median(used[len(used) // 2 :][:9]) < 25_000


@pytest.mark.parametrize("minibatch", [127, 1])
def test_a_minibatch_of_one_step_does_no_harm(tmp_path, minibatch):
    train(field(), tmp_path, steps=700, minibatch=minibatch, epochs=1)
    assert all(np.isfinite(a).all() for a in read_checkpoint(tmp_path).groups["policy"].values())
    assert np.isfinite(read_progress(tmp_path)["value_loss"]).all()


def test_tensorboard_has_the_rows_of_progress_csv_once_each(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(field(), tmp_path, stop_at=800, tensorboard=True)
    saved = contents(tmp_path)
    train(field(), tmp_path, stop_at=1300, tensorboard=True, resume=True)
    # As after a kill, the log has gone further than the checkpoint.
    for name in ("progress.csv", CHECKPOINT):
        (tmp_path / name).write_bytes(saved[Path(name)])
    train(field(), tmp_path, tensorboard=True, resume=True)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("entropy")
    rows = read_progress(tmp_path)
    assert [event.step for event in logged] == rows["steps"].tolist()
    assert [event.value for event in logged] == pytest.approx(rows["entropy"], rel=1e-5)


def rewrite(folder, version="1", **task):
    path = folder / CHECKPOINT
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["header"])
    header["task"] |= task
    save_file(load_file(path), path, {"version": version, "header": json.dumps(header)})


@pytest.mark.parametrize(
    "keys",
    [
        {"env": "planted:make"},
        {"env": "planted:Pendulum-v1"},
        {"env": "Pendulum-v1", "signals": "planted:make"},
        {"env": "Pendulum-v1", "batched_env": "planted:make"},
        {"env": "Pendulum-v1", "env_options": {"g": 1}},
        {"env": "planted:make", "name": "two-routes"},
    ],
)
def test_no_code_that_a_run_names_is_imported(tmp_path, monkeypatch, keys):
    (tmp_path / "planted.py").write_text("def make(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    run = train(field(), tmp_path / "run", steps=200).folder
    rewrite(run, offline="planted:make", predictor="planted:make", **keys)
    if "signals" not in keys:
        appo.load(run)(np.zeros(4, np.float32))
    with pytest.raises(appo.AppoError, match="Give the task as well"):
        appo.evaluate(run)
    assert appo.evaluate(run, field(), episodes=2).episodes == 2
    assert "planted" not in sys.modules
    with pytest.raises(appo.AppoError, match="The run's observation was"):
        appo.evaluate(run, replace(field(), observation=("y", "x", "vx", "vy")))


def test_a_pickle_a_stump_or_a_later_version_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    run = train(field(), tmp_path / "run", steps=200).folder
    whole = (run / CHECKPOINT).read_bytes()
    rewrite(run, version="3")
    with pytest.raises(appo.AppoError, match="format version 3"):
        appo.load(run)
    for data in (pickle.dumps(Trap()), whole[: len(whole) // 2], b""):
        (run / CHECKPOINT).write_bytes(data)
        with pytest.raises(appo.AppoError, match="is damaged"):
            appo.load(run)
    assert not (tmp_path / "sprung").exists()


def test_training_keeps_to_its_threads_and_gives_them_back(tmp_path):
    def threads():
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return torch.get_num_threads(), blas

    before, during = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        with threadpool_limits(2, "blas"):
            outside = threads()
            train(field(), tmp_path, steps=500, callback=lambda row: during.append(threads()))
            assert threads() == outside
    finally:
        torch.set_num_threads(before)
    assert during[-1] == (1, {1})


def test_shaping_reaches_the_update_and_never_the_reported_figures(tmp_path):
    """No episode can succeed, so without shaping the critic has nothing to learn."""
    task, runs = field(formula="[x > 0.9]^[0,15]"), {}
    for name in ("none", "potential", "guidance"):
        parts = {"potential": "mean" if name == "potential" else "none"}
        train(task, tmp_path / name, steps=600, guidance=name == "guidance", **parts)
        runs[name] = read_progress(tmp_path / name)
        assert np.nanmax(np.abs(runs[name]["mean_return"])) == 0
    assert not runs["none"]["value_loss"].any()
    assert runs["potential"]["value_loss"][0] > 0.1 < runs["guidance"]["value_loss"][0]
