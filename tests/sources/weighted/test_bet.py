import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import beta

from saddlepoint.sources.weighted.bet import Bet, _play, lower_bound


@pytest.mark.parametrize("boldness", [1.0, 3.0, 50.0])
def test_over_all_tosses_of_a_coin_the_bound_passes_its_chance_within_the_risk(boldness):
    tosses = np.array(list(product([-1.0, 2.0], repeat=10)))
    early, late = Bet(-1.0, boldness), Bet(-1.5, boldness / 2)
    bounds = np.array([lower_bound([(early, each[:3]), (late, each[3:])], math.log(0.1)) for each in tosses])
    heads = (tosses > 0).sum(axis=1)
    chances = np.linspace(0.34, 0.99, 200)
    wrong = [(bounds > 3 * p - 1) @ (p**heads * (1 - p) ** (10 - heads)) for p in chances]
    assert 0.01 < max(wrong) <= 0.1


def test_wealth_falls_as_the_mean_rises():
    rng, means = np.random.default_rng(0), np.linspace(0.01, 3, 300)
    for _ in range(200):
        wealth = np.full(len(means), 0.05)
        _play(rng.exponential(size=30) ** 2, 30, rng.exponential(3), means, 0.98 / means, wealth)
        assert wealth.min() >= 0 and np.all(np.diff(wealth.clip(max=1)) <= 1e-12)


def test_the_bound_on_a_coin_is_about_as_near_as_clopper_and_pearson_s():
    tosses, log_risk = 1.0 * (np.random.default_rng(0).random((41, 2000)) < 0.3), math.log(0.025)
    bet, heads = Bet.suited_to(tosses[0], 0.0, 2000, log_risk), tosses[1:].sum(axis=1)
    ours = np.mean([each.mean() - lower_bound([(bet, each)], log_risk) for each in tosses[1:]])
    exact = np.mean(heads / 2000 - beta.ppf(0.025, heads, 2001 - heads))
    assert ours == pytest.approx(exact, rel=0.06) and bet.shortfall == pytest.approx(ours, rel=0.1)
