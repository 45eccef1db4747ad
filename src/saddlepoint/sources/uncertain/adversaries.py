"""Whoever picks the case: the worst for a policy, and where cases are picked by state, the best policy."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen, inner, sums_by
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.models import IntervalModel, M, ModelSet, OpposedModel, ScenarioModel
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.threads import over_ranges
from saddlepoint.sources.uncertain.flow import DENSE, Flow, first_largest, normalised
from saddlepoint.sources.uncertain.steps import worst_rows

_ROUNDS = 500
_ROUNDING, _NOISIEST = 1e-13, 1e-8


@dataclass(frozen=True, eq=False)
class Worst:
    case: Floats
    total: float  # from the start
    values: Floats  # (S,)
    pairs: Pairs  # in that case, with one reward


class Adversary(Generic[M]):
    """On unrolled models. `accuracy` is the share of a total by which iteration may miss it."""

    def __init__(self, models: M, accuracy: float) -> None:
        self.models, self.accuracy, self.pairs = models, accuracy, models.nominal.pairs
        self.start, self.discount = models.nominal.needed_start, models.discount
        self.uniform = normalised(self.pairs, np.ones(len(self.pairs.action)))
        self.sure_to_end = self.discount < 1
        self.leak = 1 - self.discount  # at least this share of the future is lost at every step

    def ends(self, policy: Floats) -> bool:
        """Whether the policy has totals in every case."""
        return self.sure_to_end or bool(policy.all() or self.models.ending(policy > 0).all())


class Scenarios(Adversary[ScenarioModel]):
    """It picks once, so each case is tried in turn."""


class Stepwise(Adversary[M], ABC):
    """It picks anew at each step, so one case is the worst from every state. Policy iteration finds it.

    The case of a `reply` or a `saddle`, and any pairs, stand only until the next call.
    """

    @abstractmethod
    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        """The worst case for one step before `values`, its pairs with one reward, and (S,) what it leaves."""

    @abstractmethod
    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The best policy for one step before `values`, the case that holds it, and (S,) what it gets."""

    @abstractmethod
    def advantages(self, weights: Floats, values: Floats) -> Floats:
        """What one step before `values` gains on them: for each pair at its worst, or each joint pair."""

    def another(self) -> Self:
        """For other weights, if it keeps anything between calls."""
        return self

    def _allowed(self, values: Floats) -> float:
        """The Bellman residual that keeps a total within `accuracy`; 0 where chains are solved outright."""
        if len(values) <= DENSE:
            return 0.0
        return self.accuracy * self.leak * abs(inner(self.start, values))

    def worst(
        self,
        policy: Floats,
        weights: Floats,
        guess: Floats | None = None,
        exact: bool = False,
    ) -> Worst:
        """The case with the least total of `weights` (J,) on the objectives."""
        values, solved = np.zeros(len(self.start)) if guess is None else guess, False
        for _ in range(_ROUNDS):
            case, pairs, after = self.reply(policy, weights, values)
            allowed, residual = self._allowed(values), float(np.abs(after - values).max())
            if allowed and residual <= allowed:
                return Worst(case.copy(), inner(self.start, after), after, pairs)
            inexact = max(allowed / 4, residual / 100) if len(values) > DENSE else 0.0
            inexact = inexact if inexact > _ROUNDING * np.abs(after).max() else 0.0
            flow, before = Flow(pairs, policy, self.discount, exact), values
            values = flow.values(pairs.rewards[0], after, inexact)
            if solved and not inexact and _settled(flow, before, values):
                return Worst(case.copy(), inner(self.start, values), values, pairs)
            solved = not inexact
        raise SolverError(f"The worst case was not found in {_ROUNDS} rounds of policy iteration.")

    def best(self, weights: Floats, budget: Budget) -> tuple[Floats, Floats, Floats]:
        """The policy whose worst case is best, a case in which none does better, and its values."""
        policy, values = self.uniform, np.zeros(len(self.start))
        if len(values) > DENSE:
            policy, case, values, settled = self._by_newton(weights, budget)
            if settled:
                return policy, case.copy(), values
        for _ in range(_ROUNDS):
            values = self.worst(policy, weights, values).values
            better, case, after = self.saddle(weights, values)
            usual = np.median(np.abs(values))
            noise = 10 * np.abs(values) + min(usual, abs(inner(self.start, values)) or usual) / 100
            gains = after - values > _ROUNDING * noise + self._allowed(values)
            # A tie may be a loop that never ends, so at discount 1 only a gain changes the policy.
            better = better if self.ends(better) else np.where(gains[self.pairs.state], better, policy)
            if not self.ends(better):
                break
            policy = better
            if not gains.any() or not budget.remains():
                break
        return policy, case.copy(), values

    def _by_newton(self, weights: Floats, budget: Budget) -> tuple[Floats, Floats, Floats, bool]:
        """Both sides change at once, which is fast but may cycle. So it stops when it makes no progress."""
        policy, values, residuals = self.uniform, np.zeros(len(self.start)), [np.inf] * 4
        while True:
            better, case, after = self.saddle(weights, values)
            residuals.append(residual := float(np.abs(after - values).max()))
            if not self.ends(better):
                return policy, case, values, False
            policy, allowed, floor = better, self._allowed(values), 10 * _ROUNDING * np.abs(after).max()
            if residual <= max(allowed, floor) or residual > residuals[-5] / 2 or not budget.remains():
                return policy, case, values, residual <= allowed
            pairs = self.weighted_case(case, weights)
            slack = max(allowed / 4, floor / 4, residual * (self.leak or 1e-3) / 10)
            values = Flow(pairs, policy, self.discount).values(pairs.rewards[0], after, slack)

    def weighted_case(self, case: Floats, weights: Floats) -> Pairs:
        """The pairs, with one reward, of the case that was last returned for these `weights`."""
        pairs = self.models.case_pairs(case)
        return replace(pairs, rewards=pairs.weighted(weights)[None])


def _settled(flow: Flow, before: Floats, values: Floats) -> bool:
    """In exact arithmetic each round lowers the values, so one that does not has met rounding.

    A state is judged by the rewards that are collected from it, since those of others may dwarf them.
    """
    fall, sizes = before - values, np.abs(values)
    if (fall <= 10 * _ROUNDING * sizes).all():
        return True
    if not flow.exact:
        return bool(
            fall.min() < -fall.max() or (fall <= _ROUNDING * (10 * sizes + np.median(sizes) / 100)).all()
        )
    if fall.max() > _NOISIEST * sizes.max() and fall.min() >= -fall.max():
        return False
    shares = fall / (flow.values(np.abs(flow.pairs.rewards[0])) + 1e-180)
    return bool(shares.max() <= np.clip(-shares.min(), 10 * _ROUNDING, _NOISIEST))


class Nature(Stepwise[IntervalModel]):
    """It keeps its last case, and works only on the rows that are asked for."""

    def __init__(self, models: IntervalModel, accuracy: float) -> None:
        super().__init__(models, accuracy)
        self._order, self._weights = np.arange(len(models.low), dtype=np.int32), np.empty(0)
        if (ended := models.terminal).any():
            ending = replace(self.pairs, probability=models.low).expected(ended.astype(float))[
                ~ended[self.pairs.state]
            ]
            self.leak += self.discount * float(ending.min(initial=1))
            self.sure_to_end |= self.leak > 0

    def another(self) -> Self:
        other = copy(self)
        other._order, other._weights = self._order.copy(), np.empty(0)
        return other

    def advantages(self, weights: Floats, values: Floats) -> Floats:
        self._weigh(weights)
        self._worsen(np.ones(len(self.uniform), np.bool_), values, scores := np.zeros(len(self.uniform)))
        return scores - values[self.pairs.state]

    def _weigh(self, weights: Floats) -> None:
        if not np.array_equal(weights, self._weights):
            pairs, self._weights = self.pairs, weights.copy()
            paid = pairs.outcome_rewards
            self._paid = np.empty(0) if paid is None else np.einsum("j,jo->o", weights, paid)
            self._case, self._rewards = pairs.probability.copy(), pairs.weighted(weights)
            self._moves = replace(pairs, probability=self._case).transitions
            self._moves.data, self._filled = self._case, np.zeros(len(self._rewards), np.bool_)

    def _worsen(self, wanted: Mask, values: Floats, scores: Floats) -> None:
        pairs, models = self.pairs, self.models
        bounds = (pairs.first_outcome, pairs.successor, frozen(models.low), frozen(models.high))
        given = (wanted, *bounds, self._paid, frozen(values), self.discount, self._order, self._filled)
        over_ranges(worst_rows, len(wanted), len(self._order), *given, self._case, self._rewards, scores)

    def weighted_case(self, case: Floats, weights: Floats) -> Pairs:
        pairs = replace(
            self.pairs, probability=case, rewards=self._rewards[None].copy(), outcome_rewards=None
        )
        vars(pairs).update(state=self.pairs.state, terminal=self.pairs.terminal)
        return pairs

    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        self._weigh(weights)
        self._worsen(policy > 0, values, scores := np.zeros(len(policy)))
        case = self._case
        return case, self.weighted_case(case, weights), sums_by(self.pairs.state, policy * scores)

    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """A pair's score in any case is at least its worst, so most pairs lose without being worked on."""
        self._weigh(weights)
        scores, first = self._rewards + self.discount * (self._moves @ values), self.pairs.first_pair
        leading = np.zeros(len(scores), np.bool_)
        leading[chosen := first_largest(scores, first)] = True
        self._worsen(leading, values, scores)
        self._worsen(~leading & (scores >= scores[chosen][self.pairs.state]), values, scores)
        policy, chosen = np.zeros(len(scores)), first_largest(scores, first)
        policy[chosen] = 1
        return policy, self._case, scores[chosen]


class OtherPlayer(Stepwise[OpposedModel]):
    def payoffs(self, weights: Floats, values: Floats) -> Floats:
        """For each joint pair."""
        joint = self.models.joint.pairs
        return joint.weighted(weights) + self.discount * (joint.transitions @ values)

    def advantages(self, weights: Floats, values: Floats) -> Floats:
        return self.payoffs(weights, values) - values[self.models.joint.pairs.state]

    def _answer(self, policy: Floats, payoffs: Floats) -> tuple[np.ndarray, Floats]:
        scores = sums_by(self.models.other, policy[self.models.own] * payoffs)
        chosen = first_largest(-scores, self.models.first_reply)
        return chosen, scores[chosen]

    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        chosen, after = self._answer(policy, self.payoffs(weights, values))
        case = np.zeros(len(self.models.reply_action))
        case[chosen] = 1
        return case, self.weighted_case(case, weights), after

    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        from saddlepoint.games.markov.zero_sum_step import stage_equilibria

        payoffs, edges = self.payoffs(weights, values), (self.pairs.first_pair, self.models.first_reply)
        rows, columns = (int(np.diff(each).max()) for each in edges)
        own, other = stage_equilibria(payoffs, frozen(edges[0]), frozen(edges[1]), rows, columns)
        policy, other = normalised(self.pairs, np.maximum(own, 0)), np.maximum(other, 0)
        other /= np.repeat(np.add.reduceat(other, edges[1][:-1]), np.diff(edges[1]))
        return policy, other, self._answer(policy, payoffs)[1]


def adversary_for(models: ModelSet, accuracy: float, acyclic: bool) -> Adversary:
    """`models` are unrolled, and `acyclic` if that was from a horizon."""
    kinds: dict[str, type[Adversary]] = {"intervals": Nature, "scenarios": Scenarios, "game": OtherPlayer}
    adversary = kinds[models.kind](models, accuracy)
    adversary.sure_to_end |= acyclic
    return adversary
