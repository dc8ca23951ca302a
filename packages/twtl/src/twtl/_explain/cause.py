"""Why a trace did not satisfy a formula, as data to count."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["missed deadline", "broken guard", "violated rule", "ended early"]


@dataclass(frozen=True)
class Cause:
    """The part of a formula that an explanation's sentence blames.

    Attributes:
        kind: A window closed on it, it is the condition of a `while` or `until`, it failed
            in any other way, or the trace ended while it was open.
        stage: Its stage in the outermost sequence that it lies in or guards, from 1, or None.
        text: The part, or its name.
        sample: The deadline, where it broke, or the trace's last. Of `always`, the failed start.
    """

    kind: Kind
    stage: int | None
    text: str
    sample: int
