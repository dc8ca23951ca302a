"""Why a policy fails, its failures as files, other rules, and the search for a weakness."""

import json
import math
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import appo
import twtl
from appo.commands import _evaluate
from twtl._check.command import main as twtl_main

TINY = {"steps": 200, "envs": 4, "evaluation_episodes": 4, "quiet": True}
QUICK = {"phases": [Phase.generate], "suppress_health_check": list(HealthCheck)}
WORDS = ["=SUM(1)", "low, slow", 'say "x"']


class Dice(gym.Env):
    """Signals of every kind at random, which the actions sway. It may end at any step."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, frailty=0.0):
        self.frailty = frailty

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(3, np.float32), {}

    def step(self, action):
        rng = self.np_random
        observation = rng.normal(0, 1, 3) + 0.1 * action
        info = {"lit": bool(rng.random() < 0.8), "gear": WORDS[rng.integers(3)]}
        return observation.astype(np.float32), 0.0, bool(rng.random() < self.frailty), False, info


class Belt(gym.Env):
    """It moves at one of five speeds whatever the action, less a drag near one setting."""

    observation_space, action_space = gym.spaces.Box(0, 999, (1,)), gym.spaces.Discrete(2)
    metadata, steps = {"render_modes": ["rgb_array"], "render_fps": 10}, 0

    def __init__(self, speed=None, a=9.0, b=9.0, wet=False, render_mode=None):
        assert a >= 0, "a is negative"
        self.fixed = speed
        self.share = (1 - 1 / (1 + math.dist((a, b), (0.8, 0.3)) / 0.05)) / (1 + 9 * wet)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.speed = 0, self.fixed or self.np_random.integers(1, 6)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        Belt.steps += 1
        self.x += self.speed * (self.share if self.fixed else 1)
        return np.array([self.x], np.float32), 0.0, False, False, {}

    def render(self):
        return np.full((16, 16, 3), min(10 * self.x, 255), np.uint8)


gym.register("ExaminedBelt-v0", Belt, max_episode_steps=40)
PLACES = {"x": 0, "v": (1, 2)}
DICE = appo.Task(Dice, "[x > 0]^[0,3]", PLACES, info=("lit", "gear"), episode_steps=24)
BELT = appo.Task("ExaminedBelt-v0", "[far]^[0,4]", ("x",), {"far": "x > 11.5"})
"""At the speeds 1 to 5 it is `far` at the samples 11, 5, 3, 2 and 2."""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    appo.train(BELT, out=folder / "belt", **TINY)
    for mode in ("once", "repeat", "sliding"):
        appo.train(replace(DICE, mode=mode), out=folder / mode, **TINY)
    return folder


states = st.sampled_from(
    ["x > -1", "lit", "!lit", "norm(v) < 2", "v[1] > prev(x)", "gear != '=SUM(1)'", "calm"]
)
steps = st.integers(0, 2)
windows = st.builds(lambda s, d, b: f"[H^{d} ({s})]^[0,{d + b}]", states, steps, steps)
sequences = st.builds(
    lambda join, parts: join.join(parts),
    st.sampled_from([" then ", " * "]),
    st.lists(windows, min_size=1, max_size=3),
)
finite = st.one_of(
    sequences,
    st.builds("({}) while ({})".format, sequences, states),
    st.builds("({}) & H^3 ({})".format, sequences, states),
    st.builds("[{} until {}]^[0,4] | {}".format, states, states, windows),
)
endless = st.builds("always (({}) -> ({}))".format, states, sequences)
rules = st.tuples(finite, st.sampled_from(["once", "repeat", "sliding"])) | st.tuples(
    endless, st.just("once")
)


@settings(max_examples=40, derandomize=True, deadline=None, **QUICK)
@given(rules, st.sampled_from([0.0, 0.15]), st.sampled_from([None, "x > 0"]), st.integers(0, 99))
def test_the_counts_agree_with_twtl_check_on_the_written_traces(
    runs, tmp_path_factory, capsys, rule, frailty, absorbing, seed
):
    (formula, mode), folder = rule, tmp_path_factory.mktemp("it's") / "failures"
    assume(mode == "once" or "prev" not in formula)
    found = appo.evaluate(
        runs / mode,
        replace(DICE, mode=mode, absorbing=absorbing, env_options={"frailty": frailty}),
        formula=formula,
        define={"calm": "abs(x) < 1.5 | gear == 'low, slow'"} if "calm" in formula else {},
        episodes=12 if mode == "once" else 2,
        seed=seed,
        failures=folder,
        keep=1000,
    )
    checked = Counter()
    for failure in found.failures:
        twtl_main([*shlex.split(failure.check)[1:], "--json"])
        report = json.loads(capsys.readouterr().out)
        cause = report["cause"]
        if report["satisfied"]:  # A log may end under a rule, and an episode may not.
            assert formula.startswith("always") and report["samples"] < 24
            cause = {"kind": "ended early", "stage": None, "text": formula}
        elif report["satisfied"] is False:
            assert float(report["upper"]) == pytest.approx(failure.robustness, abs=1e-5)
            assert report["reason"] == failure.reason
        checked[cause["kind"], cause["stage"], cause["text"]] += 1
        assert ",=" not in Path(failure.file).read_text()
    assert checked == {(x.kind, x.stage, x.text): x.count for x in found.causes}
    assert checked.total() == sum(found.missed.values()) == len(list(folder.glob("*.csv")))
    if mode == "once":
        assert checked.total() == round(12 * (1 - found.success_rate))


def test_a_missed_deadline_and_a_hazard_in_one_stage_are_counted_apart(runs):
    formula = "([x > 0]^[0,0] then [far]^[0,3]) while x != 8"
    found = appo.evaluate(runs / "belt", formula=formula, episodes=60, keep=2)
    # The speed 1 is too slow, and 2 and 4 step on 8.
    late, hit = (
        appo.evaluate(runs / "belt", formula=text, episodes=60).causes[0].count
        for text in ("x > 1", "x != 2 & x != 4")
    )
    assert set(found.causes) == {
        appo.CauseCount("missed deadline", 2, "far", late),
        appo.CauseCount("broken guard", 2, "x != 8", hit),
    }
    assert len({failure.cause.kind for failure in found.failures}) == 2


@pytest.mark.parametrize(
    ("absorbing", "kind", "samples"), [(None, "ended early", 1), ("x > -9", "missed deadline", 6)]
)
def test_an_episode_that_ends_at_rest_is_judged_on_its_last_sample_repeated(
    runs, tmp_path, absorbing, kind, samples
):
    task = replace(DICE, absorbing=absorbing, env_options={"frailty": 1})
    keys = {"formula": "[x > 9]^[0,5]", "episodes": 1, "failures": tmp_path}
    (failure,) = appo.evaluate(runs / "once", task, **keys).failures
    written = twtl.read_table(failure.file)["x"]
    assert (failure.cause.kind, len(written), len(set(written))) == (kind, samples, 1)


def test_the_spreads_and_the_curve_are_those_of_the_known_speeds(runs, tmp_path):
    found = appo.evaluate(runs / "belt", episodes=100, plot=tmp_path / "curve.png")
    assert (found.robustness.least, found.robustness.most) == (5 - 11.5, 25 - 11.5)
    assert (found.time_to_spare.least, found.time_to_spare.most) == (1, 2)
    assert [shift for shift, _ in found.success_by_shift] == [-3, -2, -1, 0, 1, 5]
    for shift, rate in found.success_by_shift:
        other = appo.evaluate(runs / "belt", episodes=100, formula=f"[far]^[0,{4 + shift}]")
        assert other.success_rate == rate
    assert iio.imread(tmp_path / "curve.png").std() > 0


def test_under_another_rule_the_policy_sees_its_own_progress(runs, tmp_path):
    def played(formula):
        folder = tmp_path / str(len(formula))
        (failure,) = appo.evaluate(
            runs / "once", DICE, formula=formula, episodes=1, failures=folder
        ).failures
        return twtl.read_table(failure.file)["x"].tolist()

    assert played("[x > 9]^[0,5]") == played("[H^2 x > 9]^[0,20] while x < 9")[:6]


def test_a_failure_s_seed_repeats_it_to_the_last_bit(runs, tmp_path):
    keys = {"formula": "[x > 9]^[0,20]"}
    found = appo.evaluate(runs / "once", DICE, episodes=120, failures=tmp_path / "all", **keys)
    for index, failure in enumerate(found.failures[:4]):
        keys |= {"repeat": failure.seed, "failures": tmp_path / str(index)}
        (again,) = appo.evaluate(runs / "once", DICE, **keys).failures
        assert Path(again.file).read_bytes() == Path(failure.file).read_bytes()


def test_no_action_is_illegal_under_another_rule(tmp_path):
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return self.env.step(action)

    keys = {"observation": ("cell",), "action_mask": "action_mask"}
    task = appo.Task(lambda: Strict(gym.make("Taxi-v4")), "[cell < 0]^[0,9]", **keys)
    appo.train(task, out=tmp_path, **TINY)
    assert appo.evaluate(tmp_path, task, episodes=4, formula="[cell < 0]^[0,20]").episode_steps > 10


def test_the_worst_episode_is_filmed(runs, tmp_path):
    appo.evaluate(runs / "belt", episodes=30, video=tmp_path / "worst.gif", worst=True)
    frames = iio.imread(tmp_path / "worst.gif", index=...)
    assert frames.mean(axis=(1, 2, 3)).tolist() == [10, 20, 30, 40, 50]


def test_a_search_finds_a_weakness_in_half_the_episodes_of_uniform_sampling(runs):
    keys = {"formula": "[x > 15]^[0,29]", "env_options": {"speed": 1}, "episodes": 1}
    ranges, counts = {"a": (0, 1), "b": (0, 1)}, []
    for seed in range(5):
        found = appo.evaluate(runs / "belt", search=ranges, trials=45, seed=seed, **keys)
        trials = found.search.trials
        counts.append(next((n for n, x in enumerate(trials, 1) if not x.satisfied), math.inf))
        if found.search.counter_example:
            assert math.dist(found.search.env_options.values(), (0.8, 0.3)) < 0.05
            assert found.failures[0].robustness == min(trial.robustness for trial in trials)
    # It fails within 0.05 of that point, and the wait for a uniform hit is geometric.
    assert np.median(counts) <= 0.5 * math.log(0.5) / math.log(1 - math.pi * 0.05**2)


def test_the_command_that_a_search_prints_repeats_its_counter_example(runs, capsys):
    options = "--env-option speed=4 --search wet=True,false --search a=2:3 --trials 8 --episodes 2"
    _evaluate.main([str(runs / "belt"), *options.split()])
    text = capsys.readouterr().out
    _evaluate.main([*shlex.split(text.splitlines()[-1])[1:], "--json"])
    (failure,) = json.loads(capsys.readouterr().out)["failures"]
    assert f"robustness of {failure['robustness']:.3g}, and its seed {failure['seed']}" in text
    assert "wet=True" in text


def test_a_search_reports_no_failure_that_does_not_repeat_and_says_what_it_tried(runs):
    class Loose(Belt):
        speeds = iter(np.linspace(0.1, 1, 999))

        def reset(self, **keys):
            self.fixed = next(self.speeds)
            return super().reset(**keys)

    keys = {"search": {"a": (2, 3)}, "trials": 3, "episodes": 1}
    found = appo.evaluate(runs / "belt", replace(BELT, env=Loose), **keys).search
    assert found.counter_example is None and "did not repeat" in str(found)
    found = appo.evaluate(runs / "belt", env_options={"speed": 5}, **keys).search
    assert "No counter-example in 3 settings, with a from 2." in str(found)


def test_the_refusal_of_a_run_that_names_code_gives_commands_that_work(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("my cart.toml").write_text(
        'env = "gymnasium.envs:CartPole-v1"\nformula = "x > 0"\nobservation = {x = 0}'
    )
    appo.train("my cart.toml", out="my run", **TINY)
    with pytest.raises(SystemExit, match="2"):
        _evaluate.main(["my run"])
    _, *commands = capsys.readouterr().err.splitlines()
    assert len(commands) == 2
    for command in commands:
        _evaluate.main([*shlex.split(command)[1:], "--episodes", "2"])
        assert "over 2 episodes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--formula '[far]^[0,'", "formula"),
        ("--formula 'y > 0'", "unknown signal 'y'"),
        ("--formula '[far]^[0,40]'", "can't settle"),
        ("--define 'fra=x > 3'", "Did you mean 'far'"),
        ("--define far", "takes NAME=FORMULA"),
        ("--define far=x --define far=x", "twice"),
        ("--env-option sped=3", "sped"),
        ("--search a=1", "a range such as"),
        ("--search a=2:1", "the lower first"),
        ("--search a=0:inf", "finite"),
        ("--search a=-1:1", "a is negative"),
        ("--search c=0:1", "With c=0.0"),
        ("--search a=0:1 --env-option a=1", "both set and searched"),
        ("--search a=0:1 --trials 0", "positive"),
        ("--search a=0:1 --repeat 100", "needs no search"),
        ("--repeat 7", "no episode's seed"),
        ("--worst", "give a video"),
        ("--formula far --plot new.png", "no deadline"),
        ("--plot old.png", "never overwritten"),
        ("--plot new.txt", "must end in"),
        ("--failures .", "never overwritten"),
        ("--failures old.png", "never overwritten"),
        ("--failures no/new", "no folder"),
        ("--failures new.png --plot new.png", "both a folder"),
        ("--failures new --video no/new.gif", "no folder"),
    ],
)
def test_a_bad_option_gets_one_message_before_any_episode(
    runs, tmp_path, monkeypatch, capsys, options, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Belt, "steps", 0)
    Path("old.png").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        _evaluate.main([str(runs / "belt"), *shlex.split(options)])
    out, error = capsys.readouterr()
    assert not out and error.count("appo-evaluate:") == 1 and message in error
    assert Belt.steps <= 2  # An environment is tried for one step.
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
