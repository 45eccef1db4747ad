"""A PettingZoo parallel environment of two agents, with numbered states and checked rewards."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from saddlepoint.environments.action_masks import Allowed, masked_observation
from saddlepoint.problems.arrays import Indices
from saddlepoint.problems.errors import InputError, environment_failed, finite_number, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.problems.state_action_index import GrowingIndex, StateActionIndex

_GONE = None, ()  # what an agent sees whose episode has ended while the other's goes on


class Match:
    """A state is the pair of the agents' observations. `known` gives the numbers of an earlier run.

    Where a pair comes again with other masks, it is a new state, and the masks join its label. Where
    agents take turns, the one who is to move is part of the state, and the other has no choice.
    """

    def __init__(self, env: Any, seed: int, known: StateActionIndex | None = None) -> None:
        self.env, self.agents = env, _agents(env)
        self._seed: int | None = seed  # for the first reset only
        self.actions = _actions(env, self.agents[0]), _actions(env, self.agents[1])
        within_limit("actions", len(self.actions[0]) * len(self.actions[1]), "Both agents' actions, combined")
        for agent in self.agents:
            _require_countable(env.observation_space(agent), agent)
        self.index = GrowingIndex(self.actions, known)
        self._met: dict[Hashable, int] = {}  # by both agents' sightings
        self._waiting: dict[int, tuple[bool, bool]] = {}  # by state, who has no move
        self._live, self._turns = self.agents, _turn_taker(env)

    def reset(self) -> int:
        seed, self._seed = self._seed, None
        try:
            observations, infos = self.env.reset(seed=seed)
            self._live = tuple([agent for agent in self.agents if agent in observations])
            return self._state(observations, infos)
        except InputError:
            raise
        except Exception as error:
            raise environment_failed("reset", error) from error

    def step(self, state: int, row: int, column: int) -> tuple[int, tuple[float, float], bool]:
        """Play positions among the actions on offer. Returns the next state or -1, rewards, and over."""
        (rows, columns), (first, second), live = self.index.offers[state], self.agents, self._live
        actions = {first: self.actions[0].items[rows[row]], second: self.actions[1].items[columns[column]]}
        if len(live) < 2:
            actions = {live[0]: actions[live[0]]}
        try:
            observations, paid, terminated, truncated, infos = self.env.step(actions)
            if len(live) < 2:  # The other may have joined.
                present = {*live, *self.env.agents} & terminated.keys()
                self._live = live = tuple([agent for agent in self.agents if agent in present])
            rewards = self._reward(paid, first), self._reward(paid, second)
            unended = tuple([agent for agent in live if not terminated[agent]])
            if not unended:
                return -1, rewards, True
            # An agent that is truncated leaves. Only if nobody plays on has the game been cut off.
            playing = tuple([agent for agent in unended if not truncated[agent]])
            self._live = playing or unended
            return self._state(observations, infos), rewards, not playing
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            place = f"state {quoted(list(self.index.numbers)[state])}, actions {quoted(actions)}"
            raise InputError(f"The environment's step failed in {place}. {cause}") from error

    def _reward(self, paid: Any, agent: Any) -> float:
        reward = paid[agent] if agent in self._live else 0.0
        if type(reward) is not float or not -LARGEST_REWARD <= reward <= LARGEST_REWARD:
            reward = finite_number(reward, f"The reward of {quoted(agent)}")
            if abs(reward) > LARGEST_REWARD:
                raise InputError(f"The reward of {quoted(agent)} is {reward:g}, past {LARGEST_REWARD:g}.")
        return reward

    def _state(self, observations: Any, infos: Any) -> int:
        (first, rows), (second, columns) = [
            masked_observation(observations[each], infos.get(each)) if each in self._live else _GONE
            for each in self.agents
        ]
        label: tuple[Any, ...] = first, second
        if (mover := self._mover(infos)) is not None:
            label += (str(mover),)
            rows, columns = (rows, ()) if mover == self.agents[0] else ((), columns)
        if (state := self._met.get(seen := (*label, rows, columns))) is None:
            offer = self._offer(0, rows), self._offer(1, columns)
            state = None if seen in self.index.numbers else self.index.number(label, offer)
            # Having no move and having only the first make the same offer, but not the same state.
            waiting = rows == (), columns == ()
            if state is None or self._waiting.setdefault(state, waiting) != waiting:
                state = self.index.number(seen, offer)
            assert state is not None  # The masks in that label decide the offer.
            self._met[seen] = state
        return state

    def _mover(self, infos: Any) -> Any:
        """The agent whose turn it is, or None if both move."""
        if self._turns is None:
            info = infos.get(self._live[0])
            return info.get("active_agent") if info else None
        return self._turns.agent_selection  # The wrapper's infos name nobody after a reset.

    def _offer(self, player: int, allowed: Allowed) -> tuple[int, ...]:
        """An agent with no move, as when it is the other's turn, sends its first action."""
        count = len(self.actions[player])
        if allowed and allowed[-1] >= count:
            raise InputError(
                f"The action mask of {quoted(self.agents[player])} is longer than its {count} actions."
            )
        return tuple(range(count)) if allowed is None else allowed or (0,)

    def shown_states(self) -> tuple[Labels, Indices]:
        """The states as a user would number them, and the place of each state met among those.

        Agents who always see the same have that observation as the label, and if it is `Discrete`, its order.
        """
        labels: list[Any] = list(self.index.numbers)
        if len({label[:2] for label in labels}) == len(labels):  # The observations tell whose turn it is.
            labels = [label[:2] for label in labels]
        if all(len(label) == 2 and label[0] == label[1] for label in labels):
            labels = [label[0] for label in labels]
            space = self.env.observation_space(self.agents[0])
            space = space.spaces.get("observation") if isinstance(space, spaces.Dict) else space
            if isinstance(space, spaces.Discrete) and space.n <= max(100 * len(labels), 10_000):
                numbers = range(int(space.start), int(space.start + space.n))
                if all(type(label) is int and label in numbers for label in labels):
                    return Labels(numbers, "state"), (np.array(labels) - numbers.start).astype(np.int32)
        return Labels(labels, "state"), np.arange(len(labels), dtype=np.int32)


def _turn_taker(env: Any) -> Any:
    """The AEC environment inside PettingZoo's turn-based wrapper, if `env` is or wraps that."""
    while not any(kind.__name__ == "turn_based_aec_to_parallel_wrapper" for kind in type(env).__mro__):
        if (env := getattr(env, "__dict__", {}).get("env")) is None:
            return None
    return env.aec_env


def _agents(env: Any) -> tuple[Any, ...]:
    if hasattr(env, "agent_iter"):
        raise InputError(
            "This PettingZoo environment takes turns (AEC). Make it with parallel_env(), or wrap it in "
            "pettingzoo.utils.turn_based_aec_to_parallel."
        )
    if len(agents := tuple(env.possible_agents)) != 2:
        raise InputError(f"learn_equilibrium takes two agents, and this environment has {len(agents):,}.")
    return agents


def _actions(env: Any, agent: Any) -> Labels:
    space = env.action_space(agent)
    if not isinstance(space, spaces.Discrete):
        raise InputError(
            f"The action space of {quoted(agent)} is {quoted(space)}, not Discrete. "
            "Wrap the environment so that it offers a numbered list of actions."
        )
    return Labels(range(int(space.start), int(space.start + space.n)), "action")


def _require_countable(space: Any, agent: Any) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for name, part in parts:
            if name != "action_mask":
                _require_countable(part, agent)
    elif isinstance(space, spaces.Box) and space.dtype.kind == "f":
        raise InputError(
            f"The observations of {quoted(agent)} are continuous: {quoted(space)}. learn_equilibrium keeps a "
            "table of states, so wrap the environment to round them to whole numbers."
        )


def make_parallel(name: str) -> Any:
    """The parallel environment that PettingZoo registers under `name`, such as "classic/rps-v2"."""
    from saddlepoint.environments.parallel_model import pettingzoo

    try:
        return pettingzoo.make("parallel", name)
    except Exception as error:
        raise InputError(f"PettingZoo cannot make a parallel environment {quoted(name)}: {error}") from error
