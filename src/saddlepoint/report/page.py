"""`write_report`: one HTML page that needs no other file and no network."""

import base64
import hashlib
import io
import json
import os
import warnings
from importlib.resources import files
from string import Template
from typing import Any

import matplotlib as mpl

from saddlepoint.api.spread import spread as simulate
from saddlepoint.formats.atomic import write_text
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.report.charts import chart_of
from saddlepoint.report.listing import Listings
from saddlepoint.report.plots import Panel, figure_of, panels
from saddlepoint.report.text import frontier as frontier_summary
from saddlepoint.report.text import result as summary
from saddlepoint.report.text.markup import paragraphs, table, text
from saddlepoint.report.trade_off import trade_off
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.results.spread import Spread
from saddlepoint.results.sweep import Sweep
from saddlepoint.runtime.progress import report


def write_report(
    result: Result | Frontier | Sweep | Equilibrium,
    path: str | os.PathLike[str],
    model: MDP | None = None,
    *,
    spread: Spread | None = None,
    title: str = "",
) -> None:
    """Write a page with the verdict, what the targets cost, the trade-off and a searchable policy.

    Given the `model` of a `Result`, the page also shows the spread of outcomes and the trade-off around
    the result. For a result from a simulator, pass its `spread`.
    """
    if model is not None and not isinstance(model, MDP):
        raise InputError(
            f"model must be an MDP, not a {type(model).__name__}. Pass spread=spread(...) instead."
        )
    if spread is not None and not isinstance(spread, Spread):
        raise InputError(f"spread must be what spread(...) returns, not a {type(spread).__name__}.")
    report("writing the report")
    page = _Page()
    if isinstance(result, Result):
        page.show_result(result, model, spread)
    elif isinstance(result, Frontier):
        page.show_frontier(result)
    elif isinstance(result, Sweep):
        page.show_sweep(result)
    elif isinstance(result, Equilibrium):
        page.show_equilibrium(result)
    else:
        raise InputError(
            f"A report is of a Result, Frontier, Sweep or Equilibrium, not a {type(result).__name__}."
        )
    write_text(path, page.html(title))


class _Page:
    def __init__(self) -> None:
        self.status, self.headline = Status.MET, ""
        self.sections: list[str] = []
        self.listings = Listings()
        self.chart: dict[str, Any] | None = None

    def show_result(self, result: Result, model: MDP | None, spread: Spread | None) -> None:
        self.status, self.headline = result.status, summary.verdict(result)
        pictures, policy = panels(result), result.closest
        self.section(
            "Values",
            table(summary.table(result)),
            _picture(pictures.get("targets"), "Targets against values"),
        )
        heading = "The conflict" if result.status == Status.INFEASIBLE else "What the targets cost"
        self.section(heading, paragraphs(summary.trade_offs(result)))
        own = self.listings.add_policy("", policy, **_state_columns(result))
        if model is not None and model.start is not None:
            spread = spread or simulate(model, result, seed=0)
            if (around := trade_off(model.including(result.values), result)) is not None:
                self.chart = chart_of(around, self.listings, result)
                if self.chart and "own" in self.chart:
                    self.chart["own"]["policy"] = own
                    self.section("The trade-off", paragraphs([_about(around)]), _asset("chart.html"))
        if spread is not None:
            picture = _picture(panels(spread)["spread"], "Histograms of the outcomes")
            sentences = paragraphs([" ".join([spread.headline(), *spread.notes()])])
            self.section("The spread", sentences, picture, table(spread.table()))
        self.section("Learning", _picture(pictures.get("curve"), "Values against steps taken"))
        self.section(
            "The policy" if result.status == Status.MET else "The closest policy",
            paragraphs(summary.randomisation(result)),
            _picture(pictures.get("policy"), "The policy's actions"),
            self.policy_table(),
        )
        self.section("What this rests on", paragraphs(summary.basis(result)))

    def show_frontier(self, frontier: Frontier) -> None:
        self.status, self.headline = frontier.status, frontier_summary.verdict(frontier)
        self.chart = chart_of(frontier, self.listings)
        if self.chart:
            self.section("The frontier", _asset("chart.html"))
            self.section("Ranges", table(frontier_summary.ranges_table(frontier)))
            self.section("The policy", self.policy_table())
            notes = (each for each in frontier_summary.notes(frontier) if each != frontier_summary.IN_PYTHON)
            self.section("What this rests on", paragraphs(notes))

    def show_sweep(self, sweep: Sweep) -> None:
        self.status, self.headline = sweep.status, sweep.headline()
        self.chart = chart_of(sweep, self.listings)
        self.section("The trade-off", _asset("chart.html") if self.chart else "")
        self.section("Values", table(sweep.table()), paragraphs(sweep.notes()))
        self.section("The policy", self.policy_table())
        self.section("What this rests on", paragraphs([summary.meaning(sweep[0])]))

    def show_equilibrium(self, found: Equilibrium) -> None:
        self.headline = found.headline()
        if found.states is not None:
            self.listings.add_equilibrium(found)
        picture = _picture(panels(found)["policy"], "Each player's strategy")
        self.section("The strategies", picture, self.policy_table() or table(found.table()))
        self.section("What this rests on", paragraphs(found.notes()))

    def policy_table(self) -> str:
        return _asset("policy.html") if self.listings.tables else ""

    def section(self, heading: str, *parts: str) -> None:
        if any(parts):
            self.sections.append(f"<section><h2>{heading}</h2>\n{''.join(parts)}</section>")

    def html(self, title: str) -> str:
        script = _asset("policy.js") + _asset("chart.js")
        data = {"chart": self.chart, "columns": self.listings.columns, "tables": self.listings.tables}
        return Template(_asset("page.html")).substitute(
            title=text(title or "saddlepoint report"),
            status=self.status.value,
            headline=text(self.headline),
            sections="\n".join(self.sections),
            style=_asset("page.css"),
            # With no "<" in it, no name can end the element that holds the data.
            data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def _state_columns(result: Result) -> dict[str, Any]:
    policy, values = result.closest, result.state_values
    if not isinstance(policy, TablePolicy) or policy.horizon or result.average or values is None:
        return {}
    return {"value": values} if values.shape == policy.terminal.shape else {}


def _about(around: Frontier | Sweep) -> str:
    if isinstance(around, Frontier):
        return f"{frontier_summary.verdict(around)} Everything on the line can be had."
    return f"The best that can be had as the target on {around.target[0]} moves, and any others stay."


def _asset(name: str) -> str:
    return (files("saddlepoint.report") / "assets" / name).read_text("utf-8")


def _picture(panel: Panel | None, description: str) -> str:
    if panel is None:
        return ""
    drawing = io.BytesIO()
    # Names stay text for the browser to set, which has fonts for scripts that Matplotlib's lacks.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "saddlepoint"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure_of(panel).savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    encoded = base64.b64encode(drawing.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{encoded}">'
