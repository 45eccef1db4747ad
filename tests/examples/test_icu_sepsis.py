import gymnasium
import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.examples.catalogue import EXAMPLES
from saddlepoint.examples.icu_sepsis import clinicians_policy

DOSES = {"fluids": 17.010893, "vasopressors": 3.235949}


@pytest.fixture(scope="module")
def model():
    return sd.example("icu-sepsis")


def test_the_default_limits_are_the_clinicians_own_doses():
    values = sd.evaluate(sd.example("icu-sepsis", all_actions=True), clinicians_policy())
    assert values == pytest.approx({"survival": 0.781845, **DOSES}, abs=1e-6)
    assert EXAMPLES["icu-sepsis"].goal == {"maximize": "survival", "at_most": DOSES}


@pytest.mark.parametrize(("share", "survival"), [(None, 0.875142), (1, 0.868978), (0.5, 0.838189)])
def test_the_best_survival_under_dose_limits(model, share, survival):
    limits = share and {name: share * dose for name, dose in DOSES.items()}
    result = sd.solve(model, maximize="survival", at_most=limits)
    assert result.values["survival"] == pytest.approx(survival, abs=2e-6)
    assert result.status == "met"
    assert sd.verify(model, result)


def test_a_tenth_of_the_doses_is_infeasible(model):
    result = sd.solve(model, maximize="survival", at_most={name: dose / 10 for name, dose in DOSES.items()})
    assert result.status == "infeasible"
    assert sd.verify(model, result)


def test_the_environment_publishes_the_same_model(model):
    published = sd.from_gymnasium(gymnasium.make("icu_sepsis:Sepsis/ICU-Sepsis-v2"), discount=1)
    assert np.flatnonzero(published.terminal).tolist() == [713, 714, 715]
    assert (published.pairs.transitions != model.pairs.transitions).nnz == 0
    np.testing.assert_array_equal(published.pairs.rewards[0], model.pairs.rewards[0])
    np.testing.assert_array_equal(published.start, model.start)
