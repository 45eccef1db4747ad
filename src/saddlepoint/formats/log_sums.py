"""Adds up a log's steps as they stream by, and keeps a bounded sample of whole episodes."""

import numpy as np
import polars as pl

from saddlepoint.formats.log_columns import Columns
from saddlepoint.formats.log_steps import Steps
from saddlepoint.formats.naming import distinct
from saddlepoint.formats.tables import ROW
from saddlepoint.models.arrays import Floats, Indices, frozen
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.limits import LARGEST_REWARD, within_limit
from saddlepoint.models.log import UNRECORDED, Sample, Tally
from saddlepoint.runtime.compiling import kernel

# The sample has at most this many rows, and this many rewards.
SAMPLE_ROWS = 2_000_000
_SAMPLE_REWARDS = 32_000_000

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
        for column, name in enumerate(self._objectives):
            rewards = frozen(steps.frame[name].to_numpy())
            least, most = _add_moments(outcome, rewards, self._moments[column])
            if max(-least, most) > LARGEST_REWARD:
                row = steps.frame[ROW][int(np.argmax(np.abs(rewards)))]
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

    def tally(self, states: Indices, actions: Indices) -> tuple[Tally, Indices]:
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
        return Tally(state, action, successor, self._count[old], sums, squares), renumbered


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


class Reservoir:
    """Orders the episodes by a hash of their names, and keeps the last rows of that order.

    The order ignores what happened, so it is as good as the order in which the episodes were played.
    """

    def __init__(self, objectives: list[str]) -> None:
        self._objectives, self._size = objectives, min(SAMPLE_ROWS, _SAMPLE_REWARDS // len(objectives))
        self._frames: list[pl.DataFrame] = []
        self._ranks: list[np.ndarray] = []  # of each run of rows that belong together
        self._lengths: list[np.ndarray] = []
        self._least_rank = np.uint64(0)

    def add(self, steps: Steps, outcome: Indices) -> None:
        begins = np.flatnonzero(np.append(True, steps.unit[1:] != steps.unit[:-1]))
        rank, length = _scrambled(steps.unit[begins]), np.diff(begins, append=len(outcome))
        rewards = {str(column): steps.frame[name] for column, name in enumerate(self._objectives)}
        frame = pl.DataFrame({"outcome": outcome, "first": steps.first, "row": steps.frame[ROW], **rewards})
        kept = rank >= self._least_rank
        self._frames.append(frame if kept.all() else frame.filter(pl.Series(np.repeat(kept, length))))
        self._ranks.append(rank[kept])
        self._lengths.append(length[kept])
        if sum(map(len, self._frames)) >= 2 * self._size:
            self._thin()

    def _thin(self) -> None:
        """Drop the episodes that can no longer be among the last rows."""
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        order = np.argsort(rank, kind="stable")
        later = np.cumsum(length[order][::-1])[::-1] - length[order]
        kept = np.empty(len(order), dtype=np.bool_)
        kept[order] = later < self._size
        self._frames = [pl.concat(self._frames).filter(pl.Series(np.repeat(kept, length)))]
        self._ranks, self._lengths, self._least_rank = [rank[kept]], [length[kept]], rank[kept].min()

    def sample(self, renumbered: Indices) -> Sample:
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        order = np.argsort(rank, kind="stable")
        rows = _rows_of(order, np.cumsum(length), length, min(self._size, int(length.sum())))
        frame = pl.concat(self._frames, rechunk=True)[rows]
        rewards = frame.drop("outcome", "first", "row").to_numpy(order="c")
        columns = renumbered.take(frame["outcome"].to_numpy()), rewards, frame["first"], frame["row"]
        return Sample(*(frozen(np.asarray(column)) for column in columns))


@kernel
def _rows_of(order: np.ndarray, ends: np.ndarray, length: np.ndarray, size: int) -> np.ndarray:
    """The last `size` rows of the runs, when they are put in `order`."""
    rows = np.empty(size, np.uint32)
    for at in range(len(order) - 1, -1, -1):
        for back in range(min(size, length[order[at]])):
            size -= 1
            rows[size] = ends[order[at]] - 1 - back
    return rows


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The SplitMix64 mixing function (Steele, Lea and Flood, 2014), which is one to one."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
