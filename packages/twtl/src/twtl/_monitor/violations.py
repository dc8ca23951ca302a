"""The worst violation of `always f` so far, as instructions that look back over the stream.

A violation is a set of samples, so it is certain once the last of them has come. The graph of `f`
looks forward from a start. Here it is turned round: a *weight* is a stream that says how far the
start of some samples ago is on its way to a violation, and each operator passes it on.
"""

import math
from collections.abc import Collection, Iterator
from functools import partial, reduce
from typing import NamedTuple

from twtl._kernels import pointwise as op
from twtl._robustness.graph import Graph, Operation, Ref

_OPPOSITE = {op.LESSER: op.GREATER, op.SLIDE_MIN: op.SLIDE_MAX}
_OPPOSITE |= {value: key for key, value in _OPPOSITE.items()}


class UnsuitedError(Exception):
    """The formula has a part that no instructions of constant cost can follow."""


class _Part(NamedTuple):
    """A value of the graph, or its negative."""

    ref: Ref
    negated: bool


class _Late(NamedTuple):
    """A stream whose value is about the start `lag` samples earlier."""

    stream: Ref
    lag: int


def best_so_far(graph: Graph, stream: Ref) -> Ref:
    """The running maximum of `stream`."""
    return graph.add(Operation(op.SINCE, (graph.constant(math.inf), stream)))


class Violations:
    """Adds to `graph`, in which the steps `states` read one sample."""

    def __init__(self, graph: Graph, states: Collection[int]) -> None:
        self._graph, self._states = graph, states
        self._least = partial(graph.extreme, largest=False)
        self._greatest = partial(graph.extreme, largest=True)

    def worst(self, root: Ref) -> Ref:
        """The greatest lower bound of `-root`, over the starts so far. Raises `UnsuitedError`."""
        if self._graph.steps[root.step].op == op.FILL:
            root = Ref(root.step)
        every_start = _Late(self._graph.constant(math.inf), 0)
        return best_so_far(self._graph, self._found(self._part(root, True), every_start))

    def _found(self, part: _Part, weight: _Late) -> Ref:
        """A stream whose running maximum is the best min(weight, `part`) that is certain."""
        if (whole := self._at_once(part)) is not None:
            return self._both(weight, whole).stream
        kind, width, below = self._open(part)
        if kind == op.GREATER:
            return reduce(self._greatest, [self._found(one, weight) for one in below])
        if kind == op.LESSER:
            each = {one: self._at_once(one) for one in self._conjuncts(part)}
            if len(rest := [one for one, late in each.items() if late is None]) > 1:
                raise UnsuitedError
            known = sorted(filter(None, each.values()), key=lambda late: late.lag)
            return self._found(rest[0], reduce(self._both, known, weight))
        start = part.ref.shift
        weight = self._delayed(weight, start)
        if kind == op.SLIDE_MAX:
            return self._found(
                below[0], _Late(self._past(weight.stream, width, op.PAST_MAX), start)
            )
        if kind == op.SLIDE_MIN:
            return self._never_held(below[0], weight, width)
        if kind != op.UNTIL:
            raise UnsuitedError
        guard, goal = below
        if not part.negated:
            kept = self._since(weight.stream, self._state(guard, start), width)
            return self._found(goal, _Late(kept, start))
        # Until fails if time runs out, or if the guard breaks while the goal has not been met.
        unmet, broken = self._state(goal, start), self._state(guard, start)
        late = _Late(self._past(unmet, width, op.PAST_MIN), start + width - 1)
        early = self._least(
            self._since(weight.stream, unmet, width - 1), self._least(unmet, broken)
        )
        return self._greatest(self._both(weight, late).stream, early)

    def _never_held(self, breaks: _Part, weight: _Late, attempts: int) -> Ref:
        """Each attempt at a hold fails: all that have ended, and by a break now, the others."""
        kind, width, below = self._open(breaks)
        if kind != op.SLIDE_MAX:
            raise UnsuitedError
        broken, duration = self._state(below[0], weight.lag), width - 1
        failed = self._past(broken, width, op.PAST_MAX)
        wait = max(attempts - 1 - duration, 0)  # from the first attempt's end to the last's start
        ended = self._since(self._delay(weight.stream, duration), failed, attempts - wait)
        best = self._least(self._delay(ended, wait), self._past(failed, wait + 1, op.PAST_MIN))
        if (overlap := duration - attempts + 1) > 0:  # the last attempt starts before any ends
            starts = self._past(self._delay(weight.stream, attempts - 1), overlap, op.PAST_MAX)
            best = self._greatest(best, starts)
        return self._least(best, broken)

    def _at_once(self, part: _Part) -> _Late | None:
        """`part` as a stream, if nothing is certain of it before its last sample."""
        step, shift = part.ref
        if step in self._states:
            return _Late(self._graph.negate(Ref(step)) if part.negated else Ref(step), shift)
        kind, width, below = self._open(part)
        if kind not in (op.LESSER, op.SLIDE_MIN):
            return None
        each = [self._at_once(one) for one in below]
        if len(known := sorted(filter(None, each), key=lambda late: late.lag)) < len(each):
            return None
        stream, lag = reduce(self._both, known)
        return _Late(self._past(stream, width, op.PAST_MIN), lag + width - 1)

    def _part(self, ref: Ref, negated: bool) -> _Part:
        if (step := self._graph.steps[ref.step]).op == op.NEGATE:
            return _Part(step.operands[0].later(ref.shift), not negated)
        return _Part(ref, negated)

    def _open(self, part: _Part) -> tuple[int, int, list[_Part]]:
        """The operation of `part`, its width and its operands, with the negation moved inside."""
        step = self._graph.steps[part.ref.step]
        below = [self._part(ref.later(part.ref.shift), part.negated) for ref in step.operands]
        return _OPPOSITE.get(step.op, step.op) if part.negated else step.op, step.width, below

    def _conjuncts(self, part: _Part) -> Iterator[_Part]:
        kind, _, below = self._open(part)
        if kind == op.LESSER and part.ref.step not in self._states:
            for one in below:
                yield from self._conjuncts(one)
        else:
            yield part

    def _state(self, part: _Part, start: int) -> Ref:
        if part.ref.step not in self._states or part.ref.shift != start:
            raise UnsuitedError
        return self._graph.negate(Ref(part.ref.step)) if part.negated else Ref(part.ref.step)

    def _both(self, first: _Late, second: _Late) -> _Late:
        return _Late(
            self._least(self._delayed(first, second.lag).stream, second.stream), second.lag
        )

    def _delayed(self, late: _Late, lag: int) -> _Late:
        if lag < late.lag:
            raise UnsuitedError
        return _Late(self._delay(late.stream, lag - late.lag), lag)

    def _delay(self, stream: Ref, samples: int) -> Ref:
        return self._graph.add(Operation(op.DELAY, (stream,), samples)) if samples else stream

    def _past(self, stream: Ref, width: int, kind: int) -> Ref:
        return self._graph.add(Operation(kind, (stream,), width)) if width > 1 else stream

    def _since(self, weights: Ref, guard: Ref, width: int) -> Ref:
        """The best of the last `width` weights, each cut to `guard` from then until before now."""
        unbounded = self._graph.add(Operation(op.SINCE, (guard, weights)))
        return self._least(unbounded, self._past(weights, width, op.PAST_MAX))
