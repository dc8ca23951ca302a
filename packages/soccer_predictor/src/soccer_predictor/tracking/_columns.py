"""The columns of a table that mean something, under one name each."""

import re
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

import twtl
from soccer_predictor._arrays import Array, Floats
from soccer_predictor._errors import SoccerError

PLAYER = re.compile(r"(?!ball_)(.+)(?<!_vel)(?<!_velocity)(?<!_speed)(?<!_acc)_[xy]")
_SIDED = re.compile(r"(home|away).+_[xy]")
_MOMENT = {
    "period": ("period", "period_id", "half"),
    "frame": ("frame", "frame_id"),
    "time": ("time", "time_s", "timestamp", "time_ms", "time_us", "time_ns"),
    "in_play": ("in_play", "inplay", "ball_status", "ball_state"),
    "holder": ("ball_owning_team_id",),
}
"""Where a table has several spellings of one column, the first counts."""
_WIDE = {name: (name,) for name in ("ball_x", "ball_y", "ball_z")}
_LONG = {"player": ("player_id",), "team": ("team_id",)} | {axis: (axis,) for axis in "xyz"}
_TEXT = ("holder", "player", "team")
_DURATION = re.compile(
    r"(?P<days>-?\d+) days? \+?(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+(\.\d+)?)"
    r"|(?P<count>-?\d+) (?P<prefix>milli|micro|nano|)seconds"
)
"""As pandas writes one into a CSV file, and as NumPy prints one from a Parquet file."""
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_PREFIXES = {"": 1, "milli": 1e3, "micro": 1e6, "nano": 1e9}


def plain(name: str) -> str:
    """A name with no regard to letter case and punctuation."""
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


def read_columns(path: Path, decimal: Literal[".", ","] | None, rated: bool) -> dict[str, Array]:
    """The columns that are used. If the table is `rated`, its frame numbers replace its times."""
    used = _used(twtl.table_columns(path), rated)
    words = {used[key]: {"alive": True, "dead": False} for key in used.keys() & {"in_play"}}
    read = partial(twtl.read_table, path, decimal=decimal, words=words)
    stamps = [name for name in used.values() if plain(name) == "timestamp"]
    table = read(used.values(), text=[used[key] for key in _TEXT if key in used] + stamps)
    for name in stamps:
        seconds = _durations(table[name])
        table[name] = read(name)[name] if seconds is None else seconds
    return {key: table[name] for key, name in used.items()}


def _used(header: list[str], rated: bool) -> dict[str, str]:
    """The table's own name for each column that is read."""
    names: dict[str, list[str]] = {}
    for name in header:
        names.setdefault(plain(name), []).append(name)
    is_long = "player_id" in names and "ball_x" not in names
    players = [] if is_long else list(filter(PLAYER.fullmatch, names))
    used = {key: names[key] for key in list(filter(_SIDED.fullmatch, players)) or players}
    spellings = _MOMENT | (_LONG if is_long else _WIDE)
    used |= {k: names[s] for k, spelt in spellings.items() for s in reversed(spelt) if s in names}
    used.pop("time" if rated and "frame" in used else "frame", None)
    if twice := [found for found in used.values() if len(found) > 1]:
        raise SoccerError(f"two of its columns are named {twice[0][1]!r}.")
    if not used.keys() & {"ball_x", "player"}:
        raise SoccerError(
            "it has no column named ball_x, nor a row for each player_id, and passes can't be "
            f"found without the ball. Its header was taken to be: {', '.join(header):.100}"
        )
    return {key: name for key, (name,) in used.items()}


def _durations(cells: Array) -> Floats | None:
    """The seconds of kloppy's timestamps, or None if the cells are not such."""
    if not any(map(_DURATION.fullmatch, cells[:1])):
        return None
    texts, places = np.unique(cells, return_inverse=True)
    return np.array(list(map(_seconds, texts.tolist())))[places]


def _seconds(text: str) -> float:
    if not (parts := _DURATION.fullmatch(text)):
        raise SoccerError(f"one of its timestamps is {text!r:.40}, unlike the first.")
    if parts["count"]:
        return int(parts["count"]) / _PREFIXES[parts["prefix"]]
    return sum(float(parts[unit]) * seconds for unit, seconds in _SECONDS.items())
