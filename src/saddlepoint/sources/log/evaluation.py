"""`evaluate` on a log: a given policy's values with intervals, beside those of what was done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.formed import acting_in
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.segments import SegmentPolicy
from saddlepoint.problems.arrays import owners
from saddlepoint.problems.errors import InputError, finite_number, quoted, unknown
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.results.result import Values
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.relative import Baseline
from saddlepoint.sources.log.replay import Replay
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.source import LogSource
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.targets.verdict import values_of

NOT_CHOSEN_HERE = "the policy was not chosen by looking at this log."
GUESSES = "The intervals allow for any outcome of what was not logged, and the values are guesses."


def evaluate_by_replay(
    setting: Setting, policy: Policy | Callable[[Any], Any], quantities: Sequence[str], per_step: bool
) -> Values:
    """The intervals hold for a policy that was not chosen by looking at this log."""
    log, comparison = setting.log, Comparison(setting.ranges, quantities)
    baseline = Baseline(setting, comparison) if comparison.columns else None
    source, choices = LogSource(setting, Goal()), _choices(log, policy, setting.horizon)
    estimate = LogModel(log.counts, setting, setting.start, also=choices)
    strategy, pairs = estimate.strategy(choices), estimate.pairs
    visits = estimate.visits(strategy, setting.discount)
    silent = np.append(log.visits > 0, False)
    silent[choices.state] = False
    for state in pairs.state[(visits > 1e-12) & silent[pairs.state]][:1]:
        raise InputError(f"The policy comes to state {quoted(log.states[state])}, but has no action for it.")
    risk = 1 - setting.confidence - (baseline.risk if baseline else 0)
    risks = np.full(setting.ranges.ends.shape, risk / setting.ranges.ends.size)
    every = np.ones(len(log.objectives), np.bool_)
    replay = Replay(setting, log.sample)
    evaluation = source.examiner.evaluation(
        choices,
        estimate,
        every,
        lambda blind: replay.run(choices, estimate, blind),
        lambda bounds: (bounds(risks), None),
    )
    if baseline:
        source.objectives, evaluation = comparison.objectives, baseline.beside(evaluation)
    values = values_of(source, evaluation, per_step)
    if evaluation.intervals is not None:
        both_ways = np.vstack([np.diag(every), -1.0 * np.diag(every)])
        notes = source.examiner.lacking(both_ways), advice.few_starts(setting).strip()
        values.warnings += tuple(filter(None, notes))
    values.assumptions += (NOT_CHOSEN_HERE,)
    values.warnings += tuple(filter(None, [strangers(log, policy)]))
    blind = visits * ((estimate.tries == 0) & (pairs.action < len(log.actions)))
    if visits[(estimate.tries == 0) & ~pairs.terminal[pairs.state]].sum() > 1e-3:
        named = advice.scarcest(log, estimate, blind) or "actions that it never names"
        values.warnings += (f"The policy does what the log has no rows of: {named}. {GUESSES}",)
    return values


def strangers(log: LogSummary, policy: Any) -> str:
    """A sentence, if a table takes its default action in a twentieth of the log's rows or more."""
    if type(policy) is not TablePolicy or policy.unseen_action is None:
        return ""
    strange = [at for at in log.states.missed_by(policy.states) if log.states[at] not in policy.states]
    rows = log.visits[strange]
    if rows.sum() < log.visits.sum() / 20:
        return ""
    return (
        f"In {rows.sum() / log.visits.sum():.0%} of the rows the policy does not know the state, such as "
        f"{quoted(log.states[strange[rows.argmax()]])}, and takes its default action. Check that states are "
        "spelled as where it was learned."
    )


def drawn_by(answer: Any) -> tuple[tuple[Any, float], ...]:
    """A function's answer: an action, or a dict of chances by action."""
    if not isinstance(answer, Mapping):
        return ((as_label(answer), 1.0),)
    drawn = tuple(
        (as_label(name), finite_number(share, "A policy's chance")) for name, share in answer.items()
    )
    if abs(sum(share for _, share in drawn) - 1) > SUM_TOLERANCE or min(share for _, share in drawn) < 0:
        raise InputError(f"The policy's chances must be at least 0 and sum to 1, unlike {quoted(answer)}.")
    return drawn


def checked_table(policy: Policy, steps: int | None) -> TablePolicy:
    """The policy, if it is a table that lasts for these `steps`. None stands for no limit."""
    if not isinstance(policy, TablePolicy) or policy.clocked:
        raise InputError(
            "A log can evaluate a table of actions by state, segments or a function, not a fit or states "
            "that hold a clock."
        )
    if policy.horizon is not None and (steps is None or steps > policy.horizon):
        raise InputError(
            f"This policy depends on time, and has {policy.horizon:,} steps. Add "
            f"episode_limit={policy.horizon}."
        )
    return policy


def _choices(log: LogSummary, policy: Any, horizon: int | None) -> SupportedActions:
    """The policy in the log's numbers. Actions that the log never names are numbered after its own."""
    live = np.flatnonzero(~log.terminal)
    if isinstance(policy, SegmentPolicy):
        policy = policy.as_table(log.states, log.terminal)
    if not isinstance(policy, Policy):
        entries = [(at, *each) for at in live for each in drawn_by(policy(log.states[at])) if each[1]]
        states, taken, chances = zip(*entries, strict=True)
        names = Labels(dict.fromkeys(taken), "action")
        action = np.array([names.index(each) for each in taken])
        return _renumbered(log, SupportedActions.steady(np.array(states), action, np.array(chances)), names)

    def offered(state: int) -> list[Any]:
        return [log.actions[action] for action in (log.offered and log.offered[state]) or ()]

    policy = acting_in(checked_table(policy, horizon), log.states, log.terminal, offered)
    stages = (policy.horizon and horizon) or 1
    step, row = np.divmod(owners(policy.first_entry).astype(np.int64), len(policy.states))
    state = log.states.positions_of(policy.states)[row]
    kept = np.flatnonzero((state >= 0) & ~policy.terminal[row] & (step < stages))
    choices = SupportedActions(state, policy.action, policy.probability, step, stages)
    choices = choices.where(kept[np.lexsort((state[kept], step[kept]))])
    if len(kept) and (shares := np.bincount(choices.state, choices.probability)).max() > 1.5 * stages:
        raise InputError(f"The policy names state {quoted(log.states[shares.argmax()])} twice.")
    if policy.unseen_action is not None:
        choices = choices.otherwise(SupportedActions.steady(live, np.full(len(live), policy.unseen_action)))
    return _renumbered(log, choices, policy.actions)


def _renumbered(log: LogSummary, choices: SupportedActions, names: Labels) -> SupportedActions:
    action = log.actions.positions_of(names)[choices.action]
    if (len(action) and action.max() < 0) or (log.offered is not None and np.any(action < 0)):
        stray = unknown("action", names[choices.action[action.argmin()]], log.actions)
        raise InputError(f"The policy does not fit the log. {stray}")
    return replace(choices, action=np.where(action < 0, len(log.actions) + choices.action, action))
