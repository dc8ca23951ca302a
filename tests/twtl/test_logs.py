"""A log is judged by its own clock."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from cases import examples
from hypothesis import assume, given
from hypothesis import strategies as st

from twtl._check.command import main

MANUAL = Path(__file__).parents[2] / "docs"


def csv(header, *columns):
    return f"{header}\n" + "".join(
        ",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)
    )


@pytest.fixture
def check(tmp_path, capsys):
    def run(formula, content, options=""):
        (tmp_path / "log.csv").write_text(content)
        code = main(["check", formula, str(tmp_path / "log.csv"), *shlex.split(options)])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out and "--json" in options else out or err

    return run


def ros():
    tenths = [k for k in range(100) if not 10 <= k < 40]
    stamps = [1_700_000_000_123_456_789 + k * 10**8 + k * 7919 % 400_000 for k in tenths]
    return csv(
        "%time,field.header.stamp,z", stamps, stamps, [1.5 if k >= 60 else 0.2 for k in tenths]
    )


def px4():
    seconds = sorted([*range(41), 12.3, 12.6, 13.4, 22.5, 23.7])
    landed = [int(not 12.3 <= s < 23.7) for s in seconds]
    return csv("timestamp,landed", [112_000_000 + round(s * 1e6) for s in seconds], landed)


def simulink():
    times = np.concatenate([np.arange(0, 3, 0.2), np.linspace(3, 3.4, 60), np.arange(3.6, 12, 0.2)])
    return csv("tout,y", times, ((times >= 3) & (times < 3.4)) * 1.0)


@pytest.mark.parametrize(
    ("log", "formula", "options", "code"),
    [
        (ros, "[z > 1]^[0,4s]", "--period 0.1", 3),
        (ros, "[z > 1]^[0,4s]", "", 3),
        (ros, "[z > 1]^[0,4s]", "--hold", 1),
        (ros, "[z > 1]^[0,40]", "--period 0.1", 3),
        (ros, "[z > 1]^[0,6.1s]", "--period 0.1", 0),
        (ros, "H^5s z > 1", "", 1),
        (px4, "[H^13s landed == 0]^[0,36s]", "--period 1", 1),
        (px4, "[H^11.3s landed == 0]^[0,36s]", "--period 1", 0),
        (px4, "[H^11.4s landed == 0]^[0,36s]", "--time-unit us", 1),
        (simulink, "[H^5s y > 0.5]^[0,10s]", "--period 0.1", 1),
        (simulink, "[H^5s y > 0.5]^[0,10s]", "", 1),
        (simulink, "[H^0.39s y > 0.5]^[0,10s]", "", 0),
    ],
)
def test_logs_of_ros_px4_and_simulink(check, log, formula, options, code):
    assert check(formula, log(), options)[0] == code


def test_the_manual_shows_what_the_command_prints(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (MANUAL / "check.md").read_text() + (MANUAL / "logs.md").read_text()
    for name, body in re.findall(r'```csv title="(.+?)"\n(.*?)```', text, re.DOTALL):
        Path(name).write_text(body)
    shown = re.findall(r"^\$ twtl (.+)\n((?:[^$`\n].*\n)+)", text, re.MULTILINE)
    assert {"ros.csv", "px4.csv", "simulink.csv"} <= {shlex.split(line)[2] for line, _ in shown}
    for line, printed in shown:
        main(shlex.split(line))
        assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    "options", ["", "--period 0.1", "--period 0.01", "--period 0.001", "--period 7"]
)
def test_a_wrong_period_changes_nothing_and_no_row_is_skipped(check, options):
    rows = np.arange(300)
    log = csv("Time (s),up,alarm", rows / 100, (rows < 50) * 1, (rows == 123) * 1)
    assert check("H^0.4s up", log, options)[0] == 0
    assert check("H^1s up", log, options)[0] == 1
    assert check("H^2s !alarm", log, options)[0] == 1
    assert check("H^1s !alarm", log, options)[0] == 0


MINUTES = ["2024-01-31 10:00:00", "2024-01-31 10:01:00", "2024-02-03 10:02:00"]


@pytest.mark.parametrize(
    ("stamps", "code", "said"),
    [
        (MINUTES, 3, "after line 3"),
        (["10:00", "10:01", "10:30"], 3, "after line 3"),
        (["10:02:00", "10:01:00", "10:00:00"], 0, "at 0 s"),
        (["10:00:00", "", "10:02:00"], 2, "line 3: column 'time' has no time"),
        (["0", "60", "Total"], 2, "line 4: column 'time' holds 'Total'"),
    ],
)
def test_rows_that_only_look_even(check, stamps, code, said):
    found, text = check("[x > 5]^[0,2min]", csv("time,x", stamps, [0, 0, 6]), "--period 60")
    assert found == code
    assert said in text


def test_a_gap_matters_only_where_the_verdict_depends_on_it(check):
    tenths = np.array([k for k in range(600) if k not in (20, 410)])
    log = csv("time_s,x", tenths / 10, tenths // 10)
    assert check("[x >= 3]^[0,5s]", log, "--period 0.1")[0] == 0
    assert check("[H^1s x >= 5]^[0,5s]", log, "--period 0.1")[0] == 1
    code, report = check("[x < 0]^[30s,50s]", log, "--json")
    assert (code, report["gap"]) == (3, {"from": 41, "to": 41.1, "after_line": 410})


CAN = csv(
    "time_s,speed,brake",
    [0, 0.004, 0.1, 0.2, 0.254, 0.3, 0.4, 0.5, 0.504],
    [50, "", 40, 20, "", 5, 0, 0, ""],
    ["", "false", "", "", "true", "", "", "", "true"],
)


def test_sparse_columns_are_read_with_hold(check):
    formula = "[H^0.1s (brake & speed < 10)]^[0,0.5s]"
    code, text = check(formula, CAN)
    assert code == 2
    assert "--hold" in text
    assert check(formula, CAN, "--hold")[0] == 0
    assert check(formula.replace("0.5s", "0.39s"), CAN, "--hold")[0] == 1
    assert check("H^0.1s !brake", CAN, "--hold")[0] == 3
    code, text = check("!brake | [speed < 10]^[0,0.1s]", CAN, "--hold --always")
    assert code == 0


def test_a_rule_starts_when_each_column_has_had_its_turn_but_no_later(check):
    code, text = check("speed < 30 | !brake", CAN, "--hold --always --time time_s")
    assert code == 0
    assert "from 0.004 s" in text
    late = csv("time_s,a,b", range(9), [1] * 9, [""] * 6 + [1] * 3)
    assert check("a & b", late, "--hold --always --time time_s")[0] == 3


def test_rows_of_one_instant_are_one_sample_if_they_fill_different_columns(check):
    log = csv("time_s,a,b", [0, 0, 1, 1, 2, 2], [0, "", 1, "", 2, ""], ["", 0, "", 1, "", 2])
    assert check("H^2s a == b", log, "--hold")[0] == 0
    pulse = csv("time_s,a", [0, 0.5, 1.3, 1.3, 2.5], [0, 0, 1, 0, 0])
    assert check("H^2s !a", pulse, "--hold")[0] == 1


def test_a_row_that_repeats_the_deadlines_stamp_is_in_time(check):
    log = csv("time_s,x", [0, 1, 2, 3, 3, 4, 5, 6], [0, 0, 0, 0, 1, 0, 0, 0])
    assert [check(formula, log)[0] for formula in ("[x]^[0,3s]", "H^3s !x")] == [0, 1]


def test_a_far_deadline_does_not_coarsen_a_short_log(check):
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 50))
    report = check("[x > 1]^[0,24h]", csv("time_s,x", times, np.arange(50) % 2), "--hold --json")[1]
    assert report["satisfied"] is None
    assert report["clock"]["moved"] <= 0.1


def test_jitter_never_excuses_a_missed_deadline(check):
    log = csv("time_s,x", [0, 1, 2, 3, 4.1, 5], [0, 0, 0, 0, 1, 1])
    assert check("[x]^[0,4s]", log, "--period 1")[0] == 1
    code, report = check("[x]^[0,5s]", log, "--period 1 --json")
    assert (code, report["formula"], report["relaxation"]) == (0, "[x]^[0,5]", -1)


def test_stamps_that_are_even_but_for_rounding_are_samples(check):
    log = csv("time_s,x", [f"{k / 30:.3f}" for k in range(90)], range(90))
    report = check("[x >= 61]^[0,2s]", log, "--json")[1]
    assert (report["formula"], report["relaxation"]) == ("[x >= 61]^[0,60]", 1)
    assert report["clock"] == {
        "column": "time_s",
        "unit": "s",
        "step": pytest.approx(1 / 30),
        "moved": pytest.approx(0.001 / 3),
    }
    assert report["seconds"]["relaxation"] == pytest.approx(1 / 30)
    assert report["seconds"]["windows"][0]["deadline"] == 2


def test_the_next_stage_does_not_wait_for_a_step_that_the_stamps_happen_to_share(check):
    log = csv("time_s,A,B", [0, 5, 15, 30], [0, 1, 1, 1], [0, 0, 1, 1])
    assert check("[A]^[0,10s] * [B]^[0,5s]", log, "--hold --semantics eager")[0] == 1
    assert check("[A]^[0,10s] * [B]^[0,10s]", log, "--hold --semantics eager")[0] == 0


@pytest.mark.parametrize(
    ("formula", "log", "options", "message"),
    [
        ("H^1s x", "x,y\n1,1\n", "", "--time COLUMN, or .* --period"),
        ("H^1s x", "time,x\n0,1\n0.5,1\n", "", "--time-unit"),
        ("H^1min x", "Date,x\n" + "2024-01-30,1\n" * 3 + "2024-01-31,1\n" * 3, "", "share stamps"),
        ("H^1s x", "n,x\n0,1\n", "--period 1 --time-unit ms", "Name it with --time"),
        ("[H^6s x]^[0,5s]", "time_s,x\n0,1\n0.123,1\n", "", "would do is 6(.|\n)*A step is 1 s"),
        ("H^1s x", "time,x\n0,1\n", "--time clock", "no column 'clock'"),
        ("H^2 x", "t,x\n0,1\n1,1\n1.4,1\n3.6,1\n", "--time t --time-unit s", "--period"),
        ("H^3s x == 0", "time_s,x\n0,no\n1,no\n2,no\n9,no\n", "", "is Boolean"),
        ("!x | [!x]^[0,1ms]", "time_s,x\n0,0\n0.0001,1\n1e7,0\n", "--always", "20,000,000 samples"),
    ],
)
def test_what_is_not_plain_is_asked_for(check, formula, log, options, message):
    code, text = check(formula, log, options)
    assert code == 2
    assert re.search(message, text)


def test_steps_count_rows_until_a_clock_is_asked_for(check):
    log = csv("time_s,x", [0, 1, 2, 9], [0, 0, 0, 1])
    assert [
        check("[x]^[0,3]", log, o)[0]
        for o in ("", "--time time_s", "--period 1", "--period 1 --no-clock")
    ] == [0, 3, 3, 0]


def test_a_rule_is_plotted_and_explained_in_the_logs_time(check, tmp_path):
    options = f"--period 1 --explain --plot {tmp_path / 'rule.svg'}"
    code, text = check("always (landed == 0 -> [landed]^[0,10s])", px4(), options)
    assert code == 1
    assert "relaxation: 1.4 s late" in text
    assert re.search(r"\[landed\]\^\[0,10s\] +12.3 s +failed", text)
    assert "<svg" in (tmp_path / "rule.svg").read_text()


def test_a_rule_is_checked_to_the_last_row(check):
    log = csv("alarm,open", np.arange(10) == 8, [0] * 10)
    assert check("!alarm & (!open | [!open]^[0,3])", log, "--always")[0] == 1


def test_a_late_rule_is_reported_in_its_own_words(check):
    code, text = check("!open | [!open]^[0,2]", csv("open", [0, 1, 1, 1, 0, 0, 0, 0]), "--always")
    assert code == 1
    assert "1 step late" in text
    assert "!!" not in text


def runs(changes, end):
    """The spans in which a signal that starts false, and flips at `changes`, is true."""
    edges = [*changes, end + 1][: len(changes) + len(changes) % 2]
    return list(zip(edges[::2], edges[1::2], strict=True))


@examples(60)
@given(
    st.lists(st.integers(3, 40), min_size=1, max_size=6),
    st.integers(0, 30),
    st.integers(0, 80),
    st.sampled_from([0.001, 0.02, 0.04]),
    st.sampled_from(["", "--period 0.1"]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_one_signal_logged_in_three_ways_has_one_verdict(
    tmp_path_factory, lengths, hold, slack, jitter, period, rule, seed
):
    changes, end = np.cumsum(lengths) / 10, 40
    spans, hold, deadline = runs(changes, end), hold / 10, (hold + slack) / 10
    if rule:
        formula, options = f"!x | [!x]^[0,{hold}s]", ["--always"]
        margin = min(hold - (stop - start) for start, stop in spans)
    else:
        formula, options = f"[H^{hold}s x]^[0,{deadline}s]", []
        margin = max(min(stop, deadline) - start - hold for start, stop in spans)
    # Each end of a span may move by the jitter.
    assume(abs(margin) > 2 * jitter)
    even = np.arange(10 * end + 1) / 10
    jittered = even + np.append(0, np.random.default_rng(seed).uniform(-jitter, jitter, 10 * end))
    on_change = np.array([0, *changes, end])
    path = tmp_path_factory.getbasetemp() / "signal.csv"
    # Jitter of more than 0.3 periods makes steps that are gaps, so the values have to be held.
    for stamps, times, held in (
        (even, even, False),
        (jittered, even, jitter > 0.02),
        (on_change, on_change, True),
    ):
        path.write_text(csv("time_s,x", stamps, np.searchsorted(changes, times + 1e-9) % 2))
        line = ["check", formula, str(path), *options, *period.split(), *["--hold"] * held]
        assert main(line) == (0 if margin > 0 else 1)


def test_then_is_eager_and_a_violated_sequence_says_when_it_would_do(check):
    log = csv("A,B", [1, 0, 0, 0], [0, 1, 0, 0])
    assert check("[A]^[0,2] then B", log)[0] == 0
    code, text = check("[A]^[0,2] * B", log)
    assert code == 1
    assert "`then`" in text
    assert "`then`" not in check("[A]^[0,2] * A", log)[1]


def test_words_and_vectors_are_read_where_the_formula_has_them(check):
    log = csv(
        "time_s,Gear,goal[0],goal[1]",
        [0, 1, 2, 7],
        ["low", "low", "Reverse", "low"],
        [9, 3, 3, 0],
        [9, 4, 4, 0],
    )
    assert check('[gear == "reverse" & norm(goal) == 5 & goal[1] == 4]^[0,2s]', log)[0] == 0
    assert check('[gear == "park"]^[0,7s]', log)[0] == 3
    assert check('[gear == "park"]^[0,7s]', log, "--hold")[0] == 1


def test_prev_is_the_row_before_or_is_refused(check):
    rising = "always[1s,3s] x > prev(x)"
    assert check(rising, csv("time_s,x", [0, 1.02, 1.97, 3.01], range(4)))[0] == 0
    on_change = csv("time_s,x", [0, 0.3, 2.1, 3], range(4))
    code, text = check(rising, on_change, "--hold")
    assert code == 2
    assert "prev(x) is x one sample earlier" in text
    assert check("[x > prev(x)]^[1s,3s]", on_change, "--hold --period 0.1")[0] == 0
