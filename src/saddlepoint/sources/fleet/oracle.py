"""The best response of a whole fleet under a horizon. A policy is kept as the weights that it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.fleet import Choices, FleetPolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, pair_keys, positions, sums_by
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.runtime.threads import over_ranges
from saddlepoint.sources.fleet.induction import Blocks, PassRecord, respond

if TYPE_CHECKING:
    from saddlepoint.sources.simulator.rollouts.workers import Workers

# More groups need fewer passes, and make the master larger. Answers do not depend on the number of cores.
_GROUPS = 32
_BATCHES = 8


Members = Sequence[Sequence[tuple[float, Floats]]]  # for each group, shares and the weights that they answer


@dataclass(frozen=True, eq=False)
class Groups:
    """All that a worker keeps."""

    blocks: Blocks

    def respond(self, group: int, stride: int, weights: Floats, paid: Floats, trace: PassRecord) -> float:
        return respond(self.blocks, group, stride, weights, paid, trace)


def _answers(first: int, last: int, groups: Groups, stride: int, weights: Floats) -> tuple[Floats, Floats]:
    paid, nothing = np.zeros((last - first, 2, *weights.shape)), PassRecord.empty(0, 0)
    most = [groups.respond(first + at, stride, weights, own, nothing) for at, own in enumerate(paid)]
    return np.array(most), paid


def _batch(groups: Groups, batch: tuple[int, int, int, Floats]) -> tuple[Floats, Floats]:
    return _answers(
        *batch[:2], replace(groups, blocks=Blocks.of(*groups.blocks)), batch[2], np.array(batch[3])
    )


class FleetOracle(Oracle[Floats]):
    ranks: Indices | None = None  # as a planner's
    warnings: tuple[str, ...] = ()

    def __init__(self, fleet: Fleet, columns: StepColumns, workers: "Workers | None" = None) -> None:
        self.fleet, self.columns, self._workers = fleet, columns, workers
        model, kinds = fleet.stacked, len(fleet.units.counts)
        self.pairs = pairs = model.pairs
        self.groups, self.work = min(kinds, _GROUPS), columns.steps * len(pairs.successor)
        closing, self.opening = np.empty((len(fleet.objectives), 0)), np.zeros((2, len(fleet.objectives)))
        if model.final is not None:
            if fleet.horizon:
                closing = np.ascontiguousarray(model.discount**columns.steps * model.final * ~model.terminal)
            self.opening = np.array([model.final, np.abs(model.final)]) @ (fleet.mass * model.terminal)
        first_kind = (np.arange(self.groups + 1) * kinds // self.groups).astype(np.int32)
        layout = pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability, pairs.rewards
        self.blocks = Blocks.of(first_kind, fleet.units.first_state, *layout, closing, fleet.mass)
        self._groups = Groups(self.blocks)
        self._earned: dict[FleetPolicy, tuple[Floats, Floats]] = {}

    def by_group(self, on_columns: Floats, stride: int = 1) -> tuple[float, Floats, Floats]:
        """A bound on the weighted totals, and each group's totals and absolute totals (G, columns).

        With a `stride`, a sample of the kinds stands for all, and nothing is bounded.
        """
        weights, groups = self.columns.weights(on_columns), self.groups
        if self._workers is None:
            parts = over_ranges(_answers, groups, self.work // stride, self._groups, stride, weights)
        else:
            edges = np.unique(np.arange(_BATCHES + 1) * groups // _BATCHES).tolist()
            batches = [(first, last, stride, weights) for first, last in pairwise(edges)]
            parts = list(self._workers.map(_batch, self._groups, batches))
        most, paid = map(np.concatenate, zip(*parts, strict=True))
        if stride > 1:
            counts = np.split(self.fleet.units.counts, self.blocks.first_kind[1:-1])
            scales = np.array([each.sum() / each[::stride].sum() for each in counts])
            most, paid = most * scales, paid * scales[:, None, None, None]
        paid[0, :, -1] += self.opening
        rounding = 2 * len(weights) * EPSILON * np.sum(np.abs(weights) * paid[:, 1])
        bound = float(most.sum() + weights[-1] @ self.opening[0] + rounding)
        return bound, self.columns.totals(paid[:, 0]), self.columns.totals(paid[:, 1], absolute=True)

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Floats]:
        bound, totals, collected = self.by_group(weights)
        return Response(weights, totals.sum(axis=0), bound, weights, collected=collected.sum(axis=0))

    def trace(self, group: int, on_columns: Floats) -> PassRecord:
        low, high = self.blocks.first_state[self.blocks.first_kind[group : group + 2]]
        weights, trace = self.columns.weights(on_columns), PassRecord.empty(self.columns.steps, high - low)
        self._groups.respond(group, 1, weights, np.zeros((2, *weights.shape)), trace)
        return trace

    def values(self, on_columns: Floats, steps: int = 1) -> Floats:
        """(steps, S) the best values at the first steps."""
        return np.hstack(
            [self.trace(group, on_columns).values[:steps].copy() for group in range(self.groups)]
        )

    def potential(self, on_columns: Floats) -> Floats:
        """The values that prove `by_group`'s bound."""
        model, values = self.fleet.stacked, self.values(on_columns)[0]
        if model.final is not None:
            values += on_columns[: len(model.final)] @ model.final * model.terminal
        return values

    def mixed(self, members: Members, otherwise: Floats) -> FleetPolicy:
        """The table with the flows of each group's mixture. Where nothing flows, it answers `otherwise`."""
        return self._table(
            (self.trace(group, otherwise).choice, ((share, self.trace(group, own)) for share, own in mixture))
            for group, mixture in enumerate(members)
        )

    def _table(self, traces: Iterable[tuple[np.ndarray, Iterable[tuple[float, PassRecord]]]]) -> FleetPolicy:
        """From each group's choice where nothing flows, and its mixture."""
        usual, parts = self._blank(), []
        for group, (choice, mixture) in enumerate(traces):
            same, nodes, pairs, flows = np.zeros(choice.size), [], [], []
            for share, trace in mixture:
                differs, flow = (trace.choice != choice).ravel(), share * trace.flow.ravel()
                same += flow * ~differs
                nodes.append(np.flatnonzero(differs & (flow > 0)))
                pairs.append(trace.choice.ravel()[nodes[-1]])
                flows.append(flow[nodes[-1]])
            own = np.unique(np.concatenate(nodes))
            entries: tuple[list[np.ndarray], ...] = (
                [*nodes, own],
                [*pairs, choice.ravel()[own]],
                [*flows, same[own]],
            )
            low = int(self.blocks.first_state[self.blocks.first_kind[group]])
            parts.append(self._enter(usual, low, choice, *(np.concatenate(each) for each in entries)))
        node, action, probability = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(node, kind="stable")
        return self._policy(Choices(usual, node[order], action[order], probability[order]))

    def with_flows(self, node: np.ndarray, pair: np.ndarray, flow: Floats, otherwise: Floats) -> FleetPolicy:
        choice = np.hstack([self.trace(group, otherwise).choice for group in range(self.groups)])
        usual = self._blank()
        return self._policy(Choices(usual, *self._enter(usual, 0, choice, node, pair, flow)))

    def _policy(self, table: Choices) -> FleetPolicy:
        return FleetPolicy(self.fleet.units, (table,), np.ones(1), self.fleet.horizon)

    def _blank(self) -> np.ndarray:
        kind = np.min_scalar_type(len(self.fleet.stacked.actions))
        return np.empty((self.columns.steps, self.pairs.n_states), kind)

    def _enter(
        self,
        usual: np.ndarray,
        low: int,
        choice: np.ndarray,
        node: np.ndarray,
        pair: np.ndarray,
        flow: Floats,
    ) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Fills `usual` for the states from `low` on, and returns the entries of those that randomise."""
        size = choice.shape[1]
        own, place = np.unique(node, return_inverse=True)
        strategy = Strategy.from_flows(place, pair, flow, choice.ravel()[own])
        choice.flat[own] = strategy.pair[strategy.first_entry[:-1]]
        usual[:, low : low + size] = self.pairs.action[choice]
        drawn = (np.diff(strategy.first_entry) > 1)[strategy.node]
        step, state = np.divmod(own[strategy.node[drawn]].astype(np.int64), size)
        nodes = step * usual.shape[1] + low + state
        return nodes, self.pairs.action[strategy.pair[drawn]], strategy.probability[drawn]

    def earned(self, policy: FleetPolicy) -> tuple[Floats, Floats]:
        """(columns,) a policy's totals and absolute totals, afresh."""
        if policy not in self._earned:
            paid = self.amounts(policy)
            self._earned[policy] = self.columns.totals(paid[0]), self.columns.totals(paid[1], absolute=True)
        return self._earned[policy]

    def runaway(self, policy: FleetPolicy) -> Floats | float:
        """As in an `Evaluation`."""
        return 0.0

    def amounts(self, policy: FleetPolicy) -> Floats:
        """(2, T + 1, J) expected, and of absolute rewards."""
        pairs, present, keys = self.pairs, self.fleet.mass, pair_keys(self.pairs.state, self.pairs.action)
        paid, arrivals = np.zeros((2, self.columns.steps + 1, len(pairs.rewards))), pairs.transitions.T
        for step in range(self.columns.steps):
            state, action, probability = policy.members[0].entries(step)
            pair, flow = positions(keys, pair_keys(state, action)), present[state] * probability
            rewards = pairs.rewards[:, pair]
            paid[:, step] = np.einsum("kjl,l->kj", np.array([rewards, np.abs(rewards)]), flow)
            present = arrivals @ sums_by(pair, flow, len(pairs.action))
        paid[:, -1] = self.opening
        if (closing := self.blocks.closing).size:
            paid[:, -1] += np.array([closing, np.abs(closing)]) @ present
        return paid
