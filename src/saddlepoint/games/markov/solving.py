"""A stationary equilibrium of a Markov game. Methods propose; best responses decide."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from saddlepoint.checks.deviations import Deviations, absolute_totals, deviations, resolution
from saddlepoint.games.markov.general_sum import general_sum_candidates
from saddlepoint.games.markov.stages import StageGames, StrategyProfile
from saddlepoint.games.markov.subgames import subgame
from saddlepoint.games.markov.zero_sum import zero_sum_candidates
from saddlepoint.games.penalties import Penalties, may_have_penalties
from saddlepoint.games.shortfall import not_found
from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget

DEFAULT_SECONDS = 600
_EXACT = 1_000  # times the check's resolution
_EXTRA_CANDIDATES = 3
_NEARLY = 1e-6  # a gain, as a share of the range of rewards, that may be rounding's doing
_WORTH_NEWTON = 0.01  # a gain, as a share of a total

# A method, strategies by choice, and perhaps a guess of their values.
Proposal = tuple[str, Floats, Floats, Floats | None]


def markov_equilibrium(game: MarkovGame, tol: float, time_limit: float | None = None) -> Equilibrium:
    """Strategies from which no player gains more than `tol` times the size of their total, in any state."""
    if tol < (finest := resolution(game.discount)):
        raise SolverError(
            f"tol={tol:g} cannot be checked: at discount {game.discount}, rounding hides gains below "
            f"{finest:.1e} times the size of a total. Pass a tol of at least {1.1 * finest:.1e}."
        )
    seconds = DEFAULT_SECONDS if time_limit is None else time_limit
    return _solved(game, tol, Budget(seconds), seconds)


def _solved(game: MarkovGame, tol: float, budget: Budget, seconds: float) -> Equilibrium:
    best, nearest, passed = None, np.inf, 0
    for method, found, (x, y) in _checked(game, tol, budget, seconds):
        if (error := _error(game, x, y, found, tol)) < nearest:
            nearest = error
            best = _equilibrium(game, method, x, y, found) if error <= tol else None
        # An answer that is exact to rounding is usually at hand, so try for more than `tol`.
        passed += best is not None
        exact = found.gains <= _EXACT * resolution(game.discount) * found.scales
        if (error <= tol and exact.all()) or passed > _EXTRA_CANDIDATES or not budget.remains():
            break
    if best is None:
        raise not_found(tol, nearest, None if budget.remains() else seconds)
    return best


def _error(game: MarkovGame, x: Floats, y: Floats, found: Deviations, tol: float) -> float:
    """The largest gain as a share of the size of the total from that state, or a bound within `tol`."""

    def share(sizes: Floats) -> float:
        # An offset makes totals large, and must not excuse a gain on the scale of a step's whole range.
        sizes = np.minimum(sizes, game.payoff_ranges[:, None])
        return float(np.divide(found.gains, sizes, out=np.zeros(sizes.shape), where=found.gains > 0).max())

    weight = max(SMALLEST_SIZE, resolution(game.discount) / tol)
    sizes = np.maximum(np.abs(found.values), weight * found.least)
    if (error := share(sizes)) <= tol or error == share(np.full(sizes.shape, np.inf)):
        return error
    return share(np.maximum(sizes, weight * absolute_totals(game, (x, y))))


def _checked(
    game: MarkovGame, tol: float, budget: Budget, seconds: float
) -> Iterator[tuple[str, Deviations, tuple[Floats, Floats]]]:
    rewards = game.pairs.rewards
    for method, x, y, guess in _proposals(game, tol, budget, seconds):
        yield method, (found := deviations(game, (x, y), guess)), (x, y)
        # The right actions may be played, with too few digits for the states of small totals.
        if guess is not None and _near(game, found) and tol < _error(game, x, y, found, tol) < _WORTH_NEWTON:
            from saddlepoint.games.markov.continuation import continued  # SciPy's LU is slow to import.

            if sharp := continued(game, rewards, rewards, x, y, budget):
                yield method, deviations(game, sharp), sharp


def _near(game: MarkovGame, found: Deviations) -> bool:
    return bool(np.all(found.gains.max(axis=1) <= _NEARLY * game.payoff_ranges))


def _proposals(game: MarkovGame, tol: float, budget: Budget, seconds: float) -> Iterator[Proposal]:
    penalties = None
    if may_have_penalties(game.pairs.rewards[0], game.pairs.rewards[1]):
        penalties, choices = Penalties(game.pairs.rewards), game.choices
        if kept := penalties.spared([each.of_pair for each in choices], [each.state for each in choices]):
            with suppress(SolverError):
                found = _solved(subgame(game, kept)[0], tol, budget, seconds)
                x, y = (
                    table[own.state, own.action] for table, own in zip(found.strategies, choices, strict=True)
                )
                yield found.method, x, y, None
    stages = StageGames(game)
    plain = (
        (method, x, y, guess * stages.scales) for method, (x, y, guess) in _candidates(stages, tol, budget)
    )
    yield from islice(plain, 1)
    penalties = penalties or Penalties(game.pairs.rewards)
    milder = penalties.milder(1 / (1 - game.discount))
    searches = [*(_by_way_of(game, mild, penalties.rewards, budget) for mild in milder), plain]
    while searches:  # Any of them may go on for long, so they take turns.
        search = searches.pop(0)
        if turn := next(search, None):
            yield turn
            searches.append(search)


def _by_way_of(game: MarkovGame, mild: Floats, true: Floats, budget: Budget) -> Iterator[Proposal]:
    from saddlepoint.games.markov.continuation import continued

    stages = StageGames(subgame(game, rewards=mild)[0])
    for method, (x, y, _) in _candidates(stages, resolution(game.discount), budget):
        yield method, x, y, None
        solved = _near(stages.game, deviations(stages.game, (x, y)))
        if solved and (found := continued(game, mild, true, x, y, budget)):
            yield method, *found, None


def _candidates(stages: StageGames, tol: float, budget: Budget) -> Iterator[tuple[str, StrategyProfile]]:
    # Constant-sum games, and those in which the players use different units, are zero-sum once scaled.
    if np.ptp(stages.rewards[0] + stages.rewards[1]) <= min(1e-12, tol * (1 - stages.discount) / 8):
        yield from (("safeguarded Newton", each) for each in zero_sum_candidates(stages, tol, budget))
    # A zero-sum game gets here only if rounding has defeated its own method.
    yield from general_sum_candidates(stages, budget)


def _equilibrium(game: MarkovGame, method: str, x: Floats, y: Floats, found: Deviations) -> Equilibrium:
    values, gain = found.values, float(found.gains.max())
    # The game's value lies between what the two strategies guarantee.
    bound = gain + float(
        2 * resolution(game.discount) * found.scales.max() + 4 * EPSILON * np.abs(values).max()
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
