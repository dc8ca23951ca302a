"""Other processes: on this machine, or on a Ray cluster."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures import wait as wait_for
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from appo._errors import AppoError, require
from appo._machine import Machine

_CONNECT_SECONDS, _START_SECONDS, _RETRIES = 5, 600, 3

Call = Callable[[], Any]
Submit = Callable[[Call], Future[Any]]


class WorkerLost(AppoError):
    """A process died with its work undone."""


def shipped(function: Call) -> Call:
    """A function that another process can call, though it holds lambdas or a task's own modules."""
    try:
        payload = cloudpickle.dumps(function)
    except Exception as error:  # Pickling runs the objects' own code.
        raise AppoError(
            f"The task can't be sent to another process: {error}. Give its parts by import path."
        ) from error
    return partial(_unpacked, [str(Path(entry).resolve()) for entry in sys.path], payload)


def _unpacked(path: list[str], payload: bytes) -> Any:
    sys.path += [entry for entry in path if entry not in sys.path]
    return cloudpickle.loads(payload)()


@contextmanager
def pool(machine: Machine, count: int) -> Iterator[Submit]:
    """Workers for calls that keep no state. On Ray, a call whose worker is lost starts again."""
    if machine.ray is None:
        with _processes(count) as submit:
            yield submit
        return
    with cluster(machine.ray) as ray:
        cpus = (machine.threads or 1) + (machine.collectors or 0)
        gpus, calls = int(machine.device.startswith("cuda")), []
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=_RETRIES)(lambda call: call())

        def send(function: Call) -> Any:
            calls.append(remote.remote(function))
            return calls[-1].future()

        try:
            yield send
        finally:
            for call in calls:
                ray.cancel(call, force=True)


@contextmanager
def residents(machine: Machine, most: int) -> Iterator[tuple[int, Callable[[list[Call]], Any]]]:
    """The machine's collectors: how many, and a function that has each one make a call."""

    def call(functions: list[Call], seconds: float | None = None) -> list[Any]:
        futures = [submit(function) for submit, function in zip(workers, functions, strict=True)]
        if seconds and wait_for(futures, seconds).not_done:
            raise AppoError(f"The cluster has found no room for {count} collectors.")
        return [future.result() for future in futures]

    with ExitStack() as stack:
        if machine.ray is None:
            count = min(machine.collectors or 1, most)
            workers = [stack.enter_context(_processes(1)) for _ in range(count)]
        else:
            ray = stack.enter_context(cluster(machine.ray))
            count = min(machine.collectors or int(ray.cluster_resources().get("CPU", 1)), most)
            # A function that all of them call is sent once.
            remote, stored, workers = ray.remote(num_cpus=1)(_Resident), lru_cache(1)(ray.put), []
            for actor in [remote.remote() for _ in range(count)]:
                stack.callback(ray.kill, actor)
                workers.append(partial(lambda a, f: a.call.remote(stored(f)).future(), actor))
            call([os.getpid] * count, _START_SECONDS)
        yield count, call


class _Resident:
    def call(self, function: Call) -> Any:
        return function()


@contextmanager
def _processes(count: int) -> Iterator[Submit]:
    """A pool whose workers get SIGTERM if the block fails, or if this process dies."""
    # A forked child would inherit torch's and envpool's threads in an unknown state.
    context = multiprocessing.get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _tie_to_parent, (watched,)) as own, watched, held:
        try:
            yield own.submit
        except BrokenProcessPool:
            raise WorkerLost(
                "A worker process has died. (If it never started: a script must keep its work "
                'under `if __name__ == "__main__":`.)'
            ) from None
        own.shutdown()


def _tie_to_parent(pipe: Any) -> None:
    def watch() -> None:
        wait([pipe])
        # A run takes the signal as a request to save. Once it has, the next one ends the process.
        while True:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.2)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str) -> Iterator[Any]:
    """The module `ray`, connected. A connection that the caller has made already is kept."""
    require("ray", "ray")
    import ray
    from ray._private import ray_constants

    if own := not ray.is_initialized():
        # Under `uv run`, Ray would upload the working folder. It read this switch at its import.
        if (switch := "RAY_ENABLE_UV_RUN_RUNTIME_ENV") not in os.environ:
            setattr(ray_constants, switch, False)
        try:
            if address != "auto":
                # Ray itself would retry for many minutes.
                url = urlsplit(address if "://" in address else f"//{address}")
                if not (url.hostname and url.port):
                    raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
                socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
            ray.init(address, logging_level="warning")
        except (OSError, ValueError, ImportError, ray.exceptions.RayError) as error:
            raise AppoError(f"Can't reach the Ray cluster at {address!r}: {error}.") from None
    try:
        yield ray
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        kind = type(error).__name__
        raise WorkerLost(f"A worker on the Ray cluster has died ({kind}).") from error
    finally:
        if own:
            ray.shutdown()
