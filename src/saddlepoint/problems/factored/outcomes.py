"""The outcomes of all pairs, as references to rows that have an entry for each value of the noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets
from saddlepoint.problems.factored.detours import Detour, Listed
from saddlepoint.problems.factored.menus import Menus
from saddlepoint.problems.factored.row_table import RowTable
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.compiling import at, kernel

# In a row of moves: a value of the noise that has no chance, and one that leads off the grid.
IMPOSSIBLE, OUTSIDE = -1, -2


class Column(NamedTuple):
    table: RowTable
    row: np.ndarray  # each member's row of the table

    @property
    def varies(self) -> bool:
        """Whether any row has more than one entry."""
        return len(self.table.entries) >= self.table.count

    def of(self, members: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, Indices]:
        """For a kernel."""
        return self.table.first, self.table.entries, frozen(self.row[members].astype(np.int32, copy=False))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Under value w of the noise, a pair leads to state `number[moves[w] + shift]`.

    `moves` holds the parts of the next state that the noise acts on, as a position on the grid, and the shift
    the others. A row of `paid` has a single entry if the noise does not act on it.
    """

    number: Indices  # by position on the grid
    menus: Menus
    moves: Column  # by the menus' row, whose pairs all have the same chances too
    chances: Column  # by item
    paid: tuple[Column, ...]  # by objective and item
    stages: Indices | None = None  # if the states are (t, state): where those of each t begin, and the end
    detour: Detour | None = None

    @cached_property
    def counts(self) -> Indices:
        """(T,) how many outcomes each item has."""
        table = self.chances.table
        return np.diff(offsets(table.entries > 0)[table.first])[self.chances.row]

    def listed(self, pairs: np.ndarray | None) -> Listed:
        """The offsets, successors and probabilities of some pairs, or of all."""
        state, item = self.menus.located(pairs)
        counts, (row, shift) = self.counts[item], self.menus.placed(state, item)
        total = int(counts.sum(dtype=np.int64))
        within_limit("transitions", total, "This needs every outcome listed")
        moves = (*self.moves.of(row), shift, frozen(self.number))
        listed = offsets(counts), *_listed(*self.chances.of(item), *moves, total)
        return self.detour.added_to(listed, state, item) if self.detour else listed

    def rewards(self, items: np.ndarray) -> Floats:
        """(J, n) what each outcome of `items` pays."""
        rewards = np.empty((len(self.paid), self.counts[items].sum(dtype=np.int64)))
        for column, row in zip(self.paid, rewards, strict=True):
            _spread(*self.chances.of(items), *column.of(items), row)
        return rewards

    def expected(self) -> tuple[Floats, Floats]:
        """(J, T) the mean rewards, and (J,) the largest magnitudes paid, infinite if one is NaN."""
        chances, means = self.chances.of(slice(None)), np.empty((len(self.paid), len(self.chances.row)))
        rows = zip(self.paid, means, strict=True)
        return means, np.array([_means(*chances, *column.of(slice(None)), row) for column, row in rows])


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
