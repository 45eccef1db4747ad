"""Makes one policy for a point between the policies that a frontier found."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.evaluation import policy_of
from saddlepoint.planning.oracles import oracle_by_parts
from saddlepoint.policies.policy import Policy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import SMALLEST_SIZE, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.sources.known.reuse import Found
from saddlepoint.targets.frontiers.targeted import planned_members
from saddlepoint.targets.frontiers.tracing import Answer
from saddlepoint.targets.master import Mixture
from saddlepoint.targets.play import Outcome
from saddlepoint.targets.realisation.memory import attain

_TOL = 1e-7
_NO_TABLE = (
    "the policy would go round a loop for a while and then rest in one of its states, which no table can do. "
    "Give that state an action that leads to a terminal state."
)


@dataclass(frozen=True, eq=False)
class Blender(Found):
    """`parts` are the frontier's points and then its rays. A blend keeps `rows @ totals` from falling."""

    parts: list[Answer]
    rows: Floats

    def policies(self, count: int) -> tuple[Policy | None, ...]:
        """Those of the first `count` parts, where found. Deterministic ones share all but their actions."""
        always = Strategy.always(self.members[0].policy)
        return tuple(
            policy_of(self.model, replace(always, pair=members[0][1].policy))
            if len(members := planned_members(part)) == 1
            else self._realised([(1.0, part)])
            for part in self.parts[:count]
        )

    def blend(self, shares: Floats) -> Policy:
        if (policy := self._realised(zip(shares.tolist(), self.parts, strict=True))) is None:
            raise SolverError(f"No policy was found for that point: {self.obstacle}")
        return policy

    @property
    def obstacle(self) -> str:
        return _NO_TABLE if self.model.endless else "double precision ran out."

    def _realised(self, parts: Iterable[tuple[float, Answer]]) -> Policy | None:
        model, rows = self.model, self.rows
        weighted = [
            (share * own, each) for share, part in parts if share for own, each in planned_members(part)
        ]
        shares, members = np.array([share for share, _ in weighted]), [each for _, each in weighted]
        totals = shares @ np.array([each.values for each in members])
        collected = shares @ np.array([each.absolute for each in members])
        sizes = np.abs(rows) @ np.maximum(np.abs(totals), SMALLEST_SIZE * collected)
        goal = LinearGoal(0 * totals, rows, rows @ totals, np.where(sizes > 0, sizes, 1e-100), 1.0)
        planner = oracle_by_parts(model)
        planner.resume(next(each.policy for each in members if not each.ray))
        outcome = Outcome(Status.MET, members, Mixture(shares, totals, 0.0, 0 * sizes), None)
        strategy, earned = attain(planner, goal, outcome, _TOL)
        return policy_of(model, strategy) if goal.margin(earned) >= -10 * _TOL else None
