"""The `equilibrium` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import SourceArgument, option
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.sources import SourceOptions, open_problem, refuse_options
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.results.equilibrium import Equilibrium


@flattened(without=("average", "final_reward", "policy", "report"))
def run_equilibrium(
    source: SourceArgument,
    terms: SourceOptions,
    output: OutputOptions,
    every: Annotated[
        bool, Option("--all", help="List every extreme equilibrium of a matrix game, exactly.")
    ] = False,
    leader: Annotated[int | None, option("0|1", "This player of a matrix game commits first.")] = None,
    correlated: Annotated[bool, Option("--correlated", help="A mediator draws both actions.")] = False,
    tol: Annotated[float | None, option("NUMBER", "The relative accuracy of the answer (1e-7).")] = None,
    time_limit: Annotated[float | None, option("SECONDS", "Give up the search for one then.")] = None,
) -> None:
    """Find a Nash equilibrium of a matrix game or a Markov game."""
    import saddlepoint as sd

    if every:
        refuse_options("--all, which is exact and never lists only a part", tol=tol, time_limit=time_limit)
        refuse_options("--all, which lists Nash equilibria", leader=leader, correlated=correlated)
    accuracy: dict[str, Any] = {"leader": leader, "correlated": correlated} | (
        {} if tol is None else {"tol": tol}
    )
    with sd.show_progress():
        game = open_problem(source, terms)
        if not isinstance(game, sd.MatrixGame):
            if not isinstance(game, sd.MarkovGame):
                raise InputError(f"{source} is not a game of two players. Use: saddlepoint solve {source}")
            if every:
                raise InputError(f"{source} is a Markov game, and --all takes only a matrix game.")
        found = (
            sd.equilibria(game, exact=True)
            if every
            else [sd.equilibrium(game, **accuracy, time_limit=time_limit)]
        )
    if not every:
        return output.deliver(found[0], equilibrium_fields)
    count = f"{len(found):,} extreme equilibria" if len(found) > 1 else "1 extreme equilibrium"
    text = None if output.as_json else "\n\n".join([count, *map(str, found)])
    return output.deliver(found, lambda _: [equilibrium_fields(each, exact=True) for each in found], text)


def equilibrium_fields(found: "Equilibrium", exact: bool = False) -> dict[str, Any]:
    """What --json prints. `exact` adds the fractions and marks that `equilibria` gives."""
    fields: dict[str, Any] = {
        "players": found.players,
        "actions": [list(actions) for actions in found.actions],
        "strategies": [strategy.astype(float) for strategy in found.strategies],
        "values": found.values and [float(value) for value in found.values],
        "exploitability": found.exploitability,
        "method": found.method,
        "pure": found.pure,
    }
    fields |= {name: own for name in ("leader", "joint") if (own := getattr(found, name)) is not None}
    if found.states is not None:
        fields |= {"states": list(found.states), "state_values": found.state_values, "bound": found.bound}
    if found.states is not None and found.terminal is not None:
        fields["terminal"] = [found.states[state] for state in found.terminal.nonzero()[0]]
    if exact:
        fields |= {
            "exact_strategies": [list(map(str, strategy)) for strategy in found.strategies],
            "exact_values": list(map(str, found.values or ())),
            "pareto_dominated": found.pareto_dominated,
            "global_optimum": found.global_optimum,
            "saddle_point": found.saddle_point,
        }
    return fields
