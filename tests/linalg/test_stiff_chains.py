"""Chains whose answers span many powers of ten, against closed forms."""

import numpy as np
import pytest
from scipy import sparse

import saddlepoint as sd
from saddlepoint.linalg import chain as chains
from saddlepoint.linalg.chain import Chain
from saddlepoint.linalg.dissection import dissection_of
from saddlepoint.linalg.elimination import known_elimination, own_elimination
from saddlepoint.policies.strategy import Strategy


def one_action(origin, successor, chance, rewards, **options):
    size = len(rewards)
    moves = sparse.csr_array((chance, (origin, successor)), shape=(size, size))
    return sd.MDP.from_pairs(np.arange(size), np.zeros(size, int), moves, rewards, **options)


def chain_of(model):
    return Chain(model.pairs, Strategy.always(model.pairs.first_pair[:-1]), model.discount)


def ladder(rungs, width, up, scattered=False):
    """Climbs a rung with the chance `up`, and else goes one down, while wandering along the rungs."""
    state = np.arange(rungs * width)
    rung, place = np.divmod(state, width)
    sideways = (
        np.random.default_rng(0).integers(width, size=(2, len(state))) if scattered else (place + 1, place)
    )
    above = np.minimum((rung + 1) * width + sideways[0] % width, len(state))
    below = (rung - 1).clip(0) * width + sideways[1] % width
    chance = np.repeat([up, 1 - up, 1], [len(state), len(state), 1])
    end = [len(state)]
    model = one_action(
        np.r_[state, state, end],
        np.r_[above, below, end],
        chance,
        np.r_[np.ones(len(state)), 0],
        discount=1,
        start=0,
        terminal=end,
    )
    steps = [1 / up]
    for _ in range(rungs - 1):
        steps.append((1 + (1 - up) * steps[-1]) / up)
    return model, sum(steps)


@pytest.mark.parametrize(
    ("rungs", "width", "up", "scattered"),
    [(6, 1, 1e-5, False), (200, 1, 0.3, False), (45, 45, 0.2, False), (4, 200, 1e-6, True)],
)
def test_slow_absorption_keeps_every_digit(rungs, width, up, scattered):
    model, steps = ladder(rungs, width, up, scattered)
    assert steps > 1e20
    assert chain_of(model).values(model.pairs.rewards[0])[0] == pytest.approx(steps, rel=1e-11)
    assert chain_of(model).visits(model.start)[:-1].sum() == pytest.approx(steps, rel=1e-11)


@pytest.mark.parametrize("general", [False, True])
def test_fronts_and_general_factors_subtract_nothing(general):
    model, steps = ladder(40, 40, 0.2)
    chain = chain_of(model)
    assert dissection_of(model.pairs)
    chain._factorise(own_elimination(chain._matrix) if general else known_elimination(model.pairs))
    assert chain.values(model.pairs.rewards[0])[0] == pytest.approx(steps, rel=1e-11)
    assert chain.visits(model.start)[-1] == pytest.approx(1, rel=1e-11)


def test_sweeps_find_a_rare_reward_beside_a_huge_one(monkeypatch):
    monkeypatch.setattr(Chain, "_factorise", None)
    size, rng = 3000, np.random.default_rng(0)
    state = np.arange(size)
    origin = np.r_[state, state, state, state, size, size + 1]
    successor = np.r_[rng.integers(size, size=3 * size), np.full(size, size), size, size + 1]
    chance = np.r_[np.full(3 * size, 1 / 3), np.full(size, 1e-30), 1, 1]
    model = one_action(origin, successor, chance, np.r_[np.zeros(size), 1, -1e20], discount=0.9, start=0)
    rewards, expected = model.pairs.rewards[0], 1e-30 * 0.9 / 0.1**2
    assert chain_of(model).values(rewards)[:size] == pytest.approx(expected, rel=1e-9, abs=0)
    visits = chain_of(model).earning_visits(model.start, None, 1e-9)
    assert visits @ rewards == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_rare_end_of_a_chain_that_would_fill_in_needs_no_factors(monkeypatch):
    monkeypatch.setattr(Chain, "_factorise", None)
    size, rng = 6000, np.random.default_rng(0)
    state = np.arange(size)
    origin, successor = (
        np.r_[np.tile(state, 4), size],
        np.r_[rng.integers(size, size=3 * size), np.full(size + 1, size)],
    )
    chance = np.r_[np.full(3 * size, (1 - 1e-13) / 3), np.full(size, 1e-13), 1]
    model = one_action(origin, successor, chance, np.ones(size + 1), discount=1, start=0, terminal=[size])
    assert chain_of(model).values(model.pairs.rewards[0])[:size] == pytest.approx(1e13, rel=1e-8)
    assert chain_of(model).visits(model.start)[:size].sum() == pytest.approx(1e13, rel=1e-8)


def test_a_value_that_cannot_be_bounded_is_refused(monkeypatch):
    model, _ = ladder(400, 1, 0.01)
    with pytest.raises(sd.SolverError, match="double precision"):
        sd.evaluate(model, np.zeros(401, int))
    monkeypatch.setattr(chains.Chain, "_factorise", lambda *_: None)
    monkeypatch.setattr(chains.Chain, "factorises_cheaply", lambda _: False)
    monkeypatch.setattr(chains.Chain, "_regenerate", lambda *_: None)
    monkeypatch.setattr(chains, "_CHUNK", 1e5)
    with pytest.raises(sd.SolverError):
        sd.evaluate(ladder(4, 50, 1e-6, True)[0], np.zeros(201, int))
