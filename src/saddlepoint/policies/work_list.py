"""A fleet's policy under a capacity: rank what could be done now, and do it while it fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.fleet import FleetPolicy, work_frame
from saddlepoint.policies.policy import Policy, Randomness
from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, owners
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.units import Units

if TYPE_CHECKING:
    import polars as pl

    from saddlepoint.policies.ranking import Ranking

LONGEST_RUN = 12_288
_NO_TABLE = (
    "Under a capacity, a unit's action depends on the others' states. Use policy.work_list(states, step=...)."
)


@dataclass(frozen=True, eq=False, repr=False)
class WorkListPolicy(Policy):
    """Work is ranked by its gain for each unit of capacity, where later steps pay the plan's prices."""

    plan: FleetPolicy  # the best in expectation, which settles ties
    capacity: Capacity
    first_pair: Indices  # (S + 1,)
    action: Indices  # (L,)
    advantages: Floats  # (T or 1, L) at the plan's prices, so at most 0
    prices: Floats  # (T or 1, C) of the capacities
    open_ended: bool = False  # the plan's last step stands for all later ones
    steps: int = 0  # of each simulated run, where neither a horizon nor a discount says

    def __post_init__(self) -> None:
        first, fallback, steps = self.first_pair, self.capacity.fallback, self.plan.horizon or 1
        if not (
            first.shape == (self.units.n_states + 1,)
            and fallback.shape == first[1:].shape
            and first[0] == 0
            and 0 <= self.steps <= LONGEST_RUN
            and np.all((first[:-1] <= fallback) & (fallback < first[1:]))
            and self.action.shape == self.capacity.use.shape[1:] == (first[-1],)
            and self.advantages.shape == (steps, first[-1])
            and self.prices.shape == (steps, len(self.capacity.names))
        ):
            raise InputError("A work list needs an advantage and a use for each unit, state and action.")

    @property
    def units(self) -> Units:
        return self.plan.units

    @property
    def horizon(self) -> int | None:
        return None if self.open_ended else self.plan.horizon

    @cached_property
    def _rankings(self) -> dict[int, "Ranking"]:
        return {}

    def ranking(self, step: int) -> "Ranking":
        if (step := min(step, len(self.prices) - 1)) not in self._rankings:
            self._rankings[step] = self._ranked(step)
        return self._rankings[step]

    def _ranked(self, step: int) -> "Ranking":
        from saddlepoint.policies.ranking import Ranking

        capacity, prices = self.capacity, self.prices[step]
        state, planned, probability = self.plan.members[0].entries(step)
        begins, ends = self.first_pair[state], self.first_pair[state + 1]
        pair, first_slot = spans(begins, ends), offsets(ends - begins)
        entry, use = owners(first_slot), np.ascontiguousarray(capacity.use[:, pair].T)
        start = first_slot[:-1] + capacity.fallback[state] - begins
        # The planned action is a hair better than those that it ties with.
        advantages = self.advantages[step, pair]
        hair = 1e-9 * np.maximum.reduceat(np.abs(advantages) + np.abs(use) @ prices, first_slot[:-1]) + 1e-200
        worth = np.where(self.action[pair] == planned[entry], hair[entry], advantages) + use @ prices
        useful = np.flatnonzero(worth >= worth[start][entry])
        lengths = (ends - begins)[entry[useful]]
        source, target = (
            np.repeat(useful, lengths),
            spans(first_slot[entry[useful]], first_slot[entry[useful] + 1]),
        )
        better = worth[target] > worth[source]
        source, target = source[better], target[better]
        # No unit moves to an action if a better one takes no more.
        dominated = np.zeros(len(pair), np.bool_)
        dominated[source[np.all(use[target] <= use[source], axis=1)]] = True
        source, target = source[~dominated[target]], target[~dominated[target]]
        sizes = np.where(capacity.limits != 0, np.abs(capacity.limits), 1.0)
        scarcity = prices + 0.01 * (prices @ sizes or 1.0) / sizes
        gain, extra = worth[target] - worth[source], (use[target] - use[source]) @ scarcity
        rate = np.divide(gain, extra, out=np.full(len(gain), np.inf), where=extra > 0)
        order = np.lexsort((-gain, -rate))
        moves = source[order].astype(np.int32), target[order].astype(np.int32)
        slots = start.astype(np.int32), pair.astype(np.int32), use
        return Ranking(offsets(np.bincount(state)), probability, *slots, *moves, capacity.room)

    def possible(self, step: int) -> Mask:
        """(L,) the pairs that a unit may be left with."""
        ranking, possible = self.ranking(step), np.zeros(len(self.action), np.bool_)
        ends = np.zeros(len(ranking.pair), np.bool_)
        ends[ranking.start] = ends[ranking.target] = True
        ends[ranking.source[np.all(ranking.use[ranking.target] <= ranking.use[ranking.source], axis=1)]] = (
            False
        )
        possible[ranking.pair[ends]] = True
        return possible

    @cached_property
    def ever_possible(self) -> Mask:
        return reduce(np.logical_or, map(self.possible, range(len(self.prices))))

    def _assigned(
        self, labels: Any, rng: Randomness, step: int | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(units,) states, pairs, and the place in the ranking of each unit's work, or -1."""
        from saddlepoint.policies.ranking import assign

        if self.open_ended and isinstance(step, int | np.integer):
            step = min(step, len(self.prices) - 1)
        elif self.open_ended:
            raise InputError(
                "This policy depends on time: pass step, from 0, or run it with policy.episode(rng)."
            )
        ranking, generator = self.ranking(self.plan.step_of(step)), np.random.default_rng(rng)
        states = self.units.numbers(labels, step)
        held, when = np.zeros(len(ranking.pair), np.int32), np.full(len(ranking.pair), -1, np.int32)
        assign(
            ranking,
            np.bincount(states, minlength=self.units.n_states).astype(np.int32),
            generator,
            held,
            when,
        )
        passed = held @ (ranking.use - 1e-12 * np.abs(ranking.use)) > ranking.room
        for name, over in zip(self.capacity.names, passed, strict=True):
            if over:
                raise InputError(
                    f"In these states, which no start leads to, no actions keep the capacity {quoted(name)}."
                )
        slots = np.empty(len(states), int)
        # Like units in one state take turns by lot.
        slots[np.lexsort((generator.random(len(states)), states))] = np.repeat(np.arange(len(held)), held)
        return states, ranking.pair[slots], when[slots]

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> list[Any]:
        states, pairs, _ = self._assigned(state, rng, step)
        return self.units.action_labels(states, self.action[pairs])

    def episode(self, rng: Randomness = None) -> Callable[..., Any]:
        generator, steps = np.random.default_rng(rng), count()
        return lambda state, paid=None: self(state, generator, step=next(steps))

    def work_list(self, states: Any, rng: Randomness = None, *, step: int | None = None) -> "pl.DataFrame":
        """A row for each unit, the most urgent first. Units that take no extra capacity have no `rank`."""
        import polars as pl

        numbers, pairs, when = self._assigned(states, rng, step)
        use = self.capacity.use
        working = (use[:, pairs] > use[:, self.capacity.fallback[numbers]]).any(axis=0)
        order = np.lexsort((when, ~working))
        frame = work_frame(self.units, numbers, self.units.action_labels(numbers, self.action[pairs]))
        frame = frame.with_columns(position=np.arange(len(order)))
        used = (
            pl.Series(f"{name} used", each[pairs])
            for name, each in zip(self.capacity.names, use, strict=True)
        )
        ranks = pl.Series("rank", np.arange(1, working.sum() + 1)).extend_constant(
            None, int((~working).sum())
        )
        return frame.with_columns(used)[order].insert_column(0, ranks)

    @property
    def probabilities(self) -> Floats:
        raise InputError(_NO_TABLE)

    def to_frame(self) -> "pl.DataFrame":
        raise InputError(_NO_TABLE)

    def __repr__(self) -> str:
        limits = zip(self.capacity.names, self.capacity.limits, strict=True)
        within = " and ".join(f"{name} {limit:.7g}" for name, limit in limits)
        return f"Policy(a ranked work list for {len(self.units):,} units, never past {within} in a step)"
