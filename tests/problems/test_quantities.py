import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saddlepoint import InputError
from saddlepoint.problems.quantities import CVaR, EachStep, Ratio, Reach, Tail, TimeIn, Total, parse

NAMES = ("gain", "wear", "on-time", "km/h", "Late Orders", "2nd")


def total(**terms):
    return Total(tuple(terms.items()))


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (" GAIN ", total(gain=1)),
        ("-gain", total(gain=-1)),
        ("gain - 2 * wear", total(gain=1, wear=-2)),
        ("gain-wear*1e-3", total(gain=1, wear=-0.001)),
        ("0.5 * (gain - wear)", total(gain=0.5, wear=-0.5)),
        ("on-time - late_orders + 2nd", Total((("on-time", 1), ("Late Orders", -1), ("2nd", 1)))),
        ("km/h", Total((("km/h", 1),))),
        ("km/h / gain", Ratio(Total((("km/h", 1),)), total(gain=1))),
        ("(gain - wear) / (2 * wear)", Ratio(total(gain=1, wear=-1), total(wear=2))),
        ("P(reach unsafe)", Reach("unsafe")),
        ("p( reach (0, 1) before out of stock )", Reach("(0, 1)", "out of stock")),
        ("time in queue", TimeIn("queue")),
        ("P(gain - wear <= -1.5)", Tail(total(gain=1, wear=-1), "<=", -1.5)),
        ("CVaR(wear, high 5%)", CVaR(total(wear=1), True, 0.05)),
        ("cvar(gain, low 2.5 %)", CVaR(total(gain=1), False, 0.025)),
        ("wear each step", EachStep(total(wear=1))),
    ],
)
def test_a_quantity_means_what_it_says(text, meaning):
    assert parse(text, NAMES) == meaning


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("gian", 'Did you mean "gain"'),
        ("gain - 2 * waer", 'In "gain - 2 * waer": There is no objective "waer". Did you mean "wear"'),
        ("2 gain", 'like "2 * gain"'),
        ("gain + 3", 'after "gain +": a constant'),
        ("gain * wear", "multiplied by numbers"),
        ("gain - wear / gain", 'like "(gain - wear) / (gain)"'),
        ("gain / 2", "not a divisor"),
        ("P(wear > 3", 'like "P(wear > 3)"'),
        ("P(wear = 3)", 'after "P(wear ="'),
        ("P(unsafe)", 'like "P(reach unsafe)"'),
        ("CVaR(wear, 0.95)", 'like "CVaR(wear, high 5%)"'),
        ("CVaR(wear, high 0%)", "above 0"),
        ("", "missing"),
    ],
)
def test_an_error_shows_where_and_the_nearest_form(text, advice):
    with pytest.raises(InputError, match=re.escape(advice)):
        parse(text, NAMES)


@given(
    st.lists(st.sampled_from([*NAMES, *"+-*/() ,<>%2", "P(", "CVaR(", "reach ", "high", "1e999"]), max_size=8)
)
def test_any_text_is_read_or_refused(parts):
    try:
        assert parse("".join(parts), NAMES)
    except InputError as error:
        assert str(error).endswith(".")
