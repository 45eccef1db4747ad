"""Nested dissection: an order of elimination for models whose states lie on a plane or the like.

The states are cut in two by a small separator, which is eliminated last, and so is each half in turn.
Every action's moves count, so one dissection serves all policies.
"""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from saddlepoint.linalg.graph import fans_out, neighbours
from saddlepoint.problems.arrays import Floats, Indices, offsets
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel

_LEAF = 12
_WIDEST = 1500
# Entries of the factors for each state, past which they take too much memory.
_MOST_FILL = 300
# A subtree with less than one part in this many of the states is eliminated as one task.
_TASKS = 48


@dataclass(frozen=True, eq=False)
class Tasks:
    """Runs of fronts: a whole small subtree, or one front above those. Each follows the tasks below it."""

    edges: Indices  # (tasks + 1,) the first front of each
    parent: Indices  # (tasks,) the last is its own
    below: Indices  # (tasks, 2) the children of one front
    height: Indices  # (tasks,) those of one height do not depend on each other
    cost: Floats  # (tasks,)
    first_stored: np.ndarray  # (tasks + 1,) where its entries begin in each factor
    first_kept: np.ndarray  # (tasks + 1,) likewise, for what its last front leaves
    stacked: int  # the most that the fronts within one leave in all


@dataclass(frozen=True, eq=False)
class Dissection:
    """Fronts, each after its children. A front's pivots are linked only to each other and to its border."""

    order: Indices  # (S,) the state in each place
    place: Indices  # (S,)
    first_pivot: Indices  # (fronts + 1,) front f eliminates places first_pivot[f] to first_pivot[f + 1] - 1
    children: Indices  # (fronts,) how many
    first_member: Indices  # (fronts + 1,)
    members: Indices  # the places of each front's pivots, and then of its border

    @cached_property
    def shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """(fronts,) the numbers of pivots and of members."""
        return np.diff(self.first_pivot).astype(np.int64), np.diff(self.first_member).astype(np.int64)

    @property
    def fill(self) -> int:
        """The entries of each triangular factor."""
        return int(self.tasks.first_stored[-1])

    @cached_property
    def cost(self) -> float:
        """About how many entries a sweep could visit in the time of one elimination."""
        return float(self.tasks.cost.sum())

    @cached_property
    def tasks(self) -> Tasks:
        pivots, members = self.shapes
        most = max(8 * _LEAF, len(self.order) // _TASKS)
        edges, parent, below, height = _tasks(self.first_pivot, self.children, most)
        fill, border = pivots * (2 * members - pivots - 1) // 2, members - pivots
        cost, left = (members**3 - border**3) / 30 + 16 * fill, border * (border + 1)
        cost, fill, stacked = (np.add.reduceat(each, edges[:-1]) for each in (cost, fill, left))
        stored, kept = (np.append(0, each.cumsum()) for each in (fill, left[edges[1:] - 1]))
        return Tasks(edges, parent, below, height, cost, stored, kept, int(stacked.max()))


# What has been found out about each model; None where it has no small separators.
DISSECTIONS: WeakKeyDictionary[Pairs, Dissection | None] = WeakKeyDictionary()


def dissection_of(pairs: Pairs) -> Dissection | None:
    if pairs not in DISSECTIONS:
        widest = min(2 * _WIDEST, max(_WIDEST, pairs.n_states) // 2)
        DISSECTIONS[pairs] = None if fans_out(pairs, widest) else _dissected(pairs)
    return DISSECTIONS[pairs]


def _dissected(pairs: Pairs) -> Dissection | None:
    links, size = neighbours(pairs), pairs.n_states
    # A state that very many others lead to would bring them all close together, so it goes last.
    hubs = np.diff(links.indptr) > max(64, 2 * np.sqrt(size))
    order = np.argsort(hubs, kind="stable").astype(np.int32)
    place, ordinary = np.argsort(order).astype(np.int32), size - int(hubs.sum())
    tree, work = np.empty((2, 2 * size + 2), np.int32), np.empty((4, size + 2), np.int32)
    count = _dissect(links.indptr, links.indices, ordinary, order, place, tree, work)
    if count < 0 or size - ordinary > _WIDEST:
        return None
    pivots, children = (
        np.append(row[:count][::-1], last) for row, last in zip(tree, (size - ordinary, 1), strict=True)
    )
    fronts = (order, place, offsets(pivots), children.astype(np.int32))
    first_member, members = np.zeros(count + 2, np.int32), np.empty(min(41 * size, 2**31 - 1), np.int32)
    marks, waiting = np.full(size, -1, np.int32), np.empty(count + 1, np.int32)
    if not _find_borders(links.indptr, links.indices, *fronts, first_member, members, marks, waiting):
        return None
    found = Dissection(*fronts, first_member, members[: first_member[-1]].copy())
    return found if 2 * found.fill <= _MOST_FILL * size else None


@kernel
def _tasks(first_pivot: Indices, children: Indices, most: int) -> tuple[Indices, Indices, Indices, Indices]:
    """The first fields of `Tasks`. A front takes in its children's tasks while all have at `most` pivots."""
    size, count, depth = len(children), 0, 0
    edges, below = np.zeros(size + 1, np.int32), np.zeros((size, 2), np.int32)
    parent, height, waiting = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.int32)
    for front in range(size):
        depth -= children[front]
        own = waiting[depth] if children[front] else count
        height[count] = 0
        if first_pivot[front + 1] - first_pivot[edges[own]] > most:
            own = count
            for turn in range(children[front]):
                below[own, turn] = child = waiting[depth + turn]
                parent[child], height[own] = own, max(height[own], height[child] + 1)
        edges[own + 1], parent[own], waiting[depth] = front + 1, own, own
        count, depth = own + 1, depth + 1
    return edges[: count + 1], parent[:count], below[:count], height[:count]


@kernel
def _dissect(
    edges: Indices, columns: Indices, size: int, order: Indices, place: Indices, tree: Indices, work: Indices
) -> int:
    """Reorder the first `size` places. `tree` gets each front's pivots and children, last front first.

    Returns the number of fronts, or -1 if a separator is too wide.
    """
    queue, level, lows, highs = work[0], work[1], work[2], work[3]
    lows[0], highs[0], depth, count = 0, size, 1, 0
    while depth:
        depth -= 1
        low, high = lows[depth], highs[depth]
        begin, end, least = 0, high - low, np.inf
        # The second search begins where the first ended, at an edge, and so has thinner levels.
        for _ in range(2 if high - low > _LEAF else 0):
            _search(edges, columns, order, place, low, high, queue, level)
            for index in range(high - low):
                order[low + index], place[queue[index]] = queue[index], low + index
            first = 0
            least = np.inf
            for index in range(1, high - low):
                step = level[queue[index]] - level[queue[index - 1]]
                if step > 0:
                    first = index if step > 1 else first
                    ratio = (index - first + 0.5) / (first * (high - low - index) + 1e-9)
                    if ratio < least:
                        begin, end, least = first, index, ratio
                    first = index
        if least >= 1e8:
            begin, end = 0, high - low
        if end - begin > _WIDEST:
            return -1
        tree[0, count], tree[1, count] = end - begin, 2 if begin else 0
        count += 1
        if begin:
            for index in range(begin, high - low):
                moved = low + (index + high - low - end if index < end else index - end + begin)
                order[moved], place[queue[index]] = queue[index], moved
            lows[depth], highs[depth] = low, low + begin
            lows[depth + 1], highs[depth + 1] = low + begin, high - end + begin
            depth += 2
    return count


@kernel
def _search(
    edges: Indices,
    columns: Indices,
    order: Indices,
    place: Indices,
    low: int,
    high: int,
    queue: Indices,
    level: Indices,
) -> None:
    """Search places `low` to `high` breadth first, from the last. A level is skipped between components."""
    for index in range(low, high):
        level[order[index]] = -1
    head = found = 0
    for index in range(high - 1, low - 1, -1):
        if level[order[index]] < 0:
            queue[found], level[order[index]] = order[index], level[queue[found - 1]] + 2 if found else 0
            found += 1
        while head < found:
            state = np.uint32(queue[head])
            head += 1
            for entry in range(np.uint32(edges[state]), np.uint32(edges[state + np.uint32(1)])):
                other = np.uint32(columns[entry])
                if level[other] < 0 and low <= place[other] < high:
                    queue[found], level[other] = other, level[state] + 1
                    found += 1


@kernel
def _find_borders(
    edges: Indices,
    columns: Indices,
    order: Indices,
    place: Indices,
    first_pivot: Indices,
    children: Indices,
    first_member: Indices,
    members: Indices,
    marks: Indices,
    waiting: Indices,
) -> bool:
    """A border is what comes later among the pivots' neighbours and the children's borders.

    Returns whether `members` had room.
    """
    filled = depth = 0
    for front in range(len(children)):
        if filled + len(order) > len(members):
            return False
        last = first_pivot[front + 1]
        for pivot in range(first_pivot[front], last):
            members[filled] = pivot
            filled += 1
        for pivot in range(first_pivot[front], last):
            for entry in range(edges[order[pivot]], edges[order[pivot] + 1]):
                other = place[columns[entry]]
                if other >= last and marks[other] != front:
                    members[filled], marks[other] = other, front
                    filled += 1
        for _ in range(children[front]):
            depth -= 1
            for entry in range(first_member[waiting[depth]], first_member[waiting[depth] + 1]):
                other = members[entry]
                if other >= last and marks[other] != front:
                    members[filled], marks[other] = other, front
                    filled += 1
        first_member[front + 1], waiting[depth] = filled, front
        depth += 1
    return True
