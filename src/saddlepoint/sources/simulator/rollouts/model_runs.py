"""Runs a batch on a model that serves as a simulator, in compiled code."""

from typing import NamedTuple

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.simulator.experience import ENDED, START, Counts
from saddlepoint.sources.simulator.rollouts.batches import Batch, Summary
from saddlepoint.td.compiled import draw_outcome


class _Categoricals(NamedTuple):
    """Runs of probabilities to draw from: the outcomes of each pair, or the entries of each node."""

    first_outcome: Indices
    probability: Floats


class ModelRuns:
    def __init__(self, model: MDP, discount: float, counting: bool = True) -> None:
        self.counting = counting
        self.model, self.discount, self._starts = model, discount, np.cumsum(model.needed_start)

    def __call__(self, batch: Batch) -> Summary:
        """`batch.policy` is a `Strategy`."""
        pairs, strategy = self.model.pairs, batch.policy
        assert isinstance(strategy, Strategy)
        first_entry, pair_of, share = strategy.table
        path, starts, lengths = (
            np.empty(size, np.int32) for size in (batch.allowance, batch.steps, batch.steps)
        )
        timed = pairs.n_states * (len(first_entry) > pairs.n_states + 1)
        arguments = (
            _Categoricals(first_entry, share),
            pair_of,
            timed,
            _Categoricals(pairs.first_outcome, pairs.probability),
        )
        world = (pairs.successor, pairs.terminal, self._starts, np.random.default_rng(batch.seed))
        episodes = _walk(*arguments, *world, batch.length, batch.exploring, path, starts, lengths)
        starts, lengths = starts[:episodes], lengths[:episodes]
        path = path[: lengths.sum()]
        last = np.where(lengths > 0, np.append(pairs.successor[path], 0)[lengths.cumsum() - 1], starts)
        if not self.counting:
            if pairs.outcome_rewards is None:
                earned = pairs.rewards.take(np.searchsorted(pairs.first_outcome, path, "right") - 1, axis=1)
            else:
                earned = pairs.outcome_rewards.take(path, axis=1)
            return Summary.of(earned, lengths, pairs.terminal[last], self.discount)
        outcome, position, count = np.unique(path, return_inverse=True, return_counts=True)
        pair = np.searchsorted(pairs.first_outcome, outcome, "right") - 1
        paid = pairs.rewards[:, pair] if pairs.outcome_rewards is None else pairs.outcome_rewards[:, outcome]
        reached = np.append(pairs.successor[outcome], starts)
        rewards, times = (
            np.pad(paid, ((0, 0), (0, episodes))),
            np.append(count, np.ones(episodes)).astype(np.float64),
        )
        counts = Counts(
            np.append(pair, np.full(episodes, START)).astype(np.int32),
            np.where(pairs.terminal[reached], ENDED, reached).astype(np.int32),
            times,
            times * rewards,
            times * rewards**2,
        )
        return Summary.of(paid[:, position], lengths, pairs.terminal[last], self.discount, counts=counts)


@kernel
def _walk(
    entries: _Categoricals,
    pair_of: Indices,
    nodes_a_step: int,
    outcomes: _Categoricals,
    successor: Indices,
    terminal: np.ndarray,
    cumulative_start: Floats,
    rng: np.random.Generator,
    length: int,
    may_cut: bool,
    path: Indices,
    starts: Indices,
    lengths: Indices,
) -> int:
    """Write each step's outcome, and each episode's start and length. Returns the number of episodes."""
    steps = episode = 0
    while max(steps, episode) < len(starts) and (may_cut or steps + length <= len(path)):
        state = starts[episode] = np.searchsorted(
            cumulative_start, (1.0 - rng.random()) * cumulative_start[-1]
        )
        step = 0
        while step < length and steps < len(path) and not terminal[state]:
            pair = pair_of[draw_outcome(entries, step * nodes_a_step + state, rng)]  # type: ignore[arg-type]
            path[steps] = outcome = draw_outcome(outcomes, pair, rng)  # type: ignore[arg-type]
            state, step, steps = successor[outcome], step + 1, steps + 1
        lengths[episode] = step
        episode += 1
    return episode
