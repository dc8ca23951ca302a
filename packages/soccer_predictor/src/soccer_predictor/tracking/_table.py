"""A table of positions: a plain one, or one that kloppy wrote."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from soccer_predictor._arrays import Array, Floats, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import LENGTH, WIDTH
from soccer_predictor.tracking._columns import PLAYER, read_columns
from soccer_predictor.tracking._long import widened
from soccer_predictor.tracking._match import Match, Tracks, match_from
from soccer_predictor.tracking._teams import away_team, teams_of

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
    home: tuple[str, ...] = ()
    """The home team's id, or its players' ids, where the columns do not say."""

    def __post_init__(self) -> None:
        if not all(
            0 < size < math.inf for size in (*self.pitch, 1 if self.rate is None else self.rate)
        ):
            raise SoccerError("The rate and the pitch's length and width must be positive.")


def read_positions(path: Path, layout: Layout) -> Match:
    columns = read_columns(path, layout.decimal, rated=layout.rate is not None)
    for name in sorted(columns.keys() & {"period", "time", "frame"}):
        if not (known := np.isfinite(columns[name])).all():
            raise SoccerError(f"sample {known.argmin() + 1} has no {name}.")
    columns, team_of = widened(columns) if "player" in columns else (columns, None)
    names = sorted({found[1] for name in columns if (found := PLAYER.fullmatch(name))})
    places = np.stack([_place(columns, name) for name in ("ball", *names)], axis=1)
    # No two players stand on one spot, so such a table writes zeros for whoever is not there.
    if (zeros := (places == 0).all(axis=2))[:, 1:].sum(axis=1).max(initial=0) > 1:
        places[zeros] = np.nan
    ones = np.ones(len(places))
    period, time = columns.get("period", ones).astype(int), _seconds(columns, layout.rate)
    alive = _alive(columns.get("in_play", ones))
    if (holders := columns.get("holder")) is None:
        places = _in_metres(places, layout)
    else:
        places = _unturned(_in_metres(places, _as_kloppy(places, layout)), holders, period)
        # kloppy calls SkillCorner's ball dead whenever nobody has it, as during a pass.
        alive |= np.array_equal(~alive, holders == "")
    if team_of is None:
        teams = teams_of(names, places, np.where(alive, columns.get("holder", ""), ""), layout.home)
    else:
        teams = [team_of[name] for name in names]
    away = away_team(teams, places[:, 1:], layout.home)
    ball = np.column_stack([places[:, 0], columns.get("ball_z", np.nan * ones)])
    return match_from(Tracks(period, time, ball, places[:, 1:], away, alive))


def _as_kloppy(places: Floats, layout: Layout) -> Layout:
    """kloppy's own coordinates run from 0 to 1, down from the top left corner."""
    given = places[np.isfinite(places)]
    unsaid = (layout.pitch, layout.origin) == (Layout.pitch, Layout.origin)
    if unsaid and given.size and np.mean(np.abs(given - 0.5) < 0.6) > 0.95:
        return replace(layout, pitch=(1, 1), origin="corner", y_down=True)
    return layout


def _unturned(places: Floats, holders: Array, period: Array) -> Floats:
    """Undo kloppy's orientation in which the pitch turns whenever the ball changes sides."""
    rows = 1 + np.flatnonzero((holders[1:] != holders[:-1]) & (period[1:] == period[:-1]))
    before, after = places[rows - 1, 1:], places[rows, 1:]
    turned, kept = (np.nansum(np.abs(after + sign * before), axis=(1, 2)) for sign in (1, -1))
    turns = np.bincount(rows[turned < kept / 4], minlength=len(places)).cumsum()
    return np.where(turns[:, None, None] % 2, -places, places)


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
