"""The check before training, and evaluating, filming and exporting a policy after it."""

import json
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
import torch
from scipy import stats

import appo
from appo.commands import _evaluate, _export, _train
from appo.reports import _check
from appo.reports._evaluation import wilson

SMALL = {"steps": 4000, "envs": 8, "rollout": 32, "offline_steps": 800, "evaluation_episodes": 8}
TWO_STAGES = "[high]^[0,1] * [x < 0]^[0,1]"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A short run of the whole method with discrete actions, and one with continuous ones."""
    folder, machine = tmp_path_factory.mktemp("runs"), appo.Machine(backend="gymnasium")
    for task in ("cart-pole", "pendulum"):
        appo.train(task, out=folder / task, machine=machine, mixture="gate", quiet=True, **SMALL)
    return folder


def test_the_check_gives_ranges_shares_and_the_stage_that_fails(tape):
    task = tape(TWO_STAGES, [1, 5, 2, 3], predicates={"high": "x > 4 & x < 9"})
    report = appo.check(task)
    play = report.plays["random"]
    assert play.signals["x"][:2] == (1, 5)
    assert play.predicates["high"] == (-3, 1, 0.25)
    assert play.predicates["x < 0"] == (-5, -1, 0)
    assert list(play.evaluation.missed.values()) == [0, 200]
    assert "Never true: x < 0." in str(report)


@pytest.mark.parametrize(
    ("values", "keys", "missed", "cut_short", "rate"),
    [
        ([1, 1, 1, 1], {}, [1, 0], 0, 0),
        ([5, 1, -1, 1], {}, [0, 0], 0, 1),
        ([5, 1, 1], {"terminates": True}, [0, 1], 1, 0),
        ([5, 1, 1], {}, [0, 1], 1, 0),
        ([1, 1, 5, 5, 1, 1, 5, 5, -1, -1], {"mode": "repeat"}, [1, 1], 0, 1 / 3),
    ],
)
def test_each_failed_attempt_is_put_down_to_its_stage(tape, values, keys, missed, cut_short, rate):
    task = tape(TWO_STAGES, values, predicates={"high": "x > 4"}, **keys)
    found = appo.check(task).plays["random"].evaluation
    assert [n / found.episodes for n in found.missed.values()] == missed
    assert found.cut_short / found.episodes == cut_short
    assert found.success_rate == pytest.approx(rate)


def test_a_check_that_runs_out_of_time_does_not_favour_short_episodes(monkeypatch):
    class Fork(Lamp):
        """Half of these fail at once, and the others succeed at their 50th step."""

        made = count()

        def __init__(self):
            self.doomed = next(self.made) % 2

        def step(self, action):
            return np.zeros(4, np.float32), 0.0, bool(self.doomed), False, {"on": not self.doomed}

    monkeypatch.setattr(_check, "time", SimpleNamespace(perf_counter=count().__next__))
    report = appo.check(appo.Task(Fork, "H^49 on", info=("on",)), seconds=120)
    evaluation = report.plays["random"].evaluation
    assert (evaluation.success_rate, sum(evaluation.missed.values())) == (0.5, 8)


def test_the_check_plays_the_offline_policy_or_the_clone_and_writes_nothing(
    corridor, tmp_path, monkeypatch, capsys
):
    def there_and_back(observations, stage):
        return stage == 0

    task = corridor(offline=there_and_back)
    assert appo.check(task).plays["offline"].evaluation.success_rate == 1
    appo.record_demonstrations(task, tmp_path / "shown.npz", episodes=8)
    shown = corridor(demonstrations=tmp_path / "shown.npz")
    assert appo.check(shown).plays["clone"].evaluation.success_rate > 0.9

    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.toml").write_text(
        'env = "CartPole-v1"\nformula = "x > 0"\nobservation = ["x", "_", "_", "_"]'
    )
    _train.main(["t.toml", "--check", "--backend", "gymnasium"])
    assert "Success rate" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("wins", "tries"), [(0, 10), (7, 10), (200, 200), (1, 1)])
def test_the_interval_is_wilsons(wins, tries):
    expected = stats.binomtest(wins, tries).proportion_ci(method="wilson")
    assert wilson(wins / tries, tries) == pytest.approx(expected, abs=1e-12)


def test_the_evaluate_command_repeats_itself_and_accounts_for_each_failure(runs, capsys):
    outputs = []
    for seed in "001":
        options = ["--episodes", "20", "--backend", "gymnasium", "--seed", seed, "--json"]
        _evaluate.main([str(runs / "cart-pole"), *options])
        outputs.append(json.loads(capsys.readouterr().out))
    first, again, other = outputs
    assert first == again != other
    assert first["interval"][0] <= first["success_rate"] <= first["interval"][1]
    assert sum(first["missed"].values()) == round(20 * (1 - first["success_rate"]))


def test_a_loaded_agent_acts_on_one_environment_as_its_policy_does_in_training(runs, arena):
    agent, task = appo.load(runs / "cart-pole"), appo.load_task("cart-pole")
    assert agent.policy.offline is not None
    envs, actor, verdicts = arena(task, backend="gymnasium"), agent.policy.actor(None), []
    while len(verdicts) < 2:
        actions = actor(envs.state)
        assert agent(envs.state.observation[0], greedy=True) == actions.item()
        assert agent.state.features.tolist() == envs.state.features.tolist()
        assert agent.verdict is None
        for episode in envs.step(actions).episodes:
            agent(envs.last.observation[0])
            verdicts.append(bool(agent.verdict) == episode.success)
            agent.reset()
    assert all(verdicts)


class Lamp(gym.Env):
    """Its picture gets brighter with each step."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (4,)), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self.time = render_mode, 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(4, np.float32), 0.0, self.time == 5, False, {}

    def render(self):
        return np.full((32, 32, 3), 40 * self.time, np.uint8)


@pytest.mark.parametrize("name", ["film.gif", "film.mp4"])
def test_a_video_has_each_step_of_an_episode_and_never_overwrites(runs, tmp_path, name):
    task = replace(appo.load_task("cart-pole"), env=Lamp)
    appo.evaluate(runs / "cart-pole", task, episodes=1, video=tmp_path / name)
    frames = iio.imread(tmp_path / name, index=... if name.endswith("gif") else None)
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx([40, 80, 120, 160, 200], abs=3)
    with pytest.raises(appo.AppoError, match="never overwritten"):
        appo.evaluate(runs / "cart-pole", task, video=tmp_path / name)


@pytest.mark.parametrize(("task", "suffix"), [("cart-pole", "onnx"), ("pendulum", "pt2")])
def test_an_export_takes_the_greedy_actions(runs, tmp_path, arena, task, suffix):
    path = tmp_path / f"policy.{suffix}"
    agent = appo.load(runs / task)
    # A gate that gives each half of the mixture some of the states.
    weights = agent.policy.network.weights
    weights["w3"][0, :, -1] = np.linspace(-1, 1, weights["w3"].shape[1])
    weights["b3"][0, :, -1] = 0
    agent.export(path)
    states = arena(appo.load_task(task), backend="gymnasium").state
    features = np.random.default_rng(0).normal(0.3, 1, (300, states.features.shape[1]))
    states = states._replace(
        features=features.astype(np.float32), image=states.image.repeat(300, 0)
    )
    expected = agent.problem.actions.to_env(agent.policy.actor(None)(states))
    gates = agent.policy.read(states).rows[:, -1]
    assert gates.min() < 0 < gates.max()

    if suffix == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        (found,) = session.run(None, {"features": states.features})
    else:
        found = torch.export.load(path).module()(torch.tensor(states.features)).detach().numpy()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_export_command_names_the_inputs_and_never_overwrites(runs, tmp_path, capsys):
    arguments = [str(runs / "cart-pole"), str(tmp_path / "policy.pt2")]
    _export.main(arguments)
    assert "x, speed, angle, spin, clock" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        _export.main(arguments)
    assert "never overwritten" in capsys.readouterr().err
