"""Families of Markov games, as the arrays that every solver starts from."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import saddlepoint as sd
from benchmarks.families import garnet


@dataclass(frozen=True)
class GameArrays:
    shape: tuple[int, int, int]  # (S, A1, A2)
    transitions: np.ndarray | sparse.csr_matrix  # (L, S), with L = S * A1 * A2
    rewards: np.ndarray  # (2, L), or (1, L) in a zero-sum game
    discount: float

    def game(self, **options) -> sd.MarkovGame:
        pairs = np.indices(self.shape).reshape(3, -1)
        live = ~np.isin(pairs[0], options.get("terminal", []))
        return sd.MarkovGame.from_pairs(
            *pairs,
            self.transitions,
            tuple(paid * live for paid in self.rewards),
            discount=self.discount,
            **options,
        )


def random_game(size, actions=(4, 4), successors=None, players=2, discount=0.95, seed=0) -> GameArrays:
    """Uniform rewards, and Dirichlet(1) probabilities over all states or over so many random `successors`."""
    shape, joint = (size, *actions), actions[0] * actions[1]
    if successors is not None:
        arrays = garnet(size, players, discount, joint, successors, seed)
        return GameArrays(shape, arrays.transitions, arrays.rewards, discount)
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(size), size * joint)
    return GameArrays(shape, transitions, rng.random((players, size * joint)), discount)
