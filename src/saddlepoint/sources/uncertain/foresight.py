"""What a policy could earn if it knew each draw from the posterior, which bounds all that do not."""

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.labels import Labels
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.confidence import BOLD, lower_bound
from saddlepoint.sources.uncertain.draws import Posterior, batches
from saddlepoint.sources.uncertain.measures import Scores

_PILOT, _FEWEST, _MOST = 40, 100, 2_000  # draws for a gap


class Foresight:
    def __init__(self, posterior: Posterior, rng: np.random.Generator, budget: Budget) -> None:
        self.posterior, self.models, self.rng, self.budget = posterior, posterior.models, rng, budget

    def fresh(self, weights: Floats, number: int, accuracy: float) -> Floats:
        """(number,) limits on the total of `weights` (J,) in new draws."""
        return np.concatenate(
            [
                self._limits(each, weights, accuracy)
                for each in batches(self.posterior.whole, self.rng, number)
            ]
        )

    def _limits(self, draws: Floats, weights: Floats, accuracy: float) -> Floats:
        """(K,) from one plan for all `draws` side by side. Infinite where none is found."""
        model, count = self.models.nominal, len(draws)
        if not self.budget.remains():
            return np.full(count, np.inf)
        beside = self.posterior.whole.beside(draws, weights[None])
        states = Labels(range(beside.n_states), "state")
        whole = model.changed(states=states, pairs=beside, objectives=("total",), start=None, groups={})
        try:
            plan = oracle_for(whole, self.budget).plan(np.ones(1), lambda _: accuracy)
        except (PayingLoop, SolverError):
            if count == 1:
                return np.full(1, np.inf)
            return np.concatenate(
                [self._limits(half, weights, accuracy) for half in np.array_split(draws, 2)]
            )
        return np.nan_to_num(
            plan.values.reshape(count, -1) @ model.needed_start + plan.above, nan=np.inf, posinf=np.inf
        )

    def shortfall(
        self, policy: Floats, scores: Scores, prices: Floats, share: float, risk: float, useful: float
    ) -> float:
        """A limit, wrong with that `risk`, on how much more any policy's mean objective is than this one's.

        The others keep the targets in that `share` of draws. There they earn at most the best of objective
        and slacks at `prices` (1 + m,), and elsewhere at most the best objective. The mean of the largest
        1 - share of the differences d is at most (1 - share) t + mean(max(d - t, 0)), for any t.
        It is infinite if draws are dear, and the range of a total alone would keep it above `useful`.
        """
        pairs, objective = self.models.nominal.pairs, scores.weights[0]
        paid, ending = objective @ pairs.outcome_pay(), pairs.terminal[pairs.successor]
        whole, part = self.posterior.whole, self.posterior.part(policy > 0)
        top, depth = self._most(paid, ending), self._most(-paid * part.kept[self.models.pair], ending)
        number = int(np.clip(1e6 / len(paid), _FEWEST, _MOST))
        if not np.isfinite(top + depth) or (
            number == _FEWEST and (top + depth) * -np.log(risk) / number > useful
        ):
            return np.inf

        def limits(draws: Floats) -> tuple[Floats, Floats]:
            free = np.minimum(self._limits(draws, objective, 1e-5), top)
            if not prices[1:].any():
                return free, free
            priced = self._limits(draws, prices @ scores.weights, 1e-5) - prices @ scores.levels
            return free, np.minimum(priced, free)

        pilot = [
            np.subtract(*limits(each)) for each in batches(whole, self.rng, _PILOT * bool(prices[1:].any()))
        ]
        threshold = float(np.quantile(np.concatenate(pilot or [np.zeros(1)]), share))
        spare = []
        for draws in batches(whole, self.rng, number):
            free, priced = limits(draws)
            if not self.budget.remains():
                return np.inf
            own = self.posterior.totals(part, policy, draws[:, part.columns]) @ objective
            ahead = np.maximum(priced, free - threshold) - own
            spare.append(np.maximum(top + depth - ahead, 0))
        room = np.concatenate(spare)
        least = lower_bound(np.array(len(room)), room.sum(), room @ room, np.log(risk), BOLD)
        return max(0.0, top + depth - float(least) + (1 - share) * threshold)

    def _most(self, paid: Floats, ending: Mask) -> float:
        """A limit on a total of `paid` (N,), whatever the probabilities. Only one step can be `ending`."""
        steps = self.posterior.steps or (
            np.inf if self.models.discount == 1 else 1 / (1 - self.models.discount)
        )
        most = float(paid[~ending].max(initial=0))
        return (most and steps * most) + float(paid[ending].max(initial=0))
