"""The linear program over flows, for few units with many targets, where mixtures need too many members."""

from collections.abc import Iterator
from functools import cached_property

import highspy
import numpy as np
from scipy import sparse

from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.problems.arrays import Floats, Mask, inner
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.box_step import RUNAWAY, PricedPolicy, new_program
from saddlepoint.sources.fleet.interior_point import envelope, iterates
from saddlepoint.sources.fleet.oracle import FleetOracle

_MOST_OUTCOMES, _MOST_FACTOR = 10_000_000, 40_000_000
# HiGHS is quick on so few rows, and its vertex randomises in the fewest states.
_FEW_ROWS = 400
# With more, column generation is quicker than HiGHS.
_ROWS_PER_TARGET = 100


class FlowProgram:
    """The most of the objective, whose `size` is roughly known, or without one of the margin.

    Columns: the flows of one unit of each kind, each target's slack, and then a copy of the margin for each
    step. Rows: a balance for each node, the targets, and ties between the copies. They are put in order of
    their steps, so that each meets only those near it.
    """

    def __init__(self, oracle: FleetOracle, goal: LinearGoal, size: float, gap: float, budget: Budget):
        self.oracle, self.goal, self.size, self.gap, self.budget = oracle, goal, size, gap, budget
        pairs, steps, count = oracle.pairs, oracle.columns.steps, len(goal.levels)
        reached, taken, arrivals = oracle.fleet.mass > 0, [], pairs.transitions.T
        for _ in range(steps):
            taken.append(np.flatnonzero(reached[pairs.state]))
            reached = arrivals @ reached[pairs.state] > 0
        self.step, self.pair = np.repeat(np.arange(steps), list(map(len, taken))), np.concatenate(taken)
        self.node = self.step * pairs.n_states + pairs.state[self.pair]
        nodes, balance, start = self._balance()
        earned, levels = self._earned()
        self.gains, earned = np.pad(earned[:1].toarray().ravel(), (0, count)), earned[1:].tocoo()
        first, last = np.full(count, steps), np.zeros(count, int)
        np.minimum.at(first, earned.row, self.step[earned.col])
        np.maximum.at(last, earned.row, self.step[earned.col])
        blocks = [[balance, None], [earned, -sparse.eye_array(count)]]
        sides, when = [start, levels], [nodes // pairs.n_states, np.where(first < last, steps, last)]
        if not goal.has_objective:
            # Margins are counted from below that of some policy, so that they are positive.
            self.floor = (
                goal.margin(oracle.by_group(np.mean(goal.rows / goal.sizes[:, None], 0))[1].sum(0)) - 1
            )
            copy = sparse.coo_array((-np.ones(count), (np.arange(count), last)), (count, steps))
            ties = sparse.eye_array(steps - 1, steps) - sparse.eye_array(steps - 1, steps, k=1)
            blocks = [[*blocks[0], None], [*blocks[1], copy], [None, None, ties]]
            sides, when = [start, levels + self.floor, np.zeros(steps - 1)], [*when, np.arange(steps - 1)]
            self.gains = np.append(self.gains, np.full(steps, 1 / steps))
        order = np.argsort(np.concatenate(when), kind="stable")
        self.matrix = sparse.csc_array(sparse.block_array(blocks, format="csr")[order])
        self.sides, self.targets = np.concatenate(sides)[order], np.argsort(order)[len(nodes) :][:count]

    @staticmethod
    def fits(oracle: FleetOracle) -> bool:
        steps, states = oracle.columns.steps, oracle.pairs.n_states
        return (
            oracle.fleet.horizon is not None and oracle.work <= _MOST_OUTCOMES and steps * states <= 500_000
        )

    @cached_property
    def _counts(self) -> np.ndarray:
        units = self.oracle.fleet.units
        return units.counts[units.kind_of_state]

    def _balance(self) -> tuple[np.ndarray, sparse.sparray, Floats]:
        """The nodes that can be reached, what flows out of each less what flows in, and what starts there."""
        pairs, steps, step = self.oracle.pairs, self.oracle.columns.steps, self.step
        nodes, row = np.unique(self.node, return_inverse=True)
        row_of, shape = np.zeros(steps * pairs.n_states, np.int32), (len(nodes), len(step))
        row_of[nodes] = np.arange(len(nodes))
        moves = pairs.transitions[self.pair[step < steps - 1]]
        moves.eliminate_zeros()
        arrives = row_of[
            np.repeat((step[step < steps - 1] + 1) * pairs.n_states, np.diff(moves.indptr)) + moves.indices
        ]
        begins = np.pad(moves.indptr, (0, len(step) - moves.shape[0]), "edge")
        out = sparse.csc_array((np.ones(len(step)), row, np.arange(len(step) + 1)), shape)
        start = np.where(
            nodes < pairs.n_states, (self.oracle.fleet.mass / self._counts)[nodes % pairs.n_states], 0
        )
        return nodes, out - sparse.csc_array((moves.data, arrives, begins), shape), start

    def _earned(self) -> tuple[sparse.csr_array, Floats]:
        """What each flow pays of the objective and of each target, and the targets' levels, all scaled."""
        oracle, goal, step, pair = self.oracle, self.goal, self.step, self.pair
        pairs, steps, width = oracle.pairs, oracle.columns.steps, len(oracle.pairs.rewards)
        count = self._counts[pairs.state[pair]]
        places = (step * width + np.arange(width)[:, None]).ravel(), np.tile(np.arange(len(pair)), width)
        paid = sparse.csr_array(
            ((pairs.rewards[:, pair] * count).ravel(), places), (steps * width, len(pair))
        )
        closing = np.zeros((width, len(pair)))
        if oracle.blocks.closing.size:
            closing[:, step == steps - 1] = (
                pairs.transitions[pair[step == steps - 1]] @ oracle.blocks.closing.T
            ).T
        scaled = np.vstack([goal.direction / self.size, goal.rows / goal.sizes[:, None]])
        weights = sparse.csr_array(np.array([oracle.columns.weights(each).ravel() for each in scaled]))
        earned = sparse.csr_array(weights @ sparse.vstack([paid, sparse.csr_array(closing * count)]))
        return earned, goal.levels / goal.sizes - scaled[1:, :width] @ oracle.opening[0]

    @cached_property
    def _narrow(self) -> bool:
        return np.sum(np.arange(len(self.sides)) - envelope(self.matrix)) <= _MOST_FACTOR

    def proposals(self) -> Iterator[PricedPolicy]:
        """Each is worked out only if those before it fall short."""
        if len(self.sides) > _FEW_ROWS and self._narrow:
            best, least, flows = None, np.inf, len(self.pair)
            for point in iterates(self.matrix, self.sides, -self.gains):
                value = inner(self.gains, point.amounts)
                size = max(abs(value), 1e-3) if self.goal.has_objective else max(abs(value + self.floor), 1)
                error = max(inner(point.amounts, point.reduced) / size, point.residual)
                if point.duals[self.targets].sum() > 100 * RUNAWAY and error > 1e-6:
                    return  # The targets cannot be met, by all appearances.
                if error < least:
                    best, least = point, error
                if (
                    least < min(self.gap, 1e-7) / 1000
                    or 100 * least < min(error, 1e-4)
                    or not self.budget.remains()
                ):
                    break
            if best is not None:
                basic = best.amounts > best.reduced
                prices = best.duals[self.targets] * ~basic[flows : flows + len(self.targets)]
                yield self._proposal(prices, best.amounts * basic)
                yield self._proposal(best.duals[self.targets], best.amounts)
        if len(self.sides) <= _ROWS_PER_TARGET * len(self.targets):
            yield from self._by_highs(self.matrix, self.sides)

    def trials(self, kept: Mask, multipliers: Floats) -> Iterator[PricedPolicy]:
        """Ever better answers to whether the `kept` targets can hold."""
        matrix, sides = self.matrix.copy(), self.sides.copy()
        dropped = np.zeros(len(sides), np.bool_)
        dropped[self.targets[~kept]] = True
        slacks = slice(*matrix.indptr[[len(self.pair), len(self.pair) + len(kept)]])
        matrix.data[dropped[matrix.indices]], sides[dropped] = 0, -1
        matrix.data[slacks] = -1
        for point in iterates(matrix, sides, -self.gains) if self._narrow else ():
            margin = self.floor + point.amounts[-1] if point.residual < 1e-9 else -np.inf
            yield self._proposal(point.duals[self.targets] * kept, point.amounts, margin)
            if inner(point.amounts, point.reduced) < 1e-10:
                break
        yield from self._by_highs(matrix, sides)

    def _by_highs(self, matrix: sparse.csc_array, sides: Floats) -> Iterator[PricedPolicy]:
        program, nothing, zeros = new_program(), np.empty(0, np.int32), np.zeros(len(self.gains))
        program.addRows(len(sides), sides, sides, 0, nothing, nothing, np.empty(0))
        program.addCols(
            len(zeros),
            self.gains,
            zeros,
            zeros + np.inf,
            matrix.nnz,
            matrix.indptr,
            matrix.indices,
            matrix.data,
        )
        program.setOptionValue("solver", "ipm")
        program.setOptionValue("time_limit", max(self.budget.left, 0.0))
        program.run()
        if program.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            solution = program.getSolution()
            amounts, prices = np.array(solution.col_value), -np.array(solution.row_dual)[self.targets]
            margin = -np.inf if self.goal.has_objective else self.floor + amounts[-1]
            yield self._proposal(prices, amounts * (amounts > 1e-13), margin)

    def _proposal(self, prices: Floats, amounts: Floats, margin: float = -np.inf) -> PricedPolicy:
        goal, flow, prices = self.goal, amounts[: len(self.pair)], prices.clip(0)
        if not goal.has_objective:
            prices = prices / (prices.sum() or 1)
        multipliers = self.size * prices / goal.sizes

        def policy() -> FleetPolicy:
            # However little flows through a node, it may not miss a target that has no tolerance.
            deterring = multipliers + 1e3 * goal.exact * self.size * (1 + prices.sum()) / goal.sizes
            return self.oracle.with_flows(self.node, self.pair, flow, goal.direction + deterring @ goal.rows)

        return PricedPolicy(multipliers, policy, margin)
