"""A formula as the trackers of an online monitor, where its shape allows that.

Each value of the unrolled graph is wanted from a few fixed start times only. At each of them a
window of a hold is one tracker, and the operators above it combine bounds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

from twtl._kernels import pointwise as op
from twtl._kernels.online import TIE
from twtl._monitor.violations import UnsuitedError, Violations, best_so_far
from twtl._robustness.graph import Graph, Operation, Ref
from twtl._robustness.intervals import UNBOUNDED, Interval
from twtl._robustness.unroll import Deferred, Unroller
from twtl._syntax.lengths import NEVER, shortest, splits
from twtl._syntax.tree import And, Atom, Concat, Hold, Node, Or, Semantics, While, Within, atoms

_MAX_TRACKERS = 20_000


class BoundSteps(NamedTuple):
    """The steps that hold a lower and an upper bound."""

    lower: Ref
    upper: Ref


@dataclass(frozen=True)
class Tracker:
    """The key of a `TRACK` step, whose fields `_kernels.online` explains.

    The step's value is the lower bound, and the next step's is the upper bound. Its operands are
    the margin and, for a later stage of an eager sequence, the bounds of the stages before it.
    """

    margin: Ref
    duration: int
    earliest: int
    latest: int
    wait: int
    slack: int
    unseen: Interval
    prefix: BoundSteps | None = None
    guard: Ref | None = None


class TrackerBuilder:
    """Adds to `graph` the steps that bound a formula, given bounds on the unseen margins."""

    def __init__(self, graph: Graph, semantics: Semantics, unseen: Mapping[Atom, Interval]) -> None:
        self._graph, self._semantics = graph, semantics
        self._margins = {atom: graph.margin(atom, TIE) for atom in unseen}
        self._unroller = Unroller(graph, semantics, self._margins.__getitem__)
        self._states = {self._margins[atom].step: ends for atom, ends in unseen.items()}
        self._classified = 0

    def bounds(self, node: Node) -> BoundSteps:
        """The bounds on R(node, 0, horizon). Raises `UnsuitedError`."""
        root = self._unroller.value(node, node.horizon)
        self._classify()
        steps = list(self._graph.steps)
        starts: dict[int, set[int]] = {root.step: {root.shift}}
        for number in range(root.step, -1, -1):
            if self._combines(number):
                for ref in steps[number].operands:
                    later = {start + ref.shift for start in starts.get(number, ())}
                    starts.setdefault(ref.step, set()).update(later)
        if sum(map(len, starts.values())) > _MAX_TRACKERS:
            raise UnsuitedError
        done: dict[Ref, BoundSteps] = {}
        for number in sorted(starts):
            step = steps[number]
            for start in sorted(starts[number]):
                if self._combines(number):
                    operands = [done[ref.later(start)] for ref in step.operands]
                    done[Ref(number, start)] = self._combine(step.op, *operands)
                else:
                    done[Ref(number, start)] = self._leaf(Ref(number, start))
        return done[root]

    def endless(self, body: Node) -> BoundSteps:
        """The bounds of `always body`. Raises `UnsuitedError`."""
        self._check_unbounded(*(self._margins[atom] for atom in atoms(body)))
        root = self._unroller.value(body, body.horizon)
        self._classify()
        worst = Violations(self._graph, self._states.keys()).worst(root)
        return BoundSteps(self._graph.constant(-math.inf), self._graph.negate(worst))

    def both(self, a: BoundSteps, b: BoundSteps) -> BoundSteps:
        """The bounds of a conjunction."""
        return self._combine(op.LESSER, a, b)

    def _classify(self) -> None:
        """Find the new steps that read one sample, and bound them for a sample not yet seen."""
        steps, states = self._graph.steps, self._states
        for number in range(self._classified, len(steps)):
            step = steps[number]
            if step.op == op.FILL and math.isinf(step.k):
                states[number] = step.k, step.k
            elif (
                step.op < op.CHECK
                and step.operands
                and all(r.step in states and not r.shift for r in step.operands)
            ):
                lows, highs = zip(*(states[ref.step] for ref in step.operands), strict=True)
                if step.op == op.NEGATE:
                    states[number] = -highs[0], -lows[0]
                elif step.op in (op.LESSER, op.GREATER):
                    pick = min if step.op == op.LESSER else max
                    states[number] = pick(lows), pick(highs)
        self._classified = len(steps)

    def _combines(self, number: int) -> bool:
        kind = self._graph.steps[number].op
        return number not in self._states and kind in (op.LESSER, op.GREATER, op.NEGATE)

    def _combine(self, kind: int, a: BoundSteps, b: BoundSteps | None = None) -> BoundSteps:
        if b is None:
            return BoundSteps(self._graph.negate(a.upper), self._graph.negate(a.lower))
        largest = kind == op.GREATER
        return BoundSteps(*(self._graph.extreme(*ends, largest=largest) for ends in zip(a, b)))  # noqa: B905

    def _leaf(self, ref: Ref) -> BoundSteps:
        steps = self._graph.steps
        step = steps[ref.step]
        if isinstance(step.key, Deferred):
            if self._semantics != "eager" or step.key.length < step.key.node.horizon:
                raise UnsuitedError
            return self._eager(step.key.node, range(ref.shift, ref.shift + 1), None)
        if step.op == op.SLIDE_MIN and steps[step.operands[0].step].op == op.SLIDE_MAX:
            # "Always eventually" is the negation of a window of a hold.
            return self._combine(op.NEGATE, self._leaf(self._graph.negate(ref)))
        start, slack, duration, guard = ref.shift, 0, 0, None
        if step.op in (op.SLIDE_MAX, op.UNTIL):
            if any(operand.shift for operand in step.operands):
                raise UnsuitedError
            guard = step.operands[0] if step.op == op.UNTIL else None
            ref, slack = step.operands[-1], step.width - 1
            step = steps[ref.step]
        if step.op == op.SLIDE_MIN:
            ref, duration = step.operands[0], step.width - 1
        self._classify()
        if ref.step not in self._states:
            raise UnsuitedError
        unseen = self._states[ref.step]
        return self._tracker(
            Tracker(Ref(ref.step), duration, start, start, 0, slack, unseen, None, guard)
        )

    def _eager(self, node: Node, starts: range, prefix: BoundSteps | None) -> BoundSteps:
        """The bounds of `node` when it starts as `prefix` is first met, or else at a fixed time.

        Here a lower bound is the best of what is complete so far, which the next stage relies on.
        """
        if shortest(node, "eager") > node.horizon:
            raise UnsuitedError
        if node.is_state or isinstance(node, Hold):
            node = Within(node, 0, node.horizon)
        if isinstance(node, Within) and (node.body.is_state or isinstance(node.body, Hold)):
            body = node.body
            margin = self._unroller.value(body.body if isinstance(body, Hold) else body, 0)
            guard = self._unroller.value(node.guard, 0) if node.guard else None
            self._check_unbounded(margin)
            if node.guard and prefix and node.start:
                raise UnsuitedError
            times = (starts[0], starts[-1], node.start, node.end - node.start - body.horizon)
            return self._tracker(Tracker(margin, body.horizon, *times, UNBOUNDED, prefix, guard))
        if isinstance(node, While) and starts == range(1):
            return self._while(self._eager(node.body, starts, None), node.guard)
        if isinstance(node, Within) and isinstance(node.body, Or):
            node = Or(tuple(replace(node, body=part) for part in node.body.parts))
        if isinstance(node, Or) or (isinstance(node, And) and prefix is None):
            each = [self._eager(part, starts, prefix) for part in node.parts]
            return reduce(
                partial(self._combine, op.GREATER if isinstance(node, Or) else op.LESSER), each
            )
        if isinstance(node, Concat) and prefix is None:
            prefix = self._eager(node.parts[0], starts, None)
            for part, (ends, _) in zip(node.parts[1:], splits(node, NEVER, "eager"), strict=True):
                if len(ends) != 1:  # with gaps, the weights would not rise and then fall
                    raise UnsuitedError
                later = range(starts[0] + ends[0].start + 1, starts[0] + ends[0].stop + 1)
                prefix = self._eager(part, later, prefix)
            return prefix
        raise UnsuitedError

    def _while(self, body: BoundSteps, guard: Node) -> BoundSteps:
        """The best so far of what was complete, each cut to the guard until then."""
        graph, margin = self._graph, self._unroller.value(guard, 0)
        self._check_unbounded(margin)
        kept = graph.negate(best_so_far(graph, graph.negate(margin)))
        lower = best_so_far(graph, graph.extreme(body.lower, kept, largest=False))
        hope = graph.extreme(body.upper, kept, largest=False)
        return BoundSteps(lower, graph.extreme(lower, hope, largest=True))

    def _check_unbounded(self, *margins: Ref) -> None:
        self._classify()
        if any(self._states[margin.step] != UNBOUNDED for margin in margins):
            raise UnsuitedError

    def _tracker(self, tracker: Tracker) -> BoundSteps:
        if tracker.guard:
            self._check_unbounded(tracker.margin, tracker.guard)
        operands = tracker.margin, *(tracker.prefix or ()), *filter(None, [tracker.guard])
        lower = self._graph.add(Operation(op.TRACK, operands, key=tracker))
        return BoundSteps(lower, self._graph.add(Operation(op.INPUT, (lower,), key=tracker)))
