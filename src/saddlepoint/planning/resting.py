"""The best total over a whole run, among the policies that come to rest where nothing is paid."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.condensation import condensation_of, numbered_in_order, sweeping_order
from saddlepoint.planning.loops import Loop, LoopResponse, PayingLoop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.planning.stopping import STOP, with_stops
from saddlepoint.planning.submodel import visited, widened
from saddlepoint.planning.total import TotalPlanner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask


class _UntilRest(TotalPlanner):
    ending = "come to rest where the goal's objectives pay nothing"


class RestingPlanner(Planner):
    """`stopping` plans on a model in which each state of an end component of free pairs may stop.

    That model has only the states from which something can still be paid. All others are its terminal state.
    """

    def _begin(self) -> None:
        pairs, free, parts = self.pairs, self.model.free, condensation_of(self.pairs)
        paying, order = self.graph.leading_to(~free), sweeping_order(pairs)
        kept = paying.take(order)
        self._states = order[kept].astype(np.intp)
        self._node = np.full(pairs.n_states, len(self._states), np.int32)
        self._node[self._states] = np.arange(len(self._states), dtype=np.int32)
        component, self._inside = self.graph.end_components(free, paying, order)
        self._component = component.take(self._states)
        self._restful = self._component >= 0
        model, self._source = with_stops(self.model, self._node, None, self._restful, pairs.rewards)
        self._shift = model.pairs.first_pair[:-2] - pairs.first_pair.take(self._states)
        self._staying = (
            self.greedy(self._inside.astype(np.float64)) if self._restful.any() else pairs.first_pair[:-1]
        )
        own = kept.take(parts.edges[:-1])
        numbered_in_order(model.pairs, parts.sizes[own], parts.closed[own], self._restful)
        self.stopping = _UntilRest(model, self.budget, self.residual)
        self.few_targets, self.warnings = self.stopping.few_targets, self.stopping.warnings
        ranks = self.stopping.ranks
        assert ranks is not None
        self.ranks = ranks.take(self._node) if ranks.any() else np.zeros_like(self._node)

    @cached_property
    def choice(self) -> Indices:  # type: ignore[override]
        return self._staying_choice(self.stopping.choice)

    def consider_every_state(self) -> None:
        self.stopping.consider_every_state()

    def resume(self, choice: Indices) -> None:
        super().resume(choice)
        self.stopping.resume(self._stopping_choice(choice))

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        try:
            plan = self.stopping.plan(weights, lambda values: accuracy(values.take(self._node)))
        except PayingLoop as found:
            raise PayingLoop(Loop(self._source[found.loop.pairs], found.loop.flow)) from None
        self.choice, self.warnings = self._staying_choice(plan.choice), self.stopping.warnings
        floor = np.append(np.where(self._restful, 0, -np.inf), 0)
        values, potential = (
            np.maximum(each, floor).take(self._node) for each in (plan.values, plan.potential)
        )
        return replace(plan, choice=self.choice, values=values, potential=potential)

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        try:
            return super().best_response(weights, accuracy, proving)
        except PayingLoop as found:
            return found.loop.response(self.pairs)

    def respond(self, choice: Indices) -> Response[Indices]:
        """Objectives that do not count are added up only as long as others may pay."""
        return replace(self.stopping.respond(self._stopping_choice(choice)), policy=choice)

    def exact_totals(self, choice: Indices) -> Floats:
        if self.model.counted is None or len(self.model.counted) == len(self.model.objectives):
            return self.respond(choice).values
        return super().exact_totals(choice)

    def _whole(self, nodes: np.ndarray) -> Mask:
        """The states of `stopping`, but for the last, whose components hold any of `nodes`."""
        if not self._restful.any():
            return self._restful
        whole = np.zeros(self._component.max() + 2, dtype=np.bool_)
        whole[self._component[nodes]], whole[-1] = True, False
        return whole.take(self._component)

    def _staying_choice(self, choice: Indices) -> Indices:
        """Where it is best to stop in one state of a component, it is in all, since moving there is free."""
        own, whole = choice[:-1] - self._shift, self._staying.copy()
        going = ~self._whole(self._source.take(choice[:-1]) == STOP)
        whole[self._states[going]] = own[going]
        return whole

    def _stopping_choice(self, choice: Indices) -> Indices:
        own, stops = choice.take(self._states), self.stopping.pairs.first_pair[1:] - 1
        resting = self._restful & ~self._whole(~self._inside.take(own))
        np.copyto(stops[:-1], own + self._shift, where=~resting)
        return stops

    def stopping_response(self, response: Response[Indices]) -> Response[Indices]:
        """One of this planner's responses, as one of `stopping`."""
        if isinstance(response, LoopResponse):
            pairs = response.policy + self._shift[self._node[self.pairs.state[response.policy]]]
            return replace(response, policy=pairs, loop=Loop(pairs, response.loop.flow))
        return replace(response, policy=self._stopping_choice(response.policy))

    def restless(self, states: np.ndarray) -> tuple[TotalPlanner, np.ndarray]:
        """`stopping` without stops in the components of its `states`, and where each pair is in that."""
        state = self.stopping.pairs.state
        kept = np.flatnonzero((self._source != STOP) | ~np.append(self._whole(states), False)[state])
        planner, own = self.stopping.restricted(state[kept], kept)
        assert isinstance(planner, TotalPlanner)
        return planner, own

    def staying(self, strategy: Strategy) -> Strategy:
        """A strategy of `stopping`, which now stays for ever in each component in which it may stop.

        That changes its totals if it may also leave such a component, which takes memory.
        """
        edges, entries = strategy.first_entry[:-1], strategy.first_entry[-2]
        table = Strategy(edges, strategy.pair[:entries], strategy.probability[:entries])
        if self._restful.any():
            table = self._without_stops(table, visited(self.stopping.model, strategy.pair)[:-1])
        return widened(table, self._states, self._source, self._staying)

    def _without_stops(self, table: Strategy, reached: Mask) -> Strategy:
        node, stops = table.node, self._source.take(table.pair) == STOP
        # A stop that is never reached must not hold up the episodes that pass through its component.
        passed = self._whole(reached) & ~self._whole(node[stops & reached.take(node)])
        resting = self._whole(node[stops]) & ~passed
        otherwise = self._staying.take(self._states)
        if np.any(stops & passed.take(node)):
            heading = self.graph.heading(self._states[reached & passed], self._inside)
            otherwise = np.where(passed, self.greedy(heading).take(self._states), otherwise)
        going, otherwise = ~resting.take(node) & ~stops, otherwise + self._shift
        # Only a state with several entries needs its shares worked out anew.
        several = going & (np.diff(table.first_entry) > 1).take(node)
        otherwise[node[going]] = table.pair[going]
        return Strategy.from_flows(node[several], table.pair[several], table.probability[several], otherwise)
