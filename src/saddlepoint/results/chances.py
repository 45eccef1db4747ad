"""A chance is a sum of many rounded terms, or has an interval around it. Neither may leave [0, 1]."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR
from saddlepoint.problems.risks import risks_in
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Values

Answer = TypeVar("Answer", Values, Result, Frontier)


def with_chances_clipped(answer: Answer, model: MDP, per_step: bool) -> Answer:
    """`model` is the user's own, without the objectives that a goal adds."""
    if isinstance(answer, Frontier):
        names = _chances(answer.objectives, model, per_step)
        return _frontier(answer, names) if names else answer
    if isinstance(answer, Result):
        names = _chances(answer.values or [answer.goal.objective or ""], model, per_step)
        return _result(answer, names) if names else answer
    names = _chances(answer, model, per_step)
    answer.update(_clipped(answer, names))
    if answer.intervals:
        answer.intervals = _clipped(answer.intervals, names)
    return answer


def _chances(texts: Iterable[str], model: MDP, per_step: bool) -> set[str]:
    """Those written as one, and the terminal states and groups, which pay 1 once unless that is a rate."""
    added = [text for text in texts if text not in model.objectives]
    rates = model.duration is not None and (per_step or model.average)
    ends = {
        text for text in added if not rates and (text in model.groups or model.states.find(text) is not None)
    }
    return ends | {
        text for text, risk in risks_in(added, model.objectives).items() if not isinstance(risk, CVaR)
    }


def _clipped(by_name: Any, names: set[str]) -> Any:
    """Of numbers or of pairs of them."""

    def clip(value: Any) -> Any:
        return tuple(map(clip, value)) if isinstance(value, tuple) else float(np.clip(value, 0, 1))

    return by_name and {name: clip(value) if name in names else value for name, value in by_name.items()}


def _result(result: Result, names: set[str]) -> Result:
    def table(name: str) -> Floats:
        own = getattr(result, name)
        return frozen(np.where(np.isinf(own), own, own.clip(0, 1)))

    tables = ("state_values", "q_values") if result.goal.objective in names else ()
    moved = {
        each.key
        for each in result.goal.targets
        if result.relaxed and result.relaxed[each.kind][each.name] != each.number
    }
    return result.changed(
        values=_clipped(result.values, names),
        intervals=_clipped(result.intervals, names),
        relaxed=result.relaxed
        and {
            kind: _clipped(own, {name for name in names if (name, kind) in moved})
            for kind, own in result.relaxed.items()
        },
        **{name: lambda name=name: table(name) for name in tables if vars(result)[name] is not None},
    )


def _frontier(found: Frontier, names: set[str]) -> Frontier:
    chance, ends = np.array([name in names for name in found.objectives]), found.intervals
    return replace(
        found,
        points=np.where(chance, found.points.clip(0, 1), found.points),
        intervals=None if ends is None else np.where(chance[:, None], ends.clip(0, 1), ends),
        ranges=_clipped(found.ranges, names),
    )
