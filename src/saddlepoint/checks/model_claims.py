"""Checks a verdict on expected values of one known model."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from saddlepoint.checks.claims import NOT_REFUTED, Claims
from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.policy_values import PolicyValues, policy_values
from saddlepoint.checks.requirements import (
    bounded_denominator,
    dividing_by,
    require,
    size_of,
)
from saddlepoint.checks.value_tables import action_values_agree, agree
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import interval, is_combination, parts_of, underlying
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import NO_SIZE, TargetKey
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Certificate, Result, Status

# Up to here a state's value is judged by its own size. Iteration knows it only to a share of the largest.
_FEW_STATES = 100
_OWN_ERROR = 0.01  # the share of the tolerance that the check's own values may be off by


def listing_table(policy: Policy) -> TablePolicy:
    """The policy, or a member of it, whose states the certificate and the state values are listed by."""
    if isinstance(policy, MixturePolicy):
        return listing_table(policy.members[0])
    if not isinstance(policy, TablePolicy):
        raise InputError("the policy is not a table for this model")
    return policy


class ModelClaims(Claims):
    """Numbers are in the user's units unless they are called totals."""

    def __init__(self, model: MDP, result: Result) -> None:
        super().__init__(result, model.objectives, model.criterion)
        self.model, goal = model, result.goal
        self.objective: int | None = None
        self.divisor = None  # of an objective that is a ratio
        if goal.objective is not None:
            above, below = parts_of(goal.objective, model.objectives)
            self.objective = model.objectives.index(above)
            self.divisor = None if below is None else model.objectives.index(below)
        elif not goal.targets and len(model.objectives) == 1:
            self.objective = 0
        named = {
            self.objective,
            self.divisor,
            *(part for each in self.targets for part in (each.above, each.below)),
        }
        self.named = [each for each in named if each is not None]
        self.listed = self.named if model.start is None else list(range(len(model.objectives)))

    @property
    def states(self) -> Labels:
        return listing_table(self.result.closest).states

    def check(self) -> None:
        model, result = self.model, self.result
        require(isinstance(result.certificate, Certificate | None), "the certificate is not one")
        require(self.named, "the result has no goal")
        require(self.targets or result.status == Status.MET, "a goal without targets cannot be infeasible")
        if model.start is None:
            stray = result.values or self.targets or self.divisor is not None
            require(not stray, "the result states values from a start, and the model has none")
        else:
            self._check_values()
        if self.divisor is not None:
            require(result.state_values is None and result.q_values is None, "a ratio has no state values")
        elif self.exact and self.objective is not None:
            self._check_tables(self.objective)
        if result.status == Status.INFEASIBLE:
            self._check_infeasible()
        else:
            self._check_met()

    @cached_property
    def _state_values(self) -> Floats | None:
        """(S,) as they are stated, by the model's states."""
        stated = self.result.state_values if self.exact and self.objective is not None else None
        return None if stated is None else self._by_model_states(stated, 1)

    def _by_model_states(self, stated: np.ndarray, dimensions: int) -> Floats:
        stated, states = np.asarray(stated, float), self.model.states
        fits = stated.ndim == dimensions and len(stated) == len(states) == len(self.states)
        require(fits, "the state values are not for this model's states")
        return stated if self.states == states else stated[np.argsort(states.positions_of(self.states))]

    @cached_property
    def _policy(self) -> PolicyValues:
        """What is stated says how accurate the totals must be, and saves work where it is right."""
        model, stated, guess = self.model, self._state_values, None
        sizes = np.abs([self.result.values.get(model.objectives[each], 0.0) for each in self.listed])
        if stated is not None:
            guess = np.zeros((len(stated), len(self.listed)))
            guess[:, self.listed.index(self.objective or 0)] = self.steps * stated
            if model.start is None:
                sizes[0] = np.max(np.abs(stated), where=np.isfinite(stated), initial=0)
        allowed = _OWN_ERROR * self.tol * self.steps * np.where(np.isfinite(sizes), sizes, 0)
        return policy_values(model, self.result.closest, self.listed, allowed, guess, self.exact)

    @cached_property
    def _earned(self) -> tuple[Floats, Floats]:
        """(J,) the values from the start, and those of the absolute rewards."""
        origins = np.flatnonzero(self.model.needed_start)
        shares, policy = self.model.needed_start[origins] / self.steps, self._policy
        values, collected = (
            np.einsum("s,sj->j", shares, each[origins]) for each in (policy.totals, policy.collected)
        )
        return values, collected

    def _check_values(self) -> None:
        model, result, tol = self.model, self.result, self.tol
        # A sampled result knows a sum by its terms.
        needed = set(model.objectives if self.exact else underlying(model.objectives))
        same = needed <= set(result.values) <= {*model.objectives, *self.ratios}
        require(same, "the values are not those of the model's objectives")
        values, collected = self._earned
        require(np.isfinite(values[self.named]).all(), "the policy has no total: it may never end or rest")
        for name, value, room in zip(model.objectives, values, tol * size_of(values, collected), strict=True):
            stated = result.values[name]
            low, high = (stated, stated)
            if result.intervals and is_combination(name, list(result.intervals)):
                low, high = interval(name, result.intervals)
            inside = low - room <= value <= high + room or not np.isfinite(value)
            require(
                inside and (not self.exact or agree(stated, value, room)),
                f"the policy earns {value:.9g} of {name}, not {stated:.9g}",
            )
        self._check_ratios(model)
        if self.exact and self.targets and all(target.per(values) > 0 for target in self.targets):
            self._check_margin(self._margin)

    @property
    def _margin(self) -> float:
        return min(target.share(*self._earned) for target in self.targets)

    @cached_property
    def _state_room(self) -> Floats:
        """(S,) by how much the objective's total may be off in each state."""
        column = self.listed.index(self.objective or 0)
        sizes = size_of(self._policy.totals[:, column], self._policy.collected[:, column])
        sizes[~np.isfinite(sizes)] = 0
        return self.tol * (sizes if len(sizes) <= _FEW_STATES else np.full(len(sizes), sizes.max()))

    def _check_tables(self, objective: int) -> None:
        model, result, column = self.model, self.result, self.listed.index(objective)
        following, room = self._policy.following[:, column], self._state_room
        if self._state_values is not None:
            stated, true = self.steps * self._state_values, self._policy.totals[:, column]
            ranks = result.certificate.ranks if result.certificate else None
            if ranks is not None and model.criterion.kind == "total":  # No policy counts from these states.
                void = np.isnan(stated) & (self._by_model_states(ranks, 1) > 0)
                true, following = np.where(void, np.nan, true), np.where(void, np.nan, following)
            require(agree(stated, true, room).all(), "the policy does not earn the state values")
        if result.q_values is not None:
            stated, actions = self._by_model_states(result.q_values, 2), listing_table(result.closest).actions
            if actions != model.actions and stated.shape[1] == len(actions):
                stated = stated[:, np.argsort(model.actions.positions_of(actions))]
            if model.criterion.stages:
                room = np.maximum(room, self.tol * np.abs(following))
            stated, worst = stated if self.steps == 1 else self.steps * stated, -self.side * np.inf
            require(
                action_values_agree(model, objective, stated, following, room, self.tol, worst),
                "the policy does not earn the q_values",
            )

    @cached_property
    def _weights(self) -> list[float]:
        return self._weights_in(self.result.certificate)

    @property
    def _per(self) -> float:
        """What the objective is divided by."""
        return 1.0 if self.divisor is None else float(self._earned[0][self.divisor])

    def _proves(self, limit: float | Floats, with_objective: bool, strictly: bool = False) -> bool:
        """Whether no policy's weighted slacks, with the objective if it counts, pass `limit`."""
        return self._bounds(*self._weighed(self._weights, limit, with_objective, strictly))

    def _weighed(
        self, prices: Sequence[float], limit: float | Floats, with_objective: bool, strictly: bool
    ) -> tuple[Floats, float | Floats]:
        """(J,) weights on the objectives, and the limit on their total."""
        weights = np.zeros(len(self.model.objectives))
        if with_objective:
            weights[self.objective] = self.side
        if with_objective and self.divisor is not None:
            # A loop whose ratio is the best gains without end at a level that is any lower.
            weights[self.divisor] -= self.side * self._level + _OWN_ERROR * self.tol * abs(self._level)
        levels = [each.priced(weight, weights) for each, weight in zip(self.targets, prices, strict=True)]
        rounding = 10 * ROUNDING * sum(map(abs, levels))
        total = self.steps * (limit + sum(levels) + (-rounding if strictly else rounding))
        return weights, total - 1e-300 * strictly

    def _bounds(self, weights: Floats, limit: float | Floats) -> bool:
        bound = DualBound(self.model, weights, limit, self.named, self.exact)
        return bound.proved_by(self.result.certificate, self.states)

    @property
    def _level(self) -> float:
        """The ratio that the certificate says no policy passes."""
        return float(self._earned[0][self.objective] / self._per)

    def _refuting(self) -> set[TargetKey]:
        """The targets that the proof needs, once it is shown to refute them."""
        result, weights = self.result, self._weights
        below = result.certificate.denominator if result.certificate else None
        if below is None:
            proved = self._proves(0.0, with_objective=False, strictly=True)
        else:
            proved = self._bounds(bounded_denominator(below, self.names, self.targets, weights), 0.0)
        require(proved, NOT_REFUTED)
        return self._weighted(weights) | dividing_by([below], self.names, self.targets, result.conflict)

    def _check_infeasible(self) -> None:
        self._check_conflict(self._refuting())
        values, collected = self._earned
        self._check_relaxed(values, values, collected)

    def _check_met(self) -> None:
        result, tol = self.result, self.tol
        for each in self.targets:
            require(each.holds(*self._earned, tol), f"the policy misses the target {each.target}")
        if not self.exact:
            return
        if self.objective is None:
            require(not result.prices, "targets without an objective have no prices")
            self._check_best_margin()
        else:
            self._check_best()

    def _check_best(self) -> None:
        result, tol = self.result, self.tol
        require(
            result.gap is not None and 0 <= result.gap <= tol, "the stated gap is not within the tolerance"
        )
        if self.model.start is None:
            limit = (self.side * self._policy.totals[:, 0] + self._state_room) / self.steps
            proved = self._proves(np.where(np.isfinite(limit), limit, np.nan), with_objective=True)
            require(proved, "the certificate does not prove the policy best in every state")
            return
        require(self._per > 0, "the objective divides by 0")
        self._check_prices(self._weights, *self._earned, self._per)
        value, collected = (each[self.objective] for each in self._earned)
        earned = self.side * value if self.divisor is None else 0.0  # of `above - best * below`
        # A bound on a total of 0 may carry what is left of a chance that underflows.
        proved = self._proves(earned + tol * (size_of(value, collected) or NO_SIZE), with_objective=True)
        require(proved, "the certificate does not prove the objective best")

    def _check_best_margin(self) -> None:
        """A weighted mean of the slacks' shares is no less than the least of them."""
        sizes, margin, gap = (
            [each.size(*self._earned) for each in self.targets],
            self._margin,
            self.result.gap,
        )
        if gap is not None and all(sizes):  # A slack whose size is 0 may be ranked by any scale.
            weight, reach = np.dot(self._weights, sizes), margin + (gap + self.tol) * max(1, abs(margin))
            proved = gap >= 0 and weight > 0 and self._proves(reach * weight, with_objective=False)
            require(proved, "the certificate does not prove the margin best")
