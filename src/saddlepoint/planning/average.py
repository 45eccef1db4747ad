"""The best long-run average: the best gain in each maximal end component, and the best way into them."""

from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.linalg.condensation import condensation_of
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.advantages import differences
from saddlepoint.planning.communicating import CommunicatingPlanner
from saddlepoint.planning.evaluation import earnings
from saddlepoint.planning.planner import Accuracy, Plan, Planner, has_few_vertices
from saddlepoint.planning.relative import RelativeValues
from saddlepoint.planning.stopping import STOP, with_stops
from saddlepoint.planning.submodel import submodel
from saddlepoint.planning.total import TotalPlanner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.pairs import Pairs

# With this many outcomes, it pays to try first whether the best gain is the same from every state.
_LARGE = 20_000


class AveragePlanner(Planner):
    """If P g <= g and r + P h <= g + h + e for every pair, no policy's average exceeds g + e."""

    def _begin(self) -> None:
        self._by_components = False  # `choice` is the latest plan of `_components`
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
        self.choice = plan.choice
        return plan

    def exact_totals(self, choice: Indices) -> Floats:
        if self._by_components and choice is self.choice:
            return earnings(self.pairs, choice, self._components.visits())
        return super().exact_totals(choice)

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        if self._by_components and choice is self.choice:
            return self._components.visits()
        classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        shares = self._relative.stationary(choice) if self._relative and classes.count == 1 else None
        # Transient states that are left very rarely can look recurrent.
        if shares is not None and shares[~classes.recurrent].sum() < 1e-10:
            return shares * classes.recurrent
        return classes.visits(self.model.needed_start)


def _falls_apart(pairs: Pairs) -> bool:
    """Whether most states lie outside the largest component. With many outcomes it is too dear to look."""
    sparse = len(pairs.successor) <= 4 * len(pairs.action)
    return sparse and 2 * condensation_of(pairs).sizes.max() < pairs.n_states


class _Components:
    """Plans within the components, and then on the model in which each is merged into one node."""

    def __init__(self, planner: Planner) -> None:
        self._planner, model, pairs = planner, planner.model, planner.pairs
        component, self._inside = planner.graph.end_components()
        self._members, count = component >= 0, component.max() + 1
        self._own = np.flatnonzero(self._inside).astype(np.int32)
        within = model if self._inside.all() else submodel(model, self._members, self._own)
        self._within = CommunicatingPlanner(within, planner.budget)
        self._within.component = component[self._members]
        self._node = np.where(self._members, component, count - 1 + np.cumsum(~self._members)).astype(
            np.int32
        )
        self._stays = np.bincount(self._node, self._members | pairs.terminal) > 0
        self._leaving = ~self._inside & ~pairs.terminal[pairs.state]
        if self._leaving.any():
            self._router, self._lifter = self._merged(self._stays), self._merged(np.ones_like(self._stays))

    def visits(self) -> Floats:
        """(S,) the latest plan's shares of time: the chance of staying in a node, spread over its class."""
        shares, staying = self._planner.pairs.terminal.astype(float), self._planner.model.needed_start
        if self._members.any():
            assert self._within.classes is not None
            shares[self._members] = self._within.classes.stationary
        if not self._leaving.any():
            return shares * np.bincount(self._node, staying).take(self._node)
        merged, source = self._router
        staying = merged.visits(merged.choice) * (source.take(merged.choice) == STOP)
        return shares * staying.take(self._node)

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        pairs, members = self._planner.pairs, self._members
        choice, (gain, bias, doubt) = pairs.first_pair[:-1].copy(), np.zeros((3, pairs.n_states))
        if members.any():
            inner = self._within.plan(weights, accuracy)
            choice[members], gain[members] = self._own[inner.choice], inner.values
            bias[members], doubt[members] = inner.potential, self._within.doubt
        error = 0.0
        if self._leaving.any():
            route, taken = self._best_gains(gain, accuracy)
            choice, gain, error = self._routed(choice, taken), route.values.take(self._node), route.above
            doubt[taken.take(self._node) != STOP] = 0
            bias = self._lifted(pairs.weighted(weights) - gain.take(pairs.state), bias)
        if doubt.any() and (start := self._planner.model.start) is not None:
            doubt[
                ~self._planner.graph.reached(np.flatnonzero(start), Strategy.always(choice).taken(pairs))
            ] = 0
        return Plan(choice, gain, np.stack([gain, bias]), error, error + doubt.max())

    def _merged(self, stops: Mask) -> tuple[TotalPlanner, Indices]:
        """A planner on the merged model that may stop in `stops`, and for each pair, ours or `STOP`."""
        planner = self._planner
        model, source = with_stops(planner.model, self._node, self._leaving, stops, planner.pairs.rewards[:0])
        merged = TotalPlanner(model, planner.budget)
        merged.consider_every_state()
        return merged, source

    def _best_gains(self, gain: Floats, accuracy: Accuracy) -> tuple[Plan, Indices]:
        """The best that each node can make of the components' gains, and its pair for that, or `STOP`."""
        (merged, source), by_node = self._router, np.zeros(len(self._stays) + 1)
        by_node[self._node] = gain
        paid, stops = np.zeros(len(source)), np.flatnonzero(source == STOP)
        paid[stops] = by_node[merged.pairs.state[stops]]
        plan = merged.plan_for(paid, np.abs(paid), lambda values: accuracy(values.take(self._node)))
        return plan, source[plan.choice[:-1]]

    def _lifted(self, excess: Floats, bias: Floats) -> Floats:
        """`bias` with the least added in each node that outweighs `excess` (L,) on the way between them."""
        (merged, source), pairs = self._lifter, self._planner.pairs
        sums, terms = differences(pairs, excess, bias)
        # The sum may cancel, and then carries the rounding of its parts.
        terms += np.abs(bias).take(pairs.state)
        paid = (sums + 4 * EPSILON * terms).take(source) * (source != STOP)
        return bias + merged.plan_for(paid, np.abs(paid), lambda _: np.inf).potential.take(self._node)

    def _routed(self, staying: Indices, taken: Indices) -> Indices:
        """In a component that is left, every state makes for the one whose pair leaves it."""
        planner, exits = self._planner, taken[taken != STOP]
        choice, doors = staying.copy(), planner.pairs.state[exits]
        if (passing := self._members & (taken[self._node] != STOP)).any():
            choice[passing] = planner.greedy(planner.graph.heading(doors, self._inside))[passing]
        choice[doors] = exits
        return choice
