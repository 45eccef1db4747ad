"""The compiled search for the states and memories that an episode can come to."""

from typing import Any

import numpy as np

from saddlepoint.policies.memory import EXCESS, LISTING, added, settled_tally
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel

NOT_GUIDED, FULL, LOST = -1, 1, 2
_added, _settled = inner_kernel(added), inner_kernel(settled_tally)


@inner_kernel
def _slot(table: np.ndarray, known: np.ndarray, asked: np.ndarray, row: int) -> Any:
    """Where the hash `table` has the row of `known` that equals `asked[row]`, or else room for it."""
    code, mask = at(0), at(len(table) - 1)
    for column in range(asked.shape[1]):
        code = (code ^ asked[row, column] ^ (asked[row, column] >> at(32))) * at(0x9E3779B97F4A7C15)
        code ^= code >> at(29)
    slot = (code ^ (code >> at(32))) & mask
    while table[slot] >= 0:
        same = True
        for column in range(asked.shape[1]):
            same &= known[at(table[slot]), column] == asked[row, column]
        if same:
            break
        slot = (slot + at(1)) & mask
    return slot


@lean_kernel
def index_rows(table: np.ndarray, bits: np.ndarray) -> None:
    for row in range(len(bits)):
        table[_slot(table, bits, bits, row)] = row


@lean_kernel
def expand(counts: np.ndarray, model: Any, watched: Any, rules: Any, guide: Any, nodes: Any, out: Any) -> int:
    """Give nodes their pairs, in the order found. `counts` are the nodes done and found, pairs and outcomes.

    Node 0 comes before the start, and has a pair for each row of `origins`. The start's outcomes follow the
    model's own. Returns 0 when all are done, `FULL` for more room, or `LOST` where the guide has no action.
    """
    first_pair, first_outcome, successor, probability, terminal = model
    marks, gains, finals, cutoffs, tallies, origins, weights = watched
    discount, horizon, stop, looping, endless, average, widest = rules
    key_table, key_bits, first_entry, entry_pair, entry_share, fallback = guide[:6]
    columns, key, bits_of_key, key_clock, fades = guide[6:]
    table, rows, bits = nodes
    own_first_pair, own_first_outcome, source, share, due, own_successor, own_probability = out
    node, found, pairs, outcomes = counts[0], counts[1], counts[2], counts[3]
    events, clock, status = len(marks), len(weights) - 1, 0
    while node < found:
        if node and (found + widest >= len(rows) or max(pairs, outcomes) + widest >= len(source)):
            status = FULL
            break
        state, before = int(rows[node, 0]), int(rows[node, 1])
        ended = node > 0 and (terminal[state] or before >= stop)
        step = min(before + 1, clock) if node else 0
        begin, guided = 0, False
        end = 1 if node else len(origins)
        if node and not ended:
            begin, end = first_pair[state], first_pair[state + 1]
            if key_clock != NOT_GUIDED:
                for column in range(len(columns)):
                    key[0, column] = rows[node, columns[column]]
                key[0, 1] = min(before, key_clock)
                row = key_table[_slot(key_table, key_bits, bits_of_key, 0)]
                if row >= 0:
                    begin, end, guided = first_entry[row], first_entry[row + 1], True
                elif before >= fades and fallback[state] >= 0:
                    begin, end = fallback[state], fallback[state] + 1
                else:
                    status = LOST
                    break
        for entry in range(begin, end):
            pair = entry_pair[entry] if guided else entry
            source[pairs], share[pairs] = pair, 1.0
            if guided:
                share[pairs] = entry_share[entry]
            for event in range(events):
                due[pairs, event] = average and rows[node, 2 + event] == 1
            for tally in range(len(tallies)):
                due[pairs, events + tally] = 0
            if node and not ended:
                low, high = first_outcome[pair], first_outcome[pair + 1]
            elif not node:
                source[pairs], low, high = -1, first_outcome[-1], len(successor)
            else:
                source[pairs], low, high = -1, 0, 0
                own_successor[outcomes], own_probability[outcomes] = node, 1.0
                outcomes += looping
            for outcome in range(low, high):
                reached, chance = successor[outcome], probability[outcome]
                over = terminal[reached] or step >= horizon
                rows[found, 0], rows[found, 1] = reached, step
                for event in range(events):
                    flag = rows[node, 2 + event]
                    if flag == 0:
                        flag = marks[event, reached]
                        due[pairs, event] += chance * (flag == 1 and not average)
                    rows[found, 2 + event] = flag
                for tally in range(len(tallies)):
                    purpose, width, lean = tallies[tally, 0], tallies[tally, 1], tallies[tally, 2]
                    shrinking, excess = tallies[tally, 3] > 0, purpose == EXCESS
                    was = held = rows[node, 2 + events + tally] if node else origins[entry, tally]
                    gain, paid = gains[tally, outcome] if node else 0.0, 0.0
                    last = finals[tally, reached] if over and not (node and terminal[reached]) else 0.0
                    if np.isfinite(held):
                        if node:
                            way = tallies[tally, 6]
                            held = _added(held, gain, weights[before], discount, width, way, shrinking)
                        scale = (1.0 if shrinking else weights[step]) / width
                        if purpose == LISTING:
                            held += np.rint(scale * last)
                        else:
                            stage = min(step, cutoffs.shape[2] - 1)
                            least = last if over else cutoffs[tally, 0, stage, reached]
                            most = last if over else cutoffs[tally, 1, stage, reached]
                            rule = excess, lean, tallies[tally, 5], step >= tallies[tally, 4]
                            held, paid = _settled(held, held + scale * least, held + scale * most, *rule)
                        if endless:  # A run may rest anywhere, so it is always paid up to date.
                            paid += (held if excess else 1.0) if 0 < held < np.inf else 0.0
                            paid -= (was if excess else 1.0) if node and was > 0 else 0.0
                        if excess:
                            paid *= width * (weights[step] if shrinking else 1.0)
                    elif excess and held > 0 and (before < clock or discount == 1):
                        paid = weights[before] * gain
                    if excess and held == np.inf:
                        paid += weights[step] * last
                    rows[found, 2 + events + tally] = held + 0.0
                    due[pairs, events + tally] += chance * paid
                slot = _slot(table, bits, bits, found)
                if table[slot] < 0:
                    table[slot], found = found, found + 1
                own_successor[outcomes], own_probability[outcomes] = table[slot], chance
                outcomes += 1
            pairs += 1
            own_first_outcome[pairs] = outcomes
        node += 1
        own_first_pair[node] = pairs
    counts[0], counts[1], counts[2], counts[3] = node, found, pairs, outcomes
    return status
