"""Newton's equations for the players' advantages, reduced to two unknowns a state.

With A the advantage of each choice against the other player's strategy, the equations are
`slack * d - (change in A) = f`, for changes d in the log-probabilities that keep each state's sum at 1, and
changes in the values. Each state's d is eliminated by a small inverse. That leaves a system in the values
alone, as sparse as the graph of states.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from saddlepoint.games.markov.small_systems import invert
from saddlepoint.games.markov.stages import KernelGame, StageGames
from saddlepoint.linalg.sparse_lu import factoring_cost
from saddlepoint.problems.arrays import Floats, Indices, offsets, owners
from saddlepoint.runtime.compiling import at, kernel

_ALWAYS_DENSE = 100  # states


class Linearisation:
    """Vectors by choice hold the first player's choices and then the second's."""

    def __init__(self, stages: StageGames) -> None:
        self.stages, pairs = stages, stages.game.pairs
        rows, columns, size = stages.rows, stages.columns, pairs.n_states
        self.split = len(rows.action)
        self.begins = np.append(rows.first[:-1], self.split + columns.first[:-1])
        self.owner = np.append(rows.state, size + columns.state)
        self._first_inverse = np.append(0, np.cumsum((np.diff(rows.first) + np.diff(columns.first) + 2) ** 2))
        self._inverses = np.empty(self._first_inverse[-1])
        links = pairs.state[owners(pairs.first_outcome)].astype(np.int64) * size + pairs.successor
        links, slots = np.unique(np.append(links, np.arange(size) * (size + 1)), return_inverse=True)
        self._slots, self._diagonal = slots[:-size].astype(np.int32), slots[-size:]
        edges = offsets(np.bincount(links // size))
        self._matrix = sparse.bsr_array((np.ones((len(links), 2, 2)), links % size, edges))
        graph = sparse.csr_array((np.ones(len(links)), links % size, edges))
        dense_cost = (2 * size) ** 3 / 60
        sparse_cost = dense_cost if size <= _ALWAYS_DENSE else 8 * factoring_cost(graph)
        self._dense = dense_cost <= sparse_cost
        # Of one factorisation and its solves, in the units of `Stages.sweep_cost`.
        self.cost = min(dense_cost, sparse_cost) + 5 * stages.sweep_cost

    def linearise(self, strategies: Floats, values: Floats) -> Floats:
        """Move to a point, and return the advantage of each choice there."""
        stages = self.stages
        self._x, self._y = strategies[: self.split], strategies[self.split :]
        self._advantages = np.array(
            [stages.advantages(*each) for each in zip(stages.rewards, values, strict=True)]
        )
        return self.by_choice(self._advantages)

    def factorise(self, slack: Floats) -> float:
        """Get ready to `solve`. Returns the sign of the equations' determinant, 0 if they are singular."""
        blocks = self._matrix.data
        blocks[:] = 0
        blocks[self._diagonal] = np.eye(2)
        point = self._x, self._y, self._advantages, slack
        sign = _eliminate(
            self.stages.layout, *point, self._first_inverse, self._inverses, self._slots, blocks
        )
        if sign == 0 or not np.isfinite(blocks.sum()):
            return 0.0
        self._solve, reduced_sign = (_dense_factors if self._dense else _sparse_factors)(self._matrix)
        return sign * reduced_sign

    def solve(self, f: Floats) -> tuple[Floats, Floats]:
        """The changes in the log-probabilities, and in the values (2, S)."""
        stages = self.stages
        local = stages.layout, self._first_inverse, self._inverses
        changes, stage_values = np.empty(len(f)), np.empty(len(self.begins))
        _apply(*local, f, changes, stage_values)
        values = np.ascontiguousarray(self._solve(stage_values).reshape(-1, 2).T)
        future = np.array([stages.game.pairs.transitions @ each for each in values])
        _apply(*local, f + stages.discount * self.by_choice(future), changes, stage_values)
        return changes, values

    def by_choice(self, by_pair: Floats) -> Floats:
        """The mean of each player's figures (2, L) over the other's strategy."""
        found = np.zeros(len(self.owner))
        _average(self.stages.rows.of_pair, self.stages.columns.of_pair, self._x, self._y, by_pair, found)
        return found


Solve = Callable[[Floats], Floats]


def _dense_factors(matrix: sparse.bsr_array) -> tuple[Solve, float]:
    factors, swaps, _ = linalg.lapack.dgetrf(matrix.toarray().T, overwrite_a=True)
    sign = np.sign(factors.diagonal()).prod() * (-1) ** np.count_nonzero(swaps != np.arange(len(swaps)))
    return lambda b: linalg.lapack.dgetrs(factors, swaps, b, trans=1)[0], sign


def _sparse_factors(matrix: sparse.bsr_array) -> tuple[Solve, float]:
    from scipy.sparse.linalg import splu

    entries = matrix.tocsc()
    # Most links belong to actions that are hardly played, and would only fill the factors.
    entries.data[np.abs(entries.data) < 1e-14] = 0
    entries.eliminate_zeros()
    try:
        factors = splu(entries, diag_pivot_thresh=0.1)
    except RuntimeError:
        return np.zeros_like, 0.0
    return factors.solve, np.sign(factors.U.diagonal()).prod() * _parity(
        factors.perm_r[factors.perm_c.argsort()]
    )


@kernel
def _parity(permutation: Indices) -> float:
    """The sign of a permutation, which is used up."""
    sign = 1.0
    for i in range(len(permutation)):
        while permutation[i] != i:
            j = permutation[i]
            permutation[i], permutation[j], sign = permutation[j], j, -sign
    return sign


@kernel
def _average(row: Indices, column: Indices, x: Floats, y: Floats, by_pair: Floats, by_choice: Floats) -> None:
    for pair in range(len(row)):
        i, j = at(row[pair]), at(column[pair])
        by_choice[i] += y[j] * by_pair[0, pair]
        by_choice[at(len(x)) + j] += x[i] * by_pair[1, pair]


@kernel
def _eliminate(
    layout: KernelGame,
    x: Floats,
    y: Floats,
    advantages: Floats,
    slack: Floats,
    first_inverse: np.ndarray,
    inverses: Floats,
    slots: Indices,
    blocks: Floats,
) -> float:
    """Invert each state's equations, in its m + n changes d and its two values, and reduce the rest.

    Returns the product of the signs of their determinants.
    """
    sign, swaps = 1.0, np.empty(len(slack) + 2, np.int32)
    for state in range(len(first_inverse) - 1):
        top, left, first = layout.first_row[state], layout.first_column[state], layout.first_pair[state]
        m, n = layout.first_row[state + 1] - top, layout.first_column[state + 1] - left
        k = m + n + 2
        K, one, two = inverses[first_inverse[state] : first_inverse[state + 1]], (k - 2) * k, (k - 1) * k
        K[:] = 0.0
        for i in range(m):
            K[i * k + i], K[i * k + k - 2], K[one + i] = slack[top + i], 1.0, x[top + i]
            for j in range(n):
                K[i * k + m + j] = -advantages[0, first + i * n + j] * y[left + j]
                K[(m + j) * k + i] = -advantages[1, first + i * n + j] * x[top + i]
        for j in range(m, m + n):
            K[j * k + j], K[j * k + k - 1], K[two + j] = slack[len(x) + left + j - m], 1.0, y[left + j - m]
        sign *= invert(K, k, swaps)
        for i in range(m):
            for j in range(n):
                by_row, by_column = layout.discount * y[left + j], layout.discount * x[top + i]
                a, b = K[one + i] * by_row, K[one + m + j] * by_column
                c, d = K[two + i] * by_row, K[two + m + j] * by_column
                if abs(a) + abs(b) + abs(c) + abs(d) > 1e-18:
                    pair = first + i * n + j
                    for outcome in range(at(layout.first_outcome[pair]), at(layout.first_outcome[pair + 1])):
                        slot, p = at(slots[outcome]), layout.probability[outcome]
                        blocks[slot, 0, 0] -= a * p
                        blocks[slot, 0, 1] -= b * p
                        blocks[slot, 1, 0] -= c * p
                        blocks[slot, 1, 1] -= d * p
    return sign


@kernel
def _apply(
    layout: KernelGame,
    first_inverse: np.ndarray,
    inverses: Floats,
    f: Floats,
    changes: Floats,
    stage_values: Floats,
) -> None:
    """Multiply f by each state's inverse. `stage_values` has the two players' side by side."""
    for state in range(len(first_inverse) - 1):
        top, left = layout.first_row[state], layout.first_row[-1] + layout.first_column[state]
        m, n = layout.first_row[state + 1] - top, layout.first_column[state + 1] - layout.first_column[state]
        for row in range(m + n + 2):
            total, begin = 0.0, first_inverse[state] + row * (m + n + 2)
            for i in range(m):
                total += inverses[at(begin + i)] * f[at(top + i)]
            for j in range(n):
                total += inverses[at(begin + m + j)] * f[at(left + j)]
            if row < m + n:
                changes[top + row if row < m else left + row - m] = total
            else:
                stage_values[2 * state + row - m - n] = total
