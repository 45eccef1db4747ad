"""Checks that a plain model, and a policy on it, earn what they would on the model with durations."""

import numpy as np
from scipy import sparse

from saddlepoint.checks.policy_pairs import PolicyPairs
from saddlepoint.checks.requirements import require
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, owners, sums_by
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.factored.detours import STAY
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.pairs import Pairs


def check_stand_in(steps: EqualSteps, policy: Policy, plain_policy: Policy) -> None:
    """Pair by pair, the plain model's Bellman equation must be a positive multiple of the timed one's."""
    timed = steps.timed
    live = np.flatnonzero(~timed.pairs.terminal[timed.pairs.state])
    row = timed.objectives.index(str(timed.duration))
    with np.errstate(all="ignore"):
        if isinstance(steps.plain.pairs, FactoredPairs) and (timed.average or timed.discount < 1):
            _check_detour(steps, steps.plain.pairs, row)
        elif timed.average:
            _check_averages(steps, live, row)
        elif timed.discount < 1:
            _check_discounts(steps, live, row)
        _check_shares(steps, policy, plain_policy)


def _same(found: Floats, due: Floats, what: str) -> None:
    require(np.allclose(found, due, rtol=1e-10, atol=1e-300), f"the model in equal steps has other {what}")


def _moves(pairs: Pairs, weights: Floats, size: int) -> sparse.csr_array:
    """The chances of going to another of the first `size` states, each times its weight (N,)."""
    owner = owners(pairs.first_outcome)
    away = (pairs.successor != pairs.state[owner]) & (pairs.successor < size)
    entries = (pairs.probability * weights)[away], (owner[away], pairs.successor[away])
    return sparse.csr_array(entries, shape=(len(pairs.action), size))


def _check_moves(steps: EqualSteps, live: np.ndarray, weights: Floats) -> None:
    plain, size = steps.plain, len(steps.timed.states)
    found = _moves(plain.pairs, np.array(plain.discount), size)[live]
    due = _moves(steps.timed.pairs, weights, size)[live]
    excess = (abs(found - due) - 1e-10 * due).data
    require((excess <= 1e-300).all(), "the model in equal steps has other moves")


def _check_discounts(steps: EqualSteps, live: np.ndarray, row: int) -> None:
    timed, plain, pairs = steps.timed, steps.plain, steps.timed.pairs
    owner, count, force = owners(pairs.first_outcome), len(pairs.action), -np.log(timed.discount)
    if timed.events is None:
        lengths = pairs.outcome_pay(row)
        exponent = np.where(lengths > 0, -force * lengths, 0)
        kept, paid = np.exp(exponent), pairs.rewards
        lost = sums_by(owner, -np.expm1(exponent) * pairs.probability, count)
    else:
        rate = np.where(timed.events.eventless, 0, 1 / pairs.rewards[row])
        kept, lost = (rate / (rate + force))[owner], 1 / (1 + rate / force)
        paid = pairs.rewards / pairs.rewards[row] / (rate + force)
    _check_moves(steps, live, kept)
    _same(plain.pairs.rewards[:, live], paid[:, live], "rewards")
    ending = plain.pairs.probability * (plain.pairs.successor == len(timed.states))
    leak = sums_by(owners(plain.pairs.first_outcome), ending, count + 1)
    _same((1 - plain.discount + plain.discount * leak)[live], lost[live], "discounts")


def _check_averages(steps: EqualSteps, live: np.ndarray, row: int) -> None:
    """Lengths may differ by the change in a potential, which cancels around every recurrent class."""
    pairs, pace, borrowed = steps.timed.pairs, steps.pace, steps.borrowed
    assert pace is not None and borrowed is not None
    lengths = pairs.rewards[row] + (borrowed[pairs.state] - pairs.transitions @ borrowed)
    require((lengths[live] > 0).all(), "the model in equal steps has a step that takes no time")
    _check_moves(steps, live, pace[owners(pairs.first_outcome)])
    _same((steps.plain.pairs.rewards * lengths)[:, live], pairs.rewards[:, live], "rewards")
    ticks = (pace * lengths)[live]
    _same(ticks, ticks[:1], "lengths")


def _check_detour(steps: EqualSteps, plain: FactoredPairs, row: int) -> None:
    """A factored stand-in has the timed model's own outcomes, so only its detour and rewards can be wrong."""
    timed = steps.timed.pairs
    assert isinstance(timed, FactoredPairs) and plain.outcomes.detour is not None
    own, due, (pace, rest, exit_) = plain.outcomes, timed.outcomes, plain.outcomes.detour
    shared = own.number is due.number and own.moves is due.moves and own.chances.table is due.chances.table
    arrays = zip((own.chances.row, *own.menus.arrays), (due.chances.row, *due.menus.arrays), strict=True)
    shared &= all(np.array_equal(found[: len(each)], each) for found, each in arrays)
    shared &= exit_ == (STAY if steps.timed.average else timed.n_states) and timed.by_item and plain.by_item
    require(shared, "the model in equal steps has other moves")
    live = np.flatnonzero(due.counts)
    pace, rest, paid, lengths = pace[live], rest[live], plain.means[:, live], timed.means[row, live]
    if steps.pace is not None:
        _same(paid * lengths, timed.means[:, live], "rewards")
        _same(pace * lengths, pace[:1] * lengths[:1], "lengths")
        _same(rest, 1 - pace, "moves")
        _same(due.menus.by_pair(plain.outcomes.detour.pace), steps.pace, "lengths")
        return
    discount, exponent = steps.plain.discount, np.log(steps.timed.discount) * lengths
    require(not due.paid[row].varies, "the model in equal steps has other lengths")
    _same(paid, timed.means[:, live], "rewards")
    _same(discount * pace, np.exp(exponent), "moves")
    _same(1 - discount + discount * rest, -np.expm1(exponent), "discounts")


def _check_shares(steps: EqualSteps, policy: Policy, plain_policy: Policy) -> None:
    """A decision is made each time that a plain step leaves its pair."""
    if steps.pace is None:
        return
    if isinstance(policy, MixturePolicy) and isinstance(plain_policy, MixturePolicy):
        for members in zip(policy.members, plain_policy.members, strict=True):
            _check_shares(steps, *members)
        return
    own, plain = PolicyPairs.of(steps.timed, policy, False), PolicyPairs.of(steps.plain, plain_policy, False)
    require(np.array_equal(own.pair, plain.pair), "the policy in equal steps takes other actions")
    state, decisions = owners(plain.first_entry), plain.share * steps.pace[plain.pair]
    _same(decisions / sums_by(state, decisions)[state], own.share, "shares of the decisions")
