"""Which states can lead to which, whatever the probabilities."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import Indices, Mask, frozen, offsets, owners
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Graph:
    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    @cached_property
    def incoming(self) -> tuple[Indices, Indices]:
        """For each state, the pairs that may lead to it: offsets, and pairs."""
        by_successor = self._pairs.transitions.tocsc()
        return by_successor.indptr.astype(np.int32, copy=False), by_successor.indices.astype(
            np.int32, copy=False
        )

    def towards(self, goals: np.ndarray, allowed: Mask | None = None) -> tuple[Indices, Indices]:
        """The states that may reach `goals` by allowed pairs, nearest first, and all distances (or -1)."""
        allowed = np.ones(len(self._pairs.action), dtype=np.bool_) if allowed is None else allowed
        return _breadth_first(*self.incoming, self._pairs.state, allowed, goals)

    def reached(self, origins: np.ndarray, allowed: Mask) -> Mask:
        """(S,) the states that allowed pairs may lead to from `origins`."""
        pairs = self._pairs
        outcomes = np.arange(len(pairs.successor), dtype=np.int32)
        edges, open_outcomes = pairs.first_outcome[pairs.first_pair], allowed[owners(pairs.first_outcome)]
        return _breadth_first(edges, outcomes, pairs.successor, open_outcomes, origins)[1] >= 0

    def heading(self, goals: np.ndarray, allowed: Mask) -> np.ndarray:
        """(L,) scores whose greedy choice reaches `goals` wherever it can: each step may come nearer."""
        pairs = self._pairs
        distance = self.towards(goals, allowed)[1].astype(np.float64)
        distance[distance < 0] = pairs.n_states
        pair = owners(pairs.first_outcome)
        nearer = np.bincount(pair, distance[pairs.successor] < distance[pairs.state[pair]], len(allowed)) > 0
        return np.where(
            allowed, np.where(nearer, 0, -2.0 * pairs.n_states) - pairs.transitions @ distance, -np.inf
        )

    def cannot_end(self) -> tuple[Indices, Mask]:
        """Where no policy is sure to end the episode, and the pairs that never risk such a state.

        Such states get ranks from 1, and the others 0. Each pair of a ranked state may lead to a lower
        rank, or can only lead to its own.
        """
        pairs = self._pairs
        pair = owners(pairs.first_outcome)
        moves = np.bincount(pair, pairs.successor != pairs.state[pair], len(pairs.action)) > 0
        ways_out = np.bincount(pairs.state, moves).astype(np.int32)
        rank, allowed = np.zeros(pairs.n_states, dtype=np.int32), np.ones(len(pairs.action), dtype=np.bool_)
        ends = np.flatnonzero(pairs.terminal)
        while len(lost := np.flatnonzero((self.towards(ends, allowed)[1] < 0) & (rank == 0))):
            rank[lost] = rank.max() + 1
            _condemn(*self.incoming, pairs.state, lost, ways_out, rank, allowed)
        return rank, allowed & (rank[pairs.state] == 0)

    def end_components(self, allowed: Mask | None = None) -> tuple[Indices, Mask]:
        """The maximal end components made of allowed pairs: each state's, from 0 or else -1, and their pairs.

        A policy can stay in one for ever, and reach each of its states from any other. A terminal state lies
        in none. Each round takes linear time, and small components that peel off need no round of their own.
        """
        from scipy.sparse import csgraph, csr_array

        pairs = self._pairs
        inside = (np.diff(pairs.first_outcome) > 0) & (True if allowed is None else allowed)
        layout = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.state)
        while True:
            taken = np.flatnonzero(inside).astype(np.int32)
            table = (np.ones(len(taken)), taken, offsets(inside)[pairs.first_pair])
            links = csr_array(table, shape=(pairs.n_states, len(inside))) @ pairs.transitions
            block = csgraph.connected_components(links, connection="strong")[1].astype(np.int64)
            if not len(taken) or not _separate(*layout, *self.incoming, block, inside):
                break
        members, component = np.unique(pairs.state[taken]), np.full(pairs.n_states, -1, np.int32)
        component[members] = np.unique(block[members], return_inverse=True)[1]
        return component, inside


def fans_out(pairs: Pairs, width: int) -> bool:
    """Whether some number of steps from one state, up to 8, first reaches more than `width` states."""
    seen, level = np.zeros(pairs.n_states, dtype=np.bool_), np.array([pairs.n_states // 2])
    for _ in range(8):
        seen[level] = True
        begins, ends = (pairs.first_outcome[pairs.first_pair[each]] for each in (level, level + 1))
        level = pairs.successor[spans(begins, ends)]
        if len(level := np.unique(level[~seen[level]])) > width:
            return True
    return False


def neighbours(pairs: Pairs) -> "csr_array":
    """(S, S) marks the states of which either may lead to the other."""
    from scipy.sparse import csr_array

    edges = pairs.first_outcome[pairs.first_pair]
    links = csr_array((np.ones(edges[-1], np.bool_), pairs.successor, edges), (pairs.n_states,) * 2)
    links = links.T.tocsr()  # This sorts each row, in linear time.
    links.sum_duplicates()
    return links + links.T


def _breadth_first(
    edges: Indices, links: Indices, leads_to: Indices, open_links: Mask, origins: np.ndarray
) -> tuple[Indices, Indices]:
    order, distance = np.empty(len(edges) - 1, np.int32), np.full(len(edges) - 1, -1, np.int32)
    order[: len(origins)], distance[origins] = origins, 0
    return order[
        : _search(edges, links, leads_to, frozen(open_links), len(origins), order, distance)
    ], distance


@kernel
def _search(
    edges: Indices,
    links: Indices,
    leads_to: Indices,
    open_links: Mask,
    found: int,
    order: Indices,
    distance: Indices,
) -> int:
    """Extend `order` from its first `found` states, breadth first. Returns its length."""
    head = 0
    while head < found:
        state = order[head]
        head += 1
        for link in links[edges[state] : edges[state + 1]]:
            if open_links[link] and distance[leads_to[link]] < 0:
                distance[leads_to[link]], order[found] = distance[state] + 1, leads_to[link]
                found += 1
    return found


@kernel
def _condemn(
    edges: Indices,
    incoming: Indices,
    state_of: Indices,
    lost: np.ndarray,
    ways_out: Indices,
    rank: Indices,
    allowed: Mask,
) -> None:
    """Forbid each pair that risks a `lost` state, and rank each state that this leaves with no way out."""
    waiting, highest = list(lost), rank[lost[0]]
    while waiting:
        state = waiting.pop()
        for pair in incoming[edges[state] : edges[state + 1]]:
            origin = state_of[pair]
            if allowed[pair] and rank[origin] == 0:
                allowed[pair] = False
                ways_out[origin] -= 1
                if ways_out[origin] == 0:
                    rank[origin] = highest = highest + 1
                    waiting.append(origin)


@kernel
def _separate(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    state_of: Indices,
    edges: Indices,
    incoming: Indices,
    block: np.ndarray,
    inside: Mask,
) -> int:
    """Drop the pairs that may leave their block. Returns how many there were.

    A short search from each state that lost a pair may find a closed set. That becomes a block of its own,
    so the pairs into it are dropped too (Chatterjee and Henzinger).
    """
    size, dropped, top = len(block), 0, 0
    touched = np.empty(len(inside), np.int32)
    for pair in range(len(inside)):
        for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
            if inside[pair] and block[successor[outcome]] != block[state_of[pair]]:
                inside[pair], touched[top] = False, state_of[pair]
                dropped, top = dropped + 1, top + 1
    seen, found = np.full(size, -1, np.int64), np.empty(size, np.int32)
    search, spare, reach = size, len(successor), 16 + int(np.sqrt(len(successor)))
    while top:
        top, search = top - 1, search + 1
        found[0], seen[touched[top]] = touched[top], search
        head, count, work, most = 0, 1, 0, reach if spare > 0 else 1
        while head < count and (head == 0 or work < most):
            for pair in range(first_pair[found[head]], first_pair[found[head] + 1]):
                if inside[pair]:
                    for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
                        work += 1
                        if seen[successor[outcome]] != search:
                            seen[successor[outcome]], found[count] = search, successor[outcome]
                            count += 1
            head += 1
        before = top
        if head == count:
            for state in found[:count]:
                # A state that already is a block by itself has no pairs into it left.
                if block[state] >= 0:
                    block[state] = -1 if count == 1 else search
                    work += edges[state + 1] - edges[state]
                    for pair in incoming[edges[state] : edges[state + 1]]:
                        if inside[pair] and seen[state_of[pair]] != search:
                            inside[pair], touched[top] = False, state_of[pair]
                            top += 1
        spare -= work if top == before else 0
    return dropped
