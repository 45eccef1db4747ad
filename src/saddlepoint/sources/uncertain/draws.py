"""One policy's totals in many draws from a posterior."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.stats import beta

from saddlepoint.problems.arrays import Floats, offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.pairs import Pairs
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
        outcomes = np.arange(len(models.pair))
        self._summing = sparse.csr_array((np.ones(len(outcomes)), outcomes, pairs.first_outcome))
        # About how many numbers one draw takes.
        self.work = len(models.pair) + (0 if steps else self.size**2 if self.size <= DENSE else 50 * count)
        self._batch = max(1, _CHUNK // (5 * count if self.size > DENSE and not steps else self.work))

    def ends(self, policy: Floats) -> bool:
        return bool(self.models.discount < 1 or self.steps or ModelSet.ending(self.models, policy > 0).all())

    def fresh(self, lottery: Lottery, rng: np.random.Generator, number: int) -> Floats:
        """(number, J) totals in new draws."""
        if not all(self.ends(policy) for _, policy in lottery):
            raise InputError("At discount 1 this policy has no total: it may never end.")
        batches = self.batches(rng, number)
        return np.vstack([sum(share * self.totals(own, each) for share, own in lottery) for each in batches])

    def batches(self, rng: np.random.Generator, number: int) -> Iterator[Floats]:
        for begin in range(0, number, self._batch):
            yield self.models.draws(rng, min(self._batch, number - begin))

    def beside(self, draws: Floats, weights: Floats) -> Pairs:
        """All `draws` (K, N) side by side in one model, with the rewards `weights` (R, J)."""
        pairs, count = self.models.nominal.pairs, len(draws)
        chances = np.tile(draws, self.steps or 1)
        paid = [(self._summing @ (chances * each).T).T.ravel() for each in weights @ self._paid]
        return Pairs(
            offsets(np.tile(np.diff(pairs.first_pair), count)),
            np.tile(pairs.action, count),
            offsets(np.tile(np.diff(pairs.first_outcome), count)),
            (pairs.successor + pairs.n_states * np.arange(count, dtype=np.int32)[:, None]).ravel(),
            chances.ravel(),
            np.array(paid),
        )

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
            found = []
            for part in np.array_split(draws, -(-len(draws) // self._batch)):
                pairs, count = self.beside(part, np.eye(len(self._paid))), len(part)
                flows = Flow(pairs, np.tile(policy, count), discount).occupancy(np.tile(start, count), 1e-8)
                found.append((pairs.rewards * flows).reshape(len(self._paid), count, -1).sum(axis=2).T)
            return np.vstack(found)
        moves = sparse.csr_array(
            (-discount * taken, (self._cell, np.arange(len(taken)))), (size**2, len(taken))
        )
        systems = (moves @ draws.T).T.reshape(-1, size, size) + np.eye(size)
        visits = np.linalg.solve(systems, np.broadcast_to(start[:, None], (len(draws), size, 1)))[..., 0]
        return (visits[:, self._origin] * draws) @ (self._paid * taken).T
