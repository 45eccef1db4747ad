"""The words for a policy of a given form: the rule itself, and the price of its simplicity."""

from saddlepoint.policies.formed import DecisionTreePolicy, RulePolicy
from saddlepoint.problems.wording import number
from saddlepoint.report.text.markup import Cells
from saddlepoint.results.result import Result, Status, Values


def policies_ruled_out(result: Result) -> str:
    """Which policies an "infeasible" speaks of."""
    if result.form is None or not result.form.refutes:
        return "policy"
    return "deterministic policy" if result.form.ends else "listed setting of the rule"


def standing(result: Result) -> str:
    """What is proved of the objective, in a clause."""
    form, goal = result.form, result.goal
    assert form is not None
    most = "most" if goal.maximize else "least"
    among = "any deterministic policy" if form.ends else "any policy"
    among += " that meets them" * bool(goal.targets)
    if result.gap is None:
        return "better policies are not ruled out"
    if result.gap <= (result.tol or 0):
        return f"{goal.objective} is the {most} of {among}"
    return f"{goal.objective} is within {_share(result.gap)} of the {most} of {among}"


def _share(share: float) -> str:
    return f"{number(100 * share, 3)} %"


def simplicity(result: Result) -> list[str]:
    """What the form costs."""
    form, objective = result.form, result.goal.objective
    if form is None or form.ideal is None or objective is None:
        return []
    if result.status != Status.MET:
        return [f"A policy of another form meets the targets, with {objective} {number(form.ideal)}."]
    if (price := abs(result.values[objective] - form.ideal)) <= (result.tol or 0) * abs(form.ideal):
        return ["This form costs nothing: no policy of another does better."]
    return [
        f"The best policy of any form has {objective} {number(form.ideal)}, so this form costs "
        f"{number(price, 3)}."
    ]


def ladder_table(result: Result) -> Cells:
    """What more leaves buy. Sizes that gain nothing are left out."""
    form, objective = result.form, result.goal.objective
    if form is None or len(form.ladder) < 2:
        return []
    names = list(dict.fromkeys(result.goal.quantities))
    rows = [["leaves", *names, "targets" + ", as estimated" * bool(result.confidence), "from the best"]]
    for rung in form.ladder:
        values = Values(rung.values)
        behind = (
            _share(abs(values[objective] / form.ideal - 1)) if objective and form.ideal and rung.met else ""
        )
        rows.append(
            [
                str(rung.leaves),
                *(number(values[name]) for name in names),
                "met" if rung.met else "missed",
                behind,
            ]
        )
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in used] for row in rows]


def rule_lines(result: Result) -> list[str]:
    """Empty unless the policy is a tree or a rule. Indented lines are to be shown as they are."""
    policy, form = result.closest, result.form
    if isinstance(policy, DecisionTreePolicy):
        lines = [f"The policy is a tree of {policy.leaves} {'leaf' if policy.leaves == 1 else 'leaves'}:"]
        lines += ["  " + line for line in policy.tree.lines()]
        return lines + ["Where that action is not available, it takes the nearest that is."] * bool(
            len(policy.exceptions)
        )
    if not isinstance(policy, RulePolicy) or form is None:
        return []
    among = f"all {form.tried:,} listed settings" if form.exhaustive else f"{form.tried:,} settings tried"
    best = "best" if result.confidence is None else "one chosen"
    return [
        "The policy is the rule" + f", at the {best} of {among}" * (form.tried > 1) + ":",
        f"  {policy!r}",
    ]
