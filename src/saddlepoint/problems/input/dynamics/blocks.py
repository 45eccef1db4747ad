"""Calls a user's functions on a block of states, with an axis each for the state, action and noise.

What comes back keeps an axis only if it may depend on it, which shows the structure on every pair at once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.grid_states import GridStates
from saddlepoint.problems.input.dynamics.declarations import along, in_floats, picked
from saddlepoint.problems.input.dynamics.noise import Noise, is_distribution, stacked, tabulated
from saddlepoint.problems.input.step_functions import takes_time

ON_ARRAYS = (
    "It gets NumPy arrays, and must work element by element: use np.where for if, np.maximum and np.minimum "
    "for max and min, & and | for and and or, and x = x - y for x -= y. For single numbers, use "
    "MDP.from_function."
)
_SCALAR_ERRORS = (TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Block:
    """Arrays of three axes, each of full length or 1."""

    wanted: Mask  # (n, A) the pairs that count
    noise: Noise
    following: dict[str, np.ndarray]  # the next state, by part
    rewards: dict[str, Floats]


class Dynamics:
    """A user's functions, each of which may take the time last."""

    def __init__(
        self,
        step: Any,
        grid: GridStates,
        actions: Sequence[Any],
        noise: Any,
        allowed: Any,
        horizon: int | None,
    ) -> None:
        self.grid, self.actions, self._action = grid, actions, along(actions, 1)
        self.noiseless = noise is None
        self.fixed = (
            tabulated({0: 1.0} if noise is None else noise)
            if noise is None or is_distribution(noise) or not callable(noise)
            else None
        )
        self._fixed_values = self.fixed and along(self.fixed.values, 2)
        self._functions = {"step": step, "allowed": allowed, "noise": None if self.fixed else noise}
        self._timed = set()
        for name, function in self._functions.items():
            if function is None and name != "step":
                continue
            arguments = ["state", "action"] + ["noise"] * (name == "step" and noise is not None)
            if callable(function) and takes_time(function, len(arguments), horizon):
                self._timed.add(name)
            if not callable(function) or (name in self._timed and horizon is None):
                raise InputError(
                    f"{name} must be a function of ({', '.join(arguments)}). With a horizon it may "
                    "take t too."
                )
        self.timed = bool(self._timed)

    def _call(self, name: str, time: int, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # What cannot happen may divide by 0.
            return self._functions[name](*arguments, *[time] * (name in self._timed))

    def _on_arrays(self, name: str, call: Callable[[], Any], code: int, noise: Noise | None = None) -> Any:
        try:
            return call()
        except InputError:
            raise
        except _SCALAR_ERRORS as error:
            place = f"state {quoted(self.grid.at(code))}"
            place += f", action {quoted(self.actions[0])}" * (name != "terminal")
            place += f", noise {quoted(noise.values[0])}" if noise and not self.noiseless else ""
            raise InputError(
                f"{name} failed on the arrays that begin with {place}: {str(error).rstrip('.')}. {ON_ARRAYS}"
            ) from error

    def _state(self, codes: np.ndarray) -> Any:
        return self.grid.kind._make(frozen(each[:, None, None]) for each in self.grid.parts(codes).values())

    def ended(self, terminal: Callable[[Any], Any], codes: np.ndarray) -> Mask:
        given = self._on_arrays("terminal", lambda: terminal(self._state(codes)), int(codes[0]))
        return _truth(given, (len(codes), 1, 1), "terminal")[:, 0]

    def offered(self, codes: np.ndarray, time: int, only: int | None = None) -> Mask:
        """(n, A), or (n, 1) for `only` one action."""
        shape, given = (len(codes), len(self.actions) if only is None else 1, 1), True
        if self._functions["allowed"] is not None:
            state = self._state(codes)
            action = self._action if only is None else picked(self._action, np.full((1, 1, 1), only))
            given = self._on_arrays(
                "allowed", lambda: self._call("allowed", time, state, action), int(codes[0])
            )
        return _truth(given, shape, "allowed")

    def block(self, codes: np.ndarray, wanted: Mask, time: int) -> Block:
        try:
            return self._block(codes, None, wanted, time)
        except IndexError:  # An action that is not allowed may look past the end of a user's table.
            state, action = np.nonzero(wanted)
            return self.listed(codes[state], action, time)

    def listed(self, codes: np.ndarray, action: np.ndarray, time: int) -> Block:
        """With the pairs along the first axis."""
        return self._block(codes, action, np.ones((len(codes), 1), np.bool_), time)

    def _block(self, codes: np.ndarray, actions: np.ndarray | None, wanted: Mask, time: int) -> Block:
        state = self._state(codes)
        action = self._action if actions is None else picked(self._action, actions[:, None, None])
        noise = self.fixed or self._noise(state, action, codes, actions, wanted, time)
        drawn = () if self.noiseless else (self._fixed_values if self.fixed else along(noise.values, 2),)
        return self._stepped((state, action, *drawn), int(codes[0]), noise, wanted, time)

    def outcome(self, code: int, action: int, time: int, noise: Noise, value: int, floats: bool) -> Block:
        """One pair under one `value` of its `noise`, with whole numbers as they are or as `floats`."""
        given = [self._state(np.array([code])), picked(self._action, np.full((1, 1, 1), action))]
        if not self.noiseless:
            given.append(
                picked(
                    self._fixed_values if self.fixed else along(noise.values, 2), np.full((1, 1, 1), value)
                )
            )
        arguments, certain = tuple(given), Noise([noise.values[value]], np.ones((1, 1, 1)))
        return self._stepped(
            in_floats(arguments) if floats else arguments, code, certain, np.ones((1, 1), np.bool_), time
        )

    def _stepped(self, arguments: tuple[Any, ...], code: int, noise: Noise, wanted: Mask, time: int) -> Block:
        given = self._on_arrays("step", lambda: self._call("step", time, *arguments), code, noise)
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError(f"step must return the next state and the rewards, not {quoted(given)}.")
        shape = (*wanted.shape, len(noise.values))
        following = {
            name: _shaped(each, shape, f"The next {quoted(name)}") for name, each in self._parts(given[0])
        }
        rewards = given[1] if isinstance(given[1], Mapping) else {"reward": given[1]}
        if not rewards or not all(isinstance(name, str) and name for name in rewards):
            raise InputError(
                "The rewards of step must be an array, or a dict of arrays by the objective's name."
            )
        paid = {name: _shaped(each, shape, f"The reward {quoted(name)}") for name, each in rewards.items()}
        for name, each in paid.items():
            if each.dtype.kind not in "iubf":
                raise InputError(
                    f"The reward {quoted(name)} must be real numbers, not {quoted(each.flat[0])}."
                )
        return Block(wanted, Noise(noise.values, _shaped(noise.chances, shape, "The noise")), following, paid)

    def _noise(
        self, state: Any, action: Any, codes: np.ndarray, actions: np.ndarray | None, wanted: Mask, time: int
    ) -> Noise:
        try:
            given = self._call("noise", time, state, action)
        except _SCALAR_ERRORS:  # Its values may depend on the state, as in range(state.working + 1).
            rows, columns = np.nonzero(wanted)
            pairs = zip(codes[rows].tolist(), (columns if actions is None else actions).tolist(), strict=True)
            each = [
                tabulated(self._call("noise", time, self.grid.at(code), self.actions[own]))
                for code, own in pairs
            ]
            return stacked(each, wanted)
        with np.errstate(all="ignore"):
            return tabulated(given)

    def _parts(self, following: Any) -> list[tuple[str, Any]]:
        names = list(self.grid.values)
        if hasattr(following, "_asdict"):
            following = following._asdict()
        elif isinstance(following, tuple | list):
            following = dict(zip(names, following, strict=True)) if len(following) == len(names) else {}
        elif not isinstance(following, Mapping):
            following = {names[0]: following} if len(names) == 1 else {}
        if following.keys() != set(names):
            gave = f", but gave {', '.join(map(quoted, following))}" if following else ""
            raise InputError(
                f"step must give the next {', '.join(map(quoted, names))}, as a dict or a tuple{gave}."
            )
        return [(name, following[name]) for name in names]

    def place(self, code: int, action: int, time: int, noise: Any = ()) -> str:
        """`noise` is a list of one value, or empty."""
        words = [f"state {quoted(self.grid.at(code))}", f"action {quoted(self.actions[action])}"]
        words += [f"noise {quoted(each)}" for each in noise if not self.noiseless]
        return ", ".join(words + [f"t = {time}"] * self.timed)


def _shaped(given: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Three axes, with length 1 for any that only repeats."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"{what} must be one array, not {quoted(given)}.") from None
    array = array if array.ndim else array.reshape(1, 1, 1)
    if array.ndim != 3 or any(own not in (1, full) for own, full in zip(array.shape, shape, strict=True)):
        raise InputError(
            f"{what} has shape {array.shape}, which does not fit {shape} for states, actions and "
            f"noise. {ON_ARRAYS}"
        )
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _truth(given: Any, shape: tuple[int, ...], what: str) -> Mask:
    array = _shaped(given, shape, f"The answer of {what}")
    if array.dtype != np.bool_ and not np.isin(array, (0, 1)).all():
        raise InputError(f"{what} must give True or False, not {quoted(array.flat[0])}.")
    return np.broadcast_to(array, shape)[:, :, 0].astype(np.bool_, order="C")
