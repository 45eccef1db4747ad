"""The best ratio of two totals, by Dinkelbach's rounds of the target game."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracle import P
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import SMALLEST_SIZE, LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.denominators import capped
from saddlepoint.targets.play import Outcome

Played = tuple[LinearGoal, Outcome[P]]

_ROUNDS = 60


def best_ratio(
    goal: LinearGoal, play: Callable[[LinearGoal], Played[P]], tol: float, budget: Budget, exact: bool
) -> Played[P]:
    """Maximise `above - level * below`, and raise the level to the answer's ratio until that stands still.

    At the best level itself a policy that earns 0 / 0 ties with the best. So the search plays a little
    above it, where any better ratio wins however small its totals, and the answer is played a little below.
    No step lowers `below`, so that answer's proof holds at the best level too.
    """
    ratio = goal.ratio
    assert ratio is not None
    level, best, nudge, kept = 0.0, -np.inf, 0.0, None
    for _ in range(_ROUNDS):
        played, outcome = play(goal.at_level(level))
        if not outcome.optimised:
            return kept or (played, outcome)
        if kept is None and not outcome.unbounded and not ratio.below @ outcome.mixture.totals > 0:
            _refuse_free_gain(goal, outcome, exact)
            played, outcome = play(replace(goal, direction=ratio.below))
            if outcome.unbounded and goal.yardstick is not None:
                played, outcome = _round_a_loop(goal, outcome, play, tol)
            outcome = replace(outcome, proof=None)
        if outcome.unbounded:
            loops = [each.values for each in outcome.responses if each.ray]
            gaining = [ratio.of(each) for each in loops if played.direction @ each > 0]
            if not np.isfinite(level := max(gaining, default=np.inf)):
                return played, outcome
            level += tol / 10 * abs(level)
            continue
        totals, collected = outcome.mixture.totals, outcome.mixture.collected
        _refuse_free_gain(goal, outcome, exact)
        if kept is not None and not ratio.of(totals) > best + nudge / 2:
            break
        if not np.isfinite(best := ratio.of(totals)):
            if exact and budget.remains():
                raise InputError(
                    f"The ratio {quoted(ratio.name)} divides by 0 under every policy"
                    f"{' that meets the targets' * bool(len(goal.levels))}. Choose another objective."
                )
            return played, outcome
        kept = played, outcome
        least = 0 if collected is None else SMALLEST_SIZE * np.abs(ratio.above) @ collected
        nudge = tol / 10 * max(abs(best), float(least / (ratio.below @ totals)))
        if not budget.remains():
            return kept[0], replace(kept[1], proof=kept[1].proof if best >= level else None)
        level = best + nudge
    if kept is None:
        return played, outcome
    if not nudge:  # The ratio is exactly 0, and the last round was played there.
        return kept[0], replace(kept[1], proof=outcome.proof if level == best else None)
    played, outcome = play(goal.at_level(best - nudge))
    if outcome.optimised and not outcome.unbounded and ratio.of(outcome.mixture.totals) >= best - nudge:
        return played, outcome
    if outcome.unbounded:  # A loop with the best ratio gains at any lower level, and by rounding at it.
        outcome = play(goal.at_level(best + tol / 200 * abs(best)))[1]
        return kept[0], replace(kept[1], proof=None if outcome.unbounded else outcome.proof)
    return kept[0], replace(kept[1], proof=None)


def _round_a_loop(
    goal: LinearGoal, unbounded: Outcome[P], play: Callable[[LinearGoal], Played[P]], tol: float
) -> Played[P]:
    """Where loops raise the denominator without end: a mixture that takes the best of them for a while."""
    assert goal.ratio is not None
    level = max(goal.ratio.of(each.values) for each in unbounded.responses if each.ray)
    asked = goal.at_level(level - (tol / 10 * abs(level) or 1.0))
    outcome = play(capped(asked, goal.ratio.below, unbounded))[1]
    mixture = replace(outcome.mixture, multipliers=outcome.mixture.multipliers[:-1])
    return asked, replace(outcome, mixture=mixture)


def _refuse_free_gain(goal: LinearGoal, outcome: Outcome[P], exact: bool) -> None:
    ratio, totals, collected = goal.ratio, outcome.mixture.totals, outcome.mixture.collected
    assert ratio is not None
    rounding = 0 if collected is None else 1e-9 * np.abs(ratio.above) @ collected
    if exact and not ratio.below @ totals > 0 and ratio.above @ totals > rounding:
        raise InputError(
            f"The ratio {quoted(ratio.name)} has no best: a policy gains above the line while what it is "
            "divided by is 0. Add a target above 0 on that."
        )
