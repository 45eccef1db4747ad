"""Grows a tree of segments, within which each action does about the same and is about as common."""

import math

import numpy as np

from saddlepoint.policies.segments import Segments
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.sources.log.features import Features

_BINS, _MOST_SEGMENTS, _MOST_ROWS = 32, 100, 100_000


def segment_of(segments: Segments, features: Features) -> Indices:
    """(N,) for all states at once."""
    found, leaf = np.zeros(max(1, len(features.frame)), np.int32), 0
    members, numbers = {0: np.arange(len(found))}, {}
    for node, column in enumerate(segments.column.tolist()):
        own = members.pop(node)
        if column < 0:
            found[own], leaf = leaf, leaf + 1
            continue
        if (category := segments.category[node]) is None:
            if column not in numbers:
                numbers[column] = features.numbers(column)
            passes = numbers[column].take(own) <= segments.threshold[node]
        else:
            passes = features.are(column, own, category)
        for child, taken in enumerate((passes, ~passes), segments.passing[node]):
            members[child] = own.compress(taken)  # Several times faster than indexing by an irregular mask.
    return found


def grow_segments(
    features: Features, state: np.ndarray, action: np.ndarray, outcomes: Floats, least_rows: int = 10
) -> Segments:
    """From rows with these states (n,), actions (n,) and `outcomes` (n, k).

    A split must stand out from the noise, and leave `least_rows` for each action on either side.
    """
    state, outcomes = state[:_MOST_ROWS], outcomes[:_MOST_ROWS]
    action = np.unique(action[:_MOST_ROWS], return_inverse=True)[1]
    spread = outcomes.std(axis=0)
    outcomes = ((outcomes - outcomes.mean(axis=0)) / np.where(spread > 0, spread, 1)).T[spread > 0]
    chosen = features.rows(state)
    columns = [_Binned(chosen, column) for column in range(len(features.names))]
    members, tests = [np.arange(len(action))], list[tuple[int, float, str | None, int]]()
    for rows in members:  # Breadth first, so the limit on segments leaves none of them huge.
        split = (
            _best_split(columns, rows, action, outcomes, least_rows)
            if len(members) < 2 * _MOST_SEGMENTS - 1
            else None
        )
        if split is None:
            tests.append((-1, 0.0, None, 0))
            continue
        column, cut = columns[split[0]], split[1]
        passes = column.bins[rows] == cut if column.is_text else column.bins[rows] <= cut
        threshold, category = (0.0, column.cuts[cut]) if column.is_text else (column.cuts[cut], None)
        tests.append((split[0], threshold, category, len(members)))
        members += [rows[passes], rows[~passes]]
    tested, threshold, category, passing = zip(*tests, strict=True)
    return Segments(
        features.names, np.array(tested, np.int32), np.array(threshold), category, np.array(passing, np.int32)
    )


class _Binned:
    """A column's `cuts`, which are thresholds or its commonest categories, and each row's bin among them."""

    def __init__(self, features: Features, column: int) -> None:
        self.is_text = features.is_text(column)
        if self.is_text:
            text = features.frame.to_series(column).alias("text")
            common = text.value_counts().sort("count", "text", descending=True).head(2 * _BINS)
            self.cuts = common["text"].to_list()
            self.bins = text.replace_strict(
                self.cuts, range(len(self.cuts)), default=len(self.cuts)
            ).to_numpy()
        else:
            numbers = features.numbers(column)
            known = np.sort(numbers[np.isfinite(numbers)])
            cuts = known[np.linspace(0, len(known) - 1, _BINS * bool(len(known))).astype(int)]
            if len(distinct := np.unique(known)) <= _BINS:
                cuts = distinct
            elif np.ptp(cuts) > 0:  # Round numbers read better, and cut as well.
                cuts = cuts.round(3 - math.floor(math.log10(np.median(np.diff(np.unique(cuts))) * _BINS)))
            self.cuts = np.unique(cuts).tolist()
            self.bins = np.searchsorted(self.cuts, numbers)


def _best_split(
    columns: list[_Binned], rows: np.ndarray, action: np.ndarray, outcomes: Floats, least_rows: int
) -> tuple[int, int] | None:
    """The column and cut that best tell apart the actions' outcomes, or else their frequencies."""
    size, own, paid = int(action.max()) + 1, action[rows], outcomes.take(rows, axis=1)
    if len(rows) < 2 * least_rows * size or not columns:
        return None
    count = np.bincount(own, minlength=size)
    means = np.array([np.bincount(own, each, size) / count.clip(1) for each in paid]).reshape(-1, size)
    paid = paid - means.take(own, axis=1)
    noise = (paid**2).mean(axis=1)
    paid = paid[noise > 1e-9] / np.sqrt(noise[noise > 1e-9])[:, None]
    surprise = math.log(2 + sum(min(len(column.cuts), 8) for column in columns))

    def excess(score: Floats, freedom: int) -> Floats:
        """Over what the best of so many chi-squared scores reaches by chance."""
        return score - freedom - math.sqrt(2 * freedom * surprise) - 2 * surprise

    best, found, used = 0.0, None, int(np.count_nonzero(count))
    for at, column in enumerate(columns):
        key, cells = column.bins[rows].astype(np.intp) * size + own, (len(column.cuts) + 1) * size
        sums = np.array([np.bincount(key, each, cells) for each in (None, *paid)]).reshape(
            len(paid) + 1, -1, size
        )
        left = (sums if column.is_text else sums.cumsum(axis=1))[:, :-1]
        inside, share = left[0], left[0].sum(axis=1, keepdims=True) / len(rows)
        effects = (left[1:] ** 2 * count / (inside * (count - inside)).clip(1)).sum(axis=(0, 2))
        habits = ((inside - share * count) ** 2 / (share * (1 - share) * count).clip(1)).sum(axis=1)
        gains = np.maximum(excess(effects, used * len(paid)), excess(habits, used) / 4 - surprise)
        gains[np.minimum(share, 1 - share)[:, 0] * len(rows) < least_rows * size] = 0
        if gains.max(initial=0) > best:
            best, found = gains.max(), (at, int(gains.argmax()))
    return found
