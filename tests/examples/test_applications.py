import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.stats import poisson

import saddlepoint as sd
from saddlepoint.cli.app import main
from saddlepoint.examples import advertising, factory, radio
from saddlepoint.examples.catalogue import EXAMPLES
from saddlepoint.examples.comparison import best_of, fixed_weights
from saddlepoint.problems.coordinates import coordinates

SMALL = {
    "factory": {"stock": 14, "backlog": 6, "wear": 4},
    "radio": {"users": 24},
    "advertising": {"days": 6, "budget": 8, "audience": 5},
}


def linear_program(model, goal):
    """The optimum over occupancy measures."""
    pairs, size = model.pairs, len(model.states)
    leaving = sparse.csr_array((np.ones(len(pairs.state)), (pairs.state, np.arange(len(pairs.state)))))
    if model.average:
        flow = sparse.vstack([leaving - pairs.transitions.T, np.ones((1, len(pairs.state)))])
        supply = np.append(np.zeros(size), 1)
    else:
        steps = model.horizon
        flow = sparse.kron(sparse.eye(steps), leaving) - sparse.kron(
            sparse.eye(steps, k=-1), pairs.transitions.T
        )
        supply = np.append(model.start, np.zeros(size * (steps - 1)))
    reward = dict(zip(model.objectives, np.tile(pairs.rewards, model.horizon or 1), strict=True))
    rows, limits = [], []
    for name, number in goal["at_least"].items():
        above, _, below = name.partition(" / ")
        rows.append(number * reward[below] - reward[above] if below else -reward[above])
        limits.append(0 if below else -number)
    return -linprog(-reward[goal["maximize"]], rows, limits, flow, supply).fun


@pytest.mark.parametrize("name", SMALL)
def test_the_default_goal_is_solved_as_a_linear_program_solves_it(name):
    model, goal = sd.example(name, **SMALL[name]), EXAMPLES[name].goal
    result = sd.solve(model, **goal)
    assert result.status == "met" and sd.verify(model, result)
    assert result.values[goal["maximize"]] == pytest.approx(linear_program(model, goal), rel=1e-5)


@pytest.mark.parametrize("name", SMALL)
def test_the_how_to_shows_the_comparison_that_its_code_prints(name, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "how-to" / f"{name}.md").read_text("utf-8")
    code, shown = (re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "text"))
    monkeypatch.chdir(tmp_path)
    assert main(["example", name, "--out", f"{name}.csv"]) == 0
    capsys.readouterr()
    exec(code, {})
    assert capsys.readouterr().out == shown


def test_the_factory_ships_what_it_makes_and_its_books_balance():
    model = sd.example("factory", stock=12, backlog=3, wear=3)
    result = sd.solve(model, maximize="profit")
    transitions = np.zeros((len(model.states),) * 2)
    chosen = result.policy.probabilities[model.pairs.state, model.pairs.action]
    np.add.at(transitions, model.pairs.state, chosen[:, None] * model.pairs.transitions.toarray())
    long_run = model.start @ np.linalg.matrix_power(transitions, 2**14)
    values = result.values
    assert values["volume"] == pytest.approx(long_run @ result.policy.probabilities @ factory.OUTPUT)
    assert values["profit"] == pytest.approx(factory.PRICE * values["volume"] - values["cost"])
    assert values["on_time"] < values["volume"] < values["orders"] == pytest.approx(3.15)


def test_a_cell_that_admits_all_it_can_blocks_as_erlang_says():
    model = sd.example("radio", users=8)
    clear, faded = coordinates(model.states).values()
    values = sd.evaluate(model, np.where(clear + faded < 8, "admit, round robin", "block, round robin"))
    load = radio.REQUESTS * 8 / radio.HANG_UP
    blocked = poisson.pmf(8, load) / poisson.cdf(8, load)
    assert values["admitted"] / values["requests"] == pytest.approx(1 - blocked)
    assert values["users"] == pytest.approx(load * (1 - blocked))


def test_no_scheduler_satisfies_more_than_the_guarantee_or_carries_more_than_max_rate():
    model = sd.example("radio")
    blocking = model.pairs.action >= 3
    bit_rate, users, satisfied = model.pairs.rewards[:3, blocking].reshape(3, -1, 3)
    assert np.all(satisfied[:, 0] == satisfied.max(axis=1)) and np.all(satisfied <= users)
    assert np.all(bit_rate[:, 2] >= bit_rate.max(axis=1) - 1e-9) and np.all(bit_rate >= satisfied - 1e-9)


def test_a_day_of_bidding_costs_what_simulated_auctions_do():
    rivals = np.random.default_rng(0).exponential(advertising.RIVAL_BID[0], 1_000_000)
    model = sd.example("advertising", days=1)
    values = sd.evaluate(model, np.where(model.start > 0, "bid 4", "pause"))
    assert values["cost"] == pytest.approx(
        advertising.AUCTIONS / 1000 * np.mean(rivals * (rivals < 4)), rel=0.005
    )


def test_no_campaign_overspends_or_reaches_more_than_everyone():
    model = sd.example("advertising", days=60, budget=7, audience=3)
    outcomes = sd.spread(model, sd.solve(model, maximize="cost"), seed=0, episodes=500).outcomes
    assert outcomes["cost"].max() == pytest.approx(advertising.BUDGET)
    assert outcomes["reach"].max() == pytest.approx(advertising.AUDIENCE)


def test_no_fixed_weights_meet_targets_that_need_a_mix():
    model = sd.example("three-targets")
    result = sd.solve(model, maximize="first", at_least={"second": 0.3, "third": 0.3})
    best = best_of(model, result, fixed_weights(model, {"first": [1], "second": [0, 2], "third": [0, 3]}))
    assert (best.meeting, best.tried, best.margin) == (0, 4, -1)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("factory", {"stock": 2}),
        ("factory", {"stock": 10**12}),
        ("radio", {"users": 0}),
        ("advertising", {"days": 0}),
    ],
)
def test_an_impossible_size_is_refused(name, size):
    with pytest.raises(sd.InputError):
        sd.example(name, **size)
