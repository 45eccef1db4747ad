"""A stationary equilibrium of a Markov game. Methods propose; best responses decide."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.checks.deviations import deviations, resolution
from saddlepoint.games.markov.general_sum import general_sum_candidates
from saddlepoint.games.markov.stages import StageGames, StrategyProfile
from saddlepoint.games.markov.zero_sum import zero_sum_candidates
from saddlepoint.games.shortfall import not_found
from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget

DEFAULT_SECONDS = 600
_EXACT = 1_000  # times the check's resolution
_EXTRA_CANDIDATES = 3


def markov_equilibrium(game: MarkovGame, tol: float, time_limit: float | None = None) -> Equilibrium:
    """Strategies from which no player gains more than `tol` times their range of payoffs, in any state."""
    if tol < (finest := resolution(game.discount)):
        raise SolverError(
            f"tol={tol:g} cannot be checked: at discount {game.discount}, rounding hides gains below "
            f"{finest:.1e} times the range of payoffs. Pass a tol of at least {1.1 * finest:.1e}."
        )
    seconds = DEFAULT_SECONDS if time_limit is None else time_limit
    stages, budget = StageGames(game), Budget(seconds)
    best, nearest, passed = None, np.inf, 0
    for method, (x, y, guess) in _candidates(stages, tol, budget):
        values, gains = deviations(game, (x, y), guess * stages.scales)
        if (error := (gains / stages.scales[:, 0]).max()) < nearest:
            nearest = error
            best = _equilibrium(game, method, x, y, values, float(gains.max())) if error <= tol else None
        # Beside one huge penalty, what decides a game is a tiny share of the range: try for more than `tol`.
        passed += best is not None
        if (passed and nearest <= _EXACT * finest) or passed > _EXTRA_CANDIDATES or not budget.remains():
            break
    if best is None:
        raise not_found(tol, nearest, None if budget.remains() else seconds)
    return best


def _candidates(stages: StageGames, tol: float, budget: Budget) -> Iterator[tuple[str, StrategyProfile]]:
    # Constant-sum games, and those in which the players use different units, are zero-sum once scaled.
    if np.ptp(stages.rewards[0] + stages.rewards[1]) <= min(1e-12, tol * (1 - stages.discount) / 8):
        yield from (("safeguarded Newton", each) for each in zero_sum_candidates(stages, tol, budget))
    # A zero-sum game gets here only if rounding has defeated its own method.
    yield from general_sum_candidates(stages, budget)


def _equilibrium(
    game: MarkovGame, method: str, x: Floats, y: Floats, values: Floats, gain: float
) -> Equilibrium:
    # The game's value lies between what the two strategies guarantee.
    bound = gain + float(
        2 * resolution(game.discount) * game.payoff_ranges[0] + 4 * EPSILON * np.abs(values).max()
    )
    return Equilibrium(
        strategies=(frozen(game.choices[0].table(x)), frozen(game.choices[1].table(y))),
        values=None if game.start is None else tuple((values @ game.start).tolist()),
        exploitability=gain,
        actions=game.actions,
        method=method,
        states=game.states,
        terminal=game.terminal,
        state_values=frozen(values),
        bound=bound if game.zero_sum else None,
    )
