"""Each kind of model with each kind of question: it works and verifies, or is refused in words.

The manual's table says which, and is the source of these cases.
"""

from pathlib import Path

import numpy as np
import pytest

import saddlepoint as sd

MOVES = np.array([[[0.9, 0.1], [0.6, 0.4]], [[0.7, 0.3], [0.1, 0.9]]])
PAID = {"gain": [[1, 2], [1, 3]], "wear": [[1, 2], [1, 3]], "hours": [[1, 2], [1, 2]]}
OPTIONS = {"start": 0, "horizon": 4}
GOAL = {"maximize": "gain", "at_most": {"wear": 7}}


def plain(moves=MOVES):
    return sd.MDP(moves, PAID, **OPTIONS)


def step(state, action, shock):
    worn = np.minimum(action + shock, 1)
    return {"worn": worn}, {"gain": 1 + action, "wear": 1 + action * state.worn, "hours": 1 + action}


MODELS = {
    "a table or arrays": plain,
    "`from_dynamics`": lambda: sd.MDP.from_dynamics(
        step, state={"worn": range(2)}, actions=range(2), noise={0: 0.8, 1: 0.2}, start=(0,), horizon=4
    ),
    "durations or rates": lambda: sd.MDP(
        MOVES, PAID, duration="hours", **OPTIONS | {"horizon": None}, discount=0.8
    ),
    "a fleet": lambda: sd.Fleet([plain()]),
    "intervals": lambda: sd.MDP.from_intervals(MOVES - 0.05, MOVES + 0.05, PAID, **OPTIONS),
    "scenarios": lambda: sd.MDP.from_scenarios([plain(), plain(MOVES[::-1])]),
    "counts": lambda: sd.MDP.from_counts(np.round(100 * MOVES), PAID, **OPTIONS),
}


def solved(model, **goal):
    result = sd.solve(model, **goal)
    return result.status == "met" and sd.verify(model, result)


QUESTIONS = {
    "ratios": lambda model: solved(model, maximize="gain", at_most={"wear / hours": 1.2}),
    "chances, CVaR": lambda model: solved(model, maximize="gain", at_most={"P(wear > 8)": 0.3}),
    "limits at each step": lambda model: solved(model, maximize="gain", at_most={"wear each step": 1.5}),
    "`form=`": lambda model: solved(model, **GOAL, form=sd.Tree(leaves=2)),
    "`sweep`": lambda model: len(sd.sweep(model, maximize="gain", at_most={"wear": [6, 7]}).results) == 2,
    "`frontier`": lambda model: len(sd.frontier(model, ["gain", "wear"], minimize="wear").points) > 1,
    "`spread`": lambda model: len(sd.spread(model, sd.solve(model, **GOAL), seed=0).figures["gain"]) > 1,
}


def promised():
    page = (Path(__file__).parents[1] / "docs" / "which-method.md").read_text("utf-8")
    lines = page.partition("## What goes together")[2].partition("\n## ")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|")
    return {
        (row[0], question): cell for row in rows for question, cell in zip(header[1:], row[1:], strict=True)
    }


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("kind", MODELS)
def test_a_pair_works_or_is_refused_as_the_manual_says(kind, question):
    model = MODELS[kind]()
    if promised()[kind, question] == "yes":
        assert QUESTIONS[question](model)
    else:
        with pytest.raises(sd.InputError):
            QUESTIONS[question](model)


@pytest.mark.parametrize(
    ("targets", "form"),
    [
        (["P(wear > 8)", "wear each step"], None),
        (["P(wear > 8)"], sd.Tree()),
        (["wear each step"], sd.Tree()),
    ],
)
def test_a_goal_takes_one_of_risk_steps_and_a_form(targets, form):
    with pytest.raises(sd.InputError):
        sd.solve(plain(), maximize="gain", at_most=dict.fromkeys(targets, 1), form=form)
