"""The keys by which another package brings its own engine, predictor and figures."""

import csv
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import appo
from appo import AppoError, Task
from appo.play._figures import latest, tallies
from appo.reward._shaping import Rates, Shaping

SMALL = {"envs": 4, "steps": 400, "evaluation_episodes": 6}


class Ticker(gym.Env):
    """Shows the time as a number and as an image, and ticks at every fifth step."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(
        time=gym.spaces.Box(0, 99, (1,), np.float32),
        image=gym.spaces.Box(0, 255, (16, 16), np.uint8),
    )

    def reset(self, *, seed=None, options=None):
        self.time = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        seen = {"time": np.float32([self.time]), "image": np.full((16, 16), self.time, np.uint8)}
        return seen, 0.0, self.time == 10, False, {"ticks": self.time % 5 == 0}


class Seer:
    """Reads the image, and foresees a tenth of the time and then a tenth more."""

    stride, calls = 1, 0

    def predict(self, state, signals):
        self.calls += 1
        return {"soon": (state.observation["image"][:, 0, :1] + np.arange(2)) / 10}

    def reset(self, mask):
        pass


def ticking(**keys):
    keys = {"mode": "repeat", "episode_steps": 20, "show_image": False, "settings": SMALL} | keys
    return Task(Ticker, "[ticks]^[0,7]", info=("ticks",), **keys)


def test_counts_reach_the_table_and_the_summary_across_a_resume(tmp_path):
    task = ticking(counts=("ticks",))
    appo.train(task, out=tmp_path, quiet=True)
    run = appo.train(task, out=tmp_path, quiet=True, resume=True, steps=600)
    assert (run.summary["ticks_per_1000"], run.summary["ticks_per_episode"]) == (200, 2)
    rows = list(csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()))
    assert {row["ticks_per_1000"] for row in rows} == {"200"}


@pytest.mark.parametrize(("steps", "rates"), [(60, (100, 2)), (59, (120, 3)), (5, (100, 4))])
def test_counts_of_long_episodes_come_from_the_latest_steps(steps, rates):
    played = [SimpleNamespace(steps=s, counts=[c]) for s, c in [(10, 0), (10, 2), (40, 4)]]
    assert tuple(tallies(latest(played, steps), ["ticks"]).values()) == rates


def test_an_unknown_count_is_refused(tmp_path):
    with pytest.raises(AppoError, match="no entry 'tick'"):
        appo.train(ticking(counts=("tick",)), out=tmp_path)


def test_a_task_gives_default_settings_that_the_caller_overrides(tmp_path):
    summary = appo.train(ticking(), out=tmp_path, quiet=True, steps=200).summary
    assert (summary["steps"], summary["episodes"]) == (200, 6)


def test_a_hidden_image_stays_in_the_observation(arena):
    state = arena(ticking()).state
    assert state.image.size == 0
    assert state.observation["image"].shape == (1, 16, 16)
    assert arena(ticking(show_image=True)).state.image.shape == (1, 1, 16, 16)


def test_the_potential_is_the_robustness_of_the_forecast(arena):
    task = ticking(predictor=Seer(), forecast="[H^1 soon >= 0.7]^[0,3]")
    playing = arena(task, shaping=Shaping(np.ones(1), "mean", task.predictor))
    paid = [playing.step(np.zeros((1, 1)), Rates(0.9, 0)).shaping[0] for _ in range(10)]
    # The second predicted value is held, so the best window is all of that value.
    potential = np.array([0, *((1 + (t + 1) / 10 - 0.7) / 10 for t in range(1, 10)), 0])
    assert paid == pytest.approx(0.9 * potential[1:] - potential[:-1])


@pytest.mark.parametrize("method", ["appo", "ppo"])
def test_the_default_method_uses_the_tasks_predictor(tmp_path, method):
    task = ticking(predictor=Seer(), forecast="soon >= 0.7")
    appo.train(task, out=tmp_path, quiet=True, method=method)
    assert (task.predictor.calls > 0) == (method == "appo")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"forecast": "soon > 0"}, "needs a `predictor`"),
        ({"forecast": "later > 0", "predictor": Seer()}, "reads 'later'"),
        ({"predictor": len}, "stride, predict and reset"),
    ],
)
def test_a_forecast_that_cannot_work_is_refused(tmp_path, keys, message):
    with pytest.raises(AppoError, match=message):
        appo.train(ticking(**keys), out=tmp_path, quiet=True)


def test_a_batched_environment_steps_the_run(tmp_path):
    counts = []

    class Tickers:
        def __init__(self, count, seed, threads, limit):
            counts.append(count)
            self.time = np.zeros(count, np.float32)

        def reset(self, mask):
            self.time = self.time * ~mask
            return {"time": self.time[:, None], "image": np.zeros((len(mask), 16, 16), np.uint8)}

        def step(self, actions):
            self.time = self.time + 1
            never, info = self.time < 0, {"ticks": self.time % 2 == 0}
            return appo.Step(self.reset(never), 0 * self.time, self.time == 10, never, info)

        def close(self):
            pass

    run = appo.train(ticking(batched_env=Tickers, counts=("ticks",)), out=tmp_path, quiet=True)
    assert run.summary["ticks_per_1000"] == 500
    assert set(counts) == {SMALL["envs"]}


class Habit(Seer):
    """An offline policy and a predictor, whose weights a run can keep."""

    def __init__(self, logits):
        self.logits = np.float32(logits)

    def distribution(self, state):
        return np.tile(self.logits, (len(state.steps), 1))

    def predict(self, state, signals):
        return {"soon": super().predict(state, signals)["soon"] * self.logits[0] / 9}

    def arrays(self):
        return {"logits": self.logits}

    def with_arrays(self, arrays):
        return Habit(arrays["logits"])


@pytest.mark.parametrize("shared", [True, False])
def test_a_run_keeps_the_weights_of_the_tasks_own_objects(tmp_path, shared):
    def task(logits):
        offline = Habit(logits)
        predictor = offline if shared else Habit(logits)
        return ticking(offline=offline, predictor=predictor, forecast="soon >= 0.7")

    tables = []
    for name, later in (("same", [3, 0]), ("changed", [0, 3])):
        appo.train(task([3, 0]), out=tmp_path / name, quiet=True, screen=False)
        appo.train(task(later), out=tmp_path / name, quiet=True, resume=True, steps=600)
        tables.append((tmp_path / name / "progress.csv").read_text())
    assert tables[0] == tables[1]
    assert appo.load(tmp_path / "changed", task([0, 3])).policy.offline.logits.tolist() == [3, 0]


class Talker(Ticker):
    def step(self, action):
        *result, info = super().step(action)
        word = "tick" if info["ticks"] else "quiet"
        return *result, {"clock": {"says": word, "hand": self.time}, "rare": [0] * self.time}


def heard(observations, infos):
    return {"ticks": (infos["clock"]["says"] == "tick") & (infos["clock"]["hand"] > 7)}


def test_signals_read_nested_and_worded_infos_in_recordings_too(tmp_path):
    keys = {"signals": heard, "episode_steps": 20, "show_image": False, "settings": SMALL}
    shown, on_time = tmp_path / "shown.npz", "[ticks]^[9,9]"
    task = Task(Talker, on_time, offline=lambda seen: 0 * seen["time"][:, 0], **keys)
    assert appo.record_demonstrations(task, shown, episodes=3)["success_rate"] == 1
    run = appo.train(Task(Talker, on_time, demonstrations=shown, **keys), out=tmp_path / "run")
    assert run.summary["offline_success_rate"] == run.summary["success_rate"] == 1


def test_an_agent_forgets_its_verdict_when_an_episode_starts(tmp_path):
    agent, env = appo.load(appo.train(ticking(), out=tmp_path).folder), Ticker()
    for _ in range(2):
        observation, info = env.reset()
        agent.reset()
        assert agent.state is None
        while agent.verdict is None:
            observation, *_, info = env.step(agent(observation, info))
        assert (agent.verdict, env.time) == (True, 6)
    with pytest.raises(AppoError, match="give the step's info"):
        agent(observation)
