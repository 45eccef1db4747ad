"""Seeds afresh the random generators that an environment can draw from, whatever seeds it gave them."""

import gc
import logging
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from saddlepoint.runtime.fingerprints import names_in_code

# Their code keeps no generator but the two global ones.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "gymnasium", "saddlepoint"}
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
_TWISTER = 624  # words in the state of a Mersenne Twister
# Runs on several threads would rewind each other's global generators, so only one has charge of them.
_GLOBALS = threading.RLock()


@dataclass(frozen=True)
class _Generator:
    state: Callable[[], Any]
    restore: Callable[[Any], None]
    seed: Callable[[int], None]


class Generators:
    """Those in an environment's attributes, its running `yield` functions, and the variables that its code
    names, in an order that is the same for every copy. The global ones come first, if they are `shared`."""

    def __init__(self, environment: object, shared: bool = True) -> None:
        common = [np.random.mtrand._rand, random._inst]
        self._found = [each for each in map(_handle, common) if each and shared]
        waiting, met, compiled = [environment], {id(each): each for each in common}, False
        while waiting:
            if (kind := type(item := waiting.pop())) in _ATOMS or id(item) in met:
                continue
            # Such a tuple holds only numbers and text, as a table's rows do.
            if kind is tuple and not gc.is_tracked(item):
                continue
            met[id(item)] = item
            if generator := _handle(item):
                self._found.append(generator)
            elif str(kind.__module__).startswith("numba."):
                compiled = True
            else:
                waiting.extend(_within(item))
        self._found += _of_numba() if compiled else []

    def seed(self, rng: np.random.Generator) -> None:
        for generator in self._found:
            generator.seed(int(rng.integers(2**63)))

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Afterwards, each is as it was."""
        states = [each.state() for each in self._found]
        try:
            yield
        finally:
            for generator, state in zip(self._found, states, strict=True):
                generator.restore(state)


@contextmanager
def borrowed(environment: object, rng: np.random.Generator | None = None) -> Iterator[Generators]:
    """Its generators, seeded from a child of `rng` if that is given, and put back as they were afterwards."""
    in_charge = _GLOBALS.acquire(blocking=False)
    try:
        with (generators := Generators(environment, in_charge)).kept():
            if rng is not None:
                generators.seed(rng.spawn(1)[0])
            yield generators
    finally:
        if in_charge:
            _GLOBALS.release()


def _handle(item: Any) -> _Generator | None:
    kind = type(item)
    if issubclass(kind, np.random.BitGenerator):
        restore = partial(setattr, item, "state")
        return _Generator(lambda: item.state, restore, lambda seed: restore(kind(seed).state))
    if issubclass(kind, np.random.RandomState):
        bits = type(item._bit_generator)
        return _Generator(
            partial(item.get_state, legacy=False),
            item.set_state,
            lambda seed: item.set_state(np.random.RandomState(bits(seed)).get_state(legacy=False)),
        )
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return _Generator(item.getstate, item.setstate, item.seed)
    return None


def _of_numba() -> list[_Generator]:
    """Compiled functions draw from two global generators of their own."""
    numba = import_module("numba._helperlib")

    def twister(place: int) -> _Generator:
        restore = partial(numba.rnd_set_state, place)
        return _Generator(
            partial(numba.rnd_get_state, place),
            restore,
            lambda seed: restore((_TWISTER, np.random.SeedSequence(seed).generate_state(_TWISTER).tolist())),
        )

    return [twister(numba.rnd_get_np_state_ptr()), twister(numba.rnd_get_py_state_ptr())]


def _within(item: Any) -> list[Any]:
    """What `item` leads to, short of the whole interpreter."""
    kind = type(item)
    if kind is FunctionType:
        own = [item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item)]
        return [*own, *_named(item.__globals__, sorted(set(names_in_code(item.__code__))), set())]
    if issubclass(kind, type):
        return [] if _in_library(item.__module__) else [*item.__bases__, *vars(item).values()]
    if issubclass(kind, ModuleType):
        return [] if _in_library(item.__name__) else [each for each in vars(item).values() if _is_data(each)]
    if issubclass(kind, FrameType | logging.Logger):
        return []
    if kind is np.ndarray and item.dtype == object:
        return list(item.flat)
    return gc.get_referents(item)


def _named(variables: dict[str, Any], names: list[str], visited: set[int]) -> Iterator[Any]:
    """The values of these names in a module, and in the modules among them."""
    if id(variables) not in visited and not _in_library(variables.get("__name__")):
        visited.add(id(variables))
        for value in [variables[name] for name in names if name in variables]:
            yield from _named(vars(value), names, visited) if type(value) is ModuleType else [value]


def _is_data(value: object) -> bool:
    return not issubclass(type(value), ModuleType)


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
