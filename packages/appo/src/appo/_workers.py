"""Other processes: on this machine, or on a Ray cluster."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from appo._errors import AppoError, require

_CONNECT_SECONDS = 5
LOST = (
    "A worker process has died. (If it never started: a script must keep its work under "
    '`if __name__ == "__main__":`.)'
)


def shipped(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that another process can call, though it holds lambdas or a task's own modules."""
    try:
        payload = cloudpickle.dumps(function)
    except Exception as error:  # Pickling runs the objects' own code.
        raise AppoError(
            f"The task can't be sent to another process: {error}. Give its parts by import path."
        ) from error
    return partial(_call, [str(Path(entry).resolve()) for entry in sys.path], payload)


def _call(path: list[str], payload: bytes, *arguments: Any) -> Any:
    sys.path += [entry for entry in path if entry not in sys.path]
    return cloudpickle.loads(payload)(*arguments)


@contextmanager
def processes(count: int) -> Iterator[ProcessPoolExecutor]:
    """A pool whose workers get SIGTERM if the block fails, or if this process dies."""
    # A forked child would inherit torch's and envpool's threads in an unknown state.
    context = multiprocessing.get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _tie_to_parent, (watched,)) as pool, watched, held:
        yield pool
        pool.shutdown()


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

    if ray.is_initialized():
        yield ray
        return
    # Under `uv run`, Ray would upload the working folder. It reads this switch as it is imported.
    switch = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
    if switch not in os.environ:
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
    finally:
        ray.shutdown()
