"""The game that counts suggest, and how exploitable strategies are in games that could have given it."""

from dataclasses import replace

import numpy as np

from saddlepoint.checks.deviations import deviations
from saddlepoint.games.markov.solving import markov_equilibrium
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.progress import report
from saddlepoint.sources.counts import Observations
from saddlepoint.sources.estimated_model import EstimatedModel

Strategies = tuple[Floats, Floats]  # (S, A_i)

REDRAWS = 19  # The truth is as likely to be the largest of 20 as any of these.
LEAST_TRIES = 5  # With fewer, chance may not have shown itself, and redrawing would find no doubt.
_TOLERANCE = 1e-7


def acted_in(observed: Observations) -> np.ndarray:
    """(S,) the states in which a step was taken."""
    return np.add.reduceat(observed.tries, observed.index.first_pair[:-1]) > 0


def untried(observed: Observations, least: int = 1) -> np.ndarray:
    """The pairs that were played less than `least` times, in states where a step was taken."""
    return np.flatnonzero((observed.tries < least) & acted_in(observed)[owners(observed.index.first_pair)])


def estimated_game(
    observed: Observations, discount: float, rng: np.random.Generator | None = None
) -> MarkovGame:
    """The game with the frequencies and mean rewards that were seen; with `rng`, a Bayesian bootstrap of it.

    An untried pair pays nothing and ends play. If play ends, a last state is added to those seen.
    """
    counts, acted = observed.counts.where(observed.counts.count > 0), acted_in(observed)
    if rng is not None:
        doubt = rng.standard_normal(counts.means.shape) * np.sqrt(counts.scatter) / counts.count
        counts = replace(counts, count=rng.standard_gamma(counts.count), means=counts.means + doubt)
    estimate = EstimatedModel(replace(observed, counts=counts))
    pairs, actions = estimate.pairs, observed.index.actions
    live = acted[pairs.state[estimate.outcome_pair]]
    pair, successor = estimate.outcome_pair[live], pairs.successor[live]
    n_states = max(len(acted), int(successor.max(initial=0)) + 1)
    assert pairs.outcome_rewards is not None
    row, column = np.divmod(pairs.action[pair], len(actions[1]))
    return MarkovGame.from_outcomes(
        pairs.state[pair],
        row,
        column,
        successor,
        pairs.probability[live],
        tuple(pairs.outcome_rewards[:, live]),
        discount=discount,
        terminal=np.append(~acted, True)[:n_states],
        state_names=range(n_states),
        action_names=actions,
    )


def solve_estimate(observed: Observations, discount: float) -> Strategies:
    """An equilibrium of the estimated game. Where no step was taken, each player picks evenly."""
    index, acted = observed.index, acted_in(observed)
    tables = [index.table(k, np.repeat(1 / index.sizes[:, k], index.sizes[:, k])) for k in range(2)]
    if acted.any():
        solved = markov_equilibrium(estimated_game(observed, discount), _TOLERANCE).strategies
        for table, strategy in zip(tables, solved, strict=True):
            table[acted] = strategy[: len(acted)][acted]
    return tables[0], tables[1]


def judge(game: MarkovGame, strategies: Strategies) -> tuple[Floats, float]:
    """The values (2, S) and exploitability of strategies. The game may have a terminal state more."""
    last = len(strategies[0]) - 1
    by_choice = [
        np.where(game.terminal[own.state], 1.0, table[np.minimum(own.state, last), own.action])
        for own, table in zip(game.choices, strategies, strict=True)
    ]
    values, gains, *_ = deviations(game, by_choice)
    return values[:, : last + 1], float(gains.max())


def likely_exploitability(
    observed: Observations, discount: float, strategies: Strategies, rng: np.random.Generator
) -> float:
    """The largest exploitability in games redrawn from the counts.

    In the estimated game itself it says nothing, because the strategies were fitted to that game's errors.
    """
    largest = 0.0
    for done in range(REDRAWS):
        report("Estimating the exploitability", done, REDRAWS)
        largest = max(largest, judge(estimated_game(observed, discount, rng), strategies)[1])
    return largest
