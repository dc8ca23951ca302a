"""One episode, as a GIF or an MP4 file."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from appo._arrays import Array
from appo._atomic import check_new, replacing
from appo._errors import AppoError, blaming, require
from appo.environment._backends import GymnasiumBackend, backend_name, make_env
from appo.examination._attempts import Attempt
from appo.examination._episodes import Seat, play_group
from appo.examination._subject import Subject

MOST_FRAMES = 1000
_MOST_GIF_RATE = 50
"""Browsers play a GIF that is any faster at 10 frames a second."""


def check_video(path: Path) -> None:
    """Refuse a path that `film` could not write."""
    check_new(path, (".gif", ".mp4"))
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "imageio-ffmpeg")


def check_camera(subject: Subject, *, again: bool) -> None:
    """Refuse an environment that gives no picture, or whose episodes can't be filmed `again`."""
    if again and backend_name(subject.own.task, subject.machine) != "gymnasium":
        raise AppoError("Only Gymnasium's episodes can be filmed. Give --backend gymnasium.")
    with closing(_Camera(make_env(subject.own.task, render_mode="rgb_array"))) as camera:
        with blaming("The environment's reset"):
            camera.reset(seed=0)
        camera.frame()


def film(subject: Subject, shown: Attempt | Seat, path: Path) -> None:
    """Write the episode of an attempt or a seat. A long or fast one loses frames evenly."""
    import imageio.v3 as iio

    task, seat = subject.own.task, shown.seat if isinstance(shown, Attempt) else shown
    camera = _Camera(make_env(task, render_mode="rgb_array"))
    rate, suffix = camera.metadata.get("render_fps") or 30, path.suffix.lower()
    camera.stride = int(-(-rate // _MOST_GIF_RATE)) if suffix == ".gif" else 1
    envs = (camera if place == seat.place else make_env(task) for place in range(seat.envs))
    with closing(GymnasiumBackend(envs.__next__, seat.envs, seat.group)) as backend:
        (played,) = play_group(subject, backend, [seat])
    if isinstance(shown, Attempt):
        for name, values in shown.trace.items():
            again = played.signals[name][shown.first :][: len(values)]
            if not np.array_equal(again, values[: len(again)]):
                raise AppoError(
                    f"The episode of seed {seat.seed} did not repeat, so there is no video of it. "
                    "The environment or the policy has a randomness or a memory that no seed sets."
                )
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
            self.frames.append(self.frame())
        if len(self.frames) > MOST_FRAMES:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        self._steps += 1
        return result

    def frame(self) -> Array:
        with blaming("The environment's render"):
            frame = np.array(self.env.render())
        if frame.ndim != 3:
            raise AppoError("The environment's render gives no image, so there is no video.")
        return frame
