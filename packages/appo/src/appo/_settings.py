"""The learner's settings. The same dataclass is the command line."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

import twtl
from appo._errors import AppoError, suggest

if TYPE_CHECKING:  # so that --help loads no environment and no kernel
    from appo.environment._problem import Problem

Method = Literal["appo", "ppo", "shaping", "mixing", "bc-init"]

_PLAIN = {
    "warm_start": False,
    "warm_critic": False,
    "mixture": "none",
    "potential": "none",
    "guidance": False,
    "screen": False,
    "scout": False,
    "sharpen": False,
}
_SHAPING = {"potential": "mean", "guidance": True, "gae_lambda": 0.97, "sharpen": True}
_MIXING = {"warm_start": True, "warm_critic": True, "mixture": "gate"}
_UPDATES: dict[str, Any] = {"rollout": 32, "window": 1, "epochs": 8, "gae_lambda": 0.95}
# The best that benchmarks/tuning.py found for that baseline.
_FINE_TUNING = {"rollout": 64, "epochs": 12, "gae_lambda": 0.98, "learning_rate": 3e-4, "std": 0.8}
_PARTS: dict[str, dict[str, Any]] = {
    "ppo": _PLAIN,
    "bc-init": _PLAIN | {"warm_start": True, "warm_critic": True} | _FINE_TUNING,
    "shaping": _PLAIN | _SHAPING,
    "mixing": _PLAIN | _MIXING,
    "appo": _SHAPING | _MIXING | {"screen": True, "scout": True},
}
_WINDOWED = ("appo", "shaping")
_WINDOW_ATTEMPTS, _WINDOW_STEPS, _WINDOW_EPOCHS = 32, 4096, 16
_MOST_WINDOW, _MOST_WINDOW_NUMBERS = 32, 2**23
# A policy that starts from the clone has something to lose, and so takes smaller steps.
_WARM: dict[str, Any] = {"learning_rate": 1e-3, "temperature": 1.33, "std": 0.5}
_COLD: dict[str, Any] = {"learning_rate": 2.5e-3, "temperature": 1.0, "std": 0.8}
_COUNTS = ("steps", "envs", "rollout", "window", "minibatch", "epochs", "evaluation_episodes")
_MOST_ROLLOUT_STEPS = 2**24
_MOST_LAYERS, _MOST_UNITS = 64, 2**14


@dataclass(frozen=True)
class Settings:
    """How to learn. None of it changes what the task is."""

    method: Method = "appo"
    """Which parts are on: all of them, none, shaping, the mixture, or a start from the clone."""
    steps: int = 500_000
    """Environment steps in all, those of the offline policy included."""
    seed: int = 0
    """The same seed gives the same run on the CPU."""
    until_solved: bool = False
    """Stop early, once the task is solved and fresh episodes vouch for the policy."""
    start_from: str | None = None
    """Another run's folder, whose policy to go on from. Deadlines and thresholds may differ."""

    warm_start: bool | None = None
    """Start the online policy from the clone. By default the method decides."""
    warm_critic: bool | None = None
    """Start the critic from the demonstrations' returns. By default the method decides."""
    mixture: Literal["gate", "scalar", "none"] | None = None
    """Eq. 16, with alpha a layer over the state or one number. By default the method decides."""
    potential: Literal["mean", "printed", "none"] | None = None
    """Shape by predicted mean robustness, or by eq. 14 as printed. Mean, given a predictor."""
    guidance: bool | None = None
    """Pay for progress through the task early in the run. By default the method decides."""
    screen: bool | None = None
    """Drop an offline policy that does no better than random actions. On in the method appo."""
    scout: bool | None = None
    """Let a scout explore, learn the way to each goal and teach it. On in the method appo."""
    sharpen: bool | None = None
    """Late in the run, shed the policy's noise where that pays. On in appo, with no env_reward."""
    predictor: Literal["hold-last", "lstm"] = "hold-last"
    """What completes the word for the potential. The LSTM is trained on the demonstrations."""
    offline_steps: int = 6144
    """Steps of the offline policy that are recorded to clone it."""

    envs: int = 32
    """Environments stepped together."""
    rollout: int | None = None
    """Steps of each environment between updates: 32, or 64 in bc-init."""
    window: int | None = None
    """The latest rollouts that an update draws on: about 32 attempts' worth in appo, or else 1."""
    minibatch: int = 256
    """Steps in a gradient step."""
    epochs: int | None = None
    """How often each step is learned from: 8, or 16 with a window, or 12 in bc-init."""
    learning_rate: float | None = None
    """Adam's first rate, which falls to zero: 0.0025, or 0.001 warm, or 0.0003 in bc-init."""
    gamma: float | None = None
    """The discount, which is lower under guidance. By default it follows from the horizon."""
    gae_lambda: float | None = None
    """Lambda of eq. 12: 0.97 in appo and shaping, 0.98 in bc-init, and otherwise 0.95."""
    clip: float = 0.2
    """Epsilon of eq. 11."""
    entropy: float = 0.0
    """The weight of the online policy's entropy."""
    temperature: float | None = None
    """What a warm start divides the clone's logits by, by default 1.33."""
    std: float | None = None
    """First deviation of actions of bounds -1 and 1: 0.8, or 0.5 in appo and mixing."""
    hidden: int | tuple[int, ...] = 64
    """Units in each of two hidden layers of the actor and the critic, or by layer: 256x128x64."""
    evaluation_episodes: int = 200
    """Fresh episodes behind the figures of summary.json."""

    def __post_init__(self) -> None:
        for name in (*_COUNTS, "offline_steps", "learning_rate", "clip", "temperature", "std"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise AppoError(f"{name} must be positive, and is {value}.")
        layers = (self.hidden,) if isinstance(self.hidden, int) else self.hidden
        if not (0 < len(layers) <= _MOST_LAYERS and all(0 < n <= _MOST_UNITS for n in layers)):
            raise AppoError(
                f"hidden must be positive, with 1 to {_MOST_LAYERS} layers of at most "
                f"{_MOST_UNITS:,} units, and is {self.hidden}."
            )
        for name in ("seed", "entropy"):
            if not 0 <= getattr(self, name) < math.inf:
                raise AppoError(f"{name} must be zero or more, and is {getattr(self, name)}.")
        for name in ("gamma", "gae_lambda"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise AppoError(f"{name} must lie between 0 and 1, and is {value}.")
        if self.steps < 4 * self.envs:
            raise AppoError(
                f"{self.steps} steps are too few for {self.envs} environments: "
                f"give at least {4 * self.envs} steps, or fewer envs."
            )
        if self.envs * (self.rollout or 1) * (self.window or 1) > _MOST_ROLLOUT_STEPS:
            raise AppoError(f"envs x rollout x window must be at most {_MOST_ROLLOUT_STEPS:,}.")

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these settings changed, after a check of their names and types."""
        names = [field.name for field in fields(self)]
        for name in changes:
            if name not in names:
                raise AppoError(f"Unknown setting {name!r}. {suggest(name, names)}")
        if (method := changes.get("method", self.method)) not in _PARTS:
            raise AppoError(f"Unknown method {method!r}. {suggest(str(method), _PARTS)}")
        plain = {k: str(v) if isinstance(v, PurePath) else v for k, v in changes.items()}
        if isinstance(hidden := plain.get("hidden"), str) and not hidden.isdecimal():
            plain["hidden"] = hidden.replace(",", "x").split("x")
        try:
            return msgspec.convert(asdict(self) | plain, type(self), strict=False)
        except msgspec.ValidationError as error:
            raise AppoError(str(error).replace("$.", "")) from None

    def resolved(self, problem: "Problem") -> Self:
        """A copy in which nothing is left for the method or the task to decide. See `started`."""
        has_offline, horizon = problem.task.has_offline, problem.reward_horizon
        parts = _PARTS["shaping" if self.method == "appo" and not has_offline else self.method]
        # With guidance this is where the discount ends. Without, it has to serve from the start.
        guided = parts["guidance"] if self.guidance is None else self.guidance
        reach = (horizon + 1) * (2 if guided else 0.5)
        defaults = _UPDATES | parts
        if self.method in _WINDOWED:
            defaults["window"] = _window(problem, self.envs * (self.rollout or defaults["rollout"]))
        if (self.window or defaults["window"]) > 1:
            defaults["epochs"] = _WINDOW_EPOCHS
        if problem.task.env_reward:
            # Such a run ends with its last policy, so nothing would undo a step too far.
            defaults["sharpen"] = False
        obstacle = _no_scouting(problem)
        if self.scout and obstacle:
            raise AppoError(f"A scout can't serve this task, because {obstacle}.")
        defaults["scout"] = _PARTS[self.method]["scout"] and not obstacle
        defaults["gamma"] = min(max(1 - 1 / reach, 0.9), 0.9995)
        if self.predictor == "hold-last" and problem.task.predictor is None:
            # Hold-last foresees nothing that the guidance does not already pay for.
            defaults["potential"] = "none"
        if self.warm_start or self.mixture not in (None, "none"):
            # Who asks for a use of the offline policy by name gets it.
            defaults["screen"] = False
        done = self._filled(defaults)
        if done.uses_offline and not has_offline:
            needy = "The LSTM" if self.predictor == "lstm" else f"The method {self.method!r}"
            raise AppoError(
                f"{needy} needs prior knowledge with these settings, and the task has none. "
                "Give the task `offline` or `demonstrations`."
            )
        return done

    def started(self, *, dropped: bool = False) -> Self:
        """The values that are really used, once the screen has kept or dropped the prior policy."""
        kept = replace(self, warm_start=False, mixture="none") if dropped else self
        return kept._filled(_WARM if kept.warm_start else _COLD)

    def _filled(self, defaults: Mapping[str, Any]) -> Self:
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @property
    def uses_offline(self) -> bool:
        """Whether any part needs the offline policy or its demonstrations."""
        return self.needs_clone or bool(self.warm_critic) or self.predictor == "lstm"

    @property
    def needs_clone(self) -> bool:
        return self.start_from is None and (bool(self.warm_start) or self.mixture != "none")


def _window(problem: "Problem", rollout_steps: int) -> int:
    """Enough rollouts to hold many whole attempts, if they are cheap to keep and to value."""
    if problem.observations.shown:
        return 1
    wanted = max(_WINDOW_ATTEMPTS * problem.reward_horizon, _WINDOW_STEPS)
    steps = min(wanted, _MOST_WINDOW_NUMBERS // problem.width)
    return min(max(round(steps / rollout_steps), 1), _MOST_WINDOW)


def _no_scouting(problem: "Problem") -> str | None:
    """Why the task is not one for a scout, if it is not."""
    if problem.observations.shown or not problem.observations.width:
        return "it sees numbers only, and no image"
    if problem.task.env_reward:
        return "it knows nothing of env_reward"
    if not twtl.Progress(problem.formula).goals.names:
        return "the formula has no goal to reach"
    return None
