"""One step of an online monitor, on one block of memory that holds its program and its state.

A *tracker* follows a window of a hold. An *attempt* at the hold has a weight, which says how well
it may begin then, and its value is the least of that weight and of its margins. Time is cut into
blocks as long as the hold. At the end of a block one backward pass gives the values so far of all
attempts that began in it, and the next block only adds a running minimum to them. So the cost of a
sample depends neither on the horizon nor on the data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray

from twtl._kernels.native import (
    Pointer,
    at,
    brief,
    entry_point,
    first,
    greater,
    inner,
    integers,
    lesser,
)
from twtl._kernels.past import recall
from twtl._kernels.pointwise import CHECK, COLUMNS, OP, OUT, TRACK, WIDTH, A, B, K, L, pointwise

TIE = 2.3e-308
"""What a margin of zero counts as, so that a bound's sign is a verdict. It is shown as zero."""

# The header's fields, which are integers. The last three say what the next call is to do.
STREAMS, HORIZON, CODE, LENGTH, FIRST_MEMORY, REGISTERS, ROOT_LOWER, ROOT_UPPER = range(8)
SIGNALS, FLAGS, CULPRIT, SINGLE, MASKED, REPEAT = range(8, 14)
HEADER = 16

# The rows of one value a stream that follow the header. The first two are integers.
CLOCK, WANTED, LOWER, UPPER, VERDICT = range(5)
STREAM_ROWS = 5

# A tracker's fields: integers, but for the last two. Its instruction's WIDTH is their place.
DURATION = 0  # of the hold
EARLIEST, LATEST = 1, 2  # the times at which the tracker may start
WAIT, SLACK = 3, 4  # the hold begins between WAIT and WAIT + SLACK steps after the tracker starts
PREFIX_UPPER = 5  # for a stage of an eager sequence, the register of its prefix's upper bound
STATE, PITCH, BLOCK, RING = 6, 7, 8, 9  # the place and pitch of its state, and the sizes in it
GUARD = 10  # the register of what must hold until the hold begins, or -1
UNSEEN_LOWER, UNSEEN_UPPER = 11, 12  # bounds on the margin at a future sample
TRACKER_FIELDS = 13

# The rows of a tracker's state, of one value a stream. Two rows follow for each sample of a block,
# and then the ring of the weights that its prefix gave.
BEST = 0  # of the finished attempts
PHASE, LEAST, FRESH = 1, 2, 3  # in this block: the position, least margin and best attempt
PREFIX_BEFORE, PEAK, PEAK_WEIGHT = 4, 5, 6
GUARDED = 7  # the best weight of a start so far, each cut to the guard since then
STATE_ROWS = 8

UNCHANGED, CHANGED, FAILED = range(3)

MEMORY = float64[::1]


@inner
def _attempt(
    state: Pointer, pitch: int, size: int, duration: int, age: int, margin: float, weight: float
) -> float:
    """Add a sample to the attempts, and begin one of `weight`. Returns the best unfinished one.

    `age` counts from the first attempt. A block keeps `size` samples: no attempt begins later.
    """
    margins, weights = at(state, STATE_ROWS * pitch), at(state, (STATE_ROWS + 1) * pitch)
    phase, stride = integers(state)[PHASE * pitch], 2 * pitch
    least = lesser(state[LEAST * pitch], margin)
    fresh = lesser(greater(state[FRESH * pitch], weight), margin)
    if phase < size:
        margins[phase * stride], weights[phase * stride] = margin, weight
    else:
        margins[(size - 1) * stride] = lesser(margins[(size - 1) * stride], margin)
    if phase == duration:
        # Margins become each attempt's value, and weights the best of the attempts after it.
        least, fresh = np.inf, -np.inf
        for index in range((size - 1) * stride, -1, -stride):
            least = lesser(least, margins[index])
            margins[index], weights[index] = lesser(least, weights[index]), fresh
            fresh = greater(fresh, margins[index])
        phase, least, fresh = -1, np.inf, -np.inf
    phase += 1
    integers(state)[PHASE * pitch], state[LEAST * pitch], state[FRESH * pitch] = phase, least, fresh
    if age >= duration:  # the attempt at this phase of the last block ends now
        state[BEST] = greater(state[BEST], lesser(margins[phase * stride], least))
        fresh = greater(fresh, lesser(weights[phase * stride], least))
    return fresh  # type: ignore[no-any-return]


@inner
def _best_weight(tracker: Pointer, state: Pointer, since: int, until: int) -> float:
    """The greatest weight of the starts from `since` to `until`. Weights rise, then fall."""
    since, until = max(since, tracker[EARLIEST]), min(until, tracker[LATEST])
    if since > until:
        return -np.inf
    nearest = min(max(integers(state)[PEAK * tracker[PITCH]], since), until)
    return state[(STATE_ROWS + 2 * tracker[BLOCK] + nearest % tracker[RING]) * tracker[PITCH]]  # type: ignore[no-any-return]


@inner
def _advance_tracker(memory: Pointer, step: Pointer, begin: int, end: int) -> None:
    """Advance a tracker in some streams, and write its bounds to two registers."""
    header, reals = integers(memory), at(memory, int(step[WIDTH]))
    tracker, streams = integers(reals), header[STREAMS]
    registers = at(memory, header[REGISTERS])
    margins, lower = at(registers, int(step[A]) * streams), at(registers, int(step[OUT]) * streams)
    upper = at(lower, streams)
    prefix_lower = at(registers, int(step[B]) * streams)
    prefix_upper = at(registers, tracker[PREFIX_UPPER] * streams)
    clock, wanted = at(header, HEADER + CLOCK * streams), at(header, HEADER + WANTED * streams)
    duration, size, ring = tracker[DURATION], tracker[BLOCK], tracker[RING]
    wait, longest_wait = tracker[WAIT], tracker[WAIT] + tracker[SLACK]
    opens, closes = tracker[EARLIEST] + wait, tracker[LATEST] + longest_wait
    guard, guards = tracker[GUARD], at(registers, tracker[GUARD] * streams)
    states, pitch = at(memory, tracker[STATE]), tracker[PITCH]
    unseen_lower, unseen_upper = reals[UNSEEN_LOWER], reals[UNSEEN_UPPER]
    for stream in range(begin, end):
        if not wanted[stream]:
            continue
        now, state = clock[stream], at(states, stream)
        if now < 0:
            state[BEST] = state[PREFIX_BEFORE * pitch] = state[PEAK_WEIGHT * pitch] = -np.inf
            state[LEAST * pitch], state[FRESH * pitch] = np.inf, -np.inf
            integers(state)[PHASE * pitch] = 0
            state[GUARDED * pitch] = -np.inf if ring else np.inf
        hope, guarded = -np.inf, state[GUARDED * pitch] if guard >= 0 else np.inf
        if opens <= now <= closes + duration:
            weight = np.inf if now <= closes else -np.inf
            if ring:
                weight = _best_weight(tracker, state, now - longest_wait, now - wait)
            weight = lesser(weight, guarded)
            hope = _attempt(state, pitch, size, duration, now - opens, margins[stream], weight)
        if guard >= 0 and now >= tracker[EARLIEST]:
            guarded = lesser(guarded, guards[stream])
        if ring:
            # The tracker starts at the next sample to the degree that its prefix is first met now.
            met = prefix_lower[stream]
            if tracker[EARLIEST] <= now + 1 <= tracker[LATEST]:
                weight = lesser(met, -state[PREFIX_BEFORE * pitch])
                state[(STATE_ROWS + 2 * size + (now + 1) % ring) * pitch] = weight
                guarded = greater(guarded, weight)
                if weight >= state[PEAK_WEIGHT * pitch]:
                    state[PEAK_WEIGHT * pitch], integers(state)[PEAK * pitch] = weight, now + 1
            state[PREFIX_BEFORE * pitch] = met
            waiting = _best_weight(tracker, state, now + 1 - longest_wait, now + 1)
            hope = greater(hope, lesser(waiting, guarded))
            if now + 1 < tracker[LATEST]:
                hope = greater(hope, lesser(prefix_upper[stream], -met))
        elif now < closes:
            hope = greater(hope, guarded)
        if guard >= 0:
            state[GUARDED * pitch] = guarded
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
        # Rounding each result gives what float32 arithmetic would. WIDTH marks arithmetic.
        rounds = header[SINGLE] and step[WIDTH]
        if rounds:
            k, offset = float(np.float32(k)), float(np.float32(offset))
        if op == TRACK:
            _advance_tracker(memory, step, begin, end)
        elif op > TRACK:
            b = at(registers, int(step[B]) * streams)
            recall(step, at(memory, int(step[WIDTH])), out, a, b, clock, wanted, begin, end)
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


@inner
def advance_all(memory: Pointer) -> int:
    """Give the sample in the input registers to each wanted stream that is within its horizon.

    A stream whose clock is -1 takes no sample, and starts afresh. After `FAILED`, which is a check
    of the sample, no stream has moved.
    """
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
        counter, end = header[FIRST_MEMORY], begin + 1


@brief
def advance(block: NDArray[Any]) -> int:
    """`advance_all`, for Python."""
    return advance_all(first(block))


def direct_advance() -> Callable[[NDArray[Any]], int]:
    """`advance`, by its quickest way in."""
    return entry_point(advance, MEMORY)
