"""What experience says would follow any action in any state."""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.fitted.trees import Leaves, StandardUnits, grow, inputs_from
from saddlepoint.sources.transitions import Transitions

_TREES = 4


class FittedDynamics:
    """The next state is a linear fit, plus the residual of a similar step. Trees predict what it pays.

    Values fitted straight to the steps compare each action at a different place, and that noise swamps the
    small difference that one step makes. Here every action is tried from the very same state.
    """

    def __init__(self, steps: Transitions, n_actions: int, rng: np.random.Generator) -> None:
        self._units = StandardUnits(steps.states)
        states, following = self._units.standard(steps.states), self._units.standard(steps.next_states)
        inputs, outcomes = inputs_from(states, steps.action), np.c_[steps.rewards, steps.terminated]
        self._ends_are_seen = _ends_are_seen(steps)
        moved = ~steps.terminated | self._ends_are_seen

        design, moves = (
            np.hstack([states, np.eye(n_actions)[steps.action]])[moved],
            (following - states)[moved],
        )
        fit = np.linalg.lstsq(design.T @ design, design.T @ moves, rcond=1e-10)[0]
        self._slopes, self._shifts = np.split(fit, [states.shape[1]])
        self._residuals = moves - design @ fit
        trees = grow(
            inputs[moved], StandardUnits(self._residuals).standard(self._residuals), rng, random_trees=_TREES
        )
        self._neighbours = [Leaves(tree, inputs[moved]) for tree in trees]

        inputs = inputs_from(inputs, following) if self._ends_are_seen else inputs
        self._outcome_units = StandardUnits(outcomes)
        self._outcomes = [grow(inputs, each, rng)[0] for each in self._outcome_units.standard(outcomes).T]

    def step(
        self, states: Floats, action: np.ndarray, draw: int, luck: Floats | float
    ) -> tuple[Floats, Floats, Floats]:
        """Next states (N, d), rewards (N, J) and chances of ending (N,).

        `draw` picks the tree and `luck`, from 0 to 1, the similar step. Share both to compare actions.
        """
        states = self._units.standard(states)
        inputs = inputs_from(states, action)
        similar = self._neighbours[draw % _TREES].member(inputs, luck)
        following = states + states @ self._slopes + self._shifts[action] + self._residuals[similar]
        inputs = inputs_from(inputs, following) if self._ends_are_seen else inputs
        outcomes = np.column_stack([tree.predict(inputs, check_input=False) for tree in self._outcomes])
        outcomes = self._outcome_units.original(outcomes)
        return self._units.original(following), outcomes[:, :-1], outcomes[:, -1].clip(0, 1)


def _ends_are_seen(steps: Transitions) -> bool:
    """Whether the state after a last step is real, not a filler such as zeros or the state before."""
    before, after = steps.states[steps.terminated], steps.next_states[steps.terminated]
    if len(after) in (0, len(steps)):
        return True
    return not (np.array_equal(before, after) or (len(after) > 1 and np.all(after == after[0])))
