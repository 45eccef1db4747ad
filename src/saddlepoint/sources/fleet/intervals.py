"""Confidence intervals for a fleet's simulated totals, from the ranges that its units declare."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.step_targets import StepColumns, in_steps
from saddlepoint.sources.confidence import lower_bound


@dataclass(frozen=True, eq=False)
class EpisodeRanges:
    """For episodes that are paid each pair's expected reward."""

    ends: Floats  # (2, columns) the least and the most that the simulated steps can come to
    rest: Floats  # (2, columns) likewise, of the steps after them

    @classmethod
    def of(cls, fleet: Fleet, columns: StepColumns, policy: WorkListPolicy | None = None) -> "EpisodeRanges":
        """Rewards that the `policy` can never collect do not count."""
        model, units = fleet.stacked, fleet.units
        pairs, live = model.pairs, np.diff(model.pairs.first_outcome) > 0

        capacity, barred = (
            (policy.capacity, np.where(policy.ever_possible, 0, np.inf)) if policy else (None, 0)
        )

        def summed(by_state: Floats) -> float:
            return float(units.counts @ np.maximum.reduceat(by_state, units.first_state[:-1]))

        def of_a_step(paid: Floats) -> float:
            return summed(np.maximum.reduceat(paid - barred, pairs.first_pair[:-1]))

        def of_a_path(paid: Floats, final: Floats) -> float:
            most = final * ~model.terminal * (model.discount**model.horizon if model.horizon else 0)
            onward = np.zeros(len(paid))
            for weight in columns.fading[-2::-1]:
                onward[live] = np.maximum.reduceat(most[pairs.successor], pairs.first_outcome[:-1][live])
                most = np.maximum.reduceat(weight * paid + onward - barred, pairs.first_pair[:-1])
            return summed(np.where(fleet.mass > 0, most + final * model.terminal, -np.inf))

        ends, rest = np.zeros((2, 2, len(columns.names)))
        finals = np.zeros((len(fleet.objectives), pairs.n_states)) if model.final is None else model.final
        for end, sign in enumerate((-1, 1)):
            paths = [
                of_a_path(sign * paid, sign * final)
                for paid, final in zip(pairs.rewards, finals, strict=True)
            ]
            steps = [of_a_step(sign * pairs.weighted(row)) for row in columns.rows]
            ends[end] = sign * np.append(paths, np.repeat(steps, columns.steps))
            if model.criterion.kind == "discounted":
                remaining = model.criterion.remaining(columns.steps)
                rest[end] = [sign * remaining * of_a_step(sign * paid) for paid in pairs.rewards]
        for name, room in zip(capacity.names, capacity.room, strict=True) if capacity else ():
            if not finals[
                column := fleet.objectives.index(
                    parts_of(in_steps(name, fleet.objectives), fleet.objectives)[0]
                )
            ].any():
                ends[1, column] = min(ends[1, column], room * columns.fading[:-1].sum())
        return cls(ends, rest)

    def intervals(self, totals: Floats, risks: Floats, scale: float = 1.0) -> Floats:
        """(2, columns) from `totals` (episodes, columns), or from `scale` times as many like them."""
        found = np.empty_like(self.ends)
        count = np.full(totals.shape[1], scale * len(totals))
        for end, sign in enumerate((1, -1)):
            inside = (sign * (totals - self.ends[end])).clip(0)
            sums = scale * inside.sum(axis=0), scale * (inside**2).sum(axis=0)
            found[end] = self.ends[end] + sign * lower_bound(count, *sums, np.log(risks[end]))
        return found + self.rest
