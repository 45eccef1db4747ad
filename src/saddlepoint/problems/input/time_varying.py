"""Models whose arrays or rows change with the step. Their states become `(step, state)`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import owners
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.final_rewards import final_table
from saddlepoint.problems.input.starts_and_ends import checked_groups, start_distribution, terminal_mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit


def _shape(given: Any) -> tuple[int, ...]:
    """Of an array, or of nested lists as far as their first entries tell."""
    if isinstance(given, list | tuple):
        return (len(given), *(_shape(given[0]) if given else ()))
    return tuple(getattr(given, "shape", ()))


def _leading(transitions: Any, layout: str, given: Any) -> bool:
    """Whether rewards have an axis for the step first. What fits without one has none."""
    moves, own = _shape(transitions), _shape(given)
    pair = moves[-3:-1] if layout == "SAS" else moves[-3:-1][::-1]
    fits_without = own == moves[-3:] and len(moves) == 3
    return (len(own) == 4 and own[1:] == moves[-3:]) or (
        len(own) == 3 and own[1:] == pair and not fits_without
    )


def varies_with_time(transitions: Any, rewards: Any, layout: str, available: Any, horizon: Any) -> bool:
    each = rewards.values() if isinstance(rewards, Mapping) else [rewards]
    timed = len(_shape(transitions)) == 4 or any(_leading(transitions, layout, own) for own in each)
    timed = timed or len(_shape(available)) == 3
    return horizon is not None and len(_shape(transitions)) >= 3 and timed


def from_timed_arrays(
    kind: Any, transitions: Any, rewards: Any, layout: str, available: Any, options: Any
) -> Any:
    """Each array is as usual, or has one such for each step of the horizon."""
    horizon = (
        Criterion.checked(options.get("discount"), options["horizon"], options.get("average")).horizon or 0
    )
    named = rewards if isinstance(rewards, Mapping) else {"reward": rewards}

    moves_shape = _shape(transitions)
    if (
        len(moves_shape) == 4
        and layout in ("SAS", "ASS")
        and moves_shape[1 + (layout == "ASS")] != moves_shape[3]
    ):
        hint = ' For (T, A, S, S), pass layout="ASS".' * (moves_shape[2] == moves_shape[3])
        raise InputError(f"transitions has shape {moves_shape}, not (T, {', '.join(layout)}).{hint}")

    def at(step: int, given: Any, timed: bool, what: str) -> Any:
        if timed and len(given) != horizon:
            raise InputError(
                f"{what} is given for {len(given):,} steps, but the horizon is {horizon:,}. Its shape is "
                f"{_shape(given)}, and the step's axis comes first."
            )
        return given[step] if timed else given

    shared = {
        key: options[key]
        for key in options.keys() & {"terminal", "state_names", "action_names", "groups", "final_rewards"}
    }
    columns = []
    for step in range(horizon):
        moves = at(step, transitions, len(_shape(transitions)) == 4, "transitions")
        paid = {
            name: at(step, own, _leading(transitions, layout, own), f"The reward {quoted(name)}")
            for name, own in named.items()
        }
        offered = at(step, available, len(_shape(available)) == 3, "available")
        try:
            model = kind(moves, paid, layout=layout, available=offered, horizon=1, discount=0, **shared)
        except InputError as error:
            raise InputError(f"At step {step}: {error}") from None
        shared.update(state_names=model.states, action_names=model.actions)
        pairs, pair = model.pairs, owners(model.pairs.first_outcome)
        own = pairs.outcome_pay(slice(len(named)))
        columns.append(
            (0 * pair + step, pairs.state[pair], pairs.action[pair], pairs.successor, pairs.probability, *own)
        )
    steps, state, action, successor, probability, *own = map(np.concatenate, zip(*columns, strict=True))
    options = options | {"state_names": model.states, "action_names": model.actions}
    return from_timed_outcomes(
        kind, steps, state, action, successor, probability, dict(zip(named, own, strict=True)), **options
    )


def from_timed_outcomes(
    kind: Any,
    step: np.ndarray,
    state: np.ndarray,
    action: np.ndarray,
    successor: np.ndarray,
    probability: np.ndarray,
    rewards: Mapping[str, np.ndarray],
    place: Callable[[Any], str] | None = None,
    **options: Any,
) -> Any:
    """As `kind.from_outcomes`, with the `step` of each outcome. `state_names` must be `Labels`."""
    names, last = options["state_names"], int(step.max(initial=0)) + 1
    if options.get("average") or options.get("horizon") not in (None, last):
        raise InputError(
            f"The model has steps 0 to {last - 1:,}, so its horizon is {last:,}. Give that, or none."
        )
    criterion, size = Criterion.checked(options.get("discount"), last), len(names)
    within_limit("states", size * (last + 1))
    groups = checked_groups(options.get("groups"), names)
    ended, start = (
        terminal_mask(options.get("terminal"), names, groups),
        start_distribution(options.get("start"), names),
    )
    origin, arrival = step * size + state, (step + 1) * size + successor
    nodes = np.unique(np.concatenate([origin, arrival, np.flatnonzero(ended if start is None else start)]))
    when, where = np.divmod(nodes, size)
    if options.get("final_rewards") is not None:
        objectives, final = final_table(
            options["final_rewards"], tuple(rewards), names, groups, ended, criterion
        )
        options["final_rewards"] = dict(zip(objectives, final[:, where], strict=True))
    groups = {str(names[each]): np.array([each]) for each in np.flatnonzero(ended).tolist()} | groups
    options.update(
        state_names=Labels(zip(when.tolist(), map(names.__getitem__, where.tolist()), strict=True), "state"),
        start=None if start is None else np.where(when == 0, start[where], 0),
        terminal=ended[where] | (when == last),
        groups={name: np.flatnonzero(np.isin(where, each)) for name, each in groups.items()},
        discount=criterion.discount,
        horizon=None,
    )
    origin, arrival = np.searchsorted(nodes, origin), np.searchsorted(nodes, arrival)
    model = kind.from_outcomes(origin, action, arrival, probability, rewards, place=place, **options)
    model.require_steps("A model that changes with the step")
    return model.changed(criterion=replace(criterion, clocked=True))
