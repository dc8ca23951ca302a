"""From signals as users bring them to what kernels read: one number a sample for each input.

An input is a plain signal, or something that is worked out beforehand: an earlier value, an entry
of a vector, a vector's norm, or the code of a word.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, assert_never

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import (
    Array,
    Trace,
    as_array,
    boolean_in_arithmetic,
    is_missing,
    needs_gradient,
    one_shape,
    precision,
    read_signal,
    read_signals,
    read_vector,
)
from twtl._syntax.printer import show, show_name, show_term
from twtl._syntax.terms import Arithmetic, Length, Measured, Number, Signal, Term, Word, walk
from twtl._syntax.tree import Comparison, Node, Proposition, atoms, signals

Input: TypeAlias = str | Signal | Length
"""A plain signal goes by its name."""

Signals: TypeAlias = dict[str, Array]
"""Numbers by a signal's name. A vector has one more axis, the last."""

_INFIX = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Library(NamedTuple):
    """What it takes to read signals, and to derive inputs, in one library of arrays."""

    scalar: Callable[[Trace, str], Any]
    vector: Callable[[Trace, str], Any]
    norm: Callable[[Any], Any]
    array: Callable[[Any], Any]


def _norm(vectors: Array) -> Array:
    """Several times as quick as `np.linalg.norm`, on many short vectors."""
    floats = vectors if vectors.dtype.kind == "f" else vectors * 1.0
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", floats, floats)))


NUMPY = Library(read_signal, read_vector, _norm, np.asarray)


class Table(NamedTuple):
    """The inputs of one trace or a batch, each of shape (rows, samples)."""

    columns: dict[Input, Array]
    batch: tuple[int, ...]
    rows: int
    samples: int
    dtype: np.dtype[Any]
    first: int = 0
    """Where in the user's trace the table begins."""
    detached: bool = False
    """Whether a signal came as a tensor that needs a gradient."""

    @property
    def has_gaps(self) -> bool:
        return any(x.dtype.kind == "f" and np.isnan(x).any() for x in self.columns.values())

    def cut(self, start: int, stop: int | None = None) -> "Table":
        """The samples from `start` to before `stop`."""
        kept = range(self.samples)[start:stop]
        columns = {key: column[:, start:stop] for key, column in self.columns.items()}
        return self._replace(columns=columns, samples=len(kept), first=self.first + kept.start)


class Inputs:
    """The inputs of a tree.

    Attributes:
        keys: The inputs, in the order of their first use.
        numeric: Those that arithmetic reads, and that so cannot be Boolean.
        vectors: For each vector signal, the entries that it must have.
        words: The signals of words.
        lag: The most samples that an input looks back.
        direct: Whether the inputs are just the signals.
    """

    def __init__(self, tree: Node) -> None:
        self.signals, self.keys = signals(tree), inputs_of(tree)
        self.numeric = frozenset(
            key for atom in atoms(tree) if isinstance(atom, Comparison) for key in inputs_of(atom)
        )
        read = [x for x in walk(tree) if isinstance(x, Signal | Proposition)]
        self.lag = max((x.lag for x in read), default=0)
        self.vectors = {
            name: 1 for key in self.keys if isinstance(key, Length) for name in signals(key)
        }
        for x in read:
            if x.index is not None:
                self.vectors[x.name] = max(self.vectors.get(x.name, 0), x.index + 1)
        self.words = _word_signals(tree)
        self.direct = self.keys == self.signals and not self.words
        for key in self.keys:
            whole = Signal(key) if isinstance(key, str) else key
            if isinstance(whole, Signal) and whole.index is None and whole.name in self.vectors:
                name = show_name(whole.name)
                raise TwtlError(
                    f"{name} is used both as a vector and as a number. Take an entry, as in "
                    f"{name}[0]. Inside norm() of one argument, every signal is a vector"
                )

    def of(self, trace: Trace) -> tuple[list[Array], tuple[int, ...]]:
        """The inputs of signals of any one shape, whose last axis is time, and that shape."""
        if self.direct:
            return read_signals(trace, self.signals)
        given, shape = self.read(trace)
        return self.derive(lambda name, lag: _earlier(given[name], lag, len(shape) - 1)), shape

    def table(self, trace: Trace) -> Table:
        """The inputs of a trace of shape (T,) or (batch, T)."""
        values, shape = self.of(trace)
        self.check_shape(shape)
        return self.tabled(values, shape, needs_gradient(trace, self.signals))

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse signals that are neither one trace nor a batch."""
        if len(shape) not in (1, 2):
            if not shape and self.vectors:
                name = next(iter(self.vectors))
                raise TwtlError(
                    f"signal {name!r} is read as a vector, so it has shape (T, entries) or "
                    "(batch, T, entries). For the size of a number, write abs(x)"
                )
            which = f"signal {self.signals[0]!r}" if self.signals else "the trace"
            raise TwtlError(f"{which} has shape {shape}, but a trace has shape (T,) or (batch, T)")

    def tabled(self, values: list[Array], shape: tuple[int, ...], detached: bool = False) -> Table:
        """The table of inputs that all have `shape`."""
        rows, samples = math.prod(shape[:-1]), shape[-1] if shape else 1
        columns: dict[Input, Array] = {}
        for key, column in zip(self.keys, values, strict=True):
            if column.dtype.kind == "b" and key in self.numeric:
                raise boolean_in_arithmetic(input_name(key))
            columns[key] = column.reshape(rows, samples)
        return Table(columns, shape[:-1], rows, samples, precision(values), 0, detached)

    def read(
        self, trace: Trace, library: Library = NUMPY
    ) -> tuple[dict[str, Any], tuple[int, ...]]:
        """The signals as numbers, and their one shape, without a vector's last axis."""
        given = {name: self._signal(trace, name, library) for name in self.signals}
        scalars = [x[..., 0] if name in self.vectors else x for name, x in given.items()]
        return given, one_shape(scalars, self.signals) if given else read_signals(trace, ())[1]

    def derive(self, signal: Callable[[str, int], Any], library: Library = NUMPY) -> list[Any]:
        """The inputs, where `signal(name, lag)` gives a signal that many samples earlier."""

        def value(term: Term) -> Any:
            match term:
                case Signal(name, lag, index):
                    whole = signal(name, lag)
                    return whole if index is None else whole[..., [index]]
                case Number(number):
                    return number
                case Arithmetic(infix, operands):
                    each = [x * 1.0 for x in map(value, operands)]  # unsigned ones would wrap
                    return -each[0] if infix == "neg" else reduce(_INFIX[infix], each)
                case Length(vector):
                    return library.norm(value(vector))
                case Word():
                    raise AssertionError("a word is no input")
                case _:
                    assert_never(term)

        inputs = []
        for key in self.keys:
            if isinstance(key, Length):
                _check_sizes(key, signal)
            with np.errstate(all="ignore"):
                values = library.array(value(Signal(key) if isinstance(key, str) else key))
            inputs.append(
                values[..., 0] if isinstance(key, Signal) and key.index is not None else values
            )
        return inputs

    def _signal(self, trace: Trace, name: str, library: Library) -> Any:
        if name in self.words:
            return library.array(_codes(as_array(trace, name), name))
        if name not in self.vectors:
            return library.scalar(trace, name)
        values = library.vector(trace, name)
        if not values.ndim or values.shape[-1] < self.vectors[name]:
            raise TwtlError(
                f"signal {name!r} has shape {tuple(values.shape)}, but the formula reads it as a "
                f"vector of {self.vectors[name]} or more entries along the last axis"
            )
        return values


class Recent:
    """The last samples of some streams, from which `prev` is read."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._past: dict[str, list[Array]] = {}

    def derive(self, sample: Signals, fresh: Array) -> list[Array]:
        """The inputs at the next `sample`, which is the first of the streams that are `fresh`."""
        return self._inputs.derive(lambda name, lag: self._history(name, sample[name], fresh)[lag])

    def keep(self, sample: Signals, fresh: Array, moved: Array) -> None:
        """Note that the streams that `moved` have taken `sample`."""
        for name, values in sample.items() if self._inputs.lag else ():
            history = self._history(name, values, fresh)
            self._past[name] = [np.where(moved, new.T, old.T).T for new, old in pairwise(history)]

    def _history(self, name: str, values: Array, fresh: Array) -> list[Array]:
        past = self._past.get(name, [values] * self._inputs.lag)
        if past and past[0].shape != values.shape:
            raise TwtlError(f"signal {name!r} had shape {past[0].shape}, and now {values.shape}")
        return [values, *(np.where(fresh, values.T, old.T).T for old in past)]


def input_of(term: Signal | Length) -> Input:
    """The key under which kernels read `term`."""
    return term.name if isinstance(term, Signal) and not term.lag and term.index is None else term


def inputs_of(item: Measured) -> tuple[Input, ...]:
    """The inputs that `item` reads, in the order of their first use."""

    def found(part: Measured) -> Iterator[Input]:
        part = part.signal if isinstance(part, Proposition) else part
        if isinstance(part, Signal | Length):
            yield input_of(part)
        else:
            for child in part.children:
                yield from found(child)

    return tuple(dict.fromkeys(found(item)))


def input_name(key: Input) -> str:
    """How messages name an input."""
    return key if isinstance(key, str) else show_term(key)


def word_code(word: str) -> float:
    """A number that stands for `word`, in any letter case. An empty word is missing."""
    if not (text := word.strip().casefold()):
        return math.nan
    return float(int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest()))


def _codes(values: Array, name: str) -> Array:
    items = values.ravel().tolist()
    codes = {}
    for item in dict.fromkeys(items):
        text = item.decode(errors="replace") if isinstance(item, bytes) else item
        if not isinstance(text, str) and not is_missing(text):
            raise TwtlError(f"signal {name!r} holds {item!r:.40}, but it is compared with a word")
        codes[item] = word_code(text) if isinstance(text, str) else math.nan
    return np.array([codes[item] for item in items], float).reshape(values.shape)


def _word_signals(tree: Node) -> frozenset[str]:
    """The signals that are compared with a word. They may also be compared with each other."""
    comparisons = [atom for atom in atoms(tree) if isinstance(atom, Comparison)]
    quoted = [x for x in comparisons if Word in (type(x.left), type(x.right))]
    words = frozenset(name for comparison in quoted for name in signals(comparison))
    for atom in atoms(tree) if words else ():
        read = set(signals(atom))
        equality = isinstance(atom, Comparison) and atom.relation in ("==", "!=")
        whole = all(
            isinstance(side, Word) or (isinstance(side, Signal) and side.index is None)
            for side in atom.children
        )
        if read & words and not (equality and whole and read <= words):
            raise TwtlError(
                f"{min(read & words)!r} is a signal of words, so {show(atom)} has no meaning. "
                "Compare it with a quoted word, by == or !="
            )
    return words


def _check_sizes(norm: Length, signal: Callable[[str, int], Array]) -> None:
    whole = [x.name for x in walk(norm) if isinstance(x, Signal) and x.index is None]
    if len({signal(name, 0).shape[-1] for name in whole}) > 1:
        sizes = " and ".join(f"{name!r} has {signal(name, 0).shape[-1]}" for name in whole)
        raise TwtlError(f"the vectors of {show_term(norm)} differ in size: {sizes} entries")


def _earlier(values: Array, lag: int, axis: int) -> Array:
    if not lag or axis < 0:
        return values
    return values.take(earlier_indices(values.shape[axis], lag), axis)


def earlier_indices(samples: int, lag: int) -> Array:
    """The sample that `lag` times `prev` reads at each one."""
    return np.maximum(np.arange(samples) - lag, 0)
