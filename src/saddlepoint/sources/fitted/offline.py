"""Learning from a log whose states are measurements: estimates, and never a verdict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.policies.continuous import Signature
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fitted.dynamics import FittedDynamics
from saddlepoint.sources.fitted.grid_fit import GridFit
from saddlepoint.sources.fitted.iteration import Fit, FitSetting
from saddlepoint.sources.fitted.mixtures import Members, MixtureChooser
from saddlepoint.sources.fitted.regressor_fit import RegressorFit, check_regressor
from saddlepoint.sources.fitted.trees import DecisionTreeRegressor, StandardUnits, inputs_from
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.transitions import Transitions
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.source import Evaluation, Source

_MOST_ROWS = 60_000
_MOST_POLICIES = 16
_EPISODES = 1_000
_LONGEST_EPISODE = 5_000
_NEGLIGIBLE = 1e-3  # the discounted weight of the steps that an imagined episode leaves out
_RARE = 0.05  # an action is left alone where it was taken less often than this, beside the commonest


class FittedLog(Source[Members[Policy]]):
    """Dynamics fitted to the log, with only the actions that it shows in similar states."""

    method = "fitted"

    def __init__(self, log: LogSummary, discount: float | None, seed: int | None, regressor: object) -> None:
        self._log, self.objectives, self.criterion = log, log.objectives, Criterion.checked(discount)
        self.risk, self._ranges = RiskAccount(), Ranges.given(log.objectives).widened(log.extremes)
        steps, signature = log.measurements(), Signature(tuple(log.state_columns), log.actions)
        self._starts = (
            steps.states[steps.first] if log.start is None else np.array([signature.read(log.start)])
        )
        horizon = self.criterion.steps_until(_NEGLIGIBLE)
        if self.criterion.discount == 1:
            horizon = np.diff(np.flatnonzero(steps.first), append=len(steps)).max()
        self._rng, self._regressor = np.random.default_rng(seed), regressor
        self._steps = steps.rows(self._rng.permutation(len(steps))[:_MOST_ROWS])
        self._behaviour = _BehaviourPolicy(self._steps, len(log.actions))
        self._setting = FitSetting(
            signature, self.criterion.discount, int(min(_LONGEST_EPISODE, horizon)), self._behaviour.covers
        )
        self._chooser: MixtureChooser[Policy] | None = None

    @property
    def steps(self) -> int:
        return self._log.rows

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._ranges.linear(goal, self.criterion, near)

    def oracle(self, goal: Goal) -> MixtureChooser[Policy]:
        if self._chooser is None:
            self._imagined = oracle = _ImaginedOracle(
                self._steps, self._setting, self._starts, self._rng, self._regressor
            )
            self._chooser = MixtureChooser(oracle, lambda _: self.linear(goal), oracle, tol=1e-3, gap=1e-2)
        return self._chooser

    def evaluate(self, policy: Members[Policy], goal: LinearGoal, risk: float) -> Evaluation:
        finding = f"The estimates {'meet' if goal.margin(policy.totals) > -1e-3 else 'miss'} the targets"
        finding = finding if len(goal.levels) else "The values are estimates"
        return Evaluation(
            policy=MixturePolicy(tuple(policy.members), policy.shares),
            totals=policy.totals,
            intervals=None,
            objection=self._log.objection
            or f"{finding}, but a log with continuous states gives no certificate either way. "
            "Try result.closest on fresh episodes with evaluate.",
            assumptions=(
                f"The values come from {_EPISODES:,} episodes of up to {self._setting.horizon:,} steps in "
                f"dynamics fitted to {len(self._steps):,} rows of the log. The policy was chosen on the same "
                "fit, so they may flatter it.",
                "The state columns hold everything that bears on what happens next, and on the "
                "logged actions.",
            ),
            warnings=self._log.warnings,
            behaviour=self._imagined.totals(lambda states: self._behaviour.draw(states, self._rng)),
        )

    def explain(
        self, goal: Goal, lead: Candidate[Members[Policy]], evaluation: Evaluation, gap: float | None
    ) -> str:
        return str(evaluation.objection)


class _BehaviourPolicy:
    """How often the log takes each action in states like a given one."""

    def __init__(self, steps: Transitions, n_actions: int) -> None:
        self._units = StandardUnits(steps.states)
        tree = DecisionTreeRegressor(min_samples_leaf=20 * n_actions, random_state=0)
        self._tree = tree.fit(self._units.standard(steps.states), np.eye(n_actions)[steps.action])

    def _shares(self, states: Floats) -> Floats:
        inputs = inputs_from(self._units.standard(states))
        return self._tree.predict(inputs, check_input=False).reshape(len(states), -1)

    def covers(self, states: Floats) -> Mask:
        shares = self._shares(states)
        return shares >= _RARE * shares.max(axis=1, keepdims=True)

    def draw(self, states: Floats, rng: np.random.Generator) -> np.ndarray:
        return (self._shares(states).cumsum(axis=1)[:, :-1] < rng.random((len(states), 1))).sum(axis=1)


class _ImaginedOracle(Budget, Oracle[Policy]):
    """Measures each policy in the fitted dynamics, with the same luck. As a budget, it counts policies."""

    def __init__(
        self,
        steps: Transitions,
        setting: FitSetting,
        starts: Floats,
        rng: np.random.Generator,
        regressor: Any,
    ) -> None:
        if regressor is not None:
            check_regressor(regressor)
        self._fit: Fit = (
            GridFit(steps, setting, rng)
            if regressor is None
            else RegressorFit(steps, setting, rng, regressor)
        )
        self._dynamics, self._setting = FittedDynamics(steps, setting.n_actions, rng), setting
        self._starts, self._seed, self._found = rng.choice(starts, _EPISODES), rng.integers(2**63), 0
        seen = np.vstack([steps.states, steps.next_states])
        self._box = seen.min(axis=0), seen.max(axis=0)

    def remains(self) -> bool:
        return self._found < _MOST_POLICIES

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Policy]:
        self._found += 1
        policy = self._fit.best(weights)
        return Response(policy, self.totals(policy.choose_all))

    def totals(self, choose: Callable[[Floats], np.ndarray]) -> Floats:
        """(J,) the mean over imagined episodes. The chance of having ended lowers the weight of each."""
        luck, states = np.random.default_rng(self._seed), self._starts
        worth, totals = np.full(_EPISODES, 1 / _EPISODES), []
        for step in range(self._setting.horizon):
            states, rewards, ending = self._dynamics.step(
                states, choose(states), step, luck.random(_EPISODES)
            )
            states = states.clip(*self._box)
            totals.append(worth @ rewards)
            worth *= self._setting.discount * (1 - ending)
            if worth.sum() < _NEGLIGIBLE:
                break
        return np.sum(totals, axis=0)
