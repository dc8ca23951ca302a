"""The device and the threads that a run's networks get."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from threadpoolctl import threadpool_limits

from appo._errors import AppoError
from appo._machine import Machine
from appo.environment._problem import Problem

_PIXELS_A_THREAD = 256
"""With fewer bytes of image than this for each thread, the CPU was faster than an H100."""
_WIDE = 256
"""From this many hidden units, the dense layers gain from threads."""


@contextmanager
def placed(problem: Problem, machine: Machine, hidden: int = 0) -> Iterator[Machine]:
    """Choose the device, and allow the threads that pay off until the block ends."""
    images = problem.observations.shown
    # Torch is slow to import, and has nothing to place unless there is an image or it is in use.
    in_torch = images or "torch" in sys.modules or machine.device not in ("auto", "cpu")
    with (
        _torch_placed(problem, machine) if in_torch else nullcontext("cpu") as device,
        threadpool_limits(machine.threads if hidden >= _WIDE and not images else 1, "blas"),
    ):
        yield replace(machine, device=device)


@contextmanager
def _torch_placed(problem: Problem, machine: Machine) -> Iterator[str]:
    import torch

    device, threads = machine.device, machine.threads or torch.get_num_threads()
    if device == "auto":
        large = math.prod(problem.observations.image_shape) >= _PIXELS_A_THREAD * threads
        device = "cuda" if large and torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AppoError(f"The device {device!r} can't be used: {error}") from None
    before = torch.get_num_threads()
    torch.set_num_threads(threads if problem.observations.shown else 1)
    try:
        yield device
    finally:
        torch.set_num_threads(before)
