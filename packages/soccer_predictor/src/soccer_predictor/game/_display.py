"""The abstraction, enlarged and captioned for people to look at."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from soccer_predictor._arrays import Floats, Ints, Pixels
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import check_new, write_new
from soccer_predictor.game._events import find_events
from soccer_predictor.game._frames import BOX, LENGTH, RATE, WIDTH, Frames
from soccer_predictor.game._images import COLUMNS, FADE, PIXEL, ROWS, draw
from soccer_predictor.game._spells import Spell

ZOOM = 6
MOST_SECONDS = 120
_LONGEST_TRAIL = 255
"""Every pixel fades by at least one a frame, so nothing older than this can show."""
_LINES, _PATH = (70, 70, 70), (60, 220, 60)
_HALF_GOAL = 3.66
_GOAL_PAUSE = 1500
"""Milliseconds for which a GIF stands still at a goal."""
# Pure blue on black is hard to see, so each channel lends a little to the others.
_TINT = np.array([[1, 0.2, 0.2], [0.2, 1, 0.2], [0.2, 0.5, 1]])


def picture(image: Pixels, caption: str = "") -> Image.Image:
    """One image (3, 72, 96), over the lines of a pitch."""
    tinted = np.minimum(image.transpose(1, 2, 0) @ _TINT, 255).astype(np.uint8)
    canvas = Image.fromarray(tinted.repeat(ZOOM, axis=0).repeat(ZOOM, axis=1))
    pen = ImageDraw.Draw(canvas)

    def box(left: float, right: float, half: float) -> list[float]:
        return list(np.ravel(_points(np.array([(left, -half), (right, half)]))))

    end = LENGTH / 2
    for left, right in ((-end, 0), (0, end)):
        pen.rectangle(box(left, right, WIDTH / 2), outline=_LINES)
    for left, right in ((-end, BOX[0] - end), (end - BOX[0], end)):
        pen.rectangle(box(left, right, BOX[1]), outline=_LINES)
    for line in (-end, end):
        pen.line(box(line, line, _HALF_GOAL), fill="white", width=3)
    pen.ellipse(box(-9.15, 9.15, 9.15), outline=_LINES)
    pen.text((8, 16), caption, fill="white", font_size=16)
    return canvas


def _points(places: Floats) -> list[tuple[float, float]]:
    """Where places (n, 2) in metres lie in a picture."""
    size = np.array([COLUMNS, ROWS])
    points = np.clip((places / PIXEL + size / 2) * ZOOM, 0, size * ZOOM - 1)
    return list(map(tuple, points.tolist()))


def _shown(frames: Frames) -> Ints:
    """The frame to show for each. At a goal, the engine has already lined up for the kick-off."""
    events = find_events(frames)
    return np.asarray(np.arange(len(frames)) - (events.goal | events.conceded))


def captions(frames: Frames) -> list[str]:
    """The time, the passes so far and the events at each frame of a game."""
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
        "  ".join([f"{t / RATE:.1f} s", f"passes: {n}", *(k for k, v in marks.items() if v[t])])
        for t, n in enumerate(events.received.cumsum())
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
    shown, lead = _shown(frames)[first:stop], max(first - _LONGEST_TRAIL, 0)
    images = draw(frames[lead:stop], fade)[shown - lead]
    pictures = map(picture, images, captions(frames)[first:stop])
    if suffix == ".png":
        return _write(path, next(pictures), "PNG")
    lasting = np.where(shown < first + np.arange(len(shown)), _GOAL_PAUSE, 1000 // RATE).tolist()
    film = {"save_all": True, "append_images": pictures, "duration": lasting, "loop": 0}
    return _write(path, next(pictures), "GIF", **film)


def draw_spell(frames: Frames, spell: Spell, path: str | Path) -> None:
    """Write a new PNG file: the ball's path with its receptions numbered, and the last moment."""
    if (path := Path(path)).suffix.lower() != ".png":
        raise SoccerError(f"The name of {path} must end in .png.")
    flight, last = find_events(frames).flight, _shown(frames)[spell.last]
    image = draw(frames[max(last - _LONGEST_TRAIL, 0) : last + 1])[-1]
    canvas = picture(image, f"{spell.start:.1f} s to {spell.end:.1f} s")
    pen = ImageDraw.Draw(canvas)
    # A spell that starts with a reception shows that pass too.
    played = frames[spell.first - flight[spell.first] : last + 1]
    pen.line(_points(played.ball[played.has_ball]), fill=_PATH)
    receptions = spell.first + np.flatnonzero(flight[spell.first : spell.last + 1])
    for number, point in enumerate(_points(frames.ball[receptions]), 1):
        pen.circle(point, 8, fill="black", outline=_PATH)
        pen.text(point, str(number), fill="white", anchor="mm", font_size=12)
    _write(path, canvas, "PNG")


def _write(path: Path, first: Image.Image, kind: str, **options: Any) -> None:
    first.save(content := io.BytesIO(), kind, **options)
    write_new(path, content.getvalue())
