"""Strongly connected components, in the order in which values can be worked out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Indices, Mask, frozen, owners
from saddlepoint.runtime.compiling import kernel


@dataclass(frozen=True, eq=False)
class Components:
    """Each comes after all that it leads to. So does each state, but for edges that close a cycle."""

    order: Indices  # the states that were reached
    edges: Indices  # component c is order[edges[c]:edges[c + 1]]

    @classmethod
    def reached(cls, first: Indices, successor: Indices, roots: Mask) -> "Components":
        """Of the graph in which state s leads to `successor[first[s]:first[s + 1]]`, from `roots` on."""
        return cls(*_tarjan(frozen(first), frozen(successor), frozen(roots)))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def label(self) -> Indices:
        """(S,) the component of each state, if all were reached."""
        label = np.empty_like(self.order)
        label[self.order] = owners(self.edges)
        return label


@kernel
def _tarjan(first: Indices, successor: Indices, roots: Mask) -> tuple[Indices, Indices]:
    """Tarjan's search. A state waits from when it is finished until the root of its component is."""
    n = len(roots)
    found, low, cursor = np.zeros(n, np.int32), np.zeros(n, np.int32), first[:-1].copy()
    path, waiting = np.empty(n, np.int32), np.empty(n, np.int32)
    order, edges = np.empty(n, np.int32), np.zeros(n + 1, np.int32)
    seen = waits = placed = count = 0
    for root in range(n):
        if found[root] or not roots[root]:
            continue
        seen += 1
        path[0], found[root], low[root], depth = root, seen, seen, 0
        while depth >= 0:
            state = path[depth]
            edge, end, least = cursor[state], first[state + 1], low[state]
            while edge < end and low[successor[edge]]:
                least = min(least, low[successor[edge]])
                edge += 1
            cursor[state], low[state] = edge, least
            if edge < end:
                seen, depth, onward = seen + 1, depth + 1, successor[edge]
                path[depth], found[onward], low[onward] = onward, seen, seen
                continue
            waiting[waits], waits, depth = state, waits + 1, depth - 1
            if least == found[state]:
                last = waits
                while waits and found[waiting[waits - 1]] >= least:
                    waits -= 1
                for each in range(waits, last):
                    order[placed], low[waiting[each]], placed = waiting[each], n + 1, placed + 1
                count += 1
                edges[count] = placed
    return order[:placed], edges[: count + 1]
