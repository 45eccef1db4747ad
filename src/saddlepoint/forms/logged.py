"""A log from which only policies of one form may be chosen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.forms.estimated import FormChooser
from saddlepoint.forms.kinds import Form
from saddlepoint.forms.search import Finding
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.limits import within_limit
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.source import LogSource
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Details, Evaluation


class FormedLog(LogSource):
    """A tree or rule acts in every state, however few its rows, so none keeps the logged behaviour."""

    proves_best = False

    def __init__(self, setting: Setting, goal: Goal, form: Form) -> None:
        super().__init__(setting, goal)
        self._form = form
        self._findings: dict[Strategy, Finding] = {}

    @cached_property
    def _choosing(self) -> LogModel:
        """The model of the choosing rows, with a pair for every action that is on offer."""
        log, regions = self.log, self._split[0]
        within_limit("state-action pairs times steps in a form's search", len(log.states) * len(log.actions))
        offered = np.ones((len(log.states), len(log.actions)), np.bool_)
        for state, actions in enumerate(log.offered or ()):
            offered[state] = np.isin(range(len(log.actions)), actions) if actions else True
        states, taken = np.nonzero(offered)
        return LogModel(
            regions.counts, self.setting, regions.start, also=SupportedActions.steady(states, taken)
        )

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Strategy]]:
        if goal not in self._oracles:
            log, estimate = self.log, self._choosing

            def keep(found: Finding, strategy: Strategy) -> Strategy:
                self._findings[strategy] = found
                return strategy

            own = estimate.model.criterion, log.states, log.actions, log.terminal
            self._oracles[goal] = [FormChooser(self._form, estimate, *own, self.linear(goal), keep)]
        return self._oracles[goal]

    def _chosen_on(self) -> tuple[LogModel, Floats]:
        estimate = self._choosing
        return estimate, estimate.tries * len(self._replay.sample) / estimate.tries.sum()

    def _choices(self, policy: Strategy, rows: Floats) -> tuple[SupportedActions, bool]:
        estimate = self._choosing
        step, state = np.divmod(policy.node.astype(np.int64), estimate.pairs.n_states)
        choices = SupportedActions(
            state, estimate.pairs.action[policy.pair], policy.probability, step, estimate.stages
        )
        return choices.where(state < len(self.log.states)), True

    def evaluate(self, policy: Strategy, goal: LinearGoal, risk: float) -> Evaluation:
        evaluation = super().evaluate(policy, goal, risk)
        assert isinstance(evaluation.policy, TablePolicy)
        return replace(evaluation, policy=self._findings[policy].dressed(evaluation.policy))

    def details(self, goal: Goal, chosen: Candidate[Strategy], evaluation: Evaluation) -> Details:
        evidence = self._findings[chosen.policy].described(
            self.objectives, self.criterion.unit(goal.per_step)
        )
        return super().details(goal, chosen, evaluation) | {"form": replace(evidence, tables=None)}
