"""The one sentence that says why a trace satisfies a formula, or does not."""

from typing import assert_never

from twtl._explain.attempts import Attempt, Attempts
from twtl._syntax.printer import show
from twtl._syntax.tree import And, Concat, Hold, Leaf, Named, Node, Not, Or, Within

_LONGEST_QUOTE = 80


def sentence(attempts: Attempts, whole: Attempt, verdict: bool | None) -> str:
    """Why `whole` has `verdict`."""
    while isinstance(whole.node, Named) and not whole.node.is_state:
        (whole,) = attempts.parts(whole)
    stages = list(attempts.parts(whole)) if isinstance(whole.node, Concat) else []
    if verdict:
        return _success(attempts, whole, stages)
    where = ""
    if isinstance(whole.node, Concat):
        where = f"stage {len(stages)} of {len(whole.node.parts)}"
    if verdict is None:
        ending = f"The trace ends after {_count(attempts.samples)}, too soon to tell"
        return f"{ending}: {where} is still open." if where else f"{ending}."
    reason = _failure(attempts, whole)
    return f"In {where}, {reason}." if where else f"{reason[0].upper()}{reason[1:]}."


def met_at(attempts: Attempts, attempt: Attempt) -> int:
    """The sample at which a successful attempt had done its work, though a window stays open."""
    if attempt.node.is_state or isinstance(attempt.node, Hold | Not):
        return attempts.complete_at(attempt)
    times = [met_at(attempts, part) for part in attempts.parts(attempt) if attempts.verdict(part)]
    return min(times) if isinstance(attempt.node, Or) else max(times)


def _success(attempts: Attempts, whole: Attempt, stages: list[Attempt]) -> str:
    if not attempts.verdict(whole) or met_at(attempts, whole) >= attempts.samples:
        return "Whatever follows, the formula is met."
    if not stages:
        return f"{_quoted(whole.node)} was met at sample {met_at(attempts, whole)}."
    *earlier, last = [str(met_at(attempts, stage)) for stage in stages]
    return f"The {len(stages)} stages were met at samples {', '.join(earlier)} and {last}."


def _failure(attempts: Attempts, attempt: Attempt, *, searched_from: int | None = None) -> str:
    """`searched_from` is set if `attempt` is the best of all that start from there on."""
    node, start, limit = attempt
    if node.is_state or isinstance(node, Leaf | Hold):
        return _short_hold(attempts, attempt, searched_from)
    parts = list(attempts.parts(attempt))
    match node:
        case Named():
            return _failure(attempts, parts[0], searched_from=searched_from)
        case Not(body) if attempts.verdict(parts[0]):
            return (
                f"{_quoted(body)} was met at sample {met_at(attempts, parts[0])}, and must not be"
            )
        case Within(_, delay) if attempts.verdict(parts[0]) is False:
            return _failure(attempts, parts[0], searched_from=start + delay)
        case And():
            return _failure(
                attempts, min(parts, key=lambda part: attempts.verdict(part) is not False)
            )
        case Or():
            closest = max(parts, key=attempts.progress)
            return f"no alternative was met, and at best {_failure(attempts, closest)}"
        case Concat():
            return _failure(attempts, parts[-1], searched_from=_gap_start(attempts, parts))
        case Not() | Within():
            pass
        case _:
            assert_never(node)
    return (
        f"{_quoted(node)} started at sample {start} and lasts until {start + node.horizon}, "
        f"past the deadline at {limit}"
    )


def _gap_start(attempts: Attempts, stages: list[Attempt]) -> int | None:
    return attempts.complete_at(stages[-2]) + 1 if attempts.gapped and len(stages) > 1 else None


def _short_hold(attempts: Attempts, attempt: Attempt, searched_from: int | None) -> str:
    node, start, limit = attempt
    subject = _quoted(node.body if isinstance(node, Hold) else node)
    held = attempts.held(attempt)
    if start > limit:
        return f"{subject} could not start before sample {start}, past the deadline at {limit}"
    if start >= attempts.samples:
        return f"{subject} cannot hold for {_count(node.horizon + 1)} from {start} to {limit}"
    if not held and searched_from is not None and searched_from < limit:
        last = min(limit, attempts.samples - 1)
        return f"{subject} never held from sample {searched_from} to {last}"
    if not held:
        return f"{subject} was false at sample {start}"
    last = start + held - 1
    when = f"at {start}" if held == 1 else f"from {start} to {last}"
    text = f"{subject} held for {held} of {node.horizon + 1} samples, {when}"
    if last < limit and last == attempts.samples - 1:
        return f"{text}, too late to finish by {limit}"
    return f"{text}, when time ran out" if last == limit else text


def _quoted(node: Node) -> str:
    text = node.name if isinstance(node, Named) else show(node)
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def _count(samples: int) -> str:
    return "1 sample" if samples == 1 else f"{samples} samples"
