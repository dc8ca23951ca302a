"""What `twtl check` found, as JSON and as text."""

import dataclasses
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

from twtl._check.sampling import Sampled
from twtl._check.wording import LogWording
from twtl._completion.windows import windows
from twtl._deadlines.relaxation import WindowTiming
from twtl._explain.explanation import Explanation
from twtl._syntax.printer import show
from twtl._syntax.terms import walk
from twtl._syntax.tree import Concat, Within

FORMAT_VERSION = 1

_VERDICTS = {True: "satisfied", False: "violated", None: "undecided"}
_TIMES = ("start", "deadline", "met_at")


@dataclass(frozen=True)
class LogReport:
    """What `check_log` found. Whatever the log does not settle is None.

    Attributes:
        satisfied: The verdict.
        reason: Why, in one sentence.
        samples: The rows that were read.
        lower, upper: Bounds on the robustness.
        explanation: The account of each sub-formula, and its plot.
    """

    satisfied: bool | None
    reason: str
    samples: int
    lower: float
    upper: float
    explanation: Explanation = field(repr=False)
    _sampled: Sampled = field(repr=False)
    _wording: LogWording = field(repr=False)
    _relaxation: float | None = field(repr=False)
    _windows: list[WindowTiming] = field(repr=False)
    _open_from: tuple[int, float] | None = field(repr=False)
    _gap: dict[str, float] | None = field(repr=False)
    _notes: tuple[str, ...] = field(default=(), repr=False)

    @property
    def robustness(self) -> float | None:
        """The robustness, if the log settles it."""
        return self.lower if self.lower == self.upper else None

    @property
    def seconds_late(self) -> float | None:
        """The temporal relaxation in seconds. Below zero, it is time to spare."""
        if self._relaxation is None or not self._sampled.samples.step:
            return None
        return self._wording.duration(self._relaxation)

    def json(self, *, parts: bool = False) -> str:
        """One line. `parts` adds every sub-formula."""
        formula, samples, wording = self._sampled.formula, self._sampled.samples, self._wording
        plain = self.explanation
        if wording.period and (parts or plain.cause):  # in samples, as the formula is
            plain = formula.explain(self._sampled.trace, gaps=True)
        fields = {
            "version": FORMAT_VERSION,
            "formula": str(formula),
            "semantics": formula.semantics,
            "samples": self.samples,
            "satisfied": self.satisfied,
            "robustness": self.robustness,
            "lower": self.lower,
            "upper": self.upper,
            "relaxation": self._relaxation,
            "windows": [self._from_first_row(timing, _TIMES) for timing in self._windows],
            "reason": self.reason,
            "cause": plain.cause and self._from_first_row(plain.cause, ("sample",)),
            "open_from": self._open_from and self._open_from[0],
            "clock": None,
            "seconds": None,
            "gap": self._gap,
        }
        if samples.step:
            name, unit = samples.rows.clock[:2] if samples.rows.clock else (None, None)
            step, moved = float(samples.step), samples.moved
            fields["clock"] = {"column": name, "unit": unit, "step": step, "moved": moved}
            fields["seconds"] = {
                "relaxation": self.seconds_late,
                "windows": [
                    {key: wording.seconds(getattr(timing, key)) for key in _TIMES}
                    | {"lateness": wording.duration(float(timing.lateness))}
                    for timing in self._windows
                ],
                "open_from": self._open_from and self._open_from[1],
            }
        if parts:
            fields["parts"] = [
                self._from_first_row(x, ("start", "met_at", "decided_at")) for x in plain.parts
            ]
        return json.dumps(_plain(fields), allow_nan=False)

    def text(self, *, parts: bool = False) -> str:
        """A few lines. `parts` adds the table of sub-formulas."""
        lines = [f"{_VERDICTS[self.satisfied]}: {self.reason}", *self._notes]
        if self._gap:
            start, end = (self._wording.spoken(self._gap[key]) for key in ("from", "to"))
            lines.append(
                f"gap: from {start} to {end}, after line {self._gap['after_line']}. If a value "
                "stands until the next one, give --hold"
            )
        if self.robustness is None:
            lines.append(f"robustness: between {self.lower:.6g} and {self.upper:.6g}")
        else:
            lines.append(f"robustness: {self.robustness + 0.0:.6g}")
        lines += self._lateness() + self._clock()
        if parts:
            lines += ["", self.explanation.table()]
        return "\n".join(lines)

    def _from_first_row(self, record: Any, keys: tuple[str, ...]) -> Any:
        known = {key: time for key in keys if (time := getattr(record, key)) is not None}
        return replace(record, **{key: time + self._wording.offset for key, time in known.items()})

    def _lateness(self) -> list[str]:
        formula, shift = self._sampled.formula, self._relaxation
        if shift is None:
            return []
        # Relaxation reads a formula as "eager", which times a sequence differently from the others.
        differs = formula.semantics != "eager" and any(
            isinstance(n, Concat) for n in walk(formula.plain)
        )
        meaning = (
            self._meaning(shift) + ", if each stage starts when the one before is met" * differs
        )
        counted = math.isinf(shift) or not self._sampled.samples.refined
        lines = [f"relaxation: {shift} ({meaning})" if counted else f"relaxation: {meaning}"]
        if differs and self.satisfied is False and shift <= 0:
            lines.append("With `then` in place of `*`, the formula would accept this log.")
        if len(self._windows) > 1 and not differs:
            for window, timing in zip(windows(formula.tree), self._windows, strict=True):
                lines.append(f"  {show(window, self._wording.period)}: {self._fate(timing)}")
        return lines

    def _meaning(self, shift: Any) -> str:
        tree = self._sampled.formula.plain
        fixed = sum(isinstance(node, Within) for node in walk(tree)) > len(windows(tree))
        if math.isinf(shift) and fixed:
            return "deadlines inside always[a,b], a negation or a condition are not moved"
        if math.isinf(shift):
            return "no later deadline would help" if shift > 0 else "no deadline binds"
        steps = self._wording.steps(abs(shift))
        return f"{steps} late" if shift > 0 else f"{steps} to spare" if shift else "just in time"

    def _fate(self, timing: WindowTiming) -> str:
        if math.isnan(timing.start):
            return "not reached"
        if math.isinf(timing.met_at):
            return "not met"
        return f"met at {self._wording.time(int(timing.met_at))}, {self._meaning(timing.lateness)}"

    def _clock(self) -> list[str]:
        samples = self._sampled.samples
        if not samples.step:
            return []
        if not (clock := samples.rows.clock):
            return [f"clock: none, so a row every {float(samples.step):.6g} s"]
        line = f"clock: {clock.name!r} in {clock.unit}" + ", newest first" * clock.newest_first
        line += f", a sample every {float(samples.step):.6g} s"
        return [line + f", rows moved by up to {samples.moved:.2g} s" * bool(samples.moved)]


def _plain(value: Any) -> Any:
    """`value` in JSON's types, which have no infinity and no NaN."""
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        case float():
            return value + 0.0
    return _plain(vars(value)) if dataclasses.is_dataclass(value) else value
