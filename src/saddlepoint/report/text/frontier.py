"""A frontier in plain words and tables, for the terminal and for pages."""

import numpy as np

from saddlepoint.problems.wording import number
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.result import assuming, caveats, meaning
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status

IN_PYTHON = "policies[i] earns points[i], and policy_at(point) any point between them."
_WITHOUT_DICE = "Each point is that of a deterministic policy, and the gap is to the best of those."


def describe_frontier(frontier: Frontier) -> Description:
    if not len(frontier.points):
        return Description(str(frontier.reason))
    loops = [
        "A loop extends it without end, by any multiple of "
        + ", ".join(f"{name} {number(value)}" for name, value in zip(frontier.objectives, ray, strict=True))
        + "."
        for ray in frontier.rays
    ]
    loops += ["With a ratio it is not convex, so only its points count. solve finds any between them."] * (
        not frontier.convex and not frontier.deterministic
    )
    notes = [
        *loops,
        *[_WITHOUT_DICE] * frontier.deterministic,
        *[IN_PYTHON] * frontier.convex,
        meaning(frontier),
        *caveats(frontier.assumptions, frontier.warnings),
    ]
    return Description(_verdict(frontier), [_ranges_table(frontier), _points_table(frontier)], notes=notes)


def _verdict(frontier: Frontier) -> str:
    """What was found, and how near it is to the whole frontier."""
    count, gap, targets = len(frontier.points), frontier.gap, frontier.goal.targets
    under = f"{',' * bool(frontier.assumed)} with {' and '.join(map(str, targets))}" if targets else ""
    kind = "Deterministic frontier" if frontier.deterministic else "Frontier"
    sentence = f"{kind}{assuming(frontier)}{under}: {count:,} {'point' if count == 1 else 'points'}"
    if gap is not None:
        sure = ""
        if frontier.confidence is not None:
            sure = f", with {100 * frontier.confidence:g} % confidence"
        near = (
            "complete" if gap < 1e-8 else f"within {gap:.2g} of complete, as a share of each objective's span"
        )
        sentence += f", {near}{sure}" if gap < 1 else ". Much better policies are not ruled out"
    elif frontier.status == Status.MET:
        sentence += ". Better policies are not ruled out"
    return f"{sentence}." if frontier.status == Status.MET else f"{sentence}. {frontier.reason}"


def _ranges_table(frontier: Frontier) -> list[list[str]]:
    """A header, then for each objective its range along the frontier and over all policies."""
    proven = frontier.intervals is None and frontier.gap is not None
    rows = [["objective", "goal", "on the frontier", "achievable" if proven else "achievable, as estimated"]]
    for name, values, rays in zip(frontier.objectives, frontier.points.T, frontier.rays.T, strict=True):
        ends = (-np.inf if any(rays < 0) else values.min(), np.inf if any(rays > 0) else values.max())
        spans = (" to ".join(map(number, each)) for each in (ends, frontier.ranges[name]))
        rows.append([name, "minimise" if name in frontier.minimize else "maximise", *spans])
    return rows


def _points_table(frontier: Frontier, most: int = 12) -> list[list[str]]:
    """A header, then at most `most` of the points, evenly picked, each after its index."""
    shown = np.linspace(0, len(frontier.points) - 1, min(most, len(frontier.points))).round().astype(int)

    def cell(point: int, column: int) -> str:
        value = frontier.points[point, column]
        if frontier.intervals is None or np.equal(*frontier.intervals[point, column]):
            return number(value)
        return "{} ({} to {})".format(
            *(number(each, 4) for each in (value, *frontier.intervals[point, column]))
        )

    columns = range(len(frontier.objectives))
    rows = [[str(point), *(cell(point, column) for column in columns)] for point in shown]
    return [["point", *frontier.objectives], *rows]
