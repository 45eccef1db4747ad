"""Kernels that apply the Bellman operator, (T v)(s) = max over a of r(s, a) + discount * P(s, a) v."""

import numpy as np

from saddlepoint.linalg.gauss_seidel import REORDER
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.runtime.compiling import at, inner_kernel, kernel, lean_kernel


@kernel(fastmath=REORDER)
def apply(
    first: int,
    last: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    values: Floats,
    improved: Floats,
    choice: Indices,
) -> None:
    """Write T values and the first pair that attains it, for states `first` to `last`."""
    for state in range(np.uintp(first), np.uintp(last)):
        chosen, best = np.uint32(first_pair[state]), -np.inf
        for row in range(chosen, np.uint32(first_pair[state + np.uintp(1)])):
            total = 0.0
            for outcome in range(np.uint32(first_outcome[row]), np.uint32(first_outcome[row + np.uint32(1)])):
                total += probability[outcome] * values[np.uint32(successor[outcome])]
            total = rewards[row] + discount * total
            chosen = np.uint32(row) if total > best else chosen
            best = total if total > best else best
        improved[state], choice[state] = best, chosen


@kernel(fastmath=REORDER)
def improve(
    first: int,
    last: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    values: Floats,
    improved: Floats,
    choice: Indices,
    action_bounds: Floats,
    rise: float,
) -> tuple[float, float]:
    """Raise `improved` from what `choice` earns to T values, in states `first` to `last`.

    `action_bounds[pair] + rise` bounds discount * P(pair) v, kept from when it was last worked
    out, which eliminates most actions once the values settle. Returns the range of T values - values.
    """
    low, high = np.inf, -np.inf
    for state in range(np.uintp(first), np.uintp(last)):
        held = chosen = np.uint32(choice[state])
        best = improved[state]
        action_bounds[held] = best - rewards[held] - rise
        for row in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + np.uintp(1)])):
            if rewards[row] + action_bounds[row] > best - rise and row != held:
                total = 0.0
                for outcome in range(
                    np.uint32(first_outcome[row]), np.uint32(first_outcome[row + np.uint32(1)])
                ):
                    total += probability[outcome] * values[np.uint32(successor[outcome])]
                action_bounds[row] = discount * total - rise
                total = rewards[row] + discount * total
                chosen = np.uint32(row) if total > best else chosen
                best = total if total > best else best
        improved[state], choice[state] = best, chosen
        change = best - values[state]
        low, high = change if change < low else low, change if change > high else high
    return low, high


@inner_kernel
def revise(
    state: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    values: Floats,
    choice: Indices,
    threshold: float,
) -> tuple[float, bool]:
    """A state's new value, and whether a gain above `threshold` has changed its choice.

    A pair is valued as if repeated until it leaves its state.
    """
    held = chosen = at(choice[at(state)])
    best = kept = -np.inf
    for row in range(at(first_pair[at(state)]), at(first_pair[at(state + 1)])):
        first, last = at(first_outcome[row]), at(first_outcome[row + at(1)])
        total, leaving = 0.0, 1.0 if first == last else 0.0
        for outcome in range(first, last):
            reached = successor[outcome]
            chance = probability[outcome] if reached != state else 0.0
            total += chance * values[at(reached)]
            leaving += chance
        total, leaving = rewards[row] + discount * total, 1 - discount + discount * leaving
        if leaving != 1:
            total /= leaving
        kept, chosen = total if row == held else kept, at(row) if total > best else chosen
        best = total if total > best else best
    changed = best > kept + threshold
    choice[at(state)] = chosen if changed else held
    return best if changed else kept, changed


@kernel(fastmath=REORDER)
def improve_in_place(
    queue: Indices,
    waiting: Mask,
    seeds: int,
    updates: int,
    first_incoming: Indices,
    incoming: Indices,
    state_of: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    values: Floats,
    choice: Indices,
    threshold: float,
) -> int:
    """Update the first `seeds` states of the ring `queue`, then whichever lead to one that changed.

    That carries news along a whole path at once. Returns how many changes `updates` updates made.
    """
    head, tail, length, changes = 0, seeds % len(queue), seeds, 0
    for update in range(updates):
        if length == 0:
            break
        state = queue[head]
        head, length, waiting[state] = head + 1 if head + 1 < len(queue) else 0, length - 1, False
        kept, changed = revise(
            state,
            first_pair,
            first_outcome,
            successor,
            probability,
            rewards,
            discount,
            values,
            choice,
            threshold,
        )
        changes += changed
        if abs(kept) < np.inf:
            if update < seeds or abs(kept - values[state]) > threshold:
                for link in range(first_incoming[state], first_incoming[state + 1]):
                    origin = state_of[incoming[link]]
                    if not waiting[origin]:
                        queue[tail], waiting[origin], length = origin, True, length + 1
                        tail = tail + 1 if tail + 1 < len(queue) else 0
            values[state] = kept
    return changes


@kernel(fastmath=REORDER)
def sweep_in_place(
    sweeps: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    values: Floats,
    choice: Indices,
    threshold: float,
) -> None:
    """Gauss-Seidel `sweeps` there and back, for as long as they change `choice`."""
    for sweep in range(sweeps):
        changes = 0
        for place in range(len(values)):
            state = len(values) - 1 - place if sweep % 2 else place
            value, changed = revise(
                state,
                first_pair,
                first_outcome,
                successor,
                probability,
                rewards,
                discount,
                values,
                choice,
                threshold,
            )
            changes += changed
            if abs(value) < np.inf:
                values[at(state)] = value
        if not changes:
            break


@kernel
def improve_surely(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    rewards: Floats,
    values: Floats,
    paid: Floats,
    collected: Floats,
    rounding: float,
    choice: Indices,
    excess: Floats,
) -> None:
    """Change `choice` where a pair's advantage exceeds the share `rounding` of its own terms.

    `paid` and `collected` are `rewards` and `values` with no cancelling. `excess` (L,) gets the most that
    each advantage may be. Staying is the remainder of a pair's chances, and so adds no rounding.
    """
    for state in range(len(choice)):
        held = chosen = choice[state]
        best = kept = 0.0
        for row in range(first_pair[state], first_pair[state + 1]):
            fading = 1.0 if first_outcome[row] == first_outcome[row + 1] else 1 - discount
            advantage, terms = rewards[row] - fading * values[state], paid[row] + fading * collected[state]
            for outcome in range(first_outcome[row], first_outcome[row + 1]):
                reached = successor[outcome]
                if reached != state:
                    advantage += discount * probability[outcome] * (values[reached] - values[state])
                    terms += discount * probability[outcome] * (collected[reached] + collected[state])
            excess[row] = advantage + rounding * terms
            if row == held:
                kept = advantage
            elif advantage - rounding * terms > best:
                best, chosen = advantage - rounding * terms, row
        choice[state] = chosen if best > kept else held


@lean_kernel
def greedy(first_pair: Indices, scores: Floats, choice: Indices) -> None:
    """Each state's first pair with the highest score."""
    for state in range(len(choice)):
        chosen, best = np.uint32(first_pair[state]), -np.inf
        for row in range(chosen, np.uint32(first_pair[state + 1])):
            chosen = np.uint32(row) if scores[row] > best else chosen
            best = scores[row] if scores[row] > best else best
        choice[state] = chosen
