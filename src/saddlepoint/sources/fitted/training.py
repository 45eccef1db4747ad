"""The target game between measured policies, against targets tightened by what the check will need."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening
from saddlepoint.sources.fitted.candidates import Candidate, MeasuringOracle
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.judge import Judge
from saddlepoint.targets.play import Outcome, play

_MEASURING, _MEASURING_ROUNDS = 0.15, 5  # a share of all steps
_FEWEST_CHECKED = 25  # episodes; a shorter check would settle nothing, so the search gets its steps
_LONG_SEARCH = 0.7
_ERRORS = 2.0  # standard errors kept in hand, for luck in measuring and in the check
_COMFORTABLE = 1.0  # without an objective, the search ends at twice the slack that the check needs
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Plan:
    """A mixture of measured policies."""

    members: list[Candidate]
    shares: Floats

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(member.episodes) for member in self.members])

    @property
    def totals(self) -> Floats:
        return self.shares @ np.array([member.response.values for member in self.members])

    @property
    def policy(self) -> MixturePolicy:
        return MixturePolicy(tuple(member.policy for member in self.members), self.shares)


class Training(Budget):
    """As a budget, it lasts while steps remain for the search."""

    def __init__(self, judge: Judge, oracle: MeasuringOracle) -> None:
        self.history: list[tuple[int, Floats]] = []  # steps used, and the best mixture's totals by then
        self._judge, self._sampler, self._oracle, self._episodes = (
            judge,
            judge.sampler,
            oracle,
            oracle.episodes,
        )
        self._tightened = judge.linear()

    def remains(self) -> bool:
        return (
            self._sampler.used < self._search_share() * self._sampler.budget and self._episodes.affordable > 1
        )

    def run(self) -> Plan:
        while True:
            outcome = self._play(self)
            plan = self._measure(self._oracle.trial_steps)
            if not self._tightened.has_objective and self._tightened.margin(plan.totals) >= _COMFORTABLE:
                return plan
            if not self.remains():
                break
            # Play has stalled. An inexact oracle may still do better with new experience or nearby weights.
            if self._judge.linear().margin(plan.totals) < 0 or len(self.history) % 3 == 0:
                self._oracle.explore()
            if self.remains():
                self._oracle.best_response(self._nearby_weights(outcome), 0.0)
        steps = self._sampler.used * _MEASURING / self._search_share()
        for _ in range(_MEASURING_ROUNDS):
            plan = self._measure(int(steps / _MEASURING_ROUNDS))
        return plan

    def _search_share(self) -> float:
        checked = (1 - self._oracle.share - _MEASURING) * self._sampler.budget / self._episodes.length
        return self._oracle.share if checked >= _FEWEST_CHECKED else _LONG_SEARCH

    def _play(self, budget: Budget) -> Outcome:
        known = [candidate.response for candidate in self._oracle.candidates]
        # The game would announce "met" from estimates, which only the check may do.
        with listening(None):
            return play(self._tightened, self._oracle, _TOLERANCE, budget, known)

    def _plan(self) -> Plan:
        members = self._play(Budget(0)).members
        return Plan([each.policy for _, each in members], np.array([share for share, _ in members]))

    def _measure(self, steps: int) -> Plan:
        """Run the best mixture's members again, since they were picked partly for their luck."""
        plan = self._plan()
        wanted = plan.shares * (plan.counts.sum() + steps / self._episodes.length)
        lacking = np.maximum(wanted - plan.counts, 0)
        for member, share in zip(plan.members, lacking / (lacking.sum() or 1), strict=True):
            if share > 0.1 and self._episodes.affordable > 1:
                self._oracle.measure_again(member, int(share * steps))
        for _ in range(2):
            self._tighten(plan)
            plan = self._plan()
        self.history.append((self._sampler.used, plan.totals))
        return plan

    def _tighten(self, plan: Plan) -> None:
        """Raise each target by what a rehearsal of the check, on the episodes seen so far, says it needs."""
        goal, sampler = self._judge.linear(), self._sampler
        steps = min(sampler.left, (1 - self._search_share() - _MEASURING) * sampler.budget)
        count = max(2.0, steps / min(self._episodes.length, sampler.length))
        products, variances = [], []
        for member in plan.members:
            seen = Evidence.none(len(goal.direction)).adding(member.totals, member.episodes[:, -1], 0)
            products.append(seen.products / seen.episodes)
            variances.append(seen.errors(goal.rows) ** 2)
        rehearsal = Evidence(count * np.tensordot(plan.shares, products, 1))
        bounds = self._judge.lower(goal.rows, rehearsal, self._judge.risk(1))
        # No check can pass a target on an objective without a range, so there is nothing to keep in hand.
        reach = np.nan_to_num(goal.rows @ plan.totals - bounds, posinf=0.0)
        doubt = np.sqrt(plan.shares**2 @ variances + rehearsal.errors(goal.rows) ** 2)
        needed = np.maximum(reach + _ERRORS * doubt, 1e-3 * goal.sizes)
        # With these as sizes, targets that cannot all be raised so far share the shortfall by their need.
        self._tightened = replace(goal, levels=goal.levels + needed, sizes=needed)

    def _nearby_weights(self, outcome: Outcome) -> Floats:
        goal, multipliers, rng = self._tightened, outcome.mixture.multipliers, self._sampler.rng
        jittered = multipliers * np.exp(rng.normal(0, 0.5, len(multipliers)))
        if outcome.optimised:
            return goal.direction + jittered @ goal.rows
        # A little weight on every target breaks ties in favour of those that hold for now.
        return (jittered + 0.1 * rng.random() / goal.sizes) @ goal.rows
