"""One policy's totals in many draws from a posterior."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import betainccinv, betaincinv

from saddlepoint.linalg.graph import Graph
from saddlepoint.problems.arrays import Floats, Mask, offsets
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.uncertain.models import CountModel, ModelSet
from saddlepoint.problems.uncertain.parts import Part
from saddlepoint.sources.uncertain.flow import DENSE, Flow
from saddlepoint.sources.uncertain.policies import Lottery
from saddlepoint.sources.uncertain.sweeps import swept_visits

_CHUNK = 200_000  # numbers in an array
_ACCURACY, _ROUNDING = 1e-7, 1e-15  # shares of a total
_STIFF = 1e6  # steps in an episode, past which a subtraction from 1 loses too many digits


def share_bounds(hits: int, draws: int, risk: float) -> tuple[float, float]:
    """Clopper and Pearson's, each wrong with at most that `risk`."""
    low = betaincinv(hits, draws - hits + 1, risk) if hits else 0.0
    return float(low), float(betainccinv(hits + 1, draws - hits, risk)) if hits < draws else 1.0


def batches(part: Part, rng: np.random.Generator, number: int, chunks: int = 1) -> Iterator[Floats]:
    """New draws, so many at a time as fill that many `chunks`."""
    most = max(1, chunks * _CHUNK // (len(part.pair) + 1))
    for begin in range(0, number, most):
        yield part.draws(rng, min(most, number - begin))


class PosteriorSample:
    """A fixed `number` of draws. Rows are independent, so each is drawn when it is first needed."""

    def __init__(self, models: CountModel, rng: np.random.Generator, number: int) -> None:
        self.models, self.rng, self.number = models, rng, number
        self._drawn, self._place = np.empty((number, 0)), np.full(len(models.counts), -1)

    def of(self, part: Part, which: np.ndarray | slice = slice(None)) -> Floats:
        if len(new := part.columns[self._place[part.columns] < 0]):
            self._place[new] = self._drawn.shape[1] + np.arange(len(new))
            self._drawn = np.hstack([self._drawn, self.models.draws(self.rng, self.number, new)])
        return self._drawn[which].take(self._place[part.columns], axis=1)


class Posterior:
    """`models` are unrolled from so many `steps`, if there is a horizon."""

    def __init__(self, models: CountModel, steps: int | None) -> None:
        self.models, self.steps, self._pairs = models, steps, models.nominal.pairs
        self._size = size = (self._pairs.n_states - 1) // steps if steps else self._pairs.n_states
        # About how many numbers one draw takes.
        self.work = len(models.pair) + (0 if steps else size**2 if size <= DENSE else 50 * len(models.pair))

    @cached_property
    def whole(self) -> Part:
        return Part(self.models)

    def ends(self, policy: Floats) -> bool:
        return bool(self.models.discount < 1 or self.steps or ModelSet.ending(self.models, policy > 0).all())

    def part(self, taken: Mask, nearby: bool = False) -> Part:
        """What is reached by the pairs `taken`. If `nearby`, also by any one other on the way."""
        pairs, graph = self._pairs, Graph(self._pairs)
        taken = taken | pairs.terminal[pairs.state]
        reached = graph.reached(np.flatnonzero(self.models.nominal.needed_start), taken)
        if nearby:
            taken |= reached[pairs.state]
            reached = graph.reached(np.flatnonzero(reached), taken)
        kept = taken & reached[pairs.state]
        return self.whole if kept.all() else Part(self.models, kept)

    def fresh(self, lottery: Lottery, rng: np.random.Generator, number: int) -> Floats:
        """(number, J) totals in new draws."""
        if not all(self.ends(policy) for _, policy in lottery):
            raise InputError("At discount 1 this policy has no total: it may never end.")
        part = self.part(np.any([own > 0 for _, own in lottery], axis=0))
        drawn = batches(part, rng, number, 10 * (self.steps or 1))
        return np.vstack(
            [sum(share * self.totals(part, own, each) for share, own in lottery) for each in drawn]
        )

    def totals(self, part: Part, policy: Floats, draws: Floats) -> Floats:
        """(K, J) in a `part` that holds all that the policy reaches."""
        size = part.pairs.n_states
        solve = self._by_steps if self.steps else self._dense if size <= DENSE else self._swept
        numbers = len(part.columns) if self.steps else len(part.pair) + (size <= DENSE) * size**2
        pieces = np.array_split(draws, min(len(draws), 1 + len(draws) * numbers // _CHUNK))
        with suppress(SolverError), np.errstate(all="ignore"):
            if np.all(np.abs(found := np.vstack(list(solve(part, policy[part.kept], pieces)))) < 1e300):
                return found
        raise InputError(
            "In some draws from the posterior, episodes last too long to be added up. Give a larger prior, "
            "a horizon, or a lower discount."
        )

    def _by_steps(self, part: Part, policy: Floats, pieces: list[Floats]) -> Iterator[Floats]:
        pairs, taken = part.pairs, policy[part.pair]
        origin, paid = pairs.state[part.pair], pairs.outcome_pay() * taken
        states = np.searchsorted(part.states, self._size * np.arange((self.steps or 0) + 2))
        edges, layers = pairs.first_outcome[pairs.first_pair[states[:-1]]], []
        for step, own in enumerate(slice(*ends) for ends in pairwise(edges)):
            here, there, beyond = states[step : step + 3]
            entries = taken[own], pairs.successor[own] - there, np.arange(own.stop - own.start + 1)
            moves = sparse.csc_array(entries, (beyond - there, own.stop - own.start))
            layers.append((origin[own] - here, part.column[own], paid[:, own], self.models.discount * moves))
        for draws in pieces:
            visits, totals = part.start[: states[1], None], np.zeros((len(paid), len(draws)))
            chances = np.ascontiguousarray(draws.T)
            for origins, columns, rewards, moves in layers:
                flows = visits[origins] * chances[columns]
                totals, visits = totals + rewards @ flows, moves @ flows
            yield totals.T

    def _dense(self, part: Part, policy: Floats, pieces: list[Floats]) -> Iterator[Floats]:
        pairs, taken, size = part.pairs, policy[part.pair], part.pairs.n_states
        origin, paid = pairs.state[part.pair], (pairs.outcome_pay() * taken).T
        entries = -self.models.discount * taken, pairs.successor * size + origin, np.arange(len(taken) + 1)
        moves = sparse.csc_array(entries, (size**2, len(taken)))
        for draws in pieces:
            systems = (moves @ draws.T).T.reshape(-1, size, size) + (1 + 100 * _ROUNDING) * np.eye(size)
            visits = np.linalg.solve(systems, np.broadcast_to(part.start[:, None], (len(draws), size, 1)))
            for stiff in np.flatnonzero(~(np.abs(visits).sum(axis=(1, 2)) < _STIFF)):
                case = replace(pairs, probability=draws[stiff].copy())
                visits[stiff, :, 0] = Flow(case, policy, self.models.discount, True).visits(part.start)
            yield (visits[:, origin, 0] * draws) @ paid

    def _swept(self, part: Part, policy: Floats, pieces: list[Floats]) -> Iterator[Floats]:
        """From the mean model's visits, for as long as the chain mixes fast."""
        pairs, discount, done = part.pairs, self.models.discount, 0
        if discount < 1:
            mean = Flow(pairs, policy, discount).visits(part.start)
            taken, origin, paid = policy[part.pair], pairs.state[part.pair], pairs.outcome_pay()
            sizes, most = np.abs(paid @ (mean[origin] * taken * pairs.probability)), np.abs(paid).max(axis=1)
            residual = _ACCURACY * (1 - discount) * np.min(sizes[most > 0] / most[most > 0], initial=1)
            order = np.argsort(pairs.successor, kind="stable").astype(np.int32)
            first_in = offsets(np.bincount(pairs.successor, minlength=pairs.n_states))
            chain, paid = (first_in, origin[order], order, discount * taken[order]), paid * taken
            leak = np.where(pairs.terminal, 1, 1 - discount)
            for draws in pieces if residual > _ROUNDING / (1 - discount) else ():
                chances, visits = np.ascontiguousarray(draws.T), np.repeat(mean[:, None], len(draws), axis=1)
                if not swept_visits(*chain, chances, part.start, leak, visits, residual):
                    break
                yield (paid @ (visits[origin] * chances)).T
                done += 1
        yield from self._side_by_side(part, policy, pieces[done:])

    def _side_by_side(self, part: Part, policy: Floats, pieces: list[Floats]) -> Iterator[Floats]:
        discount, objectives = self.models.discount, len(part.pairs.rewards)
        for draws in pieces:
            pairs, count = part.beside(draws, np.eye(objectives)), len(draws)
            flow = Flow(pairs, np.tile(policy, count), discount)
            # Only a discount says how far a residual can move the total of a rare event.
            flows = flow.occupancy(np.tile(part.start, count), 1e-8 * (discount < 1))
            yield (pairs.rewards * flows).reshape(objectives, count, -1).sum(axis=2).T
