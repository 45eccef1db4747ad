"""Which of an environment's time limits can be stepped past without changing its problem."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gymnasium.wrappers import OrderEnforcing, TimeAwareObservation, TimeLimit

from saddlepoint.environments.vector import first_copy
from saddlepoint.environments.wrappers import inherits, layers

_LONG_AGO = -(2**62)


def untimed(env: Any) -> tuple[Callable[[Any], Any], int]:
    """The step beneath an outermost `TimeLimit`, and that limit or -1. Counting here is quicker.

    `OrderEnforcing` only costs time, since every episode begins with a reset.
    """
    inner, limit = (env.env, env._max_episode_steps) if type(env) is TimeLimit else (env, -1)
    return (inner.env if type(inner) is OrderEnforcing else inner).step, limit


def timed_layers(env: Any) -> list[Any]:
    """The layers whose limits cut episodes off, down into a vector environment."""
    outer = layers(env)
    return outer if (copy := first_copy(outer[-1])) is None else outer + layers(copy)


def time_limits(env: Any) -> dict[int, int]:
    """The limits by their layer's depth, whether a wrapper's or the environment's own."""
    limits = enumerate(vars(layer).get("_max_episode_steps") for layer in timed_layers(env))
    return {depth: limit for depth, limit in limits if limit}


def liftable(env: Any) -> list[int]:
    """The depths of the plain `TimeLimit` wrappers. One that the observation counts towards is the task's."""
    found = []
    for depth, layer in enumerate(timed_layers(env)):
        if isinstance(layer, TimeAwareObservation):
            break
        if inherits(layer, "step", TimeLimit):
            found.append(depth)
    return found


def lift(wrapper: Any) -> None:
    """Keep a `TimeLimit` from cutting off this episode. The next reset, by anyone, undoes it."""
    wrapper._elapsed_steps = _LONG_AGO


class WatchedFlag:
    """A false `truncated` that notes being read.

    A wrapper that reads it may charge for running out of time, or call that an end. The limit is then part
    of the problem. Gymnasium's own wrappers read it only to keep their books.
    """

    was_read = False

    def __bool__(self) -> bool:
        reader = sys._getframe(1).f_globals.get("__name__", "")
        self.was_read |= not reader.startswith(("gymnasium.", "mo_gymnasium."))
        return False

    def __eq__(self, other: object) -> bool:
        self.was_read = True
        return other is False

    __hash__ = object.__hash__


@contextmanager
def watching(wrappers: list[Any]) -> Iterator[WatchedFlag]:
    """Meanwhile these `TimeLimit` wrappers give a watched flag, and using their count of steps raises."""
    flag, counts = WatchedFlag(), [each._elapsed_steps for each in wrappers]

    def flagged(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def with_flag(action: Any) -> Any:
            *rest, _, info = step(action)
            return *rest, flag, info

        return with_flag

    for each in wrappers:
        each.step, each._elapsed_steps = flagged(each.env.step), None
    try:
        yield flag
    finally:
        for each, count in zip(wrappers, counts, strict=True):
            del each.step
            each._elapsed_steps = count
