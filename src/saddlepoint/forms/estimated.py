"""Chooses policies of one form on an estimated model. They are checked as any other sampled policy is."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from saddlepoint.forms.appraisal import Appraiser
from saddlepoint.forms.kinds import Form
from saddlepoint.forms.known import roundings
from saddlepoint.forms.search import Finding, FormSearch
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.labels import Labels
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.estimated_model import EstimatedModel
from saddlepoint.targets.choosers import Candidate, Chooser, PlannerChooser, tightened
from saddlepoint.targets.play import Outcome

P = TypeVar("P")

_EFFORT = 0.15  # An estimate does not repay a long search, and each tightening of the targets needs one.
_LONGEST = 100  # steps for which an untried action is taken to pay the worst


class _Rounded(PlannerChooser[list[Indices]]):
    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> list[Indices]:
        return roundings(self.strategy(goal, outcome)[0])


class FormChooser(Chooser[P], Generic[P]):
    """`ended` (S,) marks the `states` that need no action. `keep` makes the source's own kind of policy."""

    def __init__(
        self,
        form: Form,
        estimate: EstimatedModel,
        criterion: Criterion,
        states: Labels,
        actions: Labels,
        ended: Mask,
        goal: LinearGoal,
        keep: Callable[[Finding, Strategy], P],
    ) -> None:
        self._form, self._goal, self._keep, self._ended = form, goal, keep, np.append(ended, True)
        named = Labels([*states, object()], "state")
        self.model = estimate.mdp(criterion).changed(states=named, actions=actions)
        pairs = estimate.pairs
        self._untried = (estimate.tries == 0) & ~self._ended[pairs.state]
        # The guide keeps to what was tried, wherever anything was.
        kept = (estimate.tries > 0) | (np.maximum.reduceat(estimate.tries, pairs.first_pair[:-1]) == 0)[
            pairs.state
        ]
        self._pair = np.flatnonzero(kept).astype(np.int32)
        self._guide = _Rounded(
            oracle_for(estimate.mdp(criterion, kept), None, 1e-7), lambda _: goal, Budget()
        )
        self._chosen: dict[tuple[bytes | None, bool], Candidate[P]] = {}

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[P]:
        key = None if room is None else room.tobytes(), optimise and self._goal.has_objective
        if key not in self._chosen:
            self._chosen[key] = self._search(room, key[1])
        return self._chosen[key]

    def _search(self, room: Floats | None, optimise: bool) -> Candidate[P]:
        ideal = self._guide.choose(room, optimise)
        goal = (self._goal if room is None else tightened(self._goal, room)).at_ratio_of(ideal.totals)
        assert ideal.proof is not None
        goal = goal if ideal.optimised else replace(goal, direction=0 * goal.direction, ratio=None)
        appraiser = Appraiser(self.model, goal, 0.0, ideal.proof.multipliers, ideal.totals)
        length = min(float(self.model.criterion.remaining(0)), _LONGEST)
        appraiser.mark_down(self._untried, length)
        starts = [self._pair[each] for each in ideal.policy]
        found = FormSearch(appraiser, starts, None, Budget(), (), _EFFORT, False, self._ended).run(self._form)
        best, ratio = found.best, self._goal.ratio
        value = (
            ratio.of(best.totals)
            if ratio
            else best.earned[0]
            if ideal.optimised
            else self._goal.direction @ best.totals
        )
        return Candidate(
            Status.MET if best.holds else Status.UNDECIDED,
            best.totals,
            np.append(value, best.earned[1:]),
            lambda: self._keep(found, Strategy.always(best.choice)),
        )
