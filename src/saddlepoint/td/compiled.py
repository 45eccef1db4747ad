"""Runs a learner on a model that serves as a simulator, wholly in compiled code."""

from typing import NamedTuple

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel
from saddlepoint.runtime.progress import report
from saddlepoint.td.learner import Learner
from saddlepoint.td.rules import COLUMNS, END, PAIRS, ROWS, Rule, Tables, choose, update

_WORK_PER_CHUNK = 20_000_000  # Q-values read between two looks at Ctrl-C


class CompiledModel(NamedTuple):
    first_outcome: Indices
    probability: Floats
    successor: Indices  # END where the episode ends
    rewards: Floats  # (N, 2) by outcome and player
    start: Floats  # (S,) cumulative

    @classmethod
    def of(cls, pairs: Pairs, weights: Floats, start: Floats | None) -> "CompiledModel":
        """The players are paid `weights` (2, J) of the rewards. Without a `start`, play begins anywhere."""
        paid = pairs.outcome_pay().T @ weights.T
        successor = np.where(pairs.terminal[pairs.successor], np.int32(END), pairs.successor)
        begins = np.cumsum(np.where(pairs.terminal, 0.0, 1.0 if start is None else start))
        return cls(
            pairs.first_outcome, pairs.probability, successor, frozen(np.ascontiguousarray(paid)), begins
        )


def train(learner: Learner, simulator: CompiledModel, steps: int, rng: np.random.Generator) -> None:
    """Take `steps` steps, or none if every episode has ended before it begins."""
    chunk = max(1, _WORK_PER_CHUNK // int(np.diff(learner.tables.first[:, PAIRS]).max()))
    state, left = END, 0
    for done in range(0, steps if simulator.start[-1] > 0 else 0, chunk):
        report(f"Learning by {learner.method}", done, steps)
        count = min(chunk, steps - done)
        state, left = _run(
            learner.rule, learner.tables, simulator, count, learner.episode_limit, state, left, rng
        )
        learner.steps += count


@kernel
def _run(
    rule: Rule,
    tables: Tables,
    simulator: CompiledModel,
    steps: int,
    limit: int,
    state: int,
    left: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Go on from `state`, with `left` steps to go in its episode, and return the same two."""
    for _ in range(steps):
        if state == END or left == 0:
            state, left = draw_start(simulator.start, rng), limit
        width = tables.first[at(state + 1), COLUMNS] - tables.first[at(state), COLUMNS]
        row = choose(tables, state, ROWS, rng.random())
        column = choose(tables, state, COLUMNS, rng.random()) if width > 1 else 0
        pair = tables.first[at(state), PAIRS] + row * width + column
        outcome = draw(simulator.first_outcome, simulator.probability, pair, rng)
        successor = simulator.successor[at(outcome)]
        rewards = simulator.rewards[at(outcome), 0], simulator.rewards[at(outcome), 1]
        update(rule, tables, state, (row, column), rewards, successor)
        state, left = successor, left - 1
    return state, left
