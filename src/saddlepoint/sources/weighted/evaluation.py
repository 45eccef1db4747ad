"""`evaluate` on a log with propensities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from saddlepoint.policies.formed import acting_in
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.segments import SegmentPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import missing_sums
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.results.result import Values
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.log.evaluation import GUESSES, NOT_CHOSEN_HERE, checked_table, drawn_by, strangers
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.weighted.outcomes import OutcomeModel
from saddlepoint.sources.weighted.scores import Acting
from saddlepoint.sources.weighted.segmenting import segment_of
from saddlepoint.sources.weighted.source import WeightedLog
from saddlepoint.targets.verdict import values_of

# The model and the bets are renewed after these shares of the episodes. The first only set them up.
_STAGES, _MOST_FITTED = (0.015, 0.06, 0.25), 100_000
_ALARM = 4.5  # standard errors


def evaluate_by_weights(
    setting: Setting, policy: Policy | Callable[[Any], Any], quantities: Sequence[str], per_step: bool
) -> Values:
    log = setting.log
    source = WeightedLog(setting, Goal(), quantities)
    judge, episodes = source.judge, source.judge.episodes
    acting = _acting(episodes, policy)
    unsupported = _check_support(episodes, acting)
    counts = (
        min(max(round(share * len(episodes)), min(20, len(episodes) // 2)), _MOST_FITTED) for share in _STAGES
    )
    every = np.ones(len(log.objectives), np.bool_)
    edges = [*sorted(set(counts)), len(episodes)]
    stages = [(OutcomeModel(episodes, begin, every), slice(begin, end)) for begin, end in pairwise(edges)]
    sums = {
        name: row
        for name, row in missing_sums(quantities, source.objectives).items()
        if np.count_nonzero(row) > 1
    }
    rows = np.array([sign * row for row in sums.values() for sign in (1, -1)]).reshape(
        -1, len(source.objectives)
    )
    ends = 2 * len(source.objectives) + len(rows)
    risks = np.full(ends, (1 - setting.confidence) / ends)
    found = judge.evaluation(stages[0][0].policy(stages[0][0].habit), acting, stages, rows, risks, every)
    axes = np.eye(len(source.objectives))
    lacking = None if found.intervals is None else source.comparison.advice(np.vstack([axes, -axes]))
    notes = (
        unsupported,
        strangers(log, policy) if log.listed else None,
        lacking and lacking + advice.single_steps(setting),
        advice.more_digits(episodes.rounding, stages[0][0].chance, 0.05).strip(),
    )
    found = replace(
        found,
        assumptions=(*found.assumptions, NOT_CHOSEN_HERE),
        warnings=(*found.warnings, *filter(None, notes)),
    )
    values = values_of(source, found, per_step).including(name for name in sums if name in quantities)
    if values.intervals is not None and found.lower is not None:
        paired = setting.criterion.unit(per_step) * found.lower.reshape(-1, 2) * [1, -1]
        values.intervals |= {
            name: (low, high)
            for name, (low, high) in zip(sums, paired.tolist(), strict=True)
            if name in quantities
        }
    return values


def _acting(episodes: Episodes, policy: Any) -> Acting:
    log = episodes.setting.log
    state = episodes.described
    if isinstance(policy, SegmentPolicy):
        return _in_log(log, policy.chances, policy.actions, _segments(log, policy)[state])
    if isinstance(policy, Policy):
        return _from_table(episodes, checked_table(policy, int(episodes.step.max()) + 1))
    # A file's decimals, and its numbers beside "NA", are names in `states`, but numbers to a function.
    named = not log.state_columns or (
        log.listed and not (log.features.has_decimals or log.features.has_blanks)
    )
    states = log.states if named else log.features.states()
    kinds: dict[Any, int] = {}
    kind = np.array(
        [
            kinds.setdefault(() if ended else drawn_by(policy(each)), len(kinds))
            for each, ended in zip(states, log.terminal if log.listed else repeat(False), strict=False)
        ]
    )
    names = Labels(dict.fromkeys(action for drawn in kinds for action, _ in drawn), "action")
    within_limit("states times actions in a log with propensities", len(kinds) * len(names))
    chances = np.zeros((len(kinds), len(names)))
    for at, drawn in enumerate(kinds):
        for action, share in drawn:
            chances[at, names.index(action)] += share
    return _in_log(log, chances, names, kind[state])


def _segments(log: LogSummary, policy: SegmentPolicy) -> np.ndarray:
    segments, features = policy.segments, log.features
    for name in (name for name in segments.names if name not in features.names):
        raise InputError(
            f"The policy needs the column {quoted(name)}. Name it among those of the log's state."
        )
    return segment_of(segments, features.columns(segments.names))


def _from_table(episodes: Episodes, policy: TablePolicy) -> Acting:
    log = episodes.setting.log
    # A log whose states are not listed has one that stands for them all.
    whole = log.listed or not log.state_columns or policy.states.find(log.states[0]) is not None
    states, state = (log.states, episodes.state) if whole else (_known_to(policy, log), episodes.rows)
    if type(policy) is not TablePolicy:  # A plain table is asked for each state anyway.
        policy = acting_in(policy, Labels(dict.fromkeys(states), "state"))
    size = len(policy.states)
    row = np.array([-1 if (at := policy.states.find(each)) is None else at for each in states])[state]
    if policy.unseen_action is None and (row < 0).any():
        raise InputError(
            f"The policy has no action for the logged state {quoted(states[state[row.argmin()]])}."
        )
    table = policy.probabilities.reshape(-1, len(policy.actions))
    unseen = np.eye(1, len(policy.actions), policy.unseen_action or 0)
    kind = np.where(row < 0, len(table), row + size * episodes.step * bool(policy.horizon))
    return _in_log(log, np.vstack([table, unseen]), policy.actions, kind)


def _known_to(policy: TablePolicy, log: LogSummary) -> list[Any]:
    """Each row's state as it was written, if the policy has that name, and otherwise with its numbers."""
    both = zip(log.features.as_written().states(), log.features.states(), strict=True)
    return [typed if policy.states.find(written) is None else written for written, typed in both]


def _in_log(log: LogSummary, chances: Floats, names: Labels, kind: np.ndarray) -> Acting:
    """With the log's numbers of actions."""
    used = chances[np.bincount(kind, minlength=len(chances)) > 0].any(axis=0)
    action, table = log.actions.positions_of(names), np.zeros((len(chances), len(log.actions)))
    for at in np.flatnonzero(used).tolist():
        if action[at] < 0:
            raise InputError(
                f"The policy takes action {quoted(names[at])}, which the log gives no chance: it has only "
                f"{quoted(list(log.actions[:12]))}. Keep the policy to those."
            )
        table[:, action[at]] += chances[:, at]
    return Acting(table, kind)


def _no_chance(action: Any, place: str, cause: str) -> InputError:
    return InputError(
        f"The policy takes action {quoted(action)} in {place}, where it had no chance: {cause}. No log like "
        "this can show what it does."
    )


def _check_support(episodes: Episodes, acting: Acting) -> str | None:
    """Refuses a policy that surely needs an action with no chance, and warns of one that seems to."""
    log, chances, action = episodes.setting.log, acting.chances, episodes.action
    if log.sample.propensity is None:
        return None
    chance, own = log.sample.propensity[episodes.rows], chances[acting.kind, action]
    # The rows that the policy could have come to.
    refusals = np.cumsum(own == 0) - (own == 0)
    reached = refusals == refusals[np.arange(len(own)) - episodes.step]
    for row in np.flatnonzero(reached & (chance >= 1) & (own < 1 - 1e-9))[:1]:
        wanted = (chances[acting.kind[row]] * (np.arange(len(log.actions)) != action[row])).argmax()
        place = f"the state of row {log.sample.position[episodes.rows[row]]}"
        cause = f"{quoted(log.actions[action[row]])} has a propensity of 1 there"
        raise _no_chance(log.actions[wanted], place, cause)
    if log.listed and log.unconfounded:
        pairs = np.zeros((len(log.states), len(log.actions)))
        pairs[episodes.state, action] = chance
        closed = (pairs == 0) & ((np.abs(pairs.sum(axis=1) - 1) < 1e-6) & (log.visits >= 30))[:, None]
        for wanted in np.flatnonzero(closed.any(axis=0)).tolist():
            for row in np.flatnonzero(
                reached & closed[episodes.state, wanted] & (chances[acting.kind, wanted] > 0)
            )[:1]:
                place = f"state {quoted(log.states[episodes.state[row]])}"
                raise _no_chance(log.actions[wanted], place, "the propensities of the others add up to 1")
    wanted = np.bincount(acting.kind, reached, len(chances)) @ chances
    weight = reached * own / chance.clip(1e-100)
    shown, squares = (np.bincount(action, weight**power, len(wanted)) for power in (1, 2))
    usual = np.where(shown > 0, squares / shown.clip(1e-300), 1 / chance.min())
    score = (wanted - shown) / np.sqrt(wanted * usual).clip(1e-300)
    if score.max() <= _ALARM:
        return None
    at = int(score.argmax())
    return (
        f"The policy takes action {quoted(log.actions[at])} where it seems to have had little or no chance: "
        f"the log covers about {math.floor(100 * shown[at] / wanted[at])} % of those cases. {GUESSES}"
    )
