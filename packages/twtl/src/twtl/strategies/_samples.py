"""A random search for values of the signals at which some states hold and others do not."""

from collections.abc import Mapping
from itertools import chain
from typing import TypeAlias, cast

import numpy as np

from twtl._formula import Formula
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.graph import Graph, Ref
from twtl._robustness.inputs import Input, Table
from twtl._robustness.program import Program
from twtl._robustness.trace import Array
from twtl._syntax.terms import Number, Word, walk
from twtl._syntax.tree import Comparison, Node, signals

Demands: TypeAlias = frozenset[tuple[Node, bool]]
"""States, and the truth that each must have."""

_POPULATION = 256


class Samples:
    """Samples, as columns of an array (rows, n), within ranges and with defined margins.

    A signal has a row, or one for each entry if it is a vector. A word is its place in a list.
    With `prev`, all these rows come again for each sample back.

    Attributes:
        ranges: The (low, high) of each row of one sample.
        booleans: The rows that are drawn as Booleans, and hold -1 and +1.
    """

    def __init__(self, formula: Formula, ranges: Mapping[str, tuple[float, float]]) -> None:
        parts, self._inputs = list(walk(formula.plain)), formula.evaluator.inputs
        numbers = [item.value for item in parts if isinstance(item, Number)]
        reach = 2 * min(max(map(abs, [1.0, *numbers])), 1e100)
        compared = [x for x in formula.atoms if isinstance(x, Comparison)]
        numeric = {*chain(*map(signals, compared)), *ranges, *formula.vector_signals}
        words = list(dict.fromkeys(item.text for item in parts if isinstance(item, Word)))
        self._words = np.array([*words, f"not {' or '.join(words)}"])
        size = max([2, *self._inputs.vectors.values()])
        self.ranges: list[tuple[float, float]] = []
        self._rows: dict[str, range] = {}
        # A formula of constants reads no signal, but its traces still need a length.
        for name in dict.fromkeys([*formula.signals, *ranges] or ["time"]):
            count = size if name in formula.vector_signals else 1
            self._rows[name] = range(len(self.ranges), len(self.ranges) + count)
            ends = (0, len(words)) if name in formula.word_signals else (-reach, reach)
            self.ranges += [ranges.get(name, ends)] * count
        self.booleans = {self._rows[name][0] for name in set(formula.signals) - numeric}
        self._landmarks = np.array([0.0, *numbers, *(-number for number in numbers)])
        self._found: dict[Demands, Array] = {}
        self._evaluators: dict[Node, Evaluator] = {}

        graph = Graph()
        for atom in formula.atoms:
            graph.margin(atom)
        suspects, graph.checked = [Ref(step) for step in graph.checked], {}
        self._suspects = len(suspects)
        self._unchecked = Program(graph, suspects, 0) if suspects else None

    def as_trace(self, samples: Array) -> dict[str, Array]:
        """The signals of the first rows of `samples`."""
        trace = {}
        for name, rows in self._rows.items():
            values = samples[rows].T if name in self._inputs.vectors else samples[rows[0]]
            if name in self._inputs.words:
                values = self._words[values.round().astype(int).clip(0, len(self._words) - 1)]
            trace[name] = values > 0 if rows[0] in self.booleans else values
        return trace

    def with_past(self, values: Array, times: Array) -> Array:
        """The samples of the trace `values` at `times`, each with those that `prev` reads."""
        return np.vstack(
            [values[:, np.maximum(times - lag, 0)] for lag in range(self._inputs.lag + 1)]
        )

    def shortfall(self, samples: Array, demands: Demands) -> Array:
        """How far each sample is from meeting `demands`: zero if it does, and inf if undefined."""
        defined = self._defined(self._table(samples))
        table, total = self._table(samples[:, defined]), np.where(defined, 0.0, np.inf)
        for state, truth in sorted(demands, key=repr):  # a sum that is the same in every process
            if state not in self._evaluators:
                self._evaluators[state] = Evaluator(state, "window")
            values = self._evaluators[state].robustness(table, every_start=True, tie=1e-300)[0]
            total[defined] += np.clip(-values if truth else values, 0, 1e300)
        return total

    def meeting(self, demands: Demands) -> Array:
        """Some samples that meet `demands`, found by evolution. There may be none."""
        if demands not in self._found:
            self._found[demands] = self.evolve(demands)
        return self._found[demands]

    def _table(self, samples: Array) -> Table:
        each = np.split(samples, self._inputs.lag + 1)
        given = [self._inputs.read(self.as_trace(one))[0] for one in each]
        columns = self._inputs.derive(lambda name, lag: given[lag][name])
        return self._inputs.tabled(columns, samples.shape[1:])

    def _defined(self, table: Table) -> Array:
        values = np.empty((self._suspects, 1, table.samples))
        if self._unchecked is not None:
            self._unchecked.run(
                [table.columns[cast(Input, key)] for key in self._unchecked.inputs], values
            )
        return np.asarray(~np.isnan(values).any(axis=(0, 1)))

    def evolve(self, demands: Demands, past: Array | None = None) -> Array:
        """`meeting`, afresh. `past` fixes the rows that `prev` reads, and one sample is enough."""
        rng = np.random.default_rng(0)
        low, high = np.array(self.ranges * (self._inputs.lag + 1), float).T[..., None]
        if past is not None:
            low[len(self.ranges) :] = high[len(self.ranges) :] = past
        shape = len(low), _POPULATION
        samples = rng.uniform(low, high, shape)
        scores = self.shortfall(samples, demands)
        for _ in range(60 + 5 * len(low)):
            # A few signals change: anywhere, a little, to a number of the formula, or to another's.
            moves = [
                rng.uniform(low, high, shape),
                samples + rng.normal(size=shape) * (high - low) * 10 ** rng.uniform(-6, 0, shape),
                rng.choice(self._landmarks, shape),
                rng.permuted(samples, axis=0),
            ]
            moved = np.clip(np.choose(rng.integers(4, size=shape), moves), low, high)
            offspring = np.where(rng.random(shape) < min(0.5, 2 / len(low)), moved, samples)
            everyone = np.hstack([offspring, samples])
            scores = np.concatenate([self.shortfall(offspring, demands), scores])
            fittest = np.argsort(scores, kind="stable")[:_POPULATION]
            samples, scores = everyone[:, fittest], scores[fittest]
            if not scores[-1 if past is None else 0]:
                break
        return samples[:, scores == 0]
