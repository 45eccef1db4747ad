"""The `evaluate` command."""

from saddlepoint.cli.log_options import LogOptions, is_log
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import PerStep, PolicyArgument, SourceArgument
from saddlepoint.cli.output import Json, show, show_json
from saddlepoint.cli.simulator_options import SimulatorOptions
from saddlepoint.cli.sources import SourceOptions, open_source, refuse_options


@flattened(without=("jobs", "scheduler"))
def run_evaluate(
    source: SourceArgument,
    policy: PolicyArgument,
    terms: SourceOptions,
    sampling: SimulatorOptions,
    columns: LogOptions,
    per_step: PerStep = False,
    as_json: Json = False,
) -> None:
    """Find what a given policy earns.

    A model gives exact values, and so does an environment that publishes one, unless --steps is given.
    Sampling or a log gives estimates with intervals. A saved result brings its own discount or horizon.
    """
    import saddlepoint as sd
    from saddlepoint.report.text.dispatch import describe

    given = sd.load(policy)
    sampled = sampling.keywords() | {"confidence": sampling.confidence}
    for_simulators = {"steps": sampling.steps, "objectives": sampling.objectives}
    with sd.show_progress():
        simulated = source.startswith("gym:") and bool(sampling.steps or not _has_model(source))
        opened, own = open_source(
            source,
            terms.as_in(given, simulated or is_log(source)),
            sampling.actions,
            columns,
            simulated=simulated,
        )
        if isinstance(opened, sd.MDP):
            exact = "a model, which is evaluated exactly"
            refuse_options(exact, **for_simulators, episode_limit=sampling.episode_limit)
            opened, sampled = opened.including(terms.terminal or ()), {}
        elif not simulated:
            refuse_options("a log", **for_simulators)
        values = sd.evaluate(opened, given, per_step=per_step, **sampled | own)
    if as_json:
        show_json({"values": values, **vars(values)})
    else:
        show(describe(values).text())


def _has_model(source: str) -> bool:
    from saddlepoint.environments.dynamics import publishes_dynamics
    from saddlepoint.environments.registry import make

    with make(source.removeprefix("gym:")) as env:
        return publishes_dynamics(env)
