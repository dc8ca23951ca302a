"""What happened on one trace: where each part of a formula started, and how far it got."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from twtl._completion.completions import Completions
from twtl._completion.times import Times, over_ranges
from twtl._completion.truths import Truths
from twtl._syntax.lengths import NEVER, shortest
from twtl._syntax.tree import (
    Always,
    And,
    Concat,
    Forever,
    Hold,
    Implies,
    Leaf,
    Named,
    Node,
    Not,
    Or,
    Semantics,
    Shorthand,
    While,
    Within,
)


class Attempt(NamedTuple):
    """`node`, started at the sample `start`, with until the sample `limit` to be complete."""

    node: Node
    start: int
    limit: int


class Attempts:
    """The attempts of the parts of `tree` on the one trace of `truths`."""

    def __init__(self, tree: Node, semantics: Semantics, truths: Truths) -> None:
        self.samples = truths.values.shape[-1]
        self._semantics, self.gapped = semantics, semantics == "gapped"
        self.truths = truths
        self._completions = Completions(tree, semantics, truths)

    def verdict(self, attempt: Attempt) -> bool | None:
        """Whether `attempt` succeeds. None if that depends on samples past the end."""
        if self.complete_at(attempt) <= attempt.limit:
            return True
        return None if self.complete_at(attempt, hopeful=True) <= attempt.limit else False

    def complete_at(self, attempt: Attempt, *, hopeful: bool = False) -> int:
        """The sample at which `attempt` is complete if it has no limit, or `NEVER`."""
        return self._entry(self._completions.table(attempt.node, hopeful), attempt.start)

    def held(self, attempt: Attempt) -> int:
        """For a hold or a state: the samples in a row at which it is true, from its start."""
        return int(self._runs(attempt.node, attempt.limit)[min(attempt.start, self.samples)])

    def broken_at(self, attempt: Attempt) -> int | None:
        """The sample at which the guard of a failed `while` or `until` ended it, if it did."""
        node, start, limit = attempt
        if not isinstance(node, While | Within) or node.guard is None:
            return None
        broken = self._entry(self._completions.breaks(node.guard, True), start)
        last = min(limit, start + node.horizon)
        if isinstance(node, Within):  # the guard is not needed at the body's last start
            last -= shortest(node.body, self._semantics) + 1
        else:
            body = Attempt(node.body, start, limit)
            if self.verdict(body) is False:
                stage = self.stages(body)[-1:] or [body]
                last = min(last, stage[0].start + stage[0].node.horizon)
        return broken if broken <= last else None

    def stages(self, attempt: Attempt) -> list[Attempt]:
        """The attempts at the stages of a sequence, as far as it got. Any other has none."""
        if isinstance(attempt.node, Named | While):
            return self.stages(attempt._replace(node=attempt.node.body))
        return list(self.parts(attempt)) if isinstance(attempt.node, Concat) else []

    def parts(self, attempt: Attempt) -> Iterator[Attempt]:
        """The attempts directly below one of a timed formula. A sequence stops where it failed."""
        node, start, limit = attempt
        match node:
            case Named(_, body):
                yield Attempt(body, start, limit)
            case Not(body):
                yield Attempt(body, start, start + node.horizon)
            case And(parts) | Or(parts):
                yield from (Attempt(part, start, limit) for part in parts)
            case Implies(condition, body):
                yield Attempt(condition, start, start + condition.horizon)
                yield Attempt(body, start, limit)
            case Always(body, first, last):
                times = self._completions.table(body, True).ravel()[
                    start + first : start + last + 1
                ]
                failed = times > np.arange(len(times)) + start + first + body.horizon
                start += first + (int(failed.argmax()) if len(failed) else 0)
                yield Attempt(body, start, start + body.horizon)
            case Within(body, delay, end, guard):
                earliest = Attempt(body, start + delay, min(limit, start + end))
                broken = (
                    NEVER
                    if guard is None
                    else self._entry(self._completions.breaks(guard, True), start)
                )
                if guard is not None:
                    yield self._guard(attempt, guard)
                yield self._best(earliest, broken)
            case While(body, guard):
                yield Attempt(body, start, limit)
                yield self._guard(attempt, guard)
            case Concat(parts):
                for index, part in enumerate(parts):
                    stage = Attempt(part, start, limit)
                    if index and self.gapped:
                        stage = self._best(stage)
                    yield stage
                    verdict = self.verdict(stage)
                    start = self.complete_at(stage, hopeful=not verdict) + 1
                    # A stage that only a gap leaves open may have been met there.
                    if verdict is False or (verdict is None and start > self.samples):
                        return
            case Leaf() | Hold() | Forever():
                return
            case _:
                assert_never(node)

    def progress(self, attempt: Attempt) -> float:
        """How far `attempt` got, from 0 to 1. It serves only to choose which failure to tell."""
        return float(self._progress(attempt.node, attempt.limit)[min(attempt.start, self.samples)])

    def _guard(self, attempt: Attempt, guard: Node) -> Attempt:
        """The guard of `attempt`, at the sample at which it ended it, or else at its start."""
        broken = self.broken_at(attempt) if self.verdict(attempt) is False else None
        sample = attempt.start if broken is None else broken
        return Attempt(guard, sample, sample)

    def _best(self, earliest: Attempt, latest: int = NEVER) -> Attempt:
        """Of the attempts from `earliest` on: the first to succeed, or else the furthest on."""
        node, start, limit = earliest
        starts = slice(start, min(limit, latest) + 1)
        if start >= min(self.samples, starts.stop):
            return earliest
        done = self._completions.table(node, False).ravel()[starts]
        if done.min() <= limit:
            return Attempt(node, start + int(done.argmin()), limit)
        progress = self._progress(node, limit)[starts]
        alive = self._completions.table(node, True).ravel()[starts] <= limit
        return Attempt(node, start + int((progress + alive).argmax()), limit)

    def _progress(self, node: Node, limit: int) -> NDArray[np.float64]:
        """`progress` from every start."""
        if node.is_state or isinstance(node, Leaf | Hold):
            return self._runs(node, limit) / (node.horizon + 1)
        starts = np.arange(self.samples + 1)
        partial = np.zeros(len(starts))
        match node:
            case Shorthand():
                partial = self._progress(node.meaning, limit)
            case While(body):
                partial = 0.9 * self._progress(body, limit)
            case And(parts) | Or(parts):
                each = [self._progress(part, limit) for part in parts]
                partial = np.mean(each, 0) if isinstance(node, And) else np.max(each, 0)
            case Within(body, delay, end):
                last = max(end - body.horizon, delay)
                partial = 0.9 * _from_window(self._progress(body, limit), delay, last)
            case Concat(parts):
                running = np.ones(len(starts), dtype=bool)
                for index, part in enumerate(parts):
                    inner, done = self._progress(part, limit), self._completions.table(part, False)
                    if index and self.gapped:
                        inner = _from_window(inner, 0, len(inner))
                        done = self._completions.soonest_table(part, False)
                    partial += running * inner[starts] / len(parts)
                    running &= done.ravel()[starts] <= limit
                    starts = np.minimum(done.ravel()[starts] + 1, self.samples)
            case Not() | Forever():
                pass
            case _:
                assert_never(node)
        return np.where(self._completions.table(node, False).ravel() <= limit, 1.0, partial)

    def _runs(self, node: Node, limit: int) -> Times:
        state = node.body if isinstance(node, Hold) else node
        starts = np.arange(self.samples + 1)
        breaks = np.minimum(
            self._completions.breaks(state, True).ravel(), min(limit + 1, self.samples)
        )
        return np.asarray(np.clip(breaks - starts, 0, node.horizon + 1))

    def _entry(self, table: Times, start: int) -> int:
        return int(self._completions.look_up(table, np.full((1, 1, 1), start)).item())


def _from_window(values: NDArray[np.float64], first: int, last: int) -> NDArray[np.float64]:
    """For each index, the greatest of `values` from `first` to `last` places after it."""
    indices = np.arange(len(values))
    return over_ranges(values, indices + first, indices + last, np.maximum)
