"""Reads a model or a game from whichever file or frame a user has."""

from typing import Any

from saddlepoint.formats.model_tables import HEADERS, read_model_table
from saddlepoint.formats.opening import TABLE_SUFFIXES, existing_file
from saddlepoint.formats.tables import Table, is_frame, open_table
from saddlepoint.models.errors import InputError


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
    if not is_frame(source):
        path = existing_file(source)
        suffix = path.suffix.lower()
        if suffix == ".drn":
            from saddlepoint.formats.drn import read_drn

            return read_drn(path, **options)
        if suffix == ".umb":
            from saddlepoint.formats.umb import read_umb

            return read_umb(path, **options)
        if suffix == ".nfg":
            from saddlepoint.formats.nfg import read_nfg

            return read_nfg(path)
        if suffix not in TABLE_SUFFIXES:
            way_out = " To open a saved result, use load." if suffix == ".json" else ""
            raise InputError(
                f"Cannot read {path}: the name must end in .csv, .tsv, .xlsx, .parquet, .drn, .umb or .nfg."
                + way_out
            )
    table = open_table(source, HEADERS)
    if is_log(table):
        raise InputError(
            f'{table.name} has no column "probability", and looks like a log of episodes. '
            "Read a log with read_log, or run: saddlepoint learn"
        )
    if any(map(table.find, ("state", "next_state", "probability"))):
        return read_model_table(table, **options)
    from saddlepoint.formats.payoff_tables import read_payoff_table

    try:
        return read_payoff_table(source)
    except InputError as error:
        raise InputError(
            f"{error} (It was read as the payoffs of a matrix game, because it lacks a model's columns: "
            "state, action, next_state, probability.)"
        ) from None


def is_log(table: Table) -> bool:
    return table.find("probability") is None and any(map(table.find, ("episode", "terminated")))
