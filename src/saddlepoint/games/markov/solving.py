"""A stationary equilibrium of a Markov game. Methods propose; best responses decide."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.checks.deviations import deviations, resolution
from saddlepoint.games.markov.general_sum import general_sum_candidates
from saddlepoint.games.markov.stages import Candidate, Stages
from saddlepoint.games.markov.zero_sum import zero_sum_candidates
from saddlepoint.models.arrays import Floats, frozen
from saddlepoint.models.equilibrium import Equilibrium
from saddlepoint.models.errors import SolverError
from saddlepoint.models.markov_game import MarkovGame
from saddlepoint.planning.chain import EPSILON
from saddlepoint.runtime.budget import Budget

DEFAULT_SECONDS = 600


def markov_equilibrium(game: MarkovGame, tol: float, time_limit: float | None = None) -> Equilibrium:
    """Strategies from which no player gains more than `tol` times their range of payoffs, in any state."""
    if tol < (finest := resolution(game.discount)):
        raise SolverError(
            f"At discount {game.discount}, rounding hides gains below {finest:.1e} times the range of payoffs, "
            f"so tol={tol:g} cannot be checked. Pass a tol of at least {1.1 * finest:.1e}."
        )
    seconds = DEFAULT_SECONDS if time_limit is None else time_limit
    stages, budget, nearest = Stages(game), Budget(seconds), np.inf
    for method, (x, y, guess) in _candidates(stages, tol, budget):
        values, gains = deviations(game, (x, y), guess * stages.scales)
        nearest = min(nearest, (gains / stages.scales[:, 0]).max())
        if nearest <= tol:
            return _equilibrium(game, method, x, y, values, float(gains.max()))
    cause = "was found" if budget.remains() else f"was found in {seconds:g} s (the time_limit)"
    raise SolverError(
        f"No equilibrium within tol={tol:g} {cause}. In the nearest strategies a player could still gain "
        f"{nearest:.3g} times their range of payoffs; a larger tol or a smaller discount may help."
    )


def _candidates(stages: Stages, tol: float, budget: Budget) -> Iterator[tuple[str, Candidate]]:
    # Constant-sum games, and those in which the players use different units, are zero-sum once scaled.
    if np.abs(stages.rewards[0] + stages.rewards[1]).max() <= tol * (1 - stages.discount) / 8:
        yield from (("safeguarded Newton", each) for each in zero_sum_candidates(stages, tol, budget))
    else:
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
        state_values=frozen(values),
        bound=bound if game.zero_sum else None,
    )
