"""A goal posed on a known model."""

from dataclasses import dataclass

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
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
        model = settled(model.including(goal.names))
        goal.check_ratios(model.objectives, model.pairs.rewards)
        if goal.targets and model.start is None:
            raise InputError("Targets need a start. Give `start`: a state, or a probability for each state.")
        goal = goal.complete(model.objectives)
        return cls(model if model.counted else model.counting(goal.names), goal)

    @property
    def unit(self) -> float:
        """What a total is multiplied by to be in the user's units."""
        return self.model.criterion.unit(self.goal.per_step)

    def linear(self, near: Floats | None = None) -> LinearGoal:
        return self.goal.linear(self.model.objectives, self.model.pairs.largest_rewards, self.unit, near)

    @property
    def never_gains(self) -> bool:
        """Whether no step improves the objective, so that values of 0 bound every policy without rounding."""
        return bool(self.model.pairs.weighted(self.linear().direction).max() <= 0)
