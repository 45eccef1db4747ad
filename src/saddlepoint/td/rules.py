"""The update rules of Q-learning, minimax-Q and Nash-Q, for compiled loops and Python environments alike.

All three are Q <- Q + alpha (r + discount V(s') - Q), and differ in the V that they read from a state's
Q-values: the largest, the value of the zero-sum game, or that of an equilibrium of the bimatrix game.
A step changes the Q-values of one state, so each rule then brings that state's V and strategies up to date.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from saddlepoint.games.matrix.selection import Scratch, select_equilibrium
from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.sparing import adopt, expected, needs_sparing, spare_another, sparing_in
from saddlepoint.games.matrix.tableau import extremes
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, inner_kernel, outlined_kernel

END = -1  # the successor of a step that ends the episode
ROWS, COLUMNS, PAIRS = range(3)
_WIDE = 1e3  # a range of payoffs, in values of the game, whose rounding may show in that value


class Tables(NamedTuple):
    """What a learner knows. A state offers m rows and n columns; a lone agent has one column."""

    first: np.ndarray  # (S + 1, 3) where each state's ROWS, COLUMNS and PAIRS begin
    q: Floats  # (2, L) by player and pair, row by row; in Q-learning by player and own action
    visits: np.ndarray  # (2, L) the updates of each Q-value so far
    values: Floats  # (2, S)
    strategies: Floats  # (2, C) by player and own action
    settings: tuple[float, float, float, float, float]  # discount, exploration, and a `StepSize`


class QLearning(NamedTuple):
    """Each player learns alone, as if the other were part of the environment."""

    players: int


class MinimaxQ(NamedTuple):
    work: tuple[Floats, np.ndarray]
    space: Floats  # for sparing penalised actions


class NashQ(NamedTuple):
    scratch: Scratch
    space: Floats  # for sparing penalised actions
    kinds: np.ndarray  # how many stage games of each kind were solved


Rule = QLearning | MinimaxQ | NashQ


@inner_kernel
def _nudge(tables: Tables, player: int, entry: int, reward: float, successor: int) -> bool:
    """Move one Q-value towards reward + discount * V(successor), and say whether it changed."""
    discount, _, initial, delay, power = tables.settings
    tables.visits[player, at(entry)] += 1
    decay = delay / (delay + tables.visits[player, at(entry)])
    alpha = initial * (decay if power == 1.0 else decay**power)
    ahead = 0.0 if successor == END else tables.values[player, at(successor)]
    before = tables.q[player, at(entry)]
    tables.q[player, at(entry)] = before + alpha * (reward + discount * ahead - before)
    return tables.q[player, at(entry)] != before


@inner_kernel
def _span(tables: Tables, state: int, part: int) -> tuple[int, int]:
    return tables.first[at(state), part], tables.first[at(state + 1), part]


@inner_kernel
def _stage(tables: Tables, state: int) -> tuple[int, Floats, Floats]:
    """A state's first pair, and both players' strategies there."""
    (top, bottom), (left, right) = _span(tables, state, ROWS), _span(tables, state, COLUMNS)
    return tables.first[at(state), PAIRS], tables.strategies[0, top:bottom], tables.strategies[1, left:right]


@inner_kernel
def _q_learning(
    rule: QLearning, tables: Tables, state: int, actions: Any, rewards: Any, successor: int
) -> None:
    """V(s) = max over a of Q(s, a). The strategy shares equally among the best actions."""
    for player in range(rule.players):
        begin, end = _span(tables, state, player)
        if _nudge(tables, player, begin + actions[player], rewards[player], successor):
            best, ties = -np.inf, 0
            for entry in range(at(begin), at(end)):
                best = max(best, tables.q[player, entry])
            for entry in range(at(begin), at(end)):
                ties += tables.q[player, entry] == best
            for entry in range(at(begin), at(end)):
                tables.strategies[player, entry] = (tables.q[player, entry] == best) * (1.0 / ties)
            tables.values[player, at(state)] = best


@inner_kernel
def _minimax_q(
    rule: MinimaxQ, tables: Tables, state: int, actions: Any, rewards: Any, successor: int
) -> None:
    """V(s) = max over mixed x of min over columns j of sum_i x_i Q(s, i, j)."""
    (begin, x, y), (i, j) = _stage(tables, state), actions
    if _nudge(tables, 0, begin + i * len(y) + j, rewards[0], successor):
        payoffs = tables.q[0, begin:]
        if not _still_solved(payoffs, x, y, tables.values[0, at(state)], i, j):
            warm: Any = np.bool_(True)  # A literal would compile the simplex method once more.
            value = solve_zero_sum(payoffs, len(x), len(y), x, y, warm, rule.work)[0]
            low, high = extremes(payoffs, len(x) * len(y))
            if high - low > _WIDE * abs(value):
                value = _minimax_sparing(rule, payoffs, x, y)
            tables.values[0, at(state)], tables.values[1, at(state)] = value, -value


@outlined_kernel
def _minimax_sparing(rule: MinimaxQ, payoffs: Floats, x: Floats, y: Floats) -> float:
    """The value, with x and y mended if penalties have spoilt them."""
    sparing = sparing_in(rule.space)
    losses = sparing.payoffs[2]
    cold: Any = np.bool_(False)
    for entry in range(len(x) * len(y)):
        losses[entry] = -payoffs[entry]
    if needs_sparing(payoffs, losses, x, y, sparing):
        while True:
            m, n = spare_another(payoffs, losses, len(x), len(y), sparing)
            if not m:
                break
            solve_zero_sum(
                sparing.payoffs[0], m, n, sparing.strategies[0], sparing.strategies[1], cold, rule.work
            )
            adopt(payoffs, losses, x, y, sparing)
    return expected(payoffs, x, y)


@inner_kernel
def _still_solved(payoffs: Floats, x: Floats, y: Floats, value: float, i: int, j: int) -> bool:
    """Whether x and y, which solved the game before entry (i, j) changed, still do, with the same value."""
    n, earned = len(y), 0.0
    if x[at(i)] == 0.0:
        for column in range(n):
            earned += payoffs[at(i * n + column)] * y[at(column)]
        return y[at(j)] == 0.0 or earned <= value
    if y[at(j)] == 0.0:
        for row in range(len(x)):
            earned += payoffs[at(row * n + j)] * x[at(row)]
        return earned >= value
    return False


@inner_kernel
def _nash_q(rule: NashQ, tables: Tables, state: int, actions: Any, rewards: Any, successor: int) -> None:
    """V_k(s) = x Q_k(s) y, for an equilibrium (x, y) of the bimatrix game (Q_1(s), Q_2(s))."""
    (begin, x, y), (i, j) = _stage(tables, state), actions
    changed = False
    for player in range(2):
        changed |= _nudge(tables, player, begin + i * len(y) + j, rewards[player], successor)
    if changed:
        A, B = tables.q[0, begin:], tables.q[1, begin:]
        rule.kinds[_nash_sparing(rule, A, B, x, y)] += 1
        tables.values[0, state], tables.values[1, state] = expected(A, x, y), expected(B, x, y)


@outlined_kernel
def _nash_sparing(rule: NashQ, A: Floats, B: Floats, x: Floats, y: Floats) -> int:
    """`select_equilibrium`, without penalised actions if they spoil its answer."""
    kind, sparing = select_equilibrium(A, B, x, y, rule.scratch), sparing_in(rule.space)
    if needs_sparing(A, B, x, y, sparing):
        rest, strategies = sparing.payoffs, sparing.strategies
        while True:
            m, n = spare_another(A, B, len(x), len(y), sparing)
            if not m:
                break
            found = select_equilibrium(rest[0], rest[1], strategies[0, :m], strategies[1, :n], rule.scratch)
            kind = found if adopt(A, B, x, y, sparing) else kind
    return kind


def update(rule: Rule, tables: Tables, state: int, actions: Any, rewards: Any, successor: int) -> None:
    """Learn from one step, inside a kernel. `actions` are positions among those on offer, for each player."""
    raise TypeError("update can be called only from a kernel.")


_INLINED: Any = {"_nrt": False, "forceinline": True}


@overload(update, jit_options=_INLINED)
def _by_rule(rule, tables, state, actions, rewards, successor):  # type: ignore[no-untyped-def]
    """The rule's type picks its kernel, so a loop compiles only the rule that it runs."""
    chosen = {QLearning: _q_learning, MinimaxQ: _minimax_q, NashQ: _nash_q}[rule.instance_class]
    return lambda rule, tables, state, actions, rewards, successor: chosen(
        rule, tables, state, actions, rewards, successor
    )


@inner_kernel
def choose(tables: Tables, state: int, player: int, draw: float) -> int:
    """The position of a player's next action, from a uniform `draw`: any when exploring, else by strategy."""
    exploration = tables.settings[1]
    begin, end = _span(tables, state, player)
    uniform, position = exploration / (end - begin), 0
    for entry in range(at(begin), at(end - 1)):
        draw -= uniform + (1.0 - exploration) * tables.strategies[player, entry]
        position += draw >= 0.0
    return position
