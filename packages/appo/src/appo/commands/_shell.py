"""What all commands share: a dataclass as the command line, and refusals with no traceback."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TypeVar

import tyro

from appo._errors import AppoError, Interrupted
from appo._settings import Settings

T = TypeVar("T")


def parse(options: type[T], program: str, arguments: Sequence[str] | None) -> T:
    flat = (tyro.conf.OmitArgPrefixes, tyro.conf.PositionalMetavarFromFieldName)
    return tyro.cli(options, prog=program, args=arguments, config=flat)


def given(settings: Settings, arguments: Sequence[str] | None) -> dict[str, Any]:
    """The settings that were typed, as against left at their defaults."""
    words = sys.argv[1:] if arguments is None else arguments
    # tyro takes - or _ within a name, and --no-NAME for a Boolean. It takes no abbreviation.
    flags = (word[2:].partition("=")[0].replace("-", "_") for word in words if word[:2] == "--")
    names = {flag.removeprefix("no_") for flag in flags}
    return {name: value for name, value in asdict(settings).items() if name in names}


@contextmanager
def refusals(program: str, to_go_on: str = "") -> Iterator[None]:
    """Turn a refusal into one message and exit code 2."""
    # As with `python -m`, a task may name a module in the current folder.
    sys.path.append("")
    try:
        yield
    except AppoError as error:
        print(f"{program}: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except Interrupted as stop:
        print(f"{program}: {stop} {to_go_on}", file=sys.stderr)
        raise SystemExit(128 + stop.signal) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
