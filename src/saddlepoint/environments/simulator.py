"""Any Gymnasium environment, as named and checked reward vectors."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import hypot
from typing import Any

import numpy as np
from gymnasium import spaces

from saddlepoint.environments.action_masks import Allowed, offered
from saddlepoint.environments.costs import cost_names, listed_costs
from saddlepoint.environments.generators import borrowed
from saddlepoint.environments.registry import make
from saddlepoint.environments.seeds import seeds_only_np_random
from saddlepoint.environments.time_limits import lift, liftable, time_limits, timed_layers, untimed, watching
from saddlepoint.environments.vector import single
from saddlepoint.environments.wrappers import declared_ranges
from saddlepoint.problems.errors import InputError, environment_failed, quoted
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit

_ARRAY = np.ndarray  # looked up at every step


class Simulator:
    """Wraps an environment, a function that makes one, or an ID. It takes one step to see what is paid.

    Costs, from a six-value step or `info["cost"]`, are the last objectives. `actions` are the values to
    choose among in a continuous action space. `names` are those that the goal uses.

    With `obeys_limit` off, episodes from the next reset on go beneath each `TimeLimit` that allows it.
    """

    obeys_limit = True
    _seed: int | None = None  # of the latest reset

    def __init__(
        self, source: Any, objectives: Any = None, actions: Any = None, names: Iterable[str] = ()
    ) -> None:
        self._source = source
        self._env: Any = None
        env = self.env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.actions = _actions(self.action_space, actions)
        self._limits, self._liftable = time_limits(env), liftable(env)
        self._streams = seeds_only_np_random(env)
        self.info: Any = {}  # of the latest reset or step
        with borrowed(None):  # The user's global generators stay as they are.
            outcome = self._first_step()
        if (
            not isinstance(outcome, tuple)
            or len(outcome) not in (5, 6)
            or not isinstance(outcome[-1], Mapping)
        ):
            raise InputError(
                "The environment's step must return observation, reward, terminated, truncated and info, "
                "which is a dict."
            )
        self._keys = list(outcome[1]) if isinstance(outcome[1], Mapping) else None
        size = len(self._keys) if self._keys else int(np.size(outcome[1]))
        own = self._keys or getattr(env.unwrapped, "objectives", None)
        own = (
            own
            if isinstance(own, Sequence) and len(own) == size
            else ["reward"]
            if size == 1
            else [f"r{j}" for j in range(size)]
        )
        given = (
            list(own)
            if objectives is None
            else [objectives]
            if isinstance(objectives, str)
            else list(objectives)
        )
        cost = outcome[2] if len(outcome) == 6 else outcome[-1].get("cost")
        self._costs = cost_names(cost, given[size:] or [name for name in names if name not in given])
        if len(given) == size:
            # Costs that the reward holds already are not counted twice.
            self._costs = [] if set(self._costs) <= set(given) else self._costs
            given += self._costs
        self._one_cost = len(self._costs) == 1
        self.objectives = tuple(map(str, Labels.checked(given, size + len(self._costs), "objective")))
        self._width = len(self.objectives)
        self.declared = np.full((2, self._width), np.nan)
        self.declared[:, :size] = declared_ranges(env, size)

    def _first_step(self) -> Any:
        """It also shows whether a wrapper makes something of a time limit inside it, which must then stay."""

        def start() -> Any:
            self.reset(0)
            return self.raw_action(self.actions[(self.allowed() or (0,))[0]])

        if inner := [self._layers[depth] for depth in self._liftable if depth]:
            action, outcome = start(), None
            with suppress(Exception), watching(inner) as flag:
                outcome = untimed(self.env)[0](action)
            if not isinstance(outcome, tuple) or flag.was_read or any(each is flag for each in outcome[:-2]):
                self._liftable = [depth for depth in self._liftable if not depth]
            if outcome is not None:
                return outcome
        return self._guarded("step", self._step, start())

    @property
    def limit(self) -> int | None:
        """The time limit that applies, if any is declared."""
        lifted = () if self.obeys_limit else self._liftable
        return min((limit for depth, limit in self._limits.items() if depth not in lifted), default=None)

    @property
    def env(self) -> Any:
        if self._env is None:
            source = self._source
            made = make(source) if isinstance(source, str) else source
            if _is_maker(made):
                made = self._guarded("constructor", made)
            if hasattr(made, "possible_agents") or type(made).__name__.endswith("Game"):
                raise InputError("This is a game between agents: use learn_equilibrium.")
            if not all(
                hasattr(made, name)
                for name in ("reset", "step", "observation_space", "action_space", "unwrapped")
            ):
                raise InputError(
                    f"A {type(made).__name__} is not a Gymnasium environment, "
                    "a function that makes one, an MDP or a Log."
                )
            self._env = single(made)
            self._layers, (self._step, self._outer_limit) = timed_layers(self._env), untimed(self._env)
        return self._env

    @property
    def can_remake(self) -> bool:
        """Whether a copy gets a new environment."""
        return isinstance(self._source, str) or _is_maker(self._source)

    def __getstate__(self) -> dict[str, Any]:
        """A worker makes its own environment from the source."""
        return {**vars(self), "_env": None, "_layers": None, "_step": None, "info": {}}

    @property
    def continuous(self) -> bool:
        return _is_continuous(self.observation_space)

    @property
    def numbers(self) -> range:
        """The observations, if they are `Discrete`."""
        space = self.observation_space
        return (
            range(int(space.start), int(space.start + space.n))
            if isinstance(space, spaces.Discrete)
            else range(0)
        )

    def raw_action(self, label: Any) -> Any:
        """What the environment takes for an action's label."""
        space = self.action_space
        return (
            label
            if isinstance(space, spaces.Discrete) or space.shape is None
            else np.array(label, space.dtype).reshape(space.shape)
        )

    def allowed(self) -> Allowed:
        """The positions of the actions on offer after the latest reset or step, or None without a mask."""
        return offered(self.action_space, self.actions, self.observation, self.info)

    def draws_on(self) -> bool:
        """Whether the next episode needs no seed. One that has replaced its generator shows another seed."""
        return self._streams and self._layers[-1]._np_random_seed == self._seed

    def reset(self, seed: int | None, following: bool = False) -> Any:
        """An episode `following` one of the same run may draw on from its `np_random`, which is quicker."""
        env = self.env if self._env is None else self._env
        following, self._seed = following and self.draws_on(), seed
        if following:  # The environment may seed something else with `np_random_seed`.
            self._layers[-1]._np_random_seed, seed = seed, None
        self._left = self._allowance = self._outer_limit if self.obeys_limit else -1
        try:
            self.observation, self.info = env.reset(seed=seed)
        except Exception as error:
            raise environment_failed("reset", error) from error
        if not self.obeys_limit:
            for depth in self._liftable:
                lift(self._layers[depth])
        return self.observation

    def step(self, action: Any) -> tuple[Any, list[float], bool, bool]:
        """The observation, rewards, and whether the episode ended or else was cut off."""
        try:
            outcome = self._step(action)
            if len(outcome) == 5:
                observation, reward, ended, cut, self.info = outcome
            else:
                observation, reward, _, ended, cut, self.info = outcome
            kind = type(reward)
            if kind is _ARRAY and reward.ndim == 1:
                paid = reward.tolist()
            else:
                paid = [reward] if kind is float or kind is int else self._listed(reward)
            if self._costs:
                cost = outcome[2] if len(outcome) == 6 else self.info.get("cost", 0.0)
                paid += [cost] if type(cost) is float and self._one_cost else listed_costs(cost, self._costs)
            sound = len(paid) == self._width and hypot(*paid) <= LARGEST_REWARD
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{self._place(action)} failed: {cause}{self._beyond_limit()}") from error
        if not sound:
            cause = (
                f"finite numbers within {LARGEST_REWARD:g}, and not NaN"
                if len(paid) == self._width
                else f"of length {self._width}, as at first"
            )
            raise InputError(
                f"{self._place(action)} paid {quoted(paid)}. Rewards must be {cause}.{self._beyond_limit()}"
            )
        self.observation = observation
        self._left -= 1
        if ended:
            return observation, paid, True, False
        return observation, paid, False, True if cut else not self._left

    def _listed(self, reward: Any) -> list[float]:
        if self._keys:
            if len(reward) != len(self._keys):
                raise ValueError(f"it paid {list(reward)}, where at first it paid {self._keys}.")
            return [float(reward[key]) for key in self._keys]
        return [float(reward)] if isinstance(reward, np.generic) else np.ravel(reward).astype(float).tolist()

    def _place(self, action: Any) -> str:
        state = quoted(as_label(self.observation))
        return f"The environment's step from state {state} with action {quoted(action)}"

    def _beyond_limit(self) -> str:
        taken, limit = self._allowance - self._left, min(self._limits.values(), default=None)
        if self.obeys_limit or limit is None or taken < limit:
            return ""
        return (
            f"\nThis was step {taken + 1:,}, beyond the environment's time limit, which does not end "
            "discounted "
            f"totals. To end them there, give episode_limit={limit}."
        )

    @staticmethod
    def _guarded(what: str, call: Any, *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except InputError:
            raise
        except Exception as error:
            raise environment_failed(what, error) from error


def _is_maker(source: Any) -> bool:
    return callable(source) and (isinstance(source, type) or not hasattr(source, "step"))


def _actions(space: Any, grid: Any) -> Labels:
    if isinstance(space, spaces.Discrete):
        numbers = Labels(range(int(space.start), int(space.start + space.n)), "action")
        within_limit("actions", len(numbers))
        return (
            numbers
            if grid is None
            else Labels.checked([numbers[numbers.index(each)] for each in grid], len(grid), "action")
        )
    if (
        grid is None
        and isinstance(space, spaces.MultiDiscrete)
        and np.prod(space.nvec, dtype=float) <= 10_000
    ):
        grid = [np.ravel(space.start) + each for each in np.ndindex(*np.ravel(space.nvec))]
    if grid is None and isinstance(space, spaces.MultiBinary) and np.prod(space.shape) <= 13:
        grid = list(np.ndindex(*[2] * int(np.prod(space.shape))))
    if grid is None or not len(grid) or space.shape is None:
        raise InputError(
            f"The action space is {quoted(space)}, which is continuous or cannot be listed. "
            "Give the actions to choose among, as in actions=[0, 0.5, 1]."
        )
    for each in grid:
        if np.size(each) != np.prod(space.shape):
            raise InputError(
                f"The action {quoted(each)} does not have the action space's shape, {space.shape}."
            )
        whole = np.reshape(each, space.shape)
        if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary) and not (
            np.all(whole % 1 == 0) and space.contains(whole.astype(space.dtype))
        ):
            raise InputError(f"The action {quoted(each)} is not in the action space, {quoted(space)}.")
    return Labels.checked(
        [np.ravel(np.array(each, float if space.dtype.kind == "f" else int)) for each in grid],
        len(grid),
        "action",
    )


def _is_continuous(space: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return any(_is_continuous(part) for name, part in space.spaces.items() if name != "action_mask")
    if isinstance(space, spaces.Tuple):
        return any(map(_is_continuous, space.spaces))
    return isinstance(space, spaces.Box) and space.dtype.kind == "f"
