"""A random search for traces that have a given verdict.

`Schedule` walks the formula and decides which states hold at which samples. `Samples` finds values
of the signals at which some states hold and others do not.
"""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeAlias, assert_never

import numpy as np

from twtl._formula import Formula
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.graph import Graph, Ref
from twtl._robustness.program import Program
from twtl._robustness.trace import Array
from twtl._syntax.lengths import changes, shortest
from twtl._syntax.tree import (
    And,
    Concat,
    Hold,
    Leaf,
    Named,
    Node,
    Not,
    Number,
    Or,
    Semantics,
    Within,
    walk,
)

Demands: TypeAlias = frozenset[tuple[Node, bool]]
"""States, and the truth that each must have."""

_POPULATION = 256
_TRIES = 12
"""The alternatives that are tried at one choice."""


class Samples:
    """Samples, as columns of an array (signals, n), within ranges and with defined margins.

    Attributes:
        ranges: The (low, high) of each signal, in the order of the rows.
        booleans: The signals that are drawn as Booleans, whose rows hold -1 and +1.
    """

    def __init__(self, formula: Formula, ranges: Mapping[str, tuple[float, float]]) -> None:
        numbers = [item.value for item in walk(formula.plain) if isinstance(item, Number)]
        reach = 2 * min(max(map(abs, [1.0, *numbers])), 1e100)
        numeric = formula.evaluator.numeric
        self.booleans = set(formula.signals) - numeric - set(ranges)
        # A formula of constants reads no signal, but its traces still need a length.
        names = [*formula.signals, *ranges] or ["time"]
        self.ranges = {name: ranges.get(name, (-reach, reach)) for name in names}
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
        rows = zip(self.ranges, samples, strict=True)
        return {name: row > 0 if name in self.booleans else row for name, row in rows}

    def shortfall(self, samples: Array, demands: Demands) -> Array:
        """How far each sample is from meeting `demands`: zero if it does, and inf if undefined."""
        defined = self._defined(samples)
        trace, total = self.as_trace(samples[:, defined]), np.where(defined, 0.0, np.inf)
        for state, truth in sorted(demands, key=repr):  # a sum that is the same in every process
            if state not in self._evaluators:
                self._evaluators[state] = Evaluator(state, "window")
            values = self._evaluators[state].robustness(trace, every_start=True, tie=1e-300)
            total[defined] += np.clip(-values if truth else values, 0, 1e300)
        return total

    def meeting(self, demands: Demands) -> Array:
        """Some samples that meet `demands`, found by evolution. There may be none."""
        if demands not in self._found:
            self._found[demands] = self._evolve(demands)
        return self._found[demands]

    def _defined(self, samples: Array) -> Array:
        values = np.empty((self._suspects, 1, samples.shape[1]))
        if self._unchecked is not None:
            rows: dict[object, Array] = dict(zip(self.ranges, samples[:, None], strict=True))
            self._unchecked.run([rows[name] for name in self._unchecked.inputs], values)
        return np.asarray(~np.isnan(values).any(axis=(0, 1)))

    def _evolve(self, demands: Demands) -> Array:
        rng = np.random.default_rng(0)
        low, high = np.array(list(self.ranges.values())).T[..., None]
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
            if not scores[-1]:
                break
        return samples[:, scores == 0]


class Schedule:
    """Demands on each sample that together give a formula a verdict.

    Attributes:
        demands: By time. Where there are none, any sample will do.
    """

    def __init__(self, samples: Samples, semantics: Semantics, rng: random.Random) -> None:
        self._samples, self._semantics, self._rng = samples, semantics, rng
        self.demands: dict[int, Demands] = {}
        self._trail: list[tuple[int, Demands]] = []
        self._setbacks = 0

    def force(self, node: Node, i: int, j: int, truth: bool) -> bool:
        """Add demands under which `node` has this truth on i..j. Returns whether it found any."""
        if j - i < shortest(node, self._semantics):
            return not truth
        if node.is_state or isinstance(node, Leaf):
            return self._demand(i, _split(node, truth))
        match node:
            case Named(_, body):
                return self.force(body, i, j, truth)
            case Not(body):
                return self.force(body, i, i + body.horizon, not truth)
            case Hold(duration, body):
                times, demands = range(i, i + duration + 1), _split(body, truth)
                if truth:
                    return all(self._demand(t, demands) for t in times)
                if any(demands <= self.demands.get(t, frozenset()) for t in reversed(times)):
                    return True
                return self._one(times, lambda t: self._demand(t, demands), len(times))
            case And(parts) | Or(parts):
                if truth == isinstance(node, And):
                    return all(self.force(part, i, j, truth) for part in parts)
                return self._one(range(len(parts)), lambda k: self.force(parts[k], i, j, truth))
            case Within(body, start, end):
                e = min(j, i + end)
                times = range(i + start, e - shortest(body, self._semantics) + 1)
                if truth:
                    return self._one(times, lambda t: self.force(body, t, e, True))
                return all(self.force(body, t, e, False) for t in times)
            case Concat():
                return self._sequence(node, i, j, truth)
            case _:
                assert_never(node)

    def _sequence(self, node: Concat, i: int, j: int, truth: bool) -> bool:
        if self._semantics == "gapped" and not truth:
            return self._one(range(_TRIES), lambda _: self._out_of_order(node.parts, i, j))
        if truth:
            return self._one(range(_TRIES), lambda _: self._in_order(node.parts, i, j, True))
        counts = range(1, len(node.parts) + 1)
        return self._one(counts, lambda count: self._in_order(node.parts[:count], i, j, False))

    def _in_order(self, parts: Sequence[Node], i: int, j: int, truth: bool) -> bool:
        """Complete each part but the last in turn, and give the last this truth."""
        needs = [shortest(part, self._semantics) + 1 for part in parts]
        reserved = sum(needs) if truth else 0
        for part, need in zip(parts[:-1], needs, strict=False):
            reserved -= need if truth else 0
            room = j - i - reserved
            runs = changes(part, self._semantics)
            ends = list(chain(*(range(i + r.start, i + min(r.stop, room + 1)) for r in runs)))
            if not ends:
                return not truth
            end = self._rng.choice(ends)
            if not self.force(part, i, end, True):
                return False
            if self._semantics != "gapped" and not self.force(part, i, end - 1, False):
                return False
            i = end + 1
        return self.force(parts[-1], i, j, truth)

    def _out_of_order(self, parts: Sequence[Node], i: int, j: int) -> bool:
        """Keep each part of a gapped sequence from being complete until some later time."""
        earliest = i
        for index, part in enumerate(parts):
            until = j if index == len(parts) - 1 else self._rng.randint(min(earliest - 1, j), j)
            starts = range(earliest, until + 1) if index else [i]
            if not all(self.force(part, start, until, False) for start in starts):
                return False
            earliest = max(until + 1, earliest + shortest(part, "gapped")) + 1
        return True

    def _one(self, options: range, attempt: Callable[[int], bool], tries: int = _TRIES) -> bool:
        """Try options in a random order until one works, undoing each that does not."""
        for option in self._rng.sample(options, min(tries, len(options))):
            mark = len(self._trail)
            if attempt(option):
                return True
            while len(self._trail) > mark:
                time, before = self._trail.pop()
                self.demands[time] = before
            self._setbacks += 1
            if self._setbacks > 20_000:
                break
        return False

    def _demand(self, time: int, demands: Demands) -> bool:
        before = self.demands.get(time, frozenset())
        if any((state, not truth) in before for state, truth in demands):
            return False
        self._trail.append((time, before))
        self.demands[time] = before | demands
        return bool(self._samples.meeting(self.demands[time]).size)


def _split(state: Node, truth: bool) -> Demands:
    """A demand as several where it is a conjunction, so that a search sees each one's progress."""
    if isinstance(state, Not):
        return _split(state.body, not truth)
    if isinstance(state, And | Or) and truth == isinstance(state, And):
        parts: Iterable[Demands] = [_split(part, truth) for part in state.parts]
        return frozenset().union(*parts)
    return frozenset({(state, truth)})
