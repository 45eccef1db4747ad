"""The `learn` command."""

from pathlib import Path
from typing import Annotated

from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import FormName, GoalOptions, SourceArgument, form_named, option
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.simulator_options import SimulatorOptions
from saddlepoint.cli.sources import SourceOptions, open_source, refuse_unsampled
from saddlepoint.cli.temporal_options import TemporalOptions


@flattened(without=("average",))
def run_learn(
    source: SourceArgument,
    *,
    goal: GoalOptions,
    terms: SourceOptions,
    method: Annotated[str, option("NAME", "auto, model-based, fitted, q-learning or minimax-q.")] = "auto",
    form: FormName = None,
    resume: Annotated[Path | None, option("FILE", "Go on from a saved result or experience.")] = None,
    sampling: SimulatorOptions,
    temporal: TemporalOptions,
    columns: LogOptions,
    output: OutputOptions,
) -> None:
    """Learn a policy that meets targets from a simulator or a log.

    SOURCE is gym:ID, a log, or a model that is used only as a simulator. For continuous actions, --actions
    gives the values to choose among. If the run fails or is stopped, its experience is saved.
    """
    import saddlepoint as sd
    from saddlepoint.formats.saved.fields import result_fields

    asked = goal.keywords(source) | sampling.keywords() | temporal.keywords()
    asked |= {"discount": terms.discount, "confidence": sampling.confidence}
    with sd.show_progress():
        opened, own = open_source(
            source, terms, sampling.actions, columns, rates=False, for_markov_games="learn-equilibrium"
        )
        refuse_unsampled(opened, sampling, exact=False)
        asked |= own
        with output.keeping_experience():
            result = sd.learn(opened, **asked, method=method, resume=resume, form=form_named(form))
    output.deliver(terms.recorded_in(result), result_fields)
    spread = None
    if output.report and isinstance(opened, str | sd.MDP):
        # A simulator's page shows the spread of fresh episodes, for a tenth as many steps again.
        own = {name: asked.get(name) for name in ("actions", "episode_limit") if isinstance(opened, str)}
        with sd.show_progress():
            spread = sd.spread(opened, result, steps=max(1, result.steps // 10), seed=sampling.seed, **own)
    output.finish(result, source, spread=spread)
