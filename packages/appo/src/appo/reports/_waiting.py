"""Whether a task makes an agent wait for a window to close, and how to write it without."""

from appo.environment._problem import Problem


def waiting(problem: Problem) -> str | None:
    """A note on the waiting that the task forces, if it does."""
    if not problem.formula.waits:
        return None
    remedy, worded = 'set semantics = "eager".', problem.formula.with_then().text
    if worded != problem.formula.text:
        remedy = (
            f"{'leave `semantics` out and ' * bool(problem.task.semantics)}write:\n    {worded}"
        )
    return (
        "This task forces waiting: a window that is met early still lasts until its deadline. "
        f"To go on as soon as it is met, {remedy}"
    )
