"""The best policy over a finite horizon: backward induction."""

import numpy as np

from saddlepoint.models.arrays import Floats
from saddlepoint.planning.chain import EPSILON, largest
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.runtime.progress import report


class HorizonPlanner(Planner):
    def _begin(self) -> None:
        assert self.model.horizon is not None
        self._shape = (self.model.horizon, self.pairs.n_states)

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards, steps = self.pairs.weighted(weights), self._shape[0]
        choice, potential = np.empty(self._shape, dtype=np.int32), np.empty(self._shape)
        values = np.zeros(self.pairs.n_states)
        for step in reversed(range(steps)):
            scores = self.pairs.transitions @ (self.model.discount * values)
            scores += rewards
            choice[step] = self.greedy(scores)
            values = potential[step] = scores[choice[step]]
            if step % 64 == 63:
                report("backward induction", steps - step, steps)
        self.choice = choice.ravel()
        rounding = 2 * steps * EPSILON * largest(potential)
        return Plan(self.choice, values, potential, rounding, rounding)
