"""One way in to the search for each form, on a known or an estimated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.forms.appraisal import Appraisal, Appraiser, best_of
from saddlepoint.forms.branching import BranchAndBound, Subproblem
from saddlepoint.forms.kinds import Form, Rule, Tree
from saddlepoint.forms.rule_search import RuleSearch
from saddlepoint.forms.tree_search import TreeSearch
from saddlepoint.planning.oracle import Response
from saddlepoint.policies.formed import DecisionTreePolicy, RulePolicy
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.situations import Situations
from saddlepoint.policies.tree import DecisionTree
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.limits import within_limit
from saddlepoint.results.form import FormEvidence, Rung
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.play import Proof


@dataclass(frozen=True, eq=False)
class Finding:
    """The best policy of a form that was found, and what the search has shown."""

    best: Appraisal
    evidence: FormEvidence
    tree: DecisionTree | None = None
    rule: tuple[Rule, dict[str, Any]] | None = None
    ladder: Sequence[tuple[int, Appraisal]] = ()
    root: Subproblem | None = None

    def dressed(self, table: TablePolicy) -> TablePolicy:
        """`table`, which holds its actions, with the tree or rule behind them."""
        own: dict[str, Any] = table.table_fields | {"unseen_action": None}
        if self.tree is not None:
            return DecisionTreePolicy(**own, tree=self.tree)
        if self.rule is None:
            return table
        rule, parameters = self.rule
        return RulePolicy(**own, name=rule.name, parameters=parameters, function=rule.function)

    def described(self, objectives: Sequence[str], unit: float) -> FormEvidence:
        def named(totals: Floats) -> dict[str, float]:
            return dict(zip(objectives, (unit * totals).tolist(), strict=True))

        rungs = (Rung(leaves, named(found.totals), bool(found.holds)) for leaves, found in self.ladder)
        return replace(self.evidence, ladder=tuple(rungs))


@dataclass(frozen=True, eq=False)
class FormSearch:
    """`starts` are deterministic policies near the best of any form, whose objective `proof` bounds."""

    appraiser: Appraiser
    starts: Sequence[Indices]
    proof: Proof | None
    budget: Budget
    known: Sequence[Response[Indices]] = ()
    effort: float = 1.0
    branching: bool = True
    ended: Mask | None = None  # (S,) the states that need no action, if not just the terminal ones

    @cached_property
    def _situations(self) -> Situations:
        model = self.appraiser.model
        ended = model.terminal if self.ended is None else self.ended
        found = Situations.of(model.states, ended, model.criterion.stages, model.criterion.clocked)
        if not len(found.rows):
            raise InputError("Every state is terminal, so a tree or a rule has nothing to decide.")
        return found

    def run(self, form: Form) -> Finding:
        appraiser = self.appraiser
        within_limit(
            "state-action pairs times steps in a form's search", appraiser.steps * len(appraiser.rewards.T)
        )
        if isinstance(form, Tree):
            return self._tree(form)
        if isinstance(form, Rule):
            return self._rule(form)
        search = BranchAndBound(appraiser, self.proof, self.known, self.budget, self.effort)
        search.run(self.starts, self.branching)
        if search.best is None:
            raise _endless("deterministic policy")
        return Finding(search.best, FormEvidence(kind="deterministic"), root=search.root)

    def _tree(self, form: Tree) -> Finding:
        appraiser = self.appraiser
        if (ideal := best_of(*map(appraiser.appraise, self.starts))) is None:
            raise _endless("tree")
        limit = np.inf if self.proof is None or appraiser.goal.ratio else self.proof.limit
        search = TreeSearch(form, appraiser, self._situations, ideal, limit, self.budget, self.effort)
        search.run()
        if not (ladder := search.ladder()):
            raise _endless(f"tree of {form.leaves} leaves", " Allow more leaves.")
        rungs = [(tree.leaves, found) for found, tree in ladder]
        return Finding(ladder[-1][0], FormEvidence(kind="tree"), tree=ladder[-1][1], ladder=rungs)

    def _rule(self, form: Rule) -> Finding:
        search = RuleSearch(form, self.appraiser, self._situations, self.budget, self.effort)
        search.run()
        if search.best is None:
            raise _endless("setting of the rule", " Widen its parameters.")
        evidence = FormEvidence(kind="rule", tried=search.tried, exhaustive=search.exhaustive)
        if search.exhaustive and search.tables and not self.appraiser.unsolved:
            evidence = replace(evidence, tables=self.appraiser.model.pairs.action[np.array(search.tables)])
        return Finding(search.best[0], evidence, rule=(form, search.best[1]))


def _endless(what: str, advice: str = "") -> InputError:
    return InputError(
        f"No {what} was found that has totals: at discount 1, a policy must be sure to end or to "
        f"rest.{advice} "
        "A discount below 1 or a horizon gives every policy totals."
    )
