"""Notices copies of a simulator that draw the same random numbers, whose episodes are not independent."""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import as_label

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

_STEPS, _RUNS = 16, 24
_TELLING = 5  # so many different runs do not come up alike in two independent copies by chance

REPEATED = (
    "Every worker's copy of the simulator draws the same random numbers, so their episodes would "
    "repeat each other. Take all randomness from the seed of `reset`, as `self.np_random` does, "
    "or give the simulator's own generators no fixed seed, or keep to one worker."
)


@dataclass(frozen=True)
class UnseededDraws:
    """What one copy drew from sources other than the seed of `reset`."""

    copy: uuid.UUID
    digest: bytes


def own_draws(simulator: "Simulator", rewind: Callable[[], None] = lambda: None) -> UnseededDraws | None:
    """Repeats the same seed and actions, so that whatever differs is the simulator's own randomness.

    What `rewind` puts back before each run is no part of that.
    """
    runs = [_run(simulator, rewind), _run(simulator, rewind)]
    if runs[0] != runs[1]:
        runs += [_run(simulator, rewind) for _ in range(_RUNS - 2)]
    if len(set(runs)) < _TELLING:
        return None
    return UnseededDraws(uuid.uuid4(), hashlib.sha256(repr(runs).encode()).digest())


def _run(simulator: "Simulator", rewind: Callable[[], None]) -> str:
    rewind()
    seen = [as_label(simulator.reset(0))]
    for step in range(_STEPS):
        offered = simulator.allowed() or range(len(simulator.actions))
        action = simulator.raw_action(simulator.actions[offered[step % len(offered)]])
        observation, paid, ended, cut = simulator.step(action)
        seen.append((as_label(observation), tuple(paid), ended or cut))
        if ended or cut:
            seen.append(as_label(simulator.reset(None)))
    return repr(seen)


class ReplayCheck:
    """Refuses a second copy that drew what an earlier one did."""

    def __init__(self) -> None:
        self._first: dict[bytes, uuid.UUID] = {}

    def add(self, draws: UnseededDraws | None) -> None:
        if draws is not None and self._first.setdefault(draws.digest, draws.copy) != draws.copy:
            raise InputError(REPEATED)
