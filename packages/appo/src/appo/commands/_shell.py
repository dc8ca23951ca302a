"""What all commands share: a dataclass as the command line, and refusals with no traceback."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import Field, fields, make_dataclass
from typing import Annotated, Any, Optional, TypeVar

import tyro

from appo._errors import AppoError, Interrupted
from appo._settings import Settings

T = TypeVar("T")


def _unset(setting: Field[Any]) -> tuple[str, Any, None]:
    hint = tyro.conf.arg(help_behavior_hint=f"(default: {setting.default})")
    markers = (hint,) if setting.default is None else (hint, tyro.conf.DisallowNone)
    # As one word, for a list of numbers would swallow a task that follows it.
    kind = str if setting.name == "hidden" else setting.type
    return setting.name, Annotated[(Optional[kind], *markers)], None  # noqa: UP045


TypedSettings: Any = make_dataclass(
    "TypedSettings",
    map(_unset, fields(Settings)),
    bases=(Settings,),
    namespace={"__doc__": Settings.__doc__, "__post_init__": lambda self: None},
    frozen=True,
)
"""`Settings` as options. One that was not typed is None, and the task or the run then decides."""


def given(settings: TypedSettings) -> dict[str, Any]:
    return {name: value for name, value in vars(settings).items() if value is not None}


@contextmanager
def command(
    program: str, options: type[T], arguments: Sequence[str] | None, to_go_on: str = ""
) -> Iterator[T]:
    """Give the options that were typed, and turn a refusal into one message and exit code 2."""
    flat = (tyro.conf.OmitArgPrefixes, tyro.conf.PositionalMetavarFromFieldName)
    # As with `python -m`, a task may name a module in the current folder.
    sys.path.append("")
    try:
        yield tyro.cli(options, prog=program, args=arguments, config=flat)
    except AppoError as error:
        print(f"{program}: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except Interrupted as stop:
        print(f"{program}: {stop} {to_go_on}", file=sys.stderr)
        raise SystemExit(128 + stop.signal) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
