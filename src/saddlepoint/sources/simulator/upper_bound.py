"""An optimistic bound on what any policy earns, which holds for all weights and at all times together.

Each pair has an interval for the probability of every outcome seen, a limit on the probability of all
outcomes not yet seen, and an interval for each mean reward. An unseen state may be worth the most there is.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Floats, spanned, sums_by
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.play import Proof

_MOST_SWEEPS, _LONGEST_LIMIT = 3_000, 10_000
_MARKOV = "the observation holds all that matters for what follows. Only the gap and a conflict rest on this."


def bound_on_all(
    sampler: Sampler, goal: LinearGoal, multipliers: Floats, risk: float, times: float = 1.0
) -> Proof:
    """On the Lagrangian of any policy. With `times`, as if all had been seen that many times as often."""
    row = goal.direction + multipliers @ goal.rows
    limit, values = OptimisticBound(sampler, risk, times).of(row)
    if limit > (most := best_total(sampler, row)) and not sampler.ranges.unvouched(-row[None]).any():
        limit, values = most, None
    if sampler.model and sampler.rules.limit_is_ours and sampler.ranges.span(row)[1] > 0 and limit < np.inf:
        limit = max(
            limit, _without_limit(sampler.model.changed(criterion=sampler.rules.own), row, abs(limit))
        )
    limit -= float(multipliers @ goal.levels)
    return Proof(limit, multipliers, values, assumptions=(_MARKOV,) * (not sampler.model))


def _without_limit(model: MDP, row: Floats, size: float) -> float:
    """A bound for episodes of any length, which only ever widens the one that samples give."""
    try:
        bound = oracle_for(model).best_response(row, 1e-3 * size).bound
    except (InputError, SolverError):
        return np.inf
    return np.inf if bound is None else bound


def with_certificate(sampler: Sampler, goal: LinearGoal, proof: Proof) -> Proof:
    """Values for a limited number of steps are no certificate, but a model can supply one for `verify`."""
    if sampler.model and proof.potential is None and proof.limit < 0 and not goal.has_objective:
        with suppress(InputError, PayingLoop):
            planner = oracle_for(sampler.model.changed(criterion=sampler.rules.own))
            plan = planner.plan(goal.direction + proof.multipliers @ goal.rows, lambda _: -proof.limit / 100)
            return replace(proof, potential=plan.potential, ranks=planner.ranks)
    return proof


def best_total(sampler: Sampler, weights: Floats) -> float:
    """The most that an episode can earn of `weights @ rewards`, by the ranges alone."""
    ranges = sampler.ranges
    by_step = ranges.lasting * sampler.rules.reach(0)
    ends = np.array([np.maximum(by_step[0], ranges.totals[0]), np.minimum(by_step[1], ranges.totals[1])])
    return float(spanned(weights, ends)[1])


class OptimisticBound:
    def __init__(self, sampler: Sampler, risk: float, times: float = 1.0) -> None:
        """With `times`, a forecast: the bound if everything had been seen that many times as often."""
        self._sampler, self._ranges = sampler, sampler.ranges
        experience = sampler.memory.experience
        self._first_pair, began = experience.index.first_pair, np.flatnonzero(experience.starts)
        # Row 0 is the start, and row i + 1 is pair i. The end of an episode is a last state.
        seen, unpaid = experience.counts, ((0, 0), (len(began), 0))
        count = times * np.append(experience.starts[began], seen.count)
        self._row, rows = np.append(0 * began, experience.pair + 1), experience.index.n_pairs + 1
        self._successor: np.ndarray = np.append(began, experience.counts.successor)
        tries, place = sums_by(self._row, count, rows), np.arange(rows) + 100.0
        # These shares sum to 1 however many pairs are yet to be met. Each has three kinds of bound.
        log_risk = np.log(risk / 3 * 100 / (place * (place + 1)))
        self._tried, self._share = tries > 0, count / tries[self._row]
        self._least, self._most = _probabilities(count, tries[self._row], log_risk[self._row])
        # Each try finds a new outcome with at least the probability that is still unseen.
        self._unseen = np.minimum(
            (np.bincount(self._row, minlength=rows) - log_risk) / (1 - np.exp(-1)) / tries.clip(1), 1
        )
        sums, squares = (
            np.array([times * sums_by(self._row, each, rows) for each in np.pad(by, unpaid)])
            for by in (seen.sums, seen.squares)
        )
        each_risk, bounds = log_risk - np.log(2 * len(sums)), []
        for sign, end in zip((1, -1), self._ranges.ends[:, :, None], strict=True):
            unknown, end = np.isinf(end), np.where(np.isinf(end), 0, end)
            distance, spread = sign * (sums - tries * end), squares - 2 * end * sums + tries * end**2
            clearance = lower_bound(tries + 0 * sums, distance.clip(0), spread.clip(0), each_risk + 0 * sums)
            bounds.append(np.where(unknown, -sign * np.inf, end + sign * clearance))
        self._rewards = np.array(bounds)

    def of(self, weights: Floats) -> tuple[float, Floats | None]:
        """No policy earns more of `weights @ rewards` from the start, or without a limit, from each state."""
        sampler, top = self._sampler, float(self._ranges.span(weights)[1])
        # What was observed says nothing of an action that was never tried.
        blind = self._ranges.unvouched(-weights[None], totals_will_do=False).any() and not self._tried.all()
        if top == np.inf or blind or len(self._first_pair) == 1:
            return np.inf, None
        rewards = spanned(weights, self._rewards.transpose(2, 0, 1))[1][1:]
        if sampler.limit:
            # Where no step takes anything back, what is still to come is within the episode's total.
            adding = sampler.discount == 1 and self._ranges.span(weights)[0] == 0
            if spanned(weights, self._ranges.lasting)[1] == np.inf:  # Steps beyond our limit may pay.
                return np.inf, None
            return self._within_limit(rewards, top, best_total(sampler, weights) if adding else np.inf), None
        # These values only fall, and each is a bound.
        best = top * float(sampler.rules.reach(0))
        values = np.full(len(self._first_pair) - 1, best)
        for _ in range(_MOST_SWEEPS):
            before, values = values, np.minimum(self._swept(rewards, values, best), values)
            if np.max(before - values) <= 1e-5 * (1 - sampler.discount) * np.abs(values).max():
                break
        return float(self._ahead(values, best)[0]), values

    def _within_limit(self, rewards: Floats, top: float, most: float) -> float:
        """By values for ever more steps to go. Steps past those that are swept pay the `top`."""
        sampler, steps = self._sampler, self._sampler.limit or 1
        # Cut-offs that were not declared need not always come, and may come whenever that is best.
        floor = 0.0 if sampler.rules.undeclared_cut else -np.inf
        best, values = 0.0, np.zeros(len(self._first_pair) - 1)
        for _ in range(swept := min(steps, _LONGEST_LIMIT)):
            before = values, best
            values, best = self._swept(rewards, values, best), min(most, top + sampler.discount * best)
            values = values.clip(floor, best)
            if best == before[1] and np.array_equal(values, before[0]):
                break
        return float(
            self._ahead(values, best)[0] + top * (sampler.rules.reach(swept) - sampler.rules.reach(steps))
        )

    def _swept(self, rewards: Floats, values: Floats, best: float) -> Floats:
        scores = rewards + self._sampler.discount * self._ahead(values, best)[1:]
        return np.maximum.reduceat(scores, self._first_pair[:-1])

    def _ahead(self, values: Floats, best: float) -> Floats:
        """The most that the next state is worth on average, in each row. None is worth over `best`."""
        following, rows = np.append(values, 0.0)[self._successor], len(self._tried)
        mean = sums_by(self._row, self._share * following, rows)
        excess = following - mean[self._row]
        seen = sums_by(self._row, excess * np.where(excess > 0, self._most, self._least), rows)
        return np.where(self._tried, np.minimum(mean + seen + self._unseen * (best - mean), best), best)


def _probabilities(count: Floats, tries: Floats, log_risk: Floats) -> tuple[Floats, Floats]:
    """Intervals for outcomes seen `count` times in `tries`, however many outcomes a pair has.

    An outcome of probability p takes the share p of the risk, in a Krichevsky-Trofimov mixture test. That
    costs one sighting, and leaves (tries - 1) KL(q, p) <= beta, with KL(q, p) >= (q - p)^2 / (2 max(p, q)).
    """
    others = np.maximum(tries - 1, 1e-9)
    share, reach = (count - 1) / others, (np.log(2 * math.e * tries**1.5 / count) - log_risk) / others

    def ends(q: Floats) -> tuple[Floats, Floats]:
        return q - np.sqrt(2 * q * reach), q + reach + np.sqrt(reach * (reach + 2 * q))

    (low, high), (low_rest, high_rest) = ends(share), ends(1 - share)
    return np.maximum(low, 1 - high_rest).clip(0), np.minimum(high, 1 - low_rest).clip(max=1)
