"""Tables that a tree or a rule has filled in. They keep it, to be read and to act in other states."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Actor, Randomness, TablePolicy, needs_step
from saddlepoint.policies.situations import Situations
from saddlepoint.policies.standalone import plain, read_parts
from saddlepoint.policies.tree import DecisionTree, nearest_available
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.wording import printable


def situations_of(policy: TablePolicy) -> Situations:
    return Situations.of(policy.states, policy.terminal, policy.horizon, policy.clocked)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionTreePolicy(TablePolicy):
    """Where the tree's action is not available, the table holds the nearest that is."""

    tree: DecisionTree

    @property
    def leaves(self) -> int:
        return self.tree.leaves

    @property
    def exceptions(self) -> np.ndarray:
        """The positions among its situations of those in which the tree's own action is not taken."""
        own = situations_of(self)
        columns = own.columns[: len(self.tree.names)]
        return np.flatnonzero(self.tree.choose(columns) != self.action[self.first_entry[own.rows]])

    @cached_property
    def _substitutes(self) -> dict[tuple[Any, ...], int]:
        """The actions at the `exceptions`, by the tree's parts, for a state that is given as its parts."""
        own, at = situations_of(self), self.exceptions
        parts = zip(*(each[at].tolist() for each in own.columns[: len(self.tree.names)]), strict=True)
        return dict(zip(parts, self.action[self.first_entry[own.rows[at]]].tolist(), strict=True))

    def action_elsewhere(
        self, state: Any, step: int | None, allowed: Sequence[int] | None = None
    ) -> int | None:
        tree = self.tree
        if tree.timed and step is None:
            raise needs_step()
        try:
            parts = [str(plain(state))] if tree.by_name else read_parts(state, tree.parts)
            columns = tree.columns_of(parts + [step] * tree.timed)
            action = int(tree.choose(columns)[0])
        except (TypeError, ValueError):
            raise InputError(
                f"The state {quoted(state)} lacks the parts {quoted(list(tree.parts))}."
            ) from None
        if not allowed:
            return self._substitutes.get(tuple(each[0] for each in columns), action)
        return int(
            nearest_available(np.isin(range(len(self.actions)), allowed)[None], self.actions)[0, action]
        )

    def __repr__(self) -> str:
        return str(self.tree)


@dataclass(frozen=True, eq=False)
class Call:
    """A user's function of the state with its parameters. One with an argument `step` is told that too."""

    function: Callable[..., Any]
    parameters: Mapping[str, Any]

    @property
    def timed(self) -> bool:
        try:
            return (
                "step" in list(inspect.signature(self.function).parameters)[1:]
                and "step" not in self.parameters
            )
        except (TypeError, ValueError):  # Some built-in functions have no signature.
            return False

    def __call__(self, state: Any) -> Any:
        return self.answers([state], None)[0]

    def episode(self, rng: Randomness = None) -> Actor:
        """For a function that is `timed`."""
        steps = count()
        return lambda state, paid=None: self.answers([state], next(steps))[0]

    def fault(self, what: str, state: Any, step: int | None, detail: str) -> InputError:
        given = f" with {settings_text(self.parameters)}" * bool(self.parameters)
        when = f" at step {step}" * (step is not None)
        return InputError(f"The rule{given} {what} in state {quoted(state)}{when}{detail}")

    def unavailable(self, action: Any, state: Any, step: int | None) -> InputError:
        detail = ", where it is not available. Have it return an action that is, or narrow its parameters."
        return self.fault(f"names action {quoted(action)}", state, step, detail)

    def answers(self, states: Sequence[Any], step: int | None) -> list[Any]:
        found, function, keywords = [], self.function, dict(self.parameters)
        keywords |= {} if step is None else {"step": step}
        try:
            for state in states:
                found.append(function(state, **keywords))
        except Exception as error:
            raise self.fault(
                f"raised {type(error).__name__}", states[len(found)], step, f": {error}"
            ) from error
        return found

    def actions(self, situations: Situations, actions: Labels) -> tuple[np.ndarray, list[Any]]:
        """(n,) the number of the action in each situation, or -1 if there is none such; and the answers."""
        labels, label, timed = situations.labels.items, situations.label.tolist(), self.timed
        if timed and situations.step is None:
            raise InputError(
                "The rule takes a step, but the problem has no horizon. Leave that argument out."
            )
        if timed and situations.step is not None:
            steps = situations.step.tolist()
            answers = [self.answers([labels[each]], step)[0] for each, step in zip(label, steps, strict=True)]
        else:
            answers = self.answers(labels, None)
            answers = answers if situations.step is None else [answers[each] for each in label]
        try:
            known = {each: -1 if (found := actions.find(each)) is None else found for each in set(answers)}
            return np.array([known[each] for each in answers], int), answers
        except TypeError:  # Arrays and lists are not hashable.
            return np.array(
                [-1 if (found := actions.find(each)) is None else found for each in answers]
            ), answers


def settings_text(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{printable(name)}={printable(value)}" for name, value in parameters.items())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RulePolicy(TablePolicy):
    """A file holds the table, the name and the parameters. After `load` it knows no other states."""

    name: str
    parameters: Mapping[str, Any]
    function: Callable[..., Any] | None = None

    def action_elsewhere(
        self, state: Any, step: int | None, allowed: Sequence[int] | None = None
    ) -> int | None:
        if self.function is None:
            return None
        call = Call(self.function, self.parameters)
        [answer] = call.answers([state], step if call.timed else None)
        if (action := self.actions.find(answer)) is None or (allowed and action not in allowed):
            raise call.unavailable(answer, state, None)
        return action

    def __repr__(self) -> str:
        return f"{printable(self.name)}({', '.join(filter(None, ['state', settings_text(self.parameters)]))})"


def _with_spellings(policy: TablePolicy, states: Labels) -> TablePolicy:
    """With rows for those of `states` that are a second name for one of its own: "1.50" beside "1.5"."""
    if policy.unseen_action is None:
        return policy
    others = states.missed_by(policy.states)
    found = {states[at]: own for at in others if (own := policy.states.find(states[at])) is not None}
    if not found:
        return policy
    rows, labels = [*range(len(policy.states)), *found.values()], Labels([*policy.states, *found], "state")
    table = policy.probabilities[..., rows, :]
    wider = TablePolicy.from_probabilities(table, labels, policy.actions, policy.terminal[rows])
    return replace(wider, unseen_action=policy.unseen_action)


def acting_in(
    policy: TablePolicy,
    states: Labels,
    terminal: Mask | None = None,
    offered: Callable[[int], Iterable[Any] | None] = lambda state: None,
) -> TablePolicy:
    """A tree's or a rule's table for those of `states` in which it can act. Any other acts as it did.

    `offered` names the actions that are available at a position in `states`, if that is known.
    """
    if policy.clocked or policy.states is states:
        return policy
    if not isinstance(policy, DecisionTreePolicy | RulePolicy):
        return _with_spellings(policy, states)
    live = np.arange(len(states)) if terminal is None else np.flatnonzero(~terminal)
    own, steps = policy.states.positions_of(states)[live], policy.horizon or 1
    # A tree on names would act in any problem at all, so it must know one of these states.
    if isinstance(policy, DecisionTreePolicy) and policy.tree.by_name and (own < 0).all():
        return policy
    table = policy.action.take(policy.first_entry[:-1], mode="clip").reshape(steps, -1)[:, own]
    for at in np.flatnonzero((own < 0) | policy.terminal[own]).tolist():
        found = map(policy.actions.find, offered(live[at]) or ())
        allowed = [action for action in found if action is not None]
        table[:, at] = [_own_action(policy, states[live[at]], step, allowed) for step in range(steps)]
    if not (acts := (table >= 0).all(axis=0)).any():
        return policy
    kept, action = Labels([states[each] for each in live[acts].tolist()], "state"), table[:, acts].ravel()
    entries = np.arange(len(action) + 1, dtype=np.int32), action, np.ones(len(action))
    return TablePolicy(kept, policy.actions, *entries, np.zeros(len(kept), np.bool_), policy.horizon)


def _own_action(policy: TablePolicy, state: Any, step: int, allowed: Sequence[int]) -> int:
    """-1 if there is none. That, or one that is not allowed, is an error only if the policy comes there."""
    for mask in (allowed, None):
        with suppress(InputError):
            action = policy.action_elsewhere(state, step if policy.horizon else None, mask)
            return -1 if action is None else action
    return -1
