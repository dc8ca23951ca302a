"""A formula's text, which becomes a formula once the log has shown how long a sample is."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, partial

from twtl._builder import always
from twtl._errors import TwtlError
from twtl._formula import Formula, parse_with
from twtl._syntax.durations import steps
from twtl._syntax.terms import walk
from twtl._syntax.tree import Always, And, Concat, Forever, Node, Semantics, join, subformulas
from twtl._tables.clock import SECONDS
from twtl._tables.grid import common, exactly


@dataclass(frozen=True)
class Task:
    """`check_log` describes the fields. A `resumed` task is what is left after the first starts."""

    text: str
    semantics: Semantics | None
    definitions: Mapping[str, str]
    allow_infeasible: bool
    always: bool
    period: float | None
    resumed: bool = False

    @cached_property
    def outline(self) -> Formula:
        """The formula with every duration as 0."""
        return self._parse(lambda _: 0, allow_infeasible=True)

    @cached_property
    def _durations(self) -> dict[str, tuple[Fraction, bool]]:
        """Each duration as it was typed: its amount, and whether that is seconds or steps."""
        found = {}

        def note(text: str) -> int:
            number, unit = re.split(r"(?<=[\d.])\s*(?=[^\W\d]*$)", text, maxsplit=1)
            if unit not in ("ms", "s", "min", "h") or float(number) > 1e12:
                found[text] = Fraction(steps(text, 1 if unit else None)), False
            else:
                found[text] = exactly(float(number) * SECONDS[unit]), True
            return 0

        self._parse(note, allow_infeasible=True)
        return found

    @property
    def in_seconds(self) -> bool:
        return any(timed for _, timed in self._durations.values())

    @property
    def in_steps(self) -> bool:
        return any(amount and not timed for amount, timed in self._durations.values())

    @cached_property
    def stepwise(self) -> bool:
        """Whether it speaks of the next sample, so that the length of one changes its meaning."""
        sequence = any(isinstance(node, Concat) for node in walk(self.outline.plain))
        return sequence or self.outline.lookback > 0

    @property
    def only_rules(self) -> bool:
        """Whether it is all `always`, so that no part counts from the first row."""
        return all(part.is_endless for part in _conjuncts(self.outline.tree))

    def lengths(self, period: Fraction) -> list[Fraction]:
        """The durations above 0 in seconds, where a step of the text is `period`."""
        return [x if timed else x * period for x, timed in self._durations.values() if x]

    def reach(self, period: Fraction) -> float:
        """No fewer seconds than one start reads."""
        step = max(common(self.lengths(period)), period * self.stepwise) or period
        rough = self._with_steps(step, period, allow_infeasible=True)
        return float((rough.horizon + self.stepwise) * step)

    @cached_property
    def by_rows(self) -> Formula:
        """The formula where each row is a sample."""
        if self.in_seconds and not self.period:
            raise TwtlError(
                "the formula is in units of time, and no column is plainly a clock. Name it with "
                "--time COLUMN, or give the seconds between rows with --period (in Python, time= "
                "or period=)"
            )
        return self._parse(partial(steps, period=self.period), self.allow_infeasible)

    def on_grid(self, step: Fraction, period: Fraction) -> Formula:
        """The formula with a sample every `step` seconds, which divides all of `lengths`."""
        try:
            return self._with_steps(step, period, self.allow_infeasible)
        except TwtlError as error:
            fault = error
        # The fault is told in the longest steps that show it.
        try:
            self._with_steps(coarse := common(self.lengths(period)) or step, period, False)
        except TwtlError as error:
            fault, step = error, coarse
        raise TwtlError(f"{fault}\nA step is {float(step):.6g} s here.")

    def _with_steps(self, step: Fraction, period: Fraction, allow_infeasible: bool) -> Formula:
        counts = tuple(
            math.ceil((amount if timed else amount * period) / step)
            for amount, timed in self._durations.values()
        )
        return self._parsed(counts, allow_infeasible)

    @cached_property
    def _parsed(self) -> Callable[[tuple[int, ...], bool], Formula]:
        """A stream asks for the same formula again and again."""

        def parse(counts: tuple[int, ...], allow_infeasible: bool) -> Formula:
            return self._parse(
                dict(zip(self._durations, counts, strict=True)).__getitem__, allow_infeasible
            )

        return lru_cache(16)(parse)

    def _parse(self, convert: Callable[[str], int], allow_infeasible: bool) -> Formula:
        formula = parse_with(self.text, self.semantics, self.definitions, allow_infeasible, convert)
        formula = always(formula) if self.always and not formula.endless else formula
        if not self.resumed:
            return formula
        rules = [part for part in _conjuncts(formula.tree) if part.is_endless]
        if lag := formula.lookback:  # The first rows that are kept have lost the rows before them.
            bodies = [x.body for x in walk(formula.tree) if isinstance(x, Forever)]
            rules = [Forever(Always(body, lag, lag)) for body in bodies]
        return Formula(join(And, rules), formula.semantics, allow_infeasible)


def _conjuncts(node: Node) -> list[Node]:
    if not any(isinstance(x, And) and x.is_endless for x in walk(node)):
        return [node]
    return [part for below in subformulas(node) for part in _conjuncts(below)]
