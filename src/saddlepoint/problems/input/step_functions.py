"""Enumerates the states that a step function can reach."""

import inspect
import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.layouts import outcome_rows
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.progress import report

Step = Callable[..., Iterable[tuple[float, Hashable, Any]]]

# Past a horizon, enumeration may add as many states again and this many more, in case they are all.
_SPARE_STATES = 10_000


def enumerate_states(
    step: Step,
    starts: Mapping[Any, float],
    actions: Any,
    terminal: Any,
    horizon: int | None,
    rates: bool = False,
) -> tuple["Enumeration", UncheckedPairs]:
    """The reachable states and their rows.

    The states are `(t, state)` if the functions take the time, or if only the horizon keeps them few.
    """
    if not callable(step):
        raise InputError(f"step must be a function of a state and an action, not {quoted(step)}.")
    listed = [] if callable(actions) else _distinct_actions(actions, "actions")
    offer: Callable[..., Any] = actions if callable(actions) else lambda state: listed
    ended = _membership(terminal)
    timed = takes_time(step, 2, horizon), takes_time(offer, 1, horizon)
    if not any(timed):
        found = Enumeration(starts, listed, offer, ended)
        if (rows := found.expand(step, horizon, rates)) is not None:
            return found, rows
    if horizon is None:
        raise InputError(
            "step must take (state, action), and actions (state). Only with a horizon may they take t too."
        )

    def timed_step(now: tuple[int, Any], action: Any) -> Iterator[tuple[float, Hashable, Any]]:
        outcomes = step(now[1], action, now[0]) if timed[0] else step(now[1], action)
        for outcome in outcomes if isinstance(outcomes, Iterable) else [outcomes]:
            if not isinstance(outcome, Sized) or len(outcome) != 3:
                raise _bad_outcome(now[1], action, outcome)
            yield outcome[0], (now[0] + 1, outcome[1]), outcome[2]

    found = Enumeration(
        {(0, state): probability for state, probability in starts.items()},
        listed,
        lambda now: offer(now[1], now[0]) if timed[1] else offer(now[1]),
        lambda now: now[0] == horizon or ended(now[1]),
    )
    rows = found.expand(timed_step)
    assert rows is not None
    found.clock = horizon
    for number, (_, state) in enumerate(found.states):
        if found.ended[number] and ended(state):
            found.groups.setdefault(str(state), []).append(number)
    return found, rows


class Enumeration:
    """Numbers states and actions as a step function reveals them."""

    def __init__(
        self,
        starts: Mapping[Any, float],
        listed: list[Any],
        offer: Callable[[Any], Any],
        is_terminal: Callable[[Any], bool],
    ) -> None:
        self.starts = starts
        self.states: list[Any] = []
        self.ended: list[bool] = []
        self.clock: int | None = None  # the horizon, if the states are (t, state)
        self.groups: dict[str, list[int]] = {}  # then, each terminal state's numbers at all times
        self._numbers: dict[Hashable, int] = {}
        self._listed, self._offer, self._is_terminal = listed, offer, is_terminal
        self._actions = {action: number for number, action in enumerate(listed)}
        for state in starts:
            self.number(state)

    def number(self, state: Any) -> int:
        try:
            number = self._numbers.get(state)
        except TypeError:
            raise InputError(f"State {quoted(state)} is not hashable: use a tuple.") from None
        if number is None:
            number = self._numbers[state] = len(self.states)
            self.states.append(state)
            self.ended.append(bool(self._is_terminal(state)))
            if number % 10_000 == 0 and number:
                within_limit("states reached by a step function", number)
                report(f"enumerating: {number:,} states (MDP.from_dynamics is much faster)")
        return number

    def labels(self) -> tuple[Labels, Labels]:
        return Labels(map(as_label, self.states), "state"), Labels(self._actions or [0], "action")

    def _available(self, state: Any) -> list[Any]:
        return self._listed or _distinct_actions(self._offer(state), "actions({})", state)

    def expand(self, step: Step, horizon: int | None = None, rates: bool = False) -> UncheckedPairs | None:
        """The rows of every reachable state, or None if far too many of them lie past the `horizon`.

        An objective that an outcome leaves out pays 0 there.
        """
        indices, probabilities = array("i"), array("d")
        columns: dict[str, array[float]] = {}
        depth, next_layer, most = 0, len(self.states), math.inf
        for number, state in enumerate(self.states):
            if number == next_layer:
                depth, next_layer = depth + 1, len(self.states)
                most = 2 * next_layer + _SPARE_STATES if depth == horizon else most
            if len(self.states) > most:
                return None
            for action in () if self.ended[number] else self._available(state):
                code, before = self._actions.setdefault(action, len(self._actions)), len(probabilities)
                outcomes = step(state, action)
                if not isinstance(outcomes, Iterable):
                    raise _bad_outcome(state, action, outcomes, rates)
                for outcome in outcomes:
                    try:
                        probability, successor, rewards = outcome
                        if probability == 0:
                            continue
                        paid = rewards if isinstance(rewards, dict | Mapping) else {"reward": rewards}
                        if paid.keys() != columns.keys():
                            for name in [name for name in paid if name not in columns]:
                                columns[name] = array("d", bytes(8 * len(probabilities)))
                        for name, column in columns.items():
                            column.append(paid.get(name, 0.0))
                        probabilities.append(probability)
                    except (TypeError, ValueError, OverflowError):
                        raise _bad_outcome(state, action, outcome, rates) from None
                    if rates and not probability > 0:  # It may lead to states without end.
                        raise InputError(
                            f"The rate from state {quoted(state)}, action {quoted(action)} to "
                            f"{quoted(successor)} is {probability}. It must be at least 0."
                        )
                    indices.extend((number, code, self.number(successor)))
                if len(probabilities) == before and rates:  # Nothing happens here.
                    indices.extend((number, code, number))
                    for column in (probabilities, *columns.values()):
                        column.append(0.0)
                elif len(probabilities) == before:
                    raise InputError(f"step({quoted(state)}, {quoted(action)}) gave no possible outcome.")
        state_of, action_of, successor_of = np.array(indices, dtype=np.int32).reshape(-1, 3).T
        return outcome_rows(
            state_of, action_of, successor_of, probabilities, columns or np.zeros(len(state_of))
        )


def takes_time(function: Callable[..., Any], arguments: int, horizon: int | None) -> bool:
    """Whether `function` needs one more argument, or under a horizon, has an optional one for the time."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in, such as range.
        return False
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return True
    return horizon is not None and list(signature.parameters)[arguments:][:1] in (["t"], ["time"])


def _distinct_actions(actions: Any, source: str, state: Any = None) -> list[Any]:
    try:
        return list(dict.fromkeys(actions))
    except TypeError:
        raise InputError(
            f"{source.format(quoted(state))} must be a list of hashable values, such as names, numbers "
            f"or tuples, not {quoted(actions)}."
        ) from None


def _membership(terminal: Any) -> Callable[[Any], bool]:
    """A test for one state or a collection of states. A tuple may be either."""
    if callable(terminal):
        return terminal
    if isinstance(terminal, str) or not isinstance(terminal, Iterable):
        return {terminal}.__contains__
    whole = [terminal] if isinstance(terminal, tuple) and terminal else []
    return {*map(as_label, terminal), *map(as_label, whole)}.__contains__


def _bad_outcome(state: Any, action: Any, outcome: Any, rates: bool = False) -> InputError:
    return InputError(
        f"step({quoted(state)}, {quoted(action)}) gave {quoted(outcome)}. It must yield "
        f"({'rate' if rates else 'probability'}, next_state, rewards), with rewards a number or a dict of "
        "numbers by objective."
    )
