"""Finds the states that a step on arrays can reach, and stores the rows of their pairs."""

import math
from collections.abc import Callable

import numpy as np

from saddlepoint.problems.arrays import Indices, Mask, offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.factored.menus import Menus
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
_ROW, _SHIFT, _ACTION, _CHANCES, _PAID = range(5)  # an item's fields, with the last for each objective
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
        self._queue, self._slots = np.empty(span, np.int32), 1
        self._own = np.zeros(3, np.int32)  # by slot: its menu, and the bases of its rows and shifts
        self._menus, self._moves, self._chances = RowTable(np.int32), RowTable(np.int32), RowTable(np.float64)
        self._rows = RowTable(np.int32)  # each is a row of moves, one of chances, and the time
        self.paid: dict[str, RowTable] = {}
        self._width = len(dynamics.fixed.values) if dynamics.fixed else 32
        self._block = _BLOCK if dynamics.fixed else 4 * _BLOCK  # To tabulate the noise costs much per call.
        self._cursor, self._blocks, self._reached = span if dynamics.timed else 0, 0, 0
        self._wary = False  # whether every block is checked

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
                room = max(1, self._block // (len(self.dynamics.actions) * self._width))
                self._try_with_others(waiting[first : first + room], room - len(waiting))
                first += room
                report(
                    f"building: {self._reached:,} states found",
                    self._slots - 1,
                    max(self._reached, self._slots),
                )
            menus = (self._own, self._menus.first, self._menus.entries, _PAID + len(self.paid))
            moves = (self._rows.entries, self._moves.first, self._moves.entries)
            waiting, found, code, pair = _spread(waiting, self._queue, self._seen, self._slot, *menus, *moves)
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
            except Exception as error:  # The step need not work in a state that is never reached.
                self._cursor, self._wary = len(self._slot), isinstance(error, alone.WrappedError)
        return self._try(codes)

    def _try(self, codes: np.ndarray) -> None:
        dynamics, time = self.dynamics, int(codes[0]) // self.size
        on_grid = codes - time * self.size
        over = dynamics.timed and time == self._horizon
        ended = np.ones(len(codes), np.bool_) if over else self._ended(on_grid)
        self._blocks += 1
        checking = self._wary or self._blocks <= _CHECKED or self._blocks.bit_count() == 1
        if checking and not over:
            alone.check_terminal(dynamics, self._ended, on_grid, ended)
        if len(going := on_grid[~ended]):
            wanted = dynamics.offered(going, time)
            if checking:
                alone.check_allowed(dynamics, going, wanted, time)
            items = np.zeros((0, _PAID + len(self.paid)), np.int32)
            if wanted.any():
                block = dynamics.block(going, wanted, time)
                if checking:
                    alone.check_step(dynamics, going, wanted, time, block)
                items = self._items(block, np.nonzero(wanted)[1], (time + 1) * self.size * dynamics.timed)
            self._store(codes[~ended], wanted.sum(axis=1), items)
        if count := int(ended.sum()):
            nothing = np.array([0] * _PAID + [1] * len(self.paid), np.int32)  # Row 1 pays 0.
            self._store(codes[ended], np.ones(count, np.int64), np.tile(nothing, (count, 1)))

    def _store(self, codes: np.ndarray, counts: np.ndarray, items: Indices) -> None:
        """Gives each state a slot, and its `counts` of `items` as a menu."""
        own, bounds = np.zeros((len(codes), 3), np.int32), offsets(counts)
        for field in (_ROW, _SHIFT) if len(items) else ():
            own[:, 1 + field] = base = items[:, field][np.minimum(bounds[:-1], len(items) - 1)]
            items[:, field] -= np.repeat(base, counts)
        own[:, 0] = self._menus.add_each(items, bounds * items.shape[1])
        first, last = self._slots, self._slots + len(codes)
        self._own = grown(self._own, 3 * last, 3 * first)
        self._own[3 * first : 3 * last] = own.ravel()
        self._slot[codes], self._slots = np.arange(first, last), last

    def _items(self, block: Block, action: np.ndarray, later: int) -> Indices:
        """The fields of each pair that counts."""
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
        move_row = self._moves.add(np.broadcast_to(moves, (*moves.shape[:2], width)), wanted)
        chance_row = self._chances.add(chances, wanted)
        # Neighbours mostly agree, and only the first of a run is looked up.
        begins = np.flatnonzero(np.diff(move_row, prepend=-1) | np.diff(chance_row, prepend=-1))
        both = np.column_stack([move_row[begins], chance_row[begins], np.full(len(begins), later)])
        row = self._rows.add_each(both, 3 * np.arange(len(both) + 1))
        for name in block.rewards:
            if name not in self.paid:
                within_limit("objectives", len(self.paid) + 1)
                self._menus.widen(_PAID + len(self.paid), 1)
                self.paid[name] = RowTable(np.float64)
                self.paid[name].add(np.zeros((1, 1, 1)), np.ones((1, 1), np.bool_))
        items = np.ones((len(action), _PAID + len(self.paid)), np.int32)
        items[:, _ROW], items[:, _SHIFT] = np.repeat(row, np.diff(begins, append=len(action))), shift
        items[:, _ACTION], items[:, _CHANCES] = action, chance_row
        for field, (name, table) in enumerate(self.paid.items(), _PAID):
            if name in block.rewards:
                items[:, field] = table.add(block.rewards[name], wanted)
        return items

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

    def found(self) -> tuple[Indices, Indices, Outcomes]:
        """The codes of the reachable states in order, the actions of their pairs, and the outcomes."""
        if not self.paid:
            raise InputError("Every start is a terminal state, so there is nothing to decide.")
        for table in (self._menus, self._rows, self._moves, self._chances, *self.paid.values()):
            table.close()
        codes, width = np.flatnonzero(self._seen).astype(np.int32), _PAID + len(self.paid)
        menu, base_row, base_shift = self._own[: 3 * self._slots].reshape(-1, 3)[self._slot[codes]].T
        # Only the menus of reachable states are kept.
        lengths, used = (
            np.diff(self._menus.first) // width,
            np.bincount(menu, minlength=self._menus.count) > 0,
        )
        kept, items = np.repeat(used, lengths), self._menus.entries.reshape(-1, width).T
        first_pair, first_item = offsets(lengths[menu]), offsets(lengths * used)[menu]
        menus = Menus(first_pair, first_item, base_row, base_shift, items[_ROW][kept], items[_SHIFT][kept])
        chances, *paid = (
            Column(table, row[kept].astype(np.min_scalar_type(table.count)))
            for table, row in zip((self._chances, *self.paid.values()), items[_CHANCES:], strict=True)
        )
        moves = Column(self._moves, np.pad(self._rows.entries[::3], (1, 0)))
        number = np.zeros(len(self._slot), np.int32)
        number[codes] = np.arange(len(codes))
        stages = offsets(np.bincount(codes // self.size)) if self.dynamics.timed else None
        outcomes = Outcomes(number, menus, moves, chances, tuple(paid), stages)
        return codes, menus.by_pair(items[_ACTION][kept]), outcomes


@kernel
def _spread(
    tried: Indices,
    queue: Indices,
    seen: Mask,
    slot: Indices,
    own: Indices,
    first_field: np.ndarray,
    fields: Indices,
    width: int,
    rows: Indices,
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
        menu, base_row, base_shift = own[3 * slot[code]], own[3 * slot[code] + 1], own[3 * slot[code] + 2]
        begin, end = first_field[menu], first_field[menu + 1]
        if begin == end:
            return tried, 0, code, -1
        for item in range(begin, end, width):
            both, moved = base_row + fields[item + _ROW], base_shift + fields[item + _SHIFT]
            if moved < 0:
                return tried, 0, code, (item - begin) // width
            row = rows[3 * both - 3] if both else 0
            for entry in range(at(first_move[row]), at(first_move[row + 1])):
                if moves[entry] >= 0:
                    reached = moves[entry] + moved
                    if not seen[at(reached)]:
                        seen[at(reached)], queue[tail] = True, reached
                        tail += 1
                elif moves[entry] == OUTSIDE:
                    return tried, 0, code, (item - begin) // width
    waiting, count = np.empty(tail - len(tried), np.int32), 0
    for position in range(len(tried), tail):
        waiting[count] = queue[position]
        count += slot[queue[position]] == 0
    return waiting[:count], tail - len(tried), -1, -1
