"""A sample's rows as whole episodes, and what each is sure to have earned as it goes."""

import math
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, offsets, spanned
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.betting import mixture_bound
from saddlepoint.sources.log.extremes import SIDES, Extremes
from saddlepoint.sources.log.setting import Setting


class Episodes:
    """E episodes of n rows in all, without those past the limit. Amounts are discounted to the start."""

    def __init__(self, setting: Setting) -> None:
        self.setting, sample, counts = setting, setting.log.sample, setting.log.counts
        place = np.arange(len(sample))
        opening = np.maximum.accumulate(np.where(sample.first, place, -1))
        self.rows = np.flatnonzero((opening >= 0) & (place - opening < (setting.horizon or math.inf)))
        self.step, outcome = (place - opening)[self.rows], sample.outcome[self.rows]
        self.edges: Indices = offsets(np.diff(np.flatnonzero(self.step == 0), append=len(self.rows)))
        self.state, self.action = counts.state[outcome], counts.action[outcome]
        self.ended = counts.successor[outcome] == ENDED
        self.weight: Floats = np.power(float(setting.discount), self.step)
        self.rewards = sample.rewards[self.rows] * self.weight[:, None]
        # (n,) each row's place among the log's features.
        self.described = self.state if setting.log.listed else self.rows * bool(setting.log.state_columns)
        self.firsts, self.lasts = self.edges[:-1], self.edges[1:] - 1
        # Only where the user lets what was seen stand for what can happen.
        self.limit = setting.longest_episode if setting.ranges.trusting and setting.open_ended else None
        self.extremes = Extremes(setting.ranges, setting.criterion, self.limit)

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def rounding(self) -> Floats:
        """(n,) how far each row's true propensity may be from the one that was written."""
        return self.setting.rounding[self.rows]

    @cached_property
    def most_rounding(self) -> float:
        return float(self.rounding.max())

    def before(self, running: Floats) -> Floats:
        """A running amount (n,) as it stood before each row."""
        return np.where(self.step == 0, 0, np.roll(running, 1))

    @cached_property
    def earned(self) -> Floats:
        """(n, J) up to and with each row. Summed within each episode, so that no other's size blurs it."""
        earned, reach = self.rewards.copy(), 1
        while len(later := np.flatnonzero(self.step >= reach)):
            earned[later], reach = earned[later] + earned[later - reach], 2 * reach
        return earned

    @cached_property
    def _clearances(self) -> list[Floats]:
        stopped = np.where(self.ended, ENDED, self.step + 1).astype(np.int32)
        return [self.extremes.clearances(side, self.earned, stopped) for side in (0, 1)]

    def worst(self, row: Floats) -> float:
        """The least that an episode's total of `row @ rewards` can be."""
        return float(spanned(row, self.extremes.totals)[0])

    def clearance(self, row: Floats) -> Floats:
        """(n,) how far above `worst` that total is sure to end, after each row."""
        terms = (abs(row[at]) * self._clearances[int(row[at] < 0)][:, at] for at in np.flatnonzero(row))
        return sum(terms, np.zeros(len(self.rows)))

    @cached_property
    def unrecorded(self) -> Floats:
        """(E,) about how many discounted steps each episode had still to go, when its rows stopped."""
        lasts, criterion = self.lasts, self.setting.criterion
        usual = len(self.rows) / max(float(self.ended.sum()), 1e-9)
        fading = 1 - criterion.discount * (1 - 1 / usual)
        left = np.minimum(
            criterion.remaining(self.step[lasts] + 1), criterion.discount * self.weight[lasts] / fading
        )
        return left * ~self.ended[lasts]

    def returns(self, count: int) -> Floats:
        """(rows, J) from each row of the first `count` episodes on, with the usual rate where they stop."""
        end, lengths = self.edges[count], np.diff(self.edges[: count + 1])
        rate = self.rewards[:end].sum(axis=0) / self.weight[:end].sum()
        totals = self.earned[self.lasts[:count]] + self.unrecorded[:count, None] * rate
        ahead = totals.repeat(lengths, axis=0) - self.earned[:end] + self.rewards[:end]
        # Where the discount has all but run out, the difference is rounding.
        return np.where(self.weight[:end, None] > 1e-9, ahead, 0) / self.weight[:end, None].clip(1e-9)

    @cached_property
    def behaviour(self) -> tuple[Floats, Floats]:
        """(J,) the mean of the logged totals, and its standard error."""
        totals = self.returns(len(self))[self.firsts]
        return totals.mean(axis=0), totals.std(axis=0) / math.sqrt(len(self))

    def logged_intervals(self, columns: list[int], log_risks: Floats) -> Floats:
        """(2, columns) for the totals of the logged behaviour."""
        bounds = [
            [
                mixture_bound(side[self.lasts, column], risk)
                for column, risk in zip(columns, risks, strict=True)
            ]
            for side, risks in zip(self._clearances, log_risks, strict=True)
        ]
        return self.extremes.totals[:, columns] + SIDES * np.array(bounds)
