"""The one decorator that every Numba kernel uses."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on first use, without the GIL, and cache it where a folder is writable."""

    def compile_lazily(function: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        try:
            return cast(Function, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # Numba found no writable folder for its cache.
            return cast(Function, numba.njit(**settings)(function))

    return compile_lazily if function is None else compile_lazily(function)


# For kernels that allocate nothing: counting references to their arrays would cost more than a small game.
lean_kernel = kernel(_nrt=False)
inner_kernel = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True)

# An unsigned index spares Numba's test for a negative one.
at = np.uint64


class _CompileNotice(event.Listener):
    """Says once why the first call is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("saddlepoint."):
            self.said = True
            logging.getLogger("saddlepoint").warning("saddlepoint: compiling for first use ...")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
