"""The deadlines that misclassify the fewest labelled traces, by branch and bound."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from twtl._completion.completions import Completions
from twtl._completion.times import Box, Times
from twtl._completion.truths import Flags, Truths
from twtl._completion.windows import unshared, windows, with_deadlines
from twtl._errors import TwtlError
from twtl._robustness.specification import Specification, check_formula
from twtl._robustness.trace import Trace

_Deadlines: TypeAlias = tuple[int, ...]
_Bounded: TypeAlias = tuple[int, _Deadlines, _Deadlines]
"""The fewest errors that a box can have, and its two corners."""

_Formula = TypeVar("_Formula", bound=Specification)

_CELLS_A_ROUND = 100_000


@dataclass(frozen=True)
class LearnedDeadlines(Generic[_Formula]):
    """`formula` has the learned `deadlines`. The others are indices of misclassified traces."""

    formula: _Formula
    deadlines: tuple[int, ...]
    rejected_good: tuple[int, ...]
    accepted_bad: tuple[int, ...]

    @property
    def misclassified(self) -> int:
        """The number of traces on the wrong side, which no other deadlines make smaller."""
        return len(self.rejected_good) + len(self.accepted_bad)


def learn_deadlines(
    shape: _Formula,
    good: Trace | Sequence[Trace],
    bad: Trace | Sequence[Trace] = (),
    *,
    max_boxes: int = 1_000_000,
) -> LearnedDeadlines[_Formula]:
    """The deadlines with which `shape` misclassifies the fewest traces, under its own reading.

    `good` and `bad` are each a batch, or a list of traces of any lengths. With no `bad`, this fits
    the deadlines to demonstrations. Every window outside a negation is learned, and the deadline
    written in it is ignored. Of equally good answers, the one with the earliest first deadline
    wins, then the earliest second, and so on. A trace that ends with every stage met counts as
    satisfied, as it does for a monitor, even if its last window is still open.

    Raises `TwtlError` if the search passes `max_boxes` sets of deadlines.
    """
    check_formula(shape)
    if not windows(shape.plain):
        raise TwtlError(f"{shape} has no deadline to learn: no window lies outside a negation")
    goods, bads = _each_trace(shape, good, "good"), _each_trace(shape, bad, "bad")
    if not goods:
        raise TwtlError("learning deadlines needs at least one good trace")
    search = _Search(shape, goods, bads)
    deadlines = search.run(max_boxes)
    wrong = np.flatnonzero(search.misclassified(deadlines)).tolist()
    return LearnedDeadlines(
        type(shape)(
            with_deadlines(shape.tree, iter(deadlines)), shape.asked, shape.allow_infeasible
        ),
        deadlines,
        rejected_good=tuple(i for i in wrong if i < len(goods)),
        accepted_bad=tuple(i - len(goods) for i in wrong if i >= len(goods)),
    )


def _each_trace(shape: Specification, traces: Trace | Sequence[Trace], label: str) -> list[Flags]:
    """The truth of the atoms on each trace, of shape (atoms, samples)."""
    each = []
    for index, trace in enumerate(traces if isinstance(traces, Sequence | Iterator) else [traces]):
        try:
            table = shape.evaluator.inputs.table(trace)
            each += list(Truths.of(shape.evaluator, table).values.swapaxes(0, 1))
        except TwtlError as error:
            raise TwtlError(f"in {label} trace {index}, {error}") from None
    return each


class _Search:
    """Best-first search over boxes of deadlines, bounded by the traces each surely gets wrong."""

    def __init__(self, shape: Specification, goods: list[Flags], bads: list[Flags]) -> None:
        traces = goods + bads
        lengths = np.array([trace.shape[1] for trace in traces])
        self._samples = int(lengths.max())
        values = np.zeros((len(shape.atoms), len(traces), self._samples), dtype=bool)
        for row, trace in enumerate(traces):
            values[:, row, : trace.shape[1]] = trace
        truths = Truths(shape.atoms, values, lengths)
        tree = unshared(shape.plain)
        self._windows = windows(tree)
        self._completions = Completions(tree, shape.semantics, truths, self._windows)
        self._good = (np.arange(len(traces)) < len(goods))[:, None]
        self._eager = shape.semantics == "eager"
        # A window inside a window is evaluated from every start.
        nested = shape.endless or any(windows(w.body) or w.guard for w in self._windows)
        cells = len(traces) * len(self._windows) * (self._samples if nested else 1)
        self._round = int(np.clip(_CELLS_A_ROUND // cells, 1, 64))

    def run(self, max_boxes: int) -> _Deadlines:
        count = len(self._windows)
        low = self._feasible(np.zeros((1, count), dtype=np.int64))
        # No deadline need be later than the end of a body that starts as the traces end.
        high = np.zeros_like(low)
        for index, window in reversed(list(enumerate(self._windows))):
            body = self._completions.length(window.body, high[None], longest=True).item()
            high[0, index] = self._samples + window.start + body
        queue: list[_Bounded] = []
        best = (len(self._good) + 1, tuple(low[0].tolist()))
        examined = 0
        while True:
            wrong, undecided = self._count(low, high)
            for least, more, a, b in zip(
                *(x.tolist() for x in (wrong, undecided, low, high)), strict=True
            ):
                best = min(best, (least + more, tuple(a)))
                if more:
                    heapq.heappush(queue, (least, tuple(a), tuple(b)))
            examined += len(low)
            chosen: list[_Bounded] = []
            while queue and queue[0][:2] < best and len(chosen) < self._round:
                chosen.append(heapq.heappop(queue))
            if not chosen:
                return best[1]
            if examined > max_boxes:
                raise TwtlError(
                    f"the search for deadlines passed max_boxes={max_boxes:,}. The best so far, "
                    f"{best[1]}, misclassify at most {best[0]} traces, and none misclassify fewer "
                    f"than {chosen[0][0]}. Raise max_boxes, or learn fewer windows at once"
                )
            low, high = self._halves(*(np.array([box[i] for box in chosen]) for i in (1, 2)))

    def misclassified(self, deadlines: _Deadlines) -> Flags:
        point = np.array(deadlines).reshape(1, 1, -1)
        return (self._completions.whole(Box(point, point)).sure != self._good)[:, 0]  # type: ignore[no-any-return]

    def _count(self, low: Times, high: Times) -> tuple[Times, Times]:
        """For boxes of shape (boxes, windows): the traces surely wrong, and those not settled."""
        done = self._completions.whole(Box(low[None], high[None]))
        wrong = np.where(self._good, ~done.possible, done.sure)
        return wrong.sum(0), (done.possible & ~done.sure).sum(0)

    def _halves(self, low: Times, high: Times) -> tuple[Times, Times]:
        """Each box cut in two, across the deadline that matters most."""
        rows, across = np.arange(len(low)), self._influence(low, high).argmax(1)
        middle = (low[rows, across] + high[rows, across]) // 2
        lower_high, upper_low = high.copy(), low.copy()
        lower_high[rows, across], upper_low[rows, across] = middle, middle + 1
        low = self._feasible(np.concatenate([low, upper_low]))
        high = np.concatenate([lower_high, high])
        real = (low <= high).all(1)
        return low[real], high[real]

    def _influence(self, low: Times, high: Times) -> NDArray[np.float64]:
        """A score for cutting each box across each deadline, of shape (boxes, windows)."""
        boxes, count = low.shape
        score: NDArray[Any]
        if self._eager:
            # The traces that it settles to pin this deadline to its earliest.
            pinned = np.where(np.eye(count, dtype=bool), low[:, None], high[:, None])
            left = self._count(low.repeat(count, 0), pinned.reshape(-1, count))[1]
            score = (high - low) / (high.max() + 1) - left.reshape(boxes, count)
        else:
            # Each deadline decides when the later stages start, so they go in order.
            score = -np.arange(count, dtype=np.float64)
        return np.where(high > low, score, -np.inf)

    def _feasible(self, deadlines: Times) -> Times:
        """`deadlines`, each raised until its window has room for its body. Inner ones go first."""
        raised = deadlines.copy()
        for index, window in reversed(list(enumerate(self._windows))):
            least = window.start + self._completions.length(
                window.body, raised[None], longest=False
            )
            raised[:, index] = np.maximum(raised[:, index], least.ravel())
        return raised
