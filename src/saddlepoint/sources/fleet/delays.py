"""A work list's plan, as units now and then leave it. It shows what is too rare to simulate."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.evaluation import occupancy, runaway
from saddlepoint.policies.fleet import Choices
from saddlepoint.policies.strategy import Strategy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, frozen, sums_by
from saddlepoint.problems.fleet import Fleet

# Either may hide what the other shows: waiting can lead into a slow state, and also out of one.
SHARES = (0.0, 0.1)


class Delayed:
    """In the `share` of its steps, a unit takes any action that the work list might leave it with.

    Of the plan, only the first table is followed, as in the work list.
    """

    def __init__(self, fleet: Fleet, policy: WorkListPolicy, share: float) -> None:
        self.fleet, self.policy, self.pairs, self.share = fleet, policy, fleet.stacked.pairs, share
        self._table: Choices = policy.plan.members[0]
        self._last = len(policy.prices) - 1
        self.lasting = self._at(self._last)

    def _planned(self, step: int) -> tuple[np.ndarray, np.ndarray, Floats]:
        state, action, probability = self._table.entries(step)
        return state, self.pairs.find(state, action), probability

    def _at(self, step: int) -> Strategy:
        pairs, capacity, units = self.pairs, self.policy.capacity, self.fleet.units
        state, planned, probability = self._planned(step)
        first = np.searchsorted(state, units.first_state[:-1])
        most = np.maximum.reduceat(capacity.use[:, planned], first, axis=1) @ units.counts
        share = self.share * (np.any(most > capacity.room) or self.policy.prices[step].any())
        left = np.flatnonzero(self.policy.possible(step))
        where = pairs.state[left]
        flow = np.append((1 - share) * probability, share / np.bincount(where)[where])
        return Strategy.from_flows(np.append(state, where), np.append(planned, left), flow, capacity.fallback)

    def lost_from(self) -> int | None:
        """A state that the plan keeps coming back to, and that a unit may now leave for good."""
        graph, (_, planned, _) = Graph(self.pairs), self._planned(self._last)
        taken = np.bincount(planned, minlength=len(self.pairs.action)) > 0

        def recurrent(allowed: np.ndarray) -> np.ndarray:
            component, inside = graph.end_components(allowed)
            return (component >= 0) & ~np.isin(component, component[self.pairs.state[allowed & ~inside]])

        lost = recurrent(taken) & ~recurrent(self.lasting.taken(self.pairs))
        lost &= graph.reached(np.flatnonzero(self.fleet.mass), taken)
        return int(lost.argmax()) if lost.any() else None

    def means(self, fading: Floats) -> tuple[Floats, Floats]:
        """(J,) how far the mean with weights `fading` (T,) is from the long-run average, and their size."""
        pairs, strategy, present = self.pairs, self.lasting, self.fleet.mass
        arrivals, visits = pairs.transitions[strategy.pair].T, np.zeros((2, len(strategy.pair)))
        for weight in fading:
            taking = strategy.flows(present)
            visits, present = visits + np.outer([weight, 1 / len(fading)], taking), arrivals @ taking
        flow, whole = (sums_by(strategy.pair, each, len(pairs.action)) for each in visits)
        lasting = self._occupancy
        # An objective that dies out is judged by what it paid on the way.
        return np.abs(pairs.rewards @ (flow - lasting)), np.abs(pairs.rewards) @ np.maximum(whole, lasting)

    @cached_property
    def _occupancy(self) -> Floats:
        return len(self.fleet) * occupancy(self.fleet.stacked, self.lasting)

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
