"""The best setting of a rule's parameters: all of them where they are few, and else a pattern search."""

import hashlib
import itertools
import math
from typing import Any

import numpy as np

from saddlepoint.forms.appraisal import Appraisal, Appraiser
from saddlepoint.forms.kinds import Rule
from saddlepoint.forms.repair import STRICTNESS
from saddlepoint.policies.formed import Call
from saddlepoint.policies.situations import Situations
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report

# The work, as an `Appraiser` counts it, within which all settings are tried, and that a search spends.
_LISTING, _SEARCHING = 1.2e8, 1e7
_FEWEST, _MOST = 300, 4_000  # settings that a search tries
_MOST_KEPT = 2e7  # actions in the tables that prove "infeasible"


class RuleSearch:
    """A point has a coordinate from 0 to 1 for each parameter."""

    def __init__(
        self, rule: Rule, appraiser: Appraiser, situations: Situations, budget: Budget, effort: float = 1.0
    ) -> None:
        self._rule, self._appraiser, self._situations, self._budget = rule, appraiser, situations, budget
        self._work = (appraiser.work + len(situations.rows)) / effort
        self._by_setting: dict[tuple[Any, ...], tuple[Floats, Floats | None]] = {}  # its point and earnings
        self._by_table: dict[bytes, Floats | None] = {}
        self.tables: list[Indices] | None = []  # the distinct choices, while they may yet prove "infeasible"
        self.best: tuple[Appraisal, dict[str, Any]] | None = None
        self.exhaustive = False

    @property
    def tried(self) -> int:
        return len(self._by_setting)

    def run(self) -> None:
        rule = self._rule
        counts = [len(rule.listed.get(name, ())) for name in rule.names]
        if not rule.spans and (
            self._budget.limited or math.prod(counts) <= max(_FEWEST, _LISTING / self._work)
        ):
            if math.prod(counts) > _MOST and self._budget.limited:  # Time may run out, so good ones go first.
                self._search()
            for places in itertools.product(*map(range, counts)):
                if self.tried and not self._budget.remains():
                    return
                self._try((np.array(places) + 0.5) / counts)
            self.exhaustive = True
        else:
            self._search()

    def _search(self) -> None:
        from scipy.stats.qmc import Halton

        width, most = len(self._rule.names), int(np.clip(_SEARCHING / self._work, _FEWEST, _MOST))
        for point in [
            np.full(width, 0.5),
            *Halton(width, seed=0).random(most // 3),
            *np.outer([0, 1], [1] * width),
        ]:
            if not self.tried or self._budget.remains():
                self._try(point)
        rng, begun = np.random.default_rng(0), set[tuple[Any, ...]]()
        for strictness in itertools.islice(itertools.cycle(STRICTNESS), 40):
            left = [key for key in self._by_setting if (key, strictness) not in begun]
            if not left or self.tried >= most or not self._budget.remains():
                break
            key = max(left, key=lambda each: self._merit(self._by_setting[each][1], strictness))
            begun.add((key, strictness))
            self._climb(self._by_setting[key][0], strictness, rng, most)

    def _climb(self, point: Floats, strictness: float, rng: np.random.Generator, most: int) -> None:
        """Along the axes, and in random directions too, since a target's edge seldom runs along an axis."""
        merit, reach, width = self._merit(self._try(point), strictness), 0.25, len(point)
        least = np.array([1 / len(self._rule.listed.get(name, range(10**9))) for name in self._rule.names])
        while reach > 2e-4 and self.tried < most and self._budget.remains():
            moves = np.vstack([np.eye(width), rng.uniform(-1, 1, (width, width))]) * np.maximum(reach, least)
            for moved in (point + np.vstack([moves, -moves])).clip(0, 1):
                if (found := self._merit(self._try(moved), strictness)) > merit:
                    point, merit = moved, found
                    break
            else:
                reach /= 2

    def _merit(self, earned: Floats | None, strictness: float) -> float:
        return -np.inf if earned is None else float(self._appraiser.merit(earned, strictness))

    def _try(self, point: Floats) -> Floats | None:
        rule, key, parameters = self._rule, [], {}
        for name, share in zip(rule.names, point.tolist(), strict=True):
            if name in rule.listed:
                key.append(place := min(int(share * len(rule.listed[name])), len(rule.listed[name]) - 1))
                parameters[name] = rule.listed[name][place]
            else:  # To the digits that a person would copy.
                low, high = rule.spans[name]
                digits = 4 - math.floor(math.log10(high - low)) if high > low else 0
                parameters[name] = min(max(round(low + share * (high - low), digits), low), high)
                key.append(parameters[name])
        if tuple(key) not in self._by_setting:
            report(f"{self.tried:,} settings of the rule")
            self._by_setting[tuple(key)] = point, self._appraise(parameters)
        return self._by_setting[tuple(key)][1]

    def _appraise(self, parameters: dict[str, Any]) -> Floats | None:
        choice = choice_of(Call(self._rule.function, parameters), self._appraiser, self._situations)
        if (key := hashlib.sha256(choice.tobytes()).digest()) not in self._by_table:
            found = self._appraiser.appraise(choice)
            self._by_table[key] = None if found is None else found.earned
            if found and (self.best is None or found.rank > self.best[0].rank):
                self.best = found, parameters
            near = found is not None and found.margin > -1.1 * self._appraiser.tol
            if self.tables is not None:
                self.tables.append(choice)
                self.tables = None if near or len(self.tables) * len(choice) > _MOST_KEPT else self.tables
        return self._by_table[key]


def choice_of(call: Call, appraiser: Appraiser, situations: Situations) -> Indices:
    """(nodes,) An action that is not available is an error only where the rule comes."""
    rows, (action, answers) = situations.rows, call.actions(situations, appraiser.model.actions)
    wrong = (action < 0) | ~appraiser.available[rows % appraiser.size, action]
    action[wrong] = appraiser.available[rows[wrong] % appraiser.size].argmax(axis=1)
    choice = appraiser.choice_with(rows, action)
    if wrong.any() and len(met := np.flatnonzero(wrong & appraiser.reached(choice)[rows])):
        first = met[0]
        step = None if situations.step is None else int(situations.step[first])
        raise call.unavailable(answers[first], situations.labels[situations.label[first]], step)
    return choice
