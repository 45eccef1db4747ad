"""Any environment, factory or model behind one interface: numbered actions in, checked rewards out."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from saddlepoint.environments.model_environment import ModelEnvironment
from saddlepoint.environments.spaces import allowed_actions, is_continuous, listed_states, raw_actions
from saddlepoint.environments.vector import single
from saddlepoint.models.arrays import Floats, Mask
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.labels import Labels, as_label
from saddlepoint.models.limits import LARGEST_REWARD, within_limit
from saddlepoint.models.mdp import MDP

_STEPS_TO_FIND_A_COST = 200


class SimulatorError(InputError):
    """The simulator failed. From `learn`, `result` and `experience` hold what was learned until then."""

    result: Any = None
    experience: Any = None


class Simulator:
    """`source` is an environment, a function that makes one, or an `MDP`, which is seen in its own labels.

    `objectives` names the rewards, `actions` lists the actions to use, and `wanted` are the names that the
    caller will ask for. Finding the form of the rewards takes `trial_steps` steps, usually one.
    """

    def __init__(
        self, source: Any, objectives: Any = None, actions: Any = None, wanted: Collection[str] = ()
    ) -> None:
        self.model = source.including(wanted) if isinstance(source, MDP) else None
        if self.model is not None and actions is not None:
            raise InputError("A model has its own actions: leave out `actions`.")
        self._source = source if self.model is None else self.model
        self._environment = environment = _open(self._source)
        self.observation_space, self.action_space = environment.observation_space, environment.action_space
        self.continuous = is_continuous(self.observation_space)
        self.raw_actions = raw_actions(self.action_space, actions)
        self.time_limit = _time_limit(environment)
        if self.model is None:
            self.states = Labels(listed_states(self.observation_space), "state")  # known beforehand, if any
            self.actions = Labels.checked(self.raw_actions, len(self.raw_actions), "action")
        else:
            self.states, self.actions = self.model.states, self.model.actions
        self._keys: tuple[Any, ...] = ()  # of a reward that is a dict
        self.has_cost, self.trial_steps, self._time = False, 0, 0
        given = None if objectives is None else _names(objectives)
        self.objectives = self._find_objectives(given, "cost" in wanted)
        self._width = len(self.objectives) - self.has_cost
        self.declared = _declared_ranges(environment, self._width, len(self.objectives))

    def reset(self, seed: int | None = None) -> Any:
        """Start an episode, and return its first observation."""
        if self._environment is None:
            self._environment = _open(self._source)
        try:
            answer = self._environment.reset(seed=seed)
        except Exception as error:
            raise SimulatorError(f"The environment's reset raised {error!r}.") from error
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise SimulatorError("The environment's reset must return (observation, info), as in Gymnasium.")
        self._observation, self._info, self._time = *answer, 0
        return answer[0] if self.model is None else self._info["state"]

    def step(self, action: int) -> tuple[Any, list[float], bool, bool]:
        """Take `raw_actions[action]`. Returns the observation, J rewards, terminated and truncated.

        An environment that sets both flags itself has reached its time limit, which is truncation. Both come
        back only where it ended on the last step of a `TimeLimit`, so that either may be the truth.
        """
        return self.step_raw(self.raw_actions[action])

    def step_raw(self, action: Any) -> tuple[Any, list[float], bool, bool]:
        """Like `step`, for an action in the environment's own form."""
        try:
            answer = self._environment.step(action)
        except Exception as error:
            raise self._fault(action, f"raised {error!r}") from error
        try:
            observation, reward, terminated, truncated, info = answer if len(answer) == 5 else _five(answer)
            if type(reward) is np.ndarray and reward.ndim == 1:
                rewards = reward.tolist()
            else:
                rewards = [reward] if type(reward) is float else self._entries(reward)
            if len(rewards) != self._width:
                raise ValueError(f"the reward has {len(rewards)} entries, where it had {self._width}")
            if self.has_cost:
                rewards.append(float(info.get("cost", 0.0)))
            if not math.hypot(*rewards) <= LARGEST_REWARD:
                paid = dict(zip(self.objectives, rewards, strict=True))
                raise ValueError(f"rewards must be finite numbers, not NaN or infinite, and these are {paid}")
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise self._fault(action, f"gave an answer that cannot be used: {error}") from None
        self._observation, self._info = observation, info
        self._time += 1
        if truncated and self._time != self.time_limit:
            terminated = False
        return observation if self.model is None else info["state"], rewards, terminated, truncated

    def allowed(self) -> Mask:
        """(A,) the actions that may be taken now, in an episode that is not over."""
        try:
            return allowed_actions(self._observation, self._info, self.action_space, self.raw_actions)
        except InputError as error:
            raise SimulatorError(str(error)) from None

    def close(self) -> None:
        """Close an environment that was made here. The user's own stays open."""
        if self._environment is not None and _is_factory(self._source):
            getattr(self._environment, "close", lambda: None)()
            self._environment = None

    def __getstate__(self) -> dict[str, Any]:
        """A worker makes its own environment from the source."""
        return {**vars(self), "_environment": None, "_observation": None, "_info": {}}

    def _fault(self, action: Any, cause: str) -> SimulatorError:
        return SimulatorError(
            f"At step {self._time} of an episode, after observation {quoted(as_label(self._observation))} "
            f"and action {quoted(as_label(action))}, the environment {cause}."
        )

    def _entries(self, reward: Any) -> list[float]:
        if isinstance(reward, int | np.number):
            return [float(reward)]
        if isinstance(reward, Mapping):
            if reward.keys() != set(self._keys):
                raise ValueError(f"the reward has the keys {list(reward)}, where it had {list(self._keys)}")
            reward = [reward[key] for key in self._keys]
        return [float(entry) for entry in np.ravel(reward)]

    def _find_objectives(self, given: tuple[str, ...] | None, cost_wanted: bool) -> tuple[str, ...]:
        names = self.model.objectives if self.model else self._try_out(given, cost_wanted)
        within_limit("objectives", len(names))
        if given is None:
            return names
        if self.has_cost and len(given) == len(names) - 1 and "cost" not in given:
            return (*given, "cost")
        if len(given) != len(names):
            raise InputError(f"objectives has {len(given)} names, but the reward has {len(names)} entries.")
        return given

    def _try_out(self, given: tuple[str, ...] | None, cost_wanted: bool) -> tuple[str, ...]:
        """The rewards' own names, from one step, or more while a cost that is asked for has not shown."""
        rng, over = np.random.default_rng(0), True
        while True:
            if over:
                self.reset(self.trial_steps)
            action = self.raw_actions[rng.choice(np.flatnonzero(self.allowed()))]
            try:
                answer = self._environment.step(action)
            except Exception as error:
                raise self._fault(action, f"raised {error!r}") from error
            try:
                self._observation, reward, terminated, truncated, self._info = _five(answer)
                self._keys = tuple(reward) if isinstance(reward, Mapping) else ()
                width, reported = len(self._entries(reward)), "cost" in self._info
            except (TypeError, ValueError) as error:
                raise self._fault(action, f"gave an answer that cannot be used: {error}") from None
            self.trial_steps, over = self.trial_steps + 1, terminated or truncated
            names = tuple(map(str, self._keys or _attribute(self._environment, "objectives") or ()))
            if len(names) != width:
                names = ("reward",) if width == 1 else tuple(f"reward_{entry}" for entry in range(width))
            in_reward = "cost" in (given or names)[:width]
            named = given is not None and given[width:] == ("cost",)
            self.has_cost = (reported or named) and not in_reward
            if self.has_cost or in_reward or not cost_wanted or self.trial_steps == _STEPS_TO_FIND_A_COST:
                return (*names, "cost") if self.has_cost else names


def _five(answer: Any) -> Any:
    """A step's answer, with the cost of a six-value one moved into its info."""
    if len(answer) not in (5, 6):
        raise ValueError(
            f"step returned {len(answer)} values, not (observation, reward, terminated, truncated, info)"
        )
    return answer if len(answer) == 5 else (*answer[:2], *answer[3:5], {**answer[5], "cost": answer[2]})


def _names(objectives: Any) -> tuple[str, ...]:
    names = (objectives,) if isinstance(objectives, str) or not np.iterable(objectives) else tuple(objectives)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"objectives must be distinct names, one for each reward, not {objectives!r}.")
    return names


def _is_factory(source: Any) -> bool:
    return callable(source) and (isinstance(source, type) or not hasattr(source, "step"))


def _open(source: Any) -> Any:
    if isinstance(source, MDP):
        return ModelEnvironment(source)
    try:
        environment = source() if _is_factory(source) else source
    except Exception as error:
        raise SimulatorError(f"The function that makes the environment raised {error!r}.") from error
    if isinstance(environment, gymnasium.vector.VectorEnv):
        return single(environment)
    spaces = (getattr(environment, name, None) for name in ("observation_space", "action_space"))
    if not all(isinstance(space, gymnasium.Space) for space in spaces):
        raise InputError(
            "A simulator is a Gymnasium environment with an observation_space and an action_space, "
            f"a function that makes one, or an MDP; this is a {type(environment).__name__}."
        )
    return environment


def _layers(environment: Any) -> list[Any]:
    """The environment's wrappers from the outside in, and then what they wrap."""
    inner = _layers(environment.env) if isinstance(environment, gymnasium.Wrapper) else []
    return [environment, *inner]


def _attribute(environment: Any, name: str) -> Any:
    found = (getattr(layer, name, None) for layer in _layers(environment))
    return next((value for value in found if value is not None), None)


def _time_limit(environment: Any) -> int | None:
    limits = [layer._max_episode_steps for layer in _layers(environment) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def _declared_ranges(environment: Any, width: int, objectives: int) -> Floats:
    """(2, J) infinite where nothing is declared. A wrapper that changes rewards hides what lies inside."""
    ends = np.tile([[-np.inf], [np.inf]], objectives)
    for layer in _layers(environment):
        space, pair = getattr(layer, "reward_space", None), getattr(layer, "reward_range", None)
        if isinstance(space, gymnasium.spaces.Box) and space.low.size == width:
            ends[:, :width] = space.low.ravel(), space.high.ravel()
        elif width == 1 and np.shape(pair) == (2,):
            ends[:, 0] = pair
        elif not isinstance(layer, gymnasium.RewardWrapper):
            continue
        break
    return ends
