"""Bounds a policy's totals by episodes that are replayed from a log's own rows.

Where the rows run out, the rest of an episode counts as the worst for a lower bound, and as the best for an
upper one. docs/methods/logs.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.sources.confidence import lower_ratio
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.choices import Choices
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.extremes import SIDES, Extremes, over_steps
from saddlepoint.sources.log.queues import Queues
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample

_AMPLE = 1000  # steps; at discount 1, estimates alone never raise the limit past this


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
    leaning: Mask  # (2, J) the ends that hold only for episodes that end within the limit
    outlasted: bool  # the limit was not the user's, and episodes go past it
    strayed: Mask  # (J,) a replayed episode's total lay outside its stated range


class Replay:
    def __init__(self, setting: Setting, sample: Sample) -> None:
        self.setting, self.sample, self._queues = setting, sample, Queues(setting, sample)
        most, ranges = self._queues.most_episodes, setting.ranges
        self.schemes = [Scheme(1.0, 1.0, most)]
        # Where episodes are long, rows are better spent on more episodes than on steps that weigh little.
        horizons = len(sample) * (1 - setting.discount)
        long = self._queues.ends < horizons / 2 and (setting.horizon or math.inf) * (1 - setting.discount) > 2
        if (
            0.5 <= setting.discount < 1
            and long
            and (np.isfinite(ranges.ends) | np.isinf(ranges.totals)).any()
        ):
            self.schemes = [
                Scheme(1.0, 0.25, most),
                Scheme(setting.discount**0.5, 0.75, min(most, int(horizons))),
            ]

    def limit(self, estimate: LogModel, strategy: Strategy) -> int:
        """The most steps in an episode. At discount 1, so many that none is expected to reach it."""
        setting = self.setting
        if setting.discount < 1:
            return setting.discounted_steps(len(self.sample))
        if setting.horizon:
            return setting.horizon
        episodes = max(2000, min(self._queues.most_episodes, self._queues.ends))
        most = max(_AMPLE, 10 * setting.longest_episode)
        return max(setting.longest_episode, estimate.length(strategy, 0.01 / episodes, most))

    def run(self, choices: Choices, estimate: LogModel, risks: Floats, blind: bool) -> Replayed:
        """Intervals whose ends fail with at most the `risks` (2, J), if `choices` owe nothing to the rows.

        A `blind` policy takes an action that was never tried, of which only the user's word says anything.
        """
        setting, strategy = self.setting, estimate.strategy(choices)
        limit, rng = self.limit(estimate, strategy), np.random.default_rng(setting.seed)
        whole, *thinned = self.schemes
        earned, stopped = self._queues.play(choices, np.full(whole.episodes, limit), setting.discount, rng)
        outlasted = setting.open_ended and bool(
            np.any(stopped == limit) or estimate.length(strategy, 1e-3, limit + 1) > limit
        )
        ranges = setting.vouched if blind else setting.ranges
        extremes = Extremes(ranges, setting.criterion, None if blind or outlasted else limit)
        stepwise = np.isfinite(ranges.ends)  # Thinning needs the range of a step.
        clearances = [extremes.clearances(side, earned, stopped) for side in (0, 1)]
        log_risks = np.log(risks * np.where(stepwise, whole.risk, 1))
        intervals = extremes.totals + SIDES * _bounds(clearances, np.ones((len(stopped), 1)), log_risks)
        for scheme in thinned if stepwise.any() else ():
            found = self._thinned(choices, scheme, ranges.ends, rng, np.log(risks * scheme.risk))
            intervals = SIDES * np.maximum(SIDES * intervals, SIDES * found)
        complete = earned[(stopped == ENDED) | (stopped == (setting.horizon or ENDED))]
        return Replayed(intervals, limit, extremes.leaning, outlasted, extremes.strayed(complete))

    def _thinned(
        self, choices: Choices, scheme: Scheme, ends: Floats, rng: np.random.Generator, log_risks: Floats
    ) -> Floats:
        """From episodes of random length. Their reward per unit of weight is the discounted rate."""
        setting, decay = self.setting, self.setting.discount / scheme.survival
        lengths = rng.geometric(1 - scheme.survival, scheme.episodes)
        lengths = np.minimum(lengths, setting.horizon) if setting.horizon else lengths
        earned, stopped = self._queues.play(choices, lengths, decay, rng)
        lengths = lengths[: len(stopped)]
        spent, weight = (
            1 - decay ** steps[:, None] for steps in (np.where(stopped == ENDED, lengths, stopped), lengths)
        )
        clearances = [
            sign * np.isfinite(end) * (earned * (1 - decay) - spent * np.where(np.isfinite(end), end, 0))
            for sign, end in zip(SIDES, ends, strict=True)
        ]
        rates = ends + SIDES * _bounds(clearances, weight, log_risks)
        return over_steps(rates, setting.criterion.remaining(0))


def _bounds(clearances: list[Floats], weight: Floats, log_risks: Floats) -> Floats:
    """(2, J) lower bounds on the mean of each side's clearances (n, J), per unit of `weight`.

    Each is the best over the first so many episodes, because the later ones run out of rows.
    """
    if not len(weight):
        return np.zeros(log_risks.shape)
    edges = np.unique(np.geomspace(1, len(weight), 200).round().astype(np.int64))

    def sums(samples: Floats) -> Floats:
        return np.cumsum(np.add.reduceat(samples, np.append(0, edges[:-1])), axis=0)

    bounds, weights, squared_weights = [], sums(weight), sums(weight**2)
    for clearance, log_risk in zip(clearances, log_risks, strict=True):
        products = sums(clearance**2), sums(clearance * weight), squared_weights
        bounds.append(lower_ratio(sums(clearance), weights, products, log_risk).max(axis=0))
    return np.array(bounds)
