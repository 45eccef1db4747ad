"""A digest of all that Numba builds into a kernel, in whichever file it stands."""

import enum
import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted


def fingerprint(kernel: Any) -> str:
    """Covers the kernel's code and options, and the kernels, constants and named tuples that it reaches."""
    package, seen = _package(kernel.py_func), set()

    def facts(value: Any) -> Iterator[Any]:
        if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            yield value
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, tuple | list):
            yield [list(facts(each)) for each in value]
        elif isinstance(value, CodeType):
            yield from facts((value.co_code, value.co_names, value.co_varnames, value.co_consts))
        elif id(value) not in seen:
            seen.add(id(value))
            yield from facts(parts(value))

    def parts(value: Any) -> list[Any]:
        if is_jitted(value):
            options = value.targetoptions.items()
            flags = [(name, sorted(each) if isinstance(each, set) else each) for name, each in options]
            return [sorted(flags), *_function_parts(value.py_func, package)]
        if isinstance(value, type):
            members = [(each.name, each.value) for each in value] if issubclass(value, enum.Enum) else []
            fields = [*inspect.get_annotations(value).values()] if _package(value) == package else []
            return [value.__module__, value.__name__, getattr(value, "_fields", ()), members, fields]
        function = getattr(value, "__wrapped__", value)  # An intrinsic wraps one.
        if isinstance(function, FunctionType) and _package(function) == package:
            # What Numba compiles for a plain function is an overload, which stands in the same file.
            neighbours = [each for each in function.__globals__.values() if isinstance(each, FunctionType)]
            return [
                *_function_parts(function, package),
                *(each for each in neighbours if each.__module__ == function.__module__),
            ]
        return list(getattr(value, "__args__", ()))  # of an annotation such as `A | B`

    return hashlib.sha256(repr(list(facts(kernel))).encode()).hexdigest()


def _function_parts(function: Any, package: str) -> list[Any]:
    names = list(names_in_code(function.__code__))
    named = [function.__globals__.get(name) for name in names]
    modules = [each for each in named if isinstance(each, ModuleType) and _package(each) == package]
    named += [vars(module).get(name) for module in modules for name in names]
    return [
        function.__code__,
        function.__defaults__,
        *function.__annotations__.values(),
        *(each for each in named if not isinstance(each, ModuleType)),
    ]


def names_in_code(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in_code(constant)


def _package(value: Any) -> str:
    return (value.__name__ if isinstance(value, ModuleType) else value.__module__ or "").partition(".")[0]
