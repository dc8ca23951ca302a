"""Samples in the log's own time."""

import math
from dataclasses import dataclass

from twtl._explain.wording import Wording
from twtl._tables.grid import Samples
from twtl._tables.timeline import Timeline


@dataclass(frozen=True)
class Origin:
    """What lies before the rows that are judged, where those are not the log's first."""

    rows: int = 0
    seconds: float = 0

    def moved(self, rows: Timeline, count: int) -> "Origin":
        """The origin of what follows the first `count` of `rows`."""
        seconds = 0 if rows.times is None else float(rows.times[count])
        return Origin(self.rows + count, self.seconds + seconds)


class LogWording(Wording):
    """Seconds from the first row, with the sample or, where a row is many samples, the line."""

    def __init__(self, samples: Samples, origin: Origin, *, in_seconds: bool) -> None:
        self._samples, self._step = samples, samples.step
        self.period = (
            float(samples.step) if samples.step and (in_seconds or samples.refined) else None
        )
        by_clock = samples.rows.clock and samples.step
        self.offset = round(origin.seconds / float(samples.step or 1)) if by_clock else origin.rows
        self._start = origin.seconds if by_clock else origin.rows * float(samples.step or 0)

    def seconds(self, sample: float) -> float:
        """The time of `sample`, or of the row that was moved to it."""
        samples = self._samples
        if not math.isfinite(sample):
            return sample
        row = samples.row_at(int(sample)) if samples.refined else None
        if (
            row is not None
            and samples.rows.times is not None
            and samples.row_at(int(sample) - 1) != row
        ):
            return round(self._start + float(samples.rows.times[row]), self._digits)
        return round(self._start + self.duration(sample), 9)

    def duration(self, steps: float) -> float:
        return float(int(steps) * (self._step or 0)) if math.isfinite(steps) else steps

    def spoken(self, seconds: float) -> str:
        return f"{seconds:.{self._digits}f}".rstrip("0").rstrip(".") + " s"

    @property
    def _digits(self) -> int:
        return max(3, -math.floor(math.log10(self._step or 1)))

    def time(self, sample: int) -> str:
        return self.spoken(self.seconds(sample)) if self._step else str(self.offset + sample)

    def at(self, sample: int) -> str:
        counted = super().at(self.offset + sample)
        if not self._step:
            return counted
        if not self._samples.refined:
            return f"{self.time(sample)} ({counted})"
        row = self._samples.row_at(sample)
        return self.time(sample) + (
            "" if row is None else f" (line {self._samples.rows.lines[row]})"
        )

    def at_each(self, samples: list[int]) -> str:
        if not self._step:
            return super().at_each(samples)
        *earlier, last = map(self.at, samples)
        return f"{', '.join(earlier)} and {last}"

    def length(self, samples: int) -> str:
        whole = samples == len(self._samples)
        if not (self._step and samples):
            return super().length(samples + whole * self.offset)
        return self.spoken(self.seconds(samples - 1) if whole else self.duration(samples - 1))

    def share(self, held: int, needed: int) -> str:
        if not self.period:
            return super().share(held, needed)
        return " of ".join(self.spoken(self.duration(count - 1)) for count in (held, needed))

    def steps(self, count: int) -> str:
        """A difference of times."""
        counted = "1 step" if count == 1 else f"{count} steps"
        if not self._step:
            return counted
        seconds = self.spoken(self.duration(count))
        return seconds if self._samples.refined else f"{counted} or {seconds}"
