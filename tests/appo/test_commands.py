"""What appo-train prints. Bad input gets one message, a non-zero exit, and nothing on disk."""

import subprocess
import sys
from pathlib import Path

import pytest

import appo
from appo.commands import _compare, _train
from appo.commands._shell import command, given

GOOD = """\
env = "Pendulum-v1"
observation = ["cos", "sin", "speed"]
formula = "[H^50 upright]^[0,199]"

[predicates]
upright = "cos > 0.95 & abs(speed) < 1"
"""
FIRST = 'env = "Pendulum-v1"'


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Runs a command on a task file in an empty folder, and gives its message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(text, *arguments, command=_train):
        Path("task.toml").write_text(text)
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(SystemExit) as stop:
            command.main(arguments or ["task.toml"])
        out, error = capsys.readouterr()
        assert (stop.value.code, out) == (2, "")
        assert "appo-" in error and "Traceback" not in error
        assert [p for p in sorted(tmp_path.rglob("*")) if "__pycache__" not in p.parts] == before
        return error

    return run


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("^[0,199]", "^[0,199", "In the task's formula"),
        ("cos > 0.95", "cos >> 0.95", "upright"),
        ("abs(speed)", "abs(sped)", "unknown signal 'sped'. Did you mean 'speed'?"),
        ("H^50 upright", "H^50 uprigth", "Did you mean 'upright'?"),
        ("formula =", "formulas =", "Unknown key 'formulas'. Did you mean 'formula'?"),
        ("Pendulum-v1", "Pendulm-v1", "Did you mean 'Pendulum-v1'?"),
        ("Pendulum-v1", "pendulum", "Did you mean 'Pendulum-v1'?"),
        ("Pendulum-v1", "Pendulum-v9", "Did you mean 'Pendulum-v1'?"),
        ("Pendulum-v1", "no_such_module:Env", "can't be imported"),
        ("Pendulum-v1", "builtins:dict", "not a gymnasium.Env"),
        ('"sin", ', "", "has 2 names, and the environment's observation has 3 numbers"),
        ('"sin"', '"cos"', "'cos' stands twice"),
        ('["cos", "sin", "speed"]', '"cos"', "'observation' has the wrong kind of value"),
        ("[0,199]", "[0,200]", "can't settle within an episode"),
        ("[0,199]", "[0,49]", "The smallest deadline that would do is 50."),
        (FIRST, FIRST.replace("= ", "=\xa0"), r"env =\xa0"),
        (FIRST, "", "'env' is missing"),
        (FIRST, "env = Pendulum-v1", "not valid TOML"),
        (FIRST, f"{FIRST}\nmode = 'often'", "'mode' has the wrong kind of value"),
        (FIRST, f"{FIRST}\ninfo = ['height']", "info has no entry 'height'"),
        (FIRST, f"{FIRST}\nenv_options = {{gravity = 3}}", "'gravity'"),
        (FIRST, f"{FIRST}\ndemonstrations = 'shown.npz'", "there is no such file"),
        (FIRST, f"{FIRST}\noffline = 'runs/old'", "is not a run's folder"),
        (FIRST, f"{FIRST}\noffline = 'builtins:id'", "must take a batch"),
        ('< 1"\n', "< 1\"\nmode = 'repeat'", "stands below [predicates]"),
    ],
)
def test_a_bad_task_file(refusal, old, new, message):
    assert old in GOOD
    assert message in refusal(GOOD.replace(old, new), "task.toml", "--backend", "gymnasium")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lunar-landr", "Did you mean 'lunar-lander'?"),
        ("tusk.toml", "Did you mean 'task.toml'?"),
        ("task.toml --steps 0", "steps must be positive"),
        ("task.toml --seed -1", "seed must be zero or more"),
        ("task.toml --method mixing", "needs prior knowledge"),
        ("task.toml --device abacus", "The device 'abacus' can't be used"),
        ("task.toml --threads 0", "threads must be positive"),
        ("task.toml --out task.toml", "can't be a run's folder"),
        ("task.toml --out .", "is never overwritten"),
        ("task.toml --out . --resume", "is never overwritten"),
        ("two-routes --backend envpool", "envpool can't run this task"),
    ],
)
def test_bad_arguments(refusal, arguments, message):
    assert message in refusal(GOOD, *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods ppo shapeing", "Did you mean 'shaping'?"),
        ("--methods ppo,epoch=3", "Did you mean 'epochs'?"),
        ("--methods ppo --seeds 1 1", "Two runs would share"),
        ("--methods ppo --seed 1", "takes --seeds"),
        ("--methods ppo --workers 0", "workers must be positive"),
    ],
)
def test_a_bad_comparison(refusal, arguments, message):
    assert message in refusal(GOOD, "task.toml", *arguments.split(), command=_compare)


def test_the_installed_command_refuses_with_one_line_and_without_torch(tmp_path):
    (tmp_path / "task.toml").write_text(GOOD.replace("abs(speed)", "abs(sped)"))
    command = [sys.executable, "-Ximporttime", Path(sys.executable).with_name("appo-train")]
    done = subprocess.run([*command, "task.toml"], cwd=tmp_path, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert done.returncode == 2
    assert [line for line in lines if not line.startswith("import time:")] == [
        "appo-train: The task reads the unknown signal 'sped'. Did you mean 'speed'?"
    ]
    assert not any(line.endswith(" torch") for line in lines)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("t --out steps", {}),
        ("t --no-until-solved --seed=0", {"until_solved": False, "seed": 0}),
        ("t --until_solved --gae-lambda 0.5", {"until_solved": True, "gae_lambda": 0.5}),
        ("t --guidance False", {"guidance": False}),
    ],
)
def test_a_setting_counts_as_given_however_it_is_spelt(arguments, expected):
    with command("appo-train", _train.Options, arguments.split()) as options:
        assert given(options.settings) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_task_file_from_windows_is_the_same_task(tmp_path, encoding):
    (tmp_path / "task.toml").write_text(GOOD)
    clean = appo.load_task(tmp_path / "task.toml")
    (tmp_path / "task.toml").write_text(GOOD, encoding=encoding, newline="\r\n")
    assert appo.load_task(tmp_path / "task.toml") == clean


@pytest.mark.parametrize("mode", ["once", "repeat"])
def test_training_ends_with_the_counts_and_with_advice_that_fits(tmp_path, capsys, mode):
    (path := tmp_path / "lake.toml").write_text(
        f'env = "FrozenLake-v1"\nenv_options = {{ is_slippery = false }}\nmode = "{mode}"\n'
        'info = ["prob"]\ncounts = ["prob"]\nformula = "[prob > 2]^[0,3]"'
    )
    _train.main([str(path), f"--out={tmp_path / 'run'}", "--steps=64", "--envs=2", "--quiet"])
    printed = capsys.readouterr().out
    assert "In 1,000 steps: prob 1000.0." in printed
    assert ("stages on average" in printed) == (mode == "once")
