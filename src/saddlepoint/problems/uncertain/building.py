"""Checks bounds, counts and scenarios, and builds sets of models from them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen, offsets, owners, sums_by
from saddlepoint.problems.errors import InputError, number_between, quoted
from saddlepoint.problems.input.labelled import aligned_arrays
from saddlepoint.problems.input.layouts import dense_floats, dense_rows, outcome_rows
from saddlepoint.problems.input.rows import SUM_TOLERANCE, UncheckedPairs
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import CountModel, IntervalModel, ScenarioModel

# Rows with arrays by outcome, and the numbers of states and actions where those are known.
Given = tuple[UncheckedPairs, list[Floats], tuple[int | None, int | None]]
Faults = list[tuple[Mask, Callable[[int], str]]]  # the rows that have each, and its words for one of them


def dense(arrays: dict[str, Any], rewards: Any, options: dict[str, Any], everywhere: bool = False) -> Given:
    """The outcomes where any of `arrays` (S, A, S) is not 0."""
    layout, available = options.pop("layout", "SAS"), options.pop("available", None)
    arrays, rewards, available = aligned_arrays([arrays, rewards, available], layout, options)
    given = [dense_floats(array, name) for name, array in arrays.items()]
    shape = given[0].shape
    for name, array in zip(arrays, given, strict=True):
        if array.ndim != 3 or array.shape != shape or shape[layout == "ASS"] != shape[2] or not array.size:
            raise InputError(
                f"{name} has shape {array.shape}, but {' and '.join(arrays)} must have one shape "
                f"({', '.join(layout)})."
            )
    listed = np.any([array != 0 for array in given], axis=0) | everywhere
    listed[..., 0] |= ~listed.any(axis=2)  # So that an empty row can be named.
    rows, n_states, n_actions = dense_rows(listed.astype(float), rewards, layout, available)
    row = owners(rows.first_outcome)
    where = (rows.state[row], rows.action[row])[:: 1 if layout == "SAS" else -1]
    return rows, [array[(*where, rows.successor)] for array in given], (n_states, n_actions)


def listed(states: Any, actions: Any, successors: Any, arrays: list[Any], rewards: Any, place: Any) -> Given:
    """From an entry for each outcome, as in `MDP.from_outcomes`."""
    each = [outcome_rows(states, actions, successors, array, rewards, place) for array in arrays]
    return each[0], [rows.probability for rows in each], (None, None)


def intervals(given: Given, options: dict[str, Any]) -> IntervalModel:
    rows, (low, high), _ = given
    row = owners(rows.first_outcome)
    with np.errstate(all="ignore"):
        least, most = sums_by(row, low), sums_by(row, high)
        sound = (low >= 0) & (low <= high + 1e-12) & (high <= 1 + SUM_TOLERANCE)

        def disorder(at: int) -> str:
            bad = np.flatnonzero(~sound & (row == at))[0]
            return f"include {low[bad]:g} to {high[bad]:g}. They must be from 0 to 1, with low at most high."

        faults: Faults = [
            (sums_by(row, ~sound) > 0, disorder),
            (
                least > 1 + SUM_TOLERANCE,
                lambda at: f"admit no distribution: the lows sum to {least[at]:.9g}.",
            ),
            (most < 1 - SUM_TOLERANCE, lambda at: f"admit no distribution: the highs sum to {most[at]:.9g}."),
        ]
        # Where either end sums to 1, it is the only distribution.
        only = np.where((least >= 1)[row], low / least[row], high / most[row])
        pinned = ((least >= 1) | (most <= 1))[row]
        lows, highs = np.where(pinned, only, low), np.where(pinned, only, np.maximum(low, high))
        centre = np.where(pinned, only, low + ((1 - least) / (most - least))[row] * (highs - low))
    model, kept = _nominal(given, centre, "bounds", faults, options)
    return IntervalModel(model, frozen(lows[kept]), frozen(highs[kept]))


def counted(given: Given, prior: Any, options: dict[str, Any]) -> CountModel:
    """A second array, if there is one, marks the possible outcomes."""
    rows, (counts, *marks), _ = given
    prior, row = number_between(prior, "prior", 0, 1e15), owners(rows.first_outcome)
    possible = marks[0] != 0 if marks else np.ones(len(row), np.bool_)
    with np.errstate(all="ignore"):
        shape = counts + prior * possible
        totals = sums_by(row, shape)
        faults: Faults = [
            (
                sums_by(row, ~((counts >= 0) & np.isfinite(counts))) > 0,
                lambda at: f"include {np.min(counts[row == at]):g}. They must be finite, and not negative.",
            ),
            (
                sums_by(row, (counts > 0) & ~possible) > 0,
                lambda _: "include an outcome that was seen, but is not marked in `possible`.",
            ),
            (
                totals == 0,
                lambda _: (
                    "are all 0, and there is no prior on any outcome. Give a prior above 0 and the possible "
                    "outcomes, or withhold the action."
                ),
            ),
        ]
        mean = shape / totals[row]
    model, kept = _nominal(given, mean, "counts", faults, options)
    return CountModel(model, frozen(counts[kept]), prior)


def from_counts(counts: Any, rewards: Any, prior: Any, possible: Any, options: dict[str, Any]) -> CountModel:
    if hasattr(counts, "posterior"):
        if rewards is not None:
            raise InputError("A log brings its own rewards: leave out `rewards`.")
        return counts.posterior(prior, possible, options)
    if rewards is None:
        raise InputError("from_counts needs rewards beside an array of counts. For a table, use read.")
    arrays = {"counts": counts} | ({} if possible is None else {"possible": possible})
    return counted(dense(arrays, rewards, options, everywhere=possible is None), prior, options)


def _nominal(given: Given, centre: Floats, what: str, faults: Faults, options: Any) -> tuple[MDP, np.ndarray]:
    """The model with these probabilities, and the given outcome behind each of its own."""
    rows, _, sizes = given
    row = owners(rows.first_outcome)
    # Only the model knows which states are terminal, and their rows may hold anything.
    faulty = np.any([marked for marked, _ in faults], axis=0)
    centre = np.where(faulty[row], 1 / np.diff(rows.first_outcome)[row], centre)
    model = object.__new__(MDP)._build(replace(rows, probability=centre), *sizes, options)
    live = ~model.terminal[rows.state]
    for marked, cause in faults:
        for at in np.flatnonzero(marked & live)[:1].tolist():
            state, action = quoted(model.states[rows.state[at]]), quoted(model.actions[rows.action[at]])
            opening = f"{rows.place(at, None)}: the" if rows.place else "The"
            raise InputError(f"{opening} {what} of state {state}, action {action} {cause(at)}")
    kept = np.flatnonzero(live[row] & (centre > 0))
    pair = model.pairs.find(rows.state, rows.action)[row[kept]]
    assert np.array_equal(
        offsets(np.bincount(pair, minlength=len(model.pairs.action))), model.pairs.first_outcome
    )
    return model, kept[np.argsort(pair, kind="stable")]


def scenarios(models: Any) -> ScenarioModel:
    """From a list of models, or a dict of them by name."""
    if not isinstance(models, Mapping):
        models = dict(enumerate(models)) if isinstance(models, list | tuple) else {}
    if not models or not all(isinstance(each, MDP) for each in models.values()):
        raise InputError("from_scenarios needs a list of MDPs, or a dict of them by name.")
    (leading, first), *others = models.items()
    for name, model in others:
        if difference := _difference(first, model):
            raise InputError(
                f"Scenarios {quoted(leading)} and {quoted(name)} differ in {difference}. Only probabilities, "
                "rewards and the start may differ."
            )
    return ScenarioModel(first, tuple(models.values()), tuple(map(str, models)))


def _difference(first: MDP, other: MDP) -> str | None:
    for what in ("states", "actions", "objectives"):
        mine, theirs = getattr(first, what), getattr(other, what)
        if mine != theirs and list(mine) != list(theirs):
            stray = [name for one, two in ((mine, theirs), (theirs, mine)) for name in one if name not in two]
            return f"their {what}: only one has {quoted(stray[0])}" if stray else f"the order of their {what}"
    if first.criterion != other.criterion:
        return "their discount or horizon"
    for state in np.flatnonzero(first.terminal != other.terminal)[:1]:
        return f"whether state {quoted(first.states[state])} is terminal"
    for one, two in ((first.pairs, other.pairs), (other.pairs, first.pairs)):
        for pair in np.flatnonzero((two.find(one.state, one.action) < 0) & ~one.terminal[one.state])[:1]:
            state, action = quoted(first.states[one.state[pair]]), quoted(first.actions[one.action[pair]])
            return f"whether state {state} offers action {action}"
    return None
