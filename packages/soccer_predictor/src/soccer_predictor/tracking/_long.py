"""A long table, with a row for each player and for the ball at each moment."""

import numpy as np

from soccer_predictor._arrays import Array
from soccer_predictor._errors import SoccerError
from soccer_predictor.tracking._columns import plain

MOST_PLAYERS = 200


def widened(columns: dict[str, Array]) -> tuple[dict[str, Array], dict[str, str]]:
    """The columns of the wide table that says the same, and the team of each of its players."""
    clock: list[str] = [name for name in ("period", "time", "frame") if name in columns]
    if not (columns.keys() >= {"team", "x", "y"} and set(clock) - {"period"}):
        raise SoccerError(
            "with a row for each player_id, it needs the columns team_id, x and y, and either "
            "timestamp, or frame_id and --rate."
        )
    moments = np.zeros(len(columns["x"]), np.int64)
    for name in clock:
        values, places = np.unique(columns[name], return_inverse=True)
        moments = moments * len(values) + places
    _, firsts, moments = np.unique(moments, return_index=True, return_inverse=True)
    (teams, team), (players, player) = (
        np.unique(columns[name], return_inverse=True) for name in ("team", "player")
    )
    # Both teams may have a number 7, so a player is known by the two ids together.
    pairs, who = np.unique(team * len(players) + player, return_inverse=True)
    if len(pairs) > MOST_PLAYERS + 1:
        raise SoccerError(f"it has {len(pairs) - 1:,} players, and the limit is {MOST_PLAYERS}.")
    wide = {k: columns[k][firsts] for k in (*clock, "in_play", "holder") if k in columns}
    team_of = {}
    for index, pair in enumerate(pairs):
        side, own = str(teams[pair // len(players)]), str(players[pair % len(players)])
        rows, name = np.flatnonzero(who == index), "ball" if plain(own) == "ball" else f"p{index}"
        if (repeats := np.bincount(moments[rows])).max() > 1 or f"{name}_x" in wide:
            sample = rows[moments[rows] == repeats.argmax()][-1] + 1
            raise SoccerError(
                f"sample {sample} gives {own!r} a second place at one moment. "
                "It needs a column `period` if time restarts."
            )
        for axis in columns.keys() & set("xyz" if name == "ball" else "xy"):
            wide[f"{name}_{axis}"] = np.full(len(firsts), np.nan)
            wide[f"{name}_{axis}"][moments[rows]] = columns[axis][rows]
        if name != "ball":
            team_of[name] = plain(side)
    if "ball_x" not in wide:
        raise SoccerError("no player_id is 'ball', and passes can't be found without the ball.")
    return wide, team_of
