"""scikit-learn's regression trees, grown no finer than the noise in the data allows."""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.runtime.extras import install_hint

try:
    from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
except ImportError:
    raise InputError(f"Continuous states need scikit-learn. {install_hint('fitted')}") from None

_LEAF_SIZES = (1, 8, 64, 512)
_TRIAL_ROWS = 4_000


class StandardUnits:
    """Trees compare single-precision numbers to a fixed tolerance, so they are given standard units."""

    def __init__(self, columns: Floats) -> None:
        spread = columns.std(axis=0)
        self.origin, self.scale = columns.min(axis=0), np.where(np.ptp(columns, axis=0) > 0, spread, 1.0)

    def standard(self, columns: Floats) -> Floats:
        return (columns - self.origin) / self.scale

    def original(self, columns: Floats) -> Floats:
        return self.origin + self.scale * columns


class Leaves:
    """The rows that fell in each leaf of a tree."""

    def __init__(self, tree: DecisionTreeRegressor, inputs: np.ndarray) -> None:
        leaves = tree.apply(inputs, check_input=False)
        self._tree, self._rows, self._sizes = tree, np.argsort(leaves, kind="stable"), np.bincount(leaves)
        self._first = np.cumsum(self._sizes) - self._sizes

    def member(self, inputs: np.ndarray, luck: Floats | float) -> np.ndarray:
        """For each input, a row from its leaf, picked by `luck` from 0 to 1."""
        leaf = self._tree.apply(inputs, check_input=False)
        return self._rows[self._first[leaf] + (luck * self._sizes[leaf]).astype(np.int64)]


def inputs_from(*columns: np.ndarray) -> np.ndarray:
    return np.column_stack(columns).astype(np.float32)


def grow(inputs: np.ndarray, outputs: Floats, rng: np.random.Generator, random_trees: int = 0) -> list[Any]:
    """One greedy tree, or that many with random cuts. Leaves are enlarged while held-out rows gain by it."""
    kind = ExtraTreeRegressor if random_trees else DecisionTreeRegressor

    def fitted(size: int, rows: Any) -> Any:
        tree = kind(min_samples_leaf=size, min_impurity_decrease=1e-9, random_state=int(rng.integers(2**31)))
        return tree.fit(inputs[rows], outputs[rows])

    rows = rng.permutation(len(inputs))[:_TRIAL_ROWS]
    held, kept = np.split(rows, [len(rows) // 4])
    best, least = 1, np.inf
    for size in _LEAF_SIZES if len(held) else ():
        misses = fitted(size, kept).predict(inputs[held]).ravel() - outputs[held].ravel()
        if (error := misses @ misses) >= least:
            break
        best, least = size, error
        if error < 1e-12:
            break
    return [fitted(best, slice(None)) for _ in range(random_trees or 1)]
