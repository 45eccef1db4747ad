"""Packs what the batches of a run share, such as an environment, and unpacks it once in each worker."""

import io
import numbers
import pickle
import random
import threading
import uuid
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle

from saddlepoint.environments.generators import Generators
from saddlepoint.environments.simulator import Simulator
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.simulator.rollouts.audit import Audited
from saddlepoint.sources.simulator.rollouts.replays import UnseededDraws, own_draws

_ADVICE = (
    "Pass a function that makes the environment, such as `lambda: gymnasium.make(...)`, install the same "
    "packages on every worker, or keep to one worker."
)

# A Dask worker runs batches on several threads, and each needs an environment of its own.
_opened = threading.local()


class Serialised:
    """A copy of `contents` for other processes."""

    def __init__(self, contents: Any) -> None:
        stream = io.BytesIO()
        try:
            _Packer(stream).dump(contents)
        except Exception as error:
            raise InputError(f"The simulator cannot be sent to workers: {error}. {_ADVICE}") from error
        self._name = uuid.uuid4()
        # joblib shares a large array through memory, where it would copy bytes for every batch.
        self._packed = np.frombuffer(stream.getvalue(), dtype=np.uint8)

    def open(self) -> Any:
        if getattr(_opened, "name", None) != self._name:
            _opened.name, _opened.draws, _opened.packed = None, None, self._packed
            try:
                _opened.contents = pickle.loads(self._packed.data)
            except Exception as error:
                raise InputError(f"A worker could not rebuild the simulator: {error}. {_ADVICE}") from error
            _opened.name = self._name
        return _opened.contents

    def draws(self) -> UnseededDraws | None:
        """Of the simulator in the copy that this thread has open."""
        return _opened.draws


class _Packer(cloudpickle.Pickler):
    """Copies a simulator so that each worker draws its own episodes of the same problem."""

    def reducer_override(self, item: Any) -> Any:
        # Copies of a generator that `reset` does not seed would replay the same episodes on every worker.
        if isinstance(item, np.random.BitGenerator) or type(item) in (np.random.RandomState, random.Random):
            return type(item), ()
        if isinstance(item, Simulator):
            return _remade, (item.__getstate__(),)
        # `EzPickle` keeps only some constructor arguments, so a worker could simulate another problem.
        if isinstance(item, EzPickle):
            settings = {name: value for name, value in vars(item).items() if _is_plain(value)}
            return _rebuild, (type(item), item.__getstate__(), settings)
        return super().reducer_override(item)


def _remade(state: dict[str, Any]) -> Simulator:
    """Its environment is made here, where a constructor may give its generators the same seed every time."""
    simulator = _opened.simulator = Audited(state)
    simulator.reset(0)  # As in the caller, so that a world drawn at the first reset is the same one.
    Generators(simulator.env).seed(np.random.default_rng())
    _opened.draws = own_draws(simulator)
    if _opened.draws is None:  # Otherwise the caller can tell the copies apart.
        simulator.audit(_another)
    return simulator


def _another() -> Simulator:
    """A new copy of the simulator that this thread has open."""
    draws = _opened.draws
    pickle.loads(_opened.packed.data)
    _opened.draws = draws
    _opened.simulator.audit(None)
    return _opened.simulator


def _is_plain(value: Any) -> bool:
    """Whether `value` is data, and no handle on a physics engine or view of its memory."""
    if isinstance(value, list | tuple | set | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return value.base is None and not value.dtype.hasobject
    return isinstance(value, numbers.Number | np.generic | str)


def _rebuild(kind: type[EzPickle], arguments: dict[str, Any], settings: dict[str, Any]) -> EzPickle:
    environment = kind.__new__(kind)
    environment.__setstate__(arguments)
    vars(environment).update(settings)
    return environment
