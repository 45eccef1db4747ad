"""`learn` by Q-learning or by minimax-Q on the target game: train, then check the policy like any other."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.state_action_index import NOBODY
from saddlepoint.results.result import Result
from saddlepoint.sources.simulator.judge import Judge, Trial
from saddlepoint.sources.simulator.sampler import Sampler, Terms, sampling
from saddlepoint.sources.simulator.unseen import as_checked
from saddlepoint.td import agent
from saddlepoint.td.interpreted import interact
from saddlepoint.td.learner import Learner
from saddlepoint.td.q_tables import QTables
from saddlepoint.td.solo import Solo

# The shares of the steps that go to the check, where there are targets and where it only measures.
_FOR_TARGETS, _FOR_VALUES = 0.5, 0.1


def learn_temporal(
    source: Any, goal: Goal, terms: Terms, earlier: Any, method: str, step_size: Any, exploration: Any
) -> Result:
    with sampling(source, goal, terms) as sampler:
        agent.require_suitable(method, goal, sampler.discount)
        judge, learner = Judge(sampler, goal), Learner(method, 1, sampler.discount, step_size, exploration)
        if earlier is not None:
            _resume(sampler, earlier, goal, method)
        share = _FOR_TARGETS if goal.targets else _FOR_VALUES
        steps = sampler.left - min(sampler.left // 2, max(int(share * sampler.left), 4 * sampler.length))
        if model := sampler.model:
            model = model.changed(criterion=replace(model.criterion, discount=sampler.discount))
            tables = agent.train_on_model(learner, model, goal, earlier, steps, sampler.rng)
            policy = agent.learned_policy(tables, model.terminal)
        else:
            tables = _train_on_environment(learner, judge, earlier, steps)
            terminal = np.zeros(len(tables.index.states), np.bool_)
            policy = replace(agent.learned_policy(tables, terminal), unseen_action=0)
        sampler.used += steps
        try:
            trial = judge.try_out(policy, sampler.left)
        except BaseException as error:
            vars(error)["experience"] = _kept(tables, sampler)
            raise
        state_values, q_values = agent.objective_values(tables, goal, policy.terminal)
        trial.policy = as_checked(policy, sampler.memory.experience)
        if state_values is not None and q_values is not None:
            new = len(trial.policy.states) - len(policy.states)
            state_values = np.pad(state_values, (0, new), constant_values=np.nan)
            q_values = np.pad(q_values, ((0, new), (0, 0)), constant_values=np.nan)
        result = judge.result(
            trial, method, state_values=state_values, q_values=q_values, experience=_kept(tables, sampler)
        )
        return replace(result, reason=_why_missed(judge, trial, method) or result.reason)


def _resume(sampler: Sampler, earlier: Any, goal: Goal, method: str) -> None:
    if not isinstance(earlier, QTables) or earlier.method != method:
        raise InputError(
            f"resume was not learned by `learn` with {method}, so it cannot go on by that method."
        )
    if (earlier.goal, earlier.discount) != (goal, sampler.discount):
        raise InputError(
            "resume holds the Q-values of another goal or discount. "
            "Only the default method answers a new goal from the same experience."
        )
    if earlier.extremes is None or earlier.extremes.shape != sampler.memory.extremes.shape:
        raise InputError("resume comes from a simulator with other objectives.")
    sampler.memory.extremes, sampler.memory.checks = earlier.extremes, earlier.checks
    # With the same seed, the run must not see the same episodes again.
    sampler.rng = np.random.default_rng([int(sampler.rng.integers(2**63)), earlier.steps, earlier.checks])


def _train_on_environment(learner: Learner, judge: Judge, earlier: QTables | None, steps: int) -> QTables:
    sampler, goal = judge.sampler, judge.goal
    linear, columns, levels = judge.linear(), NOBODY, [0.0]
    if learner.method == "minimax-q":
        columns, levels = Labels(map(str, goal.targets), "action"), linear.levels.tolist()
    rows = zip(agent.reward_weights(linear).tolist(), levels, strict=True)
    payoffs = [(weights, level, (1 - sampler.discount) * level) for weights, level in rows]
    world = Solo(
        sampler.source, payoffs, columns, int(sampler.rng.integers(2**31)), earlier.index if earlier else None
    )
    learner.begin(world.index.so_far(), earlier)

    def learned() -> QTables:
        seen = np.vstack([sampler.memory.extremes, world.extremes()])
        sampler.memory.extremes = np.array([seen.min(axis=0), seen.max(axis=0)])
        return _kept(replace(learner.saved(world.index.so_far()), goal=goal), sampler)

    try:
        interact(learner, world, steps, sampler.rng)
    except BaseException as error:
        vars(error)["experience"] = learned()
        raise
    return learned()


def _kept(tables: QTables, sampler: Sampler) -> QTables:
    return replace(tables, extremes=sampler.memory.extremes, checks=sampler.memory.checks)


def _why_missed(judge: Judge, trial: Trial, method: str) -> str | None:
    """Where the policy clearly misses a target, more steps of the same method may never help."""
    goal, evidence = judge.linear(), trial.evidence
    missed = np.flatnonzero(goal.rows @ evidence.means + 3 * evidence.errors(goal.rows) < goal.levels)
    if not evidence.episodes or not len(missed):
        return None
    if method == "minimax-q":
        cause = "The target game's opponent is stronger than the targets, so other policies may meet them"
    else:
        cause = "Q-learning pursues one reward and rules out no other policy"
    return f"The policy's episodes miss {judge.goal.targets[missed[0]]}. {cause}: try the default method."
