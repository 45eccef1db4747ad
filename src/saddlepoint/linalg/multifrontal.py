"""Multifrontal elimination: LU factors of a chain, in the dense blocks of a `Dissection`."""

from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.linalg.dissection import Dissection
from saddlepoint.linalg.gauss_seidel import REORDER
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.runtime.compiling import at, inner_kernel, kernel
from saddlepoint.runtime.threads import over_ranges

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Smaller chances count as none, which saves their work and keeps clear of slow subnormal numbers.
_NEGLIGIBLE = 1e-100


class FrontFactors:
    """I - C = (I - L) D (I - U), with the interface of SuperLU's factors. An M-matrix needs no pivoting.

    `exits` (S,) is what each row of C lacks of 1. A pivot is the sum of all that leaves its state.
    What each task leaves for its parent is kept, so that `renew` repeats only those that a change reaches.
    """

    def __init__(self, dissection: Dissection, links: "csr_array", exits: Floats) -> None:
        self._dissection, self._tasks, size = dissection, dissection.tasks, len(dissection.order)
        self._fronts = (dissection.first_pivot, dissection.first_member, dissection.members)
        self._widest = int(dissection.shapes[1].max())
        # For each pivot in turn, its column of L and its row of U over the members that follow it.
        self._lower, self._upper = np.empty((2, dissection.fill))
        self._inverses, self._kept = np.empty(size), np.empty(self._tasks.first_kept[-1])
        self.renew(links, exits, np.ones(size, np.bool_))

    def _due(self, changed: Mask) -> np.ndarray:
        """The tasks that depend on the `changed` rows."""
        own, tasks = self._dissection, self._tasks
        marks = changed.take(own.order)
        return np.flatnonzero(_reached(own.first_member, own.members, tasks.edges, tasks.parent, marks))

    def cost(self, changed: Mask) -> float:
        """Of `renew`, in entries that a sweep visits."""
        return float(self._tasks.cost[self._due(changed)].sum())

    def renew(self, links: "csr_array", exits: Floats, changed: Mask) -> None:
        """Become the factors of a chain that differs only in the rows marked in `changed` (S,)."""
        own, tasks, entering, due = self._dissection, self._tasks, links.tocsc(), self._due(changed)
        arguments = (
            *(links.indptr, links.indices, links.data, entering.indptr, entering.indices, entering.data),
            *(exits, own.order, own.place, own.children, *self._fronts),
            *(tasks.edges, tasks.below, tasks.first_stored, tasks.first_kept, tasks.stacked, self._widest),
            *(self._lower, self._upper, self._inverses, self._kept),
        )
        for height in range(tasks.height[-1] + 1):
            level = due[tasks.height[due] == height]
            over_ranges(_eliminate, len(level), int(tasks.cost[level].sum()), level, *arguments)

    def solve(self, b: Floats, trans: str) -> Floats:
        x, factors = b.take(self._dissection.order), (self._lower, self._upper)
        first, second = factors[::-1] if trans == "T" else factors
        _substitute(*self._fronts, first, self._inverses, second, np.empty(self._widest), x)
        return x.take(self._dissection.place)


@kernel
def _reached(first_member: Indices, members: Indices, edges: Indices, parent: Indices, marks: Mask) -> Mask:
    """The tasks with a member in a marked place, and all above them."""
    due = np.zeros(len(parent), np.bool_)
    for task in range(len(parent)):
        index, end = at(first_member[edges[task]]), at(first_member[edges[task + 1]])
        while not due[task] and index < end:
            due[task], index = marks[at(members[index])], index + at(1)
        due[parent[task]] |= due[task]
    return due


@kernel
def _eliminate(
    first_task: int,
    last_task: int,
    tasks: np.ndarray,
    edges: Indices,
    columns: Indices,
    entries: Floats,
    column_edges: Indices,
    rows: Indices,
    column_entries: Floats,
    exits: Floats,
    order: Indices,
    place: Indices,
    children: Indices,
    first_pivot: Indices,
    first_member: Indices,
    members: Indices,
    first_front: Indices,
    below: Indices,
    first_stored: np.ndarray,
    first_kept: np.ndarray,
    stacked: int,
    widest: int,
    lower: Floats,
    upper: Floats,
    inverses: Floats,
    kept: Floats,
) -> None:
    """Each front sums its pivots' rows and columns of C and what its children left. A last column has exits.

    Within a task they leave that on a stack, and its last front leaves it in `kept`.
    """
    slot, slots, waiting = (
        np.empty(len(order), np.int32),
        np.empty(widest + 1, np.int32),
        np.empty_like(children),
    )
    block, stack = np.empty((widest + 1) * (widest + 1)), np.empty(stacked)
    for task in tasks[first_task:last_task]:
        stored, top, depth = first_stored[task], 0, 0
        for front in range(first_front[task], first_front[task + 1]):
            first, last, begin = first_pivot[front], first_pivot[front + 1], first_member[front]
            size, pivots = first_member[front + 1] - begin, last - first
            wide = size + 1
            for index in range(size):
                slot[at(members[at(begin + index)])] = index
            for index in range(at(wide * wide)):  # An odd row has an idle one below it.
                block[index] = 0.0
            for pivot in range(pivots):
                state = order[at(first + pivot)]
                block[at(pivot * wide + size)] = exits[at(state)]
                for entry in range(at(edges[at(state)]), at(edges[at(state + 1)])):
                    other = place[at(columns[entry])]
                    if entries[entry] and other >= first:
                        block[at(pivot * wide + slot[at(other)])] += entries[entry]
                for entry in range(at(column_edges[at(state)]), at(column_edges[at(state + 1)])):
                    other = place[at(rows[entry])]
                    if column_entries[entry] and other >= last:
                        block[at(slot[at(other)] * wide + pivot)] += column_entries[entry]
            for turn in range(children[front]):
                child = waiting[depth - 1] if depth else first_front[below[task, turn] + 1] - 1
                border = first_member[child] + first_pivot[child + 1] - first_pivot[child]
                width = first_member[child + 1] - border
                for index in range(width):
                    slots[index] = slot[at(members[at(border + index)])]
                slots[width] = size
                if depth:
                    depth, top = depth - 1, top - width * (width + 1)
                    _add(block, wide, slots, width, stack, top)
                else:
                    _add(block, wide, slots, width, kept, first_kept[below[task, turn]])
            _eliminate_block(block, size, pivots, inverses, first)
            for pivot in range(pivots):
                inverse = inverses[at(first + pivot)]
                for index in range(pivot + 1, size):
                    lower[at(stored)] = block[at(index * wide + pivot)]
                    upper[at(stored)] = block[at(pivot * wide + index)] * inverse
                    stored += 1
            if front + 1 < first_front[task + 1]:
                top = _leave(block, size, pivots, stack, top)
                waiting[depth], depth = front, depth + 1
            else:
                _leave(block, size, pivots, kept, first_kept[task])


@inner_kernel
def _add(block: Floats, wide: int, slots: Indices, width: int, left: Floats, begin: int) -> None:
    for row in range(width):
        into, out = at(slots[row] * wide), at(begin + row * (width + 1))
        for index in range(at(width + 1)):
            block[into + at(slots[index])] += left[out + index]


@inner_kernel
def _leave(block: Floats, size: int, pivots: int, left: Floats, top: int) -> int:
    for row in range(pivots, size):
        for index in range(at(size + 1 - pivots)):
            left[at(top) + index] = block[at(row * (size + 1) + pivots) + index]
        top += size + 1 - pivots
    return top


@kernel(fastmath=REORDER, _nrt=False, no_cpython_wrapper=True)
def _eliminate_block(block: Floats, size: int, pivots: int, inverses: Floats, offset: int) -> None:
    """Four pivots and two rows at a time, so that each entry is read and written less often."""
    wide = size + 1
    for row in range(0, size, 2):
        both, shared, here, below = row + 1 < size, min(row, pivots), at(row * wide), at((row + 1) * wide)
        for first in range(0, shared, 4):
            last = min(first + 4, shared)
            a, b, c, d = _multipliers(block, wide, row, first, last, inverses, offset)
            e, f, g, h = _multipliers(block, wide, row + 1, first, last, inverses, offset)
            if a + b + c + d + e + f + g + h:
                one, two = at(first * wide), at(min(first + 1, last - 1) * wide)
                three, four = at(min(first + 2, last - 1) * wide), at((last - 1) * wide)
                for column in range(at(last), at(wide)):
                    w, x = block[one + column], block[two + column]
                    y, z = block[three + column], block[four + column]
                    block[here + column] += a * w + b * x + c * y + d * z
                    block[below + column] += e * w + f * x + g * y + h * z
        if row < pivots:
            inverses[at(offset + row)] = _inverse_pivot(block, wide, row)
        if row < pivots and both:
            a = _multipliers(block, wide, row + 1, row, row + 1, inverses, offset)[0]
            for column in range(at(row + 1), at(wide)):
                block[below + column] += a * block[here + column]
        if row + 1 < pivots:
            inverses[at(offset + row + 1)] = _inverse_pivot(block, wide, row + 1)


@inner_kernel
def _multipliers(
    block: Floats, wide: int, row: int, first: int, last: int, inverses: Floats, offset: int
) -> tuple[float, float, float, float]:
    """Write and return a row's entries of L for up to four pivots."""
    here = row * wide
    for pivot in range(first, last):
        factor = block[at(here + pivot)] * inverses[at(offset + pivot)]
        block[at(here + pivot)] = factor = factor if factor > _NEGLIGIBLE else 0.0
        for step in range(1, 4):
            if pivot + step < last:
                block[at(here + pivot + step)] += factor * block[at(pivot * wide + pivot + step)]
    a, b = block[at(here + first)], block[at(here + first + 1)] if first + 1 < last else 0.0
    c = block[at(here + first + 2)] if first + 2 < last else 0.0
    return a, b, c, block[at(here + first + 3)] if first + 3 < last else 0.0


@kernel(fastmath=REORDER, forceinline=True, _nrt=False)
def _inverse_pivot(block: Floats, wide: int, row: int) -> float:
    leaving = 0.0
    for column in range(at(row + 1), at(wide)):
        leaving += block[at(row * wide) + column]
    return 1 / leaving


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
