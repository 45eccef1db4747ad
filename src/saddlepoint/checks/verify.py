"""Checks a verdict from the model, the policy and the certificate alone."""

from dataclasses import replace

import numpy as np

from saddlepoint.checks.dual_bound import dual_bound
from saddlepoint.checks.policy_values import PolicyValues
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.question import Question
from saddlepoint.results.result import Certificate, Result, Status


def verify(model: MDP, result: Result) -> bool:
    """Whether the result's verdict, and the values it states, hold on `model`. "Undecided" proves nothing."""
    return objection(model, result) is None


def objection(model: MDP, result: Result) -> str | None:
    """The first claim of `result` that fails on `model`, or None."""
    if not isinstance(model, MDP) or not isinstance(result, Result):
        raise InputError(
            f"verify needs an MDP and a Result, not {type(model).__name__} and {type(result).__name__}."
        )
    if result.status not in (Status.MET, Status.INFEASIBLE):
        return "an undecided result claims nothing"
    if model.criterion != result.criterion:
        return "the result is for another discount, horizon or average"
    if isinstance(result.closest, TablePolicy) and result.closest.horizon:  # It counts the steps itself.
        model = model.changed(criterion=replace(model.criterion, clocked=False))
    try:
        _check(Question.pose(model, result.goal), result)
    except InputError as fault:
        return str(fault)
    return None


def _require(holds: bool | np.bool_ | np.ndarray, otherwise: str) -> None:
    if not np.all(holds):
        raise InputError(otherwise)


def _check(question: Question, result: Result) -> None:
    model, exact, tol = question.model, result.confidence is None, result.tol or 1e-6
    _require(isinstance(result.certificate, Certificate | None), "the certificate is not one")
    _require(0 < tol <= 0.5, "the tolerance is not one that solve takes")
    policy = PolicyValues(model, result.closest)
    totals = None if model.start is None else policy.from_start()
    goal = question.linear(totals)
    if totals is not None:
        _check_values(question, result, totals, tol)
    if exact and goal.has_objective:
        _check_states(question, result, policy.by_state(goal.direction), tol)
        closed = result.gap is not None and 0 <= result.gap <= tol
        _require(closed or result.status != Status.MET, "the stated gap is not within the tolerance")
    if totals is None:
        _require(result.status == Status.MET, "a goal without targets cannot be infeasible")
        _require(not result.values, "the result states values from a start, and the model has none")
    elif result.status == Status.INFEASIBLE:
        weights, limit = _limit(question, result, totals, 0 * goal.direction)
        _require(limit < 0, "the certificate does not prove that the targets cannot be met")
        weighted = {
            target.key for target, weight in zip(question.goal.targets, weights, strict=True) if weight
        }
        _require(weighted == set(result.conflict), "the conflict is not the one that the certificate proves")
        if exact:
            eased = result.relaxed or {}
            targets = (
                replace(each, number=eased.get(each.kind, {}).get(each.name, each.number))
                for each in result.goal.targets
            )
            relaxed = Question(model, replace(result.goal, targets=tuple(targets)))
            _require(
                relaxed.linear(totals).margin(totals) >= -tol, "the closest policy misses the relaxed targets"
            )
    else:
        _require(goal.margin(totals) >= -tol, "the policy misses a target")
        if exact and goal.has_objective:
            weights, limit = _limit(question, result, totals, goal.direction)
            _check_prices(question, result, totals, weights, tol)
            gap = limit - goal.direction @ totals
            _require(
                gap <= tol * goal.objective_size(totals), "the certificate does not prove the objective best"
            )
        elif exact and result.gap is not None:
            weights, limit = _limit(question, result, totals, goal.direction)
            margin, total_weight = goal.margin(totals), weights @ goal.sizes
            reach = margin + (result.gap + tol) * max(1, abs(margin))
            _require(
                total_weight > 0 and limit <= reach * total_weight,
                "the certificate does not prove the margin best",
            )


def _check_values(question: Question, result: Result, totals: Floats, tol: float) -> None:
    model = question.model
    _require(
        set(result.values) == set(model.objectives), "the values are not those of the model's objectives"
    )
    intervals = {} if result.confidence is None else result.intervals or {}
    for name, total, largest in zip(model.objectives, totals, model.pairs.largest_rewards, strict=True):
        low, high = intervals.get(name, (result.values[name],) * 2)
        value, room = question.unit * total, question.unit * tol * max(abs(total), SMALLEST_SIZE * largest)
        _require(
            low - room <= value <= high + room,
            f"the policy earns {value:.9g} of {name}, not {result.values[name]:.9g}",
        )
    if result.confidence is None and question.goal.targets:
        margin = question.linear(totals).margin(totals)
        stated = np.nan if result.margin is None else result.margin
        _require(
            abs(margin - stated) <= tol * max(1, abs(margin)), f"the margin is {margin:.9g}, not {stated:.9g}"
        )


def _check_states(question: Question, result: Result, earned: Floats, tol: float) -> None:
    """The stated values of the states, and where there is no start, that no policy does better in any."""
    goal = question.linear()
    room = tol * max(np.nanmax(np.abs(earned)), goal.least_size)
    stated = np.asarray(result.state_values, float) * goal.direction.sum() / question.unit
    _require(stated.shape == earned.shape, "the state values are not for this model's states")
    _require(
        (np.abs(stated - earned) <= room) | (np.isnan(stated) & (question.model.criterion.kind == "total")),
        "the policy does not earn the state values",
    )
    if question.model.start is None:
        best = dual_bound(question.model, result.certificate, goal.direction)
        _require(best - earned <= room, "the certificate does not prove the policy best in every state")


def _check_prices(question: Question, result: Result, totals: Floats, weights: Floats, tol: float) -> None:
    """Prices are the certificate's weights in the user's units, or 0 for a target with room to spare."""
    slopes, slacks = (
        question.goal.prices(question.model.objectives, weights, question.unit * totals),
        question.linear(totals).slacks(totals),
    )
    for (key, slope), slack in zip(slopes.items(), slacks, strict=True):
        price = result.prices.get(key, np.nan)
        _require(
            abs(price - slope) <= tol * abs(slope) or (price == 0 and slack > 0),
            f"the price of {key[0]} is not the certificate's",
        )


def _limit(question: Question, result: Result, totals: Floats, direction: Floats) -> tuple[Floats, float]:
    """The weights, and their limit on `direction @ totals + weights @ slacks` for every policy."""
    goal, start = question.linear(totals), question.model.needed_start
    stated = result.certificate.weights if result.certificate else {}
    weights = np.array([stated.get(target.key, 0.0) for target in question.goal.targets], float)
    _require(weights >= 0, "the certificate has a negative weight")
    best = dual_bound(question.model, result.certificate, direction + weights @ goal.rows)
    return weights, float(start[start > 0] @ best[start > 0] - weights @ goal.levels)
