"""Checks the lengths of a model's steps, and restates rates as steps from one event to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, offsets, owners, sums_by
from saddlepoint.problems.errors import InputError, finite_number, quoted, unknown
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.input.rows import UncheckedPairs, check_rows
from saddlepoint.problems.labels import Labels, matching
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.problems.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Events:
    """What a model with rates keeps beside its pairs, which pay all that is expected up to the next event."""

    flow: Floats  # (K, L) what the first K objectives pay per unit of time
    eventless: Mask  # (L,) no event ends these; their pairs return to the state after a typical time


def check_options(options: Mapping[str, Any]) -> None:
    duration, rates, flow = options.get("duration"), options.get("rates", False), options.get("flow")
    if not isinstance(duration, str | None):
        raise InputError(
            f'duration must be the name of an objective, such as "hours", not {quoted(duration)}.'
        )
    if not isinstance(rates, bool | np.bool_):
        raise InputError(
            f"rates must be True or False, not {quoted(rates)}. The rates replace the probabilities."
        )
    if flow is not None and not rates:
        raise InputError("flow is for rates=True. With durations, multiply it by each step's length.")
    if flow is not None and not callable(flow):
        raise InputError(f"flow must be a function of a state and an action, not {quoted(flow)}.")
    if (rates or duration is not None) and options.get("horizon") is not None:
        raise InputError(
            "A horizon counts steps, and here they differ in length. Use a discount or average=True, or "
            "make the time a part of the state, and name the states at its end in `terminal`."
        )


def checked_pairs(
    rows: UncheckedPairs, states: Labels, actions: Labels, terminal: Mask, options: Mapping[str, Any]
) -> tuple[Pairs, tuple[str, ...], Events | None]:
    """The checked pairs and their objectives, and any events, whose last objective is the time."""
    objectives, duration, final = tuple(rows.rewards), options.get("duration"), options.get("final_rewards")
    if not options.get("rates"):
        return check_rows(rows, states, actions, terminal, final), objectives, None
    rows, total = _embedded(rows, states, actions, terminal)
    pairs, live = check_rows(rows, states, actions, terminal, final), ~terminal[rows.state]
    rate = np.zeros(len(pairs.action))
    rate[pairs.find(rows.state[live], rows.action[live])] = total[live]
    return _with_flow(pairs, objectives, rate, states, actions, options.get("flow"), duration)


def paying_final(pairs: Pairs, final: Floats, row: int, discount: float, events: Events | None) -> Pairs:
    """With `final` (J, S) paid as a step into a terminal state ends. `row` is that of the duration."""
    if final[row].any():
        raise InputError("final_rewards take no time, so they cannot be paid of the duration.")
    # What an event pays is discounted with the rest of its pair.
    kept = 1.0 if events is not None else discount ** pairs.outcome_pay(row)
    return pairs.paying_shares(final * pairs.terminal, kept)


def _embedded(
    rows: UncheckedPairs, states: Labels, actions: Labels, terminal: Mask
) -> tuple[UncheckedPairs, Floats]:
    """Rows of rates as the chances of the next event, and each row's total rate."""
    row, rate = owners(rows.first_outcome), rows.probability
    for at in np.flatnonzero(~((rate >= 0) & (rate <= LARGEST_REWARD)))[:1].tolist():
        opening = f"{rows.place(int(row[at]), at)}: the" if rows.place else "The"
        pair = _named(states[rows.state[row[at]]], actions[rows.action[row[at]]])
        raise InputError(
            f"{opening} rate from {pair} to {quoted(states[rows.successor[at]])} is {rate[at]:g}. It must be "
            f"from 0 to {LARGEST_REWARD:g}"
            + ": leave out a generator's diagonal." * bool(rate[at] < 0)
            + "." * (not rate[at] < 0)
        )
    total = sums_by(row, rate, len(rows.state))
    idle = total == 0
    at = rows.first_outcome[:-1][idle]
    # A terminal state's rows are never taken, and they keep the check for a prize that was meant.
    silent = idle & ~terminal[rows.state]
    return replace(
        rows,
        first_outcome=offsets(np.diff(rows.first_outcome) + idle),
        successor=np.insert(rows.successor, at, rows.state[idle]),
        probability=np.insert(rate / np.where(idle, 1, total)[row], at, 1.0),
        rewards={
            name: np.insert(paid, at, 0.0) if rows.by_outcome else np.where(silent, 0.0, paid)
            for name, paid in rows.rewards.items()
        },
        place=rows.place and (lambda each, _: rows.place(each, None)),  # type: ignore[misc]
    ), total


def _with_flow(
    pairs: Pairs,
    objectives: tuple[str, ...],
    rate: Floats,
    states: Labels,
    actions: Labels,
    flow: Callable[[Any, Any], Any] | None,
    duration: str | None,
) -> tuple[Pairs, tuple[str, ...], Events]:
    """With what flows until the next event at `rate` (L,), and an objective for the time itself."""
    live = ~pairs.terminal[pairs.state]
    flows = {} if flow is None else _flows(flow, pairs, live, objectives, states, actions)
    # Events that yield 0 or {} name no objective.
    unnamed = objectives == ("reward",) and flows and "reward" not in flows and not pairs.reward_ranges.any()
    own = () if unnamed else objectives
    names = tuple(dict.fromkeys((*own, *flows)))
    if duration is not None and matching(duration, names):
        raise InputError(
            f"With rates, the time follows from them, so {quoted(duration)} cannot be a reward too."
        )
    duration = duration or ("elapsed time" if matching("time", names) else "time")
    names, flows[duration] = (*names, duration), live.astype(np.float64)
    within_limit("objectives", len(names))
    eventless = live & (rate == 0)
    typical = np.median(rate[rate > 0]) if rate.any() else 1.0
    paying = np.array([flows.get(name, np.zeros(len(rate))) for name in names])
    with np.errstate(over="ignore"):
        gathered = paying / np.where(rate > 0, rate, typical)
    for pair in np.flatnonzero(~(np.abs(gathered) <= LARGEST_REWARD).all(axis=0))[:1]:
        raise InputError(
            f"At the rate {rate[pair]:g}, {_pair(pairs, pair, states, actions)} lasts so long or "
            "gathers so much "
            f"that it is past {LARGEST_REWARD:g}. Use larger units."
        )
    more, by_outcome = ((0, len(names) - len(own)), (0, 0)), pairs.outcome_rewards
    if by_outcome is not None:
        by_outcome = np.pad(by_outcome[: len(own)], more) + gathered[:, owners(pairs.first_outcome)]
    rewards = np.pad(pairs.rewards[: len(own)], more) + gathered
    return (
        replace(pairs, rewards=rewards, outcome_rewards=by_outcome),
        names,
        Events(paying, eventless),
    )


def _flows(
    flow: Callable[[Any, Any], Any],
    pairs: Pairs,
    live: Mask,
    objectives: tuple[str, ...],
    states: Labels,
    actions: Labels,
) -> dict[str, Floats]:
    flows: dict[str, Floats] = {}
    spelt: dict[Any, Floats] = {}
    listed = np.flatnonzero(live)
    for pair, state, action in zip(
        *(each.tolist() for each in (listed, pairs.state[listed], pairs.action[listed])), strict=True
    ):
        paid = flow(states[state], actions[action])
        if not isinstance(paid, Mapping) and len(objectives) > 1:
            raise InputError(
                f"flow must give a dict by objective ({', '.join(objectives)}), not {quoted(paid)}."
            )
        for name, amount in (paid if isinstance(paid, Mapping) else {objectives[0]: paid}).items():
            if name not in spelt:
                own = matching(str(name), [*dict.fromkeys((*objectives, *flows))]) or str(name)
                spelt[name] = flows.setdefault(own, np.zeros(len(live)))
                within_limit("objectives", len(flows))
            if (
                not isinstance(amount, int | float | np.integer | np.bool_)
                or not abs(float(amount)) <= LARGEST_REWARD
            ):
                amount = finite_number(
                    amount, f"The flow {quoted(name)} of {_pair(pairs, pair, states, actions)}"
                )
            spelt[name][pair] += amount
    return flows


def checked_duration(
    duration: str, pairs: Pairs, objectives: tuple[str, ...], states: Labels, actions: Labels
) -> str:
    """The objective's own name, if no step goes back in time and every loop takes some."""
    if (name := matching(duration, objectives)) is None:
        raise InputError(
            "duration names the objective that is each step's length. "
            f"{unknown('objective', duration, objectives)}"
        )
    if timed_by_parts(pairs, objectives.index(name)):
        return name
    lengths = pairs.outcome_pay(objectives.index(name))
    for outcome in np.flatnonzero(lengths < 0)[:1]:
        pair = _pair(pairs, owners(pairs.first_outcome)[outcome], states, actions)
        raise InputError(
            f"The duration {quoted(name)} from {pair} to {quoted(states[pairs.successor[outcome]])} is "
            f"{lengths[outcome]:g}. It must be at least 0."
        )
    looping = np.flatnonzero((pairs.rewards[objectives.index(name)] == 0) & ~pairs.terminal[pairs.state])
    while len(looping):  # Keep the instant pairs that lead only to states that have one.
        leaves = (
            pairs.transitions[looping] @ (np.bincount(pairs.state[looping], minlength=len(states)) == 0) > 0
        )
        if not leaves.any():
            raise InputError(
                f"A loop takes no time: from {_pair(pairs, looping[0], states, actions)}, a policy can go on "
                f"for ever with {quoted(name)} at 0. Give one of its steps a length, or leave that "
                "action out."
            )
        looping = looping[~leaves]
    return name


def timed_by_parts(pairs: Pairs, row: int) -> bool:
    """Whether the parts of a factored model show that every step takes time, as the objective in `row`."""
    if not isinstance(pairs, FactoredPairs) or not pairs.by_item or row >= len(pairs.outcomes.paid):
        return False
    outcomes = pairs.outcomes
    lasting = (pairs.means[row] > 0) | (outcomes.counts == 0)
    return bool(lasting.all() and not (outcomes.paid[row].table.entries < 0).any())


def _pair(pairs: Pairs, pair: int, states: Labels, actions: Labels) -> str:
    return _named(states[pairs.state[pair]], actions[pairs.action[pair]])


def _named(state: Any, action: Any) -> str:
    return f"state {quoted(state)}, action {quoted(action)}"
