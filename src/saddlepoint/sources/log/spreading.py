"""The best of the policies that take no action more often than its rows will bear."""

import numpy as np

from saddlepoint.planning.evaluation import process_of
from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.targets.choosers import GameChooser
from saddlepoint.targets.play import Outcome

# The shares of the held-out rows that a replay should be able to use before a pair has none left.
USAGES = (0.1, 0.15, 0.21, 0.3, 0.45)
_ROUNDS = 2  # of policy iteration. More would mostly fit the noise in the rows.
_TOL = 4e-3


class WithinSupply(Oracle[Strategy]):
    """For `rewards` (J, L). Each state fills its best actions first, as far as their `supply` (L,) goes."""

    def __init__(
        self, estimate: LogModel, rewards: Floats, supply: Floats, usage: float, pooled: bool
    ) -> None:
        """If rows are `pooled`, each state has one queue."""
        self._estimate, self._rewards, pairs = estimate, rewards, estimate.pairs
        self._logged, by_state = estimate.logged(), np.bincount(pairs.state, supply)
        # Both the supply and the demand are counts, which chance moves by about the root of their variance.
        queue = by_state[pairs.state] if pooled else supply
        variance = queue * (1 + 2 * estimate.stays[pairs.state] * queue / by_state[pairs.state].clip(1e-300))
        safe = np.maximum(queue - 2 * np.sqrt(variance) - 2, 1e-3 * np.minimum(queue, 10) ** 3)
        self._most = safe * supply / queue.clip(1e-300) / (usage * supply.sum())  # as shares of all steps
        self._usual = by_state / supply.sum()

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Strategy]:
        estimate, pairs, model = self._estimate, self._estimate.pairs, self._estimate.model
        rewards, strategy, stay = weights @ self._rewards, self._logged, self._usual
        process = process_of(model, strategy)
        for _ in range(_ROUNDS):
            values = process.values(strategy.expected(rewards[strategy.pair]))
            strategy = self._filled(rewards + model.discount * (pairs.transitions @ values), stay)
            process = process_of(model, strategy)
            visits = process.visits(estimate.start).clip(0)
            # A few rows show only some of the ways into a state, so none counts as rarer than in the log.
            stay = np.maximum(visits / visits[~pairs.terminal].sum(), self._usual)
        totals = self._rewards[:, strategy.pair] @ strategy.flows(visits)
        return Response(strategy, totals, float(weights @ totals))

    def _filled(self, worth: Floats, stay: Floats) -> Strategy:
        """By each pair's `worth`, if the policy spends these shares of its steps in the states."""
        state, firsts = self._estimate.pairs.state, self._estimate.pairs.first_pair[:-1]
        most = self._most / stay.clip(1e-12)[state]
        most = np.minimum(most / np.add.reduceat(most, firsts).clip(1e-300, 1)[state], 1)
        order = np.lexsort((-worth, state))
        before = np.cumsum(most[order]) - most[order]
        shares = (1 - (before - before[firsts][state])).clip(0, most[order])
        return Strategy.from_flows(state, order, shares * (shares > 1e-9), firsts)


class Spreading(GameChooser[Strategy, Strategy]):
    def __init__(self, estimate: LogModel, oracle: WithinSupply, goal: LinearGoal) -> None:
        super().__init__(oracle, lambda _: goal, Budget(), tol=_TOL)
        self._estimate = estimate

    def realise(self, goal: LinearGoal, outcome: Outcome[Strategy]) -> Strategy:
        return self._estimate.mixed([(share, each.policy) for share, each in outcome.members])
