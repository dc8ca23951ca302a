"""Robustness where a part has many lengths: eager windows, and gapped concatenations.

The *profile* of a formula from a start i is R(f, i, j) over its ends j. A concatenation turns the
profile of its prefix into *weights* on the times at which the next part may start. The next profile
is the best, over those times, of the lesser of the weight and that part's own robustness. For a
window of a hold, or a disjunction of such windows, that takes one pass over the ends.

This is the method, for arrays of any library. A subclass supplies the passes over them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from twtl._robustness.graph import Graph
from twtl._robustness.program import Program
from twtl._robustness.unroll import Deferred, Unroller
from twtl._syntax.lengths import Lengths, lengths, shortest, splits, stretches
from twtl._syntax.tree import And, Concat, Node, Or, Semantics, While, Within


class _Sliceable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Self: ...


_A = TypeVar("_A", bound=_Sliceable)


class ByLength(NamedTuple, Generic[_A]):
    """`values[row, start, k]` belongs to `offset + k` steps after the start, and -inf to fewer.

    Past its last entry a robustness stays as it is, and a weight is -inf.
    """

    offset: int
    values: _A

    @property
    def stop(self) -> int:
        return self.offset + self.values.shape[2]


class Profiles(ABC, Generic[_A]):
    """Evaluates formulas without names, on margins that a subclass holds.

    `programs` is `program_of` behind a cache.
    """

    def __init__(
        self, semantics: Semantics, programs: Callable[[Node, int, Semantics], Program]
    ) -> None:
        self._semantics, self._programs = semantics, programs

    def signal(self, node: Node, length: int, first: int, count: int) -> _A:
        """R(node, i, i + length) for `count` starts i from `first`: (rows, count)."""
        program = self._programs(node, length, self._semantics)
        inputs = []
        for key, (shift, span) in program.inputs.items():
            if isinstance(key, Deferred):
                inputs.append(self._profiled(key, first + shift, count + span))
            else:
                inputs.append(self._samples(key, first + shift, count + span))
        return self._run(program, inputs, count)

    def _profiled(self, key: Deferred, first: int, count: int) -> _A:
        return self._compound(key.node, first, count, key.length, last=True).values[..., -1]

    def _rigid(self, node: Node) -> bool:
        """Whether R(node, i, j) changes at one length only."""
        one_length = shortest(node, self._semantics) == node.horizon
        return one_length and not stretches(node, self._semantics)

    def _fitting(self, parts: Sequence[Node], limit: int) -> list[Node]:
        return [part for part in parts if shortest(part, self._semantics) <= limit]

    def _profile(self, node: Node, first: int, count: int, limit: int) -> ByLength[_A]:
        """The profile of `node` up to the length `limit`, in which it fits."""
        if self._rigid(node):
            return ByLength(node.horizon, self.signal(node, node.horizon, first, count)[..., None])
        if isinstance(node, And | Or):
            parts = self._fitting(node.parts, limit)
            profiles = (self._profile(part, first, count, limit) for part in parts)
            return reduce(self._either if isinstance(node, Or) else self._both, profiles)
        assert isinstance(node, Within | Concat | While)
        return self._compound(node, first, count, limit, last=False)

    def _compound(
        self, node: Within | Concat | While, first: int, count: int, limit: int, last: bool
    ) -> ByLength[_A]:
        """With `last`, here and below, only the value at `limit` has to be right."""
        if isinstance(node, Concat):
            return self._sequence(node, None, first, count, limit, last)
        limit = min(limit, node.horizon)
        if isinstance(node, While):
            return self._while(node, first, count, limit)
        latest = limit - shortest(node.body, self._semantics)
        free = self._kept(node.guard, first, count, node.start, latest + 1)
        return self._follow(node.body, ByLength(node.start, free), first, limit, last)

    def _while(self, node: While, first: int, count: int, limit: int) -> ByLength[_A]:
        inside = self._profile(node.body, first, count, limit)
        offset = inside.offset
        kept = self._kept(node.guard, first, count, offset + 1, limit + 2)
        values = self._lesser(kept, self._spread(inside, offset, limit + 1))
        values = self._without(values, _gaps(lengths(node, self._semantics), offset))
        return ByLength(offset, self._running_max(values))

    def _sequence(
        self,
        node: Concat,
        weights: ByLength[_A] | None,
        first: int,
        count: int,
        limit: int,
        last: bool,
    ) -> ByLength[_A]:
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
                values = self._spread(profile, profile.offset, room + 1)
            else:
                values = self._firsts(self._spread(profile, profile.offset, ends[-1].stop))
                values = self._without(values, _gaps(ends, profile.offset))
            weights = ByLength(profile.offset + 1, values)
        return profile

    def _follow(
        self, node: Node, weights: ByLength[_A], first: int, limit: int, last: bool
    ) -> ByLength[_A]:
        """The best of min(weight at t, R(node, t, j)), for ends j up to `limit` from the start."""
        count = weights.values.shape[1]
        least = shortest(node, self._semantics)
        usable = min(weights.stop, limit - least + 1) - weights.offset
        if self._rigid(node):
            signal = self.signal(node, least, first + weights.offset, count + usable - 1)
            values = self._follow_signal(weights.values, signal, usable)
            return ByLength(weights.offset + least, values)
        if isinstance(node, Or):
            parts = self._fitting(node.parts, limit - weights.offset)
            return reduce(
                self._either, (self._follow(p, weights, first, limit, last) for p in parts)
            )
        if isinstance(node, Concat) and self._semantics == "gapped":
            return self._sequence(node, weights, first, count, limit, last)
        if isinstance(node, Within) and self._rigid(node.body):
            given, width = weights.values[..., :usable], node.end - least + 1
            if node.guard is not None:
                kept = self.signal(
                    node.guard, 0, first + weights.offset, count + usable + width - 2
                )
                widened = self._widened(given, width, kept)
                attempt = replace(node, end=least)  # the guard during the wait, and then the body
                return self._follow(attempt, ByLength(weights.offset, widened), first, limit, last)
            later = ByLength(weights.offset + node.start, self._widened(given, width, None))
            return self._follow(node.body, later, first, limit, last)
        if isinstance(node, Within) and isinstance(node.body, Or):
            windows = tuple(replace(node, body=part) for part in node.body.parts)
            return self._follow(Or(windows), weights, first, limit, last)
        return self._follow_table(node, weights, usable, first, limit, last)

    def _follow_table(
        self, node: Node, weights: ByLength[_A], usable: int, first: int, limit: int, last: bool
    ) -> ByLength[_A]:
        """`_follow` for any node, from its own profile at each time that it may start."""
        count = weights.values.shape[1]
        least, room = shortest(node, self._semantics), limit - weights.offset
        longest = room if stretches(node, self._semantics) else min(room, node.horizon)
        stop = min(usable + longest, room + 1) - least
        ends = range(stop - 1 if last else 0, stop)

        def table(begin: int, end: int) -> _A:
            starts = count + end - begin - 1
            return self._profile(node, first + weights.offset + begin, starts, room - begin).values

        values = self._follow_tables(weights.values, table, usable, longest + 1, ends)
        return ByLength(weights.offset + least + ends.start, values)

    def _either(self, a: ByLength[_A], b: ByLength[_A]) -> ByLength[_A]:
        span = min(a.offset, b.offset), max(a.stop, b.stop)
        return ByLength(span[0], self._greater(self._spread(a, *span), self._spread(b, *span)))

    def _both(self, a: ByLength[_A], b: ByLength[_A]) -> ByLength[_A]:
        span = max(a.offset, b.offset), max(a.stop, b.stop)
        return ByLength(span[0], self._lesser(self._spread(a, *span), self._spread(b, *span)))

    def _spread(self, profile: ByLength[_A], offset: int, stop: int) -> _A:
        """The robustness for the lengths from `offset` to before `stop`."""
        if (offset, stop) == (profile.offset, profile.stop):
            return profile.values
        begin, end = (min(max(edge, offset), stop) for edge in (profile.offset, profile.stop))
        own = profile.values[..., begin - profile.offset : end - profile.offset]
        return self._padded(own, begin - offset, stop - end, profile.values[..., -1:])

    # Unless said otherwise, arrays below are (rows, starts i, lengths k).

    @abstractmethod
    def _samples(self, atom: Hashable, first: int, count: int) -> _A:
        """An atom's margins, (rows, count).

        A table has entries that end past the trace. They are cut off before they are used, so any
        number will do there.
        """

    @abstractmethod
    def _run(self, program: Program, inputs: list[_A], count: int) -> _A:
        """The one result of `program`: (rows, count)."""

    @abstractmethod
    def _greater(self, a: _A, b: _A) -> _A: ...

    @abstractmethod
    def _lesser(self, a: _A, b: _A) -> _A: ...

    @abstractmethod
    def _running_max(self, values: _A) -> _A: ...

    @abstractmethod
    def _padded(self, values: _A, before: int, after: int, last: _A) -> _A:
        """-inf `before` times, then `values`, then `last` `after` times."""

    @abstractmethod
    def _without(self, values: _A, gaps: list[slice]) -> _A:
        """`values`, which may be overwritten, with -inf at the lengths in `gaps`."""

    @abstractmethod
    def _kept(self, guard: Node | None, first: int, count: int, least: int, stop: int) -> _A:
        """The least margin of `guard` at the first k samples, for k in `range(least, stop)`."""

    @abstractmethod
    def _firsts(self, profile: _A) -> _A:
        """min(profile[k], -profile[k - 1]): by how much k is the first length that will do."""

    @abstractmethod
    def _widened(self, weights: _A, width: int, guard: _A | None) -> _A:
        """The best of the last `width` weights, at each k that has one.

        With a `guard`, (rows, samples), weight q is cut to the least of `guard[i + q : i + k]`.
        """

    @abstractmethod
    def _follow_signal(self, weights: _A, signal: _A, usable: int) -> _A:
        """The best min(weights[i, q], signal[i + q]) for q <= k, at each k below `usable`."""

    @abstractmethod
    def _follow_tables(
        self, weights: _A, table: Callable[[int, int], _A], usable: int, width: int, ends: range
    ) -> _A:
        """The best min(weights[i, q], profile[i + q, k - q]) for q < `usable`, at each k of `ends`.

        `table(begin, end)` gives the profiles that `range(begin, end)` of q needs, which are at
        most `width` long.
        """


def _gaps(runs: Lengths, offset: int) -> list[slice]:
    """The places between `runs`, in values that begin at the length `offset`."""
    return [slice(a.stop - offset, b.start - offset) for a, b in pairwise(runs)]


def program_of(node: Node, length: int, semantics: Semantics) -> Program:
    """R(node, i, i + length), from inputs that are each an atom or `Deferred`."""
    graph = Graph()
    return Program(graph, [Unroller(graph, semantics, graph.input).value(node, length)], length)
