"""A limit on every policy from one plain model: a case, or a mix of cases side by side."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Floats, Indices, Mask, sums_by
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.ascent import Linearised, maximin
from saddlepoint.sources.uncertain.flow import Flow, normalised
from saddlepoint.sources.uncertain.measures import Scores

_ROUNDS = 60


@dataclass(frozen=True, eq=False)
class Bound:
    """No policy has more than `limit` of the scores, weighted by `weights` (cases, 1 + m)."""

    limit: float
    weights: Floats
    potential: Floats
    ranks: Indices | None = None
    witness: Floats | None = None  # the case
    beliefs: int | None = None  # or the size of the mix


def best_mixture(columns: Floats, raised: Mask) -> tuple[Floats, Floats, float] | None:
    """`maximin` over mixtures of policies, which have the rows' values in `columns` (R, n)."""
    count = columns.shape[1]
    model = Linearised(np.zeros(len(raised), int), np.zeros(len(raised)), columns)
    return maximin(
        model, raised, np.tile([0.0, 1.0], (count, 1)), sparse.csr_array(np.ones((1, count))), np.ones(1)
    )


def bound_on(
    model: MDP, scores: Scores, used: Mask, budget: Budget, tol: float
) -> tuple[Bound | None, list[tuple[float, Indices]]]:
    """Column generation on the `used` scores: on the objective if it is among them, and else on the margin.

    Also the shares and choices of the best mixture. The model may have each objective for several cases.
    """
    cases = len(model.objectives) // scores.weights.shape[1]
    rows = np.flatnonzero(np.tile(used, cases))
    weights, levels = np.kron(np.eye(cases), scores.weights)[rows], np.tile(scores.levels, cases)[rows]
    raised = (rows % len(used) == 0) | ~used[0]
    multipliers, best, shares = raised / raised.sum(), None, np.ones(1)
    columns: list[Floats] = []
    choices: list[Indices] = []
    try:
        planner = oracle_for(model, budget)
        for _ in range(_ROUNDS):
            response = planner.best_response(multipliers @ weights, tol / 100)
            if response.ray or response.bound is None or response.potential is None:
                break
            limit = float(response.bound - multipliers @ levels)
            if best is None or limit < best.limit:
                spread = sums_by(rows, multipliers, cases * len(used)).reshape(cases, -1)
                best = Bound(limit, spread, np.array(response.potential), planner.ranks)
            columns.append(weights @ response.values - levels)
            choices.append(np.array(response.policy))
            if len(rows) == 1 or (found := best_mixture(np.transpose(columns), raised)) is None:
                break
            shares, multipliers, value = found
            multipliers = multipliers / multipliers[raised].sum()
            if best.limit - value <= tol / 10 or not budget.remains():
                break
    except (PayingLoop, SolverError):  # A bound is a bonus: the policy's own check does not need it.
        pass
    return best, [(share, choice) for share, choice in zip(shares, choices, strict=False) if share > 1e-12]


def blended(model: MDP, mixture: list[tuple[float, Indices]]) -> Floats:
    """The stationary policy with the occupancy of a mixture."""
    pairs, flows = model.pairs, np.zeros(len(model.pairs.action))
    for share, choice in mixture:
        policy = np.zeros(len(flows))
        policy[choice] = 1
        try:
            occupancy = Flow(pairs, policy, model.discount).occupancy(model.needed_start)
        except (np.linalg.LinAlgError, SolverError):  # It never ends from a state that it does not reach.
            return normalised(pairs, np.ones(len(flows)))
        flows += share * np.maximum(occupancy, 1e-30 * policy)
    policy = normalised(pairs, flows)
    return normalised(pairs, np.where(policy > 1e-12, policy, 0))
