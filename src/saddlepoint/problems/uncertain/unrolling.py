"""A horizon as part of the state, so that nature and opponents may choose anew at each step."""

import numpy as np

from saddlepoint.problems.arrays import offsets
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs


def unrolled(model: MDP) -> MDP:
    """The same totals without final rewards or a horizon: states `step * S + state`, and then one end."""
    pairs, steps, size = model.pairs, model.criterion.stages, len(model.states)
    if steps is None:
        return model.changed(final=None)
    within_limit("transitions", steps * len(pairs.successor), "With a copy of the model for each step")
    last = pairs if model.final is None else pairs.paying(model.discount * model.final * ~model.terminal)
    successor = np.minimum(pairs.successor + size * np.arange(1, steps + 1)[:, None], steps * size)
    paid = [pairs.outcome_pay()] * (steps - 1) + [last.outcome_pay()]
    flat = Pairs(
        offsets(np.append(np.tile(np.diff(pairs.first_pair), steps), 1)),
        np.append(np.tile(pairs.action, steps), 0).astype(np.int32),
        offsets(np.append(np.tile(np.diff(pairs.first_outcome), steps), 0)),
        successor.ravel().astype(np.int32),
        np.tile(pairs.probability, steps),
        np.hstack([np.tile(pairs.rewards, steps - 1), last.rewards, np.zeros((len(last.rewards), 1))]),
        None if last.outcome_rewards is None else np.hstack(paid),
    )
    return model.changed(
        states=Labels(range(flat.n_states), "state"),
        pairs=flat,
        criterion=Criterion(model.discount),
        start=None if model.start is None else np.pad(model.start, (0, flat.n_states - size)),
        groups={},
        final=None,
    )
