"""From a trace that holds tensors to the margins of a formula's atoms."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twtl._errors import TwtlError
from twtl._robustness.evaluator import Evaluator, place_in, undefined
from twtl._robustness.inputs import Input, Inputs, Library, earlier_indices, input_name
from twtl._robustness.trace import (
    Trace,
    as_given,
    boolean_in_arithmetic,
    entry_names,
    one_shape,
    read_signal,
    read_vector,
)
from twtl._syntax.tree import Atom
from twtl.torch._extrema import Extrema
from twtl.torch._graph import Run, finite_slope


class Columns:
    """The inputs of a formula as tensors, on one device.

    Attributes:
        batch: () for one trace, or (rows,).
        dtype: The type that results are to have.
        like: An empty tensor (rows, 0, samples), in the float32 or float64 of the arithmetic.
        columns: (rows, samples) for each input.
    """

    def __init__(self, inputs: Inputs, trace: Trace) -> None:
        given, shape = inputs.read(trace, _TORCH)
        inputs.check_shape(shape)
        self.batch, self.dtype = tuple(shape[:-1]), _result_type(given.values())
        device, size = _one_device(given), (math.prod(self.batch), 0, shape[-1])
        self.like = torch.empty(size, dtype=_working(self.dtype), device=device)
        moved = {name: x.to(device) for name, x in given.items()}
        self.columns = _columns(inputs, moved, len(self.batch), self.like)

    def margins(self, part: Evaluator, samples: int) -> Tensor:
        """(rows, atoms, samples), from the start of the trace. A NaN among them is refused."""
        if not part.atoms:
            return self.like[..., :samples]
        program = part.margin_program
        read: dict[Any, Tensor] = {key: self.columns[key][:, :samples] for key in part.inputs.keys}
        run = Run(program, [read[key] for key in program.inputs], samples, self.like, Extrema())
        checked = [(atom, run.values[step]) for step, atom in program.graph.checked.items()]
        if torch.stack([values.isnan().any() for _, values in checked]).any():
            raise _undefined([*((input_name(k), x) for k, x in read.items()), *checked], self.batch)
        return torch.stack(run.results, 1)


def _columns(
    inputs: Inputs, given: dict[str, Tensor], axis: int, like: Tensor
) -> dict[Input, Tensor]:
    """Each input as numbers, (rows, samples), from signals that have time along `axis`."""
    rows, _, samples = like.shape

    def signal(name: str, lag: int) -> Tensor:
        x = given[name]
        if lag:
            x = x.index_select(axis, torch.from_numpy(earlier_indices(samples, lag)).to(x.device))
        return x if x.dtype == torch.bool else finite_slope(x.to(_working(x.dtype)))

    columns = {}
    for key, column in zip(inputs.keys, inputs.derive(signal, _TORCH), strict=True):
        numbers = column.to(like.dtype).reshape(rows, samples)
        if column.dtype == torch.bool:
            if key in inputs.numeric:
                raise boolean_in_arithmetic(input_name(key))
            numbers = 2 * numbers - 1
        columns[key] = numbers
    return columns


def _undefined(suspects: list[tuple[Atom | str, Tensor]], batch: tuple[int, ...]) -> TwtlError:
    cause, values = next(pair for pair in suspects if pair[1].isnan().any())
    return undefined(cause, place_in(batch, *values.isnan().nonzero()[0].tolist()))


def _result_type(signals: Iterable[Tensor]) -> torch.dtype:
    """The float type that holds every numeric signal. As in the kernels, integers need float64."""
    types = [x.dtype for x in signals if x.dtype != torch.bool]
    floats = [dtype if dtype.is_floating_point else torch.float64 for dtype in types]
    return reduce(torch.promote_types, floats) if floats else torch.float64


def _working(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point and dtype.itemsize <= 4 else torch.float64


def _one_device(signals: dict[str, Tensor]) -> torch.device:
    """Signals on the CPU, such as lists and words, follow the others."""
    away = {x.device: name for name, x in signals.items() if x.device.type != "cpu"}
    if len(away) > 1:
        places = " and ".join(f"{name!r} is on {device}" for device, name in away.items())
        raise TwtlError(f"signals have to be on one device, but {places}")
    return next(iter(away), torch.device("cpu"))


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    plain = values.dtype.kind in "bf" and values.itemsize <= 8
    dtype = values.dtype.newbyteorder("=") if plain else float
    return torch.from_numpy(np.array(values, dtype, order="C"))


def _given(trace: Trace, name: str) -> Any:
    values = as_given(trace, name)
    if isinstance(values, list | tuple) and any(getattr(x, "requires_grad", 0) for x in values):
        raise TwtlError(
            f"signal {name!r} is a list of tensors, which could be its steps or its traces. Join "
            "them with torch.stack, into shape (T,) or (batch, T), and one more axis for a vector"
        )
    return values


def _scalar(trace: Trace, name: str) -> Tensor:
    values = _given(trace, name)
    if not isinstance(values, Tensor):
        return _tensor(read_signal(trace, name))
    if values.is_complex():
        raise TwtlError(f"signal {name!r} holds {values.dtype}, not real numbers or Booleans")
    return values


def _vector(trace: Trace, name: str) -> Tensor:
    if entries := entry_names(trace, name):
        columns: dict[str, Any] = {entry: _scalar(trace, entry) for entry in entries}
        one_shape(list(columns.values()), entries)
        device = _one_device(columns)
        return torch.stack([x.to(device) for x in columns.values()], -1)
    if isinstance(_given(trace, name), Tensor):
        return _scalar(trace, name)
    return _tensor(read_vector(trace, name))


def _norm(vector: Tensor) -> Any:
    return torch.linalg.vector_norm(vector.to(_working(vector.dtype)), dim=-1)


_TORCH = Library(_scalar, _vector, _norm, _tensor)
