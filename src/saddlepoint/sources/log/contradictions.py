"""Tests a log for a state that leaves something out, a drift, and shocks that episodes share.

If the state holds all that matters, neither the past nor the clock foretells how a step differs from its
pair's mean.
"""

from collections.abc import Iterator

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import quoted
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.sources.counts import ENDED, UNRECORDED, Counts
from saddlepoint.sources.log.summary import LogSummary, Sample

_MOST_ROWS = 100_000
_MOST_TIMED_ROWS = 250_000  # A shock shows only among rows of the same time, so that test needs more.
_MOST_CENSORED = 100  # objectives
_LEAST_ROWS = 30  # of a pair, for its mean to be worth comparing with
ALARM = 4.5  # standard errors; a normal score passes that about once in 150,000
_LUCK = 0.5  # of each pair's own standard error, which choosing by its early rows can add to a score
_BUCKETS = 65_521  # a prime, into which pairs and what came before them are hashed
NEXT_STATE = -1  # in place of an objective's column

_MEMORY = (
    "The state leaves out something that matters: for the same state and action, {what} depends on {cause} "
    "({score:.0f} standard errors). Add the columns that the state lacks, or if it is binned, use finer bins."
)
_DRIFT = (
    "For the same state and action, {what} differs between early and late {cause} ({score:.0f} standard "
    "errors). Use only the rows since the system last changed, or add what changes to the state."
)
_SORTED = " If the file was sorted by its outcomes, restore its order or name its time column."
_SHOCK = (
    "For the same state and action, {what} moves together in {cause} ({score:.0f} standard errors), so the "
    "rows are not independent. Add what they share, such as the season or the weather, to the state, or make "
    "one row of all the units at each time."
)
_CENSORED = (
    "Episodes were cut off because of how their last step turned out: {what} differs in those rows "
    "({score:.0f} standard errors), and the log does not say where they led. Add a column of next states, or "
    "if those episodes had ended, mark them as terminated."
)

_Test = tuple[float, str, str]  # a score, the message, and its cause


def contradictions(log: LogSummary, columns: list[int]) -> dict[int, str]:
    """What is wrong and what to do, for each of these objectives, and for `NEXT_STATE`, that fails a test."""
    sample, found, censoring = log.sample, {}, _censoring(log.counts)
    if censoring.max() > ALARM:
        what = quoted(log.objectives[censoring.argmax()])
        found[NEXT_STATE] = _CENSORED.format(what=what, score=censoring.max())
    most = _MOST_ROWS if sample.time is None else _MOST_TIMED_ROWS
    past = _Past(log.counts, sample.last(_MOST_ROWS))
    clock = _Clock(log.counts, sample.rows(slice(None, None, len(sample) // most + 1)))
    clock.learning = log.chronological
    # Random scores turn the next state into numbers, whose means move if its distribution does.
    scores = np.random.default_rng(0).standard_normal((2, len(log.states) + 2))
    for column, score in [*((column, None) for column in columns), *((NEXT_STATE, each) for each in scores)]:
        what = quoted(log.objectives[column]) if score is None else "the next state"
        # A drift also makes the past foretell, so the clock is asked first.
        for rows in (clock, past):
            response = rows.sample.rewards[:, column] if score is None else score.take(rows.successor)
            for size, message, cause in rows.tests(response) if column not in found else ():
                if size > ALARM:
                    found[column] = message.format(what=what, cause=cause, score=size)
                    break
    return found


def _censoring(counts: Counts) -> Floats:
    """(J,) how far rewards in rows with no successor are from those of the rows that stand in for them."""
    cut, going, pair = counts.successor == UNRECORDED, counts.successor != ENDED, counts.pair
    scores, among = np.zeros(len(counts.means)), np.bincount(pair, counts.count * going).clip(1)
    share = (np.bincount(pair, counts.count * cut) / among)[pair]
    guess = (cut - share) * going
    for column in range(min(len(scores), _MOST_CENSORED) * cut.any()):
        means = counts.means[column]
        surprise = means - (np.bincount(pair, counts.count * going * means) / among)[pair]
        squares = (counts.scatter[column].clip(0) + counts.count * surprise**2) * going
        # As in `score`, the second guards rare events. The third is for sums that differ only by rounding.
        usual = squares @ (share * (1 - share) * (among / (among - 1).clip(1))[pair])
        variance = max(usual, squares @ guess**2, (1e-9 * np.abs(means * guess) @ counts.count) ** 2, 1e-300)
        scores[column] = abs(counts.count * guess @ surprise) / np.sqrt(variance)
    return scores


def drift(time: Floats, values: Floats, what: str) -> str | None:
    """What is wrong, if independent episodes that began at these times would not have such `values`."""
    time, values = time[:_MOST_TIMED_ROWS], values[:_MOST_TIMED_ROWS]
    if np.ptp(time) == 0:
        return None
    same = np.zeros(len(time), np.int32)
    sample = Sample(same, values[:, None], same == 0, same, time)
    one_pair = Counts.of_steps(same[:1], same[:1], same[:1], values[None, :1], None)
    for size, message, cause in _Clock(one_pair, sample).tests(values):
        if size > ALARM:
            return message.format(what=what, cause=cause, score=size).replace(
                "same state and action", "same policy"
            )
    return None


class _Rows:
    learning = False  # whether the logging rule may have kept to the pairs whose early rows were lucky

    def __init__(self, counts: Counts, sample: Sample) -> None:
        self.sample, self.successor = sample, counts.successor.take(sample.outcome)
        self.pair = pair = counts.pair.astype(np.intp).take(sample.outcome)
        # Where last rows that go on lack a successor, keeping those that end would make last rows look
        # special.
        usable = (self.successor >= 0) | (UNRECORDED not in self.successor)
        self.counted = usable & (np.bincount(pair, usable)[pair] >= _LEAST_ROWS)
        self._pairs = int(pair.max()) + 1

    def tests(self, response: Floats) -> Iterator[_Test]:
        surprise = self.centred(response := np.array(response))
        if (largest := np.abs(surprise).max()) > 1e-9 * np.abs(response).max():
            self._surprise = surprise / largest
            self._variance = _means(self.pair, self._pairs, self._surprise**2, self.counted, 1e-300)
            yield from self._tests(self._surprise)

    def _tests(self, surprise: Floats) -> Iterator[_Test]:
        raise NotImplementedError

    def centred(self, values: Floats, among: Mask | None = None) -> Floats:
        """Less their pair's mean over the rows that are `among` those marked, and 0 in the others."""
        return _centred(self.pair, self._pairs, values, self.counted if among is None else among)

    def foretold(self, group: np.ndarray, teaching: Mask, tested: Mask) -> float:
        """How well the mean surprise of each group in some rows foretells that in the others."""
        means = _means(group, int(group.max()) + 1, self._surprise, teaching, 5.0)
        return self.score(self.centred(means.take(group), tested), biased=False)

    def score(self, guess: Floats, biased: bool = True, either_way: bool = False) -> float:
        """How well `guess` foretells the surprise, in standard errors. The second error guards rare events.

        A guess that is `biased` depends on rows that also set the means. Over many pairs with few rows that
        adds up, so each pair's largest term is discounted.
        """
        total, error = _sum_of_products(guess, self._surprise, self.pair, self._variance)
        if error <= 1e-9:
            return 0.0
        total = abs(total) if either_way else total
        if biased and total > ALARM * error:
            largest = np.zeros(self._pairs)
            np.maximum.at(largest, self.pair, np.abs(guess * self._surprise))
            total -= largest.sum()
        if self.learning:
            total -= _LUCK * np.sqrt(self._variance * np.bincount(self.pair, guess**2, self._pairs)).sum()
        return float(total / error)


@kernel
def _means(group: np.ndarray, size: int, values: Floats, among: Mask, zeros: float) -> Floats:
    """Of each group's rows that are `among` those marked, and so many `zeros`."""
    sums, counts = np.zeros(size), np.zeros(size)
    for row in range(len(group)):
        sums[at(group[row])] += values[row] * among[row]
        counts[at(group[row])] += among[row]
    for each in range(size):
        sums[each] /= counts[each] + zeros
    return sums


@kernel
def _centred(group: np.ndarray, size: int, values: Floats, among: Mask) -> Floats:
    means, centred = _means(group, size, values, among, 1e-300), np.empty(len(group))
    for row in range(len(group)):
        centred[row] = (values[row] - means[at(group[row])]) * among[row]
    return centred


@kernel
def _sum_of_products(
    guess: Floats, surprise: Floats, pair: np.ndarray, variance: Floats
) -> tuple[float, float]:
    """With its standard error: as seen, or by each pair's `variance` if that is more."""
    total = seen = usual = 0.0
    for row in range(len(guess)):
        product = guess[row] * surprise[row]
        total, seen = total + product, seen + product * product
        usual += guess[row] * guess[row] * variance[at(pair[row])]
    return total, np.sqrt(max(seen, usual))


class _Past(_Rows):
    """Consecutive rows, and what came before each in its episode."""

    def __init__(self, counts: Counts, sample: Sample) -> None:
        super().__init__(counts, sample)
        place = np.arange(len(sample))
        self._opening = np.maximum.accumulate(place * sample.first)
        self._follows, self._early = self.counted & (place > self._opening), place < len(place) // 2
        self._scale = self._follows / np.sqrt(np.maximum(place - self._opening, 1))
        self._groups = {
            name: (self.pair * 40_503 + np.roll(past.take(sample.outcome), 1) * 257) % _BUCKETS
            for name, past in (
                ("the action before", counts.action),
                ("the state before", counts.state),
            )
        }

    def _tests(self, surprise: Floats) -> Iterator[_Test]:
        follows, early = self._follows, self._early
        if not follows.any():
            return
        for name, group in self._groups.items():
            yield self.foretold(group, follows & early, follows & ~early), _MEMORY, name
        before = np.roll(surprise, 1) * follows
        yield self.score(before, either_way=True), _MEMORY, "how the step before turned out"
        so_far = np.cumsum(surprise) - surprise
        yield (
            self.score((so_far - so_far.take(self._opening)) * self._scale),
            _MEMORY,
            "how the episode has gone",
        )


class _Clock(_Rows):
    """Rows from all over the log, and when each happened."""

    def __init__(self, counts: Counts, sample: Sample) -> None:
        super().__init__(counts, sample)
        half = np.random.default_rng(0).random(len(sample)) < 0.5
        self._halves = self.counted & half, self.counted & ~half
        self._trends: list[tuple[Floats, str, str]] = []
        self._periods: list[tuple[np.ndarray, str, str]] = []
        if sample.time is not None:
            times, moment = np.unique(sample.time, return_inverse=True)
            self._add(moment / len(times), _DRIFT, "times")
            self._periods += [
                (moment * periods // len(times), _SHOCK, "rows of about the same time")
                for periods in (64, 512, 4096)
                if periods < len(times) / 2
            ] + [(moment, _SHOCK, "rows of the same time")]
        # Times that begin anew with each episode say nothing of the order of the episodes.
        if sample.time is None or len(np.unique(sample.time[sample.first])) <= 1:
            self._add(sample.position / (sample.position.max() + 1), _DRIFT + _SORTED, "rows")

    def _add(self, share: Floats, message: str, cause: str) -> None:
        self._trends.append((self.centred(share), message, cause))
        self._periods.append(((12 * share).astype(np.intp), message, cause))

    def _tests(self, surprise: Floats) -> Iterator[_Test]:
        for trend, message, cause in self._trends:
            yield self.score(trend, either_way=True), message, cause
        for period, message, cause in self._periods:
            yield self.foretold(period, *self._halves), message, cause
