"""Learned equilibria.

Exploitability is exact, and the largest over all states and both players; each figure is the median of 5
seeds. In Littman's soccer a goal pays 1. Q-learning is two agents who each learn as if alone. The last rows
play random games (5 states, 3 by 3 actions, discount 0.9) as PettingZoo environments, and hold the estimate
of exploitability against the true figure.
"""

from collections.abc import Iterator

import numpy as np

import saddlepoint as sd
from benchmarks.game_families import random_game
from benchmarks.measure import Figure


def exploitability(game: sd.MarkovGame, method: str, steps: int) -> float:
    runs = (sd.learn_equilibrium(game, steps=steps, seed=seed, method=method) for seed in range(5))
    return float(np.median([each.exploitability for each in runs]))


def run() -> Iterator[Figure]:
    soccer = sd.example("soccer")
    for steps in 1_000_000, 30_000_000:
        alone = exploitability(soccer, "q-learning", steps)
        for name, method in ("minimax-Q", "minimax-q"), ("the default", "auto"):
            ours = exploitability(soccer, method, steps)
            job = f"soccer, {steps:,} steps: exploitability of {name}"
            yield Figure(job, f"{ours:.2g}", f"Q-learning {alone:.2g}", f"{alone / ours:.2g}x less")
    for name in "nosde", "grid-game-2":
        ours, nash = (exploitability(sd.example(name), method, 200_000) for method in ("auto", "nash-q"))
        yield Figure(
            f"{name}, 200,000 steps: exploitability of the default", f"{ours:.2g}", f"Nash-Q {nash:.3g}"
        )
    for players, kind in (1, "zero-sum"), (2, "general-sum"):
        estimated, true = np.array([estimate_and_truth(players, seed) for seed in range(60)]).T
        yield Figure(
            f"{kind}, 3,000 steps: the estimate is at least the true exploitability",
            f"in {np.count_nonzero(estimated >= true - 1e-6)} of {len(true)} games",
            measured=f"median {np.median(estimated):.2g} against {np.median(true):.2g}",
        )


def estimate_and_truth(players: int, seed: int) -> tuple[float, float]:
    game = random_game(5, (3, 3), players=players, discount=0.9, seed=seed).game()
    found = sd.learn_equilibrium(sd.to_pettingzoo(game), steps=3_000, seed=seed)
    return found.exploitability, sd.exploitability(game, found)
