"""Learning from a log whose states are measurements: estimates, and never a verdict."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.policies.continuous import Signature
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fitted.dynamics import Dynamics
from saddlepoint.sources.fitted.grid_fit import GridFit
from saddlepoint.sources.fitted.iteration import Fit, Setting
from saddlepoint.sources.fitted.regressor_fit import RegressorFit, check_regressor
from saddlepoint.sources.fitted.transitions import Transitions
from saddlepoint.sources.fitted.trees import DecisionTreeRegressor, Units, inputs_from
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.targets.play import play

_MOST_ROWS = 60_000
_MOST_POLICIES = 16
_EPISODES = 1_000
_LONGEST_EPISODE = 5_000
_NEGLIGIBLE = 1e-3  # the discounted weight of the steps that an imagined episode leaves out
_RARE = 0.05  # an action is left alone where it was taken less often than this, beside the commonest


def learn_from_measurements(
    log: LogSummary, goal: Goal, *, discount: float | None, seed: int | None = None, regressor: Any = None
) -> Result:
    """Play the target game on dynamics fitted to the log, with actions that it shows in similar states."""
    discount, rng, goal = (
        Criterion.checked(discount).discount,
        np.random.default_rng(seed),
        goal.complete(log.objectives),
    )
    steps, unit = log.measurements(), Criterion(discount).unit(goal.per_step)
    linear = goal.linear(log.objectives, np.abs(steps.rewards).max(axis=0), unit)
    signature = Signature(tuple(log.state_columns), log.actions)
    starts = steps.states[steps.first] if log.start is None else np.array([signature.read(log.start)])
    horizon = _horizon(steps, discount)

    steps = steps.rows(rng.permutation(len(steps))[:_MOST_ROWS])
    behaviour = _BehaviourPolicy(steps, len(log.actions))
    setting = Setting(signature, discount, horizon, behaviour.covers)
    oracle = _ImaginedOracle(steps, setting, starts, rng, regressor)
    outcome = play(linear, oracle, 1e-3, oracle, gap=1e-2)
    shares, members = zip(*outcome.members, strict=True)

    def named(totals: Floats) -> dict[str, float]:
        return dict(zip(log.objectives, (unit * totals).tolist(), strict=True))

    finding = f"The estimates {'meet' if outcome.status == Status.MET else 'miss'} the targets"
    finding = finding if goal.targets else "The values are estimates"
    return Result(
        status=Status.UNDECIDED,
        goal=goal,
        closest=MixturePolicy(tuple(each.policy for each in members), np.array(shares)),
        values=named(outcome.mixture.totals),
        margin=linear.margin(outcome.mixture.totals) if goal.targets else None,
        reason=f"{finding}, but a log with continuous states gives no certificate either way. "
        "Try result.closest on fresh episodes with evaluate, or bin the states.",
        steps=log.rows,
        assumptions=(
            f"The values come from {_EPISODES:,} episodes of up to {horizon:,} steps in dynamics fitted to "
            f"{len(steps):,} rows of the log. The policy was chosen on the same fit, so they may flatter it.",
            "The state columns hold everything that bears on what happens next, and on the logged actions.",
        ),
        warnings=tuple(log.warnings),
        method="fitted",
        criterion=Criterion(discount),
        behaviour=named(oracle.totals(lambda states: behaviour.draw(states, rng))),
    )


def _horizon(steps: Transitions, discount: float) -> int:
    if discount == 1:
        return min(_LONGEST_EPISODE, int(np.diff(np.flatnonzero(steps.first), append=len(steps)).max()))
    return min(_LONGEST_EPISODE, math.ceil(math.log(_NEGLIGIBLE) / math.log(max(discount, _NEGLIGIBLE))))


class _BehaviourPolicy:
    """How often the log takes each action in states like a given one."""

    def __init__(self, steps: Transitions, n_actions: int) -> None:
        self._units = Units(steps.states)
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


class _ImaginedOracle(Budget):
    """Measures each policy in the fitted dynamics, with the same luck. As a budget, it counts policies."""

    def __init__(
        self, steps: Transitions, setting: Setting, starts: Floats, rng: np.random.Generator, regressor: Any
    ) -> None:
        if regressor is not None:
            check_regressor(regressor)
        self._fit: Fit = (
            GridFit(steps, setting, rng)
            if regressor is None
            else RegressorFit(steps, setting, rng, regressor)
        )
        self._dynamics, self._setting = Dynamics(steps, setting.n_actions, rng), setting
        self._starts, self._seed, self._found = rng.choice(starts, _EPISODES), rng.integers(2**63), 0
        seen = np.vstack([steps.states, steps.next_states])
        self._box = seen.min(axis=0), seen.max(axis=0)

    def remains(self) -> bool:
        return self._found < _MOST_POLICIES

    def best_response(self, weights: Floats, accuracy: float) -> Response:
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
