"""General-sum Markov games: follow logit equilibria as the players' precision grows without limit.

At precision e^t, a choice has probability prior * exp(e^t * advantage), and a state's value is what makes
these sum to 1. For almost every prior, the solutions form a smooth path from the prior to a Nash equilibrium,
however symmetric or degenerate the game is. The path may turn back in t, so it is followed by arc length.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from saddlepoint.games.markov.linearisation import Linearisation
from saddlepoint.games.markov.polishing import normalised, polish
from saddlepoint.games.markov.stages import StrategyProfile
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report

_FIRST_POLISH, _POLISH_EVERY, _LAST_POLISH = 4.0, 1.5, 28.0  # in t
_WORTH_CHECKING = 1e-7  # what a player may gain in one step

_LARGEST_CORRECTION, _CORRECTED, _CORRECTIONS = 0.5, 3e-3, 6
_LEAST_LOGIT = -70.0  # Subnormal probabilities would slow every product.
_SHARPEST_TURN = 0.5  # a cosine


class PathPoint(NamedTuple):
    """A point near the path, or a direction."""

    logits: Floats  # log-probabilities by choice
    values: Floats  # (2, S)
    t: float

    def moved(self, length: float, direction: "PathPoint") -> "PathPoint":
        logits, values, t = direction
        return PathPoint(self.logits + length * logits, self.values + length * values, self.t + length * t)


def homotopy_candidates(
    system: Linearisation, prior: Floats, steps: int, budget: Budget
) -> Iterator[StrategyProfile]:
    """What Newton's method finds from late points of the path, which begins at the weights `prior`."""
    polish_at = _FIRST_POLISH
    for point in islice(_path(system, np.log(normalised(system, prior))), steps):
        if point.t > _LAST_POLISH or not budget.remains():
            return
        report(f"Following logit equilibria: precision {np.exp(point.t):.2g}")
        if point.t >= polish_at:
            polish_at = point.t + _POLISH_EVERY
            candidate, error = polish(system, np.exp(np.maximum(point.logits, _LEAST_LOGIT)), point.values)
            if error <= _WORTH_CHECKING:
                yield candidate


def _path(system: Linearisation, log_prior: Floats) -> Iterator[PathPoint]:
    """Points along the path, by Euler steps and Newton corrections. It ends if the path is lost."""
    stages, prior = system.stages, np.exp(log_prior)
    values = np.zeros((2, len(stages.game.states)))
    stages.evaluate(prior[: system.split], prior[system.split :], stages.rewards, values, 0.0)
    # The path begins where no advantage moves a probability much.
    first_t = -np.log(20 * max(1.0, np.abs(system.linearise(prior, values)).max()))
    point, length = PathPoint(log_prior, values, first_t), 0.5
    tangent = PathPoint(0 * log_prior, 0 * values, 1.0)
    while length > 1e-8 and point.t >= first_t:
        with np.errstate(all="ignore"):
            found = _corrected(system, log_prior, point.moved(length, tangent), min(_CORRECTED, length / 50))
        if found is not None:
            reached, onward, correction = found
            metric = _metric(reached.logits)
            cosine = _inner(metric, tangent, onward) / _inner(metric, tangent, tangent) ** 0.5
            # A sharp turn means a jump to another stretch of the path, perhaps one that runs backwards.
            if cosine > _SHARPEST_TURN:
                point, tangent = reached, onward
                strain = max(
                    (correction / (_LARGEST_CORRECTION / 3)) ** 0.5, 1.5 * (2 * abs(1 - cosine)) ** 0.5
                )
                length /= max(0.5, strain)
                yield point
                continue
        length /= 2


def _corrected(
    system: Linearisation, log_prior: Floats, point: PathPoint, enough: float
) -> tuple[PathPoint, PathPoint, float] | None:
    """The nearest point on the path, its unit tangent and the first correction's size; None if far off."""
    sizes = [2 * _LARGEST_CORRECTION]
    for _ in range(_CORRECTIONS):
        logits = point.logits - np.log(np.add.reduceat(np.exp(point.logits), system.begins))[system.owner]
        strategies, noise = np.exp(np.maximum(logits, _LEAST_LOGIT)), np.exp(-point.t)
        advantages = system.linearise(strategies, point.values)
        if not (sign := system.factorise(np.full(len(logits), noise))):
            return None
        pull = noise * (logits - log_prior)
        along = PathPoint(*system.solve(pull), 1.0)
        newton = PathPoint(*system.solve(advantages - pull), 0.0)
        square = _inner(metric := _metric(logits), along, along)
        newton = newton.moved(-_inner(metric, newton, along) / square, along)
        point = PathPoint(logits, point.values, point.t).moved(1.0, newton)
        # A logit far below 0 matters only in proportion.
        scale = 1 + np.minimum(np.abs(logits), np.abs(point.logits))
        sizes.append(max(float((np.abs(newton.logits) / scale).max()), abs(newton.t)))
        if not sizes[-1] <= sizes[-2] / 2:
            return None
        if sizes[-1] <= enough:
            return point, PathPoint(*(each * sign / square**0.5 for each in along)), sizes[1]
    return None


def _metric(logits: Floats) -> Floats:
    """How much each logit counts in lengths: by its probability, and a little in proportion to its size."""
    return np.exp(np.maximum(logits, _LEAST_LOGIT)) + 0.1 / (1 + np.abs(logits)) ** 2


def _inner(metric: Floats, one: PathPoint, other: PathPoint) -> float:
    return float((metric * one.logits) @ other.logits + one.t * other.t)
