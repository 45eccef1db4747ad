"""Policies: what to do in each state, in the user's own labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, as_floats, frozen, offsets, owners
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.coordinates import part_columns
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.labels import Labels, as_label

if TYPE_CHECKING:
    import polars as pl

Randomness = np.random.Generator | int | None


def needs_step(which: str = "") -> InputError:
    return InputError(f"This policy depends on time: pass step{which}, or run it with policy.episode(rng).")


def step_within(horizon: int, step: int | None) -> int:
    if not isinstance(step, int | float | np.number) or not 0 <= step < horizon or step % 1:
        raise needs_step(f" from 0 to {horizon - 1}, not {step}")
    return int(step)


class Actor(Protocol):
    """A policy within one episode. `paid` is the last step's rewards by objective, and None at first."""

    def __call__(self, state: Any, paid: Mapping[str, float] | None = None) -> Any: ...


class Policy(ABC):
    """Any policy. `episode` is the one way to run every kind."""

    @abstractmethod
    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        """Draw an action for a state or raw observation."""

    @abstractmethod
    def episode(self, rng: Randomness = None) -> Actor:
        """A function from states to actions, for one episode: `act(state, paid=None)`."""

    @property
    @abstractmethod
    def probabilities(self) -> Floats:
        """(S, A), or (T, S, A) under a horizon."""

    @abstractmethod
    def to_frame(self) -> "pl.DataFrame":
        """The policy as a table."""


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(Policy):
    """A sparse table with a row for each state, or under a horizon, for each `step * S + state`."""

    states: Labels
    actions: Labels
    first_entry: Indices  # (rows + 1,) row i has entries first_entry[i] to first_entry[i + 1] - 1
    action: Indices  # (entries,)
    probability: Floats  # (entries,) positive, and summing to 1 in each row
    terminal: Mask  # (S,) states that need no action, and are left out of tables
    horizon: int | None = None
    unseen_action: int | None = None  # taken in a state that is not in `states`; None makes that an error
    clocked: bool = False  # the states are (step, state), and `step` fills in the first part

    @classmethod
    def from_probabilities(
        cls, probabilities: Any, states: Labels, actions: Labels, terminal: Mask | None = None
    ) -> "TablePolicy":
        """From an array (S, A) or (T, S, A), which is checked except in terminal states."""
        array = as_floats(probabilities, "The policy's probabilities")
        shape = (len(states), len(actions))
        if array.ndim not in (2, 3) or array.shape[-2:] != shape:
            raise InputError(f"The policy has shape {array.shape}, not (S, A) = {shape}.")
        terminal = np.zeros(len(states), dtype=np.bool_) if terminal is None else terminal
        table = np.where(terminal[:, None], np.arange(len(actions)) == 0, array).reshape(-1, len(actions))
        totals = table.sum(axis=1)
        if not np.all(valid := (table >= 0).all(axis=1) & (np.abs(totals - 1) <= SUM_TOLERANCE)):
            bad = int(np.argmin(valid))
            cause = wrong_sum(table[bad]) if np.all(table[bad] >= 0) else "must not be negative or NaN."
            raise InputError(
                f"The policy's probabilities in state {quoted(states[bad % len(states)])} {cause}"
            )
        row, action = np.nonzero(table)
        entries = (offsets(np.count_nonzero(table, axis=1)), action.astype(np.int32))
        horizon = len(array) if array.ndim == 3 else None
        return cls(states, actions, *entries, table[row, action] / totals[row], terminal, horizon)

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        row = self.states.find((step, state)) if self.clocked else None
        if row is None and self.clocked:  # A table holds a state as its text.
            row = self.states.find((step, str(as_label(state))))
        row = self.states.find(state) if row is None else row
        if row is None:
            if self.clocked and step is None:
                raise needs_step()
            if (elsewhere := self.action_elsewhere(state, step)) is None:
                raise unknown("state", (step, state) if self.clocked else state, self.states)
            return self.actions[elsewhere]
        if self.horizon is not None:
            row += step_within(self.horizon, step) * len(self.states)
        entry, last = int(self.first_entry[row]), int(self.first_entry[row + 1]) - 1
        if entry < last:
            draw = np.random.default_rng(rng).random()
            while entry < last and (draw := draw - self.probability[entry]) >= 0:
                entry += 1
        return self.actions[self.action[entry]]

    def action_elsewhere(
        self, state: Any, step: int | None, allowed: Sequence[int] | None = None
    ) -> int | None:
        """The action in a state that the table lacks, if there is one. A mask may say what is `allowed`."""
        default = self.unseen_action
        return allowed[0] if allowed and default not in allowed else default

    def episode(self, rng: Randomness = None) -> Actor:
        generator, steps = np.random.default_rng(rng), count()
        return lambda state, paid=None: self(state, generator, step=next(steps))

    @cached_property
    def probabilities(self) -> Floats:
        table = np.zeros((len(self.first_entry) - 1, len(self.actions)))
        table[owners(self.first_entry), self.action] = self.probability
        return frozen(table if self.horizon is None else table.reshape(self.horizon, len(self.states), -1))

    @property
    def table_fields(self) -> dict[str, Any]:
        """Without what a subclass adds."""
        return {each.name: getattr(self, each.name) for each in fields(TablePolicy)}

    @property
    def randomised(self) -> np.ndarray:
        """The rows in which more than one action may be drawn."""
        return np.flatnonzero(np.diff(self.first_entry) > 1)

    @property
    def timed(self) -> TimedStates | None:
        """The step and state of each row, if the policy depends on time."""
        if self.horizon is None:
            return TimedStates.of(self.states) if self.clocked else None
        step, state = np.divmod(np.arange(self.horizon * len(self.states)), len(self.states))
        return TimedStates(step, state, self.states)

    def to_frame(self) -> "pl.DataFrame":
        """Columns `state`, its named parts, `action` and `probability`, after `step` if time matters."""
        import polars as pl

        row, timed = owners(self.first_entry), self.timed
        states, state = (timed.names, timed.state[row]) if timed else (self.states, row)
        parts = {header: each[state] for header, each in part_columns(states, ()).items()}
        step = {"step": timed.step[row]} if timed else {}
        taken = {"action": self.actions.column().gather(self.action), "probability": self.probability}
        frame = pl.DataFrame({**step, "state": states.column().gather(state), **parts, **taken})
        frame = frame.filter(pl.Series(~self.terminal[row % len(self.states)]))
        return frame.sort([*step, *parts], maintain_order=True) if parts else frame

    def __repr__(self) -> str:
        steps = f" over {self.horizon:,} steps" if self.horizon else ""
        return f"Policy({len(self.states):,} states{steps}, randomised in {len(self.randomised):,})"
