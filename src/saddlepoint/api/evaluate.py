"""`evaluate`: what a given policy earns on a model, in a simulator or by the evidence of a log."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from saddlepoint.api.opening import opened
from saddlepoint.api.policies import loaded, policy_for_units, policy_on, runnable
from saddlepoint.planning.evaluation import whole_totals
from saddlepoint.policies.formed import Call
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.mixture import FunctionPolicy, MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import mentioned
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.frontier_request import names_in
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.step_targets import by_units_or_steps, names_steps, spelled_out
from saddlepoint.problems.uncertain.models import as_set
from saddlepoint.results.chances import with_chances_clipped
from saddlepoint.results.result import Result, Values
from saddlepoint.results.timing import plain_policy, redrawing
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.targets.standing import judged

_STEPS = 100_000


def evaluate(
    source: Any,
    policy: Any,
    *,
    quantities: str | Iterable[str] = (),
    maximize: str | None = None,
    minimize: str | None = None,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    per_step: bool = False,
    **sampling: Any,
) -> Values:
    """The policy's value on every objective and on `quantities`, such as "filled / demand", from the start.

    `source` is an `MDP`, for exact values; or a Gymnasium environment, a function that makes one, or a
    `Log`, for estimates with `intervals`. Those take the keywords of `learn` that concern sampling, such
    as `discount` and `confidence`.

    `policy` is a `Policy`; a `Result`, for its best policy; probabilities (S, A) or (T, S, A); actions
    (S,); a dict of an action, or of probabilities by action, for each state; or a frame or file that
    holds a policy's table or a saved result; or a function of the state.

    With a goal, as for `solve`, `met` says which targets the policy meets, and `status` whether all.
    """
    policy = loaded(policy)
    source = source if isinstance(source, Fleet) or as_set(source) is not None else opened(source)
    targets = {"at_least": at_least, "at_most": at_most}
    arguments: Any = {"maximize": maximize, "minimize": minimize, **targets, "per_step": per_step}
    if isinstance(source, MDP | Fleet) and by_units_or_steps(arguments, source.objectives):
        arguments = spelled_out(arguments, source.objectives, source.criterion)
    goal = Goal.parse(arguments)
    asked = (*names_in(quantities, "quantities"), *goal.quantities)
    if (models := as_set(source)) is not None:
        from saddlepoint.api.uncertain import evaluate_uncertain

        given = policy_on(models.covering(), policy)
        stated = policy.goal if isinstance(policy, Result) else None
        values = evaluate_uncertain(
            models, given, stated, asked, per_step, sampling | (targets if goal.targets else {})
        )
        return judged(with_chances_clipped(values, models.nominal, per_step), goal)
    if isinstance(source, MDP) and not isinstance(policy, Result):
        policy = policy_on(source, policy)
    named = [*(policy.goal.quantities if isinstance(policy, Result) else ()), *asked]
    if isinstance(source, Fleet) or (isinstance(source, MDP) and names_steps(named, source.objectives)):
        from saddlepoint.api.fleets import evaluate_fleet

        values = evaluate_fleet(source, policy_for_units(source, policy), named, per_step, sampling, evaluate)
        return judged(values, goal, None if values.intervals else Values)
    values = _by_objective(source, policy, asked, per_step, sampling)
    own = policy.goal.listed(list(values)) if isinstance(policy, Result) else []
    values = values.including([*own, *asked])
    if not isinstance(source, MDP):
        return judged(values, goal)
    return judged(values, goal, lambda: _exact(_in_magnitude(source), policy, asked, per_step))


def _in_magnitude(model: MDP) -> MDP:
    pairs = model.pairs.in_magnitude()
    return model.changed(pairs=pairs, final=None if model.final is None else np.abs(model.final))


def _by_objective(source: Any, policy: Any, asked: tuple[str, ...], per_step: bool, sampling: Any) -> Values:
    if isinstance(source, MDP):
        if sampling:
            raise InputError(
                f"A model is evaluated exactly, as it was built: leave out {', '.join(sampling)}."
            )
        return with_chances_clipped(_exact(source, policy, asked, per_step), source, per_step)
    if isinstance(source, LogSummary):
        from saddlepoint.api.logs import evaluate_on_log

        policy = runnable(policy, source.states, source.actions, source.terminal)
        return evaluate_on_log(source, policy, asked, per_step, sampling)
    if isinstance(policy, Result):
        logged = {f"logged {name}" for name in policy.behaviour or ()}
        own = {
            "discount": policy.discount,
            "objectives": [name for name in policy.rewards if name not in logged] or None,
            "episode_limit": policy.horizon,
        }
        sampling = own | {name: value for name, value in sampling.items() if value is not None}
        asked = (*policy.goal.quantities, *asked)
    if any(is_risk(text, getattr(source, "objectives", ())) for text in asked):
        from saddlepoint.sources.risk.learning import sampled_risks

        terms = sampling | {"steps": _STEPS if sampling.get("steps") is None else sampling["steps"]}
        return sampled_risks(source, runnable(policy), Goal(per_step=per_step), asked, terms, _sampled)
    return _sampled(source, runnable(policy), Goal(per_step=per_step), sampling)


def _sampled(simulator: Any, policy: Any, goal: Goal, terms: Any) -> Values:
    from saddlepoint.sources.simulator.sampler import sampling
    from saddlepoint.sources.simulator.source import GivenPolicy
    from saddlepoint.targets.verdict import values_of

    terms = terms | {"steps": _STEPS if terms.get("steps") is None else terms["steps"]}
    with sampling(simulator, goal, terms, counting=False) as sampler:
        # With the seed that the policy was learned by, it must not meet the same episodes.
        sampler.branch(sampler.rng.spawn(1)[0], follows=_may_be_learned(policy))
        source = GivenPolicy(sampler)
        trial = source.evaluate(policy, source.linear(goal), 1 - source.risk.confidence)
    if not trial.evidence.episodes:
        raise InputError(f"An episode can take {sampler.length:,} steps: give more steps than that.")
    values = values_of(source, trial, goal.per_step)
    values.warnings += (sampler.replays,) if sampler.replays else ()
    return values


def _may_be_learned(policy: Any) -> bool:
    """Whether it may come from an environment's episodes, unlike a function or a table for a model."""
    if isinstance(policy, FunctionPolicy) and isinstance(policy.function, Policy | Call):
        return _may_be_learned(policy.function)
    return (
        policy.unseen_action is not None if isinstance(policy, TablePolicy) else not isinstance(policy, Call)
    )


def _exact(model: MDP, policy: Any, asked: tuple[str, ...], per_step: bool) -> Values:
    if isinstance(policy, Result):
        # Its goal may have made an objective of a terminal state.
        model, asked = model.including(policy.values), (*policy.goal.quantities, *asked)
    model = model.including(name for text in asked for name in mentioned(text))
    policy = policy_on(model, policy)
    if any(is_risk(text, model.objectives) for text in asked):
        from saddlepoint.sources.risk.evaluation import with_risks

        return with_risks(_exact(model, policy, (), per_step), model, policy, asked, per_step)
    if model.duration is not None:
        steps = EqualSteps.of(model, per_step)
        values = _exact(steps.plain, plain_policy(steps, policy), (), per_step)
        values.warnings = redrawing(steps, policy)
        return values
    unit, earned = model.criterion.unit(per_step), _totals(model, policy)
    return Values(zip(model.objectives, (unit * earned).tolist(), strict=True))


def _totals(model: MDP, policy: Policy) -> Floats:
    if isinstance(policy, MixturePolicy):
        drawn = np.flatnonzero(policy.shares)
        return policy.shares[drawn] @ np.array([_totals(model, policy.members[each]) for each in drawn])
    if isinstance(policy, MemoryPolicy):
        from saddlepoint.sources.risk.measuring import guides_of, means

        return means(model, guides_of(model, policy), 1.0)
    table = aligned(policy, model)
    if model.endless:  # No goal says where to rest, so a total may be infinite.
        model = model.changed(counted=())
    return whole_totals(model, table)
