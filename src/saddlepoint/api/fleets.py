"""`solve`, `evaluate` and `spread` for fleets, and for targets at each step."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from saddlepoint.checks.fleet import amounts, check_capacity, check_units, choices_of, on_summed
from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.strategy import spans
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import offsets
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.combinations import rows_of
from saddlepoint.problems.errors import InputError, SolverError, confidence_level, quoted, whole_number
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.seeds import seeded
from saddlepoint.problems.step_targets import StepColumns, names_steps, spelled_out
from saddlepoint.results.result import Certificate, Result, Status, Values
from saddlepoint.results.spread import Spread
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.policy_iteration import MOST_STATES
from saddlepoint.sources.fleet.source import ExpectedFleet, for_each_unit
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.targets.certify import certify

_SPREAD_WORK = 1e9
_HERE = (
    "This fleet was solved here and not on the workers, which take no ratio as the objective, no loop that "
    "pays without end, and no problem at the limits of double precision."
)


class FleetKeywords(TypedDict, total=False):
    capacity: Mapping[str, float] | None
    confidence: float | None  # of what is simulated under a capacity
    episodes: int | None
    seed: int | None
    n_jobs: int | None
    scheduler: Any


def fleet_of(source: Fleet | MDP) -> Fleet:
    if isinstance(source, Fleet):
        return source
    source.require_steps("A target at each step")
    source.require_start("A target")
    return Fleet([source])


def _sampling(options: Mapping[str, Any], budget: Budget) -> Any:
    from saddlepoint.sources.fleet.runs import Sampling

    episodes, rng = options.get("episodes"), seeded(options.get("seed"))
    if episodes is not None:
        within_limit("simulated episodes", episodes := whole_number(episodes, "episodes"))
    return Sampling(confidence_level(options.get("confidence", 0.95)), episodes, rng, budget)


def solve_fleet(
    source: Fleet | MDP,
    arguments: Mapping[str, Any],
    tol: float,
    budget: Budget,
    on_model: Callable[..., Result],
) -> Result:
    """`arguments` are a goal's keywords and `FleetKeywords`. `on_model` solves a goal on a single model."""
    options = {
        name: arguments[name] for name in FleetKeywords.__annotations__ if arguments.get(name) is not None
    }
    stated = {name: value for name, value in arguments.items() if name not in FleetKeywords.__annotations__}
    for name in options if isinstance(source, MDP) else ():
        raise InputError(f"{name} is for a fleet. For one unit, use Fleet([model]).")
    for name in () if "capacity" in options else options.keys() & {"confidence", "episodes", "seed"}:
        raise InputError(f"{name} applies only with a capacity: without one, a fleet's values are exact.")
    fleet = fleet_of(source)
    goal = Goal.parse(spelled_out(stated, fleet.objectives, fleet.criterion))
    limited = options["capacity"] if isinstance(options.get("capacity"), Mapping) else ()
    goal = goal.complete(fleet.objectives)
    fleet = fleet.for_goal(goal, map(str, limited))
    if fleet.optimises_ratio(goal) and (
        "capacity" in options or names_steps(goal.quantities, fleet.objectives)
    ):
        raise InputError(
            f"With limits at each step, the ratio {quoted(goal.objective)} can be a target but not "
            "the objective."
        )
    workers: Any = nullcontext()
    if options.get("n_jobs", 1) != 1 or "scheduler" in options:
        from saddlepoint.sources.simulator.rollouts.workers import Workers

        workers = Workers(options.get("n_jobs", 1), options.get("scheduler"))
    with workers as running:
        if "capacity" in options:
            result = _within(fleet, goal, options, tol, budget, running)
        else:
            result = _in_expectation(fleet, goal, tol, budget, running, on_model)
    if isinstance(source, MDP):
        result = _changed(result, closest=_table(source, result.closest))
    return _changed(result).with_quantities()


def _in_expectation(
    fleet: Fleet, goal: Goal, tol: float, budget: Budget, workers: Any, on_model: Callable[..., Result]
) -> Result:
    """Unit by unit, or else as one model: its planners keep their place, and deal with loops that pay."""
    small = np.diff(fleet.units.first_state).max() <= MOST_STATES
    if not fleet.optimises_ratio(goal) and (fleet.horizon or small or workers is not None):
        with suppress(*() if fleet.horizon else (SolverError,)):
            result = certify(goal, ExpectedFleet(fleet, goal, tol, budget, workers))
            if result.status != Status.UNDECIDED or fleet.horizon or not budget.remains():
                return result
    result = on_model(fleet.summed(), goal, tol, budget)
    warnings = result.warnings + (_HERE,) * (workers is not None)
    return _changed(result, closest=for_each_unit(fleet, result.closest), warnings=warnings)


def _changed(result: Result, **fields: Any) -> Result:
    return replace(result, state_values=None, q_values=None, found=None, **fields)


def _within(
    fleet: Fleet, goal: Goal, options: Mapping[str, Any], tol: float, budget: Budget, workers: Any
) -> Result:
    from saddlepoint.sources.fleet.capacity import CapacitySource

    sampling = _sampling(options, budget)
    capacity = Capacity.checked(options["capacity"], fleet)
    limits = capacity.in_expectation(fleet.criterion, fleet.objectives, goal.per_step)
    for target in goal.targets:
        if target.kind == "at_most" and target.name in limits:
            limits[target.name] = min(target.number, limits[target.name])
    others = tuple(each for each in goal.targets if each.kind != "at_most" or each.name not in limits)
    goal = replace(goal, targets=others + Goal.parse({"at_most": limits}).targets)
    source = CapacitySource(
        fleet, goal, capacity, lambda own: ExpectedFleet(fleet, own, tol, budget, workers), sampling
    )
    try:
        result = certify(goal, source)
    except SolverError as error:
        raise InputError(f"{error} Under a capacity, give the units a horizon or a discount.") from None
    # Unlike a bound from samples, this one can be checked.
    if result.certificate is None and result.gap is not None and (proof := source.proof) is not None:
        assert proof.potential is not None
        weights = dict(zip((each.key for each in goal.targets), proof.multipliers.tolist(), strict=True))
        prices = goal.prices(
            source.objectives,
            proof.multipliers,
            np.array([result.values[each] for each in source.objectives]),
        )
        result = _changed(
            result, certificate=Certificate(weights, proof.potential, proof.ranks), prices=prices
        )
    return result


def _table(model: MDP, policy: Policy) -> TablePolicy:
    """A fleet of one's policy, for the model itself."""
    assert isinstance(policy, FleetPolicy)
    table = policy.members[0].table(model.states, model.actions, model.terminal, policy.horizon)
    if not model.criterion.clocked or (timed := TimedStates.of(model.states)) is None:
        return table
    rows = timed.step.clip(max=(policy.horizon or 1) - 1) * len(model.states) + np.arange(len(model.states))
    begins, ends = table.first_entry[rows], table.first_entry[rows + 1]
    own = spans(begins, ends)
    entries = offsets(ends - begins), table.action[own], table.probability[own]
    return TablePolicy(model.states, model.actions, *entries, model.terminal, clocked=True)


def _runnable(source: Fleet | MDP, fleet: Fleet, policy: Policy) -> FleetPolicy | WorkListPolicy:
    if isinstance(source, MDP) and isinstance(policy, TablePolicy):
        table = aligned(policy, source)
        return FleetPolicy(fleet.units, (choices_of(fleet, table),), np.ones(1), table.horizon)
    if not isinstance(policy, FleetPolicy | WorkListPolicy):
        raise InputError("A fleet runs a policy that solve found for it, and a single model a table.")
    check_units(fleet, policy)
    if isinstance(policy, WorkListPolicy):
        check_capacity(fleet, policy)
    return policy


def evaluate_fleet(
    source: Fleet | MDP,
    policy: Policy,
    asked: list[str],
    per_step: bool,
    options: Mapping[str, Any],
    on_model: Any,
) -> Values:
    """With every step of each quantity in `asked` that names steps."""
    fleet = fleet_of(source)
    targets = spelled_out({"at_most": dict.fromkeys(asked, 0)}, fleet.objectives, fleet.criterion)
    goal = Goal.parse({**targets, "per_step": per_step})
    fleet = fleet.for_goal(goal, policy.capacity.names if isinstance(policy, WorkListPolicy) else ())
    runnable, unit = _runnable(source, fleet, policy), fleet.criterion.unit(per_step)
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() - (
        {"confidence", "episodes", "seed"} if isinstance(runnable, WorkListPolicy) else set()
    ):
        raise InputError(f"{name} does not apply to this policy on a model or fleet.")
    if isinstance(runnable, WorkListPolicy):
        from saddlepoint.sources.fleet.capacity import sampled
        from saddlepoint.sources.fleet.window import window_of

        sampling = _sampling(options, Budget())
        window = window_of(fleet, runnable, goal, sampling)
        columns = window.columns
        found = sampled(
            fleet, runnable, window, np.zeros((0, len(columns.names))), 1 - sampling.confidence, sampling
        )
        assert found.intervals is not None
        values = Values(zip(columns.names, (unit * found.totals + found.runaway).tolist(), strict=True))
        values.intervals = dict(
            zip(columns.names, map(tuple, (unit * found.intervals + found.runaway).T.tolist()), strict=True)
        )
        values.confidence, values.assumptions = sampling.confidence, found.assumptions
        values.warnings = (found.objection,) if found.objection else ()
    elif fleet.horizon:
        columns = StepColumns.of(goal.quantities, fleet.objectives, fleet.criterion, unit)
        totals = columns.totals(amounts(fleet, choices_of(fleet, runnable), fleet.horizon)[0])
        values = Values(zip(columns.names, (unit * totals).tolist(), strict=True))
    else:
        values = on_model(fleet.summed(), on_summed(fleet, runnable), per_step=per_step)
    return values.including(goal.quantities)


def spread_fleet(
    source: Fleet | MDP, policy: Policy, goal: Goal, episodes: int | None, seed: int | None
) -> Spread:
    from saddlepoint.sources.fleet.runs import affordable, simulate

    fleet = fleet_of(source).for_goal(goal)
    runnable, criterion = _runnable(source, fleet, policy), fleet.criterion
    steps = fleet.horizon or criterion.steps_until(1e-6)
    if not np.isfinite(steps) and not (
        steps := runnable.steps if isinstance(runnable, WorkListPolicy) else 0
    ):
        raise InputError(
            f"A fleet's spread needs a horizon, a discount below 1 or a capacity, not {criterion.describe()}."
        )
    unit, sampling = criterion.unit(goal.per_step), _sampling({"episodes": episodes, "seed": seed}, Budget())
    columns = StepColumns.of(goal.quantities, fleet.objectives, criterion, unit, int(steps))
    for text in goal.quantities:
        rows_of(text, columns.names)
    totals = simulate(
        fleet,
        runnable,
        columns,
        sampling.episodes or affordable(fleet, columns.steps, _SPREAD_WORK, 10_000),
        sampling.rng,
    )
    length = columns.steps // 2 if criterion.average else None
    return Spread(outcomes=dict(zip(columns.names, unit * totals.T, strict=True)), goal=goal, length=length)
