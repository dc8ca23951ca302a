"""Games on disk: one file of states for each, in a folder."""

from pathlib import Path

import numpy as np

from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import SUFFIX, read_arrays, write_arrays
from soccer_predictor.game._frames import Frames, Game

_KIND = "recorded game"


def game_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"game-*{SUFFIX}"))


def game_file(folder: Path, number: int) -> Path:
    return folder / f"game-{number:05}{SUFFIX}"


def next_number(folder: Path) -> int:
    """One past the folder's highest, so that a file that was moved away is not made twice."""
    numbers = (path.stem.removeprefix("game-") for path in game_files(folder))
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)


def write_game(path: str | Path, game: Game) -> None:
    """Store a game in a new file."""
    arrays = vars(game.frames) | {"actions": game.actions}
    small = {k: v.astype(np.int16) if v.dtype.kind == "i" else v for k, v in arrays.items()}
    write_arrays(Path(path), _KIND, small, {"source": game.source})


def read_games(path: str | Path) -> list[Game]:
    """The game in a file, or all of those in a folder."""
    path, games = Path(path), []
    for file in game_files(path) if path.is_dir() else [path]:
        arrays, notes = read_arrays(file, _KIND)
        actions = arrays.pop("actions")
        games.append(Game(Frames(**arrays), actions, notes.get("source", file.name)))
    if not games:
        raise SoccerError(f"{path} holds no games. `soccer record` and `soccer import` make them.")
    return games
