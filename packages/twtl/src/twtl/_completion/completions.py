"""When a formula is first complete, with each deadline known only to lie in an interval.

Relaxation and learning both search over deadlines. This bounds what happens over a whole *box* of
them at once, and is exact where the box is one point. Arrays have shape (traces, boxes, starts),
or broadcast to it.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import assert_never

import numpy as np

from twtl._completion.scans import hold_ends
from twtl._completion.times import (
    NO_BOX,
    Bounds,
    Box,
    Times,
    both,
    by_deadline,
    either,
    exactly,
    from_every_start,
    least_from_here,
    over_ranges,
)
from twtl._completion.truths import Truths
from twtl._completion.windows import windows
from twtl._errors import TwtlError
from twtl._limits import MAX_WORKSPACE
from twtl._syntax.lengths import NEVER, extent, lengths, stretches
from twtl._syntax.terms import walk
from twtl._syntax.tree import (
    And,
    Concat,
    Constant,
    Forever,
    Hold,
    Leaf,
    Node,
    Not,
    Or,
    Semantics,
    Shorthand,
    While,
    Within,
    fold_state,
    subformulas,
)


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
        tables = 2 + sum(isinstance(node, Hold | Within | While) for node in walk(tree))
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
        self._uncertain = truths.unknown is not None and semantics != "gapped"
        self._breaks: dict[tuple[int, bool], Times] = {}
        self._movable: dict[int, bool] = {}
        self._origin = exactly(np.zeros((1, 1, 1), dtype=np.int64))
        # The last start stands for every later one: past the end, all samples are alike.
        self._every_start = exactly(np.arange(self.samples + 1).reshape(1, 1, -1))

    def whole(self, box: Box, starts: Times | None = None) -> Bounds:
        """When the formula is complete from sample 0, or from all `starts`: (traces, boxes)."""
        done = self._in_horizon(
            self.tree, self._origin if starts is None else exactly(starts[None, None]), box, False
        )
        done = done if starts is None else from_every_start(done)
        shape = (len(self._lengths), box.low.shape[1], 1)
        return Bounds(*(np.broadcast_to(array, shape)[..., 0] for array in done))  # type: ignore[arg-type]

    def each(self, box: Box, *, hopeful: bool = False) -> Bounds:
        """When the formula is complete from each start: (traces, boxes, samples + 1)."""
        return self._in_horizon(self.tree, self._every_start, box, hopeful)

    def _in_horizon(self, node: Node, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        """`_complete` for a whole formula, in which a gap cannot reach past the horizon."""
        done = self._complete(node, start, box, hopeful)
        if not stretches(node, self._semantics) or (node is self.tree and self._gapless):
            return done
        low, high = (self.length(node, ends, longest=True) for ends in box)
        return by_deadline(done, start.first + low, start.last + high)

    def length(self, node: Node, deadlines: Times, *, longest: bool) -> Times:
        """The horizon of `node` under `deadlines`, or its least length."""

        def deadline(window: Within) -> Times:
            index = self._index.get(id(window))
            return np.asarray(window.end) if index is None else deadlines[..., index, None]

        return np.asarray(extent(node, self._semantics, deadline, longest=longest))

    def timings(self, box: Box) -> Iterator[tuple[Times, Times]]:
        """For a box of one point: when each window starts, and when its body is first complete."""
        return self._timings(self.tree, self._origin, box)

    def _timings(self, node: Node, start: Bounds, box: Box) -> Iterator[tuple[Times, Times]]:
        if isinstance(node, Within):
            met = self._attempts(node, start, box, hopeful=False).first
            yield start.first, met
            if self._has_windows(node.body):
                each = self._complete(node.body, self._every_start, box, hopeful=False).first
                # Of the attempts that finish first, the latest leaves the most time to spare.
                chosen = each == met
                if node.guard is not None:
                    last = self.look_up(self.breaks(node.guard, False), start.first)
                    chosen = chosen & (self._every_start.first <= last)
                latest = self.samples - np.argmax(chosen[..., ::-1], -1, keepdims=True)
                start = exactly(np.where(met < NEVER, latest, NEVER))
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
            return exactly(table)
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
            case Shorthand():
                return self._complete(node.meaning, start, box, hopeful)
            case And(parts) | Or(parts):
                each = [self._complete(part, start, box, hopeful) for part in parts]
                return reduce(both if isinstance(node, And) else either, each)
            case Concat(parts):
                gaps = self._semantics == "gapped" and not (node is self.tree and self._gapless)
                following = self._search if gaps else self._complete
                done = self._complete(parts[0], start, box, hopeful)
                for part in parts[1:]:
                    done = following(part, done.later(1), box, hopeful)
                return done
            case Within(end=end):
                index = self._index.get(id(node))
                low, high = (end if index is None else ends[..., index, None] for ends in box)
                opens, closes = start.first + low, np.minimum(start.last + high, NEVER)
                done = by_deadline(self._attempts(node, start, box, hopeful), opens, closes)
                if self._semantics == "eager":
                    return done
                return Bounds(np.minimum(np.maximum(done.first, opens), NEVER), closes, done.sure)
            case While(body, guard):
                done = self._complete(body, start, box, hopeful)
                if stretches(body, self._semantics):
                    done = self._at_a_length(body, start, done)
                breaks = self.breaks(guard, hopeful)
                return by_deadline(done, *(self.look_up(breaks, t) - 1 for t in start[:2]))
            case Forever(body):
                return self._forever(body, box)
            case Leaf() | Hold() | Not():
                raise AssertionError(f"{node} has a table")
            case _:
                assert_never(node)

    def _forever(self, body: Node, box: Box) -> Bounds:
        """0 if no start of a trace is violated and some start is met, and else `NEVER`."""
        hoped, met = (self._in_horizon(body, self._every_start, box, h) for h in (True, False))
        inside = self._every_start.first < self._lengths[:, None, None]
        flags = [
            (kept | ~inside).all(-1, keepdims=True) & (done & inside).any(-1, keepdims=True)
            for kept, done in ((hoped.possible, met.possible), (hoped.sure, met.sure))
        ]
        times = np.where(flags[0], 0, NEVER)
        return Bounds(times, times, np.asarray(flags[1]))

    def _at_a_length(self, node: Node, start: Bounds, done: Bounds) -> Bounds:
        """`done`, put off to the next of the lengths of `node`, which has gaps."""
        if self._has_windows(node):
            raise TwtlError(
                "under 'gapped', deadlines in a sequence before `while` can't be learned"
            )
        own = np.array([*chain(*lengths(node, self._semantics)), NEVER])
        spent = np.minimum(done.first - start.first, NEVER)
        return exactly(
            np.where(
                done.possible, np.minimum(start.first + own[own.searchsorted(spent)], NEVER), NEVER
            )
        )

    def _attempts(self, window: Within, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        """When the first attempt at a window's body is complete, whatever the deadline."""
        begin = start.later(window.start)
        if window.guard is None:
            return self._search(window.body, begin, box, hopeful)
        breaks = self.breaks(window.guard, hopeful)
        each = self._complete(window.body, self._every_start, box, hopeful)
        exact = start.first == start.last
        kept = exact & (self.look_up(breaks, start.first) >= begin.first)
        first, last = (
            np.where(kept, self.look_up(least_from_here(times, breaks), begin.first), NEVER)
            for times in (each.first, np.where(each.sure, each.last, NEVER))
        )
        if not exact.all():
            first = np.where(exact, first, self.look_up(least_from_here(each.first), begin.first))
        return Bounds(first, last, start.sure & (last < NEVER))

    def _search(self, node: Node, start: Bounds, box: Box, hopeful: bool) -> Bounds:
        """When the first attempt at `node` is complete, of those from `start` on."""
        if isinstance(node, Within) and self._closes_when_met(node, box):
            low, high = (ends[..., self._index[id(node)], None] for ends in box)
            closes = Bounds(start.first + low, np.minimum(start.last + high, NEVER), start.sure)
            return both(self._search(node.body, start.later(node.start), box, hopeful), closes)
        if self._has_windows(node):
            each = self._complete(node, self._every_start, box, hopeful)
            firsts = least_from_here(each.first)
            lasts = least_from_here(np.where(each.sure, each.last, NEVER))
        else:
            firsts = lasts = self.soonest_table(node, hopeful)
        last = self.look_up(lasts, start.last)
        return Bounds(self.look_up(firsts, start.first), last, start.sure & (last < NEVER))

    def _closes_when_met(self, window: Within, box: Box) -> bool:
        """Whether a closing window, free to start late, can always close just as it is met."""
        body = window.body
        if window.guard is not None:
            return False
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
            elif isinstance(node, Concat) and self._uncertain:
                self._tables[id(node), True], self._tables[id(node), False] = self._either_way(node)
            elif isinstance(node, Not):
                ends = self._every_start.first + node.horizon
                body = self.table(node.body, not hopeful)
                self._tables[key] = np.where(body > ends, ends, NEVER)
            else:
                self._tables[key] = self._operator(node, self._every_start, NO_BOX, hopeful).first
        return self._tables[key]

    def _either_way(self, node: Concat) -> tuple[Times, Times]:
        """The soonest and the latest `table` of a sequence, whose stages may be met in gaps."""
        soonest, latest = (self.table(node.parts[0], hopeful) for hopeful in (True, False))
        horizon = self._every_start.first + node.parts[0].horizon
        for part in node.parts[1:]:
            # The next stage starts after one of the samples from `soonest` to `last`.
            last = np.maximum(np.minimum(latest, horizon), soonest)
            ends = self.look_up(self.table(part, False), last + 1)
            worst = np.maximum(
                over_ranges(self.table(part, False), soonest + 1, last + 1, np.maximum), ends
            )
            best = over_ranges(self.table(part, True), soonest + 1, last + 1, np.minimum)
            soonest = np.where(
                soonest < self.samples, best, self.look_up(self.table(part, True), soonest + 1)
            )
            latest, horizon = np.where(latest < NEVER, worst, NEVER), horizon + part.horizon + 1
        return soonest, latest

    def soonest_table(self, node: Node, hopeful: bool) -> Times:
        """The least of `table` from each start on."""
        key = id(node), hopeful
        if key not in self._soonest_tables:
            self._soonest_tables[key] = (
                self._hold_table(node, hopeful, soonest=True)
                if node.is_state or isinstance(node, Hold)
                else least_from_here(self.table(node, hopeful))
            )
        return self._soonest_tables[key]

    def breaks(self, state: Node, hopeful: bool) -> Times:
        """From every start, the first sample at which `state` is false."""
        key = id(state), hopeful
        if key not in self._breaks:
            holds = self._hold_table(Hold(0, state), hopeful, soonest=False) < NEVER
            self._breaks[key] = least_from_here(np.where(holds, NEVER, self._every_start.first))
        return self._breaks[key]

    def _hold_table(self, node: Node, hopeful: bool, *, soonest: bool) -> Times:
        state = node.body if isinstance(node, Hold) else node
        truth = np.ascontiguousarray(self._truth(state, hopeful))
        unknown = fold_state(
            state,
            lambda x, wanted: x.value == wanted if isinstance(x, Constant) else hopeful,
            all,
            any,
        )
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
