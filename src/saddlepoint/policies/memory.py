"""What a policy remembers of an episode: the step, which events have happened, and running totals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.goal import Goal, TargetKey
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.risks import Terms, gains_of

# What a tally is for: whether it ends above 0, by how much, or just where it ends.
CHANCE, EXCESS, LISTING = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Event:
    """A flag that is 0 until it takes the first mark that is not."""

    name: str
    marks: Indices  # (S,) 1 where the event happens, and 2 where it is too late for it


@dataclass(frozen=True, eq=False)
class Tally:
    """A running total less a threshold, in multiples of `width`. Once its sign is sure it is infinite."""

    name: str
    terms: Terms
    purpose: int
    width: float
    lean: int  # 1 rounds up and -1 down; 0 rounds to the nearest, which only removes floating-point error
    shrinking: bool  # the width is discounted at each step
    until: float  # at this step it is settled, as it leans
    bound: float  # past this magnitude it is settled or held back, as it leans
    cutoffs: Floats  # (2, 1 or T + 1, S) the least and the most that can still be added
    origins: Floats  # (K,) where it may begin: one for each threshold of a CVaR
    charges: Floats  # (K,) what a CVaR counts for each of them
    on_lattice: bool = False  # it leans only at its bound, since every reward is a multiple of `width`
    # It keeps at most `cap` of a gain. The excess is paid `slope` times the rest, less one `rebate`.
    cap: float = math.inf
    slope: float = 0.0
    rebate: float = 0.0

    def gains_on(self, model: MDP) -> tuple[Floats, Floats]:
        """What it keeps of each outcome's gain (N,), and of each state's final one (S,)."""
        gains, finals = gains_of(model, self.terms)
        return gains.clip(max=self.cap), finals

    def surcharges_on(self, model: MDP) -> Floats:
        """(L,) what each pair pays the excess for its gains above the cap."""
        return self.slope * model.pairs.mean_of((gains_of(model, self.terms)[0] - self.cap).clip(0))

    @property
    def beyond(self) -> Mask:
        """(K,) the origins that stand for all thresholds past the others."""
        return np.isinf(self.origins) & (len(self.origins) > 1)

    @property
    def rounding(self) -> int:
        """Which way each step's reward is rounded. A listing leans by its charge instead."""
        return 0 if self.on_lattice or self.purpose == LISTING else self.lean


def added(
    held: float, gain: float, weight: float, discount: float, width: float, lean: float, shrinking: bool
) -> float:
    """A tally after a step that pays `gain` and counts for `weight`."""
    amount = (held + gain / width) / discount if shrinking else weight * gain / width
    amount = np.ceil(amount) if lean > 0 else np.floor(amount) if lean < 0 else np.rint(amount)
    return (amount if shrinking else held + amount) + 0.0


def settled_tally(
    held: float, low: float, high: float, excess: bool, lean: float, bound: float, closing: bool
) -> tuple[float, float]:
    """A tally that will end between `low` and `high`, and the chance or excess that is due for it now."""
    if low > 0 or (excess and low >= 0):
        return np.inf, held if excess else 1.0
    if closing and not excess and abs(held) >= bound:  # One with a bound closes only where all has faded.
        return (np.inf, 1.0) if held > 0 else (-np.inf, 0.0)
    if high <= 0 or (closing and lean <= 0):
        return -np.inf, 0.0
    if closing:
        return -np.inf, high if excess else 1.0
    if held > bound and excess:
        return (bound, held - bound) if lean > 0 else (np.inf, held)
    if held > bound:
        return (np.inf, 1.0) if lean > 0 else (bound, 0.0)
    if held < -bound:
        return -bound if lean > 0 else -np.inf, 0.0
    return held, 0.0


@dataclass(frozen=True, eq=False)
class Memory:
    """Its content is a row of numbers: the state, the step, a flag for each event, and each tally."""

    events: tuple[Event, ...]
    tallies: tuple[Tally, ...]
    clock: int  # steps are counted up to this
    discount: float

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.events] + [each.name for each in self.tallies]

    @cached_property
    def weights(self) -> Floats:
        """(clock + 1,) what a reward counts for at each step."""
        return np.cumprod(np.append(1.0, np.full(self.clock, self.discount)))

    def reordered(self, own: np.ndarray) -> "Memory":
        """For states that stand at `own` among those that it was made for."""
        return replace(
            self,
            events=tuple(replace(each, marks=each.marks[own]) for each in self.events),
            tallies=tuple(replace(each, cutoffs=each.cutoffs[..., own]) for each in self.tallies),
        )

    def sure_endings(self, rows: Floats, goal: Goal) -> dict[TargetKey, Mask]:
        """For each chance that `goal` holds to 0 or to 1, the `rows` in which an episode may be left."""
        happened = {each.name: rows[:, at] == 1 for at, each in enumerate(self.events, 2)}
        for at, tally in enumerate(self.tallies, 2 + len(self.events)):
            if tally.purpose == CHANCE:
                happened[tally.name] = rows[:, at] > 0
        return {
            each.key: (happened[each.name] == (each.sign > 0)) & (rows[:, 0] >= 0)
            for each in goal.targets
            if each.name in happened and each.number == (each.sign > 0)
        }

    def after(self, row: list[float] | None, state: int, paid: Mapping[str, float] | None) -> list[float]:
        """The row on coming to `state` from `row`, or at the start. Each tally must have one origin."""
        before, count = 0 if row is None else int(row[1]), len(self.events)
        step = 0 if row is None else min(before + 1, self.clock)
        flags = [(row and row[2 + at]) or float(each.marks[state]) for at, each in enumerate(self.events)]
        weight, totals = self.weights[step], []
        for at, tally in enumerate(self.tallies):
            held = float(tally.origins[0]) if row is None else row[2 + count + at]
            gain = 0.0 if row is None else _gain(tally, paid)
            if row is not None and math.isfinite(held):
                rounding = tally.width, tally.rounding, tally.shrinking
                held = added(held, gain, self.weights[before], self.discount, *rounding)
            if math.isfinite(held):
                scale = (1.0 if tally.shrinking else weight) / tally.width
                low, high = held + scale * tally.cutoffs[:, min(step, tally.cutoffs.shape[1] - 1), state]
                rule = tally.purpose == EXCESS, tally.lean, tally.bound, step >= tally.until
                held = settled_tally(held, low, high, *rule)[0]
            totals.append(held + 0.0)
        return [state, step, *flags, *totals]


def _gain(tally: Tally, paid: Mapping[str, float] | None) -> float:
    gain = 0.0
    for name, factor in tally.terms:
        if not isinstance(paid, Mapping) or name not in paid:
            raise InputError(
                f"This policy keeps a running total of {quoted(name)}. After the first step, call "
                f"act(state, paid) with the last step's rewards, such as {{{quoted(name)}: 3}}."
            )
        gain += factor * finite_number(paid[name], f"paid[{quoted(name)}]")
    return min(gain, tally.cap)
