"""What each pair gains over a policy's values without a discount, to about twice double precision.

A gain of 1e-14 a step matters if it can be had 1e14 times. So it is worked out from differences of values,
which are exact where values are close, and the rounding of the values themselves is solved for as well.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, inner_kernel, kernel, lean_kernel
from saddlepoint.runtime.threads import over_ranges

# An advantage below this share of its own terms may be rounding, so no policy is changed for it.
ROUNDING = 2e-14
# Nor for one below this share of its state's value, which is as far as one correction reaches.
_UNRESOLVED = 1e-28
# Up to this share, an advantage may come from writing the model's own numbers in binary: 0.1 + 0.2 - 0.3.
LAST_DIGIT = 1.2e-16
_ROUNDS = 4

# For rewards by state, the policy's long-run average (S,), and its values of the rewards less that.
Solve = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Advantages:
    gain: Floats  # (S,) the policy's long-run average
    values: Floats  # (S,) its totals of rewards less the gain
    correction: Floats  # (S,) the last that was made to them
    sure: Floats  # (L,) r - gain + P values - values, less what rounding may have added; 0 for its own pairs
    likely: Callable[[], Floats]  # (L,) the same, less only what the model's last digits leave open

    @classmethod
    def of(
        cls,
        pairs: Pairs,
        choice: Indices,
        rewards: Floats,
        sizes: Floats,
        solve: Solve,
        first: tuple[Floats, Floats],
    ) -> "Advantages":
        """`sizes` (L,) are the magnitudes that were added up in `rewards`, and `first` is their solution."""
        gain, values = first
        layout = (pairs.first_outcome, pairs.successor, pairs.probability, frozen(choice), frozen(rewards))
        for _ in range(_ROUNDS):
            before = frozen(gain), frozen(values)
            rough, terms = np.empty((2, len(values)))
            _own(*layout, frozen(sizes), *before, rough, terms)
            rise, correction = solve(rough)
            gain, values = gain + rise, values + correction
            if (np.abs(correction) <= 1e-10 * (np.abs(values) + terms)).all():
                break
        found = (pairs.first_pair, *layout, frozen(sizes), *before, frozen(rise), frozen(correction))

        def beyond(share: float) -> Floats:
            left = np.empty(len(rewards))
            over_ranges(_sure, len(values), len(pairs.successor), *found, share, left)
            return left

        return cls(gain, values, correction, beyond(ROUNDING), partial(beyond, LAST_DIGIT))

    def matches(self, other: "Advantages") -> bool:
        """Whether the two policies differ only by rounding."""
        both = (self.gain, other.gain), (self.values, other.values)
        return all((np.abs(own - others) <= 1e-14 * np.abs(others)).all() for own, others in both)


def may_cancel(rewards: Floats) -> bool:
    """Otherwise an advantage that rounding hides is as small beside the total as beside one step."""
    return bool(rewards.max() > 0 > rewards.min())


def idle_steps(pairs: Pairs) -> int:
    """How many improvements in a row may leave the values as they were.

    One that gains next to nothing, in a state that is seldom visited, can open the way to a large gain.
    """
    return max(2, min(pairs.n_states, 200_000 // (1 + len(pairs.successor))))


def differences(pairs: Pairs, rewards: Floats, values: Floats) -> tuple[Floats, Floats]:
    """(L,) rewards + P values - values, and the sum of the magnitudes of its terms."""
    sums, terms = np.empty((2, len(rewards)))
    layout = (pairs.state, pairs.first_outcome, pairs.successor, pairs.probability)
    over_ranges(_differences, len(rewards), len(pairs.successor), *layout, rewards, values, sums, terms)
    return sums, terms


@kernel
def _differences(
    first: int,
    last: int,
    state_of: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    values: Floats,
    sums: Floats,
    terms: Floats,
) -> None:
    for pair in range(at(first), at(last)):
        total, size = _drift(first_outcome, successor, probability, pair, at(state_of[pair]), values)
        sums[pair], terms[pair] = rewards[pair] + total, abs(rewards[pair]) + size


@inner_kernel
def _drift(
    first_outcome: Indices, successor: Indices, probability: Floats, pair: Any, state: Any, values: Floats
) -> tuple[float, float]:
    """The expected change of `values` under one pair, and the expected size of that change."""
    begin, end, own = at(first_outcome[at(pair)]), at(first_outcome[at(pair) + at(1)]), values[at(state)]
    total, size = (0.0, 0.0) if begin < end else (-own, abs(own))
    for outcome in range(begin, end):
        term = probability[outcome] * (values[at(successor[outcome])] - own)
        total, size = total + term, size + abs(term)
    return total, size


@lean_kernel
def _own(
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    choice: Indices,
    rewards: Floats,
    sizes: Floats,
    gain: Floats,
    values: Floats,
    sums: Floats,
    terms: Floats,
) -> None:
    """(S,) the advantages of `choice` itself, which only rounding leaves, and the sizes of their terms."""
    for state in range(at(len(values))):
        pair = at(choice[state])
        total, size = _drift(first_outcome, successor, probability, pair, state, values)
        paid = rewards[at(pair)] - gain[state]
        sums[state], terms[state] = paid + total, abs(paid) + size + sizes[at(pair)]


@lean_kernel
def _sure(
    first: int,
    last: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    choice: Indices,
    rewards: Floats,
    sizes: Floats,
    gain: Floats,
    values: Floats,
    rise: Floats,
    correction: Floats,
    share: float,
    sure: Floats,
) -> None:
    """For `gain + rise` and `values + correction`, whose parts are kept apart for their digits."""
    for state in range(at(first), at(last)):
        begin, end, held = at(first_pair[state]), at(first_pair[state + at(1)]), at(choice[state])
        doubt = _UNRESOLVED * abs(values[state] + correction[state])
        for pair in range(begin, end if end - begin > 1 else begin):
            total, size = _drift(first_outcome, successor, probability, pair, state, values)
            shift, more = _drift(first_outcome, successor, probability, pair, state, correction)
            paid = rewards[pair] - gain[state]
            rough = paid + total - rise[state]
            sure[pair] = rough + shift - share * (abs(paid) + size + sizes[pair] + abs(rough) + more)
            if pair == held:  # What is left of its own advantage shows how exact the correction is.
                doubt += 2 * abs(rough + shift)
        for pair in range(begin, end):
            sure[pair] = 0.0 if pair == held else sure[pair] - doubt
