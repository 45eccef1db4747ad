"""How long a check would take, and which policy makes it short. This steers a run, and proves nothing."""

import numpy as np

from saddlepoint.planning.evaluation import occupancy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.sources.simulator.estimate import Proposal
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.upper_bound import best_total
from saddlepoint.targets.choosers import Candidate, Chooser

FEWEST_EPISODES = 30
LONG_CHECK = 300  # episodes
_NATS = 4.5  # about log(1 / risk) of a first check
_ALIKE = 1.25  # a ratio of episodes that is not worth acting on


class CheckCost:
    """Even without noise, a check has to rule out rare episodes at the worst end of the range."""

    def __init__(self, sampler: Sampler, goal: LinearGoal) -> None:
        self._sampler, self._goal = sampler, goal
        self._worst = -np.array([best_total(sampler, -row) for row in goal.rows])

    def _episodes(self, earned: Floats) -> float:
        levels = self._goal.levels
        if np.any(earned <= levels):
            return np.inf
        return max(FEWEST_EPISODES, _NATS * float(np.max(1 + (levels - self._worst) / (earned - levels))))

    def episodes(self, candidate: Candidate[Proposal]) -> float:
        return self._episodes(self._goal.rows @ candidate.totals)

    def length(self, candidate: Candidate[Proposal]) -> float:
        """Discounted steps are about all of a short episode, and half of one that is thinned."""
        sampler, proposal = self._sampler, candidate.policy
        counted = float(occupancy(proposal.model, proposal.strategy).sum())
        return min(sampler.length, max(1, counted * (1 + counted / float(sampler.rules.reach(0)))))

    def is_least(self, candidate: Candidate[Proposal]) -> bool:
        """Whether the ranges allow no policy that needs far fewer episodes."""
        best = np.array([best_total(self._sampler, row) for row in self._goal.rows])
        return self.episodes(candidate) <= _ALIKE * self._episodes(best)

    def quickest(self, oracle: Chooser[Proposal]) -> Candidate[Proposal]:
        """The best margin shares slack by the targets' sizes. A check needs it where the range is wide."""
        lead = oracle.choose()
        if not LONG_CHECK <= (episodes := self.episodes(lead)) < np.inf:
            return lead
        earned = self._goal.rows @ lead.totals
        share = _NATS / min(episodes, max(1, self._sampler.left / self.length(lead)))
        # Bernstein's width, for totals that vary by about their own size.
        other = oracle.choose(share * (earned - self._worst) + share**0.5 * np.abs(earned), optimise=False)
        return other if _ALIKE * self.episodes(other) < episodes else lead

    def rehearse(self, candidate: Candidate[Proposal]) -> tuple[Evidence, bool]:
        """Episodes that count for no verdict, until it is plain how a check would go; and if it will pass."""
        sampler, goal, seen = self._sampler, self._goal, None
        episodes = max(FEWEST_EPISODES, self.episodes(candidate) / 100)
        steps = int(min(episodes * self.length(candidate), sampler.used / 4))
        for _ in range(4):
            seen = sampler.check(candidate.policy.table, steps, seen)
            slack, errors = goal.rows @ seen.means - goal.levels, seen.errors(goal.rows)
            clear = seen.episodes >= FEWEST_EPISODES and bool(np.all(slack > 3 * errors))
            if clear or np.any(slack < -errors):
                break
        assert seen is not None
        return seen, clear
