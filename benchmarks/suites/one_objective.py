"""One objective on a known model.

Timed from the arrays to the values of every state, checking the model included, at a relative accuracy of
1e-6. QuantEcon runs modified policy iteration with the best of 5, 20 and 100 evaluation sweeps; 5 is
left out where 20 is already much slower than 100.
"""

import statistics

import numpy as np

import saddlepoint as sd
from benchmarks import families
from benchmarks.measure import Figure, fastest, speedup
from benchmarks.peers import quantecon_values

CASES = {
    "garnet 10,000": lambda: families.garnet(10_000),
    "garnet 100,000": lambda: families.garnet(100_000),
    "grid 300": lambda: families.grid(300),
    "grid 300, discount 0.999": lambda: families.grid(300, discount=0.999),
    "inventory": families.inventory,
}


def times(arrays, within=1.0):
    """Ours, and QuantEcon's."""
    sd.solve(arrays.model())
    ours, values = fastest(lambda: sd.solve(arrays.model()).state_values, within=within)
    accuracy = 1e-6 * np.abs(values).max()
    quantecon_values(families.garnet(50), 1e-3, 5)
    peer = np.inf
    for sweeps in (100, 20, 5):
        took, theirs = fastest(lambda k=sweeps: quantecon_values(arrays, accuracy, k), within=within)
        if took > 1.5 * peer:
            break
        peer = min(peer, took)
    np.testing.assert_allclose(values, theirs, rtol=0, atol=2 * accuracy)
    return ours, peer


def run():
    ratios = []
    for job, build in CASES.items():
        ours, peer = times(build())
        ratios.append(peer / ours)
        yield speedup(job, ours, "QuantEcon", peer, 2)
    mean = statistics.geometric_mean(ratios)
    yield Figure("geometric mean", "", "", f"{mean:.3g}x", "2x", mean >= 2)
