"""From tracked positions to the frames that the engine would have given."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from soccer_predictor._arrays import Floats, Ints, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import (
    LENGTH,
    NOBODY,
    PLAYERS,
    RATE,
    REAL,
    US,
    WIDTH,
    Frames,
    Game,
)
from soccer_predictor.tracking._possession import HEIGHT, owners

MOST_SECONDS, _LONGEST_STEP = 4 * 3600, 1.5
_LONGEST_GAP = 0.5
"""Seconds. Whatever is missing for longer is not interpolated."""
_SHORTEST_SPELL = 2 * RATE
_CORNER = np.array([LENGTH, WIDTH]) / 2
_SURELY_OUT = 0.5
"""Metres past the line at which a tracked ball is surely out."""
_STANDS, _UNDERGROUND = 50.0, -1.0
"""Metres past the lines, and of height, beyond which a position only stands for "not tracked"."""
_HIGHEST_KICK = 50.0


@dataclass(frozen=True)
class Tracks:
    """T samples of a match, in the metres of `Frames`, with the teams at whichever ends."""

    period: Ints
    time: Floats
    """(T,): seconds, which rise within each period."""
    ball: Floats
    """(T, 3), with NaN for a height that is not known."""
    players: Floats
    """(T, P, 2): everybody who plays at any time."""
    away: Mask
    """(P,)"""
    alive: Mask
    """(T,): false where the source says that play is stopped."""


@dataclass(frozen=True)
class Match:
    """A real match at 10 frames a second. `US` is the home team, attacking to the right."""

    periods: dict[int, Frames]
    movers: dict[int, Ints]
    """At each frame, how many of the ball and the players move towards the source's +x.

    No choice of pitch or origin changes that, so it tells a spell of play from all others.
    """

    def frames(self, period: int | None = None, *, away: bool = False) -> Frames:
        """One period, by default the first, as the home team or the away team sees it."""
        period = next(iter(self.periods)) if period is None else period
        if period not in self.periods:
            raise SoccerError(f"The match has no period {period}, only {list(self.periods)}.")
        return _turned(self.periods[period]) if away else self.periods[period]

    def games(self) -> list[Game]:
        """Each spell of play of two seconds or more, once for each team."""
        games = []
        for number, frames in self.periods.items():
            for rows in _runs(frames.in_play):
                if frames.in_play[rows.start] and len(spell := frames[rows]) >= _SHORTEST_SPELL:
                    # Named for its contents, so that a model knows it again under any file name.
                    source = f"{REAL}{zlib.crc32(self.movers[number][rows].tobytes()):08x}"
                    unknown = np.full(len(spell), -1)
                    games += [Game(view, unknown, source) for view in (spell, _turned(spell))]
        return games


def match_from(tracks: Tracks) -> Match:
    tracks = replace(tracks, ball=_tracked(tracks.ball), players=_tracked(tracks.players))
    heights = tracks.ball[np.isfinite(tracks.ball[:, 2]), 2]
    if heights.size and (np.quantile(heights, (0.1, 0.99)) > (HEIGHT, _HIGHEST_KICK)).any():
        raise SoccerError(
            f"its ball's height runs from {heights.min():g} to {heights.max():g}, "
            "and has to be in metres."
        )
    if np.isnan(tracks.ball[:, :2]).any(axis=1).all():
        raise SoccerError("it never gives the ball's position, and passes can't be found without.")
    if np.isnan(tracks.players).all():
        raise SoccerError("it never gives a player's position.")
    numbers = dict.fromkeys(tracks.period.tolist())
    frames, movers = zip(*(_period(tracks, number) for number in numbers), strict=True)
    return Match(*(dict(zip(numbers, part, strict=True)) for part in (frames, movers)))


def _tracked(places: Floats) -> Floats:
    """With NaN for stand-ins, such as -9999 or Second Spectrum's ball at (0, 0, -10)."""
    untracked = (np.abs(places[..., :2]) > _CORNER + _STANDS).any(axis=-1, keepdims=True)
    untracked |= (places[..., 2:] < _UNDERGROUND).any(axis=-1, keepdims=True)
    return np.where(untracked, np.nan, places)


def _period(tracks: Tracks, number: int) -> tuple[Frames, Ints]:
    rows = tracks.period == number
    time = tracks.time[rows] - tracks.time[rows][0]
    if (backwards := np.flatnonzero(~(np.diff(time) > 0))).size:
        raise SoccerError(
            f"its time does not rise after sample {np.flatnonzero(rows)[backwards[0]] + 1}. "
            "It needs one row for each moment, in order, and a column `period` if time restarts."
        )
    step = float(np.median(np.diff(time))) if len(time) > 1 else 0
    if time[-1] > MOST_SECONDS or step > _LONGEST_STEP:
        raise SoccerError(
            f"period {number} lasts {time[-1]:,.0f} s with a sample every {step:g} s, and the "
            f"limits are {MOST_SECONDS:,} and {_LONGEST_STEP}. Is its time in seconds?"
        )
    grid = np.arange(int(time[-1] * RATE + 1e-6) + 1) / RATE
    ball, players = (_resampled(a[rows], time, step, grid) for a in (tracks.ball, tracks.players))
    ball, height = ball[:, :2], ball[:, 2]
    if _home_attacks_left(players, tracks.away, number):
        ball, players = -ball, -players
    latest = np.searchsorted(time, grid + 1e-6) - 1
    alive = tracks.alive[rows][latest]
    x = np.column_stack([tracks.ball[rows, 0], tracks.players[rows, :, 0]])
    movers = (np.diff(x, axis=0, append=x[-1:]) > 0).sum(axis=1, dtype=np.uint8)[latest]
    in_play = alive & (np.abs(ball) <= _CORNER + _SURELY_OUT).all(axis=1)
    owner = np.where(in_play, owners(ball, height, players), NOBODY)
    team = np.where(owner == NOBODY, NOBODY, tracks.away[owner].astype(int))
    teams = np.stack([_on_pitch(players[:, tracks.away == side]) for side in (False, True)], axis=1)
    still, unknown = np.zeros(len(grid), int), np.full((len(grid), 2), -1)
    return Frames(teams, ball, _active(teams, ball), still, team, owner, in_play, unknown), movers


def _resampled(values: Floats, time: Floats, step: float, grid: Floats) -> Floats:
    """Linear interpolation of each column, with NaN across long gaps."""
    columns = values.reshape(len(time), -1).T
    out = np.full((len(columns), len(grid)), np.nan, np.float32)
    longest = max(_LONGEST_GAP, 1.5 * step)
    for column, resampled in zip(columns, out, strict=True):
        if (known := np.isfinite(column)).any():
            times = np.concatenate([[-np.inf], time[known], [np.inf]])
            before = times[np.searchsorted(times, grid + 1e-6) - 1]
            near = times[np.searchsorted(times, grid - 1e-6)] - before <= longest
            resampled[near] = np.interp(grid[near], time[known], column[known])
    return out.T.reshape(len(grid), *values.shape[1:])


def _home_attacks_left(players: Floats, away: Mask, period: int) -> bool:
    """A team's deepest and highest players both stand nearer its own goal than the other's do."""
    home_x, away_x = (players[:, away == side, 0] for side in (False, True))
    lead = sum(
        extreme.reduce(home_x, axis=1, initial=np.nan)
        - extreme.reduce(away_x, axis=1, initial=np.nan)
        for extreme in (np.fmin, np.fmax)
    )
    votes = np.sign(np.nan_to_num(lead))
    # A clear majority each way, each for a minute, is a change of ends.
    minutes = np.add.reduceat(votes, np.arange(0, len(votes), 60 * RATE)) / (60 * RATE)
    if minutes.max() > 0.8 and minutes.min() < -0.8:
        raise SoccerError(
            f"the teams change ends within period {period}. Number the halves in a column `period`."
        )
    return bool(votes.sum() > 0)


def _on_pitch(squad: Floats) -> Floats:
    """(T, 11, 2): the players furthest inside the lines, so not substitutes who are warming up."""
    squad = np.pad(squad, ((0, 0), (0, PLAYERS), (0, 0)), constant_values=np.nan)
    outside = (np.abs(squad) - _CORNER).max(axis=2)
    return np.take_along_axis(squad, np.argsort(outside, axis=1)[:, :PLAYERS, None], axis=1)


def _active(teams: Floats, ball: Floats) -> Floats:
    """Our player nearest to the ball, whom the engine too would hand the controls."""
    distances = np.linalg.norm(teams[:, US] - ball[:, None], axis=2)
    closest = teams[np.arange(len(ball)), US, np.nan_to_num(distances, nan=np.inf).argmin(axis=1)]
    return np.where(np.isnan(ball), np.nan, closest)


def _turned(frames: Frames) -> Frames:
    """As the other team sees it."""
    players, ball = -frames.players[:, ::-1], -frames.ball
    team = np.where(frames.team == NOBODY, NOBODY, 1 - frames.team)
    active, still, score = _active(players, ball), 0 * frames.heading, frames.score[:, ::-1]
    return Frames(players, ball, active, still, team, frames.owner, frames.in_play, score)


def _runs(mask: Mask) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(mask)]
    return (slice(*pair) for pair in pairwise(edges))
