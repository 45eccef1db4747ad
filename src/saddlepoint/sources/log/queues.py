"""Plays episodes forwards through a log: each step takes the next unused row of its state and action.

A row is thus handed to an episode by what came before it in the log alone, and never by how it turned out.
That is what makes the episodes independent, even after some have run out of rows.
"""

from typing import Any

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.problems.arrays import Floats, Indices, offsets, pair_keys, positions
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.choices import Choices
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample


class Queues:
    """The rows of a sample by pair, and within each pair in their own order."""

    def __init__(self, setting: Setting, sample: Sample) -> None:
        self._setting, self._sample, counts = setting, sample, setting.log.counts
        rows = np.bincount(sample.outcome, minlength=len(counts.pair))
        self._edges = offsets(np.bincount(counts.pair, rows).astype(np.int32))
        self._queue = _queued(sample.outcome, counts.pair, self._edges)
        self._keys = pair_keys(counts.state[counts.heads], counts.action[counts.heads])
        self._starts = counts.state[sample.outcome[sample.first & (not setting.known_start)]]
        self.ends = int(rows[counts.successor == ENDED].sum())
        self.most_episodes = len(sample) if setting.known_start else len(self._starts)

    def play(
        self, choices: Choices, blocks: np.ndarray, block: int, rng: np.random.Generator
    ) -> tuple[Floats, Indices]:
        """Episodes of so many `blocks` (n,), each of `block` steps, and discounted from its own beginning.

        Returns what each block earned, episode by episode, and the step at which each stopped, or ENDED.
        """
        sample, setting, log = self._sample, self._setting, self._setting.log
        pair, size = positions(self._keys, pair_keys(choices.state, choices.action)), len(log.states)
        first = offsets(blocks)
        earned, stopped = np.zeros((first[-1], sample.rewards.shape[1])), np.empty(len(blocks), np.int32)
        played = _play(
            (choices.first_entries(size), pair, np.array(choices.probability), size * (choices.stages > 1)),
            (self._edges, self._queue, sample.outcome, log.counts.successor, sample.rewards),
            (self._starts, np.cumsum(setting.start)),
            (first, block, setting.horizon or np.iinfo(np.int32).max),
            setting.discount,
            rng,
            earned,
            stopped,
        )
        return earned[: first[played]], stopped[:played]


@kernel
def _queued(outcome: Indices, pair: np.ndarray, edges: Indices) -> Indices:
    queue, free = np.empty(len(outcome), np.int32), edges.copy()
    for row in range(len(outcome)):
        queue[free[pair[outcome[row]]]] = row
        free[pair[outcome[row]]] += 1
    return queue


@kernel(inline="always")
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
    lengths: tuple[Indices, int, int],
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
    first_block, block, horizon = lengths
    for episode in range(len(stopped)):
        if dry > 16 + episode // 2:  # The queues are used up, so more episodes would only loosen the bounds.
            return episode
        state = starts[episode] if len(starts) else draw_start(cumulative_start, rng)
        step, weight, now = 0, 1.0, 0
        limit = min(horizon, block * (first_block[episode + 1] - first_block[episode]))
        while step < limit and state != ENDED:
            node = step * nodes_a_step + state
            if first_entry[node] == first_entry[node + 1]:
                break
            pair, row, went_on = entry_pair[draw(first_entry, probability, node, rng)], -1, False
            if pair < 0 or edges[pair] == edges[pair + 1]:
                break
            end = np.int64(edges[pair + 1])
            place = _first_from(queue, np.int64(edges[pair]), end, latest[pair], now)
            while row < 0:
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
