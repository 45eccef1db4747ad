"""Works out an `Explanation` on a known model."""

import numpy as np

from saddlepoint.forms.advantages import advantages
from saddlepoint.planning.evaluation import process_of, strategy_of
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.settling import settled
from saddlepoint.results.explanation import Explanation
from saddlepoint.results.result import Result, Status
from saddlepoint.sources.known.alignment import aligned


def explanation(model: MDP, policy: TablePolicy, result: Result | None) -> Explanation:
    table = aligned(policy, model)
    model = settled(model.counting(result.goal.quantities) if result else model)
    pairs, strategy = model.pairs, strategy_of(model, table)
    process = process_of(model, strategy)

    def changes() -> Floats:
        found = advantages(model, strategy, process, pairs.rewards)
        for row, paid in zip(found, pairs.rewards, strict=True) if model.average else ():
            gains = process.values(strategy.expected(paid[strategy.pair]))
            moved = pairs.expected(gains) - gains[pairs.state]
            for_good = np.abs(moved) > 1e-9 * np.abs(gains).max()
            row[0, for_good] = np.inf * moved[for_good]
        return found

    visits = process.visits(model.needed_start).reshape(-1, len(model.states)).clip(0)
    return Explanation(model, table, visits, None if result is None else _weights(model, result), changes)


def _weights(model: MDP, result: Result) -> Floats | None:
    """For a policy of a given form, the prices are those at the best policy of any."""
    goal = result.goal
    if goal.objective is None or result.status == Status.INFEASIBLE:
        return None
    if goal.targets and result.certificate is None:
        return None
    linear = goal.exactly(model.objectives)
    if linear.ratio is not None:
        linear = linear.at_ratio_of(np.array([result.values[name] for name in model.objectives]))
    stated = result.certificate.weights if result.certificate else {}
    weights = linear.direction + np.array([stated.get(each.key, 0.0) for each in goal.targets]) @ linear.rows
    return weights if goal.maximize else -weights
