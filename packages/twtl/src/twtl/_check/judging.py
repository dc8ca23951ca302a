"""From a task and some rows to a report."""

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import numpy as np

from twtl._check.report import LogReport
from twtl._check.sampling import Sampled, sample
from twtl._check.task import Task
from twtl._check.wording import LogWording, Origin
from twtl._deadlines.relaxation import WindowTiming
from twtl._errors import TwtlError
from twtl._explain.explanation import Explanation
from twtl._tables.timeline import Timeline, missing


def judge(task: Task, rows: Timeline, read: int, origin: Origin, *, ended: bool) -> LogReport:
    """The report on `rows`, the last of `read`. Unless they have `ended`, more may follow."""
    sampled = sample(task, rows)
    wording = LogWording(sampled.samples, origin, in_seconds=task.in_seconds)
    found = sampled.formula.explain(sampled.trace, gaps=True, wording=wording)
    gap, notes = None, []
    if found.satisfied is None and rows.hold and len(rows):
        firsts = {name: int(np.count_nonzero(missing(x))) for name, x in rows.columns.items()}
        name, first = max(firsts.items(), key=lambda pair: pair[1])
        when = (
            f" before {wording.time(sampled.samples.first_sample(first))}"
            if first < len(rows)
            else ""
        )
        if first and rows.prompt and task.only_rules:
            # Columns that each have their own rate cannot all begin in the first row.
            later = judge(task, rows.since(first), read, origin.moved(rows, first), ended=ended)
            note = f"checked from{when.removeprefix(' before')}, when every column has had a value"
            return replace(later, _notes=(note,))
        notes = [f"unknown: {name!r} has no value{when}"] * bool(first)
    elif found.satisfied is None:
        gap = _gap_that_matters(sampled, found, wording)
    ended = ended and sampled.samples.whole
    relaxation, timings = _lateness(sampled, found.satisfied, ended=ended)
    opened = found.open_from if ended else None
    open_from = None if opened is None else (wording.offset + opened, wording.seconds(opened))
    return LogReport(
        found.satisfied, found.sentence, read, found.lower, found.upper, found,
        sampled, wording, relaxation, timings, open_from, gap, tuple(notes),
    )  # fmt: skip


def joined(earlier: LogReport, later: LogReport) -> LogReport:
    """The report on an endless rule, from those on two stretches that overlap by its horizon."""

    def lateness(report: LogReport) -> float:
        shift = report._relaxation if report.seconds_late is None else report.seconds_late
        return math.inf if shift is None else shift

    if later.satisfied is False:
        return later
    if earlier.satisfied is None or later.satisfied is None:
        worse = earlier if earlier.satisfied is None else later
    else:
        worse = replace(max(earlier, later, key=lateness), reason=later.reason)
    lower, upper = min(earlier.lower, later.lower), min(earlier.upper, later.upper)
    last = {"samples": later.samples, "_open_from": later._open_from, "_notes": earlier._notes}
    return replace(worse, lower=lower, upper=upper, **last)  # type: ignore[arg-type]


def _lateness(
    sampled: Sampled, verdict: bool | None, *, ended: bool
) -> tuple[float | None, list[WindowTiming]]:
    formula, trace = sampled.formula, sampled.trace
    # A gap that the relaxation needs leaves it unknown, and is no fault in the verdict.
    with suppress(TwtlError):
        shift = formula.relaxation(trace)
        if shift < math.inf or (
            ended and (verdict is False or len(sampled.samples) > formula.horizon)
        ):
            return shift, formula.lateness(trace)
    return None, []


def _gap_that_matters(
    sampled: Sampled, found: Explanation, wording: LogWording
) -> dict[str, float] | None:
    formula, samples = sampled.formula, sampled.samples
    if not len(gaps := samples.gaps()):
        return None
    if formula.endless:
        start = next((x.start for x in found.parts if x.satisfied is None and x.start), 0)
        index = int(np.searchsorted(gaps[:, 1], start, "right"))
    else:
        # It is the first that would settle the verdict, if it and those before it were held over.
        gaps = gaps[gaps[:, 0] <= formula.horizon]

        def settles(last: int) -> bool:
            return Sampled(formula, samples.held_until(gaps[last, 1])).state.verdict is not None

        index = bisect_left(range(len(gaps)), True, key=settles)
    if index == len(gaps):
        return None
    first, after = gaps[index].tolist()
    line = int(samples.rows.lines[samples.row_before(first)])
    return {"from": wording.seconds(first), "to": wording.seconds(after), "after_line": line}
