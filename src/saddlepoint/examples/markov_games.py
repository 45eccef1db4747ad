"""Markov games from the literature."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import permutations, product
from typing import Any

import numpy as np

from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.markov_game import MarkovGame

Cell = tuple[int, int]
JointOutcomes = Iterator[tuple[float, Hashable, float, float]]  # probability, next state and both rewards

_END = "end"
_MOVES = {"N": (-1, 0), "S": (1, 0), "E": (0, 1), "W": (0, -1), "stand": (0, 0)}


def soccer(rows: int = 4, columns: int = 5, discount: float = 0.9) -> MarkovGame:
    """Littman's soccer (1994): carry the ball off the far end, past an opponent who moves at once.

    A state is (A's cell, B's cell, who has the ball), with cells as (row, column). The two moves are carried
    out in random order. Moving into the other player cancels the move and hands them the ball.
    """
    pitch = list(product(range(whole_number(rows, "rows")), range(whole_number(columns, "columns", 4))))
    within_limit("states reached by a step function", 2 * len(pitch) ** 2)
    goal_rows = ((rows - 1) // 2, rows // 2)

    def step(state: Any, *moves: str) -> JointOutcomes:
        for order in permutations(range(2)):
            *cells, holder = state
            for player in order:
                row, column = _moved(cells[player], moves[player])
                if holder == "AB"[player] and row in goal_rows and column in (-1, columns):
                    won = 1.0 if column < 0 else -1.0
                    yield 0.5, _END, won, -won
                    break
                if (row, column) == cells[1 - player]:
                    holder = "BA"[player]
                elif 0 <= row < rows and 0 <= column < columns:
                    cells[player] = row, column
            else:
                yield 0.5, (*cells, holder), 0.0, 0.0

    states = [(*cells, holder) for cells in permutations(pitch, 2) for holder in "AB"]
    start = (goal_rows[1], columns - 2), (goal_rows[0], 1), "A"
    return _tabulate(states, lambda state, player: list(_MOVES), step, discount, start)


def grid_game_1(discount: float = 0.99) -> MarkovGame:
    """Hu and Wellman's first grid game (2003): cross a 3 by 3 grid to opposite corners without colliding.

    A state is both players' cells, as (row, column). Reaching one's goal pays 100 and ends play. Players
    who move into one cell, unless it is a goal, bounce back and pay 1.
    """
    return _grid_game(((0, 2), (0, 0)), (), discount)


def grid_game_2(discount: float = 0.99) -> MarkovGame:
    """Hu and Wellman's second grid game (2003): race to one goal, by the middle or over a barrier.

    As in the first, but moving north from a bottom corner fails half of the time.
    """
    return _grid_game(((0, 1), (0, 1)), ((2, 0), (2, 2)), discount)


def _grid_game(goals: tuple[Cell, Cell], barriers: Sequence[Cell], discount: float) -> MarkovGame:
    grid = list(product(range(3), repeat=2))

    def offered(state: Any, player: int) -> list[str]:
        return [move for move in "NSEW" if _moved(state[player], move) in grid]

    def step(state: Any, *moves: str) -> JointOutcomes:
        tries = [
            [_moved(cell, move), cell] if cell in barriers and move == "N" else [_moved(cell, move)]
            for cell, move in zip(state, moves, strict=True)
        ]
        chance = 1 / (len(tries[0]) * len(tries[1]))
        for cells in product(*tries):
            first, second = (100.0 * (cell == goal) for cell, goal in zip(cells, goals, strict=True))
            if first or second:
                yield chance, _END, first, second
            elif cells[0] == cells[1]:
                yield chance, state, -1.0, -1.0
            else:
                yield chance, cells, 0.0, 0.0

    states = [cells for cells in permutations(grid, 2) if cells[0] != goals[0] and cells[1] != goals[1]]
    return _tabulate(states, offered, step, discount, ((2, 0), (2, 2)))


def nosde() -> MarkovGame:
    """NoSDE (Zinkevich, Greenwald and Littman, 2005): its one stationary equilibrium is mixed.

    Player 1 moves in state 1 and player 2 in state 2; sending switches the state. Value iteration cycles.
    """
    paid = {(1, "keep"): (1, 0), (1, "send"): (0, 3), (2, "keep"): (3, 1), (2, "send"): (0, 0)}

    def offered(state: Any, player: int) -> list[str]:
        return ["keep", "send"] if state == player + 1 else ["keep"]

    def step(state: Any, *moves: str) -> JointOutcomes:
        move = moves[state - 1]
        yield 1.0, 3 - state if move == "send" else state, *paid[state, move]

    return _tabulate([1, 2], offered, step, 0.75, 1)


def van_der_wal() -> MarkovGame:
    """Van der Wal's zero-sum game (1978), on which Newton's method cycles unless it is safeguarded."""

    def step(state: Any, row: int, column: int) -> JointOutcomes:
        paid, going_on = [[3, 6], [2, 1]][row][column], 1 / 3 if (row, column) == (0, 1) else 1
        yield going_on, state, paid, -paid
        yield 1 - going_on, _END, paid, -paid

    return _tabulate(["play"], lambda state, player: [0, 1], step, 0.75, "play")


def _moved(cell: Cell, move: str) -> Cell:
    return cell[0] + _MOVES[move][0], cell[1] + _MOVES[move][1]


def _tabulate(
    states: Sequence[Hashable],
    offered: Callable[[Any, int], Sequence[Hashable]],
    step: Callable[..., JointOutcomes],
    discount: float,
    start: Hashable,
) -> MarkovGame:
    """The game that `step(state, action_1, action_2)` describes. `_END` is added if play can reach it."""
    numbers = {state: number for number, state in enumerate(states)}
    first: dict[Hashable, int] = {}
    second: dict[Hashable, int] = {}
    table = [
        (
            numbers[state],
            first.setdefault(row, len(first)),
            second.setdefault(column, len(second)),
            numbers.setdefault(reached, len(numbers)),
            chance,
            *paid,
        )
        for state in states
        for row, column in product(offered(state, 0), offered(state, 1))
        for chance, reached, *paid in step(state, row, column)
    ]
    state, action_1, action_2, next_state, probability, *rewards = np.array(table).T
    return MarkovGame.from_outcomes(
        state,
        action_1,
        action_2,
        next_state,
        probability,
        tuple(rewards),
        discount=discount,
        start=start,
        terminal=[_END] if _END in numbers else [],
        state_names=numbers,
        action_names=(first, second),
    )
