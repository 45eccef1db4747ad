"""Seeds afresh the random generators that a worker's copy of an environment can draw from."""

import gc
import logging
import random
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.fingerprints import names_in_code

# Their code keeps no generator but the two global ones.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "gymnasium", "saddlepoint"}


def reseed(environment: object) -> None:
    """Those in its attributes, its running `yield` functions, and the variables that its code names."""
    np.random.seed()
    random.seed()
    waiting, met = [environment], {}
    while waiting:
        if id(item := waiting.pop()) in met:
            continue
        met[id(item)], kind = item, type(item)
        if issubclass(kind, np.random.BitGenerator):
            bits: Any = item
            bits.state = type(bits)().state
        elif issubclass(kind, np.random.RandomState | random.Random):
            generator: Any = item
            generator.seed()
        elif str(kind.__module__).startswith("numba."):
            _seed_numba(random.getrandbits(32), random.getrandbits(32))
        else:
            waiting.extend(_within(item))


@kernel
def _seed_numba(first: int, second: int) -> None:
    """Compiled functions draw from two global generators of their own."""
    np.random.seed(first)
    random.seed(second)


def _within(item: Any) -> list[Any]:
    """What `item` leads to, short of the whole interpreter."""
    kind = type(item)
    if kind is FunctionType:
        own = [item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item)]
        return [*own, *_named(item.__globals__, set(names_in_code(item.__code__)), set())]
    if issubclass(kind, type):
        return [] if _in_library(item.__module__) else [*item.__bases__, *vars(item).values()]
    if issubclass(kind, ModuleType):
        return [] if _in_library(item.__name__) else [each for each in vars(item).values() if _is_data(each)]
    if issubclass(kind, FrameType | logging.Logger):
        return []
    if kind is np.ndarray and item.dtype == object:
        return list(item.flat)
    return gc.get_referents(item)


def _named(variables: dict[str, Any], names: set[str], visited: set[int]) -> Iterator[Any]:
    """The values of these names in a module, and in the modules among them."""
    if id(variables) not in visited and not _in_library(variables.get("__name__")):
        visited.add(id(variables))
        for value in [variables[name] for name in names if name in variables]:
            yield from _named(vars(value), names, visited) if type(value) is ModuleType else [value]


def _is_data(value: object) -> bool:
    return not issubclass(type(value), ModuleType)


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
