"""The abstraction, enlarged and captioned for people to look at."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from soccer_predictor._arrays import Pixels
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import check_new, write_new
from soccer_predictor.game._events import find_events
from soccer_predictor.game._frames import LENGTH, RATE, WIDTH, Frames
from soccer_predictor.game._images import COLUMNS, FADE, PIXEL, ROWS, draw

ZOOM = 6
MOST_SECONDS = 120
_LONGEST_TRAIL = 255
"""Every pixel fades by at least one a frame, so nothing older than this can show."""
_LINES = (70, 70, 70)
# Pure blue on black is hard to see, so each channel lends a little to the others.
_TINT = np.array([[1, 0.2, 0.2], [0.2, 1, 0.2], [0.2, 0.5, 1]])


def picture(image: Pixels, caption: str = "") -> Image.Image:
    """One image (3, 72, 96), over the lines of a pitch."""
    tinted = np.minimum(image.transpose(1, 2, 0) @ _TINT, 255).astype(np.uint8)
    canvas = Image.fromarray(tinted.repeat(ZOOM, axis=0).repeat(ZOOM, axis=1))
    pen = ImageDraw.Draw(canvas)

    def box(left: float, right: float, half: float) -> list[float]:
        corners = np.array([(left, -half), (right, half)]) / PIXEL + (COLUMNS / 2, ROWS / 2)
        return list(np.minimum(corners * ZOOM, np.subtract(canvas.size, 1)).ravel())

    end = LENGTH / 2
    for left, right in ((-end, 0), (0, end)):
        pen.rectangle(box(left, right, WIDTH / 2), outline=_LINES)
    for left, right in ((-end, 16.5 - end), (end - 16.5, end)):
        pen.rectangle(box(left, right, 20.16), outline=_LINES)
    pen.ellipse(box(-9.15, 9.15, 9.15), outline=_LINES)
    pen.text((8, 16), caption, fill="white", font_size=16)
    return canvas


def captions(frames: Frames) -> list[str]:
    """The time and the events at each frame of a game."""
    events = find_events(frames)
    marks = {
        "pass": events.passing,
        "received": events.received,
        "intercepted": events.intercepted,
        "lost": events.lost & ~events.intercepted,
        "goal": events.goal,
        "stopped": ~frames.in_play,
    }
    return [
        "  ".join([f"{t / RATE:.1f} s", *(name for name, mask in marks.items() if mask[t])])
        for t in range(len(frames))
    ]


def draw_game(
    frames: Frames, path: str | Path, start: float = 0.0, seconds: float = 20.0, fade: float = FADE
) -> None:
    """Write a new file: a GIF of `seconds` from `start`, or a PNG of the moment `start`."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in (".gif", ".png"):
        raise SoccerError(f"The name of {path} must end in .gif or .png.")
    check_new(path)
    if not 0 <= start <= (last := (len(frames) - 1) / RATE):
        raise SoccerError(f"start is {start:g} s, and the game runs from 0 to {last:g} s.")
    if not 0 < seconds <= MOST_SECONDS:
        raise SoccerError(f"seconds must be above 0 and at most {MOST_SECONDS}, and is {seconds}.")
    first = round(start * RATE)
    stop = first + (max(round(seconds * RATE), 1) if suffix == ".gif" else 1)
    lead = min(first, _LONGEST_TRAIL)
    images = draw(frames[first - lead : stop], fade)[lead:]
    pictures = map(picture, images, captions(frames)[first:stop])
    content = io.BytesIO()
    if suffix == ".png":
        next(pictures).save(content, "PNG")
    else:
        options = {"append_images": pictures, "duration": 1000 // RATE, "loop": 0}
        next(pictures).save(content, "GIF", save_all=True, **options)
    write_new(path, content.getvalue())
