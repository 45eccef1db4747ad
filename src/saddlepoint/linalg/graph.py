"""Which states can lead to which, whatever the probabilities."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.linalg.condensation import Condensation, condensation_of
from saddlepoint.policies.strategy import Strategy, spans
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel, lean_kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Graph:
    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    @cached_property
    def incoming(self) -> tuple[Indices, Indices]:
        """For each state, the pairs that may lead to it: offsets, and pairs."""
        pairs = self._pairs
        edges, incoming = np.zeros(pairs.n_states + 2, np.int32), np.empty(len(pairs.successor), np.int32)
        _transpose(pairs.first_outcome, pairs.successor, edges, incoming)
        return edges[:-1], incoming

    def pairs_in(self, states: Mask) -> Mask:
        """(L,) the pairs of these states."""
        _spread(self._pairs.state, frozen(states), inside := np.empty(len(self._pairs.action), np.bool_))
        return inside

    def towards(self, goals: np.ndarray, allowed: Mask | None = None) -> tuple[Indices, Indices]:
        """The states that may reach `goals` by allowed pairs, nearest first, and all distances (or -1)."""
        allowed = np.ones(len(self._pairs.action), dtype=np.bool_) if allowed is None else allowed
        order, distance = np.empty(size := self._pairs.n_states, np.int32), np.full(size, -1, np.int32)
        links = (*self.incoming, self._pairs.state, frozen(allowed))
        return order[: _backwards(*links, goals.astype(np.int32), order, distance)], distance

    def reached(self, origins: np.ndarray, allowed: Mask) -> Mask:
        """(S,) the states that allowed pairs may lead to from `origins`."""
        pairs = self._pairs
        layout = (pairs.first_pair, pairs.first_outcome, pairs.successor)
        return _forwards(*layout, frozen(allowed), origins.astype(np.int32))

    def heading(self, goals: np.ndarray, allowed: Mask) -> Floats:
        """(L,) scores whose greedy choice reaches `goals` wherever it can: each step may come nearer."""
        return self.descent(self.towards(goals, allowed)[1], allowed)

    def descent(self, distance: Indices, allowed: Mask) -> Floats:
        """The same, where the distances are at hand."""
        pairs = self._pairs
        layout = (pairs.state, pairs.first_outcome, pairs.successor, pairs.probability)
        _descent(*layout, frozen(allowed), distance, scores := np.empty(len(allowed)))
        return scores

    def leading_to(self, marked: Mask) -> Mask:
        """(S,) the states from which some policy may take a `marked` pair."""
        pairs, parts = self._pairs, condensation_of(self._pairs)
        layout = (pairs.first_pair, pairs.first_outcome, pairs.successor)
        return _upstream(frozen(parts.order), frozen(parts.edges), *layout, frozen(marked))

    def endings(self) -> tuple[Indices, Mask]:
        """Where no policy is sure to end the episode, and the pairs that never risk that.

        Such states get ranks from 1, and the others 0. Each pair of a ranked state may lead to a lower
        rank, or can only lead to its own.
        """
        pairs = self._pairs
        allowed = np.ones(len(pairs.action), dtype=np.bool_)
        if pairs.terminal[condensation_of(pairs).roots].all():
            return np.zeros(pairs.n_states, dtype=np.int32), allowed
        rank, allowed, _ = self.surely(np.flatnonzero(pairs.terminal), allowed)
        return rank, allowed & self.pairs_in(rank == 0)

    def surely(
        self, goals: np.ndarray, allowed: Mask, rounds: float = np.inf
    ) -> tuple[Indices, Mask, Indices | None]:
        """The same for coming to `goals`, which no allowed pair leaves, and the distances by the pairs left.

        Rank 1 is for the states that cannot come there at all, and a ranked state may keep some pairs.
        Past so many `rounds`, each of linear time, some states are not ranked yet and there are no distances.
        """
        pairs, allowed, ways_out = self._pairs, allowed.copy(), None
        rank, distance = np.zeros(pairs.n_states, dtype=np.int32), self.towards(goals, allowed)[1]
        while len(lost := np.flatnonzero((distance < 0) & (rank == 0))):
            if (rounds := rounds - 1) < 0:
                return rank, allowed, None
            if ways_out is None:
                ways_out = _ways_out(pairs.state, pairs.first_outcome, pairs.successor, pairs.n_states)
            rank[lost] = rank.max() + 1
            _condemn(*self.incoming, pairs.state, lost, ways_out, rank, allowed)
            distance = self.towards(goals, allowed)[1]
        return rank, allowed, distance

    def avoiding(self, barred: np.ndarray, allowed: Mask) -> tuple[Mask, Mask]:
        """(S,) where every policy may come to a `barred` state, and (L,) the pairs that keep clear of that.

        A run is over in a state without allowed pairs. In any other, all must be allowed.
        """
        pairs, allowed = self._pairs, allowed.copy()
        rank = np.zeros(pairs.n_states, dtype=np.int32)
        rank[barred] = 1
        if len(barred):
            _condemn(*self.incoming, pairs.state, barred, np.diff(pairs.first_pair), rank, allowed)
        return rank > 0, allowed

    def end_components(
        self, allowed: Mask | None = None, among: Mask | None = None, order: Indices | None = None
    ) -> tuple[Indices, Mask]:
        """The maximal end components made of allowed pairs: each state's, from 0 or else -1, and their pairs.

        A policy can stay in one for ever, and reach each of its states from any other. None has a terminal
        state, or one that is not `among` those asked for. Each round takes linear time, and small components
        that peel off need no round of their own, least of all in an `order` in which most links lead back.
        """
        pairs = self._pairs
        inside = np.ones(len(pairs.action), dtype=np.bool_) if allowed is None else allowed.copy()
        layout = (pairs.first_pair, pairs.first_outcome, pairs.successor)

        def confine(parts: Condensation, order: Indices | None = None) -> bool:
            own = parts.label.copy() if among is None else np.where(among, parts.label, np.int32(-1))
            return _confine(frozen(parts.order if order is None else order), own, *layout, inside)

        if confine(condensation_of(pairs), order):
            parts = self._condensation(inside)
            while _separate(*layout, pairs.state, *self.incoming, parts.label.astype(np.int64), inside):
                if not confine(parts):
                    break
                parts = self._condensation(inside)
            else:
                return self._numbered(parts.label, inside), inside
        return self._numbered(np.arange(pairs.n_states, dtype=np.int32), inside), inside

    def _numbered(self, label: Indices, inside: Mask) -> Indices:
        if not inside.any():
            return np.full(len(label), -1, np.int32)
        used = np.zeros(len(label), dtype=np.bool_)
        used[label.take(self._pairs.state[inside])] = True
        return np.where(used, offsets(used)[:-1], np.int32(-1)).take(label)

    def _condensation(self, inside: Mask) -> Condensation:
        taken = np.flatnonzero(inside).astype(np.int32)
        first_entry = offsets(inside).take(self._pairs.first_pair)
        return Condensation.under(self._pairs, Strategy(first_entry, taken, np.ones(len(taken))))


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


@lean_kernel
def _spread(state_of: Indices, by_state: Mask, by_pair: Mask) -> None:
    for pair in range(len(by_pair)):
        by_pair[pair] = by_state[at(state_of[pair])]


@lean_kernel
def _transpose(first_outcome: Indices, successor: Indices, edges: Indices, incoming: Indices) -> None:
    for state in successor:
        edges[at(state + 2)] += 1
    for state in range(len(edges) - 2):
        edges[state + 2] += edges[state + 1]
    for pair in range(len(first_outcome) - 1):
        for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + 1])):
            slot = at(successor[outcome] + 1)
            incoming[at(edges[slot])] = pair
            edges[slot] += 1


@lean_kernel
def _backwards(
    edges: Indices,
    incoming: Indices,
    state_of: Indices,
    allowed: Mask,
    goals: Indices,
    order: Indices,
    distance: Indices,
) -> int:
    """Breadth first, where every `distance` is -1 so far. Returns how many states are in `order`."""
    head = found = 0
    for state in goals:
        if distance[state] < 0:
            order[found], distance[state], found = state, 0, found + 1
    while head < found:
        state, head = order[at(head)], head + 1
        for link in range(at(edges[at(state)]), at(edges[at(state + 1)])):
            origin = state_of[at(incoming[link])]
            if distance[at(origin)] < 0 and allowed[at(incoming[link])]:
                distance[at(origin)], order[at(found)], found = distance[at(state)] + 1, origin, found + 1
    return found


@kernel
def _forwards(
    first_pair: Indices, first_outcome: Indices, successor: Indices, allowed: Mask, origins: Indices
) -> Mask:
    order, seen = np.empty(len(first_pair) - 1, np.int32), np.zeros(len(first_pair) - 1, np.bool_)
    head = found = 0
    for state in origins:
        if not seen[state]:
            order[found], seen[state], found = state, True, found + 1
    while head < found and found < len(seen):
        state, head = order[at(head)], head + 1
        for pair in range(at(first_pair[at(state)]), at(first_pair[at(state + 1)])):
            if allowed[pair]:
                for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + at(1)])):
                    reached = successor[outcome]
                    if not seen[at(reached)]:
                        seen[at(reached)], order[at(found)], found = True, reached, found + 1
    return seen


@lean_kernel
def _descent(
    state_of: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    allowed: Mask,
    distance: Indices,
    scores: Floats,
) -> None:
    """(L,) minus the expected distance after each pair, and far less if it cannot come nearer."""
    far = np.uint32(len(distance))
    for pair in range(len(allowed)):
        expected, nearest = 0.0, far
        for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + 1])):
            ahead = min(np.uint32(distance[at(successor[outcome])]), far)
            expected, nearest = expected + probability[outcome] * ahead, min(nearest, ahead)
        nearer = nearest < min(np.uint32(distance[at(state_of[pair])]), far)
        scores[pair] = (0.0 if nearer else -2.0 * far) - expected if allowed[pair] else -np.inf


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
    waiting, held, highest = np.empty(len(rank), np.int32), 0, rank[lost[0]]
    for state in lost:
        waiting[at(held)], held = state, held + 1
    while held:
        state, held = waiting[at(held - 1)], held - 1
        for link in range(at(edges[at(state)]), at(edges[at(state + 1)])):
            pair = at(incoming[link])
            origin = at(state_of[pair])
            if allowed[pair] and rank[origin] == 0:
                allowed[pair] = False
                ways_out[origin] -= 1
                if ways_out[origin] == 0:
                    rank[origin] = highest = highest + 1
                    waiting[at(held)], held = origin, held + 1


@kernel
def _ways_out(state_of: Indices, first_outcome: Indices, successor: Indices, size: int) -> Indices:
    """(S,) how many pairs may leave each state."""
    count = np.zeros(size, np.int32)
    for pair, state in enumerate(state_of):
        for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + 1])):
            if successor[outcome] != state:
                count[at(state)] += 1
                break
    return count


@kernel
def _upstream(
    order: Indices,
    edges: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    marked: Mask,
) -> Mask:
    leads = np.zeros(len(order), np.bool_)
    for component in range(len(edges) - 1):
        found = False
        for position in range(at(edges[component]), at(edges[component + 1])):
            low, high = at(first_pair[at(order[position])]), at(first_pair[at(order[position] + 1)])
            for pair in range(low, high):
                found |= marked[pair]
            for outcome in range(at(first_outcome[low]), at(first_outcome[high])):
                if found:
                    break
                found = leads[at(successor[outcome])]
            if found:
                for member in range(at(edges[component]), at(edges[component + 1])):
                    leads[at(order[member])] = True
                break
    return leads


@kernel
def _confine(
    order: Indices,
    own: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    inside: Mask,
) -> bool:
    """Drop the pairs that may leave their component, or lead to a state that is left with none.

    `own` is each state's component, or -1. In the components' `order` a few passes find most of those pairs.
    Returns whether any other may leave its state.
    """
    waiting, count = order.copy(), len(order)
    for state in range(len(own)):
        for pair in range(at(first_pair[state]), at(first_pair[state + (own[state] < 0)])):
            inside[pair] = False
    while True:
        kept, moving = 0, False
        for state in waiting[:count]:
            if own[at(state)] < 0:
                continue
            remains = moves = False
            for pair in range(at(first_pair[at(state)]), at(first_pair[at(state + 1)])):
                if inside[pair]:
                    begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
                    stays, leaves = bool(begin < end), False
                    for outcome in range(begin, end):
                        leaves |= successor[outcome] != state
                        stays &= own[at(successor[outcome])] == own[at(state)]
                    inside[pair], remains, moves = stays, remains | stays, moves | (stays & leaves)
            if not remains:
                own[at(state)] = -1
            waiting[at(kept)], kept, moving = state, kept + moves, moving | moves
        if not moving or kept > 0.9 * count:
            return moving
        count = kept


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
            for index in range(count):
                state = found[index]
                # A state that already is a block by itself has no pairs into it left.
                if block[state] >= 0:
                    block[state] = -1 if count == 1 else search
                    work += edges[state + 1] - edges[state]
                    for link in range(edges[state], edges[state + 1]):
                        pair = incoming[link]
                        if inside[pair] and seen[state_of[pair]] != search:
                            inside[pair], touched[top] = False, state_of[pair]
                            top += 1
        spare -= work if top == before else 0
    return dropped
