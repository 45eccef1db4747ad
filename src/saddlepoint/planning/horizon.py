"""The best policy over a finite horizon: backward induction."""

import numpy as np

from saddlepoint.linalg.chain import EPSILON, largest
from saddlepoint.linalg.stages import Stages
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.progress import report


class HorizonPlanner(Planner):
    def _begin(self) -> None:
        self._only: tuple[np.ndarray, np.ndarray] | None = None
        assert self.model.criterion.stages is not None
        self._shape = (self.model.criterion.stages, self.pairs.n_states)

    def restricted(self, node: np.ndarray, pair: np.ndarray) -> tuple[Planner, np.ndarray]:
        planner, ours = super().restricted(node, pair)
        assert isinstance(planner, HorizonPlanner)
        planner._only = (
            np.searchsorted(node, np.arange(self._shape[0] + 1) * self._shape[1]),
            np.searchsorted(ours, pair),
        )
        return planner, ours

    def _masked(self, scores: Floats, step: int) -> Floats:
        """The scores of the pairs that are allowed at `step`, and -inf for the others."""
        assert self._only is not None
        first, pair = self._only
        masked, allowed = np.full(len(scores), -np.inf), pair[first[step] : first[step + 1]]
        masked[allowed] = scores[allowed]
        return masked

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards, steps = self.pairs.weighted(weights), self._shape[0]
        choice, potential = np.empty(self._shape, dtype=np.int32), np.empty(self._shape)
        values, shortfall = np.zeros(self.pairs.n_states), 0.0
        for step in reversed(range(steps)):
            later = values
            if (closing := self.pairs.closing) is not None and step >= steps - 2:
                offered = (closing == (step == steps - 1)) | self.pairs.terminal[self.pairs.state]
                rewards = np.where(offered, self.pairs.weighted(weights), -np.inf)
            scores = rewards if self._only is None else self._masked(rewards, step)
            values = self.sweep(scores, later, (choice[step], potential[step]))[1]
            if 0 < step < steps - (closing is not None) and self._only is None and not self.budget.remains():
                # Earlier steps repeat this choice. Each adds an amount within the range of what this one did.
                added, counts = values - later, np.cumsum(self.model.discount ** np.arange(1, step + 1))
                choice[:step], potential[:step] = choice[step], values + added.max() * counts[::-1, None]
                values, shortfall = potential[0], float(np.ptp(added) * counts[-1])
                break
            if step % 64 == 63:
                report("backward induction", steps - step, steps)
        self.choice = choice.ravel()
        rounding = 2 * steps * EPSILON * largest(potential)
        if rounding > accuracy(values) and not shortfall:  # Only what the policy collects is rounded.
            paid = self.pairs.magnitudes(weights)
            sizes = Stages(self.pairs, Strategy.always(self.choice), self.model.discount).values(
                paid[self.choice]
            )
            rounding = 2 * steps * EPSILON * self.from_start(sizes[: len(values)])
        return Plan(self.choice, values, potential, rounding, shortfall + rounding)
