"""The `solve` command."""

from saddlepoint.cli import options
from saddlepoint.cli.output import finish, write_page
from saddlepoint.cli.sources import open_model


def solve(
    source: options.Source,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    at_least: options.AtLeast = None,
    at_most: options.AtMost = None,
    per_step: options.PerStep = False,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    tol: options.Tol = 1e-6,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
    out: options.Out = None,
    policy: options.PolicyFile = None,
    report: options.Report = None,
) -> None:
    """Find the best policy that meets targets on a model."""
    import saddlepoint as sd

    goal = options.goal_from(maximize, minimize, at_least, at_most, per_step, source)
    with sd.show_progress():
        model = open_model(source, discount, start, terminal, horizon, average)
        result = sd.solve(model, **goal, tol=tol, time_limit=time_limit)
    finish(
        result,
        as_json,
        out,
        policy,
        _with_view(source, result),
        lambda: write_page(report, result, source, model),
    )


def _with_view(source: str, result: object) -> str | None:
    """The result with an example's own look at the policy, if it has one."""
    if not source.startswith("example:"):
        return None
    from saddlepoint.examples.catalogue import find_example, parse_example

    entry = find_example(parse_example(source)[0])
    return f"{result}\n\n{entry.function(entry.view)(result)}" if entry.view else None
