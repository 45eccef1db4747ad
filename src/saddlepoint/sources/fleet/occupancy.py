"""The linear program over flows, for few units with many targets, where mixtures need too many members."""

import highspy
import numpy as np
from scipy import sparse

from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.box_step import Proposal, new_program
from saddlepoint.sources.fleet.oracle import FleetOracle

_MOST_OUTCOMES = 2_000_000
# With more, column generation is the quicker.
_NODES_PER_TARGET = 100


def by_occupancy(oracle: FleetOracle, goal: LinearGoal, size: float, budget: Budget) -> Proposal | None:
    """None if it is too large, or not solved. Flows are those of one unit of each kind."""
    pairs, columns, units = oracle.pairs, oracle.columns, oracle.fleet.units
    counts, steps, states = units.counts[units.kind_of_state], columns.steps, pairs.n_states
    reached, taken, outcomes = [oracle.fleet.mass > 0], [], 0
    for _ in range(steps):
        taken.append(np.flatnonzero(reached[-1][pairs.state]))
        onward = pairs.transitions[taken[-1]].indices
        reached.append(np.bincount(onward, minlength=states) > 0)
        if (outcomes := outcomes + len(onward)) > _MOST_OUTCOMES:
            return None
    step, pair = np.repeat(np.arange(steps), list(map(len, taken))), np.concatenate(taken)
    node, every = step * states + pairs.state[pair], np.arange(len(pair))
    nodes, row = np.unique(node, return_inverse=True)
    if len(nodes) > _NODES_PER_TARGET * len(goal.levels):
        return None
    moves = pairs.transitions[pair[step < steps - 1]].tocoo()
    arrives = np.searchsorted(nodes, (step[moves.row] + 1) * states + moves.col)
    shape = len(nodes), len(pair)
    balance = sparse.csr_array((np.ones(len(pair)), (row, every)), shape) - sparse.csr_array(
        (moves.data, (arrives, moves.row)), shape
    )

    # What each flow pays, with a row for each step and objective.
    width, count = len(pairs.rewards), counts[pairs.state[pair]]
    places = (step * width + np.arange(width)[:, None]).ravel(), np.tile(every, width)
    paid = sparse.csr_array(((pairs.rewards[:, pair] * count).ravel(), places), (steps * width, len(pair)))
    closing = np.zeros((width, len(pair)))
    if oracle.blocks.closing.size:
        closing[:, step == steps - 1] = (pairs.transitions[taken[-1]] @ oracle.blocks.closing.T).T
    scaled = np.vstack([goal.direction / size, goal.rows / goal.sizes[:, None]])
    weights = sparse.vstack([sparse.csr_array(columns.weights(each).reshape(1, -1)) for each in scaled])
    earned = sparse.csr_array(weights @ sparse.vstack([paid, sparse.csr_array(closing * count)]))
    levels = goal.levels / goal.sizes - scaled[1:, :width] @ oracle.opening[0]

    program, matrix = new_program(), sparse.csr_array(sparse.vstack([balance, earned[1:]]))
    start = np.where(nodes < states, (oracle.fleet.mass / counts)[nodes % states], 0)
    program.addVars(len(pair), np.zeros(len(pair)), np.full(len(pair), np.inf))
    program.changeColsCost(len(pair), every.astype(np.int32), earned[:1].toarray().ravel())
    lower, upper = np.append(start, levels), np.append(start, levels + np.inf)
    program.addRows(len(lower), lower, upper, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
    if not goal.has_objective:
        targets = np.arange(len(nodes), len(lower), dtype=np.int32)
        program.addCol(1, -np.inf, np.inf, len(targets), targets, -np.ones(len(targets)))
    program.setOptionValue("solver", "ipm")
    program.setOptionValue("time_limit", max(budget.seconds_left(), 0.0))
    program.run()
    if program.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = program.getSolution()
    flow = np.array(solution.col_value)[: len(pair)]
    flow[flow < 1e-13] = 0
    multipliers = size * (-np.array(solution.row_dual)[len(nodes) :]).clip(0) / goal.sizes
    otherwise = goal.direction + multipliers @ goal.rows
    return Proposal(multipliers, lambda: oracle.with_flows(node, pair, flow, otherwise))
