"""The exceptions that appo raises."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any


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


@contextmanager
def blaming(who: str) -> Iterator[None]:
    """Report a failure of the user's own code, with the line that it came from."""
    try:
        yield
    except AppoError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        raise AppoError(f"{who} raised {cause} ({place}).") from error


@contextmanager
def disk_errors(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AppoError(f"Can't {doing} {path}: {error.strerror or error}.") from error


def require(module: str, package: str) -> None:
    """Refuse a feature whose optional package is missing."""
    if find_spec(module) is None:
        raise AppoError(f"This needs {package}, which is not installed. Run: pip install {package}")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after its checkpoint was written."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.signal, str(self))
