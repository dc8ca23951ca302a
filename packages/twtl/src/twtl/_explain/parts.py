"""How each sub-formula fared, as records and as a table."""

from dataclasses import dataclass

from twtl._explain.wording import Wording

_WIDEST_TEXT = 60


@dataclass(frozen=True)
class Part:
    """One sub-formula, from where it started on this trace. What is not known is None.

    Attributes:
        text: The sub-formula, or its name.
        depth: How many parts it lies inside.
        start: Its first sample. None if an earlier stage was not met.
        satisfied: Its verdict, within the deadlines around it.
        met_at: The sample at which it had done its work.
        robustness: Its robustness from `start`.
        decided_at, decided_by: The sample and the predicate whose margin that robustness is.
    """

    text: str
    depth: int
    start: int | None = None
    satisfied: bool | None = None
    met_at: int | None = None
    robustness: float | None = None
    decided_at: int | None = None
    decided_by: str | None = None


def table(parts: list[Part], wording: Wording) -> str:
    """`parts` as aligned text."""
    rows = [("sub-formula", "start", "verdict", "met at", "robustness", "decided by")]
    rows += [_row(part, wording) for part in parts]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(part: Part, wording: Wording) -> tuple[str, str, str, str, str, str]:
    text = "  " * part.depth + part.text
    verdict = {True: "met", False: "failed", None: "open"}[part.satisfied]
    return (
        text if len(text) <= _WIDEST_TEXT else f"{text[: _WIDEST_TEXT - 3]}...",
        "" if part.start is None else wording.time(part.start),
        "not reached" if part.start is None else verdict,
        "" if part.met_at is None else wording.time(part.met_at),
        "" if part.robustness is None else f"{part.robustness:.4g}",
        "" if part.decided_at is None else f"{part.decided_by} at {wording.time(part.decided_at)}",
    )
