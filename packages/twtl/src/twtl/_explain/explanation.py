"""Explanations: each sub-formula's verdict, robustness and deciding sample on one trace."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from twtl._completion.always import Outcome, outcome
from twtl._errors import TwtlError
from twtl._explain.account import Account
from twtl._explain.parts import Part, table
from twtl._explain.sentences import Told, quoted
from twtl._explain.wording import Wording
from twtl._robustness.inputs import input_name
from twtl._robustness.specification import Specification
from twtl._robustness.trace import Trace
from twtl._syntax.printer import show
from twtl._syntax.terms import walk
from twtl._syntax.tree import And, Concat, Forever, Named, Node, While, join, subformulas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explanation:
    """Why a trace satisfies a formula or does not. Made by `Formula.explain`, and printable.

    Attributes:
        satisfied: The verdict: None if the trace is too short to tell, or if it depends on a gap.
        lower, upper: Bounds on the robustness, which are equal if the trace settles it.
        sentence: The reason, in one sentence.
        cause: The same as a `Cause`. None if the trace is satisfied, or if a gap leaves it open.
        open_from: For `always f`, the first start that was still open when the trace ended.
    """

    def __init__(
        self,
        formula: Specification,
        trace: Trace,
        *,
        gaps: bool = False,
        wording: Wording | None = None,
    ) -> None:
        inputs = formula.evaluator.inputs.table(trace)
        if inputs.batch:
            raise TwtlError(
                f"an explanation is of one trace, not of a batch of {inputs.rows}. "
                "Take one with {name: values[i] for name, values in batch.items()}"
            )
        self.formula, self._wording = formula, wording or Wording()
        inputs = inputs if formula.endless else inputs.cut(0, formula.horizon + 1)
        self._samples, gaps = inputs.samples, gaps and inputs.has_gaps
        self.signals = {input_name(key): column[0].copy() for key, column in inputs.columns.items()}
        once, rules = formula.evaluator.conjuncts
        written = list(_conjuncts(formula.tree))
        self._once, self._rules = None, []
        if once:
            tree = join(And, [part for part in written if not part.is_endless])
            self._once = Account(tree, once, inputs, 0, self._wording, gaps)
        for node, rule in zip([x for x in written if x.is_endless], rules, strict=True):
            found = outcome(rule, inputs, gaps=gaps)
            body = next(x.body for x in walk(node) if isinstance(x, Forever))
            self._rules.append(
                (node, found, Account(body, rule, inputs, found.start, self._wording, gaps))
            )

        results: list[Account | Outcome] = [found for _, found, _ in self._rules]
        results += [self._once] if self._once else []
        verdicts = {result.verdict for result in results}
        self.satisfied = False if False in verdicts else None if None in verdicts else True
        self.lower: float = min(result.lower for result in results)
        self.upper: float = min(result.upper for result in results)
        opened = [found.open_from for _, found, _ in self._rules if found.open_from is not None]
        self.open_from = min(opened, default=None)
        self.sentence, self.cause = self._reason()

    @property
    def parts(self) -> list[Part]:
        """Every sub-formula in the order of the text, the whole formula first.

        The rules of an endless formula come last, each with its body at the start that decided it.
        """
        return [part for _, part in self._rows]

    @property
    def stages(self) -> list[Part]:
        """The stages of the formula if it is a sequence, and otherwise the whole of it."""
        skipped = Named | While if not self.formula.endless else Named | While | And
        at, node = next((i, x) for i, (x, _) in enumerate(self._rows) if not isinstance(x, skipped))
        if not isinstance(node, Concat):
            return self.parts[:1]
        below = [part for part in self.parts[at:] if part.depth == self.parts[at].depth + 1]
        return below[: len(node.parts)]

    def plot(self) -> Figure:
        """The signals with their deciding samples, above a timeline of the windows and holds."""
        from twtl._explain.plot import plot_explanation

        samples = max(self._samples, self.formula.horizon + 1)
        return plot_explanation(
            self.formula.tree, self.signals, samples, self.sentence, self._rows, self._wording
        )

    def table(self) -> str:
        """`parts` as aligned text."""
        return table(self.parts, self._wording)

    def __repr__(self) -> str:
        return f"{self.sentence}\n\n{self.table()}"

    def _reason(self) -> Told:
        once, wording = self._once, self._wording
        if once and once.verdict == self.satisfied and not (self.satisfied and self._rules):
            return once.sentences.reason(once.whole, once.verdict)
        node, found, account = min(
            (rule for rule in self._rules if rule[1].verdict == self.satisfied),
            key=lambda rule: rule[1].start,
        )
        if found.verdict is False:
            reason = account.sentences.failed_start(account.whole)
            if isinstance(node, Named):
                reason = reason.after(f"in {quoted(node, wording)}, ").but(text=node.name)
            return reason.as_sentence()
        if found.verdict is None:
            return account.sentences.reason(account.whole, None)
        text = (
            quoted(node, wording) + " was"
            if len(self._rules) == 1
            else f"The {len(self._rules)} rules were"
        )
        text += f" never violated in {wording.length(self._samples)}"
        if self.open_from is not None:
            text += f", though the starts from {wording.at(self.open_from)} on were still open"
        opening = f"{once.sentences.reason(once.whole, True).text} " if once else ""
        return Told(f"{opening}{text}.")

    @cached_property
    def _rows(self) -> list[tuple[Node, Part]]:
        def endless(node: Node, depth: int, verdict: bool | None, low: float, high: float) -> Part:
            return Part(
                show(node, self._wording.period),
                depth,
                0,
                verdict,
                None,
                low if low == high else None,
            )

        depth = int(len(self._rules) + bool(self._once) > 1)
        rows = list(self._once.rows(depth)) if self._once else []
        for node, found, account in self._rules:
            rows.append((node, endless(node, depth, found.verdict, found.lower, found.upper)))
            rows += account.rows(depth + 1)
        if depth:
            tree = self.formula.tree
            rows.insert(0, (tree, endless(tree, 0, self.satisfied, self.lower, self.upper)))
        return rows


def _conjuncts(node: Node) -> Iterator[Node]:
    """Each `always` of an endless formula, under its name if it has one, and the rest."""
    if node.is_endless and any(isinstance(x, And) and x.is_endless for x in walk(node)):
        for part in subformulas(node):
            yield from _conjuncts(part)
    else:
        yield node
