"""The compiled passes over the layers of a model with a running total. No transition is ever stored.

A layer is one step and one content of the tally. `node[layer, state]` numbers those that can occur from 1,
so that every transition leads to a later node, or back to its own. The caller has the last two layers.
"""

from typing import Any

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.policies.memory import added, settled_tally
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel

# The flow into a node is never less, so that it marks the node as reached. Below `FAINT` it earns nothing.
TRACE, FAINT = 1e-290, 1e-250
_added, _settled = inner_kernel(added), inner_kernel(settled_tally)


@inner_kernel
def _arrival(held: float, ahead: Any, state: int, step: Any, rules: Any) -> tuple[Any, float]:
    """The layer in which an open tally arrives, and the chance or excess that is due for it."""
    _, below, level_zero, closing, per_cell, weight = step
    excess, lean, direction = rules[:3]
    low, high = held + ahead[state, 0], held + ahead[state, 1]
    now, paid = _settled(held, low, high, excess, lean, np.inf, closing)
    if now == np.inf:
        return at(below + 1), paid * per_cell + weight * ahead[state, 2]
    if now == -np.inf:
        return at(below), paid * per_cell
    return at(int(level_zero + direction * now)), 0.0


@inner_kernel
def _moved(held: float, amount: float, state: Any, node: Any, ahead: Any, step: Any, rules: Any) -> Any:
    """The same after a step that adds `amount`, with the node there."""
    first, below, level_zero = step[:3]
    if abs(held) == np.inf:
        return at(below + (held > 0)), 0.0, node[at(below + (held > 0)), state]
    direction, rounding, discount, shrinking = rules[2:]
    held = _added(held, amount, 1.0, discount, 1.0, rounding, True) if shrinking else held + amount
    layer = int(level_zero + direction * held)
    # A node that is known is open, which spares most steps the rules.
    if at(layer - first) < at(below - first) and node[at(layer), state]:
        return at(layer), 0.0, node[at(layer), state]
    reached, paid = _arrival(held, ahead, state, step, rules)
    return reached, paid, node[reached, state]


@inner_kernel
def _following(tally: Any, stage: int) -> tuple[Any, Any]:
    """What `_arrival` needs to know of a step."""
    aheads, row = tally[1], tally[2][min(stage, len(tally[2]) - 1)]
    return aheads[min(stage, len(aheads) - 1)], (int(row[0]), int(row[1]), row[2], row[3] > 0, row[4], row[5])


@lean_kernel
def discover(model: Any, tally: Any, layers: Any, start: Any, order: Any, touched: Any, most: float) -> int:
    """Number the nodes, and fill in where each origin begins. Returns the transitions, up to about `most`."""
    first_pair, first_outcome, successor, _ = model
    amounts, rules = tally[0], tally[3]
    stages, contents, _, first_node, states, node = layers
    origins, starts, first_ahead, first_layer, first_paid = start
    step, found, transitions = _following(tally, 0)[1], 1, first_layer.size
    for option, origin in enumerate(origins):
        for place, state in enumerate(starts):
            reached, paid = at(step[1] + (origin > 0)), first_ahead[state, 2] * (origin > 0)
            if abs(origin) < np.inf:
                reached, paid = _arrival(origin, first_ahead, state, step, rules)
            first_layer[option, place], first_paid[option, place] = reached, paid
            node[reached, state], touched[reached] = -1, True
    for layer in range(len(stages) - 2):
        held, (ahead, step) = contents[layer], _following(tally, stages[layer] + 1)
        for state in order[: len(order) * touched[layer]]:
            if node[layer, at(state)]:
                begin, end = first_outcome[first_pair[state]], first_outcome[first_pair[state + 1]]
                for outcome in range(at(begin), at(end)):
                    after = at(successor[outcome])
                    reached, _, there = _moved(held, amounts[outcome], after, node, ahead, step, rules)
                    if there == 0:
                        node[reached, after], touched[reached] = -1, True
                node[layer, at(state)], states[found] = found, state
                found, transitions = found + 1, transitions + max(1, end - begin)
        first_node[layer + 1] = found
        if transitions > most:
            break
    return transitions


@lean_kernel
def induct(model: Any, tally: Any, layers: Any, pay: Any, values: np.ndarray, choice: np.ndarray) -> None:
    """Write each node's best `choice` among its state's pairs, and `values` that no policy passes.

    `rewards` and their `sizes` have a row for each kind of layer, and what the tally pays counts for `price`.
    """
    first_pair, first_outcome, successor, probability = model
    amounts, steps, rules = tally[0], tally[2], tally[3]
    stages, contents, kinds, first_node, states, node = layers
    rewards, sizes, price = pay
    for layer in range(len(stages) - 3, -1, -1):
        held, (ahead, step) = contents[layer], _following(tally, stages[layer] + 1)
        weight, kind = steps[stages[layer], 5], at(kinds[layer])
        for here in range(first_node[layer + 1] - 1, first_node[layer] - 1, -1):
            state, best, chosen = at(states[at(here)]), -np.inf, at(0)
            for pair in range(at(first_pair[state]), at(first_pair[state + at(1)])):
                begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
                value, terms, leaving = weight * rewards[kind, pair], weight * sizes[kind, pair], 0.0
                loops = False
                for outcome in range(begin, end):
                    after, chance = at(successor[outcome]), probability[outcome]
                    _, paid, there = _moved(held, amounts[outcome], after, node, ahead, step, rules)
                    if there == here:
                        loops = True
                        continue
                    later = chance * (price * paid + values[at(there)])
                    value, terms, leaving = value + later, terms + abs(later), leaving + chance
                value += (3.0 + int(end - begin)) * EPSILON * terms
                if loops:
                    value /= leaving
                chosen, best = at(pair) if value > best else chosen, value if value > best else best
            values[at(here)], choice[at(here)] = best, chosen - at(first_pair[state])


@lean_kernel
def carry(model: Any, tally: Any, layers: Any, choice: np.ndarray, flow: np.ndarray, taken: Any) -> float:
    """Carry `flow` forwards, and add to `taken` (kinds, L) the occupancy. Returns what the tally pays."""
    first_pair, first_outcome, successor, probability = model
    amounts, steps, rules = tally[0], tally[2], tally[3]
    stages, contents, kinds, first_node, states, node = layers
    due = 0.0
    for layer in range(len(stages) - 2):
        held, (ahead, step), in_layer = contents[layer], _following(tally, stages[layer] + 1), 0.0
        for here in range(at(first_node[layer]), at(first_node[layer + 1])):
            if flow[here] == 0:
                continue
            state = states[here]
            pair = at(first_pair[state] + choice[here])
            begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
            if len(steps) == 1:  # Without a clock, a step may lead back to its own node.
                leaving = 0.0
                for outcome in range(begin, end):
                    leaving += probability[outcome] * (successor[outcome] != state or amounts[outcome] != 0)
                flow[here] /= leaving
            visits = flow[here]
            earning = visits if visits > FAINT else 0.0
            taken[kinds[layer], pair] += steps[stages[layer], 5] * earning
            for outcome in range(begin, end):
                after, chance = at(successor[outcome]), probability[outcome]
                _, paid, there = _moved(held, amounts[outcome], after, node, ahead, step, rules)
                if at(there) != here:
                    flow[at(there)] += max(visits * chance, TRACE)
                    in_layer += earning * chance * paid
        due += in_layer
    return due
