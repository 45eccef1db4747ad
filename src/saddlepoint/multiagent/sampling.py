"""Gathers a tally from a `MarkovGame`, which as a simulator can be put in any state."""

from dataclasses import replace

import numpy as np

from saddlepoint.multiagent.learned_equilibrium import Tally
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report
from saddlepoint.td.compiled import Simulator, draw_outcome

_LARGEST_ROUND = 20_000_000


def empty_tally(game: MarkovGame) -> Tally:
    """A place for each of the game's outcomes. One that is never drawn counts 0, and is not used."""
    pairs, paid = game.pairs, Simulator.of(game.pairs, np.eye(2), None).rewards.T
    return Tally(
        index=StateActionIndex.of(game),
        pair=owners(pairs.first_outcome),
        successor=pairs.successor,
        count=np.zeros(len(pairs.successor), np.int64),
        means=paid,
        squares=np.zeros(paid.shape),
        starts=np.zeros(len(game.states)),
    )


def sample(game: MarkovGame, tally: Tally, steps: int, rng: np.random.Generator) -> Tally:
    """`tally` after `steps` more draws, in rounds that favour the pairs whose outcomes have varied."""
    simulator, live = Simulator.of(game.pairs, np.eye(2), None), ~game.terminal[game.pairs.state]
    tally, done = replace(tally, count=tally.count.copy()), 0
    while done < steps and live.any():
        report("Sampling the game", done, steps)
        size = min(steps - done, max(int(live.sum()), min(int(tally.count.sum()) // 2, _LARGEST_ROUND)))
        _draw(simulator, _shares(tally, live, size, rng), tally.count, rng)
        done += size
    return tally


def _shares(tally: Tally, live: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """(L,) whole numbers that sum to `size`. Pairs that were never tried come first.

    Neyman's allocation is in proportion to a standard deviation: here the root of the chance that two draws
    differ, plus 1 / tries for outcomes that have not shown yet.
    """
    tries = tally.tries
    weights: Floats = 1.0 * (live & (tries == 0))
    if not weights.any():
        tries = np.maximum(tries, 1)
        alike = np.bincount(tally.pair, (tally.count / tries[tally.pair]) ** 2, len(tries))
        weights = live * np.sqrt(np.maximum(1 - alike, 0) + 1 / tries)
    edges = np.cumsum(weights)
    return np.diff(np.minimum((edges / edges[-1] * size + rng.random()).astype(np.int64), size), prepend=0)


@kernel
def _draw(simulator: Simulator, shares: np.ndarray, count: np.ndarray, rng: np.random.Generator) -> None:
    for pair in range(len(shares)):
        for _ in range(shares[pair]):
            count[draw_outcome(simulator, pair, rng)] += 1
