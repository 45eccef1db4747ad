"""A simulator on which only policies of one form may be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.forms.estimated import FormChooser
from saddlepoint.forms.kinds import Form, Rule
from saddlepoint.forms.search import Finding
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.sources.simulator.estimate import Proposal
from saddlepoint.sources.simulator.model_based import ModelBased
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Details, Evaluation


@dataclass(frozen=True, eq=False)
class _FormedProposal(Proposal):
    finding: Finding

    @cached_property
    def table(self) -> TablePolicy:
        return self.finding.dressed(self.estimate.policy(self.strategy))


class FormedSimulator(ModelBased):
    """It explores as for a policy of any form, whose bound gives the gap or "infeasible"."""

    proves_best = False

    def __init__(self, sampler: Sampler, form: Form) -> None:
        super().__init__(sampler)
        # Nothing that can be saved says whether two rules are the same.
        self._form, self.form, self.continues = form, repr(form), not isinstance(form, Rule)
        self._formed: tuple[Any, FormChooser[Proposal]] | None = (
            None  # and the oracle that it was made beside
        )

    def ripe(self, oracle: Chooser[Proposal], goal: LinearGoal) -> None:
        """The oracle's policies are of any form, so they are never checked."""

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Proposal]]:
        oracle = self.oracle(goal)
        if self._formed is None or self._formed[0] is not oracle:
            estimate, criterion, source = oracle.estimate, oracle.oracle.model.criterion, self.sampler.model
            states, actions = estimate.index.states, estimate.index.actions[0]
            ended = source.terminal if source else np.zeros(len(states), np.bool_)

            def keep(found: Finding, strategy: Strategy) -> Proposal:
                return _FormedProposal(estimate, estimate.mdp(criterion), strategy, found.best.totals, found)

            chooser = FormChooser(
                self._form, estimate, criterion, states, actions, ended, self.linear(goal), keep
            )
            self._formed = oracle, chooser
        return [self._formed[1]]

    def details(self, goal: Goal, chosen: Candidate[Proposal], evaluation: Evaluation) -> Details:
        assert isinstance(chosen.policy, _FormedProposal)
        evidence = chosen.policy.finding.described(self.objectives, self.criterion.unit(goal.per_step))
        return super().details(goal, chosen, evaluation) | {"form": replace(evidence, tables=None)}
