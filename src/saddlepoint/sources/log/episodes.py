"""A sample's rows as whole episodes, and what each is sure to have earned as it goes."""

import math
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, spanned
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.betting import mixture_bound
from saddlepoint.sources.log.extremes import SIDES, Extremes
from saddlepoint.sources.log.setting import Setting


class Episodes:
    """E episodes of n rows in all, without those past the limit. Amounts are discounted to the start."""

    def __init__(self, setting: Setting, rows: int | None = None) -> None:
        """From the sample's first `rows`, or all."""
        self.setting, sample, counts = setting, setting.log.sample.rows(slice(rows)), setting.log.counts
        begins = np.flatnonzero(sample.first)
        lengths = np.diff(begins, append=len(sample)).clip(max=min(setting.horizon or math.inf, len(sample)))
        self.edges: Indices = offsets(lengths)
        self.step = np.arange(self.edges[-1]) - self.edges[:-1].repeat(lengths)
        self.rows = self.step + begins.repeat(lengths)
        outcome = sample.outcome.take(self.rows).astype(np.intp)
        self.state, self.action = counts.state.take(outcome), counts.action.take(outcome)
        self.ended = (counts.successor == ENDED).take(outcome)
        self._steps = np.arange(lengths.max(initial=0))
        self.weight: Floats = np.power(float(setting.discount), self._steps).take(self.step)
        self.rewards = sample.rewards.take(self.rows, axis=0)
        self.rewards *= self.weight[:, None]
        # (n,) each row's place among the log's features.
        self.described = self.state if setting.log.listed else self.rows * bool(setting.log.state_columns)
        self.firsts, self.lasts = self.edges[:-1], self.edges[1:] - 1
        # What a changing rule earned is an average over all times, so its episodes count in any order.
        changing = setting.log.chronological
        self.mingled = np.random.default_rng(0).permutation(self.lasts) if changing else self.lasts
        # Only where the user lets what was seen stand for what can happen.
        self.limit = setting.longest_episode if setting.ranges.trusting and setting.open_ended else None
        self.extremes = Extremes(setting.ranges, setting.criterion, self.limit)

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def propensity(self) -> Floats:
        assert self.setting.log.sample.propensity is not None
        written = self.setting.log.sample.propensity.take(self.rows)
        return written.clip(1e-100, out=written)

    @cached_property
    def rounding(self) -> Floats:
        """(n,) how far each row's true propensity may be from the one that was written."""
        return self.setting.rounding[self.rows]

    @cached_property
    def most_rounding(self) -> float:
        return float(self.rounding.max())

    @cached_property
    def earned(self) -> Floats:
        """(n, J) up to and with each row. Summed within each episode, so that no other's size blurs it."""
        return _running_sums(self.rewards, self.step)

    def worst(self, row: Floats) -> float:
        """The least that an episode's total of `row @ rewards` can be."""
        return float(spanned(row, self.extremes.totals)[0])

    def clearance(self, row: Floats, rows: Indices | None = None) -> Floats:
        """How far above `worst` that total is sure to end, after each of these rows, or of all."""
        step, ended, earned = self.step, self.ended, self.earned
        if rows is not None:
            step, ended, earned = step.take(rows), ended.take(rows), earned.take(rows, axis=0)
        found, stops = np.zeros(len(step)), np.append(ENDED, self._steps + 1)
        for at in np.flatnonzero(row).tolist():
            offset = abs(row[at]) * self.extremes.offsets(int(row[at] < 0), stops)[:, at]
            _add_clearance(step, ended, earned, at, float(row[at]), offset, found)
        return found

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

    def rates(self, count: int) -> Floats:
        """(J,) the mean rewards of a step in the first `count` episodes."""
        return np.einsum("nj->j", self.rewards[: self.edges[count]]) / self.weight[: self.edges[count]].sum()

    def _totals(self, count: int) -> Floats:
        earned = self.earned.take(self.lasts[:count], axis=0)
        return earned + self.unrecorded[:count, None] * self.rates(count)

    def returns(self, count: int) -> Floats:
        """(rows, J) from each row of the first `count` episodes on, with the usual rate where they stop."""
        end, lengths = self.edges[count], np.diff(self.edges[: count + 1])
        ahead = self._totals(count).repeat(lengths, axis=0) - self.earned[:end] + self.rewards[:end]
        # Where the discount has all but run out, the difference is rounding.
        return np.where(self.weight[:end, None] > 1e-9, ahead, 0) / self.weight[:end, None].clip(1e-9)

    @cached_property
    def behaviour(self) -> tuple[Floats, Floats]:
        """(J,) the mean of the logged totals, and its standard error."""
        return mean_and_error(self._totals(len(self)))

    def logged_intervals(self, columns: list[int], log_risks: Floats) -> Floats:
        """(2, columns) for the totals of the logged behaviour."""
        axes = np.eye(self.rewards.shape[1])
        bounds = [
            [
                mixture_bound(self.clearance(SIDES[side] * axes[column], self.mingled), risk)
                for column, risk in zip(columns, risks, strict=True)
            ]
            for side, risks in enumerate(log_risks)
        ]
        return self.extremes.totals[:, columns] + SIDES * np.array(bounds)


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """(J,) of `samples` (n, J). NumPy is several times faster along rows than down a few columns."""
    columns = np.ascontiguousarray(samples.T)
    return columns.mean(axis=1), columns.std(axis=1) / math.sqrt(len(samples))


@kernel
def _running_sums(rewards: Floats, step: np.ndarray) -> Floats:
    sums = np.empty_like(rewards)
    for row in range(len(step)):
        for column in range(rewards.shape[1]):
            sums[row, column] = rewards[row, column] + (sums[row - 1, column] if step[row] else 0.0)
    return sums


@kernel
def _add_clearance(
    step: np.ndarray, ended: Mask, earned: Floats, column: int, weight: float, offset: Floats, found: Floats
) -> None:
    """`offset` is for an episode that has ended, and then for one that goes on after each step."""
    for row in range(len(step)):
        found[row] += max(0.0, weight * earned[row, column] + offset[0 if ended[row] else step[row] + 1])
