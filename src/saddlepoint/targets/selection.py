"""Which policies to check: the boldest whose bounds are expected to hold, and then ever safer ones."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Status
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Forecast, Source

P = TypeVar("P")

_RETRIES = 3  # Widths depend on the policy, so a tightened goal may need tightening again.


class Selection(Generic[P]):
    """`risk` is what a check will have, if not the next that the source's account gives."""

    def __init__(self, goal: Goal, source: Source[P], risk: float | None = None) -> None:
        self._source, self._goal, self._risk = source, source.linear(goal), risk
        self.oracles = source.cautious_oracles(goal)

    def candidates(self) -> Iterator[Candidate[P]]:
        """Each is worked out when it is asked for, so it profits from the checks before it."""
        source, goal, oracles = self._source, self._goal, self.oracles
        first = oracles[0].choose()
        if not len(goal.levels) or source.tol is not None:
            yield first
            return
        if all(oracle.choose().status != Status.MET for oracle in oracles):
            yield max((oracle.choose() for oracle in oracles), key=self._margin)
            return
        tried: list[Candidate[P]] = []
        # None stands for the policy with the most room, whatever its objective.
        for caution in (*source.cautions, None):
            found = self.boldest(caution) if caution is not None and goal.has_objective else None
            if found is None:
                found = self._surest()
                if self._hopeless(found) and source.risk.checks_left == 1:
                    break
            if found not in tried:
                tried.append(found)
                yield found
        if self._margin(self._surest(), 1.0) < 0:
            # No bound is expected to hold, so the last word is the policy that does best by the oracle.
            oracle = self._roomiest()
            nearest = oracle.choose(optimise=False)
            last = oracle.choose((nearest.earned[1:] - goal.levels) / 3) if goal.has_objective else nearest
            yield from [last] * (last not in tried)

    def forecast(self, candidate: Candidate[P]) -> Forecast:
        risk = self._source.risk.next_check if self._risk is None else self._risk
        nothing = np.zeros(len(self._goal.levels))
        return self._source.forecast(candidate, self._goal, risk) or Forecast(nothing, nothing)

    def _margin(self, candidate: Candidate[P], widths: float = 0.0) -> float:
        """The least slack, after so many of the expected `widths` of its bounds."""
        slack = candidate.earned[1:] - self._goal.levels
        return float(
            np.min((slack - (widths and widths * self.forecast(candidate).width)) / self._goal.sizes)
        )

    def _hopeless(self, candidate: Candidate[P]) -> bool:
        """Forecasts err on the wide side, so a policy that falls a little short of its own is not."""
        return self._margin(candidate, 0.5) < 0

    def _clears(self, candidate: Candidate[P], caution: float) -> bool:
        room: Floats = self.forecast(candidate).room(caution / 2)
        cleared = (candidate.earned[1:] - self._goal.levels >= room) | (room == 0)
        return candidate.status == Status.MET and bool(cleared.all())

    def _roomiest(self) -> Chooser[P]:
        return max(self.oracles, key=lambda oracle: self._margin(oracle.choose(optimise=False)))

    def safest(self, oracle: Chooser[P]) -> Candidate[P]:
        """The oracle's policy whose bounds are expected to clear the targets by most."""
        plain = oracle.choose(optimise=False)
        room = self.forecast(plain).room(1.0)
        if plain.status != Status.MET or len(room) == 1 or not room.any():
            return plain
        return max(plain, oracle.choose(room, optimise=False), key=lambda each: self._margin(each, 1.0))

    def safest_oracle(self) -> Chooser[P]:
        return max(self.oracles, key=lambda oracle: self._margin(self.safest(oracle), 1.0))

    def _surest(self) -> Candidate[P]:
        options = [self.safest(self.safest_oracle())]
        if self._margin(options[0], 1.0) < 0:
            oracle = self._roomiest()
            for hedged in oracle.hedged(oracle.choose(optimise=False)):
                if self._margin(hedged) < 0:
                    break
                options.append(hedged)
        return max(options, key=lambda each: self._margin(each, 1.0))

    def boldest(self, caution: float) -> Candidate[P] | None:
        """The best policy whose bounds are expected to hold, if there is one."""
        found = filter(None, (self._boldest_of(oracle, caution) for oracle in self.oracles))
        return max(found, key=lambda each: each.earned[0], default=None)

    def _boldest_of(self, oracle: Chooser[P], caution: float) -> Candidate[P] | None:
        if self._clears(found := oracle.choose(), caution):
            return found
        room, cleared = self.forecast(self.safest(oracle)).room(caution), None
        for _ in range(_RETRIES):
            if (found := oracle.choose(room)).status != Status.MET:
                break
            asked, room = room, self.forecast(found).room(caution)
            if self._clears(found, caution):
                cleared = found
                if np.all(room >= 0.9 * asked):
                    break
        if cleared:
            return cleared
        if not self._clears(safe := self._surest(), caution):
            return None
        # The best policies lean on too little evidence, so go only part of the way towards one.
        bold = oracle.choose(self.forecast(safe).room(caution))
        steps = oracle.between(safe, bold) if bold.earned[0] > safe.earned[0] else ()
        return next((each for each in steps if self._clears(each, caution)), None)
