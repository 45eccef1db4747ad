"""Mends the answer to a small game whose penalties left no digits for its other payoffs, inside a kernel.

The action with the starkest penalty is left out, and the rest is solved again, until the answer is an
equilibrium of the whole game by the scale of what it pays. Payoffs are (m * n,), row by row.
"""

from typing import NamedTuple

import numpy as np

from saddlepoint.games.matrix.tableau import normalise
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.runtime.compiling import inner_kernel, outlined_kernel

_TOLERANCE = 1e-9  # of the spread of what a player collects
_ROUNDING = 1e-5  # of their value, which counts towards that spread


class Sparing(NamedTuple):
    payoffs: Floats  # (3, m * n) both players' among the kept actions, and a row for the caller
    strategies: Floats  # (4, actions) both players' among the kept actions, and then among all
    kept: Mask  # (2, actions)
    regret: Floats  # (1,) of the best answer so far


def sparing_space(m: int, n: int) -> Floats:
    """For games of up to m by n. Every array that Python passes to a kernel costs time, so this is one."""
    return np.zeros((10, m * n))


@inner_kernel
def sparing_in(space: Floats) -> Sparing:
    return Sparing(space[:3], space[3:7], space[7:9].view(np.bool_), space[9])


@inner_kernel
def expected(payoffs: Floats, x: Floats, y: Floats) -> float:
    value = 0.0
    for i in range(len(x)):
        value += x[i] * _earned(payoffs, i * len(y), 1, y)
    return value


@inner_kernel
def needs_sparing(A: Floats, B: Floats, x: Floats, y: Floats, sparing: Sparing) -> bool:
    """Whether x and y are no equilibrium. It begins a search, with all actions kept."""
    sparing.regret[0] = _regret(A, B, x, y)
    for action in range(max(len(x), len(y))):
        sparing.kept[0, action], sparing.kept[1, action] = action < len(x), action < len(y)
    return sparing.regret[0] > _TOLERANCE


@inner_kernel
def spare_another(A: Floats, B: Floats, m: int, n: int, sparing: Sparing) -> tuple[int, int]:
    """Put the game with one action fewer in `sparing.payoffs`. Returns its shape, or (0, 0) at the end."""
    rows, columns = sparing.kept[0, :m], sparing.kept[1, :n]
    (row, of_row), (column, of_column) = _starkest(A, n, 1, rows, columns), _starkest(B, 1, n, columns, rows)
    if sparing.regret[0] <= _TOLERANCE or max(of_row, of_column) == 0:
        return 0, 0
    if of_row >= of_column:
        rows[row] = False
    else:
        columns[column] = False
    height = size = 0
    for i in range(m):
        height += rows[i]
        for j in range(n):
            if rows[i] and columns[j]:
                sparing.payoffs[0, size], sparing.payoffs[1, size] = A[i * n + j], B[i * n + j]
                size += 1
    return height, size // height


@inner_kernel
def adopt(A: Floats, B: Floats, x: Floats, y: Floats, sparing: Sparing) -> bool:
    """Put the equilibrium among the kept actions in x and y, if it is nearer to one of the whole game."""
    m, n = len(x), len(y)
    rows, columns = sparing.strategies[2, :m], sparing.strategies[3, :n]
    for player, whole in enumerate((rows, columns)):
        place = 0
        for action in range(len(whole)):
            whole[action] = sparing.strategies[player, place] if sparing.kept[player, action] else 0.0
            place += sparing.kept[player, action]
    _deter(A, n, 1, rows, columns, sparing.kept[0], sparing.kept[1])
    _deter(B, 1, n, columns, rows, sparing.kept[1], sparing.kept[0])
    regret = _regret(A, B, rows, columns)
    if regret >= sparing.regret[0]:
        return False
    sparing.regret[0] = regret
    for i in range(m):
        x[i] = rows[i]
    for j in range(n):
        y[j] = columns[j]
    return True


# Below, a player's action i against the other's j pays `payoffs[i * down + j * across]`.


@inner_kernel
def _earned(payoffs: Floats, first: int, across: int, other: Floats) -> float:
    total = 0.0
    for j in range(len(other)):
        total += payoffs[first + j * across] * other[j]
    return total


@outlined_kernel
def _regret(A: Floats, B: Floats, x: Floats, y: Floats) -> float:
    """The most that a player gains by deviating, as a share of the spread of what they collect, up to 1."""
    return max(_own_regret(A, len(y), 1, x, y), _own_regret(B, 1, len(y), y, x))


@inner_kernel
def _own_regret(payoffs: Floats, down: int, across: int, own: Floats, other: Floats) -> float:
    value, best = 0.0, -np.inf
    for i in range(len(own)):
        earned = _earned(payoffs, i * down, across, other)
        value, best = value + own[i] * earned, max(best, earned)
    if best <= value:
        return 0.0
    spread = _ROUNDING * abs(value)
    for i in range(len(own)):
        for j in range(len(other)):
            spread += own[i] * other[j] * abs(payoffs[i * down + j * across] - value)
    return (best - value) / (best - value + spread)


@inner_kernel
def _starkest(payoffs: Floats, down: int, across: int, own: Mask, other: Mask) -> tuple[int, float]:
    """The kept action with the largest penalty, and how many times the safest action's regret that is.

    A penalty lies far from the best reply, unlike a loss that no action avoids, and far from the payoff
    nearest 0, unlike a gift that is missed.
    """
    origin = np.inf
    for entry in range(len(own) * len(other)):
        origin = payoffs[entry] if abs(payoffs[entry]) < abs(origin) else origin
    action, most, least = 0, 0.0, np.inf
    for i in range(len(own)):
        regret = 0.0
        for j in range(len(other)):
            paid = best = payoffs[i * down + j * across]
            for rival in range(len(own)):
                if own[i] and own[rival] and other[j]:
                    best = max(best, payoffs[rival * down + j * across])
            regret, penalty = max(regret, best - paid), min(best - paid, abs(paid - origin))
            if penalty > most:
                action, most = i, penalty
        least = min(least, regret) if own[i] else least
    return action, most / least if most else 0.0


@inner_kernel
def _deter(
    payoffs: Floats, down: int, across: int, own: Floats, other: Floats, kept: Mask, usable: Mask
) -> None:
    """Where a spared action would pay, the other player calls up its penalty until it does not."""
    value = 0.0
    for i in range(len(own)):
        value += own[i] * _earned(payoffs, i * down, across, other)
    for i in range(len(own)):
        gain = _earned(payoffs, i * down, across, other) - value
        if gain > 0 and not kept[i]:
            reply, penalty = 0, 0.0
            for j in range(len(other)):
                if usable[j] and value - payoffs[i * down + j * across] > penalty:
                    reply, penalty = j, value - payoffs[i * down + j * across]
            if penalty > gain:
                other[reply] += gain / penalty
    normalise(other, len(other))
