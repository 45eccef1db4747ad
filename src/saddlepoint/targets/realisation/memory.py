"""Where no stationary policy has a mixture's values, the policy remembers which member was drawn."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.planning.evaluation import earnings, totals
from saddlepoint.planning.factored import ByParts
from saddlepoint.planning.loops import LoopResponse
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy, StrategyMixture
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.play import Outcome
from saddlepoint.targets.realisation.narrowed import attain_narrowed
from saddlepoint.targets.realisation.realise import entering_loops, realise

if TYPE_CHECKING:
    from saddlepoint.planning.resting import RestingPlanner


def attain(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> tuple[AnyStrategy, Floats]:
    """As `realise`, but if one table falls short of the mixture, a table is drawn for the whole run."""
    if isinstance(planner, ByParts):
        return attain_narrowed(planner, goal, outcome, tol, attain)
    model, promised = planner.model, outcome.mixture.totals
    if not (model.average or model.endless):
        return realise(planner, goal, outcome, tol)
    found: list[tuple[AnyStrategy, Floats]] = []
    for candidate in (
        _resting(planner, goal, outcome, tol) if model.endless else _averaging(planner, goal, outcome, tol)
    ):
        found.append(candidate)
        if goal.loss(candidate[1], promised) <= 0.6 * tol:
            return candidate
    return min(found, key=lambda each: (goal.margin(each[1]) < -tol, goal.loss(each[1], promised)))


def _drawn(outcome: Outcome[Indices]) -> StrategyMixture:
    members = [(share, each.policy) for share, each in outcome.members if not each.ray]
    shares = np.array([share for share, _ in members])
    return StrategyMixture(tuple(Strategy.always(choice) for _, choice in members), shares / shares.sum())


def _averaging(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> Iterator[tuple[AnyStrategy, Floats]]:
    # A table that joins two classes by a thread may be beyond double precision, though they are not.
    with suppress(SolverError):
        yield realise(planner, goal, outcome, tol)
    drawn = _drawn(outcome)
    policy = drawn if len(drawn.members) > 1 else drawn.members[0]
    yield policy, totals(planner.model, policy)


def _resting(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> Iterator[tuple[AnyStrategy, Floats]]:
    from saddlepoint.planning.resting import RestingPlanner

    assert isinstance(planner, RestingPlanner)
    model, stopping = planner.model, planner.stopping
    stopped = replace(outcome, responses=[planner.stopping_response(each) for each in outcome.responses])
    with suppress(InputError):  # It may never come to rest.
        table = planner.staying(realise(stopping, goal, stopped, tol)[0])
        yield table, totals(model, table)
    drawn = _drawn(outcome)
    policy = drawn if len(drawn.members) > 1 else drawn.members[0]
    yield policy, totals(model, policy)
    # One member at a time goes round the loops on behalf of all.
    shares = outcome.mixture.shares
    rays = np.array([each.ray for each in outcome.responses[: len(shares)]])
    for place, carrier in enumerate(np.flatnonzero((shares > 0) & ~rays) if shares[rays].any() else ()):
        own = np.where(rays | (np.arange(len(shares)) == carrier), shares / shares[carrier], 0)
        earned = own @ np.array([each.values for each in outcome.responses[: len(shares)]])
        alone = replace(stopped, mixture=replace(outcome.mixture, shares=own, totals=earned))
        pair, flow = entering_loops(stopping, goal, alone, tol / 4)
        table = planner.staying(stopping.strategy(stopping.pairs.state[pair], pair, flow))
        carried = replace(drawn, members=(*drawn.members[:place], table, *drawn.members[place + 1 :]))
        with suppress(InputError):
            yield carried, totals(model, carried)
    if shares[rays].any():
        with suppress(InputError, SolverError):  # The only rest may be in the loops' own states.
            rare = _with_rare_runner(planner, goal, stopped, drawn, tol / 4)
            yield rare, totals(model, rare)


def _with_rare_runner(
    planner: "RestingPlanner",
    goal: LinearGoal,
    stopped: Outcome[Indices],
    drawn: StrategyMixture,
    leeway: float,
) -> StrategyMixture:
    """`drawn` with one more table. It is seldom drawn, runs the loops all the longer, and rests elsewhere."""
    pairs = planner.stopping.pairs
    loops = [(share, each.loop) for share, each in stopped.members if isinstance(each, LoopResponse)]
    looped = np.concatenate([loop.pairs for _, loop in loops])
    looping = np.concatenate([share * loop.flow for share, loop in loops])
    restless, own = planner.restless(pairs.state[looped])
    detours = [
        restless.detour(replace(loop, pairs=np.searchsorted(own, loop.pairs).astype(np.int32)))
        for _, loop in loops
    ]
    way, going = (
        own[np.concatenate([each for each, _ in detours])],
        np.concatenate([each for _, each in detours]),
    )
    pair, going = np.append(way, looped), going / len(loops)
    loss = goal.loss(earnings(pairs, pair, np.append(going, looping)), stopped.mixture.totals)
    share = max(leeway / max(loss, 2 * leeway), 1e-100)
    table = planner.staying(
        planner.stopping.strategy(pairs.state[pair], pair, np.append(share * going, looping))
    )
    return StrategyMixture((*drawn.members, table), np.append((1 - share) * drawn.shares, share))
