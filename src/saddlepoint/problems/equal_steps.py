"""Restates a model with durations as a plain one with the same values, which is all that planners know."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen, offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.input.timing import outcome_lengths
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
        if model.average:
            pairs, pace = _uniformised(model.pairs, _positive_lengths(model.pairs, model.pairs.rewards[row]))
            return cls(model, plain.changed(pairs=pairs), pace)
        return cls(model, plain if model.discount == 1 else _leaking(plain, *_discounts(model, row)))

    @property
    def criterion(self) -> Criterion:
        """As results state it."""
        return replace(self.timed.criterion, duration=self.timed.duration)

    @property
    def added(self) -> int:
        return len(self.plain.states) - len(self.timed.states)


def _discounts(model: MDP, row: int) -> tuple[Floats, Floats]:
    """(N,) the expected discount over each outcome, and (J, L) what each pair is worth as it begins."""
    pairs = model.pairs
    if model.events is None:
        return model.discount ** outcome_lengths(pairs, row), pairs.rewards
    # Over an exponential time of mean m, both the event and the flow keep 1 / (1 + m * force) of their worth.
    force, ends = -np.log(model.discount) if model.discount else np.inf, ~model.events.eventless
    kept = 1 / (ends + force * np.where(pairs.rewards[row] > 0, pairs.rewards[row], 1))
    return np.repeat(kept * ends, np.diff(pairs.first_outcome)), pairs.rewards * kept


def _leaking(model: MDP, kept: Floats, rewards: Floats) -> MDP:
    """The mildest discount of any pair stays a discount, and the rest is a chance of ending."""
    pairs, size = model.pairs, len(model.states)
    owner, live = owners(pairs.first_outcome), ~pairs.terminal[pairs.state]
    staying = sums_by(owner, pairs.probability * kept, len(live))
    discount = float(staying.max())
    # An error bound divides by 1 - discount, so a few very short steps must not set it.
    if discount == 0 or 1 - discount <= 1e-4 * np.median(1 - staying[live]) + 1e-15:
        discount = 1.0
    leak = np.where(live & (discount - staying > 4e-16), (discount - staying) / discount, 0)
    leaky = _with_outcome(pairs, pairs.probability * kept / discount, np.full(len(live), size), leak)
    ended = Pairs(
        np.append(leaky.first_pair, len(live) + 1).astype(np.int32),
        np.pad(leaky.action, (0, 1)),
        np.pad(leaky.first_outcome, (0, 1), "edge"),
        leaky.successor,
        leaky.probability,
        np.pad(rewards, ((0, 0), (0, 1))),
    )
    numbered = isinstance(model.states.items, range) and model.states.items == range(size)
    return model.changed(
        states=Labels(range(size + 1) if numbered else (*model.states, FADED), "state"),
        pairs=ended,
        criterion=Criterion(discount),
        start=None if model.start is None else frozen(np.pad(model.start, (0, 1))),
        final=None if model.final is None else frozen(np.pad(model.final, ((0, 0), (0, 1)))),
    )


def _with_outcome(pairs: Pairs, probability: Floats, successor: np.ndarray, chance: Floats) -> Pairs:
    """With a new `probability` (N,) and one more outcome for each pair, less those that cannot occur."""
    ends = pairs.first_outcome[1:]
    probability = np.insert(probability, ends, chance)
    possible = probability > 0
    return Pairs(
        pairs.first_pair,
        pairs.action,
        offsets(possible)[offsets(np.diff(pairs.first_outcome) + 1)],
        np.insert(pairs.successor, ends, successor)[possible],
        probability[possible],
        pairs.rewards,
    )


def _uniformised(pairs: Pairs, lengths: Floats) -> tuple[Pairs, Floats]:
    """Schweitzer's transformation: each step pays per unit of time, and a long one is repeated."""
    live = ~pairs.terminal[pairs.state]
    lengths = np.where(live, lengths, 1.0)
    pace = np.where(live, lengths.min(where=live, initial=np.inf) / lengths, 1.0)
    moving = pairs.probability * np.repeat(pace, np.diff(pairs.first_outcome))
    return replace(_with_outcome(pairs, moving, pairs.state, 1 - pace), rewards=pairs.rewards / lengths), pace


def _positive_lengths(pairs: Pairs, lengths: Floats) -> Floats:
    """(L,) where an instant step borrows time from the step before, which changes no policy's averages.

    What is borrowed is the change in a potential: about the most instant steps that can follow a state.
    """
    instant = np.flatnonzero((lengths == 0) & ~pairs.terminal[pairs.state])
    if not len(instant):
        return lengths
    onward, ahead = pairs.transitions[instant], np.zeros(pairs.n_states)
    for _ in range(_MOST_INSTANTS):
        before = ahead.copy()
        np.maximum.at(ahead, pairs.state[instant], 1 + onward @ before)
        if (ahead - before).max() <= 0.5:
            loan = (lengths[lengths > 0].min() if lengths.any() else 1.0) / (2 * ahead.max())
            return lengths + loan * (ahead[pairs.state] - pairs.transitions @ ahead)
    raise InputError(
        f"A policy can take more than {_MOST_INSTANTS:,} steps in a row that take no time. Give them "
        "a length."
    )
