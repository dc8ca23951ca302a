"""A plain table of positions: a row for each moment, and two columns for each player."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

import twtl
from soccer_predictor._arrays import Array, Floats
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import LENGTH, WIDTH
from soccer_predictor.tracking._match import Match, Tracks, match_from

_PLAYER = re.compile(r"((?:home|away)_?.+)_[xy]")
_STATUS = "ball_status"
_WORDS = {_STATUS.replace("_", gap): {"alive": True, "dead": False} for gap in "_ -"}


@dataclass(frozen=True)
class Layout:
    """What a plain table does not say about itself."""

    rate: float | None = None
    """Frames a second. It is needed unless the table has a column `time`, in seconds."""
    pitch: tuple[float, float] = (LENGTH, WIDTH)
    """The pitch's length and width, in the table's units."""
    origin: Literal["centre", "corner"] = "centre"
    """Where x and y are zero."""
    y_down: bool = False
    """y grows down the picture, and not up."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the cells leave it open."""

    def __post_init__(self) -> None:
        if not all(
            0 < size < math.inf for size in (*self.pitch, 1 if self.rate is None else self.rate)
        ):
            raise SoccerError("The rate and the pitch's length and width must be positive.")


def read_positions(path: Path, layout: Layout) -> Match:
    columns: dict[str, Array] = {}
    for name, values in twtl.read_table(path, decimal=layout.decimal, words=_WORDS).items():
        if columns.setdefault(re.sub(r"[\s-]+", "_", name.casefold()), values) is not values:
            raise SoccerError(f"two of its columns are named {name!r}.")
    names = sorted({found[1] for name in columns if (found := _PLAYER.fullmatch(name))})
    places = np.stack([_place(columns, name) for name in ("ball", *names)], axis=1)
    away = np.array([name.startswith("away") for name in names], bool)
    if away.all() or not away.any():
        raise SoccerError("it needs both teams' players, in columns such as home_7_x and away_3_y.")
    places = _in_metres(places, layout)
    count = len(places)
    period = columns.get("period", columns.get("period_id", np.ones(count)))
    time = _seconds(columns, layout, count)
    for name, values in (("period", period), ("time or frame", time)):
        if not (known := np.isfinite(values)).all():
            raise SoccerError(f"sample {known.argmin() + 1} has no {name}.")
    ball = np.column_stack([places[:, 0], columns.get("ball_z", np.full(count, np.nan))])
    alive = ~(columns.get("in_play", columns.get(_STATUS, np.ones(count))) <= 0)
    return match_from(Tracks(period.astype(int), time, ball, places[:, 1:], away, alive))


def _place(columns: dict[str, Array], who: str) -> Floats:
    for name in (f"{who}_x", f"{who}_y"):
        if name not in columns:
            why = ", and passes can't be found without the ball" if who == "ball" else ""
            raise SoccerError(f"it has no column of numbers named {name}{why}.")
    return np.column_stack([columns[f"{who}_x"], columns[f"{who}_y"]]).astype(float)


def _seconds(columns: dict[str, Array], layout: Layout, count: int) -> Floats:
    if layout.rate is not None:
        return columns.get("frame", np.arange(count)) / layout.rate
    if "time" not in columns:
        raise SoccerError("it has no column `time` in seconds, so give its frame rate by --rate.")
    return columns["time"].astype(float)


def _in_metres(places: Floats, layout: Layout) -> Floats:
    """Scale (T, 1 + P, 2) to the standard pitch, after a check that the layout fits the players."""
    shares = places / layout.pitch - (0.5 if layout.origin == "corner" else 0)
    if (present := np.isfinite(shares[:, 1:]).all(axis=2)).any():
        players, given = shares[:, 1:][present], places[:, 1:][present]
        if (np.abs(players) > 0.6).any(axis=1).mean() > 0.05 or np.ptp(players[:, 0]) < 0.03:
            low, high = given.min(axis=0), given.max(axis=0)
            raise SoccerError(
                f"its players range over x from {low[0]:g} to {high[0]:g} and y from {low[1]:g} to "
                f"{high[1]:g}, which does not fit a pitch of {layout.pitch[0]:g} by "
                f"{layout.pitch[1]:g} with its origin at the {layout.origin}. "
                "Give --pitch LENGTH WIDTH in the table's units, or --origin."
            )
    return np.asarray(shares * (LENGTH, WIDTH if layout.y_down else -WIDTH))
