"""A policy that acts on the state and on what it remembers of the episode."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.memory import Memory
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Actor, Policy, Randomness
from saddlepoint.problems.arrays import Floats, Indices, Mask, owners
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels

if TYPE_CHECKING:
    import polars as pl

_RUN = "After each reset, take `act = policy.episode(rng)`, and then call `act(state, paid)`."


@dataclass(frozen=True, eq=False, repr=False)
class MemoryPolicy(Policy):
    """A sparse table with a row for each state and memory that it can come to."""

    states: Labels
    actions: Labels
    memory: Memory
    rows: Floats  # (n, 2 + events + tallies) as `Memory` has them
    first_entry: Indices  # (n + 1,)
    action: Indices  # (entries,)
    probability: Floats  # (entries,)
    terminal: Mask  # (S,)
    fallback: Indices  # (S,) the action where nothing counts any more
    clocked: bool = False  # the states are (step, state)
    improvises: bool = False  # it was learned, and takes the fallback wherever it has no row

    @property
    def fades_at(self) -> float:
        """The step from which the discount leaves nothing to play for, so that the fallback will do."""
        if self.improvises:
            return 0
        memory = self.memory
        return memory.clock if memory.discount < 1 and memory.clock and not memory.events else np.inf

    def restated(self, states: Labels, actions: Labels, criterion: Criterion) -> "MemoryPolicy":
        """For a model that has the same states and actions, in any order."""
        memory = self.memory
        timed = memory.clock or memory.tallies
        if timed and (
            memory.discount != criterion.discount or (criterion.stages or memory.clock) != memory.clock
        ):
            raise InputError("This policy keeps its memory for another discount or horizon than the model's.")
        if (states, actions) == (self.states, self.actions):
            return self
        own, action = self.states.positions_of(states), actions.positions_of(self.actions)
        if len(states) != len(self.states) or own.min() < 0 or action[self.action].min(initial=0) < 0:
            raise InputError("A policy with memory fits only a model with its own states and actions.")
        rows = self.rows.copy()
        rows[:, 0] = np.argsort(own)[rows[:, 0].astype(np.intp)]
        taken, fallback = (action[each].astype(np.int32) for each in (self.action, self.fallback[own]))
        table = self.first_entry, taken, self.probability, self.terminal[own], fallback
        return MemoryPolicy(
            states, actions, memory.reordered(own), rows, *table, self.clocked, self.improvises
        )

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        raise InputError(
            f"This policy remembers the episode, so it cannot be called on a state alone. {_RUN}"
        )

    @cached_property
    def _positions(self) -> dict[tuple[float, ...], int]:
        return {tuple(row): position for position, row in enumerate(self.rows.tolist())}

    def episode(self, rng: Randomness = None) -> Actor:
        generator, steps = np.random.default_rng(rng), count()
        row: list[float] | None = None

        def act(state: Any, paid: Mapping[str, float] | None = None) -> Any:
            nonlocal row
            here = self.states.find((next(steps), state)) if self.clocked else None
            here = self.states.index(state) if here is None else here
            row = self.memory.after(row, here, paid)
            if (position := self._positions.get(tuple(row))) is not None:
                entry, last = int(self.first_entry[position]), int(self.first_entry[position + 1]) - 1
                draw = generator.random() if entry < last else 0.0
                while entry < last and (draw := draw - self.probability[entry]) >= 0:
                    entry += 1
                return self.actions[self.action[entry]]
            if self.terminal[here] or row[1] >= self.fades_at:
                return self.actions[self.fallback[here]]
            raise InputError(
                f"In its model, this policy never comes to state {quoted(state)} after such an episode. "
                f"Check the start, the horizon, and that `paid` is the last step's own rewards. {_RUN}"
            )

        return act

    @property
    def probabilities(self) -> Floats:
        raise InputError(f"A policy with memory has no one table by state: see policy.to_frame(). {_RUN}")

    @property
    def randomised(self) -> np.ndarray:
        """The rows in which more than one action may be drawn."""
        return np.flatnonzero(np.diff(self.first_entry) > 1)

    def to_frame(self) -> "pl.DataFrame":
        """Columns `state`, `action` and `probability`, with `step` and one for each thing remembered.

        An event is "open", "reached" or "too late". A total is what has been paid so far, as it is
        rounded, and is infinite once it is sure on which side of its threshold it will end.
        """
        import polars as pl

        memory, rows = self.memory, self.rows[owners(self.first_entry)]
        state, step = rows[:, :2].T.astype(np.int64)
        columns: dict[str, Any] = {"step": step} if memory.clock else {}
        columns["state"] = self.states.column().gather(state)
        for event, flags in zip(memory.events, rows.T[2:], strict=False):
            columns[f"memory of {event.name}"] = np.array(["open", "reached", "too late"])[flags.astype(int)]
        for tally, held in zip(memory.tallies, rows.T[2 + len(memory.events) :], strict=True):
            origin = tally.origins[0] if np.isfinite(tally.origins[0]) else 0.0
            total = (held * (memory.weights[step] if tally.shrinking else 1) - origin) * tally.width
            columns[f"memory of {tally.name}"] = np.sign(tally.terms[0][1]) * total + 0.0
        columns |= {"action": self.actions.column().gather(self.action), "probability": self.probability}
        return pl.DataFrame(columns)

    def __repr__(self) -> str:
        names = ", ".join(self.memory.names)
        return (
            f"Policy(with memory for {names}; {len(self.rows):,} rows, "
            f"randomised in {len(self.randomised):,})"
        )


def members_of(policy: Policy) -> list[tuple[float, Any]]:
    """The policies of which one is drawn for an episode, and their chances."""
    if not isinstance(policy, MixturePolicy):
        return [(1.0, policy)]
    drawn = zip(policy.shares.tolist(), policy.members, strict=True)
    return [(share * own, each) for share, member in drawn if share for own, each in members_of(member)]


def remembers(policy: Policy) -> bool:
    return any(isinstance(each, MemoryPolicy) for _, each in members_of(policy))
