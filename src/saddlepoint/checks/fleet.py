"""What a fleet's policy earns step by step, and the most that any can, apart from the solver's own code."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.fleet import Choices, FleetPolicy
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.step_targets import StepColumns

_EPISODES, _WORK = 2_000, 2e8


def choices_of(fleet: Fleet, policy: Policy) -> Choices:
    """The one table of a fleet's policy, or of a single model's."""
    layout = fleet.units.layouts[0]
    if isinstance(policy, TablePolicy) and len(fleet) == 1:
        if (policy.states, policy.actions) == (layout.states, layout.actions):
            return Choices.of(policy)
        if list(map(str, [*policy.states, *policy.actions])) == list(
            map(str, [*layout.states, *layout.actions])
        ):
            return Choices.of(policy)
    if not isinstance(policy, FleetPolicy) or len(policy.members) > 1:
        raise InputError("the policy is not a table for these states and actions")
    check_units(fleet, policy)
    return policy.members[0]


def check_units(fleet: Fleet, policy: FleetPolicy | WorkListPolicy) -> None:
    if not policy.units.same_as(fleet.units) or policy.horizon not in (None, fleet.horizon):
        raise InputError("The policy is for a fleet with other units, states, actions or steps.")
    if policy.units.names != fleet.units.names:
        ours, theirs = (list(map(str, each.units.names)) for each in (fleet, policy))
        if ours != theirs and set(ours) == set(theirs):
            first = next(other for own, other in zip(ours, theirs, strict=True) if own != other)
            raise InputError(
                f"The policy lists unit {quoted(first)} in another place than the fleet does. "
                "Put the units in the order in which they were solved."
            )


def on_summed(fleet: Fleet, policy: FleetPolicy) -> Policy:
    """The same policy for `fleet.summed()`."""
    check_units(fleet, policy)
    model = fleet.stacked
    tables = tuple(
        each.table(model.states, model.actions, model.terminal, policy.horizon) for each in policy.members
    )
    return tables[0] if len(tables) == 1 else MixturePolicy(tables, policy.shares)


def _finals(fleet: Fleet) -> tuple[Floats, Floats]:
    """(J, S) paid for starting in a state, and for being in it at the horizon."""
    model = fleet.stacked
    final = np.zeros((len(fleet.objectives), len(model.states))) if model.final is None else model.final
    return final * model.terminal, final * ~model.terminal * (
        model.discount**model.horizon if model.horizon else 0
    )


def amounts(fleet: Fleet, table: Choices, steps: int) -> Floats:
    """(2, T + 1, J) expected, and of absolute rewards."""
    pairs, present = fleet.stacked.pairs, fleet.mass
    paid = np.zeros((2, steps + 1, len(fleet.objectives)))
    for step in range(steps):
        state, action, probability = table.entries(step)
        pair = np.where(pairs.terminal[state], pairs.first_pair[state], pairs.find(state, action))
        if (pair < 0)[present[state] > 0].any():
            raise InputError("the policy takes an action that is not available")
        flow = sums_by(pair.clip(0), present[state] * probability, len(pairs.action))
        paid[:, step] = pairs.rewards @ flow, np.abs(pairs.rewards) @ flow
        present = flow @ pairs.transitions
    for final, there in zip(_finals(fleet), (fleet.mass, present), strict=True):
        paid[:, -1] += final @ there, np.abs(final) @ there
    return paid


def most_earned(fleet: Fleet, weights: Floats, leeway: float) -> Floats:
    """(S,) the most of `weights` (T + 1, J) from each state, less the share `leeway` of each reward."""
    pairs, (opening, closing) = fleet.stacked.pairs, _finals(fleet)

    def weighed(own: Floats, rewards: Floats) -> Floats:
        return own @ rewards - leeway * np.abs(own) @ np.abs(rewards)

    values = weighed(weights[-1], closing)
    for own in weights[-2::-1]:
        values = np.maximum.reduceat(
            weighed(own, pairs.rewards) + pairs.transitions @ values, pairs.first_pair[:-1]
        )
    return values + weighed(weights[-1], opening)


def check_capacity(fleet: Fleet, policy: WorkListPolicy) -> None:
    """A work list begins with every unit's lightest action, and then makes only moves that fit."""
    check_units(fleet, policy)
    stated, pairs = policy.capacity, fleet.stacked.pairs
    true = Capacity.checked(dict(zip(stated.names, stated.limits, strict=True)), fleet)
    same = np.array_equal(policy.first_pair, pairs.first_pair) and np.array_equal(policy.action, pairs.action)
    if (
        not same
        or not np.allclose(stated.use, true.use, 1e-12, 0)
        or (stated.fallback != true.fallback).any()
    ):
        raise InputError("the work list does not count the capacity as this fleet uses it")


def fresh_runs(fleet: Fleet, policy: WorkListPolicy, columns: StepColumns) -> Floats:
    """(episodes, columns) the totals of a short simulation."""
    from saddlepoint.policies.ranking import assign

    pairs, units, rng = fleet.stacked.pairs, fleet.units, np.random.default_rng(0)
    episodes = int(np.clip(_WORK / (columns.steps * (len(pairs.successor) + 5_000)), 30, _EPISODES))
    starts = np.flatnonzero(fleet.mass)
    kinds = units.kind_of_state[starts]
    first = np.searchsorted(kinds, np.arange(len(units.counts) + 1))
    opening = replace(
        pairs,
        first_outcome=first.astype(np.int32),
        successor=starts.astype(np.int32),
        probability=fleet.mass[starts] / units.counts[kinds],
    )
    paid, finals = np.zeros((episodes, columns.steps + 1, len(fleet.objectives))), _finals(fleet)
    for own in np.array_split(paid, np.clip(episodes * len(pairs.successor) // 500_000, 1, episodes)):
        present = _moved(opening, np.arange(len(units.counts)), np.tile(units.counts, (len(own), 1)), rng)
        own[:, -1] = present @ finals[0].T
        for step in range(columns.steps):
            ranking = policy.ranking(step)
            held = np.zeros((len(own) + 1, len(ranking.pair)), np.int32)
            for there, into in zip(present, held, strict=False):
                assign(ranking, there, rng, into, held[-1])
            held, use = held[:-1], policy.capacity.use[:, ranking.pair].T
            own[:, step] = held @ pairs.rewards[:, ranking.pair].T
            if (held @ use > policy.capacity.room + 1e-12 * held @ np.abs(use)).any():
                raise InputError("the work list passes its capacity")
            present = _moved(pairs, ranking.pair, held, rng)
        own[:, -1] += present @ finals[1].T
    return columns.totals(paid)


def _moved(pairs: Pairs, taken: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(runs, S) where the units arrive, of which `held` (runs, n) take each of the pairs `taken`."""
    run, slot = np.nonzero(held * (pairs.first_outcome[taken + 1] > pairs.first_outcome[taken]))
    pair, count = taken[slot], held[run, slot]
    first, last = pairs.first_outcome[pair], pairs.first_outcome[pair + 1]
    # Aligned to the right, since the last outcome takes what rounding leaves.
    outcome = last[:, None] - np.arange((last - first).max(initial=1), 0, -1)
    chances = np.where(outcome >= first[:, None], pairs.probability[outcome.clip(0)], 0)
    going = rng.multinomial(count, chances / chances.sum(axis=1, keepdims=True))
    node = run[:, None] * pairs.n_states + pairs.successor[outcome.clip(0)]
    return (
        sums_by(node.ravel(), going.ravel(), len(held) * pairs.n_states)
        .reshape(len(held), -1)
        .astype(np.int32)
    )
