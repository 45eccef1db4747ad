"""Plays episodes from a log: each step takes the next unused row of its state and action.

An empty queue says something of the rows that are still unread. So either episodes only go forward through
the log, which keeps them independent after some have run out of rows, or the first to run out is the last.
"""

from typing import Any

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets, pair_keys, positions
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.flows import Stacks
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample


class Queues:
    """The rows of a sample by pair, and within each pair in their own order.

    With the `propensities` (pairs,) of all the actions that a policy takes in a state, its rows are pooled.
    """

    def __init__(self, setting: Setting, sample: Sample, propensities: Floats | None = None) -> None:
        self._setting, self._sample, counts = setting, sample, setting.log.counts
        self._propensities, self._by_pair = propensities, _sorted(sample.outcome, counts.pair)
        self._keys = pair_keys(counts.state[counts.heads], counts.action[counts.heads])
        self._starts = counts.state[sample.outcome[sample.first & (not setting.known_start)]]
        self.logged_episodes = int(np.count_nonzero(sample.first))
        self.ends = int(np.count_nonzero((counts.successor == ENDED)[sample.outcome]))
        self.most_episodes = len(sample) if setting.known_start else len(self._starts)
        # A known start is drawn so often that its noise is small beside that of the rows.
        self.most_starts = len(sample) // 4 + 1000 if setting.known_start else len(self._starts)

    def _lined_up(
        self, choices: SupportedActions, rng: np.random.Generator, order: Indices | None
    ) -> tuple[np.ndarray, tuple[Indices, Indices]]:
        """Each entry's queue, and the queues, with their rows in this `order` or else in the log's.

        A pooled state has one. It keeps rows with a chance in proportion to policy / propensity, so the
        actions of those that are kept are draws from the policy.
        """
        pair, log = positions(self._keys, pair_keys(choices.state, choices.action)), self._setting.log
        if self._propensities is None or choices.stages > 1:
            return pair, self._by_pair if order is None else _sorted(
                self._sample.outcome, log.counts.pair, order
            )
        chance, size = np.append(self._propensities, 0)[pair], len(log.states)
        pooled = np.bincount(choices.state, chance == 0, size) == 0
        own, state = pooled[choices.state], log.counts.state[log.counts.heads]
        ratio, most = np.zeros(len(state)), np.full(size, 1e-300)
        np.add.at(ratio, pair[own], choices.probability[own] / chance[own])
        np.maximum.at(most, state, ratio)
        queue = np.where(pooled[state], np.searchsorted(state, state), np.arange(len(state)))
        row_pair = log.counts.pair[self._sample.outcome]
        kept = rng.random(len(row_pair)) < np.where(pooled[state], ratio / most[state], 1)[row_pair]
        lines = _sorted(
            np.where(kept, row_pair, len(state)).astype(np.int32), np.append(queue, len(state)), order
        )
        return np.where(pair < 0, pair, queue[pair]), lines

    def _shuffled(self, rng: np.random.Generator) -> Indices:
        """The rows, with the logged episodes in a new order."""
        begins = np.union1d(0, np.flatnonzero(self._sample.first))
        turn = rng.permutation(len(begins))
        lengths = np.diff(begins, append=len(self._sample))[turn]
        shift = (begins[turn] - offsets(lengths)[:-1]).repeat(lengths)
        return (np.arange(len(self._sample)) + shift).astype(np.int32)

    def _in_turn(self, edges: Indices, queue: Indices) -> tuple[Indices, Indices]:
        """The queues as they are read from the top, with no row that lacks a successor."""
        successor = self._setting.log.counts.successor
        if UNRECORDED not in successor:
            return edges, queue
        return _completed(edges, queue, frozen(self._sample.outcome), successor)

    def stacks(self, choices: SupportedActions, rng: np.random.Generator) -> Stacks:
        """For steady `choices`, the rows of just the queues that they use."""
        sample, setting = self._sample, self._setting
        pair, (edges, queue) = self._lined_up(choices, rng, None)
        used = np.isin(np.arange(len(edges) - 1), pair)
        edges, queue = self._in_turn(offsets(np.diff(edges) * used), queue[used.repeat(np.diff(edges))])
        starts = self._starts
        if setting.known_start:
            starts = rng.choice(len(setting.start), self.most_starts, p=setting.start).astype(starts.dtype)
        policy = choices.first_entries(len(setting.start)), pair, np.array(choices.probability)
        return Stacks(policy, edges, sample.outcome[queue], sample.rewards.take(queue, axis=0).T, starts)

    def play(
        self,
        choices: SupportedActions,
        blocks: np.ndarray,
        block: int,
        rng: np.random.Generator,
        forward: bool = True,
        shuffle: bool = False,
    ) -> tuple[Floats, Indices]:
        """Episodes of so many `blocks` (n,), each of `block` steps, and discounted from its own beginning.

        Returns what each block earned, episode by episode, and the step at which each stopped, or ENDED.
        Unless they must go `forward`, they take any unused row, and the first that finds none is the last.
        """
        sample, setting, log = self._sample, self._setting, self._setting.log
        pair, lines = self._lined_up(choices, rng, self._shuffled(rng) if shuffle else None)
        starts = rng.permutation(self._starts) if shuffle else self._starts
        size, first = len(log.states), offsets(blocks)
        lines = lines if forward else self._in_turn(*lines)
        earned, stopped = np.zeros((first[-1], sample.rewards.shape[1])), np.empty(len(blocks), np.int32)
        played = _play(
            (choices.first_entries(size), pair, np.array(choices.probability), size * (choices.stages > 1)),
            (*lines, sample.outcome, log.counts.successor, sample.rewards),
            (starts, np.cumsum(setting.start)),
            (first, block, setting.horizon or np.iinfo(np.int32).max, forward),
            setting.discount,
            rng,
            earned,
            stopped,
        )
        return earned[: first[played]], stopped[:played]


def _sorted(kind: Indices, queue: np.ndarray, order: Indices | None = None) -> tuple[Indices, Indices]:
    """Where each queue begins, and the rows in them, from each row's `kind` and each kind's `queue`."""
    edges = offsets(np.bincount(queue, np.bincount(kind, minlength=len(queue))).astype(np.int32))
    if order is None:
        return edges, _queued(frozen(kind), queue, edges)
    return edges, order[_queued(frozen(kind[order]), queue, edges)]


@kernel
def _queued(outcome: Indices, pair: np.ndarray, edges: Indices) -> Indices:
    queue, free = np.empty(len(outcome), np.int32), edges.copy()
    for row in range(len(outcome)):
        queue[free[pair[outcome[row]]]] = row
        free[pair[outcome[row]]] += 1
    return queue


@kernel
def _completed(
    edges: Indices, queue: Indices, outcome: Indices, successor: Indices
) -> tuple[Indices, Indices]:
    """Each row in turn says whether the episode ends, and the next with a successor how it goes on."""
    ends, rows, size = np.zeros(len(edges), np.int32), np.empty(len(queue), np.int32), 0
    for pair in range(len(edges) - 1):
        going, end = edges[pair], edges[pair + 1]
        for place in range(edges[pair], end):
            if successor[outcome[queue[place]]] != ENDED:
                while going < end and successor[outcome[queue[going]]] < 0:
                    going += 1
                if going == end:
                    break
                place, going = going, going + 1
            rows[size], size = queue[place], size + 1
        ends[pair + 1] = size
    return ends, rows[:size]


@kernel(forceinline=True)
def _first_from(queue: Indices, begin: Any, end: Any, near: int, row: int) -> int:
    """The first place from `begin` to `end` that holds `row` or a later one, by galloping from `near`."""
    low, high, stride = near, near, 1
    while high < end and queue[high] < row:
        low, high, stride = high + 1, min(end, high + stride), 2 * stride
    while low > begin and queue[low - 1] >= row:
        low, high, stride = max(begin, low - stride), low - 1, 2 * stride
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if queue[middle] < row else (low, middle)
    return low


@kernel
def _play(
    policy: tuple[Indices, np.ndarray, Floats, int],
    queues: tuple[Indices, Indices, Indices, Indices, Floats],
    origins: tuple[Indices, Floats],
    lengths: tuple[Indices, int, int, bool],
    discount: float,
    rng: np.random.Generator,
    earned: Floats,
    stopped: Indices,
) -> int:
    """Fills in `earned` and `stopped`, and returns the number of episodes."""
    first_entry, entry_pair, probability, nodes_a_step = policy
    edges, queue, outcome, successor, rewards = queues
    starts, cumulative_start = origins
    latest, dry = edges.astype(np.int64), 0
    skip = np.zeros(len(queue) + 1, np.int32)  # from a used place, how far ahead to look for an unused one
    first_block, block, horizon, forward = lengths
    for episode in range(len(stopped)):
        # Once the queues are used up, more episodes would only loosen the bounds.
        if dry > (16 + episode // 2) * forward:
            return episode
        state = starts[episode] if len(starts) else draw_start(cumulative_start, rng)
        step, weight, now = 0, 1.0, 0
        limit = min(horizon, block * (first_block[episode + 1] - first_block[episode]))
        while step < limit and state != ENDED:
            node = step * nodes_a_step + state
            pair, row, went_on = -1, -1, False
            if first_entry[node] < first_entry[node + 1]:
                pair = entry_pair[draw(first_entry, probability, node, rng)]
            if pair < 0 or edges[pair] == edges[pair + 1]:
                dry += not forward
                break
            begin, end, place = np.int64(edges[pair]), np.int64(edges[pair + 1]), latest[pair]
            if forward:
                place = _first_from(queue, begin, end, place, now)
            elif place < end:
                latest[pair], row = place + 1, queue[place]
            while forward and row < 0:
                while place < end and skip[place]:
                    skip[place] += skip[place + skip[place]]
                    place += skip[place]
                if place >= end:
                    break
                following, skip[place] = successor[outcome[queue[place]]], 1
                # A row without a successor shows that the episode went on, so the next such row stands in.
                went_on |= following == UNRECORDED
                if following >= 0 or not went_on:
                    row, latest[pair] = queue[place], place
            if row < 0:
                dry += 1
                break
            weight = discount * weight if step % block else 1.0
            for objective in range(rewards.shape[1]):
                earned[first_block[episode] + step // block, objective] += weight * rewards[row, objective]
            state, step, now = successor[outcome[row]], step + 1, row + 1
        stopped[episode] = ENDED if state == ENDED else step
    return len(stopped)
