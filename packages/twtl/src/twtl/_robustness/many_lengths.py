"""The passes of `Profiles` on NumPy arrays, in pieces that stay in the cache."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import numpy as np

from twtl._kernels.many_lengths import cut_by_guard, first_completions, follow_signal, follow_table
from twtl._robustness.graph import Graph
from twtl._robustness.profiles import Profiles, program_of
from twtl._robustness.program import Program
from twtl._robustness.trace import Array
from twtl._robustness.unroll import Deferred
from twtl._syntax.tree import Atom, Node, Semantics

_CELLS = 1 << 16
"""The entries of a profile that are worked on at once, to stay in the cache."""

_TABLE_CELLS = 1 << 21
"""The entries of an inner part's table of profiles that are held at once."""

_program = lru_cache(maxsize=1024)(program_of)


class ManyLengths(Profiles[Array]):
    """Evaluates formulas without names on margins of shape (atoms, rows, T).

    If `paired`, each even row holds lower bounds and the next the upper bounds, and so do results.
    """

    def __init__(
        self, margins: Array, atoms: Sequence[Atom], semantics: Semantics, *, paired: bool = False
    ) -> None:
        super().__init__(semantics, _program)
        self._margins, self._atoms = margins, atoms
        self._by_atom = dict(zip(atoms, margins, strict=True))
        self._paired = paired
        self._tabled = False

    def _empty(self, *shape: int) -> Array:
        return np.empty((self._margins.shape[1], *shape), self._margins.dtype)

    def _samples(self, atom: Hashable, first: int, count: int) -> Array:
        known: Array = self._by_atom[atom][:, first : first + count]  # type: ignore[index]
        if known.shape[1] == count:
            return known
        return np.pad(known, ((0, 0), (0, count - known.shape[1])))

    def _profiled(self, key: Deferred, first: int, count: int) -> Array:
        out = self._empty(count)
        lines = max(_CELLS // (key.length + 1), 1)
        height = max(lines // count // 2, 1) * 2
        if height < len(out):
            for row in range(0, len(out), height):
                margins = self._margins[:, row : row + height]
                some = ManyLengths(margins, self._atoms, self._semantics, paired=self._paired)
                out[row : row + height] = some._profiled(key, first, count)
            return out
        start = 0
        while start < count:
            if self._tabled:  # neighbouring starts share an inner table, so more go at once
                lines = max(lines, min(key.length, _TABLE_CELLS // (key.length + 1)))
            starts = min(lines, count - start)
            # Held until the next is made, or the allocator would return its pages in between.
            piece = super()._profiled(key, first + start, starts)
            out[:, start : start + starts] = piece
            start += starts
        return out

    def _run(self, program: Program, inputs: list[Array], count: int) -> Array:
        out = self._empty(count)
        program.run(inputs, out[None], paired=self._paired)
        return out

    def _greater(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b)

    def _lesser(self, a: Array, b: Array) -> Array:
        return np.minimum(a, b)

    def _running_max(self, values: Array) -> Array:
        return np.maximum.accumulate(values, axis=2)

    def _padded(self, values: Array, before: int, after: int, last: Array) -> Array:
        _, count, n = values.shape
        out = self._empty(count, before + n + after)
        out[..., :before] = -np.inf
        out[..., before : before + n] = values
        out[..., before + n :] = last
        return out

    def _without(self, values: Array, gaps: list[slice]) -> Array:
        for gap in gaps:
            values[..., gap] = -np.inf
        return values

    def _kept(self, guard: Node | None, first: int, count: int, least: int, stop: int) -> Array:
        values = self._empty(count, stop - least * (guard is None))
        values.fill(np.inf)
        if guard is None:
            return values
        margins = self.signal(guard, 0, first, count + stop - 1)
        cut_by_guard(values, values[..., :1].copy(), margins)
        return np.ascontiguousarray(values[..., least:])

    def _firsts(self, profile: Array) -> Array:
        other = profile[np.arange(len(profile)) ^ 1] if self._paired else profile
        weights = np.empty_like(profile)
        first_completions(weights, profile, other)
        return weights

    def _widened(self, weights: Array, width: int, guard: Array | None) -> Array:
        rows, count, n = weights.shape
        padded = np.full((rows * count, n + 2 * (width - 1)), -np.inf, weights.dtype)
        padded[:, width - 1 : width - 1 + n] = weights.reshape(rows * count, n)
        out = self._empty(count, n + width - 1)
        _sliding_max(width).run([padded], out.reshape(1, rows * count, -1))
        if guard is not None:
            cut_by_guard(out, np.ascontiguousarray(weights), guard)
        return out

    def _follow_signal(self, weights: Array, signal: Array, usable: int) -> Array:
        out = self._empty(weights.shape[1], usable)
        follow_signal(out, weights, signal)
        return out

    def _follow_tables(
        self,
        weights: Array,
        table: Callable[[int, int], Array],
        usable: int,
        width: int,
        ends: range,
    ) -> Array:
        rows, count, _ = weights.shape
        out = self._empty(count, len(ends))
        out.fill(-np.inf)
        self._tabled = True
        block = max(_TABLE_CELLS // (rows * width), count, 16)
        for begin in range(0, usable, block):
            end = min(begin + block, usable)
            follow_table(out, weights, table(begin, end), begin, end, ends.start)
        return self._running_max(out)


@lru_cache(maxsize=256)
def _sliding_max(width: int) -> Program:
    graph = Graph()
    return Program(graph, [graph.slide(graph.input(None), width, largest=True)], 0)
