"""Dates and times of day, as people and programs spell them."""

import datetime
import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from twtl._errors import require
from twtl._robustness.trace import Array
from twtl._tables.table import LineError, UnclearError

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

DAY = 86_400

# What is before the time of day, its three fields, and what is after it.
_STAMP = re.compile(
    r"^((?:\D|\d++(?!:\d\d(?!\d))|\d{4,}+)*?)(\d{1,3}):(\d\d)(?::(\d\d?))?+([.,]\d+|:\d{3})?+(.*)$"
)
_UNPUNCTUATED = (
    (
        re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d)(?!\d)"),
        r"\1-\2-\3 \4:\5:\6",
    ),
    (re.compile(r"(?<=\d)[T_ ](\d\d?)[.-]([0-5]\d)[.-]([0-5]\d)(?!\d)"), r" \1:\2:\3"),
)
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?([-/.]) ?(\d\d?) ?\2 ?(\d{1,4})\.?")
_HALF = re.compile(r"(?<![a-z])([ap])\.? ?m\b\.?", re.I)
_OFFSET = re.compile(r"^\s*(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?(?!\d)")
_ZONE = re.compile(r"^\s*\(?(?:Z|[A-Z]{2,4}T|UTC|MES?Z|Uhr)\b\)?")
_DAYS = re.compile(r"(\d+) days?")


class _Setting(NamedTuple):
    """All of a stamp but its hours, minutes and seconds."""

    days: tuple[float, ...] | None
    """Under each of `DATE_ORDERS`, with NaN where that gives no date. None without a date."""
    offset: int
    zone: str
    afternoon: bool | None


class Stamp(NamedTuple):
    has_date: bool
    has_time: bool


def stamp_in(cell: str) -> Stamp | None:
    """What `cell` holds, if it is a date or a time of day."""
    if len(cell) > 64:
        return None
    before, hours, _, seconds, _, after = _fields([cell.strip()])[0]
    if (setting := _setting(before, after)) and (setting.days or hours):
        return Stamp(setting.days is not None, bool(hours))
    # It may be a date in a spelling that is not known, which must not pass for no clock.
    return Stamp(True, True) if seconds and re.search(r"\d", before) else None


class Stamps:
    """Reads the column `name`. A date is parsed once, however many rows have it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._index: dict[tuple[str, str], int] = {}
        self._settings: list[_Setting] = []
        self.fields = 0
        """Of the time of day: 0 for dates alone, 2 for `12:05`, 3 with seconds or a fraction."""
        self.minutes_first = False

    @property
    def may_be_minutes(self) -> bool:
        """Whether the stamps are like `12:05`, which may also be minutes and seconds."""
        return self.fields == 2 and set(self._settings) == {_Setting(None, 0, "", None)}

    def read(self, cells: list[str], lines: Array) -> Array:
        """(rows, 2): the index of each stamp's setting, and its seconds."""
        if not cells:
            return np.empty((0, 2))
        before, hours, minutes, seconds, fractions, after = zip(*_fields(cells), strict=True)
        keys = list(zip(before, after, strict=True))
        timed = self.fields or any(hours)
        for key in dict.fromkeys(keys):
            if key not in self._index:
                setting = _setting(*key)
                first = self._settings[0] if self._settings else setting
                if not (setting and first) or (setting.days is None) != (first.days is None):
                    raise self._error(cells, lines, keys.index(key))
                self._index[key] = len(self._settings)
                self._settings.append(setting)
        index = np.array(list(map(self._index.__getitem__, keys)))
        # A spreadsheet writes midnight as the date alone.
        if "" in hours and self._settings[0].days is None:
            raise self._error(cells, lines, hours.index(""))
        h, m, s = (_numbers(field) for field in (hours, minutes, seconds))
        if timed:
            self.fields = max(self.fields, 3 if any(seconds) or any(fractions) else 2)
        if (wrong := np.flatnonzero((m > 59) | (s > 60))).size:
            raise self._error(cells, lines, int(wrong[0]))
        halves = np.array([setting.afternoon for setting in self._settings], float)[index]
        total = 3600 * np.where(np.isnan(halves), h, h % 12 + 12 * halves) + 60 * m + s
        if any(fractions):
            part = _numbers(
                tuple(" ".join(fractions).replace(",", ".").replace(":", ".").split(" "))
            )
            if not any(seconds):  # 12:05.3 is minutes and seconds
                self.minutes_first = True
            total = part + (total / 60 if self.minutes_first else total)
        elif self.minutes_first:
            total /= 60
        return np.column_stack([index, total])

    def seconds(self, values: Array, lines: Array, order: DateOrder | None) -> tuple[Array, bool]:
        """The seconds since some midnight, and whether the stamps have dates."""
        index = values[:, 0].astype(np.intp)
        used = np.flatnonzero(np.bincount(index))
        zones = [self._settings[i].zone for i in used]
        if other := next((i for i, z in zip(used, zones, strict=True) if z != zones[0]), 0):
            raise LineError(
                lines[np.argmax(index == other)],
                f"column {self._name!r} changes its time zone. Write zones as offsets, like +01:00",
            )
        starts = -np.array([setting.offset for setting in self._settings], float)
        if dated := self._settings[0].days is not None:
            days = np.array([setting.days for setting in self._settings])
            starts += DAY * self._reading(days - days[index[0]], used, index, lines, order)
        return values[:, 1] + starts[index], dated

    def _reading(
        self, days: Array, used: Array, index: Array, lines: Array, order: DateOrder | None
    ) -> Array:
        """The column of `days` for the one order that fits, or for all if they agree."""
        allowed = [i for i, name in enumerate(DATE_ORDERS) if order in (None, name)]
        fitting = [i for i in allowed if not np.isnan(days[used, i]).any()]
        if not fitting:
            row = max(np.argmax(np.isnan(days[index, i])) for i in allowed)
            why = f"is not in the order {order}" if order else "is not in the order of those above"
            raise LineError(lines[row], f"the date in column {self._name!r} {why}")
        if (differs := np.ptp(days[:, fitting], axis=1) > 0)[used].any():
            choices = " or ".join(f"--dates {DATE_ORDERS[i]}" for i in fitting)
            raise UnclearError(
                f"line {lines[np.argmax(differs[index])]}: the dates of column {self._name!r} do "
                f"not show which number is the day. Give {choices} (in Python, dates=)"
            )
        return days[:, fitting[0]]

    def _error(self, cells: list[str], lines: Array, row: int) -> LineError:
        return not_a_time(self._name, cells[row], lines[row])


def not_a_time(name: str, cell: str, line: int) -> LineError:
    held = f"holds {cell!r:.40}, which is not a time like the others" if cell else "has no time"
    return LineError(line, f"column {name!r} {held}. If that row is not a sample, delete it")


def _fields(cells: list[str]) -> list[tuple[str, ...]]:
    if ":" not in cells[0]:
        for pattern, punctuated in _UNPUNCTUATED:
            if pattern.search(cells[0]):
                cells = [pattern.sub(punctuated, cell) for cell in cells]
                break
    found = zip(cells, map(_STAMP.match, cells), strict=True)
    return [match.groups("") if match else (cell, "", "", "", "", "") for cell, match in found]


def _numbers(texts: tuple[str, ...]) -> Array:
    known = {text: float(text or 0) for text in set(texts)}
    return np.fromiter(map(known.__getitem__, texts), float, len(texts))


def _setting(before: str, after: str) -> _Setting | None:
    half = _HALF.search(after)
    after, offset, zone = _HALF.sub("", after), 0, ""
    if found := _OFFSET.match(after):
        offset = int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))
    elif found := _ZONE.match(after):
        zone = found[0].strip()
    rest = f"{before.removesuffix('T')} {after[found.end() if found else 0 :]}".strip(" ,:_-[]@")
    days = _days(rest) if rest else None
    if days is not None and np.isnan(days).all():
        return None
    return _Setting(days, offset, zone, half[1] in "pP" if half else None)


@lru_cache(1024)
def _days(text: str) -> tuple[float, ...]:
    if found := _DAYS.fullmatch(text):
        return (float(found[1]),) * 3
    if found := _NUMERIC_DATE.fullmatch(text):
        a, mark, b, c = found.groups()
        if len(a) == 4:
            return (_ordinal(a, b, c),) * 3
        # Nobody writes the month first with points, or a short year first with slashes.
        month_first = np.nan if mark == "." and int(b) <= 12 else _ordinal(c, a, b)
        year_first = _ordinal(a, b, c) if mark == "-" and len(c) < 3 else np.nan
        return _ordinal(c, b, a), month_first, year_first
    if re.search(r"[^\W\d]{3}", text) and re.search(r"\d", text):
        parse = require("dateutil.parser").parse
        # A date has a month and a day if the defaults for them make no difference.
        with suppress(ValueError, OverflowError):
            one, other = (
                parse(text, default=datetime.datetime(2001, n, n), ignoretz=True) for n in (1, 3)
            )
            if one == other:
                return (one.toordinal(),) * 3
    return (np.nan,) * 3


def _ordinal(year: str, month: str, day: str) -> float:
    with suppress(ValueError):
        if len(year) in (2, 4):
            century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
            return datetime.date(century + int(year), int(month), int(day)).toordinal()
    return np.nan
