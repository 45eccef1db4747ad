"""Gathers counts of a game's outcomes, with both players working together to try everything."""

import math

import numpy as np

from saddlepoint.environments.parallel import Match
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.counts import Counts, Observations
from saddlepoint.td.learner import Learner


class Recorder:
    """A match whose outcomes are counted as it is played. Memory grows with the distinct outcomes only."""

    def __init__(self, match: Match, earlier: Observations | None, zero_sum: bool) -> None:
        self.match, self.sizes, self._zero_sum = match, match.index.sizes, zero_sum
        self.starts: dict[int, float] = {}
        self.outcomes: dict[tuple[int, int, int], list[float]] = {}  # by state, joint position and successor
        if earlier is not None:
            counts = earlier.counts
            position = earlier.pair - earlier.index.first_pair[counts.state]
            keys = np.column_stack([counts.state, position, counts.successor])
            figures = np.vstack([counts.count, counts.means, counts.scatter]).T
            self.outcomes = dict(zip(map(tuple, keys.tolist()), figures.tolist(), strict=True))
            self.starts = dict(enumerate(earlier.starts[:-1].tolist()))

    def reset(self) -> int:
        state = self.match.reset()
        self.starts[state] = self.starts.get(state, 0) + 1
        return state

    def step(self, state: int, row: int, column: int) -> tuple[int, tuple[float, float], bool]:
        successor, rewards, over = self.match.step(state, row, column)
        if self._zero_sum and abs(rewards[0] + rewards[1]) > 1e-6 * abs(rewards[0]):
            raise InputError(
                f"minimax-q needs a zero-sum game, but a step paid {rewards[0]:g} and {rewards[1]:g}. "
                'Use method="nash-q", or the default.'
            )
        key = state, row * self.sizes[state][1] + column, successor
        if (figures := self.outcomes.get(key)) is None:
            figures = self.outcomes[key] = [0, *rewards, 0.0, 0.0]
        figures[0] += 1
        for player in 0, 1:
            # Welford's update, which leaves a reward that never varies exactly as it is.
            if distance := rewards[player] - figures[1 + player]:
                figures[1 + player] += distance / figures[0]
                figures[3 + player] += distance * (rewards[player] - figures[1 + player])
        return successor, rewards, over

    def observed(self) -> Observations:
        index = self.match.index.so_far()
        state, position, successor = np.array(list(self.outcomes), np.int32).reshape(-1, 3).T
        figures = np.array(list(self.outcomes.values())).reshape(-1, 5).T
        starts = np.zeros(len(index.states) + 1)
        starts[list(self.starts)] = list(self.starts.values())
        action = index.action[index.first_pair[state] + position]
        counts = Counts(state, action, successor, figures[0], figures[1:3], figures[3:])
        return Observations(index=index, counts=Counts.merged([counts]), starts=starts)


class Novelty:
    """The match as seen by one agent who moves for both players, and pays for repeating a joint action.

    Its Q-values start at 0 and only fall, so Q-learning draws it to what has been tried least, however far.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.sizes: list[tuple[int, int]] = []
        self._tries: list[list[float]] = []
        self._keep_up()
        for (state, position, _), figures in recorder.outcomes.items():
            self._tries[state][position] += figures[0]

    @staticmethod
    def learner(discount: float) -> Learner:
        return Learner("q-learning", 1, max(discount, 0.9), step_size=1.0, exploration=0.0)

    def _keep_up(self) -> None:
        for m, n in self._recorder.sizes[len(self.sizes) :]:
            self.sizes.append((m * n, 1))
            self._tries.append([0] * (m * n))

    def reset(self) -> int:
        state = self._recorder.reset()
        self._keep_up()
        return state

    def step(self, state: int, row: int, column: int) -> tuple[int, tuple[float, float], bool]:
        successor, _, over = self._recorder.step(state, *divmod(row, self._recorder.sizes[state][1]))
        if over:  # Exploring goes on in the next episode, so an ending is no way to stop paying.
            successor = self.reset()
        elif successor >= len(self.sizes):
            self._keep_up()
        self._tries[state][row] += 1
        return successor, (-math.log(1 + self._tries[state][row]), 0.0), False
