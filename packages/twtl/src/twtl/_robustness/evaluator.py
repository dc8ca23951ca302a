"""Offline evaluation: from a trace to margins, robustness and verdicts."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.graph import Graph, true_at_zero
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.program import Program, UndefinedMarginError
from twtl._robustness.trace import (
    Array,
    Trace,
    boolean_in_arithmetic,
    precision,
    read_signals,
    read_trace,
)
from twtl._robustness.unroll import Deferred, Unroller, simplified
from twtl._syntax.printer import show
from twtl._syntax.tree import Atom, Node, Semantics, Signal, atoms, signals, walk

_MARGIN_CELLS = 1 << 22
"""The margins that are held at once where a formula is evaluated from them."""

_MAX_PROGRAMS = 256


class Evaluator:
    """The programs of one tree without names, each compiled at its first use."""

    def __init__(self, tree: Node, semantics: Semantics) -> None:
        self.tree, self.semantics = simplified(tree, semantics), semantics
        self.atoms, self.signals = atoms(tree), signals(tree)
        self.numeric = frozenset(item.name for item in walk(tree) if isinstance(item, Signal))
        self._programs: dict[tuple[int, float], Program | None] = {}

    def margins(self, trace: Trace) -> Array:
        """The margin of each atom: (atoms, *shape of the signals)."""
        columns, shape = read_signals(trace, self.signals)
        rows, width = math.prod(shape[:-1]), math.prod(shape[-1:])
        out = np.empty((len(self.atoms), rows, width), precision(columns))
        if self.atoms:
            table = self._table(columns, rows, width)
            self._run(self._margin_program, table, out, batched=len(shape) > 1)
        return out.reshape((len(self.atoms), *shape))

    def atom_values(self, trace: Trace) -> tuple[Array, Array]:
        """`margins`, and where each atom holds."""
        margins = self.margins(trace)
        ties = self._true_at_zero.reshape(-1, *[1] * (margins.ndim - 1))
        return margins, np.where(ties, margins >= 0, margins > 0)

    def robustness(self, trace: Trace, *, every_start: bool = False, tie: float = 0.0) -> Array:
        """R from sample 0, () or (batch,), or with one more axis from every start that has room.

        With `tie`, a margin of zero counts as `tie` if its atom holds, and as `-tie` if not.
        """
        columns, shape = read_trace(trace, self.signals)
        rows, samples = shape if len(shape) == 2 else (1, shape[0])
        table = self._table(columns, rows, samples)
        length = min(samples - 1, self.tree.horizon)
        starts = max(samples - self.tree.horizon, 0) if every_start else 1
        out = np.empty((1, rows, starts), precision(columns))
        if not samples or not out.size:
            out.fill(-np.inf)
        elif (program := self._program(length, tie)) is not None:
            self._run(program, table, out, length=length, batched=len(shape) == 2)
        else:
            self._from_margins(table, out[0], length, tie, batched=len(shape) == 2)
        return out.reshape((*shape[:-1], starts) if every_start else shape[:-1])

    def leading_margins(self, trace: Trace) -> tuple[Array, tuple[int, ...]]:
        """The margins up to the horizon, (atoms, rows, samples), and the batch's shape."""
        columns, shape = read_trace(trace, self.signals)
        rows, samples = shape if len(shape) == 2 else (1, shape[0])
        table = self._table(columns, rows, samples)
        size = (len(self.atoms), rows, min(samples, self.tree.horizon + 1))
        out = np.empty(size, precision(columns))
        if self.atoms:
            self._run(self._margin_program, table, out, batched=len(shape) == 2)
        return out, shape[:-1]

    def break_ties(self, margins: Array, tie: float) -> Array:
        """`margins`, with each zero replaced by `tie` if its atom then holds, else by `-tie`."""
        ties = np.where(self._true_at_zero, tie, -tie).astype(margins.dtype)
        return np.where(margins == 0, ties[:, None, None], margins)

    @cached_property
    def _true_at_zero(self) -> Array:
        return np.array([true_at_zero(atom) for atom in self.atoms], dtype=bool)

    @cached_property
    def _margin_program(self) -> Program:
        graph = Graph()
        return Program(graph, [graph.margin(atom) for atom in self.atoms], 0)

    def _program(self, length: int, tie: float) -> Program | None:
        """The program from signals to R, or None if a part has too many lengths to unroll."""
        try:
            return self._programs[length, tie]
        except KeyError:
            pass
        graph = Graph()
        unroller = Unroller(graph, self.semantics, lambda atom: graph.margin(atom, tie))
        root = unroller.value(self.tree, length)
        for atom in self.atoms:  # NaN is an error in parts that do not fit, too
            graph.margin(atom)
        program = Program(graph, [root], length)
        unrolled = not any(isinstance(key, Deferred) for key in program.inputs)
        if len(self._programs) >= _MAX_PROGRAMS:
            self._programs.clear()
        self._programs[length, tie] = result = program if unrolled else None
        return result

    def _table(self, columns: Sequence[Array], rows: int, samples: int) -> dict[str, Array]:
        table = {}
        for index, name in enumerate(self.signals):
            column = columns[index]
            if column.dtype.kind == "b" and name in self.numeric:
                raise boolean_in_arithmetic(name)
            table[name] = column.reshape(rows, samples)
        return table

    def _from_margins(
        self, table: dict[str, Array], out: Array, length: int, tie: float, *, batched: bool
    ) -> None:
        for rows, starts in _pieces(out.shape, length, _MARGIN_CELLS // max(len(self.atoms), 1)):
            height, count = out[rows, starts].shape
            margins = np.empty((len(self.atoms), height, count + length), out.dtype)
            if self.atoms:
                corner = rows.start, starts.start
                self._run(self._margin_program, table, margins, batched=batched, corner=corner)
            if tie:
                margins = self.break_ties(margins, tie)
            profiles = ManyLengths(margins, self.atoms, self.semantics)
            out[rows, starts] = profiles.signal(self.tree, length, 0, count)

    def _run(
        self,
        program: Program,
        table: dict[str, Array],
        out: Array,
        *,
        batched: bool,
        length: int = 0,
        corner: tuple[int, int] | None = None,
    ) -> None:
        """Run `program` on the part of the table that begins at `corner`, and explain a NaN."""
        row, start = corner or (0, 0)
        _, height, count = out.shape
        if corner:
            table = {name: column[row : row + height, start:] for name, column in table.items()}
        try:
            program.run([table[name] for name in program.inputs], out)  # type: ignore[index]
        except UndefinedMarginError as error:
            name, line, index = None, error.row, error.index
            for candidate, column in table.items():
                if (missing := np.isnan(column[:, : count + length])).any():
                    name, (line, index) = candidate, divmod(int(missing.argmax()), count + length)
                    break
            place = f"index {start + index}" + (f" of trace {row + line}" if batched else "")
            raise undefined(name or error.atom, place) from None


def undefined(cause: Atom | str, place: str) -> TwtlError:
    """The error for a NaN in the signal of that name, or in the arithmetic of that atom."""
    if isinstance(cause, str):
        return TwtlError(f"signal {cause!r} is NaN or missing at {place}")
    return TwtlError(
        f"{show(cause)} has no value at {place}: its arithmetic gives NaN, as 0 / 0, inf - inf "
        "and the root of a negative number do"
    )


def _pieces(shape: tuple[int, ...], length: int, cells: int) -> Iterator[tuple[slice, slice]]:
    count = min(shape[1], max(cells, 4 * length))
    height = max(cells // (count + length), 1)
    for row in range(0, shape[0], height):
        for start in range(0, shape[1], count):
            yield slice(row, row + height), slice(start, start + count)
