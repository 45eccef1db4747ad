"""The `influence` command."""

from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import PerStep, PolicyArgument, SourceArgument
from saddlepoint.cli.output import Json, show, show_json
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.cli.uncertain_options import UncertainOptions


@flattened(without=("propensity_column",))
def run_influence(
    source: SourceArgument,
    policy: PolicyArgument,
    terms: SourceOptions,
    uncertain: UncertainOptions,
    columns: LogOptions,
    per_step: PerStep = False,
    as_json: Json = False,
) -> None:
    """Rank a model's rows by their effect on each target."""
    import saddlepoint as sd

    given = sd.load(policy)
    terms = terms.as_in(given).as_recorded(given) if isinstance(given, sd.Result) else terms
    with sd.show_progress():
        keywords = uncertain.keywords(source, columns, given)
        model = open_model(source, terms, uncertain=keywords, columns=columns)
        found = sd.influence(model, given, per_step=per_step)
    if as_json:
        show_json(found.to_frame().to_dicts())
    else:
        show(found)
