"""What the planners for every way of adding up rewards have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning import bellman
from saddlepoint.planning.evaluation import collected, earnings, process_of, totals
from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, inner
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.threads import over_ranges

# How far from the best a plan may be, given the values (S,) found so far.
Accuracy = Callable[[Floats], float]


@dataclass(frozen=True, eq=False)
class Plan:
    """The answer to the Bellman equation for one reward."""

    choice: Indices  # (nodes,) a pair for each node
    values: Floats  # (S,) near both the best values and those of `choice`, at the first step
    potential: Floats  # what a certificate holds
    above: float  # no policy earns more than values + above: from the start, or without one, from any state
    below: float  # `choice` earns at least values - below


def has_few_vertices(pairs: Pairs) -> bool:
    """A guess at whether policies' values form a polytope with no curvature to learn: few pairs branch."""
    return len(pairs.successor) < 2.5 * len(pairs.action)


class Planner(Oracle[Indices], ABC):
    """An oracle for a known model, whose policies are choices. Each answer starts from the one before.

    `residual` is how exactly totals are worked out, as in `Process.earning_visits`; 0 is to rounding.
    """

    choice: Indices = np.empty(0, np.int32)  # the latest best response
    ranks: Indices | None = None  # for a `Certificate` at discount 1
    warnings: tuple[str, ...] = ()
    inexact_pricing = True
    inexact = False  # a plan may stop when little is to be gained where the last policy went

    def __init__(self, model: MDP, budget: Budget | None = None, residual: float = 0.0) -> None:
        self.model, self.pairs = model, model.pairs
        self.budget, self.residual = budget or Budget(), residual
        self._begin()

    @cached_property
    def layout(self) -> tuple[Indices, Indices, Indices, Floats]:
        return self.pairs.first_pair, self.pairs.first_outcome, self.pairs.successor, self.pairs.probability

    @abstractmethod
    def _begin(self) -> None:
        """Set up what is kept between answers."""

    @abstractmethod
    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        """The best policy in every state for `weights @ rewards`, or the best so far if time runs out."""

    def consider_every_state(self) -> None:
        """Count a loop that pays without end even where the start never leads to it."""

    def resume(self, choice: Indices) -> None:
        """Start the next answer from `choice`."""
        self.choice = choice.copy()

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        """(nodes,) the occupancy of a choice, from the start."""
        return process_of(self.model, Strategy.always(choice)).earning_visits(
            self.model.needed_start, None, residual
        )

    def exact_totals(self, choice: Indices) -> Floats:
        """(J,) the values of a choice from the start, to rounding whatever the `residual`."""
        return totals(self.model, Strategy.always(choice))

    def respond(self, choice: Indices) -> Response[Indices]:
        """A choice with its value on every objective."""
        flow = self.pairs, choice, self.visits(choice, self.residual)
        return Response(
            choice, earnings(*flow), collected=collected(*flow) if self.both_signs.any() else None
        )

    @cached_property
    def both_signs(self) -> Mask:
        """(J,) the objectives whose rewards can cancel."""
        return (self.pairs.extreme_rewards[:, 0] < 0) & (self.pairs.extreme_rewards[:, 1] > 0)

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        def wanted(values: Floats) -> float:
            return accuracy if accuracy >= 0 else abs(accuracy * self.from_start(values))

        self.inexact = not proving
        try:
            plan = self.plan(weights, wanted)
        finally:
            self.inexact = False
        found, bound = self.respond(plan.choice), self.from_start(plan.values) + plan.above
        return Response(plan.choice, found.values, bound, plan.potential, collected=found.collected)

    @cached_property
    def _starts(self) -> np.ndarray | slice:
        """The states that an episode may start in. Others may have no value."""
        start = self.model.needed_start > 0
        return slice(None) if start.all() else np.flatnonzero(start)

    def from_start(self, by_state: Floats) -> float:
        """The mean at the start, or without one, the most."""
        start = self.model.start
        if start is None:
            return float(by_state.max())
        return inner(start[self._starts], by_state[self._starts])

    def rest(self) -> None:
        """Give back the memory that only makes the next answer faster."""

    def flows(
        self, mixture: Sequence[tuple[float, Response[Indices]]], among: Mask | bool = True
    ) -> tuple[np.ndarray, np.ndarray, Floats]:
        """A mixture's occupancy measure `among` some nodes, as nodes, pairs and flows. Pairs may repeat."""
        nodes, pairs, flows = [], [], []
        for share, response in mixture:
            # However small a flow is, a large enough reward may lie behind it.
            visits = np.abs(self.visits(response.policy, self.residual / 100))
            visited = np.flatnonzero(among & (visits > 0)).astype(np.int32)
            nodes.append(visited)
            pairs.append(response.policy[visited])
            flows.append(share * visits[visited])
        return np.concatenate(nodes), np.concatenate(pairs), np.concatenate(flows)

    def mixed(self, mixture: Sequence[tuple[float, Response[Indices]]]) -> Strategy:
        """The strategy with the occupancy measure of a mixture of choices."""
        differing = np.any([response.policy != self.choice for _, response in mixture], axis=0)
        return self.strategy(*self.flows(mixture, differing))

    def strategy(
        self, node: np.ndarray, pair: np.ndarray, flow: Floats, otherwise: Indices | None = None
    ) -> Strategy:
        """The strategy with these flows. Where nothing flows it takes `otherwise`, or the latest choice."""
        return Strategy.from_flows(node, pair, flow, self.choice if otherwise is None else otherwise)

    def reweighted(self, strategy: Strategy, entries: np.ndarray, flow: Floats) -> Strategy:
        """`strategy` with `flow` through `entries`, which are all those of some randomised nodes."""
        weights, listed = strategy.probability.copy(), strategy.entries_of(strategy.randomised)
        weights[entries], otherwise = flow, strategy.pair[strategy.first_entry[:-1]]
        otherwise[strategy.node[entries]] = self.choice[strategy.node[entries]]
        return self.strategy(strategy.node[listed], strategy.pair[listed], weights[listed], otherwise)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.pairs)

    def prioritised_sweep(
        self,
        seeds: np.ndarray,
        updates: int,
        rewards: Floats,
        values: Floats,
        choice: Indices,
        threshold: float,
    ) -> int:
        """Improve `values` and `choice` in place, outwards from `seeds`. Returns the number of changes."""
        queue, waiting = np.empty(len(values), dtype=np.int32), np.zeros(len(values), dtype=np.bool_)
        queue[: len(seeds)], waiting[seeds] = seeds, True
        model = (*self.graph.incoming, self.pairs.state, *self.layout, rewards, self.model.discount)
        return bellman.improve_in_place(
            queue, waiting, len(seeds), updates, *model, values, choice, threshold
        )

    def restricted(self, node: np.ndarray, pair: np.ndarray) -> tuple["Planner", np.ndarray]:
        """A planner that may take only these pairs in these nodes, and for each of its pairs, ours."""
        kept = np.bincount(pair, minlength=len(self.pairs.action)) > 0
        return type(self)(
            self.model.changed(pairs=self.pairs.keep(kept)), self.budget, self.residual
        ), np.flatnonzero(kept)

    def sweep(
        self, rewards: Floats, values: Floats, out: tuple[Indices, Floats] | None = None
    ) -> tuple[Indices, Floats]:
        """(S,) the greedy choice at `values`, and T values."""
        choice, improved = out or (np.empty(len(values), dtype=np.int32), np.empty(len(values)))
        arguments = (*self.layout, rewards, self.model.discount, values, improved, choice)
        over_ranges(bellman.apply, len(values), len(self.pairs.successor), *arguments)
        return choice, improved

    def greedy(self, scores: Floats) -> Indices:
        """(S,) the pair with the highest score in each state."""
        choice = np.empty(self.pairs.n_states, dtype=np.int32)
        bellman.greedy(self.pairs.first_pair, scores, choice)
        return choice
