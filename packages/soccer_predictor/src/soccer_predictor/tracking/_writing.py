"""A match's signals, as a table for `twtl check`."""

import io
from pathlib import Path

import numpy as np

from soccer_predictor._errors import SoccerError
from soccer_predictor._storage import write_new
from soccer_predictor.game._frames import RATE
from soccer_predictor.game._signals import find_signals
from soccer_predictor.tracking._match import Match


def write_table(
    match: Match, path: str | Path, period: int | None = None, *, away: bool = False
) -> None:
    """Write a new CSV or Parquet file with a row for each frame, by default of all periods.

    Its `time_s` runs on from one period to the next, because a log's clock may not restart.
    """
    import pyarrow as arrow
    from pyarrow import csv, parquet

    path, writers = Path(path), {".csv": csv.write_csv, ".parquet": parquet.write_table}
    if not (write := writers.get(path.suffix.lower())):
        raise SoccerError(f"The name of {path} must end in .csv or .parquet.")
    parts = []
    for number in match.periods if period is None else [period]:
        frames = match.frames(number, away=away)
        rows = np.arange(len(frames))
        when = {"period": np.full(len(rows), number), "into_period": rows / RATE}
        parts.append(arrow.table(when | find_signals(frames)))
    table, content = arrow.concat_tables(parts), io.BytesIO()
    write(table.add_column(0, "time_s", [np.arange(len(table)) / RATE]), content)
    write_new(path, content.getvalue())
