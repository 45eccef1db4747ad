"""The one decorator that every Numba kernel uses."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import is_jitted

from saddlepoint.runtime.fingerprints import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(caching.FunctionCache):
    """Numba watches only a kernel's own file, though the machine code holds all that the kernel calls."""

    def __init__(self, compiled: Any) -> None:
        super().__init__(compiled.py_func)
        self._compiled = compiled

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # At the first call, so importing costs nothing. Numba compares the version before it unpickles the
        # rest of an index, which may name classes that have since moved.
        self._cache_file._version = f"{numba.__version__} {fingerprint(self._compiled)}"
        return super().load_overload(sig, target_context)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on first use, without the GIL, and cache it where a folder is writable."""

    def compile_lazily(function: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        compiled: Any = numba.njit(**settings)(function)
        if is_jitted(compiled):  # It is not under NUMBA_DISABLE_JIT.
            with suppress(RuntimeError):  # Numba found no writable folder for its cache.
                compiled._cache = _Cache(compiled)  # type: ignore[attr-defined]
        return cast(Function, compiled)

    return compile_lazily if function is None else compile_lazily(function)


# For kernels that allocate nothing: counting references to their arrays would cost more than a small game.
lean_kernel = kernel(_nrt=False)
inner_kernel = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True)
outlined_kernel = kernel(_nrt=False, no_cpython_wrapper=True)  # an inner one, kept out of its caller's loop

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
