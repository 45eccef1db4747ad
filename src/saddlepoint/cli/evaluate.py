"""The `evaluate` command."""

from typing import Annotated, Any

from saddlepoint.cli.log_options import LogOptions, is_log
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import GoalOptions, PolicyArgument, SourceArgument, option
from saddlepoint.cli.output import Json, show, show_json
from saddlepoint.cli.simulator_options import SimulatorOptions
from saddlepoint.cli.sources import SourceOptions, open_source, refuse_unsampled
from saddlepoint.cli.uncertain_options import UncertainOptions


@flattened(without=("jobs", "scheduler"))
def run_evaluate(
    source: SourceArgument,
    policy: PolicyArgument,
    goal: GoalOptions,
    terms: SourceOptions,
    uncertain: UncertainOptions,
    sampling: SimulatorOptions,
    columns: LogOptions,
    quantity: Annotated[
        list[str] | None,
        option("TEXT", 'A sum or ratio to evaluate too, such as "filled / demand". Repeatable.'),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find what a given policy earns, and which targets it meets.

    A model gives exact values, and so does an environment that publishes one, unless --steps is given.
    Sampling or a log gives estimates with intervals. A saved result brings its own discount or horizon,
    and to a model also its --start, --terminal and --final-reward.
    """
    import saddlepoint as sd
    from saddlepoint.formats.saved.fields import by_kind
    from saddlepoint.problems.uncertain.models import as_set
    from saddlepoint.report.text.dispatch import describe

    given = sd.load(policy)
    sampled: dict[str, Any] = sampling.keywords() | {"confidence": sampling.confidence}
    with sd.show_progress():
        simulated = source.startswith("gym:") and (sampling.steps is not None or not _has_model(source))
        keywords = uncertain.keywords(source, columns, given)
        saved = terms.as_in(given)
        rates = saved.average or saved.duration is not None
        experience = simulated or (not keywords and is_log(source, rates, counts=not columns.named))
        terms = terms.as_in(given, experience)
        terms = terms.as_recorded(given) if isinstance(given, sd.Result) and not experience else terms
        opened, own = open_source(
            source, terms, sampling.actions, columns, simulated=simulated, uncertain=keywords
        )
        refuse_unsampled(opened, sampling)
        if isinstance(opened, sd.MDP):
            opened, sampled = opened.including(terms.terminal or ()), {}
        elif isinstance(opened, sd.Fleet) or as_set(opened) is not None:
            sampled = sampling.given()
        values = sd.evaluate(opened, given, quantities=quantity or (), **goal.keywords(), **sampled | own)
    if as_json:
        standing = {"met": by_kind(values.met), "status": values.status} if values.met else {}
        show_json({"values": values, **vars(values), **standing})
    else:
        show(describe(values).text())


def _has_model(source: str) -> bool:
    from saddlepoint.environments.dynamics import publishes_dynamics
    from saddlepoint.environments.registry import make

    with make(source.removeprefix("gym:")) as env:
        return publishes_dynamics(env)
