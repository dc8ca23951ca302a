"""envpool's games in a process of their own, because only its end frees the 57 MB of each."""

import ctypes
import os
import pickle
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from soccer_predictor._errors import SoccerError

_SYSTEM_LIBRARIES = {
    "linux": "It needs libEGL and libOpenGL. On Debian or Ubuntu: apt install libegl1 libopengl0",
    "darwin": "It needs Qt: brew install qtbase",
}


class Pool:
    """What `envpool.make_gymnasium` makes of these arguments."""

    def __init__(self, name: str, **options: int) -> None:
        _return_freed_memory()
        # Not multiprocessing: it would run the user's script again, and a vector environment's
        # workers may have no children by it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("_host.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self.close = weakref.finalize(self, _stop, self._process, os.getpid())
        try:
            self.call("make_gymnasium", name, **options)
        except (ImportError, OSError) as error:
            self.close()
            advice = _SYSTEM_LIBRARIES.get(sys.platform, "Install it again.")
            if isinstance(error, ModuleNotFoundError):
                advice = "Install it by: pip install envpool"
            raise SoccerError(
                "The football engine is part of envpool, which can't be imported: "
                f"{error}. {advice}"
            ) from None

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            pickle.dump((method, arguments, options), requests)
            requests.flush()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise SoccerError(
                f"The football engine's process has ended, with status {self._process.returncode}. "
                "If the machine ran out of memory, play fewer games at once."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _return_freed_memory() -> None:
    """glibc keeps some 200 MB of freed images, which the new process could not use."""
    if os.name == "posix" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _stop(process: "subprocess.Popen[bytes]", parent: int) -> None:
    """A fork of the parent has a copy of the pool, and must leave the process alone."""
    if os.getpid() == parent:
        with suppress(OSError), process:
            process.kill()
