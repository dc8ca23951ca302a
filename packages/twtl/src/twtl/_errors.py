"""The errors that the package raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class TwtlError(ValueError):
    """The base of every refusal: a formula, a trace or an argument that cannot be used."""


def near_miss(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to `name`, or "" if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    # In a formula, `pose.x` without backticks is `pose` and then `x`.
    if dotted := [c for folded, c in by_folded.items() if folded.startswith(f"{name.casefold()}.")]:
        return f" A name with dots goes in backticks, as in `{dotted[0]}`."
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def require(module: str) -> Any:
    """The optional dependency of that name, or an error that says what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise TwtlError(f"this needs {package} ({error}). Run: pip install {package}") from error
