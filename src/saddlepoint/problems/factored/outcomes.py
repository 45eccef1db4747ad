"""The outcomes of all pairs, as references to rows that have an entry for each value of the noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.factored.row_table import RowTable
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.compiling import at, kernel

# In a row of moves: a value of the noise that has no chance, and one that leads off the grid.
IMPOSSIBLE, OUTSIDE = -1, -2


def marked(positions: np.ndarray, size: int) -> Mask:
    """(size,) True at `positions`. In batches, since NumPy copies an index into its widest type."""
    mask = np.zeros(size, np.bool_)
    for first in range(0, len(positions), 1 << 16):
        mask[positions[first : first + (1 << 16)].astype(np.intp)] = True
    return mask


class Column(NamedTuple):
    table: RowTable
    row: np.ndarray  # (L,) each pair's

    def of(self, pairs: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, Indices]:
        """For a kernel."""
        return self.table.first, self.table.entries, frozen(self.row[pairs].astype(np.int32, copy=False))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Under value w of the noise, a pair leads to state `number[moves[w] + shift]`.

    `moves` holds the parts of the next state that the noise acts on, as a position on the grid, and `shift`
    the others. A row of `paid` has a single entry if the noise does not act on it.
    """

    number: Indices  # by position on the grid
    shift: Indices  # (L,)
    moves: Column
    chances: Column
    paid: tuple[Column, ...]  # by objective

    @property
    def paid_varies(self) -> bool:
        return any(len(table.entries) >= table.count for table, _ in self.paid)

    def counts(self, pairs: np.ndarray | slice = slice(None)) -> Indices:
        """How many outcomes each of `pairs` has."""
        table = self.chances.table
        return np.diff(offsets(table.entries > 0)[table.first])[self.chances.row[pairs]]

    def listed(self, pairs: np.ndarray | slice) -> tuple[Indices, Indices, Floats]:
        """The offsets, successors and probabilities of `pairs`."""
        counts = self.counts(pairs)
        within_limit(
            "transitions", total := int(counts.sum(dtype=np.int64)), "This needs every outcome listed"
        )
        moves = (*self.moves.of(pairs), frozen(self.shift[pairs]), frozen(self.number))
        return offsets(counts), *_listed(*self.chances.of(pairs), *moves, total)

    def rewards(self, pairs: np.ndarray | slice, total: int) -> Floats:
        """(J, total) what each outcome of `pairs` pays."""
        rewards, chances = np.empty((len(self.paid), total)), self.chances.of(pairs)
        for column, row in zip(self.paid, rewards, strict=True):
            _spread(*chances, *column.of(pairs), row)
        return rewards

    def expected(self) -> tuple[list[Floats], Floats]:
        """Each objective's mean rewards, and (J,) the largest magnitudes paid, infinite if one is NaN.

        The means are by row of `paid` if the noise is `steady`, with 0 for a row not in use. Else by pair.
        """
        chances, means, largest = self.chances.of(slice(0 if self.steady else None)), [], []
        for column in self.paid:
            if self.steady:
                used = marked(column.row, column.table.count).astype(np.int32)
                rows = np.arange(len(used), dtype=np.int32)
                chances, column = (*chances[:2], frozen(used)), Column(column.table, rows)
            means.append(np.empty(len(column.row)))
            largest.append(_means(*chances, *column.of(slice(None)), means[-1]))
        return means, np.array(largest)

    @property
    def steady(self) -> bool:
        """Whether every pair has the same noise."""
        return self.chances.table.count == 2


@kernel
def _listed(
    first_chance: np.ndarray,
    chances: Floats,
    chance_row: Indices,
    first_move: np.ndarray,
    moves: Indices,
    move_row: Indices,
    shift: Indices,
    number: Indices,
    total: int,
) -> tuple[Indices, Floats]:
    successor, probability, done = np.empty(total, np.int32), np.empty(total), 0
    for pair in range(len(shift)):
        begin, move = first_chance[chance_row[pair]], first_move[move_row[pair]]
        for value in range(first_chance[chance_row[pair] + 1] - begin):
            chance = chances[at(begin + value)]
            if chance > 0:
                successor[at(done)] = number[at(moves[at(move + value)] + shift[pair])]
                probability[at(done)] = chance
                done += 1
    return successor, probability


@kernel
def _spread(
    first_chance: np.ndarray,
    chances: Floats,
    chance_row: Indices,
    first_paid: np.ndarray,
    paid: Floats,
    paid_row: Indices,
    rewards: Floats,
) -> None:
    done = 0
    for pair in range(len(paid_row)):
        begin, own = first_chance[chance_row[pair]], first_paid[paid_row[pair]]
        stride = first_paid[paid_row[pair] + 1] - own > 1
        for value in range(first_chance[chance_row[pair] + 1] - begin):
            if chances[at(begin + value)] > 0:
                rewards[at(done)] = paid[at(own + value * stride)]
                done += 1


@kernel
def _means(
    first_chance: np.ndarray,
    chances: Floats,
    chance_row: Indices,
    first_paid: np.ndarray,
    paid: Floats,
    paid_row: Indices,
    means: Floats,
) -> float:
    """A row's mean is kept for as long as it comes with the same chances."""
    under, kept, largest = np.zeros(len(first_paid), np.int32), np.zeros(len(first_paid)), 0.0
    for pair in range(len(means)):
        row, chance = at(paid_row[pair]), chance_row[pair]
        if under[row] != chance:
            begin, own = first_chance[chance], first_paid[row]
            width = first_paid[row + at(1)] - own
            mean, low, high = 0.0, np.inf, -np.inf
            for value in range(width):
                amount = paid[at(own + value)]
                weight = chances[at(begin + value)] if width > 1 else 1.0
                if weight > 0:
                    mean, low, high = mean + weight * amount, min(low, amount), max(high, amount)
            # A reward that does not vary stays exact.
            under[row], kept[row] = chance, low if low == high and mean == mean else mean
            if mean != mean:
                largest = np.inf
            elif low <= high:
                largest = max(largest, -low, high)
        means[pair] = kept[row]
    return largest
