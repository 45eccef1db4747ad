"""Checks a verdict from the model, the policy and the certificate alone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.policy_values import PolicyValues, policy_values
from saddlepoint.checks.requirements import (
    Requirement,
    bounded_denominator,
    dividing_by,
    size_of,
    steps_counted,
)
from saddlepoint.checks.requirements import require as _require
from saddlepoint.checks.stand_in import check_stand_in
from saddlepoint.checks.value_tables import action_values_agree, agree
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import interval, is_combination, parts_of, underlying
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.step_targets import names_steps
from saddlepoint.problems.uncertain.models import as_set
from saddlepoint.results.form import FormEvidence
from saddlepoint.results.result import Certificate, Result, Status
from saddlepoint.results.timing import plain_result

# Up to here a state's value is judged by its own size. Iteration knows it only to a share of the largest.
_FEW_STATES = 100
_OWN_ERROR = 0.01  # the share of the tolerance that the check's own values may be off by


def verify(model: Any, result: Result) -> bool:
    """Whether the result's verdict, and the values it states, hold on `model`. "Undecided" proves nothing."""
    return objection(model, result) is None


def objection(model: Any, result: Result) -> str | None:
    """The first claim of `result` that fails on `model`, or None."""
    models = None if isinstance(model, MDP) else as_set(model)
    if not (models or isinstance(model, MDP | Fleet)) or not isinstance(result, Result):
        raise InputError(
            f"verify needs an MDP and a Result, not {type(model).__name__} and {type(result).__name__}."
        )
    if result.status not in (Status.MET, Status.INFEASIBLE):
        return "an undecided result claims nothing"
    if models is not None:
        from saddlepoint.checks.uncertain import uncertain_objection

        return uncertain_objection(models, result)
    if result.cases is not None:
        return "the result is for an uncertain model or a game"
    if isinstance(model, MDP) and model.duration is not None:
        try:
            steps = EqualSteps.of(model.including(result.goal.names), result.goal.per_step)
            plain = plain_result(steps, result)
            check_stand_in(steps, result.closest, plain.closest)
            return objection(steps.plain, plain)
        except InputError as fault:
            return str(fault)
    if model.criterion != result.criterion:
        return "the result is for another discount, horizon or average"
    try:
        if isinstance(model, Fleet) or names_steps(result.goal.quantities, model.objectives):
            with np.errstate(all="ignore"):
                _fleet_claims(model, result).check()
            return None
        if any(is_risk(text, model.objectives) for text in result.goal.quantities):
            from saddlepoint.checks.risk_claims import RiskClaims

            with np.errstate(all="ignore"):
                RiskClaims(model.including(result.goal.names), result).check()
            return None
        if _table(result.closest).horizon:  # It counts the steps itself.
            model = model.changed(criterion=replace(model.criterion, clocked=False))
        with np.errstate(all="ignore"):  # Every check is written to fail on NaN.
            _Claims(model.including(result.goal.names), result).check()
    except InputError as fault:
        return str(fault)
    return None


def _table(policy: Policy) -> TablePolicy:
    """The policy, or a member of it, whose states the certificate and the state values are listed by."""
    if isinstance(policy, MixturePolicy):
        return _table(policy.members[0])
    if not isinstance(policy, TablePolicy):
        raise InputError("the policy is not a table for this model")
    return policy


class _Claims:
    """All that one result says. Numbers are in the user's units unless they are called totals."""

    def __init__(self, model: MDP, result: Result) -> None:
        self.model, self.result, goal = model, result, result.goal
        self.exact, self.tol = result.confidence is None, 1e-6 if result.tol is None else result.tol
        self.steps = steps_counted(model.criterion, goal.per_step)
        self.targets = [Requirement.of(target, model.objectives) for target in goal.targets]
        self.side, self.objective = 1 if goal.maximize else -1, None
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
        return _table(self.result.closest).states

    def check(self) -> None:
        model, result = self.model, self.result
        _require(isinstance(result.certificate, Certificate | None), "the certificate is not one")
        _require(0 < self.tol <= 0.5, "the tolerance is not one that solve takes")
        _require(self.named, "the result has no goal")
        _require(self.targets or result.status == Status.MET, "a goal without targets cannot be infeasible")
        if result.form is not None:
            from saddlepoint.checks.forms import check_shape

            check_shape(model, result.form, result.closest)
        if model.start is None:
            stray = result.values or self.targets or self.divisor is not None
            _require(not stray, "the result states values from a start, and the model has none")
        else:
            self._check_values()
        if self.divisor is not None:
            _require(result.state_values is None and result.q_values is None, "a ratio has no state values")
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
        _require(fits, "the state values are not for this model's states")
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
        ratios = [text for text in result.goal.quantities if parts_of(text, model.objectives)[1]]
        # A sampled result knows a sum by its terms.
        needed = set(model.objectives if self.exact else underlying(model.objectives))
        same = needed <= set(result.values) <= {*model.objectives, *ratios}
        _require(same, "the values are not those of the model's objectives")
        values, collected = self._earned
        _require(np.isfinite(values[self.named]).all(), "the policy has no total: it may never end or rest")
        for name, value, room in zip(model.objectives, values, tol * size_of(values, collected), strict=True):
            stated = result.values[name]
            low, high = (stated, stated)
            if result.intervals and is_combination(name, list(result.intervals)):
                low, high = interval(name, result.intervals)
            inside = low - room <= value <= high + room or not np.isfinite(value)
            _require(
                inside and (not self.exact or agree(stated, value, room)),
                f"the policy earns {value:.9g} of {name}, not {stated:.9g}",
            )
        for text in ratios:
            above, below = (str(part) for part in parts_of(text, model.objectives))
            least = model.pairs.extreme_rewards[model.objectives.index(below), 0]
            _require(least >= 0, f"the denominator of {quoted(text)} can be negative")
            quotient = np.divide(result.values[above], result.values[below])
            fits = np.isclose(result.values[text], quotient, rtol=1e-9, atol=0, equal_nan=True)
            _require(fits, f"the stated {text} is not that of its parts")
        if self.exact and self.targets and all(target.per(values) > 0 for target in self.targets):
            margin, stated = self._margin, np.nan if result.margin is None else result.margin
            close = abs(margin - stated) <= tol * max(1, abs(margin))
            _require(close, f"the margin is {margin:.9g}, not {stated:.9g}")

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
            _require(agree(stated, true, room).all(), "the policy does not earn the state values")
        if result.q_values is not None:
            stated, actions = self._by_model_states(result.q_values, 2), _table(result.closest).actions
            if actions != model.actions and stated.shape[1] == len(actions):
                stated = stated[:, np.argsort(model.actions.positions_of(actions))]
            if model.criterion.stages:
                room = np.maximum(room, self.tol * np.abs(following))
            stated, worst = stated if self.steps == 1 else self.steps * stated, -self.side * np.inf
            _require(
                action_values_agree(model, objective, stated, following, room, self.tol, worst),
                "the policy does not earn the q_values",
            )

    @cached_property
    def _weights(self) -> list[float]:
        stated = self.result.certificate.weights if self.result.certificate else {}
        weights = [float(stated.get(each.target.key, 0.0)) for each in self.targets]
        _require(all(0 <= each < np.inf for each in weights), "the certificate has a negative weight")
        return weights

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
        form = self.result.form
        return float(
            self._earned[0][self.objective] / self._per if form is None or form.ideal is None else form.ideal
        )

    def _check_cases(self, form: FormEvidence, limit: float | None) -> None:
        """In each, no policy meets the targets, or none passes `limit` on the objective."""
        from saddlepoint.checks.forms import cases_of, proves_case

        for allowed, case in cases_of(self.model, form):
            weights = case.weights
            _require(
                weights.shape == (len(self.targets),) and all(weights >= 0), "a case's weights are wrong"
            )
            _require(case.refuted or limit is not None, "a case is left open")
            claim = self._weighed(
                weights.tolist(), 0.0 if case.refuted else limit or 0.0, not case.refuted, case.refuted
            )
            if case.denominator is not None:
                names = self.model.objectives
                claim = bounded_denominator(case.denominator, names, self.targets, weights.tolist()), 0.0
                divides = any(each.below == names.index(case.denominator) for each in self.targets)
                _require(divides, "no target divides by a case's denominator")
            bound = DualBound(self.model, *claim, self.named, self.exact)
            _require(proves_case(bound, allowed, case), "the certificate of a case does not hold")

    def _refuted_form(self, form: FormEvidence) -> Iterable[float]:
        """Checks that no policy of the form meets the targets, and marks those that the proof needs."""
        from saddlepoint.checks.forms import listed_policies

        _require(form.kind == ("deterministic" if form.ends else "rule"), "the proof is for another form")
        if form.ends:
            self._check_cases(form, None)
            return np.sum([case.weights for case in form.ends], axis=0)
        for policy in listed_policies(self.model, form):
            earned = _Claims(
                self.model, replace(self.result, closest=policy, state_values=None, q_values=None)
            )._earned
            met = np.isfinite(earned[0][self.named]).all() and all(
                each.holds(*earned, self.tol) for each in self.targets
            )
            _require(not met, "a listed setting of the rule meets the targets")
        return np.ones(len(self.targets))

    def _check_gap(self, form: FormEvidence) -> None:
        """A policy of a given form is not said to be the best, only to be within its gap of that."""
        _require(not self.result.prices, "a policy of a given form has no prices")
        if (gap := self.result.gap) is None:
            return
        _require(gap >= 0 and self._per > 0, "the stated gap is not one")
        value, collected = (each[self.objective] for each in self._earned)
        earned = self.side * (value if self.divisor is None else value - self._level * self._per)
        limit = earned + (gap * (1 + self.tol) + self.tol) * size_of(value, collected)
        if form.ideal is not None and self.divisor is None:  # So the form costs no more than is said.
            best = self.side * form.ideal + self.tol * size_of(
                np.maximum(abs(form.ideal), abs(value)), collected
            )
            _require(self._proves(best, with_objective=True), "the best of any form is not as stated")
        if form.ends:
            _require(form.kind == "deterministic" and self.divisor is None, "the proof is for another form")
            self._check_cases(form, float(limit))
        else:
            # Under a ratio, the level itself must be the best, and the policy's own within the gap of it.
            own = (
                limit
                if self.divisor is None
                else min(limit, self.tol * size_of(value, collected) * (1 + gap))
            )
            _require(self._proves(own, with_objective=True), "the certificate does not prove the stated gap")

    def _check_conflict(self) -> None:
        result, names, below = self.result, self.model.objectives, None
        ends = result.form.ends if result.form else ()
        if result.form is not None and result.form.refutes:
            weights = self._refuted_form(result.form)
        else:
            weights, below = self._weights, result.certificate.denominator if result.certificate else None
            if below is None:
                proved = self._proves(0.0, with_objective=False, strictly=True)
            else:
                proved = self._bounds(bounded_denominator(below, names, self.targets, weights), 0.0)
            _require(proved, "the certificate does not prove that the targets cannot be met")
        weighted = {each.target.key for each, weight in zip(self.targets, weights, strict=True) if weight}
        weighted |= dividing_by(
            [below, *(case.denominator for case in ends)], names, self.targets, result.conflict
        )
        _require(weighted == set(result.conflict), "the conflict is not the one that the certificate proves")
        _require(not result.prices, "targets that cannot be met have no prices")

    def _check_infeasible(self) -> None:
        result = self.result
        self._check_conflict()
        values, collected = self._earned
        if result.relaxed is None:
            excused = not self.exact or not all(each.per(values) > 0 for each in self.targets)
            _require(excused, "the relaxed targets are missing")
            return
        for each in self.targets:
            number = result.relaxed.get(each.target.kind, {}).get(each.target.name, each.target.number)
            eased = replace(each, target=replace(each.target, number=number))
            _require(
                eased.holds(values, collected, self.tol), "the closest policy misses the relaxed targets"
            )
            needed = number == each.target.number or eased.share(values, collected) <= self.tol
            _require(needed or not self.exact, f"{each.target} is relaxed further than it must be")

    def _check_met(self) -> None:
        result, tol = self.result, self.tol
        _require(not result.conflict and not result.relaxed, "targets that are met have no conflict")
        for each in self.targets:
            _require(each.holds(*self._earned, tol), f"the policy misses the target {each.target}")
        if not self.exact:
            return
        if self.objective is None:
            _require(not result.prices, "targets without an objective have no prices")
            self._check_best_margin()
            return
        if result.form is not None:
            self._check_gap(result.form)
            return
        _require(
            result.gap is not None and 0 <= result.gap <= tol, "the stated gap is not within the tolerance"
        )
        if self.model.start is None:
            limit = (self.side * self._policy.totals[:, 0] + self._state_room) / self.steps
            proved = self._proves(np.where(np.isfinite(limit), limit, np.nan), with_objective=True)
            _require(proved, "the certificate does not prove the policy best in every state")
            return
        _require(self._per > 0, "the objective divides by 0")
        self._check_prices()
        value, collected = (each[self.objective] for each in self._earned)
        earned = self.side * value if self.divisor is None else 0.0  # of `above - best * below`
        proved = self._proves(earned + tol * size_of(value, collected), with_objective=True)
        _require(proved, "the certificate does not prove the objective best")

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
            _require(proved, "the certificate does not prove the margin best")

    def _check_prices(self) -> None:
        """Raising a target by 1 moves its slack by `per`. One with room to spare may cost nothing."""
        values, prices = self._earned[0], self.result.prices
        _require(
            prices.keys() == {each.target.key for each in self.targets}, "the prices are not the targets'"
        )
        for each, weight in zip(self.targets, self._weights, strict=True):
            price, slope = prices[each.target.key], -self.side * each.side * weight * each.per(values)
            slope /= self._per
            _require(
                abs(price - slope) <= self.tol * abs(slope)
                or (price == 0 and each.share(*self._earned) > self.tol / 2),
                f"the price of {each.target.name} is not the certificate's",
            )


def _fleet_claims(source: MDP | Fleet, result: Result) -> _Claims:
    from saddlepoint.checks.fleet import on_summed
    from saddlepoint.policies.fleet import FleetPolicy

    fleet = (source if isinstance(source, Fleet) else Fleet([source])).for_goal(result.goal)
    _require(result.state_values is None and result.q_values is None, "sums over units have no state values")
    if isinstance(result.closest, FleetPolicy) and (not fleet.horizon or fleet.optimises_ratio(result.goal)):
        return _Claims(fleet.summed(), replace(result, closest=on_summed(fleet, result.closest)))
    return _FleetClaims(fleet, result)


class _FleetClaims(_Claims):
    """The same claims, with values and the bound worked out step by step, or a work list simulated."""

    def __init__(self, fleet: Fleet, result: Result) -> None:
        from saddlepoint.checks.fleet_claims import FleetCheck

        self.fleet = FleetCheck(fleet, result)
        super().__init__(self.fleet.outline, result)

    @cached_property
    def _earned(self) -> tuple[Floats, Floats]:
        return self.fleet.earned()

    def _bounds(self, weights: Floats, limit: float | Floats) -> bool:
        return self.fleet.bounds(weights, float(limit), self.named)

    def _check_tables(self, objective: int) -> None:
        """There are none."""

    def check(self) -> None:
        result = self.result
        if self.exact:
            return super().check()
        low, high = intervals = self.fleet.check_work_list(result.closest)
        self.fleet.check_targets(self.targets, intervals)
        if result.status == Status.INFEASIBLE:
            return self._check_conflict()
        _require(not result.conflict and not result.relaxed, "targets that are met have no conflict")
        if self.objective is None or result.gap is None:
            return _require(
                not result.prices and result.gap is None, "without a bound there are no prices or gap"
            )
        earned = (low if self.side > 0 else -high)[self.objective]
        size = abs(result.values[self.model.objectives[self.objective]])
        proved = result.gap >= 0 and self._proves(earned + (result.gap + 1e-9) * size, with_objective=True)
        _require(proved, "the certificate does not prove the gap")
        return self.fleet.check_prices(self.targets, self._weights, self.side)
