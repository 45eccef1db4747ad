import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.policies.memory import Event, Memory
from saddlepoint.sources.risk import product


@pytest.mark.parametrize(
    "criterion", [{"discount": 1}, {"discount": 1, "terminal": [3]}, {"discount": 0.9}, {"average": True}]
)
def test_the_table_of_flags_gives_the_product_that_hashing_does(criterion, monkeypatch):
    rng = np.random.default_rng(0)
    moves = rng.random((9, 2, 9)) * (rng.random((9, 2, 9)) < 0.2) + np.eye(9)[rng.integers(9, size=(9, 2))]
    start = np.append(rng.dirichlet(np.ones(4)), np.zeros(5))
    model = sd.MDP(moves / moves.sum(axis=2, keepdims=True), rng.random((9, 2)), start=start, **criterion)
    marks = rng.choice(3, (3, 9), p=[0.6, 0.25, 0.15]).astype(np.int32)
    memory = Memory(tuple(map(Event, "abc", marks)), (), 0, model.discount)
    assert product.only_flags(model, memory)
    own = product.unfold(model, memory)
    with pytest.raises(product.MemoryTooLarge):
        product.unfold(model, memory, most=20)
    monkeypatch.setattr(product, "only_flags", lambda *_: False)
    hashed = product.unfold(model, memory)
    np.testing.assert_equal((own.rows, own.source), (hashed.rows, hashed.source))
    for name in ("first_pair", "action", "first_outcome", "successor", "probability", "rewards"):
        np.testing.assert_array_equal(getattr(own.model.pairs, name), getattr(hashed.model.pairs, name))


def test_a_chance_is_solved_without_the_values_of_every_state_of_its_product(monkeypatch):
    def tables(*_):
        return (lambda: pytest.fail("A table was worked out."),) * 2

    monkeypatch.setattr("saddlepoint.sources.known.source.objective_tables", tables)
    moves = np.array([[[0, 0.3, 0.7]], [[0, 0, 1]], [[0, 0, 1]]])
    model = sd.MDP(moves, np.zeros((3, 1)), start="a", discount=1, state_names=["a", "b", "c"])
    assert sd.solve(model, maximize="P(reach b)").values["P(reach b)"] == pytest.approx(0.3)
