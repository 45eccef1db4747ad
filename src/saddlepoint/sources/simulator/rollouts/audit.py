"""Replays a worker's most unusual episodes, to find noise that is too rare for a first look to show.

An episode that its seed and actions do not repeat drew on some other generator. If two new copies of the
simulator then vary in the same way, that generator has a fixed seed.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from saddlepoint.environments.action_masks import quick_key
from saddlepoint.environments.simulator import Simulator
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.simulator.rollouts.replays import REPEATED

_FOR_REPLAYS = 0.05  # of a copy's steps
_SURPRISES = 3.0, 20.0  # in nats: a short look clears most copies, and the long one is beyond chance
_PATIENCE = 20  # a look lasts at most this many times the episodes that it took the noise to show


@dataclass
class _Episode:
    seed: int | None
    stream: Any  # the state of `np_random`, where the episode drew on from the last
    actions: list[Any] = field(default_factory=list)
    seen: list[tuple[int, list[float], bool]] = field(default_factory=list)

    def departure(self, simulator: Simulator) -> Hashable:
        """Where and how a replay first differs, or None."""
        Simulator.reset(simulator, self.seed)
        if self.stream is not None:
            simulator.env.unwrapped.np_random.bit_generator.state = self.stream
            Simulator.reset(simulator, self.seed, following=True)
        now = _sight(simulator, [], False)
        for step, before in enumerate(self.seen):
            if now != before:
                return step, repr(now)
            if step < len(self.actions):
                _, paid, ended, cut = Simulator.step(simulator, self.actions[step])
                now = _sight(simulator, paid, ended or cut)
        return None


def _sight(simulator: Simulator, paid: list[float], over: bool) -> tuple[int, list[float], bool]:
    """The observation counts too, so that a replay stops before an action that is no longer on offer."""
    try:
        return hash(quick_key(simulator.observation, simulator.info)), paid, over
    except TypeError:  # A user's own learner takes any observation.
        return 0, paid, over


class Audited(Simulator):
    """A worker's copy, made from a simulator's `state`."""

    def __init__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.audit(None)

    def audit(self, another: Callable[[], Simulator] | None) -> None:
        """Begin, given a way to make `another` copy, or stop."""
        self._another = another
        self._episode: _Episode | None = None
        self._episodes, self._credit = 0, 0.0
        self._low, self._high = np.full(self._width, np.inf), np.full(self._width, -np.inf)  # of the replayed

    def reset(self, seed: int | None, following: bool = False) -> Any:
        if self._episode and self._episode.actions:
            self._examine(self._episode)
        if self._another is None:
            return super().reset(seed, following)
        stream = self.env.unwrapped.np_random.bit_generator.state if following and self.draws_on() else None
        observation = super().reset(seed, following)
        self._episode = _Episode(seed, stream, seen=[_sight(self, [], False)])
        return observation

    def step(self, action: Any) -> tuple[Any, list[float], bool, bool]:
        _, paid, ended, cut = outcome = super().step(action)
        if episode := self._episode:
            episode.actions.append(action)
            episode.seen.append(_sight(self, paid, ended or cut))
        return outcome

    def _examine(self, episode: _Episode) -> None:
        """Replay it if its totals lie beyond those of all that were repeated."""
        self._episodes, self._credit = self._episodes + 1, self._credit + _FOR_REPLAYS * len(episode.actions)
        totals = np.sum([paid for _, paid, _ in episode.seen[1:]], axis=0)
        if self._credit < len(episode.actions) or np.all((self._low <= totals) & (totals <= self._high)):
            return
        self._credit -= len(episode.actions)
        if episode.departure(self) is None:
            self._low, self._high = np.minimum(self._low, totals), np.maximum(self._high, totals)
            return
        another, most = self._another, _PATIENCE * self._episodes
        assert another is not None
        self.audit(None)
        for surprise in _SURPRISES:
            departures, shown = _departures(another(), episode, surprise, most)
            twin = another()  # only now, since a constructor may seed a generator that all copies share
            if not shown or any(episode.departure(twin) != each for each in departures):
                return
        raise InputError(REPEATED)


def _departures(
    copy: Simulator, episode: _Episode, surprise: float, most: int
) -> tuple[list[Hashable], bool]:
    """Replays, until chance matches them only once in exp(surprise) times; and whether they got there."""
    departures: list[Hashable] = []
    counts: Counter[Hashable] = Counter()
    while len(departures) < most:
        departures.append(episode.departure(copy))
        counts[departures[-1]] += 1
        if sum(count * math.log(len(departures) / count) for count in counts.values()) >= surprise:
            return departures, True
    return departures, False
