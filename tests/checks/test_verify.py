from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.policies.policy import TablePolicy

CRITERIA = {
    "discount": {"discount": 0.9},
    "episodes": {"discount": 1, "terminal": [5]},
    "horizon": {"horizon": 4},
    "average": {"average": True},
}


@pytest.fixture(params=CRITERIA)
def model(request):
    rng = np.random.default_rng(1)
    rewards = {"gain": rng.random((6, 3)), "cost": rng.random((6, 3))}
    for paid in rewards.values():
        paid[CRITERIA[request.param].get("terminal", [])] = 0
    return sd.MDP(rng.dirichlet(np.ones(6), (6, 3)), rewards, start=0, **CRITERIA[request.param])


@pytest.fixture
def met(model):
    cheapest, richest = (
        sd.solve(model, **goal).values["cost"] for goal in ({"minimize": "cost"}, {"maximize": "gain"})
    )
    return sd.solve(model, maximize="gain", at_most={"cost": (cheapest + richest) / 2})


def shifted(result):
    probabilities = 0.99 * result.closest.probabilities + 0.01 / 3
    return TablePolicy.from_probabilities(probabilities, result.closest.states, result.closest.actions)


def dented(result):
    values = result.certificate.values.copy()
    values[..., 1] -= 0.01
    return replace(result.certificate, values=values)


ALTERATIONS = {
    "policy": lambda result: {"closest": shifted(result)},
    "values": lambda result: {"values": {**result.values, "gain": 1.001 * result.values["gain"]}},
    "state values": lambda result: {"state_values": result.state_values + 0.01},
    "values, under cover of intervals": lambda result: {
        "values": {**result.values, "gain": 99.0},
        "intervals": {"gain": (0.0, 100.0)},
    },
    "values, under cover of tol": lambda result: {"values": {**result.values, "gain": 99.0}, "tol": 1e9},
    "gap": lambda result: {"gap": 0.1},
    "margin": lambda result: {"margin": 0.1},
    "prices": lambda result: {"prices": {key: 2 * price for key, price in result.prices.items()}},
    "verdict": lambda result: {"status": sd.Status.INFEASIBLE, "conflict": (("cost", "at_most"),)},
    "no verdict": lambda result: {"status": sd.Status.UNDECIDED},
    "potential": lambda result: {"certificate": dented(result)},
    "potential of NaN": lambda result: {
        "certificate": replace(result.certificate, values=np.nan * result.certificate.values)
    },
    "weights": lambda result: {
        "certificate": replace(result.certificate, weights={("cost", "at_most"): 0.0})
    },
    "no certificate": lambda result: {"certificate": None},
}


@pytest.mark.parametrize("part", ALTERATIONS)
def test_an_altered_result_is_rejected(model, met, part):
    assert sd.verify(model, met)
    assert not sd.verify(model, replace(met, **ALTERATIONS[part](met)))


def test_a_worse_policy_with_its_true_values_is_not_accepted_as_best(model, met):
    cheap = sd.solve(model, maximize="gain", at_most={"cost": 0.99 * met.values["cost"]})
    assert not sd.verify(model, replace(cheap, goal=met.goal, margin=0.01))


def test_infeasible_is_rejected_for_targets_that_can_be_met(model, met):
    refused = sd.solve(model, maximize="gain", at_most={"cost": 0.01})
    assert sd.verify(model, refused)
    assert not sd.verify(model, replace(refused, status=sd.Status.MET))
    assert not sd.verify(model, replace(refused, relaxed={"at_least": {}, "at_most": {"cost": 0.02}}))
    margin = 1 - refused.values["cost"] / met.goal.targets[0].number
    assert not sd.verify(model, replace(refused, goal=met.goal, margin=margin))


def test_a_certificate_cannot_rule_out_states_that_end():
    transitions = np.zeros((3, 2, 3))
    transitions[0, 1, 1] = transitions[0, 0, 2] = transitions[1:, :, 2] = 1

    def paying(prize):
        return sd.MDP(transitions, [[1, 0], [prize, prize], [0, 0]], discount=1, start=0, terminal=[2])

    result = sd.solve(paying(0))
    forged = replace(result.certificate, ranks=np.array([0, 1, 0], dtype=np.int32))
    assert not sd.verify(paying(9), replace(result, certificate=forged, state_values=np.array([1.0, 9, 0])))


def test_values_from_a_start_are_not_vouched_for_on_a_model_without_one(model):
    assert not sd.verify(model.changed(start=None), sd.solve(model, maximize="gain"))
