"""Fails if the tests left no machine code for some kernel in Numba's cache, so its bounds went unchecked."""

import importlib
import pkgutil
import sys
from pathlib import Path

from numba.extending import is_jitted

import saddlepoint

kernels = {
    value
    for module in pkgutil.walk_packages(saddlepoint.__path__, "saddlepoint.")
    if not module.name.endswith("__main__")
    for value in vars(importlib.import_module(module.name)).values()
    # One that is always inlined is compiled only as a part of its callers.
    if is_jitted(value) and value.targetoptions.get("inline") != "always"
}
unused = sorted(
    f"{each.__module__}.{each.__name__}"
    for each in kernels
    if not any(Path(each.stats.cache_path).glob(f"{each.__module__.rpartition('.')[2]}.{each.__name__}-*"))
)
print(f"The tests used {len(kernels) - len(unused)} of {len(kernels)} kernels.")
if unused or not kernels:
    sys.exit(f"No test runs: {', '.join(unused)}")
