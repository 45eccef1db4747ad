"""Checks a verdict that speaks of deterministic policies, trees or rules alone."""

from dataclasses import replace

import numpy as np

from saddlepoint.checks.dual_bound import DualBound
from saddlepoint.checks.forms import cases_of, check_shape, listed_policies, proves_case
from saddlepoint.checks.model_claims import ModelClaims
from saddlepoint.checks.requirements import (
    bounded_denominator,
    dividing_by,
    require,
    size_of,
)
from saddlepoint.problems.goal import TargetKey
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.form import FormEvidence
from saddlepoint.results.result import Result


class FormClaims(ModelClaims):
    def __init__(self, model: MDP, result: Result, form: FormEvidence) -> None:
        super().__init__(model, result)
        self.form = form

    def check(self) -> None:
        check_shape(self.model, self.form, self.result.closest)
        super().check()

    @property
    def _level(self) -> float:
        return super()._level if self.form.ideal is None else float(self.form.ideal)

    def _check_cases(self, limit: float | None) -> None:
        """In each, no policy meets the targets, or none passes `limit` on the objective."""
        for allowed, case in cases_of(self.model, self.form):
            weights = case.weights
            require(weights.shape == (len(self.targets),) and all(weights >= 0), "a case's weights are wrong")
            require(case.refuted or limit is not None, "a case is left open")
            claim = self._weighed(
                weights.tolist(), 0.0 if case.refuted else limit or 0.0, not case.refuted, case.refuted
            )
            if case.denominator is not None:
                claim = bounded_denominator(case.denominator, self.names, self.targets, weights.tolist()), 0.0
                divides = any(each.below == self.names.index(case.denominator) for each in self.targets)
                require(divides, "no target divides by a case's denominator")
            bound = DualBound(self.model, *claim, self.named, self.exact)
            require(proves_case(bound, allowed, case), "the certificate of a case does not hold")

    def _refuting(self) -> set[TargetKey]:
        if not (form := self.form).refutes:
            return super()._refuting()
        require(form.kind == ("deterministic" if form.ends else "rule"), "the proof is for another form")
        if form.ends:
            self._check_cases(None)
            below = (case.denominator for case in form.ends)
            weighted = self._weighted(np.sum([case.weights for case in form.ends], axis=0))
            return weighted | dividing_by(below, self.names, self.targets, self.result.conflict)
        for policy in listed_policies(self.model, form):
            earned = ModelClaims(
                self.model, replace(self.result, closest=policy, state_values=None, q_values=None)
            )._earned
            met = np.isfinite(earned[0][self.named]).all() and all(
                each.holds(*earned, self.tol) for each in self.targets
            )
            require(not met, "a listed setting of the rule meets the targets")
        return {each.target.key for each in self.targets}

    def _check_best(self) -> None:
        """A policy of a given form is not said to be the best, only to be within its gap of that."""
        form = self.form
        require(not self.result.prices, "a policy of a given form has no prices")
        if (gap := self.result.gap) is None:
            return
        require(gap >= 0 and self._per > 0, "the stated gap is not one")
        value, collected = (each[self.objective] for each in self._earned)
        earned = self.side * (value if self.divisor is None else value - self._level * self._per)
        limit = earned + (gap * (1 + self.tol) + self.tol) * size_of(value, collected)
        if form.ideal is not None and self.divisor is None:  # So the form costs no more than is said.
            best = self.side * form.ideal + self.tol * size_of(
                np.maximum(abs(form.ideal), abs(value)), collected
            )
            require(self._proves(best, with_objective=True), "the best of any form is not as stated")
        if form.ends:
            require(form.kind == "deterministic" and self.divisor is None, "the proof is for another form")
            self._check_cases(float(limit))
        else:
            # Under a ratio, the level itself must be the best, and the policy's own within the gap of it.
            own = (
                limit
                if self.divisor is None
                else min(limit, self.tol * size_of(value, collected) * (1 + gap))
            )
            require(self._proves(own, with_objective=True), "the certificate does not prove the stated gap")
