"""A result beside today's rule."""

from typing import Any

from saddlepoint.api.evaluate import evaluate
from saddlepoint.formats.saved.fields import by_kind
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.wording import number
from saddlepoint.report.text.goal import goal_rows
from saddlepoint.report.text.markup import Cells
from saddlepoint.results.result import Result, Values

_STANDINGS = {True: "met", False: "missed", None: "undecided"}


def comparison(result: Result, model: MDP | None, baseline: Any) -> tuple[str, Cells]:
    """A sentence and a table. `baseline` is what `evaluate` returned, or with a model, any policy."""
    goal, today = result.goal, baseline
    if not isinstance(baseline, Values):
        if model is None:
            raise InputError(
                "Without a model, the baseline must be what evaluate(...) returns for that rule."
            )
        targets: dict[str, Any] = by_kind({each.key: each.number for each in goal.targets})
        today = evaluate(model, baseline, quantities=goal.quantities, per_step=goal.per_step, **targets)
    rows, judged = (
        [["objective", "goal", "today", "", "this policy", "change"]],
        today.goal.targets if today.goal else (),
    )
    for name, wish, target in goal_rows(goal):
        try:
            old, new = today[name], result.values[name]
        except KeyError:
            raise InputError(
                f'The baseline has no value of "{name}". Evaluate it with the same goal.'
            ) from None
        standing = _STANDINGS[today.met[target.key]] if target and target in judged else ""
        share = f" ({100 * (new - old) / abs(old):+.4g} %)" if old else ""
        rows.append([name, wish, number(old), standing, number(new), f"{new - old:+,.4g}{share}"])
    missed = [str(row[0]) for row in rows if row[3] == "missed"]
    if missed:
        return f"Today's rule misses the target on {' and on '.join(missed)}.", rows
    held = goal.targets and sum(row[3] == "met" for row in rows) == len(goal.targets)
    return "Today's rule meets every target." if held else "Today's rule, beside this policy.", rows
