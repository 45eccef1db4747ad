"""The exact numbers that a player's payoffs stand for.

Ties decide a game's equilibria, and rounding breaks ties: in floats, 0.3 - 0.2 is not 0.2 - 0.1. So floats
are read as the simplest numbers that round to them. Different floats always stay different.
"""

import math
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.matrix_game import MatrixGame

MOST_DIGITS = 2_000

_LARGEST_DENOMINATOR = 10**MOST_DIGITS
_GAP = 1_000
_LARGEST_CHANCE = 0.01  # that unrelated floats would lie as near an even grid


# A numerator and a positive denominator. Reducing them, as `Fraction` does, would take most of the time.
Ratio = tuple[int, int]


class ExactPayoffs(NamedTuple):
    """Payoff (i, j) is `(offset + unit * steps[i][j]) / denominator`, with steps from 0 to `span`."""

    steps: list[list[int]]
    span: int
    offset: int
    unit: int
    denominator: int

    def payoff(self, steps: Ratio) -> Ratio:
        return self.offset * steps[1] + self.unit * steps[0], self.denominator * steps[1]


def exact_payoffs(game: MatrixGame) -> tuple[ExactPayoffs, ExactPayoffs]:
    """Both players' payoffs, each with the row player's actions as rows."""
    A = _read(game.given[0])
    if game.given[1] is not None:
        return A, _read(game.given[1])
    negated = [[A.span - step for step in row] for row in A.steps]
    return A, A._replace(steps=negated, offset=-A.offset - A.unit * A.span)


def _read(payoffs: np.ndarray) -> ExactPayoffs:
    """As typed, if all are short decimals; else on an even grid, if they fit one; else one by one."""
    values = payoffs.ravel().tolist()
    if payoffs.dtype.kind in "iub":
        whole, denominator = values, 1
    else:
        distinct = list(set(values))
        numerators, denominator = _common_denominator(_ratios(distinct, payoffs.dtype))
        whole = list(map(dict(zip(distinct, numerators, strict=True)).__getitem__, values))
    offset, width = min(whole), payoffs.shape[1]
    raised = [number - offset for number in whole]
    unit = math.gcd(*raised) or 1
    steps = raised if unit == 1 else [number // unit for number in raised]
    rows = [steps[first : first + width] for first in range(0, len(steps), width)]
    return ExactPayoffs(rows, max(steps), offset, unit, denominator)


def _ratios(values: list[Any], dtype: np.dtype) -> list[Ratio]:
    kind: Any = dtype.type if dtype.kind == "f" and dtype.itemsize < 8 else float
    digits = np.finfo(kind).precision - 1
    typed = [_typed(value, digits, kind) for value in values]
    if dtype.kind == "f" and not all(typed) and (places := _grid(values, kind)):
        low, high = _simplest(min(values), digits, kind), _simplest(max(values), digits, kind)
        unit = (high - low) / max(*places, 1)
        return [(low + unit * place).as_integer_ratio() for place in places]
    if dtype.kind == "f" and not all(typed) and (huge := _huge(values)):
        # A penalty must not take the other payoffs off their grid.
        parts = [value for value in values if value not in huge], list(huge)
        read = {key: each for part in parts for key, each in zip(part, _ratios(part, dtype), strict=True)}
        return [read[value] for value in values]
    return [ratio or value.as_integer_ratio() for ratio, value in zip(typed, values, strict=True)]


def _huge(values: list[float]) -> set[float]:
    """Those above the highest gap in sizes, if there is one."""
    sizes = sorted(map(abs, filter(None, values)), reverse=True)
    least = next((above for above, below in pairwise(sizes) if above >= _GAP * below), math.inf)
    return {value for value in values if abs(value) >= least}


def _common_denominator(ratios: list[Ratio]) -> tuple[list[int], int]:
    common = 1
    for denominator in {denominator for _, denominator in ratios}:
        if (common := math.lcm(common, denominator)) > _LARGEST_DENOMINATOR:
            raise InputError(f"The payoffs' common denominator has over {MOST_DIGITS:,} digits. Round them.")
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def _typed(value: Any, digits: int, kind: Any) -> Ratio | None:
    """The ratio of an exact or whole number, or of a decimal this short that rounds to `value`."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) <= 2**53):
        text = f"{value:.{digits}g}"
        return Decimal(text).as_integer_ratio() if kind(text) == value else None
    return (value.item() if isinstance(value, np.generic) else value).as_integer_ratio()


def _simplest(value: float, digits: int, kind: Any) -> Fraction:
    if typed := _typed(value, digits, kind):
        return Fraction(*typed)
    simple = Fraction(value).limit_denominator(10 ** (digits // 3))
    return simple if kind(float(simple)) == value else Fraction(value)


def _grid(values: list[float], kind: Any) -> list[int] | None:
    """The places of `values` on an even grid, as when whole numbers were scaled and shifted."""
    low, high = min(values), max(values)
    if len(values) <= 2:
        return [int(value > low) for value in values]
    noise = 2.5 * float(np.finfo(kind).eps) * (max(-low, high) / (high - low))
    finest, points = 0.5 / math.sqrt(noise), 1  # On a finer grid, any number would fit.
    for value in values:
        share = (value - low) / (high - low)
        if (points := math.lcm(points, _denominator(share, noise))) > finest:
            return None
    places = [round((value - low) / (high - low) * points) for value in values]
    chance = points * min(2 * points * noise, 1.0) ** (len(values) - 2)
    return places if len(set(places)) == len(values) and chance < _LARGEST_CHANCE else None


def _denominator(share: float, noise: float) -> int:
    """Of the first convergent of the continued fraction that is within `noise` of `share`."""
    above, below = share.as_integer_ratio()
    before, denominator = 0, 1
    while abs(share * denominator - round(share * denominator)) > noise * denominator:
        before, denominator = denominator, before + below // above * denominator
        above, below = below % above, above
    return denominator
