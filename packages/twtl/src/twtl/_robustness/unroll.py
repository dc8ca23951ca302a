"""R(f, i, i + length) as a graph over start times i: the table of the semantics, unrolled.

R changes only at a formula's lengths, so a formula with few of them is a few sliding extrema,
however wide its windows are. A part with many is left as an input, for `_profiles` to fill.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, pairwise

from twtl._robustness.graph import Graph, Ref
from twtl._syntax.lengths import NEVER, Lengths, changes, followed_by, shortest, stretches
from twtl._syntax.tree import (
    And,
    Atom,
    Concat,
    Constant,
    Hold,
    Named,
    Node,
    Not,
    Or,
    Semantics,
    Within,
    join,
)

FEW = 16
"""The most lengths of one part that are unrolled."""


@dataclass(frozen=True)
class Profiled:
    """The key of an input that stands for R(node, i, i + length)."""

    node: Within | Concat
    length: int


class Unroller:
    """Adds formulas to `graph`. `margin` gives the value of an atom."""

    def __init__(self, graph: Graph, semantics: Semantics, margin: Callable[[Atom], Ref]) -> None:
        self._graph, self._semantics, self._margin = graph, semantics, margin
        self._done: dict[tuple[Node, int], Ref] = {}

    def value(self, node: Node, length: int) -> Ref:
        """R(node, i, i + length)."""
        if length < shortest(node, self._semantics):
            return self._graph.constant(-math.inf)
        if not stretches(node, self._semantics):
            length = min(length, node.horizon)
        if (known := self._done.get((node, length))) is None:
            known = self._done[node, length] = self._unroll(node, length)
        return known

    def _unroll(self, node: Node, length: int) -> Ref:
        graph = self._graph
        match node:
            case Constant(truth):
                return graph.constant(math.inf if truth else -math.inf)
            case Named(_, body):
                return self.value(body, length)
            case Hold(duration, body):
                return graph.slide(self.value(body, 0), duration + 1, largest=False)
            case Not(body):
                return graph.negate(self.value(body, body.horizon))
            case And(parts) | Or(parts):
                ref = self.value(parts[0], length)
                for part in parts[1:]:
                    ref = graph.extreme(ref, self.value(part, length), largest=isinstance(node, Or))
                return ref
            case Within():
                return self._within(node, length) or graph.input(Profiled(node, length))
            case Concat():
                return self._concat(node, length) or graph.input(Profiled(node, length))
        return self._margin(node)

    def _within(self, node: Within, length: int) -> Ref | None:
        room = length - node.start
        if (spans := _few(changes(node.body, self._semantics), room)) is None:
            return None
        best = self._graph.constant(-math.inf)
        for span in spans:
            attempts = self._graph.slide(self.value(node.body, span), room - span + 1, largest=True)
            best = self._graph.extreme(best, attempts.later(node.start), largest=True)
        return best

    def _concat(self, node: Concat, length: int) -> Ref | None:
        if (splits := self._splits(node, length)) is None:
            return None
        graph = self._graph
        values = {end: self.value(node.parts[0], end) for end in splits[0]}
        for part, ends in zip(node.parts[1:], splits[1:], strict=True):
            weights = dict(values)
            if self._semantics != "gapped":  # the prefix must not have been complete before
                for before, end in pairwise(values):
                    weights[end] = graph.extreme(
                        values[end], graph.negate(values[before]), largest=False
                    )
            values = dict.fromkeys(ends, graph.constant(-math.inf))
            for end in ends:
                for split, weight in weights.items():
                    rest = self.value(part, end - split - 1).later(split + 1)
                    both = graph.extreme(weight, rest, largest=False)
                    values[end] = graph.extreme(values[end], both, largest=True)
        return values[length]

    def _splits(self, node: Concat, length: int) -> list[list[int]] | None:
        """For each prefix of the parts, the lengths that leave room for the rest."""
        needs = [shortest(part, self._semantics) + 1 for part in node.parts]
        room = length - sum(needs)
        prefix: Lengths = (range(-1, 0),)
        splits = []
        for part, need in zip(node.parts[:-1], needs, strict=False):
            room += need
            prefix = followed_by(prefix, changes(part, self._semantics))
            if self._semantics == "gapped":
                prefix = (range(prefix[0].start, NEVER),)
            if (ends := _few(prefix, room)) is None:
                return None
            prefix = tuple(run for run in prefix if run.start <= room)
            splits.append(ends)
        return [*splits, [length]]


def _few(lengths: Lengths, most: int) -> list[int] | None:
    """The lengths up to `most`, or None if they are many."""
    runs = [range(run.start, min(run.stop, most + 1)) for run in lengths]
    return list(chain(*runs)) if sum(map(len, runs)) <= FEW else None


def simplified(node: Node, semantics: Semantics) -> Node:
    """A tree with the same R and the same lengths, in which more parts are windows of holds."""
    match node:
        case Not(body):
            return Not(simplified(body, semantics))
        case Or(parts) | Concat(parts):
            return join(type(node), [simplified(part, semantics) for part in parts])
        case And(parts):
            simple = [simplified(part, semantics) for part in parts]
            holds = [part for part in simple if isinstance(part, Hold)]
            if len(holds) == len(simple) and len({hold.duration for hold in holds}) == 1:
                return Hold(holds[0].duration, join(And, [hold.body for hold in holds]))
            return join(And, simple)
        case Within(body, start, end):
            match body := simplified(body, semantics):
                case Within(inner, wait, deadline) if (
                    semantics == "eager"
                    and inner.horizon <= deadline - wait
                    and start + wait <= end
                ):
                    return Within(inner, start + wait, end)
            return Within(body, start, end)
    return node
