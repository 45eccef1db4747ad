"""A work list's plan, where units must now and then wait. It shows what is too rare to simulate."""

from dataclasses import replace

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.evaluation import occupancy, runaway
from saddlepoint.policies.fleet import Choices
from saddlepoint.policies.strategy import Strategy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, frozen, sums_by
from saddlepoint.problems.fleet import Fleet

_WAITING = 0.1


class Delayed:
    """Of the plan, only the first table is followed, as in the work list."""

    def __init__(self, fleet: Fleet, policy: WorkListPolicy) -> None:
        self.fleet, self.policy, self.pairs = fleet, policy, fleet.stacked.pairs
        self._table: Choices = policy.plan.members[0]
        self._last = len(policy.prices) - 1
        self.lasting = self._at(self._last)

    def _planned(self, step: int) -> tuple[np.ndarray, np.ndarray, Floats]:
        state, action, probability = self._table.entries(step)
        return state, self.pairs.find(state, action), probability

    def _at(self, step: int) -> Strategy:
        pairs, capacity, units = self.pairs, self.policy.capacity, self.fleet.units
        (state, planned, probability), use = self._planned(step), capacity.use
        light = np.all(use <= use[:, capacity.fallback[pairs.state]], axis=0)
        waiting = np.lexsort((-self.policy.advantages[step], ~light, pairs.state))[pairs.first_pair[:-1]]
        most = np.maximum.reduceat(use[:, planned], np.searchsorted(state, units.first_state[:-1]), axis=1)
        delayed = _WAITING * ~light[planned] * np.any(most @ units.counts > capacity.room)
        pair, flow = (
            np.append(planned, waiting[state]),
            np.tile(probability, 2) * np.append(1 - delayed, delayed),
        )
        return Strategy.from_flows(np.tile(state, 2), pair, flow, waiting)

    def lost_from(self) -> int | None:
        """A state that the plan keeps coming back to, and that waiting can make a unit leave for good."""
        graph, (_, planned, _) = Graph(self.pairs), self._planned(self._last)
        taken = np.bincount(planned, minlength=len(self.pairs.action)) > 0

        def recurrent(allowed: np.ndarray) -> np.ndarray:
            component, inside = graph.end_components(allowed)
            return (component >= 0) & ~np.isin(component, component[self.pairs.state[allowed & ~inside]])

        lost = recurrent(taken) & ~recurrent(self.lasting.taken(self.pairs))
        lost &= graph.reached(np.flatnonzero(self.fleet.mass), taken)
        return int(lost.argmax()) if lost.any() else None

    def after(self, steps: int) -> tuple[Floats, Floats, Floats]:
        """(J,) absolute totals of the first `steps` and of the rest, and the infinity of one without end."""
        pairs, present, flow = self.pairs, self.fleet.mass, np.zeros(len(self.pairs.action))
        for step in range(steps):
            strategy = self._at(step) if step < self._last else self.lasting
            taking = sums_by(strategy.pair, strategy.flows(present), len(flow))
            flow, present = flow + taking, taking @ pairs.transitions
        early = np.abs(pairs.rewards) @ flow
        if not (count := (present := present * ~pairs.terminal).sum()):
            return early, 0 * early, 0 * early
        model = self.fleet.stacked.changed(start=frozen(present / count), final=None)
        endless = runaway(model, self.lasting)
        rewards = frozen(np.abs(pairs.rewards) * (endless == 0)[:, None])
        model = model.changed(pairs=replace(pairs, rewards=rewards, outcome_rewards=None))
        return early, count * rewards @ occupancy(model, self.lasting), endless
