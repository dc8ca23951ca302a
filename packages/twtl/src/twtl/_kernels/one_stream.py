"""A monitor's step for one stream, straight from the caller's dict.

One stream's step is quicker than a Python loop over its signals, so the kernel looks them up
itself, through CPython's stable interface. It holds the GIL, and only borrows references.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import NativeValue, models, register_model, unbox
from numpy.typing import NDArray

from twtl._kernels.native import Pointer, address_of, at, brief, entry_point, first, inner, integers
from twtl._kernels.online import (
    FAILED,
    FLAGS,
    HEADER,
    LOWER,
    MEMORY,
    REGISTERS,
    SIGNALS,
    UNCHANGED,
    UPPER,
    VERDICT,
    advance_all,
)


class _ObjectType(types.Type):  # type: ignore[misc]
    """The Numba type of a Python object that is only passed on."""


_OBJECT = _ObjectType("borrowed object")
register_model(_ObjectType)(models.OpaqueModel)
unbox(_ObjectType)(lambda _, value, __: NativeValue(value))

_tuple_item = types.ExternalFunction("PyTuple_GetItem", _OBJECT(_OBJECT, types.intp))
_dict_item = types.ExternalFunction("PyDict_GetItem", _OBJECT(_OBJECT, _OBJECT))
_is_instance = types.ExternalFunction("PyObject_IsInstance", types.intc(_OBJECT, _OBJECT))
_as_double = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))


@inner
def _read(inputs: Pointer, sample: Any, keys: Any, count: int, flags: int) -> bool:
    """`flags` has a bit for each of the first inputs that may be Boolean."""
    kind = _tuple_item(keys, count)
    false, true = address_of(_tuple_item(keys, count + 1)), address_of(_tuple_item(keys, count + 2))
    for index in range(count):
        value = _dict_item(sample, _tuple_item(keys, index))
        address = address_of(value)
        if (address == false or address == true) and flags >> min(index, 63) & 1:  # noqa: SIM109
            inputs[index] = 1 if address == true else -1
        elif address and _is_instance(value, kind) == 1:
            inputs[index] = _as_double(value)
        else:
            return False
    return True


@brief
def _update(block: NDArray[Any], sample: Any, keys: Any) -> tuple[float, float, bool | None] | None:
    """Advance by `sample`. `keys` is the signals' names, then `float`, `False` and `True`.

    Returns:
        None if nothing changed, and else the bounds and verdict. If a signal is missing or is of
        another type, or a check fails, the stream stays as it was and the bounds are crossed.
    """
    memory = first(block)
    header = integers(memory)
    inputs = at(memory, header[REGISTERS])
    read = _read(inputs, sample, keys, header[SIGNALS], header[FLAGS])
    status = advance_all(memory) if read else FAILED
    if status == UNCHANGED:
        return None
    results = at(memory, HEADER)
    lower, upper = (1.0, 0.0) if status >= FAILED else (results[LOWER], results[UPPER])
    return lower, upper, results[VERDICT] > 0 if results[VERDICT] else None


def updater() -> Callable[[NDArray[Any], dict[str, Any], tuple[Any, ...]], Any]:
    """`_update`, by its quickest way in."""
    return entry_point(_update, MEMORY, _OBJECT, _OBJECT)
