"""Builds a set of models from a table's rows, once their names are numbers."""

from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.model_columns import ModelColumns
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.problems.arrays import pair_keys
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain import building
from saddlepoint.problems.uncertain.models import ModelSet


def uncertain_model(
    table: Table,
    columns: ModelColumns,
    steps: pl.DataFrame,
    numbers: tuple[np.ndarray, np.ndarray, np.ndarray],
    scenarios: list[Any],
    prior: float | None,
    options: dict[str, Any],
) -> ModelSet:
    """`numbers` are each step's state, action and next state."""

    def part(kept: Any) -> tuple[list[np.ndarray], dict[str, Any], Any]:
        rewards, rows = (
            {name: steps[name].to_numpy()[kept] for name in columns.objectives},
            steps[ROW].to_numpy()[kept],
        )
        return [each[kept] for each in numbers], rewards, lambda entries: table.place(rows[entries])

    arrays = [steps[name].to_numpy() for name in (columns.probability, columns.high) if name]
    if columns.scenario is None:
        (state, action, successor), rewards, place = part(slice(None))
        if not columns.high:
            arrays = _added_up(arrays[0], np.column_stack([*numbers, *rewards.values()]))
        given = building.listed(state, action, successor, arrays, rewards, place)
        if columns.high:
            return building.intervals(given, options)
        return building.counted(given, 0.5 if prior is None else prior, options)
    scenario, models = steps[columns.scenario].to_numpy(), {}
    pair = np.unique(pair_keys(numbers[0], numbers[1]), return_inverse=True)[1]
    for number in np.unique(scenario).tolist():
        kept, name = scenario == number, scenarios[number]
        for at in np.flatnonzero(~np.isin(pair, pair[kept]) & ~options["terminal"][numbers[0]])[:1].tolist():
            state, action = options["state_names"][numbers[0][at]], options["action_names"][numbers[1][at]]
            raise InputError(
                f"{table.place(steps[ROW][at])}: state {quoted(state)}, action {quoted(action)} is "
                "missing from "
                f"scenario {quoted(name)}. Every scenario needs the same states and actions."
            )
        (state, action, successor), rewards, place = part(kept)
        models[name] = MDP.from_outcomes(
            state, action, successor, arrays[0][kept], rewards, place=place, **options
        )
    return building.scenarios(models)


def _added_up(counts: np.ndarray, outcomes: np.ndarray) -> list[np.ndarray]:
    """Counts and marks that put an outcome in its first row alone, so that it has the prior only once."""
    first, number = np.unique(outcomes, axis=0, return_index=True, return_inverse=True)[1:]
    leading = first[number.ravel()]
    totals = np.bincount(leading, counts, len(counts))
    return [np.where(counts >= 0, totals, counts), (leading == np.arange(len(counts))).astype(float)]
