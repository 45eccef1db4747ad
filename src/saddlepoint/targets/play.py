"""The target game: the agent picks policies, and an opponent picks weights on the targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from saddlepoint.models.arrays import Floats
from saddlepoint.models.goal import LinearGoal
from saddlepoint.models.oracle import Oracle, Response
from saddlepoint.models.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.master import Master, Mixture

import os

# The opponent moves only part of the way from its best weights so far, which damps their swings.
_SMOOTHING = float(os.environ.get("SM", 0.5))
# The oracle may miss the best response by this share of what is still to be gained.
_LOOSENESS = float(os.environ.get("LO", 0.3))


@dataclass(frozen=True, eq=False)
class Proof:
    """An upper limit on the margin of every policy, or on the objective of every one that meets the targets."""

    limit: float
    multipliers: Floats  # (m,)
    potential: Floats | None


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status  # of the targets alone, taking the oracle's values at their word
    responses: list[Response]  # every policy found
    mixture: Mixture
    proof: Proof | None  # about the objective if `optimised`, else about the margin
    optimised: bool = False
    unbounded: bool = False  # loops raise the objective without end

    @property
    def members(self) -> list[tuple[float, Response]]:
        """The policies in the mixture, each after its share."""
        return [
            (float(share), each)
            for share, each in zip(self.mixture.shares, self.responses, strict=False)
            if share > 0
        ]


def play(
    goal: LinearGoal,
    oracle: Oracle,
    tol: float,
    budget: Budget,
    known: Iterable[Response] = (),
    verdict_only: bool = False,
    gap: float | None = None,
) -> Outcome:
    """Grow a set of policies until their best mixture meets the bound on all policies.

    First the margin is raised, until it is 0 if there is an objective; then the objective, to within
    `gap`, or `tol` by default. With `verdict_only`, play stops once the margin's sign is known.
    """
    master, gap = Master(goal, known), tol if gap is None else gap
    for weights in (
        goal.direction if goal.has_objective else (1 / goal.sizes) @ goal.rows,
        0 * goal.direction,
    ):
        if not master.has_policy:
            master.add(oracle.best_response(weights, 1e-2 * float(np.abs(weights) @ _typical(goal))))
    # A target far below its objective's largest reward is held to its own number, as far as digits allow.
    leeway = tol * max(1e-3, np.min(np.abs(goal.levels) / goal.sizes, where=goal.levels != 0, initial=1.0))

    def margin_tolerance(mixture: Mixture) -> float:
        # On the very edge, any slack that is given away would flatter the objective.
        return 1e-11 if -leeway < mixture.value < 0 else min(leeway, gap) / 4 * max(1, abs(mixture.value))

    def objective_tolerance(mixture: Mixture) -> float:
        return gap / 4 * max(abs(mixture.value), 1e-3 * goal.least_size)

    if not len(goal.levels):
        master.cap(0)
    enough = 0.0 if goal.has_objective or verdict_only else np.inf
    mixture, proof = _grow(
        master, oracle, budget, margin_tolerance, enough, -leeway if verdict_only else -np.inf
    )
    if mixture is None:
        master.cap(1)
        mixture, proof = master.solve(), None
        assert mixture is not None
    if mixture.value < -0.75 * leeway and proof is not None and proof.limit < -0.25 * leeway:
        return Outcome(Status.INFEASIBLE, master.responses, mixture, proof)
    if mixture.value < -0.75 * tol:
        return Outcome(Status.UNDECIDED, master.responses, mixture, proof)
    if not goal.has_objective or verdict_only:
        return Outcome(Status.MET, master.responses, mixture, proof)
    master.hold(min(0.0, mixture.value), mixture.totals)
    best, proof = _grow(master, oracle, budget, objective_tolerance)
    return Outcome(
        Status.MET, master.responses, best or mixture, proof, optimised=True, unbounded=best is None
    )


def _typical(goal: LinearGoal) -> Floats:
    """(J,) a rough size of each objective's total, before any policy is known."""
    return np.abs(goal.direction) * goal.least_size * 1e3 + goal.sizes @ (np.abs(goal.rows) == 1)


def _grow(
    master: Master,
    oracle: Oracle,
    budget: Budget,
    tolerance: Callable[[Mixture], float],
    enough: float = np.inf,
    hopeless: float = -np.inf,
) -> tuple[Mixture | None, Proof | None]:
    """Column generation, until the mixture is within `tolerance` of the proof or no policy improves it."""
    goal, optimising = master.goal, master.floor is not None
    direction, levels = goal.direction * optimising, goal.levels + (master.floor or 0) * goal.sizes
    proof: Proof | None = None
    centre, estimate, careful = None, np.inf, False
    mixture = master.solve()
    while mixture is not None and mixture.value < enough and budget.remains():
        wanted = tolerance(mixture)
        if proof is not None and (proof.limit - mixture.value <= wanted or proof.limit < hopeless):
            break
        size = goal.objective_size(mixture.totals) if optimising else max(1, abs(mixture.value))
        distance = min(estimate - mixture.value, size)
        report(
            f"{'objective' if optimising else 'targets'}: {len(master.responses)} policies, gap {distance / size:.1e}"
        )
        multipliers = mixture.multipliers
        if centre is not None and not careful:
            multipliers = _SMOOTHING * centre + (1 - _SMOOTHING) * multipliers
        accuracy = max(wanted / 4, _LOOSENESS * (0.01 if careful else 1) * min(distance, 0.01 * size))
        weights = direction + multipliers @ goal.rows
        with listening(None):
            response = oracle.best_response(weights, accuracy)
        if not response.ray:
            if (reached := weights @ response.values - multipliers @ levels) < estimate:
                centre, estimate = multipliers, reached
            limit = np.inf if response.bound is None else response.bound - multipliers @ levels
            if limit < (np.inf if proof is None else proof.limit):
                proof = Proof(float(limit), multipliers, response.potential)
        master.add(response)
        before, mixture = mixture, master.solve()
        if mixture is None:
            break
        gain = (direction + before.multipliers @ goal.rows) @ (
            response.values - (not response.ray) * before.totals
        )
        stalled = np.array_equal(mixture.multipliers, before.multipliers) or (
            gain <= wanted / 4 and not response.ray
        )
        if stalled and mixture.value <= before.value + wanted / 4:
            if multipliers is before.multipliers and (accuracy <= wanted / 4 or response.bound is None):
                break
            if multipliers is before.multipliers:
                estimate = mixture.value
            careful = True
        else:
            careful = False
            # A loose answer may have flattered its weights.
            estimate = max(estimate, mixture.value + gain / 10) if np.isfinite(gain) else estimate
    return mixture, proof
