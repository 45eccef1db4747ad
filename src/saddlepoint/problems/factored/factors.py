"""The transitions as a product: a sparse matrix for what the noise does, and a table for the rest."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets
from saddlepoint.problems.factored.detours import Detour, Listed
from saddlepoint.problems.factored.menus import Menus
from saddlepoint.problems.factored.outcomes import Outcomes
from saddlepoint.runtime.compiling import at, inner_kernel, kernel
from saddlepoint.runtime.threads import over_ranges

_SIDE_BY_SIDE = 4  # products along a row of the table cost about this much less than scattered ones


@dataclass(frozen=True, eq=False)
class Factors:
    """A pair in row r and column e goes to `successor[remainder[i], e]` with `probability[i]`, for i in r.

    A remainder is what the noise leaves, and a column is what the pair settles without it. A row and a
    column make a post-decision state. Row r has those from `first_post[r]`, for the columns from `low[r]`.
    """

    menus: Menus
    detour: Detour | None
    first_entry: Indices  # (R + 1,)
    remainder: Indices
    probability: Floats
    low: Indices  # (R,)
    first_post: Indices  # (R + 1,)
    successor: Indices  # (U, E) any state where no pair leads
    column: Indices  # by shift
    shared: bool  # whether states share so many rows that it pays to keep a value by post-decision state

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Factors | None":
        """None where the pairs share too little for this to be cheaper than a list of their outcomes."""
        menus, (moves, move_row), span = outcomes.menus, outcomes.moves, len(outcomes.number)
        chances = outcomes.chances.of(slice(None))
        least, most, runs, chance_row, used = _surveyed(*menus.arrays, chances[2], len(move_row), span)
        shifts = np.flatnonzero(used).astype(np.int32)
        column = np.cumsum(used[: shifts[-1] + 1], dtype=np.int32) - 1
        low, lengths = column.take(least, mode="clip"), np.diff(moves.first)[move_row]
        widths = np.where(runs > 0, column[most] + 1 - low, 0)
        remainders, place = _ranked(moves.entries, span)
        by_row = widths + lengths * np.ceil(widths / _SIDE_BY_SIDE)
        work = len(remainders) * len(shifts) + by_row.sum()
        if 2 * work > menus.total(outcomes.counts) or max(work, len(moves.entries)) >= 2**31:
            return None
        rows = (*outcomes.moves.of(slice(None)), *chances[:2], chance_row)
        merged = _merged(*rows, widths, place, len(remainders), int(lengths @ (widths > 0)))
        successor = outcomes.number.take(remainders[:, None] + shifts, mode="clip")
        fields: list = [frozen(each) for each in (*merged, low, offsets(widths), successor, column)]
        fields.append(bool((runs * by_row).sum() > 1.2 * work))
        return cls(menus, outcomes.detour, *fields)

    @property
    def rows(self) -> tuple[Indices, Indices, Floats, Indices, Indices]:
        """For a kernel."""
        return self.first_entry, self.remainder, self.probability, self.low, self.first_post

    def multiply(self, table: Floats, out: Floats, first: int = 0, last: int | None = None) -> Floats:
        """From values by remainder and column, `out` by post-decision state, in some rows or all."""
        entries, low, posts = self.first_entry[first:], self.low[first:last], self.first_post[first:]
        work = int(entries[len(low)]) - int(entries[0]) + int(posts[len(low)]) - int(posts[0])
        over_ranges(
            _multiply, len(low), work, entries, self.remainder, self.probability, low, posts, table, out
        )
        return out

    def after(self, values: Floats) -> Floats:
        """The mean of `values` (S,) a step on, by post-decision state and apart from any detour."""
        return self.multiply(values.take(self.successor), np.empty(self.first_post[-1]))

    def expected(self, values: Floats) -> Floats:
        """(L,) the mean of `values` a step on."""
        means = _by_pair(*self.menus.arrays, self.column, self.first_post[:-1] - self.low, self.after(values))
        if self.detour:
            state, item = self.menus.located(None)
            means *= self.detour.pace[item]
            means += self.detour.rest[item] * values[self.detour.target(state)]
        return means

    def place(self, state: np.ndarray, item: Indices) -> tuple[Indices, Indices]:
        """The rows and columns of pairs."""
        row, shift = self.menus.placed(state, item)
        return row, self.column[shift]

    def listed(self, pairs: np.ndarray, state: np.ndarray | None = None) -> Listed:
        """The outcomes of `pairs`, with each remainder once. To know their states saves a search."""
        state, item = self.menus.located(pairs, state)
        row, column = self.place(state, item)
        first = offsets(self.first_entry[row + 1] - self.first_entry[row])
        listed = first, *_listed(*self.rows[:3], self.successor, row, column, first)
        return self.detour.added_to(listed, state, item) if self.detour else listed


def _ranked(codes: Indices, span: int) -> tuple[Indices, Indices]:
    """The distinct codes from 0, and by code, where each stands among them."""
    present = np.zeros(span + 2, np.bool_)  # The negative marks land past the end.
    present[codes] = True
    distinct = np.flatnonzero(present[:span]).astype(np.int32)
    place = np.zeros(span, np.int32)
    place[distinct] = np.arange(len(distinct))
    return distinct, place


@kernel
def _surveyed(
    first_pair: Indices,
    first_item: Indices,
    base_row: Indices,
    base_shift: Indices,
    rows: Indices,
    shifts: Indices,
    chances: Indices,
    count: int,
    span: int,
) -> tuple[Indices, Indices, Indices, Indices, np.ndarray]:
    """Each row's least and greatest shift, its runs of pairs and its chances; and the shifts in use."""
    least, most, runs = np.full(count, span, np.int32), np.zeros(count, np.int32), np.zeros(count, np.int32)
    chance_row, used, held = np.zeros(count, np.int32), np.zeros(span, np.bool_), -1
    for state in range(len(first_item)):
        begin = first_item[state]
        for item in range(at(begin), at(begin + first_pair[state + 1] - first_pair[state])):
            row, shift = base_row[state] + rows[item], base_shift[state] + shifts[item]
            least[row], most[row] = min(least[row], shift), max(most[row], shift)
            runs[row] += row != held
            chance_row[row], used[shift], held = chances[item], True, row
    return least, most, runs, chance_row, used


@kernel
def _by_pair(
    first_pair: Indices,
    first_item: Indices,
    base_row: Indices,
    base_shift: Indices,
    rows: Indices,
    shifts: Indices,
    column: Indices,
    origin: Indices,
    after: Floats,
) -> Floats:
    out = np.empty(first_pair[-1])
    for state in range(len(first_item)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            item = at(first_item[state] + pair - first_pair[state])
            post = origin[at(base_row[state] + rows[item])] + column[at(base_shift[state] + shifts[item])]
            out[at(pair)] = after[at(post)]
    return out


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
        row_means(
            first_entry, remainder, probability, low, first_post, row, flat, columns, out, first_post[row]
        )


@inner_kernel
def row_means(
    first_entry: Indices,
    remainder: Indices,
    probability: Floats,
    low: Indices,
    first_post: Indices,
    row: int,
    flat: Floats,
    columns: int,
    out: Floats,
    offset: int,
) -> None:
    """Writes the mean of a `flat` table (U, E) in each post-decision state of a row, from `offset` on."""
    begin, width, least = at(offset), at(first_post[row + 1] - first_post[row]), low[row]
    entry, end = at(first_entry[row]), at(first_entry[row + 1])
    if width == 1:
        mean = 0.0
        for each in range(entry, end):
            mean += probability[each] * flat[at(remainder[each] * columns + least)]
        out[begin] = mean
        return
    for column in range(width):
        out[begin + column] = 0.0
    while entry + at(4) <= end:  # Four at a time, since loading and storing the sums costs most.
        i, j, k = entry + at(1), entry + at(2), entry + at(3)
        p, q, r, s = probability[entry], probability[i], probability[j], probability[k]
        a, b = at(remainder[entry] * columns + least), at(remainder[i] * columns + least)
        c, d = at(remainder[j] * columns + least), at(remainder[k] * columns + least)
        for column in range(width):
            near, far = (
                p * flat[a + column] + q * flat[b + column],
                r * flat[c + column] + s * flat[d + column],
            )
            out[begin + column] += near + far
        entry += at(4)
    for each in range(entry, end):
        p, a = probability[each], at(remainder[each] * columns + least)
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
