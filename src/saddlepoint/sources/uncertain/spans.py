"""The least and the most that a policy earns of any quantity, over all cases."""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of, rows_of
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.uncertain.models import ScenarioModel
from saddlepoint.sources.uncertain.adversaries import Adversary, Stepwise
from saddlepoint.sources.uncertain.flow import Flow
from saddlepoint.sources.uncertain.policies import Lottery

_DINKELBACH_ROUNDS = 50


class Spans:
    """`known` are values (S,) by the bytes of their weights, which save work where they are right."""

    def __init__(
        self, adversary: Adversary, lottery: Lottery, known: dict[bytes, Floats] | None = None
    ) -> None:
        self.adversary, self.lottery, self.models = adversary, lottery, adversary.models
        self._known = dict(known or {})
        self._least: dict[bytes, tuple[float, Floats]] = {}
        self._occupancies: dict[bytes, tuple[Floats, Floats]] = {}
        if len(lottery) > 1 and not isinstance(self.models, ScenarioModel):
            raise InputError("Against choices made at each step, evaluate a mixture's members one by one.")
        if not all(adversary.ends(policy) for _, policy in lottery):
            raise InputError("At discount 1 this policy has no total: in some case, it may never end.")

    def totals(self, case: Floats) -> tuple[Floats, Floats]:
        """(J,) in one case, of the rewards and of their magnitudes."""
        if (key := case.tobytes()) not in self._occupancies:
            model = self.models.case(case)
            occupancy = sum(
                share * Flow(model.pairs, policy, model.discount, True).occupancy(model.needed_start)
                for share, policy in self.lottery
            )
            self._occupancies[key] = model.pairs.rewards @ occupancy, np.abs(model.pairs.rewards) @ occupancy
        return self._occupancies[key]

    def least(self, weights: Floats) -> tuple[float, Floats]:
        """The least total of `weights` (J,), and its case."""
        if (key := (weights + 0.0).tobytes()) not in self._least:
            if isinstance(self.models, ScenarioModel):
                cases = np.arange(len(self.models.scenarios), dtype=float)[:, None]
                found = [(float(weights @ self.totals(case)[0]), case) for case in cases]
                self._least[key] = min(found, key=lambda each: each[0])
            else:
                assert isinstance(self.adversary, Stepwise)
                opposite = self._known.get((0.0 - weights).tobytes())
                guess = self._known.get(key, None if opposite is None else -opposite)
                worst = self.adversary.worst(self.lottery[0][1], weights, guess, exact=True)
                self._known[key] = worst.values
                self._least[key] = worst.total, worst.case
        return self._least[key]

    def end(self, text: str, side: float) -> tuple[float, Floats]:
        """A quantity's least if `side` is 1, and else its most. A ratio that may divide by 0 has NaN."""
        above, below = rows_of(text, self.models.objectives)
        if below is None:
            total, case = self.least(side * above)
            return side * total + 0.0, case
        divisor, case = self.least(below)
        if not divisor > 0:
            return np.nan, case
        best = np.inf, case
        for _ in range(_DINKELBACH_ROUNDS):
            totals = self.totals(case)[0]
            ratio = side * float(above @ totals / (below @ totals))
            if ratio >= best[0] - 1e-13 * abs(ratio):
                break
            best, case = (ratio, case), self.least(side * above - ratio * below)[1]
        return side * best[0], best[1]

    def span(self, text: str, unit: float = 1.0) -> tuple[float, float]:
        unit = unit if rows_of(text, self.models.objectives)[1] is None else 1.0
        return unit * self.end(text, 1)[0], unit * self.end(text, -1)[0]

    def key(self, text: str) -> str:
        """A quantity's name in values."""
        above, below = parts_of(text, self.models.objectives)
        return text if below else above

    def sides(self, goal: Goal, unit: float) -> dict[str, float]:
        """For each quantity, 1 if less is worse. Of two limits on one, the nearer counts."""

        def slack(target: Target) -> float:
            return target.sign * (self.span(target.name, unit)[target.sign < 0] - target.number)

        sides = {target.name: target.sign for target in sorted(goal.targets, key=slack, reverse=True)}
        return sides | ({} if goal.objective is None else {goal.objective: 1.0 if goal.maximize else -1.0})
