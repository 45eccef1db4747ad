"""Restates a model so that steps pay all of its final rewards, since a learner sees nothing else."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import frozen, offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.results.result import Result
from saddlepoint.sources.known.alignment import aligned


def paid_by_steps(model: MDP, discount: float | None) -> MDP:
    """`model` itself, unless something is paid at the horizon or for a start in a terminal state."""
    if model.final is None:
        return model
    if discount not in (None, model.discount) and model.discounts_final:
        raise InputError("This model's final_rewards are for its own discount: build it with the other one.")
    if model.criterion.stages and model.final[:, ~model.terminal].any():
        model = _timed(model, model.criterion.stages)
    assert model.final is not None
    if model.start is not None and model.final[:, opening := model.terminal & (model.start > 0)].any():
        model = _opened(model, opening)
    return model


def _timed(model: MDP, steps: int) -> MDP:
    """With the states `(step, state)`, which are terminal at the horizon."""
    pairs, size, final = model.pairs, len(model.states), model.final
    assert final is not None
    within_limit("transitions", steps * len(pairs.successor))
    owed = np.pad(np.where(model.terminal, 0, final), ((0, 0), (steps * size, 0)))
    timed = Pairs(
        offsets(np.append(np.tile(np.diff(pairs.first_pair), steps), np.ones(size, int))),
        np.append(np.tile(pairs.action, steps), pairs.action[pairs.first_pair[:-1]]),
        offsets(np.pad(np.tile(np.diff(pairs.first_outcome), steps), (0, size))),
        (pairs.successor + size * np.arange(1, steps + 1, dtype=np.int32)[:, None]).ravel(),
        np.tile(pairs.probability, steps),
        np.pad(np.tile(pairs.rewards, steps), ((0, 0), (0, size))),
        None if pairs.outcome_rewards is None else np.tile(pairs.outcome_rewards, steps),
    )
    return model.changed(
        states=Labels(((step, state) for step in range(steps + 1) for state in model.states), "state"),
        pairs=timed.paying(model.discount * owed),
        criterion=replace(model.criterion, clocked=True),
        start=None if model.start is None else frozen(np.pad(model.start, (0, steps * size))),
        final=np.tile(final, steps + 1) * timed.terminal,
        groups={},
    )


def _opened(model: MDP, opening: np.ndarray) -> MDP:
    """Each terminal state in `opening` takes one step, which pays its final reward, to one more state."""
    pairs, size = model.pairs, len(model.states)
    assert model.final is not None
    own, paid = pairs.first_pair[:-1][opening], model.final[:, opening]
    at, rewards = pairs.first_outcome[own], np.pad(pairs.rewards, ((0, 0), (0, 1)))
    rewards[:, own] = paid
    opened = Pairs(
        offsets(np.append(np.diff(pairs.first_pair), 1)),
        np.pad(pairs.action, (0, 1)),
        offsets(np.append(np.diff(pairs.first_outcome) + opening[pairs.state], 0)),
        np.insert(np.where(opening[pairs.successor], np.int32(size), pairs.successor), at, size),
        np.insert(pairs.probability, at, 1.0),
        rewards,
        None if pairs.outcome_rewards is None else np.insert(pairs.outcome_rewards, at, paid, axis=1),
    )
    end = (model.horizon, "(ended)") if model.criterion.clocked else "(ended)"
    states = Labels((*model.states, end), "state")
    return model.changed(
        states=states, pairs=opened, start=frozen(np.pad(model.needed_start, (0, 1))), final=None
    )


def in_own_states(result: Result, model: MDP, simulated: MDP) -> Result:
    """A result on `simulated`, which is `paid_by_steps(model)`, in the states of `model`."""
    size, steps = len(model.states), model.criterion.stages
    if len(simulated.states) == size:
        return result
    if (certificate := result.certificate) is not None:
        values, ranks = certificate.values[..., :-1], certificate.ranks
        if steps and simulated.criterion.clocked:
            values, ranks = certificate.values[: steps * size].reshape(steps, size), None
        certificate = replace(certificate, values=values, ranks=None if ranks is None else ranks[:size])
    policy = result.closest
    if isinstance(policy, TablePolicy) and model.start is not None:
        policy = replace(policy, **aligned(policy, model).table_fields)
    return replace(result, closest=policy, certificate=certificate, criterion=model.criterion)
