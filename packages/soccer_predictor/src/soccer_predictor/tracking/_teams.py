"""Which of a table's players are the away team. kloppy's wide table does not say."""

from collections.abc import Sequence

import numpy as np

from soccer_predictor._arrays import Array, Floats, Ints, Mask
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import PLAYERS
from soccer_predictor.tracking._columns import plain
from soccer_predictor.tracking._possession import REACH

_ALONE = 3.0
"""Metres from the ball to the second player. In a duel, nearness says nothing about the team."""
_LEAST_SAMPLES, _AGREEMENT = 5, 0.8
_ON_THE_LINE = 2.0
"""Metres by which a player may stand in the wrong half at a kick-off."""
_ADVICE = "Give the ids of the home team's players as --home."


def teams_of(
    names: Sequence[str], places: Floats, holders: Array, home: Sequence[str]
) -> list[str]:
    """A team's name for each player of a wide table.

    `places` (T, 1 + P, 2) has the ball first. `holders` (T,) is the team that plays it, or "".
    """
    present = np.isfinite(places[:, 1:, 0])
    if named := set(map(plain, home)) & set(names):
        if unknown := [name for name in home if plain(name) not in named]:
            raise SoccerError(f"--home names {unknown[0]!r}, who is not one of its players.")
        at_home = np.isin(names, list(named))
        if _playing(present, at_home) < PLAYERS < _playing(present, ~at_home):
            raise SoccerError(
                "--home leaves more than eleven to the away team. Somebody is missing."
            )
        return ["home" if name in named else "away" for name in names]
    if all(name.startswith(("home", "away")) for name in names):
        return [name[:4] for name in names]
    teams = sorted(set(holders.tolist()) - {""})
    if len(teams) != 2:
        raise SoccerError(
            "its columns do not say who plays for which team, as home_7_x and away_3_y would, "
            f"and no ball_owning_team_id shows it. {_ADVICE}"
        )
    sides = _by_the_ball(places, np.select([holders == team for team in teams], [-1, 1], 0))
    sides = _by_elimination(_by_the_kick_off(sides, places[present.any(axis=1).argmax()]), present)
    seen = np.where(present.any(axis=0), names, "")
    first, unclear, second = (" ".join(filter(None, seen[sides == s])) for s in (-1, 0, 1))
    if unclear:
        raise SoccerError(
            f"the play does not show the team of {unclear}. {_ADVICE} "
            f"So far, {teams[0]} has {first or 'nobody'}, and {teams[1]} has {second or 'nobody'}."
        )
    if any(_playing(present, sides == side) > PLAYERS for side in (-1, 1)):
        raise SoccerError(f"the play does not show two teams of eleven. {_ADVICE}")
    return [plain(teams[int(side > 0)]) for side in sides]


def away_team(teams: Sequence[str], players: Floats, home: Sequence[str]) -> Mask:
    """(P,). Where nothing names the home team, it is the one that begins further to the left."""
    if len(both := sorted(set(teams))) != 2:
        raise SoccerError(
            "it needs both teams' players and no others, in columns such as home_7_x and away_3_y "
            f"or by their team_id. Its teams are: {', '.join(map(repr, both)) or 'none':.200}."
        )
    second: Mask = np.array(teams) == both[1]
    if "home" in both and not set(map(plain, home)) & set(both):
        return second ^ (both[1] == "home")
    if home:
        if len(home) > 1 or plain(home[0]) not in both:
            raise SoccerError(f"--home must be one of its teams, which are {' and '.join(both)}.")
        return second ^ (both[1] == plain(home[0]))
    x = players[..., 0]
    start = x[(np.isfinite(x[:, second]).any(1) & np.isfinite(x[:, ~second]).any(1)).argmax()]
    left = [np.fmin.reduce(start[team]) for team in (~second, second)]
    return second ^ bool(left[1] < left[0])


def _playing(present: Mask, team: Mask) -> float:
    """How many of a team are usually there."""
    return float(np.median(present[:, team].sum(axis=1)))


def _by_the_ball(places: Floats, holder: Ints) -> Ints:
    """For each player -1 or 1, or 0 if unclear: who is said to have the ball when he has it."""
    distances = np.nan_to_num(np.linalg.norm(places[:, 1:] - places[:, :1], axis=2), nan=np.inf)
    has_it = (distances < REACH) & ((distances < _ALONE).sum(axis=1, keepdims=True) == 1)
    lead, votes = holder @ has_it, np.abs(holder) @ has_it
    clear = (votes >= _LEAST_SAMPLES) & (np.abs(lead) >= (2 * _AGREEMENT - 1) * votes)
    return np.asarray(np.sign(lead) * clear)


def _by_the_kick_off(sides: Ints, first: Floats) -> Ints:
    """If the table starts with the known players in their own halves, so are the others."""
    halves = (first[1:, 0] > _ON_THE_LINE).astype(int) - (first[1:, 0] < -_ON_THE_LINE)
    agreed, known = halves @ sides, np.abs(halves) @ np.abs(sides)
    if np.linalg.norm(first[0]) < _ALONE and abs(agreed) == known >= PLAYERS // 2:
        return np.where(sides == 0, halves * np.sign(agreed), sides)
    return sides


def _by_elimination(sides: Ints, present: Mask) -> Ints:
    """Whoever is on the pitch with eleven of one team plays for the other."""
    sides = sides.copy()
    for player in np.flatnonzero((sides == 0) & present.any(axis=0)):
        others = present[present[:, player]]
        full = [_playing(others, sides == side) >= PLAYERS for side in (-1, 1)]
        sides[player] = int(full[0]) - int(full[1])
    return sides
