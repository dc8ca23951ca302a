"""The exceptions that appo raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class AppoError(ValueError):
    """A refusal. Its message says what was wrong, where, and what would do."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its near miss, or else the choices."""
    choices = {choice.lower(): choice for choice in known}
    if near := get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean {choices[near[0]]!r}?"
    if not choices:
        return "There are none."
    shown = ", ".join(list(choices.values())[:20])
    return f"The choices are {shown}{', ...' if len(choices) > 20 else '.'}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after its checkpoint was written."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal
