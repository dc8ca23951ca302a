"""A labelled transition system: a networkx graph, checked, and cut into steps of one sample."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from twtl._automata.alphabets import SomeLetters
from twtl._completion.truths import Truths
from twtl._errors import TwtlError, near_miss
from twtl._formula import Formula
from twtl._robustness.specification import check_formula
from twtl._syntax.tree import Comparison, endless, signals

if TYPE_CHECKING:
    import networkx

MAX_PLACES = 5_000_000
"""The nodes of a system, with one more for each step that is spent along an edge."""


@dataclass(frozen=True)
class Run:
    """A path through a graph: it is at `nodes[i]` at sample `times[i]`.

    `trace` holds the formula's signals at each sample, for `satisfied`, `explain` and the rest.
    """

    nodes: list[Hashable]
    times: list[int]
    trace: dict[str, NDArray[Any]] = field(repr=False, compare=False)


class System:
    """`graph` as *places*: first its nodes, then the points along its longer edges.

    Place `p` leads to `targets[offsets[p]:offsets[p + 1]]`, and shows column `letter[p]` of
    `alphabet`. The last place, `origin`, comes before sample 0 and leads to each start.
    """

    def __init__(
        self, formula: Formula, graph: networkx.Graph, start: Any, labels: str, duration: str
    ) -> None:
        check_formula(formula)
        if formula.endless:
            raise endless("automaton, plan or verification")
        if not hasattr(graph, "adjacency"):
            raise TwtlError(f"a transition system is a networkx graph, not {type(graph).__name__}")
        self.nodes: list[Hashable] = list(graph)
        self._index = {node: place for place, node in enumerate(self.nodes)}
        self._labels = _Labels(formula, labels)
        self._label = [self._labels.of_node(node, data) for node, data in graph.nodes(data=True)]
        self._following: list[list[int]] = [[] for _ in self.nodes]
        self._add_edges(graph, labels, duration)
        self._following.append(self._starts(start))
        self._columns = self._labels.columns(graph.graph.get(labels, ()))
        self._site: Sequence[int] = range(len(self._following))
        # A place's history is its label, after those that `prev` reads.
        history = np.array(self._label)
        distinct = np.arange(history.max() + 1)[:, None]
        if formula.lookback:
            distinct, history = np.unique(
                self._unfold(formula.lookback), axis=0, return_inverse=True
            )
        self.origin = len(self._following) - 1
        self.offsets = np.cumsum([0, *map(len, self._following)])
        self.targets = np.array([t for row in self._following for t in row], dtype=np.int32)
        table = formula.evaluator.inputs.table(self._signals(distinct))
        truths = Truths.of(formula.evaluator, table.cut(formula.lookback)).values[..., 0]
        letters, letter_of_history = np.unique(truths, axis=1, return_inverse=True)
        self.alphabet = SomeLetters(formula.atoms, letters)
        self.letter = letter_of_history.ravel()[history.ravel()].astype(np.int32)

    def following(self, place: int) -> list[int]:
        """The places one step on from `place`."""
        return self._following[place]

    def trace(self, places: Sequence[int]) -> dict[str, NDArray[Any]]:
        """The formula's signals at each of `places`."""
        return self._signals([self._label[place] for place in places])

    def at_node(self, place: int) -> bool:
        """Whether `place` is at a node, and not along an edge."""
        return self._site[place] < len(self.nodes)

    def _signals(self, labels: Any) -> dict[str, NDArray[Any]]:
        columns = self._columns or {"": np.zeros(1)}
        return {name: column[labels] for name, column in columns.items()}

    def run(self, places: Sequence[int]) -> Run:
        """`places` in the graph's own terms. If they end along an edge, the run finishes it."""
        whole = list(places)
        while not self.at_node(whole[-1]):
            whole += self._following[whole[-1]]
        times = [time for time, place in enumerate(whole) if self.at_node(place)]
        return Run(
            [self.nodes[self._site[whole[time]]] for time in times], times, self.trace(whole)
        )

    def _unfold(self, lookback: int) -> NDArray[np.intp]:
        """Make a place of each site and labels that can come before it. Returns those labels."""
        following, label = self._following, self._label
        numbers: dict[tuple[int, tuple[int, ...]], int] = {}

        def place(site: int, before: tuple[int, ...]) -> int:
            if len(numbers) > MAX_PLACES:
                raise TwtlError(f"with prev, the graph unfolds to over {MAX_PLACES:,} places")
            key = site, (*before, label[site])[-lookback - 1 :]
            if numbers.setdefault(key, len(found)) == len(found):
                found.append(key)
            return numbers[key]

        found: list[tuple[int, tuple[int, ...]]] = []
        starts = [place(site, (label[site],) * lookback) for site in following[-1]]
        # `found` grows while it is read.
        self._following = [
            [place(target, seen) for target in following[site]] for site, seen in found
        ]
        self._following.append(starts)
        self._site, self._label = [site for site, _ in found], [seen[-1] for _, seen in found]
        return np.array([seen for _, seen in found])

    def _add_edges(self, graph: networkx.Graph, labels: str, duration: str) -> None:
        # Edges into one node with one label share their last steps.
        approaches: dict[tuple[int, int], list[int]] = {}
        many, timed = graph.is_multigraph(), False
        for source, neighbours in graph.adjacency():
            following = self._following[self._index[source]]
            for target, entry in neighbours.items():
                place = self._index[target]
                for data in entry.values() if many else (entry,):
                    steps = _duration(source, target, data, duration) if data else 1
                    timed = timed or duration in data
                    if steps == 1:
                        following.append(place)
                        continue
                    label = self._labels.number(data.get(labels, ()), f"edge {(source, target)!r}")
                    approach = approaches.setdefault((place, label), [place])
                    self._lengthen(approach, steps, label)
                    following.append(approach[steps - 1])
        if not timed and duration != "duration":
            raise TwtlError(f"no edge of the graph has a {duration!r} attribute")

    def _lengthen(self, approach: list[int], steps: int, label: int) -> None:
        if len(self._following) + steps - len(approach) > MAX_PLACES:
            raise TwtlError(
                f"the graph's edges last more than {MAX_PLACES:,} steps in all. Use a longer unit "
                "of time"
            )
        while len(approach) < steps:
            self._following.append([approach[-1]])
            self._label.append(label)
            approach.append(len(self._following) - 1)

    def _starts(self, start: Any) -> list[int]:
        starts = [start] if isinstance(start, Hashable) else list(start)
        if not starts:
            raise TwtlError("start is empty: give a node, or a list of nodes")
        for node in starts:
            if not isinstance(node, Hashable) or node not in self._index:
                example = f" Its nodes are such as {self.nodes[0]!r}." if self.nodes else ""
                raise TwtlError(f"the start {node!r} is not a node of the graph.{example}")
        return [self._index[node] for node in starts]


def _duration(source: Hashable, target: Hashable, data: Mapping[str, Any], key: str) -> int:
    if key not in data and "weight" in data and data["weight"] != 1:
        raise TwtlError(
            f"edge {(source, target)!r} has a weight and no {key!r}. If weights are durations, "
            f"pass duration='weight'. If not, give the edge a {key!r}"
        )
    steps = data.get(key, 1)
    if type(steps) is int and steps > 0:
        return steps
    if isinstance(steps, bool) or not isinstance(steps, Real) or steps < 1 or steps % 1 != 0:
        raise TwtlError(
            f"edge {(source, target)!r} has {key} {steps!r}, but a duration is a whole number of "
            "steps, 1 or more"
        )
    return int(float(steps))


class _Labels:
    """The distinct labels of a graph, each cut down to the signals that the formula reads."""

    def __init__(self, formula: Formula, key: str) -> None:
        self._key = key
        self._names = signals(formula.plain)
        self._vectors, self._words = formula.vector_signals, formula.word_signals
        compared = [atom for atom in formula.atoms if isinstance(atom, Comparison)]
        self._numeric = {*self._vectors, *chain(*map(signals, compared))}
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._seen: set[Any] = set()

    def of_node(self, node: Hashable, data: Mapping[str, Any]) -> int:
        if data.get(self._key) is None:
            has = f"It has {sorted(map(str, data))}: name one with labels=. " if data else ""
            raise TwtlError(
                f"node {node!r} has no {self._key!r} attribute. {has}Give every node the set of "
                "propositions that are true there, which may be empty"
            )
        return self.number(data[self._key], f"node {node!r}")

    def number(self, label: Any, where: str) -> int:
        if isinstance(label, str):
            label = (label,)
        if not isinstance(label, Collection) or not all(isinstance(n, Hashable) for n in label):
            raise TwtlError(
                f"{where} has the label {label!r}, but a label is a set of names, such as "
                "{'A'}, or a dict of signals, such as {'x': 0.5}"
            )
        values = label if isinstance(label, Mapping) else dict.fromkeys(label, True)
        if missing := self._numeric - values.keys():
            raise TwtlError(
                f"the formula compares the signal {min(missing)!r}, and {where} gives it no value. "
                f"Set its {self._key!r} to a dict, such as {{{min(missing)!r}: 0.5}}"
            )
        given = {name: values.get(name, False) for name in self._names}
        given |= {name: tuple(np.ravel(given[name]).tolist()) for name in self._vectors}
        row = tuple(given.values())
        plain = [
            x for name, x in given.items() if name not in self._words and name not in self._vectors
        ]
        if not all(isinstance(value, Real | np.bool_) and value == value for value in plain):
            raise TwtlError(f"{where} has the label {label!r}, whose values are not all numbers")
        self._seen.update(values)
        return self._numbers.setdefault(row, len(self._numbers))

    def columns(self, declared: Collection[str]) -> dict[str, NDArray[Any]]:
        """Each signal's value in each label. A name that the graph never uses is likely a slip."""
        for name in self._names:
            if name not in self._seen and name not in declared:
                raise TwtlError(
                    f"the formula reads {name!r}, which labels nothing in the graph."
                    f"{near_miss(name, map(str, self._seen))} If it is meant to be false "
                    f"everywhere, declare it: graph.graph[{self._key!r}] = {{{name!r}}}"
                )
        columns = zip(*self._numbers, strict=True)
        return {name: np.array(values) for name, values in zip(self._names, columns, strict=True)}
