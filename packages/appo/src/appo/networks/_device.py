"""The device and the threads that a run's networks get."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from threadpoolctl import threadpool_limits

from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.networks._architecture import Architecture

_PIXELS_A_THREAD = 256
"""With fewer bytes of image than this for each thread, the CPU encoded faster than an H100."""
_PRODUCTS_A_THREAD = 2**24
"""Weights times minibatch: 2 ms of a thread's gradient step, in which a GPU is sent its own."""
_WIDE = 256
"""From this many hidden units, the dense layers gain from threads."""


@contextmanager
def placed(
    problem: Problem, machine: Machine, settings: Settings | None = None
) -> Iterator[Machine]:
    """Choose the device, and allow the threads that pay off until the block ends."""
    settings = settings or Settings()
    network = Architecture.of(problem, settings.hidden)
    # Torch is slow to import, and has nothing to place unless it is needed or in use.
    in_torch = not network.is_dense or "torch" in sys.modules
    in_torch |= machine.device not in ("auto", "cpu")
    wide = network.is_dense and max(network.hidden) >= _WIDE
    with (
        _torch_placed(network, settings, machine) if in_torch else nullcontext("cpu") as device,
        threadpool_limits(machine.threads if wide else 1, "blas"),
    ):
        yield replace(machine, device=device)


def _gains_from_gpu(network: Architecture, settings: Settings, threads: int) -> bool:
    weights = sum(map(math.prod, network.layers(network.inputs).values()))
    products = weights * min(settings.minibatch, settings.envs * (settings.rollout or 1))
    load = math.prod(network.image_shape) / _PIXELS_A_THREAD + products / _PRODUCTS_A_THREAD
    return load >= threads or network.module is not None


@contextmanager
def _torch_placed(network: Architecture, settings: Settings, machine: Machine) -> Iterator[str]:
    import torch

    device, threads = machine.device, machine.threads or torch.get_num_threads()
    if device == "auto":
        large = _gains_from_gpu(network, settings, threads)
        device = "cuda" if large and torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AppoError(f"The device {device!r} can't be used: {error}") from None
    before = torch.get_num_threads()
    torch.set_num_threads(1 if network.is_dense else threads)
    try:
        yield device
    finally:
        torch.set_num_threads(before)
