"""What a search expects of the policies near its own, and the best of them for given multipliers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen, sums_by
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.models import OpposedModel
from saddlepoint.sources.uncertain.flow import first_largest


@dataclass(frozen=True, eq=False)
class Nearby(ABC):
    """A quantity is the least of its own rows. Each is its level, plus the change in a concave gain."""

    quantity: np.ndarray  # (R,) 0 for the objective, and 1 + i for the slack of target i
    levels: Floats  # (R,)

    @abstractmethod
    def gains(self, policy: Floats) -> Floats:
        """(R,)"""

    @abstractmethod
    def best(self, multipliers: Floats, policy: Floats, floor: Floats) -> tuple[Floats, Floats]:
        """The policy with the most weighted gain among those at or above `floor` (L,), and its gains."""


@dataclass(frozen=True, eq=False)
class Linear(Nearby):
    pairs: Pairs
    slopes: Floats  # (R, L)

    def gains(self, policy: Floats) -> Floats:
        return self.slopes @ policy

    def best(self, multipliers: Floats, policy: Floats, floor: Floats) -> tuple[Floats, Floats]:
        state, scores, better = self.pairs.state, multipliers @ self.slopes, floor.copy()
        chosen = first_largest(scores, self.pairs.first_pair)
        better[chosen] += 1 - sums_by(state, floor)
        # Where nothing is to gain, as in a state that is never reached, the policy stays.
        better = np.where((sums_by(state, (better - policy) * scores) > 0)[state], better, policy)
        return better, self.gains(better)


@dataclass(frozen=True, eq=False)
class Opposed(Nearby):
    """An opponent is indifferent in many states at once, so a gain is the least over each state's replies."""

    game: OpposedModel
    visits: Floats  # (R, S)
    advantages: Floats  # (1 + m, joint pairs)

    def gains(self, policy: Floats) -> Floats:
        return self.best(0 * self.levels, policy, policy)[1]

    def best(self, multipliers: Floats, policy: Floats, floor: Floats) -> tuple[Floats, Floats]:
        from saddlepoint.sources.uncertain.guarded import guarded_policies

        own = self.quantity == np.arange(len(self.advantages))[:, None]
        edges = frozen(self.game.nominal.pairs.first_pair), frozen(self.game.first_reply)
        better, least = guarded_policies(
            self.advantages, (own * multipliers) @ self.visits, policy, floor, *edges
        )
        return better, np.einsum("rs,rs->r", self.visits, least[self.quantity])
