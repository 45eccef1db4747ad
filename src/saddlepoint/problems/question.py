"""A goal posed on a known model."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of, rows_of
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.settling import settled


@dataclass(frozen=True)
class Question:
    model: MDP
    goal: Goal

    @classmethod
    def pose(cls, model: MDP, goal: Goal) -> "Question":
        """Adds the arrival objectives that the goal names, and refuses a goal that has no answer."""
        model.require_steps("This question")
        model = settled(model.including(goal.names))
        # This also refuses a name that the model lacks.
        if any(rows_of(text, model.objectives)[1] is not None for text in goal.quantities):
            goal.check_ratios(model.objectives, model.pairs.extreme_rewards)
        if goal.targets:
            model.require_start("A target")
        goal = goal.complete(model.objectives)
        if model.start is None and parts_of(str(goal.objective), model.objectives)[1]:
            model.require_start("A ratio")
        return cls(model if model.counted else model.counting(goal.quantities), goal)

    @property
    def unit(self) -> float:
        """What a total is multiplied by to be in the user's units."""
        return self.model.criterion.unit(self.goal.per_step)

    def linear(self, near: Floats | None = None) -> LinearGoal:
        """The goal as inequalities, sized by the user's numbers, and by any totals `near`."""
        goal, pairs = self.goal.exactly(self.model.objectives, self.unit), self.model.pairs
        assert goal.yardstick is not None
        for row, level in enumerate(goal.levels.tolist()):
            goal.yardstick.never_gains[row] = not level and pairs.never_gains(goal.rows[row])
        return goal if near is None else goal.sized_for(near, np.abs(near))
