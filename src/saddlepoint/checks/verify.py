"""Checks a verdict from the model, the policy and the certificate alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.checks.claims import Claims
from saddlepoint.checks.model_claims import ModelClaims, listing_table
from saddlepoint.checks.stand_in import check_stand_in
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.step_targets import names_steps
from saddlepoint.problems.uncertain.models import ModelSet, as_set
from saddlepoint.results.result import Result, Status
from saddlepoint.results.timing import plain_result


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
    if models is None and result.cases is not None:
        return "the result is for an uncertain model or a game"
    model = models or model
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
        with np.errstate(all="ignore"):  # Every check is written to fail on NaN.
            _claims(model, result).check()
    except InputError as fault:
        return str(fault)
    return None


def _claims(model: MDP | Fleet | ModelSet, result: Result) -> Claims:
    if isinstance(model, ModelSet):
        from saddlepoint.checks.uncertain import UncertainClaims

        return UncertainClaims(model, result)
    if isinstance(model, Fleet) or names_steps(result.goal.quantities, model.objectives):
        from saddlepoint.checks.fleet_claims import fleet_claims

        return fleet_claims(model, result)
    risky = any(is_risk(text, model.objectives) for text in result.goal.quantities)
    model = model.including(result.goal.names)
    if risky:
        from saddlepoint.checks.risk_claims import RiskClaims

        return RiskClaims(model, result)
    if listing_table(result.closest).horizon:  # It counts the steps itself.
        model = model.changed(criterion=replace(model.criterion, clocked=False))
    if result.form is not None:
        from saddlepoint.checks.form_claims import FormClaims

        return FormClaims(model, result, result.form)
    return ModelClaims(model, result)
