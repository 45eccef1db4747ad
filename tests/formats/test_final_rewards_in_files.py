import pytest

import saddlepoint as sd

SUFFIXES = ["csv", "xlsx", "parquet", "drn", "umb"]
MOVES = [[[0.5, 0.25, 0.25]], [[0, 0.5, 0.5]], [[0, 0, 1]]]
TABLE = "state,action,next_state,probability,gain\nstart,go,sold,1,1\n"


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("options", "start", "gain"),
    [
        ({"discount": 0.5}, 1, (2 + 0.25 * 40) / 0.75),
        ({"discount": 0.5}, {1: 0.5, 2: 0.5}, (16 + 40) / 2),
        ({"discount": 0.5, "horizon": 1}, 0, 1 + 0.5 * (0.25 * 8 + 0.25 * 40)),
    ],
)
def test_final_rewards_survive_a_round_trip(tmp_path, suffix, options, start, gain):
    final = {"gain": [0, 8 * ("horizon" in options), 40], "fee": [0, 0, 1]}
    model = sd.MDP(MOVES, {"gain": [1, 2, 0]}, start=start, terminal=[2], final_rewards=final, **options)
    sd.write(model, tmp_path / f"a.{suffix}")
    again = sd.read(tmp_path / f"a.{suffix}", **options)
    assert again.final.tolist() == model.final.tolist()
    assert sd.solve(again, maximize="gain").values["gain"] == pytest.approx(gain)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_is_read_at_another_discount_but_not_without_its_horizon(tmp_path, suffix):
    options, path = {"discount": 0.5, "start": 1, "terminal": [2]}, tmp_path / f"a.{suffix}"
    sd.write(sd.MDP(MOVES, [1, 2, 0], final_rewards=[0, 0, 40], **options), path)
    assert sd.solve(sd.read(path, discount=1)).values["reward"] == pytest.approx(44)
    assert sd.solve(sd.read(path, discount=1, final_rewards={"reward": {2: 6}})).values["reward"] == 10
    sd.write(sd.MDP(MOVES, [1, 2, 0], final_rewards=[0, 8, 40], horizon=2, **options), path)
    with pytest.raises(sd.InputError, match=r"horizon|never paid"):
        sd.read(path, discount=0.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("sold,(terminal),,,5\nsold,(terminal),,,6\n", "rows 3-4: .* given twice"),
        ("sold,(terminal),start,1,\n", "row 3: nothing follows"),
        ("sold,(terminal),,,\nsold,stay,sold,1,5\n", "row 4: .*`final_rewards`"),
    ],
)
def test_no_cell_of_a_terminal_state_is_dropped(tmp_path, rows, message):
    (tmp_path / "a.csv").write_text(TABLE + rows)
    with pytest.raises(sd.InputError, match=message):
        sd.read(tmp_path / "a.csv", discount=1)
