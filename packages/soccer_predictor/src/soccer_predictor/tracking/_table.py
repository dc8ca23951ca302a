"""A plain table of positions: a row for each moment, and two columns for each player."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from soccer_predictor._arrays import Array, Floats, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import LENGTH, WIDTH
from soccer_predictor.tracking._columns import PLAYER, read_columns
from soccer_predictor.tracking._match import Match, Tracks, match_from

_TIME_UNITS = (1, 1e-3, 1e-6, 1e-9)
_RATE_TOLERANCE = 0.25
"""Times that were rounded give a usual step that is a little off."""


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
    columns = read_columns(path, layout.decimal, rated=layout.rate is not None)
    names = sorted({found[1] for name in columns if (found := PLAYER.fullmatch(name))})
    places = np.stack([_place(columns, name) for name in ("ball", *names)], axis=1)
    away = np.array([name.startswith("away") for name in names], bool)
    if away.all() or not away.any():
        raise SoccerError("it needs both teams' players, in columns such as home_7_x and away_3_y.")
    for name in sorted(columns.keys() & {"period", "time", "frame"}):
        if not (known := np.isfinite(columns[name])).all():
            raise SoccerError(f"sample {known.argmin() + 1} has no {name}.")
    # No two players stand on one spot, so such a table writes zeros for whoever is not there.
    if (zeros := (places == 0).all(axis=2))[:, 1:].sum(axis=1).max(initial=0) > 1:
        places[zeros] = np.nan
    places, ones = _in_metres(places, layout), np.ones(len(places))
    period, time = columns.get("period", ones).astype(int), _seconds(columns, layout.rate)
    ball = np.column_stack([places[:, 0], columns.get("ball_z", np.nan * ones)])
    alive = _alive(columns.get("in_play", ones))
    return match_from(Tracks(period, time, ball, places[:, 1:], away, alive))


def _place(columns: dict[str, Array], who: str) -> Floats:
    for name in (f"{who}_x", f"{who}_y"):
        if name not in columns:
            why = ", and passes can't be found without the ball" if who == "ball" else ""
            raise SoccerError(f"it has no column of numbers named {name}{why}.")
    return np.column_stack([columns[f"{who}_x"], columns[f"{who}_y"]]).astype(float)


def _seconds(columns: dict[str, Array], rate: float | None) -> Floats:
    """By the table's own clock. Rows are counted only where it has none."""
    if "time" not in columns:
        if rate is None:
            raise SoccerError("it has no column `time` in seconds, so give its --rate.")
        return columns.get("frame", np.arange(len(columns["ball_x"]))) / rate
    time = columns["time"].astype(float)
    if rate is None or len(time) < 2:
        return time
    step = np.median(np.diff(time))
    for unit in _TIME_UNITS:
        if abs(step * unit * rate - 1) < _RATE_TOLERANCE:
            return np.asarray((time - time[0]) * unit)
    raise SoccerError(
        f"its time advances by {step:g} a row, which does not fit --rate {rate:g}. "
        "Leave the rate out to go by the times, or number the rows in a column `frame`."
    )


def _alive(status: Array) -> Mask:
    """Beside an empty cell, twtl gives false as -1."""
    known = np.isfinite(status)
    if (odd := known & ~np.isin(status, (-1, 0, 1))).any():
        raise SoccerError(
            f"sample {odd.argmax() + 1} says {status[odd.argmax()]:g} for whether the ball is in "
            "play. Write 1 or 0, true or false, or alive or dead."
        )
    # A table that marks only its stoppages is in play elsewhere. Any other is written on change.
    if (status > 0).any():
        status = status[np.maximum.accumulate(np.arange(len(status)) * known)]
    return ~(status <= 0)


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
