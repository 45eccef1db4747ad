"""A sample of the benchmark suite `exact_agreement`, and its reference."""

from fractions import Fraction
from itertools import pairwise
from math import inf

import pytest

import saddlepoint as sd
from benchmarks.awkward_models import judged, problem
from benchmarks.exact_algebra import maximum
from benchmarks.exact_lp import ExactModel


def test_the_exact_program_tells_an_optimum_from_none():
    assert maximum([1, 1, 0], [[3, 1, 1, 1]], [[1, 0, 0, Fraction(1, 10**20)]]) == 1 - Fraction(2, 10**20)
    assert maximum([1, 0], [[1, -1, 0]], []) == inf
    assert maximum([1, 0], [[1, 1, 1]], [[1, 0, 1 + Fraction(1, 10**30)]]) == -inf


@pytest.mark.parametrize("first", [0, 1000])
def test_awkward_problems_agree_with_exact_fractions(first):
    judgements = {seed: judged(seed) for seed in range(first, first + 100)}
    failed = {seed: each for seed, each in judgements.items() if each.outcome != "right"}
    assert len(failed) <= 1 and all(each.outcome == "undecided" for each in failed.values()), failed


def test_a_margin_counts_final_rewards_as_they_were_stated():
    assert judged(3256).outcome == "right"


def test_a_tiny_gain_that_opens_the_way_to_a_large_one_is_followed():
    assert judged(8321).outcome == "right"


@pytest.mark.parametrize("seed", [52, 1070])
def test_a_frontier_keeps_the_points_that_take_a_huge_penalty(seed):
    model = problem(seed).model
    front, exact = sd.frontier(model, ["gain", "cost"], minimize=["cost"]), ExactModel(model)
    points, sizes = [[Fraction(each) for each in point] for point in front.points], front.sizes
    for up, down in [(1, 0), (0, 1), *((b[1] - a[1], b[0] - a[0]) for a, b in pairwise(points))]:
        lacking = exact.best({"gain": up, "cost": -down}) - max(up * a - down * b for a, b in points)
        assert lacking <= (front.gap + 1e-7) * (up * sizes[0] + down * sizes[1])
