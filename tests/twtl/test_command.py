import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from twtl._check.command import main

TASK = "[H^1 x > 0.5]^[0,3]"


def table(*values):
    return "t,x\n" + "".join(f"{t},{value}\n" for t, value in enumerate(values))


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(formula, content, *options, file="log.csv"):
        if content is not None:
            Path(file).write_text(content)
        code = main(["check", formula, file, *options])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out and "--json" in options else out or err

    return run


@pytest.mark.parametrize(
    ("values", "code", "satisfied", "robustness", "relaxation"),
    [
        ((0, 1, 2, 0), 0, True, 0.5, -1),
        ((0, 1, 0, 0, 1, 1), 1, False, -0.5, 2),
        ((0, 0, 0, 0), 1, False, -0.5, "inf"),
        ((1, 1), 0, True, None, -2),
        ((0, 0, 0), 1, False, -0.5, "inf"),
        ((0, 1), 3, None, None, None),
        ((), 3, None, None, None),
        ((0, 0, 0, 0, ""), 1, False, -0.5, None),
        ((0, 1, 2, 0, ""), 0, True, 0.5, -1),
        (("inf",) * 4, 0, True, "inf", -2),
    ],
)
def test_exit_codes_and_json(check, values, code, satisfied, robustness, relaxation):
    got, result = check(TASK, table(*values), "--json")
    assert got == code
    assert [result[key] for key in ("satisfied", "robustness", "relaxation")] == [
        satisfied,
        robustness,
        relaxation,
    ]


def test_text(check):
    _, text = check("[x > 0]^[0,1] * [x < 0]^[0,1]", table(0, 0, 1, -1), "--semantics", "eager")
    assert text.splitlines() == [
        "violated: In stage 1 of 2, `x > 0` never held from sample 0 to 1.",
        "robustness: 0",
        "relaxation: 1 (1 step late)",
        "  [x > 0]^[0,1]: met at 2, 1 step late",
        "  [x < 0]^[0,1]: met at 3, 1 step to spare",
    ]


def test_a_formula_from_a_file_with_names_seconds_parts_and_a_plot(check):
    Path("task.txt").write_text("// Up, and soon.\n[H^0.5s up]^[0,1.5s]\n", encoding="utf-8-sig")
    options = "--define", "up = x >= 1", "--period", "0.5", "--json", "--explain", "--plot", "a.svg"
    for argument in ("task.txt", "@task.txt"):
        code, result = check(argument, table(0, 1, 2, 0), *options)
        assert (code, result["formula"]) == (0, "[H^1 x >= 1]^[0,3]")
    assert [part["text"] for part in result["parts"]] == [
        "[H^1 up]^[0,3]",
        "H^1 up",
        "up",
        "x >= 1",
    ]
    assert "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("formula", "content", "options", "message"),
    [
        ("H^1", table(1), (), "twtl: error:"),
        (TASK, None, (), "log.csv: No such file"),
        ("absent.twtl", table(1), (), "No such file"),
        ("y > 0", table(1), (), "no column 'y'"),
        (TASK, table(0, "", 1, 1), (), "'x' is NaN or missing at index 1"),
        (TASK, table(1, 1), ("--define", "up"), "NAME=FORMULA"),
        (TASK, table(1, 1), ("--plot", "log.csv"), ".png, .svg or .pdf"),
    ],
)
def test_errors_exit_with_2(check, formula, content, options, message):
    code, text = check(formula, content, *options)
    assert code == 2
    assert message in text


def test_npz_holds_one_trace(check):
    np.savez("one.npz", x=[0, 1, 2, 0])
    np.savez("many.npz", x=np.ones((2, 4)))
    assert check(TASK, None, "--json", file="one.npz")[1]["robustness"] == 0.5
    assert check(TASK, None, file="many.npz")[0] == 2


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ((1, 1, 3, 3), (), (0, 2, None)),
        ((1, 1, 3, 3), ("--to-end",), (0, 4, 2.5)),
        ((0, 1), (), (3, 2, None)),
    ],
)
def test_a_pipe_is_read_until_the_verdict(check, monkeypatch, values, options, expected):
    reader, writer = os.pipe()
    os.write(writer, ("Title\n" + table(*values)).encode())
    os.close(writer)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(os.fdopen(reader, "rb")))
    code, result = check(TASK, None, "--json", *options, file="-")
    assert (code, result["samples"], result["robustness"]) == expected


def test_the_command_answers_while_its_input_is_still_open():
    command = [Path(sys.executable).with_name("twtl"), "check", TASK, "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as live:
        live.stdin.write(table(0, 0, 0))
        live.stdin.flush()
        assert live.wait(timeout=120) == 1
        assert live.stdout.readline().startswith("violated")
