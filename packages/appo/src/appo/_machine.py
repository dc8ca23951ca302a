"""Where a run runs."""

import os
from dataclasses import dataclass
from typing import Literal, get_args

from appo._errors import AppoError, suggest

BackendName = Literal["auto", "gymnasium", "envpool"]
_BACKENDS = get_args(BackendName)


@dataclass(frozen=True)
class Machine:
    """Where to run. A resumed run may change any of it."""

    backend: BackendName = "auto"
    """What steps the environments. By default envpool, where it has the same environment."""
    device: str = "auto"
    """Where the networks act and learn, such as cpu or cuda:1. By default a GPU if it is faster."""
    threads: int | None = None
    """The most cores that one process uses. By default all of them."""
    collectors: int | None = None
    """Share the environments out among this many processes. It pays if a step is slow."""
    ray: str | None = None
    """The address of a Ray cluster, for a run's collectors or for a comparison's runs."""

    def __post_init__(self) -> None:
        if self.backend not in _BACKENDS:
            raise AppoError(f"Unknown backend {self.backend!r}. {suggest(self.backend, _BACKENDS)}")
        for name in ("threads", "collectors"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise AppoError(f"{name} must be positive, and is {count}.")


def cores() -> int:
    """How many cores this process may use, which under a scheduler is not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
