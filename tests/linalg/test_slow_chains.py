import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import saddlepoint as sd
from benchmarks import families
from saddlepoint.linalg.chain import ChoiceChain
from saddlepoint.linalg.dissection import dissection_of
from saddlepoint.linalg.multifrontal import FrontFactors
from saddlepoint.planning import average
from saddlepoint.runtime.budget import Budget


def from_moves(successors):
    """One action, which makes each of a state's moves with the same chance."""
    size, width = successors.shape
    return families.assemble(successors[:, None], np.full(width, 1 / width), np.zeros((1, size)), 0.999)


LINE = np.arange(900)
SHAPES = {
    "grid": lambda: families.grid(30),
    "separate rings": lambda: from_moves(LINE[:, None] // 30 * 30 + (LINE[:, None] + [1, 29]) % 30),
    "line with resets": lambda: from_moves(np.column_stack([(LINE + 1) % 900, 0 * LINE])),
    "no moves": lambda: from_moves(LINE[:, None]),
    "dense": lambda: families.dense(70, actions=1),
    "random": lambda: families.garnet(200, actions=1, successors=2),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_front_factors_solve_as_superlu_does(shape):
    pairs = SHAPES[shape]().model().pairs
    links = 0.999 * pairs.transitions[pairs.first_pair[:-1]]
    factors, b = (
        FrontFactors(dissection_of(pairs), links, 1 - links.sum(axis=1)),
        np.random.default_rng(0).random(pairs.n_states),
    )
    system = sparse.eye_array(len(b)) - links
    np.testing.assert_allclose(factors.solve(b, "N"), spsolve(system.tocsc(), b), rtol=1e-10)
    np.testing.assert_allclose(factors.solve(b, "T"), spsolve(system.T.tocsc(), b), rtol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_renewed_front_factors_equal_fresh_ones(shape):
    pairs, rng = SHAPES[shape]().model().pairs, np.random.default_rng(0)
    links, b = 0.999 * pairs.transitions[pairs.first_pair[:-1]], rng.random(pairs.n_states)
    factors = FrontFactors(dissection_of(pairs), links, 1 - links.sum(axis=1))
    for count in (1, 1, 2, 5, 40):
        changed = np.isin(np.arange(len(b)), rng.choice(len(b), count))
        entries = np.repeat(changed, np.diff(links.indptr))
        links.data[entries] *= rng.choice([0, 0.3, 0.9], entries.sum())
        factors.renew(links, exits := 1 - links.sum(axis=1), changed)
        fresh = FrontFactors(dissection_of(pairs), links, exits)
        np.testing.assert_array_equal(factors.solve(b, "N"), fresh.solve(b, "N"))


def test_a_switch_to_pairs_with_the_same_outcomes_keeps_the_factors():
    ring = (np.arange(9)[:, None, None] + np.array([[1, 2], [1, 2], [1, 3]])) % 9
    pairs = families.assemble(ring, np.array([0.5, 0.5]), np.zeros((1, 27)), 0.9).model().pairs
    chain = ChoiceChain(pairs, pairs.first_pair[:-1], 0.9)
    chain.values(np.ones(9))
    chain.switch(pairs.first_pair[:-1] + 1)
    assert chain.factorised
    chain.switch(pairs.first_pair[:-1] + 2)
    assert not chain.factorised


def test_a_model_without_small_separators_is_not_dissected():
    assert dissection_of(families.garnet(10_000).model().pairs) is None


def test_a_chain_stays_exact_as_more_and_more_of_its_rows_change():
    pairs, rng = families.grid(45).model().pairs, np.random.default_rng(0)
    choice, b = pairs.first_pair[:-1] + rng.integers(4, size=45**2, dtype=np.int32), rng.random(45**2)
    chain = ChoiceChain(pairs, choice, 0.99999)
    for count in (0, 1, 3, 30, 2000):
        states = rng.choice(len(b), count, replace=False)
        choice[states] = 4 * states + rng.integers(4, size=count)
        chain.switch(choice)
        system = sparse.eye_array(len(b)) - 0.99999 * pairs.transitions[choice]
        np.testing.assert_allclose(chain.values(b), spsolve(system.tocsc(), b), rtol=1e-8)
        visits = spsolve(system.T.tocsc(), b)
        np.testing.assert_allclose(chain.visits(b), visits, rtol=0, atol=1e-8 * visits.max())


def test_an_evaluation_without_time_returns_its_guess():
    pairs = families.grid(10).model().pairs
    chain, guess = ChoiceChain(pairs, pairs.first_pair[:-1], 0.9999), np.arange(100.0)
    np.testing.assert_array_equal(chain.values(np.ones(100), guess, budget=Budget(0)), guess)


@pytest.mark.parametrize(("name", "size"), [("radio", {"users": 40}), ("factory", {"stock": 60})])
def test_relative_values_agree_with_multichain_policy_iteration(name, size, monkeypatch):
    model = sd.example(name, **size)
    goal = {
        "maximize": model.objectives[0],
        "at_least": {"satisfied / users" if name == "radio" else "on_time / orders": 0.95},
    }
    values = []
    for large in (0, np.inf):
        monkeypatch.setattr(average, "_LARGE", large)
        result = sd.solve(model, **goal)
        assert result.status == "met" and sd.verify(model, result)
        values.append(result.values[goal["maximize"]])
    assert values[0] == pytest.approx(values[1], rel=1e-6)


def test_gains_that_differ_between_states_are_found_in_a_large_model_too(monkeypatch):
    monkeypatch.setattr(average, "_LARGE", 0)
    model = sd.MDP(np.eye(2)[:, None], np.array([[1.0], [3.0]]), average=True, start=[0.5, 0.5])
    np.testing.assert_allclose(sd.solve(model).state_values, [1, 3])
