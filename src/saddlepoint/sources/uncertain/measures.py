"""A policy's worst objective and slacks, with the model of them that `Ascent` climbs."""

from collections import deque
from dataclasses import dataclass
from functools import cache

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.uncertain.adversaries import OtherPlayer, Scenarios, Stepwise
from saddlepoint.sources.uncertain.ascent import Point
from saddlepoint.sources.uncertain.flow import Flow
from saddlepoint.sources.uncertain.nearby import Linear, Nearby, Opposed

_REMEMBERED = 3  # policies whose worst cases stay in the model
_STEEPEST = 1e4  # sizes in one step, past which a penalty would leave a matrix game no digits


@dataclass(frozen=True, eq=False)
class Scores:
    """The objective and each target's slack, as shares of their sizes: `weights @ totals - levels`."""

    weights: Floats  # (1 + m, J)
    levels: Floats  # (1 + m,)
    sizes: Floats  # (1 + m,)


class ScenarioScores:
    """Every quantity in every scenario is a row. `seen` are policies with their scores (K, 1 + m)."""

    def __init__(self, adversary: Scenarios, scores: Scores) -> None:
        self.adversary, self.scores = adversary, scores
        self.seen: list[tuple[Floats, Floats]] = []

    def __call__(self, policy: Floats) -> Point | None:
        if not self.adversary.ends(policy):
            return None
        scores, pairs, scenarios = self.scores, self.adversary.pairs, self.adversary.models.scenarios
        flows = [Flow(each.pairs, policy, each.discount) for each in scenarios]
        visits = [flow.visits(each.needed_start) for flow, each in zip(flows, scenarios, strict=True)]
        totals = [
            flow.pairs.rewards @ (own[pairs.state] * policy) for flow, own in zip(flows, visits, strict=True)
        ]
        self.seen.append((policy, earned := totals @ scores.weights.T - scores.levels))

        def nearby() -> Nearby:
            slopes = [flow.slopes(own, scores.weights) for flow, own in zip(flows, visits, strict=True)]
            return Linear(np.indices(earned.shape)[1].ravel(), earned.ravel(), pairs, np.vstack(slopes))

        return Point(policy, earned.min(axis=0), cache(nearby))


class StepwiseScores:
    """Each quantity has its own worst case.

    Another policy gains at least its worst advantages, summed over the visits in its own worst case. Those
    are not known in advance, so each row stands for the visits of one of the latest policies.
    """

    def __init__(self, adversary: Stepwise, scores: Scores) -> None:
        self.adversary, self.scores = adversary, scores
        self._each = [adversary.another() for _ in scores.levels]
        self._guesses: list[Floats | None] = [None] * len(scores.levels)
        self._recent: deque[Floats] = deque(maxlen=_REMEMBERED)

    def __call__(self, policy: Floats) -> Point | None:
        adversary, weights = self.adversary, self.scores.weights
        if not adversary.ends(policy):
            return None
        worst = [
            each.worst(policy, own, guess)
            for each, own, guess in zip(self._each, weights, self._guesses, strict=True)
        ]
        self._guesses = [each.values for each in worst]
        earned = np.array([each.total for each in worst]) - self.scores.levels
        flows = (Flow(each.pairs, policy, adversary.discount) for each in worst)
        own = np.array([flow.visits(adversary.start, None, 1e-4) for flow in flows])
        # A state that is not reached yet should improve too.
        own = np.maximum(own, 1e-9 * own.mean())
        self._recent.append(own)

        @cache
        def advantages() -> Floats:
            return np.array(
                [
                    each.advantages(row, its.values)
                    for each, row, its in zip(self._each, weights, worst, strict=True)
                ]
            )

        def nearby() -> Nearby:
            visits = np.vstack([own, *(each for each in self._recent if each is not own)])
            quantity = np.arange(len(visits)) % len(own)
            if isinstance(adversary, OtherPlayer):
                bounded = advantages().clip(-_STEEPEST, _STEEPEST)
                return Opposed(quantity, earned[quantity], adversary.models, visits, bounded)
            slopes = visits[:, adversary.pairs.state] * advantages()[quantity]
            return Linear(quantity, earned[quantity], adversary.pairs, slopes)

        return Point(policy, earned, nearby)
