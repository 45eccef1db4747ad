"""A goal as the first two columns of a table."""

from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.wording import number


def limit_of(target: Target) -> str:
    return f"{target.kind.replace('_', ' ')} {number(target.number, 7)}"


def goal_rows(goal: Goal) -> list[tuple[str, str, Target | None]]:
    """The objective, then each target: its quantity, what is asked of it, and the target if it is one."""
    aim = [(goal.objective, "maximise" if goal.maximize else "minimise", None)] if goal.objective else []
    return [*aim, *((each.name, limit_of(each), each) for each in goal.targets)]
