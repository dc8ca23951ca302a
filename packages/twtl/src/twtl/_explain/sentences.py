"""The one sentence that says why a trace satisfies a formula, or does not."""

from twtl._explain.attempts import Attempt, Story
from twtl._syntax.printer import show
from twtl._syntax.tree import And, Concat, Hold, Named, Node, Not, Or, Within

_LONGEST_QUOTE = 80


def sentence(story: Story, whole: Attempt, verdict: bool | None) -> str:
    """Why `whole` has `verdict`."""
    while isinstance(whole.node, Named) and not whole.node.is_state:
        (whole,) = story.parts(whole)
    stages = list(story.parts(whole)) if isinstance(whole.node, Concat) else []
    if verdict:
        return _success(story, whole, stages)
    where = ""
    if isinstance(whole.node, Concat):
        where = f"stage {len(stages)} of {len(whole.node.parts)}"
    if verdict is None:
        ending = f"The trace ends after {_count(story.samples)}, too soon to tell"
        return f"{ending}: {where} is still open." if where else f"{ending}."
    reason = _failure(story, whole)
    return f"In {where}, {reason}." if where else f"{reason[0].upper()}{reason[1:]}."


def met_at(story: Story, attempt: Attempt) -> int:
    """The sample at which a successful attempt had done its work, though a window stays open."""
    if attempt.node.is_state or isinstance(attempt.node, Hold | Not):
        return story.complete_at(attempt)
    times = [met_at(story, part) for part in story.parts(attempt) if story.verdict(part)]
    return min(times) if isinstance(attempt.node, Or) else max(times)


def _success(story: Story, whole: Attempt, stages: list[Attempt]) -> str:
    if not story.verdict(whole) or met_at(story, whole) >= story.samples:
        return "Whatever follows, the formula is met."
    if not stages:
        return f"{_quoted(whole.node)} was met at sample {met_at(story, whole)}."
    *earlier, last = [str(met_at(story, stage)) for stage in stages]
    return f"The {len(stages)} stages were met at samples {', '.join(earlier)} and {last}."


def _failure(story: Story, attempt: Attempt, *, searched_from: int | None = None) -> str:
    """`searched_from` is set if `attempt` is the best of all that start from there on."""
    node, start, limit = attempt
    if node.is_state or isinstance(node, Hold):
        return _short_hold(story, attempt, searched_from)
    parts = list(story.parts(attempt))
    match node:
        case Named():
            return _failure(story, parts[0], searched_from=searched_from)
        case Not(body) if story.verdict(parts[0]):
            return f"{_quoted(body)} was met at sample {met_at(story, parts[0])}, and must not be"
        case Within(_, delay) if story.verdict(parts[0]) is False:
            return _failure(story, parts[0], searched_from=start + delay)
        case And():
            return _failure(story, min(parts, key=lambda part: story.verdict(part) is not False))
        case Or():
            closest = max(parts, key=story.progress)
            return f"no alternative was met, and at best {_failure(story, closest)}"
        case Concat():
            return _failure(story, parts[-1], searched_from=_gap_start(story, parts))
    return (
        f"{_quoted(node)} started at sample {start} and lasts until {start + node.horizon}, "
        f"past the deadline at {limit}"
    )


def _gap_start(story: Story, stages: list[Attempt]) -> int | None:
    return story.complete_at(stages[-2]) + 1 if story.gapped and len(stages) > 1 else None


def _short_hold(story: Story, attempt: Attempt, searched_from: int | None) -> str:
    node, start, limit = attempt
    subject = _quoted(node.body if isinstance(node, Hold) else node)
    held = story.held(attempt)
    if start > limit:
        return f"{subject} could not start before sample {start}, past the deadline at {limit}"
    if start >= story.samples:
        return f"{subject} cannot hold for {_count(node.horizon + 1)} from {start} to {limit}"
    if not held and searched_from is not None and searched_from < limit:
        return (
            f"{subject} never held from sample {searched_from} to {min(limit, story.samples - 1)}"
        )
    if not held:
        return f"{subject} was false at sample {start}"
    last = start + held - 1
    when = f"at {start}" if held == 1 else f"from {start} to {last}"
    text = f"{subject} held for {held} of {node.horizon + 1} samples, {when}"
    if last < limit and last == story.samples - 1:
        return f"{text}, too late to finish by {limit}"
    return f"{text}, when time ran out" if last == limit else text


def _quoted(node: Node) -> str:
    text = node.name if isinstance(node, Named) else show(node)
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def _count(samples: int) -> str:
    return "1 sample" if samples == 1 else f"{samples} samples"
