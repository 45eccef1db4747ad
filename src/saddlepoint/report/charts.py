"""Trade-offs as data for the page's chart, whose points can be inspected."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.goal import Target
from saddlepoint.problems.step_targets import at_step, each_step
from saddlepoint.problems.wording import number, printable
from saddlepoint.report.listing import Listings
from saddlepoint.report.value_plots import ray_segments
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.results.sweep import Sweep


def chart_of(
    found: Frontier | Sweep, listings: Listings, result: Result | None = None
) -> dict[str, Any] | None:
    """None if there are no points. `result` is marked on the chart, with its targets."""
    chart, policies = _frontier_chart(found) if isinstance(found, Frontier) else _sweep_chart(found)
    if not policies:
        return None
    chart["policies"] = [None] * len(policies)
    # If the page has no room for every policy, those it has are spread along the chart.
    for point in sorted(range(len(policies)), key=lambda point: -(point & -point) if point else -np.inf):
        chart["policies"][point] = listings.add_policy(f"the policy of point {point}", policies[point])
    names = chart["names"]
    if result is not None and np.isfinite(own := _figures(result.values, names)).all():
        chart["own"] = {
            "title": "this policy" if result.status == Status.MET else "closest policy",
            "values": own,
        }
        chart["own"]["texts"] = list(map(number, own))
        chart["targets"] = [
            {"axis": axis, "number": target.number, "text": printable(target)}
            for target in result.goal.targets
            for axis, name in enumerate(names)
            if target.name == name or target.parts(result.objectives) == (name, None)
        ]
    if isinstance(found, Frontier):
        chart["rays"] = ray_segments(found, np.array(own) if "own" in chart else None).tolist()
    return chart | {"names": list(map(printable, names))}


def _frontier_chart(frontier: Frontier) -> tuple[dict[str, Any], Sequence[Policy]]:
    texts = [list(map(number, point)) for point in frontier.points.tolist()]
    if frontier.intervals is not None:
        for (point, column), _ in np.ndenumerate(frontier.points):
            low, high = frontier.intervals[point, column]
            texts[point][column] += f" ({number(low, 4)} to {number(high, 4)})" * bool(low < high)
    bounded = frontier.intervals is not None and np.isfinite(frontier.intervals).all()
    return {
        "names": frontier.objectives,
        "hints": ["less is better" if sign < 0 else "more is better" for sign in frontier.signs],
        "points": frontier.points.tolist(),
        "texts": texts,
        "intervals": np.asarray(frontier.intervals).tolist() if bounded else None,
        "joined": len(frontier.objectives) == 2 and not frontier.deterministic,
    }, frontier.policies


def _sweep_chart(sweep: Sweep) -> tuple[dict[str, Any], Sequence[Policy]]:
    first = sweep.results[0]
    names = list(dict.fromkeys(filter(None, [sweep.target[0], first.goal.objective, *first.values])))
    names = [name for name in names if name == sweep.target[0] or not (first.horizon and at_step(name))]
    # Where the target does not bind, several numbers give the same point.
    distinct: dict[tuple[str, ...], tuple[list[float], Policy]] = {}
    for result in sweep:
        if result.status == Status.MET and np.isfinite(figures := _figures(result.values, names)).all():
            distinct.setdefault(tuple(map(number, figures)), (figures, result.closest))
    texts = sorted(distinct, key=lambda text: distinct[text][0])
    return {
        "names": names,
        "hints": [""] * len(names),
        "points": [distinct[text][0] for text in texts],
        "texts": texts,
        "joined": True,
    }, [distinct[text][1] for text in texts if len(names) > 1]


def _figures(values: Mapping[str, float], names: Sequence[str]) -> list[float]:
    """A limit at each step is shown by the step that comes to most."""
    return [
        float(np.max(values[name]))
        if each_step(name, list(values))
        else Target(name, "at_least", 0).measure(values)
        for name in names
    ]
