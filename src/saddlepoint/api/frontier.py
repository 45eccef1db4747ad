"""`frontier`: the trade-off between objectives, from a model, a simulator or a log."""

from collections.abc import Iterable, Mapping
from typing import Any

from saddlepoint.models.frontier import Frontier
from saddlepoint.models.goal import Goal
from saddlepoint.models.log import Record
from saddlepoint.targets.frontiers.request import Request
from saddlepoint.targets.frontiers.solving import model_frontier


def frontier(
    source: Any,
    objectives: Iterable[str] | None = None,
    *,
    minimize: str | Iterable[str] = (),
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    per_step: bool = False,
    tol: float | None = None,
    time_limit: float | None = None,
    **sampling: Any,
) -> Frontier:
    goal = Goal.parse({"at_least": at_least, "at_most": at_most, "per_step": per_step})
    request = Request.parse(objectives, minimize, goal, tol, time_limit)
    if isinstance(source, Record):
        from saddlepoint.learning.frontiers.from_log import log_frontier

        return log_frontier(source, request, **sampling)
    return model_frontier(source, request)
