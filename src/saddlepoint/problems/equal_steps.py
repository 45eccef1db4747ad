"""Restates a model with durations as a plain one with the same values, which is all that planners know."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.factored.detours import with_outcome
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.input.timing import timed_by_parts
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs

FADED = "(discounted away)"
_MOST_INSTANTS = 20_000


@dataclass(frozen=True, eq=False)
class EqualSteps:
    """`plain` has the pairs of `timed`, and under a discount one more terminal state, which is the last."""

    timed: MDP
    plain: MDP
    # (L,) for averages, the chance that a plain step leaves its pair. A plain policy then gives each
    # action's share of the time in a state, where the user's gives its share of the decisions.
    pace: Floats | None = None
    borrowed: Floats | None = None  # (S,) for averages, the time that is held for instant steps ahead

    @classmethod
    def of(cls, model: MDP, per_step: bool = False) -> "EqualSteps":
        """The model must already have every objective that will be asked for."""
        assert model.duration is not None
        if model.horizon is not None:
            model.require_steps("A horizon")
        if per_step and not model.average:
            raise InputError(
                "per_step has no meaning where steps differ in length. For a rate per unit of time, ask "
                f'for a ratio such as "{model.objectives[0]} / {model.duration}", or use average=True.'
            )
        plain, row = model.changed(duration=None, events=None), model.objectives.index(model.duration)
        parts = (
            model.pairs
            if isinstance(model.pairs, FactoredPairs) and timed_by_parts(model.pairs, row)
            else None
        )
        if model.average:
            lengths = model.pairs.rewards_on(row)
            borrowed = _borrowed(model.pairs, lengths)
            if borrowed.any():
                lengths = lengths + (borrowed[model.pairs.state] - model.pairs.expected(borrowed))
            pairs, pace = _uniformised(model.pairs, lengths, parts)
            return cls(model, plain.changed(pairs=pairs), pace, borrowed)
        if model.discount == 1:
            return cls(model, plain)
        if parts is None or parts.outcomes.paid[row].varies:
            return cls(model, _leaking(plain, *_discounts(model, row)))
        kept, lost = _fading(model.discount, parts.rewards_on(row))
        discount, leak = _mildest(parts, kept, lost)
        return cls(model, _with_end(plain, parts.detoured(kept / discount, leak), discount))

    @property
    def criterion(self) -> Criterion:
        """As results state it."""
        return replace(self.timed.criterion, duration=self.timed.duration)

    @property
    def added(self) -> int:
        return len(self.plain.states) - len(self.timed.states)


def _force(discount: float) -> float:
    return -np.log(discount) if discount else np.inf


def _fading(discount: float, lengths: Floats) -> tuple[Floats, Floats]:
    """The discount over each of `lengths`, and 1 less that.

    What a short step loses sets every value, and subtracting from 1 would keep few of its digits.
    """
    return discount**lengths, -np.expm1(-np.where(lengths > 0, _force(discount), 0) * lengths)


def _discounts(model: MDP, row: int) -> tuple[Floats, Floats, Floats]:
    """(N,) the expected discount over each outcome, (N,) 1 less that, and (J, L) each pair's worth."""
    pairs, force = model.pairs, _force(model.discount)
    if model.events is None:
        return *_fading(model.discount, pairs.outcome_pay(row)), pairs.rewards
    # Over an exponential time of mean m, both the event and the flow keep 1 / (1 + m * force) of their worth.
    ends, fading = ~model.events.eventless, force * np.where(pairs.rewards[row] > 0, pairs.rewards[row], 1)
    kept, owner = 1 / (ends + fading), owners(pairs.first_outcome)
    return (kept * ends)[owner], (1 / (1 + ends / fading))[owner], pairs.rewards * kept


def _mildest(pairs: Pairs, staying: Floats, losing: Floats) -> tuple[float, Floats]:
    """The mildest discount of any pair stays a discount, and the rest is (L,) a chance of ending."""
    live = ~pairs.terminal[pairs.state]
    least = float(losing.min(where=live, initial=1))
    discount = 1 - least if least < 0.5 else float(staying.max(where=live, initial=0))
    if least < 0.5 and 1 - discount > least:
        discount = float(np.nextafter(discount, 1))
    # An error bound divides by 1 - discount, so a few very short steps must not set it.
    if discount == 0 or 1 - discount <= 1e-4 * np.median(losing[live]) + 1e-15:
        discount = 1.0
    rest = np.where(losing < 0.5, losing - (1 - discount), discount - staying)
    return discount, np.where(live & (rest > 1e-13 * np.minimum(losing, staying)), rest / discount, 0)


def _leaking(model: MDP, kept: Floats, lost: Floats, rewards: Floats) -> MDP:
    pairs, count = model.pairs, len(model.pairs.action)
    owner = owners(pairs.first_outcome)
    discount, leak = _mildest(
        pairs, *(sums_by(owner, pairs.probability * each, count) for each in (kept, lost))
    )
    listed = pairs.first_outcome, pairs.successor, pairs.probability * kept / discount
    first_outcome, successor, probability = with_outcome(listed, len(model.states), leak)
    ended = Pairs(
        np.append(pairs.first_pair, count + 1).astype(np.int32),
        np.pad(pairs.action, (0, 1)),
        np.pad(first_outcome, (0, 1), "edge"),
        successor,
        probability,
        np.pad(rewards, ((0, 0), (0, 1))),
    )
    return _with_end(model, ended, discount)


def _with_end(model: MDP, ended: Pairs, discount: float) -> MDP:
    """With pairs that have one more state."""
    size = len(model.states)
    numbered = isinstance(model.states.items, range) and model.states.items == range(size)
    return model.changed(
        states=Labels(range(size + 1) if numbered else (*model.states, FADED), "state"),
        pairs=ended,
        criterion=Criterion(discount),
        start=None if model.start is None else frozen(np.pad(model.start, (0, 1))),
        final=None if model.final is None else frozen(np.pad(model.final, ((0, 0), (0, 1)))),
    )


def _uniformised(pairs: Pairs, lengths: Floats, parts: FactoredPairs | None) -> tuple[Pairs, Floats]:
    """Schweitzer's transformation: each step pays per unit of time, and a long one is repeated."""
    live = ~pairs.terminal[pairs.state]
    lengths = np.where(live, lengths, 1.0)
    pace = np.where(live, lengths.min(where=live, initial=np.inf) / lengths, 1.0)
    if parts is not None:
        return parts.detoured(pace, 1 - pace, lengths), pace
    moving = pairs.probability * np.repeat(pace, np.diff(pairs.first_outcome))
    listed = with_outcome((pairs.first_outcome, pairs.successor, moving), pairs.state, 1 - pace)
    return Pairs(pairs.first_pair, pairs.action, *listed, pairs.rewards / lengths), pace


def _borrowed(pairs: Pairs, lengths: Floats) -> Floats:
    """(S,) an instant step borrows time from the step before, which changes no policy's averages.

    A step's length gains the fall in this potential: about the most instant steps that can follow a state.
    """
    instant = np.flatnonzero((lengths == 0) & ~pairs.terminal[pairs.state])
    if not len(instant):
        return np.zeros(pairs.n_states)
    onward, ahead = pairs.transitions[instant], np.zeros(pairs.n_states)
    for _ in range(_MOST_INSTANTS):
        before = ahead.copy()
        np.maximum.at(ahead, pairs.state[instant], 1 + onward @ before)
        if (ahead - before).max() <= 0.5:
            loan = (lengths[lengths > 0].min() if lengths.any() else 1.0) / (2 * ahead.max())
            return loan * ahead
    raise InputError(
        f"A policy can take more than {_MOST_INSTANTS:,} steps in a row that take no time. Give them "
        "a length."
    )
