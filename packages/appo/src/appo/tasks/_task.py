"""A task: an environment, a formula over its signals, and what is known beforehand."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import PurePath
from typing import Any, Literal

import twtl
from appo._errors import AppoError, blaming


@dataclass(frozen=True)
class Task:
    """What to learn. The fields are the keys of a task file.

    Where a file gives an import path, `package.module:name`, Python may give the object.
    """

    env: str | Callable[..., Any]
    """A Gymnasium id, or a function or class that makes one environment."""
    formula: str
    """The task in TWTL. Its first sample is the result of an episode's first action."""
    observation: tuple[str, ...] | Mapping[str, int | str | tuple[int, ...]] = ()
    """A name for each number of the flattened observation, or the places of a few by name.

    A place is an index, several for a vector, or `"key[index]"`. A Dict's keys are names already.
    """
    predicates: Mapping[str, str] = field(default_factory=dict)
    """Named predicates and sub-formulas."""
    info: tuple[str, ...] = ()
    """Entries of `info` that are signals."""
    signals: str | Callable[..., Any] | None = None
    """A function from a batch of observations and infos to more signals, by name."""
    semantics: Literal["window", "eager", "gapped"] | None = None
    """How the formula is read: by default "eager" if it has `then`, and otherwise "window"."""
    mode: Literal["once", "repeat", "sliding"] = "once"
    """The task runs once an episode, afresh each time that it settles, or from every step."""
    absorbing: str | None = None
    """If this holds when the environment ends an episode, its last sample repeats for ever."""
    env_reward: float = 0.0
    """The weight of the environment's own reward, which is added to the task's."""
    delay_env_reward: bool = False
    """Pay the environment's reward in one sum when the episode ends."""
    env_options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for the environment."""
    episode_steps: int | None = None
    """The time limit of an episode, in place of the environment's own."""
    offline: Any = None
    """The offline policy: a function of a batch of observations, a run, or an OfflinePolicy."""
    demonstrations: str | None = None
    """An NPZ file or a Minari dataset to clone the offline policy from."""
    predictor: Any = None
    """A `Predictor` of the task's own, for the potential."""
    forecast: str | None = None
    """A formula over that predictor's signals, which shapes in place of the task's formula."""
    counts: tuple[str, ...] = ()
    """Entries of `info` to add up, and to report for 1,000 steps and for an episode."""
    batched_env: str | Callable[..., Any] | None = None
    """A function that makes many of `env` as one `Backend`, where that is faster."""
    show_image: bool = True
    """If false, only the offline policy and the predictor see the observation's image."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for `Settings` that suit this task. Its `envs` limits evaluations too."""
    name: str = "task"
    """What run folders and plots call the task. A file's own name by default."""
    leave_out: tuple[str, ...] = ()
    """Entries of a Dict or Tuple observation to do without, such as a text."""
    action_mask: str | None = None
    """The key of the observation, or else the entry of `info`, that flags the legal actions."""
    network: str | Callable[..., Any] | None = None
    """A class or function that makes a torch module, in place of the encoder and hidden layers."""

    def __post_init__(self) -> None:
        for key in ("observation", "info", "counts", "leave_out"):
            if isinstance(names := getattr(self, key), str):
                raise AppoError(f"{key} must be a list of names, and is the text {names!r}.")
            if key != "observation" or not isinstance(names, Mapping):
                object.__setattr__(self, key, tuple(names))
        if isinstance(self.demonstrations, PurePath):
            object.__setattr__(self, "demonstrations", str(self.demonstrations))
        if self.mode not in ("once", "repeat", "sliding"):
            raise AppoError(f"mode must be 'once', 'repeat' or 'sliding', and is {self.mode!r}.")
        if self.episode_steps is not None and self.episode_steps < 1:
            raise AppoError(f"episode_steps must be positive, and is {self.episode_steps}.")
        if not math.isfinite(self.env_reward):
            raise AppoError(f"env_reward must be a finite weight, and is {self.env_reward}.")
        if self.delay_env_reward and not self.env_reward:
            raise AppoError("delay_env_reward has nothing to delay: give env_reward a weight.")
        if self.forecast is not None and self.predictor is None:
            raise AppoError("The task's forecast needs a `predictor` to give its signals.")
        if self.offline is not None and self.demonstrations is not None:
            raise AppoError("Give the task `offline` or `demonstrations`, and not both.")

    @property
    def has_offline(self) -> bool:
        """Whether there is an offline policy, or demonstrations to make one from."""
        return self.offline is not None or self.demonstrations is not None

    @property
    def ends_when_settled(self) -> bool:
        """Whether nothing is left to earn in an episode once the verdict is known."""
        return self.mode == "once" and not self.env_reward

    @property
    def reading(self) -> twtl.Semantics:
        """How the formula is read, whether `semantics` says so or its text does."""
        return self.semantics or self.parse(self.formula).semantics

    def parse(self, text: str, key: str = "formula") -> twtl.Formula:
        """One of the task's formulas, with its predicates in scope. The others read as it does."""
        reading = self.semantics if key == "formula" else self.reading
        try:
            return twtl.parse(text, reading, definitions=dict(self.predicates))
        except twtl.TwtlError as error:
            raise AppoError(f"In the task's {key}: {error}") from None

    def describe(self) -> dict[str, Any]:
        """The task as plain data. A Python object is named, in angle brackets, and not stored."""
        described = {key.name: _plain(getattr(self, key.name)) for key in fields(self)}
        return described | {"semantics": self.reading}


def imported(value: Any, key: str) -> Any:
    """The object at an import path, or the value itself if it is one already."""
    if not isinstance(value, str):
        return value
    if value.startswith("<"):
        raise AppoError(f"The task's {key} was the Python object {value}. Pass the task itself.")
    with blaming(f"Importing the task's {key} {value!r}"):
        try:
            return pkgutil.resolve_name(value)
        except (ImportError, AttributeError, ValueError) as error:
            raise AppoError(f"The task's {key} {value!r} can't be imported: {error}.") from None


def _plain(value: Any) -> Any:
    match value:
        case str() | int() | float() | None:
            return value
        case PurePath():
            return str(value)
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case tuple() | list():
            return [_plain(item) for item in value]
        case _ if hasattr(value, "tolist"):
            return value.tolist()
        case _:
            return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"
