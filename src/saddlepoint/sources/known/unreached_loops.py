"""Paying loops that no policy comes to if it meets the targets.

The target game takes any loop to be within reach, as it is wherever a target has room to spare.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.risks import TIE
from saddlepoint.results.result import Result, Status

Solver = Callable[[MDP, Goal], Result]  # raises `PayingLoop` where the objective has no bound

_ENTRIES = "entries into the loop"
AT_THE_LIMIT = (
    "The targets hold, but only at their very limit, which keeps every policy out of a loop that pays "
    "without end. This is the best that keeps out, and no certificate can show that no other counts."
)
_OUT_OF_REACH = "No policy was found: some targets need a paying loop, which others keep every policy out of."


def confined(model: MDP, endings: Iterable[Mask], barred: Mask | bool = False) -> MDP:
    """`model` without the pairs that risk a `barred` state, or never coming to one of the `endings`."""
    pairs, graph = model.pairs, Graph(model.pairs)
    endings = [~np.broadcast_to(barred, pairs.n_states), *endings]
    kept = endings[0][pairs.state]
    while True:
        lost = ~np.logical_or.reduceat(kept, pairs.first_pair[:-1])
        for ending in endings:
            lost |= graph.towards(np.flatnonzero(ending & ~lost), kept)[1] < 0
        risky = kept & (lost[pairs.state] | (pairs.transitions @ lost.astype(float) > 0))
        if not risky.any():
            return model.changed(pairs=pairs.keep(kept | lost[pairs.state]))
        kept = kept & ~risky


def solved_outside(
    whole: MDP,
    goal: Goal,
    solver: Solver,
    unbounded: Callable[[MDP, PayingLoop], Exception],
    endings: Iterable[Mask] = (),
    may_bar: bool = True,
) -> Result:
    """The verdict without the loops that are out of reach. For any other, raises what `unbounded` gives."""
    barred, endings = np.zeros(len(whole.states), np.bool_), list(endings)
    while True:
        model = confined(whole, endings, barred) if endings or barred.any() else whole
        try:
            result = solver(model, goal)
        except PayingLoop as found:
            inside = states_of(model, found.loop.pairs)
            if not may_bar or barred[inside].any() or can_enter(model, inside, goal, solver):
                raise unbounded(model, found) from None
            barred |= inside
            continue
        if not barred.any():
            return result
        reason = AT_THE_LIMIT if result.status == Status.MET else _OUT_OF_REACH
        return result.changed(status=Status.UNDECIDED, gap=None, reason=reason)


def states_of(model: MDP, pairs: np.ndarray) -> Mask:
    return np.isin(np.arange(len(model.states)), model.pairs.state[pairs])


def can_enter(model: MDP, inside: Mask, goal: Goal, solver: Solver) -> bool:
    """Whether a policy that meets the targets may come to a state `inside`."""
    if not goal.targets or model.needed_start[inside].any():
        return True
    pairs = model.pairs
    entries = (pairs.transitions @ inside.astype(float)) * ~inside[pairs.state]
    counting = model.changed(
        objectives=(*model.objectives, _ENTRIES),
        pairs=replace(pairs, rewards=np.vstack([pairs.rewards, entries])),
    )
    try:
        result = solver(counting, replace(goal, objective=_ENTRIES, maximize=True))
    except PayingLoop:
        return True
    # What the targets' own rounding would buy does not count.
    bought = sum(abs(result.prices.get(each.key, 0.0) * each.number) for each in goal.targets)
    return not result.values.get(_ENTRIES, np.inf) <= TIE * bought
