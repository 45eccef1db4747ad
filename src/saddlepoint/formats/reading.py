"""Reads a model or a game from whichever file or frame a user has."""

import os
from collections.abc import Sized
from typing import Any

from saddlepoint.formats.opening import TABLE_SUFFIXES, existing_file
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.problems.mdp import MDP

_LANGUAGES = {".jani": "jani"} | dict.fromkeys((".prism", ".nm", ".pm"), "prism")
_NO_MODEL = (
    "(It was read as the payoffs of a matrix game, because it lacks a model's columns: "
    "state, action, next_state, probability.)"
)


def read(
    source: Any,
    *,
    discount: float | None = None,
    start: Any = None,
    terminal: Any = (),
    horizon: int | None = None,
    average: bool = False,
    final_rewards: Any = None,
    duration: str | None = None,
    flow: Any = None,
    prior: float | None = None,
    first_player: bool = False,
) -> Any:
    """An `MDP`, `MarkovGame` or `MatrixGame` from a table, a Polars or pandas frame, or .drn, .umb or .nfg.

    A table is a model if it has the columns `state, action, next_state, probability`, a Markov game if
    `action_1, action_2` stand for `action`, and otherwise the payoffs of a matrix game. No file holds a
    discount or a horizon. `start` overrides the file's own, `terminal` adds to the file's own, and
    `final_rewards` replaces the file's own for the objectives that it names. `duration` names the
    objective that is each step's length. A column `rate` in place of `probability` makes time continuous,
    and then `flow(state, action)` may give rewards per unit of time.

    Columns `low, high` or `count` in place of `probability`, or a column `scenario`, make it uncertain.
    `prior` (0.5) is added to each count. With `first_player`, a game's rewards are that player's objectives.
    """
    options = {
        "discount": discount,
        "start": start,
        "terminal": terminal,
        "horizon": horizon,
        "average": average,
        "final_rewards": final_rewards,
    }
    options |= {name: given for name, given in (("duration", duration), ("flow", flow)) if given is not None}
    own = ({} if prior is None else {"prior": prior}) | ({"first_player": True} if first_player else {})
    path = existing_file(source) if isinstance(source, str | os.PathLike) else None
    if path is None or (suffix := path.suffix.lower()) in TABLE_SUFFIXES:
        return _read_table(source, options | own)
    for name in own:
        raise InputError(f"{name} is for a table, and {path} is none. Leave it out.")
    if path.name.lower().endswith((".drn", ".drn.gz")):
        from saddlepoint.formats.exchange.drn import read_drn

        return _clocked(read_drn(path, **options))
    if suffix == ".umb":
        from saddlepoint.formats.exchange.umb import read_umb

        return _clocked(read_umb(path, **options))
    if suffix == ".nfg":
        from saddlepoint.formats.nfg import read_nfg

        return _played_once(read_nfg(path), str(path), options)
    if suffix in _LANGUAGES:
        raise InputError(
            f"{path} is a program that a model checker must build first. Export it to UMB, and read that: "
            f"storm --{_LANGUAGES[suffix]} {path.name} --buildfull --buildchoicelab --exportbuild model.umb"
        )
    raise InputError(
        f"Cannot read {path}: the name must end in .csv, .tsv, .xlsx, .parquet, .drn, .drn.gz, .umb or .nfg."
        + (" To open a saved result, use load." if suffix == ".json" else "")
    )


def _clocked(problem: Any) -> Any:
    return problem.with_clock() if isinstance(problem, MDP) else problem


def _read_table(source: Any, options: dict[str, Any]) -> Any:
    from saddlepoint.formats.tables.model_columns import CRAAM, HEADERS, is_end_flag
    from saddlepoint.formats.tables.model_tables import read_model_table
    from saddlepoint.formats.tables.reading import open_table
    from saddlepoint.formats.tables.state_columns import twin_columns

    table = open_table(source, (*HEADERS, *CRAAM.values()))
    has_states = any(map(table.find, ("state", "next_state", "probability", CRAAM["state"])))
    has_states = has_states or bool(twin_columns(table) and any(map(table.find, ("action", "action_1"))))
    has_ends = table.find("terminated") or (has_states and any(map(is_end_flag, table.columns)))
    if table.find("probability") is None and (table.find("episode") or has_ends):
        raise InputError(
            f'{table.name} has no column "probability", and looks like a log of episodes. '
            "Read a log with read_log, or run: saddlepoint learn. To count it, add --prior to solve."
        )
    if has_states and table.find("unit"):
        from saddlepoint.formats.tables.fleet_tables import read_fleet_table

        return read_fleet_table(table.in_memory(), **options)
    if has_states:
        return _clocked(read_model_table(table.in_memory(), **options))
    from saddlepoint.formats.tables.payoff_tables import read_payoff_table

    try:
        game = read_payoff_table(source)
    except InputError as error:
        raise InputError(f"{error} {_NO_MODEL}") from None
    return _played_once(game, table.name, options, f" {_NO_MODEL}")


def _played_once(game: MatrixGame, name: str, options: dict[str, Any], remark: str = "") -> MatrixGame:
    for option, value in options.items():
        if value is not None and value is not False and not (isinstance(value, Sized) and not len(value)):
            raise InputError(
                f"{name} is a matrix game, for equilibrium. It is played once, so leave out {option}.{remark}"
            )
    return game
