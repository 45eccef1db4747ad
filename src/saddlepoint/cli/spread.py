"""The `spread` command."""

from typing import Annotated

from typer import Option

from saddlepoint.cli import log_options, options, simulator_options
from saddlepoint.cli.evaluate import Given
from saddlepoint.cli.output import show, show_json
from saddlepoint.cli.sources import open_source

Episodes = Annotated[
    int | None, Option(metavar="NUMBER", help="How many to simulate. Default: up to 10,000.")
]
Length = Annotated[
    int | None,
    Option(metavar="STEPS", help="For long-run averages, the steps in each outcome. Default: 1,000."),
]


def spread(
    source: options.Source,
    policy: Given,
    at_least: options.AtLeast = None,
    at_most: options.AtMost = None,
    per_step: options.PerStep = False,
    episodes: Episodes = None,
    steps: simulator_options.Steps = None,
    length: Length = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    objectives: simulator_options.Objectives = None,
    episode_limit: simulator_options.EpisodeLimit = None,
    actions: log_options.Actions = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Simulate a policy: quantiles, and how often each target is missed."""
    import saddlepoint as sd
    from saddlepoint.results.spread import LEVELS

    given = sd.load(policy)
    if isinstance(given, sd.Result) and discount is None and horizon is None and not average:
        discount, horizon, average = given.discount, given.horizon, given.average
    terms = simulator_options.terms_from(objectives, None, episode_limit, 1, None)
    # An environment is run itself, unless the options change the model that it publishes.
    simulated = not (start or terminal or horizon or average)
    with sd.show_progress():
        opened, own = open_source(
            source, discount, start, terminal, horizon, average, actions, simulated=simulated
        )
        found = sd.spread(
            opened,
            given,
            at_least=options.named_numbers("--at-least", at_least),
            at_most=options.named_numbers("--at-most", at_most),
            per_step=per_step or None,
            episodes=episodes,
            steps=steps,
            length=length,
            seed=seed,
            **terms | own,
        )
    if not as_json:
        show(found)
        return
    from saddlepoint.formats.saved.fields import by_kind

    counts = {"episodes": found.episodes, "length": found.length, "cut_off": found.cut_off}
    misses = {"missed": by_kind(found.missed), "missed_any": found.missed_any}
    show_json({**counts, "levels": LEVELS, "quantiles": found.quantiles(), **misses})
