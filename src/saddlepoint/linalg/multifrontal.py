"""Multifrontal elimination: LU factors of a chain, in the dense blocks of a `Dissection`."""

from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.linalg.dissection import Dissection
from saddlepoint.linalg.gauss_seidel import REORDER
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, inner_kernel, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Smaller chances count as none, which saves their work and keeps clear of slow subnormal numbers.
_NEGLIGIBLE = 1e-100


class FrontFactors:
    """I - C = (I - L) D (I - U), with the interface of SuperLU's factors. An M-matrix needs no pivoting.

    `exits` (S,) is what each row of C lacks of 1. A pivot is the sum of all that leaves its state.
    """

    def __init__(self, dissection: Dissection, links: "csr_array", exits: Floats) -> None:
        self._dissection, size, (pivots, members) = dissection, len(dissection.order), dissection.shapes
        self._fronts = (dissection.first_pivot, dissection.first_member, dissection.members)
        self._widest, self.nnz = int(members.max()), 2 * dissection.fill
        # For each pivot in turn, its column of L and its row of U over the members that follow it.
        self._lower, self._upper = np.empty((2, dissection.fill))
        self._inverses = np.empty(size)
        entering = links.tocsc()
        _eliminate(
            *(links.indptr, links.indices, links.data, entering.indptr, entering.indices, entering.data),
            *(dissection.order, dissection.place, dissection.children, *self._fronts),
            *(self._lower, self._upper, self._inverses, exits[dissection.order]),
            np.zeros(self._widest * (self._widest + 1)),  # An odd row has an idle one below it.
            np.empty(((members - pivots) ** 2).sum()),
            np.empty((3, size + len(pivots)), np.int32),
        )

    def solve(self, b: Floats, trans: str) -> Floats:
        x, factors = b.take(self._dissection.order), (self._lower, self._upper)
        first, second = factors[::-1] if trans == "T" else factors
        _substitute(*self._fronts, first, self._inverses, second, np.empty(self._widest), x)
        return x.take(self._dissection.place)


@kernel
def _eliminate(
    edges: Indices,
    columns: Indices,
    entries: Floats,
    column_edges: Indices,
    rows: Indices,
    column_entries: Floats,
    order: Indices,
    place: Indices,
    children: Indices,
    first_pivot: Indices,
    first_member: Indices,
    members: Indices,
    lower: Floats,
    upper: Floats,
    inverses: Floats,
    exits: Floats,
    block: Floats,
    stack: Floats,
    work: Indices,
) -> None:
    """Each front sums its pivots' rows and columns of C and what its children left on the `stack`."""
    slot, waiting, slots = work[0], work[1], work[2]
    stored = top = depth = 0
    for front in range(len(children)):
        first, last, begin = first_pivot[front], first_pivot[front + 1], first_member[front]
        size, pivots = first_member[front + 1] - begin, last - first
        for index in range(size):
            slot[members[begin + index]] = index
        for index in range(size * size):
            block[index] = 0.0
        for pivot in range(pivots):
            state = order[first + pivot]
            for entry in range(edges[state], edges[state + 1]):
                other = place[columns[entry]]
                if entries[entry] and other >= first:
                    block[pivot * size + slot[other]] += entries[entry]
            for entry in range(column_edges[state], column_edges[state + 1]):
                other = place[rows[entry]]
                if column_entries[entry] and other >= last:
                    block[slot[other] * size + pivot] += column_entries[entry]
        for _ in range(children[front]):
            depth -= 1
            child = waiting[depth]
            border = first_member[child] + first_pivot[child + 1] - first_pivot[child]
            width = first_member[child + 1] - border
            top -= width * width
            for index in range(width):
                slots[index] = slot[members[border + index]]
            for row in range(width):
                into, out = np.uintp(slots[row] * size), np.uintp(top + row * width)
                for index in range(np.uintp(width)):
                    block[into + np.uintp(slots[index])] += stack[out + index]
        _eliminate_block(block, size, pivots, inverses[first:], members[begin:], exits)
        for pivot in range(pivots):
            inverse = inverses[first + pivot]
            for index in range(pivot + 1, size):
                lower[np.uintp(stored)] = block[np.uintp(index * size + pivot)]
                upper[np.uintp(stored)] = block[np.uintp(pivot * size + index)] * inverse
                stored += 1
        for row in range(pivots, size):
            for index in range(np.uintp(size - pivots)):
                stack[np.uintp(top) + index] = block[np.uintp(row * size + pivots) + index]
            top += size - pivots
        waiting[depth] = front
        depth += 1


@kernel(fastmath=REORDER)
def _eliminate_block(
    block: Floats, size: int, pivots: int, inverses: Floats, members: Indices, exits: Floats
) -> None:
    """Four pivots and two rows at a time, so that each entry is read and written less often."""
    for row in range(0, size, 2):
        both = row + 1 < size
        shared, other = min(row, pivots), row + both
        lost, also_lost = exits[members[row]], exits[members[other]]
        for first in range(0, shared, 4):
            last = min(first + 4, shared)
            a, b, c, d, more = _multipliers(block, size, row, first, last, inverses, members, exits)
            e = f = g = h = 0.0
            if both:
                e, f, g, h, also = _multipliers(block, size, other, first, last, inverses, members, exits)
                also_lost += also
            lost += more
            if a + b + c + d + e + f + g + h:
                one, two, three = (
                    at(first * size),
                    at(min(first + 1, last - 1) * size),
                    at(min(first + 2, last - 1) * size),
                )
                four, here, below = at((last - 1) * size), at(row * size), at((row + 1) * size)
                for column in range(at(last), at(size)):
                    w, x = block[one + column], block[two + column]
                    y, z = block[three + column], block[four + column]
                    block[here + column] += a * w + b * x + c * y + d * z
                    block[below + column] += e * w + f * x + g * y + h * z
        _finish(block, size, row, pivots, lost, inverses, members, exits)
        if both:
            if row < pivots:
                a, _, _, _, also = _multipliers(block, size, other, row, other, inverses, members, exits)
                also_lost += also
                for column in range(at(other), at(size)):
                    block[at(other * size) + column] += a * block[at(row * size) + column]
            _finish(block, size, other, pivots, also_lost, inverses, members, exits)


@inner_kernel
def _multipliers(
    block: Floats,
    size: int,
    row: int,
    first: int,
    last: int,
    inverses: Floats,
    members: Indices,
    exits: Floats,
) -> tuple[float, float, float, float, float]:
    """Write and return a row's entries of L for up to four pivots, and what it loses through them."""
    here, lost = row * size, 0.0
    for pivot in range(first, last):
        factor = block[at(here + pivot)] * inverses[at(pivot)]
        block[at(here + pivot)] = factor = factor if factor > _NEGLIGIBLE else 0.0
        lost += factor * exits[at(members[0] + pivot)]
        for step in range(1, 4):
            if pivot + step < last:
                block[at(here + pivot + step)] += factor * block[at(pivot * size + pivot + step)]
    a, b = block[at(here + first)], block[at(here + first + 1)] if first + 1 < last else 0.0
    c = block[at(here + first + 2)] if first + 2 < last else 0.0
    return a, b, c, block[at(here + first + 3)] if first + 3 < last else 0.0, lost


@kernel(fastmath=REORDER, forceinline=True, _nrt=False)
def _finish(
    block: Floats,
    size: int,
    row: int,
    pivots: int,
    lost: float,
    inverses: Floats,
    members: Indices,
    exits: Floats,
) -> None:
    exits[members[row]] = lost
    if row < pivots:
        for column in range(at(row + 1), at(size)):
            lost += block[at(row * size) + column]
        inverses[row] = 1 / lost


@kernel(fastmath=REORDER)
def _substitute(
    first_pivot: Indices,
    first_member: Indices,
    members: Indices,
    lower: Floats,
    inverses: Floats,
    upper: Floats,
    local: Floats,
    x: Floats,
) -> None:
    fronts, stored = len(first_pivot) - 1, 0
    for step in range(2 * fronts):
        front = step if step < fronts else 2 * fronts - 1 - step
        first, begin = first_pivot[front], np.uintp(first_member[front])
        size, pivots = first_member[front + 1] - first_member[front], first_pivot[front + 1] - first
        for index in range(np.uintp(size)):
            local[index] = x[np.uint32(members[begin + index])]
        for turn in range(pivots):
            pivot = turn if step < fronts else pivots - 1 - turn
            length, after, total = size - pivot - 1, np.uintp(pivot + 1), local[pivot]
            if step < fronts:
                if abs(total) > 1e-200:
                    for index in range(np.uintp(length)):
                        local[after + index] += total * lower[np.uintp(stored) + index]
                stored += length
            else:
                stored, total = stored - length, total * inverses[first + pivot]
                for index in range(np.uintp(length)):
                    total += upper[np.uintp(stored) + index] * local[after + index]
                local[pivot] = total if abs(total) > 1e-200 else 0.0
        for index in range(np.uintp(size)):
            x[np.uint32(members[begin + index])] = local[index]
