"""General-sum Markov games: a quick iteration and a sure homotopy take ever longer turns."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.games.markov.nash_iteration import SWEEPS, NashIteration
from saddlepoint.games.markov.stages import StageGames, StrategyProfile
from saddlepoint.runtime.budget import Budget

_TURNS = 24
_FIRST_STEPS, _FIRST_ROUNDS, _GROWTH = 80, 100, 1.3
_FLAT_EVERY = 4  # turns


def general_sum_candidates(stages: StageGames, budget: Budget) -> Iterator[tuple[str, StrategyProfile]]:
    """Strategies worth checking, each with the name of its method.

    The homotopy's path grows fast with the number of states that have several equilibria. A prior near the
    iteration's strategies holds most of them still, and leaves the few that cycle to the homotopy.
    """
    iteration, rng = NashIteration(stages, budget), np.random.default_rng(0)
    yield "Nash iteration", iteration.boldly()
    yield "Nash iteration", iteration.calmly(_FIRST_ROUNDS)
    from saddlepoint.games.markov.homotopy import homotopy_candidates  # SciPy's LU is slow to import.
    from saddlepoint.games.markov.linearisation import Linearisation
    from saddlepoint.games.markov.polishing import polish

    system = Linearisation(stages)
    rounds, rounds_per_step = _FIRST_ROUNDS, 3 * system.cost / (SWEEPS * stages.sweep_cost)
    for turn in range(1, _TURNS + 1):
        steps = int(_FIRST_STEPS * _GROWTH**turn)
        # The iteration gets about half as much work as the homotopy, in ever longer fresh starts.
        allowed = max(steps * rounds_per_step / 2, turn > 1)
        while allowed > _FIRST_ROUNDS * (turn == 1) and budget.remains():
            rounds += _FIRST_ROUNDS // 10
            allowed -= rounds
            iteration.shake()
            yield "Nash iteration", iteration.calmly(rounds)
        if not budget.remains():
            return
        strategies = np.append(iteration.x, iteration.y)
        yield "Nash iteration", polish(system, strategies, iteration.values)[0]
        prior = np.exp(0.3 * rng.normal(size=len(system.owner)))
        if turn % _FLAT_EVERY:
            prior = 0.02 * prior + strategies
        for candidate in homotopy_candidates(system, prior, steps, budget):
            yield "logit homotopy", candidate
