"""Sums and ratios of objectives: their weights, their names and their values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.quantities import Ratio, Total, parse

_SIGNS = re.compile(r"[+*/()]|^\s*-|\s-|-\s")
_NUMBER = re.compile(r"[\d.]*([eE]-?\d*)?")


def _named_totals(text: str, objectives: Sequence[str]) -> list[tuple[str, Total]]:
    """The total, or the two of a ratio. A lone sum is called as it was written."""
    match parse(text, objectives):
        case Total(((name, 1.0),)) as total:
            return [(name, total)]
        case Total() as total:
            return [(text, total)]
        case Ratio(above, below):
            return [(_spelt(above), above), (_spelt(below), below)]
    raise InputError(
        f"{quoted(text)} cannot be asked here. Name an objective, a sum such as "
        '"gain - 2 * wear", or a ratio such as "filled / demand". Chances, CVaRs and limits at each step '
        "are for solve on one known model, one kind at a time."
    )


def _spelt(total: Total) -> str:
    terms = (
        f"{'-' if factor < 0 else '+'} {f'{abs(factor)!r} * '.replace('.0 ', ' ') * (abs(factor) != 1)}{name}"
        for name, factor in total.terms
    )
    return " ".join(terms).removeprefix("+ ")


def parts_of(text: str, objectives: Sequence[str]) -> tuple[str, str | None]:
    """The name of the objective or sum, and of the one that it is divided by if this is a ratio."""
    above, *below = (name for name, _ in _named_totals(text, objectives))
    return above, below[0] if below else None


def rows_of(text: str, objectives: Sequence[str]) -> tuple[Floats, Floats | None]:
    """(J,) the weights of those parts on `objectives`."""
    above, *below = (
        (Total(((name, 1.0),)) if name in objectives else total).row(objectives)
        for name, total in _named_totals(text, objectives)
    )
    return above, below[0] if below else None


def is_combination(text: str, objectives: Sequence[str]) -> bool:
    """Whether `text` is an objective, or a sum or ratio of them."""
    try:
        return bool(objectives) and isinstance(parse(text, objectives), Total | Ratio)
    except InputError:
        return False


def missing_sums(texts: Iterable[str], objectives: Sequence[str]) -> dict[str, Floats]:
    """The weights of each sum in `texts` that is not an objective yet. Other texts are passed over."""
    return {
        name: total.row(objectives)
        for text in texts
        if is_combination(text, objectives)
        for name, total in _named_totals(text, objectives)
        if name not in objectives
    }


def mentioned(text: str) -> list[str]:
    """`text`, and every part of it that may be the name of an objective."""
    halves = [half.strip() for half in text.split("/") if not re.search(r"[+*]|\s-", half)]
    words = (
        (word.strip() for word in _SIGNS.split(text)) if not re.match(r"\s*(?i:P|CVaR)\s*\(", text) else ()
    )
    return [text, *halves, *(word for word in words if not _NUMBER.fullmatch(word))]


def underlying(names: Iterable[str]) -> list[str]:
    """`names` without those that are sums or ratios of the others."""
    names = list(names)
    signed = [name for name in names if re.search("[-+*/]", name)]
    return [
        name
        for name in names
        if name not in signed or not _combines(name, [each for each in names if each != name])
    ]


def _combines(text: str, others: Sequence[str]) -> bool:
    with suppress(InputError):
        return bool(others) and parts_of(text, others) not in [(name, None) for name in others]
    return False


def weighed(row: Floats, values: Floats) -> Floats:
    """`row @ values`, unspoiled by an infinite value that has no weight."""
    used = np.flatnonzero(row)
    with np.errstate(invalid="ignore"):
        return row[used] @ values[used]


def measure(text: str, values: Mapping[str, float]) -> float:
    """The value of a sum or ratio, from values by objective."""
    (above, below), numbers = rows_of(text, list(values)), np.array(list(values.values()), float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(weighed(above, numbers) / (1 if below is None else weighed(below, numbers)))


def interval(text: str, intervals: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
    """The same from intervals that hold together."""
    (above, below), ends = rows_of(text, list(intervals)), np.array(list(intervals.values()), float).T
    corners = np.array(spanned(above, ends))
    if below is not None:
        if not (divisors := spanned(below, ends))[0] > 0:
            return -np.inf, np.inf
        with np.errstate(invalid="ignore"):
            corners = np.divide.outer(corners, divisors)
    return float(np.fmin.reduce(corners, axis=None)), float(np.fmax.reduce(corners, axis=None))
