"""Comparisons and collectors on a Ray cluster of two nodes, which keeps to 127.0.0.1."""

import os
import signal
import socket
import tempfile

import gymnasium as gym
import psutil
import pytest

import appo
from appo import _workers
from appo.runs._progress import read_progress
from appo.tasks.field import Field

SMALL = {"steps": 3000, "envs": 4, "rollout": 32, "learning_rate": 1e-3, "evaluation_episodes": 20}
FORMULA = "[x > -0.6]^[0,15]"


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        # Otherwise Ray finds its address by a socket to 8.8.8.8, and listens on every interface.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("HOME", home)
        pytest.importorskip("ray")
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER
        # Even with no dashboard and no usage statistics, this server asks for cloud metadata.
        patch.setattr(node.Node, "start_api_server", lambda *args, **kwargs: None)
        # A node that is found to have a TPU asks for metadata too.
        options = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}}
        nodes = Cluster(shutdown_at_exit=False)
        try:
            nodes.add_node(include_dashboard=False, no_monitor=True, **options)
            nodes.add_node(**options)
            yield nodes
        finally:
            nodes.shutdown()


def fatal_field(marker, steps):
    """A task whose environment kills the first other process in which it has taken `steps`."""
    driver = os.getpid()

    class Fatal(gym.Wrapper):
        taken = 0

        def step(self, action):
            self.taken += 1
            if self.taken == steps and os.getpid() != driver:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return self.env.step(action)
                os.kill(os.getpid(), signal.SIGKILL)
            return self.env.step(action)

    return appo.Task(lambda: Fatal(Field()), FORMULA, ("x", "y", "vx", "vy"), episode_steps=20)


def without_seconds(table):
    rows = [line.split(" | ") for line in table.splitlines() if "| seconds |" not in line]
    column = rows[0].index("Seconds, median")
    return [row[:column] + row[column + 1 :] for row in rows]


def test_a_comparison_that_loses_a_worker_gives_the_local_table(cluster, tmp_path):
    task, grid = fatal_field(tmp_path / "killed", 400), (["shaping", "ppo"], [0, 1])
    local = appo.compare([task], *grid, tmp_path / "local", workers=1, quiet=True, **SMALL)
    assert not (tmp_path / "killed").exists()
    machine = appo.Machine(ray=cluster.address)
    remote = appo.compare([task], *grid, tmp_path / "ray", machine=machine, quiet=True, **SMALL)

    assert (tmp_path / "killed").exists()
    assert without_seconds(remote.table()) == without_seconds(local.table())
    tables = sorted((tmp_path / "local").rglob("progress.csv"))
    assert len({path.read_text() for path in tables}) == 4
    for path in tables:
        twin = tmp_path / "ray" / path.relative_to(tmp_path / "local")
        assert twin.read_text() == path.read_text()
        appo.load(twin.parent)


def test_collectors_train_and_a_lost_one_is_a_clear_error(cluster, tmp_path):
    task, machine = fatal_field(tmp_path / "killed", 400), appo.Machine(ray=cluster.address)
    addresses = set()

    def note_sockets(row):
        for process in psutil.Process().children(recursive=True) if not addresses else ():
            if process.status() != psutil.STATUS_ZOMBIE:
                ends = [(c.laddr, c.raddr) for c in process.net_connections()]
                addresses.update(end.ip for pair in ends for end in pair if end)

    options = {"out": tmp_path / "run", "quiet": True, **SMALL}
    with pytest.raises(appo.AppoError, match=r"worker on the Ray cluster has died.*is intact"):
        appo.train(task, machine=machine, callback=note_sockets, **options)
    steps = read_progress(tmp_path / "run")["steps"]
    assert len(steps) > 5
    assert set(steps[1:] - steps[:-1]) == {4 * 32}
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert appo.train(task, resume=True, **options).summary["steps"] > 2990


def test_a_refusal_on_a_worker_comes_back_as_one_message(cluster, tmp_path):
    task = appo.Task(Field, FORMULA, ("x", "y", "vx", "vy"), offline=lambda seen: seen[0])
    machine = appo.Machine(ray=cluster.address)
    with pytest.raises(appo.AppoError, match=r"^In the run .*appo.0: The offline policy failed"):
        appo.compare([task], ["appo"], [0], tmp_path, machine=machine, quiet=True, **SMALL)


def test_under_uv_run_the_working_folder_is_not_uploaded(cluster, tmp_path, monkeypatch):
    from ray._private import ray_constants
    from ray._private.runtime_env import uv_runtime_env_hook

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", raising=False)
    monkeypatch.setattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run", "x"])
    with _workers.cluster(cluster.address) as ray:
        assert not ray.get_runtime_context().runtime_env


def test_a_cluster_that_is_not_there_is_refused_at_once(cluster, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        machine = appo.Machine(ray=f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(appo.AppoError, match="Can't reach the Ray cluster"):
            appo.train("two-routes", out=tmp_path / "run", machine=machine)
    assert not (tmp_path / "run").exists()
