"""progress.csv's figures, for TensorBoard."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from appo._errors import disk_errors


@contextmanager
def logging_to(folder: Path, steps: int) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """A function that logs a row. TensorBoard hides any that a killed run wrote after `steps`."""
    from torch.utils.tensorboard import SummaryWriter

    def log(row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if name != "steps" and not math.isnan(value):
                writer.add_scalar(name, value, row["steps"])

    logs = folder / "tensorboard"
    with (
        disk_errors("write to", logs),
        SummaryWriter(str(logs), purge_step=steps + 1, flush_secs=10) as writer,
    ):
        yield log
