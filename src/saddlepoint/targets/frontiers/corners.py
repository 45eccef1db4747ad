"""The weights at which the best of the points found so far changes."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask


class Corners:
    """The vertices of {(w, height): w in the simplex, w @ point <= height, w @ ray <= 0}.

    What the best policy earns is convex in w, so it exceeds the best point by most at one of these.
    Each corner lies on exactly J faces, and is repeated where more meet. New corners are interpolated
    along edges and linked by their faces alone, so ties and rounding cannot break the structure.

    Face j < J is the wall w[j] = 0, and the others are the points and rays in the order they were added.
    A corner with no weights is the one at infinite height, or a row that is not in use.
    """

    def __init__(self, point: Floats) -> None:
        width = len(point)
        self._bits = np.random.PCG64(0)
        self._labels = self._bits.random_raw(width + 1)
        # Weights and height. The first J corners each leave one wall for the point.
        self._places: Floats = np.eye(width + 1)
        self._places[:width, width] = point
        self._upper_bounds: Floats = np.append(np.full(width, np.inf), 0)
        self._faces = np.where(np.eye(width + 1, width), width, np.arange(width))
        # The edge that leaves face k of corner c is c * J + k, and its twin is that edge from its far end.
        corner, slot = np.indices((width + 1, width))
        self._twins = np.where(corner == width, slot * width + slot, slot * width + corner)
        self._twins[np.arange(width), np.arange(width)] = width * width + np.arange(width)
        self._width, self._count = width, width + 1

    def __len__(self) -> int:
        return self._count

    @property
    def weights(self) -> Floats:
        """(N, J) each row sums to 1, or to 0."""
        return self._places[: self._count, :-1]

    @property
    def heights(self) -> Floats:
        """(N,) what the best point earns."""
        return self._places[: self._count, -1]

    @property
    def upper_bounds(self) -> Floats:
        """(N,) no policy earns more. Lower them in place; new corners inherit theirs by convexity."""
        return self._upper_bounds[: self._count]

    @property
    def gaps(self) -> Floats:
        return self.upper_bounds - self.heights

    def add(self, values: Floats, ray: bool, noise: float) -> None:
        """Cut off the corners at which a point or ray earns more than `noise` too much."""
        width, face = self._width, len(self._labels)
        self._labels = np.concatenate([self._labels, self._bits.random_raw(1)])
        excess = self._places[: self._count] @ np.array([*values, 0 if ray else -1])
        is_cut = excess > noise
        cut = np.flatnonzero(is_cut)
        twins = self._twins.take(cut, axis=0).ravel()
        crossing = np.flatnonzero(~is_cut[twins // width])
        row, slot = np.divmod(crossing, width)
        lost, twin = cut[row], twins[crossing]
        kept, outward = twin // width, np.arange(len(row)) * width + slot

        of_lost, of_kept = np.maximum(-excess[kept], 0), excess[lost]
        places = of_lost[:, None] * self._places.take(lost, axis=0)
        places += of_kept[:, None] * self._places.take(kept, axis=0)
        upper_bounds = (
            of_lost * np.where(of_lost > 0, self._upper_bounds[lost], 0) + of_kept * self._upper_bounds[kept]
        )
        total = places[:, :-1] @ np.ones(width)
        total = np.where(total > 0, total, places[:, -1])
        faces = self._faces.take(lost, axis=0)
        faces.put(outward, face)

        rows = self._rows(cut, len(row))
        self._places[rows], self._upper_bounds[rows] = places / total[:, None], upper_bounds / total
        self._faces[rows] = faces
        # Two new corners share an edge if they share all faces but one, and so the sum of those labels.
        labels, inner = self._labels.take(faces), np.flatnonzero(faces != face)
        edges = (rows[:, None] * width + np.arange(width)).ravel()
        paired = edges[inner[(np.einsum("cj->c", labels)[:, None] - labels).take(inner).argsort()]]
        for ends, far_ends in ((paired[::2], paired[1::2]), (edges[outward], twin)):
            self._twins.put(ends, far_ends)
            self._twins.put(far_ends, ends)

    def _rows(self, freed: np.ndarray, needed: int) -> np.ndarray:
        """Room for new corners, first where others were cut off."""
        spare, first = freed[needed:], self._count
        if len(spare):
            self._places[spare], self._upper_bounds[spare] = np.arange(self._width + 1) == self._width, 0
        self._count += max(0, needed - len(freed))
        if self._count > len(self._places):
            self._places, self._upper_bounds, self._faces, self._twins = (
                np.resize(array, (2 * self._count, *array.shape[1:]))
                for array in (self._places, self._upper_bounds, self._faces, self._twins)
            )
        return np.concatenate([freed[:needed], np.arange(first, self._count)])

    def vertices(self, values: Floats, is_ray: Mask, noise: float) -> Mask:
        """Which of all that was added is needed: a point alone at its best weights, or a ray on a corner."""
        faces = self._faces[: self._count]
        sums = [
            np.bincount(faces.ravel(), np.repeat(each, self._width), len(self._labels))
            for each in self.weights.T
        ]
        centres = np.transpose(sums)[self._width :]
        needed = centres.sum(axis=1) > 0
        for point in np.flatnonzero(needed & ~is_ray):
            earned = values @ (centres[point] / centres[point].sum())
            needed[point] = False
            needed[point] = earned[point] > earned[needed & ~is_ray].max(initial=-np.inf) + noise
        return needed
