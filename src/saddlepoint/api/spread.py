"""`spread`: how a policy's outcomes vary from one episode to the next."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.api.alignment import aligned
from saddlepoint.api.evaluate import as_policy
from saddlepoint.learning.model_episodes import episode_totals
from saddlepoint.models.errors import InputError, whole_number
from saddlepoint.models.goal import Goal
from saddlepoint.models.limits import within_limit
from saddlepoint.models.mdp import MDP
from saddlepoint.models.mixture import MixturePolicy
from saddlepoint.models.policy import Policy, TablePolicy
from saddlepoint.models.question import Question
from saddlepoint.models.result import Result
from saddlepoint.models.spread import Spread
from saddlepoint.planning.evaluation import occupancy, strategy_of
from saddlepoint.planning.strategy import Strategy
from saddlepoint.runtime.progress import report

EPISODES, LENGTH = 10_000, 1_000
# Unless told how many episodes to run, stop after this many steps, but not before the fewest episodes.
_STEPS, _FEWEST = 30_000_000, 100
_LONGEST_EPISODE = 2_000_000
_NEGLIGIBLE = 1e-8  # a discounted episode is followed until a reward counts this little


def spread(
    source: Any,
    policy: Any,
    *,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    per_step: bool | None = None,
    episodes: int | None = None,
    length: int | None = None,
    seed: int | None = None,
) -> Spread:
    """Simulate a policy: each objective's quantiles, and the share of episodes that miss each target.

    `policy` is anything that `evaluate` takes. A `Result` brings its targets, unless others are given.
    There are 10,000 `episodes` by default, or fewer if they are very long. For long-run averages, an
    outcome is the mean over `length` steps (1,000 by default) of a process that has long been running.
    """
    if isinstance(policy, str | os.PathLike):
        from saddlepoint.formats.saving import load

        policy = load(policy)
    goal = policy.goal if isinstance(policy, Result) else Goal()
    if at_least or at_most:
        goal = replace(goal, targets=Goal.parse({"at_least": at_least, "at_most": at_most}).targets)
    elif goal.targets and per_step not in (None, goal.per_step):
        raise InputError("per_step would change the units of the result's targets: state the targets too.")
    goal = goal if per_step is None else replace(goal, per_step=per_step)
    if episodes is not None:
        within_limit("simulated episodes", episodes := whole_number(episodes, "episodes"))
    rng = np.random.default_rng(None if seed is None else whole_number(seed, "seed", least=0))
    if not isinstance(source, MDP):
        raise InputError(f"spread needs a model to simulate, not a {type(source).__name__}.")
    model = source.including(policy.values) if isinstance(policy, Result) else source
    model = Question.pose(model, goal).model if goal.targets else model
    return _on_model(
        model, as_policy(policy, model.states, model.actions, model.terminal), goal, episodes, length, rng
    )


def _on_model(
    model: MDP, policy: Policy, goal: Goal, episodes: int | None, length: int | None, rng: np.random.Generator
) -> Spread:
    if length is not None and not model.average:
        raise InputError("length is for long-run averages: this model's episodes have their own.")
    if model.average:
        within_limit(
            "steps in a horizon", length := whole_number(LENGTH if length is None else length, "length")
        )
    needed = length or model.horizon or _steps_that_count(model.discount)
    limit = int(min(needed, _LONGEST_EPISODE))
    members, shares = (
        (policy.members, policy.shares) if isinstance(policy, MixturePolicy) else ((policy,), [1.0])
    )
    runners = [_runner(model, member) for member in members]
    wanted, batches, steps, unfinished = episodes or EPISODES, [], 0, 0
    done = 0
    while done < wanted and (episodes or done < _FEWEST or steps < _STEPS):
        report("simulating episodes", done, wanted)
        # Batches are about as long as one look at Ctrl-C allows.
        count = min(wanted - done, max(1, _LONGEST_EPISODE * done // steps if steps else 1))
        for (strategy, start), own in zip(runners, rng.multinomial(count, shares), strict=True):
            totals, taken, stopped = episode_totals(model, strategy, start, own, limit, rng)
            batches.append(totals)
            steps, unfinished = steps + taken, unfinished + stopped
        done += count
    unit = 1 / length if length else Question(model, goal).unit
    outcomes = dict(zip(model.objectives, unit * np.concatenate(batches).T, strict=True))
    return Spread(outcomes=outcomes, goal=goal, length=length, cut_off=unfinished * (limit < needed))


def _steps_that_count(discount: float) -> float:
    return math.inf if discount == 1 else math.ceil(math.log(_NEGLIGIBLE, discount)) if discount else 1


def _runner(model: MDP, policy: Policy) -> tuple[Strategy, np.ndarray]:
    """The policy on the model's pairs, and (S,) where its episodes begin."""
    if not isinstance(policy, TablePolicy):
        raise InputError("This policy is for measured states, not a model's. Run it in its simulator.")
    strategy = strategy_of(model, aligned(policy, model))
    if not model.average:
        return strategy, model.needed_start
    return strategy, np.bincount(model.pairs.state, occupancy(model, strategy).clip(0))
