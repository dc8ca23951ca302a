"""How kernels are compiled and cached, and the few primitives that Numba lacks.

Inner loops take pointers. A slice would cost a reference count, and a signed index a test for
wrap-around, which stops a loop from being vectorised.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import config, njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

from twtl._errors import TwtlError

Pointer: TypeAlias = Any

LANES = 4

_pointer_to: Callable[[Any], Any] = types.CPointer

_F = TypeVar("_F", bound=Callable[..., Any])

# This package's kernels allocate nothing, so they need no reference counts.
_BARE: dict[str, Any] = {"no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _F, **options: Any) -> _F:
    """`numba.njit`, with a cache on disk that is safe to ship.

    Where no folder can be written to, the function is compiled in each process. The cache is
    renewed when any module in the function's folder changes, where Numba's own looks at one file.
    Division by zero gives an infinity or NaN, as in NumPy.

    Args:
        function: What to compile, at its first call.
        options: Passed on to `numba.njit`.
    """
    if config.DISABLE_JIT:
        return function
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    compiled = njit(**{"error_model": "numpy", **options})(function)
    with suppress(RuntimeError):  # there is nowhere to put a cache
        compiled.enable_caching()
    return cast(_F, compiled)


def outer(function: _F) -> _F:
    """Compile a function that Python calls, and that lets other threads run."""
    return cast(_F, _refuse) if config.DISABLE_JIT else kernel(function, nogil=True, **_BARE)


def brief(function: _F) -> _F:
    """Compile a function that Python calls, and that is over too soon to let other threads run."""
    return cast(_F, _refuse) if config.DISABLE_JIT else kernel(function, **_BARE)


def _refuse(*_: Any) -> NoReturn:
    raise TwtlError(
        "NUMBA_DISABLE_JIT is set, and twtl's kernels only run compiled. Unset it for this process"
    )


def inner(function: _F) -> _F:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "error_model": "numpy", **_BARE}
    return cast(_F, njit(**options)(function))


@cache
def entry_point(function: Any, *signature: Any) -> Callable[..., Any]:
    """A kernel without the search for its signature, which can take longer than its work.

    Nothing checks the types of the arguments.
    """
    return (
        _refuse() if config.DISABLE_JIT else cast(Callable[..., Any], function.compile(signature))
    )


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def _primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


@_primitive
def first(_: Any, array: Any) -> Any:
    """A pointer to the first element of `array`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return _pointer_to(array.dtype)(array), build


@_primitive
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """`pointer`, moved by `offset` elements."""
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


@_primitive
def address_of(_: Any, pointer: Any) -> Any:
    """`pointer` as an integer."""
    return types.int64(pointer), lambda _, builder, __, a: builder.ptrtoint(a[0], ir.IntType(64))


@_primitive
def located(_: Any, address: Any, like: Any) -> Any:
    """A pointer to `address`, of the type of the pointer `like`."""
    return like(types.intp, like), lambda _, builder, __, a: builder.inttoptr(a[0], a[1].type)


@_primitive
def integers(_: Any, pointer: Any) -> Any:
    """`pointer`, as one to int64."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64).as_pointer())

    return _pointer_to(types.int64)(pointer), build


@_primitive
def narrowed(_: Any, value: Any, like: Any) -> Any:
    """`value` in the precision of the pointer `like`, so that float32 loops stay float32."""
    return like.dtype(like.dtype, like), lambda _, __, ___, args: args[0]


@_primitive
def is_single(_: Any, pointer: Any) -> Any:
    """Whether `pointer` is to float32, as a constant."""
    single = pointer.dtype == types.float32
    return types.boolean(pointer), lambda context, *_: context.get_constant(types.boolean, single)


@_primitive
def add_in_any_order(_: Any, a: Any, b: Any) -> Any:
    """`a + b`, where a sum of many may be regrouped into vectors."""
    return a(a, a), lambda _, builder, __, args: builder.fadd(*args, flags=("reassoc", "nsz"))


class _Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of `LANES` consecutive values in one vector register."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


@_primitive
def load(_: Any, pointer: Any, index: Any) -> Any:
    """The `LANES` values from `pointer[index]`, as a vector that `lesser` and `greater` take."""
    lanes = _Lanes(pointer.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes).as_pointer()
        return builder.load(builder.bitcast(builder.gep(args[0], args[1:]), vector), align=4)

    return lanes(pointer, types.intp), build


@_primitive
def store(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    """Write a vector from `pointer[index]` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], args[1:2]), args[2].type.as_pointer())
        builder.store(args[2], place, align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, lanes), build


@_primitive
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=("contract",))
        return builder.fadd(product, args[2], flags=("contract",))

    return a(a, a, a), build


def _extremum(name: str) -> Callable[..., Any]:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            real = args[0].type
            bits = a.dtype.bitwidth if isinstance(a, _Lanes) else a.bitwidth
            full_name = f"{name}.{f'v{LANES}' if isinstance(a, _Lanes) else ''}f{bits}"
            signature = ir.FunctionType(real, [real, real])
            function = get_or_insert_function(builder.module, signature, full_name)
            # NaN is refused beforehand. These flags keep infinities, and allow one instruction.
            return builder.call(function, args, fastmath=("nnan", "nsz"))

        return a(a, a), build

    return _primitive(typer)


lesser = _extremum("llvm.minnum")
greater = _extremum("llvm.maxnum")


@inner
def extreme(a: Any, b: Any, largest: bool) -> Any:
    """The greater or the lesser. The compiler moves the test out of the loops that call this."""
    return greater(a, b) if largest else lesser(a, b)
