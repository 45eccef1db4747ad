"""One policy's totals in many draws from a posterior."""

import numpy as np
from scipy import sparse
from scipy.stats import beta

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.uncertain.models import CountModel, ModelSet
from saddlepoint.sources.uncertain.flow import DENSE, Flow
from saddlepoint.sources.uncertain.policies import Lottery

_CHUNK = 1_000_000  # numbers in an array


def share_bounds(hits: int, draws: int, risk: float) -> tuple[float, float]:
    """Clopper and Pearson's, each wrong with at most that `risk`."""
    low = beta.ppf(risk, hits, draws - hits + 1) if hits else 0.0
    return float(low), float(beta.isf(risk, hits + 1, draws - hits)) if hits < draws else 1.0


class Posterior:
    """`models` are unrolled from so many `steps`, if there is a horizon."""

    def __init__(self, models: CountModel, steps: int | None) -> None:
        self.models, self.steps, pairs = models, steps, models.nominal.pairs
        self.size, count = (pairs.n_states - 1) // steps if steps else pairs.n_states, len(models.counts)
        self._origin, self._paid = pairs.state[models.pair[:count]], pairs.outcome_pay()
        reached = pairs.successor[:count] % self.size
        self._into = sparse.csr_array((np.ones(count), (reached, np.arange(count))), (self.size, count))
        self._cell = reached * self.size + self._origin
        # About how many numbers one draw takes.
        self.work = len(models.pair) + (0 if steps else self.size**2 if self.size <= DENSE else 50 * count)

    def ends(self, policy: Floats) -> bool:
        return bool(self.models.discount < 1 or self.steps or ModelSet.ending(self.models, policy > 0).all())

    def fresh(self, lottery: Lottery, rng: np.random.Generator, number: int) -> Floats:
        """(number, J) totals in new draws."""
        if not all(self.ends(policy) for _, policy in lottery):
            raise InputError("At discount 1 this policy has no total: it may never end.")
        parts, most = [], max(1, _CHUNK // self.work)
        for begin in range(0, number, most):
            draws = self.models.draws(rng, min(most, number - begin))
            parts.append(sum(share * self.totals(policy, draws) for share, policy in lottery))
        return np.vstack(parts)

    def totals(self, policy: Floats, draws: Floats) -> Floats:
        """(K, J) from `draws` (K, N)."""
        models, size = self.models, self.size
        start, discount, taken = models.nominal.needed_start[:size], models.discount, policy[models.pair]
        if self.steps:
            visits, totals = start[:, None], np.zeros((len(self._paid), len(draws)))
            for own, paid in zip(
                np.split(taken, self.steps), np.split(self._paid, self.steps, 1), strict=True
            ):
                flows = visits[self._origin] * own[:, None] * draws.T
                totals, visits = totals + paid @ flows, discount * (self._into @ flows)
            return totals.T
        if size > DENSE:
            cases = map(models.case_pairs, draws)
            return np.array([each.rewards @ Flow(each, policy, discount).occupancy(start) for each in cases])
        moves = sparse.csr_array(
            (-discount * taken, (self._cell, np.arange(len(taken)))), (size**2, len(taken))
        )
        systems = (moves @ draws.T).T.reshape(-1, size, size) + np.eye(size)
        visits = np.linalg.solve(systems, np.broadcast_to(start[:, None], (len(draws), size, 1)))[..., 0]
        return (visits[:, self._origin] * draws) @ (self._paid * taken).T
