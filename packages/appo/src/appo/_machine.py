"""Where a run runs."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Machine:
    """Where to run. A resumed run may change any of it."""

    backend: Literal["auto", "gymnasium", "envpool"] = "auto"
    """What steps the environments. By default envpool, where it has the same environment."""
    device: str = "auto"
    """Torch's device. By default a GPU for image observations, and otherwise the CPU."""
    threads: int | None = None
    """The most cores to use. By default all of them."""
