import numpy as np
import pytest

from saddlepoint import InputError
from saddlepoint.sources.ranges import Ranges


def widened(stated, least, most):
    return Ranges.given(("gain",), {"gain": stated}).widened(np.array([[least], [most]]))


@pytest.mark.parametrize(("stated", "least", "most"), [((2, 3), 1, 3), ((-3, -2), -3, -1), ((0, 1), 0, 1.01)])
def test_a_reward_outside_its_stated_range_is_refused(stated, least, most):
    with pytest.raises(InputError, match="outside its stated range"):
        widened(stated, least, most)


def test_a_range_includes_zero_and_what_single_precision_makes_of_its_end():
    rounded = float(np.float32(0.1))
    assert widened((0.05, 0.1), 0, rounded).ends.tolist() == [[0], [rounded]]
