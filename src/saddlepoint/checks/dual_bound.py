"""What a certificate's value function proves: a limit on what any policy earns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.checks.components import Components
from saddlepoint.checks.endings import resting_states, usable_pairs
from saddlepoint.checks.factored_bound import bound_by_parts
from saddlepoint.checks.inequalities import Inequalities
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, owners, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Certificate
from saddlepoint.runtime.compiling import at, kernel

# The least and the most by which a proof may take the model's numbers to differ, as a share of each.
ROUNDING, _MOST_LEEWAY = 1e-14, 1e-9


@dataclass(frozen=True, eq=False)
class DualBound:
    """The claim that no policy earns more than `limit` of `weights @ rewards`."""

    model: MDP
    weights: Floats  # (J,)
    limit: float | Floats  # from the start, or (S,) if there is none; NaN where no policy is said to end
    named: list[int]  # the objectives that must pay nothing where a policy rests
    exact: bool  # whether the certificate was made for this very model, and must nearly fit it as it stands

    def proved_by(self, certificate: Certificate | None, states: Labels) -> bool:
        """`states` are those that the certificate has values for."""
        model = self.model
        values, ranks = self._matched(certificate, states)
        limited = not np.isnan(self.limit).any()  # That no policy ends from a state takes the ranks to prove.
        if limited and self._within(bound_by_parts(model, self.weights, values, self._final)):
            return True
        if model.criterion.stages:
            return self._over_horizon(values)
        if model.average:
            return self._in_the_long_run(values[0], np.ascontiguousarray(values[1]))
        if model.discount < 1:
            return self._discounted(values)
        return self._until_the_end(values, ranks)

    def _matched(self, certificate: Certificate | None, states: Labels) -> tuple[Floats, Indices]:
        """The values and ranks by the model's states. Any may stand for one that is missing, if they fit."""
        model, size = self.model, len(states)
        rows = (model.criterion.stages,) if model.criterion.stages else (2,) if model.average else ()
        if certificate is None or np.shape(certificate.values) != (*rows, size):
            raise InputError("the certificate is missing, or not for the policy's states")
        values = np.array(certificate.values, dtype=np.float64)
        ranks = np.zeros(size, dtype=np.int32) if certificate.ranks is None else np.asarray(certificate.ranks)
        if ranks.shape != (size,):
            raise InputError("the certificate's ranks are not for the policy's states")
        if states != model.states:
            own = np.full(len(model.states) + 1, size)
            own[model.states.positions_of(states)] = np.arange(size)
            most = np.max(values, axis=-1, keepdims=True, initial=-np.inf)
            if model.criterion.kind == "discounted":
                most[:] = max((self.weights @ model.pairs.rewards).max(), 0) / (1 - model.discount)
                values = np.minimum(values, most)
            values, ranks = (
                np.append(values, most, axis=-1).take(own[:-1], axis=-1),
                np.append(ranks, 0)[own[:-1]],
            )
        (values[0] if model.average else values)[..., model.terminal] = 0
        return values, ranks

    @cached_property
    def _final(self) -> Floats:
        final = self.model.final
        return np.zeros(len(self.model.states)) if final is None else self.weights @ final

    @cached_property
    def _origins(self) -> Mask:
        return ~np.isnan(self.limit) if self.model.start is None else self.model.start > 0

    def _from_origins(self, values: Floats) -> Floats:
        """The mean from the start, or each value that is limited."""
        start, origins = self.model.start, self._origins
        return values[origins] if start is None else np.sum(start * values, where=origins, keepdims=True)

    def _room(self, values: Floats) -> Floats:
        """By how much a bound of `values` stays under the limit."""
        limit = self.limit if self.model.start is not None else self._from_origins(np.asarray(self.limit))
        return limit - self._from_origins(np.where(self.model.terminal, self._final, values))

    def _within(self, values: Floats | None) -> bool:
        return values is not None and bool(np.all(self._room(values) >= 0))

    def _inequalities(self, values: Floats) -> Inequalities:
        """With a leeway that moves the bound by a small part of its room, if it is more than rounding."""
        share = np.nan_to_num(self._room(values) / self._from_origins(np.abs(values)), nan=0, posinf=0)
        leeway = float(np.clip(share.min(initial=1) / 1000, ROUNDING, _MOST_LEEWAY))
        rewards = np.zeros(len(self.model.pairs.action))
        for weight, paid in zip(self.weights, self.model.pairs.rewards, strict=True):
            if weight:
                rewards += weight * paid - leeway * abs(weight) * np.abs(paid)
        return Inequalities(self.model.pairs, rewards, self.model.discount, leeway)

    def _reached(self, usable: Mask | None = None) -> Components:
        pairs = self.model.pairs
        successor = pairs.successor
        if usable is not None:
            lengths = np.diff(pairs.first_outcome)
            successor = np.where(np.repeat(usable, lengths), successor, np.repeat(pairs.state, lengths))
        return Components.reached(pairs.first_outcome[pairs.first_pair], successor, self._origins)

    def _mendable(self, excess: Floats, values: Floats, room: Floats, states: Indices) -> bool:
        """Whether the certificate is off by no more than rounding and its room, in any of `states`."""
        forgiven = room.max(initial=0) + _MOST_LEEWAY * np.abs(values[states])
        return bool(
            np.isfinite(values[states]).all() and (not self.exact or np.all(excess[states] <= forgiven))
        )

    def _discounted(self, values: Floats) -> bool:
        inequalities, leak = self._inequalities(values), 1 - self.model.discount
        excess = inequalities.excess(values)
        shift = excess.max() / leak
        if self._within(values + shift + 4 * inequalities.leeway * abs(shift)):
            return True
        # The largest excess may be the rounding of a huge value, which the start feels little or nothing of.
        reached, room = self._reached(), self._room(values)
        if not self._within(values) or not self._mendable(excess, values, room, reached.order):
            return False
        shift = 0.9 * room.min()
        raised = replace(inequalities, rewards=inequalities.rewards - leak * shift).raised(values, reached)
        # A share of the shift is forgiven as rounding, which is much if the certificate is far too low.
        return raised is not None and self._within(raised + 1.01 * shift)

    def _until_the_end(self, values: Floats, ranks: Indices) -> bool:
        model, ends, usable = self.model, self.model.terminal, None
        if not ends.any():
            ends = resting_states(model.pairs, np.count_nonzero(model.pairs.rewards[self.named], axis=0) == 0)
            values = np.where(ends, np.maximum(values, 0), values)
        if model.start is None and np.any(self._origins == (ranks > 0)):
            return False
        if not self._within(values):
            return False
        inequalities = self._inequalities(values)
        if ranks.any():
            usable = usable_pairs(model.pairs, ends, ranks)
            inequalities.rewards[~usable] = -np.inf
        if (excess := inequalities.excess(values)).max() <= 0:
            return True
        reached = self._reached(usable)
        mendable = self._mendable(excess, values, self._room(values), reached.order)
        return mendable and self._within(inequalities.raised(values, reached))

    def _in_the_long_run(self, gain: Floats, bias: Floats) -> bool:
        """No step raises the gain, and none pays more than the gain and the fall of the bias."""
        paying, state = self._inequalities(gain), self.model.pairs.state
        free = replace(paying, rewards=np.zeros(len(state)))

        def beyond(gain: Floats) -> Inequalities:
            return replace(paying, rewards=paying.rewards - (gain + paying.leeway * np.abs(gain))[state])

        rise = np.zeros(len(gain)) if np.ptp(gain) == 0 else free.excess(gain)
        shift = (excess := beyond(gain).excess(bias)).max()
        if rise.max() <= 0 and self._within(gain + shift + 4 * paying.leeway * abs(shift)):
            return True
        reached, room = self._reached(), self._room(gain)
        # The bias of one class can be huge to outweigh another's, and all of it is rounded alike.
        blurred = room + ROUNDING * np.abs(bias[reached.order]).max()
        fits = self._mendable(rise, gain, room, reached.order)
        fits &= self._mendable(excess, bias, blurred, reached.order)
        if not fits or not self._within(gain):
            return False
        # A little more gain lets the bias be mended. Without a start, each state has room of its own.
        if self.model.start is None:
            gain = gain + room / 2000
        raised = free.raised(gain + 0.9 * self._room(gain).min(), reached)
        return raised is not None and self._within(raised) and _no_loop_gains(beyond(raised), bias, reached)

    def _over_horizon(self, values: Floats) -> bool:
        pairs, room = self.model.pairs, self._room(values[0])
        arrays = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability)
        last, rewards = np.where(self.model.terminal, 0, self._final), self._inequalities(values[0]).rewards
        best, excess = _induction(*arrays, frozen(rewards), self.model.discount, frozen(values), last)
        return (excess <= room.max() or not self.exact) and self._within(np.maximum(best, values[0]))


def _no_loop_gains(inequalities: Inequalities, bias: Floats, reached: Components) -> bool:
    """Only a pair that stays in its component can recur, so each component's bias may begin at 0.

    Otherwise a large constant in the bias would pass any excess off as its rounding.
    """
    pairs, order, label = inequalities.pairs, reached.order, np.full(len(bias), -1)
    owner, own, label[order] = owners(pairs.first_outcome), bias.copy(), owners(reached.edges)
    crossing = pairs.probability * (label[pairs.successor] != label[pairs.state[owner]])
    rewards = np.where(sums_by(owner, crossing, len(pairs.action)) > 0, -np.inf, inequalities.rewards)
    own[order] -= np.minimum.reduceat(bias[order], reached.edges[:-1])[label[order]]
    return replace(inequalities, rewards=rewards).raised(own, reached) is not None


@kernel
def _induction(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    stated: Floats,
    last: Floats,
) -> tuple[Floats, float]:
    """The best values by backward induction from `last`, and the most that `stated` (T, S) fall short."""
    best, following, excess = last, last.copy(), 0.0
    for step in range(len(stated) - 1, -1, -1):
        best, following, excess = following, best, discount * excess
        for state in range(len(last)):
            most = -np.inf
            for pair in range(at(first_pair[state]), at(first_pair[state + 1])):
                later = 0.0
                for outcome in range(at(first_outcome[pair]), at(first_outcome[pair + at(1)])):
                    later += probability[outcome] * following[at(successor[outcome])]
                most = max(most, rewards[pair] + discount * later)
            best[state], short = most, most - stated[step, state] - _MOST_LEEWAY * abs(most)
            excess = max(excess, short) if short == short else np.inf
    return best, excess
