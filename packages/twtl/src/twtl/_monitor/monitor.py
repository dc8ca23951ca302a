"""Online monitors: bounds on the robustness and a three-valued verdict after each sample."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twtl._errors import TwtlError
from twtl._kernels import online
from twtl._kernels.one_stream import updater
from twtl._monitor.ranges import read_ranges
from twtl._monitor.streams import Streams
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.inputs import Table
from twtl._robustness.intervals import Interval, margin_bounds, robustness_bounds, with_verdicts
from twtl._robustness.trace import Array, Trace, as_numbers

_blank = object.__new__  # A constructor would take as long as the rest of an update.
_FAR = 1000  # A horizon so many times a trace's length is quicker to monitor than to fill in.


@dataclass(slots=True)
class MonitorState:
    """What is known of one stream. It unpacks as `lower, upper, verdict`.

    Attributes:
        lower, upper: Bounds on the robustness of every continuation. They only ever tighten.
        verdict: True or False once it is settled, for good. None until then.
    """

    lower: float
    upper: float
    verdict: bool | None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.lower, self.upper, self.verdict))


class BatchState(NamedTuple):
    """What is known of each stream, as arrays of the caller's own, of shape (streams,).

    Attributes:
        lower, upper: Bounds on the robustness of every continuation.
        verdict: +1 for satisfied, -1 for violated, and 0 for undecided.
    """

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    verdict: NDArray[np.int8]


class Monitor:
    """Follows one stream. Made by `Formula.monitor()`.

    A refused sample changes nothing, and samples past the horizon are ignored.
    """

    _state: MonitorState

    def __init__(self, formula: Evaluator, ranges: Mapping[str, Interval]) -> None:
        self.__setstate__(Streams(formula, 1, read_ranges(ranges, formula.inputs)))

    def __copy__(self) -> "Monitor":
        return deepcopy(self)

    def __getstate__(self) -> Streams:
        return self._streams

    def __setstate__(self, streams: Streams) -> None:
        self._streams, self._memory, self._advance = streams, streams.memory, streams.advance
        self._inputs: Any = streams.inputs[:, 0].data
        self._results: Any = streams.results[:, 0].data
        inputs = streams.formula.inputs
        self._names = tuple(enumerate(inputs.signals)) if inputs.direct else None
        self._update = updater() if streams.tracked and inputs.direct else None
        self._keys = (*inputs.signals, float, False, True)
        self._refresh(online.CHANGED)

    @property
    def state(self) -> MonitorState:
        """What is known after the samples so far."""
        return self._state

    @property
    def samples(self) -> int:
        """How many samples have been read since the start, without those ignored."""
        return int(self._streams.clock[0])

    def update(self, sample: Trace) -> MonitorState:
        """Take the next sample: a number or a Boolean for each signal, by name."""
        if type(sample) is dict and (update := self._update) is not None:
            changed = update(self._memory, sample, self._keys)
            if changed is None:
                return self._state
            state = _blank(MonitorState)
            state.lower, state.upper, state.verdict = changed
            if state.lower <= state.upper:
                self._state = state
                return state
        if self._names is None:
            return self._step(sample, repeat=False)
        try:
            for index, name in self._names:
                self._inputs[index] = self._exact(name, sample[name])
        except Exception:  # The general path takes other types, and explains what is wrong.
            return self._step(sample, repeat=False)
        return self._refresh(self._advance(self._memory))

    def finish(self, sample: Trace) -> MonitorState:
        """Take `sample` again and again until the verdict settles, as for a system at rest.

        If `always f` survives that, its verdict stays None.
        """
        return self._step(sample, repeat=True)

    def reset(self) -> MonitorState:
        """Start the task again."""
        self._streams.reset(None)
        return self._refresh(online.CHANGED)

    def _exact(self, name: str, value: Any) -> float:
        if isinstance(value, float) or type(value) is int:
            return float(value)
        if isinstance(value, bool | np.bool_) and name not in self._streams.formula.inputs.numeric:
            return 1.0 if value else -1.0
        raise TypeError

    def _step(self, sample: Trace, *, repeat: bool) -> MonitorState:
        (self._streams.finish if repeat else self._streams.take)(sample, (), None)
        return self._refresh(online.CHANGED)

    def _refresh(self, status: int) -> MonitorState:
        if status >= online.FAILED:
            raise self._streams.failure(batched=False)
        lower, upper, verdict = self._results.tolist()
        self._state = MonitorState(lower, upper, verdict > 0 if verdict else None)
        return self._state


class BatchMonitor:
    """Follows many streams, each on its own clock. Made by `Formula.monitor(streams=n)`.

    A refused sample changes nothing, and a stream ignores samples past its horizon.
    """

    def __init__(self, formula: Evaluator, streams: int, ranges: Mapping[str, Interval]) -> None:
        if isinstance(streams, bool) or not isinstance(streams, int | np.integer) or streams < 1:
            raise TwtlError(f"streams is a whole number, 1 or more, not {streams!r}")
        self._streams = Streams(formula, int(streams), read_ranges(ranges, formula.inputs))

    def __copy__(self) -> "BatchMonitor":
        return deepcopy(self)

    @property
    def state(self) -> BatchState:
        """What is known after the samples so far."""
        return _batch_state(self._streams.results)

    @property
    def samples(self) -> NDArray[np.int64]:
        """How many samples each stream has read since its start."""
        return np.array(self._streams.clock)

    @property
    def margins(self) -> NDArray[np.float64]:
        """The margins of the last sample given, (len(predicates), streams), already computed."""
        return self._streams.margins()

    @property
    def truths(self) -> NDArray[np.bool_]:
        """Where each predicate held at the last sample given, (len(predicates), streams)."""
        return self._streams.truths()

    def update(self, sample: Trace, where: ArrayLike | None = None) -> BatchState:
        """Take the next sample: an array of shape (streams,) for each signal, by name.

        Args:
            sample: The signals.
            where: Booleans that say which streams advance. The others' values are not read.
        """
        streams = self._streams
        streams.take(sample, (streams.count,), None if where is None else self._mask(where))
        return _batch_state(streams.results)

    def finish(self, sample: Trace, where: ArrayLike | None = None) -> BatchState:
        """As `update`, but each stream takes its sample until its verdict settles."""
        self._streams.finish(sample, (self._streams.count,), self._mask(where))
        return self.state

    def reset(self, mask: ArrayLike | None = None, *, keep_past: bool = False) -> BatchState:
        """Start the task again in the streams where `mask` is true, or in all.

        With `keep_past` the streams themselves go on, so `prev` still reads their last samples.
        """
        self._streams.reset(self._mask(mask), keep_past=keep_past)
        return self.state

    def _mask(self, mask: ArrayLike | None) -> Array | None:
        if mask is None:
            return None
        array, count = np.asarray(mask), self._streams.count
        # Whole numbers could be flags or indices, so they are neither.
        if array.dtype.kind != "b" or array.shape != (count,):
            raise TwtlError(
                f"a mask is {count} Booleans, one a stream, "
                f"not {array.dtype} of shape {array.shape}"
            )
        return array


def results_after(formula: Evaluator, table: Table, *, gaps: bool = False) -> Array:
    """What a monitor of a formula that ends would say: bounds and verdicts, (3, rows)."""
    rows, seen, samples = table.rows, table.samples, formula.tree.horizon + 1
    if seen >= samples and not gaps:
        robustness = formula.robustness(table)
        signs = np.sign(robustness if robustness.all() else formula.robustness(table, tie=1.0))
        return np.array([robustness, robustness, signs], float).reshape(3, rows)
    far = rows and samples > _FAR * (seen + 10) and not gaps
    if far and (streams := Streams(formula, rows, {})).tracked:
        for time in range(seen):
            for index, key in enumerate(formula.inputs.keys):
                streams.inputs[index] = as_numbers(table.columns[key][:, time], table.dtype)
            if streams.step(None, single=table.dtype == np.float32) >= online.FAILED:
                raise streams.failure(batched=bool(table.batch))
        return streams.results
    margins = margin_bounds(formula, table, samples, gaps=gaps)
    return with_verdicts(robustness_bounds(formula, margins)[..., 0])


def as_state(results: Array, *, batched: bool) -> Any:
    """`results`, (3, rows), as a `BatchState` or as the `MonitorState` of the one row."""
    if batched:
        return _batch_state(results)
    lower, upper, verdict = results[:, 0].tolist()
    return MonitorState(lower, upper, verdict > 0 if verdict else None)


def _batch_state(results: Array) -> BatchState:
    return BatchState(results[0].copy(), results[1].copy(), results[2].astype(np.int8))
