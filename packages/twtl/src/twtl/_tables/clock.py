"""A column of times as seconds: its unit, its direction, and whether it is the clock at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from twtl._errors import TwtlError
from twtl._robustness.trace import Array
from twtl._syntax.durations import check_period
from twtl._tables.cells import Column, as_text, is_numeral
from twtl._tables.clock_names import unit_in
from twtl._tables.stamps import DATE_ORDERS, DAY, DateOrder, Stamps, not_a_time
from twtl._tables.table import Batch, Cells, LineError, UnclearError

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "min", "h", "d"]
SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "d": DAY}

_NO_CLOCK = "or --no-clock to count rows (in Python, time=)"


@dataclass(frozen=True)
class Timing:
    """What the user says about time. `read_table` describes each."""

    period: float | None = None
    time: str | Literal[False] | None = None
    time_unit: TimeUnit | None = None
    dates: DateOrder | None = None
    hold: bool = False

    def __post_init__(self) -> None:
        check_period(self.period)
        if not (self.time in (None, False) or isinstance(self.time, str)):
            raise TwtlError(f"time is the name of a column, or False for none, not {self.time!r}")
        if self.time_unit not in (None, *SECONDS):
            raise TwtlError(f"time_unit is one of {', '.join(SECONDS)}, not {self.time_unit!r}")
        if self.dates not in (None, *DATE_ORDERS):
            raise TwtlError(f"dates is one of {', '.join(DATE_ORDERS)}, not {self.dates!r}")

    @property
    def asks_for_clock(self) -> bool:
        return bool(self.period or self.time or self.time_unit or self.dates)


class Clock(NamedTuple):
    """The seconds from the earliest row to each, in the order of time, to within `noise`."""

    name: str
    unit: str
    times: Array
    noise: float
    newest_first: bool


class Candidate:
    """A column that may be the clock, or a column of dates with one of times of day.

    It is `plain` if its name leaves no doubt. Any other must also behave like one.
    """

    def __init__(
        self, places: Sequence[int], numbers: Column, *, plain: bool, stamped: bool
    ) -> None:
        self.places, self.name, self.plain = places, numbers.name, plain
        self.stamped = stamped
        self._numbers, self._stamps = numbers, Stamps(self.name)
        self._last_unit: tuple[str, float] | None = None
        self._settled = False

    def settle(self) -> None:
        """Keep to what the rows so far have shown, since they will be forgotten."""
        self.plain = self._settled = True

    def cells(self, batch: Batch) -> Cells:
        first, *second = map(batch.cells, self.places)
        if second:
            return list(map(" ".join, zip(as_text(first), as_text(second[0]), strict=True)))
        if isinstance(first, list):
            return first
        if first.ndim != 1 and first.size != max(first.shape, default=0):
            raise TwtlError(
                f"the times in {self.name!r} have shape {first.shape}. Give one trace, {_NO_CLOCK}"
            )
        return first.ravel()

    def read(self, cells: Cells, lines: Array) -> Array:
        if isinstance(cells, list) or cells.dtype.kind in "OSU":
            cells = as_text(cells)
            if self.stamped:
                return self._stamps.read(cells, lines)
        elif cells.dtype.kind in "Mm":
            if (empty := np.flatnonzero(np.isnat(cells))).size:
                raise not_a_time(self.name, "", lines[empty[0]])
            return cells
        try:
            numbers = self._numbers.read(cells, lines)
        except LineError as error:
            cell = str(cells[np.searchsorted(lines, error.line)])
            raise error if is_numeral(cell) else not_a_time(self.name, cell, error.line) from None
        if (wrong := np.flatnonzero(~np.isfinite(numbers) | self._numbers.boolean)).size:
            raise not_a_time(self.name, str(cells[wrong[0]]), lines[wrong[0]])
        return numbers

    def clock(self, values: Array, lines: Array, timing: Timing) -> Clock | None:
        """None if the column turns out not to be a clock."""
        ticks, unit, cycle = self._ticks(values, lines, timing)
        newest_first = bool(np.sign(np.diff(ticks)).sum() < 0)
        times = ticks[0] - ticks if newest_first else ticks - ticks[0]
        if cycle:
            steps = np.diff(times, prepend=0)
            times += cycle * np.cumsum((-cycle < steps) & (steps < -0.75 * cycle))
        steps = np.diff(times)
        back = np.flatnonzero(steps < 0)
        if not self.plain and len(steps) and not self._runs(steps):
            return None
        if back.size:
            raise LineError(
                lines[back[0] + 1],
                f"column {self.name!r} goes {'forward' if newest_first else 'back'} in time, "
                "against the other rows. Sort the rows, or check each run by itself. If it is "
                "not the clock, give --time or --no-clock (in Python, time=)",
            )
        largest = np.abs(ticks).max()
        noise = float(np.spacing(np.float32(largest) if values.dtype == "f4" else largest))
        if not unit:
            if not (self._settled and self._last_unit):
                self._last_unit = self._unit(ticks, steps, timing)
            unit, seconds = self._last_unit
            times, noise = times * seconds, noise * seconds
        doubtful = len(steps) and not (self.plain or self.stamped)
        if doubtful and not agrees(np.diff(times), timing.period):
            raise UnclearError(
                f"column {self.name!r} may be the clock. Give --time {self.name!r}, {_NO_CLOCK}"
            )
        times = times[-1] - times[::-1] if newest_first else times
        return Clock(self.name, unit, times, 2 * noise, newest_first)

    def _runs(self, steps: Array) -> bool:
        """Whether `steps` are a clock's, perhaps with a few that go back."""
        usual = lower_median(steps)
        regular = usual > 0 and (np.abs(steps - usual) <= usual / 10).mean() > 0.5
        return bool(steps.any() and (self.stamped or regular or (steps < 0).mean() <= 0.1))

    def _ticks(self, values: Array, lines: Array, timing: Timing) -> tuple[Array, str, int]:
        """The stamps as numbers, what kind they are if those are seconds, and when they wrap."""
        if values.dtype.kind in "Mm":
            kind = "dates" if values.dtype.kind == "M" else "durations"
            return (values - values[0]) / np.timedelta64(1, "s"), kind, 0
        if values.ndim == 1:
            return values.astype(float), "", 0
        ticks, dated = self._stamps.seconds(values, lines, timing.dates)
        if dated:
            return ticks, "dates", 0
        if self._stamps.may_be_minutes:
            if not (self._settled and self._last_unit):
                self._last_unit = self._last_field(ticks, timing), 1
            if self._last_unit[0] == "s":
                return ticks / 60, "minutes and seconds", 3600
        if self._stamps.minutes_first:
            return ticks, "minutes and seconds", 3600
        twelve_hours = ticks.min() >= 3600 and ticks.max() < 13 * 3600
        return ticks, "times of day", DAY // 2 if twelve_hours else DAY

    def _last_field(self, ticks: Array, timing: Timing) -> str:
        """The unit of the 05 in `12:05`."""
        name, steps = self.name.casefold(), np.abs(np.diff(ticks))
        if timing.time_unit in ("s", "min"):
            return timing.time_unit
        if "h:m" in name or not steps.any() or agrees(steps, timing.period):
            return "min"
        # A stopwatch starts at zero. A time of day with a wrong period seldom does.
        if "m:s" in name or (ticks[0] == 0 and agrees(steps / 60, timing.period)):
            return "s"
        raise UnclearError(
            f"column {self.name!r} may hold hours and minutes, or minutes and seconds. Give the "
            "unit of its last field: --time-unit min or --time-unit s (in Python, time_unit=)"
        )

    def _unit(self, ticks: Array, steps: Array, timing: Timing) -> tuple[str, float]:
        if unit := timing.time_unit or unit_in(self.name):
            return unit, SECONDS[unit]
        if not steps.any():
            return "s", 1
        first, usual, steps = ticks[0], lower_median(steps[steps > 0]), steps[:100_000]
        if packed := _packed(ticks[:100_000], usual):
            raise UnclearError(
                f"column {self.name!r} looks like {packed}. Write it with signs between the "
                "fields or, if it is a plain number, give --time-unit (in Python, time_unit=)"
            )
        counts = usual == 1 and steps.all() and not (first % 1 or (steps % 1).any())
        if timing.period and counts and first < 1e9:
            return "periods", timing.period
        fitting = {unit for unit in SECONDS if agrees(steps * SECONDS[unit], timing.period)}
        for unit in ("s", "ms", "us", "ns"):
            # From 2001 to 2039. Microseconds since boot can be as large, but step further.
            step = usual * SECONDS[unit]
            if 1e9 < first * SECONDS[unit] < 2.2e9 and (step <= 600 or step % 900 == 0):
                fitting.add(unit)
        if len(fitting) == 1:
            return (unit := fitting.pop()), SECONDS[unit]
        against = ", which is not --period in any unit" * bool(timing.period and not fitting)
        raise UnclearError(
            f"column {self.name!r} steps by {usual:.6g}{against}. Give its unit, as in --time-unit "
            f"s, ms, us or ns (in Python, time_unit=), {_NO_CLOCK}"
        )


def _packed(ticks: Array, usual: float) -> str | None:
    """The pattern of numbers that are really the digits of a time or a date."""
    hundreds, last = np.divmod(ticks, 100)
    if usual >= 20 or not np.ptp(hundreds):
        return None
    if 100 <= hundreds[0] < 2400 and last.max() < 60:
        return "HHMMSS"
    return "YYYYMMDD" if 190_000 < hundreds[0] < 210_000 and last.max() <= 31 else None


def lower_median(values: Array) -> float:
    return float(np.partition(values, (middle := (len(values) - 1) // 2))[middle])


def agrees(steps: Array, period: float | None) -> bool:
    """Whether a good share of `steps` are about `period`. Coarse stamps agree on average."""
    if not period or not len(steps):
        return False
    if (np.abs(steps - period) <= 0.25 * period).mean() >= 0.25:
        return True
    tick = lower_median(steps[steps > 0]) if steps.any() and not steps.all() else 0
    regular = steps[steps <= 1.5 * tick]
    return bool(tick and abs(regular.sum() - period * len(regular)) < 0.05 * regular.sum() + tick)


def one_clock(found: Sequence[tuple[Candidate, Clock | TwtlError]]) -> Clock | None:
    """The clock, of the readings of all candidates. Several will do if they agree."""
    plain = [pair for pair in found if pair[0].plain]
    if any(not isinstance(clock, UnclearError) for _, clock in plain):
        found = plain
    faults = [fault for _, fault in found if isinstance(fault, TwtlError)]
    clocks = [clock for _, clock in found if isinstance(clock, Clock)]
    # A column whose unit is not known gives way to one whose unit is.
    if faults := [f for f in faults if not (clocks and isinstance(f, UnclearError))]:
        raise faults[0]
    if not clocks:
        return None
    finest = max(clocks, key=lambda clock: np.count_nonzero(np.diff(clock.times)))
    for clock in clocks:
        if clock is not finest:
            steps = np.diff(clock.times)
            slack = lower_median(steps[steps > 0]) if steps.any() else np.inf
            apart = np.abs(clock.times - finest.times).max() > slack
            if apart or (steps.any() and clock.newest_first != finest.newest_first):
                raise UnclearError(
                    f"columns {finest.name!r} and {clock.name!r} are both clocks, and they differ. "
                    "Choose one with --time (in Python, time=)"
                )
    return finest
