"""Whether every run of a transition system satisfies a formula, or some relaxation of it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from twtl._automata.construction import machine_of, shifted_machine, shifts_machine
from twtl._automata.machines import Holding
from twtl._completion.windows import is_monotone, windows
from twtl._deadlines.relaxation import relaxation
from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._planning.planning import check_relaxable, first_true
from twtl._planning.product import MAX_PAIRS, Product
from twtl._planning.system import Run, System
from twtl._syntax.lengths import extent
from twtl._syntax.tree import Constant

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True)
class Verification:
    """The answer of `verify`, which is true in an `if` when it `holds`.

    If `loops_to` is set, the counterexample's last node is its node of that index again, and the
    run goes round for ever. With `relaxed=True`, `relaxation` is the most that any run is late by:
    0 if none is late, and inf if the check fails.
    """

    holds: bool
    counterexample: Run | None = None
    loops_to: int | None = None
    relaxation: float | None = None

    def __bool__(self) -> bool:
        return self.holds


def verify(
    formula: Formula,
    graph: networkx.Graph,
    start: Any,
    *,
    relaxed: bool = False,
    labels: str = "labels",
    duration: str = "duration",
    max_pairs: int = MAX_PAIRS,
) -> Verification:
    """Check that every run from `start` satisfies `formula`, or with `relaxed` a relaxation of it.

    A run goes on for ever, or until a node with no edge out. The graph and `start` are as for
    `plan`. Without `relaxed`, a counterexample stops where the formula is lost.
    """
    product = Product(System(formula, graph, start, labels, duration), max_pairs)
    if relaxed:
        check_relaxable(formula, "verify(relaxed=True)")
        return _verify_relaxed(formula, product)
    places = product.shortest_failure(machine_of(formula.plain, formula.semantics))
    return Verification(True) if places is None else Verification(False, product.system.run(places))


def _verify_relaxed(formula: Formula, product: Product) -> Verification:
    tree, system = formula.plain, product.system
    # A run that fails with no deadlines may still pass with some, which then join the check.
    shifts: list[int | None] = [None]
    while failure := product.endless_failure(shifts_machine(tree, shifts, need_all=False)):
        places, loop = failure
        word = places
        if loop is not None:
            # On a lasso, a window's body is met within one more turn or never.
            samples = formula.horizon + (len(windows(tree)) + 1) * len(places)
            turns = 0 if is_monotone(tree) else samples // (len(places) - loop) + 1
            word = places + places[loop:] * turns
        shift = relaxation(formula, system.trace(word))
        if shift == math.inf:
            return _failed(system, places, loop)
        shifts.append(int(max(shift, 0)))

    def enough(shift: int) -> bool:
        if is_monotone(tree):
            return product.shortest_failure(shifted_machine(tree, shift)) is None
        either = shifts_machine(tree, range(shift + 1), need_all=False)
        return product.shortest_failure(either) is None

    low = high = 0
    while not enough(high):
        low, high = high + 1, 2 * high + 1
    late = first_true(enough, low, high - 1)
    if formula.semantics != "eager":
        horizon = extent(tree, "window", lambda window: window.end + late, longest=True)
        if product.shortest_failure(Holding(Constant(True), int(horizon) + 1)):
            raise TwtlError(
                f"some run ends before the windows of {formula} close, which {formula.semantics!r} "
                "counts as failure. To ask only whether they are met, use semantics='eager'"
            )
    return Verification(True, relaxation=late)


def _failed(system: System, places: list[int], loop: int | None) -> Verification:
    if loop is None:
        return Verification(False, system.run(places), relaxation=math.inf)
    # The loop may have closed along an edge. Turn it until it closes at a node.
    places = [*places, places[loop]]
    while not system.at_node(places[loop]):
        loop += 1
        places.append(places[loop])
    run = system.run(places)
    return Verification(False, run, run.times.index(loop), math.inf)
