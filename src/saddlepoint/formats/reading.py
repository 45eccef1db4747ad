"""Reads a model or a game from whichever file or frame a user has."""

import os
from typing import Any

from saddlepoint.formats.opening import TABLE_SUFFIXES, existing_file
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP


def read(
    source: Any,
    *,
    discount: float | None = None,
    start: Any = None,
    terminal: Any = (),
    horizon: int | None = None,
    average: bool = False,
) -> Any:
    """An `MDP`, `MarkovGame` or `MatrixGame` from a table, a Polars or pandas frame, or .drn, .umb or .nfg.

    A table is a model if it has the columns `state, action, next_state, probability`, a Markov game if
    `action_1, action_2` stand for `action`, and otherwise the payoffs of a matrix game. No file holds a
    discount or a horizon. `start` overrides the file's own, and `terminal` adds to the file's own.
    """
    options = {
        "discount": discount,
        "start": start,
        "terminal": terminal,
        "horizon": horizon,
        "average": average,
    }
    path = existing_file(source) if isinstance(source, str | os.PathLike) else None
    if path is None or (suffix := path.suffix.lower()) in TABLE_SUFFIXES:
        return _read_table(source, options)
    if suffix == ".drn":
        from saddlepoint.formats.exchange.drn import read_drn

        return read_drn(path, **options).with_clock()
    if suffix == ".umb":
        from saddlepoint.formats.exchange.umb import read_umb

        return read_umb(path, **options).with_clock()
    if suffix == ".nfg":
        from saddlepoint.formats.nfg import read_nfg

        return read_nfg(path)
    raise InputError(
        f"Cannot read {path}: the name must end in .csv, .tsv, .xlsx, .parquet, .drn, .umb or .nfg."
        + (" To open a saved result, use load." if suffix == ".json" else "")
    )


def _read_table(source: Any, options: dict[str, Any]) -> Any:
    from saddlepoint.formats.tables.model_tables import HEADERS, read_model_table
    from saddlepoint.formats.tables.reading import open_table

    table = open_table(source, HEADERS)
    if table.find("probability") is None and any(map(table.find, ("episode", "terminated"))):
        raise InputError(
            f'{table.name} has no column "probability", and looks like a log of episodes. '
            "Read a log with read_log, or run: saddlepoint learn"
        )
    if any(map(table.find, ("state", "next_state", "probability"))):
        problem = read_model_table(table, **options)
        return problem.with_clock() if isinstance(problem, MDP) else problem
    from saddlepoint.formats.tables.payoff_tables import read_payoff_table

    try:
        return read_payoff_table(source)
    except InputError as error:
        raise InputError(
            f"{error} (It was read as the payoffs of a matrix game, because it lacks a model's columns: "
            "state, action, next_state, probability.)"
        ) from None
