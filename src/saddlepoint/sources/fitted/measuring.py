"""Policies as the target game sees them: by what they earned in real episodes."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.fitted.episodes import GatheredEpisodes

_TRIALS = 30
_WELL_MEASURED = 0.15  # of the most steps that any policy has had


@dataclass(eq=False)
class MeasuredPolicy:
    policy: Policy
    episodes: Floats  # (n, J + 1) as from `GatheredEpisodes.run`
    steps: int  # that they took

    @property
    def totals(self) -> Floats:
        return self.episodes[:, :-1]

    @property
    def response(self) -> "Response[MeasuredPolicy]":
        """Without a bound: a learner that found nothing better has not shown that nothing is."""
        return Response(self, self.totals.mean(axis=0))


class MeasuringOracle(Oracle[MeasuredPolicy], ABC):
    """An oracle that measures each policy it proposes. `share` of all steps are for its search."""

    def __init__(self, episodes: GatheredEpisodes, share: float) -> None:
        self.episodes, self.share = episodes, share
        self.trial_steps = max(150, int(share * episodes.sampler.budget / _TRIALS))
        self.measured: list[MeasuredPolicy] = []

    @abstractmethod
    def propose(self, weights: Floats) -> Policy: ...

    @abstractmethod
    def explore(self) -> None:
        """Gather experience that no weights ask for."""

    def best_response(
        self, weights: Floats, accuracy: float, proving: bool = True
    ) -> Response[MeasuredPolicy]:
        policy = self.propose(weights)
        self.measured.append(MeasuredPolicy(policy, *self._run(policy, self.trial_steps)))
        return self.measured[-1].response

    def measure_again(self, measured: MeasuredPolicy, steps: int) -> None:
        episodes, taken = self._run(measured.policy, steps)
        measured.episodes, measured.steps = np.vstack([measured.episodes, episodes]), measured.steps + taken

    def _run(self, policy: Policy, steps: int) -> tuple[Floats, int]:
        before = self.episodes.sampler.used
        return self.episodes.run(policy, steps), self.episodes.sampler.used - before

    def shortlist(self, kept: Collection[MeasuredPolicy]) -> None:
        """Drop the others that were little measured: of many such, one always leads by luck alone.

        Steps count, since a policy that quits at once has many episodes for few of them.
        """
        least = _WELL_MEASURED * max(each.steps for each in self.measured)
        self.measured = [each for each in self.measured if each in kept or each.steps >= least]
