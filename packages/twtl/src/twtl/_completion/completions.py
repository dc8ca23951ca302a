"""When a formula is first complete, with each deadline known only to lie in an interval.

Relaxation and learning both search over deadlines. This bounds what happens over a whole *box* of
them at once, and is exact where the box is one point. Arrays have shape (traces, boxes, starts),
or broadcast to it.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from twtl._completion.scans import hold_ends
from twtl._completion.truths import Truths
from twtl._completion.windows import windows
from twtl._errors import TwtlError
from twtl._limits import MAX_WORKSPACE
from twtl._syntax.lengths import NEVER, extent, stretches
from twtl._syntax.tree import (
    And,
    Concat,
    Hold,
    Leaf,
    Named,
    Node,
    Not,
    Or,
    Semantics,
    Within,
    atoms,
    subformulas,
    walk,
)

Times: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


class Box(NamedTuple):
    """The least and greatest deadlines, each of shape (traces or 1, boxes, windows)."""

    low: Times
    high: Times


_NO_BOX = Box(*np.zeros((2, 1, 1, 0), dtype=np.int64))


class Bounds(NamedTuple):
    """If it happens at all, it happens between `first` and `last`. `sure`: it does happen."""

    first: Times
    last: Times
    sure: Flags

    @property
    def possible(self) -> Flags:
        return self.first < NEVER

    def later(self, steps: int) -> "Bounds":
        return Bounds(self.first + steps, self.last + steps, self.sure)


def at(times: Times) -> Bounds:
    """The bounds of an event at exactly `times`, which may be `NEVER`."""
    return Bounds(times, times, times < NEVER)


class Completions:
    """The completion times of `tree` on a batch of traces. A box sets the deadlines of `movable`.

    Past its length a trace is unknown. An unknown sample counts against the formula, or where
    `hopeful` in its favour.
    """

    def __init__(
        self, tree: Node, semantics: Semantics, truths: Truths, movable: Sequence[Within] = ()
    ) -> None:
        self.tree, self._semantics, self._truth = tree, semantics, truths
        self._lengths = truths.lengths
        self.samples = truths.values.shape[-1]
        tables = 2 + sum(isinstance(node, Hold | Within) for node in walk(tree))
        if 8 * tables * len(self._lengths) * self.samples > 2 * MAX_WORKSPACE:
            raise TwtlError(
                f"timing {len(self._lengths):,} x {self.samples:,} samples would take more than "
                f"{2 * MAX_WORKSPACE >> 30} GB. Pass fewer traces, or shorter ones"
            )
        # By identity (see `unshared`), because equal windows in two places have a deadline each.
        self._index = {id(window): i for i, window in enumerate(movable)}
        # Stages of one length each fill the horizon, and leave no room for a gap between them.
        self._gapless = isinstance(tree, Concat) and all(
            isinstance(part, Within | Hold | Not) or part.is_state for part in tree.parts
        )
        self._tables: dict[tuple[int, bool], Times] = {}
        self._soonest_tables: dict[tuple[int, bool], Times] = {}
        self._movable: dict[int, bool] = {}
        self._origin = at(np.zeros((1, 1, 1), dtype=np.int64))
        # The last start stands for every later one: past the end, all samples are alike.
        self._every_start = at(np.arange(self.samples + 1).reshape(1, 1, -1))

    def whole(self, box: Box) -> Bounds:
        """When the formula is complete, from sample 0. The shape is (traces, boxes)."""
        done = self._complete(self.tree, self._origin, box, hopeful=False)
        if self._semantics == "gapped" and not self._gapless:
            done = _by(done, *(self.length(self.tree, ends, longest=True) for ends in box))
        shape = (len(self._lengths), box.low.shape[1], 1)
        return Bounds(*(np.broadcast_to(array, shape)[..., 0] for array in done))  # type: ignore[arg-type]

    def length(self, node: Node, deadlines: Times, *, longest: bool) -> Times:
        """The horizon of `node` under `deadlines`, or its least length."""

        def deadline(window: Within) -> Times:
            return deadlines[..., self._index[id(window)], None]

        return np.asarray(extent(node, self._semantics, deadline, longest=longest))

    def timings(self, box: Box) -> Iterator[tuple[Times, Times]]:
        """For a box of one point: when each window starts, and when its body is first complete."""
        return self._timings(self.tree, self._origin, box)

    def _timings(self, node: Node, start: Bounds, box: Box) -> Iterator[tuple[Times, Times]]:
        if isinstance(node, Within):
            met = self._search(node.body, start.later(node.start), box, hopeful=False).first
            yield start.first, met
            if self._has_windows(node.body):
                each = self._complete(node.body, self._every_start, box, hopeful=False).first
                # Of the attempts that finish first, the latest leaves the most time to spare.
                latest = self.samples - np.argmax((each == met)[..., ::-1], -1, keepdims=True)
                start = at(np.where(met < NEVER, latest, NEVER))
        for part in subformulas(node) if self._has_windows(node) else ():
            yield from self._timings(part, start, box)
            if isinstance(node, Concat):
                start = self._complete(part, start, box, hopeful=False).later(1)

    def _complete(self, node: Node, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        """When `node` is complete. `hopeful` is whether unknown samples count in its favour."""
        if self._has_windows(node):
            return self._operator(node, start, box, hopeful)
        table = self.table(node, hopeful)
        if start is self._every_start:
            return at(table)
        exact = start.first == start.last
        done = self.look_up(table, start.first)
        if exact.all():
            return Bounds(done, done, start.sure & (done < NEVER))
        first = self.look_up(self.soonest_table(node, hopeful), start.first)
        last = start.last + (NEVER if self._semantics == "gapped" else node.horizon)
        first = np.where(exact, done, np.where(first <= last, first, NEVER))
        last = np.where(exact, done, np.minimum(last, NEVER))
        return Bounds(first, last, start.sure & exact & (done < NEVER))

    def _operator(self, node: Node, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        match node:
            case Named(_, body):
                return self._complete(body, start, box, hopeful)
            case And(parts) | Or(parts):
                each = [self._complete(part, start, box, hopeful) for part in parts]
                return reduce(_both if isinstance(node, And) else _either, each)
            case Concat(parts):
                gaps = self._semantics == "gapped" and not (node is self.tree and self._gapless)
                following = self._search if gaps else self._complete
                done = self._complete(parts[0], start, box, hopeful)
                for part in parts[1:]:
                    done = following(part, done.later(1), box, hopeful)
                return done
            case Within(body, delay, end):
                index = self._index.get(id(node))
                low, high = (end if index is None else ends[..., index, None] for ends in box)
                opens, closes = start.first + low, np.minimum(start.last + high, NEVER)
                done = _by(self._search(body, start.later(delay), box, hopeful), opens, closes)
                if self._semantics == "eager":
                    return done
                return Bounds(np.minimum(np.maximum(done.first, opens), NEVER), closes, done.sure)
            case Leaf() | Hold() | Not():
                raise AssertionError(f"{node} has a table")
            case _:
                assert_never(node)

    def _search(self, node: Node, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        """When the first attempt at `node` is complete, of those from `start` on."""
        if isinstance(node, Within) and self._closes_when_met(node, box):
            low, high = (ends[..., self._index[id(node)], None] for ends in box)
            closes = Bounds(start.first + low, np.minimum(start.last + high, NEVER), start.sure)
            return _both(self._search(node.body, start.later(node.start), box, hopeful), closes)
        if self._has_windows(node):
            each = self._complete(node, self._every_start, box, hopeful)
            firsts = _least_from_here(each.first)
            lasts = _least_from_here(np.where(each.sure, each.last, NEVER))
        else:
            firsts = lasts = self.soonest_table(node, hopeful)
        last = self.look_up(lasts, start.last)
        return Bounds(self.look_up(firsts, start.first), last, start.sure & (last < NEVER))

    def _closes_when_met(self, window: Within, box: Box) -> bool:
        """Whether a closing window, free to start late, can always close just as it is met."""
        body = window.body
        if self._semantics == "eager" or id(window) not in self._index or self._has_windows(body):
            return False
        roomy = box.low[..., self._index[id(window)]].min() >= window.start + body.horizon
        return bool(roomy) and not stretches(body, self._semantics)

    def table(self, node: Node, hopeful: bool) -> Times:
        """When `node`, in which no deadline moves, is complete from every start."""
        key = id(node), hopeful
        if key not in self._tables:
            if node.is_state or isinstance(node, Hold):
                self._tables[key] = self._hold_table(node, hopeful, soonest=False)
            elif isinstance(node, Not):
                ends = self._every_start.first + node.horizon
                body = self.table(node.body, not hopeful)
                self._tables[key] = np.where(body > ends, ends, NEVER)
            else:
                self._tables[key] = self._operator(node, self._every_start, _NO_BOX, hopeful).first
        return self._tables[key]

    def soonest_table(self, node: Node, hopeful: bool) -> Times:
        """The least of `table` from each start on."""
        key = id(node), hopeful
        if key not in self._soonest_tables:
            self._soonest_tables[key] = (
                self._hold_table(node, hopeful, soonest=True)
                if node.is_state or isinstance(node, Hold)
                else _least_from_here(self.table(node, hopeful))
            )
        return self._soonest_tables[key]

    def _hold_table(self, node: Node, hopeful: bool, *, soonest: bool) -> Times:
        state = node.body if isinstance(node, Hold) else node
        truth = np.ascontiguousarray(self._truth(state))
        unknown = hopeful if atoms(state) else bool(truth.all())
        table = np.empty((len(truth), self.samples + 1), dtype=np.int64)
        hold_ends(truth, self._lengths, node.horizon, unknown, soonest, table)
        return table[:, None]

    def look_up(self, table: Times, starts: Times) -> Times:
        """The entries of `table` for `starts`, which may lie past the end of the traces."""
        inside = np.minimum(starts, self.samples)
        times: Times = np.take_along_axis(table, inside, axis=-1) + (starts - inside)
        return np.minimum(times, NEVER)

    def _has_windows(self, node: Node) -> bool:
        if id(node) not in self._movable:
            self._movable[id(node)] = any(id(window) in self._index for window in windows(node))
        return self._movable[id(node)]


def _least_from_here(times: Times) -> Times:
    return np.minimum.accumulate(times[..., ::-1], axis=-1)[..., ::-1]


def _by(done: Bounds, low: Times, high: Times) -> Bounds:
    """`done`, if it comes by a deadline that lies between `low` and `high`."""
    first = np.where(done.first <= high, done.first, NEVER)
    last = np.where(first < NEVER, np.minimum(done.last, high), NEVER)
    return Bounds(first, last, done.sure & (done.last <= low))


def _both(f: Bounds, g: Bounds) -> Bounds:
    return Bounds(np.maximum(f.first, g.first), np.maximum(f.last, g.last), f.sure & g.sure)


def _either(f: Bounds, g: Bounds) -> Bounds:
    latest = np.maximum(np.where(f.possible, f.last, -1), np.where(g.possible, g.last, -1))
    surely_by = np.minimum(np.where(f.sure, f.last, NEVER), np.where(g.sure, g.last, NEVER))
    first = np.minimum(f.first, g.first)
    return Bounds(first, np.maximum(first, np.minimum(latest, surely_by)), f.sure | g.sure)
