"""The product of a model and one running total, held as layers of the model's own arrays.

It has the states and values that `unfold` would give, at a few bytes a state and none a transition.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from saddlepoint.linalg.condensation import Condensation
from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.evaluation import process_of
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.memory import EXCESS, LISTING, Memory
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.limits import LIMITS
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.quantities import CVaR, parse
from saddlepoint.problems.risks import side_of
from saddlepoint.sources.risk import sweeps
from saddlepoint.sources.risk.product import LIMIT, MemoryTooLarge

WORTHWHILE = 100_000  # Fewer transitions are listed, which gives policies that randomise least.
_MOST_LAYERS, _MOST_CELLS = 2**22, 2**28  # The table of nodes takes memory only where it is written to.


class NeedsListing(Exception):
    """Only the listed product can settle this question."""


@dataclass(frozen=True, eq=False)
class LayerSweep:
    """The best policy from every origin of the tally, for some weights on the objectives."""

    choice: np.ndarray  # (nodes,) counted from the first pair of each node's state
    bounds: Floats  # (K,) what no policy passes from each origin


def layered(model: MDP, memory: Memory, unit: float, most: float) -> "Layers | None":
    """None unless the memory is one total whose layers have an order, and the product is large."""
    if memory.events or len(memory.tallies) != 1 or model.endless or len(model.actions) > 2**16:
        return None
    [tally], size = memory.tallies, len(model.states)
    if tally.purpose == LISTING or tally.bound < np.inf or (model.discount < 1 and not tally.shrinking):
        return None
    amounts = tally.gains_on(model)[0] / tally.width
    if np.abs(amounts).max(initial=0) > 2**52 * model.discount:  # Layers are counted in integers.
        return None
    if not tally.shrinking:
        amounts = (np.rint, np.ceil, np.floor)[tally.rounding](amounts)
    origins, live = tally.origins[np.isfinite(tally.origins)], ~model.terminal
    if not len(origins) or not live.any():
        return None
    low, high = -tally.cutoffs[1][:, live].max() / tally.width, -tally.cutoffs[0][:, live].min() / tally.width
    if not tally.shrinking:
        steps = memory.clock or np.inf
        low = max(low, origins.min() + (steps * amounts.min() if amounts.min() < 0 else 0))
        high = min(high, origins.max() + (steps * amounts.max() if amounts.max() > 0 else 0))
    count = (high - low + 5) * min(memory.clock or 1, tally.until) + 2 * memory.clock
    if not high - low >= 0 or not count <= min(_MOST_LAYERS, _MOST_CELLS / size):
        return None
    if count * len(amounts) < WORTHWHILE:
        return None
    order = np.arange(size, dtype=np.int32) if memory.clock else _order_within_levels(model, amounts)
    if order is None:
        return None
    levels = np.arange(math.floor(low) - 1, math.ceil(high) + 1) + origins[0] % 1
    layers = Layers(model, memory, unit, amounts, levels[:: -1 if amounts.min() < 0 else 1])
    layers.discover(order, min(most, LIMITS[LIMIT]))
    return layers if layers.transitions >= WORTHWHILE else None


def _order_within_levels(model: MDP, amounts: Floats) -> Indices | None:
    """Of the states, if the total moves one way only, no cycle leaves it alone, and every state can end."""
    pairs, still = model.pairs, amounts == 0
    if amounts.min() < 0 < amounts.max() or Graph(pairs).endings()[0].any():
        return None
    pair = owners(pairs.first_outcome)
    leaves = sums_by(pair, 1.0 * (~still | (pairs.successor != pairs.state[pair])), len(pairs.action))
    edges = offsets(still)[pairs.first_outcome[pairs.first_pair]]
    parts = Condensation.of(edges[:-1], edges[1:], pairs.successor[still])
    if parts.sizes.max() > 1 or not leaves[~model.terminal[pairs.state]].all():
        return None
    return parts.order[::-1].copy()


def _accuracy(planner: Planner, values: Floats) -> float:
    return 1e-10 * planner.from_start(np.abs(values))


class Layers:
    """A step's layers are its `levels` in order, and then the tally settled below and above its threshold.

    Without a clock those two are copies of the model, which its own planner solves.
    """

    def __init__(self, model: MDP, memory: Memory, unit: float, amounts: Floats, levels: Floats) -> None:
        [tally], pairs, clock = memory.tallies, model.pairs, memory.clock
        self.base, self.memory, self.objectives = model, memory, (*model.objectives, tally.name)
        self.options, self.beyond = np.arange(len(tally.origins), dtype=np.int32)[:, None], tally.beyond
        self._excess, stage = tally.purpose == EXCESS, np.arange(clock + 1)
        self._model = pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability
        first = offsets(2 + len(levels) * (stage < min(clock or 1, tally.until)))
        self._stages, self._contents = owners(first), np.full(first[-1], np.inf)
        self._contents[first[1:] - 2] = -np.inf
        open_ = np.arange(first[-1]) < first[1:][self._stages] - 2
        self._contents[open_] = np.resize(levels, open_.sum())
        last = self._stages == (model.criterion.stages or 0) - 1
        self._kinds = (last + 2 * (self._excess & (self._contents == np.inf))).astype(np.int32)

        gains, finals = tally.gains_on(model)
        aheads = np.zeros((*tally.cutoffs.shape[1:], 3))
        aheads[..., :2] = np.moveaxis(1.0 / tally.width * tally.cutoffs, 0, -1)
        aheads[-1, :, 2] = finals * ~model.terminal * (self._excess and bool(model.criterion.stages))
        self._first_ahead = aheads[0].copy()
        self._first_ahead[model.terminal] = np.outer(
            finals[model.terminal], [1.0 / tally.width, 1.0 / tally.width, self._excess]
        )
        direction = float(levels[1] - levels[0])
        per_cell = tally.width * memory.weights if self._excess else np.ones(clock + 1)
        steps = first[:-1], first[1:] - 2, first[:-1] - direction * levels[0], stage >= tally.until, per_cell
        rules = self._excess, float(tally.lean), direction, float(tally.rounding), float(model.discount)
        self._tally = amounts, aheads, np.column_stack([*steps, memory.weights]), (*rules, tally.shrinking)

        risk = parse(tally.name, model.objectives)
        self._factor = side_of(risk) / risk.share if isinstance(risk, CVaR) else 1.0
        final = np.zeros((len(model.objectives), len(finals))) if model.final is None else unit * model.final
        self._opening = np.zeros((len(tally.origins), len(self.objectives)))  # paid before the first step
        self._opening[:, :-1] = np.einsum("js,s->j", final, model.terminal * model.needed_start)
        self._opening[:, -1] = np.sign(self._factor) * tally.charges - self._factor * tally.rebate
        mean_gains = pairs.mean_of(gains)
        paid = owed = np.vstack([unit * pairs.rewards, self._factor * mean_gains])
        if model.criterion.stages and model.final is not None:
            ends = np.vstack([final, self._factor * finals]) * ~model.terminal
            owed = paid + model.discount * (pairs.transitions @ ends.T).T
        # (kinds, J + 1, L) The last step pays the final rewards, and an excess that is sure adds every gain.
        self._rewards = np.array([paid, owed, paid, owed][: self._kinds.max() + 1])
        self._rewards[:2, -1] = 0
        if tally.slope:
            self._rewards[:, -1] += self._factor * tally.surcharges_on(model)
        self._magnitudes = np.abs(self._rewards)

    def discover(self, order: Indices, most: float) -> None:
        """Find the nodes that can occur. `order` is that of the states within a layer."""
        model, [tally], count = self.base, self.memory.tallies, len(self._stages)
        pairs, starts, size = model.pairs, np.flatnonzero(model.needed_start), len(model.states)
        if len(tally.origins) * len(starts) > most:
            raise MemoryTooLarge(self.memory, most)
        node, edges = np.zeros((count, size), np.int32), np.ones(count + 1, np.int32)
        states = np.empty(int(min(count * size, most + 3 * size)) + 1, np.int32)
        self._layers = self._stages, self._contents, self._kinds, edges, states, node
        layer, paid = (np.empty((len(tally.origins), len(starts)), kind) for kind in (np.int32, np.float64))
        start = tally.origins.copy(), starts, self._first_ahead, layer, paid
        self.transitions = sweeps.discover(
            self._model, self._tally, self._layers, start, order, np.zeros(count, np.bool_), float(most)
        )
        self._settled: list[tuple[slice, int, Planner]] = []
        for last in (count - 2, count - 1) if self.transitions <= most else ():
            found = seeds = np.flatnonzero(node[last])
            if not self.memory.clock and not model.terminal[seeds].all():
                found = np.flatnonzero(Graph(pairs).reached(seeds, np.ones(len(pairs.action), np.bool_)))
                own = slice(edges[last], edges[last] + len(found))
                self._settled.append((own, self._kinds[last], self._planner(self._kinds[last], seeds)))
                self.transitions += int(np.diff(pairs.first_outcome[pairs.first_pair])[found].sum())
            edges[last + 1] = edges[last] + len(found)
            states[edges[last] : edges[last + 1]], node[last, found] = found, np.arange(*edges[last:][:2])
        if self.transitions > most:
            raise MemoryTooLarge(self.memory, most)
        self._states, self._chances = states[: edges[-1]], model.needed_start[starts]
        self._states[0], self._first = -1, node[layer, starts]
        self._opening[:, -1] += self._factor * (paid @ self._chances)

    def _planner(self, kind: int, seeds: np.ndarray) -> Planner:
        model, pairs = self.base, self.base.pairs
        return oracle_for(
            model.changed(
                objectives=self.objectives,
                pairs=Pairs(pairs.first_pair, pairs.action, *self._model[1:], self._rewards[kind]),
                criterion=Criterion(),
                start=frozen(np.bincount(seeds, minlength=len(model.states)) / len(seeds)),
                final=None,
            )
        )

    def sweep(self, weights: Floats) -> tuple[LayerSweep, Floats]:
        """With the values that prove its bounds. That of node 0, before the start, is left to the caller."""
        values, choice, error = np.zeros(len(self._states)), np.zeros(len(self._states), np.uint16), 0.0
        for nodes, _, planner in self._settled:
            try:
                plan = planner.plan(weights, partial(_accuracy, planner))
            except (PayingLoop, SolverError):
                raise NeedsListing from None
            states, error = self._states[nodes], error + plan.above
            values[nodes], choice[nodes] = plan.potential[states], (plan.choice - self._model[0][:-1])[states]
        rewards = np.einsum("j,kjl->kl", weights, self._rewards)
        pay = (
            rewards,
            np.einsum("j,kjl->kl", np.abs(weights), self._magnitudes),
            float(weights[-1] * self._factor),
        )
        sweeps.induct(self._model, self._tally, self._layers, pay, values, choice)
        bounds = self._opening @ weights + values[self._first] @ self._chances
        return LayerSweep(choice, bounds if error < np.inf else bounds + np.inf), values

    def follow(self, choice: np.ndarray, option: int) -> tuple[Floats, Floats, Floats]:
        """(nodes,) the flow of a policy, and (J + 1,) its totals of rewards and of absolute rewards."""
        pairs, flow = self.base.pairs, np.zeros(len(choice))
        flow[self._first[option]], taken = self._chances, np.zeros(self._rewards.shape[::2])
        due = self._factor * sweeps.carry(self._model, self._tally, self._layers, choice, flow, taken)
        for nodes, kind, planner in self._settled:
            states, chosen, source = self._states[nodes], planner.choice.copy(), np.zeros(pairs.n_states)
            chosen[states], source[states] = pairs.first_pair[states] + choice[nodes], flow[nodes]
            strategy = Strategy.always(chosen)
            reached = planner.graph.reached(np.flatnonzero(source), strategy.taken(pairs))
            visits = process_of(planner.model, strategy).visits(source * (source > sweeps.FAINT))
            taken[kind, chosen] += visits
            flow[nodes] = (reached * visits.clip(sweeps.TRACE))[states]
        totals, collected = (
            np.einsum("kjl,kl->j", each, taken) for each in (self._rewards, self._magnitudes)
        )
        totals[-1], collected[-1] = totals[-1] + due, collected[-1] + abs(due)
        return flow, totals + self._opening[option], collected + np.abs(self._opening[option])

    @property
    def nodes(self) -> tuple[Indices, Floats, Indices]:
        """The state in each node, and each layer's step and content with its number of nodes."""
        contents = np.vstack([np.zeros(2), np.column_stack([self._stages, self._contents + 0.0])])
        return self._states, contents, np.diff(self._layers[3], prepend=0).astype(np.int32)

    def policy(
        self, option: int, choices: list[np.ndarray], flows: list[Floats], shares: Floats
    ) -> MemoryPolicy:
        """The one whose flows are those of `choices`, added up in these `shares`."""
        model, memory, reached = self.base, self.memory, np.any([each > 0 for each in flows], axis=0)
        ended: Mask = model.terminal
        nodes = np.flatnonzero(reached[: self._layers[3][-3 if memory.clock else -1]])
        nodes = nodes[~ended[self._states[nodes]]]
        first = model.pairs.first_pair[self._states[nodes]]
        flow = np.array([each[nodes] for each in flows]) * (shares / shares.max())[:, None]
        pair = first + np.array([each[nodes] for each in choices])
        lead = np.where(flow > 0, pair, -1).max(axis=0)
        member, row = np.nonzero((flow > 0) & ((pair != lead) & (flow > 0)).any(axis=0))
        strategy = Strategy.from_flows(row, pair[member, row], flow[member, row], lead)
        [tally] = memory.tallies
        own = replace(tally, origins=tally.origins[[option]], charges=tally.charges[[option]])
        return MemoryPolicy(
            model.states,
            model.actions,
            replace(memory, tallies=(own,)),
            np.column_stack(
                [self._states[nodes], self.nodes[1][self._layers[3].searchsorted(nodes, "right")]]
            ),
            strategy.first_entry,
            model.pairs.action[strategy.pair],
            strategy.probability,
            ended,
            model.pairs.action[model.pairs.first_pair[:-1]],
            model.criterion.clocked,
        )
