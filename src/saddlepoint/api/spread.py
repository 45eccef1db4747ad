"""`spread`: how a policy's outcomes vary from one episode to the next."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.api.opening import opened, refuse
from saddlepoint.api.policies import loaded, policy_for_units, policy_on, runnable
from saddlepoint.planning.evaluation import occupancy, strategy_of
from saddlepoint.planning.narrowed import narrowed
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.errors import InputError, number_between, whole_number
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import factors_of
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.question import Question
from saddlepoint.problems.risks import posed_risks
from saddlepoint.problems.seeds import seeded
from saddlepoint.problems.step_targets import names_steps, spelled_out
from saddlepoint.results.result import Result
from saddlepoint.results.spread import Spread
from saddlepoint.results.timing import plain_policy
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.risk import spreading
from saddlepoint.sources.risk.walking import followed
from saddlepoint.sources.simulator.rollouts.environment_runs import EnvironmentRuns
from saddlepoint.sources.simulator.rollouts.model_runs import ModelRuns
from saddlepoint.sources.simulator.rollouts.outcomes import NEGLIGIBLE, Effort, run_episodes
from saddlepoint.sources.simulator.sampler import Terms, sampling

EPISODES, LENGTH = 10_000, 1_000
_ON_A_MODEL, _IN_AN_ENVIRONMENT = Effort(EPISODES, 10_000_000, 30), Effort(EPISODES, 200_000, 10)
_LONGEST_EPISODE = 2_000_000


def spread(
    source: Any,
    policy: Any,
    *,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    per_step: bool | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    length: float | None = None,
    seed: int | None = None,
    **terms: Any,
) -> Spread:
    """Simulate a policy: each objective's quantiles, and the share of episodes that miss each target.

    `source` is an `MDP`, or an environment with `learn`'s `discount`, `objectives`, `actions` and
    `episode_limit`. `policy` is anything that `evaluate` takes. A `Result` brings its targets, unless others
    are given. There are 10,000 `episodes` by default, or fewer if they are long; none begins after `steps`.
    For long-run averages, an outcome is the mean over `length` steps of a process that has long been running.
    Where the model has durations, `length` is in units of time.
    """
    policy = loaded(policy)
    if not isinstance(source, Fleet) and isinstance(source := opened(source), LogSummary):
        raise InputError(
            "A log cannot run a new policy, so it shows no spread. Give a model or an environment."
        )
    if length is not None and not (isinstance(source, MDP) and source.average):
        raise InputError("length is for long-run averages: these episodes have their own.")
    targets: Any = {"at_least": at_least, "at_most": at_most}
    known = isinstance(source, MDP | Fleet)
    goal = _goal(
        policy,
        Goal.parse(spelled_out(targets, source.objectives, source.criterion) if known else targets),
        per_step,
    )
    if isinstance(source, Fleet) or (known and names_steps(goal.quantities, source.objectives)):
        from saddlepoint.api.fleets import spread_fleet

        refuse("a fleet, or targets at each step", steps=steps, **terms)
        return spread_fleet(source, policy_for_units(source, policy), goal, episodes, seed)
    risks = [text for text in goal.quantities if is_risk(text, getattr(source, "objectives", ()))]
    plain = tuple(each for each in goal.targets if each.name not in risks)
    goal = replace(goal, objective=None if goal.objective in risks else goal.objective, targets=plain)
    effort = _ON_A_MODEL if isinstance(source, MDP) else _IN_AN_ENVIRONMENT
    if episodes is not None:
        within_limit("simulated episodes", episodes := whole_number(episodes, "episodes"))
        effort = Effort(episodes, math.inf)
    if steps is not None:
        effort = Effort(effort.episodes, whole_number(steps, "steps"))
    rng = seeded(seed)
    terms = {name: value for name, value in terms.items() if value is not None}
    if not isinstance(source, MDP):
        return spreading.in_sample(_in_environment(source, policy, goal, effort, terms, rng), risks)
    if terms:
        raise InputError(f"A model is simulated as it was built: leave out {', '.join(terms)}.")
    model = source.including(policy.values) if isinstance(policy, Result) else source
    model = model.including(goal.names)
    policy = policy_on(model, policy)
    posed_risks(model, risks)  # Refuses those that have no meaning.
    if model.duration is not None:
        return _in_time(EqualSteps.of(model, goal.per_step), policy, goal, effort, length, rng)
    if goal.targets:
        Question.pose(model, goal)  # Refuses targets that have no meaning.
    stretch = whole_number(LENGTH if length is None else length, "length") if model.average else None
    within_limit("steps in a horizon", stretch or 0)
    return spreading.on_model(_on_model(model, policy, goal, effort, stretch, rng), model, policy, risks)


def _goal(policy: Any, stated: Goal, per_step: bool | None) -> Goal:
    goal = policy.goal if isinstance(policy, Result) else stated
    if goal.targets and not stated.targets and per_step not in (None, goal.per_step):
        raise InputError("per_step would change the units of the result's targets: state the targets too.")
    return replace(
        goal, targets=stated.targets or goal.targets, per_step=goal.per_step if per_step is None else per_step
    )


def _on_model(
    model: MDP, policy: Policy, goal: Goal, effort: Effort, length: int | None, rng: np.random.Generator
) -> Spread:
    needed = length or model.criterion.steps_until(NEGLIGIBLE)
    limit = int(min(needed, _LONGEST_EPISODE))
    mixture, runs = MixturePolicy.of(policy), []
    for member in mixture.members:
        if isinstance(member, MemoryPolicy):
            running, strategy = followed(model, member.restated(model.states, model.actions, model.criterion))
        else:
            running, strategy = model, _strategy(model, member)
            if factors_of(model):
                part, strategy = narrowed(model, strategy, model.needed_start, by_outcome=True)
                running = part.model
        if model.average:
            running = running.changed(
                start=np.bincount(running.pairs.state, occupancy(running, strategy).clip(0))
            )
        runs.append(
            run_episodes(ModelRuns(running, model.discount, counting=False), strategy, limit, effort, rng)
        )
    totals, _, ended = _one_of_each(mixture, runs, rng)
    unit = 1 / length if length else Question(model, goal).unit
    outcomes = dict(zip(model.objectives, unit * totals.T, strict=True))
    return Spread(outcomes=outcomes, goal=goal, length=length, cut_off=int(np.sum(~ended)) * (limit < needed))


def _strategy(model: MDP, policy: Policy) -> Strategy:
    return strategy_of(model, aligned(policy, model))


def _one_of_each(mixture: MixturePolicy, runs: list[Any], rng: np.random.Generator) -> list[np.ndarray]:
    """Every member has run each episode, and one member's is drawn."""
    count = min(len(run[0]) for run in runs)
    drawn = rng.choice(len(runs), count, p=mixture.shares / mixture.shares.sum()), np.arange(count)
    return [np.array([each[:count] for each in part])[drawn] for part in zip(*runs, strict=True)]


def _in_time(
    steps: EqualSteps,
    policy: Policy,
    goal: Goal,
    effort: Effort,
    length: float | None,
    rng: np.random.Generator,
) -> Spread:
    from saddlepoint.sources.simulator.rollouts.timed_runs import run_in_time

    model, mixture, runs = steps.timed, MixturePolicy.of(policy), []
    if goal.targets:
        Question.pose(steps.plain, goal)  # Refuses targets that have no meaning.
    if length is not None and not (length := number_between(length, "length", 0, 1e100)):
        raise InputError("length must be above 0.")
    for member in mixture.members:
        strategy, first = _strategy(model, member), np.zeros(len(model.pairs.action))
        first[strategy.pair] = strategy.flows(model.needed_start)
        if steps.pace is not None:
            by_time = occupancy(steps.plain, _strategy(steps.plain, plain_policy(steps, member))).clip(0)
            by_step, lengths = (
                by_time * steps.pace,
                model.pairs.rewards_on(model.objectives.index(str(model.duration))),
            )
            # An exponential time can be joined at any moment, and any other only as it begins.
            first = by_step if model.events is None else by_time
            length = length or float(f"{LENGTH * by_step @ lengths / by_step.sum():.0e}") or 1.0
        running = model
        if factors_of(model):
            part, strategy = narrowed(model, strategy, model.needed_start, by_outcome=True)
            running, first = part.model, first[part.pairs]
        runs.append(run_in_time(running, strategy, first, length, _LONGEST_EPISODE, effort, rng))
    totals, cut = _one_of_each(mixture, runs, rng)
    outcomes = dict(zip(model.objectives, totals.T, strict=True))
    return Spread(
        outcomes=outcomes, goal=goal, length=length, cut_off=int(cut.sum()), duration=model.duration
    )


def _in_environment(
    source: Any, policy: Any, goal: Goal, effort: Effort, terms: dict[str, Any], rng: np.random.Generator
) -> Spread:
    if stray := terms.keys() - {"discount", "objectives", "actions", "episode_limit"}:
        raise InputError(f"spread takes no {stray.pop()}.")
    if isinstance(policy, Result):
        terms = {"discount": policy.discount, "objectives": policy.rewards or None} | terms
    terms = (
        {"episode_limit": policy.horizon} | terms if isinstance(policy, Result) and policy.horizon else terms
    )
    with sampling(source, goal, Terms(**terms), counting=False) as sampler:  # type: ignore[typeddict-item]
        assert not isinstance(sampler.source, MDP)
        sampler.branch(rng := rng.spawn(1)[0], follows=False)
        for target in goal.targets:
            target.parts(sampler.objectives)
        needed = sampler.limit or sampler.criterion.steps_until(NEGLIGIBLE)
        limit = int(min(needed, terms.get("episode_limit", _LONGEST_EPISODE)))
        runs = EnvironmentRuns(sampler.source, sampler.discount, counting=False, rejoining=False)
        totals, lengths, ended = run_episodes(runs, runnable(policy), limit, effort, rng)
    # At discount 1, totals end at the limit that the environment or the user set.
    chosen_limit = sampler.limit is not None and (sampler.source.limit or "episode_limit" in terms)
    cut_off = 0 if chosen_limit else np.sum(~ended & ((lengths < needed) | (sampler.discount == 1)))
    outcomes = dict(zip(sampler.objectives, sampler.criterion.unit(goal.per_step) * totals.T, strict=True))
    return Spread(outcomes=outcomes, goal=goal, cut_off=int(cut_off))
