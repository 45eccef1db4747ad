"""Equilibria of games that end: by backward induction over a horizon, or by its limit at discount 1."""

import numpy as np

from saddlepoint.checks.episodic_deviations import episodic_deviations
from saddlepoint.games.markov.zero_sum_step import stage_equilibria
from saddlepoint.games.matrix.lemke_howson import lemke_howson
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.games.shortfall import not_found
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget

_SWEEPS = 20_000, 500  # of a game that is zero-sum, and of one that is not


def _step(game: MarkovGame, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each player's choices in the stage games before `values` (2, S), and the values that those give."""
    pairs, (one, two) = game.pairs, game.choices
    payoffs = np.ascontiguousarray(pairs.rewards + game.discount * (pairs.transitions @ values.T).T)
    rows, columns = np.diff(one.first), np.diff(two.first)
    if game.zero_sum:
        x, y = stage_equilibria(payoffs[0], one.first, two.first, int(rows.max()), int(columns.max()))
    else:
        x, y = np.zeros(len(one.action)), np.zeros(len(two.action))
        for state, (m, n) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
            A, B = payoffs[:, slice(*pairs.first_pair[state : state + 2])].copy()
            mixes = x[one.first[state] :][:m], y[two.first[state] :][:n]
            lemke_howson(A, B, m, n, *mixes, 0, 100 * (m + n), workspace(m, n))
    chances = x[one.of_pair] * y[two.of_pair]
    return x, y, np.array([sums_by(pairs.state, chances * paid) for paid in payoffs])


def episodic_equilibrium(game: MarkovGame, tol: float, time_limit: float | None) -> Equilibrium:
    """Under a horizon, the strategies have a row for each `(step, state)`."""
    budget, size, steps = Budget(time_limit), len(game.states), game.horizon
    game.require_end("equilibrium")
    within_limit("states times steps in a horizon", size * (steps or 1))
    values = np.zeros((2, size))
    stages: list[tuple[Floats, Floats]] = []
    for _ in range(steps or _SWEEPS[not game.zero_sum]):
        x, y, after = _step(game, values)
        settled = np.all(np.abs(after - values) <= 1e-14 * np.abs(after).max(axis=1, keepdims=True))
        values, stages = after, [(x, y), *(stages if steps else ())]
        if not budget.remains():
            raise not_found(tol, np.inf, time_limit)
        if settled and not steps:
            break
    by_choice = [np.array(each) for each in zip(*stages, strict=True)]
    values, gains, sizes = episodic_deviations(game, by_choice)
    if not (share := float(np.max(gains / np.maximum(sizes, 1e-300)))) <= tol:
        raise not_found(tol, share, None)
    first, second = (
        np.vstack(list(map(own.table, each))) for own, each in zip(game.choices, by_choice, strict=True)
    )
    timed = [(step, state) for step in range(steps or 0) for state in game.states]
    return Equilibrium(
        strategies=(first, second),
        values=None if game.start is None else tuple((values[:, :size] @ game.start).tolist()),
        exploitability=float(gains.max()),
        actions=game.actions,
        method="backward induction",
        states=Labels(timed, "state") if steps else game.states,
        terminal=np.tile(game.terminal, steps or 1),
        state_values=values,
    )
