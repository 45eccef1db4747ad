"""The best total over a whole run, among the policies that come to rest where nothing is paid."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.loops import Loop, LoopResponse, PayingLoop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.planning.stopping import STOP, with_stops
from saddlepoint.planning.total import TotalPlanner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask


class _UntilRest(TotalPlanner):
    ending = "come to rest where the goal's objectives pay nothing"


class RestingPlanner(Planner):
    """`stopping` plans on a model in which each state of an end component of free pairs may stop."""

    def _begin(self) -> None:
        pairs, size = self.pairs, self.pairs.n_states
        self.component, self._inside = self.graph.end_components(self.model.free)
        self._restful, self._staying = self.component >= 0, self.greedy(self._inside.astype(float))
        self._floor = np.where(self._restful, 0, -np.inf)
        everything, states = np.ones(len(pairs.action), dtype=np.bool_), np.arange(size, dtype=np.int32)
        model, self._source = with_stops(self.model, states, everything, self._restful, pairs.rewards)
        self._place = np.flatnonzero(self._source != STOP).astype(np.int32)
        self.stopping = _UntilRest(model, self.budget, self.residual)
        self.few_targets = self.stopping.few_targets
        assert self.stopping.ranks is not None
        self.ranks, self.warnings = self.stopping.ranks[:size], self.stopping.warnings
        self.choice = self._staying_choice(self.stopping.choice)

    def consider_every_state(self) -> None:
        self.stopping.consider_every_state()

    def resume(self, choice: Indices) -> None:
        super().resume(choice)
        self.stopping.resume(self._stopping_choice(choice))

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        try:
            plan = self.stopping.plan(weights, lambda values: accuracy(values[:-1]))
        except PayingLoop as found:
            raise PayingLoop(Loop(self._source[found.loop.pairs], found.loop.flow)) from None
        self.choice, self.warnings = self._staying_choice(plan.choice), self.stopping.warnings
        values, potential = (np.maximum(each[:-1], self._floor) for each in (plan.values, plan.potential))
        return replace(plan, choice=self.choice, values=values, potential=potential)

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        try:
            return super().best_response(weights, accuracy, proving)
        except PayingLoop as found:
            return found.loop.response(self.pairs)

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        return self.stopping.visits(self._stopping_choice(choice), residual)[:-1]

    def _whole(self, states: np.ndarray) -> Mask:
        """(S,) the states of the components that hold any of `states`."""
        whole = np.zeros(self.pairs.n_states + 1, dtype=np.bool_)
        whole[self.component[states]], whole[-1] = True, False
        return whole.take(self.component)

    def _staying_choice(self, choice: Indices) -> Indices:
        """Where it is best to stop in one state of a component, it is in all, since moving there is free."""
        own = self._source.take(choice[:-1])
        return np.where(self._whole(own == STOP), self._staying, own)

    def _stopping_choice(self, choice: Indices) -> Indices:
        resting = np.append(self._restful & ~self._whole(~self._inside.take(choice)), True)
        stops = self.stopping.pairs.first_pair[1:] - 1
        return np.where(resting, stops, np.append(self._place.take(choice), stops[-1]))

    def stopping_response(self, response: Response[Indices]) -> Response[Indices]:
        """One of this planner's responses, as one of `stopping`."""
        if isinstance(response, LoopResponse):
            pairs = self._place[response.policy]
            return replace(response, policy=pairs, loop=Loop(pairs, response.loop.flow))
        return replace(response, policy=self._stopping_choice(response.policy))

    def restless(self, states: np.ndarray) -> tuple[TotalPlanner, np.ndarray]:
        """`stopping` without stops in the components of `states`, and for each pair, that of `stopping`."""
        state = self.stopping.pairs.state
        kept = np.flatnonzero((self._source != STOP) | ~np.append(self._whole(states), False)[state])
        planner, own = self.stopping.restricted(state[kept], kept)
        assert isinstance(planner, TotalPlanner)
        return planner, own

    def staying(self, strategy: Strategy) -> Strategy:
        """A strategy of `stopping`, which now stays for ever in each component in which it may stop.

        That changes its totals if it may also leave such a component, which takes memory.
        """
        model, node, own = self.stopping.model, strategy.node[:-1], self._source[strategy.pair[:-1]]
        reached = self.stopping.graph.reached(np.flatnonzero(model.needed_start), strategy.taken(model.pairs))
        # A stop that is never reached must not hold up the episodes that pass through its component.
        passed = self._whole(reached[:-1]) & ~self._whole(node[(own == STOP) & reached[node]])
        resting = self._whole(node[own == STOP]) & ~passed
        going = ~resting[node] & (own != STOP)
        otherwise = self.greedy(self.graph.heading(np.flatnonzero(reached[:-1] & passed), self._inside))
        return Strategy.from_flows(
            node[going],
            own[going],
            strategy.probability[:-1][going],
            np.where(passed, otherwise, self._staying),
        )
