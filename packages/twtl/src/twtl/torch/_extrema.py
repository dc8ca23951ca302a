"""Minima and maxima along the last axis: exact, smooth, or as a count of their terms."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

_DIRECT = 1 << 17
"""The terms up to which writing every window out is quicker than sharing their parts."""


class Extrema:
    """The exact extrema. All follow from the first three methods, which subclasses replace."""

    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)

    def greatest(self, x: Tensor) -> Tensor:
        return x.amax(-1)

    def negated(self, x: Tensor) -> Tensor:
        return -x

    def lesser(self, a: Tensor, b: Tensor) -> Tensor:
        return self.negated(self.greater(self.negated(a), self.negated(b)))

    def least(self, x: Tensor) -> Tensor:
        return self.negated(self.greatest(self.negated(x)))

    def running_max(self, x: Tensor) -> Tensor:
        """The greatest value up to each place."""
        return self.sliding_max(pad(x, (x.shape[-1] - 1, 0), value=-math.inf), x.shape[-1])

    def running_min(self, x: Tensor) -> Tensor:
        return self.negated(self.running_max(self.negated(x)))

    def sliding_min(self, x: Tensor, width: int) -> Tensor:
        return self.negated(self.sliding_max(self.negated(x), width))

    def sliding_max(self, x: Tensor, width: int) -> Tensor:
        """The greatest of each `width` consecutive values, at a cost that is free of the width.

        A window of odd width is one value and some whole pairs, and the pairs are a problem of half
        the size. No value is met twice, which a smooth maximum would notice.
        """
        if width == 1:
            return x
        count = x.shape[-1] - width + 1
        if count <= 2 or math.prod(x.shape[:-1]) * count * width <= _DIRECT:
            return self.greatest(x.unfold(-1, width, 1))
        if width % 2 == 0:
            return self.greater(self.sliding_max(x[..., :-1], width - 1), x[..., width - 1 :])
        if count % 2:
            x = pad(x, (0, 1))
        even, odd = torch.unflatten(x, -1, (-1, 2)).unbind(-1)
        half = width // 2
        pairs = self.sliding_max(self.greater(even, odd), half)
        from_even = self.greater(pairs[..., :-1], even[..., half:])
        from_odd = self.greater(odd[..., :-half], pairs[..., 1:])
        return torch.stack([from_even, from_odd], -1).flatten(-2)[..., :count]

    def until(self, guard: Tensor, x: Tensor, width: int) -> Tensor:
        """The best of each `width` values of `x`, each cut to the least of `guard` before it.

        Windows double in width. Smooth extrema do not distribute over each other, so every start
        has to group its terms alike, which rules out the pairs of `sliding_max`.
        """
        best, kept, done = x, guard, 1
        for digit in f"{width:b}"[1:]:
            later = self.lesser(kept[..., :-done], best[..., done:])
            best = self.greater(best[..., :-done], later)
            kept = self.lesser(kept[..., :-done], kept[..., done:])
            done *= 2
            if digit == "1":
                best = self.greater(best[..., :-1], self.lesser(kept[..., :-1], x[..., done:]))
                kept = self.lesser(kept[..., :-1], guard[..., done:])
                done += 1
        return best


class Smooth(Extrema):
    """The logarithm of a sum of exponentials in place of each maximum: a temperature of 1."""

    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        return _LogAddExp.apply(a, b)  # type: ignore[no-any-return]

    def greatest(self, x: Tensor) -> Tensor:
        return _LogSumExp.apply(x)  # type: ignore[no-any-return]


class Errors(Smooth):
    """In place of each finite value, a bound on how far `Smooth` is from the exact one.

    If each term is off by at most e, their smooth maximum is off by at most log(sum(exp(e))), and
    negation leaves e as it is. An infinity stands for itself, and is exact.
    """

    def negated(self, x: Tensor) -> Tensor:
        return torch.where(x.isinf(), -x, x)


# torch's own gradients of these two are NaN at infinities.


class _LogAddExp(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor) -> Tensor:
        return torch.logaddexp(a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        lead = (a - b).nan_to_num()
        return gradient * lead.sigmoid(), gradient * (-lead).sigmoid()


class _LogSumExp(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.logsumexp(-1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        x: Tensor = ctx.saved_tensors[0].nan_to_num()
        shares = (x - x.detach().amax(-1, keepdim=True)).exp()  # `softmax` is slow on short rows
        return shares * (gradient / shares.sum(-1))[..., None]
