"""The program that runs envpool for one `Pool`. It imports nothing of ours, to stay small."""

import os
import pickle
import signal
import sys
import warnings
from contextlib import suppress
from typing import IO, Any


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answer each call with its result or its error. The first call makes the games."""
    games: Any = None
    while True:
        method, arguments, options = pickle.load(requests)
        try:
            if games is None:
                import envpool

                games, reply = getattr(envpool, method)(*arguments, **options), None
            else:
                reply = getattr(games, method)(*arguments, **options)
        except Exception as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    # A run answers these by finishing its rollout and saving, for which it needs its games.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Where JAX is installed envpool would import it, which takes 120 MB and is of no use here.
    sys.modules["jax"] = None  # type: ignore[assignment]
    # envpool warns about its own spaces, which nothing here reads.
    warnings.simplefilter("ignore")
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as channel:
        os.dup2(2, 1)  # so that nothing that the engine prints is taken for a reply
        _serve(sys.stdin.buffer, channel)
