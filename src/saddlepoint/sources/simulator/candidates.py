"""Solves the estimated model for a policy that is worth checking."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy, policy_of
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening
from saddlepoint.sources.simulator.estimate import Estimate
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.play import Outcome, play
from saddlepoint.targets.realisation.realise import realise

TOL = 1e-4  # far below what sampling can resolve


@dataclass(frozen=True, eq=False)
class Candidate:
    estimate: Estimate
    planner: Planner
    outcome: Outcome
    strategy: Strategy
    totals: Floats  # (J,) as estimated

    @property
    def feasible(self) -> bool:
        return self.outcome.status != Status.INFEASIBLE

    @property
    def multipliers(self) -> Floats:
        return (self.outcome.proof or self.outcome.mixture).multipliers

    @property
    def policy(self) -> TablePolicy:
        table = policy_of(self.planner.model, self.strategy)
        return self.estimate.table(table.first_entry, table.action, table.probability)


def candidate(sampler: Sampler, goal: LinearGoal) -> Candidate:
    """The best policy for `goal` on the pairs that the experience can vouch for, or the nearest to it."""
    estimate = Estimate(sampler)
    model = estimate.model(estimate.pairs.keep(estimate.trusted), sampler.discount, sampler.horizon)
    steps = sampler.lifetime[0]
    if steps is None or sampler.horizon or steps == sampler.own_horizon or sampler.discount**steps < 1e-3:
        return _solved(estimate, model, goal)
    reach = sampler.reach(0) - sampler.reach(steps)
    try:
        found = _solved(estimate, model, goal)
        if occupancy(model, found.strategy).sum() < reach / 2:
            return found
    except (InputError, SolverError):  # Episodes need not end, or a loop pays.
        pass
    # Where the limit ends episodes, a stationary policy sees it as a discount with the same mean length.
    return _solved(estimate, model.changed(criterion=Criterion(1 - 1 / reach)), goal)


def _solved(estimate: Estimate, model: MDP, goal: LinearGoal) -> Candidate:
    planner = oracle_for(model, None, 1e-7)
    with listening(None):
        outcome = play(goal, planner, TOL, Budget())
        if outcome.unbounded:
            raise SolverError("The estimate is unbounded.")
        strategy, totals = realise(
            planner, goal if outcome.optimised else goal.without_objective(), outcome, TOL
        )
    return Candidate(estimate, planner, outcome, strategy, totals)


def tightened(goal: LinearGoal, room: Floats) -> LinearGoal:
    """Asks for `room` (m,) beyond each target, and where that cannot be had, for equal shares of it."""
    return replace(goal, levels=goal.levels + room, sizes=np.maximum(np.abs(room), 1e-2 * goal.sizes))
