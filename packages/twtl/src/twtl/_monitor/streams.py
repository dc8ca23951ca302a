"""The state of a monitor's streams, and how a sample moves it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from twtl._errors import TwtlError
from twtl._kernels import online
from twtl._kernels import pointwise as op
from twtl._limits import MAX_WORKSPACE
from twtl._monitor.ranges import unseen_margin
from twtl._monitor.trackers import (
    UNBOUNDED,
    BoundSteps,
    Interval,
    Tracker,
    TrackerBuilder,
    UnsuitedError,
)
from twtl._robustness.evaluator import Evaluator, undefined
from twtl._robustness.graph import Graph, Ref
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.trace import Array
from twtl._syntax.tree import Atom


class Streams:
    """One block of memory, laid out as `_kernels.online` reads it.

    A formula that is not made of trackers keeps its margins instead, and is evaluated again at each
    sample. Then the block only turns signals into margins, and keeps the clocks.

    Attributes:
        header: The integers that say what the next `advance` is to do.
        inputs: Where the next sample goes, (signals, streams).
        clock, wanted: (streams,) integers.
        results: The lower bounds, upper bounds and verdicts, (3, streams).
    """

    def __init__(self, formula: Evaluator, count: int, ranges: Mapping[str, Interval]) -> None:
        self.formula, self.count, self._ranges = formula, count, ranges
        self._unseen = {atom: unseen_margin(atom, ranges) for atom in formula.atoms}
        graph = Graph()
        for name in formula.signals:
            graph.input(name)
        margins = [graph.margin(atom, online.TIE) for atom in formula.atoms]
        self._history: Array | None = None
        try:
            root = TrackerBuilder(graph, formula.semantics, self._unseen).bounds(formula.tree)
        except UnsuitedError:
            root = BoundSteps(graph.constant(-math.inf), graph.constant(math.inf))
            shape = (len(margins), count, 2, formula.tree.horizon + 1)
            affordable(max(len(margins), 1) * math.prod(shape[1:]))
            self._history = np.empty(shape)
        self._blamed: dict[int, Atom | str] = {}
        self._single = False
        self._lay_out(graph, root, margins)
        self._view()
        self.reset(None)

    def __getstate__(self) -> dict[str, Any]:
        views = ("header", "clock", "wanted", "results", "inputs", "_registers", "advance")
        return {name: value for name, value in vars(self).items() if name not in views}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.memory: Array = state["memory"].copy()
        self._view()

    @property
    def tracked(self) -> bool:
        return self._history is None

    def margins(self) -> Array:
        """The margins of the last sample, (atoms, streams)."""
        return self._registers.take(self._plain_rows, axis=0)

    def truths(self) -> Array:
        """Where each atom held at the last sample, (atoms, streams)."""
        return self._registers.take(self._margin_rows, axis=0) > 0

    def _lay_out(self, graph: Graph, root: BoundSteps, kept: Sequence[Ref]) -> None:
        signals = map(Ref, range(len(self.formula.signals)))
        registers = _registers(graph, [*signals, *map(Ref, graph.checked), *root, *kept])
        self._margin_rows = np.array([registers[ref.step] for ref in kept], np.intp)
        untied = [graph.steps[ref.step].operands[0] for ref in kept]
        self._plain_rows = np.array([registers[ref.step] for ref in untied], np.intp)

        place = online.HEADER + online.STREAM_ROWS * self.count
        header = {online.STREAMS: self.count, online.HORIZON: self.formula.tree.horizon}
        header[online.ROOT_LOWER], header[online.ROOT_UPPER] = (registers[r.step] for r in root)
        header[online.REGISTERS], header[online.SIGNALS] = place, len(self.formula.signals)
        place += len(registers) * self.count
        trackers: dict[int, tuple[list[int], Interval]] = {}
        code: list[tuple[float, ...]] = []
        logical: set[int] = set()  # the steps past the arithmetic, which float32 does not round
        for number, register in registers.items():
            step = graph.steps[number]
            a, b, c = ([registers[ref.step] for ref in step.operands] + [register] * 3)[:3]
            if step.op == op.TIE or any(ref.step in logical for ref in step.operands):
                logical.add(number)
            rounds = number not in logical
            if step.op == op.TRACK:
                assert isinstance(step.key, Tracker)
                header.setdefault(online.FIRST_TRACKER, len(code))
                code.append(_instruction(op.TRACK, register, a, b, place))
                fields = _tracker_fields(step.key, c, place + online.TRACKER_FIELDS, self.count)
                trackers[place] = fields, step.key.unseen
                rows = online.STATE_ROWS + 2 * fields[online.BLOCK] + fields[online.RING]
                place += online.TRACKER_FIELDS + rows * fields[online.PITCH]
                logical.add(number)
            elif step.op != op.INPUT:
                code.append(_instruction(step.op, register, a, b, rounds, step.k, step.offset))
            if number in graph.checked or step.key in self._ranges:
                ranged = isinstance(step.key, str) and step.key in self._ranges
                self._blamed[len(code)] = str(step.key) if ranged else graph.checked[number]
                ends = self._ranges[str(step.key)] if ranged else UNBOUNDED
                code.append(_instruction(op.CHECK, register, register, register, rounds, *ends))
        header[online.CODE], header[online.LENGTH] = place, len(code)

        self.memory = np.zeros(affordable(place + len(code) * op.COLUMNS))
        self.memory[place:] = np.ravel(code)
        integers = self.memory.view(np.int64)
        integers[list(header)] = list(header.values())
        for start, (fields, unseen) in trackers.items():
            integers[start : start + len(fields)] = fields
            self.memory[start + online.UNSEEN_LOWER : start + online.TRACKER_FIELDS] = unseen

    def _view(self) -> None:
        count = self.count
        self.header = self.memory[: online.HEADER].view(np.int64).data
        first = self.header[online.REGISTERS]
        rows = self.memory[online.HEADER : first].reshape(online.STREAM_ROWS, count)
        self.clock, self.wanted = rows[: online.LOWER].view(np.int64)
        self.results = rows[online.LOWER :]
        size = max([len(self.formula.signals), *(row + 1 for row in self._margin_rows)])
        self._registers: Array = self.memory[first : first + size * count].reshape(size, count)
        self.inputs = self._registers[: len(self.formula.signals)]
        self.advance: Callable[[Array], int] = self._evaluate_again
        if self.tracked:
            self.advance = online.direct_advance()

    def reset(self, mask: Array | None) -> None:
        """Start the streams of `mask` again, or all."""
        self.clock[... if mask is None else mask] = -1
        self.step(mask, single=self._single)  # which leaves the last sample's margins as they are

    def step(self, mask: Array | None, *, single: bool = False, repeat: bool = False) -> int:
        """Advance the streams of `mask`, or all, by the sample in `inputs`."""
        header, self._single = self.header, single
        if mask is not None:
            self.wanted[:] = mask
        header[online.MASKED] = mask is not None
        header[online.SINGLE], header[online.REPEAT] = single, repeat
        try:
            return self.advance(self.memory)
        finally:
            header[online.MASKED] = header[online.SINGLE] = header[online.REPEAT] = 0

    def failure(self, *, batched: bool) -> TwtlError:
        """Why the last sample was refused."""
        counter, stream = divmod(self.header[online.CULPRIT], self.count)
        place = f"index {self.clock[stream]}" + (f" of stream {stream}" if batched else "")
        sample = dict(zip(self.formula.signals, self.inputs[:, stream].tolist(), strict=True))
        missing = next((name for name, value in sample.items() if math.isnan(value)), None)
        blamed = self._blamed[counter]
        if missing is not None or not isinstance(blamed, str):
            return undefined(blamed if missing is None else missing, place)
        return TwtlError(
            f"signal {blamed!r} is {sample[blamed]} at {place}, "
            f"outside its stated range {self._ranges[blamed]}"
        )

    def _evaluate_again(self, memory: Array) -> int:
        assert self._history is not None
        repeat, self.header[online.REPEAT] = self.header[online.REPEAT], 0
        unseen = np.array(list(self._unseen.values())).reshape(-1, 1, 2, 1)
        while online.advance(memory) < online.FAILED:
            moved = np.flatnonzero(self.wanted)
            times = self.clock[moved] - 1
            self._history[:, moved[times < 0]] = unseen
            streams, times = moved[times >= 0], times[times >= 0]
            margins = self._registers[self._margin_rows][:, streams]
            self._history[:, streams, 0, times] = self._history[:, streams, 1, times] = margins
            if len(moved):
                everyone = len(moved) == self.count
                history = self._history if everyone else self._history[:, moved]
                self.results[:, moved] = interval_results(self.formula, history)
            self.wanted[self.results[2] != 0] = 0
            if not (repeat and self.wanted.any()):
                return online.CHANGED
            self.header[online.MASKED] = 1
        return online.FAILED


def interval_results(formula: Evaluator, margins: Array) -> Array:
    """Lower bounds, upper bounds and verdicts, (3, rows), from bounds on margins without zeros.

    `margins` is (atoms, rows, 2, horizon + 1): the lower bounds, then the upper bounds.
    """
    atoms, rows, _, samples = margins.shape
    pairs = margins.reshape(atoms, 2 * rows, samples)
    profiles = ManyLengths(pairs, formula.atoms, formula.semantics, paired=True)
    bounds = profiles.signal(formula.tree, samples - 1, 0, 1).reshape(rows, 2).T
    verdicts = (bounds[0] > 0).astype(float) - (bounds[1] < 0)
    return np.vstack([np.where(abs(bounds) == online.TIE, 0.0, bounds), verdicts])


def affordable(values: int) -> int:
    """`values`, if a monitor may keep so many."""
    if 8 * values > MAX_WORKSPACE:
        raise TwtlError(
            f"monitoring this formula would take {8 * values / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_WORKSPACE / 2**30:g} GiB. Use fewer streams, or shorter holds and windows"
        )
    return values


def _registers(graph: Graph, roots: Sequence[Ref]) -> dict[int, int]:
    """A register of its own for each step that `roots` need, in the order of the steps."""
    needed = {ref.step for ref in roots}
    for number, step in reversed(list(enumerate(graph.steps))):
        if number in needed:
            needed.update(ref.step for ref in step.operands)
            if step.op == op.TRACK:  # which writes its upper bound to the next register
                needed.add(number + 1)
    return {number: register for register, number in enumerate(sorted(needed))}


def _instruction(
    kind: int, out: int, a: int, b: int, width: int, k: float = 0.0, offset: float = 0.0
) -> tuple[float, ...]:
    return kind, out, 0, 0, a, 0, 0, b, 0, 0, width, k, offset


def _tracker_fields(tracker: Tracker, prefix_upper: int, state: int, streams: int) -> list[int]:
    starts = tracker.latest - tracker.earliest + 1
    block = min(tracker.duration + 1, starts + tracker.slack)
    ring = min(tracker.wait + tracker.slack + 2, starts) if tracker.prefix else 0
    # An odd number of cache lines, so that the rows do not evict each other.
    pitch = streams if streams < 64 else ((streams + 7) // 8 | 1) * 8
    times = [tracker.duration, tracker.earliest, tracker.latest, tracker.wait, tracker.slack]
    return [*times, prefix_upper, state, pitch, block, ring]
