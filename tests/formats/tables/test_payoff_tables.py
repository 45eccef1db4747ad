from fractions import Fraction as F

import polars as pl
import pytest
import xlsxwriter

import saddlepoint as sd
from saddlepoint.formats.writing import write

NUMBERED, NAMED = [[0, 1], [0, 1]], [["U", "D"], ["L", "R"]]
ZERO_SUM, BIMATRIX = [[[1, 1], [0.5, -2]], None], [[[4, 1], [0, 3]], [[3, 1], [0, 4]]]


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "game.csv").write_text(text)
        return sd.read(tmp_path / "game.csv")

    return read_text


def contents(game):
    return [None if each is None else each.tolist() for each in game.given], list(map(list, game.actions))


@pytest.mark.parametrize(
    ("text", "payoffs", "names"),
    [
        ("1,1\n0.5,-2\n", ZERO_SUM, NUMBERED),
        ("1;1\n0,5;-2\n", ZERO_SUM, NUMBERED),
        ("A title\n\n,L,R\nU,1,1\n\nD,1/2,-2\n", ZERO_SUM, NAMED),
        ("me \\ you,L,R\nU,100%,1\nD,.5,-2", ZERO_SUM, NAMED),
        ("L,R\n1,1\n0.5,-2\n", ZERO_SUM, [[0, 1], ["L", "R"]]),
        ("U,1,1\nD,0.5,-2\n", ZERO_SUM, [["U", "D"], [0, 1]]),
        (",5,9\n5,1,1\n9,0.5,-2\n", ZERO_SUM, [["5", "9"]] * 2),
        (",0\n0,5\n1,7\n", [[[5], [7]], None], [["0", "1"], ["0"]]),
        ("3\n", [[[3]], None], [[0], [0]]),
        (',L,R\nU,"(4, 3)","(1, 1)"\nD,"(0, 0)","(3, 4)"\n', BIMATRIX, NAMED),
        ('"4,3","1,1"\n"0,0","3,4"\n', BIMATRIX, NUMBERED),
        ("price;1;2\n1;4, 3;1, 1\n2;0, 0;3, 4\n", BIMATRIX, [["1", "2"]] * 2),
        ("action_1,action_2,note,pay 2,pay 1\nU,L,best,3,4\nU,R,,1,1\nD,L,,0,0\nD,R,,4,3\n", BIMATRIX, NAMED),
        ("Action 1,Action 2,me,you\nU,L,4,3\nD,R,3,4\n\nU,R,1,1\nD,L,0,0\n", BIMATRIX, NAMED),
    ],
)
def test_each_layout_is_read(read, text, payoffs, names):
    assert contents(read(text)) == (payoffs, names)


def test_a_workbook_and_a_frame_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "game.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([[None, "L", "R"], ["U", 1, 1], ["D", 0.5, -2]]):
            sheet.write_row(place + 2, 1, row)
    frame = pl.DataFrame({"row": ["U", "D"], "L": [1.0, 0.5], "R": [1, -2]})
    assert contents(sd.read(tmp_path / "game.xlsx")) == contents(sd.read(frame)) == (ZERO_SUM, NAMED)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("payoffs", [ZERO_SUM, BIMATRIX, [[[F(1, 3), 1], [F(-2, 7), 0]], None]])
def test_a_written_table_is_read_back(tmp_path, suffix, payoffs):
    names = [["=1+1", "D"], ["L", "R"]]
    write(sd.MatrixGame(*payoffs, action_names=names), tmp_path / f"game{suffix}")
    assert contents(sd.read(tmp_path / f"game{suffix}")) == (payoffs, names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3\n", "row 2, column 2: .*is empty"),
        ("1\n2,3\n", "row 1, column 2: .*is empty"),
        ("1,2\n3,nan\n", 'row 2, column 2: .*holds "nan"'),
        ("1,2x\n3,4\n", 'row 1, column 2: .*holds "2x"'),
        ("1x,2\n3,4\n", 'unclear what "1x"'),
        ("1,2\n3,1/0\n", 'holds "1/0"'),
        ('1,2\n3,"(4, 5)"\n', "row 2, column 2: expected a number"),
        ('"(1, 2, 3)","(1, 2, 3)"\n"(1, 2, 3)","(1, 2, 3)"\n', "expected a number or a pair"),
        ("4,3;1,1\n0,0;3,4\n", "may be one number or a pair"),
        ('"1,000","2,500"\n"3,000","4,000"\n', "may be one number or a pair"),
        ('"1,250.5","2,300.75"\n"4,100.5","-1,100.25"\n', '"1,250.5" may be one number or a pair'),
        ('"1.250,5","2.300,75"\n"1.100,5","3.100,25"\n', '"1.250,5" may be one number or a pair'),
        (',L,R\nU,"0,25","0,75"\nD,"1,05","2,5"\n', '"1,05" may be one number or a pair'),
        (',L,R\nU,"0,25","-0,5"\nD,"1,5","2,5"\n', '"-0,5" may be one number or a pair'),
        (',L,R\nU,"1,250.5",-2\nD,3,4\n', 'expected a pair like "1,250.5", but the cell holds "-2"'),
        ("row,L,R\n1,5,6\n2,7,8\n", 'unclear what "row"'),
        (",L,L\nU,1,2\n", '"L" is given twice'),
        ("L,R\n", "no payoffs"),
        ("action_1,action_2,pay\n", "no payoffs"),
        ("action_1,action_2,pay\nU,L,1\nU,L,2\n", 'rows 2-3: "U" against "L" is listed twice'),
        ("action_1,action_2,pay\nU,L,1\nD,R,2\n", 'no row for "U" against "R"'),
        ("action_1,action_2,a,b,c\nU,L,1,2,3\n", "two players"),
    ],
)
def test_a_faulty_or_unclear_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(sd.InputError, match=f"game.csv.*{message}"):
        read(text)
