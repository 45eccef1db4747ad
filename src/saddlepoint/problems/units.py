"""Who is in a fleet, and the numbers that its units' states have when they stand in one row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Indices, offsets, owners
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import Labels, as_label


@dataclass(frozen=True)
class Layout:
    """The labels that some kinds of unit share."""

    states: Labels
    actions: Labels
    clocked: bool = False  # the states are (step, state)

    def find(self, state: Any, step: int | None) -> int | None:
        if self.clocked:
            for label in (state, str(as_label(state))):  # A table holds a state as its text.
                if (found := self.states.find((step, label))) is not None:
                    return found
        return self.states.find(state)


@dataclass(frozen=True, eq=False)
class Units:
    """K kinds of unit. Units are listed kind by kind, and so are the states of all kinds."""

    names: Labels  # (K,)
    counts: Indices  # (K,)
    layouts: tuple[Layout, ...]
    layout: Indices  # (K,) each kind's place in `layouts`

    def __post_init__(self) -> None:
        fits = self.counts.shape == self.layout.shape == (len(self.names),) and self.counts.min() > 0
        if not fits or not 0 <= self.layout.min() <= self.layout.max() < len(self.layouts):
            raise InputError("A fleet needs a count and a layout for each kind of unit.")

    def __len__(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def first_state(self) -> Indices:
        """(K + 1,) where each kind's states begin."""
        return offsets(np.array([len(each.states) for each in self.layouts])[self.layout])

    @property
    def n_states(self) -> int:
        return int(self.first_state[-1])

    @cached_property
    def kind_of_state(self) -> Indices:
        return owners(self.first_state)

    @cached_property
    def kind_of_unit(self) -> Indices:
        return owners(offsets(self.counts))

    def same_as(self, other: "Units") -> bool:
        return (
            np.array_equal(self.counts, other.counts)
            and len(self.layouts) == len(other.layouts)
            and np.array_equal(self.layout, other.layout)
            and all(
                list(map(str, ours)) == list(map(str, theirs))
                for one, two in zip(self.layouts, other.layouts, strict=True)
                for ours, theirs in ((one.states, two.states), (one.actions, two.actions))
            )
        )

    def numbers(self, states: Any, step: int | None) -> np.ndarray:
        """(units,) the number of each unit's state, from a user's list of labels."""
        listed = isinstance(states, Iterable) and not isinstance(states, str | Mapping)
        if not listed or len(given := list(states)) != len(self):
            raise InputError(f"A fleet's policy takes a list of {len(self):,} states, one for each unit.")
        kinds = self.kind_of_unit
        layouts = [self.layouts[each] for each in self.layout[kinds].tolist()]
        found = [layout.find(state, step) for layout, state in zip(layouts, given, strict=True)]
        if None in found:
            unit = found.index(None)
            missing = unknown("state", given[unit], layouts[unit].states)
            raise InputError(f"Unit {quoted(self.names[kinds[unit]])}: {missing}")
        return self.first_state[kinds] + np.array(found)

    def state_labels(self, states: np.ndarray) -> list[Any]:
        kinds = self.kind_of_state[states]
        return self._labels([each.states for each in self.layouts], kinds, states - self.first_state[kinds])

    def action_labels(self, states: np.ndarray, actions: np.ndarray) -> list[Any]:
        return self._labels([each.actions for each in self.layouts], self.kind_of_state[states], actions)

    def _labels(self, labels: Sequence[Labels], kinds: np.ndarray, own: np.ndarray) -> list[Any]:
        items = [each.items for each in labels]
        return [items[at][each] for at, each in zip(self.layout[kinds].tolist(), own.tolist(), strict=True)]

    def describe(self, state: int) -> str:
        label = self.state_labels(np.array([state]))[0]
        return f"unit {quoted(self.names[self.kind_of_state[state]])}, state {quoted(label)}"
