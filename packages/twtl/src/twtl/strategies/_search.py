"""A random search for which states must hold at which samples, for a formula to have a verdict."""

import random
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import assert_never

from twtl._robustness.evaluator import Evaluator
from twtl._syntax.lengths import changes, lengths, shortest
from twtl._syntax.tree import (
    And,
    Concat,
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
)
from twtl.strategies._samples import Demands, Samples

_TRIES = 12
"""The alternatives that are tried at one choice."""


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

    def force_whole(self, formula: Evaluator, samples: int, truth: bool) -> bool:
        """`force`, for a whole formula on a trace of so many `samples`."""
        once, rules = formula.conjuncts
        parts: list[tuple[Node, int]] = [(Forever(rule.written), samples - 1) for rule in rules]
        parts += [(once.written, min(samples - 1, once.tree.horizon))] if once else []
        if truth:
            return all(self.force(node, 0, end, True) for node, end in parts)
        return self._one(
            range(len(parts)), lambda k: self.force(parts[k][0], 0, parts[k][1], False)
        )

    def force(self, node: Node, i: int, j: int, truth: bool) -> bool:
        """Add demands under which `node` has this truth on i..j. Returns whether it found any."""
        if j - i < shortest(node, self._semantics) and not node.is_endless:
            return not truth
        if node.is_state or isinstance(node, Leaf):
            return self._demand(i, _split(node, truth))
        match node:
            case Shorthand():
                return self.force(node.meaning, i, j, truth)
            case Forever(body):
                h = body.horizon
                if truth:
                    return all(self.force(body, t, t + h, True) for t in range(i, j + 1))
                return self._one(range(i, j - h + 1), lambda t: self.force(body, t, t + h, False))
            case While():
                return self._while(node, i, j, truth)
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
            case Within():
                return self._within(node, i, min(j, i + node.end), truth)
            case Concat():
                return self._sequence(node, i, j, truth)
            case _:
                assert_never(node)

    def _within(self, node: Within, i: int, j: int, truth: bool) -> bool:
        body, guard = node.body, node.guard
        times = range(i + node.start, j - shortest(body, self._semantics) + 1)
        if truth:
            return self._one(
                times, lambda t: self._kept(guard, i, t) and self.force(body, t, j, True)
            )

        def none_until(stop: int) -> bool:
            """No attempt succeeds up to `stop`, where time or the guard ends the window."""
            ended = stop + 1 >= times.stop or (
                guard is not None and self.force(guard, stop, stop, False)
            )
            return ended and all(
                self.force(body, t, j, False) for t in range(times.start, stop + 1)
            )

        stops = range(i, times.stop)
        return self._one(stops, none_until) if guard and stops else none_until(times.stop - 1)

    def _while(self, node: While, i: int, j: int, truth: bool) -> bool:
        runs = lengths(node, self._semantics)
        ends = [i + x for run in runs for x in range(run.start, min(run.stop, j - i + 1))]

        def met(k: int) -> bool:
            return self._kept(node.guard, i, ends[k] + 1) and self.force(
                node.body, i, ends[k], True
            )

        def broken_at(time: int) -> bool:
            ended = time > ends[-1] or self.force(node.guard, time, time, False)
            last = max((end for end in ends if end < time), default=i - 1)
            return ended and self.force(node.body, i, last, False)

        return (
            self._one(range(len(ends)), met)
            if truth
            else self._one(range(i, ends[-1] + 2), broken_at)
        )

    def _kept(self, guard: Node | None, start: int, stop: int) -> bool:
        return guard is None or all(self.force(guard, t, t, True) for t in range(start, stop))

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
