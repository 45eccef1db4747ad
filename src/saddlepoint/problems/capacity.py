"""Limits on a fleet's sums that no step may ever pass."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.quantities import Total, parse
from saddlepoint.problems.step_targets import in_steps, step_name

# Ten times 0.1 fits into 1, whatever the order of adding.
ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Capacity:
    names: tuple[str, ...]
    limits: Floats  # (C,)
    use: Floats  # (C, L) the most that each pair may take, whatever its outcome
    fallback: np.ndarray  # (S,) the pair that takes least. All units can take theirs at once

    def __post_init__(self) -> None:
        if self.use.ndim != 2 or not (len(self.names),) == self.limits.shape == self.use.shape[:1]:
            raise InputError("A capacity needs a limit and a use for each of its names.")

    @classmethod
    def checked(cls, given: Any, fleet: Fleet) -> "Capacity":
        if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
            raise InputError(f'capacity must be a dict such as {{"hours": 90}}, not {quoted(given)}.')
        fleet = fleet.for_goal(Goal(), given)
        pairs = fleet.stacked.pairs
        within_limit("pairs times steps under a capacity", len(pairs.action) * (fleet.horizon or 1))
        limits = np.array(
            [finite_number(each, f"The capacity {quoted(name)}") for name, each in given.items()]
        )
        use = np.array([_most_used(name, fleet) for name in given])
        shares = use / np.where(limits != 0, np.abs(limits), 1e-100)[:, None]

        def kept_by(*loads: np.ndarray) -> "Capacity":
            capacity = cls(
                tuple(given), limits, use, np.lexsort(np.vstack([*loads, pairs.state]))[pairs.first_pair[:-1]]
            )
            capacity._check_kept(fleet)
            return capacity

        with suppress(InputError):
            return kept_by(shares.sum(axis=0))
        # Giving back much of one capacity makes no room in another.
        return kept_by(shares.sum(axis=0), shares.clip(0).sum(axis=0))

    @property
    def room(self) -> Floats:
        return self.limits + ROUNDING * np.abs(self.limits)

    def _check_kept(self, fleet: Fleet) -> None:
        units, reached = fleet.units, _reached(fleet)
        for name, limit, room, use in zip(self.names, self.limits, self.room, self.use, strict=True):
            least = np.where(reached, use[self.fallback], -np.inf)
            if (worst := units.counts @ np.maximum.reduceat(least, units.first_state[:-1])) > room:
                raise InputError(
                    f"The capacity {quoted(name)} of {limit:.7g} cannot always be kept: in "
                    f"{units.describe(int(least.argmax()))}, the lightest action takes "
                    f"{least.max():.7g}, and "
                    f"all units together may need {worst:.7g}. Give such states an action that takes less, "
                    "or raise the capacity."
                )

    def in_expectation(
        self, criterion: Criterion, objectives: Sequence[str], per_step: bool
    ) -> dict[str, float]:
        """Upper limits on expected values, which every policy that keeps the capacity meets."""
        return {
            target: steps * limit
            for name, limit in zip(self.names, self.limits.tolist(), strict=True)
            for target, steps in implied(name, criterion, objectives, per_step).items()
        }


def implied(name: str, criterion: Criterion, objectives: Sequence[str], per_step: bool) -> dict[str, float]:
    """The expected values that a capacity on `name` limits, and for how many steps each stands."""
    if criterion.horizon:
        return {step_name(name, step): 1.0 for step in range(criterion.horizon)}
    if criterion.kind == "total":  # Any amount fits into enough steps.
        return {}
    return {
        in_steps(name, objectives): 1.0 if per_step or criterion.average else 1 / (1 - criterion.discount)
    }


def _most_used(name: str, fleet: Fleet) -> Floats:
    if not isinstance(total := parse(in_steps(name, fleet.objectives), fleet.objectives), Total):
        raise InputError(f"A capacity limits an objective or a sum of them, not {quoted(name)}.")
    pairs, row = fleet.stacked.pairs, total.row(fleet.objectives)
    use, live = pairs.weighted(row), np.diff(pairs.first_outcome) > 0
    if pairs.outcome_rewards is not None:
        use[live] = np.maximum.reduceat(row @ pairs.outcome_rewards, pairs.first_outcome[:-1][live])
    return use


def _reached(fleet: Fleet) -> Mask:
    """(S,) the states in which some policy may have to act."""
    pairs, reached = fleet.stacked.pairs, fleet.mass > 0
    fresh = reached.copy()
    for _ in range(fleet.horizon - 1 if fleet.horizon else pairs.n_states):
        onward = pairs.transitions[np.flatnonzero(fresh[pairs.state])].indices
        fresh = (np.bincount(onward, minlength=len(reached)) > 0) & ~reached
        if not fresh.any():
            break
        reached |= fresh
    return reached
