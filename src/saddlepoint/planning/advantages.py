"""What each pair gains over a policy's values without a discount, to about twice double precision.

A gain of 1e-14 a step matters if it can be had 1e14 times. So it is worked out from differences of values,
which are exact where values are close, and the rounding of the values themselves is solved for as well.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.threads import over_ranges

# An advantage below this share of its own terms counts as rounding.
ROUNDING = 2e-14
# So does one below this share of its state's value, which is as far as one correction reaches.
_UNRESOLVED = 1e-28
_ROUNDS = 4

# For rewards by state, the policy's long-run average (S,), and its values of the rewards less that.
Solve = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Advantages:
    gain: Floats  # (S,) the policy's long-run average
    values: Floats  # (S,) its totals of rewards less the gain
    correction: Floats  # (S,) the last that was made to them
    by_pair: Floats  # (L,) r - gain + P values - values
    noise: Floats  # (L,) how much of that may be rounding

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
        for _ in range(_ROUNDS):
            rough, terms = differences(pairs, rewards - gain[pairs.state], values)
            terms += sizes
            rise, correction = solve(rough[choice])
            gain, values = gain + rise, values + correction
            if np.all(np.abs(correction) <= 1e-10 * (np.abs(values) + terms[choice])):
                break
        by_pair, more = differences(pairs, rough - rise[pairs.state], correction)
        # What is left of the policy's own advantage shows how exact the correction is.
        doubt = 2 * np.abs(by_pair[choice]) + _UNRESOLVED * np.abs(values)
        return cls(gain, values, correction, by_pair, ROUNDING * (terms + more) + doubt[pairs.state])

    def matches(self, other: "Advantages") -> bool:
        """Whether the two policies differ only by rounding."""
        both = (self.gain, other.gain), (self.values, other.values)
        return all(np.allclose(own, others, rtol=1e-14, atol=0) for own, others in both)

    @property
    def sure(self) -> Floats:
        """(L,) the least that each advantage may be."""
        return self.by_pair - self.noise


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
    for pair in range(np.uintp(first), np.uintp(last)):
        begin, end = np.uint32(first_outcome[pair]), np.uint32(first_outcome[pair + np.uintp(1)])
        own = values[np.uint32(state_of[pair])]
        total, size = (0.0, 0.0) if begin < end else (-own, abs(own))
        for outcome in range(begin, end):
            term = probability[outcome] * (values[np.uint32(successor[outcome])] - own)
            total, size = total + term, size + abs(term)
        sums[pair], terms[pair] = rewards[pair] + total, abs(rewards[pair]) + size
