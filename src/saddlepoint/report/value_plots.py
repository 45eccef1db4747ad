"""Pictures of numbers: targets against values, learning curves, spreads, frontiers and sweeps."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import SubFigure

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Target
from saddlepoint.problems.step_targets import at_step
from saddlepoint.problems.wording import number
from saddlepoint.report.style import BLUE, GREEN, GREY, INK, PALE, RED, literal, tidy
from saddlepoint.report.text.goal import limit_of
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.results.spread import Spread
from saddlepoint.results.sweep import Sweep

MOST_PANELS = 9


def featured(result: Result) -> list[str]:
    """The objective and what the targets limit, as far as they fit in a picture."""
    goal = result.goal
    names = [goal.objective] * (goal.objective is not None) + [target.name for target in goal.targets]
    return list(dict.fromkeys(map(str, names or result.values)))[:MOST_PANELS]


def _panels(figure: SubFigure, count: int) -> list[Axes]:
    columns = 2 if count == 4 else min(count, 3)
    return [figure.add_subplot(math.ceil(count / columns), columns, each + 1) for each in range(count)]


def draw_targets(figure: SubFigure, result: Result) -> None:
    """A scale for each target in its own units, with the allowed side shaded. The tightest come first."""

    def slack(target: Target) -> float:
        return target.sign * (target.measure(result.values) - target.number) / (abs(target.number) or 1)

    targets = list(result.goal.targets)
    shown = sorted(targets, key=slack)[:MOST_PANELS] if len(targets) > MOST_PANELS else targets
    for axes, target in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
        value, (above, below) = target.measure(result.values), target.parts(result.objectives)
        interval = (result.intervals or {}).get(above if below is None else target.name, (value, value))
        finite = [each for each in (value, target.number, *interval) if math.isfinite(each)]
        distances = [abs(each - target.number) for each in finite]
        reach = 1.3 * min(max(distances), 4 * distances[0] or math.inf)  # A wide interval runs off the scale.
        reach = max(reach, 0.05 * abs(target.number)) or 1
        low, high = target.number - reach, target.number + reach
        axes.axvspan(target.number, high if target.sign > 0 else low, color=GREEN, alpha=0.13, linewidth=0)
        axes.axvline(target.number, color=GREEN)
        colour = BLUE if result.status == Status.MET or slack(target) >= -(result.tol or 0) else RED
        axes.plot(np.clip(interval, low, high), [0, 0], color=colour, linewidth=2)
        axes.plot(value, 0, "o", color=colour, markersize=8)
        axes.set(xlim=(low, high), yticks=[])
        asked = f"{literal(target.name)} {limit_of(target)}"
        tidy(axes, asked, numbers="x")
        axes.set_title(number(value, 5), loc="right", fontsize=10, color=colour)
        axes.spines["left"].set_visible(False)


def draw_curve(figure: SubFigure, result: Result) -> None:
    """Each featured value of the best policy so far, against the steps taken."""
    names, steps = featured(result), [point.steps for point in result.curve]
    for axes, name in zip(_panels(figure, len(names)), names, strict=True):
        figure_of = Target(name, "at_least", 0)
        above, below = figure_of.parts(list(result.curve[0].values))
        key = above if below is None else name
        bands = np.array([(point.intervals or {}).get(key, (np.nan, np.nan)) for point in result.curve])
        axes.plot(steps, [figure_of.measure(point.values) for point in result.curve], ".-", color=BLUE)
        for target in result.goal.targets:
            if target.name == name:
                axes.axhline(target.number, color=GREEN, linestyle="--", linewidth=1)
        axes.set_ylim(axes.get_ylim())  # An interval may be far wider than the whole curve.
        low, high = np.clip(bands, *axes.get_ylim()).T
        axes.vlines(steps, low, high, BLUE, linewidth=4, alpha=0.2)
        tidy(axes, literal(name, 28), "steps")
        axes.locator_params("x", nbins=3 if len(names) > 1 else 7)


def draw_spread(figure: SubFigure, spread: Spread) -> None:
    """A histogram for each figure that varies or has a target, with the side that misses shaded."""
    figures = spread.figures
    names = spread_panels(spread)
    for axes, name in zip(_panels(figure, len(names)), names, strict=True):
        values, counts = np.unique(figures[name], return_counts=True)
        shares = 100 * counts / spread.episodes
        if name in spread.distributions:
            values, shares = spread.distributions[name][0], 100 * spread.distributions[name][1]
        if not _varies(values):
            axes.vlines(values[0], 0, shares.sum(), BLUE, linewidth=3)
            axes.set_xlim(values[0] + np.array([-0.1, 0.1]) * (abs(values[0]) or 1))
        else:
            axes.hist(values, _bins(values).tolist(), weights=shares, color=BLUE)
        marks = [*((each.number, each.sign < 0) for each in spread.targets_on(name)), *spread.tails_on(name)]
        for edge, _ in marks:
            axes.axvline(edge, color=INK, linestyle="--", linewidth=1)
        ends = axes.get_xlim()
        for edge, upper in marks:
            axes.axvspan(ends[upper], edge, color=RED, alpha=0.1, linewidth=0, zorder=0)
        axes.set(xlim=ends, ylim=(0, None))
        tidy(axes, literal(name, 28), y="% of outcomes")
        axes.locator_params("x", nbins=4 if np.abs(values).max() >= 1e4 else 6)


def spread_panels(spread: Spread) -> list[str]:
    """The figures to draw: those with targets are the last to be left out."""
    figures = {name: each for name, each in spread.figures.items() if not at_step(name)} or spread.figures
    varying = [name for name, each in figures.items() if _varies(each)]
    kept = list(
        dict.fromkeys([*filter(spread.targets_on, figures), *filter(spread.tails_on, figures), *varying])
        or figures
    )[:MOST_PANELS]
    return [name for name in figures if name in kept]


def _varies(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > 1e-6 * np.abs(values).max())


def _bins(values: np.ndarray) -> np.ndarray:
    """If `values` lie on a lattice, each bin must hold equally many of its points, or bars are ragged."""
    gaps, span = np.diff(values), np.ptp(values)
    unit = gaps[gaps > 1e-9 * span].min()
    if span / unit > 12:
        width = unit * math.ceil(span / unit / 40)
    else:  # A few distinct outcomes get thin bars, each centred on its value.
        width = unit = unit / math.ceil(20 * unit / span)
    return values[0] - unit / 2 + width * np.arange(math.floor((span + unit / 2) / width) + 2)


def draw_frontier(figure: SubFigure, frontier: Frontier) -> None:
    """A curve for two objectives, with colour for a third, and parallel axes for more."""
    axes, points = figure.subplots(), frontier.points
    names = [
        f"{literal(name)} ({'less' if sign < 0 else 'more'} is better)"
        for name, sign in zip(frontier.objectives, frontier.signs, strict=True)
    ]
    if not len(points):
        axes.set_axis_off()
        axes.text(0.5, 0.5, literal(frontier.reason, 300), ha="center", va="center", wrap=True)
        return
    if len(names) > 3:
        _draw_parallel(axes, frontier)
        return
    if frontier.intervals is not None:
        x, y = points[:, 0], points[:, 1]
        axes.hlines(y, *frontier.intervals[:, 0].T, color=GREY, linewidth=0.8, zorder=1)
        axes.vlines(x, *frontier.intervals[:, 1].T, color=GREY, linewidth=0.8, zorder=1)
    if len(names) == 2:
        axes.plot(
            *points.T,
            "o" if frontier.deterministic else "o-",
            color=BLUE,
            markersize=5 if len(points) < 50 else 2.5,
        )
        for segment in ray_segments(frontier):
            axes.plot(*segment.T, "--", color=BLUE)
    else:
        bar = figure.colorbar(axes.scatter(points[:, 0], points[:, 1], 22, points[:, 2], zorder=2))
        bar.set_label(names[2], fontsize=9)
        bar.ax.tick_params(labelsize=8.5)
    axes.grid(color=PALE)
    axes.set_axisbelow(True)
    tidy(axes, "Frontier", names[0], names[1])


def ray_segments(frontier: Frontier, past: Floats | None = None) -> Floats:
    """(r, 2, J) a stretch of each ray, from the vertex that it leaves to beyond the point `past`."""
    segments = np.empty((len(frontier.rays), 2, len(frontier.sizes)))
    for segment, ray in zip(segments, frontier.rays, strict=True):
        # Measures in lengths of the ray.
        along = ray / frontier.sizes**2 / np.sum((ray / frontier.sizes) ** 2)
        vertex = frontier.points[(frontier.points @ along).argmax()]
        length = max(
            0.3 / np.abs(ray / frontier.sizes).max(), 0 if past is None else 1.3 * (past - vertex) @ along
        )
        segment[:] = vertex, vertex + length * ray
    return segments


def _draw_parallel(axes: Axes, frontier: Frontier) -> None:
    gains = frontier.points * frontier.signs
    worst, best = gains.min(axis=0), gains.max(axis=0)
    heights = np.divide(gains - worst, best - worst, out=np.ones_like(gains), where=best > worst)
    across = np.arange(len(worst))
    lines = [np.column_stack([across, each]) for each in heights]
    axes.add_collection(LineCollection(lines, color=BLUE, alpha=max(0.08, len(lines) ** -0.3), linewidth=1))
    axes.vlines(across, 0, 1, GREY, linewidth=1)
    for place, sign in enumerate(frontier.signs):
        for height, value in ((-0.05, worst[place]), (1.05, best[place])):
            axes.text(place, height, number(sign * value, 3), ha="center", va="center", fontsize=8.5)
    axes.set_xticks(
        across, [literal(name, 16) for name in frontier.objectives], rotation=45 * (len(across) > 6)
    )
    axes.set(yticks=[0, 1], yticklabels=["worst", "best"], ylim=(-0.1, 1.1))
    tidy(axes, "Frontier: a line for each point", numbers="")


def draw_sweep(figure: SubFigure, sweep: Sweep) -> None:
    """The objective and the target's price, or else the margin, against the target's number."""
    results = [sweep[each] for each in np.argsort(sweep.numbers)]
    numbers, objective = np.sort(sweep.numbers), results[0].goal.objective
    status = np.array([result.status for result in results])
    if objective is None:
        series = [("margin", [np.nan if each.margin is None else each.margin for each in results])]
    else:
        series = [
            (literal(objective), [each.values[objective] for each in results]),
            (
                "price of the target",
                [np.nan if (price := sweep.price(each)) is None else price for each in results],
            ),
        ]
    for axes, (title, values) in zip(
        figure.subplots(1, len(series), sharex=True, squeeze=False)[0], series, strict=True
    ):
        axes.plot(numbers, np.where(status == Status.MET, values, np.nan), "o-", color=BLUE, markersize=4)
        for verdict, colour in ((Status.INFEASIBLE, RED), (Status.UNDECIDED, GREY)):
            if len(unmet := numbers[status == verdict]):
                floor = axes.get_xaxis_transform()
                axes.plot(unmet, [0.03] * len(unmet), "x", color=colour, transform=floor, label=verdict.value)
                axes.legend(frameon=False, fontsize=8.5)
        axes.grid(color=PALE)
        tidy(axes, title, f"{literal(sweep.target[0])} {sweep.target[1].replace('_', ' ')}")
