"""Rewards that dwarf the rest, such as a penalty on a forbidden action, and games in which they do not.

Every method maps a player's rewards onto a range of 1, where such a reward leaves no digits for the others.
So they are given the game without the penalised actions, or with milder penalties. These only make
proposals: strategies are always checked on the game itself.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.runtime.compiling import inner_kernel, kernel

_GAP, _DWARFS = 100.0, 1e4  # the least ratio across a gap in sizes, and from below it to the largest
_FEW, _SAMPLE = 2, 128
_MILD = 300.0, 1e7  # what penalties become, in totals of the other rewards

# A method may solve for rewards raised by this share of their size. An action whose huge gains and losses
# cancel is then in truth clearly no better than the rest, even once the other's probabilities are rounded.
MARGIN = 5e-14


class Penalties:
    """Of rewards (2, L) by pair of actions. They are measured from the one nearest 0, as any offset is."""

    def __init__(self, rewards: Floats) -> None:
        self.rewards = rewards - np.take_along_axis(rewards, np.abs(rewards).argmin(axis=1)[:, None], 1)
        self._sizes = np.abs(self.rewards)
        self._gaps = [_gaps(each) for each in self._sizes]

    def spared(self, choice: Sequence[Indices], state: Sequence[Indices]) -> list[Mask] | None:
        """Each player's choices to keep, so that no huge reward is left; or None.

        `choice` has each player's choice in each pair, and `state` the state of each of their choices.
        """
        for limits in product(*([*each[:2], np.inf] for each in self._gaps)):
            huge = self._sizes > np.array(limits)[:, None]
            kept, live = [np.ones(len(each), np.bool_) for each in state], np.ones(huge.shape[1], np.bool_)
            # The plainest cases go first, since one player's penalty may show in all the other's actions.
            for share, player in product((1, 1, 0.5, 0), range(2)):
                own, states = choice[player], state[player]
                hits = np.bincount(own, live & huge[player] & (self.rewards[player] < 0))
                left = kept[player] & ((hits == 0) | (hits < share * np.bincount(own, live)))
                kept[player] &= left | (np.bincount(states, left) == 0)[states]
                live &= kept[player][own]
            if not live.all() and not huge[:, live].any():
                return kept
        return None

    def milder(self, horizon: float) -> Iterator[Floats]:
        """(2, L) with the huge rewards brought near the others, in the same order and with the same signs."""
        choices = [tuple(each[k] if each else np.inf for each in self._gaps) for k in (0, -1)]
        for factor, limits in product(_MILD, dict.fromkeys(choices)):
            sizes = self._sizes.copy()
            for own, limit in zip(sizes, limits, strict=True):
                if (huge := own > limit).any():
                    ratio = own[huge] / own[huge].min()
                    ratio = np.minimum(ratio, _GAP * (1 + np.log10(np.maximum(ratio / _GAP, 1))))
                    own[huge] = np.minimum(own[huge], limit * factor * horizon * ratio)
            if np.any(sizes < self._sizes):
                yield np.copysign(sizes, self.rewards)


def _gaps(sizes: Floats) -> list[float]:
    """The sizes above which there is a gap. Among the very least, chance alone leaves narrow ones."""
    sizes = np.sort(sizes[sizes > 0])
    below, above = sizes[:-1], sizes[1:]
    wide = above >= np.where(np.arange(len(below)) < _FEW, _DWARFS, _GAP) * below
    return below[wide & (below * _DWARFS <= sizes[-1:])].tolist()


@kernel
def may_have_penalties(A: Floats, B: Floats) -> bool:
    """A quick look at each player's rewards, which spares ordinary games the cost of `Penalties`."""
    first, second = A.ravel(), B.ravel()
    return _has_gap(first, _largest(first)) or _has_gap(second, _largest(second))


@kernel(_nrt=False, fastmath=True)
def _largest(rewards: Floats) -> float:
    largest = 0.0
    for k in range(len(rewards)):
        largest = max(largest, abs(rewards[k]))
    return largest


@inner_kernel
def _has_gap(rewards: Floats, largest: float) -> bool:
    """Whether a sample shows a gap, on the way down from the largest size."""
    step, origin = len(rewards) // _SAMPLE * 2 + 1, rewards[0]
    for k in range(0, len(rewards), step):
        origin = rewards[k] if abs(rewards[k]) < abs(origin) else origin
    reached = top = largest - abs(origin)
    while True:
        near, far, below = reached, 0.0, 0
        for k in range(0, len(rewards), step):
            size = abs(rewards[k] - origin)
            if size * _GAP > reached:
                near = min(near, size)
            else:
                far, below = max(far, size), below + (size > 0)
        if far == 0:
            return step > 1 and near == top > 0 and origin != 0  # The sample may hold nothing but penalties.
        if near == reached:
            if far * _DWARFS <= (top if below > _FEW else reached):
                return True
            near = far
        reached = near
