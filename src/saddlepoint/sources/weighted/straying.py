"""How far a policy may stray from the logged behaviour, and whether weights can follow it far enough."""

import math

import numpy as np
from scipy.special import rel_entr

from saddlepoint.problems.arrays import Floats, inner
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.weighted.outcomes import means_by

# A policy takes no action more than so many times as often as the log did.
STRAYS = (math.inf, 10.0, 4.0, 2.0, 1.4, 1.15)
_PILOT_ROWS, _PILOT_EPISODES = 30_000, 200


def best_within(stray: float, habit: Floats, values: Floats) -> Floats:
    """(C, A) the chances that make the most of `values`, and stray no further than this from `habit`."""
    order = np.lexsort((-habit, -values))
    most = np.take_along_axis(np.minimum(habit * min(stray, 1e300), 1), order, axis=1)
    chances = np.empty(order.shape)
    np.put_along_axis(chances, order, (1 - (most.cumsum(axis=1) - most)).clip(0, most), axis=1)
    chances[chances < 1e-12] = 0
    return chances


def out_of_reach(setting: Setting, comparison: Comparison, goal: LinearGoal) -> bool:
    """Whether the first rows of a large log with listed states show that weights cannot prove some target.

    n episodes follow a policy until its divergence from the logged behaviour adds up to about log(n),
    and what it earns after that counts as the worst. Each target may have a policy of its own, noise passes
    for gain, and bounds have no width, so it errs towards hope.
    """
    log, begins = setting.log, np.flatnonzero(setting.log.sample.first)
    count = max(_PILOT_EPISODES, int(np.searchsorted(begins, _PILOT_ROWS)))
    if len(begins) < 5 * count:
        return False
    pilot = Episodes(setting, begins[count])
    cell = np.unique(pilot.state, return_inverse=True)[1]
    shape = cell.max() + 1, len(log.actions)
    if shape[0] * shape[1] > len(cell):
        return False
    pair, returns = cell * shape[1] + pilot.action, pilot.returns(count)
    returns -= means_by(pilot.step, returns, np.ones(len(pair)), pilot.step.max() + 1)[pilot.step]

    def sums(values: Floats) -> Floats:
        return np.bincount(pair, pilot.weight * values, shape[0] * shape[1]).reshape(shape)

    flow = sums(np.ones(len(pair))).clip(1e-300)
    habit, logged = flow / flow.sum(axis=1, keepdims=True), pilot.behaviour[0]
    lengths, slacks = np.diff(pilot.edges), goal.rows @ comparison.joined(logged, logged) - goal.levels
    for own, slack in zip(comparison.parted(goal.rows)[0], slacks, strict=True):
        values, clearance = sums(returns @ own) / flow, pilot.clearance(own)
        for stray in (1.0, *STRAYS):
            chances = best_within(stray, habit, values)
            divergence = np.cumsum(rel_entr(chances, habit).sum(axis=1)[cell])
            divergence -= np.append(0, divergence)[pilot.firsts].repeat(lengths)
            followed = divergence <= math.log(len(begins))
            gained = inner(pilot.weight * followed, ((chances - habit) * values).sum(axis=1)[cell])
            lost = clearance[pilot.lasts] - np.maximum.reduceat(clearance * followed, pilot.firsts)
            if slack + (gained - lost.sum()) / count >= 0:
                break
        else:
            return True
    return False
