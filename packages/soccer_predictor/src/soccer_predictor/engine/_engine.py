"""Google Research Football through envpool, as `Frames`."""

from typing import Any

import numpy as np

import twtl
from soccer_predictor._arrays import Floats, Ints, Mask, Pixels
from soccer_predictor.engine._pool import Pool
from soccer_predictor.engine._scenarios import Scenario
from soccer_predictor.game._frames import DIRECTIONS, PLAYERS, STOP, Frames
from soccer_predictor.game._images import COLUMNS, PIXEL, ROWS

_INFO = ("ball_owned_team", "ball_owned_player", "game_mode", "score")


class Engine:
    """n games, in each of which one player of the left team is controlled.

    Reset each game before its first step and after its last.
    """

    def __init__(
        self, scenario: Scenario, count: int, seed: int, threads: int = 1, limit: int | None = None
    ) -> None:
        self._limit = scenario.length(limit)
        name, threads = f"gfootball/{scenario.name}-v1", min(threads, count)
        self._pool = Pool(name, num_envs=count, seed=seed, num_threads=threads)
        self._maps = np.zeros((count, ROWS, COLUMNS, 4), np.uint8)
        self._info = {key: np.zeros((count, 2) if key == "score" else count, int) for key in _INFO}
        self._heading = np.zeros(count, np.int64)

    def reset(self, mask: Mask) -> Frames:
        """Start new games where `mask` is set, and give the frames of all n."""
        self._heading[mask] = 0
        return self._read(*self._pool.call("reset", np.flatnonzero(mask).astype(np.int32)))

    def step(self, actions: Ints) -> tuple[Frames, Mask, Mask]:
        """The next frames, where play has ended a game, and where the clock has."""
        actions = np.asarray(actions, np.int32)
        maps, _, terminated, truncated, info = self._pool.call("step", actions)
        runs = (actions > 0) & (actions < len(DIRECTIONS))
        self._heading = np.where(runs, actions, self._heading * (actions != STOP))
        timed_out = truncated | (info["elapsed_step"] >= self._limit)
        return self._read(maps, info), terminated & ~timed_out, timed_out

    def close(self) -> None:
        self._pool.close()

    def _read(self, maps: Pixels, info: dict[str, Any]) -> Frames:
        games = info["env_id"]
        self._maps[games] = maps
        for key, values in self._info.items():
            values[games] = info[key]
        team, owner, mode, score = (values.copy() for values in self._info.values())
        places = np.full((len(team), 4, PLAYERS, 2), np.nan, np.float32)
        _locate(self._maps.view(np.uint32)[..., 0], places)
        ball, active, heading = places[:, 2, 0], places[:, 3, 0], self._heading.copy()
        return Frames(places[:, :2], ball, active, heading, team, owner, mode == 0, score)


@twtl.kernel
def _locate(maps: Ints, places: Floats) -> None:
    """The centres of each layer's set pixels. A word of `maps` holds a pixel's four layers."""
    for game in range(len(maps)):
        found = np.zeros(4, np.int64)
        for row in range(ROWS):
            for column in range(COLUMNS):
                word = maps[game, row, column]
                if word == 0:
                    continue
                for layer in range(4):
                    if (word >> (8 * layer)) & 255 and found[layer] < PLAYERS:
                        place = places[game, layer, found[layer]]
                        place[0] = (column + 0.5 - COLUMNS / 2) * PIXEL[0]
                        place[1] = (row + 0.5 - ROWS / 2) * PIXEL[1]
                        found[layer] += 1
