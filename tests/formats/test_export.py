import runpy
import sqlite3

import numpy as np
import pytest

import saddlepoint as sd
from tests.forms.test_trees import GOAL, shop

AWKWARD = [
    "it's",
    'a "b"',
    "line\nbreak",
    "back\\",
    "nul\0led",
    "'); DROP TABLE t; --",
    '"""',
    "é{0}%s",
    "",
    "\n" * 1500,
]


def exported(policy, folder):
    sd.save(policy, folder / "rule.py")
    sd.save(policy, folder / "rule.sql")
    assert "import saddlepoint" not in (folder / "rule.py").read_text("utf-8")
    expression, database = (folder / "rule.sql").read_text("utf-8"), sqlite3.connect(":memory:")

    def query(**columns):
        row = ", ".join(f'? AS "{name}"' for name in columns)
        return database.execute(f"SELECT {expression} FROM (SELECT {row})", [*columns.values()]).fetchone()[0]

    return runpy.run_path(str(folder / "rule.py"))["action"], query


@pytest.mark.parametrize("form", [None, sd.Tree(10)])
def test_any_label_stays_text(form, tmp_path):
    size = len(AWKWARD)
    names = {"state_names": AWKWARD, "action_names": AWKWARD[::-1]}
    model = sd.MDP(np.full((size, size, size), 1 / size), np.eye(size), discount=0.5, start="it's", **names)
    action, query = exported(sd.solve(model, form=form).policy, tmp_path)
    for state, best in zip(AWKWARD, AWKWARD[::-1], strict=True):
        assert action(state) == query(state=state) == best


@pytest.mark.parametrize("form", ["deterministic", sd.Tree(2), sd.Tree(1, formulas=False)])
@pytest.mark.parametrize("options", [{"discount": 0.9}, {"horizon": 4}])
def test_they_agree_with_the_policy_in_every_state(form, options, tmp_path):
    model = shop(**options)
    policy = sd.solve(model, **GOAL, form=form).closest
    action, query = exported(policy, tmp_path)
    for stock in model.states:
        for step in range(model.horizon or 1):
            assert action(stock, step) == query(state=stock, step=step) == policy(stock, step=step)


def test_a_formula_on_named_parts(tmp_path):
    def step(state, order, demand):
        left = np.maximum(state.stock - demand, 0)
        paid = {"cost": left, "lost": np.maximum(demand - state.stock, 0)}
        return {"stock": np.minimum(left + state.due, 8), "due": order}, paid

    parts, noise = {"stock": range(9), "due": range(5)}, {1: 0.3, 2: 0.4, 3: 0.3}
    model = sd.MDP.from_dynamics(step, state=parts, actions=range(5), noise=noise, start=(0, 0), discount=0.9)
    policy = sd.solve(model, minimize="cost", at_most={"lost": 4.5}, form=sd.Tree(1)).policy
    assert "nearest to" in str(policy)
    action, query = exported(policy, tmp_path)
    for state in model.states:
        assert action(state) == action(state._asdict()) == query(**state._asdict()) == policy(state)


def test_a_lottery_keeps_its_chances(tmp_path):
    model = sd.MDP(np.ones((1, 2, 1)), {"a": [[1.0, 0]], "b": [[0.0, 1]]}, average=True, start=0)
    action, query = exported(sd.solve(model, maximize="a", at_least={"b": 0.3}).policy, tmp_path)
    assert [query(state=0, draw=draw) for draw in (0.69, 0.71)] == [0, 1]
    rng = np.random.default_rng(0)
    assert np.mean([action(0, rng=rng) for _ in range(2000)]) == pytest.approx(0.3, abs=0.04)


def test_only_a_policy_is_exported_and_code_is_never_opened(tmp_path):
    result = sd.solve(shop(discount=0.9), **GOAL)
    with pytest.raises(sd.InputError, match=r"Give result\.policy"):
        sd.save(result, tmp_path / "rule.py")
    sd.save(result.policy, tmp_path / "rule.py")
    with pytest.raises(sd.InputError, match="never run"):
        sd.load(tmp_path / "rule.py")


@pytest.mark.parametrize("form", [None, sd.Tree(1, formulas=False)])
@pytest.mark.parametrize("options", [{"discount": 0.5}, {"horizon": 3}])
def test_a_named_state_given_by_its_parts_takes_no_barred_action(form, options, tmp_path):
    names = ["stock 0, wear 1", "stock 1, wear 1", "stock 2, wear 0"]

    def step(state, order):
        yield 1, names[(names.index(state) + 1) % 3], order

    model = sd.MDP.from_function(
        step, actions=lambda state: range(2 if state == names[2] else 3), start=names[0], **options
    )
    policy = sd.solve(model, form=form).policy
    action, query = exported(policy, tmp_path)
    for stock, wear, best in [(0, 1, 2), (1, 1, 2), (2, 0, 1)]:
        parts = {"stock": stock, "wear": wear}
        assert action(parts, 0) == query(**parts, step=0) == policy(names[stock], step=0) == best
        assert form is None or policy(parts, step=0) == best


def test_a_lottery_in_a_state_of_one_part(tmp_path):
    def step(state, order):
        return {"stock": state.stock}, {"gain": 1.0 * order, "cost": 1.0 * order}

    model = sd.MDP.from_dynamics(step, state={"stock": range(2)}, actions=range(2), start=(0,), discount=0.5)
    action, _ = exported(sd.solve(model, maximize="gain", at_most={"cost": 1}).policy, tmp_path)
    rng = np.random.default_rng(0)
    assert {action({"stock": 0}, rng=rng) for _ in range(40)} == {0, 1}
