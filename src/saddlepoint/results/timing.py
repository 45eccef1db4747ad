"""Carries policies and results between a model with durations and its plain stand-in."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats, frozen, owners, sums_by
from saddlepoint.problems.equal_steps import FADED, EqualSteps
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.wording import number
from saddlepoint.results.result import Result


def plain_policy(steps: EqualSteps, policy: Policy) -> Policy:
    """What earns the same on the plain model."""
    if isinstance(policy, MixturePolicy):
        return replace(policy, members=tuple(plain_policy(steps, each) for each in policy.members))
    if not isinstance(policy, TablePolicy):
        return policy
    if policy.horizon:
        raise InputError("This policy counts steps, and the model has durations and no horizon.")
    if not steps.added:
        return _reweighted(steps, policy, -1)
    same, last = policy.states == steps.timed.states, steps.plain.states[len(steps.timed.states)]
    if last != FADED and last in policy.states:
        raise InputError(f"The policy does not fit the model, which has no state {quoted(last)}.")
    return replace(
        policy,
        states=steps.plain.states if same else Labels((*policy.states, last), "state"),
        first_entry=np.append(policy.first_entry, policy.first_entry[-1:] + 1),
        action=np.pad(policy.action, (0, 1)),
        probability=np.append(policy.probability, 1.0),
        terminal=np.append(policy.terminal, True),
    )


def timed_policy(steps: EqualSteps, policy: Policy) -> Policy:
    """The way back, for a policy that was found on the plain model."""
    if isinstance(policy, MixturePolicy):
        return replace(policy, members=tuple(timed_policy(steps, each) for each in policy.members))
    assert isinstance(policy, TablePolicy)
    if not steps.added:
        return _reweighted(steps, policy, 1)
    entries = policy.first_entry[-2]
    return replace(
        policy,
        states=steps.timed.states,
        first_entry=policy.first_entry[:-1],
        action=policy.action[:entries],
        probability=policy.probability[:entries],
        terminal=policy.terminal[:-1],
    )


def _pairs_of(steps: EqualSteps, policy: TablePolicy) -> np.ndarray:
    """The pair of each entry, or -1."""
    model = steps.timed
    state = model.states.positions_of(policy.states)[owners(policy.first_entry)]
    action = model.actions.positions_of(policy.actions)[policy.action]
    return np.where((state >= 0) & (action >= 0), model.pairs.find(state.clip(0), action.clip(0)), -1)


def _reweighted(steps: EqualSteps, policy: TablePolicy, power: int) -> TablePolicy:
    if steps.pace is None or not len(policy.randomised):
        return policy
    row = owners(policy.first_entry)
    weights = policy.probability * np.append(steps.pace, 1.0)[_pairs_of(steps, policy)] ** power
    # A row that did not sum to 1 must not come to.
    scale = sums_by(row, policy.probability) / sums_by(row, weights)
    return replace(policy, probability=weights * scale[row])


def redrawing(steps: EqualSteps, policy: Policy) -> tuple[str, ...]:
    """A warning if the policy's values depend on how soon a choice without events is made again."""
    if isinstance(policy, MixturePolicy):
        return tuple(dict.fromkeys(line for each in policy.members for line in redrawing(steps, each)))
    model = steps.timed
    if model.events is None or model.discount < 1 or not isinstance(policy, TablePolicy):
        return ()
    pair = _pairs_of(steps, policy)
    waits = pair[(pair >= 0) & model.events.eventless[pair] & (policy.probability < 1 - 1e-12)]
    return tuple(
        f"in state {quoted(model.states[model.pairs.state[each]])} the policy may draw "
        f"{quoted(model.actions[model.pairs.action[each]])}, which no event ends. The values hold if "
        "it draws "
        "again after a mean time of "
        f"{number(model.pairs.rewards[model.objectives.index(str(model.duration)), each])}."
        for each in waits[:1]
    )


def timed_result(steps: EqualSteps, result: Result) -> Result:
    size, closest = len(steps.timed.states), timed_policy(steps, result.closest)
    has_tables, certificate = vars(result)["state_values"] is not None, result.certificate
    if certificate is not None:
        ranks = None if certificate.ranks is None else certificate.ranks[:size]
        certificate = replace(certificate, values=certificate.values[..., :size], ranks=ranks)

    def by_state() -> Floats:
        return np.asarray(result.state_values)[:size]

    def by_action() -> Floats:
        table = np.asarray(result.q_values)[:size]
        return table if steps.pace is None else _gains_ahead(steps, table, by_state())

    tables: dict[str, Any] = {"state_values": by_state, "q_values": by_action}
    return replace(
        result,
        closest=closest,
        certificate=certificate,
        criterion=steps.criterion,
        warnings=result.warnings + redrawing(steps, closest),
        **(tables if has_tables else dict.fromkeys(tables)),
    )


def _gains_ahead(steps: EqualSteps, table: Floats, gains: Floats) -> Floats:
    """For averages, an action's value is the gain of where it leads, however long it takes."""
    pairs, table = steps.timed.pairs, table.copy()
    table[pairs.state, pairs.action] = pairs.expected(gains)
    return frozen(table)


def plain_result(steps: EqualSteps, result: Result) -> Result:
    """The same claims about the plain model, for `verify`."""
    if result.criterion != steps.criterion:
        raise InputError("the result is for another discount, average or duration")

    def padded(array: Any, axis: int = 0) -> Any:
        if array is None or not steps.added or not np.ndim(array):
            return array
        return np.insert(array, np.shape(array)[axis], 0, axis)

    state_values, q_values, certificate = result.state_values, result.q_values, result.certificate
    if steps.pace is not None and q_values is not None:
        q_values = _repeating(steps, result)
    if certificate is not None:
        certificate = replace(
            certificate, values=padded(certificate.values, -1), ranks=padded(certificate.ranks)
        )
    return replace(
        result,
        closest=plain_policy(steps, result.closest),
        criterion=steps.plain.criterion,
        certificate=certificate,
        state_values=padded(state_values),
        q_values=padded(q_values),
    )


def _repeating(steps: EqualSteps, result: Result) -> Floats:
    """The action values of averages, where a long step is repeated and so mostly keeps its state's gain."""
    policy, pairs, table = result.closest, steps.timed.pairs, np.array(result.q_values, float)
    while isinstance(policy, MixturePolicy):
        policy = policy.members[0]
    assert steps.pace is not None
    shape = len(steps.timed.states), len(steps.timed.actions)
    if (
        not isinstance(policy, TablePolicy)
        or table.shape != shape
        or np.asarray(result.state_values).shape != shape[:1]
    ):
        raise InputError("the q_values are not for this model's states and actions")
    state = policy.states.positions_of(steps.timed.states)[pairs.state]
    action = policy.actions.positions_of(steps.timed.actions)[pairs.action]
    own = np.asarray(result.state_values)[state]
    table[state, action] = own + steps.pace * (table[state, action] - own)
    return table
