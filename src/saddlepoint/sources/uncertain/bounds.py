"""A limit on every policy from one plain model: a case, or a mix of cases side by side."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Floats, Indices, Mask, sums_by
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.flow import Flow, normalised
from saddlepoint.sources.uncertain.measures import Scores
from saddlepoint.sources.uncertain.mixing import Member, Mixer

_ROUNDS = 80


@dataclass(frozen=True, eq=False)
class Bound:
    """No policy has more than `limit` of the scores, weighted by `weights` (cases, 1 + m)."""

    limit: float
    weights: Floats
    potential: Floats
    ranks: Indices | None = None
    witness: Floats | None = None  # the case
    beliefs: int | None = None  # or the size of the mix


def bound_on(
    model: MDP,
    scores: Scores,
    used: Mask,
    budget: Budget,
    tol: float,
    reached: float = np.inf,
    near: Floats | None = None,
) -> tuple[Bound | None, list[tuple[float, Indices]]]:
    """Column generation on the `used` scores: on the objective if it is among them, and else on the margin.

    Also the shares and choices of the best mixture. The model may have each objective for several cases.
    A bound far above what a policy has `reached` need not be sharp. `near` (1 + m,) are likely weights.
    """
    cases = len(model.objectives) // scores.weights.shape[1]
    rows = np.flatnonzero(np.tile(used, cases))
    weights, levels = np.kron(np.eye(cases), scores.weights)[rows], np.tile(scores.levels, cases)[rows]
    mixer: Mixer[Indices] = Mixer((rows % len(used) == 0) | ~used[0])
    best: Bound | None = None

    def respond(multipliers: Floats, left: float) -> Member[Indices]:
        accuracy = tol / 100 if len(rows) == 1 else max(tol / 100, min(left / 20, 1e-3))
        response = planner.best_response(multipliers @ weights, accuracy)
        if response.ray and not mixer.columns:  # A loop is added to some policy.
            ending = planner.best_response(0 * weights[0], accuracy)
            mixer.add(Member(np.array(ending.policy), weights @ ending.values - levels))
        if response.ray or response.bound is None or response.potential is None:
            return Member(response.policy, weights @ response.values, ray=True)
        nonlocal best
        limit = float(response.bound - multipliers @ levels)
        if best is None or limit < best.limit or not left:
            spread = sums_by(rows, multipliers, cases * len(used)).reshape(cases, -1)
            best = Bound(limit, spread, np.array(response.potential), planner.ranks)
        return Member(np.array(response.policy), weights @ response.values - levels, limit)

    first = mixer.multipliers if near is None else np.tile(near, cases)[rows] + 1e-9 * mixer.raised
    with suppress(SolverError):  # A bound is a bonus: the policy's own check does not need it.
        planner = oracle_for(model, budget)
        first = first / first[mixer.raised].sum()
        mixer.grow(respond, first, lambda value: max(tol / 10, (value - reached) / 100), _ROUNDS, budget)
        if best is not None and len(rows) > 1 and budget.remains():  # A certificate has to be exact.
            respond(best.weights.ravel()[rows], 0.0)
    return best, mixer.mixture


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
