"""Chooses the faces of the second player's polytope in which equilibria may lie.

In an equilibrium the second player plays only best replies to a vertex of the first. So their polytope,
which is vast if they have many more actions, need only be searched on those sets of actions.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from saddlepoint.games.matrix.exact_players import ExactPlayer
from saddlepoint.games.matrix.label_sets import as_bits, packed, unpacked
from saddlepoint.games.matrix.polytope import Polytope, most_vertices, origin_of
from saddlepoint.games.matrix.vertex_search import search_vertices
from saddlepoint.runtime.progress import report

# Costs are in vertices of McMullen's bound.
_COST_OF_A_FACE = 1_000
_WORTH_SIEVING = 50_000
_MOST_FOR_FACES = 100_000_000
_BASES_PER_CALL = 50_000


class Face(NamedTuple):
    """The second player's actions, and the first player's vertices to which they hold all best replies."""

    replies: list[int]
    simple: np.ndarray
    degenerate: np.ndarray


def faces(first: Polytope, other: ExactPlayer) -> list[Face]:
    """One face for all vertices that may have a partner or, if cheaper, one for each set of replies."""

    def face(simple: np.ndarray, degenerate: np.ndarray) -> Face:
        seen = unpacked(np.bitwise_or.reduce(first.labels[np.concatenate([simple, degenerate])], axis=0))
        return Face([reply for reply in first.replies if seen >> reply & 1], simple, degenerate)

    def cost(actions: int) -> int:
        return _COST_OF_A_FACE + most_vertices(actions, actions + len(first.own))

    whole = face(*first.vertices())
    if cost(len(whole.replies)) < _WORTH_SIEVING:
        return [whole]
    whole = face(_sieved(first, other, whole), whole.degenerate)
    most = min(cost(len(whole.replies)), _MOST_FOR_FACES)
    if _COST_OF_A_FACE * (len(whole.simple) + len(whole.degenerate)) > most:
        return [whole]
    groups: defaultdict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    replies = as_bits(whole.replies)
    for kind, bases in enumerate((whole.simple, whole.degenerate)):
        for basis in bases.tolist():
            groups[unpacked(first.labels[basis]) & replies][kind].append(basis)
    if sum(cost(group.bit_count()) for group in groups) > most:
        return [whole]
    return [face(*(np.array(bases, dtype=np.int64) for bases in group)) for group in groups.values()]


def _sieved(first: Polytope, other: ExactPlayer, face: Face) -> np.ndarray:
    """The simple vertices, less those whose complementary basis is proven infeasible."""
    origin = origin_of(other.constraints(face.replies, first.own), other.shift)
    names = np.array(first.own + face.replies)
    bases = packed(as_bits(names.tolist()), first.words) & ~first.bases[face.simple]
    stack, counts = np.arange(len(bases), dtype=np.int32), np.array([0, len(bases)])
    infeasible = np.zeros_like(bases)
    while counts[1]:
        report("Sieving vertices", len(bases) - int(counts[1]), len(bases))
        table = (bases, first.slots, stack, counts)
        search_vertices(origin, names, len(first.own), np.inf, table, infeasible, _BASES_PER_CALL, True)
    return face.simple[infeasible[:, 0] == 0]
