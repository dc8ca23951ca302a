"""Robustness where a part has many lengths: eager windows, and gapped concatenations.

The *profile* of a formula from a start i is R(f, i, j) over its ends j. A concatenation turns the
profile of its prefix into *weights* on the times at which the next part may start. The next profile
is the best, over those times, of the lesser of the weight and that part's own robustness. For a
window of a hold, or a disjunction of such windows, that takes one pass over the ends.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from twtl._kernels.many_lengths import cut_by_guard, first_completions, follow_signal, follow_table
from twtl._robustness.graph import Graph
from twtl._robustness.program import Program
from twtl._robustness.trace import Array
from twtl._robustness.unroll import Deferred, Unroller
from twtl._syntax.lengths import Lengths, lengths, shortest, splits, stretches
from twtl._syntax.tree import And, Atom, Concat, Node, Or, Semantics, While, Within

_CELLS = 1 << 16
"""The entries of a profile that are worked on at once, to stay in the cache."""

_TABLE_CELLS = 1 << 21
"""The entries of an inner part's table of profiles that are held at once."""


class _ByLength(NamedTuple):
    """`values[row, start, k]` belongs to `offset + k` steps after the start, and -inf to fewer.

    Past its last entry a robustness stays as it is, and a weight is -inf.
    """

    offset: int
    values: Array

    @property
    def stop(self) -> int:
        return self.offset + int(self.values.shape[2])

    def spread(self, offset: int, stop: int) -> Array:
        """The robustness for the lengths from `offset` to before `stop`."""
        if (offset, stop) == (self.offset, self.stop):
            return self.values
        values = np.empty((*self.values.shape[:2], stop - offset), self.values.dtype)
        begin, end = (min(max(edge, offset), stop) for edge in (self.offset, self.stop))
        values[..., : begin - offset] = -np.inf
        own = self.values[..., begin - self.offset : end - self.offset]
        values[..., begin - offset : end - offset] = own
        values[..., end - offset :] = self.values[..., -1:]
        return values


class ManyLengths:
    """Evaluates formulas without names on margins of shape (atoms, rows, T).

    If `paired`, each even row holds lower bounds and the next the upper bounds, and so do results.
    """

    def __init__(
        self, margins: Array, atoms: Sequence[Atom], semantics: Semantics, *, paired: bool = False
    ) -> None:
        self._margins, self._atoms = margins, atoms
        self._by_atom = dict(zip(atoms, margins, strict=True))
        self._semantics, self._paired = semantics, paired
        self._tabled = False

    def signal(self, node: Node, length: int, first: int, count: int) -> Array:
        """R(node, i, i + length) for `count` starts i from `first`: (rows, count)."""
        program = _program(node, length, self._semantics)
        inputs = []
        for key, (shift, span) in program.inputs.items():
            if isinstance(key, Deferred):
                inputs.append(self._profiled(key, first + shift, count + span))
            else:
                inputs.append(self._samples(key, first + shift, count + span))
        out = self._empty(count)
        program.run(inputs, out[None], paired=self._paired)
        return out

    def _empty(self, *shape: int) -> Array:
        return np.empty((self._margins.shape[1], *shape), self._margins.dtype)

    def _samples(self, atom: object, first: int, count: int) -> Array:
        known: Array = self._by_atom[atom][:, first : first + count]  # type: ignore[index]
        if known.shape[1] == count:
            return known
        # A table has entries that end past the trace. They are cut off before they are used.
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
            profile = self._compound(key.node, first + start, starts, key.length, last=True)
            out[:, start : start + starts] = profile.values[..., -1]
            start += starts
        return out

    def _rigid(self, node: Node) -> bool:
        """Whether R(node, i, j) changes at one length only."""
        one_length = shortest(node, self._semantics) == node.horizon
        return one_length and not stretches(node, self._semantics)

    def _fitting(self, parts: Sequence[Node], limit: int) -> list[Node]:
        return [part for part in parts if shortest(part, self._semantics) <= limit]

    def _profile(self, node: Node, first: int, count: int, limit: int) -> _ByLength:
        """The profile of `node` up to the length `limit`, in which it fits."""
        if self._rigid(node):
            return _ByLength(node.horizon, self.signal(node, node.horizon, first, count)[..., None])
        if isinstance(node, And | Or):
            parts = self._fitting(node.parts, limit)
            profiles = (self._profile(part, first, count, limit) for part in parts)
            return reduce(_either if isinstance(node, Or) else _both, profiles)
        assert isinstance(node, Within | Concat | While)
        return self._compound(node, first, count, limit, last=False)

    def _compound(
        self, node: Within | Concat | While, first: int, count: int, limit: int, last: bool
    ) -> _ByLength:
        """With `last`, here and below, only the value at `limit` has to be right."""
        if isinstance(node, Concat):
            return self._sequence(node, None, first, count, limit, last)
        limit = min(limit, node.horizon)
        if isinstance(node, While):
            return self._while(node, first, count, limit)
        latest = limit - shortest(node.body, self._semantics)
        free = self._kept(node.guard, first, count, node.start, latest + 1)
        return self._follow(node.body, _ByLength(node.start, free), first, limit, last)

    def _while(self, node: While, first: int, count: int, limit: int) -> _ByLength:
        inside = self._profile(node.body, first, count, limit)
        offset = inside.offset
        values = self._kept(node.guard, first, count, offset + 1, limit + 2)
        np.minimum(values, inside.spread(offset, limit + 1), out=values)
        _keep_only(values, offset, lengths(node, self._semantics))
        return _ByLength(offset, np.maximum.accumulate(values, axis=2))

    def _kept(self, guard: Node | None, first: int, count: int, least: int, stop: int) -> Array:
        """The least margin of `guard` at the first k samples, for k in `range(least, stop)`."""
        values = self._empty(count, stop - least * (guard is None))
        values.fill(np.inf)
        if guard is None:
            return values
        margins = self.signal(guard, 0, first, count + stop - 1)
        cut_by_guard(values, values[..., :1].copy(), margins)
        return np.ascontiguousarray(values[..., least:])

    def _sequence(
        self,
        node: Concat,
        weights: _ByLength | None,
        first: int,
        count: int,
        limit: int,
        last: bool,
    ) -> _ByLength:
        cuts = [*splits(node, limit, self._semantics), (cast(Lengths, ()), limit)]
        for index, (part, (ends, room)) in enumerate(zip(node.parts, cuts, strict=True)):
            final = index == len(cuts) - 1
            if weights is None:
                profile = self._profile(part, first, count, room)
            else:
                profile = self._follow(part, weights, first, room, last and final)
            if final:
                break
            if self._semantics == "gapped":
                weights = _ByLength(profile.offset + 1, profile.spread(profile.offset, room + 1))
            else:
                weights = self._first_splits(profile, ends)
        return profile

    def _first_splits(self, profile: _ByLength, prefix: Lengths) -> _ByLength:
        """The weights min(R(i, t), -R(i, t - 1)) on the starts t + 1, for the lengths `prefix`."""
        offset = profile.offset
        values = other = profile.spread(offset, prefix[-1].stop)
        if self._paired:
            other = values[np.arange(len(values)) ^ 1]
        weights = np.empty_like(values)
        first_completions(weights, values, other)
        _keep_only(weights, offset, prefix)
        return _ByLength(offset + 1, weights)

    def _follow(
        self, node: Node, weights: _ByLength, first: int, limit: int, last: bool
    ) -> _ByLength:
        """The best of min(weight at t, R(node, t, j)), for ends j up to `limit` from the start."""
        count = weights.values.shape[1]
        least = shortest(node, self._semantics)
        usable = min(weights.stop, limit - least + 1) - weights.offset
        if self._rigid(node):
            signal = self.signal(node, least, first + weights.offset, count + usable - 1)
            out = self._empty(count, usable)
            follow_signal(out, weights.values, signal)
            return _ByLength(weights.offset + least, out)
        if isinstance(node, Or):
            parts = self._fitting(node.parts, limit - weights.offset)
            return reduce(_either, (self._follow(p, weights, first, limit, last) for p in parts))
        if isinstance(node, Concat) and self._semantics == "gapped":
            return self._sequence(node, weights, first, count, limit, last)
        if isinstance(node, Within) and self._rigid(node.body):
            widened = _widened(weights.values[..., :usable], node.end - least + 1)
            if node.guard is not None:
                margins = self.signal(
                    node.guard, 0, first + weights.offset, count + widened.shape[2] - 1
                )
                cut_by_guard(widened, np.ascontiguousarray(weights.values[..., :usable]), margins)
                attempt = replace(node, end=least)  # the guard during the wait, and then the body
                return self._follow(attempt, _ByLength(weights.offset, widened), first, limit, last)
            later = _ByLength(weights.offset + node.start, widened)
            return self._follow(node.body, later, first, limit, last)
        if isinstance(node, Within) and isinstance(node.body, Or):
            windows = tuple(replace(node, body=part) for part in node.body.parts)
            return self._follow(Or(windows), weights, first, limit, last)
        return self._follow_table(node, weights, usable, first, limit, last)

    def _follow_table(
        self, node: Node, weights: _ByLength, usable: int, first: int, limit: int, last: bool
    ) -> _ByLength:
        """`_follow` for any node, from its own profile at each time that it may start."""
        rows, count, _ = weights.values.shape
        least, room = shortest(node, self._semantics), limit - weights.offset
        longest = room if stretches(node, self._semantics) else min(room, node.horizon)
        ends = min(usable + longest, room + 1) - least
        skipped = ends - 1 if last else 0
        out = self._empty(count, ends - skipped)
        out.fill(-np.inf)
        self._tabled = True
        block = max(_TABLE_CELLS // (rows * (longest + 1)), count, 16)
        for begin in range(0, usable, block):
            end = min(begin + block, usable)
            table = self._profile(
                node, first + weights.offset + begin, count + end - begin - 1, room - begin
            )
            follow_table(out, weights.values, table.values, begin, end, skipped)
        return _ByLength(weights.offset + least + skipped, np.maximum.accumulate(out, axis=2))


def _keep_only(values: Array, offset: int, runs: Lengths) -> None:
    """Rule out the lengths between `runs`, in `values` that begin at the length `offset`."""
    for before, after in pairwise(runs):
        values[..., before.stop - offset : after.start - offset] = -np.inf


def _either(a: _ByLength, b: _ByLength) -> _ByLength:
    offset, stop = min(a.offset, b.offset), max(a.stop, b.stop)
    return _ByLength(offset, np.maximum(a.spread(offset, stop), b.spread(offset, stop)))


def _both(a: _ByLength, b: _ByLength) -> _ByLength:
    offset, stop = max(a.offset, b.offset), max(a.stop, b.stop)
    return _ByLength(offset, np.minimum(a.spread(offset, stop), b.spread(offset, stop)))


def _widened(weights: Array, width: int) -> Array:
    """The greatest of the last `width` weights, at each time that has one."""
    rows, count, n = weights.shape
    padded = np.full((rows * count, n + 2 * (width - 1)), -np.inf, weights.dtype)
    padded[:, width - 1 : width - 1 + n] = weights.reshape(rows * count, n)
    out = np.empty((1, rows * count, n + width - 1), weights.dtype)
    _sliding_max(width).run([padded], out)
    return out.reshape(rows, count, -1)


@lru_cache(maxsize=256)
def _sliding_max(width: int) -> Program:
    graph = Graph()
    return Program(graph, [graph.slide(graph.input(None), width, largest=True)], 0)


@lru_cache(maxsize=1024)
def _program(node: Node, length: int, semantics: Semantics) -> Program:
    graph = Graph()
    return Program(graph, [Unroller(graph, semantics, graph.input).value(node, length)], length)
