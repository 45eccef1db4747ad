from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Certificate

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
    "q_values": lambda result: {"q_values": result.q_values + 0.01 * np.eye(6, 3)},
    "an action said to be missing": lambda result: {
        "q_values": np.where(np.eye(6, 3), -np.inf, result.q_values)
    },
    "state values of NaN": lambda result: {"state_values": np.nan * result.state_values},
    "intervals": lambda result: {"intervals": {"gain": (100.0, 101.0)}},
    "sign of the prices": lambda result: {"prices": {key: -price for key, price in result.prices.items()}},
    "prices of 0": lambda result: {"prices": dict.fromkeys(result.prices, 0.0)},
    "no prices": lambda result: {"prices": {}},
    "conflict": lambda result: {"conflict": (("cost", "at_most"),)},
    "direction": lambda result: {"goal": replace(result.goal, maximize=False)},
}


@pytest.mark.parametrize("part", ALTERATIONS)
def test_an_altered_result_is_rejected(model, met, part):
    assert sd.verify(model, met)
    assert not sd.verify(model, replace(met, **ALTERATIONS[part](met)))


def test_a_worse_policy_with_its_true_values_is_not_accepted_as_best(model, met):
    cheap = sd.solve(model, maximize="gain", at_most={"cost": 0.99 * met.values["cost"]})
    assert not sd.verify(model, replace(cheap, goal=met.goal, margin=0.01))


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("criterion", ["discount", "average"])
def test_a_huge_constant_in_a_certificate_hides_no_better_policy(criterion, size):
    rng, options = np.random.default_rng(0), CRITERIA[criterion] | {"start": 0}
    arrays = rng.dirichlet(np.ones(size), (size, 2)), rng.random((size, 2))
    worse = sd.solve(sd.MDP(*arrays, available=np.tile([True, False], (size, 1)), **options))
    assert sd.solve(sd.MDP(*arrays, **options)).values["reward"] > 1.01 * worse.values["reward"]
    for constant in (1e11, 1e17, -1e12, -1e17, -1e300):
        values = worse.certificate.values.copy()
        np.atleast_2d(values)[-1] += constant
        altered = worse.changed(certificate=replace(worse.certificate, values=values), q_values=None)
        assert not sd.verify(sd.MDP(*arrays, **options), altered)


def test_infeasible_is_rejected_for_targets_that_can_be_met(model, met):
    refused = sd.solve(model, maximize="gain", at_most={"cost": 0.01})
    assert sd.verify(model, refused)
    assert not sd.verify(model, replace(refused, status=sd.Status.MET))
    assert not sd.verify(model, replace(refused, relaxed={"at_least": {}, "at_most": {"cost": 0.02}}))
    assert not sd.verify(model, replace(refused, relaxed={"at_least": {}, "at_most": {"cost": 99.0}}))
    assert not sd.verify(model, replace(refused, relaxed=None))
    assert not sd.verify(model, replace(refused, conflict=()))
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


def claimed(model, actions, values, certificate, **fields):
    """A result written by hand, for the policy that takes `actions`."""
    table = np.eye(len(model.actions))[actions]
    policy = TablePolicy.from_probabilities(table, model.states, model.actions, model.terminal)
    stated = {"status": sd.Status.MET, "goal": Goal(model.objectives[0]), "gap": 0.0, "tol": 1e-6} | fields
    return sd.Result(
        closest=policy, values=values, certificate=certificate, criterion=model.criterion, **stated
    )


def test_the_solver_s_own_form_of_the_goal_is_not_used(model, met, monkeypatch):
    stated = replace(met)
    for name in ("linear", "prices", "relaxed_to"):
        monkeypatch.delattr(Goal, name)
    assert sd.verify(model, stated)


def spares(units=6, fails=1e-5):
    """Units fail one by one and are mended with chance 0.1 or 0.2. Returns each rate's lifetimes too."""
    transitions, lifetimes = np.zeros((units + 1, 2, units + 1)), []
    for action, mended in enumerate([0.1, 0.2]):
        waits = [1 / fails]  # until one more is down
        for down in range(units):
            transitions[down, action, [down + 1, down - 1]] = fails, mended * (down > 0)
            transitions[down, action, down] = 1 - transitions[down, action].sum()
            waits.append((1 + mended * waits[-1]) / fails)
        lifetimes.append(np.append(np.cumsum(waits[-2::-1])[::-1], 0))
    transitions[units, :, units] = 1
    return sd.MDP(
        transitions, {"life": np.ones((units + 1, 2))}, discount=1, start=0, terminal=[units]
    ), lifetimes


def test_a_lifetime_of_1e26_is_accepted_and_rounding_hides_no_better_one():
    model, (slow, fast) = spares()
    best = claimed(model, [1] * 7, {"life": fast[0]}, Certificate({}, fast))
    assert sd.verify(model, best)
    assert not sd.verify(model, replace(best, values={"life": 1.00001 * fast[0]}))
    assert not sd.verify(model, claimed(model, [0] * 7, {"life": slow[0]}, Certificate({}, slow)))


def test_a_better_loop_is_found_though_each_step_pays_less_than_the_values_rounding():
    transitions = np.zeros((3, 2, 3))
    transitions[0, 0, 2] = transitions[0, 1, 1] = transitions[2, :, 2] = 1
    transitions[1, :] = 1, 0, 1e-23

    def proved(step):
        model = sd.MDP(
            transitions, {"pay": [[1e22, step], [0, 0], [0, 0]]}, discount=1, start=0, terminal=[2]
        )
        return sd.verify(
            model, claimed(model, [0] * 3, {"pay": 1e22}, Certificate({}, np.array([1e22, 1e22, 0])))
        )

    assert proved(0.09)  # 1e23 rounds of the loop
    assert not proved(0.11)


@pytest.mark.parametrize("criterion", [{"discount": 0}, {"horizon": 1}, {"average": True}])
def test_a_penalty_that_is_not_collected_neither_breaks_nor_loosens_a_proof(criterion):
    rewards = {"profit": [[10, 5, 11]], "cost": [[1.2e-14, 0.5e-14, 1e20]]}
    model = sd.MDP(np.ones((1, 3, 1)), rewards, start=0, **criterion)
    result = sd.solve(model, maximize="profit", at_most={"cost": 1e-14})
    assert result.values["profit"] == pytest.approx(60 / 7) and sd.verify(model, result)
    loose = sd.solve(model, maximize="profit", at_most={"cost": 1.1e-14})
    assert not sd.verify(model, replace(loose, goal=result.goal, margin=-0.1))
    assert not sd.verify(model, replace(result, goal=loose.goal, margin=1 / 11))


def test_a_mixture_is_judged_by_its_shares():
    rewards = {"gain": [[1, 0], [0, 0]], "cost": [[1, 0], [0, 0]]}
    model = sd.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], rewards, average=True, start=0)
    result = sd.solve(model, maximize="gain", at_most={"cost": 0.25})
    assert sd.verify(model, result)
    swapped = MixturePolicy(result.closest.members, result.closest.shares[::-1])
    assert not sd.verify(model, replace(result, closest=swapped))


def test_a_certificate_cannot_overlook_resting():
    model = sd.MDP([[[0, 1], [1, 0]], [[0, 1], [0, 1]]], {"pay": [[-1, 0], [0, 0]]}, discount=1, start=0)
    assert sd.verify(model, claimed(model, [1, 0], {"pay": 0.0}, Certificate({}, np.zeros(2))))
    assert not sd.verify(model, claimed(model, [0, 0], {"pay": -1.0}, Certificate({}, np.array([-1.0, 0]))))


@pytest.mark.parametrize("criterion", [{"horizon": 3, "discount": 0.9}, {"discount": 0.9}, {"discount": 1}])
def test_final_rewards_count_at_the_start_and_at_the_end(criterion):
    def paying(prize):
        final = {"pay": [3.0 * ("horizon" in criterion), prize]}
        options = {"start": [0.5, 0.5], "terminal": [1], "final_rewards": final, **criterion}
        return sd.MDP([[[0.5, 0.5], [0.9, 0.1]], [[0, 1], [0, 1]]], {"pay": [[1, 0.5], [0, 0]]}, **options)

    result = sd.solve(paying(7.0), maximize="pay")
    assert sd.verify(paying(7.0), result)
    assert not sd.verify(paying(7.001), result)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_states_and_actions_are_matched_by_label(criterion):
    rng = np.random.default_rng(2)
    transitions, rewards = rng.dirichlet(np.ones(6), (6, 3)), rng.random((6, 3))

    def listed(states, actions):
        names = {"state_names": [f"s{s}" for s in states], "action_names": [f"a{a}" for a in actions]}
        options = CRITERIA[criterion] | ({"terminal": ["s5"]} if criterion == "episodes" else {})
        own = transitions[np.ix_(states, actions, states)], rewards[np.ix_(states, actions)]
        return sd.MDP(*own, start="s0", **names, **options)

    assert sd.verify(listed([3, 5, 0, 1, 4, 2], [1, 2, 0]), sd.solve(listed(range(6), range(3))))


def test_a_sampled_proof_need_not_know_every_state():
    def ring(size, prize):
        transitions = np.full((size, 1, size), 1e-3 / size) + 0.999 * np.eye(size)[:, None]
        pays = np.array([[1.0], [prize]])[:size]
        return sd.MDP(
            transitions[::-1, :, ::-1],
            {"pay": pays[::-1]},
            discount=0.5,
            start="seen",
            state_names=["seen", "new"][:size][::-1],
        )

    goal = Goal.parse({"at_least": {"pay": 3}})
    sampled = {"goal": goal, "status": sd.Status.INFEASIBLE, "confidence": 0.95, "tol": None, "gap": None}
    evidence = {"intervals": {"pay": (1.0, 9.0)}, "conflict": (("pay", "at_least"),)}
    proof = Certificate({("pay", "at_least"): 1.0}, np.array([2.5]))
    result = claimed(ring(1, 0), [0], {"pay": 2.0}, proof, **sampled, **evidence)
    result = replace(result, closest=replace(result.closest, unseen_action=0))
    assert sd.verify(ring(2, 10), result)
    assert not sd.verify(ring(2, 2000), result)
