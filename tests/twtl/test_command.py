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


@pytest.mark.parametrize("task", [[TASK], ["t < 2", "--always"]])
def test_the_command_answers_while_its_input_is_still_open(task):
    command = [Path(sys.executable).with_name("twtl"), "check", *task, "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as live:
        live.stdin.write(table(0, 0, 0))
        live.stdin.flush()
        assert live.wait(timeout=120) == 1
        assert live.stdout.readline().startswith("violated")


def oven(*doors, times=None):
    times = times or [f"4.3.2025 23:{59 + t // 6}:{t % 6}0" for t in range(len(doors))]
    rows = (f"{time};{door}\n" for time, door in zip(times, doors, strict=True))
    return "Oven 3;\n;\nTimestamp;Door\n" + "".join(rows)


@pytest.mark.parametrize(("doors", "code"), [("soosos", 0), ("ssooos", 1), ("ooosss", 1)])
def test_a_rule_for_every_row_of_a_spreadsheet(check, doors, code):
    log = oven(*({"o": "Open", "s": "shut"}[letter] for letter in doors))
    options = ("--always", "--words", "door=open/shut", "--period", "10")
    assert check("!Door | [!Door]^[0,20s]", log, *options)[0] == code


@pytest.mark.parametrize(
    ("times", "period", "message"),
    [
        (["0", "0,5", "1", "2", "2,5"], "0.5", "gap: from 1.5 s to 2 s, after line 6"),
        (["0", "1", "2", "0", "1"], "1", "line 7: column 'Timestamp' goes back"),
        (["6:00:00", "6:00:10", "6:00:20", "6:01:00", "6:01:10"], "10", "gap: from 30 s to 60 s"),
        (
            ["6:00:00", "6:00:10", "6:00:20", "6:00:30", "6:00:40"],
            "1",
            "`H^4s Door` was met at 4 s (line 4)",
        ),
        (["23:59:40", "23:59:50", "0:00:00", "0:00:10", "0:00:20"], "10", "satisfied"),
        (["6:00:00", "6:00:00", "6:00:01", "6:00:01", "6:00:02"], "0.5", "satisfied"),
        (["0", "498", "1010", "1500", "1993"], "0.5", "satisfied"),
    ],
)
def test_steps_of_the_period_are_timed_by_the_clock(check, times, period, message):
    assert message in check("H^4 Door", oven(*["yes"] * 5, times=times), "--period", period)[1]


def test_a_gap_in_the_times_of_an_archive_is_unknown(check):
    np.savez("log.npz", time=np.array([0, 1, 2, 5], "datetime64[s]"), x=np.ones(4))
    assert check("H^3 x", None, "--period", "1", file="log.npz")[0] == 3


def test_an_early_verdict_names_no_sample_past_the_end(check):
    code, report = check("![H^3 x > 0]^[0,5]", table(0, 0, 0, 0), "--json")
    assert (code, report["relaxation"]) == (0, None)
    assert report["reason"] == "Whatever follows, the formula is met."


def test_minutes_and_hours_are_units_and_min_is_still_a_function(check):
    text = "[H^2min x > 0]^[0,1h] & H^2min(x, 1) > 0"
    report = check(text, table(1), "--period", "30", "--json")[1]
    assert report["formula"] == "[H^4 x > 0]^[0,120] & H^2 min(x, 1) > 0"


def test_a_missing_column_lists_the_header_and_not_the_title(check):
    assert "are: Timestamp, Door" in check("Hatch", oven("yes"))[1]


def test_a_late_response_is_told_by_its_window(check):
    log = table(0, 1, 1, 1, 0, 0, 0, 0)
    told = check("!x | [!x]^[0,2]", log, "--always")[1]
    assert "`!x` never held from sample 1 to 3" in told and "1 step late" in told
    bounded = check("always[0,3] (x -> [!x]^[0,2])", log)[1]
    assert "are not moved" in bounded and "would help" not in bounded
