"""From a formula's tree to its machine, under each reading and with shifted deadlines."""

from collections.abc import Iterable
from itertools import chain
from typing import assert_never

from twtl._automata.machines import Clock, Guarded, Holding, Machine, Parallel, Search, Stages
from twtl._syntax.lengths import lengths, stretches
from twtl._syntax.tree import (
    And,
    Concat,
    Constant,
    Forever,
    Hold,
    Leaf,
    Node,
    Not,
    Or,
    Semantics,
    Shorthand,
    While,
    Within,
    endless,
)


def machine_of(node: Node, semantics: Semantics) -> Machine:
    """The machine that is done when `node`, a tree without names, is satisfied."""
    machine = _build(node, semantics, shift=0, gaps=semantics == "gapped")
    # Only a gap could run past the horizon, where the verdict stops reading.
    return Clock(machine, node.horizon + 1, "early") if semantics == "gapped" else machine


def shifted_machine(node: Node, shift: int | None) -> Machine:
    """The eager machine with each deadline outside a negation moved by `shift`. None lifts them."""
    return _build(node, "eager", shift, gaps=False)


def shifts_machine(node: Node, shifts: Iterable[int | None], *, need_all: bool) -> Machine:
    """The machine of the words that satisfy `node` under all of `shifts`, or under any."""
    return Parallel([shifted_machine(node, shift) for shift in shifts], need_all=need_all)


def loosest_machine(node: Node) -> Machine:
    """A machine that accepts every word that some shift accepts, and perhaps others."""
    return _build(node, "eager", shift=None, gaps=True)


def _build(node: Node, semantics: Semantics, shift: int | None, gaps: bool) -> Machine:
    if node.is_state or isinstance(node, Leaf):
        return Holding(node, 1)
    match node:
        case Hold(duration, body):
            return Holding(body, duration + 1)
        case Not(body):
            inner = _build(body, semantics, shift=0, gaps=semantics == "gapped")
            return Clock(inner, body.horizon + 1, "negating")
        case And(parts) | Or(parts):
            machines = [_build(part, semantics, shift, gaps) for part in parts]
            return Parallel(machines, need_all=isinstance(node, And))
        case Concat(parts):
            later = _from_any_start if gaps else _build
            rest = [later(part, semantics, shift, gaps) for part in parts[1:]]
            return Stages([_build(parts[0], semantics, shift, gaps), *rest])
        case Within(body, start, end, guard):
            if guard is None:
                window = _after(start, _from_any_start(body, semantics, shift, gaps))
            else:
                window = _after(start, Search(_build(body, semantics, shift, gaps), guard), guard)
            if shift is None:
                return window
            samples = max(end + shift + 1, 0)
            return Clock(window, samples, "early" if semantics == "eager" else "closing")
        case While(body, guard):
            inner = _build(body, semantics, shift, gaps)
            if stretches(body, semantics):  # it counts as complete at its lengths only
                ends = chain(*lengths(body, semantics))
                inner = Parallel([Clock(inner, end + 1, "closing") for end in ends], need_all=False)
            return Guarded(inner, guard)
        case Shorthand():
            return _build(node.meaning, semantics, shift, gaps)
        case Forever():
            raise endless("automaton, plan or verification")
        case _:
            assert_never(node)


def _from_any_start(node: Node, semantics: Semantics, shift: int | None, gaps: bool) -> Machine:
    if isinstance(node, Within) and semantics != "eager" and node.guard is None:
        body, start, end = node.body, node.start, node.end
        if body.horizon <= end - start and not stretches(body, semantics):
            # A closing window that may start late closes when its body is met, or at `end` if
            # that is later. Saying so spares one attempt for each sample of its width.
            met = _after(start, _from_any_start(body, semantics, shift, gaps))
            return Parallel([met, Holding(Constant(True), end + 1)], need_all=True)
    return Search(_build(node, semantics, shift, gaps))


def _after(samples: int, machine: Machine, guard: Node | None = None) -> Machine:
    return Stages([Holding(guard or Constant(True), samples), machine]) if samples else machine
