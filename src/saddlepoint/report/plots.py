"""`plot`: a Matplotlib figure of anything that saddlepoint returns."""

import io
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import offsets
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.wording import number
from saddlepoint.report import value_plots
from saddlepoint.report.influence_plot import MOST_QUANTITIES, draw_influence
from saddlepoint.report.policy_plot import draw_policy, draw_shares, drawable
from saddlepoint.report.step_plots import MOST_SERIES, draw_steps
from saddlepoint.report.style import literal
from saddlepoint.report.text.steps import stepped
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.influence import Influence
from saddlepoint.results.result import Result, Status
from saddlepoint.results.spread import Spread
from saddlepoint.results.sweep import Sweep

Plottable = Result | Frontier | Sweep | Equilibrium | Spread | Policy | Influence

_WIDTH = 8.5


class Panel(NamedTuple):
    """A strip across a figure."""

    height: float
    draw: Callable[[SubFigure], None]


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Without this, a notebook shows a figure only once pyplot has been set up."""
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot(result: Plottable) -> Figure:
    """A figure of a result, frontier, sweep, equilibrium, spread or policy. Save it with `savefig`.

    A result shows its targets against its values, its policy, and its learning curve if it has one.
    It needs no display, and pyplot does not know of it.
    """
    found = panels(result)
    if not found:
        raise InputError(
            f"There is nothing to draw in this {type(result).__name__}: no targets, and no table."
        )
    return figure_of(*found.values())


def figure_of(*strips: Panel) -> Figure:
    heights = [strip.height for strip in strips]
    figure = _Figure((_WIDTH, sum(heights)), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08))
    parts = figure.subfigures(len(strips), squeeze=False, height_ratios=heights)
    for strip, part in zip(strips, parts[:, 0], strict=True):
        strip.draw(part)
    return figure


def panels(found: Plottable) -> dict[str, Panel]:
    """What there is to draw, by name."""
    if isinstance(found, Result):
        return _result_panels(found)
    if isinstance(found, Frontier):
        return {"frontier": Panel(5, lambda part: value_plots.draw_frontier(part, found))}
    if isinstance(found, Sweep):
        return {"sweep": Panel(3.8, lambda part: value_plots.draw_sweep(part, found))}
    if isinstance(found, Spread):
        height = 2.2 * math.ceil(len(value_plots.spread_panels(found)) / 3)
        return {"spread": Panel(height, lambda part: value_plots.draw_spread(part, found))}
    if isinstance(found, Influence):
        height = 2.2 * min(len(found.quantities), MOST_QUANTITIES)
        return {"influence": Panel(height, lambda part: draw_influence(part, found))}
    if isinstance(found, Equilibrium):
        return {
            "policy": Panel(3.2 if found.states is None else 7, lambda part: _draw_strategies(part, found))
        }
    if isinstance(found, Policy):
        return _policy_panel(found, "Policy")
    raise InputError(
        "Only a Result, Frontier, Sweep, Equilibrium, Spread or Policy can be drawn, "
        f"not a {type(found).__name__}."
    )


def steps_panel(result: Result, spread: Spread | None = None) -> Panel | None:
    count = min(len(stepped(result.values, result.horizon)), MOST_SERIES)
    return Panel(2.6 * count, lambda part: draw_steps(part, result, spread)) if count else None


def _result_panels(result: Result) -> dict[str, Panel]:
    found = {}
    if by_step := steps_panel(result):
        found["steps"] = by_step
    if count := min(len(result.goal.targets), value_plots.MOST_PANELS) * bool(result.values):
        found["targets"] = Panel(1.0 * count, lambda part: value_plots.draw_targets(part, result))
    found |= _policy_panel(result.closest, "Policy" if result.status == Status.MET else "Closest policy")
    if result.curve:
        height = 2.5 * math.ceil(len(value_plots.featured(result)) / 3)
        found["curve"] = Panel(height, lambda part: value_plots.draw_curve(part, result))
    return found


def _policy_panel(policy: Policy, title: str) -> dict[str, Panel]:
    if not drawable(policy):
        return {}
    rows = np.count_nonzero(~policy.terminal) if isinstance(policy, TablePolicy) else math.inf
    height = min(max(2.0, 1 + 0.35 * rows), 4.0)
    return {"policy": Panel(height, lambda part: draw_policy(part.subplots(), policy, title))}


def _draw_strategies(figure: SubFigure, found: Equilibrium) -> None:
    layout = (1, 2) if found.states is None else (2, 1)
    for player, axes in enumerate(figure.subplots(*layout)):
        strategy, actions = np.asarray(found.strategies[player], dtype=float), found.actions[player]
        title = literal(found.players[player], 24)
        title += "" if found.values is None else f": value {number(float(found.values[player]), 4)}"
        if found.states is None:
            draw_shares(axes, actions, strategy, title, "probability")
            continue
        state, action = np.nonzero(strategy)
        counts = np.count_nonzero(strategy, axis=1)
        table = (offsets(counts), action.astype(np.int32), strategy[state, action])
        draw_policy(axes, TablePolicy(found.states, actions, *table, counts == 0), title)
