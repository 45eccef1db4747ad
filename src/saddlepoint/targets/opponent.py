"""The opponent, who chooses the weights that the oracle is asked about."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.dual_model import DualModel
from saddlepoint.targets.master import Mixture

# Newton steps end after this many in a row that found nothing better.
_MISSES = 3
# After this many policies in a row that did not help the master, its own multipliers are asked about.
_SETBACKS = 2


@dataclass(frozen=True, eq=False)
class Query:
    point: Floats  # (m,) the weight of each target's slack
    stake: float = 0.0  # about how much the answer can change; 0 asks for an answer that proves its bound


class Opponent:
    """Asks about the master's own multipliers: Kelley's method, which ends at an exact vertex."""

    def __init__(self, goal: LinearGoal) -> None:
        self.goal = goal

    def weights(self, point: Floats) -> Floats:
        """(J,) the weights on objectives at a point."""
        return self.goal.direction + point / self.goal.sizes @ self.goal.rows

    def propose(self, mixture: Mixture, wanted: float) -> Query:
        """The next question. Play is over once the mixture is within `wanted` of the best."""
        return Query(mixture.multipliers * self.goal.sizes)

    def learn(
        self, query: Query, response: Response[object], mixture: Mixture, gain: float, helped: bool
    ) -> bool:
        """Hear how much the answer gains on `mixture` at the master's prices. Returns whether to go on."""
        return helped


class SmoothOpponent(Opponent):
    """Needs far fewer answers on a large model, where the master's multipliers swing widely.

    Quasi-Newton steps find the best weights; short steps from there towards the master's multipliers then
    surround them with policies to mix. Whenever that stalls, it asks as `Opponent` does.
    """

    def __init__(self, goal: LinearGoal, known: Sequence[Response[object]]) -> None:
        super().__init__(goal)
        self._model = DualModel(goal)
        self._misses = self._setbacks = 0
        self._steps_left = 20 + 3 * len(goal.levels)
        self._radius: float | None = None  # how far above its least the model is where policies are sought
        self._proved: Floats | None = None
        self._last_resort = False
        self._values = [each.values for each in known]
        self._flat = False  # one target, and different weights have brought the same values
        for response in known:
            if (point := self._point_of(response)) is not None:
                self._model.observe(point, response.values, bend=True)

    def _point_of(self, response: Response[object]) -> Floats | None:
        """The point at which `response` answered an earlier question, if this goal has such a point."""
        if response.weights is None or response.ray:
            return None
        goal, scale = self.goal, np.abs(response.values) + 1e-300
        rows = goal.rows / goal.sizes[:, None] * scale
        point = np.linalg.lstsq(rows.T, (response.weights - goal.direction) * scale)[0].clip(0)
        if np.abs(self.weights(point) - response.weights) @ scale > 1e-9 * np.abs(response.weights) @ scale:
            return None
        return point if goal.has_objective else point / point.sum() if point.any() else None

    def _seeking(self, mixture: Mixture) -> bool:
        """Whether the master is still after a margin of 0, while the weights already count the objective."""
        return self.goal.has_objective and not mixture.held

    def propose(self, mixture: Mixture, wanted: float) -> Query:
        model, seeking, aim = self._model, self._seeking(mixture), super().propose(mixture, wanted).point
        gap = np.inf if seeking else model.value - mixture.value
        self._last_resort = self._flat and not seeking
        if self._last_resort:
            return Query(aim)
        if gap <= 0.7 * wanted and self._proved is not model.centre:
            self._proved = model.centre
            return Query(model.centre)
        if self._radius is None:
            point, decrease = (model.centre, model.size) if model.value == np.inf else model.descent()
            if (
                self._misses < _MISSES
                and self._steps_left
                and decrease > 3 * wanted
                and not model.running_away
            ):
                self._steps_left -= 1
                return Query(point, decrease)
            self._radius = min(decrease, 1e-3 * model.size)
        if model.curvature is None or self._setbacks >= _SETBACKS:
            self._last_resort = True
            return Query(aim * model.size if seeking else aim)
        self._radius = max(self._radius, wanted, 0 if seeking else gap / 50)
        direction = aim if seeking else aim - model.centre
        length = min(model.length(direction, self._radius), np.inf if seeking else 0.5)
        return Query(model.centre + length * direction, max(wanted, min(self._radius, gap)))

    def learn(
        self, query: Query, response: Response[object], mixture: Mixture, gain: float, helped: bool
    ) -> bool:
        model, seeking = self._model, self._seeking(mixture)
        if self._flat and not seeking:
            return helped
        if len(query.point) == 1 and query.stake:
            same = np.isclose(response.values, np.reshape(self._values, (-1, len(response.values))), 1e-9, 0)
            self._flat |= bool(same.all(axis=1).any())
            self._values = [*self._values, response.values]
        better = not response.ray and model.observe(query.point, response.values, bend=self._radius is None)
        if self._radius is None:
            self._misses = 0 if better else self._misses + 1
            return not (seeking and model.running_away)
        useful = gain > (-mixture.value if seeking else (model.value - mixture.value) / 3)
        self._radius *= 0.9 if useful else 4
        self._setbacks = 0 if helped else self._setbacks + 1
        if seeking:
            return not self._last_resort and self._radius < 1e-2 * model.size and not model.running_away
        return helped or not self._last_resort
