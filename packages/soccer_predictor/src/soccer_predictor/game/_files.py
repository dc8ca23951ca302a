"""Games on disk: one file of states for each, in a folder."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from soccer_predictor._arrays import Floats
from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import SUFFIX, locked, read_arrays, write_arrays
from soccer_predictor.game._frames import REAL, Frames, Game

_KIND = "recorded game"


def _game_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"game-*{SUFFIX}"))


def game_file(folder: Path, number: int) -> Path:
    return folder / f"game-{number:05}{SUFFIX}"


def next_number(folder: Path) -> int:
    """One past the folder's highest, so that a file that was moved away is not made twice."""
    numbers = (path.stem.removeprefix("game-") for path in _game_files(folder))
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)


def write_game(path: str | Path, game: Game) -> None:
    """Store a game in a new file."""
    arrays = vars(game.frames) | {"actions": game.actions}
    small = {k: v.astype(np.int16) if v.dtype.kind == "i" else v for k, v in arrays.items()}
    write_arrays(Path(path), _KIND, small, {"source": game.source})


def games_in(path: Path) -> list[Game]:
    games = []
    for file in _game_files(path) if path.is_dir() else [path]:
        arrays, notes = read_arrays(file, _KIND)
        actions, source = arrays.pop("actions"), notes.get("source", file.name)
        if source.startswith(REAL):  # Version 0.1.0 wrote an unknown score as nil-nil.
            arrays["score"] = np.full_like(arrays["score"], -1)
        games.append(Game(Frames(**arrays), actions, source))
    return games


def read_games(path: str | Path) -> list[Game]:
    """The game in a file, or all of those in a folder."""
    if not (games := games_in(Path(path))):
        raise SoccerError(f"{path} holds no games. `soccer record` and `soccer import` make them.")
    return games


def add_games(folder: Path, games: list[Game]) -> list[Game]:
    """Store those of the games that the folder lacks, and give all that it then holds."""
    with locked(folder):
        held = games_in(folder)
        balls = defaultdict(list)
        for game in held:
            balls[game.source].append(game.frames.ball)
        new, number = [], next_number(folder)
        for game in games:
            if not balls[game.source]:
                new.append(game)
            elif not _alike(balls[game.source].pop(0), game.frames.ball):
                raise SoccerError(
                    f"{folder} holds this match already, with another pitch, origin or direction. "
                    "Give the same options as then, or choose another folder."
                )
        for index, game in enumerate(new):
            write_game(game_file(folder, number + index), game)
    return held + new


def _alike(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=0.02, equal_nan=True)
