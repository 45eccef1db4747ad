"""Holds the rows that an undecided result asks for against fresh logs of the same system."""

import math
import re
from collections import Counter
from collections.abc import Callable

import saddlepoint as sd


def growth_asked(result: sd.Result) -> float | None:
    """The whole log that the reason asks for, as a multiple of the present one."""
    more = re.search(r"about ([\d,]+) more rows", result.reason or "")
    return more and _growth(result, more[1])


def _growth(result: sd.Result, more: str) -> float:
    return math.inf if more == "any number" else 1 + int(more.replace(",", "")) / result.steps


def forecast_trial(learn: Callable[[float, int], sd.Result], seed: int, most: float = 50) -> Counter:
    """`learn(growth, seed)` takes a log of one system, of so many times the first size."""
    result = learn(1, seed)
    if result.status != "undecided":
        return Counter()
    if (growth := growth_asked(result)) is None or growth > most:
        return Counter(undecided=1)
    enough = learn(2 * growth, seed + 1000).status == "met"
    needed = growth <= 2 or learn(growth / 2, seed + 2000).status != "met"
    return Counter(undecided=1, enough=int(enough), needed=int(needed), right=int(enough and needed))


def growth_needed(learn: Callable[[float, int], sd.Result], logs: int = 6) -> float:
    """The growth at which half of fresh logs are met, by Spearman and Kärber's estimate."""
    unmet: list[float] = []
    while len(unmet) < 17 and unmet[-2:] != [0, 0]:
        growth, first = 2 ** (len(unmet) / 2 - 1), 3000 + logs * len(unmet)
        unmet.append(sum(learn(growth, first + each).status != "met" for each in range(logs)) / logs)
    return 2 ** ((sum(unmet) - 0.5) / 2 - 1)


def need_trial(learn: Callable[[float, int], sd.Result], seed: int, logs: int = 4) -> Counter:
    """Counts the forecasts, and the ranges given with them, within a factor of 2 of `growth_needed`."""
    counts, needed = Counter(), growth_needed(learn)
    for each in range(logs):
        result = learn(1, seed + 100 * each)
        counts["undecided"] += result.status == "undecided"
        if result.status != "undecided" or (growth := growth_asked(result)) is None:
            continue
        span = re.search(r"could be from ([\d,]+) to ([\d,]+|any number)", result.reason)
        least, most = (_growth(result, end) for end in span.groups()) if span else (growth, growth)
        counts["right"] += growth / 2 <= needed <= 2 * growth
        counts["ranged"] += bool(span)
        counts["near"] += least / 2 <= needed <= 2 * most
    return counts
