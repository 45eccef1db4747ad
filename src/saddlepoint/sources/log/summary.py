"""What is kept of a log of past decisions: sums over all its rows, and a bounded sample of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.starts_and_ends import start_distribution
from saddlepoint.problems.labels import Labels
from saddlepoint.sources.counts import ENDED, UNRECORDED, Counts
from saddlepoint.sources.log.features import Features
from saddlepoint.sources.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as they were logged. The episodes are shuffled, unless the log is `chronological`."""

    outcome: Indices  # (R,) into the counts
    rewards: Floats  # (R, J)
    first: Mask  # (R,) the row starts an episode
    position: np.ndarray  # (R,) where the row stood in the file
    time: Floats | None = None  # (R,) if the log has a column of times
    propensity: Floats | None = None  # (R,) likewise

    def rows(self, chosen: slice | np.ndarray) -> "Sample":
        columns: Any = (None if each is None else frozen(each[chosen]) for each in vars(self).values())
        return Sample(*columns)

    def last(self, rows: int) -> "Sample":
        return self.rows(slice(max(0, len(self) - rows), None))

    def __len__(self) -> int:
        return len(self.outcome)


@dataclass(frozen=True, eq=False, repr=False)
class LogSummary:
    """A log that has been read. Its size does not grow with the number of rows."""

    states: Labels
    actions: Labels
    objectives: tuple[str, ...]
    state_columns: tuple[str, ...]
    rows: int
    counts: Counts
    sample: Sample
    extremes: Floats  # (2, J) the least and the greatest rewards
    starts: Floats  # (S,) how many episodes began in each state; all 0 if the log does not say
    start: Any  # as the user gave it, in place of `starts`
    offered: tuple[tuple[int, ...] | None, ...] | None  # by state, the actions said to be available
    warnings: tuple[str, ...]
    objection: str | None  # why no verdict may rest on the log, if reading it has shown that
    one_step: bool = False  # each row is an episode
    propensity_column: str | None = None
    unlisted: Features | None = None  # the sample's states, where one in `states` stands for them all
    chronological: bool = False  # the logging rule changed, so the sample's episodes are in order of time

    @property
    def listed(self) -> bool:
        return self.unlisted is None

    @cached_property
    def features(self) -> Features:
        """Of each state, or where those are not listed, of each row of the sample."""
        return self.unlisted or Features.of_labels(self.states, self.state_columns)

    @cached_property
    def unconfounded(self) -> bool:
        """Whether each state and action has one propensity, so that no choice shows a hidden cause."""
        if (chance := self.sample.propensity) is None:
            return False
        if chance.min() == chance.max():
            return True
        pair, usual = self.counts.pair[self.sample.outcome], np.zeros(len(self.counts.heads))
        usual[pair] = chance
        return bool(np.allclose(usual[pair], chance, rtol=1e-6, atol=0))

    @property
    def on_learning(self) -> str:
        """What bounds assume of a logging rule that may have learned."""
        if self.chronological:
            return "each episode's choices rested only on episodes that began before it."
        return "the logged choices did not rest on how other episodes turned out."

    @cached_property
    def visits(self) -> np.ndarray:
        """(S,) the number of rows in each state."""
        return np.bincount(self.counts.state, self.counts.count, len(self.states))

    @cached_property
    def terminal(self) -> Mask:
        """(S,) the states that were only ever seen at the end of an episode."""
        terminal = self.visits + self.starts == 0
        terminal[self.counts.successor[self.counts.successor >= 0]] = False
        return terminal

    def posterior(self, prior: Any, possible: Any, options: dict[str, Any]) -> Any:
        """What `MDP.from_counts` makes of this log."""
        from saddlepoint.sources.log.posterior import posterior_of

        if self.objection:
            raise InputError(f"No model can rest on this log. {self.objection}")
        start = self.given_start(options.pop("start", None))
        start = self.starts / self.starts.sum() if start is None else start
        labels = self.states, self.actions, self.objectives
        return posterior_of(self.counts, labels, self.terminal, start, prior, possible, options)

    def given_start(self, start: Any) -> Floats | None:
        """(S,) the start that the user gave, or None if it is that of the logged episodes."""
        start = self.start if start is None else start
        if start is None and not self.starts.any():
            raise InputError(
                "This log does not say where episodes begin. Give `start`: a state, or a probability for "
                "each state. If it has a column of episodes, name that with `episode`."
            )
        if start is not None and not self.listed and self.state_columns:
            raise InputError(
                "This log's states seldom repeat or have empty cells, so they are not listed, and `start` "
                "cannot name one. Leave out `start`, or round, bin or fill the columns of the state."
            )
        return start_distribution(start, self.states)

    @cached_property
    def measured(self) -> bool:
        """Whether the states are numbers that seldom repeat, which a table cannot learn from."""
        if not self.listed:
            return True
        single = np.count_nonzero(self.visits == 1)
        if single < max(20, len(self.states) / 2) or self._points is None:
            return False
        return not self.whole_numbers or bool(single > self.rows / 2)

    @property
    def whole_numbers(self) -> bool:
        return self._points is not None and not (self._points % 1).any()

    @cached_property
    def _points(self) -> Floats | None:
        try:
            points = np.array(self.states.items, dtype=np.float64).reshape(len(self.states), -1)
        except (TypeError, ValueError):
            return None
        return points if np.isfinite(points).all() else None

    def measurements(self) -> Transitions:
        """The sample, with its states as points."""
        if self._points is None:
            columns = ", ".join(map(quoted, self.state_columns))
            raise InputError(
                f"Fitted methods need states that are finite numbers, unlike those in {columns}."
            )
        counts, sample = self.counts, self.sample
        state, successor = counts.state[sample.outcome], counts.successor[sample.outcome]
        return Transitions(
            self._points[state],
            counts.action[sample.outcome],
            self._points[np.where(successor < 0, state, successor)],
            sample.rewards,
            successor == ENDED,
            sample.first,
        ).rows(successor != UNRECORDED)

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        episodes = f" in {self.starts.sum():,.0f} episodes" if self.starts.any() else ""
        states = (
            f"{len(self.states):,} states" if self.listed else f"{len(self.state_columns)} columns of state"
        )
        return (
            f"Log({self.rows:,} rows{episodes}, {states}, {len(self.actions):,} actions, "
            f"objectives {', '.join(self.objectives)})"
        )
