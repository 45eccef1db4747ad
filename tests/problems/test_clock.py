import json

import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


def selling(held=True, sold=False):
    """The best is to sell at step 1, for 5."""

    def step(state, action, t):
        sells = state == held and action == "sell"
        yield 1.0, sold if sells else state, [1, 5, 3][t] * sells

    return sd.MDP.from_function(step, start=held, actions=["keep", "sell"], horizon=3)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "drn", "umb"])
def test_a_written_model_that_depends_on_time_verifies_its_result(tmp_path, suffix):
    model, path, saved = selling(), tmp_path / f"model.{suffix}", tmp_path / "result.json"
    sd.write(model, path)
    sd.save(result := sd.solve(model), saved)
    again = sd.read(path, horizon=3)
    assert sd.verify(again, result)
    assert sd.verify(model, sd.solve(again))
    assert sd.solve(again).policy(True, step=1) == "sell"
    assert main(["verify", str(path), str(saved)]) == 0


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("names", [(True, False), ("it's held", "sold, (1)"), (1, 0), ((0, 1), (0, "a"))])
def test_its_policy_is_a_table_by_step_that_runs(tmp_path, capsys, names, suffix):
    model, path, table = selling(*names), tmp_path / "model.csv", tmp_path / f"policy.{suffix}"
    sd.write(model, path)
    for solved in (model, sd.read(path, horizon=3)):
        policy = sd.solve(solved).policy
        assert policy.to_frame().columns == ["step", "state", "action", "probability"]
        sd.save(policy, table)
        act = sd.load(table).episode(0)
        assert [act(names[0]), act(names[0])] == ["keep", "sell"]
        for source in (model, sd.read(path, horizon=3), sd.read(path, discount=1)):
            assert sd.evaluate(source, table)["reward"] == pytest.approx(5)
    assert main(["evaluate", str(path), str(table), "--horizon", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["values"] == pytest.approx({"reward": 5})


def test_a_shorter_horizon_cuts_a_written_model_off(tmp_path):
    sd.write(selling(), tmp_path / "model.csv")
    assert sd.solve(sd.read(tmp_path / "model.csv", horizon=1)).values["reward"] == pytest.approx(1)


def test_pairs_of_numbers_that_are_no_clock_keep_their_horizon():
    rows = {"state": ["(0, 0)", "(1, 0)"], "action": "go", "next_state": ["(1, 0)", "(0, 0)"]}
    model = sd.read(pl.DataFrame(rows | {"probability": 1.0, "pay": 1.0}), horizon=5, start="(0, 0)")
    assert sd.solve(model).values["pay"] == pytest.approx(5)


def test_a_target_on_a_terminal_state_survives_writing(tmp_path):
    def step(state, action, t):
        risk = 0.5 * (action == "rush")
        yield from [(risk, "fail", t + 1), (1 - risk, "ok", (t + 1) * (action == "rush"))]

    model = sd.MDP.from_function(step, start="ok", actions=["wait", "rush"], terminal="fail", horizon=2)
    result = sd.solve(model, maximize="reward", at_most={"fail": 0.25})
    assert result.values["reward"] == pytest.approx(1)  # It rushes at the last step, half of the time.
    sd.write(model, tmp_path / "model.csv")
    assert sd.verify(sd.read(tmp_path / "model.csv", horizon=2), result)


def test_a_table_by_step_needs_only_the_states_that_can_occur():
    transitions = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    plain = sd.MDP(transitions, [[0, 2], [1, 1]], start=0, horizon=3)
    table = pl.DataFrame({"step": [0, 1, 2], "state": [0, 0, 1], "action": [0, 1, 0]})
    assert sd.evaluate(plain, table)["reward"] == pytest.approx(3)
    with pytest.raises(sd.InputError, match="comes to state 1 at step 1, but has no action"):
        sd.evaluate(plain, table.with_columns(action=1))


def test_a_full_table_by_step_runs_on_a_model_that_depends_on_time():
    rows = [(t, held, "sell" if t == 2 else "keep") for t in range(3) for held in ("True", "False")]
    table = pl.DataFrame(rows, ["step", "state", "action"], orient="row")
    assert sd.evaluate(selling(), table)["reward"] == pytest.approx(3)
    with pytest.raises(sd.InputError, match="does not fit the model"):
        sd.evaluate(selling(), table.with_columns(pl.col("state").replace("False", "Flase")))
    with pytest.raises(sd.InputError, match="past the model's horizon"):
        sd.evaluate(selling(), pl.concat([table, table.tail(2).with_columns(step=pl.lit(3, pl.Int64))]))
