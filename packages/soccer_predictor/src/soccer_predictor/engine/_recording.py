"""Recording the expert's games."""

from collections.abc import Iterator
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from soccer_predictor._arrays import Ints
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import locked
from soccer_predictor.engine._engine import Engine
from soccer_predictor.engine._expert import expert
from soccer_predictor.engine._scenarios import scenario_named
from soccer_predictor.game._files import game_file, games_in, next_number, write_game
from soccer_predictor.game._frames import ACTIONS, Frames, Game

RANDOM_SHARES = {
    "passing": (0.0, 0.1, 0.3, 0.6),
    "attacking": (0.0, 0.1, 0.3, 0.6),
    "keep-away": (0.0, 0.0, 0.02, 0.1),
}
"""The share of a game's actions that are random, one for each game in turn.

The clone then sees how to recover, and the predictor sees play as poor as a learner's. In 11v11
more random actions would keep the ball from reaching the defenders.
"""
_GAMES_AT_ONCE = 8


def record(
    scenario: str,
    folder: str | Path,
    steps: int,
    *,
    seed: int = 0,
    limit: int | None = None,
    threads: int = _GAMES_AT_ONCE,
    quiet: bool = False,
) -> list[Game]:
    """Add whole games of at most `limit` steps to a folder until it holds `steps`, and give all.

    Each game is stored as it ends, so the same call goes on after an interruption.
    """
    folder, chosen = Path(folder), scenario_named(scenario)
    length = chosen.length(limit)
    if min(steps, length, threads) < 1 or seed < 0:
        raise SoccerError("steps, limit and threads must be positive, and the seed zero or more.")
    with locked(folder):
        games = games_in(folder)
        if any(not game.source.startswith(f"{scenario} ") for game in games):
            raise SoccerError(f"{folder} holds games other than {scenario}. Choose another folder.")
        if (done := sum(map(len, games))) >= steps:
            return games
        number = next_number(folder)
        rng = np.random.default_rng([seed, number])
        count = min(_GAMES_AT_ONCE, -(-(steps - done) // length))
        engine = Engine(chosen, count, int(rng.integers(2**30)), threads, length)
        bar = tqdm(desc="Recording", initial=done, total=steps, unit="step", disable=quiet or None)
        with closing(engine), bar:
            for frames, actions in _play(engine, scenario, count, steps - done, rng, bar):
                games.append(Game(frames, actions, f"{scenario} {seed} {number}"))
                write_game(game_file(folder, number), games[-1])
                number += 1
    return games


def _play(
    engine: Engine,
    scenario: str,
    count: int,
    steps: int,
    rng: np.random.Generator,
    bar: "tqdm[Any]",
) -> Iterator[tuple[Frames, Ints]]:
    """Every game that begins within `steps` is finished, so that short ones don't prevail."""
    turns = cycle(RANDOM_SHARES[scenario_named(scenario).script])
    shares = np.array([next(turns) for _ in range(count)])
    playing: dict[int, list[Frames]] = {env: [] for env in range(count)}
    frames = engine.reset(np.ones(count, bool))
    while playing:
        random = rng.integers(ACTIONS, size=count)
        actions = np.where(rng.random(count) < shares, random, expert(frames, scenario, rng))
        after, terminated, truncated = engine.step(actions)
        bar.update(min(len(playing), max(steps, 0)))
        steps -= len(playing)
        ended = terminated | truncated
        for env in list(playing):
            playing[env].append(frames[env : env + 1])
            if ended[env]:
                game = Frames.join([*playing.pop(env), after[env : env + 1]])
                yield game, expert(game, scenario, rng)
                if steps > 0:
                    playing[env], shares[env] = [], next(turns)
        frames = engine.reset(ended) if ended.any() else after
