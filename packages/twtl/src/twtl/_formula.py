"""`Formula`, the public face of a tree and its reading, and `parse`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from twtl._completion import always
from twtl._errors import TwtlError
from twtl._monitor.monitor import BatchMonitor, Monitor, as_state, results_after
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.mean import MeanRobustness
from twtl._robustness.scales import margin_scales
from twtl._robustness.specification import Specification, check_semantics, reading
from twtl._robustness.trace import Array, Trace, precision
from twtl._syntax.durations import check_period, steps
from twtl._syntax.latex import latex
from twtl._syntax.lengths import NEVER, waits
from twtl._syntax.parser import Options, parse_tree
from twtl._syntax.printer import check_name, show
from twtl._syntax.terms import walk
from twtl._syntax.tree import (
    And,
    Concat,
    Implies,
    Named,
    Node,
    Not,
    Or,
    Semantics,
    While,
    Within,
    has_then,
    join,
    with_then,
)

if TYPE_CHECKING:
    from twtl._automata.automaton import Automaton
    from twtl._deadlines.relaxation import WindowTiming
    from twtl._explain.explanation import Explanation
    from twtl._explain.wording import Wording


class Formula(Specification):
    """A formula under one reading. Make one with `parse`, or from `signal`, `hold` and `within`.

    Formulas combine with `&`, `|`, `~`, `*`, `then`, `while_` and `implies`. They are equal if
    their readings are, and their trees without names or shorthand. A trace maps each signal's name
    to an array of shape (T,) or (batch, T). A vector signal has one more axis, the last.

    Attributes:
        tree: The tree, in which defined names are kept.
        semantics: The reading: "window", "eager" or "gapped".
        plain: The tree without names or shorthand.
    """

    def __repr__(self) -> str:
        implied = self.semantics == reading(self.tree, None)
        asked = "" if implied else f", semantics={self.semantics!r}"
        return f"twtl.parse({str(self)!r}{asked})"

    def _repr_latex_(self) -> str:
        return f"${latex(self.tree)}$"

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula is neither true nor false without a trace. Join formulas with &, | and ~, "
            "not with and, or and not, and write a < x < b as (a < x) & (x < b)"
        )

    def __and__(self, other: Formula) -> Formula:
        return self._joined(And, other)

    def __or__(self, other: Formula) -> Formula:
        return self._joined(Or, other)

    def __mul__(self, other: Formula) -> Formula:
        return self._joined(Concat, other)

    def __invert__(self) -> Formula:
        return combined(Not, self)

    def _joined(self, kind: type[And | Or | Concat], other: Formula) -> Formula:
        if not isinstance(other, Formula):
            return NotImplemented
        return combined(lambda *parts: join(kind, parts), self, other)

    def then(self, other: Formula) -> Formula:
        """`self then other`: `other` starts as soon as this is met. The reading is "eager"."""
        return combined(lambda *parts: join(Concat, parts, then=True), self, other)

    def while_(self, state: Formula) -> Formula:
        """`self while state`: `state` holds until this is complete, that sample included."""
        return combined(While, self, state)

    def implies(self, other: Formula) -> Formula:
        """`self -> other`."""
        return combined(Implies, self, other)

    def named(self, name: str) -> Formula:
        """This formula under a name, which explanations use. No result depends on it."""
        check_name(name)
        return combined(partial(Named, name), self)

    def with_semantics(self, semantics: Semantics) -> Formula:
        """The same text under another reading."""
        return Formula(self.tree, semantics, self.allow_infeasible)

    @property
    def waits(self) -> bool:
        """Whether a stage that is met early still has to last until its window closes."""
        return self.semantics == "window" and waits(self.tree)

    def with_then(self) -> Formula:
        """The same stages without waiting: `then` in place of each `*`, read as "eager"."""
        return Formula(with_then(self.tree), "eager", self.allow_infeasible)

    @property
    def text(self) -> str:
        """The formula with its defined names, which `str` writes out."""
        return show(self.tree)

    @cached_property
    def predicates(self) -> tuple[str, ...]:
        """The texts of `atoms`, which name the rows of `margins`."""
        return tuple(map(show, self.atoms))

    def satisfied(self, trace: Trace) -> Any:
        """Whether the trace satisfies the formula from sample 0: a bool, or (batch,) of them.

        A trace that ends too soon does not. `bounds` tells that apart from a violation.
        """
        table = self.evaluator.inputs.table(trace)
        if self.endless:
            return _shaped(always.satisfied(self.evaluator, table), table)
        return _shaped(self.evaluator.robustness(table, tie=1.0) > 0, table)

    def robustness(self, trace: Trace) -> Any:
        """The robustness from sample 0: a float, or (batch,) of them.

        It is positive if the trace satisfies the formula, and negative if it does not. Zero
        decides nothing, and a trace that is too short for the formula to complete has -inf.
        """
        table = self.evaluator.inputs.table(trace)
        if self.tree.is_endless:
            return _shaped(always.robustness(self.evaluator, table), table)
        return _shaped(self.evaluator.robustness(table), table)

    def robustness_signal(self, trace: Trace) -> Array:
        """The robustness from every start with a whole horizon after it: (..., T - horizon)."""
        table = self.evaluator.inputs.table(trace)
        robustness = always.robustness if self.endless else Evaluator.robustness
        values = robustness(self.evaluator, table, every_start=True)
        return values if table.batch else values[0, :]

    def bounds(self, trace: Trace, *, gaps: bool = False) -> Any:
        """What a monitor would say after the whole trace: a `MonitorState`, or a `BatchState`.

        With `gaps`, a NaN is a sample that could have been anything, and no error.
        """
        table = self.evaluator.inputs.table(trace)
        after = always.results_so_far if self.endless else results_after
        results = after(self.evaluator, table, gaps=gaps and table.has_gaps)
        return as_state(results, batched=bool(table.batch))

    def margins(self, trace: Trace) -> Array:
        """The margin of each of `predicates`: (len(predicates), *shape of the signals).

        `prev` looks back along the last axis.
        """
        values, shape = self.evaluator.inputs.of(trace)
        margins = self.evaluator.margins(self.evaluator.inputs.tabled(values, shape))
        return margins.reshape((len(margins), *shape))

    def atom_values(self, trace: Trace) -> tuple[Array, Array]:
        """`margins`, and Booleans of that shape that say where each predicate holds."""
        margins = self.margins(trace)
        return margins, self.evaluator.truths(margins)

    def mean_robustness(
        self, trace: Trace, scales: float | Mapping[str, float] | None = None
    ) -> Any:
        """A robustness in [-1, 1] to which every sample contributes: a float, or (batch,).

        It has the sign of `robustness`, and means in place of its minima and maxima.

        Args:
            trace: The signals.
            scales: What each margin is divided by before it is clipped to [-1, 1]: one positive
                number, or a mapping from texts of `predicates` or defined names. The default is 1.
        """
        divisors = margin_scales(self, 1.0 if scales is None else scales)
        table = self.evaluator.inputs.table(trace)
        margins = self.evaluator.margins(table if self.endless else table.cut(0, self.horizon + 1))
        scaled = np.empty_like(margins.swapaxes(0, 1), order="C")
        with np.errstate(over="ignore"):
            np.divide(margins.swapaxes(0, 1), divisors[:, None], out=scaled)
        del margins
        return _shaped(self.mean_robustness_of(scaled), table)

    def mean_robustness_of(self, margins: ArrayLike) -> Array:
        """`mean_robustness`, (batch,), from scaled margins of shape (batch, predicates, T)."""
        array = np.asarray(margins)
        if array.ndim != 3 or array.shape[1] != len(self.atoms) or array.dtype.kind not in "fiu":
            raise TwtlError(
                f"margins are numbers of shape (batch, {len(self.atoms)}, T), "
                f"not {array.dtype} of shape {array.shape}"
            )
        length = min(array.shape[2] - 1, NEVER if self.endless else self.horizon)
        array = np.ascontiguousarray(array[..., : length + 1], precision([array]))
        if array.size and math.isnan(array.min()):
            row, atom, index = np.argwhere(np.isnan(array))[0]
            raise TwtlError(
                f"the margin of {self.predicates[atom]} is NaN at index {index} of trace {row}"
            )
        if not len(array):
            return np.empty(0, array.dtype)
        if self.endless:
            return always.mean_robustness(self.evaluator, array)
        return self._means(length)(array)[:, 0]

    @cached_property
    def _means(self) -> Callable[[int], MeanRobustness]:
        return lru_cache(64)(partial(MeanRobustness, self.plain, self.atoms, self.semantics))

    @overload
    def monitor(
        self, streams: None = None, *, ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> Monitor: ...

    @overload
    def monitor(
        self, streams: int, *, ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> BatchMonitor: ...

    def monitor(
        self, streams: int | None = None, *, ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> Monitor | BatchMonitor:
        """An online monitor of the task that starts now.

        Args:
            streams: With a number, the monitor takes and gives arrays of that many.
            ranges: The (low, high) of some signals, which tighten the bounds. A sample outside
                its range is refused.
        """
        if streams is None:
            return Monitor(self.evaluator, ranges or {})
        return BatchMonitor(self.evaluator, streams, ranges or {})

    def relaxation(self, trace: Trace) -> Any:
        """How many steps late the trace is or, if negative, has to spare. It may be infinite."""
        from twtl._deadlines.relaxation import relaxation

        return relaxation(self, trace)

    def lateness(self, trace: Trace) -> list[WindowTiming]:
        """When each window was met, against its deadline."""
        from twtl._deadlines.relaxation import lateness

        return lateness(self, trace)

    def explain(
        self, trace: Trace, *, gaps: bool = False, wording: Wording | None = None
    ) -> Explanation:
        """Why the trace satisfies or violates the formula, part by part.

        `gaps` is as for `bounds`. `wording` is how `twtl check` speaks in a log's own time.
        """
        from twtl._explain.explanation import Explanation

        return Explanation(self, trace, gaps=gaps, wording=wording)

    def automaton(self, *, max_states: int = 2_000_000) -> Automaton:
        """The deterministic automaton of the words that satisfy the formula."""
        from twtl._automata.automaton import Automaton

        return Automaton(self, max_states=max_states)

    def witness(self) -> list[frozenset[str]] | None:
        """A shortest word that satisfies the formula, or None if none does."""
        return self.automaton().witness()


def parse(
    text: str,
    semantics: Semantics | None = None,
    *,
    definitions: Mapping[str, str | Formula] | None = None,
    period: float | None = None,
    allow_infeasible: bool = False,
) -> Formula:
    """Read a formula.

    >>> phi = parse("[H^2 up]^[0,5]", definitions={"up": "x > 0.5"})
    >>> phi.horizon, str(phi)
    (5, '[H^2 x > 0.5]^[0,5]')

    Args:
        text: The formula.
        semantics: Its reading: "window", "eager" or "gapped". The default is "eager" if the
            text has `then`, and otherwise "window".
        definitions: Predicates and sub-formulas by name, which may use each other.
        period: The seconds between two samples, for durations such as `H^0.5s` and `[0,200ms]`.
        allow_infeasible: Whether to keep a window that is too tight for its body.

    Raises:
        TwtlError: With the place in the text, and what would do.
    """
    check_period(period)
    return parse_with(text, semantics, definitions, allow_infeasible, partial(steps, period=period))


def parse_with(
    text: str,
    semantics: Semantics | None,
    definitions: Mapping[str, str | Formula] | None,
    allow_infeasible: bool,
    steps: Callable[[str], int],
) -> Formula:
    """`parse`, where `steps` converts each duration as it is typed."""
    if not isinstance(text, str):
        raise TwtlError(f"a formula is given as text, not as {type(text).__name__}")
    check_semantics(semantics)
    if not isinstance(definitions, Mapping | None):
        raise TwtlError("definitions map names to formulas, as in {'up': 'x > 0.5'}")
    sources: dict[str, str | Node] = {}
    for name, source in (definitions or {}).items():
        if not isinstance(source, str | Formula):
            raise TwtlError(f"the definition of {name!r} is {source!r}, not the text of a formula")
        sources[name] = source.tree if isinstance(source, Formula) else source
    # Whether a window is too tight depends on the reading, which may depend on the text.
    chosen = semantics or "window"
    if any(not isinstance(x, str) or "then" in x for x in (text, *sources.values())):
        chosen = reading(parse_tree(text, sources, Options(None, steps)), semantics)
    tree = parse_tree(text, sources, Options(None if allow_infeasible else chosen, steps))
    given = [x for x in (definitions or {}).values() if isinstance(x, Formula)]
    _one_reading({chosen, *_readings([x for x in given if _depends_on_reading(x)], tree)})
    return Formula(tree, semantics, allow_infeasible)


def combined(make: Callable[..., Node], *parts: Formula, lenient: bool = False) -> Formula:
    """The formula whose tree is `make` of the trees of `parts`, under their shared reading."""
    for part in parts:
        if not isinstance(part, Formula):
            raise TwtlError(
                f"a formula has to come here, not {part!r}. Compare a signal, as in "
                "signal('x') > 0, or use proposition('A') or parse(text)"
            )
    tree = make(*(part.tree for part in parts))
    shared = _one_reading(_readings(parts, tree))
    asked = shared if any(part.asked == shared for part in parts) else None
    return Formula(tree, asked, lenient or any(part.allow_infeasible for part in parts))


def _depends_on_reading(formula: Formula) -> bool:
    return any(isinstance(node, Within | Concat) for node in walk(formula.tree))


def _readings(parts: Iterable[Formula], whole: Node) -> set[Semantics]:
    """The readings that `parts` bring to `whole`.

    A part that reads alike under all three takes any. Beside `then`, so does one that asked for
    none.
    """
    bound = [part for part in parts if part.asked or not has_then(whole)]
    return {x.semantics for x in bound if x.semantics != "window" or _depends_on_reading(x)}


def _one_reading(readings: set[Semantics]) -> Semantics | None:
    if len(readings) > 1:
        raise TwtlError(
            f"a formula has one reading, and these parts have {' and '.join(sorted(readings))}. "
            "Change one with .with_semantics()"
        )
    return readings.pop() if readings else None


def _shaped(values: Array, table: Table) -> Any:
    """One value for each row: an array for a batch, and else a Python value."""
    return values.reshape(table.batch) if table.batch else values.item()
