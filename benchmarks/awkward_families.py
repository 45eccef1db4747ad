"""Families of small structured models with rare events, huge penalties and slow mixing.

Each yields `(state, action, moves, (gain, cost, risk))`. What `moves` leaves over stays in the state, and the
state `END` is terminal or absorbing. A cost or a risk is never negative.
"""

from collections.abc import Iterator

import numpy as np

END = -1
Rows = Iterator[tuple[int, int, dict[int, float], tuple[float, float, float]]]


def rare(rng: np.random.Generator, least: int = 14) -> float:
    return float(rng.choice([1, 1, 2, 3, 5])) * 10.0 ** -int(rng.integers(2, least + 1))


def price(rng: np.random.Generator) -> float:
    return round(float(rng.uniform(0.5, 10)), int(rng.integers(3)))


def repair(rng: np.random.Generator) -> Rows:
    """A machine wears, seldom breaks for good, and can be run, serviced or replaced."""
    size, wear, breaks = int(rng.integers(3, 6)), rng.choice([0.3, 0.05, rare(rng)]), rare(rng) / 10
    service, new = price(rng), 5 * price(rng)
    for state in range(size):
        risk = breaks * 3**state
        yield state, 0, {min(state + 1, size - 1): wear, END: risk}, (size - state, 0.1 * state, risk)
        yield state, 1, {max(state - 1, 0): 0.8, END: breaks / 10}, (0, service, breaks / 10)
        if state:
            yield state, 2, {0: 1.0}, (0, new, 0)


def queue(rng: np.random.Generator) -> Rows:
    """Light traffic seldom fills a buffer. Fast service costs more, and an overflow may end the run."""
    size, arrival, fatal = (
        int(rng.integers(3, 8)),
        rng.choice([0.3, 0.01, 1e-3, rare(rng, 5)]),
        rng.random() < 0.5,
    )
    for state in range(size):
        for action, (service, cost) in enumerate([(0.2, 0.0), (0.6, price(rng))]):
            full = state == size - 1
            moves = {(END if fatal else state) if full else state + 1: arrival} | {max(state - 1, 0): service}
            yield state, action, moves, (service * (state > 0), cost + state, arrival * full)


def redundancy(rng: np.random.Generator) -> Rows:
    """Spare units fail seldom and are mended fast. The system is lost with the last one."""
    units, fails = int(rng.integers(2, 5)), rare(rng, 7)
    for down in range(units):
        for action, (mended, load) in enumerate([(0.1, 1), (0.5, 1), (0.1, 3)]):
            worse, last = fails * load * (units - down) / 4, down == units - 1
            moves = {END if last else down + 1: worse, max(down - 1, 0): mended}
            yield down, action, moves, (load, 10 * mended * (down > 0) + 0.01, worse * last)


def slow_absorption(rng: np.random.Generator) -> Rows:
    """A ring that is left with a tiny chance on each round."""
    size = int(rng.integers(1, 5))
    for state in range(size):
        for action in range(2):
            leak, onward = rare(rng), rng.choice([1.0, 0.5, rare(rng)])
            moves = {END: leak, (state + 1) % size: onward * (1 - leak)}
            yield state, action, moves, (price(rng), price(rng), leak * action)


def route(rng: np.random.Generator) -> Rows:
    """Legs of a journey, each quick and risky or slow and safe. One may also wait, or turn back."""
    size = int(rng.integers(2, 6))
    for state in range(size):
        onward, crash, slip = END if state == size - 1 else state + 1, rare(rng), rare(rng) * rng.integers(2)
        for action, (chance, cost) in enumerate([(crash, 1.0), (crash * slip, 1 + price(rng))]):
            moves = {END: 1.0} if onward == END else {END: chance, onward: 1 - chance}
            yield state, action, moves, ((1 - chance) * (onward == END), cost, chance)
        if rng.random() < 0.5:
            yield state, 2, {int(rng.integers(state + 1)): 1.0}, (0, rng.choice([0, 0.5]), 0)


def multichain(rng: np.random.Generator) -> Rows:
    """A choice among closed classes, some of which can be left slowly."""
    classes = int(rng.integers(2, 4))
    for each in range(classes):
        first, other, stray = 1 + 2 * each, 1 + 2 * ((each + 1) % classes), rng.choice([0, rare(rng)])
        speed = rng.choice([1.0, rare(rng)])
        yield 0, each, {first: speed * (1 - stray), other: speed * stray}, (0, price(rng), 0)
        yield first, 0, {first + 1: rng.choice([1.0, 0.5, rare(rng)])}, (price(rng), price(rng), 0)
        yield first + 1, 0, {first: rng.choice([1.0, 0.5, rare(rng)])}, (price(rng), 0, rare(rng))
        if rng.random() < 0.5:
            yield first + 1, 1, {int(rng.choice([0, other, END])): rng.choice([1.0, rare(rng)])}, (0, 1, 0)


def two_rooms(rng: np.random.Generator) -> Rows:
    """Two fast cycles with a rare passage between them."""
    for state in range(4):
        passage, stop = rare(rng), rng.choice([0, rare(rng)])
        for action in range(2):
            moves = {state ^ 1: 0.5, state ^ 2: passage * (1 + 9 * action), END: stop}
            yield state, action, moves, (price(rng) * (state < 2), price(rng) * action, passage * (state > 1))


def inventory(rng: np.random.Generator) -> Rows:
    """Stock against small demand and a rare rush. Profit has both signs."""
    size, rush, sale, stop = (
        int(rng.integers(3, 5)),
        rare(rng),
        2 + price(rng),
        rng.choice([0, 0.01, rare(rng)]),
    )
    for stock in range(size):
        for order in range(min(3, size - stock)):
            held, moves, sold = stock + order, {END: stop}, 0.0
            for demand, chance in (0, 0.4), (1, 0.6 - rush), (size - 1, rush):
                left = max(held - demand, 0)
                moves[left], sold = moves.get(left, 0) + chance * (1 - stop), sold + chance * (held - left)
            yield stock, order, moves, (sale * sold - 2 * order, order + 0.1 * held, rush * (held < size - 1))


def lottery(rng: np.random.Generator) -> Rows:
    """A tiny chance of a huge prize or loss, beside a sure small one."""
    chance, again = rare(rng), rng.choice([0, END])
    yield 0, 0, {END: 0.5}, (price(rng), price(rng), 0)
    yield 0, 1, {1: chance, END: 0.5}, (0, price(rng), 0)
    yield 0, 2, {2: chance, END: 0.25}, (2 * price(rng), 0, chance)
    yield 1, 0, {again: 1.0}, (price(rng) / chance, 0, 0)
    yield 2, 0, {again: 1.0}, (-price(rng) / chance, 0, 0)
    yield 2, 1, {again: 1.0}, (0, price(rng) / chance, 0)


def resting(rng: np.random.Generator) -> Rows:
    """Work that pays until it runs out, with places to idle in that cost something or nothing."""
    size = int(rng.integers(2, 5))
    for state in range(size):
        onward, risk = END if state == size - 1 else state + 1, rare(rng)
        yield state, 0, {onward: rng.choice([0.5, rare(rng)])}, (price(rng) - 4, price(rng), 0)
        yield state, 1, {END: 0.1, 0: 0.5}, (price(rng), 0, risk)
        if rng.random() < 0.7:
            yield state, 2, {max(state - int(rng.integers(2)), 0): 1.0}, (0, rng.choice([0, 0, 1]), 0)


FAMILIES = (
    repair,
    queue,
    redundancy,
    slow_absorption,
    route,
    multichain,
    two_rooms,
    inventory,
    lottery,
    resting,
)
