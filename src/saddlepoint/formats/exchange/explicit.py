"""A model as model checkers hold it: numbered states, choices and branches, with labels on states.

DRN and UMB are two spellings of this. What they cannot say, such as names of states, goes in a comment.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from saddlepoint.formats.final_rewards import final_to_write, with_given
from saddlepoint.formats.opening import COMMENT, DAMAGE
from saddlepoint.formats.saved.labels import decode_labels, encode_labels
from saddlepoint.problems.arrays import Floats, Indices, offsets, owners, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.input.layouts import named_rewards
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.input.starts_and_ends import terminal_mask
from saddlepoint.problems.labels import Labels, as_meant, in_numeric_order
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP, ModelOptions
from saddlepoint.runtime.compiling import lean_kernel

INITIAL, TERMINAL = "init", "terminal"


@dataclass(frozen=True)
class Explicit:
    first_choice: np.ndarray  # (S + 1,)
    first_branch: np.ndarray  # (C + 1,)
    target: np.ndarray  # (B,)
    probability: Floats  # (B,)
    action: np.ndarray  # (C,) positions in `action_names`
    action_names: list[str]  # empty where a choice has no name
    rewards: dict[str, Floats]  # each (C,), or each (B,)
    labels: dict[str, np.ndarray]  # state numbers by label, `INITIAL` among them
    comment: str = ""
    high: Floats | None = None  # (B,) in an interval model, where `probability` is the low bound


def refuse_type(name: Any, kind: str) -> InputError:
    return InputError(
        f"{name} holds a model of type {kind}. Only MDPs with numbers or intervals for probabilities "
        "can be read."
    )


def model_from(explicit: Explicit, name: str, place: Callable[[Any], str], **options: Any) -> Any:
    """`place` turns numbers of branches into the opening of an error."""
    if not np.all(explicit.first_branch[1:] > explicit.first_branch[:-1]):
        state = owners(explicit.first_choice)[np.argmin(np.diff(explicit.first_branch) > 0)]
        raise InputError(f"{name}: an action of state {state} has no successors.")
    n_states = len(explicit.first_choice) - 1
    within_limit("transitions", len(explicit.target), name)
    if explicit.target.min(initial=0) < 0 or explicit.target.max(initial=-1) >= n_states:
        beyond = np.flatnonzero((explicit.target < 0) | (explicit.target >= n_states))
        raise InputError(f"{place(beyond[:1])}: there is no state {explicit.target[beyond[0]]}.")
    initial = explicit.labels.get(INITIAL, np.empty(0))
    start: Any = int(initial[0]) if len(initial) == 1 else None
    final: dict[str, Floats] = {}
    if (ours := explicit.comment.startswith(COMMENT)) and explicit.high is not None:
        raise InputError(f"{name}: the comment {COMMENT!r} is not for a model with intervals. Delete it.")
    if ours:
        try:
            explicit, states, actions, start, final = _with_own_names(explicit, start)
        except DAMAGE:
            raise InputError(
                f"{name}: the comment {COMMENT!r} no longer fits the model. Delete it."
            ) from None
        action = explicit.action
    else:
        states = Labels(range(n_states), "state")
        actions, action = _distinct_actions(explicit)
    terminal = terminal_mask(options.get("terminal"), states, explicit.labels).copy()
    terminal[explicit.labels.get(TERMINAL, []) if ours else []] = True
    if options.get("start") is not None:
        start = options["start"]
        if isinstance(start, str) and start not in states and len(explicit.labels.get(start, ())) == 1:
            start = states[explicit.labels[start][0]]
    if options.get("horizon") is None and any(paid[~terminal].any() for paid in final.values()):
        raise InputError(f"{name} holds final rewards that are paid at the horizon. Give `horizon`.")
    options.update(
        start=start, terminal=terminal, final_rewards=with_given(final, options.get("final_rewards"))
    )
    state, lengths = owners(explicit.first_choice), np.diff(explicit.first_branch)
    rewards = explicit.rewards or {"steps": np.ones(len(state))}
    if (
        terminal.any()
    ):  # To a model checker too, a path's reward stops short of the state that it was to reach.
        ended = terminal[state]
        rewards = {
            objective: np.where(ended if len(paid) == len(state) else ended.repeat(lengths), 0.0, paid)
            for objective, paid in rewards.items()
        }
    if by_branch := explicit.high is not None or any(len(paid) != len(state) for paid in rewards.values()):
        rewards = {
            own: paid.repeat(lengths) if len(paid) == len(state) else paid for own, paid in rewards.items()
        }
    options.update(state_names=states, action_names=actions, groups=explicit.labels)
    if explicit.high is None:
        first = explicit.first_branch.astype(np.int32)
        rows = UncheckedPairs(
            state,
            action.astype(np.int32, copy=False),
            first,
            explicit.target.astype(np.int32),
            explicit.probability,
            named_rewards(rewards),
            by_branch,
            lambda choice, branch: place(
                np.arange(*first[choice : choice + 2]) if branch is None else np.array([branch])
            ),
        )
        return object.__new__(MDP)._build(rows, len(states), len(actions), cast(ModelOptions, options))
    from saddlepoint.problems.uncertain import building

    branches = state.repeat(lengths), action.repeat(lengths), explicit.target
    bounds = [explicit.probability, explicit.high]
    return building.intervals(building.listed(*branches, bounds, rewards, place), options)


def _distinct_actions(explicit: Explicit) -> tuple[Labels, np.ndarray]:
    """A choice keeps its name. Without one it is its position in its state; a repeated "go" is "go#2"."""
    first = explicit.first_choice.astype(np.int32)
    positions = list(map(str, range(np.diff(first).max(initial=1))))
    listed = [each for name in explicit.action_names for each in ([name] if name else positions)]
    numbers = {name: at for at, name in enumerate(dict.fromkeys(listed + positions))}
    by_position = np.array([numbers[name] for name in positions], np.int32)
    named = np.array([numbers.get(name, -1) for name in explicit.action_names], np.int32).take(
        explicit.action
    )
    action, repeat, uses = np.empty_like(named), np.empty_like(named), np.zeros((2, len(numbers)), np.int32)
    if _repeats(first, named, by_position, action, repeat, uses):
        return Labels(range(len(positions)), "action"), np.arange(len(named), dtype=np.int32) - first[
            :-1
        ].repeat(np.diff(first))
    within_limit("actions", int(uses[1].sum()))
    spelled = [
        f"{name}#{count + 1}" if count else name
        for name, most in zip(numbers, uses[1].tolist(), strict=True)
        for count in range(most)
    ]
    spelled, (action,) = in_numeric_order(as_meant(spelled), [offsets(uses[1]).take(action) + repeat])
    return Labels.checked(spelled, len(spelled), "action"), action


@lean_kernel
def _repeats(
    first: Indices, named: Indices, by_position: Indices, action: Indices, repeat: Indices, uses: Indices
) -> bool:
    """Fills in each choice's `action`, and how often its state has had that before, named choices first.

    `uses[1]` gets each action's most choices in one state. Returns whether every action is its position.
    """
    positional = True
    for state in range(len(first) - 1):
        for choice in range(first[state], first[state + 1]):
            own = by_position[choice - first[state]]
            action[choice] = own if named[choice] < 0 else named[choice]
            positional &= action[choice] == own
            uses[0, action[choice]] = 0
        for unnamed in range(2):
            for choice in range(first[state], first[state + 1]):
                if (named[choice] < 0) == unnamed:
                    own = action[choice]
                    repeat[choice] = uses[0, own]
                    uses[0, own] += 1
                    uses[1, own] = max(uses[0, own], uses[1, own])
    return positional


def _with_own_names(
    explicit: Explicit, start: int | None
) -> tuple[Explicit, Labels, Labels, Any, dict[str, Floats]]:
    """Undoes what `explicit_from` did to fit the format."""
    notes = json.loads(explicit.comment.removeprefix(COMMENT))
    states, actions, objectives = map(decode_labels, notes[:3])
    more = dict(*notes[3:])
    extra = len(explicit.first_choice) - 1 - len(states)
    if extra not in (0, 1) or (extra and start != len(states)):
        raise ValueError("the number of states has changed")
    within_limit("actions", len(actions))
    choices = explicit.first_choice[len(states)]
    branches = explicit.first_branch[choices]
    if explicit.target[:branches].max(initial=0) >= len(states):
        raise ValueError("the state that draws the start is entered")
    drawn = np.bincount(explicit.target[branches:], explicit.probability[branches:], len(states))
    numbers = dict(zip(_identifiers(actions), range(len(actions)), strict=True)) | {"": 0}
    spelled = more.get("rewards") or _identifiers(objectives)
    paid = {own: explicit.rewards[name] for own, name in zip(objectives, spelled, strict=True)}
    if len(paid) != len(explicit.rewards):
        raise ValueError("a reward model was added")
    by_choice = len(explicit.action)
    renamed = replace(
        explicit,
        first_choice=explicit.first_choice[: len(states) + 1],
        first_branch=explicit.first_branch[: choices + 1],
        target=explicit.target[:branches],
        probability=explicit.probability[:branches],
        action=np.array([numbers[name] for name in explicit.action_names])[explicit.action[:choices]],
        rewards={own: each[: choices if len(each) == by_choice else branches] for own, each in paid.items()},
        labels={
            str(more.get("labels", {}).get(label, label)): members[members < len(states)]
            for label, members in explicit.labels.items()
        },
    )
    final = {}
    for objective, (members, amounts) in more.get("final", {}).items():
        final[objective] = np.zeros(len(states))
        final[objective][members] = amounts
        renamed.rewards[objective] = _before_arrival(renamed, objective, more["discount"] * final[objective])
    return renamed, states, actions, drawn if extra else None if start is None else states[start], final


def _before_arrival(explicit: Explicit, objective: str, final: Floats) -> Floats:
    """(B,) the objective's rewards, less the `final` ones that they hold for arriving in a terminal state."""
    choice, paid = owners(explicit.first_branch), explicit.rewards[objective]
    arriving = np.isin(explicit.target, explicit.labels.get(TERMINAL, [])) * final[explicit.target]
    return (paid if len(paid) == len(choice) else paid[choice]) - sums_by(
        choice, explicit.probability * arriving
    )[choice]


def explicit_from(model: MDP) -> Explicit:
    """A terminal state loops and is labelled. A start distribution is drawn by one more state, for free."""
    pairs, n_states = model.pairs, len(model.states)
    ended = np.flatnonzero(model.terminal)
    looping = pairs.first_pair[ended]
    lengths, action = np.diff(pairs.first_outcome), pairs.action.copy()
    lengths[looping], action[looping] = 1, len(model.actions)
    target = np.insert(pairs.successor, pairs.first_outcome[looping], ended)
    probability = np.insert(pairs.probability, pairs.first_outcome[looping], 1.0)
    counts, rewards = np.diff(pairs.first_pair), pairs.rewards
    initial = np.arange(n_states) if model.start is None else np.flatnonzero(model.start)
    if model.start is not None and len(initial) > 1:
        counts, lengths = np.append(counts, 1), np.append(lengths, len(initial))
        target, probability = np.append(target, initial), np.append(probability, model.start[initial])
        action, rewards = np.append(action, len(model.actions)), np.pad(rewards, ((0, 0), (0, 1)))
        initial = np.array([n_states])
    named = {state: np.array([at]) for at in ended if isinstance(state := model.states[at], str)}
    groups = {
        name: each for name, each in {**named, **model.groups}.items() if name not in (INITIAL, TERMINAL)
    }
    label_names = _variables([INITIAL, TERMINAL, *groups])[2:]
    labels = dict(zip(label_names, groups.values(), strict=True))
    labels |= {INITIAL: initial} | ({TERMINAL: ended} if len(ended) else {})
    own_names = (model.states, model.actions, Labels(model.objectives, "objective"))
    reward_names = _variables(model.objectives)
    more: dict[str, Any] = {
        "rewards": reward_names if reward_names != _identifiers(model.objectives) else None,
        "labels": {name: own for name, own in zip(label_names, groups, strict=True) if name != own},
    }
    if (final := final_to_write(model)) is not None:
        paying = {name: paid for name, paid in zip(model.objectives, final, strict=True) if paid.any()}
        more["final"] = {
            name: [np.flatnonzero(paid).tolist(), paid[paid != 0].tolist()] for name, paid in paying.items()
        }
        more["discount"] = model.discount
    notes = [*map(encode_labels, own_names), *[more] * any(more.values())]
    return Explicit(
        offsets(counts),
        *_merged(offsets(lengths), target, probability, len(counts)),
        action,
        [*_identifiers(model.actions), ""],
        dict(zip(reward_names, rewards, strict=True)),
        labels,
        COMMENT + json.dumps(notes),
    )


def _merged(
    first: np.ndarray, target: np.ndarray, probability: Floats, n_states: int
) -> tuple[Any, Any, Any]:
    """Storm wants each choice's targets distinct and in order."""
    from scipy.sparse import csr_array

    matrix = csr_array((probability, target, first), shape=(len(first) - 1, n_states))
    matrix.sum_duplicates()
    return matrix.indptr, matrix.indices, matrix.data


_IDENTIFIER = re.compile(r"[\w-]+", re.ASCII)


def _identifiers(labels: Iterable[Any]) -> list[str]:
    """Distinct words, as names of actions must be: "late orders" becomes "late_orders"."""
    names = ["_".join(_IDENTIFIER.findall(str(label))) or "_" for label in labels]
    uses = Counter(names)
    return names if len(uses) == len(names) else [f"{name}_{at}" for at, name in enumerate(names)]


def _variables(labels: Sequence[str]) -> list[str]:
    """Distinct names that a query can hold: "on-time" becomes "on_time", and "2nd" becomes "_2nd"."""
    taken = {label for label in labels if re.fullmatch(r"[A-Za-z_]\w*", label, re.ASCII)}
    names = []
    for label in labels:
        name = re.sub(r"^(?=\d|$)", "_", "_".join(re.findall(r"\w+", label, re.ASCII)))
        while name != label and name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names
