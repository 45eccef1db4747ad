"""Small models with targets, whose answers can be worked out by hand."""

from collections.abc import Iterator
from typing import Any

from saddlepoint.problems.mdp import MDP

StepOutcomes = Iterator[tuple[float, Any, dict[str, float]]]


def three_targets() -> MDP:
    """One state and three actions, each serving one target: only an even mix meets all three.

    From Gattami, "Markov Games and Multi-Objective Reinforcement Learning", 2018.
    """

    def step(state: str, action: str) -> StepOutcomes:
        yield 1.0, state, {name: 0.5 * (name == action) for name in ("first", "second", "third")}

    return MDP.from_function(step, start="start", actions=["first", "second", "third"], discount=0.5)


def head_start() -> MDP:
    """One objective is paid in advance, which an opponent who picks again at every step overlooks."""

    def step(state: str, action: str) -> StepOutcomes:
        yield 1.0, "later", {"first": float(action != "second"), "second": float(action == "second")}

    actions = {"start": ["begin"], "later": ["first", "second"]}
    return MDP.from_function(step, start="start", actions=actions.get, discount=0.5)


def coin_flip() -> MDP:
    """A coin decides which objective can be served well: the targets hold on average, not in each episode."""

    def step(state: str, action: str) -> StepOutcomes:
        if state == "start":
            yield from ((0.5, side, {"first": 0.0, "second": 0.0}) for side in "AB")
        elif action == "specialise":
            yield 1.0, "end", {"first": float(state == "A"), "second": float(state == "B")}
        else:
            yield 1.0, "end", {"first": 0.2, "second": 0.2}

    actions = {"start": ["flip"], "A": ["specialise", "split"], "B": ["specialise", "split"]}
    return MDP.from_function(step, start="start", actions=actions.get, terminal="end", discount=0.9)
