"""The product of a model and a memory of a few events alone, whose nodes fit a plain table.

A node's key is `flags * S + state`, with two bits of `flags` for each event.
"""

from typing import Any

import numpy as np

from saddlepoint.policies.memory import Memory
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import at, inner_kernel, kernel

# Of the table, which takes memory only where it is written to.
_MOST_KEYS = 2**26


def only_flags(model: MDP, memory: Memory) -> bool:
    few = 4 ** len(memory.events) * len(model.states) <= _MOST_KEYS
    return few and bool(memory.events) and not memory.tallies and not memory.clock


def flagged(model: MDP, memory: Memory, most: float) -> tuple[np.ndarray, ...]:
    """The arrays that `expand` would fill, or none past `most` transitions."""
    pairs, size, events = model.pairs, len(model.states), len(memory.events)
    marks = np.zeros(size, np.int32)
    for place, event in enumerate(memory.events):
        marks |= event.marks << 2 * place
    starts, node = np.flatnonzero(model.needed_start), np.zeros(4**events * size, np.int32)
    layout = pairs.first_pair, pairs.first_outcome, pairs.successor, frozen(marks), starts, node
    keys, listed, outcomes = _found(*layout, float(most))
    if max(listed, outcomes) > most:
        return ()
    looping = model.average or model.endless or model.discount < 1
    chances = pairs.probability, model.needed_start[starts]
    linked = _linked(*layout, *chances, keys, listed, outcomes, events, looping, model.average)
    return *linked[:4], np.broadcast_to(1.0, listed), *linked[4:]


@inner_kernel
def _raised(flags: Any, marks: int) -> int:
    """The `marks` of the events that are still open."""
    return marks & ~(3 * ((flags | flags >> 1) & 0x55555555))


@kernel
def _found(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    marks: Indices,
    starts: np.ndarray,
    node: Indices,
    most: float,
) -> tuple[Indices, int, int]:
    """Number each key's `node` from 1, breadth first. Returns the keys, and counts of pairs and outcomes."""
    size, done, found, listed, outcomes = len(marks), 1, 1, 1, len(starts)
    keys = np.empty(len(node) + 1, np.int32)
    for state in starts:
        keys[found] = marks[state] * size + state
        node[keys[found]], found = found, found + 1
    while done < found:
        flags, state = divmod(np.uint32(keys[at(done)]), np.uint32(size))
        low, high = first_pair[state], first_pair[at(state) + at(1)]
        begin, end = first_outcome[at(low)], first_outcome[at(high)]
        done, listed, outcomes = done + 1, listed + high - low, outcomes + max(1, end - begin)
        if outcomes > most:
            break
        for outcome in range(at(begin), at(end)):
            reached = successor[outcome]
            key = (flags | _raised(flags, marks[at(reached)])) * size + reached
            if not node[at(key)]:
                node[at(key)], keys[at(found)], found = found, key, found + 1
    return keys[:found], listed, outcomes


@kernel
def _linked(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    marks: Indices,
    starts: np.ndarray,
    node: Indices,
    probability: Floats,
    starting: Floats,
    keys: Indices,
    listed: int,
    outcomes: int,
    events: int,
    looping: bool,
    average: bool,
) -> tuple[np.ndarray, ...]:
    size, rows, due = len(marks), np.zeros((len(keys), 2 + events)), np.zeros((events, listed))
    pair_edges, edges = np.zeros(len(keys) + 1, np.int32), np.zeros(listed + 1, np.int32)
    source, leads_to, chances = np.empty(listed, np.int32), np.empty(outcomes, np.int32), np.empty(outcomes)
    for index, start in enumerate(starts):
        leads_to[index], chances[index] = index + 1, starting[index]
        for event in range(0 if average else events):
            due[event, 0] += starting[index] * (marks[start] >> 2 * event & 3 == 1)
    row, filled = 1, len(starts)
    rows[0, 0], source[0], pair_edges[1], edges[1] = -1, -1, row, filled
    for here in range(1, len(keys)):
        flags, state = divmod(np.uint32(keys[at(here)]), np.uint32(size))
        rows[at(here), 0] = state
        for pair in range(at(first_pair[state]), at(first_pair[at(state) + at(1)])):
            begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
            source[at(row)] = np.int32(pair) if begin < end else -1
            if begin == end and looping:
                leads_to[at(filled)], chances[at(filled)], filled = here, 1.0, filled + 1
            for outcome in range(begin, end):
                reached = successor[outcome]
                raised = _raised(flags, marks[at(reached)])
                leads_to[at(filled)] = node[at((flags | raised) * size + reached)]
                chances[at(filled)], filled = probability[outcome], filled + 1
                for event in range(events if raised and not average else 0):
                    due[event, row] += probability[outcome] * (raised >> 2 * event & 3 == 1)
            row += 1
            edges[at(row)] = filled
        for event in range(events if flags else 0):
            rows[here, 2 + event] = flag = flags >> 2 * event & 3
            if average and flag == 1:
                due[event, pair_edges[here] : row] = 1
        pair_edges[at(here + 1)] = row
    return rows, pair_edges, edges, source, due.T, leads_to[:filled], chances[:filled]
