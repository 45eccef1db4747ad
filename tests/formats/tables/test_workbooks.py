import zipfile

import pytest
import xlsxwriter

import saddlepoint as sd

HEADER = ["state", "action", "next_state", "probability", "gain"]


@pytest.fixture
def read(tmp_path):
    def read_sheets(*gains, hidden=(), replaced=(b"", b""), value=0):
        with xlsxwriter.Workbook(tmp_path / "draft.xlsx") as book:
            for at, gain in enumerate(gains):
                sheet = book.add_worksheet()
                sheet.write_row(1, 2, HEADER)
                sheet.write_row(2, 2, [77, "go", 77, 1])
                sheet.write(2, 6, gain, None, *[value] * isinstance(gain, str))
                (sheet.hide if at in hidden else sheet.activate)()
        with (
            zipfile.ZipFile(tmp_path / "draft.xlsx") as old,
            zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(*replaced))
        return sd.read(tmp_path / "a.xlsx", discount=0.5)

    return read_sheets


def test_the_visible_sheet_is_read(read):
    assert read(1, 2, hidden=[0]).pairs.rewards.tolist() == [[2]]
    with pytest.raises(sd.InputError, match='"Sheet1" and "Sheet2" both hold'):
        read(1, 2)


@pytest.mark.parametrize("value", [0, ""])
def test_a_formula_that_was_never_calculated_is_refused(read, value):
    with pytest.raises(sd.InputError, match="cell G3: the formula was never calculated"):
        read("=1+1", value=value)


def test_a_calculated_formula_is_its_value(read):
    assert read("=1+1", value=2).pairs.rewards.tolist() == [[2]]
    assert read("=1-1", replaced=(b' fullCalcOnLoad="1"', b"")).pairs.rewards.tolist() == [[0]]
    with pytest.raises(sd.InputError, match='row 3: the cell under "gain" holds "#DIV/0!"'):
        read("=1/0", value="#DIV/0!")


def test_a_name_of_17_digits_is_unchanged(read, tmp_path):
    names = [12345678901234567, 12345678901234569]
    assert read(1, replaced=(b"<v>77<", b"<v>%d<" % names[0])).states == [str(names[0])]
    sd.write(sd.MDP([[[0, 1]], [[1, 0]]], [[1], [2]], discount=0.5, state_names=names), tmp_path / "b.xlsx")
    assert sd.read(tmp_path / "b.xlsx", discount=0.5).states == list(map(str, names))
