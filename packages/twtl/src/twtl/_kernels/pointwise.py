"""The instructions that every program is made of, and those of them that go sample by sample."""

import math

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
CHECK = 13  # stop at a NaN in a
SLIDE_MIN = 14  # the least of `width` values of a
SLIDE_MAX = 15
TRACK = 16  # one step of a monitor's task
INPUT = 17  # no instruction: a register that is written from outside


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
    else:
        for i in range(n):
            out[i] = k if a[i] == b[i] else -k
