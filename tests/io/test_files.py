"""Files as R, Excel and other programs write them."""

import gzip
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jaxq

pytestmark = pytest.mark.filterwarnings("error")

ROWS = pd.DataFrame({"s": [1, 2, 2], "a": ["go on", "NA", "go on"], "r": [0.5, -1, 3], "sp": [2, 2, 1]})


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return jaxq.read_log(tmp_path / name, **options)

    return write_and_read


def assert_is_rows(log):
    assert log.to_dataframe().iloc[:, :4].values.tolist() == ROWS.values.tolist()


@pytest.mark.parametrize("separator", " ,;\t")
@pytest.mark.parametrize("names", [(1, 2, 3), ("ann", "bo", "cy")])
def test_a_table_from_r_has_row_names_without_a_heading(separator, names, read):
    lines = [['"s"', '"a"', '"r"', '"sp"']]
    lines += [[f'"{name}"', s, f'"{a}"', r, sp] for name, (s, a, r, sp) in zip(names, ROWS.values, strict=True)]
    assert_is_rows(read("".join(separator.join(map(str, line)) + "\n" for line in lines)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,a,r,sp\n7,0,1,5,8\n8,0,2,5,7\n", "row 2 has more cells"),
        ('s,a,r,sp\n0,0,1,"hall\n1,0,1,den\n', "unclosed quote"),
        ("s,a,r,sp\n0,0,1,0\n\n\n0,0,x,0\n", "row 5, column 'r'"),
        ("s,a,r,sp\n0,0,1,0\n0,0,1\n", "row 3, column 'sp' is empty"),
    ],
)
def test_rows_that_do_not_fit_are_named(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_quotes_after_spaces_and_headings_of_two_lines(read):
    assert_is_rows(read('s, a, r, sp\n1, "go on", 0.5, 2\n2, NA, -1, 2\n2, go on, 3, 1\n'))
    assert_is_rows(read(ROWS.rename(columns={"sp": "next\nstate"}).to_csv(index=False)))


@pytest.mark.parametrize("before", ["", "\r", "Trial 3\r\r"])
def test_lines_that_end_in_a_carriage_return_lose_no_row_or_cell(before, read):
    assert_is_rows(read(before + ',s,a,r,sp\r,1, "go on",0.5,2\r,2,NA,-1,2\r,2,go on,3,1\r'))


def test_a_file_reads_as_its_frame_to_the_last_digit(read):
    rng = np.random.default_rng(0)
    state, next_state = rng.integers(40_000, size=(2, 2000))
    rows = pd.DataFrame(
        {"s": state, "a": rng.choice(["two\nlines", 'a "b"', "c"], 2000), "r": rng.normal(size=2000), "sp": next_state}
    )
    assert read(rows.to_csv()).to_dataframe().values[:, :4].tolist() == rows.values.tolist()


@pytest.mark.parametrize("before", [0, 2000])
def test_points_between_semicolons_are_ambiguous(before, read):
    text = "s;a;r;sp\n" + "0;0;5;0\n" * before + "0;0;1.250;0\n0;0;980;0\n0;0;2.500;0\n"
    with pytest.raises(ValueError, match=rf"row {before + 2}, column 'r' holds '1.250'.*decimal="):
        read(text)
    assert [read(text, decimal=mark).reward[-3] for mark in ",."] == [1250, 1.25]
    assert [read(text + f"0;0;{other};0\n").reward[-4] for other in ("0,5", "0.5")] == [1250, 1.25]


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        (["2", "3"], ["2.0", "3"], [2, 3]),
        (["100000", "3"], ["1e+05", "3"], [3, 100000]),
        (["100000", "3"], ["1E5", "3.00"], [3, 100000]),
        (["0.00001", "2"], ["1e-05", "2.0"], [1e-5, 2]),
        (["2", "100000", "end"], ["2.0", "1e+05", "end"], ["100000", "2", "end"]),
        (["1e5", "2e5"], ["1e5", "2e5"], ["1e5", "2e5"]),
    ],
)
def test_a_number_written_in_two_ways_is_one_label(first, second, labels, read):
    log = read(pd.DataFrame({"s": first, "a": 0, "r": 0, "sp": second}).to_csv(index=False))
    assert (log.states.tolist(), log.state.tolist()) == (labels, log.next_state.tolist())


@pytest.mark.parametrize("kind", [tuple, list, np.array, lambda cell: {"y": cell[1], "x": np.int64(cell[0])}])
def test_states_may_be_observations(kind, tmp_path):
    cells = [kind(cell) for cell in ((0, 1), (2, 3), (0, 1))]
    rows = pd.DataFrame({"s": cells[:2], "a": 0, "r": 0, "sp": cells[1:]})
    rows.to_parquet(tmp_path / "rows.parquet")
    for log in (jaxq.read_log(rows), jaxq.read_log(tmp_path / "rows.parquet")):
        assert log.states[0] in ("(0, 1)", "{'x': 0, 'y': 1}")
        assert (log.state.tolist(), log.next_state.tolist()) == ([0, 1], [1, 0])


def test_a_category_that_no_row_has_is_no_label():
    assert_is_rows(log := jaxq.read_log(ROWS.assign(s=pd.Categorical(ROWS.s, [9, 2, 1]))))
    assert log.states.tolist() == [1, 2]


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path):
    def saved(*titles, rows=ROWS):
        with pd.ExcelWriter(path := tmp_path / "rows.xlsx") as book:
            pd.DataFrame({"About": ["a trial"]}).to_excel(book, sheet_name="Notes")
            for title in titles:
                rows.to_excel(book, sheet_name=title, startrow=2, startcol=1, index=False)
        return path

    assert_is_rows(jaxq.read_log(saved("May")))
    with pytest.raises(ValueError, match="sheets 'May', 'June'"):
        jaxq.read_log(saved("May", "June"))
    with pytest.raises(ValueError, match="row 5, column 'r' holds 'none'"):
        jaxq.read_log(saved("May", rows=ROWS.assign(r=[1.5, "none", 2])))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.csv.gz", lambda path: ROWS.to_csv(path)),
        ("rows.zip", lambda path: ROWS.to_csv(path)),
        ("rows.feather", ROWS.to_feather),
        ("parquet.csv", ROWS.to_parquet),
    ],
)
def test_packed_and_binary_tables_are_read(name, write, tmp_path):
    write(tmp_path / name)
    assert_is_rows(jaxq.read_log(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", pickle.dumps([1]), "a pickle"),
        ("rows.csv", gzip.compress(b"s,a,r,sp", mtime=0), "gzip"),
        ("rows.csv", b"\x89PNG\r\n\x1a\n\0\0", "a binary file"),
        ("rows.xls", b"\xd0\xcf\x11\xe0\xa1", r"old format \.xls"),
        ("rows.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("rows.csv.gz", gzip.compress(b"s,a,r,sp", mtime=0)[:-9], "damaged"),
        ("rows.dta", b"<stata_dta>", "Stata"),
        ("rows.csv.gz", b"s,a,r,sp", "is plain text, and not the compressed file that .gz means"),
        ("rows.bz2", b"s,a,r,sp", "is plain text"),
        ("rows.parquet.gz", ROWS.to_parquet(), "is a Parquet file, and not"),
        ("rows.bz2", b"BZh cut short", "damaged"),
        ("rows.parquet", ROWS.to_parquet()[:-9], "damaged"),
    ],
    ids=range(12),
)
def test_another_kind_of_file_is_named(name, content, message, read):
    with pytest.raises(ValueError, match=message):
        read(content, name)


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.duration("ns"), pa.timestamp("ns", "Mars/Olympus")], ids=str)
def test_the_type_of_a_column_that_is_not_used_does_not_matter(kind, tmp_path):
    rows = pa.Table.from_pandas(ROWS).append_column("seen", pa.array([3, 2, 1], kind))
    pq.write_table(rows, tmp_path / "rows.parquet")
    with pytest.warns(UserWarning, match="not used: 'seen'"):
        assert_is_rows(jaxq.read_log(tmp_path / "rows.parquet"))


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.duration("ns"), pa.timestamp("ns")], ids=str)
def test_nanoseconds_order_a_panel(kind, tmp_path):
    rows = pa.Table.from_pandas(ROWS.drop(columns="sp")).append_column("time", pa.array([3, 2, 1], kind))
    pq.write_table(rows, tmp_path / "rows.parquet")
    assert jaxq.read_log(tmp_path / "rows.parquet", panel=True).reward.tolist() == [3, -1]


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    with pytest.raises(ValueError, match="holds no Parquet files"):
        jaxq.read_log(tmp_path)
    for row, part in enumerate([2, 9, 10]):
        ROWS[row : row + 1].to_parquet(tmp_path / f"part.{part}.parquet")
    for name in ("_SUCCESS", ".part.2.parquet.crc"):
        (tmp_path / name).touch()
    assert_is_rows(jaxq.read_log(tmp_path))
    ROWS.assign(done=True).to_parquet(tmp_path / "part.11.parquet")
    with pytest.raises(ValueError, match="row 1, column 'done' is empty"):
        jaxq.read_log(tmp_path)


def test_the_names_of_subfolders_are_a_column(tmp_path):
    ROWS.assign(p=[1, 1, 1]).to_parquet(tmp_path, partition_cols=["s"])
    assert jaxq.read_mdp(tmp_path, 0.9).reward.tolist() == [0.5, -1, 3]


def test_an_archive_from_macos_holds_one_table(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv")
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive, tarfile.open(tmp_path / "rows.tar.gz", "w:gz") as tar:
        archive.mkdir("__MACOSX")
        for name in ("__MACOSX/._rows.csv", "data/.DS_Store", "data/rows.csv"):
            archive.write(tmp_path / "rows.csv", name)
            tar.add(tmp_path / "rows.csv", name)
    assert_is_rows(jaxq.read_log(tmp_path / "rows.zip"))
    assert_is_rows(jaxq.read_log(tmp_path / "rows.tar.gz"))
    with zipfile.ZipFile(tmp_path / "rows.zip", "a") as archive:
        archive.writestr("more.csv", "")
    with pytest.raises(ValueError, match=r"holds 'data/rows\.csv', 'more\.csv'"):
        jaxq.read_log(tmp_path / "rows.zip")
