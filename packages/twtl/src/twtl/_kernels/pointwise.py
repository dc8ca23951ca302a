"""The instructions that every program is made of, and those of them that go sample by sample."""

import math
from typing import Any

import numpy as np

from twtl._kernels.native import Pointer, greater, inner, lesser, narrowed

# The columns of an instruction. OUT, A and B each begin an operand: its register, then the shift at
# which it is read, then its span, which is how many more values than starts a row of it has.
OP, OUT, A, B, WIDTH, K, L = 0, 1, 4, 7, 10, 11, 12
SHIFT, SPAN = 1, 2
COLUMNS = 13

AFFINE = 0  # a * k + l
NEGATE = 1  # a formula's negation: AFFINE, but on intervals it also swaps the ends
LESSER = 2
GREATER = 3
TIE = 4  # a, or k where a is zero
FILL = 5  # k
ADD = 6
SUBTRACT = 7
MULTIPLY = 8
DIVIDE = 9
ABS = 10
SQRT = 11
EQUAL = 12  # k where a == b, and -k elsewhere
EXP, LOG, SIN, COS, ATAN2, POWER = range(13, 19)
CHECK = 19  # stop at a NaN in a
SLIDE_MIN = 20  # the least of `width` values of a
SLIDE_MAX = 21
UNTIL = 22  # the best of `width` values of b, each cut to the least of a before it
INPUT = 23  # no instruction: a register that is written from outside

# A monitor's instructions, which remember earlier samples.
TRACK = 24  # one step of a tracker
DELAY = 25  # a, `width` samples ago, or -inf if there was none
PAST_MIN = 26  # the least of the last `width` values of a
PAST_MAX = 27
SINCE = 28  # the best value of b so far, each cut to the least of a from then until before now


@inner
def _function(op: int, a: Any, b: Any) -> Any:
    """Always in double precision, so that a monitor can round to the same float32."""
    if op <= LOG:
        return math.exp(a) if op == EXP else math.log(a)
    if op <= COS:
        return math.sin(a) if op == SIN else math.cos(a)
    return math.atan2(a, b) if op == ATAN2 else math.pow(a, b)


@inner
def pointwise(
    op: int, out: Pointer, a: Pointer, b: Pointer, n: int, k64: float, l64: float
) -> None:
    """Set `out[:n]` to `op` of `a[:n]` and `b[:n]`."""
    k = narrowed(k64, out)
    if op <= NEGATE:
        offset = narrowed(l64, out)
        for i in range(n):
            out[i] = a[i] * k + offset
    elif op == LESSER:
        for i in range(n):
            out[i] = lesser(a[i], b[i])
    elif op == GREATER:
        for i in range(n):
            out[i] = greater(a[i], b[i])
    elif op == TIE:
        for i in range(n):
            out[i] = a[i] if a[i] else k
    elif op == FILL:
        for i in range(n):
            out[i] = k
    elif op <= SUBTRACT:
        sign = narrowed(1 if op == ADD else -1, out)
        for i in range(n):
            out[i] = a[i] + sign * b[i]
    elif op == MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif op == DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif op == ABS:
        for i in range(n):
            out[i] = abs(a[i])
    elif op == SQRT:
        for i in range(n):
            out[i] = math.sqrt(a[i])
    elif op == EQUAL:
        for i in range(n):
            out[i] = k if a[i] == b[i] else -k
    else:
        for i in range(n):
            out[i] = _function(op, np.float64(a[i]), np.float64(b[i]))
