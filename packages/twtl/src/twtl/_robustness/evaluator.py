"""Offline evaluation: from a trace to margins, robustness and verdicts."""

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.graph import Graph, true_at_zero
from twtl._robustness.inputs import Inputs, Table, input_name
from twtl._robustness.many_lengths import ManyLengths
from twtl._robustness.program import Program, UndefinedMarginError
from twtl._robustness.trace import Array
from twtl._robustness.unroll import Deferred, Unroller, simplified
from twtl._syntax.printer import show
from twtl._syntax.tree import And, Atom, Forever, Node, Semantics, atoms, join

_MARGIN_CELLS = 1 << 22
"""The margins that are held at once where a formula is evaluated from them."""

_MAX_PROGRAMS = 256

_DETACHED = (
    "a signal requires a gradient, and this result has none. Use twtl.torch.robustness for one "
    "that has, or detach the signal"
)


class Evaluator:
    """The programs of one plain tree, each compiled at its first use.

    Its methods take the table of this tree, or that of a larger one.

    Attributes:
        written: The tree as it was given.
        tree: One with the same robustness, which may be quicker to evaluate.
    """

    def __init__(self, tree: Node, semantics: Semantics) -> None:
        self.written, self.tree, self.semantics = tree, simplified(tree, semantics), semantics
        self.atoms, self.inputs = atoms(tree), Inputs(tree)
        self._programs: dict[tuple[int, float], Program | None] = {}

    @cached_property
    def conjuncts(self) -> tuple["Evaluator | None", list["Evaluator"]]:
        """What is to be met once, if anything, and the body of each endless `always`."""
        if not self.written.is_endless:
            return self, []
        parts = self.written.parts if isinstance(self.written, And) else (self.written,)
        once = [part for part in parts if not part.is_endless]
        rules = [Evaluator(p.body, self.semantics) for p in parts if isinstance(p, Forever)]
        return Evaluator(join(And, once), self.semantics) if once else None, rules

    def margins(self, table: Table) -> Array:
        """The margin of each atom: (atoms, rows, samples)."""
        out = np.empty((len(self.atoms), table.rows, table.samples), table.dtype)
        if self.atoms:
            self._run(self.margin_program, table, out)
        return out

    def margins_with_gaps(self, table: Table) -> Array:
        """`margins`, with NaN wherever an atom reads a NaN."""
        out = np.full((len(self.atoms), table.rows, table.samples), np.nan, table.dtype)
        for row, atom in zip(out, self.atoms, strict=True):
            single = Evaluator(atom, self.semantics)
            known = np.ones(row.shape, bool)
            for key in single.inputs.keys:
                known &= ~np.isnan(table.columns[key])
            if known.any():  # Some known sample stands in, so that errors keep their index.
                own = ((key, table.columns[key]) for key in single.inputs.keys)
                filled = {key: np.where(known, x, x.flat[known.argmax()]) for key, x in own}
                np.copyto(row, single.margins(table._replace(columns=filled))[0], where=known)
        return out

    def truths(self, margins: Array) -> Array:
        """Where each atom holds, given the margins of all."""
        ties = self._true_at_zero.reshape(-1, *[1] * (margins.ndim - 1))
        return np.where(ties, margins >= 0, margins > 0)

    def robustness(self, table: Table, *, every_start: bool = False, tie: float = 0.0) -> Array:
        """R from sample 0, (rows, 1), or from every start that has room, (rows, starts).

        With `tie`, a margin of zero counts as `tie` if its atom holds, and as `-tie` if not.
        """
        if table.detached and not tie:
            warnings.warn(_DETACHED, stacklevel=3)
        samples, horizon = table.samples, self.tree.horizon
        length = min(samples - 1, horizon)
        out = np.empty(
            (1, table.rows, max(samples - horizon, 0) if every_start else 1), table.dtype
        )
        if not samples or not out.size:
            out.fill(-np.inf)
        elif (program := self._program(length, tie)) is not None:
            self._run(program, table, out, length=length)
        else:
            self._from_margins(table, out[0], length, tie)
        return out[0]  # type: ignore[no-any-return]

    @property
    def unrolled(self) -> bool:
        """Whether the robustness costs the same from each start, however long the horizon."""
        return self._program(self.tree.horizon, 0.0) is not None

    def break_ties(self, margins: Array, tie: float) -> Array:
        """`margins`, with each zero replaced by `tie` if its atom then holds, else by `-tie`."""
        ties = np.where(self._true_at_zero, tie, -tie).astype(margins.dtype)
        return np.where(margins == 0, ties[:, None, None], margins)

    @cached_property
    def _true_at_zero(self) -> Array:
        return np.array([true_at_zero(atom) for atom in self.atoms], dtype=bool)

    @cached_property
    def margin_program(self) -> Program:
        """From the inputs to the margin of each atom."""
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

    def _from_margins(self, table: Table, out: Array, length: int, tie: float) -> None:
        for rows, starts in _pieces(out.shape, length, _MARGIN_CELLS // max(len(self.atoms), 1)):
            height, count = out[rows, starts].shape
            margins = np.empty((len(self.atoms), height, count + length), out.dtype)
            if self.atoms:
                self._run(self.margin_program, table.cut(starts.start), margins, row=rows.start)
            if tie:
                margins = self.break_ties(margins, tie)
            parts = ManyLengths(margins, self.atoms, self.semantics)
            out[rows, starts] = parts.signal(self.tree, length, 0, count)

    def _run(
        self, program: Program, table: Table, out: Array, *, length: int = 0, row: int = 0
    ) -> None:
        """Run `program` on the rows of the table from `row` on, and explain a NaN."""
        _, height, count = out.shape
        columns = table.columns
        if height < table.rows:
            columns = {key: column[row : row + height] for key, column in columns.items()}
        try:
            program.run([columns[key] for key in program.inputs], out)  # type: ignore[index]
        except UndefinedMarginError as error:
            name, line, index = None, error.row, error.index
            for key in self.inputs.keys:
                if (missing := np.isnan(columns[key][:, : count + length])).any():
                    name = input_name(key)
                    line, index = divmod(int(missing.argmax()), count + length)
                    break
            place = place_in(table.batch, row + line, table.first + index)
            raise undefined(name or error.atom, place) from None


def place_in(batch: tuple[int, ...], row: int, index: int) -> str:
    """How messages name a sample."""
    return f"index {index}" + f" of trace {row}" * bool(batch)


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
