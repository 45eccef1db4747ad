"""Where a policy goes, and what each other action would do there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.errors import InputError, quoted, whole_number
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.displayed import Displayed

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What `explain` returns."""

    model: MDP
    policy: TablePolicy  # in the model's own states and actions
    visits: Floats  # (steps, S) expected, discounted; under averages, shares of the long run
    weights: Floats | None  # (J,) the objective plus the targets at their prices, in the objective's units
    work_out: Callable[[], Floats]  # (J, steps, L) the change in each total from taking a pair once

    @cached_property
    def frequencies(self) -> Floats:
        """(S,) the share of all steps, discounted as rewards are, that are taken in each state."""
        visits = self.visits.sum(axis=0) * ~self.model.terminal
        return visits / (visits.sum() or 1.0)

    @cached_property
    def _changes(self) -> Floats:
        return self.work_out()

    def at(self, state: Any, step: int | None = None) -> "pl.DataFrame":
        """A row for each action of a state: what taking it once would add to each total, against the policy.

        `at prices` is the change in the objective, after what the targets would cost to restore. Under
        averages, changes are totals beyond the long-run average, and infinite if that average itself moves.
        """
        import polars as pl

        model, pairs, policy, stages = self.model, self.model.pairs, self.policy, self.model.criterion.stages
        if model.criterion.clocked and step is not None:
            state, step = (step, state), None
        if model.terminal[position := model.states.index(state)]:
            raise InputError(f"The state {quoted(state)} is terminal, so no action is taken there.")
        if (step is None) != (stages is None) or (stages and whole_number(step, "step", 0) >= stages):
            raise InputError(
                f"Give a step from 0 to {stages - 1}." if stages else "This model has no steps to tell apart."
            )
        step = int(step or 0)
        own = np.arange(*pairs.first_pair[position : position + 2])
        own = own if pairs.closing is None else own[pairs.closing[own] == (step + 1 == stages)]
        entries = owners(policy.first_entry) == position + len(model.states) * step * bool(policy.horizon)
        chances = np.bincount(policy.action[entries], policy.probability[entries], len(model.actions))
        changes = self._changes[:, step, own] + 0.0
        columns = {
            "action": model.actions.column().gather(pairs.action[own]),
            "probability": chances[pairs.action[own]],
        }
        columns |= {f"change in {name}": row for name, row in zip(model.objectives, changes, strict=True)}
        if self.weights is not None:
            with np.errstate(invalid="ignore"):
                columns["at prices"] = self.weights[self.weights != 0] @ changes[self.weights != 0] + 0.0
        return pl.DataFrame(columns)

    def to_frame(self) -> "pl.DataFrame":
        """The policy's table with the `frequency` of each row's state and any step, the commonest first."""
        import polars as pl

        policy, size = self.policy, len(self.model.states)
        row = owners(policy.first_entry)
        row = row[~policy.terminal[row % size]]
        total = (self.visits * ~self.model.terminal).sum() or 1.0
        shares = self.visits.ravel() / total if policy.horizon else self.frequencies
        frame = policy.to_frame().with_columns(pl.Series("frequency", shares[row]))
        return frame.sort("frequency", descending=True, maintain_order=True)
