"""Every column of a table is used or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import saddlepoint as sd

GAME = {"action_1": ["U", "U", "D", "D"], "action_2": ["L", "R", "L", "R"], "payoff": [3, -1, -2, 4]}
MODEL = {"state": ["a"] * 4, "action": list("wxyz"), "next_state": ["a"] * 4, "probability": [1] * 4}
MODEL["gain"] = [1, 2, 3, 4]


@pytest.fixture(params=["csv", "xlsx", "frame"])
def table(request, tmp_path):
    from saddlepoint.formats.tables.writing import write_table

    def made(columns):
        frame, path = pl.DataFrame(columns), tmp_path / f"a.{request.param}"
        if request.param == "frame":
            return frame
        (frame.write_csv if request.param == "csv" else lambda to: write_table(frame, to))(path)
        return path

    return made


@pytest.fixture
def text(tmp_path):
    def saved(content):
        (tmp_path / "a.csv").write_text(content)
        return tmp_path / "a.csv"

    return saved


@pytest.mark.parametrize(
    "extra",
    [
        {"ID": [1, 2, 3, 4]},
        {"Unnamed: 0": [0, 1, 2, 3]},
        {"Unnamed: 0": [7, 2, 40, 3]},
        {"index": [0, 1, 0, 1]},
        {"row id": ["1a", "1b", "2a", "2b"]},
        {"notes": [None] * 4},
        {"notes": [None, "2nd shift", None, None]},
    ],
)
def test_a_saved_index_and_notes_are_no_rewards(table, extra):
    game = sd.read(table(extra | GAME))
    assert game.zero_sum and game.A.tolist() == [[3, -1], [-2, 4]]
    assert sd.read(table(extra | MODEL), discount=0.5).objectives == ("gain",)


@pytest.mark.parametrize(
    "extra", [{"ID": [101, 102, 205, 206]}, {"Unnamed: 0": [0.5, 1, 2, 3]}, {"plant_id": [7, 7, 7, 7]}]
)
def test_other_identifiers_are_refused(table, extra):
    for columns, options in ((GAME, {}), (MODEL, {"discount": 0.5})):
        with pytest.raises(sd.InputError, match=f'"{next(iter(extra))}" holds numbers that do not count'):
            sd.read(table(extra | columns), **options)


@pytest.mark.parametrize("extra", [{"you": [None] * 4}, {"payoff 2": ["high", "low", "low", "high"]}])
def test_missing_payoffs_do_not_make_a_game_zero_sum(table, extra):
    with pytest.raises(sd.InputError, match="holds no numbers"):
        sd.read(table(GAME | extra))


def test_numbers_without_a_header_are_refused_but_a_pandas_index_is_not(text):
    assert sd.read(text(pd.DataFrame(MODEL).to_csv()), discount=0.5).objectives == ("gain",)
    with pytest.raises(sd.InputError, match='"Unnamed: 4" holds numbers'):
        sd.read(text("state,action,next_state,probability,,gain\na,x,a,1,5,1\n"), discount=0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",L,R,Total\nU,1,2,3\nD,3,4,7\nTotal,4,6,10\n", 'row "Total" seems to sum up'),
        (",L,R,row min\nU,1,2,1\nD,4,3,3\n", 'column "row min" seems to sum up'),
        (",L,R\nU,1,2\nD,3,4\nAll,4,6\n", 'row "All" seems to sum up'),
        ("0,1\n3,-1\n-2,4\n", "first row counts from 0"),
        ("0,3,-1\n1,-2,4\n2,5,5\n", "first column counts from 0"),
        ("ID,L,R\n101,3,-1\n205,-2,4\n", 'unclear what "ID"'),
    ],
)
def test_a_grids_totals_and_numbering_are_no_actions(text, content, message):
    with pytest.raises(sd.InputError, match=message):
        sd.read(text(content))


def test_grids_that_only_look_so_are_read(text):
    assert sd.read(text("0,1\n1,0\n")).A.tolist() == [[0, 1], [1, 0]]
    assert sd.read(text(",L,R\nnone,1,2\nhalf,3,4\nall,9,0\n")).shape == (3, 2)


def test_a_frames_index_names_the_rows_of_its_grid(text):
    frame = pd.DataFrame([[3, -1], [-2, 4]], index=["U", "D"], columns=["L", "R"])
    assert sd.read(frame).actions == (["U", "D"], ["L", "R"])
    path = text(frame.reset_index(drop=True).to_csv())
    for source in (path, pd.read_csv(path), pl.read_csv(path)):
        assert sd.read(source).A.tolist() == [[3, -1], [-2, 4]]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"scenario": ["dry", "dry", "wet", "wet"]}, 'missing from scenario "dry"'),
        ({"available": [1, 1, 0, 1]}, "Leave out the actions"),
        ({"is_start": ["yes"] * 4}, "give it as `start`"),
        ({"discount": [0.9] * 4}, "Give `discount`"),
        ({"action_2": [0, 1, 0, 1]}, "one too many"),
        ({"done": ["no", "no", "no", "yes"]}, '"done" is true, but the next state is not terminal'),
    ],
)
def test_a_column_that_would_change_the_model_is_refused(table, extra, message):
    with pytest.raises(sd.InputError, match=message):
        sd.read(table(MODEL | extra), discount=0.5)


def test_an_end_flag_may_agree_with_the_terminal_states(text):
    path = text("state,action,next_state,probability,gain,done\n0,go,0,.5,1,0\n0,go,1,.5,1,1\n1,go,1,1,0,1\n")
    model = sd.read(path, discount=1, start=0, terminal=1)
    assert sd.solve(model, maximize="gain").values["gain"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("state,action,next_state,n,cost\na,x,a,3,1\n", 'call it "count"'),
        ("state,action,next_state,lower,upper,cost\na,x,a,0,1,1\n", "For bounds on probabilities"),
        ("state,action,next_state,probability,cost,case\na,x,a,1,1,dry\na,x,a,1,2,wet\n", '"scenario"'),
        ("state,action,next_state,cost,done\na,x,a,1,0\n", "looks like a log"),
    ],
)
def test_a_table_of_another_kind_is_told_so(text, content, message):
    with pytest.raises(sd.InputError, match=message):
        sd.read(text(content), discount=0.5)


def test_craams_table_is_read_and_its_states_without_rows_are_terminal(text):
    path = text("idstatefrom,idaction,idstateto,probability,reward\n0,0,0,0.5,1\n0,0,1,0.5,1\n0,1,1,1,1.5\n")
    assert sd.solve(sd.read(path, discount=1, start=0)).values == pytest.approx({"reward": 2})


@pytest.mark.parametrize("name", ["id", "scenario", "done", "available"])
def test_an_objective_that_would_not_be_read_back_is_not_written(tmp_path, name):
    with pytest.raises(sd.InputError, match=r"(?i)rename it"):
        sd.write(sd.MDP([[[1]]], {name: [[1]]}, discount=0.5), tmp_path / "a.csv")


@pytest.mark.parametrize(("name", "meant"), [("prob", "probability"), ("t", "step")])
def test_a_policys_misnamed_column_is_refused(text, name, meant):
    with pytest.raises(sd.InputError, match=f'Rename it "{meant}"'):
        sd.load(text(f"state,action,{name}\na,x,0\n"))


def test_pandas_columns_of_any_type_are_read():
    when = np.arange(4).astype("datetime64[s]")
    frame = pd.DataFrame(MODEL).assign(at=when, remark=np.nan, cost=pd.arrays.SparseArray([0.0, 1, 0, 0]))
    assert sd.read(frame, discount=0.5).pairs.rewards.tolist() == [[1, 2, 3, 4], [0, 1, 0, 0]]


@pytest.mark.parametrize("cell", ["(2.5)", "2.5-", "\uff0d\uff12\uff0e\uff15"])
def test_an_accountants_or_a_full_width_number_is_read(table, cell):
    model = sd.read(table(MODEL | {"gain": [cell, "1", "2", "3"]}), discount=0.5)
    assert model.pairs.rewards[0, 0] == -2.5


def test_a_year_beside_the_payoff_is_no_player(tmp_path):
    (path := tmp_path / "game.csv").write_text("year,action_1,action_2,payoff\n2024,U,L,1\n2024,U,R,2\n")
    with pytest.raises(sd.InputError, match='"year" is the same in every row'):
        sd.read(path)
