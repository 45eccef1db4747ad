"""Bounds a policy's totals by episodes that are replayed from a log's own rows.

Where the rows run out, the rest of an episode counts as the worst for a lower bound, and as the best for an
upper one. docs/methods/logs.md has the proof.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets
from saddlepoint.runtime.threads import over_ranges
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.betting import mixture_bound
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.extremes import SIDES, Extremes, narrowest, over_steps
from saddlepoint.sources.log.flows import Staking, flow_bound
from saddlepoint.sources.log.queues import Queues
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import Sample

_AMPLE = 1000  # steps; at discount 1, estimates alone never raise the limit past this
_GOING_ON = 0.45  # about the chance that an episode goes on after a block
FOR_CHOSEN = 0.98  # the share of the risk for a scheme or a flow that is played beside the plain one
_FOR_TRIES = 0.75  # Their length is a matter of luck, so the plain scheme keeps a fair share.
_MOST_TRIES, _MOST_ROWS_TRIED = 16, 8_000_000  # the rows are those of all tries together
_FAINT = 0.02  # Flows know no clock, so they need a limit on episodes at which rewards weigh less than this.
_FEW_EPISODES = 500  # of the plain scheme, where flows bound every end


@dataclass(frozen=True)
class Scheme:
    """How the rows are replayed."""

    episodes: int  # at most
    block: int | None = None  # after each so many steps, an episode goes on with the chance of their discount
    forward: bool = True  # through the log; otherwise they take any rows, until one of them finds none
    tries: int = 1  # The best of so many plays counts, each with the logged episodes in a new order.

    @property
    def share(self) -> float:
        """Of the risk. Whole episodes that go forward are always played, and have the rest."""
        return (FOR_CHOSEN if self.block else 1.0) if self.forward else _FOR_TRIES / self.tries


@dataclass(frozen=True, eq=False)
class Tactics:
    """What other rows than those replayed suggest."""

    scheme: Scheme
    stakes: Indices  # (2, J) the favourite for each end, or -1
    stakings: Mapping[tuple[int, int], Staking]  # by side and objective, the ends that flows are to bound


@dataclass(frozen=True, eq=False)
class Replayed:
    # Intervals (2, J) whose ends fail with at most the given risks. They cross if the rows disagree.
    intervals: Callable[[Floats], Floats]
    limit: int  # the most steps in an episode
    leaning: Mask  # (2, J) the ends that hold only for episodes that end within the limit
    outlasted: bool  # the limit was not the user's, and episodes go past it
    strayed: Mask  # (J,) a replayed episode's total lay outside its stated range


class Replay:
    def __init__(self, setting: Setting, sample: Sample, propensities: Floats | None = None) -> None:
        self.setting, self.sample, self.propensities = setting, sample, propensities
        self._queues = Queues(setting, sample, propensities)
        most, ranges = self._queues.most_episodes, setting.ranges
        self.schemes = [Scheme(most)]
        # Where episodes are long, rows are better spent on more episodes than on steps that weigh little.
        horizons = len(sample) * (1 - setting.discount)
        long = self._queues.ends < horizons / 2 and (setting.horizon or math.inf) * (1 - setting.discount) > 2
        stepwise = 0.5 <= setting.discount < 1 and (np.isfinite(ranges.ends) | np.isinf(ranges.totals)).any()
        tries = min(_MOST_TRIES, _MOST_ROWS_TRIED // max(1, len(sample)), self._queues.logged_episodes)
        if stepwise and long:
            block = max(1, round(math.log(_GOING_ON, setting.discount)))
            self.schemes.append(
                Scheme(min(most, int(len(sample) * (1 - setting.discount**block) / block)), block)
            )
        elif tries > 1 and not setting.log.chronological:
            # Where an episode can cost far more than it usually does, a bound needs a long run with none dry.
            self.schemes.append(Scheme(most, None, False, tries))
        clockless = stepwise and setting.discount ** (setting.horizon or math.inf) < _FAINT
        self.flowing = self._queues.most_starts * bool(clockless)  # the starts of a flow, if there can be one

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
        self, choices: SupportedActions, estimate: LogModel, blind: bool, tactics: Tactics | None = None
    ) -> Replayed:
        """Its intervals hold if `choices` owe nothing to the rows.

        A `blind` policy takes an action that was never tried, of which only the user's word says anything.
        Only with `tactics` does the `estimate` owe nothing to these rows, and serve as a control variate.
        """
        modelled = choices.where(estimate.pairs.find(choices.state, choices.action) >= 0)
        setting, strategy = self.setting, estimate.strategy(modelled)
        limit, rng = self.limit(estimate, strategy), np.random.default_rng(setting.seed)
        scheme = tactics.scheme if tactics else [each for each in self.schemes if each.forward][-1]
        ranges = setting.vouched if blind else setting.ranges
        flows = self._flows(choices, tactics.stakings, ranges.ends, rng) if tactics else {}
        episodes = self.schemes[0].episodes
        if len(flows) == np.count_nonzero(np.isfinite(ranges.ends) | np.isfinite(ranges.totals)) > 0:
            scheme, episodes = self.schemes[0], min(episodes, _FEW_EPISODES)
        whole = partial(self._queues.play, choices, np.ones(episodes, np.int32), limit, rng)
        plays = [whole()]
        if scheme.tries > 1:
            tried = (whole(forward=False, shuffle=True) for _ in range(scheme.tries))
            plays.append(max(tried, key=lambda played: len(played[1])))
        earned, stopped = map(np.concatenate, zip(*plays, strict=True))
        outlasted = setting.open_ended and bool(
            np.any(stopped == limit) or estimate.length(strategy, 1e-3, limit + 1) > limit
        )
        extremes = Extremes(ranges, setting.criterion, limit if ranges.trusting and not outlasted else None)
        plain, *others = ([extremes.clearances(side, *each) for side in (0, 1)] for each in plays)
        stakes = tactics.stakes if tactics else np.full(ranges.ends.shape, -1)
        # The ends that the scheme serves. Blocks need the range of a step.
        served = np.isfinite(ranges.ends) if scheme.block else np.full(stakes.shape, bool(others))
        chosen = [(extremes.totals, each) for each in others]
        if scheme.block and served.any():
            rates = estimate.later_rates(strategy) if tactics else None
            chosen = [self._thinned(choices, scheme, ranges.ends, rates, rng)]
        flowing = np.zeros(stakes.shape, np.bool_)
        for end in flows:
            flowing[end] = True
        taken = np.where(flowing, FOR_CHOSEN, served * scheme.share * scheme.tries)

        def intervals(risks: Floats) -> Floats:
            poured = np.full(risks.shape, -np.inf)
            for end, bound in flows.items():
                poured[end] = bound(math.log(risks[end] * FOR_CHOSEN))
            known = np.subtract(poured, SIDES * extremes.totals, out=np.zeros(risks.shape), where=flowing)
            found = _bounds(plain, risks * (1 - taken), np.where(taken, -1, stakes), known)
            ends = narrowest(extremes.totals + SIDES * found, SIDES * poured)
            for worst, clearances in chosen:
                narrowed = narrowest(
                    ends, worst + SIDES * _bounds(clearances, risks * scheme.share, stakes, 0 * known)
                )
                ends = np.where(flowing, ends, narrowed)
            return ends

        complete = earned[(stopped == ENDED) | (stopped == (setting.horizon or ENDED))]
        return Replayed(intervals, limit, extremes.leaning, outlasted, extremes.strayed(complete))

    def _flows(
        self,
        choices: SupportedActions,
        stakings: Mapping[tuple[int, int], Staking],
        ends: Floats,
        rng: np.random.Generator,
    ) -> dict[tuple[int, int], Callable[[float], float]]:
        """The `flow_bound` of each end that has a staking, and a range for its steps."""
        if not stakings or choices.stages > 1:
            return {}
        stacks, asked = self._queues.stacks(choices, rng), [end for end in stakings if np.isfinite(ends[end])]
        dice, flows = rng.spawn(len(asked)), {}

        def pour(first: int, last: int) -> None:
            for end, own in zip(asked[first:last], dice[first:last], strict=True):
                flows[end] = flow_bound(stacks, self.setting, stakings[end], end, ends[:, end[1]], own)

        over_ranges(pour, len(asked), len(asked) * len(stacks.outcome))
        return flows

    def _thinned(
        self,
        choices: SupportedActions,
        scheme: Scheme,
        ends: Floats,
        rates: Floats | None,
        rng: np.random.Generator,
    ) -> tuple[Floats, list[Floats]]:
        """The worst scores (2, J) and each side's clearances (n, J), if episodes may stop after each block.

        One that stops is paid what the rest is expected to be worth at these `rates`, and each that goes on
        pays the fair premium for that, out of what it has earned.
        """
        assert scheme.block is not None
        criterion, block, discount = self.setting.criterion, scheme.block, self.setting.discount
        going, horizon = discount**block, criterion.horizon or math.inf
        blocks = rng.geometric(1 - going, scheme.episodes)
        earned, stopped = self._queues.play(choices, blocks, block, rng)
        blocks, known = blocks[: len(stopped)], np.isfinite(ends)[:, None]
        worst = over_steps(ends, criterion.remaining(0))
        first, counted = offsets(blocks)[:-1], np.where(stopped == ENDED, horizon, stopped)
        ends, inwards = np.where(known, ends[:, None], 0), SIDES[:, None] * known
        worth = np.zeros(ends.shape) if rates is None else (inwards * (rates - ends)).clip(0)
        balance = np.zeros((2, len(blocks), ends.shape[2]))
        for turn in range(blocks.max(initial=0)):
            live = np.flatnonzero(blocks > turn)
            steps = (counted[live, None] - turn * block).clip(0, block)
            paid = earned[first[live] + turn] - ends * (1 - discount**steps) / (1 - discount)
            held = balance[:, live] + (inwards * paid).clip(0)
            rest = (1 - discount ** max(0, horizon - (turn + 1) * block)) / (1 - discount)
            cover = held / (1 - going)
            if rates is not None:
                cover = np.minimum(cover, worth * rest)
            balance[:, live] = (held + cover * (going - (blocks[live, None] > turn + 1))).clip(0)
        return worst, list(balance)


def _bounds(clearances: list[Floats], risks: Floats, stakes: Indices, known: Floats) -> Floats:
    """(2, J) lower bounds on the mean of each side's clearances (n, J)."""
    sides = zip(clearances, np.log(risks), stakes, known, strict=True)
    return np.array([list(map(mixture_bound, side.T, *terms)) for side, *terms in sides])
