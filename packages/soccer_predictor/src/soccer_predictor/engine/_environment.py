"""The game as appo and Gymnasium play it."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from appo import Step
from soccer_predictor._arrays import Array, Ints, Mask
from soccer_predictor.engine._engine import Engine
from soccer_predictor.engine._scenarios import scenario_named
from soccer_predictor.game._coordinates import LAG, SIZE, coordinates
from soccer_predictor.game._display import picture
from soccer_predictor.game._events import EventFinder
from soccer_predictor.game._frames import ACTIONS, RATE, US, Frames
from soccer_predictor.game._images import SHAPE, Trail
from soccer_predictor.game._lanes import LANE_SIZE, lane_rows
from soccer_predictor.game._signals import signals

_COUNTS = {"passes": "received", "losses": "lost", "interceptions": "intercepted", "goals": "goal"}


class PassingGames:
    """n games, as an `appo.Backend`. The reward is -1 for losing the ball.

    A step's `info` holds the signals that a formula can read, and some of them again as counts.
    """

    def __init__(
        self, scenario: str, count: int, seed: int, threads: int = 1, limit: int | None = None
    ) -> None:
        chosen = scenario_named(scenario)
        self._engine = Engine(chosen, count, seed, threads, limit)
        self._has_lanes = chosen.has_lanes
        self._events, self._trail = EventFinder(count), Trail(count)
        self._balls = np.zeros((LAG + 1, count, 2), np.float32)
        self._images = np.zeros((count, *SHAPE), np.uint8)

    def reset(self, mask: Mask) -> dict[str, Array]:
        """Start new games where `mask` is set, and give the observations of all n."""
        self.frames: Frames = self._engine.reset(mask)
        self._events.reset(mask)
        self._trail.reset(mask)
        self._balls[:, mask] = self.frames.ball[mask]
        self._images = self._images.copy()
        self._images[mask] = self._trail.update(self.frames[mask], np.flatnonzero(mask))
        return self._observation()

    def step(self, actions: Ints) -> Step:
        self.frames, terminated, truncated = self._engine.step(actions)
        events = self._events.update(self.frames)
        self._images = self._trail.update(self.frames)
        self._balls = np.concatenate([self._balls[1:], self.frames.ball[None]])
        # The academy ends as the ball goes out, before they can be seen to have it.
        lost = events.lost | (terminated & (events.holder == US))
        info = signals(self.frames, events._replace(lost=lost))
        info |= {count: info[signal] for count, signal in _COUNTS.items()}
        return Step(self._observation(), 0.0 - lost, terminated, truncated, info)

    def close(self) -> None:
        self._engine.close()

    def _observation(self) -> dict[str, Array]:
        state = coordinates(self.frames, self._balls[0], self._events.holder)
        if self._has_lanes:
            state = np.hstack([state, lane_rows(self.frames)])
        return {"image": self._images, "state": state}


class _OneGame(gym.Env[dict[str, Array], Any]):
    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": RATE,
    }

    def __init__(self, scenario: str, render_mode: str | None) -> None:
        size = SIZE + LANE_SIZE * scenario_named(scenario).has_lanes
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self.observation_space = gym.spaces.Dict(  # type: ignore[assignment]
            image=gym.spaces.Box(0, 255, SHAPE, np.uint8),
            state=gym.spaces.Box(-np.inf, np.inf, (size,), np.float32),
        )
        self.render_mode, self._scenario = render_mode, scenario
        self._games: PassingGames | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        # The engine takes a seed only when it is made.
        if self._games is None or seed is not None:
            self.close()
            self._games = PassingGames(self._scenario, 1, int(self.np_random.integers(2**30)))
        self._passes = 0
        return self._single(self._games.reset(np.ones(1, bool))), {}

    def step(self, action: Any) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        if self._games is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        step = self._games.step(np.array([action]))
        info = {name: values[0].item() for name, values in step.info.items()}
        self._passes += info["passes"]
        ends = bool(step.terminated[0]), bool(step.truncated[0])
        return self._single(step.observation), float(step.reward[0]), *ends, info

    def render(self) -> Any:
        return np.asarray(picture(self._image, f"passes: {self._passes}"))

    def close(self) -> None:
        if self._games is not None:
            self._games.close()
        self._games = None

    def _single(self, observation: dict[str, Array]) -> dict[str, Array]:
        self._image = observation["image"][0]
        return {name: values[0] for name, values in observation.items()}


def make_env(scenario: str = "academy", render_mode: str | None = None) -> gym.Env[Any, Any]:
    """One game as a Gymnasium environment. It observes an `image` and a `state`."""
    return gym.wrappers.TimeLimit(_OneGame(scenario, render_mode), scenario_named(scenario).steps)
