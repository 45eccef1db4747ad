"""`frontier`: the trade-off between objectives, from a model, a simulator or a log."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from saddlepoint.api.opening import opened, refuse
from saddlepoint.api.ratio_frontier import has_ratio_axis, ratio_frontier
from saddlepoint.problems.combinations import is_combination
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import matching
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.results.chances import with_chances_clipped
from saddlepoint.results.frontier import Frontier
from saddlepoint.sources.assumptions import ASSUMPTIONS, NOISELESS
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.targets.frontiers.certify import certify_frontier

_NO_TABLE = "A frontier needs states that can be listed. Round them, or use learn for one goal at a time."


def frontier(
    source: Any,
    objectives: Iterable[str] | None = None,
    *,
    minimize: str | Iterable[str] = (),
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    per_step: bool = False,
    form: str | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
    discount: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    confidence: float = 0.95,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    total_ranges: Mapping[str, tuple[float, float]] | None = None,
    assume: Iterable[str] | None = None,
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
    A model or a log takes no `steps`, so it is within any limit on them.

    With `form="deterministic"`, a model's points are the best of the policies without dice.
    """
    goal = Goal.parse({"at_least": at_least, "at_most": at_most, "per_step": per_step})
    request, source = Request.parse(objectives, minimize, goal, tol, time_limit), opened(source)
    if form is not None and (form != "deterministic" or not isinstance(source, MDP)):
        raise InputError(
            'The one form of a frontier is "deterministic", on a known model. Otherwise, use solve or learn '
            "with the form, once for each value of a target."
        )
    terms: Any = {
        "discount": discount,
        "ranges": ranges,
        "total_ranges": total_ranges,
        "assume": assume,
        "episode_limit": episode_limit,
    }
    simulating: dict[str, Any] = {"reward_names": reward_names, "actions": actions}
    if isinstance(source, MDP):
        terms["discount"] = None if discount == source.discount else discount
        refuse("a known model", **terms, **simulating, start=start)
        return with_chances_clipped(_on_model(source, request, form), source, per_step)
    terms |= {"seed": seed, "confidence": confidence}
    if isinstance(source, LogSummary):
        from saddlepoint.sources.log.setting import Setting
        from saddlepoint.sources.log.source import LogSource

        refuse("a log", **simulating)
        if source.measured:
            raise InputError(f"The log's states are measurements. {_NO_TABLE}")
        return certify_frontier(request, LogSource(Setting.of(source, terms | {"start": start}), goal))
    refuse("a simulator, which draws its own", start=start)
    return _simulated(source, request, reward_names, actions, terms | {"steps": steps, "n_jobs": n_jobs})


def _on_model(model: MDP, request: Request, form: str | None) -> Frontier:
    if any(is_risk(text, model.objectives) for text in request.names):
        from saddlepoint.sources.risk.frontier import risk_frontier

        return risk_frontier(model, request)
    if has_ratio_axis(model, request):
        refuse("a frontier with a ratio on an axis", form=form)
        return ratio_frontier(model, request)
    if form is not None:
        from saddlepoint.forms.frontier import deterministic_frontier

        return deterministic_frontier(model, request)
    if model.duration is not None:
        from saddlepoint.api.timing import frontier_in_time

        return frontier_in_time(model, request)
    return certify_frontier(request, KnownModel.for_frontier(model, request))


def _simulated(source: Any, request: Request, reward_names: Any, actions: Any, terms: Any) -> Frontier:
    from saddlepoint.environments.simulator import Simulator
    from saddlepoint.sources.simulator.frontier import SimulatorFrontier
    from saddlepoint.sources.simulator.noiseless import noiseless_frontier
    from saddlepoint.sources.simulator.sampler import sampling

    simulator = Simulator(source, reward_names, actions, request.names)
    for text in request.names:
        if is_risk(text, simulator.objectives):
            raise InputError(
                f'A frontier with "{text}" needs a known model. From a simulator, call learn with a target '
                "on it for each level of risk."
            )
    if simulator.continuous:
        raise InputError(f"The observations are continuous. {_NO_TABLE}")
    if reward_names is None and request.objectives:
        request.axes(known := _renamed(simulator.objectives, request.objectives))  # Refuses a repeated name.
        simulator.objectives = known
    request.axes(simulator.objectives)
    with sampling(simulator, request.goal, terms, usable=ASSUMPTIONS) as sampler:
        (source := SimulatorFrontier(sampler)).announce(request.goal)
        exact = noiseless_frontier(sampler, request) if NOISELESS in sampler.assumed else None
        if exact is not None:
            return exact
        source.assumed = tuple(each for each in sampler.assumed if each != NOISELESS)
        found = certify_frontier(request, source)
    if NOISELESS not in sampler.assumed:
        return found
    noisy = 'The simulator is not "noiseless": an action had two outcomes. So its points were sampled.'
    return replace(found, warnings=(*found.warnings, noisy))


def _renamed(own: tuple[str, ...], asked: tuple[str, ...]) -> tuple[str, ...]:
    """A simulator's objectives, under the `asked` names if those are new ones for its reward's entries."""
    if all(is_combination(name, own) for name in asked):
        return own
    # A cost from `info` follows the entries, and the mere name "cost" makes a simulator look for one.
    entries, beside = own[: len(asked)], own[len(asked) :]
    if len(entries) < len(asked) or beside not in ((), ("cost",)):
        return own
    if any(matching(name, entries) not in (None, entry) for name, entry in zip(asked, entries, strict=True)):
        return own  # Its own names in another order, with one mistyped: renaming would swap their meanings.
    return (*asked, *("cost in info" if matching(name, asked) else name for name in beside))
