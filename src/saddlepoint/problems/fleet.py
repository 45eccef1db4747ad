"""Independent units, of whose sums a goal speaks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen, offsets
from saddlepoint.problems.combinations import mentioned, rows_of
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, quoted, whole_number
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels, matching
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.step_amounts import at_the_horizon, with_step_amounts
from saddlepoint.problems.step_targets import IN_STEPS, StepColumns, at_step
from saddlepoint.problems.units import Layout, Units


class Fleet(UnderCriterion):
    """Units that move independently, each from its own start.

    `units` is a list of models or of `(model, count)`, or a dict of those by name. All must have the same
    objectives, and the same discount, horizon or average. States and actions may differ.
    """

    _plain: "Fleet | None" = None  # the user's own, if a goal has added objectives to it

    def __init__(self, units: Iterable[Any] | Mapping[Any, Any]) -> None:
        if not isinstance(units, Iterable) or isinstance(units, str) or not (given := list(units)):
            raise InputError("A fleet needs a list of units: Fleet([model, (model, count), ...]).")
        names = Labels.checked(given if isinstance(units, Mapping) else None, len(given), "unit")
        entries = units.values() if isinstance(units, Mapping) else given
        models, counts = zip(*map(_entry, names, entries), strict=True)
        within_limit("units in a fleet", sum(counts))
        for name, model in zip(names, models, strict=True):
            _check_alike(name, model, names[0], models[0])
        if models[0].horizon is None:
            _check_ends(names, np.array([model.endless for model in models]))
        self.models: Sequence[MDP] = models
        self.units = Units(names, np.array(counts, np.int32), *_layouts(models))
        self.objectives, self.criterion = models[0].objectives, replace(models[0].criterion, clocked=False)

    @classmethod
    def of_joined(cls, units: Units, joined: MDP, start: Floats) -> "Fleet":
        """From one checked model that holds the kinds side by side, and each kind's start."""
        fleet, first = object.__new__(cls), units.first_state
        if joined.criterion.kind == "total":
            _check_ends(units.names, ~np.logical_or.reduceat(joined.terminal, first[:-1]))
        fleet.models, fleet.units = _Parts(units, joined, frozen(start)), units
        fleet.objectives, fleet.criterion = joined.objectives, joined.criterion
        fleet.mass = frozen(start * np.repeat(units.counts, np.diff(first)))
        groups: dict[str, list[int]] = {}
        for state in np.flatnonzero(joined.terminal).tolist():
            groups.setdefault(str(joined.states[state]), []).append(state)
        fleet.stacked = fleet._as_one(joined.pairs, joined.final, groups)
        return fleet

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return (
            f"Fleet({len(self):,} units of {len(self.models):,} kinds, objectives "
            f"{', '.join(self.objectives)}; {self.criterion.describe()})"
        )

    @cached_property
    def mass(self) -> Floats:
        """(S,) how many units are expected to start in each state."""
        starts = np.concatenate([model.needed_start for model in self.models])
        return frozen(starts * np.repeat(self.units.counts, np.diff(self.units.first_state)))

    @cached_property
    def stacked(self) -> MDP:
        """The kinds side by side, as one unit that is drawn at random. Actions keep their numbers."""
        models, first_state = self.models, self.units.first_state
        orders = [
            slice(None)
            if each.objectives == self.objectives
            else list(map(each.objectives.index, self.objectives))
            for each in models
        ]
        final = None
        if any(model.final is not None for model in models):
            final = np.zeros((len(self.objectives), first_state[-1]))
            for model, order, first in zip(models, orders, first_state, strict=False):
                if model.final is not None:
                    final[:, first : first + len(model.states)] = model.final[order]
        pairs = _side_by_side([model.pairs for model in models], orders, first_state)
        return self._as_one(pairs, final, _groups(models, first_state))

    def _as_one(self, pairs: Pairs, final: Floats | None, groups: dict[str, list[int]]) -> MDP:
        return object.__new__(MDP).changed(
            objectives=self.objectives,
            states=Labels(range(pairs.n_states), "state"),
            actions=Labels(range(max(len(each.actions) for each in self.units.layouts)), "action"),
            pairs=pairs,
            criterion=self.criterion,
            start=frozen(self.mass / len(self)),
            groups={name: frozen(np.array(members, int)) for name, members in groups.items()},
            final=final,
        )

    def under(self, criterion: Criterion) -> "Fleet":
        """The same units, which the caller vouches do not depend on the criterion."""
        kinds = zip(self.units.names, self.models, self.units.counts.tolist(), strict=True)
        return Fleet({name: (model.changed(criterion=criterion), count) for name, model, count in kinds})

    def summed(self) -> MDP:
        """A single model whose expected totals are the fleet's sums."""
        model, count = self.stacked, len(self)
        pairs = replace(model.pairs, rewards=count * model.pairs.rewards, outcome_rewards=None)
        return model.changed(pairs=pairs, final=None if model.final is None else count * model.final)

    def for_goal(self, goal: Goal, limited: Iterable[str] = ()) -> "Fleet":
        """With an objective for each sum, terminal state or group that the goal or a capacity names."""
        plain, limited = self._plain or self, list(limited)
        texts = [_whole(text, plain.objectives) for text in goal.quantities]
        limited += [text for text, name in zip(texts, goal.quantities, strict=True) if text != name]
        limited = list(dict.fromkeys(limited))
        texts = list(dict.fromkeys([*texts, *limited]))
        names = dict.fromkeys(name for text in texts for name in mentioned(text))
        # The stacked states' numbers mean nothing to a user.
        wanted = [name for name in names if name in plain.stacked.groups or not name.isdigit()]
        terms = plain.stacked.including(wanted, with_sums=False)
        stacked, final = terms.including(wanted), plain.stacked.final
        StepColumns.of(goal.quantities, stacked.objectives, self.criterion, 1.0)
        for text in texts:
            rows_of(text, stacked.objectives)
        late = at_the_horizon(self.units, terms.terminal) if limited and terms.final is not None else None
        for text in limited if late is not None else ():
            assert late is not None
            row = rows_of(text, terms.objectives)[0]
            folded = np.zeros(len(late)) if final is None else row[: len(final)] @ final
            row = np.pad(row, (0, len(stacked.objectives) - len(row)))
            stacked = with_step_amounts(stacked, text, row, folded, late)
        return self._with(stacked, plain)

    def paying(
        self, objectives: tuple[str, ...], rewards: Floats, final: Floats | None, criterion: Criterion
    ) -> "Fleet":
        """The same units and moves, for other `rewards` (J, L) of `stacked`. Its `models` are not changed."""
        pairs = replace(self.stacked.pairs, rewards=frozen(rewards), outcome_rewards=None)
        return self._with(
            self.stacked.changed(objectives=objectives, pairs=pairs, final=final, criterion=criterion)
        )

    def _with(self, stacked: MDP, plain: "Fleet | None" = None) -> "Fleet":
        other = object.__new__(Fleet)
        vars(other).update(
            vars(self),
            stacked=stacked,
            objectives=stacked.objectives,
            criterion=stacked.criterion,
            _plain=plain,
        )
        return other

    def optimises_ratio(self, goal: Goal) -> bool:
        return (
            goal.objective is not None
            and rows_of(_whole(goal.objective, self.objectives), self.objectives)[1] is not None
        )


class _Parts(Sequence[MDP]):
    """The kinds of a joined model, each cut out of it when it is asked for."""

    def __init__(self, units: Units, joined: MDP, start: Floats) -> None:
        self._units, self._joined, self._start = units, joined, start

    def __len__(self) -> int:
        return len(self._units.counts)

    def __getitem__(self, kind: Any) -> Any:
        if isinstance(kind := range(len(self))[kind], range):
            return tuple(map(self.__getitem__, kind))
        units, joined = self._units, self._joined
        layout, (begin, end) = units.layouts[units.layout[kind]], units.first_state[kind : kind + 2].tolist()
        return joined.changed(
            states=layout.states,
            actions=layout.actions,
            pairs=joined.pairs.between(begin, end),
            start=self._start[begin:end],
            final=None if joined.final is None else joined.final[:, begin:end],
        )


def no_start(unit: Any) -> InputError:
    return InputError(f"Unit {quoted(unit)} has no start. Give each unit's model a `start`.")


def _check_ends(names: Labels, endless: np.ndarray) -> None:
    if endless.any() and not endless.all():
        raise InputError(
            f"Unit {quoted(names[endless.argmax()])} has no terminal state, though others have. At discount "
            "1, give every unit one, or none."
        )


def _whole(text: str, objectives: Sequence[str]) -> str:
    """The "spend" of "spend at step 3" or "spend in steps"."""
    if text.endswith(IN_STEPS) and matching(text, objectives) is None:
        return text.removesuffix(IN_STEPS)
    return (at_step(text, objectives) or (text,))[0]


def _entry(name: Any, given: Any) -> tuple[MDP, int]:
    model, count = given if isinstance(given, tuple | list) and len(given) == 2 else (given, 1)
    if not isinstance(model, MDP):
        raise InputError(f"Unit {quoted(name)} must be an MDP or (MDP, count), not {type(model).__name__}.")
    if model.start is None:
        raise no_start(name)
    model.require_steps("A fleet")
    return model, count if type(count) is int and count > 0 else whole_number(
        count, f"The count of unit {quoted(name)}"
    )


def _check_alike(name: Any, model: MDP, first_name: Any, first: MDP) -> None:
    if model.criterion != first.criterion:
        own, other = model.criterion.describe(), first.criterion.describe()
    elif set(model.objectives) != set(first.objectives):
        own, other = (f"the objectives {', '.join(each.objectives)}" for each in (model, first))
    else:
        return
    raise InputError(
        f"Unit {quoted(name)} has {own}, but unit {quoted(first_name)} has {other}. "
        "Give all units the same criterion and objectives."
    )


def _layouts(models: Sequence[MDP]) -> tuple[tuple[Layout, ...], np.ndarray]:
    found: dict[Any, tuple[int, Layout]] = {}
    layout = np.empty(len(models), np.int32)
    for kind, model in enumerate(models):
        key = tuple(model.states.items), tuple(model.actions.items), model.criterion.clocked
        if key not in found:
            found[key] = len(found), Layout(model.states, model.actions, model.criterion.clocked)
        layout[kind] = found[key][0]
    return tuple(each for _, each in found.values()), layout


def _side_by_side(parts: Sequence[Pairs], orders: Sequence[Any], first_state: np.ndarray) -> Pairs:
    within_limit("transitions", sum(len(each.successor) for each in parts))
    within_limit("states", sum(each.n_states for each in parts))

    def joined(edges: list[np.ndarray]) -> np.ndarray:
        shifts = offsets([each[-1] for each in edges])
        ends = np.concatenate([edges[0][:1], *(each[1:] for each in edges)])
        ends[1:] += np.repeat(shifts[:-1], [len(each) - 1 for each in edges])
        return ends

    successor, lengths = (
        np.concatenate([each.successor for each in parts]),
        [len(each.successor) for each in parts],
    )
    successor += np.repeat(first_state[:-1], lengths)
    by_outcome = None
    if any(each.outcome_rewards is not None for each in parts):
        by_outcome = np.hstack([each.outcome_pay(order) for each, order in zip(parts, orders, strict=True)])
    return Pairs(
        joined([each.first_pair for each in parts]),
        np.concatenate([each.action for each in parts]),
        joined([each.first_outcome for each in parts]),
        successor,
        np.concatenate([each.probability for each in parts]),
        np.ascontiguousarray(
            np.hstack([each.rewards[order] for each, order in zip(parts, orders, strict=True)])
        ),
        by_outcome,
    )


def _groups(models: Sequence[MDP], first_state: np.ndarray) -> dict[str, list[int]]:
    """Every unit's groups, and its terminal states by their names."""
    groups: dict[str, list[int]] = {}
    for model, first in zip(models, first_state.tolist(), strict=False):
        ends = {str(model.states[state]): [state] for state in np.flatnonzero(model.terminal).tolist()}
        for name, members in (ends | dict(model.groups)).items():
            groups.setdefault(name, []).extend(first + int(each) for each in members)
    return groups
