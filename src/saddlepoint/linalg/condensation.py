"""Strongly connected components, in an order in which each can be solved from those before it."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, owners
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, lean_kernel


@dataclass(frozen=True, eq=False)
class Condensation:
    """No link leads to a later component. Within one, only links that close a cycle lead forwards."""

    order: Indices  # (S,) the states, by component
    edges: Indices  # (components + 1,) where each begins in `order`
    label: Indices  # (S,) the component of each state
    closed: Mask  # (components,) those that no link leaves
    in_place: bool = False  # the states are numbered in the `sweeping_order`, but for the last

    @classmethod
    def of(cls, begins: Indices, ends: Indices, columns: Indices) -> "Condensation":
        """State s has links to `columns[begins[s] : ends[s]]`."""
        size = len(ends)
        order, edges, label = np.empty(size, np.int32), np.zeros(size + 1, np.int32), np.zeros(size, np.int32)
        closed, stacks = np.empty(size, np.bool_), (np.empty((size, 4), np.int32), np.empty(size, np.int32))
        count = _tarjan(frozen(begins), frozen(ends), frozen(columns), order, edges, label, closed, *stacks)
        return cls(order, edges[: count + 1], np.invert(label, out=label), closed[:count])

    @classmethod
    def under(cls, pairs: Pairs, strategy: Strategy) -> "Condensation":
        """Of the links that a strategy may take. A state may be without entries."""
        edges = np.zeros(len(strategy.first_entry), np.int32)
        columns = np.empty(_outcomes(strategy.table[1], pairs.first_outcome), np.int32)
        _links(*strategy.table, pairs.first_outcome, pairs.successor, pairs.probability, edges, columns)
        return cls.of(edges[:-1], edges[1:], columns)

    @cached_property
    def sizes(self) -> Indices:
        """(components,) the number of states in each."""
        return self.edges[1:] - self.edges[:-1]

    @property
    def breadth(self) -> float:
        """How many of the largest component the states that lie on cycles would fill."""
        cyclic = self.sizes[self.sizes > 1]
        return float(cyclic.sum() / cyclic.max()) if len(cyclic) else 1.0

    @property
    def roots(self) -> Indices:
        """The last state of each closed component."""
        return self.order[self.edges[1:][self.closed] - 1]


# Sweeps settle sooner if the links that lead against their order are less likely than this.
_RARE = 0.01

_CONDENSATIONS: WeakKeyDictionary[Pairs, Condensation] = WeakKeyDictionary()
_ORDERS: WeakKeyDictionary[Pairs, Indices] = WeakKeyDictionary()


def condensation_of(pairs: Pairs) -> Condensation:
    """Of all of a model's pairs, so that its order suits every policy."""
    if pairs not in _CONDENSATIONS:
        edges = pairs.first_outcome.take(pairs.first_pair)
        _CONDENSATIONS[pairs] = Condensation.of(edges[:-1], edges[1:], pairs.successor)
    return _CONDENSATIONS[pairs]


def sweeping_order(pairs: Pairs) -> Indices:
    """The model's order, with a large component's cycles broken at rare links where it has any."""
    if pairs not in _ORDERS:
        _ORDERS[pairs] = _by_likely_links(pairs)
    return _ORDERS[pairs]


def _by_likely_links(pairs: Pairs) -> Indices:
    parts = condensation_of(pairs)
    if parts.in_place or parts.sizes[large := parts.sizes.argmax()] < 1000:
        return parts.order
    if not (rare := pairs.probability < _RARE).any():
        return parts.order
    order, edges = parts.order.copy(), pairs.first_outcome.take(pairs.first_pair)
    members = parts.label == large
    columns, ends = np.where(rare, order[0], pairs.successor), np.where(members, edges[1:], edges[:-1])
    likely = Condensation.of(edges[:-1], ends, columns).order
    order[parts.edges[large] : parts.edges[large + 1]] = likely[members.take(likely)]
    return order


def numbered_in_order(pairs: Pairs, sizes: Indices, closed: Mask, stops: Mask) -> None:
    """Spare the search where components of these `sizes` follow each other, and a last state is terminal.

    Those that are `closed` can be left only for that state, from those of their own that are in `stops`.
    """
    edges, order = offsets(np.append(1, sizes)), np.arange(-1, pairs.n_states - 1, dtype=np.int32)
    order[0], label, closed = pairs.n_states - 1, np.roll(owners(edges), -1), np.append(True, closed)
    closed[label[:-1][stops]] = False
    _CONDENSATIONS[pairs] = Condensation(order, edges, label, closed, in_place=True)


@lean_kernel
def _outcomes(pair: Indices, first_outcome: Indices) -> int:
    count = 0
    for row in pair:
        count += first_outcome[at(row + 1)] - first_outcome[at(row)]
    return count


@lean_kernel
def _links(
    first_entry: Indices,
    pair: Indices,
    share: Floats,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    edges: Indices,
    columns: Indices,
) -> None:
    filled = 0
    for state in range(len(first_entry) - 1):
        for entry in range(at(first_entry[state]), at(first_entry[state + 1])):
            for outcome in range(at(first_outcome[at(pair[entry])]), at(first_outcome[at(pair[entry] + 1)])):
                columns[at(filled)] = successor[outcome]
                filled += share[entry] * probability[outcome] > 0
        edges[state + 1] = filled


@lean_kernel
def _tarjan(
    begins: Indices,
    ends: Indices,
    columns: Indices,
    order: Indices,
    edges: Indices,
    mark: Indices,
    closed: Mask,
    path: Indices,
    waiting: Indices,
) -> int:
    """Tarjan's search with Pearce's single `mark`, which lists states as the search leaves them.

    A mark is 0 before the search comes, then the earliest time of arrival that the state leads back to, and
    at last the complement of its component's number. Returns the number of components.
    """
    clock = depth = held = placed = count = 0
    # States are mostly numbered as they were found, so from the last one the search stays shallow.
    for origin in range(len(ends) - 1, -1, -1):
        if mark[at(origin)]:
            continue
        clock += 1
        state, link, low, arrival, leaves = origin, np.int64(begins[at(origin)]), clock, clock, False
        mark[at(state)] = clock
        while True:
            if link < ends[at(state)]:
                reached = columns[at(link)]
                seen = mark[at(reached)]
                if seen:
                    link, leaves = link + 1, leaves | (seen < 0)
                    low = seen if (seen > 0) & (seen < low) else low
                    continue
                path[at(depth), 0], path[at(depth), 1] = state, link
                path[at(depth), 2], path[at(depth), 3] = low, leaves
                depth, clock = depth + 1, clock + 1
                state, link, low, arrival, leaves = reached, begins[at(reached)], clock, clock, False
                mark[at(state)] = clock
                continue
            if low < arrival:
                mark[at(state)], waiting[at(held)], held = low, state, held + 1
            else:
                top = held
                while held and mark[at(waiting[at(held - 1)])] >= arrival:
                    held -= 1
                for index in range(held, top):
                    order[at(placed)], mark[at(waiting[at(index)])] = waiting[at(index)], ~count
                    placed += 1
                order[at(placed)], mark[at(state)], closed[at(count)] = state, ~count, not leaves
                placed, count = placed + 1, count + 1
                edges[at(count)] = placed
            if not depth:
                break
            depth -= 1
            state, link, low = path[at(depth), 0], path[at(depth), 1], path[at(depth), 2]
            arrival, leaves = mark[at(state)], leaves | (path[at(depth), 3] != 0)
    return count
