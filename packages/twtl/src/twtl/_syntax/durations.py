"""Durations as whole numbers of steps, given as such or in seconds."""

import math
import re
from datetime import timedelta
from numbers import Real
from typing import TypeAlias

from twtl._errors import TwtlError
from twtl._limits import MAX_HORIZON

Duration: TypeAlias = int | str | timedelta
"""A number of steps, or a time such as `"0.5s"`, `"20ms"` or a `timedelta`."""

_SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0}


def check_period(period: float | None) -> None:
    """Refuse a sampling period that is not a positive number of seconds."""
    if period is not None and not (isinstance(period, Real) and 0 < period < math.inf):
        raise TwtlError(f"period is the seconds between two samples, above 0, not {period!r}")


def steps(duration: Duration, period: float | None) -> int:
    """`duration` in steps of `period` seconds. Nothing is rounded: that would change the task."""
    amount, unit = _amount_and_unit(duration)
    shown = f"{amount:g}{unit}"
    if unit:
        if unit not in _SECONDS:
            raise TwtlError(f"unknown unit {unit[:30]!r}: a duration is in steps, ms, s, min or h")
        if period is None:
            raise TwtlError(f"{shown} needs the sampling period: give `period`, in seconds")
        amount *= _SECONDS[unit] / period
    if amount > MAX_HORIZON:
        raise TwtlError(f"the formula's horizon is more than {MAX_HORIZON:,} samples")
    if not amount >= 0:
        raise TwtlError(f"a duration is 0 or more, not {shown}")
    if math.isclose(amount, round(amount), rel_tol=1e-12, abs_tol=1e-6 if unit else 0):
        return round(amount)
    if period is None or not unit:
        raise TwtlError(f"{shown} is not a whole number of steps. For seconds, write {shown}s")
    below, above = math.floor(amount) * period, math.ceil(amount) * period
    raise TwtlError(
        f"{shown} is not a whole number of periods of {period:g}s: "
        f"{below:.12g}s or {above:.12g}s would do"
    )


def _amount_and_unit(duration: object) -> tuple[float, str]:
    if isinstance(duration, timedelta):
        return duration.total_seconds(), "s"
    if isinstance(duration, Real) and not isinstance(duration, bool):
        try:
            return float(duration), ""
        except OverflowError:
            return math.inf, ""
    pattern = r"((?>[0-9]*\.[0-9]+|[0-9]+)(?:[eE][-+]?[0-9]+)?+)\s*(\w*)"
    if isinstance(duration, str) and (match := re.fullmatch(pattern, duration)):
        return float(match[1]), match[2]
    raise TwtlError(f"a duration is a number of steps or a time such as '0.5s', not {duration!r}")
