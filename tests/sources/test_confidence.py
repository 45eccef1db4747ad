import numpy as np
import pytest

from saddlepoint.sources.confidence import BOLD, STAKES, lower_bound


@pytest.mark.parametrize("favoured", [0, 3, STAKES - 1])
def test_whichever_stake_is_favoured_a_bound_keeps_its_risk_over_all_looks(favoured):
    """Samples that are seldom 0 are the worst case for a large stake."""
    paid = (np.random.default_rng(0).random((2000, 150)) < 0.97).cumsum(axis=1)
    bounds = lower_bound(np.arange(1, 151), paid, paid, np.log(0.1), BOLD.favouring(np.array([favoured])))
    assert np.mean((bounds > 0.97).any(axis=1)) <= 0.1


def test_favouring_the_right_stake_brings_a_bound_near_the_best_that_any_bet_gives():
    """For n tosses of a fair coin, no bet gives a width below about sqrt(log(1 / risk) / 2 n)."""
    best, tosses = np.sqrt(np.log(20) / 8192), (np.array([4096]), np.array([2048]), np.array([2048]))
    usual = 0.5 - lower_bound(*tosses, np.log(0.05), BOLD)[0]
    widths = 0.5 - lower_bound(*tosses, np.log(0.05), BOLD.favouring(np.arange(STAKES)))
    assert best < widths.min() < 1.15 * best < 1.4 * best < usual
