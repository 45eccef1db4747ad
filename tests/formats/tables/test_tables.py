import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import saddlepoint as sd
from saddlepoint import InputError
from saddlepoint.formats import opening
from saddlepoint.formats.atomic import replacing, write_text
from saddlepoint.formats.tables.cells import cell_for, name_in
from saddlepoint.formats.tables.naming import encode
from saddlepoint.formats.tables.reading import ROW, open_table
from saddlepoint.formats.tables.writing import write_table


@pytest.fixture
def saved(tmp_path):
    def save(content, name="plant.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def rows_of(source):
    table = open_table(source, ("next_state", "share"))
    columns = table.column("next_state"), table.column("share")
    return table.read(columns[:1], columns[1:]).select(*columns).rows()


@pytest.mark.parametrize(
    "text",
    [
        "next_state,share\na,0.25\nb,0.75\n",
        "next_state;share\na;0,25\nb;0,75",
        "next_state\tshare\r\na\t25%\r\nb\t75 %\r\n",
        "next_state,share\ra,1/4\rb,3 / 4\r",
        '\ufeff"next_state","share"\n"a","0,25"\n"b","7.5e-1"\n',
        " Next State , SHARE \n a , .25\n b , .75\n",
        "share,Next-State,\n0.25,a,\n0.75,b,\n,,\n",
        "Plant 7, as of May\n\nnext_state,share\n\na,0.25\n   \nb,0.75\n\n",
        'sep=;\n"A title\nof two lines"\nnext_state;share\na;0.25\nb;0.75\n',
        ",next_state,share\n0,a,0.25\n1,b,0.75\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    assert rows_of(saved(text)) == [("a", 0.25), ("b", 0.75)]


def test_names_stay_as_typed(saved):
    names = ["007", "7", "NA", "1.0", "null", "TRUE", "1e3", "'tis"]
    path = saved("next_state,share\n" + "".join(f"{name},1\n" for name in names))
    assert [name for name, _ in rows_of(path)] == names


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "1,234,567", "1 234.5", "\N{MINUS SIGN}2"], [1234.5, 1234567, 1234.5, -2]),
        (["1.234,5", "0,125", "1\N{NO-BREAK SPACE}234,5", "12,5%"], [1234.5, 0.125, 1234.5, 0.125]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "0.5"], [1.234, 0.5]),
    ],
)
def test_marks_in_numbers_are_read_where_the_table_settles_them(saved, cells, numbers):
    path = saved("next_state;share\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert [number for _, number in rows_of(path)] == numbers


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "a;2\n\nb;1,234\n",
            r'row 6: the cell under "share" holds "1,234", whose mark .* Write 1234 or 1,2340',
        ),
        ("a;0,5\nb;1.234\n", r"row 5: .* Write 1234 or 1\.2340"),
        ("a;1.234\nb;50%\n", "row 4: .* may group thousands"),
        ("a;0.5\nb;0,5\nc;1,234\n", "row 6: .* may group thousands"),
        ("a;1\nb;\n", 'row 5: the cell under "share" is empty'),
        ("a;1\n ;1\n", 'row 5: the cell under "next_state" is empty'),
        ("a;NaN\n", 'row 4: .* holds "NaN", not a finite number'),
        ("a;1/0\n", "row 4: .* not a finite number"),
        ("a;about 3\n", "row 4: .* not a finite number"),
        ("a;1;2\n", "row 4: there are more cells than headers"),
        ("a;1\n" * 500 + "a;1;2\n", "row 504: there are more cells than headers"),
        ('a;1\n5" pipe;1\nc;1\n', "row 5: a quotation mark"),
        ('a;1\n"b;1\nc;1\n', "row 5: a quotation mark"),
    ],
)
def test_an_error_gives_the_row_that_a_spreadsheet_shows(saved, rows, message):
    with pytest.raises(InputError, match="plant.csv, " + message):
        rows_of(saved("Title\n\nnext_state;share\n" + rows))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.csv", "is empty"),
        (b"next_state,share\ncaf\xe9,1\n", "a.csv", "not UTF-8"),
        (b"next_state,share,share\n", "a.csv", 'two columns are named "share"'),
        (b"next_state,share,^a$\n", "a.csv", "cannot be named"),
        (b"nxt_state,share\n", "a.csv", 'Did you mean "nxt_state"'),
        (b"next_state,share\n", "a.xlsx", "as an xlsx workbook"),
        (b"next_state,share\n", "a.parquet", "Cannot read"),
        (b"next_state,share\n", "a.doc", "is not a table"),
    ],
)
def test_a_file_that_is_no_table_is_refused(saved, content, name, message):
    with pytest.raises(InputError, match=message):
        rows_of(saved(content, name))


def test_wide_empty_rows_cannot_exhaust_memory(saved):
    assert rows_of(saved("next_state,share" + "," * 16_000 + "\n" * 50_000 + "a,1")) == [("a", 1)]
    with pytest.raises(InputError, match="nearly all missing"):
        rows_of(saved("next_state,share," + ",".join(map(str, range(999))) + "\n" * 50_000))


def test_large_whole_numbers_of_two_types_stay_distinct():
    assert encode(pl.Series([2**60]), pl.Series([2**60 + 1], dtype=pl.UInt64))[0] == [2**60, 2**60 + 1]


def test_a_name_is_never_taken_for_a_pattern(saved):
    saved("next_state,share\nother,1\n", "a1.csv")
    assert rows_of(saved("next_state,share\nown,1\n", "a[1].csv")) == [("own", 1)]


def test_a_workbook_is_searched_for_its_table_and_keeps_every_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write("A1", "Notes")
        sheet = book.add_worksheet()
        sheet.write("B2", "Title")
        for row, cells in {3: ["Next state", "Share"], 4: ["007", 1e-12], 6: [7, "25%"]}.items():
            sheet.write_row(row, 1, cells)
    assert rows_of(tmp_path / "a.xlsx") == [("007", 1e-12), ("7", 0.25)]
    assert open_table(tmp_path / "a.xlsx", ["share"]).read(["Share"])[ROW].to_list() == [5, 7]


def test_a_workbook_that_would_exhaust_memory_is_refused(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "share")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="spans 17,179,869,184 cells"):
        open_table(tmp_path / "a.xlsx")
    monkeypatch.setattr(opening, "UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit of 1,000"):
        open_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_frames_read_like_files(make):
    frame = make({"Next State": ["a", None, "b"], "share": ["25%", None, "3/4"]})
    assert rows_of(frame) == [("a", 0.25), ("b", 0.75)]
    with pytest.raises(InputError, match='the frame, row 1: the cell under "share" is empty'):
        rows_of(make({"next_state": [1, 2], "share": [0.5, float("nan")]}))


def test_batches_hold_the_same_rows_as_one_read(saved):
    table = open_table(
        saved("n,done\n" + "".join(f"{n},{('yes', 'FALSE', '1')[n % 3]}\n" for n in range(999)))
    )
    batches = list(table.batches(numbers=["n"], flags=["done"], size=100))
    assert max(map(len, batches)) == 100
    assert pl.concat(batches).rows() == [(n + 2, n, n % 3 != 1) for n in range(999)]


NAMES = [
    "007",
    "NA",
    "=1+1",
    "@a",
    "-b",
    "+1",
    "-1",
    "'=c",
    "'",
    " d ",
    "e\nf",
    "g;=h",
    'i"j',
    "e\u0301",
    "日本",
]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_written_names_and_numbers_read_back(tmp_path, suffix):
    shares = np.random.default_rng(0).random(len(NAMES)) * 1e-9
    write_table(pl.DataFrame({"next_state": NAMES, "share": shares}), tmp_path / f"a.{suffix}")
    names, numbers = zip(*rows_of(tmp_path / f"a.{suffix}"), strict=True)
    assert list(names) == NAMES
    np.testing.assert_allclose(numbers, shares, rtol=1e-15)


def test_no_written_cell_opens_as_a_formula(tmp_path):
    write_table(pl.DataFrame({"=head": ["=1+1", "@a", "-b", "+c", "\t=d", "-1"]}), tmp_path / "a.csv")
    lines = [line.strip('"') for line in (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()]
    assert lines == ["'=head", "'=1+1", "'@a", "'-b", "'+c", "'\t=d", "-1"]


@given(st.text("'=-1 a\t\u0301", max_size=5), st.booleans())
def test_every_name_survives_its_cell(name, typed):
    assert name_in(cell_for(name, typed=typed)) == name


@pytest.mark.parametrize("missing", [5, None])
@pytest.mark.parametrize("spell", [int, str, lambda n: int(n) - 7, lambda n: int(n) << 40])
def test_names_are_numbered_in_order_of_first_use(spell, missing):
    drawn = [None if n == missing else spell(n) for n in np.random.default_rng(0).integers(9000, size=30_000)]
    expected = [name for name in dict.fromkeys(drawn) if name is not None]
    names, columns = encode(pl.Series(drawn[:100]), pl.Series(drawn[100:]))
    assert names == expected
    assert [None if at < 0 else names[at] for at in np.concatenate(columns)] == drawn


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.json", "old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.json") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.json", "old")]
    with pytest.raises(InputError, match="there is no folder"):
        write_text(tmp_path / "absent" / "a.json", "new")


def test_a_rewritten_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "a").read_text() == "new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_parquet_page_with_a_negative_count_is_refused(tmp_path):
    model = {"state": "a", "action": "go", "next_state": "a", "probability": 1 / 37, "gain": np.arange(37.0)}
    pl.DataFrame(model).write_parquet(path := tmp_path / "a.parquet", compression="uncompressed")
    assert sd.solve(sd.read(path, discount=0, start="a")).values["gain"] == pytest.approx(18)
    # In Thrift's compact protocol, the header of a page of 37 values, and then of -38.
    path.write_bytes(b",\x15K".join(path.read_bytes().rsplit(b",\x15J", 1)))
    with pytest.raises(sd.InputError, match="it is damaged, at byte"):
        sd.read(path, discount=0)
