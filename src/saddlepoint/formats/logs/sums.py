"""Adds up a log's steps as they stream by."""

import numpy as np
import polars as pl

from saddlepoint.formats.logs.columns import Columns
from saddlepoint.formats.logs.steps import Steps
from saddlepoint.formats.tables.naming import distinct
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import UNRECORDED, Counts

# An outcome's key holds its state, action and successor. The limits on a log's size keep each in its bits.
_STATE_BITS, _ACTION_BITS = 23, 17


class Sums:
    """Numbers the distinct outcomes, and keeps the count and the sums of each."""

    def __init__(self, columns: Columns) -> None:
        self._table, self._objectives = columns.table, columns.objectives
        self._keys, self._numbers = np.zeros(0, np.int64), np.zeros(0, np.int32)  # in order of key
        self._count, self._moments = np.zeros(0), np.zeros((len(self._objectives), 0, 2))
        self.extremes = np.repeat([[np.inf], [-np.inf]], len(self._objectives), axis=1)

    def add(self, steps: Steps) -> Indices:
        """Returns the number of each row's outcome."""
        keys, (position,) = distinct(pl.Series(_keys(steps.state, steps.action, steps.successor)))
        numbers = self._number(keys.to_numpy())
        outcome = numbers.take(position)
        self._count[numbers] += np.bincount(position)
        for column, (name, rewards) in enumerate(zip(self._objectives, steps.rewards, strict=True)):
            least, most = _add_moments(outcome, rewards, self._moments[column])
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

    def _number(self, keys: np.ndarray) -> Indices:
        order = np.argsort(keys)
        at = np.searchsorted(self._keys, keys[order])
        new = np.append(self._keys, -1)[at] != keys[order]
        known, total = len(self._keys), len(self._keys) + int(new.sum())
        within_limit("distinct transitions in a log", total, self._table.name)
        self._keys = np.insert(self._keys, at[new], keys[order][new])
        self._numbers = np.insert(self._numbers, at[new], np.arange(known, total))
        if total > len(self._count):
            self._count = np.pad(self._count, (0, total))
            self._moments = np.pad(self._moments, ((0, 0), (0, total), (0, 0)))
        numbers = np.empty(len(keys), np.int32)
        numbers[order] = self._numbers[at + np.cumsum(new) - new]
        return numbers

    def counts(self, states: Indices, actions: Indices) -> tuple[Counts, Indices]:
        """With states and actions renumbered as given. Also returns the new number of each outcome."""
        pair, successor = np.divmod(self._keys, 1 << _STATE_BITS)
        state, action = np.divmod(pair, 1 << _ACTION_BITS)
        successor = (successor + UNRECORDED).astype(np.int32)
        parts = states[state], actions[action], np.where(successor < 0, successor, states[successor.clip(0)])
        order = np.argsort(_keys(*parts))
        old = self._numbers[order]
        renumbered = np.empty(len(old), np.int32)
        renumbered[old] = np.arange(len(old))
        sums, squares = (self._moments[:, :, power].take(old, axis=1) for power in (0, 1))
        state, action, successor = (part[order] for part in parts)
        outcomes = Counts.of_steps(state, action, successor, sums, None)
        return outcomes.with_sums(self._count[old], sums, squares), renumbered


@kernel
def _keys(state: Indices, action: Indices, successor: Indices) -> np.ndarray:
    keys = np.empty(len(state), np.int64)
    for row in range(len(state)):
        pair = np.int64(state[row]) << _ACTION_BITS | action[row]
        keys[row] = pair << _STATE_BITS | (successor[row] - UNRECORDED)
    return keys


@kernel
def _add_moments(outcome: Indices, rewards: Floats, moments: Floats) -> tuple[float, float]:
    """Adds each reward and its square to its outcome's `moments`. Returns the least and the greatest."""
    least, most = np.inf, -np.inf
    for row in range(len(outcome)):
        reward = rewards[row]
        moments[outcome[row], 0] += reward
        moments[outcome[row], 1] += reward * reward
        least, most = min(least, reward), max(most, reward)
    return least, most
