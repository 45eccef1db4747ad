"""Holds the rows that an undecided result asks for against fresh logs of half and twice that size."""

import re
from collections import Counter
from collections.abc import Callable

import saddlepoint as sd


def growth_asked(result: sd.Result) -> float | None:
    """The whole log that the reason asks for, as a multiple of the present one."""
    more = re.search(r"about ([\d,]+) more rows", result.reason or "")
    return more and 1 + int(more[1].replace(",", "")) / result.steps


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
