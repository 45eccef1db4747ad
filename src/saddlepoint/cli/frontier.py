"""The `frontier` command."""

from typing import TYPE_CHECKING, Annotated, Any

from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import GoalOptions, SourceArgument, TimeLimit, option
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.simulator_options import SimulatorOptions
from saddlepoint.cli.sources import SourceOptions, open_source, refuse_unsampled

if TYPE_CHECKING:
    from saddlepoint.results.frontier import Frontier


@flattened(without=("maximize", "minimize", "scheduler", "policy"))
def run_frontier(
    source: SourceArgument,
    *,
    maximize: Annotated[
        list[str] | None, option("NAME", "An objective to make largest. Repeatable. Default: all others.")
    ] = None,
    minimize: Annotated[
        list[str] | None, option("NAME", "An objective to make smallest. Repeatable.")
    ] = None,
    goal: GoalOptions,
    terms: SourceOptions,
    tol: Annotated[float | None, option("NUMBER", "The gap to reach, as a share of each span.")] = None,
    time_limit: TimeLimit = None,
    form: Annotated[str | None, option("FORM", "deterministic: only policies without dice.")] = None,
    sampling: SimulatorOptions,
    columns: LogOptions,
    output: OutputOptions,
) -> None:
    """Show the achievable trade-off between two or more objectives.

    SOURCE is a model, a log, or gym:ID, which is used as a simulator.
    """
    import saddlepoint as sd

    asked = goal.targets() | sampling.keywords()
    asked |= {"reward_names": asked.pop("objectives", None), "confidence": sampling.confidence}
    asked |= {"minimize": minimize or (), "per_step": goal.per_step, "tol": tol, "time_limit": time_limit}
    asked["form"] = form
    with sd.show_progress():
        opened, own = open_source(source, terms, sampling.actions, columns)
        refuse_unsampled(opened, sampling)
        front = sd.frontier(opened, [*maximize, *(minimize or ())] if maximize else None, **asked | own)
    output.deliver(front, _fields)
    output.finish(front, source)


def _fields(front: "Frontier") -> dict[str, Any]:
    """All but the policies, which are as large as the model: --out saves those."""
    fields = vars(front) | {"discount": front.discount, "horizon": front.horizon, "average": front.average}
    return {name: value for name, value in fields.items() if name not in ("policies", "found", "criterion")}
