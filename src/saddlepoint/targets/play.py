"""The target game: the agent picks policies, and an opponent picks weights on the targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic

import numpy as np

from saddlepoint.planning.oracle import TO_ROUNDING, Oracle, P, Response
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import NO_SIZE, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.master import Master, Mixture
from saddlepoint.targets.opponent import Opponent, SmoothOpponent

# The oracle may miss the best response by this share of what is at stake.
_LOOSENESS = 0.1


@dataclass(frozen=True, eq=False)
class Proof:
    """A limit on the margin of every policy, or on the objective of every one that meets the targets."""

    limit: float
    multipliers: Floats  # (m,)
    potential: Floats | None
    ranks: Indices | None = None  # as in a `Certificate`
    assumptions: tuple[str, ...] = ()
    ratio: int | None = None  # a target; the limit is then on its denominator, as if that were the objective

    @property
    def refutes(self) -> bool:
        """Taken as a proof about the targets alone: whether no policy meets them."""
        return self.limit < 0 if self.ratio is None else self.limit <= 0

    @property
    def named(self) -> Mask:
        """(m,) the targets that it rests on."""
        return (self.multipliers != 0) | (np.arange(len(self.multipliers)) == self.ratio)

    def among(self, targets: Sequence[int], count: int) -> "Proof":
        """For a goal of `count` targets, of which these were its own."""
        multipliers = np.zeros(count)
        multipliers[list(targets)] = self.multipliers
        return replace(
            self, multipliers=multipliers, ratio=None if self.ratio is None else targets[self.ratio]
        )


@dataclass(frozen=True, eq=False)
class Outcome(Generic[P]):
    status: Status  # of the targets alone, taking the oracle's values at their word
    responses: list[Response[P]]  # every policy found
    mixture: Mixture
    proof: Proof | None  # about the objective if `optimised`, else about the margin
    optimised: bool = False
    unbounded: bool = False  # loops raise the objective without end

    @property
    def members(self) -> list[tuple[float, Response[P]]]:
        """The policies in the mixture, each after its share."""
        return [
            (float(share), each)
            for share, each in zip(self.mixture.shares, self.responses, strict=False)
            if share > 0
        ]


def play(
    goal: LinearGoal,
    oracle: Oracle[P],
    tol: float,
    budget: Budget,
    known: Iterable[Response[P]] = (),
    verdict_only: bool = False,
    gap: float | None = None,
) -> Outcome[P]:
    """Grow a set of policies until their best mixture meets the bound on all policies.

    First the margin is raised, until it is 0 if there is an objective; then the objective. A `gap` below
    `tol` asks for an exact vertex. With `verdict_only`, play stops once the margin's sign is known.
    """
    game = _Game(Master(goal, known, budget), oracle, budget, tol, tol if gap is None else gap)
    master, optimising = game.master, goal.has_objective and not verdict_only
    game.open(goal if optimising else goal.without_objective())
    optimiser = game.opponent(goal) if optimising else None
    if isinstance(optimiser, SmoothOpponent):
        game.grow(optimiser, enough=0.0)
    mixture, proof = game.raise_margin(goal.has_objective or verdict_only, verdict_only)
    if mixture.value < -0.75 * game.leeway and proof is not None and proof.limit < -0.25 * game.leeway:
        return Outcome(Status.INFEASIBLE, master.responses, mixture, game.completed(proof))
    if mixture.value < -0.75 * tol or (goal.slacks(mixture.totals)[goal.exact] < 0).any():
        return Outcome(Status.UNDECIDED, master.responses, mixture, game.completed(proof))
    if optimiser is None:
        return Outcome(Status.MET, master.responses, mixture, game.completed(proof))
    master.hold(min(0.0, mixture.value), mixture.totals)
    best, proof = game.grow(optimiser)
    proof = game.completed(proof, optimised=True)
    return Outcome(
        Status.MET, master.responses, best or mixture, proof, optimised=True, unbounded=best is None
    )


@dataclass
class _Game(Generic[P]):
    master: Master[P]
    oracle: Oracle[P]
    budget: Budget
    tol: float
    gap: float
    potentials: dict[bool, Callable[[], Floats | None]] = field(default_factory=dict)

    @cached_property
    def leeway(self) -> float:
        """A target far below its size is held to its own number, within reason."""
        goal = self.master.goal
        return self.tol * max(
            1e-3, np.min(np.abs(goal.levels) / goal.sizes, where=goal.levels != 0, initial=1.0)
        )

    def opponent(self, goal: LinearGoal) -> Opponent:
        smooth = self.gap >= self.tol and self.oracle.inexact_pricing and not goal.exact.any()
        smooth = smooth and len(goal.levels) > self.oracle.few_targets
        return SmoothOpponent(goal, self.master.responses) if smooth else Opponent(goal)

    def open(self, goal: LinearGoal) -> None:
        """Make sure of one policy. If the goal's own weights bring a loop, no weights at all do not."""
        weights = goal.direction if goal.has_objective else np.mean(goal.rows / goal.sizes[:, None], axis=0)
        accuracy = -2e-4 if goal.yardstick else 10 * goal.least_size if goal.has_objective else 1e-3
        for scale in (1, 0):
            if not self.master.has_policy:
                self.ask(scale * weights, accuracy, proving=False)

    def ask(
        self, weights: Floats, accuracy: float, proving: bool
    ) -> tuple[Response[P], Callable[[], Floats | None]]:
        with listening(None):
            response, potential = self.oracle.deferring_potential(weights, accuracy, proving)
        self.master.add(replace(response, weights=weights))
        return response, potential

    def raise_margin(self, to_zero: bool, verdict_only: bool) -> tuple[Mixture, Proof | None]:
        goal, mixture, proof = self.master.goal, None, None
        if len(goal.levels):
            enough, hopeless = 0.0 if to_zero else np.inf, -self.leeway if verdict_only else -np.inf
            mixture, proof = self.grow(self.opponent(goal.without_objective()), enough, hopeless)
        if mixture is None:  # Any margin can be had.
            self.master.cap(1)
            mixture, proof = self.master.solve(), None
            assert mixture is not None
        return mixture, proof

    def tolerance(self, mixture: Mixture, goal: LinearGoal) -> float:
        """How near to its limit the mixture has to come."""
        if goal.has_objective and goal.yardstick:
            return self.gap / 4 * goal.objective_size(mixture.totals, mixture.collected)
        if goal.has_objective:
            return self.gap / 4 * max(abs(float(goal.direction @ mixture.totals)), 1e-3 * goal.least_size)
        # On the very edge, any slack that is given away would flatter the objective.
        return (
            1e-11
            if -self.leeway < mixture.value < 0
            else min(self.leeway, self.gap) / 4 * max(1, abs(mixture.value))
        )

    def grow(
        self, opponent: Opponent, enough: float = np.inf, hopeless: float = -np.inf
    ) -> tuple[Mixture | None, Proof | None]:
        """Column generation, until the mixture is near enough to the proof, or no policy improves it."""
        goal, master = opponent.goal, self.master
        mixture, proof, going = master.solve(), None, True
        while going and mixture is not None and mixture.value < enough and self.budget.remains():
            wanted, size = (
                self.tolerance(mixture, goal),
                goal.objective_size(mixture.totals, mixture.collected),
            )
            if proof and (proof.limit <= mixture.value + wanted or proof.limit < hopeless):
                break
            report(_progress(len(master.responses), mixture, proof, size))
            query = opponent.propose(mixture, wanted)
            accuracy = max(wanted / 4, _LOOSENESS * min(query.stake, 1e-2 * size))
            if size == NO_SIZE and goal.ratio and not np.array_equal(goal.direction, goal.ratio.above):
                accuracy = TO_ROUNDING  # The best earns 0 / 0, and the ratio is proved at another level.
            try:
                response, potential = self.ask(
                    opponent.weights(query.point), accuracy, proving=not query.stake
                )
            except SolverError:  # No values can be had for that policy, so the mixture so far stands.
                break
            if response.bound is not None and goal.has_objective == mixture.held:
                limit = float(response.bound - query.point / goal.sizes @ goal.levels)
                if limit < (proof.limit if proof else np.inf):
                    proof = Proof(limit, query.point / goal.sizes, None)
                    self.potentials[goal.has_objective] = potential
            try:
                before, mixture = mixture, master.solve()
            except SolverError:  # The mixture so far stands, and the gap says how good it is.
                break
            prices = goal.direction * before.held + before.multipliers @ goal.rows
            gain = float(prices @ (response.values - (not response.ray) * before.totals))
            noticed = (
                mixture is None
                or mixture.value > before.value
                or np.any(mixture.multipliers != before.multipliers)
            )
            worthwhile = response.ray or gain > wanted / 2 * (goal.has_objective == before.held)
            going = opponent.learn(query, response, before, gain, bool(noticed and worthwhile))
        return mixture, proof

    def completed(self, proof: Proof | None, optimised: bool = False) -> Proof | None:
        """The latest proof about the margin, or if `optimised` about the objective, with its potential."""
        with listening(None):
            return proof and replace(proof, potential=self.potentials[optimised]())


def _progress(policies: int, mixture: Mixture, proof: Proof | None, size: float) -> str:
    state = "targets met" if mixture.held else f"margin {mixture.value:.2g}"
    return f"{policies} {'policy' if policies == 1 else 'policies'}, {state}" + (
        f", gap {(proof.limit - mixture.value) / size:.1g}" if proof else ""
    )
