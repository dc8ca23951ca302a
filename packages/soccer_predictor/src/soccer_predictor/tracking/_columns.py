"""The columns of a plain table that mean something, under one name each."""

import json
import re
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

import twtl
from soccer_predictor._arrays import Array
from soccer_predictor._errors import SoccerError

PLAYER = re.compile(r"((?:home|away).+)(?<!_vel)(?<!_velocity)(?<!_speed)(?<!_acc)_[xy]")
_SPELLINGS = {
    "period": ("period", "period_id", "half"),
    "frame": ("frame", "frame_id"),
    "time": ("time", "time_s", "timestamp", "time_ms", "time_us", "time_ns"),
    "in_play": ("in_play", "inplay", "ball_status", "ball_state"),
    **{name: (name,) for name in ("ball_x", "ball_y", "ball_z")},
}
"""Where a table has several spellings of one column, the first counts."""
_WORDS = {
    name.replace("_", gap): {"alive": True, "dead": False}
    for name in _SPELLINGS["in_play"]
    for gap in "_ -"
}
_HEADER_BYTES = 2**20


def read_columns(path: Path, decimal: Literal[".", ","] | None, rated: bool) -> dict[str, Array]:
    """The columns that are used. If the table is `rated`, its frame numbers replace its times."""
    table = twtl.read_table(path, decimal=decimal, words=_WORDS)
    plain: dict[str, list[str]] = {}
    for name in dict.fromkeys([*table, *_header(path)]):
        plain.setdefault(re.sub(r"\W+", "_", name.casefold()).strip("_"), []).append(name)
    used = {key: names for key, names in plain.items() if PLAYER.fullmatch(key)}
    used |= {k: plain[s] for k, spelt in _SPELLINGS.items() for s in reversed(spelt) if s in plain}
    used.pop("time" if rated and "frame" in used else "frame", None)
    if twice := [names for names in used.values() if len(names) > 1]:
        raise SoccerError(f"two of its columns are named {twice[0][1]!r}.")
    if "time" in used and used["time"][0] not in table:
        raise SoccerError("its times are text. Give seconds, or --rate and a column `frame`.")
    # read_table leaves out a column of text. Asked for by name, it says which cell is at fault.
    if left_out := [name for (name,) in used.values() if name not in table]:
        table |= twtl.read_table(path, left_out, decimal=decimal, words=_WORDS)
    return {key: table[name] for key, (name,) in used.items()}


def _header(path: Path) -> list[str]:
    """The names of all columns, those of text included."""
    if path.suffix.casefold() in (".parquet", ".pq"):
        from pyarrow.parquet import read_schema

        return list(read_schema(path).names)
    if path.suffix.casefold() == ".npz":
        with ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    lines = start.decode(json.detect_encoding(start), "replace").splitlines()
    line = max((line for line in lines if re.search("(?i)ball.x", line)), key=len, default="")
    names = re.split(r"[,;|\t]", line)
    return [name.strip().strip('#" ') for name in (names if len(names) > 1 else line.split())]
