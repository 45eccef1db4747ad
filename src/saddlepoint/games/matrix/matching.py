"""The pairs of vertices, one from each player's polytope, that have every label between them."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.games.matrix.faces import Face
from saddlepoint.games.matrix.label_sets import as_bits, holds, packed, slot_of
from saddlepoint.games.matrix.polytope import Polytope
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.progress import report

_VERTICES_PER_CALL = 1_000


def matches(first: Polytope, face: Face, second: Polytope) -> Iterator[tuple[int, int]]:
    """Each pair once, as bases, where `second` is the polytope of `face`."""
    labels = second.own + second.replies
    (_, simple, degenerate), (other_simple, other_degenerate) = face, second.vertices()
    wanted = packed(as_bits(labels), first.words) & ~first.bases[simple]
    partners = _look_up(wanted, second.bases, second.labels, second.slots)
    found = partners.nonzero()[0]
    yield from zip(simple[found].tolist(), partners[found].tolist(), strict=True)

    # A degenerate vertex has no single complement to look up.
    if len(degenerate):
        others = np.concatenate([other_simple, other_degenerate])
        yield from _completions(first, degenerate, second, others, np.array(labels))
    if len(other_degenerate):
        for other, one in _completions(second, other_degenerate, first, simple, np.array(labels)):
            yield one, other


def _completions(
    first: Polytope, ones: np.ndarray, second: Polytope, others: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[int, int]]:
    index = _index(second.labels[others], labels)
    for start in range(0, len(ones), _VERTICES_PER_CALL):
        report("Matching vertices", start, len(ones))
        some = ones[start : start + _VERTICES_PER_CALL]
        for one, other in _intersect(first.labels[some], labels, index):
            yield int(some[one]), int(others[other])


@kernel
def _look_up(wanted: np.ndarray, bases: np.ndarray, labels: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The simple vertex with exactly the labels in each row of `wanted`, or 0."""
    partners = np.empty(len(wanted), dtype=np.int64)
    for row in range(len(wanted)):
        partner = slots[slot_of(bases, slots, wanted, row)]
        for word in range(bases.shape[1]):
            if bases[partner, word] != labels[partner, word]:
                partner = 0
        partners[row] = partner
    return partners


@kernel
def _index(sets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each of `labels`, a bit for each of `sets` that holds it."""
    index = np.zeros((len(labels), (len(sets) + 63) // 64), dtype=np.uint64)
    for row in range(len(sets)):
        for place in range(len(labels)):
            index[place, row >> 6] |= at(holds(sets, row, labels[place])) << at(row & 63)
    return index


@kernel
def _intersect(sets: np.ndarray, labels: np.ndarray, index: np.ndarray) -> list[tuple[int, int]]:
    """For each of `sets`, the indexed sets that hold all that it lacks."""
    pairs = []
    left = np.empty(index.shape[1], dtype=np.uint64)
    for row in range(len(sets)):
        for block in range(len(left)):
            left[block] = ~at(0)
        for place in range(len(labels)):
            if not holds(sets, row, labels[place]):
                for block in range(len(left)):
                    left[at(block)] &= index[at(place), at(block)]
        for block in range(len(left)):
            if left[block]:
                for bit in range(64):
                    if left[block] >> at(bit) & at(1):
                        pairs.append((row, 64 * block + bit))
    return pairs
