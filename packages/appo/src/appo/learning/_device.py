"""The device and the threads that a run's networks get."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from threadpoolctl import threadpool_limits

from appo._errors import AppoError
from appo._machine import Machine
from appo.environment._problem import Problem

_WIDE = 256
"""From this many hidden units, the dense layers gain from threads."""


@contextmanager
def placed(problem: Problem, machine: Machine, hidden: int = 0) -> Iterator[Machine]:
    """Choose the device, and allow the threads that pay off until the block ends."""
    images, wide = problem.observations.shown, hidden >= _WIDE
    device = machine.device
    if device == "auto":
        device = "cuda" if images and torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AppoError(f"The device {device!r} can't be used: {error}") from None
    before = torch.get_num_threads()
    torch.set_num_threads((machine.threads or before) if images else 1)
    try:
        with threadpool_limits(machine.threads if wide and not images else 1, "blas"):
            yield replace(machine, device=device)
    finally:
        torch.set_num_threads(before)
