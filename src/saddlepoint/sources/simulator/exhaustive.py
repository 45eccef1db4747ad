"""Maps a simulator that is deterministic, by walking to each action that is due to be tried."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.problems.labels import as_label
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.simulator.experience import ENDED, START, Counts
from saddlepoint.sources.simulator.rollouts.batches import Summary

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

# Within an episode the search for an action that is due goes this far. Beyond it, a reset is quicker.
_NEARBY = 50


@dataclass(eq=False, slots=True)
class Move:
    action: int
    tries: int = 0
    successor: "Place | None" = None  # None if the episode ends
    paid: list[float] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Place:
    number: int
    moves: list[Move]
    tries: int = 0  # the fewest of any move


class Chart:
    """Tries every action once, then twice, and so on, until a reset or a step does what it did not before."""

    def __init__(self, simulator: "Simulator", seed: int, length: int) -> None:
        """An episode is followed for at most `length` steps."""
        self._simulator, self._length = simulator, length
        self._raw_actions = [simulator.raw_action(label) for label in simulator.actions]
        self.places: dict[Hashable, Place] = {}
        self.start = self._place(simulator.reset(seed))
        self.steps, self._resets = 0, 1
        # The reset, or the place and its move, that differed from those before.
        self._surprise: tuple[Place | None, Move] | None = None
        self.tries = 0  # of every action within reach

    @property
    def deterministic(self) -> bool:
        return self._surprise is None

    def summary(self) -> Summary:
        """All that was seen, as a batch of episodes reports it."""
        width, nothing = len(self._raw_actions), [0.0] * len(self._simulator.objectives)
        rows = [(place, move) for place in self.places.values() for move in place.moves if move.tries]
        seen = [(None, Move(0, self._resets, self.start, nothing)), *rows, *filter(None, [self._surprise])]
        pair = [START if place is None else place.number * width + move.action for place, move in seen]
        successor = [ENDED if move.successor is None else move.successor.number for _, move in seen]
        count, paid = (
            np.array([float(move.tries) for _, move in seen]),
            np.array([move.paid or nothing for _, move in seen]).T,
        )
        counts = Counts(np.array(pair), np.array(successor), count, count * paid, count * paid**2)
        states: list[Any] = [
            (label, tuple(move.action for move in place.moves)) for label, place in self.places.items()
        ]
        extremes = np.array([paid.min(axis=1), paid.max(axis=1)])
        return Summary(
            paid.T[:0], np.array([self.steps]), np.zeros(1, dtype=np.bool_), extremes, counts, states
        )

    def explore(self, steps: int, most_tries: float, budget: Budget) -> None:
        while self.tries < most_tries:
            ways: dict[Place, tuple[Place, Move]] = {}
            due = list(self._due(self.start, ways, self._length))
            self.tries += not due
            for place in due:
                report("mapping the simulator", self.steps, steps)
                for _ in place.moves:
                    if self.steps >= steps or not self.deterministic or not budget.remains():
                        return
                    if place.tries <= self.tries:
                        self._episode(_way_to(place, ways), min(self._length, steps - self.steps))

    def _episode(self, way: list[Move], length: int) -> None:
        place: Place | None = self._place(self._simulator.reset(None))
        if place is self.start:
            self._resets += 1
        else:
            self._surprise = None, Move(0, 1, place)
        for left in range(length, 0, -1):
            if place is None or self._surprise:
                return
            if not way and place.tries > self.tries:
                ways: dict[Place, tuple[Place, Move]] = {}
                if (goal := next(self._due(place, ways, left, _NEARBY), None)) is None:
                    return
                way = _way_to(goal, ways)
            place = self._take(place, way.pop() if way else min(place.moves, key=lambda move: move.tries))

    def _take(self, place: Place, move: Move) -> Place | None:
        """Where the episode goes on, if it does."""
        observation, paid, ended, cut = self._simulator.step(self._raw_actions[move.action])
        successor = None if ended else self._place(observation)
        if not move.tries:
            move.successor, move.paid = successor, paid
        self.steps += 1
        if move.successor is not successor or move.paid != paid:
            self._surprise = place, Move(move.action, 1, successor, paid)
            return None
        move.tries += 1
        if move.tries == place.tries + 1:
            place.tries = min(each.tries for each in place.moves)
        return None if cut else successor

    def _place(self, observation: Any) -> Place:
        if (place := self.places.get(label := as_label(observation))) is None:
            offered = self._simulator.allowed() or range(len(self._raw_actions))
            place = self.places[label] = Place(len(self.places), [Move(action) for action in offered])
        return place

    def _due(
        self, origin: Place, ways: dict[Place, tuple[Place, Move]], steps: int, most: int | None = None
    ) -> Iterator[Place]:
        """Among the `most` nearest places, those with an action that is due, within reach of `steps`."""
        queue = [(origin, 1)]
        for place, needed in islice(queue, most):
            if place.tries <= self.tries:
                yield place
            for move in place.moves if needed < steps else ():
                if (after := move.successor) is not None and after is not origin and after not in ways:
                    ways[after] = place, move
                    queue.append((after, needed + 1))


def _way_to(place: Place, ways: dict[Place, tuple[Place, Move]]) -> list[Move]:
    """The moves that lead to `place`, last first."""
    moves = []
    while place in ways:
        place, move = ways[place]
        moves.append(move)
    return moves
