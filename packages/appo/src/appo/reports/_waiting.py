"""Whether a task makes an agent wait for a window to close, and how to write it without."""

import re
from collections.abc import Iterator, Mapping

import twtl
from appo.environment._problem import Problem


def waiting(problem: Problem) -> str | None:
    """A note on the waiting that the task forces, if it does."""
    task, formula = problem.task, problem.formula
    text = str(formula)
    if formula.semantics != "window":
        return None
    joints = [*_sequence_signs(text, {}), *(m.start() for m in re.finditer(" while ", text))]
    if not any(_could_end_early(_operand_before(text, place)) for place in joints):
        return None
    # The task's own text keeps its names, but a sequence may be hidden in one of those.
    worded = _with_then(task.formula.strip(), task.predicates) or _with_then(text, {})
    remedy = 'set semantics = "eager".'
    if worded:
        remedy = f"{'leave `semantics` out and ' * bool(task.semantics)}write:\n    {worded}"
    return (
        "This task forces waiting: a window that is met early still lasts until its deadline. "
        f"To go on as soon as it is met, {remedy}"
    )


def _parses(text: str, reading: twtl.Semantics, definitions: Mapping[str, str]) -> bool:
    try:
        twtl.parse(text, reading, definitions=definitions)
    except twtl.TwtlError:
        return False
    return True


def _sequence_signs(text: str, definitions: Mapping[str, str]) -> Iterator[int]:
    """Where `*` is no product, which is where `/` could not stand."""
    for sign in re.finditer(r"\*", text):
        if not _parses(f"{text[: sign.start()]}/{text[sign.end() :]}", "window", definitions):
            yield sign.start()


def _with_then(text: str, definitions: Mapping[str, str]) -> str | None:
    signs = list(_sequence_signs(text, definitions))
    for sign in reversed(signs):
        text = f"{text[:sign].rstrip(' ')} then {text[sign + 1 :].lstrip(' ')}"
    return text if signs else None


def _operand_before(text: str, place: int) -> str:
    """In printed text, an operand of `*` or `while` reaches back to the bracket around it."""
    depth = 0
    for index in reversed(range(place)):
        depth += (text[index] in ")]") - (text[index] in "([")
        if depth < 0 or (not depth and text.startswith(" until ", index)):
            return text[index + 1 : place].removeprefix("until ")
    return text[:place]


def _could_end_early(text: str) -> bool:
    """Whether it has a window, and would fit into less than its horizon if that closed when met."""
    if "]^[" not in text or not _parses(text, "window", {}):
        return False
    return _parses(f"[{text}]^[0,{twtl.parse(text).horizon - 1}]", "eager", {})
