"""Kernels that solve x = b + C x, or its transpose, for a sparse C >= 0 with no diagonal.

Row i of C has the `columns` and `entries` from `begins[i]` to `ends[i] - 1`. Indices are cast to
unsigned types, which spares Numba's test for negative ones.
"""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel, lean_kernel

# Lets sums be reordered and so vectorised, but keeps infinities and NaN meaningful.
REORDER = {"reassoc", "contract"}


# C as `begins` (S + 1,), `ends` (S,), `columns` and `entries`. The room between one row's end and the next
# one's beginning holds zeros. A named tuple would double the time of a kernel's call on a small chain.
Matrix = tuple[Indices, Indices, Indices, Floats]


@lean_kernel
def room(first_pair: Indices, first_outcome: Indices, begins: Indices) -> None:
    """Fill in `begins` for rows that can each hold any pair of their state."""
    begins[0] = 0
    for state in range(len(first_pair) - 1):
        longest = 0
        for row in range(np.uintp(first_pair[state]), np.uintp(first_pair[state + 1])):
            longest = max(longest, first_outcome[row + np.uintp(1)] - first_outcome[row])
        begins[state + 1] = begins[state] + longest


@lean_kernel
def rerouted(
    held: Indices,
    choice: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    states: Indices,
) -> int:
    """List and count the `states` whose pair in `choice` has other outcomes than the one `held`."""
    count = 0
    for state in range(len(held)):
        states[at(count)], count = state, count + (held[state] != choice[state])
    kept = 0
    for position in range(count):
        state = states[position]
        one, other = at(held[at(state)]), at(choice[at(state)])
        old, new, end = at(first_outcome[one]), at(first_outcome[other]), at(first_outcome[other + at(1)])
        alike = at(first_outcome[one + at(1)]) - old == end - new
        while alike and new < end:
            alike = successor[old] == successor[new] and probability[old] == probability[new]
            old, new = old + at(1), new + at(1)
        states[at(kept)], kept = state, kept + (not alike)
    return kept


@lean_kernel
def gather(
    first: int,
    last: int,
    states: Indices,
    first_entry: Indices,
    pair: Indices,
    share: Floats,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    matrix: Matrix,
    diagonal: Floats,
) -> None:
    """Write the rows `states[first:last]` of I - discount * P as diagonal * (I - C).

    The diagonal is summed from what leaves a state, so a probability of staying near 1 loses no digits.
    """
    begins, ends, columns, entries = matrix
    for position in range(first, last):
        state = states[position]
        begin = filled = np.uintp(begins[state])
        leaving = staying = 0.0
        for entry in range(np.uint32(first_entry[state]), np.uint32(first_entry[state + 1])):
            row, weight = np.uint32(pair[entry]), discount * share[entry]
            for outcome in range(np.uint32(first_outcome[row]), np.uint32(first_outcome[row + np.uint32(1)])):
                reached, chance = successor[outcome], weight * probability[outcome]
                if reached == state:
                    staying, chance = staying + chance, 0.0
                columns[filled], entries[filled] = reached, chance
                filled += np.uintp(1)
                leaving += chance
        for outcome in range(filled, np.uintp(ends[state])):
            entries[outcome] = 0.0
        ends[state], diagonal[state] = filled, 1.0
        if staying:
            diagonal[state] = 1 - discount + leaving
            for outcome in range(begin, filled):
                entries[outcome] /= diagonal[state]


@kernel
def downstream_first(matrix: Matrix, order: Indices, following: Indices) -> None:
    """Order the states so that, cycles apart, each comes after its likeliest successor."""
    begins, ends, columns, entries = matrix
    for row in range(len(order)):
        most, likeliest = 0.0, row
        for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
            column, chance = columns[entry], entries[entry]
            likeliest += (chance > most) * (column - likeliest)
            most = chance if chance > most else most
        following[row] = likeliest
    placed = 0
    for origin in range(len(order)):
        begin, state = placed, origin
        while following[state] >= 0:
            order[placed] = state
            placed += 1
            successor = following[state]
            following[state] = -1
            state = successor
        for low in range(begin, (begin + placed) // 2):
            high = begin + placed - 1 - low
            order[low], order[high] = order[high], order[low]


@kernel(fastmath=REORDER)
def back_up(
    first: int, last: int, matrix: Matrix, diagonal: Floats, rewards: Floats, x: Floats, y: Floats
) -> tuple[float, float]:
    """y = rewards + discount * P x in rows `first` to `last`. Returns the range of y - x."""
    begins, ends, columns, entries = matrix
    low, high = np.inf, -np.inf
    for row in range(np.uintp(first), np.uintp(last)):
        total = 0.0
        for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
            total += entries[entry] * x[np.uint32(columns[entry])]
        change = rewards[row] + diagonal[row] * (total - x[row])
        y[row] = x[row] + change
        low, high = change if change < low else low, change if change > high else high
    return low, high


@lean_kernel
def add_product(matrix: Matrix, transposed: bool, x: Floats, left: Floats) -> None:
    """left += C x, with C transposed on request."""
    begins, ends, columns, entries = matrix
    for row in range(len(x)):
        if transposed:
            for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
                left[np.uint32(columns[entry])] += entries[entry] * x[row]
        else:
            total = 0.0
            for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
                total += entries[entry] * x[np.uint32(columns[entry])]
            left[row] += total


@kernel(fastmath=REORDER, _nrt=False)
def relax(matrix: Matrix, order: Indices, transposed: bool, b: Floats, x: Floats) -> None:
    """Two Gauss-Seidel sweeps, x = M x + K b. Transposed, their adjoint: b += K' x and x = M' x."""
    begins, ends, columns, entries = matrix
    for _ in range(2):
        if transposed:
            for position in range(len(order) - 1, -1, -1):
                row = np.uint32(order[np.uint32(position)])
                moved = x[row]
                x[row] = 0.0
                if abs(moved) > 1e-200:  # Subnormal numbers are a hundred times slower.
                    b[row] += moved
                    for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
                        x[np.uint32(columns[entry])] += entries[entry] * moved
        else:
            for position in range(len(order)):
                row = np.uint32(order[position])
                total = b[row]
                for entry in range(np.uint32(begins[row]), np.uint32(ends[row])):
                    total += entries[entry] * x[np.uint32(columns[entry])]
                x[row] = total if abs(total) > 1e-200 else 0.0


@kernel(fastmath=REORDER, _nrt=False)
def bicgstab(
    matrix: Matrix, order: Indices, transposed: bool, reduction: float, iterations: int, work: Floats
) -> int:
    """BiCGSTAB on (I - M) x = r, with M from `relax`, until r has shrunk by `reduction`.

    `work` holds x, r, p, v, t, the shadow residual and `relax`'s b. At first all but r are zero.
    Returns the number of calls to `relax`.
    """
    n = len(order)
    x, r, p, v, t, shadow, b = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    rho, goal, beta, omega = 0.0, 0.0, 0.0, 0.0
    mean = 0.0
    for i in range(n):
        mean += abs(r[i]) / n
    for i in range(n):
        # Jitter has no pattern that a model could share, so the shadow is never orthogonal by design.
        jitter = i * i * 0.3819660112501051
        shadow[i] = (r[i] + mean) * (0.5 + jitter - np.floor(jitter))
        rho += shadow[i] * r[i]
        goal += (reduction * r[i]) ** 2
    for iteration in range(iterations):
        for i in range(n):
            v[i] = p[i] = r[i] + beta * (p[i] - omega * v[i])
        relax(matrix, order, transposed, b, v)
        along = 0.0
        for i in range(n):
            v[i] = p[i] - v[i]
            along += shadow[i] * v[i]
        alpha, size = rho / along, 0.0
        if not 0 < abs(alpha) < 1e30:
            return 2 * iteration + 1
        for i in range(n):
            x[i] += alpha * p[i]
            t[i] = r[i] = r[i] - alpha * v[i]
            size += r[i] * r[i]
        if size <= goal:
            return 2 * iteration + 1
        relax(matrix, order, transposed, b, t)
        overlap, length = 0.0, 1e-300
        for i in range(n):
            t[i] = r[i] - t[i]
            overlap += t[i] * r[i]
            length += t[i] * t[i]
        omega, size, before, rho = overlap / length, 0.0, rho, 0.0
        for i in range(n):
            x[i] += omega * r[i]
            r[i] -= omega * t[i]
            size += r[i] * r[i]
            rho += shadow[i] * r[i]
        beta = rho / before * alpha / omega
        if size <= goal or not abs(beta) < 1e30:
            return 2 * iteration + 2
    return 2 * iterations
