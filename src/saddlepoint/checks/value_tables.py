"""Checks the values that a result states by state and by action."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.mdp import MDP


def agree(stated: Floats | float, true: Floats, room: Floats | float) -> Mask:
    """Where a total does not exist, NaN or an infinity will do, unless it has the wrong sign."""
    exists = np.isfinite(true)
    close = np.abs(stated - true) <= room
    return close if exists.all() else np.where(exists, close, ~np.isfinite(stated) & (stated != -true))


def action_values_agree(
    model: MDP, objective: int, stated: Floats, following: Floats, room: Floats, tol: float, worst: float
) -> bool:
    """Whether `stated` (S, A) are each action's totals, given `following` ones known to `room` (S,).

    An action that is not available, or has no total, must have the infinity `worst`.
    """
    pairs = model.pairs
    if stated.shape != (len(model.states), len(model.actions)):
        return False
    paid = 0.0 if model.average else pairs.rewards_on(objective)
    true = paid + model.discount * pairs.expected(following)
    if stated.size == len(true) and not model.terminal.any():
        listed = stated.ravel()
    else:
        ended, live = model.terminal, ~model.terminal[pairs.state]
        listed = np.where(live, stated[pairs.state, pairs.action], 0)
        final = 0.0 if model.final is None else model.final[objective, ended, None]
        lacking = np.count_nonzero(~ended) * len(model.actions) - np.count_nonzero(live)
        if np.count_nonzero(stated == worst) - np.count_nonzero(listed == worst) != lacking:
            return False
        if not np.all(np.abs(stated[ended] - final) <= tol * np.abs(final)):
            return False
    if (close := agree(listed, true, room.min())).all():
        return True
    doubtful = np.flatnonzero(~close)
    wider = pairs.expected(room)[doubtful] + tol * np.abs(true[doubtful])
    return bool(agree(listed[doubtful], true[doubtful], wider).all())
