"""Finds the states that a step on arrays can reach, and stores the rows of their pairs."""

import math
from collections.abc import Callable

import numpy as np

from saddlepoint.problems.arrays import Indices, Mask, offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.factored.outcomes import IMPOSSIBLE, OUTSIDE, Column, Outcomes
from saddlepoint.problems.factored.row_table import RowTable, grown
from saddlepoint.problems.input.dynamics import alone
from saddlepoint.problems.input.dynamics.blocks import Block, Dynamics
from saddlepoint.problems.input.dynamics.declarations import digits
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.progress import report

_BLOCK = 1 << 19  # states x actions x values of the noise in one call, which then stays near the cache
_REMEMBERED = 1 << 21
_CHECKED = 4  # first blocks that are checked against single pairs, and then every power of 2


class Exploration:
    """A state's code is its position on the grid, plus the grid's size times t if the step takes the time.

    A state gets a slot when it is tried. Where few states wait, others are tried with them in case they are
    reached later, and what is wrong in those counts only if they are.
    """

    def __init__(self, dynamics: Dynamics, ended: Callable[[np.ndarray], Mask], horizon: int | None) -> None:
        self.dynamics, self._ended, self._horizon = dynamics, ended, horizon
        self.size = math.prod(dynamics.grid.shape)
        span = self.size * ((horizon or 0) + 1 if dynamics.timed else 1)
        within_limit("states", span, "The declared parts of the state, at every step")
        self._slot, self._seen = np.zeros(span, np.int32), np.zeros(span, np.bool_)  # Slot 0 is for none.
        self._queue, self._first_pair, self._slots = np.empty(span, np.int32), np.zeros(2, np.int64), 1
        remembered = min(span * len(dynamics.actions), _REMEMBERED)
        self._moves, self._move_row = RowTable(np.int32, remembered), np.empty(0, np.int32)
        self._shift = np.empty(0, np.int32)
        self._chances = RowTable(np.float64, 1 if dynamics.fixed else remembered // 8)
        self.paid: dict[str, RowTable] = {}
        self._remembered = remembered // 16
        self._columns: dict[str | int, list[tuple[int, np.ndarray]]] = {}  # by objective, or 0 and 1 below
        self._width = len(dynamics.fixed.values) if dynamics.fixed else 32
        self._cursor, self._blocks, self._reached = span if dynamics.timed else 0, 0, 0

    def explore(self, starts: np.ndarray) -> tuple[int, int] | None:
        """Stops at the first fault: a state, and which of its pairs is wrong, or -1 if it has none."""
        waiting, self._seen[starts], self._reached = starts.astype(np.int32), True, len(starts)
        while len(waiting):
            within_limit(
                "states times actions in a step on arrays", self._reached * len(self.dynamics.actions)
            )
            waiting.sort()
            first = 0
            while first < len(waiting):
                room = max(1, _BLOCK // (len(self.dynamics.actions) * self._width))
                self._try_with_others(waiting[first : first + room], room - len(waiting))
                first += room
                report(
                    f"building: {self._reached:,} states found",
                    self._slots - 1,
                    max(self._reached, self._slots),
                )
            tables = (self._first_pair, self._move_row, self._shift, self._moves.first, self._moves.entries)
            waiting, found, code, pair = _spread(waiting, self._queue, self._seen, self._slot, *tables)
            self._reached += found
            if code >= 0:
                return code, pair
        return None

    def _try_with_others(self, codes: np.ndarray, room: int) -> None:
        spare = room > len(codes) and self._slots < 4 * self._reached + 8 * room
        if spare and self._cursor < len(self._slot):
            others = self._cursor + np.flatnonzero(self._slot[self._cursor : self._cursor + room] == 0)
            self._cursor += room
            try:
                return self._try(np.sort(np.append(codes, others[~np.isin(others, codes)])))
            except alone.NotByElementError:
                raise
            except Exception:  # The step need not work in a state that is never reached.
                self._cursor = len(self._slot)
        return self._try(codes)

    def _try(self, codes: np.ndarray) -> None:
        dynamics, time = self.dynamics, int(codes[0]) // self.size
        on_grid = codes - time * self.size
        over = dynamics.timed and time == self._horizon
        ended = np.ones(len(codes), np.bool_) if over else self._ended(on_grid)
        self._blocks += 1
        checking = self._blocks <= _CHECKED or self._blocks.bit_count() == 1
        if checking and not over:
            alone.check_terminal(dynamics, self._ended, on_grid, ended)
        if len(going := on_grid[~ended]):
            wanted = dynamics.offered(going, time)
            if checking:
                alone.check_allowed(dynamics, going, wanted, time)
            counts, block = wanted.sum(axis=1), dynamics.block(going, wanted, time) if wanted.any() else None
            if block is not None:
                if checking:
                    alone.check_step(dynamics, going, wanted, time, block)
                self._store(block, np.nonzero(wanted)[1], (time + 1) * self.size * dynamics.timed)
            self._number(codes[~ended], counts)
        if ended.any():
            nothing = np.zeros(np.count_nonzero(ended), np.int32)
            self._append(nothing, nothing)
            self._number(codes[ended], nothing + 1)

    def _number(self, codes: np.ndarray, counts: np.ndarray) -> None:
        first, last = self._slots, self._slots + len(codes)
        self._first_pair = grown(self._first_pair, last + 1, first + 1)
        self._first_pair[first + 1 : last + 1] = self._first_pair[first] + np.cumsum(counts)
        self._slot[codes], self._slots = np.arange(first, last), last

    def _append(self, move_row: Indices, shift: np.ndarray) -> int:
        first = int(self._first_pair[self._slots])
        last = first + len(shift)
        self._move_row, self._shift = grown(self._move_row, last, first), grown(self._shift, last, first)
        self._move_row[first:last], self._shift[first:last] = move_row, shift
        return first

    def _store(self, block: Block, action: np.ndarray, later: int) -> None:
        wanted, chances = block.wanted, block.noise.chances
        self._width = width = len(block.noise.values)
        chances = np.broadcast_to(chances, (*chances.shape[:2], width))
        total = chances.sum(axis=2, keepdims=True)
        fits = (np.abs(total - 1) <= SUM_TOLERANCE) & (chances.min(axis=2, keepdims=True) >= 0)
        chances = chances / np.where(fits & (np.abs(total - 1) > 1e-15), total, 1.0)
        moves, shift = self._encoded(block, noisy=True), self._encoded(block, noisy=False)[:, :, 0]
        if not (chances > 0).all():
            shape = np.broadcast_shapes(moves.shape, chances.shape)
            moves = moves if moves.shape == shape else np.broadcast_to(moves, shape).copy()
            np.copyto(moves, IMPOSSIBLE, where=~(chances > 0))
        if not fits.all():
            shift = np.where(fits[:, :, 0], shift, OUTSIDE)
        shift = np.broadcast_to(np.where(shift < 0, shift, shift + later), wanted.shape)[wanted]
        first = self._append(
            self._moves.add(np.broadcast_to(moves, (*moves.shape[:2], width)), wanted), shift
        )
        columns: dict[str | int, np.ndarray] = {0: action, 1: self._chances.add(chances, wanted)}
        for name, paid in block.rewards.items():
            if name not in self.paid:
                within_limit("objectives", len(self.paid) + 1)
                self.paid[name] = RowTable(np.float64, self._remembered)
                self.paid[name].add(np.zeros((1, 1, 1)), np.ones((1, 1), np.bool_))
            columns[name] = self.paid[name].add(paid, wanted)
        for key, column in columns.items():
            self._columns.setdefault(key, []).append((first, column.astype(np.min_scalar_type(column.max()))))

    def _encoded(self, block: Block, noisy: bool) -> Indices:
        """The position on the grid of the next state's parts that the noise acts on, or of the others."""
        grid, code, outside = self.dynamics.grid, None, np.zeros(1, np.bool_)
        parts = zip(block.following.values(), grid.values.values(), grid.arrays, grid.places, strict=True)
        for given, values, declared, place in sorted(parts, key=lambda part: part[0].size):
            if (given.shape[2] > 1) == noisy:
                with np.errstate(invalid="ignore"):
                    position, missing = digits(given, values, declared)
                    own = np.multiply(position, place, dtype=np.int32, casting="unsafe")
                code, outside = (own, missing) if code is None else (code + own, outside | missing)
        if code is None:
            return np.zeros((1, 1, 1), np.int32)
        np.copyto(code, OUTSIDE, where=outside)
        return code

    def found(self) -> tuple[Indices, Indices, Indices, Outcomes]:
        """The codes of the reachable states in order, the offsets of their pairs, actions and outcomes."""
        if not self.paid:
            raise InputError("Every start is a terminal state, so there is nothing to decide.")
        codes = np.flatnonzero(self._seen).astype(np.int32)
        slot, stored = self._slot[codes], int(self._first_pair[self._slots])
        counts = self._first_pair[slot + 1] - self._first_pair[slot]
        first_pair = offsets(counts)
        source = np.repeat((self._first_pair[slot] - first_pair[:-1]).astype(np.int32), counts)
        source += np.arange(len(source), dtype=np.int32)
        self._shift, self._move_row = self._shift[source], self._move_row[source]

        def column(key: str | int, missing: int = 0) -> np.ndarray:
            pieces = self._columns.pop(key)
            whole = np.full(stored, missing, np.result_type(*{each.dtype for _, each in pieces}))
            for first, each in pieces:
                whole[first : first + len(each)] = each
            return whole[source]

        for table in (self._moves, self._chances, *self.paid.values()):
            table.close()
        number = self._slot
        number[codes] = np.arange(len(codes))
        paid = tuple(
            Column(table, column(name, missing=1)) for name, table in self.paid.items()
        )  # Row 1 pays 0.
        moves, chances = Column(self._moves, self._move_row), Column(self._chances, column(1))
        return (
            codes,
            first_pair,
            column(0).astype(np.int32),
            Outcomes(number, self._shift, moves, chances, paid),
        )


@kernel
def _spread(
    tried: Indices,
    queue: Indices,
    seen: Mask,
    slot: Indices,
    first_pair: np.ndarray,
    move_row: Indices,
    shift: Indices,
    first_move: np.ndarray,
    moves: Indices,
) -> tuple[Indices, int, int, int]:
    """Search on from `tried`. Returns the new states without a slot, how many are new, and a fault or -1."""
    queue[: len(tried)] = tried
    head, tail = 0, len(tried)
    while head < tail:
        code, head = queue[head], head + 1
        if slot[code] == 0:
            continue
        begin, end = first_pair[slot[code]], first_pair[slot[code] + 1]
        if begin == end:
            return tried, 0, code, -1
        for pair in range(begin, end):
            row, moved = move_row[pair], shift[pair]
            if moved < 0:
                return tried, 0, code, pair - begin
            for entry in range(at(first_move[row]), at(first_move[row + 1])):
                if moves[entry] >= 0:
                    reached = moves[entry] + moved
                    if not seen[at(reached)]:
                        seen[at(reached)], queue[tail] = True, reached
                        tail += 1
                elif moves[entry] == OUTSIDE:
                    return tried, 0, code, pair - begin
    waiting, count = np.empty(tail - len(tried), np.int32), 0
    for position in range(len(tried), tail):
        waiting[count] = queue[position]
        count += slot[queue[position]] == 0
    return waiting[:count], tail - len(tried), -1, -1
