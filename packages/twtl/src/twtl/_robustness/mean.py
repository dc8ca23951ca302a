"""Mean robustness: the table of the semantics with a mean in place of each minimum and maximum.

A mean depends on how many terms it has, so the shortcuts for minima and maxima do not apply.
Each part is a *table* of shape (rows, lengths, starts), made by a function that is built once.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias, assert_never

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from twtl._errors import TwtlError
from twtl._kernels.mean import SCRATCH, mean
from twtl._limits import MAX_WORKSPACE
from twtl._robustness.trace import Array
from twtl._syntax.lengths import Lengths, changes, shortest, splits
from twtl._syntax.tree import (
    And,
    Atom,
    Comparison,
    Concat,
    Constant,
    Forever,
    Hold,
    Node,
    Not,
    Or,
    Proposition,
    Semantics,
    Shorthand,
    While,
    Within,
    endless,
)

_Table: TypeAlias = Callable[[Array], Array]
"""From scaled margins, (rows, atoms, T), to a table."""

_CELLS = 1 << 22
"""The entries of the largest table, beyond which a batch is taken in parts."""

_ONE = np.array([0])


class MeanRobustness:
    """The mean robustness of a plain tree, on `length + 1` samples from `count` starts."""

    def __init__(
        self, tree: Node, atoms: Sequence[Atom], semantics: Semantics, length: int, count: int = 1
    ) -> None:
        self._rows: dict[Node, int] = {atom: row for row, atom in enumerate(atoms)}
        self._semantics = semantics
        self._samples, self._cells = length + count, 1
        fits = shortest(tree, semantics) <= length
        root = tree if fits else Constant(False)
        self._root = self._table(root, np.array([max(length, 0)]), 0, count)

    def __call__(self, margins: Array) -> Array:
        """(rows, count) from contiguous scaled margins of shape (rows, atoms, T)."""
        if (missing := self._samples - margins.shape[2]) > 0:
            # A table has entries that end past the word. They are never used.
            margins = np.pad(margins, ((0, 0), (0, 0), (0, missing)))
        height = max(_CELLS // self._cells, 1)
        if len(margins) <= height:
            return self._root(margins)[:, 0]
        parts = [self._root(margins[row : row + height]) for row in range(0, len(margins), height)]
        return np.concatenate(parts)[:, 0]

    def _note(self, cells: int) -> None:
        self._cells = max(self._cells, cells)
        if 32 * cells > MAX_WORKSPACE:
            raise TwtlError(
                "the mean robustness of this formula needs a table of every start against every "
                f"length, which is larger than {MAX_WORKSPACE / 2**30:g} GiB. Shorten its windows"
            )

    def _between(self, lengths: Lengths, least: int, most: int) -> Array:
        """The lengths up to `most`, from the last that is at most `least`."""
        least = max((min(run[-1], least) for run in lengths if run.start <= least), default=0)
        runs = [range(max(run.start, least), min(run.stop, most + 1)) for run in lengths]
        self._note(sum(map(len, runs)))
        return np.concatenate([np.arange(run.start, run.stop) for run in runs])

    def _table(self, node: Node, lengths: Array, first: int, count: int) -> _Table:
        """`node` at ascending `lengths`, in all of which it fits, for `count` starts."""
        self._note(len(lengths) * count)
        own = self._between(changes(node, self._semantics), lengths[0], lengths[-1])
        distinct, which = np.unique(own[_place(own, lengths)], return_inverse=True)
        table = self._distinct(node, distinct, first, count)
        if len(distinct) == len(lengths):
            return table
        return lambda margins: table(margins).take(which, axis=1)

    def _distinct(self, node: Node, lengths: Array, first: int, count: int) -> _Table:
        match node:
            case Hold(duration, body):
                return self._slide(body, duration + 1, first, count, largest=False)
            case Not(body):
                if shortest(body, self._semantics) > body.horizon:
                    body = Constant(False)
                inside = self._table(body, np.array([body.horizon]), first, count)
                return lambda margins: 0 - inside(margins)
            case And() | Or():
                return self._chain(node, lengths, first, count)
            case Within():
                return self._within(node, lengths, first, count)
            case Concat():
                return self._concat(node, lengths, first, count)
            case Proposition() | Comparison():
                row, stop = self._rows[node], first + count
                self._samples = max(self._samples, stop)
                return lambda margins: np.clip(margins[:, row : row + 1, first:stop], -1, 1)
            case Constant(truth):
                shape = 1, count
                return lambda margins: np.full((len(margins), *shape), 2 * truth - 1, margins.dtype)
            case While():
                return self._while(node, lengths, first, count)
            case Shorthand():
                return self._distinct(node.meaning, lengths, first, count)
            case Forever():
                raise endless("value from one start")
            case _:
                assert_never(node)

    def _planes(self, parts: Sequence[Node], stop: int) -> Array | None:
        """Where `parts` lie in the margins, if each is an atom or the negation of one."""
        planes = []
        for part in parts:
            if (row := self._rows.get(part.body if isinstance(part, Not) else part)) is None:
                return None
            planes.append(~row if isinstance(part, Not) else row)
        self._samples = max(self._samples, stop)
        return np.array(planes)

    def _slide(self, node: Node, width: int, first: int, count: int, *, largest: bool) -> _Table:
        """The mean over `width` starts of `node`, which has one length."""
        if (planes := self._planes([node], first + count + width - 1)) is not None:
            return lambda margins: _mean(margins, planes, first, count, width, largest)
        least = shortest(node, self._semantics)
        inside = self._table(node, np.array([least]), first, count + width - 1)
        return lambda margins: _mean(inside(margins), _ONE, 0, count, width, largest)

    def _chain(self, node: And | Or, lengths: Array, first: int, count: int) -> _Table:
        largest = isinstance(node, Or)
        if (planes := self._planes(node.parts, first + count)) is not None:
            return lambda margins: _mean(margins, planes, first, count, 1, largest)
        self._note(len(node.parts) * len(lengths) * count)
        parts = []
        for part in node.parts:
            unfit = int(np.searchsorted(lengths, shortest(part, self._semantics)))
            if unfit < len(lengths):
                parts.append((unfit, self._table(part, lengths[unfit:], first, count)))
        # Between two of these edges, the same parts fit.
        edges = sorted({unfit for unfit, _ in parts} | {len(lengths)})

        def table(margins: Array) -> Array:
            values = [(unfit, part(margins)) for unfit, part in parts]
            blocks = []
            for begin, end in pairwise(edges):
                fitting = [v[:, begin - u : end - u] for u, v in values if u <= begin]
                blocks.append(_mean_of(fitting, largest=largest))
            return _joined(blocks)

        return table

    def _within(self, node: Within, lengths: Array, first: int, count: int) -> _Table:
        rooms, begin, first = lengths - node.start, first, first + node.start
        least = shortest(node.body, self._semantics)
        if least > rooms[-1]:
            return self._table(Constant(False), lengths, first, count)
        spans = self._between(changes(node.body, self._semantics), least, rooms[-1])
        widest = int(rooms[-1]) - least + 1
        alike = len(spans) == 1 and node.guard is None
        if alike and len(rooms) == 1:
            return self._slide(node.body, widest, first, count, largest=True)
        self._note(widest * count)
        body = self._table(node.body, spans, first, count + widest - 1)

        waited = node.start + widest - 1
        kept = self._kept(node.guard, begin, count, waited) if node.guard and waited else None

        def general(margins: Array) -> Array:
            values, guards, blocks = body(margins), kept and kept(margins), []
            for room in rooms:
                waits = np.arange(room - least + 1)
                terms = _gather(values, _place(spans, room - waits), waits, count)
                if guards is not None and len(late := waits[waits + node.start > 0]):
                    both = [terms[:, late], guards[:, late + node.start - 1]]
                    terms[:, late] = _mean_of(both, largest=False)
                blocks.append(_best(terms))
            return _joined(blocks)

        if alike:
            return lambda margins: _growing(body(margins), count, largest=True)[:, rooms - least]
        return general

    def _while(self, node: While, lengths: Array, first: int, count: int) -> _Table:
        spans = self._between(changes(node, self._semantics), 0, lengths[-1])
        body = self._table(node.body, spans, first, count)
        kept = self._kept(node.guard, first, count, int(spans[-1]) + 1)

        def table(margins: Array) -> Array:
            terms = _mean_of([body(margins), kept(margins)[:, spans]], largest=False)
            return _joined([_best(terms[:, : n + 1]) for n in _place(spans, lengths)])

        return table

    def _kept(self, guard: Node, first: int, count: int, most: int) -> _Table:
        """The mean of `guard` over the first 1 to `most` samples from each start."""
        self._note(most * count)
        inside = self._table(guard, _ONE, first, count + most - 1)
        return lambda margins: _growing(inside(margins), count, largest=False)

    def _concat(self, node: Concat, lengths: Array, first: int, count: int) -> _Table:
        cuts = splits(node, int(lengths[-1]), self._semantics)
        ends = [self._between(runs, 0, room) for runs, room in cuts]
        ends.append(lengths)
        head = self._table(node.parts[0], ends[0], first, count)
        stages = [
            self._stage(part, before, stops, first, count)
            for part, before, stops in zip(node.parts[1:], ends, ends[1:], strict=False)
        ]

        def table(margins: Array) -> Array:
            values = head(margins)
            for stage in stages:
                values = stage(values, margins)
            return values

        return table

    def _stage(
        self, node: Node, splits: Array, ends: Array, first: int, count: int
    ) -> Callable[[Array, Array], Array]:
        """From the table of a prefix at `splits`, to that of the prefix and `node` at `ends`."""
        least, waits = shortest(node, self._semantics), splits - splits[0]
        rooms = ends[0] - splits[-1] - 1, ends[-1] - splits[0] - 1
        spans = self._between(changes(node, self._semantics), *rooms)
        self._note(3 * max(len(splits), len(ends)) * count)
        part = self._table(node, spans, first + int(splits[0]) + 1, count + int(waits[-1]))
        if len(splits) == 1 and len(ends) == 1:
            return lambda prefix, margins: _mean_of([prefix, part(margins)], largest=False)

        def stage(prefix: Array, margins: Array) -> Array:
            values, blocks = part(margins), []
            for end, n in zip(ends, _place(splits, ends - least - 1) + 1, strict=True):
                rest = _gather(values, _place(spans, end - splits[:n] - 1), waits[:n], count)
                if self._semantics == "gapped" or n == 1:
                    terms = _mean_of([prefix[:, :n], rest], largest=False)
                else:
                    earliest = _mean_of([prefix[:, :1], rest[:, :1]], largest=False)
                    later = [prefix[:, 1:n], rest[:, 1:], -prefix[:, : n - 1]]
                    terms = _joined([earliest, _mean_of(later, largest=False)])
                blocks.append(_best(terms))
            return _joined(blocks)

        return stage


def _mean(source: Array, planes: Array, start: int, n: int, width: int, largest: bool) -> Array:
    out = np.empty((len(source), 1, n), source.dtype)
    scratch = np.empty((SCRATCH, n + width), source.dtype)
    mean(out, np.ascontiguousarray(source), scratch, planes, start, width, largest)
    return out


def _growing(table: Array, count: int, *, largest: bool) -> Array:
    """From a table of one length, the means of its first 1, 2, ... entries from `count` starts."""
    width = table.shape[2] - count + 1
    runs = sliding_window_view(table[:, 0], width, axis=1)
    means = _mean(runs.reshape(-1, 1, width), _ONE, 0, width, 0, largest)
    return means.reshape(-1, count, width).swapaxes(1, 2)


def mean_over_starts(values: Array) -> Array:
    """The mean that stands in for the least of each row."""
    if values.shape[1] == 1:
        return values[:, 0]
    return _mean(values[:, None], _ONE, 0, 1, values.shape[1], False)[:, 0, 0]


def _mean_of(tables: Sequence[Array], *, largest: bool) -> Array:
    """The mean of tables of one shape, entry by entry."""
    rows, lengths, count = tables[0].shape
    source = np.concatenate(tables, axis=1).reshape(rows, len(tables), lengths * count)
    means = _mean(source, np.arange(len(tables)), 0, lengths * count, 1, largest)
    return means.reshape(rows, lengths, count)


def _best(terms: Array) -> Array:
    """The mean that stands in for the maximum along the second axis."""
    rows, n, count = terms.shape
    if count == 1:
        return _mean(terms.reshape(rows, 1, n), _ONE, 0, 1, n, True)
    return _mean(terms, np.arange(n), 0, count, 1, True)


def _gather(table: Array, lengths: Array, waits: Array, count: int) -> Array:
    """`table[:, lengths[k], waits[k] + i]`, as (rows, k, i)."""
    places = (lengths * table.shape[2] + waits)[:, None] + np.arange(count)
    return np.asarray(table.reshape(len(table), -1).take(places, axis=1))


def _joined(blocks: Sequence[Array]) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


def _place(ascending: Array, values: Array) -> Array:
    """The index of the last of `ascending` that is at most each value."""
    return np.asarray(ascending.searchsorted(values, side="right") - 1)
