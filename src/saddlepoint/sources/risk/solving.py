"""`solve` with chances and CVaRs: verdicts on products, restated for the user's model."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.goal import NO_SIZE, SMALLEST_SIZE, Goal, Target
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach, Tail
from saddlepoint.problems.risks import Terms
from saddlepoint.results.memory_certificate import Branch, MemoryCertificate
from saddlepoint.results.result import Certificate, Result, Status, Values
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.grid_walk import FINEST, GridWalk
from saddlepoint.sources.risk.layers import Layers, NeedsListing
from saddlepoint.sources.risk.measuring import (
    EFFORT,
    MeasuredRisk,
    guides_of,
    means,
    measure_risk,
    measure_total,
    rounding_notes,
)
from saddlepoint.sources.risk.product import MemoryTooLarge, Product
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.reachability import is_reachability, solve_reachability
from saddlepoint.sources.risk.tallies import FAIR, TallyGrid
from saddlepoint.sources.risk.thresholds import ThresholdSearch, ThresholdSet, search

_FINE = 8192  # cells, which are enough for a closest policy


@dataclass(frozen=True, eq=False)
class Attempt:
    """`safe` can show that targets are met, and `bold` bounds all policies. Exact totals need only one."""

    question: RiskQuestion
    grid: TallyGrid
    safe: ThresholdSearch
    bold: ThresholdSearch

    @cached_property
    def gap(self) -> float | None:
        return None if self.safe.best is None else self.gap_of(self.safe.best.worth)

    def gap_of(self, worth: float) -> float | None:
        """For the best policy, which may be worth more than it is with its totals rounded."""
        best, objective = self.safe.best, self.question.goal.objective
        if best is None or objective is None:
            return None
        leaves = [leaf for leaf in self.bold.leaves if leaf.result.status != Status.INFEASIBLE]
        if leaves == [best]:
            return best.result.gap
        if not leaves or any(leaf.result.gap is None for leaf in leaves):
            return None
        size = max(abs(worth), SMALLEST_SIZE * self.collected(objective)) or NO_SIZE
        gap = max(
            (leaf.worth - worth) / size + (leaf.result.gap or 0) * max(1, abs(leaf.worth) / size)
            for leaf in leaves
        )
        return max(gap, 0.0) if gap < 1e50 else None

    @cached_property
    def _absolute(self) -> Floats:
        return self.safe.nearest.solved.collected()

    def collected(self, text: str) -> float:
        """The policy's total of absolute rewards behind a quantity. A chance has no more than its value."""
        model, risk = self.question.model, self.question.risks.get(text)
        if risk is None:
            terms: Terms = ((parts_of(text, model.objectives)[0], 1.0),)
        else:
            terms = risk.total.terms if isinstance(risk, CVaR) else ()
        total = 0.0
        for name, factor in terms:
            low, high = model.pairs.extreme_rewards[row := model.objectives.index(name)]
            cancels = low < 0 < high or model.final is not None
            total += abs(factor * (self._absolute[row] if cancels else self.safe.nearest.result.values[name]))
        return total

    def settled(self, tol: float) -> bool:
        if self.safe.best is None:
            return self.bold.refuted
        return self.question.goal.objective is None or (self.gap is not None and self.gap <= tol)


def solve_risks(model: MDP, goal: Goal, solver: Solver, tol: float, budget: Budget) -> Result:
    """`solver` answers a goal on a model that has its quantities as objectives."""
    question = RiskQuestion(model.including(goal.names), goal)
    if is_reachability(question) and (result := solve_reachability(question, solver, budget)):
        return result.changed(goal=goal, tol=tol)
    while True:
        try:
            attempt = _Attempts(question, solver, tol, budget).answer()
            result = _restated(attempt, goal, tol, budget)
            if result.status == Status.INFEASIBLE and result.relaxed:
                return _with_nearest(attempt, result, solver, tol, budget)
            return result
        except NeedsListing:
            question.sweeping = False


class _Attempts(GridWalk[Attempt]):
    def __init__(self, question: RiskQuestion, solver: Solver, tol: float, budget: Budget) -> None:
        super().__init__(question, budget)
        self._solver, self._tol = solver, tol

    def _search(self, product: Product | Layers, grid: TallyGrid) -> ThresholdSearch:
        near = max(self._tol, 1 / (grid.cells or math.inf)) / 4  # Thresholds need no more care than the grid.
        return search(product, self.question.goal, self._solver, self._tol / 4, near, self.budget)

    def exact(self, grid: TallyGrid) -> tuple[Attempt, bool]:
        found = self._search(self.question.product(*self.question.exact(grid)), grid)
        return Attempt(self.question, grid, found, found), found.beyond

    def capped(self, grid: TallyGrid) -> Attempt | None:
        products = [self.question.product(*self.question.exact(grid, safe)) for safe in (True, False)]
        safe, bold = (self._search(each, grid) for each in products)
        attempt = Attempt(self.question, grid, safe, bold)
        return attempt if attempt.settled(FAIR / 100) else None

    def doubt(self, answer: Attempt) -> tuple[bool, float]:
        return not (answer.safe.best or answer.bold.refuted), math.inf if answer.gap is None else answer.gap

    def fair(self, answer: Attempt) -> bool:
        return answer.settled(FAIR)

    def best_of(self, answers: list[Attempt]) -> Attempt:
        best = super().best_of(answers)
        if self.budget.limited and self.budget.remains() and not best.settled(self._tol):
            return super().best_of([best, self.rounded(best.grid, alone=True)])
        return best

    def rounded(self, grid: TallyGrid, alone: bool) -> Attempt:
        question, budget, attempt, most = self.question, self.budget, None, math.inf
        while True:
            report(f"a grid of {grid.cells:,} cells", 0, 1)
            try:
                products = [question.product(question.rounded(grid, safe), most) for safe in (True, False)]
            except MemoryTooLarge:
                if attempt is None:
                    raise
                return attempt
            safe, finest = self._search(products[0], grid), (grid.cells or 0) > FINEST
            try:
                bold = self._search(products[1], grid)
            except PayingLoop:  # Rounding in its favour may have made the loop free.
                if finest:
                    raise
                grid, most = self.finer(grid, False), 4 * EFFORT
                continue
            if attempt is not None and not budget.remains():
                return attempt
            attempt = Attempt(question, grid, safe, bold)
            # A verdict is worth more work than a smaller gap. A time limit says how much there may be.
            most = math.inf if alone and budget.limited else EFFORT * (1 if safe.best else 4)
            spent = 4 * max(safe.work, bold.work) > most or finest or not budget.remains()
            if attempt.settled(self._tol) or spent:
                return attempt
            grid = self.finer(grid, bold.beyond)


def _with_nearest(attempt: Attempt, result: Result, solver: Solver, tol: float, budget: Budget) -> Result:
    """A proof needs no threshold past a target, and no fine grid. The nearest targets that hold do."""
    question, grid, goal = attempt.question, attempt.grid, result.goal
    guarded = any(isinstance(each.risk, CVaR) and not each.sought for each in question.watched)
    exact = not (grid.cells or grid.capped) and not any(each.sought for each in question.watched)
    if grid.cells or guarded:
        wider = RiskQuestion(question.model, replace(goal, targets=tuple(_eased(question, result))))
        wider.sweeping, targets = question.sweeping, replace(question.goal, objective=None)
        try:
            if not grid.cells:
                product = wider.product(*wider.exact(grid))
            else:
                product = wider.product(wider.rounded(grid, True))
                with suppress(MemoryTooLarge):
                    while (grid.cells or 0) < _FINE:
                        finer = grid.finer(False)
                        product, grid = wider.product(wider.rounded(finer, True), EFFORT / 4), finer
            near = max(tol, 1 / (grid.cells or math.inf)) / 4
            found = search(product, targets, solver, tol / 4, near, budget, missing=True).best
        except (MemoryTooLarge, PayingLoop):
            found = None
        exact &= found is not None and budget.remains()
        if found is not None:
            nearer = replace(attempt, grid=grid, safe=ThresholdSearch(product, [found], None, False))
            result = max(result, _restated(nearer, goal, tol, budget), key=lambda each: each.margin or 0)
    note = "The closest policy was not searched for exactly, so targets nearer than those given may hold."
    return result if exact else replace(result, warnings=(*result.warnings, note))


def _eased(question: RiskQuestion, result: Result) -> Iterator[Target]:
    """No policy that is nearer than the closest misses a target on a CVaR by more than these."""
    for each in result.goal.targets:
        if isinstance(question.risks.get(each.name), CVaR):
            reached = (result.relaxed or {})[each.kind][each.name]
            moved = each.number + each.sign * (result.margin or 0) * abs(each.number)
            each = replace(each, number=each.sign * min(each.sign * reached, each.sign * moved))
        yield each


def _restated(attempt: Attempt, goal: Goal, tol: float, budget: Budget) -> Result:
    question, safe, bold = attempt.question, attempt.safe, attempt.bold
    leaf = safe.nearest
    inner, policy = leaf.result, leaf.solved.policy()
    values, intervals, measured = _values(attempt, inner, policy)
    status = Status.MET if safe.best else Status.INFEASIBLE if bold.refuted else Status.UNDECIDED
    gap, reason = attempt.gap, None
    if safe is not bold and goal.objective in measured:
        gap = attempt.gap_of(values[goal.objective] * (1 if goal.maximize else -1))
    if safe.best and safe is bold and not attempt.settled(tol):
        status = Status.UNDECIDED
    if status == Status.UNDECIDED:
        reason = _reason(attempt, budget)
    shares = {each: _share(each, intervals, attempt.collected(each.name)) for each in goal.targets}
    for each, share in shares.items():
        if status == Status.MET and each.name in measured and share < -tol:
            status, reason = (
                Status.UNDECIDED,
                f"The policy's {each.name} could not be measured closely enough.",
            )
    weighted = {key for each in bold.leaves for key in each.result.conflict}
    refused = status == Status.INFEASIBLE
    warnings = list(inner.warnings)
    warnings += [
        f"No chance is above 1. If {each.name} is meant to be {each.number:g} %, write {each.number / 100:g}."
        for each in goal.targets
        if each.number > 1 and isinstance(question.risks.get(each.name), Reach | Tail)
    ]
    advice = "Its value is the less favourable end. With a time_limit, the grid is refined for that long."
    warnings += rounding_notes(measured, tol, advice)
    return replace(
        inner,
        status=status,
        goal=goal,
        closest=policy,
        values=values,
        intervals=intervals,
        state_values=None,
        q_values=None,
        margin=inner.margin if np.isnan(list(shares.values())).any() else min(shares.values(), default=None),
        gap=gap,
        prices=inner.prices if status == Status.MET else {},
        conflict=tuple(each.key for each in goal.targets if refused and each.key in weighted),
        relaxed=goal.relaxed_to(intervals) if refused else None,
        certificate=_certificate(bold, leaf, measured),
        reason=reason,
        warnings=tuple(warnings),
        criterion=question.model.criterion,
        tol=tol,
    )


def _values(
    attempt: Attempt, inner: Result, policy: Policy
) -> tuple[Values, dict[str, tuple[float, float]], dict[str, MeasuredRisk]]:
    """A product's value is the policy's own, unless it is rounded, undiscounted or for one threshold."""
    question, model, values = attempt.question, attempt.question.model, Values(inner.values)
    guides, measured = guides_of(model, policy), {}
    if model.discount < 1 and not question.clock:
        values.update(zip(model.objectives, means(model, guides, question.unit).tolist(), strict=True))
    for each in question.watched:
        if isinstance(each.risk, CVaR) or attempt.grid.cells:
            if attempt.safe.best is None and not each.sought:
                # Its CVaR may lie past the target, where no threshold was listed.
                found = measure_risk(model, guides, each.name, each.risk, question.unit)
            else:
                found = measure_total(each, guides, attempt.grid)
            if attempt.safe.best and attempt.grid.cells is None and len(found.gauges) > 1:
                # The policy's own threshold was kept exactly, which no grid improves on.
                [own] = (tally for tally in guides[0][1].memory.tallies if tally.name == each.name)
                end = {"low" if True in question.more[each.name] else "high": inner.values[each.name]}
                found = replace(found, gauges=(found.gauges[0], own), **end)
            measured[each.name] = found
            values[each.name] = found.low if True in question.more[each.name] else found.high
    intervals = {name: (value, value) for name, value in values.items()}
    return values, intervals | {name: (each.low, each.high) for name, each in measured.items()}, measured


def _share(target: Target, intervals: dict[str, tuple[float, float]], collected: float) -> float:
    """The slack at the less favourable end, as a share of the target's size. NaN if it divides by 0."""
    above, below = target.parts(list(intervals))
    value, per = intervals[above][target.sign < 0], 1.0 if below is None else intervals[below][0]
    if not per > 0:
        return math.nan
    slack = target.sign * (value - target.number * per)
    return slack and slack / max(abs(target.number * per), SMALLEST_SIZE * max(collected, abs(value)))


def _certificate(
    bold: ThresholdSearch, chosen: ThresholdSet, measured: dict[str, MeasuredRisk]
) -> MemoryCertificate:
    branches = [
        Branch(leaf.options.astype(np.int32), leaf.result.status == Status.INFEASIBLE, certificate)
        for leaf in sorted(bold.leaves, key=lambda each: not np.array_equal(each.options, chosen.options))
        if (certificate := leaf.result.certificate) is not None
    ]
    first = branches[0].certificate if branches else Certificate({}, np.zeros(0))
    exact = (each for each in bold.product.memory.tallies if each.name not in measured)
    if isinstance(bold.product, Layers):
        states, contents, runs = bold.product.nodes
    else:
        rows = bold.product.rows
        states, contents, runs = rows[:, 0].astype(np.int32), rows[:, 1:], np.ones(len(rows), np.int32)
    return MemoryCertificate(
        first.weights,
        first.values,
        first.ranks,
        first.denominator,
        memory=bold.product.memory,
        states=states,
        contents=contents,
        runs=runs,
        branches=tuple(branches),
        gauges=(*exact, *(gauge for each in measured.values() for gauge in each.gauges)),
    )


def _reason(attempt: Attempt, budget: Budget) -> str:
    if not budget.remains():
        return "The time limit ran out. Allow more time."
    for leaf in attempt.bold.leaves:
        if leaf.result.reason:
            return leaf.result.reason
    if attempt.grid.cells is None:
        return "A CVaR improves without end as its threshold moves out. Limit it with a target."
    return (
        f"On a grid of {attempt.grid.cells:,} cells, the targets hold if totals are rounded in their favour, "
        "and fail if they are rounded against them. Ease a target a little, give a time_limit for finer "
        "grids, or round the rewards to multiples of one number."
    )
