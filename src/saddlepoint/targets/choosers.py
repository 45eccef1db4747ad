"""An oracle put to work on one goal: play the target game, and make one policy of the mixture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening
from saddlepoint.targets.conflict import narrow, nearest
from saddlepoint.targets.dinkelbach import best_ratio
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.realisation.realise import realise

P = TypeVar("P")  # the form in which a source keeps a policy
R = TypeVar("R")  # the form in which its oracle keeps one

SAMPLED_TOL = 1e-4  # far below what sampling can resolve
_DINKELBACH_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class Candidate(Generic[P]):
    """A policy that an oracle proposes, and what the oracle believes of it."""

    status: Status  # of the targets that it was chosen for, by the oracle's values
    totals: Floats  # in the oracle's objectives
    earned: Floats  # (1 + m,) of the objective, and of each target's row
    realise: Callable[[], P]  # put off, since a search asks for many candidates that it never runs
    proof: Proof | None = None  # the opponent's weights; about the objective if `optimised`, else the margin
    optimised: bool = False
    binding: np.ndarray | bool = True  # (m,) the targets that hold the mixture back

    @cached_property
    def policy(self) -> P:
        return self.realise()


class Chooser(ABC, Generic[P]):
    @abstractmethod
    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[P]:
        """The best policy with `room` (m,) beyond each target, or else the one that comes nearest.

        Unless `optimise`, the policy that has the most times that room.
        """

    def narrow(self, candidate: Candidate[P]) -> Proof | None:
        """For an infeasible candidate, a proof whose targets can hold together without any one of them."""
        return candidate.proof

    def hedged(self, candidate: Candidate[P]) -> Iterator[Candidate[P]]:
        """Variants that give up ever more of its margin for narrower bounds."""
        return iter(())

    def between(self, safe: Candidate[P], bold: Candidate[P]) -> Iterator[Candidate[P]]:
        """Policies that go ever less of the way from `safe` to `bold`."""
        return iter(())


def tightened(goal: LinearGoal, room: Floats) -> LinearGoal:
    """Asks for `room` (m,) beyond each target, and where that cannot be had, for equal shares of it."""
    return replace(goal, levels=goal.levels + room, sizes=np.maximum(np.abs(room), 1e-2 * goal.sizes))


class GameChooser(Chooser[P], Generic[P, R]):
    """`pose` gives the goal with its ratios sized for a policy with the given totals, if there is one."""

    exact = False  # otherwise progress is not reported, as it would announce "met" from estimates

    def __init__(
        self,
        oracle: Oracle[R],
        pose: Callable[[Floats | None], LinearGoal],
        budget: Budget,
        known: Sequence[Response[R]] = (),
        tol: float = SAMPLED_TOL,
        gap: float | None = None,
    ) -> None:
        self.oracle, self.pose, self.budget, self.known = oracle, pose, budget, known
        self.goal, self._tol, self._gap = pose(None), tol, gap
        self._chosen: dict[tuple[bytes | None, bool], Candidate[P]] = {}
        self.played: dict[Candidate[P], tuple[LinearGoal, Outcome[R]]] = {}

    @abstractmethod
    def realise(self, goal: LinearGoal, outcome: Outcome[R]) -> P:
        """One policy with the values of the outcome's mixture."""

    def _reporting(self) -> AbstractContextManager[None]:
        return nullcontext() if self.exact else listening(None)

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[P]:
        key = None if room is None else room.tobytes(), optimise and self.goal.has_objective
        if key not in self._chosen:
            with self._reporting():
                goal, outcome = self.best(room, optimise)
            mixture, self.known = outcome.mixture, outcome.responses
            ratio, totals = self.goal.ratio, mixture.totals
            earned = self.goal.direction @ totals if ratio is None else ratio.of(totals)
            self._chosen[key] = candidate = Candidate(
                outcome.status,
                mixture.totals,
                np.append(earned, goal.rows @ mixture.totals),
                lambda: self.realise(goal, outcome),
                outcome.proof or Proof(np.inf, mixture.multipliers, None),
                outcome.optimised,
                mixture.multipliers > 0,
            )
            self.played[candidate] = goal, outcome
        return self._chosen[key]

    def best(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[R]]:
        """`play`, which for a ratio as the objective takes several rounds."""
        if self.goal.ratio is None or not optimise:
            return self.play(room, optimise)

        def one_round(goal: LinearGoal) -> tuple[LinearGoal, Outcome[R]]:
            self.goal = goal
            played, outcome = self.play(room, optimise)
            self.known = outcome.responses
            return played, outcome

        return best_ratio(self.goal, one_round, self._tol, self.budget, self.exact)

    def play(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[R]]:
        """A ratio's size depends on the policy, so margins with ratios take Dinkelbach's rounds."""
        goal, known = self.goal if room is None else tightened(self.goal, room), self.known
        for _ in range(_DINKELBACH_ROUNDS):
            played = goal if optimise else goal.without_objective()
            outcome = play(played, self.oracle, self._tol, self.budget, known, gap=self._gap)
            if outcome.optimised or room is not None:
                break
            goal, known = self.pose(outcome.mixture.totals), outcome.responses
            if np.allclose(goal.sizes, played.sizes, rtol=self._tol / 10, atol=0):
                break
        return played, outcome

    def narrow(self, candidate: Candidate[P]) -> Proof:
        goal, outcome = self.played[candidate]
        with self._reporting():
            return narrow(goal, self.oracle, outcome, self._tol, self.budget)


class PlannerChooser(GameChooser[P, Indices]):
    """On a model, known or estimated."""

    oracle: Planner

    def strategy(self, goal: LinearGoal, outcome: Outcome[Indices]) -> tuple[Strategy, Floats]:
        """One strategy for the mixture, or for the nearest targets that hold, and its totals afresh."""
        return self.made_by(realise, goal, outcome)

    def made_by(
        self,
        making: Callable[[Planner, LinearGoal, Outcome[Indices], float], R],
        goal: LinearGoal,
        outcome: Outcome[Indices],
    ) -> R:
        with self._reporting():
            if outcome.status == Status.INFEASIBLE:
                goal, outcome = nearest(goal, self.oracle, outcome, self._tol, self.budget)
            return making(
                self.oracle, goal if outcome.optimised else goal.without_objective(), outcome, self._tol
            )
