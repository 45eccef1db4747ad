"""Pivoting in whole numbers of any size, for whatever floats cannot decide."""

from collections.abc import Sequence
from operator import mul


class IntegerTableau:
    """A basis of {z >= 0: matrix z <= 1}, for a positive matrix. It starts at z = 0.

    `variables` and `slacks` name the matrix's columns and rows. The true tableau is `rows / determinant`,
    with the right-hand side last. Every division is exact (Bareiss).
    """

    def __init__(self, matrix: list[list[int]], variables: Sequence[int], slacks: Sequence[int]) -> None:
        self.rows = [[*row, 1] for row in matrix]
        self.determinant = 1
        self.slacks = slacks
        self.basic, self.nonbasic = list(slacks), list(variables)

    def pivot(self, row: int, column: int) -> None:
        sign, divisor = (1 if self.rows[row][column] > 0 else -1), self.determinant
        source = self.rows[row] if sign > 0 else [-entry for entry in self.rows[row]]
        pivot = source[column]
        for position, target in enumerate(self.rows):
            if position != row:
                factor = target[column]
                target[:] = [(a * pivot - factor * b) // divisor for a, b in zip(target, source, strict=True)]
                target[column] = -sign * factor
        source[column] = sign * divisor
        self.rows[row], self.determinant = source, pivot
        self.basic[row], self.nonbasic[column] = self.nonbasic[column], self.basic[row]

    def move_to(self, nonbasic: int) -> None:
        """Pivot to the basis whose nonbasic variables are the bits of `nonbasic`."""
        for column, name in enumerate(self.nonbasic):
            if not nonbasic >> name & 1:
                for row, leaving in enumerate(self.basic):
                    if nonbasic >> leaving & 1 and self.rows[row][column]:
                        self.pivot(row, column)
                        break

    def leaving_row(self, column: int) -> int:
        """The ratio test. Ties go as if slack k had epsilon ** k added to its right-hand side."""
        tied = self._least_ratios([i for i, row in enumerate(self.rows) if row[column] > 0], -1, column)
        for slack in self.slacks:
            if len(tied) == 1:
                break
            if slack in self.nonbasic:
                tied = self._least_ratios(tied, self.nonbasic.index(slack), column)
            else:
                tied = [row for row in tied if self.basic[row] != slack]
        return tied[0]

    def _least_ratios(self, candidates: list[int], above: int, below: int) -> list[int]:
        least = candidates[:1]
        for candidate in candidates[1:]:
            row, best = self.rows[candidate], self.rows[least[0]]
            excess = row[above] * best[below] - best[above] * row[below]
            if excess < 0:
                least = [candidate]
            elif excess == 0:
                least.append(candidate)
        return least

    def solution(self) -> dict[int, int]:
        """The basic variables' values, times `determinant`."""
        return {name: row[-1] for name, row in zip(self.basic, self.rows, strict=True)}


def positive_null_vector(rows: list[list[int]], size: int) -> list[int]:
    """The solution of `rows` z = 0, given that it is positive and unique but for its scale."""
    echelon, divisor = [], 1
    for left in range(size - 1, 0, -1):
        place = 0
        while not rows[place][0]:
            place += 1
        source, rest = rows.pop(place), range(1, left + 1)
        pivot = source[0]
        rows = [[(row[k] * pivot - row[0] * source[k]) // divisor for k in rest] for row in rows]
        echelon.append((pivot, source[1:]))
        divisor = pivot
    solution = [abs(divisor)]
    for pivot, source in reversed(echelon):
        solution.insert(0, -sum(map(mul, source, solution)) // pivot)
    return solution
