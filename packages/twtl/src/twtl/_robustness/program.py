"""A graph as instructions on registers, and the tiling and threads that run it over traces."""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from twtl._kernels import pointwise as op
from twtl._kernels.offline import interpreter
from twtl._robustness.graph import Graph, Ref
from twtl._robustness.trace import Array, as_numbers
from twtl._syntax.tree import Atom

_TILE_BYTES = 8 * 1024
"""The size of a register, so that a pass reads and writes within the first-level cache."""

_PIECE = 1 << 18
"""The samples that are converted at once, and that a thread takes at once."""

_MAX_THREADS = 8


class Reach(NamedTuple):
    """The shifts, from `first` to `first + span`, at which one start time reads a value."""

    first: int
    span: int


class UndefinedMarginError(Exception):
    """The margin of `atom` is NaN at a sample."""

    def __init__(self, atom: Atom, row: int, index: int) -> None:
        self.atom, self.row, self.index = atom, row, index


class Program:
    """The instructions that compute `roots`, checking the samples 0 to `length` for NaN.

    Attributes:
        inputs: The key of each input, and how much of it a start time reads.
        graph, roots: As given.
        reaches: The steps that are needed, in order, and how much of each a start time reads.
    """

    def __init__(self, graph: Graph, roots: Sequence[Ref], length: int) -> None:
        self.graph, self.roots = graph, roots
        self.reaches = reaches = _reaches(graph, roots, length)
        sources = [number for number in reaches if graph.steps[number].op == op.INPUT]
        self.inputs: dict[Hashable, Reach] = {graph.steps[n].key: reaches[n] for n in sources}
        self._external = len(sources) + len(roots)
        self._span = max(reach.span for reach in reaches.values())
        self._blamed: dict[int, Atom] = {}
        self._slots = 0

        registers = {number: register for register, number in enumerate(sources)}
        for register, root in enumerate(roots, len(sources)):
            if reaches[root.step] == (root.shift, 0):  # it can be written where it is wanted
                registers.setdefault(root.step, register)
        self._code = np.array(self._instructions(graph, roots, reaches, registers), dtype=float)
        self._slots += 2  # scratch
        self._spans = [reach.span for reach in self.inputs.values()]

    def _instructions(
        self,
        graph: Graph,
        roots: Sequence[Ref],
        reaches: dict[int, Reach],
        registers: dict[int, int],
    ) -> list[tuple[float, ...]]:
        code: list[tuple[float, ...]] = []
        uses = Counter(ref.step for number in reaches for ref in graph.steps[number].operands)
        uses.update(root.step for root in roots)
        free: list[int] = []

        def operand(ref: Ref, first: int) -> tuple[int, int, int]:
            reach = reaches[ref.step]
            return registers[ref.step], first + ref.shift - reach.first, reach.span

        for number, (first, span) in reaches.items():
            step = graph.steps[number]
            if number not in registers:
                if not free:
                    free.append(self._external + self._slots)
                    self._slots += 1
                registers[number] = free.pop()
            own = registers[number], 0, span
            if step.op != op.INPUT:
                a, b = ([operand(ref, first) for ref in step.operands] * 2 or [own, own])[:2]
                code.append((step.op, *own, *a, *b, step.width, step.k, step.offset))
            if number in graph.checked:
                self._blamed[len(code)] = graph.checked[number]
                code.append((op.CHECK, *own * 3, 0, 0, 0))
            uses.subtract(ref.step for ref in step.operands)
            for finished in {number, *(ref.step for ref in step.operands)}:
                if not uses[finished] and registers[finished] >= self._external:
                    free.append(registers[finished])
        for register, root in enumerate(roots, len(self.inputs)):
            if registers[root.step] != register:
                code.append((op.AFFINE, register, 0, 0, *operand(root, 0) * 2, 0, 1, 0))
        return code

    def run(self, inputs: Sequence[Array], out: Array, *, paired: bool = False) -> None:
        """Fill `out`, (roots, rows, starts).

        Args:
            inputs: For each of `self.inputs`, (rows, starts + span) or wider, from its first shift.
            out: Contiguous along its last axis. Its type is the precision of the arithmetic.
            paired: Whether each even row is a lower bound, and the next its upper bound.

        Raises:
            UndefinedMarginError: If a checked value is NaN.
        """
        _, rows, starts = out.shape
        if not out.size:
            return
        if rows * (starts + self._span) <= _PIECE:
            self._run_piece(inputs, out, paired, 0, 0)
            return
        height, count = self._tile(rows, starts, _PIECE, halos=16)
        corners = [(r, s) for r in range(0, rows, height) for s in range(0, starts, count)]

        def piece(corner: tuple[int, int]) -> None:
            row, start = corner
            cut = [values[row : row + height, start:] for values in inputs]
            self._run_piece(cut, out[:, row : row + height, start : start + count], paired, *corner)

        if (threads := min(_threads(), len(corners) // 4)) > 1:
            # Threads that end with the call leave nothing behind for a fork to break.
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(piece, corners))
        else:
            for corner in corners:
                piece(corner)

    def _tile(self, rows: int, starts: int, size: int, halos: int) -> tuple[int, int]:
        """The rows and starts of about `size` samples. Rows come in pairs, for intervals."""
        count = min(starts, max(size - self._span, halos * self._span))
        return min(rows, max(size // (count + self._span) // 2, 1) * 2), count

    def _run_piece(
        self, inputs: Sequence[Array], out: Array, paired: bool, row: int, start: int
    ) -> None:
        _, rows, starts = out.shape
        dtype, size = out.dtype, out.itemsize
        run, locate = interpreter(dtype)
        height, count = rows, starts
        if rows * (starts + self._span) * size > _TILE_BYTES:
            height, count = self._tile(rows, starts, _TILE_BYTES // size, halos=6)
        # Whole cache lines, and an odd number of them, so that slots do not evict each other.
        slot = (height * (count + self._span) * size // 64 + 1 | 1) * 64
        workspace = np.empty((self._slots * slot + 64) // size, dtype)
        places = np.empty((self._external + self._slots, 2), np.int64)
        copies = []  # `places` keeps nothing alive
        for index, values in enumerate(inputs):
            n = starts + self._spans[index]
            if values.dtype != dtype or not locate(places, index, values, rows, n):
                copies.append(as_numbers(values[:, :n], dtype))
                if not locate(places, index, copies[-1], rows, n):
                    raise AssertionError("a program was given too few samples")
        failed, line, index = run(
            self._code, places, len(inputs), out, workspace, slot, height, count, paired
        )
        if failed >= 0:
            raise UndefinedMarginError(self._blamed[failed], row + line, start + index)


def _reaches(graph: Graph, roots: Sequence[Ref], length: int) -> dict[int, Reach]:
    """The reach of each step that is needed, in the order of the steps."""
    ends = dict.fromkeys(graph.checked, (0, length))

    def need(ref: Ref, first: int, last: int) -> None:
        first, last = first + ref.shift, last + ref.shift
        known = ends.get(ref.step, (first, last))
        ends[ref.step] = min(first, known[0]), max(last, known[1])

    for root in roots:
        need(root, 0, 0)
    for number, step in reversed(list(enumerate(graph.steps))):
        if number in ends:
            for ref in step.operands:
                need(ref, ends[number][0], ends[number][1] + step.width - 1)
    return {number: Reach(first, last - first) for number, (first, last) in sorted(ends.items())}


def _threads() -> int:
    """The cores that this process may use, or `TWTL_THREADS`."""
    if (chosen := os.environ.get("TWTL_THREADS", "")).isdecimal():
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)
