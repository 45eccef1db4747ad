"""A result in plain words and a table, for the terminal and for pages."""

import math
from collections.abc import Iterable

import numpy as np

from saddlepoint.policies.memory_policy import remembers
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.segments import SegmentPolicy
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.goal import Target
from saddlepoint.problems.wording import number
from saddlepoint.report.text import cases
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.form import ladder_table, policies_ruled_out, rule_lines, simplicity, standing
from saddlepoint.report.text.goal import goal_rows
from saddlepoint.report.text.markup import text_table
from saddlepoint.report.text.steps import describe_by_step, stepped
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status, Values


def describe_result(result: Result) -> Description:
    if stepped(result.values, result.horizon):
        return describe_by_step(result, describe_result, _verdict(result))
    basis = meaning(result)
    if (
        result.gap is not None
        and result.gap < 1
        and result.goal.objective is not None
        and not _formed(result)
    ):
        basis += f" {result.goal.objective} is within {100 * result.gap:.2g} % of its best."
    if not result.values:
        basis += " The model has no start, so they are in state_values."
    notes = [basis, *caveats(result.assumptions, result.warnings)]
    if (own := result.cases) is not None:
        found = cases.findings(result, own) + _trade_offs(result)
        return Description(
            cases.headline(result, own), [cases.table(result, own)], found, _randomisation(result), notes
        )
    tables, policy = (
        [_table(result), *filter(None, [ladder_table(result)])],
        rule_lines(result) or _randomisation(result),
    )
    return Description(_verdict(result), tables, _trade_offs(result) + simplicity(result), policy, notes)


def _formed(result: Result) -> bool:
    """Whether the verdict itself has to state the gap."""
    return result.form is not None and result.confidence is None


def describe_values(values: Values) -> Description:
    columns = {"objective": list(values), "value": list(map(number, values.values()))}
    if values.intervals and values.confidence:
        spans = [" to ".join(map(number, values.intervals[name])) for name in values]
        columns[f"{100 * values.confidence:g} % interval"] = spans
    elif values.intervals and any(low < high for low, high in values.intervals.values()):
        columns["all cases"] = [" to ".join(map(number, values.intervals[name])) for name in values]
    if errors := _telling_errors(values):
        columns["standard error"] = [number(errors[name], 2) if name in errors else "" for name in values]
    if behaviour := values.behaviour:
        columns["as logged"] = [number(behaviour[name]) for name in values]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    notes = caveats(values.assumptions, values.warnings)
    if values.chance is not None:
        notes.insert(0, f"The targets hold together in {100 * values.chance:.1f} % of the posterior.")
    if values.met and values.goal:
        words = {True: "met", False: "missed", None: "undecided"}
        standings = [
            ["target", "standing"],
            *([str(each), words[values.met[each.key]]] for each in values.goal.targets),
        ]
        count = sum(map(bool, values.met.values()))
        sure = f", with {100 * values.confidence:g} % confidence" if values.confidence else ""
        verb = "is shown to meet" if values.confidence else "meets"
        headline = (
            f"{str(values.status).capitalize()}: the policy {verb} {count} of {len(values.met)} "
            f"targets{sure}."
        )
        return Description(headline, [standings, rows], notes=notes)
    return Description("What the policy earns.", [rows], notes=notes, compact=text_table(rows) + notes)


def assuming(found: Result | Frontier) -> str:
    """What follows the first word of a verdict that rests on the user's word."""
    return f", assuming {' and '.join(found.assumed)}" if found.assumed else ""


def _verdict(result: Result) -> str:
    """The verdict in a sentence."""
    goal = result.goal
    if result.status == Status.UNDECIDED:
        return f"Undecided. {result.reason}"
    sure = "" if result.confidence is None else f", with {100 * result.confidence:g} % confidence"
    if result.status == Status.INFEASIBLE:
        clash = [str(target) for target in goal.targets if target.key in result.conflict]
        if len(clash) < 2:
            return (
                f"Infeasible{assuming(result)}{sure}: no {policies_ruled_out(result)} has "
                f"{clash[0] if clash else 'all the targets'}."
            )
        return (
            f"Infeasible{assuming(result)}{sure}: no {policies_ruled_out(result)} has "
            f"{', '.join(clash[:-1])} and {clash[-1]} together."
        )
    parts = [f"every target holds{sure}"] if goal.targets else []
    if result.method == "work list":
        parts.insert(0, "no step passes the capacity")
    # On a grid of totals, "met" speaks of the targets, and the gap of the rest.
    rounded = remembers(result.closest) and (result.gap is None or result.gap > (result.tol or 0))
    if goal.objective is not None and _formed(result):
        parts.append(standing(result))
    elif goal.objective is not None and result.confidence is None and not rounded:
        allowed = "they allow" if goal.targets else "any policy earns"
        parts.append(f"{goal.objective} is the {'most' if goal.maximize else 'least'} that {allowed}")
    claim = ", and ".join(parts) or "there are no targets, and this is the best policy found"
    return f"Met{assuming(result)}: {claim}."


def _telling_errors(found: Result | Values) -> dict[str, float] | None:
    """Standard errors are shown only where an interval is open, and so says too little."""
    ends = (end for interval in (found.intervals or {}).values() for end in interval)
    return None if all(map(math.isfinite, ends)) else found.errors


def _table(result: Result) -> list[list[str]]:
    """A header, then a row for the objective, each target, and each other objective."""
    goal, values, names = result.goal, result.values, result.objectives
    if not values:
        return []

    errors = _telling_errors(result)

    def row(name: str, asked: str, target: Target | None = None) -> list[str]:
        figure = target or Target(name, "at_least", 0)
        measure, (above, below) = figure.measure, figure.parts(names)
        interval = (
            (result.intervals or {}).get(above if below is None else name) if result.confidence else None
        )
        return [
            name,
            asked,
            number(measure(values), 4 if result.confidence else 6),
            " to ".join(number(end, 4) for end in interval)
            if interval and any(map(math.isfinite, interval))
            else "",
            number(errors[above], 2) if errors and above in errors and below is None else "",
            number(measure(result.behaviour), 4) if result.behaviour else "",
            _standing(result, target) if target else "",
        ]

    rows = [row(*each) for each in goal_rows(goal)]
    shown = {above for above, below in (parts_of(text, names) for text in goal.quantities) if below is None}
    rows += [row(name, "") for name in names if name not in shown]
    header = [
        "objective",
        "goal",
        "value" if result.status == Status.MET else "closest",
        "interval",
        "standard error",
        "as logged",
        "",
    ]
    used = [column for column in range(len(header)) if any(each[column] for each in rows)]
    return [[each[column] for column in used] for each in (header, *rows)]


def _standing(result: Result, target: Target) -> str:
    slack = target.sign * (target.measure(result.values) - target.number)
    if math.isinf(slack) and result.confidence is None and target.parts(result.objectives)[1]:
        return "divides by 0"
    if math.isnan(slack):
        return "0 / 0" if target.parts(result.objectives)[1] else "unknown"
    # What counts as no miss depends on the policy's absolute rewards, which only the margin remembers.
    tol = result.tol or 0
    held = slack >= 0 or (result.margin is not None and result.margin >= -tol)
    if result.confidence is None and (
        abs(slack) <= tol * abs(target.number) or (held and (slack < 0 or result.prices.get(target.key)))
    ):
        return "binds"
    return f"{number(slack, 3)} to spare" if slack >= 0 else f"misses by {number(-slack, 3)}"


def _trade_offs(result: Result) -> list[str]:
    """What each binding target costs, or the nearest targets that hold."""
    goal, lines = result.goal, []
    for target in goal.targets:
        if price := result.prices.get(target.key):
            change = "adds" if price > 0 else "takes"
            lines.append(
                f"Raising the target on {target.name} {change} {number(abs(price), 4)} "
                f"{'to' if price > 0 else 'from'} {goal.objective} per unit, at the margin."
            )
    if result.relaxed:
        moved = [
            f"{Target(target.name, target.kind, nearest)} (not {target.number:.7g})"
            for target in goal.targets
            if (nearest := result.relaxed[target.kind].get(target.name, target.number)) != target.number
        ]
        nearest_known = result.form is None and result.cases is None
        opening = "The nearest targets that hold" if nearest_known else "Targets that the closest meets"
        lines.append(f"{opening}: {', '.join(moved)}.")
    return lines


def _randomisation(result: Result, most: int = 5) -> list[str]:
    """Where the policy draws its action by lot."""
    policy = result.closest
    if isinstance(policy, SegmentPolicy):
        listed = policy.listed()
        return ["The policy, by segment:", *listed[: 2 * most], *["  ..."] * (len(listed) > 2 * most)]
    if not isinstance(policy, TablePolicy):
        return [f"{policy!r}. Run it with policy.episode(rng){', and act(state, paid)' * remembers(policy)}."]
    rows = policy.randomised
    if not len(rows):
        return ["The policy takes one fixed action in each state" + (" and step." if policy.horizon else ".")]
    lines = [f"The policy randomises in {len(rows):,} of {np.count_nonzero(~policy.terminal):,} states:"]
    if policy.horizon:
        lines = [f"The policy randomises at {len(rows):,} of its states and steps:"]
    for row in rows[:most]:
        step, state = divmod(int(row), len(policy.states))
        entries = range(*policy.first_entry[row : row + 2])
        draws = [
            f"{policy.actions[policy.action[entry]]} ({_share(policy.probability[entry])})"
            for entry in entries[:6]
        ]
        when = f"step {step}, " if policy.horizon else ""
        lines.append(
            f"  {when}state {policy.states[state]}: action {' or '.join(draws)}{' ...' * (len(entries) > 6)}"
        )
    return lines + ["  ..."] * (len(rows) > most)


def _share(probability: float) -> str:
    """A share short of 1 is never rounded to 100 %."""
    return "otherwise" if probability >= 0.9995 else f"{100 * probability:.3g} %"


def meaning(found: Result | Frontier) -> str:
    """What the numbers are."""
    kind = found.criterion.describe(found.goal.per_step)
    steps = f", from {found.steps:,} step{'s' * (found.steps != 1)}" if found.steps else ""
    if isinstance(found, Result) and found.resumed:
        steps += " and those of the resumed run" if steps else ", from the steps of the resumed run"
    return f"Values are {kind}{steps}."


def caveats(assumptions: Iterable[str], warnings: Iterable[str]) -> list[str]:
    return [*(f"Assumes: {each}" for each in assumptions), *(f"Warning: {each}" for each in warnings)]
