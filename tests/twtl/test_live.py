"""A pipe gives what a file gives, as soon as it can."""

import io
import os
import threading
import tracemalloc

import numpy as np
import pytest

import twtl


class Trickle(io.RawIOBase):
    """A pipe that gives one piece at a time. If it `stays_open`, it then waits, up to a point."""

    def __init__(self, pieces, stays_open=False):
        self.pieces, self.stays_open = iter(pieces), stays_open
        self.ended, self.released = False, threading.Event()

    def read(self, size):
        self.released.wait(0.002)
        if piece := next(self.pieces, ""):
            return piece.encode()
        self.released.wait(30 * self.stays_open)
        self.ended = True
        return b""


def live(formula, text, stays_open=False, **options):
    pipe = Trickle(text.splitlines(keepends=True), stays_open)
    try:
        report = twtl.check_log(formula, pipe, **options)
        assert not (stays_open and pipe.ended)
        return report
    finally:
        pipe.released.set()


def at_once(formula, text, **options):
    reader, writer = os.pipe()
    os.write(writer, text.encode())
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        return twtl.check_log(formula, pipe, **options)


def log(times, values):
    return "time_s,x\n" + "".join(f"{t},{x}\n" for t, x in zip(times, values, strict=True))


def test_an_alarm_ends_a_rule_on_an_open_pipe():
    report = live("!alarm", "alarm\n0\n0\n1\n", stays_open=True, always=True)
    assert (report.satisfied, report.samples) == (False, 3)


def test_rows_that_a_stream_has_buffered_are_not_lost():
    reader, writer = os.pipe()
    os.write(writer, b"Starting\nx\n0\n1\n")
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        pipe.readline()
        assert twtl.check_log("[x]^[0,3]", pipe).satisfied


def test_a_column_of_words_does_not_hold_a_pipe_up():
    words = {"door": {"open": True, "shut": False}}
    assert live("[door]^[0,5]", "door\nshut\nopen\n", stays_open=True, words=words).satisfied


@pytest.mark.parametrize("read", [live, at_once])
@pytest.mark.parametrize(
    ("formula", "text", "options", "verdict", "rows"),
    [
        ("[x]^[0,4s]", log([0, 1, 2, 3, 6, 7], [0, 0, 0, 0, 1, 1]), {"period": 1}, None, 6),
        ("[x]^[0,4s]", log([0, 1, 2, 3, 6, 7], [0, 0, 0, 0, 1, 1]), {"hold": True}, False, 5),
        ("[x]^[0,4s]", log([0, 1.1, 1.9, 3, 3.5, 5], [0, 0, 0, 0, 1, 0]), {}, True, 5),
        # The first step is a gap, which shows only later.
        ("H^3s x", log([0, 3, 3.1, 3.2, 3.3, 3.4], [1] * 6), {}, None, 6),
        ("[x]^[0,2s]", log([3, 2, 1, 0], [0, 0, 0, 1]), {}, True, 4),
        ("H^3s x", log([0, 1, 2, 3, 4, "Total"], [1] * 6), {}, True, 4),
        ("H^3s x", log([0, 1, 2, 3, 4, 0], [1, 1, 1, 1, "", "what"]), {}, True, 4),
        ("H^1s a == b", "time_s,a,b\n0,0,\n0,,0\n1,1,\n1,,1\n2,1,1\n", {"hold": True}, True, None),
    ],
)
def test_a_pipe_is_judged_by_its_clock(read, formula, text, options, verdict, rows):
    report = read(formula, text, **options)
    assert report.satisfied is verdict
    assert rows in (None, report.samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log([0, 1, 2, 1], [1] * 4), "line 5: column 'time_s' goes back"),
        (log([0, 1, 2], [1, "", 1]), "line 3: signal 'x' is NaN or missing"),
        (log([0, 1], [1, "1,1"]), "line 3: it has 3 cells"),
        (log(range(20), [1] * 20).replace("time_s", "time"), "--time-unit"),
    ],
)
def test_a_fault_before_the_verdict_is_refused_at_once(text, message):
    with pytest.raises(twtl.TwtlError, match=message):
        live("H^60s x", text, stays_open=True)


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("event", ["nothing", "close", "late", "gap"])
def test_a_long_rule_gives_what_the_file_gives(tmp_path, monkeypatch, event, hold):
    monkeypatch.setattr("twtl._check.live._KEPT", 20)
    monkeypatch.setattr("twtl._check.live._BACKLOG", 0)
    rows = np.arange(1000)
    values = np.where(rows % 7 < 2, 3.0, -4.0)
    if event == "close":
        values[140:145] = [1, 1, 1, 1, -0.5]
    if event == "late":
        values[840:847] = 2
    kept = (rows < 200) | (rows > 220) | (event != "gap")
    text = log(rows[kept] / 10, values[kept])
    (tmp_path / "log.csv").write_text(text)
    pieces = [text[i : i + 500] for i in range(0, len(text), 500)]
    formula, options = "x < 0 | [x < 0]^[0,0.4s]", {"always": True, "hold": hold}
    found = twtl.check_log(formula, Trickle(pieces), **options)
    whole = twtl.check_log(formula, tmp_path / "log.csv", **options)
    assert (found.satisfied, found.upper) == (whole.satisfied, whole.upper)
    if event == "late":
        assert found.samples == 845
        assert "84 s (sample 840)" in found.text()
    else:
        assert found.json() == whole.json()


def test_the_memory_of_a_rule_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr("twtl._check.live._BACKLOG", 0)

    def peak(blocks):
        def pieces():
            yield "time_ms,x\n"
            for block in range(blocks):
                yield "".join(f"{2000 * block + k},0\n" for k in range(2000))

        tracemalloc.start()
        assert twtl.check_log("!x | [!x]^[0,1s]", Trickle(pieces()), always=True).satisfied
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(80) < 2.5 * peak(16)


def test_a_long_rule_keeps_the_row_before_and_its_other_parts(monkeypatch):
    monkeypatch.setattr("twtl._check.live._KEPT", 20)
    monkeypatch.setattr("twtl._check.live._BACKLOG", 0)
    text = log(range(600), range(600))
    pieces = [text[i : i + 300] for i in range(0, len(text), 300)]
    report = twtl.check_log("x == 0 & always (x == 0 | x > prev(x))", Trickle(pieces), period=1)
    assert (report.satisfied, report.samples) == (True, 600)
