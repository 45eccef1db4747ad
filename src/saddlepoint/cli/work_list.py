"""The `work-list` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from saddlepoint.cli.options import Seed, option
from saddlepoint.cli.output import show, table_file
from saddlepoint.problems.errors import InputError


def run_work_list(
    saved: Annotated[Path, Argument(metavar="RESULT", help="A fleet's result that solve --out saved.")],
    source: Annotated[
        str, Argument(metavar="STATES", is_eager=True, help="A table with columns unit and state.")
    ],
    step: Annotated[
        int | None, option("NUMBER", "Which step this is, from 0, if the policy depends on it.")
    ] = None,
    out: Annotated[
        Path | None, option("FILE", "Write it: .csv, .xlsx, .parquet.", callback=table_file)
    ] = None,
    seed: Seed = None,
) -> None:
    """Say what each unit of a fleet does now, given their states."""
    import polars as pl

    import saddlepoint as sd
    from saddlepoint.formats.tables.fleet_tables import read_states
    from saddlepoint.formats.tables.writing import write_table
    from saddlepoint.policies.fleet import FleetPolicy
    from saddlepoint.policies.work_list import WorkListPolicy
    from saddlepoint.problems.seeds import seeded
    from saddlepoint.report.text.markup import text_table

    found = sd.load(saved)
    policy = found.policy if isinstance(found, sd.Result) else found
    if not isinstance(policy, FleetPolicy | WorkListPolicy):
        raise InputError(
            f"{saved} holds no fleet's policy. Save one with: saddlepoint solve FLEET --out FILE"
        )
    if isinstance(policy, WorkListPolicy) and policy.open_ended:
        if step is None:
            raise InputError("Give --step, counted from 0.")
    elif step not in (range(policy.horizon) if policy.horizon else [None]):
        raise InputError(
            f"Give --step, from 0 to {policy.horizon - 1}." if policy.horizon else "--step needs a horizon."
        )
    states, rows = read_states(source, policy.units)
    rng = seeded(seed)
    frame = policy.work_list(states, rng, step=step)
    frame = frame.with_columns(position=pl.Series(rows).gather(frame["position"])).rename({"position": "row"})
    if out is not None:
        write_table(frame, out)
        show(f"Wrote {out}.")
    else:
        cells = [["" if cell is None else str(cell) for cell in row] for row in frame.iter_rows()]
        show("\n".join(text_table([frame.columns, *cells])))
