"""The transitions as a product: a sparse matrix for what the noise does, and a table for the rest."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets, pair_keys
from saddlepoint.problems.factored.outcomes import Outcomes, marked
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.threads import over_ranges

_SIDE_BY_SIDE = 4  # products along a row of the table cost about this much less than scattered ones


@dataclass(frozen=True, eq=False)
class Factors:
    """A pair in row r and column e goes to `successor[remainder[i], e]` with `probability[i]`, for i in r.

    A remainder is what the noise leaves, and a column is what the pair settles without it. A row and a
    column make a post-decision state. Row r has those from `first_post[r]`, for the columns from `low[r]`.
    """

    first_entry: Indices  # (R + 1,)
    remainder: Indices
    probability: Floats
    successor: Indices  # (U, E) any state where no pair leads
    low: Indices  # (R,)
    first_post: Indices  # (R + 1,)
    row: Indices  # (L,)
    post: Indices  # (L,)

    @classmethod
    def of(cls, outcomes: Outcomes, n_states: int) -> "Factors | None":
        """None where the pairs share too little for this to be cheaper than a list of their outcomes."""
        moves, chances, span = outcomes.moves, outcomes.chances, len(outcomes.number)
        if outcomes.steady:
            row, move_row = moves.row, np.arange(moves.table.count, dtype=np.int32)
            chance_row = np.minimum(move_row, 1)
        else:
            keys, row = np.unique(pair_keys(moves.row, chances.row), return_inverse=True)
            row, move_row, chance_row = (
                each.astype(np.int32) for each in (row, keys >> 32, keys & 0xFFFFFFFF)
            )
        shifts, column = _ranked(frozen(outcomes.shift), span)
        remainders, place = _ranked(moves.table.entries, span)
        low, high = _columns(frozen(row), frozen(outcomes.shift), column, len(move_row))
        widths, lengths = np.maximum(high - low, 0), np.diff(moves.table.first)[move_row]
        table = len(remainders) * len(shifts)
        work = table + widths.sum() + lengths @ np.ceil(widths / _SIDE_BY_SIDE)
        if (
            2 * work > outcomes.counts().sum(dtype=np.int64)
            or work >= 2**31
            or len(moves.table.entries) >= 2**31
        ):
            return None
        rows = (
            moves.table.first,
            moves.table.entries,
            move_row,
            chances.table.first,
            chances.table.entries,
            chance_row,
        )
        merged = _merged(*rows, widths, place, len(remainders), int(lengths @ (widths > 0)))
        successor = np.minimum(outcomes.number.take(remainders[:, None] + shifts, mode="clip"), n_states - 1)
        first_post = offsets(widths)
        post = column[outcomes.shift]
        post += (first_post[:-1] - low)[row]
        fields: tuple = (*merged, successor, low, first_post, row, post)
        return cls(*map(frozen, fields))

    def after(self, values: Floats, out: Floats | None = None) -> Floats:
        """The mean of `values` (S,) a step on, by post-decision state."""
        out = np.empty(self.first_post[-1]) if out is None else out
        rows = (self.first_entry, self.remainder, self.probability, self.low, self.first_post)
        work = len(self.remainder) + len(out)
        over_ranges(_multiply, len(self.low), work, *rows, values.take(self.successor), out)
        return out

    def place(self, pairs: np.ndarray) -> tuple[Indices, Indices]:
        """The row and column of each of `pairs`."""
        row = self.row.take(pairs)
        return row, self.post.take(pairs) - self.first_post.take(row) + self.low.take(row)

    def listed(self, pairs: np.ndarray) -> tuple[Indices, Indices, Floats]:
        """The offsets, successors and probabilities of `pairs`, with each successor once."""
        row, column = self.place(pairs)
        first = offsets(self.first_entry[row + 1] - self.first_entry[row])
        return first, *_listed(
            self.first_entry, self.remainder, self.probability, self.successor, row, column, first
        )


def _ranked(codes: Indices, span: int) -> tuple[Indices, Indices]:
    """The distinct codes from 0, and by code, where each stands among them."""
    present = marked(codes, span + 2)  # The negative marks land past the end.
    return np.flatnonzero(present[:span]).astype(np.int32), np.cumsum(present[:span], dtype=np.int32) - 1


@kernel
def _columns(row: Indices, shift: Indices, column: Indices, rows: int) -> tuple[Indices, Indices]:
    low, high = np.full(rows, len(column), np.int32), np.zeros(rows, np.int32)
    for pair in range(len(row)):
        own, used = at(row[pair]), column[at(shift[pair])]
        low[own], high[own] = min(low[own], used), max(high[own], used + 1)
    return low, high


@kernel
def _merged(
    first_move: np.ndarray,
    moves: Indices,
    move_row: Indices,
    first_chance: np.ndarray,
    chances: Floats,
    chance_row: Indices,
    widths: Indices,
    place: Indices,
    remainders: int,
    most: int,
) -> tuple[Indices, Indices, Floats]:
    first, remainder, probability = (
        np.zeros(len(widths) + 1, np.int32),
        np.empty(most, np.int32),
        np.empty(most),
    )
    latest, count = np.full(remainders, -1, np.int32), 0
    for row in range(len(widths)):
        begin, chance = first_move[move_row[row]], first_chance[chance_row[row]]
        for value in range(first_move[move_row[row] + 1] - begin if widths[row] else 0):
            if moves[begin + value] >= 0:
                left = place[moves[begin + value]]
                if latest[left] < first[row]:
                    latest[left], remainder[count], probability[count] = count, left, 0.0
                    count += 1
                probability[latest[left]] += chances[chance + value]
        first[row + 1] = count
    return first, remainder[:count], probability[:count]


@kernel
def _multiply(
    first: int,
    last: int,
    first_entry: Indices,
    remainder: Indices,
    probability: Floats,
    low: Indices,
    first_post: Indices,
    table: Floats,
    out: Floats,
) -> None:
    flat, columns = table.ravel(), table.shape[1]
    for row in range(first, last):
        begin, width = at(first_post[row]), at(first_post[row + 1] - first_post[row])
        entry, end = first_entry[row], first_entry[row + 1]
        if width == 1:
            mean = 0.0
            for each in range(at(entry), at(end)):
                mean += probability[each] * flat[at(remainder[each] * columns + low[row])]
            out[begin] = mean
            continue
        for column in range(width):
            out[begin + column] = 0.0
        while entry + 4 <= end:  # Four at a time, since loading and storing the sums costs most.
            p, q, r, s = (
                probability[entry],
                probability[entry + 1],
                probability[entry + 2],
                probability[entry + 3],
            )
            a, b = at(remainder[entry] * columns + low[row]), at(remainder[entry + 1] * columns + low[row])
            c, d = (
                at(remainder[entry + 2] * columns + low[row]),
                at(remainder[entry + 3] * columns + low[row]),
            )
            for column in range(width):
                out[begin + column] += (p * flat[a + column] + q * flat[b + column]) + (
                    r * flat[c + column] + s * flat[d + column]
                )
            entry += 4
        for each in range(at(entry), at(end)):
            p, a = probability[each], at(remainder[each] * columns + low[row])
            for column in range(width):
                out[begin + column] += p * flat[a + column]


@kernel
def _listed(
    first_entry: Indices,
    remainder: Indices,
    chance: Floats,
    table: Indices,
    row: Indices,
    column: Indices,
    first: Indices,
) -> tuple[Indices, Floats]:
    successor, probability = np.empty(first[-1], np.int32), np.empty(first[-1])
    for pair in range(len(row)):
        source, begin = at(first_entry[row[pair]]), at(first[pair])
        for each in range(at(first[pair + 1] - first[pair])):
            successor[begin + each] = table[at(remainder[source + each]), at(column[pair])]
            probability[begin + each] = chance[source + each]
    return successor, probability
