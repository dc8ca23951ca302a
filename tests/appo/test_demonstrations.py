"""Demonstrations: the formats, and what is refused."""

import json
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest

import appo
from appo.commands import _record, _train
from appo.demonstrations._datasets import read_demonstrations
from appo.demonstrations._replay import replay
from appo.environment._problem import Problem

# Two episodes in the corridor. The first goes there and back, and the second stays at home.
PATHS = [[0, 1, 2, 3, 4, 4, 4, 4, 3, 2, 1, 0], [0, 0, 0, 0, 0, 0, 0]]
ACTIONS = [[1] * 7 + [0] * 4, [0] * 6]


@pytest.fixture
def arrays():
    return {
        "observations": np.array([x for path in PATHS for x in path[:-1]], float)[:, None],
        "next_observations": np.array([x for path in PATHS for x in path[1:]], float)[:, None],
        "actions": np.concatenate(ACTIONS),
        "terminations": np.zeros(17, bool),
        "truncations": np.isin(np.arange(17), (10, 16)),
    }


@pytest.fixture
def read(corridor, tmp_path):
    problem = Problem.of(corridor())

    def lived(arrays):
        np.savez(tmp_path / "shown.npz", **arrays)
        return replay(problem, read_demonstrations(str(tmp_path / "shown.npz"), problem))

    return lived


def test_a_file_is_judged_by_the_task(read, arrays):
    lived = read(arrays)
    assert sorted((e.success, e.steps) for e in lived.finished) == [(0, 6), (1, 11)]
    assert lived.rewards.tolist() == [0] * 10 + [1] + [0] * 6
    assert lived.returns(lived.rewards, 0.5)[8:13].tolist() == [0.25, 0.5, 1, 0, 0]
    assert lived.features[:, 0].tolist() == arrays["observations"][:, 0].tolist()


SPELLINGS = {
    "d4rl names": lambda a: {
        {"terminations": "terminals", "truncations": "timeouts"}.get(k, k): v for k, v in a.items()
    },
    "capitals": lambda a: {k.title(): v for k, v in a.items()},
    "all floats": lambda a: {k: v.astype(np.float32) for k, v in a.items()},
    "all columns": lambda a: {k: v.reshape(-1, 1) for k, v in a.items()},
    "all flat": lambda a: {k: v.ravel() for k, v in a.items()},
    "one flag": lambda a: {k: v for k, v in a.items() if k != "terminations"},
    "a ragged info": lambda a: a | {"infos.seen": np.fromiter(map(range, range(17)), object)},
    "a note": lambda a: a | {"note": np.array("recorded on Monday")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same_steps(read, arrays, spelling):
    clean, other = read(arrays), read(SPELLINGS[spelling](arrays))
    assert (clean.features == other.features).all() and (clean.actions == other.actions).all()


def test_without_next_observations_each_last_step_is_left_out(read, arrays):
    clean = read(arrays)
    del arrays["next_observations"]
    assert (read(arrays).features == np.delete(clean.features, (10, 16), axis=0)).all()


def spoilt(name, row, value):
    def spoil(arrays):
        values = arrays[name].astype(float)
        values[row] = value
        return arrays | {name: values}

    return spoil


FAULTS = [
    (lambda a: {}, "no steps"),
    (lambda a: {k: v[:0] for k, v in a.items()}, "no steps"),
    (lambda a: {k: v[:14] for k, v in a.items()}, "episode 1 is cut short"),
    (lambda a: a | {"actions": a["actions"][:13]}, "13 rows for 17 steps.*episode 1, step 2"),
    (spoilt("observations", 12, np.nan), "episode 1, step 1: observations holds nan"),
    (spoilt("next_observations", 3, np.inf), "episode 0, step 3: next_observations holds inf"),
    (spoilt("actions", 11, np.nan), "episode 1, step 0: actions holds nan"),
    (spoilt("actions", 15, 2), "episode 1, step 4: the action holds 2.*from 0 to 1"),
    (spoilt("actions", 1, 0.5), "episode 0, step 1: the action holds 0.5"),
    (lambda a: a | {"observations": np.zeros((17, 3))}, r"episode 0.*shape \(3,\).*have \(1,\)"),
    (lambda a: a | {"actions": np.zeros((17, 2))}, r"episode 0.*shape \(2,\)"),
    (lambda a: a | {"actions": np.array([None] * 17)}, "pickled objects"),
    (lambda a: {k: v for k, v in a.items() if k != "actions"}, "no array 'actions'"),
    (lambda a: {k: a[k] for k in ("observations", "actions")}, "where episodes end"),
    (lambda a: a | {"version": 2}, "version 2"),
]


@pytest.mark.parametrize(("spoil", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_faults_are_refused_before_training(corridor, arrays, tmp_path, spoil, message):
    np.savez(tmp_path / "shown.npz", **spoil(arrays))
    with pytest.raises(appo.AppoError, match=message):
        appo.train(corridor(demonstrations=str(tmp_path / "shown.npz")), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("keep", [0, 200])
def test_a_file_that_was_cut_short_is_refused(corridor, arrays, tmp_path, keep):
    np.savez(path := tmp_path / "shown.npz", **arrays)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(appo.AppoError, match="damaged or cut short"):
        read_demonstrations(str(path), Problem.of(corridor()))


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """Writes the two episodes as the Minari dataset corridor/walk-v0, and gives its folder."""
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(space=None, infos=lambda path: None, **options):
        space = space or gym.spaces.Box(0, 4, (1,))
        episodes = [
            EpisodeBuffer(
                observations=np.array([np.full(space.shape, x, space.dtype) for x in path]),
                actions=np.array(actions),
                rewards=[0.0] * len(actions),
                terminations=[False] * len(actions),
                truncations=[False] * (len(actions) - 1) + [True],
                infos=infos(path),
            )
            for path, actions in zip(PATHS, ACTIONS, strict=True)
        ]
        spaces = {"observation_space": space, "action_space": gym.spaces.Discrete(2)}
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers("corridor/walk-v0", episodes, **spaces, **options)
        return tmp_path / "corridor/walk-v0"

    return write


def test_a_minari_dataset_gives_the_same_steps(corridor, read, arrays, dataset):
    problem = Problem.of(corridor())
    for source in ("corridor/walk-v0", str(dataset())):
        lived = replay(problem, read_demonstrations(source, problem))
        assert (lived.features == read(arrays).features).all()
    with pytest.raises(appo.AppoError, match="neither a file nor a whole Minari dataset"):
        read_demonstrations("corridor/run-v0", problem)


@pytest.mark.parametrize("key", ["observation_space", "action_space"])
def test_a_minari_dataset_without_a_space_runs_no_code(corridor, dataset, monkeypatch, key):
    folder = dataset()
    (folder / "named_by_a_dataset.py").write_text("def make(): pass")
    monkeypatch.syspath_prepend(folder)
    metadata = json.loads((path := folder / "data/metadata.json").read_text())
    del metadata[key]
    metadata["env_spec"] = gym.envs.registration.EnvSpec(
        "A-v0", "named_by_a_dataset:make"
    ).to_json()
    path.write_text(json.dumps(metadata))
    for source in ("corridor/walk-v0", str(folder)):
        with pytest.raises(appo.AppoError, match=f"metadata.json has no {key}"):
            read_demonstrations(source, Problem.of(corridor()))
    assert "named_by_a_dataset" not in sys.modules


def test_an_info_whose_width_varies_is_left_out(corridor, dataset):
    folder = dataset(infos=lambda path: {"wide": np.eye(len(path)), "x": np.array(path)})
    shown = read_demonstrations(str(folder), Problem.of(corridor()))
    assert {name: values.tolist() for name, values in shown.infos.items()} == {
        "x": PATHS[0][1:] + PATHS[1][1:]
    }


class Screen(gym.Env):
    observation_space, action_space = (
        gym.spaces.Box(0, 255, (32, 32), np.uint8),
        gym.spaces.Discrete(2),
    )

    def reset(self, *, seed=None, options=None):
        return np.zeros((32, 32), np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"x": int(action)}


@pytest.mark.parametrize("jpeg", [True, False])
def test_the_report_says_when_images_are_lossy(dataset, monkeypatch, capsys, jpeg):
    folder = dataset(
        Screen.observation_space, lambda path: {"x": np.array(path)}, jpeg_encoding=jpeg
    )
    monkeypatch.setitem(
        gym.registry, "Screen-v0", gym.envs.registration.EnvSpec("Screen-v0", Screen)
    )
    monkeypatch.setattr(sys, "path", [*sys.path])
    (task := folder.parent / "task.toml").write_text(
        'env = "Screen-v0"\ninfo = ["x"]\nformula = "x > 0"\nshow_image = false\n'
        'demonstrations = "walk-v0"'
    )
    _train.main([str(task), f"--out={folder.parent / 'run'}", "--steps=64", "--envs=2", "--quiet"])
    assert ("lossy" in capsys.readouterr().out) == jpeg


def test_a_recording_holds_the_environments_true_steps(tmp_path, capsys):
    path = tmp_path / "shown.npz"
    _record.main(["pendulum", str(path), "--episodes", "5"])
    assert "Recorded 5 episodes" in capsys.readouterr().out
    with np.load(path) as file:
        (_, sin, speed), torque = file["observations"].T, file["actions"][:, 0]
        expected = np.clip(speed + (15 * sin + 3 * torque) * 0.05, -8, 8)
        assert file["next_observations"][:, 2] == pytest.approx(expected, abs=1e-4)
        assert (file["terminations"] | file["truncations"]).sum() == 5
    before = path.read_bytes()
    with pytest.raises(SystemExit):
        _record.main(["pendulum", str(path)])
    assert path.read_bytes() == before
