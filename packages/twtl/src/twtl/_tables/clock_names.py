"""What the names of columns, and their first cells, say about a clock."""

import re
from collections.abc import Sequence
from typing import Literal

from twtl._tables.stamps import stamp_in
from twtl._tables.table import Batch, locate

_SPELLINGS = {
    "s": "s sec secs second seconds tout",
    "ms": "ms msec msecs millis millisec millisecond milliseconds",
    "us": "us μs usec usecs micros microsec microsecond microseconds",
    "ns": "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
}
_UNIT_OF = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_WHOLE_NAMES = {"%time": "ns", "timeus": "us", "timems": "ms"}  # as ROS and ArduPilot write them
_CLOCK_WORDS = {"time", "timestamp", "stamp", "datetime", "date", "t", "tout", "elapsed", "zeit"}
_QUALIFIERS = {
    "in",
    "sim",
    "simulation",
    "boot",
    "unix",
    "epoch",
    "utc",
    "local",
    "rel",
    "relative",
}
_HINTS = {
    "clock",
    "ts",
    "epoch",
    "unix",
    "utc",
    "uptime",
    "since",
    "runtime",
    "tiempo",
    "tempo",
    "tijd",
}


def _naming(name: str) -> Literal["plain", "possible"] | None:
    """How much `name` sounds like a clock's."""
    words = set(_words(name))
    others = words - _CLOCK_WORDS - _QUALIFIERS - _UNIT_OF.keys()
    # T is as often a temperature.
    if words & _CLOCK_WORDS == {"t"} and not others:
        return (
            "plain" if re.fullmatch(r"t(_?[mun]?s(ec)?)?|[tT][ _]?[(\[/].*", name) else "possible"
        )
    if words == {"date"}:  # which may be the same in every row
        return "possible"
    if name.casefold() in _WHOLE_NAMES or (words & _CLOCK_WORDS and not others):
        return "plain"
    if len(words) == 1 and (word := min(words)) in _UNIT_OF and word not in ("s", "h", "d", "min"):
        return "plain" if word in ("seconds", "millis", "micros", "milliseconds") else "possible"
    hinted = words & (_HINTS | _CLOCK_WORDS - {"t"}) or any(w.endswith("time") for w in words)
    return "possible" if hinted or any(w.startswith("time") for w in words) else None


def clock_columns(
    names: Sequence[str], batch: Batch, time: str | None, signals: Sequence[str]
) -> list[tuple[list[int], bool, bool]]:
    """The places of each candidate, whether it is plain, and whether it holds dates or times."""
    stamps = {i: stamp for i in range(len(names)) if (stamp := stamp_in(batch.example(i)))}
    dates = [i for i, stamp in stamps.items() if not stamp.has_time]
    of_day = [i for i, stamp in stamps.items() if not stamp.has_date]
    joined = [*dates, *of_day] if len(dates) == len(of_day) == 1 else []
    groups = [[i] for i in range(len(names)) if i not in joined] + [joined] * bool(joined)
    if time:
        (place,) = locate([time], names).values()
        return [(group, True, place in stamps) for group in groups if place in group]
    read = {name.casefold() for name in signals}
    found = []
    for group in groups:
        name, stamped = names[group[-1]], group[0] in stamps
        kind = _naming(name)
        if stamped or kind == "plain" or (kind and name.casefold() not in read):
            # A column of dates alone is often the same in every row.
            found.append((group, kind == "plain" and group[-1] not in dates, stamped))
    any_plain = any(plain for _, plain, _ in found)
    return [
        (group, plain, stamped)
        for group, plain, stamped in found
        if plain or stamped or not any_plain
    ]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def unit_in(name: str) -> str | None:
    units = {_UNIT_OF[word] for word in _words(name) if word in _UNIT_OF}
    # A number in the name may scale the unit, as in `time (10 ms)`.
    if len(units) == 1 and not re.search(r"\d ?[a-zμ]+\W*$", name.casefold()):
        return units.pop()
    return _WHOLE_NAMES.get(name.casefold())
