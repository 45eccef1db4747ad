"""What every suite shares: timing side by side, and the record of one figure."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Figure:
    """One row of the table of figures."""

    job: str
    ours: str
    peer: str = ""
    measured: str = ""
    goal: str = ""
    reached: bool | None = None  # None where there is no goal


def seconds(value: float) -> str:
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{value * scale:.3g}'):g} {unit}"


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    answer = call()
    return time.perf_counter() - began, answer


def fastest(call: Callable[[], Any], repeats: int = 7, within: float = 2.0) -> tuple[float, Any]:
    """The least time of up to `repeats` calls, stopping after `within` seconds. Warm `call` first."""
    best, answer = timed(call)
    spent = best
    for _ in range(repeats - 1):
        if spent > within:
            break
        took = timed(call)[0]
        best, spent = min(best, took), spent + took
    return best, answer


def speedup(job: str, ours: float, peer_name: str, peer: float, goal: float | None = None) -> Figure:
    """How many times faster than a peer we are, against a goal for that ratio."""
    ratio = peer / ours
    return Figure(
        job,
        seconds(ours),
        f"{peer_name} {seconds(peer)}",
        f"{float(f'{ratio:.3g}'):,g}x",
        "" if goal is None else f"{goal:,g}x",
        None if goal is None else ratio >= goal,
    )
