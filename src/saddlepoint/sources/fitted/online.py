"""Learning from a simulator whose states are measurements, or with a user's own learner."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.continuous import Signature, measurements, numbered
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.results.result import CurvePoint, Result
from saddlepoint.sources.fitted.candidates import MeasuringOracle
from saddlepoint.sources.fitted.episodes import Episodes
from saddlepoint.sources.fitted.own_learner import Learner, OwnOracle
from saddlepoint.sources.fitted.training import Training
from saddlepoint.sources.fitted.transitions import Transitions
from saddlepoint.sources.simulator.judge import Judge
from saddlepoint.sources.simulator.sampler import Terms, sampling

_LOOKS = 8  # at the check, which ends as soon as every target is shown to hold


def learn_fitted(
    simulator: Any,
    goal: Goal,
    terms: Terms,
    resume: Any,
    *,
    regressor: Any = None,
    learner: Learner | None = None,
) -> Result:
    """Search for a mixture that meets the targets, and let fresh episodes alone give the verdict."""
    if not isinstance(simulator, Simulator):
        raise InputError("A model's states are labels, not measurements: leave the method out.")
    if learner is not None and (regressor is not None or resume is not None):
        raise InputError("regressor and resume do not apply to a learner of your own.")
    with sampling(simulator, goal, terms, counting=False) as sampler:
        judge, signature = Judge(sampler, goal), None if learner is not None else _signature(simulator)
        episodes = Episodes(sampler, signature, resume)
        oracle: MeasuringOracle
        if signature is None:
            assert learner is not None
            oracle = OwnOracle(episodes, learner, listed=terms.get("actions") is not None)
        else:
            from saddlepoint.sources.fitted.oracle import FittedOracle

            if resume is not None:
                _continue_from(resume, episodes, signature)
            oracle = FittedOracle(episodes, signature, regressor)
        try:
            return _checked(judge, Training(judge, oracle), episodes)
        except (Exception, KeyboardInterrupt) as error:
            if episodes.kept:
                error.experience = episodes.experience()  # type: ignore[union-attr]
                error.add_note("The experience so far is in this error's .experience: pass it as resume.")
            raise


def _checked(judge: Judge, training: Training, episodes: Episodes) -> Result:
    sampler, policy = judge.sampler, training.run().policy
    steps = sampler.left // _LOOKS + 1
    trial = judge.try_out(policy, steps if judge.goal.objective else min(steps, sampler.used // 4))
    while not judge.holds(trial) and sampler.left >= sampler.length:
        judge.go_on(trial, min(steps, int(trial.evidence.steps) + 1))
    curve = tuple(
        CurvePoint(used, dict(zip(sampler.objectives, (sampler.unit * totals).tolist(), strict=True)))
        for used, totals in training.history
    )
    result = judge.result(
        trial, "fitted", curve=curve, experience=episodes.experience() if episodes.kept else None
    )
    if not trial.evidence.episodes:
        result = replace(result, values=curve[-1].values)
    if result.reason is None:
        return result
    return replace(result, reason=f"{result.reason} This method cannot prove that targets are infeasible.")


def _signature(simulator: Simulator) -> Signature:
    observation, space = simulator.reset(0), simulator.action_space
    if simulator.allowed() is not None:
        raise InputError(
            "The fitted method cannot follow action masks. Let the environment replace actions that it bars."
        )
    try:
        names = numbered(len(measurements(observation)))
    except (TypeError, ValueError):
        raise InputError(
            f"The fitted method needs observations that are numbers, not {quoted(observation)}."
        ) from None
    if not isinstance(simulator.raw_action(simulator.actions[0]), np.ndarray):
        return Signature(names, simulator.actions)
    shaped = Labels((as_label(np.reshape(label, space.shape)) for label in simulator.actions), "action")
    return Signature(names, shaped, space.dtype.name)


def _continue_from(earlier: Any, episodes: Episodes, signature: Signature) -> None:
    sampler = episodes.sampler
    if not (
        isinstance(earlier, Transitions)
        and earlier.states.shape[1] == len(signature.names)
        and earlier.rewards.shape[1] == len(sampler.objectives)
        and earlier.action.max() < len(signature.actions)
    ):
        raise InputError(
            "resume must come from the fitted method, on the same measurements, actions and objectives."
        )
    episodes.spend(0, earlier.rewards)
    # The same seed must not lead the check back to episodes that were learned from.
    sampler.rng = np.random.default_rng([int(sampler.rng.integers(2**63)), len(earlier)])
