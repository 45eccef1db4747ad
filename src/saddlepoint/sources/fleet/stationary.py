"""The best response of a whole fleet without a horizon, group by group."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.planning.evaluation import collected, earnings, occupancy, runaway, strategy_of
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.fleet import Choices, FleetPolicy
from saddlepoint.policies.strategy import StrategyMixture
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.induction import PassRecord
from saddlepoint.sources.fleet.oracle import FleetOracle, Groups, Members
from saddlepoint.sources.fleet.policy_iteration import MOST_STATES, iterate

if TYPE_CHECKING:
    from saddlepoint.sources.simulator.rollouts.workers import Workers

# The share of a group's weighted rewards that its bound may leave in doubt.
_DOUBT = 1e-10
# Policy iteration takes about as long as so many steps of backward induction.
_SWEEPS = 20


@dataclass(frozen=True, eq=False)
class _StationaryGroups(Groups):
    """Each answer begins afresh, so that it is the same whichever worker gives it."""

    model: MDP
    ending: Indices | None  # where the compiled pass begins; None if it does not apply
    budget: Budget | None

    def respond(self, group: int, stride: int, weights: Floats, paid: Floats, trace: PassRecord) -> float:
        blocks, model, own = self.blocks, self.model, np.zeros_like(paid[:, 0])
        low, high = blocks.first_kind[group : group + 2]
        if self.ending is not None and np.diff(blocks.first_state[low : high + 1]).max() <= MOST_STATES:
            asked = group, stride, weights[0].copy(), own, trace
            most, doubt = iterate(blocks, frozen(self.ending), float(model.discount), model.average, *asked)
            if doubt <= _DOUBT * np.abs(weights[0]) @ own[1]:
                paid[:, 0] = own
                return most
        sizes, (begin, end) = (
            np.diff(blocks.first_state[low : high + 1]),
            blocks.first_state[[low, high]].tolist(),
        )
        mass = blocks.mass[begin:end] * np.repeat(np.arange(high - low) % stride == 0, sizes)
        states, pairs, count = (
            Labels(range(end - begin), "state"),
            model.pairs.between(begin, end),
            mass.sum(),
        )
        planner = oracle_for(
            model.changed(states=states, pairs=pairs, start=frozen(mass / count)), self.budget
        )
        found = planner.best_response(weights[0], -_DOUBT)
        if found.ray or found.bound is None or found.potential is None:
            raise SolverError("At some prices a unit can stay in a loop that pays without end.")
        flow = count * planner.visits(found.policy).clip(0)
        paid[:, 0] = earnings(pairs, found.policy, flow), collected(pairs, found.policy, flow)
        if trace.choice.size:
            trace.choice[0], trace.flow[0] = found.policy + model.pairs.first_pair[begin], flow
            trace.values[:] = found.potential
        return count * found.bound


class StationaryOracle(FleetOracle):
    """Amounts have one step, which stands for all. Raises `SolverError` where a group has no best policy."""

    def __init__(
        self,
        fleet: Fleet,
        columns: StepColumns,
        workers: "Workers | None",
        named: Sequence[str],
        budget: Budget,
    ) -> None:
        super().__init__(fleet, columns, workers)
        self.model = model = fleet.stacked.counting(named).changed(final=None, groups={})
        self.work *= _SWEEPS
        ending: Indices | None = np.empty(0, np.int32)
        if model.criterion.kind == "total":
            planner = oracle_for(model)
            self.ranks, self.warnings = planner.ranks, planner.warnings
            ending = None if model.endless or np.any(self.ranks) else planner.choice
        # A deadline means nothing on another machine's clock.
        self._groups = _StationaryGroups(self.blocks, model, ending, budget if workers is None else None)

    def potential(self, on_columns: Floats) -> Floats:
        """As the certificate of `fleet.summed()` has it."""
        values = len(self.fleet) * self.values(on_columns, 2)
        return values if self.model.average else values[0]

    def mixed(self, members: Members, otherwise: Floats) -> FleetPolicy:
        """One table if that has the mixtures' totals. Where classes would be joined, units draw a table."""
        traces = [
            [(share, self.trace(group, own)) for share, own in each] for group, each in enumerate(members)
        ]
        # In states that nothing flows through, another policy could lead away from those that it does.
        heaviest = [max(each, key=lambda member: member[0])[1].choice.copy() for each in traces]
        table = self._table(zip(heaviest, traces, strict=True))
        if not self.model.average and not self.model.endless:
            return table
        promised = sum(
            share * earnings(self.pairs, own.choice[0], own.flow[0]) for each in traces for share, own in each
        )
        with suppress(InputError, SolverError):
            totals, absolute = self.earned(table)
            if np.all(np.abs(totals - promised) <= 1e-9 * absolute):
                return table
        # One draw from 0 to 1 picks a member in every group.
        edges = [np.cumsum(shares := [share for share, _ in each]) / sum(shares) for each in traces]
        ends = np.unique(np.concatenate([[0, 1], *(each[:-1] for each in edges)]))
        tables = []
        for draw in (ends[1:] + ends[:-1]) / 2:
            drawn = [
                each[np.searchsorted(own[:-1], draw)][1].choice
                for each, own in zip(traces, edges, strict=True)
            ]
            nothing = np.empty(0, np.int32)
            tables.append(
                Choices(self.pairs.action[np.hstack(drawn)], nothing.astype(np.int64), nothing, np.empty(0))
            )
        return FleetPolicy(self.fleet.units, tuple(tables), np.diff(ends))

    def amounts(self, policy: FleetPolicy) -> Floats:
        flow, rewards = (
            len(self.fleet) * occupancy(self.model, _strategy(self.model, policy)),
            self.pairs.rewards,
        )
        return np.stack(
            [np.einsum("kjl,l->kj", np.array([rewards, np.abs(rewards)]), flow), self.opening], axis=1
        )

    def runaway(self, policy: FleetPolicy) -> Floats | float:
        return runaway(self.model, _strategy(self.model, policy)) if self.model.endless else 0.0


def _strategy(model: MDP, policy: FleetPolicy) -> StrategyMixture:
    tables = (each.table(model.states, model.actions, model.terminal, None) for each in policy.members)
    return StrategyMixture(tuple(strategy_of(model, each) for each in tables), policy.shares)
