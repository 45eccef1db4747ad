"""Linear equations and linear programs in exact fractions."""

from collections.abc import Sequence
from fractions import Fraction
from math import inf, lcm

Row = Sequence[Fraction | int]


def _whole(row: Row) -> tuple[list[int], int]:
    """The row times its common denominator, and that denominator."""
    scale = lcm(*(each.denominator for each in row))
    return [each.numerator * (scale // each.denominator) for each in row], scale


def _pivot(table: list[list[int]], row: int, column: int, divisor: int) -> int:
    """One step of Bareiss's elimination, whose divisions leave no remainder. Returns the next divisor."""
    if table[row][column] < 0:
        table[row] = [-each for each in table[row]]
    lead, pivot = table[row], table[row][column]
    for number, other in enumerate(table):
        if number != row:
            factor = other[column]
            table[number] = [(pivot * a - factor * b) // divisor for a, b in zip(other, lead, strict=True)]
    return pivot


def solved(matrix: Sequence[Row], right: Sequence[Row]) -> list[list[Fraction]]:
    """X with `matrix @ X = right`, for a matrix whose leading minors are not 0."""
    table, divisor = [_whole([*a, *b])[0] for a, b in zip(matrix, right, strict=True)], 1
    for row in range(len(table)):
        divisor = _pivot(table, row, row, divisor)
    return [[Fraction(each, divisor) for each in row[len(table) :]] for row in table]


def maximum(objective: Row, equal: Sequence[Row], at_least: Sequence[Row]) -> Fraction | float:
    """The most of `objective @ x` for x >= 0: -inf if there is no x, inf if there is no limit.

    Each constraint holds its coefficients and then its right side.
    """
    extra, width = len(at_least), len(objective) + len(at_least)
    table = []
    for number, constraint in enumerate([*at_least, *equal]):
        *left, right = _whole(constraint)[0]
        row = [*left, *(-(each == number) for each in range(extra)), right]
        table.append([-each for each in row] if right < 0 else row)
    costs, scale = _whole(objective)
    basis = list(range(width, width + len(table)))  # artificial variables, which never come back
    table += [
        [-each for each in costs] + [0] * (extra + 1),
        [-sum(each) for each in zip(*table, strict=True)],
    ]

    def optimised(divisor: int) -> int | None:
        """Pivots by Bland's rule until the last row is optimal. None if it is unbounded."""
        while (column := next((j for j in range(width) if table[-1][j] < 0), None)) is not None:
            best = None
            for row in sorted(range(len(basis)), key=basis.__getitem__):
                if table[row][column] > 0 and (
                    best is None
                    or table[row][-1] * table[best][column] < table[best][-1] * table[row][column]
                ):
                    best = row
            if best is None:
                return None
            divisor, basis[best] = _pivot(table, best, column, divisor), column
        return divisor

    divisor = optimised(1) if basis else 1
    if any(table.pop()[-1:]):
        return -inf
    for row, variable in enumerate(basis):
        if variable >= width and any(table[row]):
            basis[row] = next(j for j, each in enumerate(table[row]) if each)
            divisor = _pivot(table, row, basis[row], divisor)
    divisor = optimised(divisor)
    return inf if divisor is None else Fraction(table[-1][-1], divisor * scale)
