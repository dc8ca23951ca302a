"""A tree under one reading: what every operation on formulas takes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from twtl._errors import TwtlError, near_miss
from twtl._robustness.evaluator import Evaluator
from twtl._syntax.lengths import check_windows
from twtl._syntax.printer import show
from twtl._syntax.tree import SEMANTICS, Atom, Node, Semantics, has_then, plain, unnamed


@dataclass(frozen=True, init=False, repr=False)
class Specification:
    """A checked tree and its reading. `Formula` adds the operations, and describes the fields."""

    tree: Node = field(compare=False)
    asked: Semantics | None = field(compare=False)
    allow_infeasible: bool = field(compare=False)
    semantics: Semantics
    plain: Node

    def __init__(
        self, tree: Node, semantics: Semantics | None = None, allow_infeasible: bool = False
    ) -> None:
        vars(self).update(tree=tree, asked=semantics, allow_infeasible=allow_infeasible)
        vars(self).update(semantics=reading(tree, semantics), plain=plain(tree))
        if not allow_infeasible:
            check_windows(tree, self.semantics)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tree, self.asked, self.allow_infeasible)

    def __str__(self) -> str:
        return show(unnamed(self.tree))

    @property
    def endless(self) -> bool:
        """Whether the formula has an `always` without bounds."""
        return self.tree.is_endless

    @property
    def horizon(self) -> int:
        """Evaluation from sample i reads the samples i to i + horizon. For `always f` it is f's."""
        return self.tree.horizon

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the signals that the formula reads, in the order of their first use."""
        return self.evaluator.inputs.signals

    @property
    def vector_signals(self) -> tuple[str, ...]:
        """Those of `signals` that have several numbers a sample."""
        return tuple(name for name in self.signals if name in self.evaluator.inputs.vectors)

    @property
    def word_signals(self) -> tuple[str, ...]:
        """Those of `signals` that hold words."""
        return tuple(name for name in self.signals if name in self.evaluator.inputs.words)

    @property
    def lookback(self) -> int:
        """How many samples back `prev` reads: 0 if the formula has none."""
        return self.evaluator.inputs.lag

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """The distinct comparisons and propositions as trees, in the order of their first use."""
        return self.evaluator.atoms

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.plain, self.semantics)


def check_formula(formula: object) -> None:
    """Refuse text, or anything else, where a formula is due."""
    if not isinstance(formula, Specification):
        raise TwtlError(f"this takes a formula from twtl.parse, not {type(formula).__name__}")


def reading(tree: Node, asked: Semantics | None) -> Semantics:
    """The reading of `tree`: "eager" if it has `then`, and else that `asked` for, or "window"."""
    check_semantics(asked)
    if not has_then(tree):
        return asked or "window"
    if asked not in (None, "eager"):
        raise TwtlError(
            f"`then` means the 'eager' reading, and {asked!r} was asked for. Leave the reading "
            "out, or write * in place of `then`"
        )
    return "eager"


def check_semantics(semantics: object) -> None:
    """Refuse a reading that does not exist."""
    if semantics not in (None, *SEMANTICS):
        raise TwtlError(
            f"unknown semantics {semantics!r}.{near_miss(str(semantics), SEMANTICS)} "
            f"The readings are {', '.join(SEMANTICS)}"
        )
