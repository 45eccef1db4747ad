"""Runs kernels over ranges of rows on a thread pool that survives a fork."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Answer = TypeVar("Answer")

# Waking a thread costs about as much as this many multiplications.
_WORK_PER_THREAD = 250_000


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(_cores(), thread_name_prefix="saddlepoint")


def over_ranges(function: Callable[..., Answer], rows: int, work: int, *arguments: Any) -> list[Answer]:
    """Call `function(first, last, *arguments)` on ranges that cover `rows`, side by side if `work` is large.

    Rows must not depend on each other, so that the answer is the same for any number of cores.
    """
    if work < 2 * _WORK_PER_THREAD or (parts := min(_cores(), work // _WORK_PER_THREAD, rows)) < 2:
        return [function(0, rows, *arguments)]
    edges = [rows * part // parts for part in range(parts + 1)]
    others = [
        _pool(os.getpid()).submit(function, edges[part], edges[part + 1], *arguments)
        for part in range(1, parts)
    ]
    return [function(0, edges[1], *arguments), *(other.result() for other in others)]
