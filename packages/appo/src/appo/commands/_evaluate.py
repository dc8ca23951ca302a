"""The command appo-evaluate."""

import json
import shlex
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from appo._errors import AppoError
from appo._machine import BackendName, Machine
from appo.commands._shell import command

T = TypeVar("T")
_Pairs = tyro.conf.UseAppendAction[list[str]]


@dataclass(frozen=True)
class Options:
    """Report a run's success rate over fresh episodes, why it fails, and where it breaks."""

    run: tyro.conf.Positional[Path]
    """A run's folder."""
    task: str | None = None
    """The task's file. It is needed if the task names Python code, which a run may not import."""
    trust: bool = False
    """Import the code that the run's task names, with no task file. For your own runs only."""
    episodes: int = 200
    """How many episodes to play."""
    greedy: bool = False
    """Take the likeliest actions, and do not sample."""
    seed: int = 0
    """The seed of the environments and of the policy."""
    formula: str | None = None
    """Judge by this formula. The policy still sees its own task's progress."""
    define: Annotated[_Pairs, tyro.conf.arg(metavar="NAME=FORMULA")] = field(default_factory=list)
    """Judge with this predicate added or changed."""
    env_option: Annotated[_Pairs, tyro.conf.arg(metavar="NAME=VALUE")] = field(default_factory=list)
    """Set an option of the environment."""
    search: Annotated[_Pairs, tyro.conf.arg(metavar="NAME=LOW:HIGH")] = field(default_factory=list)
    """Look for the worst value of an option, in a range or in a list A,B,C, and evaluate there."""
    trials: int = 100
    """How many settings a search tries, with one episode each."""
    repeat: Annotated[int | None, tyro.conf.arg(metavar="SEED")] = None
    """Play only the episode of a failure's seed."""
    failures: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """Write the worst failures to a new folder, as CSV files for twtl check."""
    keep: int = 10
    """How many failures to write, and to list in the JSON."""
    plot: Path | None = None
    """Draw success against the deadline, in a new .png, .svg or .pdf file."""
    video: Path | None = None
    """Film an episode, to a new .gif or .mp4 file."""
    worst: bool = False
    """Film the worst episode, and not a fresh one."""
    json: bool = False
    """Print the figures as JSON."""
    backend: BackendName = "auto"
    """What steps the environments: Gymnasium, unless the task has its own."""


def main(arguments: Sequence[str] | None = None) -> None:
    with command("appo-evaluate", Options, arguments) as options:
        keywords: dict[str, Any] = dict(vars(options))
        keywords |= {
            "define": _named("--define", "NAME=FORMULA", options.define, str),
            "env_options": _named("--env-option", "NAME=VALUE", options.env_option, _value),
            "search": _named("--search", "NAME=LOW:HIGH", options.search, _range) or None,
            "machine": Machine(backend=options.backend, device="cpu"),
        }
        del keywords["json"], keywords["backend"], keywords["env_option"]
        from appo.reports._evaluate import evaluate

        evaluation = evaluate(**keywords)
    if options.json:
        print(evaluation.json())
        return
    print(evaluation)
    if evaluation.failures and options.repeat is None:
        setting = evaluation.search.env_options if evaluation.search else {}
        print(f"To play it again:\n  {_again(options, setting, evaluation.failures[0].seed)}")


def _named(flag: str, form: str, pairs: list[str], read: Callable[[str], T]) -> dict[str, T]:
    found = {}
    for pair in pairs:
        name, _, text = (piece.strip() for piece in pair.partition("="))
        if not (name and text):
            raise AppoError(f"{flag} takes {form}, and not {pair!r}.")
        if name in found:
            raise AppoError(f"{flag} gives {name} twice.")
        found[name] = read(text)
    return found


def _value(text: str) -> Any:
    """As in a task file, but a word needs no quotes, and False is no word."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        try:
            return float(text)
        except ValueError:
            return text


def _range(text: str) -> Any:
    try:
        if ":" in text:
            return tuple(map(float, text.split(":")))
        if "," in text:
            return {_value(piece.strip()) for piece in text.split(",")}
    except (ValueError, TypeError):
        pass
    raise AppoError(f"--search takes a range such as 0:20 or a list such as 1,2,3, not {text!r}.")


def _again(options: Options, setting: dict[str, Any], seed: int) -> str:
    """The command that repeats an episode."""
    words = ["appo-evaluate", str(options.run)]
    words += ["--trust"] * options.trust + ["--greedy"] * options.greedy
    words += ["--backend", options.backend] * (options.backend != "auto")
    for flag, text in (("--task", options.task), ("--formula", options.formula)):
        words += [] if text is None else [flag, text]
    found = [f"{name}={json.dumps(value, default=str)}" for name, value in setting.items()]
    for flag, pairs in (("--define", options.define), ("--env-option", options.env_option + found)):
        words += [word for pair in pairs for word in (flag, pair)]
    return shlex.join([*words, "--repeat", str(seed)])
