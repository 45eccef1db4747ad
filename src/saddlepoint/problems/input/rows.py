"""Checks a user's rows of probabilities and rewards, and copies them into `Pairs`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, pair_keys
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels, matching
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.threads import over_ranges

# Single precision and six printed decimals pass, and are scaled to sum to 1.
SUM_TOLERANCE = 2e-6

_FINAL_REWARDS = "To pay it on arrival, give it in `final_rewards`; otherwise make it 0."
RATES = 'If they are rates, pass rates=True or call the column "rate", and leave out a generator\'s diagonal.'


@dataclass(frozen=True)
class UncheckedPairs:
    """Unchecked state-action pairs in any order, each with a run of outcomes."""

    state: Indices  # (L,)
    action: Indices  # (L,)
    first_outcome: Indices  # (L + 1,)
    successor: Indices  # (N,)
    probability: Floats  # (N,)
    rewards: dict[str, Floats]  # each (L,), or each (N,) if `by_outcome`
    by_outcome: bool = False
    # Where a row, or one outcome of it, came from, such as "plant.csv, rows 14-16".
    place: Callable[[int, int | None], str] | None = None
    layout: str | None = None  # of a dense array of transitions


def check_rows(
    rows: UncheckedPairs,
    states: Labels,
    actions: Labels,
    terminal: Mask,
    final: Any = None,
    advice: str = _FINAL_REWARDS,
) -> Pairs:
    """The rows in order, without those of terminal states, or an `InputError` about the first bad one.

    `advice` says how to pay for an end, to one who tried it in a terminal state's rows, and
    gave no `final` rewards for that objective.
    """
    within_limit("transitions", len(rows.successor))
    within_limit("objectives", len(rows.rewards))

    def fault(row: int, outcome: int | None, subject: str, cause: str) -> InputError:
        pair = f"state {quoted(states[rows.state[row]])}, action {quoted(actions[rows.action[row]])}"
        opening = f"{rows.place(row, outcome)}: the" if rows.place else "The"
        return InputError(f"{opening} {subject} of {pair} {cause}")

    source, first_pair, action = _arrange(rows, states, terminal, fault)
    first_outcome, successor, probability, outcomes = _copy_outcomes(rows, source, len(states), fault)
    rewards = np.empty((len(rows.rewards), len(probability if rows.by_outcome else action)))
    taken = outcomes if rows.by_outcome else source
    for copied, (name, given) in zip(rewards, rows.rewards.items(), strict=True):
        if taken is None:
            copied[:] = given
        elif len(given):
            given.take(taken, out=copied, mode="clip")
        if not rows.by_outcome:
            copied[first_pair[:-1][terminal]] = 0
        if len(copied) and not -LARGEST_REWARD <= copied.min() <= copied.max() <= LARGEST_REWARD:
            at = int(np.argmin(np.abs(copied) <= LARGEST_REWARD))
            at = at if taken is None else int(taken[at])
            row = int(np.searchsorted(rows.first_outcome, at, "right")) - 1 if rows.by_outcome else at
            cause = f"is {given[at]}; it must be a number of size at most {LARGEST_REWARD:g}."
            raise fault(row, at if rows.by_outcome else None, f"reward {quoted(name)}", cause)
    if terminal.any() and (final is None or isinstance(final, Mapping)):
        judged = dict(zip(rows.rewards, rewards, strict=True))
        for name in final or ():
            judged.pop(matching(str(name), judged) or "", None)
        _check_terminal_rewards(rows, terminal, judged, advice, fault)
    if not rows.by_outcome:
        return Pairs(first_pair, action, first_outcome, successor, probability, rewards)
    expected = np.empty((len(rewards), len(action)))
    varies = [_expect(first_outcome, probability, *each) for each in zip(rewards, expected, strict=True)]
    by_outcome = rewards if any(varies) else None
    return Pairs(first_pair, action, first_outcome, successor, probability, expected, by_outcome)


Fault = Callable[[int, int | None, str, str], InputError]


def _check_terminal_rewards(
    rows: UncheckedPairs, terminal: Mask, kept: dict[str, Floats], advice: str, fault: Fault
) -> None:
    """A terminal state's rows are never taken. A step's usual cost there is filler, but a prize was meant."""
    ended = terminal[rows.state]
    if not ended.any() or ended.all():
        return
    entries = np.flatnonzero(np.repeat(ended, np.diff(rows.first_outcome)) if rows.by_outcome else ended)
    for name, others in kept.items():
        given = rows.rewards[name]
        if not (paid := given[entries]).any():
            continue
        others = others if rows.by_outcome else given[~ended]
        if (unusual := (paid != 0) & ((paid < others.min()) | (paid > others.max()))).any():
            at = int(entries[np.argmax(unusual)])
            row = int(np.searchsorted(rows.first_outcome, at, "right")) - 1 if rows.by_outcome else at
            cause = f"is {given[at]:g}, unlike any other, but a terminal state's rows never pay. {advice}"
            raise fault(row, at if rows.by_outcome else None, f"reward {quoted(name)}", cause)


def _arrange(
    rows: UncheckedPairs, states: Labels, terminal: Mask, fault: Fault
) -> tuple[np.ndarray | None, Indices, Indices]:
    """The row behind each pair (-1 for a terminal state's, None if nothing moves), offsets and actions."""
    state, action = rows.state, rows.action
    source = None
    same_state = state[1:] == state[:-1]
    if not np.all((state[1:] > state[:-1]) | (same_state & (action[1:] > action[:-1]))):
        source = np.argsort(pair_keys(state, action), kind="stable")
        state, action = state[source], action[source]
        same_state = state[1:] == state[:-1]
        twice = same_state & (action[1:] == action[:-1]) & ~terminal[state[1:]]
        if twice.any():
            raise fault(int(source[np.argmax(twice) + 1]), None, "pair", "is listed twice.")
    begins = np.flatnonzero(np.append(len(state) > 0, ~same_state))
    counts = np.zeros(len(states), dtype=np.int32)
    counts[state[begins]] = np.diff(begins, append=len(state))
    idle = (counts == 0) & ~terminal
    if idle.any():
        raise InputError(
            f"State {quoted(states[int(np.argmax(idle))])} has no action. "
            "Give it one, or name it in `terminal` if episodes end there."
        )
    if not terminal.any():
        return source, offsets(counts), action
    first_pair = offsets(np.where(terminal, 1, counts))
    live, live_pairs = ~terminal[state], np.repeat(~terminal, np.diff(first_pair))
    arranged = np.full(first_pair[-1], -1)
    arranged[live_pairs] = np.flatnonzero(live) if source is None else source[live]
    arranged_action = np.zeros(first_pair[-1], dtype=np.int32)
    arranged_action[first_pair[state[begins]]] = action[begins]
    arranged_action[live_pairs] = action[live]
    return arranged, first_pair, arranged_action


def _copy_outcomes(
    rows: UncheckedPairs, source: np.ndarray | None, n_states: int, fault: Fault
) -> tuple[Indices, Indices, Floats, np.ndarray | None]:
    """Offsets, successors and probabilities by pair, and for rewards by outcome, where each was given."""
    outcomes = None
    if source is None:
        first_outcome, begins = rows.first_outcome.copy(), rows.first_outcome[:-1]
        live = np.ones(len(rows.state), dtype=np.bool_)
    else:
        begins, live = rows.first_outcome.take(source), source >= 0
        lengths = (rows.first_outcome.take(source + 1) - begins) * live
        first_outcome = offsets(lengths)
        if rows.by_outcome:
            outcomes = np.repeat(begins - first_outcome[:-1], lengths) + np.arange(first_outcome[-1])
    successor, probability = np.empty(first_outcome[-1], np.int32), np.empty(first_outcome[-1])
    given = (first_outcome, frozen(begins), frozen(rows.successor), frozen(rows.probability), live, n_states)
    findings = over_ranges(_normalise, len(live), len(successor), *given, successor, probability)
    for pair, _ in findings:
        if pair >= 0:
            raise _probability_fault(rows, pair if source is None else int(source[pair]), n_states, fault)
    if any(least == 0 for _, least in findings):
        possible = probability > 0
        outcomes = np.flatnonzero(possible) if outcomes is None else outcomes[possible]
        return offsets(possible)[first_outcome], successor[possible], probability[possible], outcomes
    return first_outcome, successor, probability, outcomes


@kernel
def _normalise(
    first: int,
    last: int,
    first_outcome: Indices,
    given_first: Indices,
    given_successor: Indices,
    given_probability: Floats,
    live: Mask,
    n_states: int,
    successor: Indices,
    probability: Floats,
) -> tuple[int, float]:
    """Copy pairs, scaled to sum to 1. Returns the first bad pair or -1, and the least probability."""
    least = 1.0
    for pair in range(first, last):
        begin, end = np.uintp(first_outcome[pair]), np.uintp(first_outcome[pair + 1])
        total, highest, source = 0.0, np.uint32(0), np.uintp(given_first[pair])
        for outcome in range(begin, end):
            given, reached = given_probability[source], given_successor[source]
            source += np.uintp(1)
            total += given
            if given < least:
                least = given
            if np.uint32(reached) > highest:
                highest = np.uint32(reached)
            probability[outcome], successor[outcome] = given, reached
        if live[pair] and (least < 0 or highest >= n_states or not abs(total - 1) <= SUM_TOLERANCE):
            return pair, least
        if abs(total - 1) > 1e-15:
            for outcome in range(begin, end):
                probability[outcome] /= total
    return -1, least


def _probability_fault(rows: UncheckedPairs, row: int, n_states: int, fault: Fault) -> InputError:
    begin, end = rows.first_outcome[row : row + 2]
    given, reached = rows.probability[begin:end], rows.successor[begin:end]
    if not np.all((reached >= 0) & (reached < n_states)):
        return fault(row, None, "successors", f"must be from 0 to {n_states - 1:,}.")
    if not np.all(valid := np.isfinite(given) & (given >= 0)):
        at = int(np.argmin(valid))
        kind = "negative" if given[at] < 0 else "NaN" if np.isnan(given[at]) else "infinite"
        cause = f"include one that is {kind} ({given[at]})."
        if np.isnan(given).all():
            cause += _withholding(rows)
        elif kind == "negative" and abs(given.sum()) <= SUM_TOLERANCE * given.max():
            cause += f" They sum to 0. {RATES}"
        return fault(row, int(begin) + at, "probabilities", cause)
    cause, total = wrong_sum(given), given.sum()
    if total == 0:
        cause += _withholding(rows)
    elif total > 1 and given.min() >= 1 and given.max() > 1 and cause.endswith("not 1."):
        cause += f" If they are counts, divide them by their sum. {RATES}"
    elif rows.place and total > 1 and abs(total - round(total)) <= SUM_TOLERANCE * total and given.max() <= 1:
        cause += (
            ' If the table holds several models, read one at a time, or name them in a column "scenario". '
            'If it changes with the step, put a column "step" to the left of "probability".'
        )
    if rows.layout:
        cause += (
            f' They were read as ({", ".join(rows.layout)}), with the next state last: `layout` is "SAS" '
            'for state, action, next state, or "ASS" for action, state, next state.'
        )
    return fault(row, None, "probabilities", cause)


def _withholding(rows: UncheckedPairs) -> str:
    how = "leave out its rows" if rows.place else "leave it out, or in a dense array, mark it in `available`"
    return f" If the state does not offer the action, {how}. If episodes end there, name it in `terminal`."


def wrong_sum(probabilities: Floats) -> str:
    """The end of a sentence about probabilities that do not sum to 1, with the likely cause."""
    total = float(probabilities.sum())
    decimals = next(
        (n for n in range(2, 8) if np.allclose(probabilities.round(n), probabilities, 0, 1e-12)), 7
    )
    hint = ""
    if abs(total - 1) <= min(0.02, 0.5001 * 10.0**-decimals * np.count_nonzero(probabilities)):
        hint = " That looks like rounding: give more digits, or fractions such as 1/3."
    elif abs(total - 100) < 1:
        hint = " If they are percentages, divide them by 100."
    return f"sum to {total:.9g}, not 1.{hint}"


@kernel
def _expect(first_outcome: Indices, probability: Floats, paid: Floats, mean: Floats) -> bool:
    """Fills in each pair's `mean` reward. Returns whether any pair's outcomes pay differently."""
    varies = False
    for pair in range(len(mean)):
        begin, end = np.uintp(first_outcome[pair]), np.uintp(first_outcome[pair + 1])
        # Measured from the first outcome, a reward that does not vary stays exact.
        base, excess = paid[begin] if begin < end else 0.0, 0.0
        for outcome in range(begin, end):
            excess += probability[outcome] * (paid[outcome] - base)
            varies |= paid[outcome] != base
        mean[pair] = base + excess
    return varies
