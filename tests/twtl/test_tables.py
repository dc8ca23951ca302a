import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import twtl

CLEAN = "note,x,ok\nup,0.5,true\ncafé,1200.25,false\nend,-3,true\n"
EXPECTED = {"x": [0.5, 1200.25, -3], "ok": [True, False, True]}


def read(tmp_path, content, columns=("x", "ok"), **options):
    path = tmp_path / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return twtl.read_table(path, columns, **options)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Flight log, day 2\nRun,3,\n\n" + CLEAN,
    "a title that names the signals": "x,ok\n" + CLEAN,
    "comments": "# " + CLEAN.replace("end", "# paused\nend"),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
    "quoted": CLEAN.replace("up", '"up,\nup"').replace("1200.25", '"1,200.25"'),
    "spaced thousands": CLEAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("columns", [("x", "ok"), None])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(tmp_path, content, columns):
    table = read(tmp_path, content, columns)
    assert {name: values.tolist() for name, values in table.items()} == EXPECTED
    assert table["ok"].dtype == bool


def test_letter_case_counts_only_where_it_has_to(tmp_path):
    assert read(tmp_path, "X,OK\n1,true\n")["x"] == [1]
    assert read(tmp_path, "X,x\n1,2\n", ["x", "X"]) == {"x": [2], "X": [1]}


def test_names_that_are_also_truth_values(tmp_path):
    assert read(tmp_path, "Run\nt,y\n0,5\n", ["y"]) == {"y": [5]}
    assert read(tmp_path, "Run\nt,y\n0,5\n", None) == {"t": [0], "y": [5]}


def test_missing_values_keep_their_place(tmp_path):
    table = read(tmp_path, "t,x,ok\n0,,\n1,N/A,true\n2,1,false\n3\n")
    np.testing.assert_equal(table["x"], [np.nan, np.nan, 1, np.nan])
    np.testing.assert_equal(table["ok"], [np.nan, 1, -1, np.nan])
    np.testing.assert_equal(read(tmp_path, 'x\n1\n""\n0,5\n', ["x"])["x"], [1, np.nan, 0.5])


@pytest.mark.parametrize("word", ["", "NA", "null", "None", "#N/A"])
def test_a_column_of_missing_words_reads_as_one_of_empty_cells(tmp_path, word):
    table = read(tmp_path, f"t,sub,out\n0,{word},{word}\n1,{word},{word}\n2,5,{word}\n", None)
    np.testing.assert_equal(table["sub"], [np.nan, np.nan, 5])
    np.testing.assert_equal(table["out"], [np.nan] * 3)


def test_an_ambiguous_mark_is_settled_by_its_column_or_by_the_user(tmp_path):
    assert read(tmp_path, "x;t\n1.234;0\n0,5;1\n", ["x"])["x"].tolist() == [1234, 0.5]
    assert read(tmp_path, "x;t\n1.234;0\n0.5;1\n", ["x"])["x"].tolist() == [1.234, 0.5]
    assert read(tmp_path, "x;t\n1,234;0\n", ["x"], decimal=",")["x"] == [1.234]
    assert read(tmp_path, "x;t\n1,234;0\n", ["x"], decimal=".")["x"] == [1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in it"),
        ("1,true\n2,false\n", "no line names the columns"),
        ("Log\nx,okay\n1,true\n", "no column 'ok'. Did you mean 'okay'"),
        ("x,x,ok\n1,2,true\n", "columns 1 and 2 are both named 'x'"),
        ("x,ok\nm/s,flag\n1,true\n", "line 2: column 'x' holds 'm/s'.* units"),
        ("x,ok\n-,-\n1,true\n", "line 2: .* units"),
        ("x,ok\n1,true\n\n2,maybe\n", "line 4: column 'ok' holds 'maybe'"),
        ("x,ok\n1,true\n2,3\n", "line 3: .* true and false"),
        ("x,ok\n1,true\n0,5,true\n", "line 3: it has 3 cells"),
        ("x,ok\n1,true\nx,ok\n", "line 3: .* a second table"),
        ("x;ok\n1,234;true\n", "line 2: .*--decimal"),
        ("x;ok\n1.234;true\n", "line 2: .*--decimal"),
        ("x;ok\n0,5;true\n0.5;true\n", "line 3: .* decimal mark is ','"),
        ('x,ok,note\n1,true,"open\n2,true,\n', "quote may be open"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not text"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(twtl.TwtlError, match=f"log.csv: .*{message}"):
        read(tmp_path, content)


def test_parquet_and_npz(tmp_path):
    columns = {"note": ["a", "b", "c"], "X": np.float32(EXPECTED["x"]), "ok": EXPECTED["ok"]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", **columns)
    for path in tmp_path.iterdir():
        table = twtl.read_table(path, ["x", "ok"])
        assert {name: values.tolist() for name, values in table.items()} == EXPECTED
        assert table["x"].dtype == np.float32
        assert list(twtl.read_table(path)) == ["X", "ok"]
        with pytest.raises(twtl.TwtlError, match="'note' holds"):
            twtl.read_table(path, ["note"])
        path.write_bytes(path.read_bytes()[:50])
        with pytest.raises(twtl.TwtlError, match="this is not a"):
            twtl.read_table(path)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "log.npz", x=np.array([1, None]))
    with pytest.raises(twtl.TwtlError, match="not a plain array"):
        twtl.read_table(tmp_path / "log.npz", ["x"])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_a_column_of_words_is_read_as_truth_values_or_refused(tmp_path, suffix):
    import pandas as pd

    def read(*doors):
        path, frame = tmp_path / f"log.{suffix}", pd.DataFrame({"x": [1, 2, 3], "Door": doors})
        if suffix == "npz":
            np.savez(path, x=[1, 2, 3], Door=doors)
        else:
            getattr(frame, f"to_{suffix}")(path, index=False)
        return twtl.read_table(path, words={"door": {"Open": True, "shut": False}})

    assert read("OPEN", "shut", "open")["Door"].tolist() == [True, False, True]
    with pytest.raises(twtl.TwtlError, match="'ajar', which is not open or shut"):
        read("ajar", "ajar", "open")


@pytest.mark.parametrize("columns", [["x"], None])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t  x  y\n0  1  5\n1     5\n2  1  5\n", "line 3: it has 2 cells"),
        ("t  x  y\n0     5\n1  1  5\n2  1  5\n", "line 2: it has 2 cells"),
        ("x\n1\n\n1\n", "line 3: it is blank"),
        ("x\n\n1\n1\n", "line 2: it is blank"),
        ("x,\n1,\n,\n1,\n", "line 3: it is blank"),
    ],
)
def test_a_blank_that_could_be_read_in_two_ways_is_refused(tmp_path, content, message, columns):
    with pytest.raises(twtl.TwtlError, match=message):
        read(tmp_path, content, columns)


@pytest.mark.parametrize("above", ["Device,Probe\nRate,100\n", "a,b\n1,2\n\n"])
def test_without_names_a_table_above_the_table_is_refused(tmp_path, above):
    with pytest.raises(twtl.TwtlError, match=r"line \d: column"):
        read(tmp_path, above + "time,x\n" + "0,1\n" * 5, None)


@pytest.mark.parametrize("name", SAVED)
def test_the_columns_are_listed_with_those_of_text(tmp_path, name):
    read(tmp_path, SAVED[name])
    assert twtl.table_columns(tmp_path / "log.csv") == ["note", "x", "ok"]


def test_the_columns_of_an_archive_are_listed(tmp_path):
    columns = {"note": ["up"], "x": [0.5]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", **columns)
    for name in ("log.parquet", "log.npz"):
        assert twtl.table_columns(tmp_path / name) == ["note", "x"]
    with pytest.raises(twtl.TwtlError, match=r"gone\.csv"):
        twtl.table_columns(tmp_path / "gone.csv")


def test_blank_lines_around_one_column_are_no_samples(tmp_path):
    assert read(tmp_path, "\nx\n1\n2\n\n\n", ["x"])["x"].tolist() == [1, 2]


def test_a_null_among_parquet_categories_is_missing(tmp_path):
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table({"door": pa.array(["open", None, "shut"]).dictionary_encode()}), path)
    table = twtl.read_table(path, ["door"], words={"door": {"open": True, "shut": False}})
    np.testing.assert_equal(table["door"], [1, np.nan, -1])


@pytest.mark.parametrize("columns", [["x"], None])
def test_two_parquet_columns_of_one_name(tmp_path, columns):
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), tmp_path / "log.parquet")
    with pytest.raises(twtl.TwtlError, match="columns 1 and 2 are both named 'x'"):
        twtl.read_table(tmp_path / "log.parquet", columns)


def test_a_row_of_totals_is_no_sample_even_where_rows_are_counted(tmp_path):
    with pytest.raises(twtl.TwtlError, match="line 5: column 'time' holds 'Total'"):
        read(tmp_path, "time,x\n0,1\n1,2\n2,3\nTotal,6\n", ["x"])


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_where_a_block_ends_makes_no_difference(tmp_path, content, monkeypatch):
    monkeypatch.setattr("twtl._tables.files.BLOCK", 5)
    for columns in (("x", "ok"), None):
        table = read(tmp_path, content, columns)
        assert {name: values.tolist() for name, values in table.items()} == EXPECTED


def test_a_cell_far_down_settles_the_decimal_mark(tmp_path):
    table = read(tmp_path, "x;n\n" + "1.234;0\n" * 20_000 + "0,5;0\n", ["x"])
    assert table["x"][[0, -1]].tolist() == [1234, 0.5]


def test_words_and_vectors(tmp_path):
    options = {"text": ["gear"], "vectors": ["goal"]}
    text = read(
        tmp_path, "gear,goal[0],goal[1]\nNone,1,2\n,3,4\nN/A,,\n", ["gear", "goal"], **options
    )
    columns = {"gear": ["None", None, ""], "goal": [[1.0, 2], [3, 4], None]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    for table in (text, twtl.read_table(tmp_path / "log.parquet", ["gear", "goal"], **options)):
        assert table["gear"].tolist() == ["None", "", ""]
        np.testing.assert_equal(table["goal"], [[1, 2], [3, 4], [np.nan, np.nan]])
