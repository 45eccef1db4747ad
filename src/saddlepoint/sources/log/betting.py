"""Lower confidence bounds on a mean, from the exact wealth of a gambler who bets against lower ones."""

import numpy as np

from saddlepoint.problems.arrays import Floats

# The wealth is spread over these stakes. Large ones, which suit few samples, get the most.
_STAKES = np.array([0.98, 0.85, *0.65 / 1.7 ** np.arange(16)])
_PARTS = 1 / np.arange(1, len(_STAKES) + 1) ** 1.25
_PARTS /= _PARTS.sum()
_FAVOURED = 0.7  # the part of a stake that is expected to do best
_KNOTS = 200


def expected_bounds(
    count: np.ndarray, mean: Floats, variance: Floats, log_risk: float | Floats, favoured: bool
) -> Floats:
    """(..., stakes) about what each stake shows of samples with these moments. It proves nothing."""
    count, mean, variance, price = (
        np.asarray(each)[..., None] for each in (count, mean, variance, -log_risk)
    )
    # A stake's neighbours win about as much again as it does.
    parts = _FAVOURED + (1 - _FAVOURED) * 2 * _PARTS if favoured else 2 * _PARTS
    price = (price - np.log(parts)) / (count * _STAKES)
    drag = _STAKES * (1 + _STAKES / 2) * variance / (2 * np.where(mean > 0, mean, 1))
    return np.maximum((mean - np.minimum(drag, mean)) / (1 + price + price**2 / 2), 0)


def expected_bound(count: np.ndarray, mean: Floats, variance: Floats, log_risk: float) -> Floats:
    """About what `mixture_bound` gives with no favourite, elementwise."""
    return expected_bounds(count, mean, variance, log_risk, False).max(axis=-1)


def mixture_bound(samples: Floats, log_risk: float, favourite: int = -1, known: float = 0.0) -> float:
    """For the mean of independent samples of at least 0, some of which may have been made smaller.

    A stake b multiplies the wealth by 1 - b + b X / mean. Ville's inequality covers every number of samples
    at once, so those at the end, which have mostly been made smaller, are left out where that looks better.
    The `favourite` among the stakes must owe nothing to the samples. It gives 0 where it cannot
    better a bound that is `known`.
    """
    if not samples.any():
        return 0.0
    scale = samples.max()
    samples, counts = samples / scale, np.geomspace(1, len(samples), 200).round().astype(np.int64)
    counts = np.union1d(counts, max(1, len(samples) - 1))  # Often only the last has been made smaller.
    means, squares = (np.cumsum(each)[counts - 1] / counts for each in (samples, samples**2))
    best = int(expected_bound(counts, means, (squares - means**2).clip(0), log_risk).argmax())
    parts = _PARTS if favourite < 0 else (1 - _FAVOURED) * _PARTS + _FAVOURED * np.eye(len(_PARTS))[favourite]
    knots, weights = _spread(samples[: counts[best]])

    def ruled_out(mean: float) -> bool:
        gains = weights @ np.log1p(np.outer(knots / mean - 1, _STAKES)) + np.log(parts)
        return bool(np.logaddexp.reduce(gains) >= -log_risk)

    low, high = 0.0, float(means[best])
    if known > 0 and not ruled_out(known / scale):
        return 0.0
    for _ in range(30 if high else 0):
        trial = (low + high) / 2
        low, high = (trial, high) if ruled_out(trial) else (low, trial)
    return low * scale


def _spread(samples: Floats) -> tuple[Floats, Floats]:
    """Each sample shared between the two knots around it. The log is concave, so that only loses wealth."""
    if len(samples) <= 2 * _KNOTS:
        return samples, np.ones(len(samples))
    typical = samples[:: len(samples) // _KNOTS]
    knots = np.unique(np.concatenate([typical, np.linspace(samples.min(), samples.max(), _KNOTS)]))
    place = np.interp(samples, knots, np.arange(len(knots)))
    below, size = place.astype(np.intp), len(knots) + 1
    weights = np.bincount(below, 1 - (place - below), size) + np.bincount(below + 1, place - below, size)
    return knots, weights[:-1].astype(np.float64)
