"""Models and games in tables, and the round trip through every format."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import saddlepoint as sd

HEADER = "state,action,next_state,probability,profit\n"
PLANT = "ok,run,ok,3/4,10\nok,run,worn,25%,2\nworn,fix,ok,1,-3\n"


@pytest.fixture
def read(tmp_path):
    def read(rows, header=HEADER, **options):
        (tmp_path / "plant.csv").write_text(header + rows)
        return sd.read(tmp_path / "plant.csv", **{"discount": 0.5} | options)

    return read


def by_name(problem):
    """Each pair's successors and expected rewards, free of any order."""
    pairs, states = problem.pairs, list(map(str, problem.states))
    actions = problem.actions
    if isinstance(problem, sd.MarkovGame):
        actions = [(str(first), str(second)) for first in actions[0] for second in actions[1]]
    rows = {
        (states[state], str(actions[action])): (
            {states[each]: round(row[each], 12) for each in np.flatnonzero(row)},
            rewards.round(12).tolist(),
        )
        for state, action, row, rewards in zip(
            pairs.state, pairs.action, pairs.transitions.toarray(), pairs.rewards.T, strict=True
        )
        if not pairs.terminal[state]
    }
    start = problem.start is not None and dict(zip(states, problem.start.round(12), strict=True))
    return rows, start, {states[each] for each in np.flatnonzero(problem.terminal)}


def test_a_table_gives_successors_and_expected_rewards(read):
    rows = {("ok", "run"): ({"ok": 0.75, "worn": 0.25}, [8]), ("worn", "fix"): ({"ok": 1}, [-3])}
    assert by_name(read(PLANT)) == (rows, False, set())
    assert by_name(read("".join(reversed(PLANT.splitlines(True))))) == (rows, False, set())


def test_start_rows_without_an_action_take_no_time(read):
    rows = "start,,ok,0.2,\nstart,,worn,0.8,0\n" + PLANT + "worn,scrap,start,1,5\n"
    model = read(rows)
    assert list(model.states) == ["ok", "worn"]
    assert model.start.tolist() == read(rows, start="start").start.tolist() == [0.2, 0.8]
    assert by_name(model)[0]["worn", "scrap"] == ({"ok": 0.2, "worn": 0.8}, [5])
    assert read(rows, start="ok").start.tolist() == [1, 0]


def test_start_and_end_are_known_by_name(read):
    model = read("a,go,end,1,1\nstart,go,a,1,1\n")
    assert by_name(model)[1:] == ({"a": 0, "start": 1, "end": 0}, {"end"})
    assert not read("end,go,end,1,1\n").terminal.any()


def test_other_terminal_states_are_named_in_the_call_or_the_table(read):
    assert by_name(read("a,go,b,1,1\n", terminal="b")) == by_name(read("a,go,b,1,1\nb,(terminal),,,\n"))
    assert list(read("b,(terminal),,,\na,go,b,1,1\n").actions) == ["go"]


def test_numbered_states_come_in_numeric_order(read):
    assert list(read("10,1,2,1,0\n2,0,10,1,0\n").states) == ["2", "10"]
    frame = pl.read_csv(io.StringIO(HEADER + "10,1,2,1,0\n2,0,10,1,0\n"))
    assert list(sd.read(frame, discount=0.5).states) == [2, 10]


def test_a_column_of_remarks_is_no_objective_but_one_of_prices_is_an_error(read):
    header = HEADER.replace("\n", ",note\n")
    assert read("a,go,a,1,1,checked in May\n", header).objectives == ("profit",)
    with pytest.raises(sd.InputError, match=r'row 2: the cell under "fee" holds "\$5"'):
        read("a,go,a,1,1,$5\n", header.replace("note", "fee"))


def test_a_column_of_true_and_false_pays_one_and_zero(read):
    header = "state,action,next_state,probability,late\n"
    assert read("a,x,a,1,TRUE\na,y,a,1,False\n", header).pairs.rewards.tolist() == [[1, 0]]


def test_a_pandas_frame_reads_like_its_file(read):
    rows = "start,,a,1,\na,0,a,0.5,1\na,0,end,0.5,2\n"
    frame = pd.read_csv(io.StringIO(HEADER + rows))
    assert by_name(sd.read(frame, discount=0.5)) == by_name(read(rows))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (PLANT.replace("3/4", "0.65"), 'rows 2-3: the probabilities of state "ok", action "run" sum to 0.9,'),
        ("a,x,a,0.333,0\n" * 3, "rows 2-4: .* looks like rounding"),
        (PLANT + PLANT, "rows 2, 3, 5, 6: .* sum to 2"),
        ("a,x,a,1.5,0\n\na,x,a,-0.5,0\n", "row 4: .* negative"),
        (
            PLANT.replace("run,worn", "run,wron"),
            'row 3: there is no row for state "wron". Did you mean "worn"',
        ),
        ("start,,okk,1,\n" + PLANT, 'row 2: there is no row for state "okk"'),
        (PLANT.replace("-3", ""), 'row 4: the cell under "profit" is empty'),
        (PLANT.replace("fix", " "), 'row 4: the cell under "action" is empty'),
        (PLANT + ",fix,ok,1,0\n", 'row 5: the cell under "state" is empty'),
        ("start,,ok,0.5,\n" + PLANT, "row 2: the start probabilities sum to 0.5"),
        ("start,,ok,1,4\n" + PLANT, "row 2: .* cannot pay a reward"),
        ("start,,ok,1,\nstart,go,ok,1,0\n" + PLANT, "row 2: the action is empty, though other rows"),
        ("", "has no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_rows(read, rows, message):
    with pytest.raises(sd.InputError, match=f"plant.csv,? {message}"):
        read(rows)


def test_a_log_is_sent_to_its_own_reader(read):
    with pytest.raises(sd.InputError, match="read_log"):
        read("1,a,go,a,false,3\n", "episode,state,action,next_state,terminated,profit\n")


def test_two_action_columns_make_a_game(read):
    header = "State,Action 1,Action 2,Next State,Probability,reward\n"
    game = read("a,h,h,a,1,1\na,h,t,a,1,-1\na,t,h,end,1,-2\na,t,t,a,1,3\n", header)
    assert game.zero_sum
    assert by_name(game)[0]["a", "('t', 'h')"] == ({"end": 1}, [-2, 2])
    swapped = read("a,h,h,a,1,20,10\n", header.replace("reward", "reward_2,reward_1"))
    assert swapped.pairs.rewards.tolist() == [[10], [20]]
    brief = read("a,h,h,a,1,1\n", header, horizon=3, discount=1, start="a")
    assert sd.equilibrium(brief).values == pytest.approx((3, -3))


def awkward_model(start):
    rng, live = np.random.default_rng(0), np.array([1, 1, 1, 0, 0, 1])
    return sd.MDP(
        rng.dirichlet(np.ones(6), (6, 3)),
        {
            "late orders": rng.normal(size=(6, 3, 6)) * live[:, None, None],
            "late_orders": rng.random((6, 3)) * live[:, None],
            "=cost": np.ones((6, 3)),
        },
        available=np.arange(3) >= np.arange(6)[:, None] % 3,
        state_names=["007", (1, 2), "=A1", "it failed", "end", " é "],
        action_names=["go on", "1.0", "[x]"],
        start=start,
        terminal=["it failed", "end"],
        discount=0.9,
    )


@pytest.mark.parametrize("start", [None, "=A1", {"007": 0.25, (1, 2): 0.75}])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "drn", "umb"])
def test_a_written_model_reads_back_the_same(tmp_path, suffix, start):
    model = awkward_model(start)
    sd.write(model, tmp_path / f"a.{suffix}")
    back = sd.read(tmp_path / f"a.{suffix}", discount=0.9)
    assert by_name(back) == by_name(model)
    assert back.objectives == model.objectives


@pytest.mark.parametrize("name", ["van-der-wal", "nosde", "grid-game-2"])
def test_a_written_markov_game_reads_back_the_same(tmp_path, name):
    game = sd.example(name)
    sd.write(game, tmp_path / "a.csv")
    assert by_name(sd.read(tmp_path / "a.csv", discount=game.discount)) == by_name(game)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "nfg"])
def test_a_written_matrix_game_reads_back_the_same(tmp_path, suffix):
    sd.write(sd.MatrixGame([[1, 2, 3], [4, 5, 6]], [[0, 0, 1], [2, 0, 0]]), tmp_path / f"a.{suffix}")
    game = sd.read(tmp_path / f"a.{suffix}")
    assert (game.A.tolist(), game.B.tolist()) == ([[1, 2, 3], [4, 5, 6]], [[0, 0, 1], [2, 0, 0]])


def test_numbered_actions_stay_numbers_in_parquet_beside_a_terminal_state(tmp_path):
    model = sd.MDP(np.full((2, 2, 2), 0.5), [[0, 1], [0, 0]], discount=0.5, terminal=[1])
    sd.write(model, tmp_path / "model.parquet")
    assert sd.solve(sd.read(tmp_path / "model.parquet", discount=0.5)).policy(0) == 1


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(sd.InputError, match=r"must end in \.csv"):
        sd.write(sd.example("nosde"), tmp_path / "a.drn")
    with pytest.raises(sd.InputError, match='objective named "State"'):
        sd.write(sd.MDP([[[1]]], {"State": [[1]]}, discount=0.5), tmp_path / "a.csv")
    with pytest.raises(sd.InputError, match="Rename that state"):
        sd.write(sd.example("coin-flip", start="A"), tmp_path / "a.csv")
    assert not any(tmp_path.iterdir())
