"""Writes a model or a game in the format that the file's name asks for."""

import os
from pathlib import Path

from saddlepoint.formats.tables.model_frames import model_frame
from saddlepoint.formats.tables.writing import WRITTEN_TABLES, write_table
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import ModelSet


def write(problem: MDP | Fleet | MarkovGame | MatrixGame, path: str | os.PathLike[str]) -> None:
    """Write a problem so that `read`, given its discount, horizon or duration, returns the same.

    Any problem can be a table (.csv, .tsv, .xlsx, .parquet), an `MDP` also .drn or .umb, and a
    `MatrixGame` also .nfg. The file is written whole or not at all.
    """
    if isinstance(problem, ModelSet):
        raise InputError(
            "An uncertain model cannot be written. Keep its table, or write its `nominal` model."
        )
    if not isinstance(problem, MDP | Fleet | MarkovGame | MatrixGame):
        raise InputError(
            f"write takes a model or a game, not {type(problem).__name__}. For a result, use save."
        )
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"write takes a problem and then a path, not {type(path).__name__}.")
    if isinstance(problem, MarkovGame):
        problem.require_payoffs("write")
    if isinstance(problem, MDP) and problem.events is not None:
        raise InputError(
            "A model with rates cannot be written. Keep the function or table that it came from. "
            "Its results and policies can be saved."
        )
    if isinstance(problem, MDP) and problem.duration and problem.discounts_final and problem.discount < 1:
        raise InputError(
            "A discounted model with durations cannot be written with its final_rewards. Pass them to read."
        )
    suffix = Path(path).suffix.lower()
    match problem:
        case MDP() if suffix == ".drn":
            from saddlepoint.formats.exchange.drn import write_drn

            write_drn(problem, path)
        case MDP() if suffix == ".umb":
            from saddlepoint.formats.exchange.umb import write_umb

            write_umb(problem, path)
        case MatrixGame() if suffix == ".nfg":
            from saddlepoint.formats.nfg import write_nfg

            write_nfg(problem, path)
        case _ if suffix not in WRITTEN_TABLES:
            own = {MDP: (".drn", ".umb"), MatrixGame: (".nfg",)}.get(type(problem), ())
            raise InputError(f"Cannot write {path}: the name must end in {', '.join(WRITTEN_TABLES + own)}.")
        case Fleet():
            from saddlepoint.formats.tables.fleet_tables import fleet_frame

            write_table(fleet_frame(problem), path)
        case MatrixGame():
            from saddlepoint.formats.tables.payoff_tables import payoff_frame

            write_table(payoff_frame(problem), path)
        case _:
            write_table(model_frame(problem), path)
