"""Whoever picks the case: the worst for a policy, and where cases are picked by state, the best policy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen, sums_by
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.models import IntervalModel, ModelSet, OpposedModel, ScenarioModel
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.threads import over_ranges
from saddlepoint.sources.uncertain.flow import DENSE, Flow, first_largest, normalised
from saddlepoint.sources.uncertain.steps import worst_rows

M = TypeVar("M", bound=ModelSet)

_ROUNDS = 500
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Worst:
    case: Floats
    total: float  # from the start
    values: Floats  # (S,)


class Adversary(ABC, Generic[M]):
    """On unrolled models. `accuracy` is the share of a total by which iteration may miss it."""

    def __init__(self, models: M, accuracy: float) -> None:
        self.models, self.accuracy, self.pairs = models, accuracy, models.nominal.pairs
        self.start, self.discount = models.nominal.needed_start, models.discount
        self.uniform = normalised(self.pairs, np.ones(len(self.pairs.action)))
        self.sure_to_end = self.discount < 1

    def ends(self, policy: Floats) -> bool:
        """Whether the policy has totals in every case."""
        return self.sure_to_end or bool(policy.all() or self.models.ending(policy > 0).all())

    @abstractmethod
    def worst(
        self, policy: Floats, weights: Floats, guess: Floats | None = None, exact: bool = False
    ) -> Worst:
        """The case with the least total of `weights` (J,) on the objectives."""


class Scenarios(Adversary[ScenarioModel]):
    def worst(
        self, policy: Floats, weights: Floats, guess: Floats | None = None, exact: bool = False
    ) -> Worst:
        found = []
        for number, model in enumerate(self.models.scenarios):
            values = Flow(model.pairs, policy, self.discount, exact).values(model.pairs.weighted(weights))
            found.append(Worst(np.array([float(number)]), float(model.needed_start @ values), values))
        return min(found, key=lambda each: each.total)


class Stepwise(Adversary[M]):
    """It picks anew at each step, so one case is the worst from every state. Policy iteration finds it."""

    @abstractmethod
    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        """The worst case for one step before `values`, its pairs with one reward, and (S,) what it leaves."""

    @abstractmethod
    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The best policy for one step before `values`, the case that holds it, and (S,) what it gets."""

    def _allowed(self, values: Floats) -> float:
        """The Bellman residual that keeps a total within `accuracy`; 0 where chains are solved outright."""
        if len(values) <= DENSE:
            return 0.0
        return self.accuracy * (1 - self.discount) * abs(float(self.start @ values))

    def worst(
        self,
        policy: Floats,
        weights: Floats,
        guess: Floats | None = None,
        exact: bool = False,
        enough: float = 0.0,
    ) -> Worst:
        """A residual that is `enough` ends the iteration early."""
        values, solved = np.zeros(len(self.start)) if guess is None else guess, False
        for _ in range(_ROUNDS):
            case, pairs, after = self.reply(policy, weights, values)
            allowed, residual = max(enough, self._allowed(values)), float(np.abs(after - values).max())
            if allowed and residual <= allowed:
                return Worst(case, float(self.start @ after), after)
            inexact = max(allowed / 4, residual / 100) if self.discount < 1 and len(values) > DENSE else 0.0
            inexact = inexact if inexact > _ROUNDING * np.abs(after).max() else 0.0
            flow, before = Flow(pairs, policy, self.discount, exact), values
            values = flow.values(pairs.rewards[0], after, inexact)
            # In exact arithmetic each round lowers the values, so one that does not has met rounding.
            fall = before - values
            if solved and not inexact and (fall.min() < -fall.max() or (fall <= _noise(values)).all()):
                return Worst(case, float(self.start @ values), values)
            solved = not inexact
        raise SolverError(f"The worst case was not found in {_ROUNDS} rounds of policy iteration.")

    def best(self, weights: Floats, budget: Budget) -> tuple[Floats, Floats, Floats]:
        """The policy whose worst case is best, a case in which none does better, and its values."""
        policy, state, values = self.uniform, self.pairs.state, np.zeros(len(self.start))
        rough = self.discount < 1 and len(values) > DENSE
        if not rough:
            values = self.worst(policy, weights).values
        for _ in range(_ROUNDS):
            better, case, after = self.saddle(weights, values)
            if rough:
                policy, residual = better, float(np.abs(after - values).max())
                if (
                    residual <= max(self._allowed(values), _ROUNDING * np.abs(after).max())
                    or not budget.remains()
                ):
                    break
                values = self.worst(policy, weights, after, enough=residual / 10).values
                continue
            gains = after - values > _noise(values)
            # A tie may be a loop that never ends, so at discount 1 only a gain changes the policy.
            better = np.where(gains[state], better, policy) if not self.ends(better) else better
            if not self.ends(better):
                break
            policy = better
            if not gains.any() or not budget.remains():
                break
            values = self.worst(policy, weights, values).values
        return policy, case, values


def _noise(values: Floats) -> Floats:
    return 10 * _ROUNDING * np.abs(values) + _ROUNDING / 100 * np.median(np.abs(values))


class Nature(Stepwise[IntervalModel]):
    def __init__(self, models: IntervalModel, accuracy: float) -> None:
        super().__init__(models, accuracy)
        self._order = np.arange(len(models.low), dtype=np.int32)

    def _rows(self, wanted: Mask, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        pairs, models = self.pairs, self.models
        paid = np.empty(0) if pairs.outcome_rewards is None else weights @ pairs.outcome_rewards
        found = pairs.probability.copy(), pairs.weighted(weights), np.zeros(len(wanted))
        bounds = (pairs.first_outcome, pairs.successor, *map(frozen, (models.low, models.high)))
        given = (wanted, *bounds, paid, frozen(values), self.discount, self._order)
        over_ranges(worst_rows, len(wanted), len(self._order), *given, *found)
        return found

    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        case, rewards, scores = self._rows(policy > 0, weights, values)
        pairs = replace(self.pairs, probability=case, rewards=rewards[None], outcome_rewards=None)
        vars(pairs)["state"] = self.pairs.state
        return case, pairs, sums_by(self.pairs.state, policy * scores)

    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        case, _, scores = self._rows(np.ones(len(self.uniform), np.bool_), weights, values)
        policy, chosen = np.zeros(len(scores)), first_largest(scores, self.pairs.first_pair)
        policy[chosen] = 1
        return policy, case, scores[chosen]


class Opponent(Stepwise[OpposedModel]):
    def payoffs(self, weights: Floats, values: Floats) -> Floats:
        """For each joint pair."""
        joint = self.models.joint.pairs
        return joint.weighted(weights) + self.discount * (joint.transitions @ values)

    def _answer(self, policy: Floats, payoffs: Floats) -> tuple[np.ndarray, Floats]:
        scores = sums_by(self.models.other, policy[self.models.own] * payoffs)
        chosen = first_largest(-scores, self.models.first_reply)
        return chosen, scores[chosen]

    def reply(self, policy: Floats, weights: Floats, values: Floats) -> tuple[Floats, Pairs, Floats]:
        chosen, after = self._answer(policy, self.payoffs(weights, values))
        case = np.zeros(len(self.models.reply_action))
        case[chosen] = 1
        pairs = self.models.case_pairs(case)
        return case, replace(pairs, rewards=pairs.weighted(weights)[None]), after

    def saddle(self, weights: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        from saddlepoint.games.markov.zero_sum_step import stage_equilibria

        payoffs, edges = self.payoffs(weights, values), (self.pairs.first_pair, self.models.first_reply)
        own, other = stage_equilibria(payoffs, *map(frozen, edges), *(int(np.diff(e).max()) for e in edges))
        policy, other = normalised(self.pairs, np.maximum(own, 0)), np.maximum(other, 0)
        other /= np.repeat(np.add.reduceat(other, edges[1][:-1]), np.diff(edges[1]))
        return policy, other, self._answer(policy, payoffs)[1]


def adversary_for(models: ModelSet, accuracy: float, acyclic: bool) -> Adversary:
    """`models` are unrolled, and `acyclic` if that was from a horizon."""
    kinds: dict[str, type[Adversary]] = {"intervals": Nature, "scenarios": Scenarios, "game": Opponent}
    adversary = kinds[models.kind](models, accuracy)
    adversary.sure_to_end |= acyclic
    return adversary
