"""The path that satisfies a formula soonest or, failing that, with the least relaxation."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from twtl._automata.construction import loosest_machine, machine_of, shifted_machine
from twtl._automata.machines import Parallel
from twtl._completion.windows import alternatives, is_monotone, windows
from twtl._deadlines.relaxation import relaxation
from twtl._errors import TwtlError
from twtl._formula import Formula
from twtl._planning.grid import plot_run
from twtl._planning.product import MAX_PAIRS, Product
from twtl._planning.system import Run, System
from twtl._robustness.specification import Specification
from twtl._syntax.terms import walk
from twtl._syntax.tree import Concat, Node, While, Within

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

_LEAST_BLIND_SEARCH = 100


class NoPlanError(TwtlError):
    """No path satisfies the formula, however late its deadlines."""


@dataclass(frozen=True)
class Plan(Run):
    """A run that satisfies `formula` if `satisfied`, and otherwise comes closest in time.

    `relaxation` is `formula.relaxation(trace)`, which always reads the formula under "eager".
    `completed_at` is the sample at which the formula, or its relaxation, is complete.
    """

    satisfied: bool
    relaxation: float
    completed_at: int
    formula: Formula = field(repr=False)
    graph: networkx.Graph = field(repr=False, compare=False)
    labels: str = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the plan on a graph whose nodes are (row, column) pairs."""
        outcome = "Satisfied" if self.satisfied else f"Relaxation {self.relaxation:+}, complete"
        return plot_run(self, self.graph, self.labels, f"{outcome} at step {self.completed_at}", ax)


def plan(
    formula: Formula,
    graph: networkx.Graph,
    start: Any,
    *,
    goal: Literal["soonest", "slack"] = "soonest",
    labels: str = "labels",
    duration: str = "duration",
    max_relaxation: int | None = None,
    max_pairs: int = MAX_PAIRS,
) -> Plan:
    """The path from `start` that satisfies `formula` soonest, or else the one least late.

    Each node's `labels` attribute is the set of propositions true there, or a dict of signals.
    Each edge's `duration` is a whole number of steps, 1 if absent. To wait, a node needs an edge to
    itself. `start` is a node, whose label is sample 0, or a list of nodes to choose from. With
    `goal="slack"` the plan has the least relaxation, even where that is below zero.

    Raises `NoPlanError` if no path satisfies any relaxation (up to `max_relaxation`, if given).
    Relaxation reads a formula as "eager", and is refused where that would change its meaning.
    """
    if goal not in ("soonest", "slack"):
        raise TwtlError(f"goal is 'soonest' or 'slack', not {goal!r}")
    if max_relaxation is not None and max_relaxation < 0:
        raise TwtlError(f"max_relaxation is 0 or more, not {max_relaxation}")
    system = System(formula, graph, start, labels, duration)
    product = Product(system, max_pairs)
    places = None
    if goal == "soonest":
        places = product.shortest_success(machine_of(formula.plain, formula.semantics))
        if places is None and _reading_matters(formula):
            raise NoPlanError(
                f"no path satisfies {formula}. {_only_eager(formula, 'The least late path')}"
            )
    else:
        check_relaxable(formula, "plan(goal='slack')")
        places = _with_most_slack(formula, product)
    places = places or _least_late(formula, product, max_relaxation)
    run = system.run(places)
    satisfied = bool(formula.satisfied(run.trace))
    shift = relaxation(formula, run.trace)
    return Plan(
        run.nodes, run.times, run.trace, satisfied, shift, len(places) - 1, formula, graph, labels
    )


def check_relaxable(formula: Specification, call: str) -> None:
    """Refuse to move the deadlines of a formula whose answers would change under "eager"."""
    if _reading_matters(formula):
        raise TwtlError(_only_eager(formula, call))


def _reading_matters(formula: Specification) -> bool:
    """Whether "eager" would accept other runs, among those that last long enough."""
    if formula.semantics == "eager":
        return False
    for node in walk(formula.plain):
        if isinstance(node, Concat) and formula.semantics == "gapped":
            return True
        # These depend on when a window inside them ends.
        inside = node.parts[:-1] if isinstance(node, Concat) else ()
        timed = (node.body,) if isinstance(node, Within | While) else inside
        if any(map(windows, timed)):
            return True
    return False


def _only_eager(formula: Specification, what: str) -> str:
    return (
        f"{what} needs relaxation, which reads a formula as 'eager': each stage starts as soon as "
        f"the one before is met. This one means something else under {formula.semantics!r}. "
        "Join its stages with `then`, or parse it with semantics='eager'"
    )


def _with_most_slack(formula: Formula, product: Product) -> list[int] | None:
    """The path of least relaxation, if that is 0 or less."""
    tree = formula.plain

    @cache
    def with_slack(slack: int) -> list[int] | None:
        shifts = [-slack] if is_monotone(tree) else range(-slack, 1)
        machines = [shifted_machine(tree, shift) for shift in shifts]
        if formula.semantics != "eager":  # the path has to last until its windows close
            machines.append(machine_of(tree, formula.semantics))
        both = Parallel(machines, need_all=True) if machines[1:] else machines[0]
        return product.shortest_success(both)

    if with_slack(0) is None:
        return None
    useless = max((window.end + 1 for window in windows(tree)), default=0)
    return with_slack(first_true(lambda slack: with_slack(slack) is None, 1, useless) - 1)


def _least_late(formula: Formula, product: Product, limit: int | None) -> list[int]:
    """The path of least relaxation, given that none satisfies the formula."""
    tree = formula.plain

    @cache
    def late_by(shift: int | None) -> list[int] | None:
        return product.shortest_success(shifted_machine(tree, shift))

    if formula.semantics != "eager" and late_by(0):
        raise NoPlanError(
            f"no path lasts until the windows of {formula} close, as {formula.semantics!r} needs. "
            "Under semantics='eager' some path satisfies it"
        )
    if unhurried := late_by(None):
        enough = int(relaxation(formula, product.system.trace(unhurried)))
        limit = enough if limit is None else min(limit, enough)
    elif is_monotone(tree) or not any(_might_do(one, product) for one in alternatives(tree)):
        raise NoPlanError(f"no path satisfies {formula}, however late its deadlines")
    elif limit is None:
        # Only a path that misses one deadline and meets another can help. Nothing bounds its shift.
        limit = max(formula.horizon, _LEAST_BLIND_SEARCH)
    shifts = range(1, limit + 1)
    if is_monotone(tree):
        shifts = shifts[first_true(lambda shift: late_by(shift) is not None, 1, limit) - 1 :]
    for shift in shifts:
        if places := late_by(shift):
            return places
    raise NoPlanError(
        f"no path satisfies {formula} with its deadlines up to {limit:,} steps later. "
        "Raise max_relaxation to look further"
    )


def _might_do(tree: Node, product: Product) -> bool:
    """False only if no path satisfies `tree` under any shift."""
    machine = shifted_machine(tree, None) if is_monotone(tree) else loosest_machine(tree)
    return product.shortest_success(machine) is not None


def first_true(test: Callable[[int], bool], low: int, high: int) -> int:
    """The least of low..high that passes `test`, or high + 1. All later ones must pass too."""
    return low + bisect_left(range(low, high + 1), True, key=test)
