"""Runs a learner on an environment written in Python, with one call of compiled code a step."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numba import typeof

from saddlepoint.runtime.compiling import lean_kernel
from saddlepoint.runtime.progress import report
from saddlepoint.td.learner import Learner
from saddlepoint.td.rules import COLUMNS, END, ROWS, Rule, Tables, choose, update

_CHUNK = 4096


class World(Protocol):
    """An environment with states numbered as they are met, and actions as positions among those on offer."""

    @property
    def sizes(self) -> Sequence[tuple[int, int]]:
        """How many actions each state met so far offers to each player."""

    def reset(self) -> int: ...

    def step(self, state: int, row: int, column: int) -> tuple[int, tuple[float, float], bool]:
        """The next state or END, both players' rewards, and whether the episode is over."""


def interact(learner: Learner, world: World, steps: int, rng: np.random.Generator) -> None:
    """Take `steps` steps. If the environment raises, the learner keeps every step before that."""
    state, left, actions, rewards, sizes = END, 0, (0, 0), (0.0, 0.0), world.sizes
    # Finding the compiled version by its arguments' types at every step would take longer than the update.
    example = (learner.rule, learner.tables, state, actions, rewards, state, rewards)
    advance = _advance.compile(tuple(map(typeof, example)))  # type: ignore[attr-defined]
    step = world.step
    for done in range(0, steps, _CHUNK):
        report(f"Learning by {learner.method}", done, steps)
        for draws in zip(*rng.random((2, min(_CHUNK, steps - done))).tolist(), strict=True):
            if state == END:
                state, left = world.reset(), learner.episode_limit
                _keep_up(learner, sizes)
                opening = rng.random(), rng.random()
                actions = advance(learner.rule, learner.tables, END, actions, rewards, state, opening)
            successor, rewards, over = step(state, actions[0], actions[1])
            if successor >= learner.n_states:
                _keep_up(learner, sizes)
            actions = advance(learner.rule, learner.tables, state, actions, rewards, successor, draws)
            learner.steps += 1
            left -= 1
            state = END if over or not left else successor


def _keep_up(learner: Learner, sizes: Sequence[tuple[int, int]]) -> None:
    if len(sizes) > learner.n_states:
        learner.add_states(sizes[learner.n_states :])


@lean_kernel
def _advance(
    rule: Rule,
    tables: Tables,
    state: int,
    actions: tuple[int, int],
    rewards: tuple[float, float],
    successor: int,
    draws: tuple[float, float],
) -> tuple[int, int]:
    """Learn from the step out of `state`, unless that is END, and choose the actions for `successor`."""
    if state != END:
        update(rule, tables, state, actions, rewards, successor)
    if successor == END:
        return 0, 0
    return choose(tables, successor, ROWS, draws[0]), choose(tables, successor, COLUMNS, draws[1])
