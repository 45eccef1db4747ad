"""Maps a simulator that is deterministic, by walking to each action that is due to be tried."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.problems.labels import as_label
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.counts import ENDED, Counts
from saddlepoint.sources.simulator.rollouts.batches import Rollout

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

# Within an episode the search for an action that is due goes this far. Beyond it, a reset is quicker.
_NEARBY = 50


@dataclass(eq=False, slots=True)
class KnownStep:
    action: int
    tries: int = 0
    successor: "Place | None" = None  # None if the episode ends
    paid: list[float] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Place:
    number: int
    moves: list[KnownStep]
    tries: int = 0  # the fewest of any move


class ExhaustiveExploration:
    """Tries every action once, then twice, and so on, until a reset or a step does what it did not before."""

    def __init__(self, simulator: "Simulator", seed: int, length: int) -> None:
        """An episode is followed for at most `length` steps."""
        self._simulator, self._length, self._rng = simulator, length, np.random.default_rng(seed)
        self._age = 0
        self._cut_offs: list[int] = []
        self._raw_actions = [simulator.raw_action(label) for label in simulator.actions]
        self.places: dict[Hashable, Place] = {}
        self.start = self._place(self._reset())
        self.steps, self._resets = 0, 1
        # The reset, or the place and its move, that differed from those before.
        self._surprise: tuple[Place | None, KnownStep] | None = None
        self.tries = 0  # of every action within reach

    @property
    def deterministic(self) -> bool:
        return self._surprise is None

    def rollout(self) -> Rollout:
        """All that was seen, as a batch of episodes reports it."""
        moves = [(place, move) for place in self.places.values() for move in place.moves if move.tries]
        starts = [self.start.number] * self._resets
        if self._surprise:
            place, move = self._surprise
            moves += [(place, move)] if place else []
            starts += [move.successor.number] if move.successor and not place else []
        steps = [
            (at.number, move.action, move.successor.number if move.successor else ENDED) for at, move in moves
        ]
        paid = np.reshape([move.paid for _, move in moves], (-1, len(self._simulator.objectives))).T
        state, action, successor = np.reshape(steps, (-1, 3)).T
        counts = Counts.of_steps(
            state, action, successor, paid, np.array([1.0 * each.tries for _, each in moves])
        )
        states: list[Any] = [
            (label, tuple(move.action for move in place.moves)) for label, place in self.places.items()
        ]
        extremes = np.array([paid.min(axis=1, initial=0), paid.max(axis=1, initial=0)])
        episodes = paid.T[:0], np.zeros(0, np.int64), np.zeros(0, dtype=np.bool_)
        return Rollout(
            *episodes, extremes, counts, np.array(starts), states, detours=self.steps, cut_offs=self._cut_offs
        )

    def explore(self, steps: int, most_tries: float, budget: Budget) -> None:
        while self.tries < most_tries:
            ways: dict[Place, tuple[Place, KnownStep]] = {}
            due = list(self._due(self.start, ways, self._length))
            self.tries += not due
            for place in due:
                report("mapping the simulator", self.steps, steps)
                for _ in place.moves:
                    if self.steps >= steps or not self.deterministic or not budget.remains():
                        return
                    if place.tries <= self.tries:
                        self._episode(_way_to(place, ways), min(self._length, steps - self.steps))

    def _reset(self) -> Any:
        self._age = 0
        return self._simulator.reset(int(self._rng.integers(2**31)))

    def _episode(self, way: list[KnownStep], length: int) -> None:
        place: Place | None = self._place(self._reset())
        if place is self.start:
            self._resets += 1
        else:
            self._surprise = None, KnownStep(0, 1, place)
        for left in range(length, 0, -1):
            if place is None or self._surprise:
                return
            if not way and place.tries > self.tries:
                ways: dict[Place, tuple[Place, KnownStep]] = {}
                if (goal := next(self._due(place, ways, left, _NEARBY), None)) is None:
                    return
                way = _way_to(goal, ways)
            place = self._take(place, way.pop() if way else min(place.moves, key=lambda move: move.tries))

    def _take(self, place: Place, move: KnownStep) -> Place | None:
        """Where the episode goes on, if it does."""
        observation, paid, ended, cut = self._simulator.step(self._raw_actions[move.action])
        successor = None if ended else self._place(observation)
        if not move.tries:
            move.successor, move.paid = successor, paid
        self.steps, self._age = self.steps + 1, self._age + 1
        if cut:  # What lies further off is out of reach.
            self._length = self._age
            self._cut_offs.append(self._age)
        if move.successor is not successor or move.paid != paid:
            self._surprise = place, KnownStep(move.action, 1, successor, paid)
            return None
        move.tries += 1
        if move.tries == place.tries + 1:
            place.tries = min(each.tries for each in place.moves)
        return None if cut else successor

    def _place(self, observation: Any) -> Place:
        if (place := self.places.get(label := as_label(observation))) is None:
            offered = self._simulator.allowed() or range(len(self._raw_actions))
            place = self.places[label] = Place(len(self.places), [KnownStep(action) for action in offered])
        return place

    def _due(
        self, origin: Place, ways: dict[Place, tuple[Place, KnownStep]], steps: int, most: int | None = None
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


def _way_to(place: Place, ways: dict[Place, tuple[Place, KnownStep]]) -> list[KnownStep]:
    """The moves that lead to `place`, last first."""
    moves = []
    while place in ways:
        place, move = ways[place]
        moves.append(move)
    return moves
