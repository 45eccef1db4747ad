"""The words for targets at each step: a table by step, in place of a row and a sentence for each."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from saddlepoint.problems.goal import Target
from saddlepoint.problems.step_targets import at_step, series_of, step_name
from saddlepoint.problems.wording import number
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.goal import limit_of
from saddlepoint.results.result import Result, Status

_MOST_ROWS = 30


def stepped(names: Iterable[str], steps: int | None) -> dict[str, list[str]]:
    """For each quantity that is among `names` at every step, those names."""
    series = series_of(dict.fromkeys(names)) if steps and steps > 1 else {}
    return {
        text: [step_name(text, step) for step in range(steps or 0)]
        for text, own in series.items()
        if len(own) == steps
    }


def describe_by_step(result: Result, describe: Callable[[Result], Description], headline: str) -> Description:
    series = stepped(result.values, result.horizon)
    hidden = {name for names in series.values() for name in names} - {result.goal.objective}
    others = tuple(each for each in result.goal.targets if each.name not in hidden)
    values = {name: value for name, value in result.values.items() if name not in hidden}
    plain = describe(
        result.changed(goal=replace(result.goal, targets=others), values=values, relaxed=None, conflict=())
    )
    tables = [_table(result, text, names) for text, names in series.items()]
    lines = list(plain.trade_offs)
    for text, names in series.items():
        if price := sum(price for (name, _), price in result.prices.items() if name in names):
            lines.append(
                f"Raising the limit on {text} at every step {'adds' if price > 0 else 'takes'} "
                f"{number(abs(price), 4)} "
                f"{'to' if price > 0 else 'from'} {result.goal.objective} per unit, at the margin."
            )
    if result.status == Status.INFEASIBLE and result.relaxed:
        lines.append("The closest policy's values are the nearest targets that hold: see result.relaxed.")
    if result.status == Status.INFEASIBLE and len(result.conflict) > 3:
        headline = (
            f"{headline.partition(':')[0]}: no policy meets the targets on {_conflict(result, hidden)} "
            "together."
        )
    return replace(plain, headline=headline, tables=[*plain.tables, *tables], trade_offs=lines)


def _conflict(result: Result, hidden: set[str]) -> str:
    steps: dict[str, list[str]] = {}
    for name, _ in result.conflict:
        found = at_step(name) if name in hidden else None
        steps.setdefault(found[0] if found else name, []).extend([str(found[1])] if found else [])
    return " and ".join(
        text
        + (f" (step{'s' * (len(own) > 1)} {', '.join(own[:12])}{', ...' * (len(own) > 12)})" if own else "")
        for text, own in steps.items()
    )


def _table(result: Result, text: str, names: list[str]) -> list[list[str]]:
    targets: dict[str, list[Target]] = {name: [] for name in names}
    for target in result.goal.targets:
        targets.get(target.name, []).append(target)
    rows = [["step", text, "goal", "price"]]
    for step, name in enumerate(names):
        asked = " and ".join(map(limit_of, targets[name]))
        price = sum(result.prices.get(each.key, 0) for each in targets[name])
        rows.append(
            [str(step), number(result.values[name], 4 if result.confidence else 6), asked, number(price, 4)]
        )
    if len(names) > _MOST_ROWS:
        rows[11:-10] = [["..."] * 4]
    return rows if result.prices else [row[:3] for row in rows]
