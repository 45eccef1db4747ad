"""`frontier`: the trade-off between objectives, from a model, a simulator or a log."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from saddlepoint.api.learn import opened, refuse
from saddlepoint.models.errors import InputError
from saddlepoint.models.frontier import Frontier
from saddlepoint.models.goal import Goal
from saddlepoint.models.labels import matching
from saddlepoint.models.log import Record
from saddlepoint.models.mdp import MDP
from saddlepoint.targets.frontiers.request import Request
from saddlepoint.targets.frontiers.solving import model_frontier

_NO_TABLE = "A frontier needs states that can be listed. Round them, or use learn for one goal at a time."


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
    discount: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    confidence: float = 0.95,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    episode_limit: int | None = None,
    reward_names: Sequence[str] | None = None,
    actions: Any = None,
    start: Any = None,
    n_jobs: int = 1,
) -> Frontier:
    """The best that can be had of two or more objectives together, with a policy for every point.

    Objectives that are not in `minimize` are maximised, and every point meets the targets. `tol` is the gap
    to reach, as a share of each objective's span; without it, a small frontier is found whole.

    `source` is an `MDP`, or a simulator or log as for `learn`, whose keywords then apply. `reward_names`
    names the entries of a simulator's vector reward, and so do `objectives` that it does not know.
    """
    goal = Goal.parse({"at_least": at_least, "at_most": at_most, "per_step": per_step})
    request, source = Request.parse(objectives, minimize, goal, tol, time_limit), opened(source)
    terms: dict[str, Any] = {"discount": discount, "ranges": ranges, "episode_limit": episode_limit}
    simulating: dict[str, Any] = {"steps": steps, "reward_names": reward_names, "actions": actions}
    if isinstance(source, MDP):
        terms["discount"] = None if discount == source.discount else discount
        refuse("a known model", **terms, **simulating, start=start)
        return model_frontier(source, request)
    terms |= {"seed": seed, "confidence": confidence}
    if isinstance(source, Record):
        from saddlepoint.learning.frontiers.from_log import log_frontier

        refuse("a log", **simulating)
        if source.measured:
            raise InputError(f"The log's states are measurements. {_NO_TABLE}")
        return log_frontier(source, request, **terms, start=start)
    refuse("a simulator, which draws its own", start=start)
    return _simulated(source, request, reward_names, actions, terms | {"steps": steps, "n_jobs": n_jobs})


def _simulated(source: Any, request: Request, reward_names: Any, actions: Any, terms: Any) -> Frontier:
    from saddlepoint.environments.simulator import Simulator
    from saddlepoint.learning.frontiers.from_simulator import simulator_frontier

    simulator = Simulator(source, reward_names, actions, request.names)
    if simulator.continuous:
        raise InputError(f"The observations are continuous. {_NO_TABLE}")
    asked, own = request.objectives or (), simulator.objectives
    if reward_names is None and len(asked) == len(own) and not all(matching(name, own) for name in asked):
        request.axes(asked)  # Refuses a name that is given twice.
        simulator.objectives, request = asked, replace(request, objectives=None)
    return simulator_frontier(simulator, request, terms)
