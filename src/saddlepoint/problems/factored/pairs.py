"""`Pairs` whose outcomes are listed one by one only for work that needs them so."""

from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.factored.outcomes import Outcomes
from saddlepoint.problems.pairs import Pairs


class FactoredPairs(Pairs):
    """`first_pair`, `action` and `rewards` are stored, and the other fields are made on first use."""

    outcomes: Outcomes
    on_arrival: Floats | None  # (J, S) paid on top of the outcomes' own rewards, and part of `rewards`

    def __new__(cls, *fields: Any, **named: Any) -> Any:
        """`dataclasses.replace` gives every field, and so gets plain `Pairs`."""
        return Pairs(*fields, **named) if fields or named else super().__new__(cls)

    @classmethod
    def of(
        cls, first_pair: Indices, action: Indices, rewards: Floats, outcomes: Outcomes, on_arrival: Any = None
    ) -> "FactoredPairs":
        pairs = cls.__new__(cls)
        stored = {"first_pair": frozen(first_pair), "action": frozen(action), "rewards": frozen(rewards)}
        vars(pairs).update(stored, outcomes=outcomes, on_arrival=on_arrival)
        return pairs

    @cached_property
    def _listed(self) -> tuple[Indices, Indices, Floats]:
        return self.outcomes.listed(slice(None))

    @cached_property
    def first_outcome(self) -> Indices:  # type: ignore[override]
        return frozen(self._listed[0])

    @cached_property
    def successor(self) -> Indices:  # type: ignore[override]
        return frozen(self._listed[1])

    @cached_property
    def probability(self) -> Floats:  # type: ignore[override]
        return frozen(self._listed[2])

    @cached_property
    def outcome_rewards(self) -> Floats | None:  # type: ignore[override]
        paid = self._paid(slice(None), self.successor)
        return None if paid is None else frozen(paid)

    @cached_property
    def terminal(self) -> Mask:
        return frozen(self.outcomes.chances.row[self.first_pair[:-1]] == 0)

    def _paid(self, pairs: np.ndarray | slice, successor: Indices) -> Floats | None:
        if self.on_arrival is None and not self.outcomes.paid_varies:
            return None
        paid = self.outcomes.rewards(pairs, len(successor))
        if self.on_arrival is None:
            return paid
        return np.pad(paid, ((0, len(self.rewards) - len(paid)), (0, 0))) + self.on_arrival.take(successor, axis=1)

    def keep(self, kept: Mask) -> Pairs:
        pairs = np.flatnonzero(kept)
        listed = self.outcomes.listed(pairs)
        rewards = self.rewards.take(pairs, axis=1)
        return Pairs(
            offsets(kept)[self.first_pair], self.action[pairs], *listed, rewards, self._paid(pairs, listed[1])
        )
