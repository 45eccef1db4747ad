"""The best long-run average: the best gain in each maximal end component, and the best way into them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.linalg.condensation import condensation_of
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning import bellman
from saddlepoint.planning.advantages import differences
from saddlepoint.planning.communicating import CommunicatingPlanner
from saddlepoint.planning.evaluation import earnings
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Accuracy, Plan, Planner, has_few_vertices
from saddlepoint.planning.relative import RelativeValues
from saddlepoint.planning.stopping import STOP, with_stops
from saddlepoint.planning.submodel import Reached, submodel
from saddlepoint.planning.total import TotalPlanner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget

# With this many outcomes, it pays to try first whether the best gain is the same from every state.
_LARGE = 20_000


class AveragePlanner(Planner):
    """If P g <= g and r + P h <= g + h + e for every pair, no policy's average exceeds g + e."""

    def _begin(self) -> None:
        self._by_components = False  # `choice` is the latest plan of `_components`
        self._deferring = False  # the bias need hold only within components
        large = len(self.pairs.successor) >= _LARGE and not self.pairs.terminal.any()
        self._relative = RelativeValues(self) if large and not _falls_apart(self.pairs) else None
        self.few_targets = 2 if self._relative is None or has_few_vertices(self.pairs) else 0

    @cached_property
    def _components(self) -> "_Components":
        return _Components(self)

    def resume(self, choice: Indices) -> None:
        super().resume(choice)
        self._by_components = False

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        self._by_components = False
        plan = self._relative.plan(weights, accuracy, self.inexact) if self._relative else None
        if plan is None:
            self._relative, plan = None, self._components.plan(weights, accuracy)
            self._by_components = True
            if not self._deferring:
                plan = replace(plan, potential=self._components.lifted(weights, plan.potential, self.budget))
        self.choice = plan.choice
        return plan

    def deferring_potential(
        self, weights: Floats, accuracy: float, proving: bool
    ) -> tuple[Response[Indices], Callable[[], Floats | None]]:
        self._deferring = True
        try:
            response = self.best_response(weights, accuracy, proving)
        finally:
            self._deferring = False
        if not self._by_components or (own := response.potential) is None:
            return response, lambda: response.potential
        # A bound that was found in time gets its proof, even if time has run out since.
        return replace(response, potential=None), lambda: self._components.lifted(weights, own, Budget())

    def exact_totals(self, choice: Indices) -> Floats:
        if self._by_components and choice is self.choice:
            return earnings(self.pairs, choice, self._components.visits())
        return super().exact_totals(choice)

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        if self._by_components and choice is self.choice:
            return self._components.visits()
        if part := Reached.under(self.model, choice, 1 / 16 if self._relative else 1 / 2):
            classes = RecurrentClasses(part.model.pairs, part.strategy)
            return part.spread(classes.visits(part.model.needed_start), len(choice))
        classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        shares = self._relative.stationary(choice) if self._relative and classes.count == 1 else None
        # Transient states that are left very rarely can look recurrent.
        if shares is not None and shares[~classes.recurrent].sum() < 1e-10:
            return shares * classes.recurrent
        return classes.visits(self.model.needed_start)


def _falls_apart(pairs: Pairs) -> bool:
    """Whether gains are likely to differ by state. With many outcomes it is too dear to look."""
    if len(pairs.successor) > 4 * len(pairs.action):
        return False
    parts = condensation_of(pairs)
    return bool(2 * parts.sizes[parts.closed].max() < pairs.n_states or np.count_nonzero(parts.closed) > 1)


def _nodes(component: Indices, order: Indices) -> np.ndarray:
    """(S,) a number for each component and other state. They fall along `order`, which keeps work local."""
    place = np.empty(len(order), np.intp)
    place[order] = np.arange(len(order))[::-1]
    shared = np.empty(component.max() + 2, np.intp)
    shared[component] = place
    place, used = np.where(component < 0, place, shared.take(component)), np.zeros(len(order), np.bool_)
    used[place] = True
    return offsets(used).take(place).astype(np.intp)


class _Components:
    """Plans within the components, and then on the model in which each is merged into one node."""

    def __init__(self, planner: Planner) -> None:
        self._planner, model, pairs = planner, planner.model, planner.pairs
        component, self._inside = planner.graph.end_components()
        sizes = np.bincount(component + 1)
        sizes[0] = 0
        # In a component of one state, the best gain is just the best reward.
        self._lone, self._members = (sizes == 1).take(component + 1), (sizes > 1).take(component + 1)
        own, states = (
            np.flatnonzero(self._inside & self._members.take(pairs.state)),
            np.flatnonzero(self._members),
        )
        looping = self._inside & self._lone.take(pairs.state)
        self._loops = np.flatnonzero(looping)
        self._first_loop = frozen(offsets(looping).take(pairs.first_pair[np.append(self._lone, True)]))
        self._own, self._states = own.astype(np.int32), states
        within = model if len(own) == len(self._inside) else submodel(model, states, self._own)
        self._within = CommunicatingPlanner(within, planner.budget)
        self._within.component = offsets(sizes > 1).take(component.take(states) + 1)
        self._leaving = ~self._inside & ~pairs.terminal.take(pairs.state)
        self._node = _nodes(component, condensation_of(pairs).order)
        self._stays = np.bincount(self._node, (component >= 0) | pairs.terminal) > 0
        if self._leaving.any():
            self._router = self._merged(self._stays)

    @cached_property
    def _lifter(self) -> tuple[TotalPlanner, Indices]:
        return self._merged(np.ones_like(self._stays))

    def visits(self) -> Floats:
        """(S,) the latest plan's shares of time: the chance of staying in a node, spread over its class."""
        shares, staying = 1.0 * (self._planner.pairs.terminal | self._lone), self._planner.model.needed_start
        if self._members.any():
            assert self._within.classes is not None
            shares[self._states] = self._within.classes.stationary
        if not self._leaving.any():
            return shares * np.bincount(self._node, staying).take(self._node)
        merged, source = self._router
        staying = merged.visits(merged.choice) * (source.take(merged.choice) == STOP)
        return shares * staying.take(self._node)

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        """Its potential proves nothing until it is `lifted`."""
        pairs, members = self._planner.pairs, self._states
        choice, (gain, bias, doubt) = pairs.first_pair[:-1].copy(), np.zeros((3, pairs.n_states))
        if self._lone.any():
            rewards = np.einsum("j,jl->l", weights, pairs.rewards_of(self._loops))
            best = np.empty(len(self._first_loop) - 1, np.int32)
            bellman.greedy(self._first_loop, rewards, best)
            choice[self._lone], gain[self._lone] = self._loops.take(best), rewards.take(best)
        if len(members):
            inner = self._within.plan(weights, accuracy)
            choice[members], gain[members] = self._own.take(inner.choice), inner.values
            bias[members], doubt[members] = inner.potential, self._within.doubt
        error = 0.0
        if self._leaving.any():
            route, taken = self._best_gains(gain, accuracy)
            choice, gain, error = self._routed(choice, taken), route.values.take(self._node), route.above
            doubt[taken.take(self._node) != STOP] = 0
        if doubt.any() and (start := self._planner.model.start) is not None:
            doubt[
                ~self._planner.graph.reached(np.flatnonzero(start), Strategy.always(choice).taken(pairs))
            ] = 0
        return Plan(choice, gain, np.stack([gain, bias]), error, error + doubt.max())

    def _merged(self, stops: Mask) -> tuple[TotalPlanner, Indices]:
        """A planner on the merged model that may stop in `stops`, and for each pair, ours or `STOP`."""
        planner = self._planner
        node, unpaid = self._node.astype(np.int32), planner.pairs.rewards[:0]
        model, source = with_stops(planner.model, node, self._leaving, stops, unpaid)
        merged = TotalPlanner(model, planner.budget)
        merged.consider_every_state()
        return merged, source

    def _best_gains(self, gain: Floats, accuracy: Accuracy) -> tuple[Plan, Indices]:
        """The best that each node can make of the components' gains, and its pair for that, or `STOP`."""
        (merged, source), by_node = self._router, np.zeros(len(self._stays) + 1)
        by_node[self._node] = gain
        paid, stays = np.zeros(len(source)), np.flatnonzero(self._stays)
        paid[merged.pairs.first_pair.take(stays + 1) - 1] = by_node.take(stays)
        plan = merged.plan_for(paid, np.abs(paid), lambda values: accuracy(values.take(self._node)))
        return plan, source[plan.choice[:-1]]

    def lifted(self, weights: Floats, potential: Floats, budget: Budget) -> Floats:
        """A plan's gain and bias, with the least added in each node that outweighs the way between them."""
        if not self._leaving.any():
            return potential
        (merged, source), pairs, (gain, bias) = self._lifter, self._planner.pairs, potential
        merged.budget = budget
        sums, terms = differences(pairs, pairs.weighted(weights) - gain.take(pairs.state), bias)
        # The sum may cancel, and then carries the rounding of its parts.
        terms += np.abs(bias).take(pairs.state)
        paid = (sums + 4 * EPSILON * terms).take(source) * (source != STOP)
        lift = merged.plan_for(paid, np.abs(paid), lambda _: np.inf).potential
        return np.stack([gain, bias + lift.take(self._node)])

    def _routed(self, staying: Indices, taken: Indices) -> Indices:
        """In a component that is left, every state makes for the one whose pair leaves it."""
        planner, exits = self._planner, taken[taken != STOP]
        choice, doors = staying.copy(), planner.pairs.state[exits]
        if len(passing := np.flatnonzero(taken.take(self._node.take(self._states)) != STOP)):
            within, own_doors = self._within, np.searchsorted(self._states, doors[self._members.take(doors)])
            heading = within.greedy(within.graph.heading(own_doors, np.ones(len(self._own), dtype=np.bool_)))
            choice[self._states[passing]] = self._own.take(heading[passing])
        choice[doors] = exits
        return choice
