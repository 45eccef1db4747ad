"""Plays a policy through a log's own rows, which yields fresh episodes without a simulator.

Each state and action has a queue of its rows. Taking an action draws the next row of its queue, and no row is
used twice, so the episodes are independent and true to the real system. Where a queue is empty, the rest of
the episode counts as the worst for a lower bound, and as the best for an upper one.
"""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, offsets, pair_keys, positions
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.confidence import lower_bound, lower_ratio
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.estimate import Choices, LogModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample

_SIDES = np.array([[1.0], [-1.0]])  # the lower ends of intervals, and the upper


@dataclass(frozen=True)
class Scheme:
    """How long replayed episodes are."""

    survival: float  # the chance to go on after each step; the rewards' weights make up for it
    risk: float  # its share of the whole
    episodes: int  # at most


@dataclass(frozen=True, eq=False)
class Replayed:
    intervals: Floats  # (2, J) of the expected totals; the ends may cross if early and late rows disagree
    limit: int  # the most steps in an episode
    unfinished: float  # the share of the episodes that reached the limit


class Replay:
    """The queues of some rows."""

    def __init__(self, setting: Setting, sample: Sample) -> None:
        self.setting, self.sample, counts = setting, sample, setting.log.counts
        rows = np.bincount(sample.outcome, minlength=len(counts.pair))
        self._edges = offsets(np.bincount(counts.pair, rows).astype(np.int32))
        self._queue = _queued(sample.outcome, counts.pair, self._edges)
        self._keys = pair_keys(counts.state[counts.heads], counts.action[counts.heads])
        self._starts = counts.state[sample.outcome[sample.first & setting.replays_starts]]
        most = len(self._starts) if setting.replays_starts else len(sample)
        self.schemes = [Scheme(1.0, 1.0, most)]
        # Where episodes are long, rows are better spent on more episodes than on steps that weigh little.
        horizons = len(sample) * (1 - setting.discount)
        if setting.discount >= 0.5 and rows[counts.successor == ENDED].sum() < horizons / 2:
            self.schemes = [
                Scheme(1.0, 0.25, most),
                Scheme(setting.discount**0.5, 0.75, min(most, int(horizons))),
            ]

    def limit(self, estimate: LogModel, strategy: Strategy) -> int:
        """The most steps in an episode. At discount 1, so many that next to none is expected to reach it."""
        setting = self.setting
        if setting.discount < 1:
            return setting.discounted_steps(len(self.sample))
        longest = setting.longest_episode
        needed = min(12 * (estimate.longest_stay(strategy) - 1) + 1, max(1000, 10 * longest))
        return setting.episode_limit or max(longest, round(needed))

    def run(self, choices: Choices, estimate: LogModel, risks: Floats) -> Replayed:
        """Intervals whose ends fail with at most the `risks` (2, J), if `choices` owe nothing to the rows."""
        setting, strategy = self.setting, estimate.strategy(choices)
        limit, rng = self.limit(estimate, strategy), np.random.default_rng(setting.seed)
        risks = risks / (1 + setting.few_starts)
        intervals, unfinished = setting.ranges.ends * setting.reach(0, limit), 0.0
        for scheme in self.schemes:
            log_risks = np.log(risks * scheme.risk)
            if scheme.survival == 1:
                found, unfinished = self._whole(
                    choices, np.full(scheme.episodes, limit), limit, rng, log_risks
                )
            else:
                found = self._thinned(choices, scheme, rng, log_risks)
            intervals = np.array([np.maximum(intervals[0], found[0]), np.minimum(intervals[1], found[1])])
        if setting.few_starts:
            rows = _SIDES[..., None] * np.eye(risks.shape[1])
            allowances = [
                start_allowance(setting, estimate.values(strategy, row), risks.min())
                for row in np.vstack(rows)
            ]
            intervals = intervals - _SIDES * np.reshape(allowances, risks.shape)
        return Replayed(intervals, limit, unfinished)

    def _whole(
        self, choices: Choices, lengths: np.ndarray, limit: int, rng: np.random.Generator, log_risks: Floats
    ) -> tuple[Floats, float]:
        """From episodes that run to the limit. Also returns the share that reached it."""
        setting = self.setting
        earned, stopped = self._play(choices, lengths, setting.discount, rng)
        whole, cut = setting.reach(0, limit), np.flatnonzero(stopped != ENDED)
        spent = np.tile(whole, (len(stopped), 1))
        spent[cut] -= setting.reach(stopped[cut], limit)
        bounds = _clearances(earned, spent, np.ones((len(stopped), 1)), setting.ranges.ends, log_risks)
        return setting.ranges.ends * whole + _SIDES * bounds, float(
            np.sum(stopped == limit) / max(1, len(stopped))
        )

    def _thinned(
        self, choices: Choices, scheme: Scheme, rng: np.random.Generator, log_risks: Floats
    ) -> Floats:
        """From episodes of random length. Their reward per unit of weight is the discounted rate."""
        setting, decay = self.setting, self.setting.discount / scheme.survival
        lengths = rng.geometric(1 - scheme.survival, scheme.episodes)
        earned, stopped = self._play(choices, lengths, decay, rng)
        lengths = lengths[: len(stopped)]
        spent, weight = (
            1 - decay ** steps[:, None] for steps in (np.where(stopped == ENDED, lengths, stopped), lengths)
        )
        bounds = _clearances(earned * (1 - decay), spent, weight, setting.ranges.ends, log_risks)
        return (setting.ranges.ends + _SIDES * bounds) / (1 - setting.discount)

    def _play(
        self, choices: Choices, lengths: np.ndarray, decay: float, rng: np.random.Generator
    ) -> tuple[Floats, Indices]:
        setting, sample, keys = self.setting, self.sample, pair_keys(choices.state, choices.action)
        pair = positions(self._keys, keys)
        earned, stopped = np.zeros((len(lengths), sample.rewards.shape[1])), np.empty(len(lengths), np.int32)
        played = _play(
            (choices.first_entries(len(setting.log.states)), pair, np.array(choices.probability)),
            (self._edges, self._queue, sample.outcome, setting.log.counts.successor, sample.rewards),
            (self._starts, np.cumsum(setting.start)),
            lengths,
            decay,
            rng,
            earned,
            stopped,
        )
        return earned[:played], stopped[:played]


def start_allowance(setting: Setting, values: Floats, risk: float) -> float:
    """How much less the true mix of starts may be worth than the logged one, by the estimated `values`."""
    if not setting.few_starts:
        return 0.0
    starts, values = setting.log.starts, values[:-1]
    above = values - values[~setting.log.terminal].min()
    bound = lower_bound(starts.sum(), starts @ above, starts @ above**2, math.log(risk))
    return float(setting.start @ above - bound)


def _clearances(earned: Floats, spent: Floats, weight: Floats, ranges: Floats, log_risks: Floats) -> Floats:
    """(2, J) how far the mean stays from each extreme, per unit of `weight`, if unseen steps are extreme.

    It is the best bound over the first so many episodes, because the later ones run out of rows.
    """
    if not len(earned):
        return np.zeros(ranges.shape)
    edges = np.unique(np.geomspace(1, len(earned), 200).round().astype(np.int64))

    def sums(samples: Floats) -> Floats:
        return np.cumsum(np.add.reduceat(samples, np.append(0, edges[:-1])), axis=0)

    bounds, weights, squared_weights = [], sums(weight), sums(weight**2)
    for sign, extreme, log_risk in zip(_SIDES, ranges, log_risks, strict=True):
        clearance = sign * (earned - spent * extreme)
        products = sums(clearance**2), sums(clearance * weight), squared_weights
        bounds.append(lower_ratio(sums(clearance), weights, products, log_risk).max(axis=0))
    return np.array(bounds)


@kernel
def _queued(outcome: Indices, pair: np.ndarray, edges: Indices) -> Indices:
    """The rows by pair, and within each pair in their own order."""
    queue, free = np.empty(len(outcome), np.int32), edges.copy()
    for row in range(len(outcome)):
        queue[free[pair[outcome[row]]]] = row
        free[pair[outcome[row]]] += 1
    return queue


@kernel
def _play(
    policy: tuple[Indices, np.ndarray, Floats],
    queues: tuple[Indices, Indices, Indices, Indices, Floats],
    origins: tuple[Indices, Floats],
    lengths: np.ndarray,
    decay: float,
    rng: np.random.Generator,
    earned: Floats,
    stopped: Indices,
) -> int:
    """Fills in what each episode earned, and the step where it stopped, or ENDED. Returns how many."""
    first_entry, entry_pair, probability = policy
    edges, queue, outcome, successor, rewards = queues
    starts, cumulative_start = origins
    head, dry = edges.copy(), 0
    for episode, limit in enumerate(lengths):
        if dry > 16 + episode // 2:  # The queues are used up, so more episodes would only loosen the bounds.
            return episode
        state = starts[episode] if len(starts) else draw_start(cumulative_start, rng)
        step, weight = 0, 1.0
        while step < limit and state != ENDED and first_entry[state] < first_entry[state + 1]:
            pair, row, went_on = entry_pair[draw(first_entry, probability, state, rng)], -1, False
            while row < 0 and pair >= 0 and head[pair] < edges[pair + 1]:
                following = successor[outcome[queue[head[pair]]]]
                # A row without a successor shows that the episode went on, so the next such row stands in.
                went_on |= following == UNRECORDED
                if following >= 0 or not went_on:
                    row = queue[head[pair]]
                head[pair] += 1
            if row < 0:
                dry += pair >= 0 and edges[pair] < edges[pair + 1]
                break
            for objective in range(rewards.shape[1]):
                earned[episode, objective] += weight * rewards[row, objective]
            state, step, weight = successor[outcome[row]], step + 1, weight * decay
        stopped[episode] = ENDED if state == ENDED else step
    return len(stopped)
