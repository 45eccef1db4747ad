"""A given policy's values in an environment."""

from typing import Any

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Values
from saddlepoint.sources.simulator.judge import Judge, Trial
from saddlepoint.sources.simulator.sampler import Terms, sampling

_STEPS = 100_000


def evaluate_by_sampling(source: Any, policy: Any, per_step: bool, terms: Terms) -> Values:
    """`policy` is a `Policy` or a function of the observation."""
    goal, steps = Goal(per_step=per_step), terms.get("steps")
    with sampling(
        source, goal, terms | {"steps": _STEPS if steps is None else steps}, counting=False
    ) as sampler:
        evidence = sampler.check(policy, sampler.left)
        if not evidence.episodes:
            raise InputError(f"An episode can take {sampler.length:,} steps: give more steps than that.")
        risk = (1 - sampler.confidence) / (2 * len(sampler.objectives))
        return Judge(sampler, goal).values(Trial(policy, risk, evidence))
