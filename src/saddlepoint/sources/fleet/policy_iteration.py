"""Policy iteration for every small unit in one pass: discounted, until the end, or for long-run averages."""

from typing import Any, NamedTuple

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, inner_kernel, kernel
from saddlepoint.sources.fleet.induction import Blocks, PassRecord

# A unit's chain is held as a dense matrix.
MOST_STATES = 64


class _Chain(NamedTuple):
    """I - discount P = L U, by elimination without subtraction (Grassmann, Taksar and Heyman).

    The last state of each closed class is its root: nothing leaves it, and its value has to be given.
    """

    moves: Floats  # (n, n) less L below the diagonal, and less U above it
    leak: Floats
    pivot: Floats
    root: np.ndarray


@inner_kernel
def _eliminate(chain: _Chain, size: int) -> int:
    """Returns the number of roots."""
    moves, leak, pivot, root = chain
    roots = 0
    for k in range(size):
        out = leak[k]
        for j in range(at(k + 1), at(size)):
            out += moves[k, j]
        root[k] = out == 0
        if root[k]:
            out, leak[k], roots = 1.0, 1.0, roots + 1
        pivot[k] = out
        for i in range(at(k + 1), at(size)):
            if moves[i, k]:
                moves[i, k] = share = moves[i, k] / out
                leak[i] += share * leak[k]
                for j in range(at(k + 1), at(size)):
                    moves[i, j] += share * moves[k, j]
    return roots


@inner_kernel
def _values(chain: _Chain, size: int, paid: Floats, at_roots: Floats, by_cycle: Floats) -> None:
    """Turns `paid` into values. `by_cycle` gets what is paid between two visits to each root."""
    for i in range(size):
        total = paid[i]
        for k in range(at(i)):
            total += chain.moves[i, k] * paid[k]
        by_cycle[i], paid[i] = total, at_roots[i] if chain.root[i] else total
    for i in range(size - 1, -1, -1):
        total = paid[i]
        for j in range(at(i + 1), at(size)):
            total += chain.moves[i, j] * paid[j]
        paid[i] = total / chain.pivot[i]


@inner_kernel
def _visits(chain: _Chain, size: int, flow: Floats, cycle: Floats, average: bool) -> None:
    """Turns the start `flow` into visits, or for an `average`, into shares of time."""
    for i in range(size):
        flow[i] /= chain.pivot[i]
        for j in range(at(i + 1), at(size)):
            flow[j] += flow[i] * chain.moves[i, j]
    for sweep in range(1 + average):
        for i in range(size * sweep):
            flow[i] = flow[i] / cycle[i] if chain.root[i] else 0.0
        for i in range(size - 1, -1, -1):
            for k in range(at(i)):
                flow[k] += flow[i] * chain.moves[i, k]


@inner_kernel
def _averages(chain: _Chain, size: int, values: Floats, cycle: Floats, spare: Floats) -> float:
    """Turns rewards into the bias and returns the gain; or if classes' gains differ, into those, and NaN."""
    zeros, gain, paid = spare[0], spare[1], spare[2]
    for row in range(size):
        paid[row] = 1.0
    _values(chain, size, paid, zeros, cycle)
    for row in range(size):
        paid[row] = values[row]
    _values(chain, size, paid, zeros, gain)
    least, most = np.inf, -np.inf
    for row in range(size):
        gain[row] /= cycle[row]
        if chain.root[row]:
            least, most = min(least, gain[row]), max(most, gain[row])
    if most - least > 1e-13 * abs(most):
        most, zeros = np.nan, gain
    for row in range(size):
        values[row] = 0.0 if np.isnan(most) else values[row] - most
    _values(chain, size, values, zeros, paid)
    return most


@inner_kernel
def _improve(
    blocks: Blocks,
    low: int,
    scores: Floats,
    discount: float,
    gain: float,
    values: Floats,
    place: Indices,
    choice: Indices,
) -> tuple[bool, float]:
    """Whether `choice` changed, and the largest advantage. Without a `gain`, rewards do not count."""
    changed, excess, lowest = False, 0.0, blocks.first_pair[low]
    for state in range(len(choice)):
        own, best, held = values[place[state]], 0.0, choice[state]
        for pair in range(blocks.first_pair[low + state], blocks.first_pair[low + state + 1]):
            later, terms = 0.0, abs(own)
            for outcome in range(at(blocks.first_outcome[at(pair)]), at(blocks.first_outcome[at(pair + 1)])):
                onward = values[at(place[at(blocks.successor[outcome] - low)])]
                later += blocks.probability[outcome] * (onward - own)
                terms += blocks.probability[outcome] * abs(onward)
            lead = discount * later - (1 - discount) * own
            if not np.isnan(gain):
                lead, terms = lead + scores[0, pair - lowest] - gain, terms + scores[1, pair - lowest]
            excess = max(excess, lead + 2 * EPSILON * terms)
            if pair != held and lead > best and lead > 16 * EPSILON * terms:
                choice[state], best, changed = pair, lead, True
    return changed, excess


@inner_kernel
def _rerooted(chain: _Chain, size: int, flow: Floats, cycle: Floats, place: Indices) -> bool:
    """A rare root blurs the bias. Then the busiest state changes places with the last."""
    busiest, rare = 0, False
    for row in range(size):
        busiest = row if flow[row] > flow[busiest] else busiest
        rare |= chain.root[row] and cycle[row] > 1e3
    if rare:
        busiest = place[busiest]
        for state in range(size):
            place[state] = state
        place[busiest], place[size - 1] = size - 1, busiest
    return rare


@kernel
def iterate(
    blocks: Blocks,
    ending: Indices,
    discount: float,
    average: bool,
    group: int,
    stride: int,
    weights: Floats,
    paid: Floats,
    trace: PassRecord,
) -> tuple[float, float]:
    """As `respond`, for `weights` (J,) and `paid` (2, J), and with how much of the bound is doubt.

    At discount 1 it begins from the pairs `ending` (S,). The doubt is infinite if a policy does not end, or
    if a unit's best average depends on its state. A state's row of the chain is its `place`.
    """
    first_kind, first_state, first_pair, first_outcome, successor, probability, rewards, _, mass = blocks
    vectors, choices = np.zeros((8, MOST_STATES)), np.zeros((2, MOST_STATES), np.int32)
    values, cycle, flow, spare, place = vectors[0], vectors[1], vectors[2], vectors[5:], choices[1]
    chain = _Chain(
        np.zeros((MOST_STATES, MOST_STATES)), vectors[3], vectors[4], np.empty(MOST_STATES, np.bool_)
    )
    most, doubt, scores = 0.0, 0.0, np.zeros((2, 0))
    for kind in range(first_kind[group], first_kind[group + 1], stride):
        low: Any = np.int64(first_state[kind])
        size: Any = np.int64(first_state[kind + 1] - first_state[kind])
        lowest, choice, count = first_pair[low], choices[0, :size], 0.0
        if first_pair[low + size] - lowest > scores.shape[1]:
            scores = np.zeros((2, first_pair[low + size] - lowest))
        for state in range(size):
            place[state], choice[state], count = state, first_pair[low + state], count + mass[low + state]
            for pair in range(first_pair[low + state], first_pair[low + state + 1]):
                score, terms = 0.0, 0.0
                for column in range(len(weights)):
                    term = weights[column] * rewards[column, at(pair)]
                    score, terms = score + term, terms + abs(term)
                scores[0, pair - lowest], scores[1, pair - lowest] = score, terms
                if score > scores[0, choice[state] - lowest]:
                    choice[state] = pair
            if len(ending):
                choice[state] = ending[low + state]
        changed, excess, gain, rounds = True, 0.0, 0.0, 100 + 4 * size
        while changed and rounds:
            for state in range(size):
                pair, row = choice[state], place[state]
                for column in range(size):
                    chain.moves[row, column] = 0.0
                ended = first_outcome[pair] == first_outcome[pair + 1]
                chain.leak[row] = 1.0 if ended and not average else 1 - discount
                values[row], flow[row] = scores[0, pair - lowest], mass[low + state]
                for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + 1])):
                    chain.moves[row, place[at(successor[outcome] - low)]] += discount * probability[outcome]
            roots, rounds = _eliminate(chain, size), rounds - 1
            if average:
                gain = _averages(chain, size, values, cycle, spare)
            elif roots:
                return most, np.inf
            else:
                _values(chain, size, values, spare[0], cycle)
            changed, excess = _improve(blocks, low, scores, discount, gain, values, place, choice)
            if average or not changed:
                _visits(chain, size, flow, cycle, average)
            if roots == 1 and _rerooted(chain, size, flow, cycle, place):
                changed = True
        if changed or np.isnan(gain):
            return most, np.inf
        steps, here = 0.0, low - first_state[first_kind[group]]
        for state in range(size):
            row, pair = place[state], choice[state]
            most, steps = most + mass[low + state] * (gain if average else values[row]), steps + flow[row]
            for column in range(len(weights)):
                paid[0, column] += flow[row] * rewards[column, pair]
                paid[1, column] += flow[row] * abs(rewards[column, pair])
            if trace.choice.shape[1]:
                trace.choice[0, here + state], trace.flow[0, here + state] = pair, flow[row]
                trace.values[0, here + state] = gain + excess if average else values[row]
                trace.values[1, here + state] = values[row]
        doubt += excess * (count / (1 - discount) if discount < 1 else steps)
    return most + doubt, doubt
