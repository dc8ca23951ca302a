"""Searches of the product of a transition system and an automaton, both built as they are met."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twtl._automata.machines import Machine
from twtl._automata.numbering import ACCEPTING, REJECTING, Numbering
from twtl._errors import TwtlError
from twtl._kernels.native import kernel
from twtl._limits import MAX_WORKSPACE
from twtl._planning.system import System

MAX_PAIRS = 200_000_000
"""The default limit on the pairs of a place and a state that one search visits."""

_PYTHON_PAIRS = 10_000_000

Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Product:
    """The searches of `system`, each of which stops past `max_pairs`."""

    system: System
    max_pairs: int = MAX_PAIRS

    def shortest_success(self, machine: Machine) -> list[int] | None:
        """The places of a shortest path that `machine` accepts."""
        return self._breadth_first(machine, ACCEPTING)

    def shortest_failure(self, machine: Machine) -> list[int] | None:
        """The places of a shortest path that `machine` rejects, or that ends unaccepted."""
        return self._breadth_first(machine, REJECTING)

    def endless_failure(self, machine: Machine) -> tuple[list[int], int | None] | None:
        """A whole run that `machine` never accepts: its places, and the index that it loops to.

        The index is None if the run stops at a dead end.
        """
        system, numbering = self.system, Numbering(machine)
        letters = system.letter.tolist()
        rows: dict[int, list[int]] = {}

        def following(place: int, state: int) -> Iterator[tuple[int, int]]:
            if state not in rows:
                rows[state] = numbering.row(state, system.alphabet)
            return ((target, rows[state][letters[target]]) for target in system.following(place))

        origin = system.origin, numbering.initial
        path, options, finished = {origin: -1}, [following(*origin)], set()
        while options:
            pair = next(options[-1], None)
            if pair is None:
                options.pop()
                finished.add(path.popitem()[0])
                self._check(len(finished), min(self.max_pairs, _PYTHON_PAIRS))
            elif pair in path:
                return [place for place, _ in path][1:], path[pair]
            elif pair[1] != ACCEPTING and pair not in finished:
                path[pair] = len(path) - 1
                if not system.following(pair[0]):
                    return [place for place, _ in path][1:], None
                options.append(following(*pair))
        return None

    def _breadth_first(self, machine: Machine, goal: int) -> list[int] | None:
        system = self.system
        tables = _Tables(Numbering(machine), system)
        graph = system.offsets, system.targets, system.letter
        widest = int(np.diff(system.offsets).max())
        # A layer holds the pairs first met at one sample: their places, states and parents.
        layer = np.array([[system.origin, tables.numbering.initial, 0]], dtype=np.int32)
        layers: list[tuple[Integers, Integers]] = []
        room, pairs = np.empty((0, 3), dtype=np.int32), 0
        while len(layer):
            tables.fill(layer[:, 1])
            most = min(len(layer) * widest, len(system.targets) * tables.filled)
            if len(room) < most:
                room = np.empty((2 * most, 3), dtype=np.int32)
            count, found = _advance(layer, *graph, tables.next, tables.visited, goal, room)
            layer = room[:count].copy()
            layers.append((layer[:, 0].copy(), layer[:, 2].copy()))
            if found:
                return _path_to_last(layers)
            self._check(pairs := pairs + count, self.max_pairs)
        return None

    @staticmethod
    def _check(pairs: int, limit: int) -> None:
        if pairs > limit:
            raise TwtlError(
                f"the search passed {limit:,} pairs of a node and an automaton state. Use a "
                "coarser graph or shorter deadlines, or raise max_pairs"
            )


class _Tables:
    """For each automaton state met so far: its successors, and a bit for each place."""

    def __init__(self, numbering: Numbering, system: System) -> None:
        self.numbering, self._alphabet = numbering, system.alphabet
        self.next = np.zeros((0, system.alphabet.size), dtype=np.int32)
        self.visited = np.zeros((0, system.origin // 8 + 1), dtype=np.uint8)
        self.filled = 0
        self._has_row = np.zeros(0, dtype=bool)
        self._grow()

    def fill(self, states: Integers) -> None:
        new = np.unique(states[~self._has_row[states]]).tolist()
        if new:
            self.next[new] = [self.numbering.row(state, self._alphabet) for state in new]
            self._has_row[new] = True
            self.filled += len(new)
            self._grow()

    def _grow(self) -> None:
        states = len(self.numbering.states)
        if states <= len(self.next):
            return
        if states * (self.visited.shape[1] + 4 * self.next.shape[1]) > MAX_WORKSPACE // 2:
            raise TwtlError(
                f"the search has met {states:,} automaton states, too many for a graph of this "
                "size. Use a coarser graph or shorter deadlines"
            )
        self.next, self.visited, self._has_row = (
            _with_rows(array, 2 * states) for array in (self.next, self.visited, self._has_row)
        )


def _with_rows(array: NDArray[Any], rows: int) -> NDArray[Any]:
    longer = np.zeros((rows, *array.shape[1:]), dtype=array.dtype)
    longer[: len(array)] = array
    return longer


def _path_to_last(layers: list[tuple[Integers, Integers]]) -> list[int]:
    path, index = [], -1
    for places, parents in reversed(layers):
        path.append(int(places[index]))
        index = parents[index]
    return path[::-1]


@kernel
def _advance(
    layer: Integers,
    offsets: NDArray[np.int64],
    targets: Integers,
    letter: Integers,
    next_state: Integers,
    visited: NDArray[np.uint8],
    goal: int,
    out: Integers,
) -> tuple[int, bool]:
    """Write the unvisited successors of `layer` to `out`. Stop after one that meets `goal`."""
    count = 0
    for parent in range(len(layer)):
        # Unsigned indices spare a test for wrap-around.
        source, state = np.uint32(layer[parent, 0]), np.uint32(layer[parent, 1])
        for edge in range(offsets[source], offsets[source + 1]):
            place = np.uint32(targets[np.uint64(edge)])
            following = np.uint32(next_state[state, np.uint32(letter[place])])
            byte, bit = np.uint32(place >> 3), np.uint8(1 << (place & 7))
            if visited[following, byte] & bit:
                continue
            visited[following, byte] |= bit
            out[count, 0], out[count, 1], out[count, 2] = place, following, parent
            stuck = goal == REJECTING and offsets[place] == offsets[place + 1]
            if following == goal or (stuck and following != ACCEPTING):
                return count + 1, True
            if following > ACCEPTING:
                count += 1
    return count, False
