"""`Pairs` whose outcomes are listed one by one only for work that needs them so."""

from dataclasses import replace
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, owners
from saddlepoint.problems.factored.detours import STAY, Detour, Listed
from saddlepoint.problems.factored.factors import Factors
from saddlepoint.problems.factored.outcomes import Column, Outcomes
from saddlepoint.problems.pairs import Pairs


class FactoredPairs(Pairs):
    """`first_pair` and `action` are stored, and the other fields are made on first use."""

    outcomes: Outcomes
    means: Floats  # (J, T) the rewards by item of the menus, or (J, L) if not `by_item`
    by_item: bool = True
    _own: "FactoredPairs | None" = None  # before any of these changes to the rewards:
    _changes: tuple[methodcaller, ...] = ()

    def __new__(cls, *fields: Any, **named: Any) -> Any:
        """`dataclasses.replace` gives every field, and so gets plain `Pairs`."""
        return Pairs(*fields, **named) if fields or named else super().__new__(cls)

    @classmethod
    def of(cls, action: Indices, means: Floats, outcomes: Outcomes) -> "FactoredPairs":
        pairs, first_pair = cls.__new__(cls), outcomes.menus.first_pair
        vars(pairs).update(
            first_pair=first_pair, action=frozen(action), means=frozen(means), outcomes=outcomes
        )
        return pairs

    @cached_property
    def _paid(self) -> Pairs:
        """Only the `means`, for what `Pairs` works out from its rewards alone."""
        none = np.zeros(0, np.int32)
        return Pairs(
            none, np.broadcast_to(np.int32(0), self.means.shape[1]), none, none, np.zeros(0), self.means
        )

    def _spread(self, by_mean: Floats, pairs: np.ndarray | None = None) -> Floats:
        """The last axis by pair, for some pairs or for all."""
        menus = self.outcomes.menus
        if pairs is None:
            return menus.by_pair(by_mean) if self.by_item else by_mean
        return by_mean.take(menus.items(pairs) if self.by_item else pairs, axis=-1)

    @cached_property
    def rewards(self) -> Floats:
        return frozen(self._spread(self.means))

    @cached_property
    def extreme_rewards(self) -> Floats:
        return self._paid.extreme_rewards

    @cached_property
    def largest_rewards(self) -> Floats:
        return self._paid.largest_rewards

    def rewards_on(self, objective: int) -> Floats:
        return self._spread(self.means[objective])

    def rewards_of(self, pairs: np.ndarray) -> Floats:
        return self._spread(self.means, pairs)

    def weighted(self, weights: Floats) -> Floats:
        return self._spread(self._paid.weighted(weights))

    def never_gains(self, weights: Floats) -> bool:
        return self._paid.never_gains(weights)

    def magnitudes(self, weights: Floats) -> Floats:
        return self._spread(self._paid.magnitudes(weights))

    def packed(self, weights: Floats) -> tuple[Floats, Indices]:
        """The `weighted` rewards without their repeats, and (S,) where those of each state begin."""
        first = self.outcomes.menus.first_item if self.by_item else self.first_pair[:-1]
        return frozen(self._paid.weighted(weights)), first

    @cached_property
    def factors(self) -> Factors | None:
        return self._own.factors if self._own else Factors.of(self.outcomes)

    @cached_property
    def n_outcomes(self) -> int:
        return self.outcomes.menus.total(self.outcomes.counts)

    @cached_property
    def _listed(self) -> Listed:
        return self._own._listed if self._own else self.outcomes.listed(None)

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
        return self.part(self.first_pair, np.arange(len(self.action)), self._listed).outcome_rewards

    @cached_property
    def terminal(self) -> Mask:
        return frozen(self.outcomes.chances.row[self.outcomes.menus.first_item] == 0)

    def part(self, first_pair: Indices, pairs: np.ndarray, listed: Listed | None = None) -> Pairs:
        """Some `pairs` as plain ones, with what each outcome pays. Successors keep their numbers."""
        outcomes, rewards = self.outcomes, (self._own or self).rewards_of(pairs)
        varies = any(column.varies for column in outcomes.paid)
        paid = outcomes.rewards(outcomes.menus.items(pairs)) if varies else None
        plain = Pairs(first_pair, self.action[pairs], *(listed or outcomes.listed(pairs)), rewards, paid)
        for change in self._changes:
            plain = change(plain)
        return plain if self.closing is None else replace(plain, closing=self.closing[pairs])

    def keep(self, kept: Mask) -> Pairs:
        return self.part(offsets(kept)[self.first_pair], np.flatnonzero(kept))

    def detoured(self, pace: Floats, rest: Floats, per: Floats | None = None) -> "FactoredPairs":
        """With a `Detour` whose fields (L,) are alike for the pairs of one item, as are the rewards.

        It stays if rewards are to be divided by lengths `per`, and else leads to a new terminal state.
        """
        outcomes, menus, action, means = self.outcomes, self.outcomes.menus, self.action, self.means
        pair = np.empty(len(menus.row), np.int32)
        pair[menus.located(None)[1]] = np.arange(len(action), dtype=np.int32)
        if per is not None:
            detour = Detour(frozen(pace[pair]), frozen(rest[pair]), STAY)
            return self.of(action, means / per[pair], replace(outcomes, paid=(), detour=detour))
        last = {"first_pair": len(action) + 1, "first_item": len(pair)}
        menus = replace(
            menus, **{name: np.append(own, last.get(name, 0)) for name, own in vars(menus).items()}
        )
        detour = Detour(frozen(np.append(pace[pair], 1)), frozen(np.append(rest[pair], 0)), self.n_states)
        chances = Column(outcomes.chances.table, np.pad(outcomes.chances.row, (0, 1)))
        outcomes = replace(outcomes, menus=menus, chances=chances, paid=(), detour=detour)
        return self.of(np.pad(action, (0, 1)), np.pad(means, ((0, 0), (0, 1))), outcomes)

    def twinned(self, rewards: Floats, closing: Mask) -> "FactoredPairs":
        """With a `closing` twin behind each pair that has outcomes. It has none, by a detour to nowhere."""
        outcomes, menus = self.outcomes, self.outcomes.menus
        first = offsets(1 + (outcomes.counts > 0))
        item, pace = owners(first), np.zeros(first[-1])
        pace[first[:-1]] = 1
        first_pair = offsets(np.diff(menus.first_pair) * (2 - self.terminal))
        menus = replace(
            menus,
            first_pair=first_pair,
            first_item=first[menus.first_item],
            row=menus.row[item],
            shift=menus.shift[item],
        )
        chances = Column(outcomes.chances.table, outcomes.chances.row[item])
        detour = Detour(frozen(pace), frozen(0 * pace), STAY)
        outcomes = replace(outcomes, menus=menus, chances=chances, paid=(), detour=detour)
        other = self.of(self.action[np.cumsum(~closing) - 1], rewards, outcomes)
        vars(other).update(by_item=False, closing=closing)
        return other

    def _changed(self, means: Floats, by_item: bool, change: methodcaller) -> "FactoredPairs":
        other = self.of(self.action, means, self.outcomes)
        vars(other).update(by_item=by_item, _own=self._own or self, _changes=(*self._changes, change))
        vars(other)["closing"] = self.closing
        return other

    def summing(self, rows: Floats, names: list[str]) -> Pairs:
        means = self._paid.summing(rows, names).rewards
        return self._changed(means, self.by_item, methodcaller("summing", rows, names))

    def in_magnitude(self) -> Pairs:
        return self._changed(np.abs(self.means), self.by_item, methodcaller("in_magnitude"))

    def paying(self, on_arrival: Floats) -> Pairs:
        means, paid = (
            np.pad(self.means, ((0, len(on_arrival) - len(self.means)), (0, 0))),
            on_arrival.any(axis=1),
        )
        means = self._spread(means) if paid.any() else means
        for row in np.flatnonzero(paid):
            means[row] += self.expected(on_arrival[row])
        return self._changed(means, self.by_item and not paid.any(), methodcaller("paying", on_arrival))

    def expected(self, values: Floats) -> Floats:
        if self.factors is None:
            return self.transitions @ values
        return (
            self.factors.expected(values) if values.ndim == 1 else np.array([*map(self.expected, values.T)]).T
        )
