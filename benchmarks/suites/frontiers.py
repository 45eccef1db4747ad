"""Frontiers against Storm

Two objectives, from the arrays to the frontier. Storm's precision is the Euclidean distance between its
inner and outer bounds. Our `tol` is set so that our own bounds are no further apart than that, and we also
return a policy for each point. Storm runs once, without its slower sound mode, which leaves it errors of its
own: in each of 91 directions, its frontier must lie at most the precision above ours, and twice that below.
"""

import numpy as np

import saddlepoint as sd
from benchmarks.families import Arrays, garnet, grid
from benchmarks.measure import fastest, speedup, timed
from benchmarks.peers import storm_model

PRECISION = 0.01


def storm_frontier(arrays: Arrays) -> np.ndarray:
    import stormpy

    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
    environment = stormpy.Environment()
    environment.modelchecker().multi().precision = stormpy.Rational(PRECISION)
    query = stormpy.parse_properties('multi(R{"r0"}max=? [C], R{"r1"}max=? [C])')[0]
    curve = stormpy.model_checking(
        storm_model(arrays), query, only_initial_states=True, environment=environment
    )
    return np.array(
        [[float(value) for value in vertex] for vertex in curve.get_under_approximation().vertices]
    )


def run():
    angles = np.linspace(0, np.pi / 2, 91)
    directions = np.array([np.cos(angles), np.sin(angles)])
    for name, arrays in (("garnet 1,000", garnet(1000, 2)), ("grid 50", grid(50, 2))):
        tol = PRECISION / np.linalg.norm(sd.frontier(arrays.model(), tol=0.1).sizes)
        ours, front = fastest(lambda arrays=arrays, tol=tol: sd.frontier(arrays.model(), tol=tol))
        theirs, points = timed(lambda arrays=arrays: storm_frontier(arrays))
        assert front.gap * np.linalg.norm(front.sizes) <= PRECISION
        lead = (front.points @ directions).max(axis=0) - (points @ directions).max(axis=0)
        assert lead.min() >= -PRECISION and lead.max() <= 2 * PRECISION
        yield speedup(f"{name}, precision {PRECISION}: {len(front.points)} points", ours, "Storm", theirs, 20)
