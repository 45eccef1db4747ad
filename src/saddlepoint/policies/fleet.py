"""A policy for a fleet, in which every unit draws its own lots."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.policy import Policy, Randomness, TablePolicy, step_within
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.units import Units

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Choices:
    """A table with a byte or two for each node `step * S + state`, apart from the few that randomise."""

    usual: np.ndarray  # (steps, S) actions; one row stands for every step
    node: np.ndarray  # (entries,) in order: where the actions below replace the usual one
    action: Indices
    probability: Floats

    def __post_init__(self) -> None:
        node, fits = self.node, self.node.shape == self.action.shape == self.probability.shape
        fits = fits and self.usual.ndim == 2 and node.ndim == 1 and bool(np.all(np.diff(node) >= 0))
        if fits and len(node):
            sums = np.add.reduceat(self.probability, np.flatnonzero(np.diff(node, prepend=-1)))
            fits = node[0] >= 0 and node[-1] < self.usual.size and self.probability.min() >= 0
            fits = fits and np.abs(sums - 1).max() <= SUM_TOLERANCE
        if not fits:
            raise InputError("A fleet's table needs probabilities that sum to 1 for each state and step.")

    @classmethod
    def of(cls, table: TablePolicy) -> "Choices":
        row = owners(table.first_entry)
        drawn, usual = (np.diff(table.first_entry) > 1)[row], table.action[table.first_entry[:-1]]
        usual = usual.reshape(-1, len(table.states))
        return cls(usual, row[drawn].astype(np.int64), table.action[drawn], table.probability[drawn])

    def entries(self, step: int | None = None) -> tuple[np.ndarray, Indices, Floats]:
        """States, actions and probabilities at a step, in order. Without a step, nodes stand for states."""
        usual, first = self.usual.ravel(), 0
        if step is not None:
            usual, first = self.usual[step % len(self.usual)], step % len(self.usual) * self.usual.shape[1]
        own = slice(*np.searchsorted(self.node, [first, first + len(usual)]))
        lengths = np.bincount(self.node[own] - first, minlength=len(usual))
        state = np.repeat(np.arange(len(usual)), lengths.clip(1))
        action, probability, drawn = usual[state].astype(np.int32), np.ones(len(state)), (lengths > 0)[state]
        action[drawn], probability[drawn] = self.action[own], self.probability[own]
        return state, action, probability

    def table(self, states: Labels, actions: Labels, terminal: Mask, horizon: int | None) -> TablePolicy:
        node, action, probability = self.entries()
        return TablePolicy(
            states, actions, offsets(np.bincount(node)), action, probability, terminal, horizon
        )

    def draw(self, step: int, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        step %= len(self.usual)
        actions, nodes = (
            self.usual[step, states].astype(np.int32),
            step * self.usual.shape[1] + states.astype(np.int64),
        )
        first, last = (np.searchsorted(self.node, nodes, side) for side in ("left", "right"))
        drawn, edges = np.flatnonzero(last > first), np.append(0, np.cumsum(self.probability))
        entry = np.searchsorted(edges, edges[first[drawn]] + rng.random(len(drawn)), "right") - 1
        actions[drawn] = self.action[entry.clip(first[drawn], last[drawn] - 1)]
        return actions


@dataclass(frozen=True, eq=False, repr=False)
class FleetPolicy(Policy):
    """Maps the list of the units' states to the list of their actions."""

    units: Units
    members: tuple[Choices, ...]  # if there are several, each unit draws one for the whole episode
    shares: Floats
    horizon: int | None = None

    def __post_init__(self) -> None:
        units, shares = self.units, self.shares
        offered = np.array([len(each.actions) for each in units.layouts])[units.layout][units.kind_of_state]
        fits = shares.shape == (len(self.members),) and abs(shares.sum() - 1) <= SUM_TOLERANCE
        if (
            not fits
            or shares.min() < 0
            or not all(
                each.usual.shape == (self.horizon or 1, units.n_states)
                and min(each.usual.min(), each.action.min(initial=0)) >= 0
                and (each.usual.max(axis=0) < offered).all()
                and (each.action < offered[each.node % units.n_states]).all()
                for each in self.members
            )
        ):
            raise InputError("A fleet's policy needs an action for each unit, state and step.")

    def step_of(self, step: int | None) -> int:
        return 0 if self.horizon is None else step_within(self.horizon, step)

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> list[Any]:
        if len(self.members) > 1:
            raise InputError(
                "Each unit draws one of several tables for a whole run: use policy.episode(rng)."
            )
        return self._act(state, np.zeros(len(self.units), int), np.random.default_rng(rng), step)

    def episode(self, rng: Randomness = None) -> Callable[..., Any]:
        generator, steps = np.random.default_rng(rng), count()
        followed = generator.choice(len(self.members), len(self.units), p=self.shares / self.shares.sum())
        return lambda state, paid=None: self._act(state, followed, generator, next(steps))

    def _act(
        self, labels: Any, followed: np.ndarray, rng: np.random.Generator, step: int | None
    ) -> list[Any]:
        now = self.step_of(step)
        states, actions = self.units.numbers(labels, step), np.zeros(len(followed), int)
        for number, member in enumerate(self.members):
            actions[followed == number] = member.draw(now, states[followed == number], rng)
        return self.units.action_labels(states, actions)

    def work_list(self, states: Any, rng: Randomness = None, *, step: int | None = None) -> "pl.DataFrame":
        """A row for each unit, with its `unit`, `state` and `action`."""
        frame = work_frame(self.units, self.units.numbers(states, step), self(states, rng, step=step))
        return frame.with_columns(position=np.arange(len(frame)))

    @property
    def probabilities(self) -> Floats:
        raise InputError("A fleet has a table for each kind of unit: see policy.to_frame().")

    def to_frame(self) -> "pl.DataFrame":
        """Columns `unit`, `step` under a horizon, `state`, `action` and `probability`."""
        import polars as pl

        frames = []
        for number, member in enumerate(self.members):
            node, action, probability = member.entries()
            step, state = np.divmod(node, self.units.n_states)
            frame = work_frame(self.units, state, self.units.action_labels(state, action))
            frame = frame.with_columns(probability=probability)
            if self.horizon:
                frame = frame.insert_column(1, pl.Series("step", step))
            if len(self.members) > 1:
                frame = frame.with_columns(member=number, share=self.shares[number])
            frames.append(frame[np.argsort(self.units.kind_of_state[state], kind="stable")])
        return pl.concat(frames)

    def __repr__(self) -> str:
        return f"Policy({len(self.units):,} units, each of which acts on its own state)"


def work_frame(units: Units, states: np.ndarray, actions: list[Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(
        {
            "unit": units.names.column().gather(units.kind_of_state[states]),
            "state": Labels(units.state_labels(states), "state").column(),
            "action": Labels(actions, "action").column(),
        }
    )
