"""Bounds a policy's totals by episodes that are replayed from a log's own rows.

Where the rows run out, the rest of an episode counts as the worst for a lower bound, and as the best for an
upper one. docs/methods/logs.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask, offsets
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.betting import mixture_bound
from saddlepoint.sources.log.choices import Choices
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.extremes import SIDES, Extremes, narrowest, over_steps
from saddlepoint.sources.log.queues import Queues
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample

_AMPLE = 1000  # steps; at discount 1, estimates alone never raise the limit past this
_GOING_ON = 0.45  # about the chance that an episode goes on after a block


@dataclass(frozen=True)
class Scheme:
    """How long replayed episodes are."""

    block: int | None  # after each so many steps, an episode goes on with the chance of their discount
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
        self.schemes = [Scheme(None, 1.0, most)]
        # Where episodes are long, rows are better spent on more episodes than on steps that weigh little.
        horizons = len(sample) * (1 - setting.discount)
        long = self._queues.ends < horizons / 2 and (setting.horizon or math.inf) * (1 - setting.discount) > 2
        if (
            0.5 <= setting.discount < 1
            and long
            and (np.isfinite(ranges.ends) | np.isinf(ranges.totals)).any()
        ):
            block = max(1, round(math.log(_GOING_ON, setting.discount)))
            episodes = min(most, int(len(sample) * (1 - setting.discount**block) / block))
            self.schemes = [Scheme(None, 0.15, most), Scheme(block, 0.85, episodes)]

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

    def run(
        self, choices: Choices, estimate: LogModel, risks: Floats, blind: bool, held_out: bool = True
    ) -> Replayed:
        """Intervals whose ends fail with at most the `risks` (2, J), if `choices` owe nothing to the rows.

        A `blind` policy takes an action that was never tried, of which only the user's word says anything.
        The `estimate` serves as a control variate only if these rows were `held_out` of it.
        """
        setting, strategy = self.setting, estimate.strategy(choices)
        limit, rng = self.limit(estimate, strategy), np.random.default_rng(setting.seed)
        whole, *thinned = self.schemes
        earned, stopped = self._queues.play(choices, np.ones(whole.episodes, np.int32), limit, rng)
        outlasted = setting.open_ended and bool(
            np.any(stopped == limit) or estimate.length(strategy, 1e-3, limit + 1) > limit
        )
        ranges = setting.vouched if blind else setting.ranges
        extremes = Extremes(ranges, setting.criterion, limit if ranges.trusting and not outlasted else None)
        stepwise = np.isfinite(ranges.ends)  # Thinning needs the range of a step.
        clearances = [extremes.clearances(side, earned, stopped) for side in (0, 1)]
        log_risks = np.log(risks * np.where(stepwise & bool(thinned), whole.risk, 1))
        intervals = extremes.totals + SIDES * _bounds(clearances, log_risks)
        for scheme in thinned if stepwise.any() else ():
            rates = estimate.later_rates(strategy) if held_out else None
            found = self._thinned(choices, scheme, ranges.ends, rates, rng)
            bounds = _bounds(found, np.log(risks * scheme.risk))
            worst = over_steps(ranges.ends, setting.criterion.remaining(0))
            intervals = narrowest(intervals, worst + SIDES * bounds)
        complete = earned[(stopped == ENDED) | (stopped == (setting.horizon or ENDED))]
        return Replayed(intervals, limit, extremes.leaning, outlasted, extremes.strayed(complete))

    def _thinned(
        self, choices: Choices, scheme: Scheme, ends: Floats, rates: Floats | None, rng: np.random.Generator
    ) -> list[Floats]:
        """Each side's clearances (n, J), from episodes that may stop after each block.

        One that stops is paid what the rest is expected to be worth at these `rates`, and each that goes on
        pays the fair premium for that, out of what it has earned.
        """
        assert scheme.block is not None
        criterion, block, discount = self.setting.criterion, scheme.block, self.setting.discount
        going, horizon = discount**block, criterion.horizon or math.inf
        blocks = rng.geometric(1 - going, scheme.episodes)
        earned, stopped = self._queues.play(choices, blocks, block, rng)
        blocks, known = blocks[: len(stopped)], np.isfinite(ends)[:, None]
        first, counted = offsets(blocks)[:-1], np.where(stopped == ENDED, horizon, stopped)
        ends, inwards = np.where(known, ends[:, None], 0), SIDES[:, None] * known
        balance = np.zeros((2, len(blocks), earned.shape[1]))
        for turn in range(blocks.max(initial=0)):
            live = np.flatnonzero(blocks > turn)
            steps = (counted[live, None] - turn * block).clip(0, block)
            paid = earned[first[live] + turn] - ends * (1 - discount**steps) / (1 - discount)
            held = balance[:, live] + (inwards * paid).clip(0)
            rest = (1 - discount ** max(0, horizon - (turn + 1) * block)) / (1 - discount)
            cover = held / (1 - going)
            if rates is not None:
                cover = np.minimum(cover, (inwards * (rates - ends)).clip(0) * rest)
            balance[:, live] = (held + cover * (going - (blocks[live, None] > turn + 1))).clip(0)
        return list(balance)


def _bounds(clearances: list[Floats], log_risks: Floats) -> Floats:
    """(2, J) lower bounds on the mean of each side's clearances (n, J)."""
    return np.array(
        [list(map(mixture_bound, side.T, risks)) for side, risks in zip(clearances, log_risks, strict=True)]
    )
