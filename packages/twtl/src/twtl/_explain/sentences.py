"""The one sentence that says why a trace satisfies a formula or does not, and its `Cause`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, assert_never, cast

from twtl._explain.attempts import Attempt, Attempts
from twtl._explain.cause import Cause, Kind
from twtl._explain.wording import Wording
from twtl._syntax.printer import show
from twtl._syntax.tree import (
    Always,
    And,
    Comparison,
    Concat,
    Forever,
    Hold,
    Implies,
    Leaf,
    Named,
    Node,
    Not,
    Or,
    While,
    Within,
    subformulas,
)

_LONGEST_QUOTE = 80


def met_at(attempts: Attempts, attempt: Attempt) -> int:
    """The sample at which a successful attempt had done its work, though a window stays open."""
    node = attempt.node
    if isinstance(node, Implies):
        return met_at(attempts, attempt._replace(node=node.meaning))
    if node.is_state or isinstance(node, Hold | Not | Always):
        return attempts.complete_at(attempt)
    times = [met_at(attempts, part) for part in attempts.parts(attempt) if attempts.verdict(part)]
    pick = min if isinstance(node, Or) else max
    return pick(times) if times else attempts.complete_at(attempt)


class Told(NamedTuple):
    """A sentence or a clause, and the same as data if it tells of a failure."""

    text: str
    cause: Cause | None = None

    def after(self, opening: str) -> "Told":
        return Told(opening + self.text, self.cause)

    def but(self, **changes: Any) -> "Told":
        """The same words, for a cause with these fields changed."""
        return Told(self.text, self.cause and replace(self.cause, **changes))

    def as_sentence(self) -> "Told":
        return Told(f"{self.text[0].upper()}{self.text[1:]}.", self.cause)


def written(node: Node, wording: Wording) -> str:
    """`node` in the user's words."""
    return node.name if isinstance(node, Named) and not node.lag else show(node, wording.period)


def quoted(node: Node, wording: Wording) -> str:
    """The same, short enough for a sentence."""
    text = written(node, wording)
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


@dataclass(frozen=True)
class Sentences:
    """Tells of `attempts` on a stretch of a trace that begins at its sample `offset`."""

    attempts: Attempts
    wording: Wording
    offset: int

    def reason(self, whole: Attempt, verdict: bool | None) -> Told:
        """Why `whole` has `verdict`."""
        attempts = self.attempts
        while isinstance(whole.node, Named) and not whole.node.is_state:
            (whole,) = attempts.parts(whole)
        stages = attempts.stages(whole)
        if verdict:
            return Told(self._success(whole, stages))
        sequence = whole.node
        while isinstance(sequence, Named | While):
            sequence = sequence.body
        where = f"stage {len(stages)} of {len(subformulas(sequence))}" if stages else ""
        if verdict is None:
            if attempts.truths.unknown is not None and attempts.truths.unknown.any():
                first = int(attempts.truths.unknown.any(axis=(0, 1)).argmax())
                if attempts.samples > whole.limit:
                    return Told(f"The verdict depends on a gap. The first is at {self._at(first)}.")
            length = self.wording.length(self.offset + attempts.samples)
            ending = f"The trace ends after {length}, too soon to tell"
            text = f"{ending}: {where} is still open." if where else f"{ending}."
            last, sample = (stages or [whole])[-1], max(attempts.samples - 1, 0)
            return self._told(text, "ended early", last.node, sample).but(stage=len(stages) or None)
        reason = self.failure(whole)
        if where and not self._ended_by_guard(whole):
            reason = reason.after(f"in {where}, ")
        return reason.as_sentence()

    def failure(self, attempt: Attempt, *, searched_from: int | None = None) -> Told:
        """`searched_from` is set if `attempt` is the best of all that start from there on."""
        attempts, (node, start, limit) = self.attempts, attempt
        if isinstance(node, Leaf | Hold) or (node.is_state and not isinstance(node, Implies)):
            text, end = self._short_hold(attempt, searched_from), start + attempts.held(attempt)
            subject = node.body if isinstance(node, Hold) else node
            return self._told(text, "violated rule", subject, min(end, limit))
        parts = list(attempts.parts(attempt))
        if (broken := attempts.broken_at(attempt)) is not None:
            return self._broken_guard(attempt, broken)
        match node:
            case Named():
                return self.failure(parts[0], searched_from=searched_from)
            case While() if attempts.verdict(parts[0]) is False:
                return self.failure(parts[0], searched_from=searched_from)
            case Not(body) if attempts.verdict(parts[0]):
                met = met_at(attempts, parts[0])
                text = f"{self._quoted(body)} was met at {self._at(met)}, and must not be"
                return self._told(text, "violated rule", node, met)
            case Implies(condition) if attempts.verdict(parts[0]):
                verb = "held" if condition.is_state else "was met"
                when = self._at(met_at(attempts, parts[0]))
                opening = f"{self._quoted(condition)} {verb} at {when}, but "
                return self.failure(parts[1]).after(opening)
            case Always() if attempts.verdict(parts[0]) is False:
                return self.failed_start(parts[0])
            case Within(_, delay) if attempts.verdict(parts[-1]) is False:
                told = self.failure(parts[-1], searched_from=start + delay)
                if told.cause and told.cause.kind == "violated rule":
                    return told.but(kind="missed deadline", sample=self.offset + parts[-1].limit)
                return told
            case And():
                return self.failure(min(parts, key=lambda x: attempts.verdict(x) is not False))
            case Or():
                closest = max(parts, key=lambda part: (attempts.progress(part), part.node.horizon))
                return self.failure(closest).after("no alternative was met, and at best ")
            case Concat():
                searched = attempts.gapped and len(parts) > 1
                gap = attempts.complete_at(parts[-2], hopeful=True) + 1 if searched else None
                return self.failure(parts[-1], searched_from=gap).but(stage=len(parts))
            case Not() | Within() | While() | Implies() | Always() | Forever():
                pass
            case _:
                assert_never(node)
        if start + node.horizon <= limit:
            text = f"{self._quoted(node)} cannot be met from {self._at(start)}"
            return self._told(text, "violated rule", node, start)
        text = (
            f"{self._quoted(node)} started at {self._at(start)} and lasts until "
            f"{self._time(start + node.horizon)}, past the deadline at {self._time(limit)}"
        )
        return self._told(text, "missed deadline", node, limit)

    def failed_start(self, attempt: Attempt) -> Told:
        """The failure of the body of an `always`."""
        node, text = attempt.node, self.failure(attempt).text
        while isinstance(node, Named):
            node = node.body
        if not (node.is_state or isinstance(node, Implies)):  # which say when they started
            text = f"counting from {self._at(attempt.start)}, {text}"
        return self._told(text, "violated rule", attempt.node, attempt.start)

    def _told(self, text: str, kind: Kind, node: Node, sample: int) -> Told:
        return Told(text, Cause(kind, None, written(node, self.wording), self.offset + sample))

    def _success(self, whole: Attempt, stages: list[Attempt]) -> str:
        attempts = self.attempts
        if not attempts.verdict(whole) or met_at(attempts, whole) >= attempts.samples:
            return "Whatever follows, the formula is met."
        if not stages:
            return f"{self._quoted(whole.node)} was met at {self._at(met_at(attempts, whole))}."
        times = [self.offset + met_at(attempts, stage) for stage in stages]
        return f"The {len(stages)} stages were met at {self.wording.at_each(times)}."

    def _ended_by_guard(self, attempt: Attempt) -> bool:
        if not isinstance(attempt.node, Named | While):
            return False
        inside = attempt._replace(node=attempt.node.body)
        return self.attempts.broken_at(attempt) is not None or self._ended_by_guard(inside)

    def _broken_guard(self, attempt: Attempt, sample: int) -> Told:
        node = cast(While | Within, attempt.node)
        culprit = cast(Node, node.guard)
        while isinstance(culprit, And):
            held = (self.attempts.verdict(Attempt(part, sample, sample)) for part in culprit.parts)
            culprit = culprit.parts[[verdict is False for verdict in held].index(True)]
        if isinstance(culprit, Not):
            verb = "became true" if isinstance(culprit.body, Comparison) else "was entered"
            text = f"{self._quoted(culprit.body)} {verb} at {self._at(sample)}"
        else:
            verb = "stopped holding" if sample > attempt.start else "was false"
            text = f"{self._quoted(culprit)} {verb} at {self._at(sample)}"
        if isinstance(node, Within):
            text += f", before {self._quoted(node.body)}"
        begun = sum(stage.start <= sample for stage in self.attempts.stages(attempt))
        text += f", during stage {begun}" * bool(begun)
        return self._told(text, "broken guard", culprit, sample).but(stage=begun or None)

    def _short_hold(self, attempt: Attempt, searched_from: int | None) -> str:
        attempts, (node, start, limit) = self.attempts, attempt
        subject = self._quoted(node.body if isinstance(node, Hold) else node)
        held, end = attempts.held(attempt), self._time(limit)
        if start > limit:
            return f"{subject} could not start before {self._at(start)}, past the deadline at {end}"
        if start >= attempts.samples:
            length = self.wording.length(node.horizon + 1)
            return f"{subject} cannot hold for {length} from {self._time(start)} to {end}"
        if not held and searched_from is not None and searched_from < limit:
            last = min(limit, attempts.samples - 1)
            return f"{subject} never held from {self._at(searched_from)} to {self._time(last)}"
        if not held:
            return f"{subject} was false at {self._at(start)}"
        last = start + held - 1
        when = f"from {self._time(start)} to" if held > 1 else "at"
        unknown = attempts.truths.unknown
        most = "at most " * (unknown is not None and bool(unknown[..., start : last + 1].any()))
        share = self.wording.share(held, node.horizon + 1)
        text = f"{subject} held for {most}{share}, {when} {self._time(last)}"
        if last < limit and last == attempts.samples - 1:
            return f"{text}, too late to finish by {end}"
        return f"{text}, when time ran out" if last == limit else text

    def _quoted(self, node: Node) -> str:
        return quoted(node, self.wording)

    def _at(self, sample: int) -> str:
        return self.wording.at(self.offset + sample)

    def _time(self, sample: int) -> str:
        return self.wording.time(self.offset + sample)
