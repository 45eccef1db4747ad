"""The `equilibrium` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from saddlepoint.cli import options
from saddlepoint.cli.output import show, show_json
from saddlepoint.cli.sources import open_problem
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.results.equilibrium import Equilibrium

All = Annotated[bool, Option("--all", help="List every extreme equilibrium of a matrix game, exactly.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="Give up the search for one then.")]


def equilibrium(
    source: options.Source,
    every: All = False,
    discount: options.Discount = None,
    start: options.Start = None,
    terminal: options.Terminal = None,
    tol: options.Tol = 1e-7,
    time_limit: TimeLimit = None,
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Find a Nash equilibrium of a matrix game or a Markov game."""
    import saddlepoint as sd

    with sd.show_progress():
        game = open_problem(source, discount, start, terminal)
        if not isinstance(game, sd.MatrixGame):
            if not isinstance(game, sd.MarkovGame):
                raise InputError(f"{source} is not a game of two players. Use: saddlepoint solve {source}")
            if every:
                raise InputError(f"{source} is a Markov game, and --all takes only a matrix game.")
        found = (
            sd.equilibria(game, exact=True) if every else [sd.equilibrium(game, tol, time_limit=time_limit)]
        )
    if out is not None:
        sd.save(found if every else found[0], out)
    if as_json:
        fields = [equilibrium_fields(each, every) for each in found]
        show_json(fields if every else fields[0])
    elif every:
        count = f"{len(found):,} extreme equilibria" if len(found) > 1 else "1 extreme equilibrium"
        show("\n\n".join([count, *map(str, found)]))
    else:
        show(found[0])


def equilibrium_fields(found: "Equilibrium", exact: bool) -> dict[str, Any]:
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
