"""A verdict that holds in every case, or in a share of a posterior, in plain words."""

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.labels import matching
from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.goal import goal_rows
from saddlepoint.results.cases import Cases
from saddlepoint.results.result import Result, Status

_EVERY = {
    "intervals": "for all probabilities within the bounds",
    "scenarios": "in every scenario",
    "game": "whatever the other player does",
}
_STATES_SHOWN = 4


def headline(result: Result, cases: Cases) -> str:
    goal, counted = result.goal, cases.kind == "counts"
    if result.status == Status.UNDECIDED:
        return f"Undecided. {result.reason}"
    opening = result.status.capitalize() + (f", assuming {' and '.join(result.assumed)}" * counted)
    scope = f"in {100 * (result.confidence or 0):g} % of the posterior" if counted else _EVERY[cases.kind]
    if result.status == Status.INFEASIBLE:
        clash = " and ".join(str(target) for target in goal.targets if target.key in result.conflict)
        return f"{opening}: no policy has {clash}{' together' * (len(result.conflict) > 1)} {scope}."
    parts = [f"the targets hold together {scope}"] if goal.targets else []
    if goal.objective is not None:
        proved = result.gap is not None and result.gap <= (result.tol or 0)
        best = ("that they allow" if goal.targets else "that any policy has") if proved else "that was found"
        parts.append(f"{goal.objective} has the best {'mean' if counted else 'worst case'} {best}")
    return f"{opening}: {', and '.join(parts)}."


def table(result: Result, cases: Cases) -> list[list[str]]:
    goal, values, counted = result.goal, result.values, cases.kind == "counts"
    named = {matching(text, values) for text in goal.quantities}
    spanning = f"{100 * (result.confidence or 0):g} % of draws" if counted else "all cases"
    rows = [["objective", "goal", "mean" if counted else "worst case", spanning, ""]]
    for text, wish, target in [*goal_rows(goal), *((name, "", None) for name in values if name not in named)]:
        low, high = (result.intervals or {})[key := matching(text, values) or text]
        value, standing = values[key] if counted or target is None else (low, high)[target.sign < 0], ""
        if target is not None and not counted:
            slack = target.sign * (value - target.number)
            standing = f"{number(slack, 3)} to spare" if slack > 0 else f"misses by {number(-slack, 3)}"
            binds = abs(slack) <= 100 * (result.tol or 0) * abs(target.number) and result.status == Status.MET
            standing = "binds" if binds or slack == 0 else standing
        shown = number(value, 4 if counted else 6) if wish or counted else ""
        rows.append([text, wish, shown, f"{number(low, 4)} to {number(high, 4)}", standing])
    return [row[:-1] for row in rows] if not any(row[-1] for row in rows) else rows


def findings(result: Result, cases: Cases) -> list[str]:
    """The worst case of each quantity, and what refutes the targets."""
    refused, lines = result.status == Status.INFEASIBLE, []
    if cases.share is not None and result.status != Status.UNDECIDED:
        what = "Even a policy that knew each draw could meet them in at most" if refused else "They held in"
        lines.append(f"{what} {100 * cases.share:.1f} % of {cases.draws:,} fresh draws.")
    if refused and cases.witness is not None:
        where = "the case in result.cases.witness"
        lines.append(f"No policy survives {f'scenario {cases.refuting}' if cases.refuting else where}.")
    elif refused and cases.weights is not None and cases.kind == "scenarios":
        lines.append(
            "No policy survives the mix of scenarios in result.cases.weights, as it cannot tell them "
            "apart in time."
        )
    lines += [
        printable(f"The worst scenario for {text} is {name}.") for text, name in cases.scenarios.items()
    ]
    for text, reply in cases.replies.items():
        assert isinstance(reply, TablePolicy)
        live = (~reply.terminal).nonzero()[0]
        moves = [
            f"{reply.actions[reply.action[reply.first_entry[at]]]} in {reply.states[at]}"
            for at in live[:_STATES_SHOWN]
        ]
        rest = ", ... (result.cases.replies)" * bool(len(live) > _STATES_SHOWN or reply.horizon)
        lines.append(printable(f"The worst reply for {text}: {'; '.join(moves)}{rest}."))
    return lines
