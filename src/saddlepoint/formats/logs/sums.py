"""Adds up a log's steps as they stream by."""

from typing import Any

import numpy as np

from saddlepoint.formats.logs.columns import Columns
from saddlepoint.formats.logs.steps import Steps
from saddlepoint.formats.tables.naming import slot_of
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel
from saddlepoint.sources.counts import UNRECORDED, Counts

# An outcome's key holds its state, action and successor. The limits on a log's size keep each in its bits.
_STATE_BITS, _ACTION_BITS = 23, 17


class Sums:
    """Numbers the distinct outcomes, and keeps the count and the sums of each."""

    def __init__(self, columns: Columns) -> None:
        self._table, self._objectives = columns.table, columns.objectives
        self._size, self._keys, self._slots = 0, np.zeros(0, np.int64), np.zeros(0, np.int32)
        self._count, self._moments = np.zeros(0), np.zeros((len(self._objectives), 0, 2))
        self.extremes = np.repeat([[np.inf], [-np.inf]], len(self._objectives), axis=1)

    def add(self, steps: Steps) -> Indices:
        """Returns the number of each row's outcome."""
        outcome, done = np.empty(len(steps.state), np.int32), 0
        while done < len(outcome):
            if self._size == len(self._keys):
                self._grow()
            state, action, successor = (each[done:] for each in (steps.state, steps.action, steps.successor))
            rows, self._size = _count_outcomes(
                state, action, successor, outcome[done:], self._slots, self._keys, self._count, self._size
            )
            done += rows
            within_limit("distinct transitions in a log", self._size, self._table.name)
        for column, (name, rewards) in enumerate(zip(self._objectives, steps.rewards, strict=True)):
            least, most = _add_moments(outcome, rewards, self._moments[column].ravel())
            if max(-least, most) > LARGEST_REWARD:
                row = steps.row[np.argmax(np.abs(rewards))]
                raise InputError(
                    f"{self._table.place(row)}: the cell under {quoted(name)} is past the limit of "
                    f"{LARGEST_REWARD:g}. Use larger units."
                )
            self.extremes[:, column] = (
                min(self.extremes[0, column], least),
                max(self.extremes[1, column], most),
            )
        return outcome

    def _grow(self) -> None:
        more = max(self._size, 1 << 14)
        self._keys, self._count = np.pad(self._keys, (0, more)), np.pad(self._count, (0, more))
        self._moments = np.pad(self._moments, ((0, 0), (0, more), (0, 0)))
        self._slots = np.full(4 * len(self._keys), -1, np.int32)
        _enter(self._slots, self._keys, self._size)

    def counts(self, states: Indices, actions: Indices) -> tuple[Counts, Indices]:
        """With states and actions renumbered as given. Also returns the new number of each outcome."""
        pair, successor = np.divmod(self._keys[: self._size], 1 << _STATE_BITS)
        state, action = np.divmod(pair, 1 << _ACTION_BITS)
        state, action, successor = states[state], actions[action], (successor + UNRECORDED).astype(np.int32)
        successor = np.where(successor < 0, successor, states[successor.clip(0)])
        order = np.argsort(_key(state, action, successor))
        renumbered = np.empty(len(order), np.int32)
        renumbered[order] = np.arange(len(order))
        sums, squares = (self._moments[:, :, power].take(order, axis=1) for power in (0, 1))
        outcomes = Counts.of_steps(state[order], action[order], successor[order], sums, None)
        return outcomes.with_sums(self._count[order], sums, squares), renumbered


def _key(state: Any, action: Any, successor: Any) -> Any:
    return (np.int64(state) << _ACTION_BITS | action) << _STATE_BITS | (successor - UNRECORDED)


_compiled_key = inner_kernel(_key)


@inner_kernel
def _find(slots: Indices, keys: np.ndarray, key: int) -> Any:
    """The slot that holds the number of `key`, or the free one where it belongs, by open addressing."""
    slot = slot_of(at(key), len(slots))
    while slots[slot] >= 0 and keys[at(slots[slot])] != key:
        slot = (slot + at(1)) & at(len(slots) - 1)
    return slot


@lean_kernel
def _enter(slots: Indices, keys: np.ndarray, size: int) -> None:
    for number in range(size):
        slots[_find(slots, keys, keys[number])] = number


@lean_kernel
def _count_outcomes(
    state: Indices,
    action: Indices,
    successor: Indices,
    outcome: Indices,
    slots: Indices,
    keys: np.ndarray,
    count: Floats,
    size: int,
) -> tuple[int, int]:
    """Fills in `outcome` until `keys` is full. Returns how many rows that was, and the new `size`."""
    for row in range(len(state)):
        key = _compiled_key(state[row], action[row], successor[row])
        slot = _find(slots, keys, key)
        if slots[slot] < 0:
            if size == len(keys):
                return row, size
            slots[slot], keys[size] = size, key
            size += 1
        outcome[row] = slots[slot]
        count[at(slots[slot])] += 1
    return len(state), size


@lean_kernel
def _add_moments(outcome: Indices, rewards: Floats, moments: Floats) -> tuple[float, float]:
    """Adds each reward and its square to its outcome's `moments`. Returns the least and the greatest."""
    least, most = np.inf, -np.inf
    for row in range(len(outcome)):
        reward, own = rewards[row], at(outcome[row])
        moments[at(2) * own] += reward
        moments[at(2) * own + at(1)] += reward * reward
        if reward < least:
            least = reward
        if reward > most:
            most = reward
    return least, most
