"""Where to put a grid: which measurements it spans, along which axes, and with which knots."""

import numpy as np

from saddlepoint.policies.grid import Grid
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.fitted.trees import StandardUnits, grow, inputs_from
from saddlepoint.sources.transitions import Transitions

MOST_AXES = 6
_MOST_KNOTS = 64
_FEW_VALUES = 12  # a measurement with no more than these is a mode or a count, and each value is a knot
_RELEVANT = 0.02
_CROWDING = 0.3  # the share of knots that follow the data; the others are evenly spaced


def relevant(steps: Transitions, rng: np.random.Generator) -> np.ndarray:
    """The measurements to span: all of a few, or those that bear on rewards and on each other's moves."""
    count = steps.states.shape[1]
    if count <= MOST_AXES:
        return np.arange(count)
    steps = steps.rows(rng.permutation(len(steps))[:5_000])
    units = StandardUnits(steps.states)
    states, following = units.standard(steps.states), units.standard(steps.next_states)

    def bearing(output: Floats, *inputs: Floats) -> Floats:
        """(d,) the share of the variance of `output` that each measurement explains."""
        columns, output = inputs_from(*inputs, steps.action), StandardUnits(output).standard(output)
        tree = grow(columns, output, rng)[0]
        explained = tree.feature_importances_ * tree.predict(columns).var()
        return explained[:-1].reshape(-1, count).sum(axis=0)

    scores = np.sum(
        [bearing(each, states, following) for each in np.c_[steps.rewards, steps.terminated].T], axis=0
    )
    chosen: list[int] = []
    while len(chosen) < MOST_AXES and scores.max() > _RELEVANT:
        chosen.append(int(scores.argmax()))
        scores = scores + bearing((following - states)[:, chosen[-1]], states)
        scores[chosen] = -np.inf
    return np.sort(chosen) if chosen else np.arange(MOST_AXES)


def shear(steps: Transitions) -> Floats:
    """(d, d) axes along which the fastest measurement does not drag others with it.

    Interpolation blurs a state along every axis on which it moves. A push that changes two speeds at
    once would blur the momentum that they share, which is often the very thing to control.
    """
    axes = np.eye(steps.states.shape[1])
    moves = steps.next_states - steps.states
    free = [
        axis
        for axis in range(len(axes))
        if len(np.unique(moves[:, axis])) > 1 and not _is_mode(steps.states[:, axis])
    ]
    if free:
        fastest = max(free, key=lambda axis: moves[:, axis].std() / steps.states[:, axis].std())
        for axis in set(free) - {fastest}:
            (variance, covariance), (_, own) = np.cov(moves[:, fastest], moves[:, axis])
            if covariance**2 > 0.5 * variance * own:
                axes[fastest, axis] = -covariance / variance
    return axes


def grid_over(places: Floats, most_points: int, wide: bool) -> Grid:
    """A grid over `places` (N, k). A wide one is even, and reaches past them to where nobody has been."""
    values = [np.unique(column) for column in places.T]
    sizes = np.array([len(each) if len(each) <= _FEW_VALUES else _MOST_KNOTS for each in values])
    count = _MOST_KNOTS // 2 if wide else _MOST_KNOTS
    while count > 2 and np.minimum(sizes, count).prod() > most_points:
        count -= 1
    return Grid(
        tuple(
            each if len(each) <= min(count, _FEW_VALUES) else _knots(column, count, wide)
            for each, column in zip(values, places.T, strict=True)
        )
    )


def _is_mode(column: Floats) -> bool:
    return len(np.unique(column)) <= _FEW_VALUES


def _knots(column: Floats, count: int, wide: bool) -> Floats:
    low, width = column.min(), np.ptp(column)
    if wide:
        return np.unique(low + width * np.linspace(-0.25, 1.25, count))
    shares = np.linspace(0, 1, 257)
    quantiles = np.quantile(column, shares)
    place = _CROWDING * shares + (1 - _CROWDING) * (quantiles - low) / width
    return np.unique(np.interp(np.linspace(0, 1, count), place, quantiles))
