"""Demonstrations: the formats, and what is refused."""

import gymnasium as gym
import numpy as np
import pytest

import appo
from appo.commands import _record
from appo.environment._problem import Problem
from appo.offline._datasets import read_demonstrations
from appo.offline._demonstrations import replay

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


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_gives_the_same_steps(corridor, read, arrays, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            observations=np.array(path, np.float32)[:, None],
            actions=np.array(actions),
            rewards=[0.0] * len(actions),
            terminations=[False] * len(actions),
            truncations=[False] * (len(actions) - 1) + [True],
        )
        for path, actions in zip(PATHS, ACTIONS, strict=True)
    ]
    spaces = {
        "observation_space": gym.spaces.Box(0, 4, (1,)),
        "action_space": gym.spaces.Discrete(2),
    }
    minari.create_dataset_from_buffers("corridor/walk-v0", episodes, **spaces)
    problem = Problem.of(corridor())
    for source in ("corridor/walk-v0", str(tmp_path / "corridor/walk-v0")):
        lived = replay(problem, read_demonstrations(source, problem))
        assert (lived.features == read(arrays).features).all()
    with pytest.raises(appo.AppoError, match="neither a file nor a whole Minari dataset"):
        read_demonstrations("corridor/run-v0", problem)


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
