"""A tree under one reading: what every operation on formulas takes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from twtl._errors import TwtlError, near_miss
from twtl._robustness.evaluator import Evaluator
from twtl._syntax.lengths import check_windows
from twtl._syntax.printer import show
from twtl._syntax.tree import SEMANTICS, Atom, Node, Semantics, unnamed


@dataclass(frozen=True, repr=False)
class Specification:
    """A checked tree and its reading. `Formula` adds the operations, and describes the fields."""

    tree: Node = field(compare=False)
    semantics: Semantics = "window"
    allow_infeasible: bool = field(default=False, compare=False)
    plain: Node = field(init=False)

    def __post_init__(self) -> None:
        check_semantics(self.semantics)
        object.__setattr__(self, "plain", unnamed(self.tree))
        if not self.allow_infeasible:
            check_windows(self.tree, self.semantics)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tree, self.semantics, self.allow_infeasible)

    def __str__(self) -> str:
        return show(self.plain)

    @property
    def horizon(self) -> int:
        """Evaluation from sample i reads the samples i to i + horizon."""
        return self.tree.horizon

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the signals that the formula reads, in the order of their first use."""
        return self.evaluator.signals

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


def check_semantics(semantics: object) -> None:
    """Refuse a reading that does not exist."""
    if semantics not in SEMANTICS:
        raise TwtlError(
            f"unknown semantics {semantics!r}.{near_miss(str(semantics), SEMANTICS)} "
            f"The readings are {', '.join(SEMANTICS)}"
        )
