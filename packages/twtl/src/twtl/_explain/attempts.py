"""What happened on one trace: where each part of a formula started, and how far it got."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from twtl._completion.completions import Completions, Times
from twtl._completion.truths import Truths
from twtl._syntax.lengths import NEVER
from twtl._syntax.tree import And, Concat, Hold, Leaf, Named, Node, Not, Or, Semantics, Within


class Attempt(NamedTuple):
    """`node`, started at the sample `start`, with until the sample `limit` to be complete."""

    node: Node
    start: int
    limit: int


class Attempts:
    """The attempts of the parts of `tree` on the one trace of `truths`."""

    def __init__(self, tree: Node, semantics: Semantics, truths: Truths) -> None:
        self.samples = truths.values.shape[-1]
        self.gapped = semantics == "gapped"
        self._truths = truths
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
            case Within(body, delay, end):
                yield self._best(Attempt(body, start + delay, min(limit, start + end)))
            case Concat(parts):
                for index, part in enumerate(parts):
                    stage = Attempt(part, start, limit)
                    if index and self.gapped:
                        stage = self._best(stage)
                    yield stage
                    if not self.verdict(stage):
                        return
                    start = self.complete_at(stage) + 1
            case Leaf() | Hold():
                return
            case _:
                assert_never(node)

    def progress(self, attempt: Attempt) -> float:
        """How far `attempt` got, from 0 to 1. It serves only to choose which failure to tell."""
        return float(self._progress(attempt.node, attempt.limit)[min(attempt.start, self.samples)])

    def _best(self, earliest: Attempt) -> Attempt:
        """Of the attempts from `earliest` on: the first to succeed, or else the furthest on."""
        node, start, limit = earliest
        if start >= self.samples or start > limit:
            return earliest
        done = self._completions.table(node, False).ravel()[start : limit + 1]
        if done.min() <= limit:
            return Attempt(node, start + int(done.argmin()), limit)
        progress = self._progress(node, limit)[start : limit + 1]
        alive = self._completions.table(node, True).ravel()[start : limit + 1] <= limit
        return Attempt(node, start + int((progress + alive).argmax()), limit)

    def _progress(self, node: Node, limit: int) -> NDArray[np.float64]:
        """`progress` from every start."""
        if node.is_state or isinstance(node, Leaf | Hold):
            return self._runs(node, limit) / (node.horizon + 1)
        starts = np.arange(self.samples + 1)
        partial = np.zeros(len(starts))
        match node:
            case Named(_, body):
                partial = self._progress(body, limit)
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
            case Not():
                pass
            case _:
                assert_never(node)
        return np.where(self._completions.table(node, False).ravel() <= limit, 1.0, partial)

    def _runs(self, node: Node, limit: int) -> Times:
        state = node.body if isinstance(node, Hold) else node
        starts = np.arange(self.samples + 1)
        holds = np.append(self._truths(state)[0], False) & (starts <= limit)
        breaks = np.minimum.accumulate(np.where(holds, NEVER, starts)[::-1])[::-1]
        return np.minimum(breaks - starts, node.horizon + 1)  # type: ignore[no-any-return]

    def _entry(self, table: Times, start: int) -> int:
        return int(self._completions.look_up(table, np.full((1, 1, 1), start)).item())


def _from_window(values: NDArray[np.float64], first: int, last: int) -> NDArray[np.float64]:
    """For each index, the greatest of `values` from `first` to `last` places after it."""
    indices = np.arange(len(values))
    best: NDArray[np.float64] = values[np.minimum(indices + first, indices[-1])]
    covered, width = 1, last - first + 1
    while covered < min(width, len(values)):
        step = min(covered, width - covered)
        best = np.maximum(best, best[np.minimum(indices + step, indices[-1])])
        covered += step
    return best
