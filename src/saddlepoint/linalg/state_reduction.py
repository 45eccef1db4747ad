"""Sparse LU factors of I - C in any order, without a subtraction (Grassmann, Taksar and Heyman).

The states come in blocks, of which none leads to a later one. Only the inside of a block is eliminated, so a
chain with few cycles costs little more than one sweep.
"""

from dataclasses import dataclass

import numpy as np

from saddlepoint.linalg.gauss_seidel import Matrix
from saddlepoint.linalg.overtime import charge
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, lean_kernel

# Updates that one call of the kernel may make, so that Ctrl-C is noticed within a second.
_CHUNK = 3e8
# In the time of one update, a sweep visits about so many entries.
_ENTRIES_AN_UPDATE = 3


@dataclass(frozen=True, eq=False)
class ReducedFactors:
    """I - C = (I - L) D (I - U), with the interface of SuperLU's factors."""

    order: Indices
    blocks: Indices  # where each begins in `order`, and where the last one ends
    table: tuple[np.ndarray, Indices, Floats, Floats]

    @classmethod
    def of(
        cls, matrix: Matrix, exits: Floats, order: Indices, blocks: Indices, most: float = np.inf
    ) -> "ReducedFactors | None":
        """None if that looks like more than `most` updates. `exits` (S,) is what each row of C lacks of 1."""
        size, done, work = len(order), 0, 0.0
        place = np.empty(size, np.int32)
        edges, pivots, lost = np.zeros(2 * size + 1, np.int64), np.empty(size), np.empty(size)
        columns, entries = np.empty(0, np.int32), np.empty(0)
        scratch = (
            np.full(size, -1, np.int32),
            np.empty(size),
            np.empty(size, np.int32),
            np.empty(size, np.int32),
        )
        while done < size:
            # Rows grow dearer as they fill in, so a dear beginning is given up early.
            if work > (allowed := most * min(1.0, max(1 / 8, 3 * done / size))):
                return None
            if (filled := edges[2 * done]) + size + len(matrix[2]) > len(columns):
                room, kept = 2 * len(columns) + len(matrix[2]) + 2 * size, (columns, entries)
                columns, entries = np.empty(room, np.int32), np.empty(room)
                columns[:filled], entries[:filled] = kept[0][:filled], kept[1][:filled]
            table = (edges, columns, entries, pivots)
            block = int(blocks.searchsorted(np.int32(done), side="right")) - 1
            allotted = min(_CHUNK, allowed - work)
            done, more = _eliminate(
                done, block, allotted, matrix, exits, order, blocks, place, lost, *scratch, *table
            )
            work += float(more)
            charge(_ENTRIES_AN_UPDATE * float(more))
        return cls(order, blocks, table)

    def solve(self, b: Floats, trans: str) -> Floats:
        x = np.array(b, np.float64)
        _substitute(self.order, self.blocks, *self.table, trans == "T", x)
        return x


@lean_kernel
def _eliminate(
    first: int,
    block: int,
    most: float,
    matrix: Matrix,
    exits: Floats,
    order: Indices,
    blocks: Indices,
    place: Indices,
    lost: Floats,
    row_of: Indices,
    dense: Floats,
    earlier: Indices,
    later: Indices,
    edges: np.ndarray,
    columns: Indices,
    entries: Floats,
    pivots: Floats,
) -> tuple[int, np.int64]:
    """Rows from `first`, in `block`, while room and `most` updates last. Returns the next, and the updates.

    Row i of L D is from `edges[2 i]`, and that of U from `edges[2 i + 1]`; their columns are states. A pivot
    is the sum of all that leaves its state for later ones or its block, so what returns is never needed.
    A row is summed in `dense`, at the places that `row_of` marks: `earlier` ones, falling, and `later` ones.
    """
    begins, ends, leads_to, chances = matrix
    size, work, filled = len(pivots), np.int64(0), edges[2 * first]
    for row in range(0 if first else size):
        place[at(order[row])] = row
    for row in range(first, size):
        block += row == blocks[at(block + 1)]
        state, low = at(order[at(row)]), blocks[at(block)]
        if filled + size + ends[state] - begins[state] > len(columns) or work > most:
            return row, work
        leaving, count, pending = exits[state], 0, 0
        if blocks[at(block + 1)] - low == 1:
            for link in range(at(begins[state]), at(ends[state])):
                columns[at(filled)], entries[at(filled)] = leads_to[link], chances[link]
                filled, leaving = filled + (chances[link] > 0), leaving + chances[link]
            edges[at(2 * row + 1)], edges[at(2 * row + 2)], pivots[at(row)] = filled, filled, leaving
            continue
        row_of[at(row)], dense[at(row)] = row, 0.0
        own, weight, begin, end = True, 1.0, np.int64(begins[state]), np.int64(ends[state])
        while True:
            work += 0 if own else 1 + end - begin
            for link in range(at(begin), at(end)):
                reached = leads_to[link] if own else columns[link]
                column, chance = place[at(reached)], chances[link] if own else weight * entries[link]
                if column < low:
                    columns[at(filled)], entries[at(filled)] = reached, chance
                    filled, leaving = filled + 1, leaving + chance
                elif row_of[at(column)] == row:
                    dense[at(column)] += chance
                else:
                    row_of[at(column)], dense[at(column)] = row, chance
                    if column > row:
                        later[at(count)], count = column, count + 1
                    else:
                        slot, pending = pending, pending + 1
                        while slot and earlier[at(slot - 1)] < column:
                            earlier[at(slot)], slot = earlier[at(slot - 1)], slot - 1
                        earlier[at(slot)] = column
            if not pending:
                break
            pending -= 1
            pivot = earlier[at(pending)]
            own, weight = False, dense[at(pivot)]
            columns[at(filled)], entries[at(filled)] = order[at(pivot)], weight
            filled, leaving = filled + 1, leaving + weight * lost[at(pivot)]
            begin, end = edges[at(2 * pivot + 1)], edges[at(2 * pivot + 2)]
        total = leaving
        for index in range(count):
            total += dense[at(later[index])]
        edges[at(2 * row + 1)] = filled
        for index in range(count):
            columns[at(filled)], entries[at(filled)] = (
                order[at(later[index])],
                dense[at(later[index])] / total,
            )
            filled += 1
        edges[at(2 * row + 2)], pivots[at(row)], lost[at(row)] = filled, total, leaving / total
    return size, work


@lean_kernel
def _substitute(
    order: Indices,
    blocks: Indices,
    edges: np.ndarray,
    columns: Indices,
    entries: Floats,
    pivots: Floats,
    transposed: bool,
    x: Floats,
) -> None:
    """Subnormal numbers are a hundred times slower, so what comes near them counts as 0."""
    if transposed:
        for block in range(len(blocks) - 2, -1, -1):
            low, high = blocks[at(block)], blocks[at(block + 1)]
            for row in range(low, high - 1):
                moved = x[at(order[at(row)])]
                if moved:
                    for entry in range(at(edges[at(2 * row + 1)]), at(edges[at(2 * row + 2)])):
                        x[at(columns[entry])] += entries[entry] * moved
            for row in range(high - 1, low - 1, -1):
                moved = x[at(order[at(row)])]
                if moved:
                    moved /= pivots[at(row)]
                    x[at(order[at(row)])] = moved = 0.0 if abs(moved) < 1e-290 else moved
                    for entry in range(at(edges[at(2 * row)]), at(edges[at(2 * row + 1)])):
                        x[at(columns[entry])] += entries[entry] * moved
        return
    for block in range(len(blocks) - 1):
        low, high = blocks[at(block)], blocks[at(block + 1)]
        for row in range(at(low), at(high)):
            total = x[at(order[row])]
            for entry in range(at(edges[row + row]), at(edges[row + row + at(1)])):
                total += entries[entry] * x[at(columns[entry])]
            total /= pivots[row]
            x[at(order[row])] = 0.0 if abs(total) < 1e-290 else total
        for back in range(high - 2, low - 1, -1):
            total = x[at(order[at(back)])]
            for entry in range(at(edges[at(2 * back + 1)]), at(edges[at(2 * back + 2)])):
                total += entries[entry] * x[at(columns[entry])]
            x[at(order[at(back)])] = total
