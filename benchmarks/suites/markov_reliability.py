"""How often general-sum Markov games are solved.

Each family has 100 seeded games with 2 to 50 states, 2 to 5 actions a player, a discount of 0.8, 0.9, 0.95 or
0.99 and uniform rewards. A pair of actions leads to any state (dense), to three (sparse) or to one
(deterministic); degenerate games are deterministic with rewards 0, 1 or 2. A game counts as solved if a plain
dense policy iteration, apart from the package, finds no gain of 1e-6. It is wrong if, in any state, that
finds a gain above `tol` times the size of the player's total, as the manual defines it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

import saddlepoint as sd
from benchmarks.game_families import GameArrays, random_game
from benchmarks.measure import Figure

SUCCESSORS = {"dense": None, "sparse": 3, "deterministic": 1, "degenerate": 1}


def random_arrays(family: str, seed: int) -> GameArrays:
    rng = np.random.default_rng([seed, 1])
    size, actions, discount = rng.integers(2, 51), rng.integers(2, 6, 2), rng.choice([0.8, 0.9, 0.95, 0.99])
    arrays = random_game(size, actions, SUCCESSORS[family], discount=discount, seed=seed)
    return replace(arrays, rewards=np.floor(3 * arrays.rewards)) if family == "degenerate" else arrays


def dense_exploitability(
    arrays: GameArrays, strategies: tuple[np.ndarray, np.ndarray]
) -> tuple[float, float]:
    """The largest gain, and the largest as a share of the size of the player's total."""
    size, gains, shares = arrays.shape[0], [], []
    transitions = sparse.csr_array(arrays.transitions).toarray().reshape(*arrays.shape, size)
    for player, rewards in enumerate(arrays.rewards.reshape(2, *arrays.shape)):
        policy, other = strategies[player], strategies[1 - player]
        paid = np.einsum("sab,sb->sa", rewards.swapaxes(1, 1 + player), other)
        moves = arrays.discount * np.einsum("sabt,sb->sat", transitions.swapaxes(1, 1 + player), other)
        values = []
        for _ in range(30):
            chain = np.einsum("sa,sat->st", policy, moves)
            values.append(np.linalg.solve(np.eye(size) - chain, (policy * paid).sum(axis=1)))
            policy = np.eye(paid.shape[1])[(paid + moves @ values[-1]).argmax(axis=1)]
        gains.append((values[-1] - values[0]).max())
        # Rewards are never negative here, so the total of their absolute values is the value itself.
        sizes = np.clip(values[0], 1e-3 * rewards[rewards > 0].min(), np.ptp(rewards))
        shares.append(((values[-1] - values[0]) / sizes).max())
    return max(gains), max(shares)


def run() -> Iterator[Figure]:
    for family in SUCCESSORS:
        solved = wrong = by_homotopy = 0
        for seed in range(100):
            arrays = random_arrays(family, seed)
            try:
                found = sd.equilibrium(arrays.game())
            except sd.SolverError:
                continue
            gain, share = dense_exploitability(arrays, found.strategies)
            solved += gain < 1e-6
            wrong += share > 1e-7
            by_homotopy += found.method == "logit homotopy"
        yield Figure(
            f"{family} games",
            f"{solved} of 100 solved, {wrong} wrong",
            measured=f"{by_homotopy} by the homotopy",
            goal="99 solved, 0 wrong",
            reached=bool(solved >= 99 and not wrong),
        )
