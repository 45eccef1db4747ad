"""Makes a large model's strategy deterministic in nearly all states, at a few linear solves in all.

A change of probabilities moves each total by the sum of visits times advantages, to first order. So
choosing among the actions of the randomised states is a target game of its own, with no dynamics.
"""

from dataclasses import dataclass

import numpy as np

from saddlepoint.planning import bellman
from saddlepoint.planning.evaluation import earnings, next_step, process_of
from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, frozen, offsets, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.play import play

_ROUNDS = 8


def rounded(
    planner: Planner, goal: LinearGoal, strategy: Strategy, totals: Floats, leeway: float
) -> Strategy:
    """A strategy that meets `goal` and keeps the objective of `totals`, or `strategy` if none is found."""
    size, node, randomised = goal.objective_size(totals), strategy.node, strategy.randomised
    rows = np.vstack([goal.rows / goal.sizes[:, None], goal.direction / size])
    # What is best already has to give a little: the objective, or without one, the margin.
    levels = np.append(goal.levels / goal.sizes, goal.direction @ totals / size)
    levels[-1 if goal.has_objective else slice(-1)] -= leeway / 8
    entries = strategy.entries_of(randomised)
    edges = frozen(offsets(np.diff(strategy.first_entry)[randomised]))
    advantages, shares = _advantages(planner, strategy, entries, rows), strategy.probability[entries]
    # Liked best is a fair draw from the strategy, which leaves the least to make up for.
    liking = np.log(shares) + np.random.default_rng(0).gumbel(size=len(entries))
    trial, missed = strategy, np.inf
    for turn in range(_ROUNDS):
        report(f"simplifying the policy: {len(trial.randomised):,} randomised states")
        try:
            visits = process_of(planner.model, trial).earning_visits(
                planner.model.needed_start, None, planner.residual / 10
            )
        except InputError:  # The actions chosen never end the episode.
            break
        lacking = levels - rows @ earnings(planner.pairs, trial.pair, trial.flows(visits))
        if turn and lacking.max() <= leeway / 50:
            return trial
        if lacking.max() > missed or not planner.budget.remains():
            break
        missed = lacking.max() if turn else missed
        effects = advantages * visits[node[entries]]
        shares = _EntryOracle(edges, np.vstack([liking, effects])).shares(effects @ shares + lacking, planner)
        liking += shares
        trial = planner.reweighted(strategy, entries, shares)
    return strategy


def _advantages(planner: Planner, strategy: Strategy, entries: np.ndarray, rows: Floats) -> Floats:
    """(rows, entries) what each entry adds to each row of weights, for each visit to its node."""
    model, pairs, pair = planner.model, planner.pairs, strategy.pair[entries]
    process, moves = process_of(model, strategy), pairs.transitions[pair].tocoo()
    following = moves.col + next_step(model, strategy.node[entries])[moves.row]
    inside = following < len(strategy.first_entry) - 1
    state = np.unique(strategy.node[entries], return_inverse=True)[1]
    advantages = rows @ pairs.rewards[:, pair]
    for advantage, row in zip(advantages, rows, strict=True):
        potential = process.potential(strategy.expected(pairs.weighted(row)[strategy.pair]))
        ahead = moves.data[inside] * potential[following[inside]]
        advantage += model.discount * sums_by(moves.row[inside], ahead, len(pair))
        advantage -= sums_by(state, strategy.probability[entries] * advantage)[state]
    return np.nan_to_num(advantages)


@dataclass(frozen=True, eq=False)
class _EntryOracle(Oracle[Indices]):
    """An oracle that picks one entry in each run between `edges`, and earns the sum of their `scores`."""

    edges: Indices
    scores: Floats  # (1 + rows, entries) the liking, and then the effects

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        choice = np.empty(len(self.edges) - 1, dtype=np.int32)
        bellman.greedy(self.edges, weights @ self.scores, choice)
        totals = self.scores[:, choice].sum(axis=1)
        return Response(choice, totals, float(weights @ totals))

    def shares(self, levels: Floats, planner: Planner) -> Floats:
        """(entries,) the best liked probabilities whose effects reach `levels`, or come nearest."""
        axes, sizes = np.eye(len(self.scores)), np.abs(self.scores[1:]).sum(axis=1)
        goal = LinearGoal(axes[0], axes[1:], levels, np.where(sizes > 0, sizes, 1), 1.0)
        with listening(None):
            members = play(goal, self, 1e-8, planner.budget).members
        shares = np.zeros(self.scores.shape[1])
        for share, member in members:
            shares[member.policy] += share
        return shares
