"""One episode, as a GIF or an MP4 file."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v3 as iio
import numpy as np

from appo._arrays import Array
from appo._atomic import check_new, replacing
from appo._errors import AppoError, blaming, require
from appo.environment._backends import GymnasiumBackend, make_env
from appo.environment._problem import Problem
from appo.play._arena import Actor, Arena
from appo.reward._referee import Referee

MOST_FRAMES = 1000
_MOST_GIF_RATE = 50
"""Browsers play a GIF that is any faster at 10 frames a second."""


def check_video(path: Path) -> None:
    """Refuse a path that `film` could not write."""
    check_new(path, (".gif", ".mp4"))
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "imageio-ffmpeg")


def film(problem: Problem, actor: Actor, seed: int, path: Path) -> None:
    """Write an episode. A long or a fast one keeps its pace, and loses frames evenly."""
    camera = _Camera(make_env(problem.task, render_mode="rgb_array"))
    rate, suffix = camera.metadata.get("render_fps") or 30, path.suffix.lower()
    camera.stride = int(-(-rate // _MOST_GIF_RATE)) if suffix == ".gif" else 1
    with Arena(GymnasiumBackend(lambda: camera, 1, seed), Referee(problem, 1), 1) as arena:
        arena.play(actor, 1)
    rate /= camera.stride
    options: dict[str, Any] = {"duration": 1000 / rate, "loop": 0}
    if suffix == ".mp4":
        options = {"plugin": "FFMPEG", "fps": rate, "macro_block_size": 2}
    encoded = iio.imwrite("<bytes>", camera.frames, extension=suffix, **options)
    with replacing(path) as file:
        file.write(encoded)


class _Camera(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps a frame of every `stride` steps."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.frames: list[Array] = []
        self.stride, self._steps = 1, 0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._steps % self.stride == 0:
            self.frames.append(self._frame())
        if len(self.frames) > MOST_FRAMES:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        self._steps += 1
        return result

    def _frame(self) -> Array:
        with blaming("The environment's render"):
            frame = np.array(self.env.render())
        if frame.ndim != 3:
            raise AppoError("The environment's render gives no image, so there is no video.")
        return frame
