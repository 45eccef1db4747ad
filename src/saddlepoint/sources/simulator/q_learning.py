"""Q-learning, or minimax-Q on the target game, as a source: train, then check the policy like any other."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.state_action_index import NOBODY
from saddlepoint.sources.simulator.open_check import OpenCheck
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.source import GivenPolicy, Trial
from saddlepoint.sources.simulator.unseen import as_checked
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.source import Details, Evaluation
from saddlepoint.td import agent
from saddlepoint.td.interpreted import interact
from saddlepoint.td.learner import Learner
from saddlepoint.td.q_tables import QTables
from saddlepoint.td.solo import Solo

# The shares of the steps that go to the check, where there are targets and where it only measures.
_FOR_TARGETS, _FOR_VALUES = 0.5, 0.1


class TemporalDifference(GivenPolicy):
    policy: TablePolicy

    def __init__(self, sampler: Sampler, goal: Goal, learner: Learner, earlier: object) -> None:
        agent.require_suitable(learner.method, goal, sampler.discount)
        self.method, self._learner, self._goal = learner.method, learner, goal
        self._tables = None if earlier is None else _resumed(sampler, earlier, goal, learner.method)
        self._world: Solo | None = None
        sampler.keepsake = self._experience
        super().__init__(sampler)

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        if (linear := super().linear(goal, near)).ratio is not None:
            raise InputError(
                "Q-learning pursues one reward. For a ratio as the objective, use the default method."
            )
        return linear

    def gather(self, goal: Goal, lead: Candidate[Policy] | None) -> bool:
        if lead is not None:
            return False
        sampler, source, learner = self.sampler, self.sampler.source, self._learner
        share = _FOR_TARGETS if goal.targets else _FOR_VALUES
        steps = sampler.left - min(sampler.left // 2, max(int(share * sampler.left), 4 * sampler.length))
        if isinstance(source, MDP):
            model = source.changed(criterion=sampler.rules.own)
            self._tables = agent.train_on_model(learner, model, goal, self._tables, steps, sampler.rng)
            self.policy = agent.learned_policy(self._tables, source.terminal)
        else:
            linear, columns, levels = self.linear(goal), NOBODY, [0.0]
            if self.method == "minimax-q":
                columns, levels = Labels(map(str, goal.targets), "action"), linear.levels.tolist()
            rows = zip(agent.reward_weights(linear).tolist(), levels, strict=True)
            payoffs = [(weights, level, (1 - sampler.discount) * level) for weights, level in rows]
            known = self._tables.index if self._tables else None
            self._world = Solo(source, payoffs, columns, int(sampler.rng.integers(2**31)), known)
            learner.begin(self._world.index.so_far(), self._tables)
            interact(learner, self._world, steps, sampler.rng)
            tables = self._experience()
            assert tables is not None
            terminal = np.zeros(len(tables.index.states), np.bool_)
            self.policy = replace(agent.learned_policy(tables, terminal), unseen_action=0)
        sampler.used += steps
        return True

    def _experience(self, check: OpenCheck | None = None) -> QTables | None:
        memory = self.sampler.memory
        if self._world is not None:
            memory.widen(self._world.extremes())
            self._tables, self._world = self._learner.saved(self._world.index.so_far()), None
        if self._tables is None:
            return None
        return replace(
            self._tables, goal=self._goal, extremes=memory.extremes, checks=memory.checks, open_check=check
        )

    def evaluate(self, policy: Policy, goal: LinearGoal, risk: float) -> Trial:
        trial = super().evaluate(policy, goal, risk)
        return replace(trial, policy=as_checked(self.policy, self.sampler.memory.experience))

    def explain(self, goal: Goal, lead: Candidate[Policy], evaluation: Evaluation, gap: float | None) -> str:
        """Where the policy clearly misses a target, more steps of the same method may never help."""
        assert isinstance(evaluation, Trial)
        linear = self.linear(goal)
        hoped = linear.rows @ evaluation.totals + 3 * evaluation.evidence.errors(linear.rows)
        if not len(missed := np.flatnonzero(hoped < linear.levels)):
            return super().explain(goal, lead, evaluation, gap)
        if self.method == "minimax-q":
            cause = "The target game's opponent is stronger than the targets, so other policies may meet them"
        else:
            cause = "Q-learning pursues one reward and rules out no other policy"
        return f"The policy's episodes miss {goal.targets[missed[0]]}. {cause}: try the default method."

    def details(self, goal: Goal, chosen: Candidate[Policy], evaluation: Evaluation) -> Details:
        assert self._tables is not None and isinstance(evaluation.policy, TablePolicy)
        details: Details = {"experience": self._experience(self.open_check(goal, evaluation))}
        if goal.objective is not None:
            new = len(evaluation.policy.states) - len(self.policy.states)
            by_state, by_action = agent.objective_values(self._tables, goal, self.policy.terminal)
            details["state_values"] = np.pad(by_state, (0, new), constant_values=np.nan)
            details["q_values"] = np.pad(by_action, ((0, new), (0, 0)), constant_values=np.nan)
        return details


def _resumed(sampler: Sampler, earlier: object, goal: Goal, method: str) -> QTables:
    if not isinstance(earlier, QTables) or earlier.method != method:
        raise InputError(
            f"resume was not learned by `learn` with {method}, so it cannot go on by that method."
        )
    if (earlier.goal, earlier.discount) != (goal, sampler.discount):
        raise InputError(
            "resume holds the Q-values of another goal or discount. "
            "Only the default method answers a new goal from the same experience."
        )
    if earlier.extremes is None or earlier.extremes.shape != sampler.memory.extremes.shape:
        raise InputError("resume comes from a simulator with other objectives.")
    sampler.resume(earlier.extremes, earlier.steps, earlier.checks)
    return earlier
