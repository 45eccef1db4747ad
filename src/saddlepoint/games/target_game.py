"""The reduction of targets to a zero-sum Markov game (Gattami, 2018)."""

from typing import Unpack

import numpy as np

from saddlepoint.problems.arrays import owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, GoalArguments
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP


def target_game(model: MDP, **targets: Unpack[GoalArguments]) -> MarkovGame:
    """The game in which an opponent picks, at every step, the target by which the agent is paid.

    It pays r(s, a, j) = r_j(s, a) - (1 - discount) * target_j, negated for an at-most target. A step that
    ends the episode also bears the share of the steps that it cuts off. Where the game's value is at least
    0, the agent's strategy meets every target. Below 0 nothing follows, because this opponent is stronger
    than the targets are: `solve` may still meet them.
    """
    if not isinstance(model, MDP):
        raise InputError(f"target_game takes an MDP, not a {type(model).__name__}.")
    model.require_steps("target_game")
    goal = Goal.parse(targets)
    if goal.objective is not None or not goal.targets:
        raise InputError(
            "target_game takes at_least and at_most targets, and nothing to maximize or minimize."
        )
    if model.discount == 1 or model.criterion.stages is not None:
        raise InputError(
            "target_game needs a discount below 1 and no horizon. `solve` takes the other kinds."
        )
    model = model.including(goal.names)
    goal.check_ratios(model.objectives, model.pairs.rewards)
    pairs, discount, count = model.pairs, model.discount, len(goal.targets)
    linear = goal.linear(model.objectives, pairs.largest_rewards, model.criterion.unit(goal.per_step))
    # Paying by outcome shows a learner no more than samples of the model would.
    pair = owners(pairs.first_outcome)
    shares = 1 - discount + discount * pairs.terminal[pairs.successor]
    rewards = linear.rows @ pairs.outcome_pay() - np.outer(linear.levels, shares)
    return MarkovGame.from_outcomes(
        np.tile(pairs.state[pair], count),
        np.tile(pairs.action[pair], count),
        np.repeat(np.arange(count), len(pair)),
        np.tile(pairs.successor, count),
        np.tile(pairs.probability, count),
        rewards.ravel(),
        discount=discount,
        start=model.start,
        terminal=pairs.terminal,
        state_names=model.states,
        action_names=(model.actions, [str(each) for each in goal.targets]),
    )
