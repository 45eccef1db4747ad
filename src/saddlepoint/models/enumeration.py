"""Enumerates the states that a step function can reach."""

import inspect
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.labels import Labels, as_label
from saddlepoint.models.layouts import outcome_rows
from saddlepoint.models.limits import within_limit
from saddlepoint.models.rows import Rows
from saddlepoint.runtime.progress import report

Step = Callable[..., Iterable[tuple[float, Hashable, Any]]]


class Enumeration:
    """Numbers states and actions as a step function reveals them."""

    def __init__(self, starts: Iterable[Any], actions: Any, terminal: Any) -> None:
        self.states: list[Any] = []
        self.ended: list[bool] = []
        self._numbers: dict[Hashable, int] = {}
        listed = None if callable(actions) else list(actions)
        self._available = actions if listed is None else lambda state: listed
        self._actions = {action: number for number, action in enumerate(dict.fromkeys(listed or ()))}
        self._is_terminal = _membership(terminal)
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
                report(f"enumerating: {number:,} states")
        return number

    def labels(self) -> tuple[Labels, Labels]:
        return Labels(map(as_label, self.states), "state"), Labels(self._actions or [0], "action")

    def expand(self, step: Step) -> Rows:
        """The rows of every reachable state. An objective that an outcome leaves out pays 0 there."""
        indices, probabilities = array("i"), array("d")
        columns: dict[str, array[float]] = {}
        for number, state in enumerate(self.states):
            for action in () if self.ended[number] else self._available(state):
                code, before = self._actions.setdefault(action, len(self._actions)), len(probabilities)
                outcomes = step(state, action)
                if not isinstance(outcomes, Iterable):
                    raise _bad_outcome(state, action, outcomes)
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
                        raise _bad_outcome(state, action, outcome) from None
                    indices.extend((number, code, self.number(successor)))
                if len(probabilities) == before:
                    raise InputError(f"step({quoted(state)}, {quoted(action)}) gave no possible outcome.")
        state_of, action_of, successor_of = np.array(indices, dtype=np.int32).reshape(-1, 3).T
        return outcome_rows(
            state_of, action_of, successor_of, probabilities, columns or np.zeros(len(state_of))
        )


def depends_on_time(step: Step) -> bool:
    """Whether `step` needs a third argument."""
    if not callable(step):
        raise InputError(f"step must be a function of a state and an action, not {quoted(step)}.")
    try:
        inspect.signature(step).bind(None, None)
    except TypeError:
        return True
    return False


def with_clock(
    step: Step, starts: Mapping[Any, float], actions: Any, terminal: Any, horizon: int | None
) -> tuple[Step, dict[Any, float], Any, Callable[[Any], bool]]:
    """The same problem over states `(t, state)`, which ends at the horizon."""
    if horizon is None:
        raise InputError(
            "step must take (state, action). Only with a horizon may it take (state, action, t)."
        )
    ended = _membership(terminal)

    def timed_step(now: tuple[int, Any], action: Any) -> Iterator[tuple[float, Hashable, Any]]:
        for outcome in step(now[1], action, now[0]):
            if not isinstance(outcome, Sized) or len(outcome) != 3:
                raise _bad_outcome(now[1], action, outcome)
            yield outcome[0], (now[0] + 1, outcome[1]), outcome[2]

    return (
        timed_step,
        {(0, state): probability for state, probability in starts.items()},
        (lambda now: actions(now[1])) if callable(actions) else actions,
        lambda now: now[0] == horizon or ended(now[1]),
    )


def _membership(terminal: Any) -> Callable[[Any], bool]:
    """A test for one state or a collection of states. A tuple may be either."""
    if callable(terminal):
        return terminal
    if isinstance(terminal, str) or not isinstance(terminal, Iterable):
        return {terminal}.__contains__
    return {*terminal, *([terminal] if isinstance(terminal, tuple) and terminal else [])}.__contains__


def _bad_outcome(state: Any, action: Any, outcome: Any) -> InputError:
    return InputError(
        f"step({quoted(state)}, {quoted(action)}) gave {quoted(outcome)}. It must yield "
        "(probability, next_state, rewards), with rewards a number or a dict of numbers by objective."
    )
