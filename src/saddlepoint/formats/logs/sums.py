"""Adds up a log's steps as they stream by."""

import numpy as np

from saddlepoint.formats.logs.columns import Columns
from saddlepoint.formats.logs.steps import Steps
from saddlepoint.formats.tables.key_numbers import KeyNumbers
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.runtime.compiling import at, kernel, lean_kernel
from saddlepoint.sources.counts import UNRECORDED, Counts

# An outcome's key holds its state, action and successor. The limits on a log's size keep each in its bits.
_STATE_BITS, _ACTION_BITS = 23, 17


class Sums:
    """Numbers the distinct outcomes, and keeps the count and the sums of each."""

    def __init__(self, columns: Columns) -> None:
        self._table, self._objectives = columns.table, columns.objectives
        self._numbers = KeyNumbers()
        self._count, self._moments = np.zeros(0), np.zeros((len(self._objectives), 0, 2))
        self.extremes = np.repeat([[np.inf], [-np.inf]], len(self._objectives), axis=1)

    def add(self, steps: Steps) -> Indices:
        """Returns the number of each row's outcome."""
        keys, outcome = (
            _keys(steps.state, steps.action, steps.successor),
            np.empty(len(steps.state), np.int32),
        )
        self._numbers.number(keys, keys, outcome)
        within_limit("distinct transitions in a log", size := self._numbers.size, self._table.name)
        if size > len(self._count):
            self._count = np.pad(self._count, (0, size))
            self._moments = np.pad(self._moments, ((0, 0), (0, size), (0, 0)))
        _add_ones(outcome, self._count)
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

    def counts(self, states: Indices, actions: Indices) -> tuple[Counts, Indices]:
        """With states and actions renumbered as given. Also returns the new number of each outcome."""
        pair, successor = np.divmod(self._numbers.keys.view(np.int64), 1 << _STATE_BITS)
        state, action = np.divmod(pair, 1 << _ACTION_BITS)
        state, action, successor = states[state], actions[action], (successor + UNRECORDED).astype(np.int32)
        successor = np.where(successor < 0, successor, states[successor.clip(0)])
        order = np.argsort(_keys(state, action, successor))
        renumbered = np.empty(len(order), np.int32)
        renumbered[order] = np.arange(len(order))
        sums, squares = (self._moments[:, :, power].take(order, axis=1) for power in (0, 1))
        outcomes = Counts.of_steps(state[order], action[order], successor[order], sums, None)
        return outcomes.with_sums(self._count[order], sums, squares), renumbered


@kernel
def _keys(state: Indices, action: Indices, successor: Indices) -> np.ndarray:
    keys = np.empty(len(state), np.int64)
    for row in range(len(state)):
        pair = np.int64(state[row]) << _ACTION_BITS | action[row]
        keys[row] = pair << _STATE_BITS | (successor[row] - UNRECORDED)
    return keys


@lean_kernel
def _add_ones(outcome: Indices, count: Floats) -> None:
    for own in outcome:
        count[at(own)] += 1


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
