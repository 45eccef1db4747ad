from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import saddlepoint as sd
from saddlepoint.formats.tables.reading import open_table


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (pd.Series(["a", None]), ["a", None]),
        (pd.Series([np.nan, "a"], dtype=object), [None, "a"]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([1, 2.5], dtype=object), [1, 2.5]),
        (pd.Series([1, "end", None]), ["1", "end", None]),
        (pd.Series(["a", 1]), ["a", "1"]),
        (pd.Series([(0, 1), (1, 1)]), ["(0, 1)", "(1, 1)"]),
        (pd.Series([True, None]), [True, None]),
        (pd.Series(["a", "b"], dtype="category"), ["a", "b"]),
        (pd.Series([2, 1], dtype="category"), [2, 1]),
        (pd.cut(pd.Series([1, 3]), [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.Series(pd.period_range("2024-01", periods=1, freq="M")), ["2024-01"]),
        (pd.Series(["2024-01-02"], dtype="datetime64[s]"), [datetime(2024, 1, 2)]),
    ],
)
def test_a_column_keeps_its_cells(column, cells):
    assert open_table(pd.DataFrame({0: column})).rows.collect()["0"].to_list() == cells


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"state": ["a"], "action": ["x"]}).set_index("state")
    assert open_table(frame).columns == ("state", "action")


def test_a_column_that_polars_cannot_hold_is_refused():
    with pytest.raises(sd.InputError, match="Cannot read the frame"):
        open_table(pd.DataFrame({"pay": [1j]}))
