from collections import namedtuple

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd

Bin = namedtuple("Bin", "stock period")


def shop():
    def step(state, order, demand):
        stock = np.clip(state.stock + order - demand, 0, 11)
        paid = {"stock": stock, "cost": order + 9 * (stock == 0)}
        return (stock, np.where(state.period == "day", "night", "day")), paid

    parts = {"stock": range(12), "period": ["night", "day"]}
    noise = {0: 0.5, 2: 0.5}
    return sd.MDP.from_dynamics(
        step, state=parts, actions=range(3), noise=noise, start=(0, "day"), discount=0.9
    )


def least_cost(model):
    return sd.solve(model, minimize="cost").values["cost"]


def test_a_policy_has_a_column_for_each_part_in_natural_order(tmp_path):
    def step(state, action):
        yield 1.0, Bin((state.stock + 7) % 12, "day"), action

    result = sd.solve(sd.MDP.from_function(step, start=Bin(0, "day"), actions=[0, 1], discount=0.5))
    sd.save(result, tmp_path / "result.json")
    for policy in (result.policy, sd.load(tmp_path / "result.json").policy):
        assert policy.to_frame().columns == ["state", "stock", "period", "action", "probability"]
        assert policy.to_frame()["stock"].to_list() == list(range(12))


def test_a_grid_is_saved_with_its_names(tmp_path):
    result = sd.solve(shop(), minimize="cost")
    sd.save(result, tmp_path / "result.json")
    assert sd.load(tmp_path / "result.json").policy.to_frame().equals(result.policy.to_frame())


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_models_and_policies_come_back_from_tables(tmp_path, suffix):
    model = shop()
    result = sd.solve(model, minimize="cost")
    sd.write(model, tmp_path / f"model{suffix}")
    sd.save(result.policy, tmp_path / f"policy{suffix}")
    again = sd.read(tmp_path / f"model{suffix}", discount=0.9)
    assert again.objectives == model.objectives
    assert sorted(again.states) == sorted(model.states)
    assert again.states[0]._fields == ("stock", "period")
    assert sd.evaluate(again, tmp_path / f"policy{suffix}") == pytest.approx(result.values)


def test_the_parts_alone_name_a_state(tmp_path):
    model = shop()
    sd.write(model, tmp_path / "model.csv")
    frame = pl.read_csv(tmp_path / "model.csv").drop_nulls()
    frame.drop("state", "next_state").write_csv(tmp_path / "parts.csv")
    again = sd.read(tmp_path / "parts.csv", discount=0.9, start=(0, "day"))
    assert least_cost(again) == pytest.approx(least_cost(model))
    policy = sd.solve(model, minimize="cost").policy.to_frame().drop("state")
    assert sd.evaluate(model, policy)["cost"] == pytest.approx(least_cost(model))


def test_a_part_that_contradicts_its_state_is_refused():
    model = shop()
    policy = sd.solve(model, minimize="cost").policy.to_frame().with_columns(pl.col("stock") + 1)
    with pytest.raises(sd.InputError, match=r'"stock" is 1, but "state" is State'):
        sd.evaluate(model, policy)


def test_arrays_and_tables_may_change_with_the_step():
    rng = np.random.default_rng(0)
    moves, paid, last = rng.dirichlet(np.ones(3), (4, 3, 2)), rng.random((4, 3, 2)), rng.random(3)
    values = steady = last
    for step in reversed(range(4)):
        values = (paid[step] + 0.9 * moves[step] @ values).max(axis=1)
        steady = (paid[step] + 0.9 * moves[0] @ steady).max(axis=1)
    options = {"horizon": 4, "discount": 0.9, "start": 1, "final_rewards": last}
    step, state, action, successor = np.indices(moves.shape).reshape(4, -1)
    columns = {"step": step, "state": state, "action": action, "next_state": successor}
    frame = pl.DataFrame({**columns, "probability": moves.ravel(), "reward": paid[step, state, action]})
    for model, best in (
        (sd.MDP(moves, paid, **options), values),
        (sd.MDP(moves[0], paid, **options), steady),
        (sd.read(frame, **options), values),
    ):
        result = sd.solve(model)
        assert result.values["reward"] == pytest.approx(best[1])
        assert sd.verify(model, result)
    with pytest.raises(sd.InputError, match="given for 4 steps, but the horizon is 5"):
        sd.MDP(moves, paid, horizon=5)
    moves[2, 1, 0] *= 0.5
    with pytest.raises(sd.InputError, match=r"At step 2: The probabilities of state 1, action 0 sum to 0\.5"):
        sd.MDP(moves, paid, horizon=4)


def test_the_available_actions_alone_may_change_with_the_step():
    available = np.array([[[True, True]], [[True, False]], [[False, True]]])
    model = sd.MDP(np.ones((1, 2, 1)), [[1.0, 10.0]], available=available, horizon=3, start=0)
    assert sd.solve(model).values["reward"] == pytest.approx(21)


def test_parts_are_matched_by_name_and_not_by_position():
    def step(state, action):
        return state, action * (state.a - state.b)

    parts = {"a": range(2), "b": range(2)}
    model = sd.MDP.from_dynamics(
        step, state=parts, actions=[0, 1], start={(1, 0): 0.5, (0, 1): 0.5}, horizon=1
    )
    whole = sd.MDP.from_dynamics(step, state=parts, actions=[0, 1], horizon=1)
    policy = pl.DataFrame({"B": [0, 1], "A": [1, 0], "action": [1, 0]})
    assert sd.evaluate(model, policy)["reward"] == 0.5
    assert whole.states.index(namedtuple("Other", "b a")(0, 1)) == whole.states.index({"a": 1, "b": 0}) == 2


def test_a_model_that_changes_with_the_step_has_columns_for_its_parts(tmp_path):
    def step(state, order, t):
        return {"stock": np.clip(state.stock + order - t % 2, 0, 11)}, {"cost": (order - t % 3) ** 2}

    model = sd.MDP.from_dynamics(step, state={"stock": range(12)}, actions=range(2), start=5, horizon=12)
    sd.write(model, tmp_path / "model.csv")
    frame = pl.read_csv(tmp_path / "model.csv", infer_schema_length=None).drop_nulls("stock")
    assert frame["state"].unique(maintain_order=True).to_list() == list(map(str, model.states))
    assert frame.row(0, named=True).items() >= {"stock": 5, "next_stock": 5}.items()
    again = sd.read(tmp_path / "model.csv", horizon=12)
    assert (again.objectives, list(again.states)) == (("cost",), list(model.states))
    assert least_cost(again) == pytest.approx(4)
    assert "stock" in sd.solve(again, minimize="cost").policy.to_frame().columns
    with pytest.raises(sd.InputError, match='"stock" is 6, but'):
        sd.read(
            pl.read_csv(tmp_path / "model.csv", infer_schema_length=None).with_columns(pl.col("stock") + 1),
            horizon=12,
        )


def test_parts_alone_make_a_model_of_rates_or_counts(tmp_path):
    (path := tmp_path / "model.csv").write_text(
        "jobs,action,next_jobs,rate,cost\n0,wait,1,1,5\n1,serve,0,8,0\n1,serve,,,6"
    )
    assert least_cost(sd.read(path, average=True, start=(0,))) == pytest.approx((5 + 6 / 8) / (1 + 1 / 8))
    path.write_text("jobs,action,next_jobs,count,cost\n0,wait,1,3,1\n1,serve,0,8,0")
    assert [each.jobs for each in sd.read(path, discount=0.5, start=(0,)).states] == [0, 1]
