"""The `spread` command."""

from typing import Annotated

from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import GoalOptions, PolicyArgument, SourceArgument, option
from saddlepoint.cli.output import Json, show, show_json
from saddlepoint.cli.simulator_options import SimulatorOptions
from saddlepoint.cli.sources import SourceOptions, open_source


@flattened(without=("maximize", "minimize", "confidence", "ranges", "jobs", "scheduler"))
def run_spread(
    source: SourceArgument,
    policy: PolicyArgument,
    goal: GoalOptions,
    terms: SourceOptions,
    sampling: SimulatorOptions,
    episodes: Annotated[int | None, option("NUMBER", "How many to simulate. Default: up to 10,000.")] = None,
    length: Annotated[
        float | None,
        option("STEPS", "For long-run averages, the steps or time in each outcome. Default: 1,000 steps."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate a policy: quantiles, and how often each target is missed."""
    import saddlepoint as sd
    from saddlepoint.results.spread import LEVELS

    given = sd.load(policy)
    terms = terms.as_in(given, source.startswith("gym:") and getattr(given, "tol", None) is None)
    asked = goal.targets() | sampling.keywords()
    # An environment is run itself, unless the options change the model that it publishes.
    simulated = not (
        terms.start
        or terms.terminal
        or terms.final_reward
        or terms.horizon
        or terms.average
        or terms.duration
    )
    stretch = int(length) if length is not None and length.is_integer() else length
    with sd.show_progress():
        opened, own = open_source(
            source, terms, sampling.actions, LogOptions(), simulated=simulated, rates=True
        )
        found = sd.spread(
            opened, given, per_step=goal.per_step or None, episodes=episodes, length=stretch, **asked | own
        )
    if not as_json:
        show(found)
        return
    from saddlepoint.formats.saved.fields import by_kind

    counts = {"episodes": found.episodes, "length": found.length, "cut_off": found.cut_off}
    misses = {"missed": by_kind(found.missed), "missed_any": found.missed_any}
    show_json({**counts, "levels": LEVELS, "quantiles": found.quantiles(), **misses})
