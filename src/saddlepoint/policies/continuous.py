"""Deterministic policies for states that are measurements. They are plain arrays, so they save as data."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.policies.grid import Grid
from saddlepoint.policies.mixture import NO_TABLE
from saddlepoint.policies.policy import Actor, Policy, Randomness
from saddlepoint.policies.tree import AtMost, DecisionTree, Leaf, Node, Split
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels

if TYPE_CHECKING:
    import polars as pl


def measurements(observation: Any) -> list[float]:
    """The numbers in a raw observation. A dict gives them in the order of its sorted keys."""
    if isinstance(observation, np.ndarray):
        return observation.ravel().tolist()
    if isinstance(observation, Mapping):
        observation = [observation[key] for key in sorted(observation, key=str)]
    if isinstance(observation, list | tuple):
        return [number for part in observation for number in measurements(part)]
    return [float(observation)]


def numbered(count: int) -> tuple[str, ...]:
    """Names for a simulator's measurements, which have none of their own."""
    return tuple(f"x{axis}" for axis in range(count))


@dataclass(frozen=True, eq=False)
class Signature:
    """What a policy takes and gives."""

    names: tuple[str, ...]  # of the measurements
    actions: Labels
    action_type: str | None = None  # actions are arrays of this NumPy type; None leaves them as labels

    def read(self, observation: Any) -> list[float]:
        """The checked measurements, from a raw observation or a dict by name."""
        if isinstance(observation, Mapping):
            if not (missing := [name for name in self.names if name not in observation]):
                observation = [observation[name] for name in self.names]
            elif self.names != numbered(len(self.names)):  # The order of other keys would be a guess.
                raise InputError(
                    f"The state has no {quoted(missing[0])}. "
                    f"Give {len(self.names)} finite numbers ({quoted(list(self.names))}), named or in order."
                )
        try:
            state = measurements(observation)
            if len(state) == len(self.names) and math.isfinite(sum(state)):
                return state
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"The state must be {len(self.names)} finite numbers ({quoted(list(self.names))}), "
            f"not {quoted(observation)}."
        )

    def write(self, action: int) -> Any:
        """The action with this number, as the environment takes it."""
        label = self.actions[action]
        return label if self.action_type is None else np.array(label, dtype=self.action_type)


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousPolicy(Policy):
    signature: Signature

    @abstractmethod
    def choose(self, state: list[float]) -> int:
        """The number of the action for one state."""

    @abstractmethod
    def choose_all(self, states: Floats) -> np.ndarray:
        """(N,) the numbers of the actions for `states` (N, d)."""

    def __call__(self, state: Any, rng: Randomness = None, *, step: int | None = None) -> Any:
        return self.signature.write(self.choose(self.signature.read(state)))

    def episode(self, rng: Randomness = None) -> Actor:
        return lambda state, paid=None: self(state)

    @property
    def probabilities(self) -> Floats:
        raise InputError(NO_TABLE)

    def _frame(self, columns: dict[str, Any], chosen: np.ndarray) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame({**columns, "action": [str(self.signature.actions[each]) for each in chosen]})

    def __repr__(self) -> str:
        return f"Policy({len(self.signature.names)} measurements, {len(self.signature.actions)} actions)"


@dataclass(frozen=True, eq=False, repr=False)
class GridPolicy(ContinuousPolicy):
    """Takes the action whose score, interpolated between the points of a grid, is highest."""

    axes: Floats  # (d, k) a state's place on the grid is `state @ axes`
    grid: Grid
    scores: Floats  # (points, A)

    def __post_init__(self) -> None:
        axes = (len(self.signature.names), len(self.grid.knots))
        if self.axes.shape != axes or self.scores.shape != (len(self.grid), len(self.signature.actions)):
            raise InputError("The axes and scores of this policy do not fit its grid.")

    def choose(self, state: list[float]) -> int:
        points, weights = self.grid.around_one(np.dot(state, self.axes).tolist())
        return int(np.dot(weights, self.scores.take(points, axis=0)).argmax())

    def choose_all(self, states: Floats) -> np.ndarray:
        points, weights = self.grid.around(states @ self.axes)
        return np.einsum("nk,nka->na", weights, self.scores[points]).argmax(axis=1)

    def to_frame(self) -> "pl.DataFrame":
        """The action at each point of the grid. Measurements that it ignores are left empty."""
        used = self.axes.any(axis=1)
        states = np.full((len(self.grid), len(self.axes)), np.nan)
        states[:, used] = self.grid.points() @ np.linalg.inv(self.axes[used])
        columns = {f"at {name}": states[:, axis] for axis, name in enumerate(self.signature.names)}
        return self._frame(columns, self.scores.argmax(axis=1)).fill_nan(None)


@dataclass(frozen=True, eq=False, repr=False)
class TreePolicy(ContinuousPolicy):
    """A decision tree. Node 0 is the root, and children come after their parent."""

    measurement: Indices  # (nodes,) which one the node tests
    threshold: Floats  # (nodes,)
    children: Indices  # (nodes, 2) for "at most the threshold" and for "above"; -1 in a leaf
    action: Indices  # (nodes,)

    def __post_init__(self) -> None:
        nodes = np.arange(len(self.action))[:, None]
        if not (
            self.measurement.shape == self.threshold.shape == (nodes.size,)
            and self.children.shape == (max(nodes.size, 1), 2)
            and np.all((self.children[:, :1] < 0) | ((nodes < self.children) & (self.children < nodes.size)))
            and np.isin(self.measurement, range(len(self.signature.names))).all()
            and np.isin(self.action, range(len(self.signature.actions))).all()
        ):
            raise InputError("The nodes of this policy do not form a decision tree.")

    @cached_property
    def tree(self) -> DecisionTree:
        """The same in the form that is printed and exported."""
        axes, built = np.eye(len(self.signature.names)).tolist(), dict[int, Node]()
        for node, (measurement, threshold, (below, above)) in reversed(list(enumerate(self._nodes))):
            test = AtMost(tuple(axes[measurement]), threshold)
            built[node] = (
                Leaf(int(self.action[node])) if below < 0 else Split(test, built[below], built[above])
            )
        return DecisionTree(self.signature.names, self.signature.actions, built[0])

    @property
    def leaves(self) -> int:
        return self.tree.leaves

    @cached_property
    def _nodes(self) -> list[tuple[int, float, list[int]]]:
        return list(
            zip(self.measurement.tolist(), self.threshold.tolist(), self.children.tolist(), strict=True)
        )

    def choose(self, state: list[float]) -> int:
        node = 0
        while True:
            measurement, threshold, children = self._nodes[node]
            if children[0] < 0:
                return int(self.action[node])
            node = children[state[measurement] > threshold]

    def choose_all(self, states: Floats) -> np.ndarray:
        return np.array([self.choose(state) for state in states.tolist()], dtype=np.int32)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each leaf: the bounds on each measurement, and the action within them."""
        bounds = np.tile([-np.inf, np.inf], (len(self.action), len(self.signature.names), 1))
        for node, (measurement, threshold, (below, above)) in enumerate(self._nodes):
            if below >= 0:
                bounds[[below, above]] = bounds[node]
                bounds[below, measurement, 1] = bounds[above, measurement, 0] = threshold
        leaves = self.children[:, 0] < 0
        columns = {
            f"{name} {word}": bounds[leaves, axis, side]
            for axis, name in enumerate(self.signature.names)
            for side, word in enumerate(("above", "at most"))
        }
        return self._frame(columns, self.action[leaves])
