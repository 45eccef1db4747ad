"""How far totals run in a simulator, and how long its episodes are followed for that."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.ranges import EPISODE_LIMIT
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.rollouts.batches import Rollout

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator


class EpisodeRules:
    """`markov` lets an episode that the environment cuts off go on from a later visit to its observation."""

    def __init__(
        self, source: "MDP | Simulator", discount: float, limit: object, budget: int, markov: bool
    ) -> None:
        stated = None if limit is None else whole_number(limit, "episode_limit")
        within_limit("steps in a horizon", stated or 0)
        self.own = (
            replace(source.criterion, discount=discount) if isinstance(source, MDP) else Criterion(discount)
        )
        self.criterion = self.own.until(stated)  # what values are said to be
        if not isinstance(source, MDP):
            source.obeys_limit = discount == 1  # Under a discount, a time limit is no end.
        self._cut = cut = None if isinstance(source, MDP) else source.limit
        self.limit = self.criterion.horizon  # totals run to this many steps, if there is a limit
        # A limit of our own choosing stands in for the end of the episode only until one runs into it.
        self.limit_is_ours, self.overran = discount == 1 and not (self.limit or cut), False
        self.rejoining = (
            markov and discount < 1 and not (self.limit or isinstance(source, MDP) or source.continuous)
        )
        if discount == 1:
            self.limit = min(filter(None, (self.limit, cut)), default=EPISODE_LIMIT)
        self.length = self.limit or self._steps_that_count(budget)  # an episode is followed for no more
        if cut and not self.rejoining:
            self.length = min(self.length, cut)
        self._cut_offs: Counter[int] = Counter()  # by length, the episodes that the environment cut off
        self._longest = self._steps = 0
        self.ends = 0  # episodes that ended by themselves
        self.spliced = False

    def _steps_that_count(self, budget: int) -> int:
        """Longer episodes leave less of the total unknown, but there are fewer of them."""
        steps = self.own.steps_until(min(0.1, 30 / (1 - self.own.discount) / max(budget, 1)))
        steps = max(steps, min(self.own.steps_until(1e-3), budget // 30))  # A mean leaves the rest out.
        return int(min(steps, max(budget // 10, 1000)))  # A check sets aside the steps of an episode.

    def reach(self, steps: int | np.ndarray) -> Floats:
        """How many times its range an objective can still pay after `steps` of an episode, discounted."""
        return Criterion(self.own.discount, self.limit).remaining(steps)

    @property
    def lifetime(self) -> tuple[int | None, bool]:
        """The steps that totals run to, on average, and whether that is the same in every episode.

        At discount 1 an environment may cut its episodes off before the limit, without having declared it.
        """
        cuts = self._cut_offs
        if not cuts or self.own.discount < 1:
            return self.limit, True
        return round(sum(steps * cuts[steps] for steps in cuts) / cuts.total()), min(cuts) >= self._longest

    @property
    def undeclared_cut(self) -> int | None:
        """The latest step before the limit at which the environment has ended totals by cutting them off."""
        return max(self._cut_offs, default=None) if self.own.discount == 1 else None

    @property
    def as_discount(self) -> Criterion:
        """How a stationary policy sees a limit that ends episodes: as a discount of the same mean length."""
        return Criterion(1 - 1 / float(self.reach(0) - self.reach(self.lifetime[0] or 1)))

    def note(self, rollout: Rollout) -> None:
        self.overran |= self.overruns(rollout) > 0
        self.spliced |= self.rejoining and len(rollout.cut_offs) > 0
        self._cut_offs.update(each for each in rollout.cut_offs if each < (self.limit or np.inf))
        self._longest = int(rollout.lengths.max(initial=self._longest))
        self._steps, self.ends = self._steps + rollout.steps, self.ends + int(rollout.ended.sum())

    def overrun(self) -> str:
        """Why there is no verdict once an episode has run into a limit of our own."""
        return (
            f"Some episodes have not ended after {self.limit:,} steps. Give an episode_limit, "
            "to say how far totals run, or a discount below 1."
        )

    def overruns(self, rollout: Rollout) -> int:
        return int(self._overran(rollout).sum())

    def _overran(self, rollout: Rollout) -> np.ndarray:
        return ~rollout.ended & (rollout.lengths == self.limit) & self.limit_is_ours

    def no_evidence(self, objectives: int, may_thin: bool) -> Evidence:
        """For a new check, which thins its episodes if they are long.

        Steps are then better spent on more episodes than on rewards that weigh little.
        """
        discount, longest = (
            self.own.discount,
            min([self._cut or np.inf, self.limit or np.inf, *self._cut_offs]),
        )
        lasting = 2 * self.ends < self._steps * (1 - discount) and longest * (1 - discount) > 3
        if not (may_thin and lasting and discount >= 0.5):
            return Evidence.none(objectives)
        return Evidence.none(objectives, discount**0.5, float((1 - discount**0.5) * self.reach(0)))

    def added(self, evidence: Evidence, rollout: Rollout) -> Evidence:
        """`evidence` with the episodes of a check."""
        if rollout.planned is None:
            # At discount 1, the environment's own cut-off is where totals end.
            tails = np.where(rollout.ended | (self.own.discount == 1), 0, self.reach(rollout.lengths))
            # One that ran into a limit of our own is not whole, though nothing says how much it lacks.
            tails = tails + np.finfo(np.float64).tiny * self._overran(rollout)
            return evidence.adding(rollout.totals, tails, rollout.steps, self.overruns(rollout))
        # Step t counts decay ** t and is reached with chance survival ** t, which makes up the discount.
        decay, reach = self.own.discount / evidence.survival, self.reach(0)
        beyond = decay ** np.minimum(rollout.planned, self.limit or np.inf)
        tails = np.where(rollout.ended, 0, reach * (decay**rollout.lengths - beyond).clip(0))
        return evidence.adding(evidence.mean_weight * rollout.totals, tails, rollout.steps, 0, 1 - beyond)

    def describe(self, evidence: Evidence) -> str:
        """As an assumption."""
        if self.limit:
            cut = f", which cut off {evidence.unfinished:,} episodes" if evidence.unfinished else ""
            own = "" if self.lifetime[0] == self.limit else ", or until the environment cuts them off"
            return f"totals run to at most {self.limit:,} steps{cut}{own}."
        rejoined = "an episode that is cut off goes on from a later visit to the same observation, and "
        return f"{rejoined * self.spliced}what an episode would pay after it is cut off is in range."
