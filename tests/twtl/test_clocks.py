"""Clocks as they are spelled, seen through `read_table`."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import twtl

NAN = np.nan
SECONDS = [0, 10, 20, 50, 60]
PLACED = [0, 1, 2, NAN, NAN, 3, 4]


def placed(tmp_path, name, stamps, **options):
    """Where the rows, which hold their own numbers, come to lie."""
    path = tmp_path / "log.csv"
    path.write_text(f"{name}\tx\n" + "".join(f"{t}\t{x}\n" for x, t in enumerate(stamps)))
    return twtl.read_table(path, ["x"], **options)["x"]


def spelled(pattern, start="2024-12-31 23:59:40"):
    first = datetime.datetime.fromisoformat(start)
    return [(first + datetime.timedelta(seconds=s)).strftime(pattern) for s in SECONDS]


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S+01:00",
        "%Y-%m-%d %H:%M:%S,000 UTC",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S:000",
        "%B %d, %Y %I:%M:%S %p",
        "%a %b %d %H:%M:%S UTC %Y",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "%H:%M:%S",
        "%I:%M:%S %p",
        "%M:%S.0",
    ],
)
@pytest.mark.parametrize("start", ["2024-12-31 23:59:40", "2024-03-04 12:59:40"])
def test_dates_in_any_spelling_under_any_name(tmp_path, pattern, start):
    np.testing.assert_equal(placed(tmp_path, "when", spelled(pattern, start), period=10), PLACED)


@pytest.mark.parametrize(
    ("name", "stamps", "options"),
    [
        ("Time (s)", SECONDS, {}),
        ("tout", SECONDS, {}),
        ("time_ms", [s * 1000 for s in SECONDS], {}),
        ("TimeUS", [s * 10**6 for s in SECONDS], {}),
        ("t [µs]", [s * 10**6 for s in SECONDS], {}),
        ("%time", [s * 10**9 for s in SECONDS], {}),
        ("timestamp", [1_700_000_000_123 + s * 1000 for s in SECONDS], {}),
        ("timestamp", [1_700_000_000 + s * 10**6 for s in SECONDS], {}),
        ("Date", [f"{45729.9 + s / 86400:.6f}" for s in SECONDS], {}),
        ("t", [s // 10 for s in SECONDS], {}),
        ("host_time", SECONDS, {}),
        ("T", SECONDS, {}),
        ("Zeit", ["0", "10,2", "19,9", "50", "60,1"], {}),
        ("n", [s * 1000 for s in SECONDS], {"time": "N", "time_unit": "ms"}),
        ("time", [f"0 days 00:0{s // 60}:{s % 60:02}" for s in SECONDS], {}),
        ("time", [f"0{s // 60}:{s % 60:02}" for s in SECONDS], {}),
        ("time", spelled("%M:%S"), {"time_unit": "s"}),
        ("time", spelled("%I:%M:%S", "2024-03-04 12:59:40"), {}),
        ("Date\tTime", spelled("%d/%m/%Y\t%H:%M:%S"), {}),
        ("time", spelled("%d/%m/%Y %H:%M:%S", "2024-03-04 23:59:40"), {"dates": "dmy"}),
        ("time_s\tstamp", [f"{s}\t{t}" for s, t in zip(SECONDS, spelled("%X"), strict=True)], {}),
        (
            "time",
            [f"2024-10-27T02:59:{s}+02:00" for s in (30, 40, 50)]
            + [f"2024-10-27T02:00:{s}+01:00" for s in (20, 30)],
            {},
        ),
    ],
)
def test_names_and_units(tmp_path, name, stamps, options):
    np.testing.assert_equal(placed(tmp_path, name, stamps, period=10, **options), PLACED)


@pytest.mark.parametrize("stamps", [spelled("%F %X"), spelled("%X"), SECONDS])
def test_rows_that_come_newest_first_are_turned(tmp_path, stamps):
    found = placed(tmp_path, "time", stamps[::-1], period=10)
    np.testing.assert_equal(found, 4 - np.array(PLACED))


def test_hours_and_minutes(tmp_path):
    stamps = ["23:58", "23:59", "00:00", "00:03", "00:04"]
    np.testing.assert_equal(placed(tmp_path, "time", stamps, period=60), PLACED)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("T", [20, 22, 21, 25, 24]),
        ("T_min", [1, 3, 2, 1, 7]),
        ("latency_ms", SECONDS),
        ("response_time", [5, 3, 9, 2, 4]),
        ("Date", [20240131] * 5),
        ("Date", ["2024-01-31"] * 5),
    ],
)
def test_what_is_not_a_clock_is_not_taken_for_one(tmp_path, name, cells):
    assert placed(tmp_path, name, cells, period=10).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "stamps", "message"),
    [
        ("time", [0, 3, 6, 9], "steps by 3, .*--time-unit"),
        ("cpu_time_s", [0, 3, 6, 9], "may be the clock. Give --time 'cpu_time_s'"),
        ("time", ["10:00", "10:10", "10:20"], "--time-unit min or --time-unit s"),
        (
            "time",
            spelled("%d/%m/%Y %X", "2024-03-04 23:59:40"),
            "line 4: .*--dates dmy or --dates mdy",
        ),
        ("time", ["13/01/2024", "14/01/2024", "01/15/2024"], "line 4: .*order"),
        ("time", [0, 10, "", 30], "line 4: column 'time' has no time"),
        ("host_time", [0, 10, "", 30], "line 4: column 'host_time' has no time"),
        ("time", ["6:00:00", "", "6:00:20"], "line 3: column 'time' has no time"),
        ("time", ["1.3.2025 6:00:00", "6:00:10"], "line 3: .* not a time like the others"),
        ("time", ["6:00:00", "6:00:10", "6:61:00"], "line 4: .* not a time"),
        ("when", [*spelled("%F %X"), "Total"], "line 7: column 'when' holds 'Total'"),
        ("time", [0, 10, 20, 0, 10], "line 5: column 'time' goes back"),
        ("time", spelled("%H%M%S", "2024-03-04 12:30:40"), "looks like HHMMSS"),
        ("wann", spelled("%d. Mär %Y %X"), "line 2: .*--no-clock"),
        ("Date", [20240130, 20240131, 20240201], "looks like YYYYMMDD"),
        ("host_time", [0, 10, 20, 0, 10], "line 5: column 'host_time' goes back"),
        ("when", [spelled("%F %X")[i] for i in (0, 2, 1, 3)], "line 4: column 'when' goes back"),
        ("time", ["1.7E+18"] * 3, "every row has the same time"),
        ("time", ["1 Mar 2025 1:59:50 CET", "1 Mar 2025 3:00:00 CEST"], "line 3: .* time zone"),
        ("time_s\tsim_time_s", ["0\t0", "10\t1", "20\t2"], "both clocks, and they differ"),
        ("time_s", [0, 10, 14, 20], "line .*: at a period of 10 s this row would have no sample"),
    ],
)
def test_a_clock_that_is_not_plain_is_refused(tmp_path, name, stamps, message):
    with pytest.raises(twtl.TwtlError, match=message):
        placed(tmp_path, name, stamps, period=10)


def test_without_options_or_with_no_clock_each_row_is_a_sample(tmp_path):
    assert placed(tmp_path, "time_s", SECONDS).tolist() == [0, 1, 2, 3, 4]
    assert placed(tmp_path, "time_s", SECONDS, period=1, time=False).tolist() == [0, 1, 2, 3, 4]


def test_the_period_is_optional_where_the_rows_have_one(tmp_path):
    np.testing.assert_equal(placed(tmp_path, "t", SECONDS, time_unit="s"), PLACED)
    with pytest.raises(twtl.TwtlError, match="not evenly spaced"):
        placed(tmp_path, "t", [0, 10, 14, 27, 37], time_unit="s")


def test_a_shorter_period_repeats_rows_and_hold_fills_gaps(tmp_path):
    found = placed(tmp_path, "time_s", [0, 10, 20, 40], period=5)
    np.testing.assert_equal(found, [0, 0, 1, 1, 2, 2, NAN, NAN, 3])
    assert placed(tmp_path, "time_s", SECONDS, period=10, hold=True).tolist() == [
        0,
        1,
        2,
        2,
        2,
        3,
        4,
    ]


def test_rows_that_share_a_coarse_stamp_are_spread_over_it(tmp_path):
    stamps = [f"6:00:0{s}" for s in (0, 1, 1, 2, 2, 5, 5, 6)]
    found = placed(tmp_path, "time", stamps, period=0.5)
    np.testing.assert_equal(found, [0, 1, 2, 3, 4, NAN, NAN, NAN, NAN, 5, 6, 7])


@pytest.mark.parametrize(
    "times",
    [
        np.datetime64("2024-01-31", "ns") + np.array(SECONDS, "timedelta64[s]"),
        np.array(SECONDS, "timedelta64[s]"),
        np.float32(SECONDS) + np.float32(0.1),
        np.array(spelled("%F %X")),
    ],
    ids=["dates", "durations", "float32", "text"],
)
def test_the_clocks_of_archives(tmp_path, times):
    pq.write_table(pa.table({"time": times, "x": range(5)}), tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", time=times, x=range(5))
    for path in tmp_path.iterdir():
        np.testing.assert_equal(twtl.read_table(path, ["x"], period=10)["x"], PLACED)


def test_a_batch_is_placed_along_its_last_axis(tmp_path):
    np.savez(tmp_path / "log.npz", time=SECONDS, x=[range(5)] * 2)
    np.testing.assert_equal(
        twtl.read_table(tmp_path / "log.npz", ["x"], period=10)["x"], [PLACED] * 2
    )


def test_float32_is_too_coarse_for_seconds_since_1970(tmp_path):
    np.savez(tmp_path / "log.npz", time_s=np.float32(1.7e9 + np.arange(500)), x=range(500))
    with pytest.raises(twtl.TwtlError, match="too coarsely"):
        twtl.read_table(tmp_path / "log.npz", ["x"], period=1)
