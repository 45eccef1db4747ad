"""An environment whose observations hold a memory, and whose rewards include each chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.memory import Memory
from saddlepoint.policies.mixture import FunctionPolicy
from saddlepoint.policies.policy import Actor, Policy, Randomness
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.quantities import Tail
from saddlepoint.problems.risks import TIE, side_of
from saddlepoint.sources.ranges import Ranges

_MOST_STATES = 1_000_000


def observations_of(simulator: Simulator) -> Labels:
    """Every observation that the environment declares."""

    def listed(space: Any) -> Any:
        parts: list[Any] | None = None
        if isinstance(space, spaces.Discrete):
            return range(int(space.start), int(space.start + space.n))
        if isinstance(space, spaces.Tuple):
            parts = list(map(listed, space.spaces))
        elif isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
            parts = [listed(space[part]) for part in range(len(space))]
        elif isinstance(space, spaces.Box) and space.dtype.kind in "iu" and len(space.shape) == 1:
            parts = [
                range(int(low), min(int(high), int(low) + _MOST_STATES) + 1)
                for low, high in zip(space.low, space.high, strict=True)
            ]
        if parts is None or math.prod(map(len, parts)) > _MOST_STATES:
            raise InputError(
                f"A chance or a CVaR needs at most {_MOST_STATES:,} observations that can be listed, not "
                f"{quoted(space)}. Round them to whole numbers, or let the environment pay 1 when the "
                "event happens."
            )
        return list(product(*parts))

    return Labels(listed(simulator.observation_space), "observation")


class Remembering(gymnasium.Env):
    """The observation is a row of `memory`. Rewards are discounted already, since chances are not.

    A tail is judged by the episode's own total, however coarsely the memory keeps it. One with a share stands
    for a CVaR: each step pays what it adds to the excess over that share, and the last the threshold too.
    """

    def __init__(
        self,
        simulator: Simulator,
        states: Labels,
        memory: Memory,
        tails: Mapping[str, Tail],
        shares: Mapping[str, float],
        limit: int | None,
        binding: Ranges,
    ) -> None:
        self._shares, self._ranges = shares, binding
        self._simulator, self._states, self._memory, self._tails = simulator, states, memory, tails
        self.objectives = (*simulator.objectives, *(each.name for each in memory.events), *tails)
        self.observation_space = spaces.Tuple([spaces.Discrete(len(states))] * 2)
        self.action_space = spaces.Discrete(len(simulator.actions))
        low, high = np.where(np.isnan(simulator.declared), [[-np.inf], [np.inf]], simulator.declared)
        own = [(-np.inf, np.inf) if name in shares else (0, 1) for name in self.objectives[len(low) :]]
        ends = np.hstack([[low.clip(max=0), high.clip(0)], np.reshape(own, (-1, 2)).T])
        self.reward_space = spaces.Box(*ends, dtype=np.float64)
        self._max_episode_steps = limit
        self._rows = [tail.total.row(simulator.objectives) * side_of(tail) for tail in tails.values()]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._row = self._memory.after(None, self._states.index(self._simulator.reset(seed)), None)
        self._steps, self._counted = 0, [False] * len(self._memory.events)
        self._totals, self._sizes = np.zeros((2, len(self._simulator.objectives)))
        return tuple(self._row), self._info()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        simulator, memory = self._simulator, self._memory
        observation, paid, ended, cut = simulator.step(simulator.raw_action(simulator.actions[int(action)]))
        self._paid, rewards = dict(zip(simulator.objectives, paid, strict=True)), np.array(paid, np.float64)
        least, most = self._ranges.observed
        if ((rewards < least) | (rewards > most)).any():  # Once discounted, it might pass unnoticed.
            self._ranges = self._ranges.widened(np.array([rewards.clip(max=least), rewards.clip(most)]))
        self._row = memory.after(self._row, self._states.index(observation), self._paid)
        weighted = memory.discount**self._steps * rewards
        earlier = self._totals
        self._totals, self._sizes, self._steps = (
            self._totals + weighted,
            self._sizes + np.abs(weighted),
            self._steps + 1,
        )
        reached = [flag == 1 for flag in self._row[2 : 2 + len(memory.events)]]
        events, self._counted = (
            [now and not before for now, before in zip(reached, self._counted, strict=True)],
            reached,
        )
        last = self._steps == self._max_episode_steps
        if cut and not (ended or last or simulator.obeys_limit):
            raise InputError(
                f"The environment cut an episode off after {self._steps:,} steps. Under a discount that is "
                "no end, so its chances and CVaRs are unknown. To end them there, give "
                f"episode_limit={self._steps}."
            )
        over = ended or cut or last
        tails = [
            self._excess(tail, row, earlier, over, self._shares[name])
            if name in self._shares
            else over and self._passes(tail, row)
            for (name, tail), row in zip(self._tails.items(), self._rows, strict=True)
        ]
        ended = bool(ended or (last and memory.clock))
        return (
            tuple(self._row),
            np.append(weighted, events + tails),
            ended,
            bool(over and not ended),
            self._info(),
        )

    def _excess(self, tail: Tail, row: np.ndarray, earlier: np.ndarray, over: bool, share: float) -> float:
        threshold = side_of(tail) * tail.threshold
        added = max(row @ self._totals, threshold) - max(row @ earlier, threshold)
        return side_of(tail) * float(added / share + over * (threshold + max(-threshold, 0) / share))

    def _passes(self, tail: Tail, row: np.ndarray) -> bool:
        beyond, tie = row @ self._totals - side_of(tail) * tail.threshold, TIE * (np.abs(row) @ self._sizes)
        return bool(beyond > tie if len(tail.comparison) == 1 else beyond >= -tie)

    def _info(self) -> dict[str, Any]:
        if (allowed := self._simulator.allowed()) is None:
            return {}
        return {"action_mask": np.bincount(allowed, minlength=len(self._simulator.actions)).astype(np.int8)}


class Telling(Remembering):
    """For a given policy: it observes what the environment does, and the last rewards."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        info = super().reset(seed=seed)[1]
        return (self._simulator.observation, None), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = super().step(action)[1:]
        return (self._simulator.observation, self._paid), *outcome


@dataclass(frozen=True, eq=False)
class Told(FunctionPolicy):
    """A policy in a `Telling` environment."""

    function: Policy
    actions: Labels

    def episode(self, rng: Randomness = None) -> Actor:
        act = self.function.episode(rng)
        return lambda state, paid=None: self.actions.index(act(*state))
