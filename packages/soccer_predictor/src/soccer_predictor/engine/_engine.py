"""Google Research Football through envpool, as `Frames`."""

import sys
import warnings
from typing import Any

import numpy as np

import twtl
from soccer_predictor._arrays import Floats, Ints, Mask, Pixels
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import DIRECTIONS, PLAYERS, STOP, Frames
from soccer_predictor.game._images import COLUMNS, PIXEL, ROWS

SCENARIOS = {
    "academy": ("academy_3_vs_1_with_keeper", 400),
    "11v11": ("11_vs_11_stochastic", 3000),
}
"""The engine's name for each scenario, and its length in steps."""
_INFO = ("ball_owned_team", "ball_owned_player", "game_mode", "score")
_SYSTEM_LIBRARIES = {
    "linux": "It needs libEGL and libOpenGL. On Debian or Ubuntu: apt install libegl1 libopengl0",
    "darwin": "It needs Qt: brew install qtbase",
}


def game_length(scenario: str, limit: int | None = None) -> int:
    if scenario not in SCENARIOS:
        raise SoccerError(f"Unknown scenario {scenario!r}. Choose {' or '.join(SCENARIOS)}.")
    return min(SCENARIOS[scenario][1], limit or SCENARIOS[scenario][1])


def _import_envpool() -> Any:
    try:
        import envpool
    except (ImportError, OSError) as error:
        advice = _SYSTEM_LIBRARIES.get(sys.platform, "Install it again.")
        if isinstance(error, ModuleNotFoundError):
            advice = "Install it by: pip install envpool"
        raise SoccerError(
            f"The football engine is part of envpool, which can't be imported: {error}. {advice}"
        ) from None
    return envpool


class Engine:
    """n games, in each of which one player of the left team is controlled.

    Reset each game before its first step and after its last. envpool never frees the 57 MB that a
    game takes, so keep an engine for as long as it is needed.
    """

    def __init__(
        self, scenario: str, count: int, seed: int, threads: int = 1, limit: int | None = None
    ) -> None:
        envpool = _import_envpool()
        self._limit = game_length(scenario, limit)
        with warnings.catch_warnings():
            # It warns about its own spaces, which nothing here reads.
            warnings.simplefilter("ignore")
            self._pool = envpool.make_gymnasium(
                f"gfootball/{SCENARIOS[scenario][0]}-v1",
                num_envs=count,
                seed=seed,
                num_threads=min(threads, count),
            )
        self._maps = np.zeros((count, ROWS, COLUMNS, 4), np.uint8)
        self._info = {key: np.zeros((count, 2) if key == "score" else count, int) for key in _INFO}
        self._heading = np.zeros(count, np.int64)

    def reset(self, mask: Mask) -> Frames:
        """Start new games where `mask` is set, and give the frames of all n."""
        self._heading[mask] = 0
        return self._read(*self._pool.reset(np.flatnonzero(mask).astype(np.int32)))

    def step(self, actions: Ints) -> tuple[Frames, Mask, Mask]:
        """The next frames, where play has ended a game, and where the clock has."""
        maps, _, terminated, truncated, info = self._pool.step(np.asarray(actions, np.int32))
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
