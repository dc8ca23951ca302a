"""The robustness of tensors, and how far smoothing can move it."""

import math
from collections.abc import Callable
from functools import reduce
from numbers import Integral, Real

import torch
from torch import Tensor
from torch.nn.functional import pad

from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._robustness.evaluator import Evaluator
from twtl._robustness.specification import check_formula
from twtl._robustness.trace import Trace
from twtl.torch._columns import Columns
from twtl.torch._extrema import Errors, Extrema, Smooth
from twtl.torch._profiles import TensorProfiles

_COLDEST, _HOTTEST = 1e-30, 1e30


def robustness(formula: Formula, trace: Trace, temperature: float | None = None) -> Tensor:
    """The robustness from sample 0, as a tensor of shape () or (batch,) that has a gradient.

    Args:
        formula: From `twtl.parse`, under any reading.
        trace: Signals by name, each of shape (T,) or (batch, T), with one more axis for a vector.
            Those that are no tensors, or are on the CPU, are moved to the device of the others.
        temperature: With none, the value is that of `Formula.robustness`. With a positive number,
            in the units of the margins, each maximum becomes t log(sum(exp(x / t))), and each
            minimum its mirror image. `smoothing_bound` says how far that can move the result.
    """
    return _evaluate(formula, trace, temperature, every_start=False).squeeze(-1)


def robustness_signal(formula: Formula, trace: Trace, temperature: float | None = None) -> Tensor:
    """`robustness` from every start with a whole horizon after it: (..., T - horizon)."""
    return _evaluate(formula, trace, temperature, every_start=True)


def smoothing_bound(formula: Formula, temperature: float, samples: int | None = None) -> float:
    """The most by which a smooth robustness can differ from the exact one, rounding aside.

    It is `temperature` times log N, where N counts the terms of the formula's minima and maxima,
    multiplied out. So a smooth robustness above it proves that the trace satisfies the formula.

    Args:
        formula: From `twtl.parse`.
        temperature: As for `robustness`.
        samples: The length of the trace. It is needed for `always` without bounds. Otherwise it
            matters only if the trace is no longer than the horizon.
    """
    check_formula(formula)
    temperature = _checked(temperature)
    if samples is None and formula.endless:
        raise TwtlError("for `always` without bounds this grows with the trace, so give `samples`")
    samples = formula.horizon + 1 if samples is None else samples
    if not (isinstance(samples, Integral) and samples >= 0):
        raise TwtlError(f"`samples` is the length of a trace, not {samples!r}")

    def exact(part: Evaluator, read: int) -> Tensor:
        return torch.zeros((1, len(part.atoms), read), dtype=torch.float64, device="cpu")

    if not samples:
        return 0.0
    error = _from_margins(formula.evaluator, exact, Errors(), samples, None).item()
    return temperature * error if math.isfinite(error) else 0.0


def _evaluate(
    formula: Formula, trace: Trace, temperature: float | None, *, every_start: bool
) -> Tensor:
    check_formula(formula)
    temperature = None if temperature is None else _checked(temperature)
    table = Columns(formula.evaluator.inputs, trace)
    rows, _, samples = table.like.shape
    starts = max(samples - formula.horizon, 0) if every_start else None
    if not (rows and samples) or starts == 0:
        values = table.like.new_full((rows, 1 if starts is None else starts), -math.inf)
    elif temperature is None:
        values = _from_margins(formula.evaluator, table.margins, Extrema(), samples, starts)
    else:
        values = _smooth(formula.evaluator, table, temperature, starts)
    if formula.endless and samples <= formula.horizon and not every_start:
        # Whether any start has settled is a matter of verdicts, which the kernels know.
        with torch.no_grad():
            lost = values.new_tensor(formula.robustness(trace) == -math.inf, dtype=torch.bool)
        values = values.masked_fill(lost.reshape(rows, 1), -math.inf)
    values = torch.where(values.isinf(), values.detach(), values)
    if not values.requires_grad:  # A result that reads no signal still has a gradient: zero.
        values = values + sum(x[:, :0].sum() for x in table.columns.values())
    return values.to(table.dtype).reshape(*table.batch, values.shape[1])


def _smooth(formula: Evaluator, table: Columns, temperature: float, starts: int | None) -> Tensor:
    def scaled(part: Evaluator, read: int) -> Tensor:
        return table.margins(part, read) / temperature

    samples = table.like.shape[2]
    values = _from_margins(formula, scaled, Smooth(), samples, starts) * temperature
    if (infinite := values.isinf()).any():
        # The division may have overflowed, for a margin so large that smoothing cannot move it.
        exact = _from_margins(formula, table.margins, Extrema(), samples, starts)
        return torch.where(infinite, exact, values)
    return values


def _from_margins(
    formula: Evaluator,
    margins: Callable[[Evaluator, int], Tensor],
    extrema: Extrema,
    samples: int,
    starts: int | None,
) -> Tensor:
    """R from the first `starts` samples, or from sample 0 alone: (rows, starts or 1)."""
    once, rules = formula.conjuncts
    values = []
    if once:
        count, length = starts or 1, min(samples - 1, once.tree.horizon)
        parts = TensorProfiles(once, margins(once, count + length), extrema)
        values.append(parts.signal(once.tree, length, 0, count))
    for rule in rules:
        upper = _upper_bounds(rule, margins(rule, samples), extrema)
        if starts:
            values.append(extrema.running_min(upper.flip(1)).flip(1)[:, :starts])
        else:
            values.append(extrema.least(upper)[:, None])
    return reduce(extrema.lesser, values)


def _upper_bounds(rule: Evaluator, margins: Tensor, extrema: Extrema) -> Tensor:
    """The most that the robustness of `rule` can be from each start, however the trace goes on."""
    horizon, samples = rule.tree.horizon, margins.shape[2]
    pieces = []
    if whole := max(samples - horizon, 0):
        pieces.append(TensorProfiles(rule, margins, extrema).signal(rule.tree, horizon, 0, whole))
    if horizon:
        ends = [pad(margins[..., whole:], (0, horizon), value=x) for x in (-math.inf, math.inf)]
        bounds = TensorProfiles(rule, torch.stack(ends, 1).flatten(0, 1), extrema, paired=True)
        pieces.append(bounds.signal(rule.tree, horizon, 0, samples - whole)[1::2])
    return torch.cat(pieces, 1)


def _checked(temperature: object) -> float:
    if not (isinstance(temperature, Real) and _COLDEST <= float(temperature) <= _HOTTEST):
        raise TwtlError(
            f"a temperature is a number from {_COLDEST:g} to {_HOTTEST:g}, not {temperature!r}. "
            "The exact robustness takes None"
        )
    return float(temperature)
