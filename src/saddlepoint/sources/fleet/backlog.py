"""A capacity at discount 1, where any amount of work fits into enough steps, and only waiting costs.

So the first steps are priced as under a horizon, after which each unit is worth what it would be alone.
"""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.fleet import Choices, FleetPolicy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.step_targets import StepColumns, step_name
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.oracle import FleetOracle
from saddlepoint.sources.fleet.ranked import finite, work_list
from saddlepoint.sources.fleet.source import ExpectedFleet
from saddlepoint.targets.play import Proof

_MOST_STEPS, _MOST_SCORES = 192, 20_000_000
_TOL = 1e-4  # Any prices give a true bound.


def _first_steps(fleet: Fleet, capacity: Capacity, weights: Floats, values: Floats, steps: int) -> Fleet:
    """Its objectives are the weighted reward, with `values` as final rewards, and each capacity's use."""
    model = fleet.stacked
    rewards = np.vstack([model.pairs.weighted(weights), capacity.use])
    final = np.pad(finite(values)[None] * ~model.terminal, ((0, len(capacity.use)), (0, 0)))
    names = ("worth", *(f"use{each}" for each in range(len(capacity.use))))
    return fleet.paying(names, rewards, frozen(final), Criterion(horizon=steps))


def priced_by_step(
    oracle: FleetOracle, alone: WorkListPolicy, weights: Floats, steps: int, budget: Budget
) -> WorkListPolicy:
    """A work list with prices for about so many `steps`, which is `alone` from then on."""
    capacity, steps = alone.capacity, max(min(steps, _MOST_STEPS, _MOST_SCORES // len(alone.action)), 1)
    fleet = _first_steps(oracle.fleet, capacity, weights, oracle.values(weights)[0], steps)
    limits = replace(capacity, names=fleet.objectives[1:]).in_expectation(
        fleet.criterion, fleet.objectives, False
    )
    goal = Goal.parse({"maximize": "worth", "at_most": limits})
    source = ExpectedFleet(fleet, goal, _TOL, budget, None)
    found, linear = source.oracle(goal).choose(), source.linear(goal)
    if found.proof is None or not found.optimised:
        return alone
    multipliers = found.proof.multipliers
    on_columns, prices = linear.direction + multipliers @ linear.rows, multipliers.reshape(-1, steps).T
    first = work_list(source.oracle(goal).oracle, found.policy, capacity, on_columns, prices)
    early, late = first.plan.members[0], alone.plan.members[0]
    table = Choices(
        np.vstack([early.usual, late.usual]),
        np.append(early.node, late.node + early.usual.size),
        np.append(early.action, late.action),
        np.append(early.probability, late.probability),
    )
    return replace(
        alone,
        plan=FleetPolicy(fleet.units, (table,), np.ones(1), steps + 1),
        advantages=np.vstack([first.advantages, alone.advantages]),
        prices=np.vstack([first.prices, alone.prices]),
        open_ended=True,
    )


def backlog_bound(fleet: Fleet, policy: WorkListPolicy, weights: Floats, alone: Proof) -> float:
    """What the policy's prices add to the bound for units `alone`, whose weights these are."""
    assert alone.potential is not None
    values, prices = alone.potential / len(fleet), policy.prices[:-1]
    first = _first_steps(fleet, policy.capacity, weights, values, len(prices))
    names = [step_name(name, 0) for name in first.objectives[1:]]
    oracle = FleetOracle(first, StepColumns.of(names, first.objectives, first.criterion, 1.0))
    most = oracle.by_group(np.append(np.eye(len(first.objectives))[0], -prices.T))[0]
    return most + float(np.sum(prices @ policy.capacity.room) - fleet.mass @ first.stacked.final[0])  # type: ignore[index]
