"""Guards: sets of letters, each coded as one integer, with 0 for the empty set.

A letter says which propositions and comparisons are true at one sample. `AllLetters` covers every
letter without listing any. `SomeLetters` covers a given few, such as the labels of a graph.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from twtl._errors import TwtlError
from twtl._syntax.tree import And, Atom, Constant, Node, Not, Or, fold_state, join

MAX_ATOMS = 400
"""The distinct propositions and comparisons of symbolic guards."""

MAX_DIAGRAM = 2_000_000
"""The results that the decision diagrams of one automaton may remember."""

_FALSE, _TRUE = 0, 1


class Alphabet(ABC):
    """A Boolean algebra of guards."""

    everything: int

    @abstractmethod
    def both(self, f: int, g: int) -> int:
        """The letters that are in `f` and in `g`."""

    @abstractmethod
    def either(self, f: int, g: int) -> int:
        """The letters that are in `f` or in `g`."""

    @abstractmethod
    def negate(self, guard: int) -> int:
        """The letters that are not in `guard`."""

    @abstractmethod
    def atom(self, atom: Atom) -> int:
        """The letters in which `atom` is true."""

    def guard(self, state: Node) -> int:
        """The letters that satisfy a Boolean combination of atoms."""
        # From the right, a diagram grows at its root and is never rebuilt.
        return fold_state(
            state,
            self._leaf,
            lambda guards: reduce(self.both, guards[::-1]),
            lambda guards: reduce(self.either, guards[::-1]),
        )

    def _leaf(self, atom: Atom | Constant, wanted: bool) -> int:
        guard = self.everything * atom.value if isinstance(atom, Constant) else self.atom(atom)
        return guard if wanted else self.negate(guard)


class SomeLetters(Alphabet):
    """Guards as bit masks over the columns of `truths`, of shape (atoms, letters)."""

    def __init__(self, atoms: Sequence[Atom], truths: NDArray[np.bool_]) -> None:
        self.size = truths.shape[1]
        self.everything = (1 << self.size) - 1
        rows = np.packbits(truths, axis=1, bitorder="little")
        self._masks = {
            atom: int.from_bytes(row.tobytes(), "little")
            for atom, row in zip(atoms, rows, strict=True)
        }
        self._members: dict[int, list[int]] = {}

    def both(self, f: int, g: int) -> int:
        return f & g

    def either(self, f: int, g: int) -> int:
        return f | g

    def negate(self, guard: int) -> int:
        return self.everything ^ guard

    def atom(self, atom: Atom) -> int:
        return self._masks[atom]

    def members(self, guard: int) -> list[int]:
        """The columns in `guard`."""
        if guard not in self._members:
            self._members[guard] = [i for i in range(self.size) if guard >> i & 1]
        return self._members[guard]


class AllLetters(Alphabet):
    """Guards as reduced ordered binary decision diagrams, so equal sets are equal integers."""

    def __init__(self, atoms: Sequence[Atom]) -> None:
        if len(atoms) > MAX_ATOMS:
            raise TwtlError(
                f"symbolic guards take at most {MAX_ATOMS} distinct propositions and "
                f"comparisons, and the formula has {len(atoms):,}"
            )
        self.everything = _TRUE
        self._atoms = atoms
        # Each node is (the index of an atom, the guard where it is false, and where it is true).
        self._nodes = [(len(atoms), leaf, leaf) for leaf in (_FALSE, _TRUE)]
        self._ids: dict[tuple[int, int, int], int] = {}
        self._chosen: dict[tuple[int, int, int], int] = {}

    def both(self, f: int, g: int) -> int:
        return self._choose(f, g, _FALSE)

    def either(self, f: int, g: int) -> int:
        return self._choose(f, _TRUE, g)

    def negate(self, guard: int) -> int:
        return self._choose(guard, _FALSE, _TRUE)

    def atom(self, atom: Atom) -> int:
        return self._node(self._atoms.index(atom), _FALSE, _TRUE)

    def example(self, guard: int) -> list[Atom]:
        """The true atoms of one letter in `guard`. An atom is false wherever it can be."""
        true = []
        while guard != _TRUE:
            level, low, high = self._nodes[guard]
            if low == _FALSE:
                true.append(self._atoms[level])
            guard = low or high
        return true

    def formula(self, guard: int, true: int = _TRUE, false: int = _FALSE) -> Node:
        """`guard` as a formula, reading the nodes `true` and `false` as the two leaves.

        It is cut wherever all paths meet, so `(a | b) & (c | d) & ...` is not multiplied out.
        """
        if guard in (true, false):
            return Constant(guard == true)
        level, low, high = self._nodes[guard]
        atom = self._atoms[level]
        if {low, high} == {true, false}:
            return atom if high == true else Not(atom)
        cut = {low, high}
        while inner := cut - {true, false}:
            node = min(inner, key=self._nodes.__getitem__)
            if cut == {node, false}:
                return join(
                    And, [self.formula(guard, node, false), self.formula(node, true, false)]
                )
            if cut == {node, true}:
                return join(Or, [self.formula(guard, true, node), self.formula(node, true, false)])
            cut = cut - {node} | set(self._nodes[node][1:])
        when_true = join(And, [atom, self.formula(high, true, false)])
        when_false = join(And, [Not(atom), self.formula(low, true, false)])
        return Or((when_true, when_false))

    def _choose(self, test: int, then: int, otherwise: int) -> int:
        """If-then-else, from which every other operation follows."""
        if test == _TRUE or then == otherwise:
            return then
        if test == _FALSE:
            return otherwise
        if (then, otherwise) == (_TRUE, _FALSE):
            return test
        key = (test, then, otherwise)
        if key not in self._chosen:
            if len(self._chosen) >= MAX_DIAGRAM:
                raise TwtlError(
                    f"the automaton's guards need more than {MAX_DIAGRAM:,} decision diagram "
                    "nodes. Use fewer propositions, or write related ones side by side"
                )
            nodes = [self._nodes[guard] for guard in key]
            level = min(nodes)[0]
            low = [n[1] if n[0] == level else g for g, n in zip(key, nodes, strict=True)]
            high = [n[2] if n[0] == level else g for g, n in zip(key, nodes, strict=True)]
            self._chosen[key] = self._node(level, self._choose(*low), self._choose(*high))
        return self._chosen[key]

    def _node(self, level: int, low: int, high: int) -> int:
        if low == high:
            return low
        node = (level, low, high)
        if node not in self._ids:
            self._ids[node] = len(self._nodes)
            self._nodes.append(node)
        return self._ids[node]
