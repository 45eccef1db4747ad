"""Makes a fleet of the rows of all its units at once, so that a unit costs no more than its rows do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.final_rewards import with_given
from saddlepoint.formats.tables.key_numbers import KeyNumbers
from saddlepoint.formats.tables.model_rows import START, ModelRows
from saddlepoint.formats.tables.naming import as_array
from saddlepoint.formats.tables.reading import ROW
from saddlepoint.formats.tables.state_columns import as_named
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets, owners, pair_keys, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.fleet import Fleet, no_start
from saddlepoint.problems.input.final_rewards import final_table
from saddlepoint.problems.input.starts_and_ends import start_distribution, terminal_mask
from saddlepoint.problems.input.time_varying import from_timed_outcomes
from saddlepoint.problems.labels import Labels, as_meant, in_numeric_order, matching
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.units import Layout, Units


class _OwnNames:
    """The states or actions of each unit, in the order that its rows alone would give them."""

    def __init__(self, keys: np.ndarray, names: list[Any], n_units: int, what: str, meant: Any) -> None:
        """`keys` pair a unit with a position in `names`, in order of use."""
        self._seen = KeyNumbers()
        self._seen.number(keys, keys, np.empty(len(keys), np.int32))
        unit, name = np.divmod(self._seen.keys.view(np.int64), 1 << 32)
        order, self.first = np.argsort(unit, kind="stable"), offsets(np.bincount(unit, minlength=n_units))
        lists, listing = _distinct_runs(name[order], self.first)
        found: dict[tuple[Any, ...], int] = {}
        layouts, places = [], []
        for listed in lists:
            own, (place,) = in_numeric_order(
                [names[each] for each in listed.tolist()], [np.arange(len(listed))]
            )
            layouts.append(found.setdefault(tuple(own), len(found)))
            places.append(place)
        self.labels = [Labels(meant(list(own)), what) for own in found]
        self.layout = np.array(layouts, np.int32)[listing]  # each unit's place in `labels`
        self._numbers = np.empty(len(order), np.int32)
        self._numbers[order] = _laid_out(places, listing) + self.first[unit[order]]

    def numbers(self, unit: np.ndarray, name: pl.Series) -> Indices:
        """The place of each, where all units' names stand in one row."""
        keys, seen = pair_keys(unit, name.to_numpy()), np.empty(len(unit), np.int32)
        self._seen.number(keys, keys, seen)
        return self._numbers.take(seen)


def _distinct_runs(items: np.ndarray, first: Indices) -> tuple[list[np.ndarray], np.ndarray]:
    """The distinct runs of `items` that begin at `first`, by first use, and which of those each one is."""
    found: dict[bytes, int] = {}
    whole, edges = items.tobytes(), (first.astype(np.int64) * items.itemsize).tolist()
    which = np.array([found.setdefault(whole[begin:end], len(found)) for begin, end in pairwise(edges)])
    return [np.frombuffer(each, items.dtype) for each in found], which


def _laid_out(arrays: Sequence[np.ndarray], which: np.ndarray) -> np.ndarray:
    return np.concatenate([arrays[each] for each in which.tolist()], axis=-1)


class UnitRows:
    """The steps, starts and ends of all units, whose states are numbered in one row."""

    def __init__(self, rows: ModelRows, options: dict[str, Any], timed: bool) -> None:
        self._rows, self._options, self._timed = rows, options, timed
        self._unit, self._starter, ender = map(rows.unit_of, (rows.steps, rows.starting, rows.ending))
        for unit in np.flatnonzero(np.bincount(self._unit, minlength=len(rows.units)) == 0):
            raise InputError(f"{self._named(unit)} has no rows of actions.")
        self._drawn = np.bincount(self._starter, minlength=len(rows.units)) > 0  # it has rows for its start
        self.states = states = _OwnNames(self._used_states(), rows.states, len(rows.units), "state", as_named)
        self._state, self._successor = (
            states.numbers(self._unit, rows.steps[each]) for each in (rows.state, rows.successor)
        )
        self._started = states.numbers(self._starter, rows.starting[rows.successor])
        self._last = states.numbers(ender, rows.ending[rows.state])
        ((column, names),) = rows.actions.items()
        # In a column of one type, "(terminal)" turns numbered actions into text.
        meant = as_meant if rows.table.grid is None and len(ender) else list
        keys = pair_keys(self._unit, rows.steps[column].to_numpy())
        self.actions = _OwnNames(keys, names, len(rows.units), "action", meant)
        self._action = self.actions.numbers(self._unit, rows.steps[column]) - self.actions.first[self._unit]
        self._probability = as_array(rows.steps[rows.probability])
        self._rewards = {name: as_array(rows.steps[name]) for name in rows.objectives}
        self._terminal, self._start, self._final = self._starts_and_ends()
        rows.check_end_flags(self._terminal, self._state, self._successor)

    def fleet(self, counts: Indices) -> Fleet:
        states, actions, horizon = self.states, self.actions, self._criterion.horizon
        within_limit("states times steps in a horizon", int(np.diff(states.first).max()) * (horizon or 0))
        for unit in self._paying_in_the_end():
            self.model(unit)
        # An error must name the action, so each list of actions has numbers of its own at first.
        shift = offsets(list(map(len, actions.labels)))[actions.layout]
        listed = (states.labels[each].items for each in states.layout.tolist())
        options: Any = self._options | {"terminal": self._terminal, "final_rewards": self._final or None}
        options.update(
            state_names=Labels(chain(*listed), "state"),
            action_names=Labels(chain(*actions.labels), "action"),
            start=None,
            horizon=horizon and 1,  # The limit on states times steps is for one unit.
        )
        outcomes = self._state, self._action + shift[self._unit], self._successor, self._probability
        model = MDP.from_outcomes(*outcomes, self._rewards, place=self._place, **options)
        model.require_steps("A fleet")
        action = (model.pairs.action - shift[owners(states.first)][model.pairs.state]).clip(0)
        both, layout = _distinct_runs(
            pair_keys(states.layout, actions.layout), np.arange(len(counts) + 1, dtype=np.int32)
        )
        layouts = (Layout(states.labels[key >> 32], actions.labels[key & 0xFFFFFFFF]) for (key,) in both)
        units = Units(Labels(self._rows.units, "unit"), counts, tuple(layouts), layout.astype(np.int32))
        model = model.changed(pairs=replace(model.pairs, action=action), criterion=self._criterion)
        return Fleet.of_joined(units, model, self._start)

    def model(self, unit: int, times: np.ndarray | None = None) -> MDP:
        """One unit alone, given each step's time if the table has any."""
        order, edges = self._by_unit
        own, (begin, end) = order[edges[unit] : edges[unit + 1]], self.states.first[unit : unit + 2]
        building = MDP.from_outcomes if times is None else partial(from_timed_outcomes, MDP, times[own])
        options: Any = self._options | {
            "state_names": self.states.labels[self.states.layout[unit]],
            "action_names": self.actions.labels[self.actions.layout[unit]],
            "start": self._start[begin:end],
            "terminal": self._terminal[begin:end],
            "final_rewards": {name: paid[begin:end] for name, paid in self._final.items()} or None,
        }
        state, successor = self._state[own] - begin, self._successor[own] - begin
        outcomes = state, self._action[own], successor, self._probability[own]
        rewards = {name: paid[own] for name, paid in self._rewards.items()}
        with self._naming(unit):
            return building(*outcomes, rewards, place=lambda entries: self._place(own[entries]), **options)

    @cached_property
    def _by_unit(self) -> tuple[np.ndarray, Indices]:
        return np.argsort(self._unit, kind="stable"), offsets(np.bincount(self._unit))

    @cached_property
    def _criterion(self) -> Criterion:
        discount, horizon, average = map(self._options.get, ("discount", "horizon", "average"))
        return Criterion.checked(discount, 1 if self._timed else horizon, bool(average) and not self._timed)

    def _used_states(self) -> np.ndarray:
        rows, keys = self._rows, []
        start = rows.states.index(START) if START in rows.states else -1
        unit = rows.unit_of(rows.whole)
        for column in (rows.state, rows.successor):
            name = rows.whole[column].fill_null(-1).to_numpy()
            keys.append(pair_keys(unit, name)[(name >= 0) & ~((name == start) & self._drawn[unit])])
        return np.concatenate(keys)

    def _starts_and_ends(self) -> tuple[Mask, Floats, dict[str, Floats]]:
        """What the table and the options say, which is worked out once for units that are alike in it."""
        rows, first, size = self._rows, self.states.first, self.states.first[-1]
        acts, ends = np.zeros((2, size), np.int64)
        acts[self._state], ends[self._last[rows.ends]] = 1, 1
        owner, given = owners(first), self._options.get("start")
        drawn = self._drawn & (given is None or (isinstance(given, str) and given == START))
        marks = (self.states.layout.astype(np.int64) << 3 | drawn << 2)[owner] | ends << 1 | acts
        kinds, kind = _distinct_runs(marks, first)
        examples = np.unique(kind, return_index=True)[1].tolist()
        terminals, starts, finals = zip(*map(self._start_and_ends, examples, kinds), strict=True)
        terminal, start = _laid_out(terminals, kind), _laid_out(starts, kind)
        shares = rows.starting[rows.probability].to_numpy()
        start += (
            sums_by(self._started, shares / sums_by(self._starter, shares)[self._starter], size)
            * drawn[owner]
        )
        final = {}
        for name, paid in rows.final_rewards(range(size), self._last).items():
            final[name] = sums_by(np.array(list(paid)), np.array(list(paid.values())), size)
            if (
                self._criterion.horizon is None
                and (unpaid := ((final[name] != 0) & ~terminal)[self._last]).any()
            ):
                raise InputError(
                    f"{rows.table.place(rows.ending[ROW][int(unpaid.argmax())])}: the final reward is never "
                    "paid. Give a horizon, or name the state in `terminal`."
                )
        if (stated := self._options.get("final_rewards")) is not None:
            final = {
                name: paid for name, paid in final.items() if with_given(final, stated).get(name) is paid
            }
            final |= {name: _laid_out([each[name] for each in finals], kind) for name in finals[0]}
        return terminal, start, final

    def _start_and_ends(self, unit: int, marks: np.ndarray) -> tuple[Mask, Floats, dict[str, Floats]]:
        """Of one unit, but for the numbers in its rows."""
        states, options = self.states.labels[self.states.layout[unit]], self._options
        numbers, reached = (
            range(*self.states.first[unit : unit + 2]),
            (self._successor, self._started, self._last),
        )
        with self._naming(unit):
            terminal = terminal_mask(options.get("terminal"), states) | (marks & 2 > 0)
            terminal |= self._rows.dead_ends(states, ~terminal & (marks & 1 == 0), numbers, reached)
            start = START if options.get("start") is None and START in states.items else options.get("start")
            start = np.zeros(len(states)) if marks[0] & 4 else start_distribution(start, states)
            final = {}
            if (stated := options.get("final_rewards")) is not None:
                objectives = tuple(self._rewards)
                names, paid = final_table(stated, objectives, states, {}, terminal, self._criterion)
                named = (
                    {matching(name, objectives) or name for name in stated}
                    if isinstance(stated, Mapping)
                    else names
                )
                final = {name: each for name, each in zip(names, paid, strict=True) if name in named}
        if start is None:
            raise no_start(self._rows.units[unit])
        return terminal, start, final

    def _paying_in_the_end(self) -> Iterator[int]:
        """The units in which a terminal state's row pays unlike the unit's other rows."""
        ended = self._terminal[self._state]
        for name, paid in self._rewards.items() if ended.any() else ():
            if name not in self._final and (paying := ended & (paid != 0)).any():
                least, most = np.repeat([[np.inf], [-np.inf]], len(self._rows.units), axis=1)
                np.minimum.at(least, self._unit[~ended], paid[~ended])
                np.maximum.at(most, self._unit[~ended], paid[~ended])
                yield from np.unique(
                    self._unit[paying & ((paid < least[self._unit]) | (paid > most[self._unit]))]
                )

    def _place(self, entries: np.ndarray) -> str:
        return self._rows.table.place(self._rows.steps[ROW].to_numpy()[entries])

    def _named(self, unit: Any) -> str:
        return f"{self._rows.table.name}, unit {quoted(self._rows.units[unit])}"

    @contextmanager
    def _naming(self, unit: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            placed = str(error).startswith(self._rows.table.name)
            raise error if placed else InputError(f"{self._named(unit)}: {error}") from None
