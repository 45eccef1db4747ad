"""Plans on an estimated model whose episodes a limit cuts off."""

from collections.abc import Callable
from contextlib import suppress

from saddlepoint.planning.evaluation import occupancy, policy_of, strategy_of, totals
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.sources.simulator.episode_rules import EpisodeRules
from saddlepoint.sources.simulator.estimate import EstimateChooser

_MOST_WORK = 5_000_000  # outcomes times steps, past which planning step by step takes too long
_NEGLIGIBLE_LOSS = 0.01


def counting_steps(rules: EpisodeRules, outcomes: int) -> Criterion | None:
    """The criterion that counts the steps to the limit, if that is steady and affordable."""
    steps, steady = rules.lifetime
    return rules.own.until(steps) if steps and steady and steps * outcomes <= _MOST_WORK else None


def binds(rules: EpisodeRules) -> bool:
    """Whether the limit comes before the simulator's own horizon, while rewards still count."""
    steps = rules.lifetime[0]
    return steps is not None and steps != rules.own.horizon and rules.own.discount**steps >= 1e-3


def chooser_within_limit(
    rules: EpisodeRules, outcomes: int, chooser: Callable[[Criterion], EstimateChooser]
) -> EstimateChooser:
    """The chooser of stationary policies if they lose next to nothing, and else one that counts the steps."""
    if not binds(rules):
        return chooser(rules.own)
    stationary, timed = chooser(rules.as_discount), counting_steps(rules, outcomes)
    with suppress(InputError, SolverError):  # Episodes need not end, or a loop pays.
        best = (plain := chooser(rules.own)).choose().policy
        length = occupancy(best.model, best.strategy).sum() / rules.as_discount.remaining(0)
        stationary = plain if length < 1 / 2 else stationary
        # Running into a limit of our own is no way to earn anything.
        if rules.limit_is_ours and rules.lifetime[0] == rules.limit:
            return stationary
    if timed is None or rules.own.stages:
        return chooser(rules.criterion) if rules.own.stages else stationary
    exact, simple = chooser(timed), stationary.choose()
    model = simple.policy.model.changed(criterion=timed)
    earned, best_timed = (
        totals(model, strategy_of(model, policy_of(simple.policy.model, simple.policy.strategy))),
        exact.choose(),
    )
    enough = (
        simple.status == best_timed.status and exact.goal.loss(earned, best_timed.totals) <= _NEGLIGIBLE_LOSS
    )
    return stationary if enough else exact
