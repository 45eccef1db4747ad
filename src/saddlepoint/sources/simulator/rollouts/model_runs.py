"""Runs a batch on a model that serves as a simulator, in compiled code."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import ENDED, Counts
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout


class ModelRuns:
    def __init__(self, model: MDP, discount: float, counting: bool = True) -> None:
        self.counting = counting
        self.model, self.discount, self._starts = model, discount, np.cumsum(model.needed_start)

    def __call__(self, batch: Batch) -> Rollout:
        """`batch.policy` is a `Strategy`."""
        pairs, strategy = self.model.pairs, batch.policy
        assert isinstance(strategy, Strategy)
        first_entry, pair_of, share = strategy.table
        path, starts, lengths = (
            np.empty(size, np.int32) for size in (batch.allowance, batch.steps, batch.steps)
        )
        rng, planned = (
            np.random.default_rng(batch.seed),
            np.empty(batch.steps * (batch.survival < 1), np.int64),
        )
        timed = pairs.n_states * (len(first_entry) > pairs.n_states + 1)
        arguments = (first_entry, share, pair_of, timed, pairs.first_outcome, pairs.probability)
        world = (pairs.successor, pairs.terminal, self._starts, rng)
        episodes = _walk(
            *arguments, *world, batch.length, batch.survival, batch.exploring, planned, path, starts, lengths
        )
        starts, lengths = starts[:episodes], lengths[:episodes]
        path = path[: lengths.sum()]
        last = np.where(lengths > 0, np.append(pairs.successor[path], 0)[lengths.cumsum() - 1], starts)
        outcome, position, count = _tallied(path, len(pairs.successor))
        pair = np.searchsorted(pairs.first_outcome, outcome, "right") - 1
        paid = pairs.paid_on(pair, outcome)
        rollout = Rollout.of(
            paid.take(position, axis=1),
            lengths,
            pairs.terminal[last],
            self.discount / batch.survival,
            planned=planned[:episodes] if len(planned) else None,
        )
        if (final := self.model.final) is not None:
            owed = np.where(pairs.terminal[last], lengths == 0, lengths == self.model.horizon)
            rollout = replace(
                rollout, totals=rollout.totals + (owed * self.discount**lengths * final[:, last]).T
            )
        if not self.counting:
            return rollout
        reached, began = (
            np.where(pairs.terminal[each], ENDED, each) for each in (pairs.successor[outcome], starts)
        )
        counts = Counts.of_steps(
            pairs.state[pair], pairs.action[pair], reached, paid, count.astype(np.float64)
        )
        return replace(rollout, counts=counts, starts=began)


def _tallied(path: Indices, outcomes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outcomes that occur, each step's position among them, and how often each occurs."""
    if outcomes > 4 * len(path):
        return np.unique(path, return_inverse=True, return_counts=True)
    count = np.bincount(path, minlength=outcomes)
    return np.flatnonzero(count), (np.cumsum(count > 0) - 1)[path], count[count > 0]


@kernel
def _walk(
    first_entry: Indices,
    share: Floats,
    pair_of: Indices,
    nodes_a_step: int,
    first_outcome: Indices,
    probability: Floats,
    successor: Indices,
    terminal: np.ndarray,
    cumulative_start: Floats,
    rng: np.random.Generator,
    length: int,
    survival: float,
    may_cut: bool,
    planned: np.ndarray,
    path: Indices,
    starts: Indices,
    lengths: Indices,
) -> int:
    """Write each step's outcome, and each episode's start and length. Returns the number of episodes."""
    steps = episode = 0
    while max(steps, episode) < len(starts) and (may_cut or steps + length <= len(path)):
        state = starts[episode] = draw_start(cumulative_start, rng)
        step, granted = 0, length
        if survival < 1:
            planned[episode] = 1 + np.log(1.0 - rng.random()) // np.log(survival)
            granted = min(length, planned[episode])
        while step < granted and steps < len(path) and not terminal[state]:
            pair = pair_of[draw(first_entry, share, step * nodes_a_step + state, rng)]
            path[steps] = outcome = draw(first_outcome, probability, pair, rng)
            state, step, steps = successor[outcome], step + 1, steps + 1
        lengths[episode] = step
        episode += 1
    return episode
