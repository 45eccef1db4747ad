"""Looks for signs that a log breaks the assumptions: a state that leaves something out, or a drift.

If the state holds all that matters, nothing in the past foretells how a step differs from its pair's mean.
"""

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import quoted
from saddlepoint.sources.counts import UNRECORDED
from saddlepoint.sources.log.summary import LogSummary

_MOST_ROWS = 100_000
_MOST_OBJECTIVES = 20
_LEAST_ROWS = 30  # of a pair, for its mean to be worth comparing with
_ALARM = 5.0  # standard errors; a sound log passes all the tests but for about one time in 10,000
_BUCKETS = 65_521  # a prime, into which pairs and what came before them are hashed


def contradictions(log: LogSummary, watched: Mask | None = None) -> tuple[str, ...]:
    """Warnings, with those found while the log was read. `watched` (J,) limits them to some objectives."""
    counts, sample = log.counts, log.sample.last(_MOST_ROWS)
    pair, successor = counts.pair[sample.outcome], counts.successor[sample.outcome]
    # Where last rows that go on lack a successor, keeping those that end would make last rows look special.
    usable = (successor >= 0) | (UNRECORDED not in successor)
    counted = usable & (np.bincount(pair, usable)[pair] >= _LEAST_ROWS)
    if not counted.any():
        return log.warnings
    rows = _Rows(pair)
    follows = counted & ~sample.first & (np.arange(len(pair)) > 0)
    pasts = {
        "the action before": np.roll(counts.action[sample.outcome], 1),
        "the state before": np.roll(counts.state[sample.outcome], 1),
    }
    groups = {name: (pair * 40_503 + past * 257) % _BUCKETS for name, past in pasts.items()}
    # Random scores turn the next state into numbers, whose means move if its distribution does.
    scores = np.random.default_rng(0).standard_normal((2, len(log.states) + 2))[:, successor]
    columns = np.arange(len(log.objectives)) if watched is None else np.flatnonzero(watched)
    responses = [
        *((quoted(log.objectives[at]), sample.rewards[:, at]) for at in columns[:_MOST_OBJECTIVES]),
        *(("the next state", score) for score in scores),
    ]
    memories, drifts, time = [], [], rows.centred(sample.position.astype(np.float64), counted)
    for name, response in responses:
        surprise = rows.centred(response, counted)
        if np.abs(surprise).max() <= 1e-9 * np.abs(response).max():
            continue
        surprise /= np.abs(surprise).max()
        variance = rows.mean(surprise**2, counted)
        guesses = {"how the step before turned out": np.roll(surprise, 1) * follows}
        guesses |= {past: rows.foretold(surprise, group, follows) for past, group in groups.items()}
        memories += [(_score(guess, surprise, variance), name, past) for past, guess in guesses.items()]
        drifts.append((_score(time, surprise, variance), name))
    warnings = list(log.warnings)
    if memories and (worst := max(memories))[0] > _ALARM:
        warnings.append(
            f"The state leaves out something that matters: for the same state and action, {worst[1]} depends "
            f"on {worst[2]} ({worst[0]:.0f} standard errors), so the log is not Markov and the bounds may "
            "not hold. Add columns to the state."
        )
    if drifts and (drift := max(drifts))[0] > _ALARM:
        warnings.append(
            f"For the same state and action, {drift[1]} differs between early and late rows ({drift[0]:.0f} "
            "standard errors). Unless the file was sorted by outcome, the system has changed and the bounds "
            "may not hold. Use recent rows only."
        )
    return tuple(warnings)


class _Rows:
    def __init__(self, pair: np.ndarray) -> None:
        self._pair, self._early = pair, np.arange(len(pair)) < len(pair) // 2

    def mean(self, values: Floats, among: np.ndarray) -> Floats:
        """For each row, the mean over the rows of its pair that are `among` those marked."""
        pair = self._pair
        return (np.bincount(pair, values * among) / np.maximum(np.bincount(pair, among), 1))[pair]

    def centred(self, values: Floats, among: np.ndarray) -> Floats:
        return (values - self.mean(values, among)) * among

    def foretold(self, surprise: Floats, group: np.ndarray, follows: np.ndarray) -> Floats:
        """For the later half of the rows, the mean surprise of their group in the earlier half."""
        early = follows & self._early
        means = np.bincount(group, surprise * early) / (np.bincount(group, early) + 5)
        return self.centred(means[group], follows & ~self._early)


def _score(guess: Floats, surprise: Floats, variance: Floats) -> float:
    """How well `guess` foretells `surprise`, in standard errors. The second error guards rare events."""
    products = guess * surprise
    error = np.sqrt(max(products @ products, guess**2 @ variance))
    return abs(float(products.sum() / error)) if error > 1e-9 else 0.0
