"""Traces as users bring them, checked and turned into arrays."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from twtl._errors import TwtlError, near_miss

Array: TypeAlias = NDArray[Any]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Trace(Protocol):
    """Anything that gives a signal by name: a dict, a data frame, a structured array."""

    def __getitem__(self, name: str, /) -> Any: ...


def read_signals(trace: Trace, names: Sequence[str]) -> tuple[list[Array], tuple[int, ...]]:
    """The signals `names` as Boolean or real arrays, and the one shape that they have."""
    if not names:
        # A formula of constants reads no signal, but still needs the trace's length.
        known = _names_in(trace)
        return [], np.shape(trace[known[0]]) if known else (0,)
    columns = [read_signal(trace, name) for name in names]
    return columns, one_shape(columns, names)


def one_shape(columns: Sequence[Array], names: Sequence[str]) -> tuple[int, ...]:
    """The shape that all of `columns` have."""
    shape = columns[0].shape
    for index, column in enumerate(columns):
        if column.shape != shape:
            raise TwtlError(
                f"signals differ in shape: {names[0]!r} has {tuple(shape)} and {names[index]!r} "
                f"has {tuple(column.shape)}"
            )
    return tuple(shape)


def read_signal(trace: Trace, name: str) -> Array:
    """One signal as a Boolean or real array, without a copy where it already is one."""
    values = as_array(trace, name)
    return values if values.dtype.kind in "fbiu" else _from_objects(values, name)


def read_vector(trace: Trace, name: str) -> Array:
    """A signal with its entries along a last axis."""
    if entries := entry_names(trace, name):
        return np.stack(read_signals(trace, entries)[0], axis=-1)
    values = as_array(trace, name)
    if values.dtype.kind == "O" and values.size and np.ndim(values.flat[0]):  # a column of lists
        return read_signal({name: values.tolist()}, name)
    return read_signal({name: values}, name)


def entry_names(trace: Trace, name: str) -> list[str]:
    """The columns `name[0]` and so on, if that is how the trace holds a vector."""
    if name in (known := _names_in(trace)):
        return []
    return list(takewhile(known.__contains__, (f"{name}[{index}]" for index in count())))


def as_given(trace: Trace, name: str) -> Any:
    """One signal as the trace holds it."""
    try:
        return trace[name]
    except Exception:  # Each kind of table has its own error for a missing column.
        if name in _names_in(trace):
            raise
        raise _missing(trace, name) from None


def as_array(trace: Trace, name: str) -> Array:
    """One signal as an array of whatever it holds."""
    values = as_given(trace, name)
    return values if type(values) is np.ndarray else _converted(values, name)


def needs_gradient(trace: Trace, names: Iterable[str]) -> bool:
    """Whether torch is recording, and one of those signals is a tensor that requires a gradient."""
    if (torch := sys.modules.get("torch")) and isinstance(trace, Mapping):
        for name in names:
            if getattr(trace.get(name), "requires_grad", False):
                return bool(torch.is_grad_enabled())
    return False


def is_missing(item: Any) -> bool:
    """Whether `item` is how a data frame holds a missing value."""
    return item is None or type(item).__name__ == "NAType" or (type(item) is float and item != item)


def precision(columns: Iterable[Array]) -> np.dtype[Any]:
    """float32 if that is what every numeric signal is, and otherwise float64."""
    found: np.dtype[Any] = _DOUBLE
    for column in columns:
        if column.dtype == _SINGLE:
            found = _SINGLE
        elif column.dtype.kind != "b":
            return _DOUBLE
    return found


def as_numbers(column: Array, dtype: np.dtype[Any]) -> Array:
    """A contiguous copy of `column` in `dtype`, with true and false as +1 and -1."""
    numbers = column.astype(dtype, order="C")
    if column.dtype.kind == "b":
        numbers += numbers
        numbers -= 1
    return numbers


def boolean_in_arithmetic(name: str) -> TwtlError:
    """The error for a Boolean signal that a comparison reads."""
    return TwtlError(
        f"signal {name!r} is Boolean, so it cannot be part of arithmetic or of a comparison. "
        f"Use it as a proposition ({name} or !{name}). If * means 'then', put the comparison "
        "next to it in brackets"
    )


def _converted(values: Any, name: str) -> Array:
    try:
        if hasattr(values, "detach"):  # a torch tensor, which may carry a gradient
            values = values.detach().cpu()
            if str(values.dtype).endswith("bfloat16"):  # which NumPy lacks
                values = values.float()
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            return np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload,no-any-return]
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TwtlError(f"signal {name!r} is not an array of numbers: {error}") from None


def _from_objects(values: Array, name: str) -> Array:
    """Numbers from an array of Python objects, which is what frames give for missing values."""
    if values.dtype.kind != "O":
        kind = "text" if values.dtype.kind in "UST" else str(values.dtype)
        hint = f'. Compare it with a word, as in {name} == "low"' * (kind == "text")
        raise TwtlError(f"signal {name!r} holds {kind}, not real numbers or Booleans{hint}")
    items = values.ravel().tolist()
    if all(isinstance(item, bool | np.bool_) for item in items):
        return values.astype(bool)
    numbers = [_number(item, name, index) for index, item in enumerate(items)]
    return np.array(numbers).reshape(values.shape)


def _number(item: Any, name: str, index: int) -> float:
    if isinstance(item, bool | np.bool_):
        return 1.0 if item else -1.0
    if is_missing(item):
        return np.nan
    if not isinstance(item, str | bytes):
        try:
            return float(item)
        except (TypeError, ValueError, OverflowError):
            pass
    raise TwtlError(f"signal {name!r} holds {item!r:.40} at index {index}, which is not a number")


def _names_in(trace: Any) -> list[Any]:
    if hasattr(trace, "keys"):
        return list(trace.keys())
    for attribute in ("column_names", "columns"):
        if hasattr(trace, attribute):
            return list(getattr(trace, attribute))
    if names := getattr(getattr(trace, "dtype", None), "names", None):
        return list(names)
    raise TwtlError(
        "signals come by name, as in {'x': values} or in a data frame, "
        f"not as {type(trace).__name__}"
    )


def _missing(trace: Trace, name: str) -> TwtlError:
    known = [str(key) for key in _names_in(trace)]
    listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return TwtlError(
        f"the formula reads a signal {name!r}, which is missing.{near_miss(name, known)} "
        f"The signals given are: {listed or 'none'}"
    )
