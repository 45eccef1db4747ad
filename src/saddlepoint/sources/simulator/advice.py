"""Says why a policy's episodes leave the targets undecided, and what would settle it."""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.upper_bound import best_total, bound_on_all

_RESUME = "Pass this result as resume, and no step is lost."
_AGAIN = "Then run it again."
_SPARE = 0.5  # of a whole check, for estimates that move. A run that is settled takes no more


def why_not(
    sampler: Sampler, goal: Goal, linear: LinearGoal, evidence: Evidence, risk: float, continues: bool
) -> str:
    """If the check `continues` in a resumed run, the advice counts on that."""
    if advice := sampler.ranges.advice(linear.rows, totals_will_do=evidence.all_whole):
        finding = "meet" if linear.margin(evidence.means) >= 0 else "miss"
        return f"The estimates {finding} the targets. {advice} {_RESUME if continues else _AGAIN}"
    if sampler.promises(evidence, linear, risk):
        return sampler.rules.overrun()
    short = (sampler.lower(evidence, linear, risk) - linear.levels) / linear.sizes
    slacks, values = linear.slacks(evidence.means), sampler.criterion.unit(goal.per_step) * evidence.means
    target = goal.targets[tight := int(np.argmin(slacks if slacks.min() < 0 else short))]
    measured = target.measure(dict(zip(sampler.objectives, values, strict=True)))
    opening = f"The policy's {target.name} is about {number(measured, 4)}"
    if linear.levels[tight] == best_total(sampler, linear.rows[tight]):
        return (
            f"{opening}. No policy can do better than {target.number:g}, and no number of steps "
            "shows that a miss never happens. Leave the target a little room."
        )
    if (needed := sampler.steps_to_settle(evidence, linear, risk)) < np.inf:
        more = needed + _SPARE * (evidence.steps + needed) + 2 * sampler.length
        way = (
            f"About {rough_count(more)} more steps would settle it, with this result as resume."
            if continues
            else f"A new run of about {rough_count(sampler.budget * (1 + more / evidence.steps))} steps "
            "would settle it."
        )
        limit = " So may an episode_limit, which narrows what an episode could pay."
        return (
            f"{opening}, too near to {target.number:g} to be sure. {way}{limit * sampler.rules.limit_is_ours}"
        )
    if slacks.min() >= 0:
        return (
            f"{opening}, but what could be paid after episodes are cut off leaves {target.number:g} "
            "in doubt. More steps allow longer episodes; or give an episode_limit, to end totals there."
        )
    return (
        f"{opening}, which misses {target.number:g}. Other policies are not ruled out: "
        f"{rough_count(3 * max(sampler.budget, evidence.steps))} more steps may find one."
    )


def to_refute(
    sampler: Sampler, targets: LinearGoal, multipliers: Floats, risk: float | None, continues: bool
) -> str:
    """What "infeasible" still needs. Without a `risk`, no number of steps would do."""
    needs = []
    if not sampler.markov:
        needs.append('If the observation is the whole state, add assume=["markov"] (--assume markov).')
    if cut := sampler.rules.undeclared_cut:
        needs.append(
            f"The environment cut episodes off within {cut:,} steps, without declaring a limit. "
            f"If it always does, add episode_limit={cut} (--episode-limit {cut})."
        )
    if advice := sampler.ranges.advice(-(multipliers @ targets.rows)[None], totals_will_do=False):
        return " ".join([*needs, advice, _RESUME if continues else _AGAIN])
    for times in 2.0 ** np.array([0.001, 1, 2, 3, 4, 6, 8, 10, 14]):
        if risk and bound_on_all(sampler, targets, multipliers, risk, times).limit < 0:
            more = rough_count(max(times - 1, 0.1) * sampler.memory.steps)
            return " ".join([*needs, f"About {more} more steps would {'then ' * bool(needs)}settle it."])
    return " ".join(needs)


def rough_count(steps: float) -> str:
    return f"{float(f'{steps:.2g}'):,.0f}"
