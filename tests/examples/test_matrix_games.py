from fractions import Fraction as F

import saddlepoint as sd


def solved(name):
    found = sd.equilibria(sd.example(name), exact=True)
    return found, [[list(strategy) for strategy in each.strategies] for each in found]


def test_dominance_leaves_only_down_and_right():
    (only,), strategies = solved("dominance")
    assert strategies == [[[0, 1], [0, 1]]]
    assert only.global_optimum
    assert not only.pareto_dominated


def test_the_battle_of_the_sexes_has_two_pure_equilibria_and_a_worse_mixed_one():
    found, strategies = solved("battle-of-the-sexes")
    assert strategies == [[[1, 0], [1, 0]], [[0, 1], [0, 1]], [[F(2, 3), F(1, 3)], [F(1, 3), F(2, 3)]]]
    assert [(each.pure, each.pareto_dominated) for each in found] == [(True, False)] * 2 + [(False, True)]


def test_both_prisoners_defect():
    (only,), strategies = solved("prisoners-dilemma")
    assert strategies == [[[0, 1], [0, 1]]]
    assert only.values == sd.equilibrium(sd.example("prisoners-dilemma")).values == (-5, -5)
    assert (only.pareto_dominated, only.global_optimum, only.saddle_point) == (True, False, True)
