"""A graph of operations on signals over start times: what formulas are compiled to."""

import math
from collections.abc import Hashable
from functools import partial, reduce
from typing import NamedTuple, assert_never

from twtl._kernels import pointwise as op
from twtl._robustness.inputs import input_of, word_code
from twtl._syntax.terms import Arithmetic, Length, Number, Operator, Signal, Term, Word
from twtl._syntax.tree import Atom, Comparison, Proposition

_BINARY = {"+": op.ADD, "-": op.SUBTRACT, "*": op.MULTIPLY, "/": op.DIVIDE}
_FUNCTIONS = {"abs": op.ABS, "sqrt": op.SQRT, "exp": op.EXP, "log": op.LOG, "sin": op.SIN}
_FUNCTIONS |= {"cos": op.COS, "atan2": op.ATAN2, "^": op.POWER}


class Ref(NamedTuple):
    """The value of step `step`, read `shift` samples later."""

    step: int
    shift: int = 0

    def later(self, samples: int) -> "Ref":
        return Ref(self.step, self.shift + samples)


class Operation(NamedTuple):
    """One operation. `key` says what an `INPUT` stands for."""

    op: int
    operands: tuple[Ref, ...] = ()
    width: int = 1
    k: float = 0.0
    offset: float = 0.0
    key: Hashable = None


def true_at_zero(atom: Atom) -> bool:
    """Whether `atom` holds where its margin is zero."""
    return isinstance(atom, Comparison) and atom.relation in ("<=", ">=")


class Graph:
    """Steps in an order in which they can be run. Equal steps are made once.

    Attributes:
        checked: The steps that must not be NaN, and the atom to blame for each.
    """

    def __init__(self) -> None:
        self.steps: list[Operation] = []
        self.checked: dict[int, Atom] = {}
        self._numbers: dict[Operation, int] = {}

    def add(self, step: Operation) -> Ref:
        """The value of `step`. A shift that all its operands share is moved to the result."""
        shift = min((ref.shift for ref in step.operands), default=0)
        if shift:
            step = step._replace(operands=tuple(ref.later(-shift) for ref in step.operands))
        number = self._numbers.setdefault(step, len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
        return Ref(number, shift)

    def input(self, key: Hashable) -> Ref:
        return self.add(Operation(op.INPUT, key=key))

    def constant(self, value: float) -> Ref:
        return self.add(Operation(op.FILL, k=value))

    def extreme(self, a: Ref, b: Ref, *, largest: bool) -> Ref:
        """The greater or the lesser of two values."""
        absorbing = math.inf if largest else -math.inf
        for one, other in ((a, b), (b, a)):
            step = self.steps[one.step]
            if step.op == op.FILL and math.isinf(step.k):
                return one if step.k == absorbing else other
        return a if a == b else self.add(Operation(op.GREATER if largest else op.LESSER, (a, b)))

    def slide(self, ref: Ref, width: int, *, largest: bool) -> Ref:
        """The extremum of `width` consecutive values."""
        kind, step = op.SLIDE_MAX if largest else op.SLIDE_MIN, self.steps[ref.step]
        if width == 1 or step.op == op.FILL:
            return ref
        if step.op == kind:
            ref, width = step.operands[0].later(ref.shift), width + step.width - 1
        return self.add(Operation(kind, (ref,), width))

    def until(self, guard: Ref, ref: Ref, width: int) -> Ref:
        """The best of `width` consecutive values, each cut to the least of `guard` before it."""
        fixed = self.steps[guard.step]
        if fixed.op == op.FILL and math.isinf(fixed.k):
            return self.slide(ref, width if fixed.k > 0 else 1, largest=True)
        if width == 1 or self.steps[ref.step].op == op.FILL:
            return ref
        return self.add(Operation(op.UNTIL, (guard, ref), width))

    def negate(self, ref: Ref) -> Ref:
        """A formula's negation, moved inside sliding extrema so that monitors can match them."""
        step = self.steps[ref.step]
        if step.op == op.FILL:
            return self.constant(-step.k)
        if step.op == op.NEGATE:
            return step.operands[0].later(ref.shift)
        if step.op in (op.SLIDE_MIN, op.SLIDE_MAX):
            inside = self.negate(step.operands[0].later(ref.shift))
            return self.slide(inside, step.width, largest=step.op == op.SLIDE_MIN)
        return self.add(Operation(op.NEGATE, (ref,), k=-1.0))

    def margin(self, atom: Atom, tie: float = 0.0) -> Ref:
        """The margin of `atom`, computed from inputs whose keys are each an `Input`.

        With `tie`, a margin of zero becomes `tie` where the atom holds and `-tie` where it does
        not. Minima, maxima and negations of such margins have the verdict as their sign.
        """
        match atom:
            case Proposition():
                ref = self._check(self._term(atom.signal, atom), atom)
            case Comparison(left, "==" | "!=" as relation, right):
                sides = tuple(self._check(self._term(side, atom), atom) for side in (left, right))
                ref = self.add(Operation(op.EQUAL, sides, k=1.0 if relation == "==" else -1.0))
            case Comparison(left, relation, right):
                high, low = (left, right) if relation in (">", ">=") else (right, left)
                ref = self._check(self._binary("-", self._operand(high, atom), low, atom), atom)
            case _:
                assert_never(atom)
        return (
            self.add(Operation(op.TIE, (ref,), k=tie if true_at_zero(atom) else -tie))
            if tie
            else ref
        )

    def _check(self, ref: Ref, atom: Atom) -> Ref:
        self.checked.setdefault(ref.step, atom)
        return ref

    def _operand(self, term: Term, atom: Atom) -> Ref | float:
        return term.value if isinstance(term, Number) else self._term(term, atom)

    def _term(self, term: Term, atom: Atom) -> Ref:
        match term:
            case Signal() | Length():
                return self.input(input_of(term))
            case Number(value):
                return self.constant(value)
            case Word(text):
                return self.constant(word_code(text))
            case Arithmetic(operator, operands):
                return self._arithmetic(operator, operands, atom)
            case _:
                assert_never(term)

    def _arithmetic(self, operator: Operator, operands: tuple[Term, ...], atom: Atom) -> Ref:
        if operator == "^" and operands[1] == Number(2.0):
            operator, operands = "*", (operands[0], operands[0])
        if operator in _BINARY:
            ref = self._binary(operator, self._operand(operands[0], atom), operands[1], atom)
            for operand in operands[2:]:
                ref = self._binary(operator, ref, operand, atom)
            return ref
        refs = [self._term(operand, atom) for operand in operands]
        if operator in ("min", "max", "^"):  # These can swallow a NaN.
            refs = [self._check(ref, atom) for ref in refs]
        if operator in ("min", "max"):
            return reduce(partial(self.extreme, largest=operator == "max"), refs)
        if operator == "neg":
            return self._affine(refs[0], -1.0, -0.0)
        if operator == "norm":
            squares = [self.add(Operation(op.MULTIPLY, (ref, ref))) for ref in refs]
            total = reduce(lambda a, b: self.add(Operation(op.ADD, (a, b))), squares)
            return self.add(Operation(op.SQRT, (total,)))
        return self.add(Operation(_FUNCTIONS[operator], tuple(refs)))

    def _binary(self, operator: str, left: Ref | float, term: Term, atom: Atom) -> Ref:
        """`left operator term`, in one pass where a side is a number."""
        right = self._operand(term, atom)
        match left, operator, right:
            case (Ref() as ref, "+", float(k)) | (float(k), "+", Ref() as ref):
                return self._affine(ref, 1.0, k)
            case (Ref() as ref, "*", float(k)) | (float(k), "*", Ref() as ref):
                return self._affine(ref, k, -0.0)
            case Ref() as ref, "-", float(k):
                return self._affine(ref, 1.0, -k)
            case float(k), "-", Ref() as ref:
                return self._affine(ref, -1.0, k)
        sides = tuple(x if isinstance(x, Ref) else self.constant(x) for x in (left, right))
        return self.add(Operation(_BINARY[operator], sides))

    def _affine(self, ref: Ref, factor: float, offset: float) -> Ref:
        return self.add(Operation(op.AFFINE, (ref,), k=factor, offset=offset))
