"""A lone agent's goal as the rewards of Q-learning or of the target game, and the policy that comes of it."""

from dataclasses import replace

import numpy as np

from saddlepoint.games.target_game import target_game
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, Mask, frozen, offsets, owners
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.td.compiled import CompiledModel, train
from saddlepoint.td.learner import Learner
from saddlepoint.td.q_tables import QTables


def require_suitable(method: str, goal: Goal, discount: float) -> None:
    """Refuse a completed goal that `method` cannot pursue."""
    if method == "q-learning" and goal.objective is None and len(goal.targets) > 1:
        raise InputError(
            "q-learning has one reward: say what to maximize or minimize. "
            'For several targets, use method="minimax-q" or the default.'
        )
    if method == "minimax-q" and goal.objective is not None:
        raise InputError(
            "minimax-q takes at_least and at_most targets, and nothing to maximize or minimize. "
            'For an objective, use method="q-learning" or the default.'
        )
    if method == "minimax-q" and discount == 1:
        raise InputError("minimax-q needs a discount below 1. The default method takes undiscounted totals.")


def reward_weights(goal: LinearGoal) -> Floats:
    """(columns, J) what the learner is paid of each reward: the objective's, or else each target's."""
    return goal.direction[None] if goal.has_objective else goal.rows


def train_on_model(
    learner: Learner, model: MDP, goal: Goal, earlier: QTables | None, steps: int, rng: np.random.Generator
) -> QTables:
    """The model serves as a simulator. Episodes begin at its start."""
    if model.criterion.stages or model.average:
        raise InputError(f"{learner.method} takes a discount, and neither a horizon nor long-run averages.")
    if learner.method == "minimax-q":
        kinds = {
            kind: {t.name: t.number for t in goal.targets if t.kind == kind}
            for kind in ("at_least", "at_most")
        }
        game = target_game(
            model, at_least=kinds["at_least"], at_most=kinds["at_most"], per_step=goal.per_step
        )
        index, simulator = StateActionIndex.of(game), CompiledModel.of(game.pairs, np.eye(2), model.start)
    else:
        weights = reward_weights(goal.linear(model.objectives, model.pairs.largest_rewards))
        index, simulator = (
            StateActionIndex.of(model),
            CompiledModel.of(model.pairs, np.vstack([weights, 0 * weights]), model.start),
        )
    learner.begin(index, earlier)
    train(learner, simulator, steps, rng)
    return replace(learner.saved(index), goal=goal)


def learned_policy(tables: QTables, terminal: Mask) -> TablePolicy:
    """The first player's strategies. Q-learning takes the first of equally good actions, if that is safe."""
    index = tables.index
    first, offered = index.first_choice(0), index.offered[0]
    shares = tables.strategies[0, : len(offered)]
    played = np.flatnonzero(shares)
    if tables.method == "q-learning" and tables.discount < 1:  # Undiscounted, a fixed choice may circle.
        played = played[np.searchsorted(played, first[:-1])]
    state = owners(first)[played]
    probability = shares[played] / np.bincount(state, shares[played])[state]
    first_entry = offsets(np.bincount(state, minlength=len(index.states)))
    return TablePolicy(index.states, index.actions[0], first_entry, offered[played], probability, terminal)


def objective_values(tables: QTables, goal: Goal, terminal: Mask) -> tuple[Floats, Floats]:
    """Q-learning's own estimates (S,) and (S, A) of the objective, in the user's units."""
    scale = Criterion(tables.discount).unit(goal.per_step) * (1 if goal.maximize else -1)
    q_values = np.where(terminal[:, None], 0.0, tables.index.table(0, tables.q[0], -np.inf))
    return frozen(scale * tables.values[0] + 0.0), frozen(scale * q_values + 0.0)
