"""The state of a monitor's streams, and how a sample moves it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from twtl._errors import TwtlError
from twtl._kernels import online
from twtl._kernels import pointwise as op
from twtl._monitor.ranges import range_of, unseen_margin
from twtl._monitor.replay import Replay
from twtl._monitor.trackers import BoundSteps, Tracker, TrackerBuilder
from twtl._monitor.violations import UnsuitedError
from twtl._robustness.evaluator import Evaluator, undefined
from twtl._robustness.graph import Graph, Ref
from twtl._robustness.inputs import Input, Recent, input_name
from twtl._robustness.intervals import UNBOUNDED, Interval, affordable
from twtl._robustness.trace import (
    Array,
    Trace,
    as_numbers,
    boolean_in_arithmetic,
    precision,
    read_signal,
)
from twtl._syntax.lengths import NEVER
from twtl._syntax.tree import Atom, Comparison, Proposition

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Streams:
    """One block of memory, laid out as `_kernels.online` reads it.

    A part that the block's instructions cannot follow is a `Replay`. For that the block only turns
    signals into margins, and keeps the clocks.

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
        for key in formula.inputs.keys:
            graph.input(key)
        margins = [graph.margin(atom, online.TIE) for atom in formula.atoms]
        builder = TrackerBuilder(graph, formula.semantics, self._unseen)
        root = BoundSteps(graph.constant(math.inf), graph.constant(math.inf))
        once, rules = formula.conjuncts
        self._replays: list[Replay] = []
        for part in filter(None, [once, *rules]):
            try:
                bounds = builder.bounds(part.tree) if part is once else builder.endless(part.tree)
                root = builder.both(root, bounds)
            except UnsuitedError:
                self._replays.append(Replay(part, count, self._unseen, endless=part is not once))
        self._blamed: dict[int, Atom | Input] = {}
        self._single = False
        self._lay_out(graph, root, margins)
        self._recent, self._fresh = Recent(formula.inputs), np.ones(count, bool)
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
        return not self._replays

    def margins(self) -> Array:
        """The margins of the last sample, (atoms, streams)."""
        return self._registers.take(self._plain_rows, axis=0)

    def truths(self) -> Array:
        """Where each atom held at the last sample, (atoms, streams)."""
        return self._registers.take(self._margin_rows, axis=0) > 0

    def _lay_out(self, graph: Graph, root: BoundSteps, kept: Sequence[Ref]) -> None:
        keys = self.formula.inputs.keys
        signals = map(Ref, range(len(keys)))
        registers = _registers(graph, [*signals, *map(Ref, graph.checked), *root, *kept])
        self._margin_rows = np.array([registers[ref.step] for ref in kept], np.intp)
        untied = [graph.steps[ref.step].operands[0] for ref in kept]
        self._plain_rows = np.array([registers[ref.step] for ref in untied], np.intp)

        place = online.HEADER + online.STREAM_ROWS * self.count
        last = NEVER if self.formula.tree.is_endless else self.formula.tree.horizon
        flags = sum(
            (key not in self.formula.inputs.numeric) << i for i, key in enumerate(keys[:63])
        )
        header = {online.STREAMS: self.count, online.HORIZON: last, online.FLAGS: flags}
        header[online.ROOT_LOWER], header[online.ROOT_UPPER] = (registers[r.step] for r in root)
        header[online.REGISTERS], header[online.SIGNALS] = place, len(keys)
        place += len(registers) * self.count
        trackers: dict[int, tuple[list[int], Interval]] = {}
        code: list[tuple[float, ...]] = []
        # An odd number of cache lines, so that the rows of a state do not evict each other.
        pitch = self.count if self.count < 64 else ((self.count + 7) // 8 | 1) * 8
        logical: set[int] = set()  # the steps past the arithmetic, which float32 does not round
        for number, register in registers.items():
            step = graph.steps[number]
            a, b, c = ([registers[ref.step] for ref in step.operands] + [register] * 3)[:3]
            if (
                step.op == op.TIE
                or step.op >= op.TRACK
                or any(ref.step in logical for ref in step.operands)
            ):
                logical.add(number)
            rounds = number not in logical
            if step.op >= op.TRACK:
                header.setdefault(online.FIRST_MEMORY, len(code))
            if step.op > op.TRACK:
                code.append(_instruction(step.op, register, a, b, place, step.width, pitch))
                place += (step.width + 1) * pitch
            elif step.op == op.TRACK:
                assert isinstance(step.key, Tracker)
                guard = registers[step.key.guard.step] if step.key.guard else -1
                code.append(_instruction(op.TRACK, register, a, b, place))
                fields = _tracker_fields(step.key, c, place + online.TRACKER_FIELDS, pitch, guard)
                trackers[place] = fields, step.key.unseen
                rows = online.STATE_ROWS + 2 * fields[online.BLOCK] + fields[online.RING]
                place += online.TRACKER_FIELDS + rows * fields[online.PITCH]
            elif step.op != op.INPUT:
                code.append(_instruction(step.op, register, a, b, rounds, step.k, step.offset))
            ends = range_of(step.key, self._ranges) if step.op == op.INPUT else None
            if ends or number in graph.checked:
                self._blamed[len(code)] = cast(Input, step.key) if ends else graph.checked[number]
                check = register, register, register, rounds, *(ends or UNBOUNDED)
                code.append(_instruction(op.CHECK, *check))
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
        keys = self.formula.inputs.keys
        size = max([len(keys), *(row + 1 for row in self._margin_rows)])
        self._registers: Array = self.memory[first : first + size * count].reshape(size, count)
        self.inputs = self._registers[: len(keys)]
        self.advance: Callable[[Array], int] = self._evaluate_again
        if self.tracked:
            self.advance = online.direct_advance()

    def reset(self, mask: Array | None, *, keep_past: bool = False) -> None:
        """Start the streams of `mask` again, or all. With `keep_past`, `prev` still sees back."""
        if self.formula.inputs.lag and not keep_past:
            self._fresh[... if mask is None else mask] = True
        self.clock[... if mask is None else mask] = -1
        self.step(mask, single=self._single)  # which leaves the last sample's margins as they are

    def finish(self, sample: Trace, shape: tuple[int, ...], mask: Array | None) -> None:
        """`take` a sample until each stream's verdict is settled or can no longer change."""
        tree, lag = self.formula.tree, self.formula.inputs.lag
        if self.tracked and not tree.is_endless and not lag:
            self.take(sample, shape, mask, repeat=True)
            return
        for _ in range(tree.horizon + lag + 1):
            self.take(sample, shape, mask)
            if not (mask := (self.wanted != 0) & (self.results[2] == 0)).any():
                break

    def take(
        self, sample: Trace, shape: tuple[int, ...], mask: Array | None, repeat: bool = False
    ) -> None:
        """Advance the streams of `mask`, or all, by a sample whose signals have `shape`."""
        inputs = self.formula.inputs
        if inputs.direct:
            columns = [read_signal(sample, name) for name in inputs.signals]
        else:
            given, found = inputs.read(sample)
            _check_shape(inputs.signals[0], found, shape)
            fresh = self._fresh.reshape(shape)
            columns = self._recent.derive(given, fresh)
        for index, values in enumerate(columns):
            if values.shape != shape:
                _check_shape(inputs.signals[index], values.shape, shape)
            if values.dtype.kind == "b":
                if inputs.keys[index] in inputs.numeric:
                    raise boolean_in_arithmetic(input_name(inputs.keys[index]))
                values = as_numbers(values, _DOUBLE)
            self.inputs[index] = values
        if self.step(mask, single=precision(columns) == _SINGLE, repeat=repeat) >= online.FAILED:
            raise self.failure(batched=bool(shape))
        if inputs.lag:
            read = np.ones(self.count, bool) if mask is None else mask
            self._recent.keep(given, fresh, read.reshape(shape))
            self._fresh &= ~read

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
        names = map(input_name, self.formula.inputs.keys)
        sample = dict(zip(names, self.inputs[:, stream].tolist(), strict=True))
        missing = next((name for name, value in sample.items() if math.isnan(value)), None)
        blamed = self._blamed[counter]
        if missing is not None:
            return undefined(missing, place)
        if isinstance(blamed, Proposition | Comparison):
            return undefined(blamed, place)
        return TwtlError(
            f"signal {input_name(blamed)!r} is {sample[input_name(blamed)]} at {place}, "
            f"outside its stated range {range_of(blamed, self._ranges)}"
        )

    def _evaluate_again(self, memory: Array) -> int:
        if online.advance(memory) >= online.FAILED:
            return online.FAILED
        moved, margins = np.flatnonzero(self.wanted), self._registers[self._margin_rows]
        streams = slice(None) if len(moved) == self.count else moved
        for replay in self._replays if len(moved) else ():
            results = replay.advance(moved, self.clock[streams] - 1, margins)
            self.results[:, streams] = np.minimum(self.results[:, streams], results)
        return online.CHANGED


def _check_shape(name: str, found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if found != shape:
        wanted = f"an array of shape {shape}" if shape else "one value"
        raise TwtlError(
            f"signal {name!r} has shape {found}, but this monitor takes {wanted}. "
            "For n streams at once, use monitor(streams=n)"
        )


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


def _tracker_fields(
    tracker: Tracker, prefix_upper: int, state: int, pitch: int, guard: int
) -> list[int]:
    starts = tracker.latest - tracker.earliest + 1
    block = min(tracker.duration + 1, starts + tracker.slack)
    ring = min(tracker.wait + tracker.slack + 2, starts) if tracker.prefix else 0
    times = [tracker.duration, tracker.earliest, tracker.latest, tracker.wait, tracker.slack]
    return [*times, prefix_upper, state, pitch, block, ring, guard]
