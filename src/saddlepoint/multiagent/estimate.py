"""The game that a tally suggests, and how exploitable strategies are in games that could have given it."""

import numpy as np

from saddlepoint.checks.deviations import deviations
from saddlepoint.games.markov.solving import markov_equilibrium
from saddlepoint.multiagent.learned_equilibrium import Tally
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.progress import report

Strategies = tuple[Floats, Floats]  # (S, A_i)

REDRAWS = 19  # The truth is as likely to be the largest of 20 as any of these.
LEAST_TRIES = 5  # With fewer, chance may not have shown itself, and redrawing would find no doubt.
_TOLERANCE = 1e-7


def acted_in(tally: Tally) -> np.ndarray:
    """(S,) the states in which a step was taken."""
    return np.add.reduceat(tally.tries, tally.index.first_pair[:-1]) > 0


def untried(tally: Tally, least: int = 1) -> np.ndarray:
    """The pairs that were played less than `least` times, in states where a step was taken."""
    return np.flatnonzero((tally.tries < least) & acted_in(tally)[owners(tally.index.first_pair)])


def estimated_game(tally: Tally, discount: float, rng: np.random.Generator | None = None) -> MarkovGame:
    """The game with the frequencies and mean rewards that were seen; with `rng`, a Bayesian bootstrap of it.

    An untried pair pays nothing and ends play. If play ends, a last state is added to the tally's.
    """
    index, seen, missing = tally.index, tally.count > 0, untried(tally)
    count, means = tally.count[seen], tally.means[:, seen]
    weights = count.astype(np.float64)
    if rng is not None:
        weights = rng.standard_gamma(count)
        means = means + rng.standard_normal(means.shape) * np.sqrt(tally.squares[:, seen]) / count
    pair = np.append(tally.pair[seen], missing)
    weights = np.append(weights, np.ones(len(missing)))
    successor = np.append(tally.successor[seen], np.full(len(missing), -1))
    n_states = len(index.states) + bool(np.any(successor < 0))
    states, rows, columns = (each[pair] for each in index.pairs())
    return MarkovGame.from_outcomes(
        states,
        rows,
        columns,
        successor % n_states,
        weights / np.bincount(pair, weights)[pair],
        tuple(np.pad(means, [(0, 0), (0, len(missing))])),
        discount=discount,
        terminal=np.append(~acted_in(tally), True)[:n_states],
        state_names=range(n_states),
        action_names=index.actions,
    )


def solve_estimate(tally: Tally, discount: float) -> Strategies:
    """An equilibrium of the estimated game. Where no step was taken, each player picks evenly."""
    index, acted = tally.index, acted_in(tally)
    tables = [index.table(k, np.repeat(1 / index.sizes[:, k], index.sizes[:, k])) for k in range(2)]
    if acted.any():
        solved = markov_equilibrium(estimated_game(tally, discount), _TOLERANCE).strategies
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
    values, gains = deviations(game, by_choice)
    return values[:, : last + 1], float(gains.max())


def likely_exploitability(
    tally: Tally, discount: float, strategies: Strategies, rng: np.random.Generator
) -> float:
    """The largest exploitability in games redrawn from the tally.

    In the estimated game itself it says nothing, because the strategies were fitted to that game's errors.
    """
    largest = 0.0
    for done in range(REDRAWS):
        report("Estimating the exploitability", done, REDRAWS)
        largest = max(largest, judge(estimated_game(tally, discount, rng), strategies)[1])
    return largest
