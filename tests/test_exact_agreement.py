"""A sample of the benchmark suite `exact_agreement`, and its reference."""

from fractions import Fraction
from math import inf

import pytest

from benchmarks.awkward_models import judged
from benchmarks.exact_algebra import maximum


def test_the_exact_program_tells_an_optimum_from_none():
    assert maximum([1, 1, 0], [[3, 1, 1, 1]], [[1, 0, 0, Fraction(1, 10**20)]]) == 1 - Fraction(2, 10**20)
    assert maximum([1, 0], [[1, -1, 0]], []) == inf
    assert maximum([1, 0], [[1, 1, 1]], [[1, 0, 1 + Fraction(1, 10**30)]]) == -inf


@pytest.mark.parametrize("first", [0, 1000])
def test_awkward_problems_agree_with_exact_fractions(first):
    judgements = {seed: judged(seed) for seed in range(first, first + 100)}
    failed = {seed: each for seed, each in judgements.items() if each.outcome != "right"}
    assert len(failed) <= 1 and all(each.outcome == "undecided" for each in failed.values()), failed
