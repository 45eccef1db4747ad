import pytest

import saddlepoint as sd
from saddlepoint.examples.catalogue import EXAMPLES, parse_example


def solved(name):
    return sd.solve(sd.example(name), **EXAMPLES[name].goal)


def test_only_an_even_mix_meets_the_three_targets():
    result = solved("three-targets")
    assert result.policy.probabilities[0] == pytest.approx([1 / 3] * 3, abs=1e-6)
    assert result.margin == pytest.approx(0, abs=1e-6)


def test_the_head_start_leaves_both_targets_the_same_share_to_spare():
    assert solved("head-start").values == pytest.approx({"first": 2 / 1.9, "second": 1.8 / 1.9})


def test_the_coin_flip_is_met_by_specialising():
    assert solved("coin-flip").values == pytest.approx({"first": 0.45, "second": 0.45})


def test_sizes_and_the_way_of_adding_up_can_be_changed():
    name, size = parse_example("example:soccer,rows=2,columns=4")
    assert len(sd.example(name, **size).states) < len(sd.example("soccer").states)
    model = sd.example("Three_Targets", horizon=4)
    assert (model.discount, model.horizon) == (1, 4)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("icu-sepis", {}, 'Did you mean "icu-sepsis"'),
        ("soccer", {"row": 3}, 'Did you mean "rows"'),
        ("soccer", {"rows": 2.5}, "whole number"),
        ("dominance", {"discount": 0.5}, "takes no discount"),
    ],
)
def test_an_unknown_example_or_size_is_refused(name, size, message):
    with pytest.raises(sd.InputError, match=message):
        sd.example(name, **size)
