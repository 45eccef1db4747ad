"""`Layers` as a source for `certify`: its oracle is a sweep, and its policies keep their own memory."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.risk.layers import Layers, LayerSweep, NeedsListing
from saddlepoint.sources.risk.loops import Solved
from saddlepoint.sources.risk.threshold_bounds import ThresholdBounds
from saddlepoint.targets.certify import certify
from saddlepoint.targets.choosers import Candidate, GameChooser
from saddlepoint.targets.conflict import nearest
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.sizing import play_sized
from saddlepoint.targets.source import Evaluation, Source

_RECENT = 4  # sweeps whose policies open the game for a new range of thresholds
_TIGHTEST = 2  # and those that do for one threshold
_ROUGH = 3e-3  # a gap that is enough to split most ranges of thresholds, or to rule them out


@dataclass(frozen=True)
class _Start:
    """A policy: the choices of a sweep, from one origin of the tally."""

    sweep: LayerSweep
    option: int


_Members = list[tuple[float, Response[_Start]]]


class Overtaken(Exception):
    """Another threshold now has a higher bound."""


class Sweeper:
    """Keeps its sweeps, each of which answers its weights for every threshold at once."""

    def __init__(self, layers: Layers, goal: Goal, tol: float, budget: Budget) -> None:
        self.layers, self.goal, self.tol, self.budget = layers, goal, tol, budget
        self._sweeps: dict[tuple[float, ...], LayerSweep] = {}
        self._responses: dict[_Start, Response[_Start]] = {}
        self._swept = lru_cache(2)(lambda weights: layers.sweep(np.array(weights)))
        self.followed = lru_cache(2)(lambda start: layers.follow(start.sweep.choice, start.option))
        self.bounds = ThresholdBounds(goal.exactly(layers.objectives), layers.beyond, tol)
        self._leading_by: float | None = None

    def respond(self, weights: Floats, options: np.ndarray) -> Response[_Start]:
        """Its `potential` is the weights, from which `values` works out the table if a proof needs it."""
        scale, direction = _scaled(weights)
        if direction not in self._sweeps:
            self._sweeps[direction] = self._swept(direction)[0]
            self.bounds.add(direction, self._sweeps[direction].bounds)
            self._keep_leading(options)
        response = self._from(sweep := self._sweeps[direction], options)
        return replace(response, bound=scale * float(sweep.bounds[options].max()), potential=weights)

    def _keep_leading(self, options: np.ndarray) -> None:
        if self._leading_by is not None and not self.bounds.leads(options[0], self._leading_by):
            raise Overtaken

    def _from(self, sweep: LayerSweep, options: np.ndarray) -> Response[_Start]:
        start = _Start(sweep, int(options[sweep.bounds[options].argmax()]))
        if start not in self._responses:
            _, totals, collected = self.followed(start)
            self._responses[start] = Response(start, totals, collected=collected)
        return self._responses[start]

    def values(self, weights: Floats, options: np.ndarray) -> Floats:
        scale, direction = _scaled(weights)
        sweep, values = self._swept(direction)
        if scale != 1 or len(sweep.bounds) > 1:  # Otherwise every proof has the same first value.
            values = scale * values
        values[0] = scale * sweep.bounds[options].max()
        return values

    def solved(self, options: np.ndarray, roughly: bool = False, leading_by: float | None = None) -> Solved:
        """The verdict with these origins of the tally.

        Raises `Overtaken` once the bound of another passes that of the first by the share `leading_by`.
        """
        self._leading_by, recent = leading_by, list(self._sweeps)[-_RECENT:]
        for direction in recent if leading_by is None else self.bounds.tightest(options[0], _TIGHTEST):
            self._from(self._sweeps[direction], options)
        known = [each for start, each in self._responses.items() if start.option in options]
        roughly &= self.tol < _ROUGH and self.goal.objective is not None
        source = _LayeredModel(self, options, known, _ROUGH if roughly else self.tol)
        result, limit = certify(self.goal, source), None
        if result.status == Status.UNDECIDED and self.budget.remains():
            raise NeedsListing
        if roughly and result.status == Status.MET:
            result, limit = replace(result, gap=0.0), source.limit
        return Solved(result, source.used, lambda: result.closest, lambda: source.collected, limit)


def _scaled(weights: Floats) -> tuple[float, tuple[float, ...]]:
    scale = float(np.abs(weights).max()) or 1.0
    return scale, tuple((weights / scale).tolist())


@dataclass
class _Among(Oracle[_Start]):
    sweeper: Sweeper
    options: np.ndarray

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[_Start]:
        return self.sweeper.respond(weights, self.options)


class _Chooser(GameChooser[_Members, _Start]):
    exact = True

    def play(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[_Start]]:
        return play_sized(self.goal, self.oracle, self._tol, self.budget, self.known, gap=self._gap)

    def realise(self, goal: LinearGoal, outcome: Outcome[_Start]) -> _Members:
        if outcome.status == Status.INFEASIBLE:
            outcome = nearest(goal, self.oracle, outcome, self._tol, self.budget)[1]
        return outcome.members


class _LayeredModel(Source[_Members]):
    method = "exact"
    used: np.ndarray  # the options that the evaluated policy begins with
    collected: Floats  # and its totals of absolute rewards
    limit: float  # of the latest proof

    def __init__(
        self, sweeper: Sweeper, options: np.ndarray, known: list[Response[_Start]], gap: float
    ) -> None:
        self._sweeper, self._options, self.objectives = sweeper, options, sweeper.layers.objectives
        self.criterion, self.risk, self.tol = Criterion(), RiskAccount(), gap
        goal = self.linear(sweeper.goal)
        self._chooser = _Chooser(
            _Among(sweeper, options), lambda _: goal, sweeper.budget, known, sweeper.tol, gap
        )

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        linear = goal.exactly(self.objectives)
        return linear if near is None else linear.sized_for(near, np.abs(near))

    def oracle(self, goal: Goal) -> _Chooser:
        return self._chooser

    def evaluate(self, policy: _Members, goal: LinearGoal, risk: float) -> Evaluation:
        policy = [(share, each) for share, each in policy if share > 0]
        shares, starts = np.array([share for share, _ in policy]), [each.policy for _, each in policy]
        shares /= shares.sum()
        totals = shares @ np.array([each.values for _, each in policy])
        self.collected = shares @ np.array([each.absolute for _, each in policy])
        self.used, which = np.unique([each.option for each in starts], return_inverse=True)
        members = []
        for place, option in enumerate(self.used.tolist()):
            own = np.flatnonzero(which == place)
            flows = [self._sweeper.followed(starts[at])[0] for at in own]
            choices = [starts[at].sweep.choice for at in own]
            members.append(self._sweeper.layers.policy(option, choices, flows, shares[own]))
        return Evaluation(
            policy=members[0] if len(members) == 1 else MixturePolicy(tuple(members), sums_by(which, shares)),
            totals=totals,
            collected=self.collected,
            intervals=np.array([totals, totals]),
        )

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        if weights.potential is None:
            return None
        self.limit = weights.limit
        return replace(weights, potential=self._sweeper.values(weights.potential, self._options))

    def explain(
        self, goal: Goal, lead: Candidate[_Members], evaluation: Evaluation, gap: float | None
    ) -> str:
        return "The time limit ran out. Allow more time."
