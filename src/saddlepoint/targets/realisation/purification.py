"""Moves a strategy to a vertex of its face, where it randomises in no more states than targets bind."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import earnings, next_step, process_of
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.play import play
from saddlepoint.targets.realisation.rounding import rounded

# Up to this many spare entries beyond the targets are removed one by one, at a linear solve each.
_BATCH = 48
# Linear solves over this many nodes in all take less time than rounding does.
_FEW_NODES = 500_000


def purify(planner: Planner, goal: LinearGoal, strategy: Strategy, totals: Floats, leeway: float) -> Strategy:
    """A strategy with the margin of `strategy` and, to the share `leeway`, its objective.

    `totals` are those of `strategy`. Time that runs out leaves a valid strategy that randomises more.
    """
    margin = goal.margin(totals)
    floor = min(margin, 0.0) if goal.has_objective else margin
    held = replace(goal, levels=goal.levels + floor * goal.sizes)
    if _spare(strategy) > max(3 * (len(goal.levels) + 2), _FEW_NODES / len(strategy.pair)):
        strategy = rounded(planner, held, strategy, totals, leeway)
    strategy = _thin(planner, held, strategy, totals, leeway)
    while planner.budget.remains() and (spare := _spare(strategy)) > len(goal.levels):
        report(f"simplifying the policy: {spare:,} randomised choices")
        strategy = _pivot(planner, held, strategy)
        if _spare(strategy) >= spare:
            break
    return strategy


def _spare(strategy: Strategy) -> int:
    return len(strategy.pair) - (len(strategy.first_entry) - 1)


def _pivot(planner: Planner, goal: LinearGoal, strategy: Strategy) -> Strategy:
    """Walk along each spare entry's direction until a flow or a slack is used up, and keep that at 0."""
    model, pairs, node = planner.model, planner.pairs, strategy.node
    process = process_of(model, strategy)
    flows = strategy.flows(process.earning_visits(model.needed_start, None, planner.residual / 100))
    spare = np.flatnonzero(node[1:] == node[:-1])[: _BATCH + len(goal.levels)] + 1
    entries = strategy.entries_of(np.unique(node[spare]))

    # Each flow counts as a share of its node's, so that a rare node's is no likelier to be taken for noise.
    units = np.maximum(sums_by(node, flows)[node[entries]], 1e-100)

    def measured(flows: Floats, entry_flows: Floats, levels: Floats | float) -> Floats:
        """The flows of `entries`, the slacks, and last the objective."""
        totals = earnings(pairs, strategy.pair, flows)
        return np.concatenate(
            [entry_flows / units, (goal.rows @ totals - levels) / goal.sizes, [goal.direction @ totals]]
        )

    residual = min(1e-5, planner.residual / max(flows[entries].sum(), 1e-300))
    directions = np.empty((len(spare), len(entries) + len(goal.levels) + 1))
    for direction, entry, onward in zip(directions, spare, next_step(model, node[spare]), strict=True):
        if not planner.budget.remains():
            return strategy
        # One more unit of flow through this entry, and one less through the one before.
        source = np.zeros(len(strategy.first_entry) - 1 + pairs.n_states)
        for sign, pair in ((1, strategy.pair[entry]), (-1, strategy.pair[entry - 1])):
            outcomes = slice(*pairs.first_outcome[pair : pair + 2])
            np.add.at(
                source,
                onward + pairs.successor[outcomes],
                sign * model.discount * pairs.probability[outcomes],
            )
        change = strategy.flows(process.shift(source[: -pairs.n_states], residual))
        change[entry - 1 : entry + 1] += (-1, 1)
        direction[:] = measured(change, change[entries], 0.0)
    point = measured(flows, flows[entries], goal.levels)[:-1].clip(0)
    _walk(point, directions)
    return planner.reweighted(strategy, entries, point[: len(entries)])


def _walk(point: Floats, directions: Floats) -> None:
    """Carathéodory's steps: each direction, turned so that its last entry gains, zeroes one of `point`."""
    for turn, direction in enumerate(directions):
        noise = 1e-12 * np.abs(direction[:-1]).max()
        if direction[-1] < 0:
            direction *= -1
        if direction[:-1].min() >= -noise:
            direction *= -1
        falling = np.flatnonzero(direction[:-1] < -noise)
        if len(falling):
            blocked = falling[np.argmin(point[falling] / -direction[falling])]
            point[:] = np.maximum(point - point[blocked] / direction[blocked] * direction[:-1], 0)
            later = directions[turn + 1 :]
            later -= np.outer(later[:, blocked] / direction[blocked], direction)
            point[blocked] = later[:, blocked] = 0


def _thin(planner: Planner, goal: LinearGoal, strategy: Strategy, totals: Floats, leeway: float) -> Strategy:
    """While very many states randomise, draw an action for most of them and let the others make up for it."""
    model, rng, share = planner.model, np.random.default_rng(0), 0.9
    least = goal.direction @ totals - leeway * goal.objective_size(totals)
    while planner.budget.remains() and share * len(states := strategy.randomised) > _BATCH + 2 * len(
        goal.levels
    ):
        report(f"simplifying the policy: {len(states):,} randomised states")
        visits = process_of(model, strategy).visits(model.needed_start, None, 1e-6)
        fixed = states[
            np.argsort(visits[states] * rng.uniform(1, 2, len(states)))[: int(share * len(states))]
        ]
        drawn = np.searchsorted(np.cumsum(strategy.probability), fixed + rng.random(len(fixed)))
        entries = ~np.isin(strategy.node, fixed)
        entries[drawn.clip(strategy.first_entry[fixed], strategy.first_entry[fixed + 1] - 1)] = True
        try:
            smaller, kept = planner.restricted(strategy.node[entries], strategy.pair[entries])
            with listening(None):
                outcome = play(goal, smaller, leeway, planner.budget, verdict_only=not goal.has_objective)
            enough = outcome.status == Status.MET and goal.direction @ outcome.mixture.totals >= least
        except InputError:  # The actions drawn never end the episode.
            enough = False
        if enough and not any(member.ray for _, member in outcome.members):
            node, pair, flow = smaller.flows(outcome.members)
            strategy = planner.strategy(node, kept[pair], flow)
        else:
            share /= 2
    return strategy
