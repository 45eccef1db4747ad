"""Runs whole episodes of a strategy on a model, in compiled code."""

from typing import NamedTuple

import numpy as np

from saddlepoint.learning.temporal.compiled import draw_outcome
from saddlepoint.models.arrays import Floats, Indices, frozen
from saddlepoint.models.mdp import MDP
from saddlepoint.planning.strategy import Strategy
from saddlepoint.runtime.compiling import kernel


class _Lots(NamedTuple):
    """Runs of probabilities to draw from: the outcomes of each pair, or the entries of each node."""

    first_outcome: Indices
    probability: Floats


def episode_totals(
    model: MDP, strategy: Strategy, start: Floats, episodes: int, limit: int, rng: np.random.Generator
) -> tuple[Floats, int, int]:
    """(episodes, J) totals over at most `limit` steps, the steps taken, and how many had not ended."""
    pairs, by_outcome = model.pairs, model.pairs.outcome_rewards
    totals = np.zeros((episodes, len(model.objectives)))
    steps, unfinished = _run(
        _Lots(frozen(strategy.first_entry), frozen(strategy.probability)),
        frozen(strategy.pair),
        len(model.states) if model.horizon else 0,
        _Lots(pairs.first_outcome, pairs.probability),
        pairs.successor,
        pairs.terminal,
        pairs.rewards if by_outcome is None else by_outcome,
        by_outcome is not None,
        model.discount,
        rng.choice(len(start), episodes, p=start / start.sum()),
        limit,
        rng,
        totals,
    )
    return totals, steps, unfinished


@kernel
def _run(
    entries: _Lots,
    pair_of: Indices,
    nodes_a_step: int,
    outcomes: _Lots,
    successor: Indices,
    terminal: np.ndarray,
    rewards: Floats,
    by_outcome: bool,
    discount: float,
    starts: np.ndarray,
    limit: int,
    rng: np.random.Generator,
    totals: Floats,
) -> tuple[int, int]:
    steps = unfinished = 0
    for episode, state in enumerate(starts):
        step, weight = 0, 1.0
        while step < limit and not terminal[state]:
            pair = pair_of[draw_outcome(entries, step * nodes_a_step + state, rng)]  # type: ignore[arg-type]
            outcome = draw_outcome(outcomes, pair, rng)  # type: ignore[arg-type]
            for objective in range(len(rewards)):
                totals[episode, objective] += weight * rewards[objective, outcome if by_outcome else pair]
            state, step, weight = successor[outcome], step + 1, weight * discount
        steps += step
        unfinished += not terminal[state]
    return steps, unfinished
