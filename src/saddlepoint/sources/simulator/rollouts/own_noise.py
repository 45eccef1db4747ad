"""Keeps a run's episodes apart from an earlier run's, where an environment has generators of its own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from saddlepoint.environments.generators import Generators, borrowed
from saddlepoint.environments.simulator import Simulator
from saddlepoint.sources.simulator.rollouts.replays import own_draws

_CAUSE = "The simulator draws on a generator that neither the seed of `reset` nor saddlepoint can set"
_ADVICE = "Take all randomness from the seed of `reset`, as `self.np_random` does"
_REPLAYS = (
    f"{_CAUSE}, and every new copy draws the same numbers. So these episodes may repeat those that the "
    f"policy was learned from. {_ADVICE}, or give that generator no fixed seed."
)
_MAY_REPLAY = (
    f"{_CAUSE}. If its seed is fixed, these episodes may repeat those that the policy was learned from. "
    f"{_ADVICE}, or pass a function that makes the environment, so that two copies can be compared."
)

# The environments that have been learned from, by identity. Their generators go on from where they were.
_learned_from: WeakValueDictionary[int, Any] = WeakValueDictionary()


class OwnNoise:
    """The randomness of a simulator in this process that does not come from the seed of `reset`."""

    def __init__(self, simulator: Simulator, generators: Generators) -> None:
        # One that watches for a risk is made anew for each run, around the user's.
        inner = (each for each in getattr(simulator.env, "__dict__", {}).values() if type(each) is Simulator)
        self._simulator, self._generators = next(inner, simulator), generators

    def seed(self, rng: np.random.Generator) -> None:
        """From a child of `rng`, which leaves its own stream as it is."""
        self._generators.seed(rng.spawn(1)[0])

    def note_learning(self) -> None:
        with suppress(TypeError):  # It takes no weak reference.
            _learned_from[id(self._simulator.env)] = self._simulator.env

    @cached_property
    def objection(self) -> str | None:
        """Why episodes may repeat an earlier run's, if that is so. It takes steps to find out."""
        simulator = self._simulator
        if id(simulator.env) in _learned_from or _hidden_draws(simulator) is None:
            return None
        if not simulator.can_remake:
            return _MAY_REPLAY
        with self._generators.kept():  # A constructor may seed those that all copies share.
            first, second = (_hidden_draws(copy(simulator)) for _ in range(2))
        return _REPLAYS if first is not None and first == second else None


@contextmanager
def own_noise(simulator: Simulator, rng: np.random.Generator) -> Iterator[OwnNoise]:
    with borrowed(simulator.env, rng) as generators:
        yield OwnNoise(simulator, generators)


def _hidden_draws(simulator: Simulator) -> bytes | None:
    """A digest of what it draws from generators that cannot be reached."""
    environment = simulator.env
    with borrowed(None):  # As when a run begins, since some generators are made only now.
        simulator.reset(0)
    with borrowed(environment) as generators:
        draws = own_draws(simulator, lambda: generators.seed(np.random.default_rng(0)))
    return None if draws is None else draws.digest
