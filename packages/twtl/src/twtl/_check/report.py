"""What `twtl check` found, as JSON and as text."""

import dataclasses
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from twtl._deadlines.relaxation import WindowTiming
from twtl._errors import TwtlError
from twtl._explain.explanation import Explanation
from twtl._formula import Formula
from twtl._robustness.trace import Array
from twtl._syntax.terms import walk
from twtl._syntax.tree import Concat

FORMAT_VERSION = 1

_VERDICTS = {True: "satisfied", False: "violated", None: "undecided"}


@dataclass(frozen=True)
class Report:
    """The result for one trace. Whatever the samples do not settle is None."""

    explanation: Explanation
    samples: int
    lower: float
    upper: float
    relaxation: float | None
    windows: list[WindowTiming]

    @classmethod
    def of(cls, formula: Formula, trace: dict[str, Array], *, ended: bool) -> "Report":
        """Check `trace`. Unless it has `ended`, samples that were not read may follow."""
        lower, upper, verdict = formula.bounds(trace)
        samples = len(next(iter(trace.values())))
        relaxation, windows = None, []
        # A gap after the horizon leaves the relaxation unknown, and is no fault in the verdict.
        with suppress(TwtlError):
            shift = formula.relaxation(trace)
            if shift < math.inf or (ended and (verdict is False or samples > formula.horizon)):
                relaxation = shift
                windows = formula.lateness(trace)
        return cls(formula.explain(trace), samples, lower, upper, relaxation, windows)

    @property
    def robustness(self) -> float | None:
        return self.lower if self.lower == self.upper else None

    def json(self, *, parts: bool) -> str:
        """One line. `parts` adds every sub-formula."""
        explanation = self.explanation
        fields = {
            "version": FORMAT_VERSION,
            "formula": str(explanation.formula),
            "semantics": explanation.formula.semantics,
            "samples": self.samples,
            "satisfied": explanation.satisfied,
            "robustness": self.robustness,
            "lower": self.lower,
            "upper": self.upper,
            "relaxation": self.relaxation,
            "windows": self.windows,
            "reason": explanation.sentence,
        }
        if parts:
            fields["parts"] = explanation.parts
        return json.dumps(_plain(fields), allow_nan=False)

    def text(self, *, parts: bool) -> str:
        """A few lines. `parts` adds the table of sub-formulas."""
        lines = [f"{_VERDICTS[self.explanation.satisfied]}: {self.explanation.sentence}"]
        if self.robustness is None:
            lines.append(f"robustness: between {self.lower:.6g} and {self.upper:.6g}")
        else:
            lines.append(f"robustness: {self.robustness + 0.0:.6g}")
        # Relaxation reads a formula as "eager", which times a sequence differently from the others.
        formula = self.explanation.formula
        differs = formula.semantics != "eager" and any(
            isinstance(n, Concat) for n in walk(formula.plain)
        )
        if self.relaxation is not None:
            caveat = ", if each stage starts when the one before is met" if differs else ""
            lines.append(f"relaxation: {self.relaxation} ({_meaning(self.relaxation)}{caveat})")
        if len(self.windows) > 1 and not differs:
            lines += [f"  {timing.window}: {_fate(timing)}" for timing in self.windows]
        if parts:
            lines += ["", self.explanation.table()]
        return "\n".join(lines)


def _meaning(shift: Any) -> str:
    if math.isinf(shift):
        return "no later deadline would help" if shift > 0 else "no deadline binds"
    steps = "1 step" if abs(shift) == 1 else f"{abs(shift)} steps"
    return f"{steps} late" if shift > 0 else f"{steps} to spare" if shift else "just in time"


def _fate(timing: WindowTiming) -> str:
    if math.isnan(timing.start):
        return "not reached"
    if math.isinf(timing.met_at):
        return "not met"
    return f"met at {timing.met_at}, {_meaning(timing.lateness)}"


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
