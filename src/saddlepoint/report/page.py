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

from saddlepoint.api.explain import explain
from saddlepoint.api.influence import influence
from saddlepoint.api.spread import spread as simulate
from saddlepoint.formats.atomic import write_text
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import as_set
from saddlepoint.report.charts import chart_of
from saddlepoint.report.comparison import comparison
from saddlepoint.report.listing import Listings
from saddlepoint.report.occupancy_plot import OccupancyMaps
from saddlepoint.report.plots import Panel, figure_of, panels, steps_panel
from saddlepoint.report.text.dispatch import describe
from saddlepoint.report.text.explanation import alternatives, concentration
from saddlepoint.report.text.form import rule_lines
from saddlepoint.report.text.frontier import IN_PYTHON
from saddlepoint.report.text.markup import escaped, html_table, paragraphs
from saddlepoint.report.text.result import meaning
from saddlepoint.report.text.steps import stepped
from saddlepoint.report.trade_off import trade_off
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.results.explanation import Explanation
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.results.spread import Spread
from saddlepoint.results.sweep import Sweep
from saddlepoint.runtime.progress import report

_MOST_EXPLAINED = 2_000_000  # states times actions times steps


def write_report(
    result: Result | Frontier | Sweep | Equilibrium,
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    spread: Spread | None = None,
    baseline: Any = None,
    title: str = "",
) -> None:
    """Write a page with the verdict, what the targets cost, the trade-off and a searchable policy.

    Given the `model` of a `Result`, the page also shows the spread of outcomes and the trade-off around
    the result. For a result from a simulator, pass its `spread`.

    `baseline` is today's rule, to compare with: any policy or function, or what `evaluate` returned for it.
    """
    if model is not None and not isinstance(model, MDP | Fleet) and as_set(model) is None:
        raise InputError(
            f"model must be an MDP, not a {type(model).__name__}. Pass spread=spread(...) instead."
        )
    if spread is not None and not isinstance(spread, Spread):
        raise InputError(f"spread must be what spread(...) returns, not a {type(spread).__name__}.")
    if not isinstance(result, Result | Frontier | Sweep | Equilibrium):
        raise InputError(
            f"A report is of a Result, Frontier, Sweep or Equilibrium, not a {type(result).__name__}."
        )
    if baseline is not None and not isinstance(result, Result):
        raise InputError("A baseline can only be compared with the Result of solve or learn.")
    report("writing the report")
    page = _Page(result)
    if isinstance(result, Result):
        page.show_result(result, model, spread, baseline)
    elif isinstance(result, Frontier):
        page.show_frontier(result)
    elif isinstance(result, Sweep):
        page.show_sweep(result)
    else:
        page.show_equilibrium(result)
    write_text(path, page.html(title))


class _Page:
    def __init__(self, found: Result | Frontier | Sweep | Equilibrium) -> None:
        self.status = Status.MET if isinstance(found, Equilibrium) else found.status
        self.words = describe(found)
        self.sections: list[str] = []
        self.listings = Listings()
        self.chart: dict[str, Any] | None = None

    def show_result(self, result: Result, model: Any, spread: Spread | None, baseline: Any) -> None:
        pictures, policy = panels(result), result.closest
        targets = _picture(pictures.get("targets"), "Targets against values")
        rule, explained = rule_lines(result), _explained(model, result)
        self.section("The rule" if result.status == Status.MET else "The closest rule", paragraphs(rule))
        self.section("Values", html_table(*self.words.tables[:1]), targets)
        if baseline is not None:
            sentence, table = comparison(result, model, baseline)
            self.section("Against today's rule", paragraphs([sentence]), html_table(table))
        heading = "What the targets cost" if result.form is None else "The price of simplicity"
        heading = "The conflict" if result.status == Status.INFEASIBLE else heading
        self.section(
            "The cases" if result.cases else heading,
            paragraphs(self.words.trade_offs),
            html_table(*self.words.tables[1:]),
        )
        frequencies = None
        if explained is not None and isinstance(policy, TablePolicy):
            frequencies = explained.frequencies[explained.model.states.positions_of(policy.states)]
            if self.show_explanation(explained):
                pictures.pop("policy", None)
        own = self.listings.add_policy("", policy, frequencies, **_state_columns(result))
        if isinstance(model, Fleet) or stepped(result.values, result.horizon):
            if model is not None and model.criterion.kind in ("horizon", "discounted") and spread is None:
                spread = simulate(model, result, seed=0)
            self.section("Step by step", _picture(steps_panel(result, spread), "Values and prices by step"))
        elif isinstance(model, MDP) and model.start is not None:
            spread = spread or simulate(model, result, seed=0)
            if (around := trade_off(model.including(result.values), result)) is not None:
                self.chart = chart_of(around, self.listings, result)
                if self.chart and "own" in self.chart:
                    self.chart["own"]["policy"] = own
                    self.section("The trade-off", paragraphs([_about(around, result)]), _asset("chart.html"))
        if spread is not None:
            picture = _picture(panels(spread)["spread"], "Histograms of the outcomes")
            words = describe(spread)
            sentences = paragraphs([" ".join([words.headline, *words.notes])])
            self.section("The spread", sentences, picture, html_table(*words.tables))
        if model is not None:
            self.show_influence(model, result)
        self.section("Learning", _picture(pictures.get("curve"), "Values against steps taken"))
        self.section(
            "The policy" if result.status == Status.MET else "The closest policy",
            paragraphs(() if rule else self.words.policy),
            _picture(pictures.get("policy"), "The policy's actions"),
            self.policy_table(),
        )
        self.section("What this rests on", paragraphs(self.words.notes))

    def show_influence(self, model: Any, result: Result) -> None:
        try:
            found = influence(model, result)
        except (
            InputError,
            SolverError,
        ):  # Not every kind of goal or policy has it, and the page stands without.
            return
        if found.effects.any():
            words, picture = (
                describe(found),
                _picture(panels(found)["influence"], "Effects of the model's rows"),
            )
            self.section(
                "Which input matters",
                picture,
                html_table(*words.tables),
                paragraphs([*words.trade_offs, *words.notes]),
            )

    def show_explanation(self, found: Explanation) -> bool:
        """True if it has a map."""
        if not found.frequencies.any():
            return False
        maps, (state, table) = OccupancyMaps(found), alternatives(found)
        panel = Panel(3.2 * len(maps.maps), maps.draw) if maps.maps else None
        prices = ' "At prices" is the change in the objective once the targets are restored.'
        other = f"The commonest is {state}. Taking another action there once would change the totals so."
        self.section(
            "Where the policy goes",
            paragraphs([concentration(found)]),
            _picture(panel, "The action in the states that occur, and how often they do"),
            paragraphs([other + prices * ("at prices" in table[0])]),
            html_table(table),
        )
        return panel is not None

    def show_frontier(self, frontier: Frontier) -> None:
        self.chart = chart_of(frontier, self.listings)
        if self.chart:
            self.section("The frontier", _asset("chart.html"))
            self.section("Ranges", html_table(self.words.tables[0]))
            self.section("The policy", self.policy_table())
            notes = (each for each in self.words.notes if each != IN_PYTHON)
            self.section("What this rests on", paragraphs(notes))

    def show_sweep(self, sweep: Sweep) -> None:
        self.chart = chart_of(sweep, self.listings)
        self.section("The trade-off", _asset("chart.html") if self.chart else "")
        self.section("Values", html_table(*self.words.tables), paragraphs(self.words.notes))
        self.section("The policy", self.policy_table())
        self.section("What this rests on", paragraphs([meaning(sweep[0])]))

    def show_equilibrium(self, found: Equilibrium) -> None:
        if found.states is not None:
            self.listings.add_equilibrium(found)
        picture = _picture(panels(found)["policy"], "Each player's strategy")
        self.section("The strategies", picture, self.policy_table() or html_table(*self.words.tables))
        self.section("What this rests on", paragraphs(self.words.notes))

    def policy_table(self) -> str:
        return _asset("policy.html") if self.listings.tables else ""

    def section(self, heading: str, *parts: str) -> None:
        if any(parts):
            self.sections.append(f"<section><h2>{heading}</h2>\n{''.join(parts)}</section>")

    def html(self, title: str) -> str:
        script = _asset("policy.js") + _asset("chart.js")
        data = {"chart": self.chart, "columns": self.listings.columns, "tables": self.listings.tables}
        return Template(_asset("page.html")).substitute(
            title=escaped(title or "saddlepoint report"),
            status=self.status.value,
            headline=escaped(self.words.headline),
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


def _explained(model: Any, result: Result) -> Explanation | None:
    """None where there is no table to explain, or it would take longer than a page may."""
    if not isinstance(model, MDP) or model.start is None or not isinstance(result.closest, TablePolicy):
        return None
    if stepped(result.values, result.horizon):
        return None
    if len(model.states) * len(model.actions) * (model.criterion.stages or 1) > _MOST_EXPLAINED:
        return None
    try:
        return explain(model, result)
    except (InputError, SolverError):  # It has durations, or no totals.
        return None


def _about(around: Frontier | Sweep, result: Result) -> str:
    any_form = " The line is that of policies of any form, dice included." * (result.form is not None)
    if isinstance(around, Frontier):
        coarse = around.gap is None or around.gap > 1e-3
        drawn = (
            "The line is coarse, so a little more may be had between its points."
            if coarse
            else around.summary()
        )
        return f"{drawn} Everything on the line can be had.{any_form}"
    return (
        f"The best that can be had as the target on {around.target[0]} moves, and any others stay.{any_form}"
    )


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
