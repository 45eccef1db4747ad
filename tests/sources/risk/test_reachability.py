import pickle
from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.checks.verify import objection
from saddlepoint.problems.errors import SolverError
from saddlepoint.sources.risk import reachability, solving

CRITERIA = [{"discount": 1}, {"discount": 0.9}, {"discount": 0.5, "terminal": [1, 3]}]


def sparse(seed, **options):
    """Mostly forwards, with sinks, loops, missing actions and several starts."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(5, 30))
    moves = np.zeros((size, 3, size))
    for state, action in np.ndindex(size, 3):
        onward = np.clip(state + rng.integers(-2, 5, rng.integers(1, 4)), 0, size - 1)
        np.add.at(moves[state, action], onward, rng.dirichlet(np.ones(len(onward))))
    for state in np.flatnonzero(rng.random(size) < 0.15):
        moves[state] = np.eye(size)[state]
    rewards = {
        name: rng.integers(low, 2, (size, 3)) * (rng.random((size, 1)) < 0.4)
        for name, low in (("up", 0), ("both", -1))
    }
    start = np.append(rng.dirichlet(np.ones(count := rng.integers(1, 4))), np.zeros(size - count))
    if "terminal" in options:
        options["final_rewards"] = {"up": np.isin(np.arange(size), options["terminal"]) * 2.0}
    goal, late = (" or ".join(f"s{each}" for each in rng.integers(size, size=2)) for _ in range(2))
    model = sd.MDP(
        moves, rewards, start=start, state_names=[f"s{each}" for each in range(size)], **named(options)
    )
    return model, f"P(reach {goal} before {late})" if seed % 2 else f"P(reach {goal})"


def named(options):
    return (
        options | {"terminal": [f"s{each}" for each in options["terminal"]]}
        if "terminal" in options
        else options
    )


def ruin(size, actions=("wait", "bet"), **options):
    """A gambler may wait or bet 1, until he has 0 or `size`."""

    def step(state, action):
        if action == "wait" or state in (0, size):
            yield 1, state, {"bets": 0}
        else:
            yield 0.4, state + 1, {"bets": 1}
            yield 0.6, state - 1, {"bets": 1}

    return sd.MDP.from_function(step, actions=list(actions), start=size // 2, discount=1, **options)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("sense", ["maximize", "minimize"])
@pytest.mark.parametrize("seed", range(12))
def test_a_chance_alone_is_that_of_the_product_and_verifies(seed, sense, criterion, monkeypatch):
    model, text = sparse(seed, **criterion)
    goal = {sense: text, "per_step": criterion["discount"] < 1 and seed % 3 == 0}
    with monkeypatch.context() as patch:
        patch.setattr(solving, "_Attempts", None)
        result = sd.solve(model, **goal)
    assert result.status == "met" and objection(model, result) is None
    monkeypatch.setattr(solving, "is_reachability", lambda _: False)
    other = sd.solve(model, **goal)
    assert list(result.values) == list(other.values)
    assert result.values[text] == pytest.approx(other.values[text], rel=1e-9)


@pytest.mark.parametrize("size", [6, 60])
def test_a_gamblers_ruin_has_its_closed_form(size):
    model, text, odds = ruin(size), f"P(reach {size})", 1.5
    chance = (odds ** (size // 2) - 1) / (odds**size - 1)
    result = sd.solve(model, maximize=text)
    assert result.values == pytest.approx({text: chance, "bets": (size // 2 - size * chance) / 0.2}, rel=1e-9)
    assert result.policy.episode(0)(size // 2) == "bet" and sd.verify(model, result)
    assert sd.solve(model, minimize=text).values == {text: 0, "bets": 0}


def test_a_chance_is_right_where_the_search_for_sure_states_is_given_up():
    # Each rung can only be ruled out after the one below it, since its loop hides that it has no safe way on.
    def step(state, action):
        if state in (0, "top"):
            yield 1, state, 0
        elif action == "loop":
            yield 1, -state, 0
        else:
            yield 0.5, "top", 0
            yield 0.5, abs(state) - 1, 0

    rungs = reachability._ROUNDS + 3
    model = sd.MDP.from_function(step, actions=["loop", "try"], start=rungs, discount=1)
    result = sd.solve(model, maximize="P(reach top)")
    assert result.values["P(reach top)"] == pytest.approx(1 - 0.5**rungs) and sd.verify(model, result)


def test_the_policy_and_certificate_wait_until_they_are_read(monkeypatch):
    monkeypatch.setattr(reachability, "_rows", lambda *_: pytest.fail("The memory was listed."))
    assert sd.solve(ruin(6), maximize="P(reach 6)").status == "met"


def test_an_unread_result_is_saved_and_pickled_whole(tmp_path):
    model = ruin(6)
    sd.save(sd.solve(model, maximize="P(reach 6)"), tmp_path / "r.json")
    for copy in (
        sd.load(tmp_path / "r.json"),
        pickle.loads(pickle.dumps(sd.solve(model, maximize="P(reach 6)"))),
    ):
        assert sd.verify(model, copy) and copy.policy.episode(0)(3) == "bet"


def test_a_worse_policy_does_not_verify_as_the_best():
    model = ruin(6)
    best, worst = sd.solve(model, maximize="P(reach 6)"), sd.solve(model, minimize="P(reach 6)")
    for certificate in (best.certificate, worst.certificate):
        assert "does not prove" in objection(model, replace(worst, goal=best.goal, certificate=certificate))


def test_the_product_takes_over_where_the_other_totals_cannot_be_bounded(monkeypatch):
    def stiff(*_):
        raise SolverError("Too stiff.")

    monkeypatch.setattr(reachability, "whole_totals", stiff)
    assert sd.verify(ruin(6), sd.solve(ruin(6), maximize="P(reach 6)"))


@pytest.mark.parametrize("discount", [1, 0.5])
def test_steps_that_depend_on_the_time_are_run_on_the_states_own_names(discount, monkeypatch):
    def step(state, action, t):
        chance = 0.5 if action == ("early", "late")[t] else 0.25
        yield chance, "won", {"tries": 1}
        yield 1 - chance, "playing", {"tries": 1}

    options = {"start": "playing", "terminal": ["won"], "horizon": 2, "discount": discount}
    model = sd.MDP.from_function(step, actions=["early", "late"], **options)
    monkeypatch.setattr(solving, "_Attempts", None)
    result = sd.solve(model, maximize="P(reach won)")
    assert result.values == pytest.approx({"P(reach won)": 0.75, "tries": 1 + discount / 2})
    act = result.policy.episode(0)
    assert [act("playing"), act("playing")] == ["early", "late"] and sd.verify(model, result)


@pytest.mark.parametrize("actions", [["bet"], ["wait", "bet"]])
def test_with_terminal_states_a_policy_cannot_wait_the_event_out(actions):
    model = ruin(6, actions, terminal=[0, 6])
    result = sd.solve(model, minimize="P(reach 4)")
    assert result.values["P(reach 4)"] == pytest.approx((1.5**3 - 1) / (1.5**4 - 1))
    assert result.values["bets"] == pytest.approx((3 - 6 / (1.5**3 + 1)) / 0.2) and sd.verify(model, result)
