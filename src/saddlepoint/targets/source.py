"""What `certify` asks of a known model, a simulator or a log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypedDict, TypeVar

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.results.form import FormEvidence
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import CurvePoint
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.risk import RiskAccount

P = TypeVar("P")  # the form in which a source keeps a policy


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """What a source has shown of one policy's totals. All of it holds together, but for the risk given."""

    policy: Policy  # as the user runs it
    totals: Floats  # (J,)
    intervals: Floats | None  # (2, J) without width on a known model; None where there are only estimates
    collected: Floats | None = None  # (J,) the totals of absolute rewards, where values are exact
    lower: Floats | None = None  # (m,) bounds on the targets' rows, where they are sharper than those
    errors: Floats | None = None  # (J,) standard errors of `totals`
    objection: str | None = None  # why no verdict may rest on this
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    behaviour: Floats | None = None  # (J,) from a log, the totals of what was done
    runaway: Floats | float = (
        0.0  # (J,) infinite or NaN for each objective outside the goal that has no total
    )

    def shown(self, goal: LinearGoal) -> Floats:
        """(m,) the slack that each target is shown to have, as a share of its size."""
        if self.intervals is None or self.objection:
            return np.full(len(goal.levels), -np.inf)
        lower = spanned(goal.rows, self.intervals)[0] if self.lower is None else self.lower
        return (lower - goal.levels) / goal.sizes

    def holds(self, goal: LinearGoal, tol: float = 0.0) -> bool:
        return not self.objection and (not len(goal.levels) or bool(self.shown(goal).min() >= -tol))


@dataclass(frozen=True, eq=False)
class Forecast:
    """How a check is expected to come out, before any risk is spent on it."""

    width: Floats  # (m,) how far below the oracle's value each target's bound will lie
    noise: Floats  # (m,) about one standard error of that

    def room(self, caution: float) -> Floats:
        """(m,) by how much to tighten the targets, with `caution` standard errors in hand."""
        return self.width + caution * self.noise


class Details(TypedDict, total=False):
    """The fields of a `Result` that are no part of its verdict."""

    state_values: Floats | Callable[[], Floats] | None
    q_values: Floats | Callable[[], Floats] | None
    curve: tuple[CurvePoint, ...]
    experience: object
    found: object
    form: FormEvidence


class Source(ABC, Generic[P]):
    """Where values come from. It knows how to sample and to bound; `certify` decides what follows."""

    method: str
    objectives: tuple[str, ...]
    criterion: Criterion
    risk: RiskAccount
    tol: float | None = None  # where values are exact: the share of its size by which a claim may be off
    assumed: tuple[str, ...] = ()  # what the user has vouched for, as the verdict's first line says it
    proves_best: bool = True  # then exact values are "met" only within `tol` of the best
    has_start: bool = True  # otherwise there are only values by state
    cautions: Sequence[float] = (0.0,)  # the standard errors that each candidate in turn keeps in hand
    recalls_checks = False  # whether a check can still be refined and explained once others have followed

    @property
    def steps(self) -> int:
        """Simulator steps or log rows used."""
        return 0

    @abstractmethod
    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        """The goal as inequalities, sized for a policy with the totals `near`. Refuses one with no answer."""

    def gather(self, goal: Goal, lead: Candidate[P] | None) -> bool:
        """Spend the next part of the budget on experience that bears on `lead`. False if there is none."""
        return False

    @abstractmethod
    def oracle(self, goal: Goal) -> Chooser[P]:
        """On all that is known so far."""

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[P]]:
        """Those whose policies may be evaluated, having seen nothing of what will check them."""
        return [self.oracle(goal)]

    def forecast(self, candidate: Candidate[P], goal: LinearGoal, risk: float) -> Forecast | None:
        """What `evaluate` would show. None where it will show the oracle's values, for all that is known."""
        return None

    def ripe(self, oracle: Chooser[P], goal: LinearGoal) -> Candidate[P] | None:
        """A policy whose check might spare the rest of the gathering."""
        return None

    @property
    def can_evaluate(self) -> bool:
        """Whether one more policy can have a worthwhile check."""
        return self.risk.checks_left > 0

    def unless_over_zero(self, goal: Goal, linear: LinearGoal, evaluation: Evaluation) -> Evaluation:
        """`evaluation`, with an objection if a sampled ratio passed with nothing seen to divide by."""
        for text in () if self.tol else goal.quantities:
            below = parts_of(text, self.objectives)[1]
            unseen = below in self.objectives and not evaluation.totals[self.objectives.index(below)] > 0
            if unseen and evaluation.holds(linear):
                reason = f"The policy was not seen to earn any {below}, so {text} may divide by 0."
                return replace(evaluation, objection=f"{reason} Add a target above 0 on {below}.")
        return evaluation

    @abstractmethod
    def evaluate(self, policy: P, goal: LinearGoal, risk: float) -> Evaluation:
        """Intervals for a policy's totals. Sampling stops once the targets hold, or seem out of reach."""

    def refine(self, evaluation: Evaluation, goal: LinearGoal) -> Evaluation:
        """The same with what is left of the budget, at no further risk."""
        return evaluation

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        """A limit on the objective plus the weighted slacks of every policy, near the oracle's `weights`."""
        return None

    @abstractmethod
    def explain(self, goal: Goal, lead: Candidate[P], evaluation: Evaluation, gap: float | None) -> str:
        """Why the verdict is "undecided", and what would settle it."""

    def details(self, goal: Goal, chosen: Candidate[P], evaluation: Evaluation) -> Details:
        return {}


class FrontierSource(Source[P]):
    @abstractmethod
    def trace(self, request: Request) -> Frontier | None:
        """The frontier by all that is known, or None if the targets do not hold there."""

    def objection(self, rows: Floats) -> str | None:
        """Why nothing that was checked shows lower bounds on `rows @ totals`, if that is so."""
        return None

    def vertices(self, request: Request, traced: Frontier, risk: float) -> Sequence[P]:
        """Policies along it that may be evaluated, with the room beyond the targets that this will need."""
        return ()

    def evaluate_all(self, policies: Sequence[P], goal: LinearGoal, risk: float) -> Iterator[Evaluation]:
        """`risk` is that of each, and so is an equal share of the budget."""
        return (self.evaluate(policy, goal, risk) for policy in policies)


def shortfall_text(margin: float, gap: float | None, tol: float, opening: str = "") -> str:
    """What an exact verdict lacks. `opening` is said only if no target is missed."""
    if margin < -tol:
        return f"the best policy found missed a target by {-margin:.2g} of its size"
    distance = "some way" if gap is None else f"{gap:.2g} of its size"
    return f"{opening}the objective might still be {distance} from the best"
