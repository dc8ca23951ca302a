"""One step of an online monitor, on one block of memory that holds its program and its state.

A *task* is a window of a hold. It keeps the attempts at the hold that could still be the best, in
a queue: an attempt is dropped once an earlier one, which ends sooner, is at least as good. So each
sample enters and leaves the queue once, and costs the same whatever the horizon.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray

from twtl._kernels.native import Pointer, at, brief, first, greater, inner, integers, lesser
from twtl._kernels.pointwise import (
    CHECK,
    COLUMNS,
    OP,
    OUT,
    SPAN,
    TASK,
    WIDTH,
    A,
    B,
    K,
    L,
    pointwise,
)

TIE = 2.3e-308
"""What a margin of zero counts as, so that a bound's sign is a verdict. It is shown as zero."""

# The header's fields, which are integers. The last three say what the next call is to do.
STREAMS, HORIZON, CODE, LENGTH, FIRST_TASK, REGISTERS, ROOT_LOWER, ROOT_UPPER = range(8)
CULPRIT, SINGLE, MASKED, REPEAT = range(8, 12)
HEADER = 16

# The rows of one value a stream that follow the header. The first two are integers.
CLOCK, WANTED, LOWER, UPPER, VERDICT = range(5)
STREAM_ROWS = 5

# A task's fields, which are integers but for the last two. Its instruction's WIDTH is their place.
DURATION = 0  # of the hold
EARLIEST, LATEST = 1, 2  # the times at which the task may start
WAIT, SLACK = 3, 4  # the hold begins between WAIT and WAIT + SLACK steps after the task starts
PREFIX_UPPER = 5  # for a stage of an eager sequence, the register of its prefix's upper bound
STATE, PITCH, QUEUE, RING = 6, 7, 8, 9  # the place of its states, and their sizes
UNSEEN_LOWER, UNSEEN_UPPER = 10, 11  # bounds on the margin at a future sample
TASK_FIELDS = 12

# One stream's state in a task. The queue of (value, start) follows, then the ring of weights.
BEST, HEAD, SIZE, PREFIX_BEFORE, PEAK, PEAK_WEIGHT = range(6)
STATE_FIELDS = 6

UNCHANGED, CHANGED, FAILED = range(3)


@inner
def _attempt(
    state: Pointer, capacity: int, duration: int, now: int, margin: float, weight: float
) -> float:
    """Add a sample to the attempts, and begin one of `weight`. Returns the best unfinished one."""
    counts, queue = integers(state), at(state, STATE_FIELDS)
    if margin <= state[BEST]:
        counts[HEAD] = counts[SIZE] = 0
        return -np.inf
    head, size = counts[HEAD], counts[SIZE]
    back = head + size - 1
    back -= capacity if back >= capacity else 0
    value, begun, beaten = lesser(margin, weight), now, state[BEST]
    while size:
        if queue[2 * back] < margin:
            beaten = queue[2 * back]
            break
        value, begun = margin, integers(queue)[2 * back + 1]
        size, back = size - 1, (back if back else capacity) - 1
    if value > beaten:
        size, back = size + 1, back + 1 if back + 1 < capacity else 0
        queue[2 * back], integers(queue)[2 * back + 1] = value, begun
    if size and integers(queue)[2 * head + 1] + duration == now:
        state[BEST] = queue[2 * head]
        size, head = size - 1, head + 1 if head + 1 < capacity else 0
    counts[HEAD], counts[SIZE] = head, size
    return queue[2 * back] if size else -np.inf


@inner
def _best_weight(task: Pointer, state: Pointer, since: int, until: int) -> float:
    """The greatest weight of the starts from `since` to `until`. Weights rise, then fall."""
    since, until = max(since, task[EARLIEST]), min(until, task[LATEST])
    if since > until:
        return -np.inf
    nearest = min(max(integers(state)[PEAK], since), until)
    return state[STATE_FIELDS + 2 * task[QUEUE] + nearest % task[RING]]  # type: ignore[no-any-return]


@inner
def _advance_task(memory: Pointer, step: Pointer, begin: int, end: int) -> None:
    """Advance a task in some streams, and write its bounds to two registers."""
    header, reals = integers(memory), at(memory, int(step[WIDTH]))
    task, streams = integers(reals), header[STREAMS]
    registers = at(memory, header[REGISTERS])
    margins, lower = at(registers, int(step[A]) * streams), at(registers, int(step[OUT]) * streams)
    upper = at(lower, streams)
    prefix_lower = at(registers, int(step[B]) * streams)
    prefix_upper = at(registers, task[PREFIX_UPPER] * streams)
    clock, wanted = at(header, HEADER + CLOCK * streams), at(header, HEADER + WANTED * streams)
    duration, capacity, ring = task[DURATION], task[QUEUE], task[RING]
    wait, longest_wait = task[WAIT], task[WAIT] + task[SLACK]
    opens, closes = task[EARLIEST] + wait, task[LATEST] + longest_wait
    states, pitch = at(memory, task[STATE]), task[PITCH]
    unseen_lower, unseen_upper = reals[UNSEEN_LOWER], reals[UNSEEN_UPPER]
    for stream in range(begin, end):
        if not wanted[stream]:
            continue
        now, state = clock[stream], at(states, stream * pitch)
        if now < 0:
            state[BEST] = state[PREFIX_BEFORE] = state[PEAK_WEIGHT] = -np.inf
            integers(state)[HEAD] = integers(state)[SIZE] = 0
        hope = -np.inf
        if opens <= now <= closes + duration:
            weight = np.inf if now <= closes else -np.inf
            if ring:
                weight = _best_weight(task, state, now - longest_wait, now - wait)
            hope = _attempt(state, capacity, duration, now, margins[stream], weight)
        if ring:
            # The task starts at the next sample to the degree that its prefix is first met now.
            met = prefix_lower[stream]
            if task[EARLIEST] <= now + 1 <= task[LATEST]:
                weight = lesser(met, -state[PREFIX_BEFORE])
                state[STATE_FIELDS + 2 * capacity + (now + 1) % ring] = weight
                if weight >= state[PEAK_WEIGHT]:
                    state[PEAK_WEIGHT], integers(state)[PEAK] = weight, now + 1
            state[PREFIX_BEFORE] = met
            hope = greater(hope, _best_weight(task, state, now + 1 - longest_wait, now + 1))
            if now + 1 < task[LATEST]:
                hope = greater(hope, lesser(prefix_upper[stream], -met))
        elif now < closes:
            hope = np.inf
        lower[stream] = greater(state[BEST], lesser(hope, unseen_lower))
        upper[stream] = greater(state[BEST], lesser(hope, unseen_upper))


@inner
def _advance(memory: Pointer, counter: int, begin: int, end: int) -> int:
    """Run the program from instruction `counter`, for the wanted streams in a range."""
    header = integers(memory)
    streams, registers = header[STREAMS], at(memory, header[REGISTERS])
    clock, wanted = at(header, HEADER + CLOCK * streams), at(header, HEADER + WANTED * streams)
    for index in range(counter, header[LENGTH]):
        step = at(memory, header[CODE] + index * COLUMNS)
        op, k, offset = int(step[OP]), step[K], step[L]
        out, a = at(registers, int(step[OUT]) * streams), at(registers, int(step[A]) * streams)
        # Rounding each result gives what float32 arithmetic would. SPAN marks arithmetic.
        rounds = header[SINGLE] and step[SPAN]
        if rounds:
            k, offset = float(np.float32(k)), float(np.float32(offset))
        if op == TASK:
            _advance_task(memory, step, begin, end)
        elif op == CHECK:
            fine = True
            for stream in range(begin, end):
                fine &= (k <= a[stream]) & (a[stream] <= offset)
            for stream in range(begin, begin if fine else end):
                if wanted[stream] and clock[stream] >= 0 and not k <= a[stream] <= offset:
                    header[CULPRIT] = index * streams + stream
                    return FAILED
        else:
            b = at(registers, int(step[B]) * streams + begin)
            pointwise(op, at(out, begin), at(a, begin), b, end - begin, k, offset)
            for stream in range(begin, end if rounds else begin):
                out[stream] = np.float32(out[stream])

    status = UNCHANGED
    lows = at(registers, header[ROOT_LOWER] * streams)
    highs = at(registers, header[ROOT_UPPER] * streams)
    lower, upper = at(memory, HEADER + LOWER * streams), at(memory, HEADER + UPPER * streams)
    verdicts = at(memory, HEADER + VERDICT * streams)
    for stream in range(begin, end):
        if wanted[stream]:
            low, high = lows[stream], highs[stream]
            verdict = 1.0 if low > 0 else -1.0 if high < 0 else 0.0
            low, high = 0.0 if abs(low) == TIE else low, 0.0 if abs(high) == TIE else high
            status |= (
                (low != lower[stream]) | (high != upper[stream]) | (verdict != verdicts[stream])
            )
            lower[stream], upper[stream], verdicts[stream] = low, high, verdict
            clock[stream] += 1
    return status


@brief
def advance(block: NDArray[Any]) -> int:
    """Give the sample in the input registers to each wanted stream that is within its horizon.

    A stream whose clock is -1 takes no sample, and starts afresh. After `FAILED`, which is a check
    of the sample, no stream has moved.
    """
    memory = first(block)
    header = integers(memory)
    streams, everyone, horizon = header[STREAMS], not header[MASKED], header[HORIZON]
    clock, wanted = at(header, HEADER + CLOCK * streams), at(header, HEADER + WANTED * streams)
    for stream in range(streams):
        wanted[stream] = (everyone | (wanted[stream] != 0)) & (clock[stream] <= horizon)
    verdicts = at(memory, HEADER + VERDICT * streams)
    status, counter, begin, end = UNCHANGED, 0, 0, streams
    while True:
        status |= _advance(memory, counter, begin, end)
        if not header[REPEAT] or status >= FAILED:
            return status
        while begin < streams and (verdicts[begin] or not wanted[begin]):
            begin += 1
        if begin == streams:
            return status
        counter, end = header[FIRST_TASK], begin + 1


@cache
def entry_point() -> Callable[[NDArray[Any]], int]:
    """`advance` without the search for a signature, which takes longer than one stream's step."""
    return advance.compile((float64[::1],))  # type: ignore[attr-defined,no-any-return]
