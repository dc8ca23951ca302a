"""The interpreter of a program's graph on tensors."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from twtl._kernels import pointwise as op
from twtl._robustness.graph import Operation, Ref
from twtl._robustness.program import Program
from twtl.torch._extrema import Extrema

_GENTLE: dict[int, Callable[..., Tensor]] = {
    op.ADD: torch.add,
    op.SUBTRACT: torch.sub,
    op.ABS: torch.abs,
}
_STEEP: dict[int, Callable[..., Tensor]] = {  # Their slopes can be infinite, or have no value.
    op.MULTIPLY: torch.mul,
    op.DIVIDE: torch.div,
    op.SQRT: torch.sqrt,
    op.EXP: torch.exp,
    op.LOG: torch.log,
    op.SIN: torch.sin,
    op.COS: torch.cos,
    op.ATAN2: torch.atan2,
    op.POWER: torch.pow,
}


class Run:
    """Every step of `program`, for `count` starts.

    Args:
        inputs: As for `Program.run`.
        like: A tensor with the rows, type and device of the results.
        paired: Whether each even row is a lower bound, and the next its upper bound.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Tensor],
        count: int,
        like: Tensor,
        extrema: Extrema,
        *,
        paired: bool = False,
    ) -> None:
        self._program, self._count, self._like = program, count, like
        self._extrema, self._paired = extrema, paired
        self._inputs = dict(zip(program.inputs, inputs, strict=True))
        self.values: dict[int, Tensor] = {}
        for number, (first, span) in program.reaches.items():
            step = program.graph.steps[number]
            n = count + span
            operands = [self._read(ref, first, n + step.width - 1) for ref in step.operands]
            self.values[number] = self._apply(step, operands, n)

    @property
    def results(self) -> list[Tensor]:
        """(rows, count) for each root."""
        return [self._read(root, 0, self._count) for root in self._program.roots]

    def _read(self, ref: Ref, first: int, n: int) -> Tensor:
        start = first + ref.shift - self._program.reaches[ref.step].first
        values = self.values[ref.step]
        return values if values.shape[1] == n else values[:, start : start + n]

    def _apply(self, step: Operation, x: list[Tensor], n: int) -> Tensor:
        extrema, like = self._extrema, self._like
        match step.op:
            case op.INPUT:
                return self._inputs[step.key]
            case op.FILL:
                return like.new_tensor(step.k).expand(len(like), n)
            case op.AFFINE:
                scaled = x[0] if step.k == 1 else finite_slope(x[0]) * step.k
                return scaled + step.offset
            case op.EQUAL:
                return ((x[0] == x[1]).to(like.dtype) * 2 - 1) * step.k
            case op.NEGATE:
                return extrema.negated(other_ends(x[0]) if self._paired else x[0])
            case op.LESSER:
                return extrema.lesser(*x)
            case op.GREATER:
                return extrema.greater(*x)
            case op.SLIDE_MIN:
                return extrema.sliding_min(x[0], step.width)
            case op.SLIDE_MAX:
                return extrema.sliding_max(x[0], step.width)
            case op.UNTIL:
                return extrema.until(x[0], x[1], step.width)
            case code if code in _GENTLE:
                return _GENTLE[code](*x)
            case code:
                return _STEEP[code](*map(finite_slope, x))


def other_ends(bounds: Tensor) -> Tensor:
    """`bounds` with the two rows of each pair swapped."""
    return torch.unflatten(bounds, 0, (-1, 2)).flip(1).flatten(0, 1)


def finite_slope(x: Tensor) -> Tensor:
    """`x` for one use, through which a gradient that is infinite or NaN counts as zero."""
    x = x.view_as(x)
    if x.requires_grad:
        x.register_hook(_finite)  # type: ignore[no-untyped-call]
    return x


def _finite(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else gradient.nan_to_num(0.0, 0.0, 0.0)
