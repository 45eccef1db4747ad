"""`Pairs` whose outcomes are listed one by one only for work that needs them so."""

from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.factored.factors import Factors
from saddlepoint.problems.factored.outcomes import Outcomes, marked
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel


class FactoredPairs(Pairs):
    """`first_pair` and `action` are stored, and the other fields are made on first use."""

    outcomes: Outcomes
    _means: list[Floats] | None = None  # by objective and row of `outcomes.paid`, in place of `rewards`
    _own: "FactoredPairs | None" = None  # before any of these changes to the rewards:
    _changes: tuple[methodcaller, ...] = ()

    def __new__(cls, *fields: Any, **named: Any) -> Any:
        """`dataclasses.replace` gives every field, and so gets plain `Pairs`."""
        return Pairs(*fields, **named) if fields or named else super().__new__(cls)

    @classmethod
    def of(
        cls, first_pair: Indices, action: Indices, rewards: Floats | list[Floats], outcomes: Outcomes
    ) -> "FactoredPairs":
        pairs = cls.__new__(cls)
        paid = {"_means": rewards} if isinstance(rewards, list) else {"rewards": frozen(rewards)}
        vars(pairs).update(paid, first_pair=frozen(first_pair), action=frozen(action), outcomes=outcomes)
        return pairs

    @cached_property
    def rewards(self) -> Floats:
        return frozen(self.rewards_of(slice(None)))

    @cached_property
    def extreme_rewards(self) -> Floats:
        if self._means is None:
            return super().extreme_rewards
        used = (
            means[marked(column.row, len(means))]
            for means, column in zip(self._means, self.outcomes.paid, strict=True)
        )
        return frozen(np.array([(each.min(), each.max()) for each in used]))

    def rewards_of(self, pairs: np.ndarray | slice) -> Floats:
        if self._means is None:
            return np.ascontiguousarray(self.rewards[:, pairs])
        rewards = np.empty((len(self._means), len(self.action[pairs])))
        for means, column, row in zip(self._means, self.outcomes.paid, rewards, strict=True):
            means.take(column.row[pairs], out=row, mode="clip")
        return rewards

    def weighted(self, weights: Floats) -> Floats:
        if self._means is None:
            return super().weighted(weights)
        total = np.zeros(len(self.action))
        for objective in np.flatnonzero(weights):
            _add(weights[objective] * self._means[objective], self.outcomes.paid[objective].row, total)
        return total

    @cached_property
    def factors(self) -> Factors | None:
        return self._own.factors if self._own else Factors.of(self.outcomes, self.n_states)

    @cached_property
    def n_outcomes(self) -> int:
        return int(self.outcomes.counts().sum(dtype=np.int64))

    @cached_property
    def _listed(self) -> tuple[Indices, Indices, Floats]:
        return self._own._listed if self._own else self.outcomes.listed(slice(None))

    @cached_property
    def first_outcome(self) -> Indices:
        return frozen(self._listed[0])

    @cached_property
    def successor(self) -> Indices:
        return frozen(self._listed[1])

    @cached_property
    def probability(self) -> Floats:
        return frozen(self._listed[2])

    @cached_property
    def outcome_rewards(self) -> Floats | None:
        return self._plain(self.first_pair, slice(None), self._listed).outcome_rewards

    @cached_property
    def terminal(self) -> Mask:
        return frozen(self.outcomes.chances.row[self.first_pair[:-1]] == 0)

    def _plain(
        self, first_pair: Indices, pairs: np.ndarray | slice, listed: tuple[Indices, Indices, Floats]
    ) -> Pairs:
        paid = self.outcomes.rewards(pairs, len(listed[1])) if self.outcomes.paid_varies else None
        rewards = (self._own or self).rewards_of(pairs)
        plain = Pairs(first_pair, self.action[pairs], *listed, rewards, paid)
        for change in self._changes:
            plain = change(plain)
        return plain

    def keep(self, kept: Mask) -> Pairs:
        pairs = np.flatnonzero(kept)
        return self._plain(offsets(kept)[self.first_pair], pairs, self.outcomes.listed(pairs))

    def _changed(self, rewards: Floats, change: methodcaller) -> "FactoredPairs":
        other = self.of(self.first_pair, self.action, rewards, self.outcomes)
        vars(other).update(_own=self._own or self, _changes=(*self._changes, change))
        return other

    def summing(self, rows: Floats, names: list[str]) -> Pairs:
        none = np.zeros(0, np.int32)
        summed = Pairs(none, none, none, none, np.zeros(0), self.rewards).summing(rows, names)
        return self._changed(summed.rewards, methodcaller("summing", rows, names))

    def paying(self, on_arrival: Floats) -> Pairs:
        rewards = np.pad(self.rewards, ((0, len(on_arrival) - len(self.rewards)), (0, 0)))
        for row in np.flatnonzero(on_arrival.any(axis=1)):
            rewards[row] += self.expected(on_arrival[row])
        return self._changed(rewards, methodcaller("paying", on_arrival))

    def expected(self, values: Floats) -> Floats:
        return (
            self.transitions @ values
            if self.factors is None
            else self.factors.after(values)[self.factors.post]
        )


@kernel
def _add(means: Floats, row: np.ndarray, total: Floats) -> None:
    for pair in range(len(total)):
        total[pair] += means[at(row[pair])]
