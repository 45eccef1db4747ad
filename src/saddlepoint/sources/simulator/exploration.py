"""Explores optimistically: where little is known, and above all where that matters to the goal."""

import numpy as np

from saddlepoint.planning.evaluation import occupancy
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.runtime.progress import listening
from saddlepoint.sources.simulator.estimate import SimulatorModel
from saddlepoint.sources.simulator.sampler import Sampler


def explore(sampler: Sampler, steps: int, weights: Floats | None, evenly: bool = False) -> None:
    """Take about `steps` steps, in rounds that stay short for as long as they find new pairs.

    `weights` on the objectives say what matters. With None, everything does alike. `evenly` takes more
    care to leave no pair behind, because a bound on all policies is only as good as its least tried pair.
    """
    last, known, size = sampler.used + min(steps, sampler.left), -1, 0.0
    while sampler.used < last:
        estimate = SimulatorModel(sampler)
        tried = int(np.count_nonzero(estimate.tries))
        growth = 0.25 if tried > 1.02 * known >= 0 else 1.0
        size, known = max(growth * sampler.memory.steps, 400, 4 * sampler.typical), tried
        left = last - sampler.used
        length = max(50, round(4 / (1 - sampler.discount))) if sampler.discount < 1 else sampler.length
        taken = left if 1.5 * size > left else int(size)
        policies = explorers(sampler, estimate, weights)
        if evenly:
            policies = policies[1::2] + _covering(estimate, taken, 1 - 2 / length if length > 4 else 0.5)
        sampler.explore(policies, taken, length)


def _covering(estimate: SimulatorModel, steps: int, patience: float, count: int = 14) -> list[TablePolicy]:
    """Policies that share `steps`, each making for what those before it will have left least tried."""
    model, tries, policies = estimate.mdp(Criterion(patience)), estimate.tries + 1, []
    for _ in range(count):
        choice = _best(estimate, 1 / tries**2, patience)
        policies.append(_straying(estimate, choice, 0.2))
        flows = occupancy(model, Strategy.always(choice))
        tries = tries + steps / count * flows / max(flows[:-1].sum(), 1)
    return policies


def explorers(sampler: Sampler, estimate: SimulatorModel, weights: Floats | None) -> list[TablePolicy]:
    """Policies that make for rarely tried pairs, and that are best if every estimate is a little too low."""
    tries, patience = estimate.tries, min(max(sampler.discount, 0.9), 1 - 1 / max(sampler.length, 10), 0.999)
    novelty = np.where(tries > 0, 1 / (1 + tries), 1 / (1 - patience))
    curious = _best(estimate, novelty, patience)
    if weights is None:
        return [_straying(estimate, curious, 0.0), _straying(estimate, curious, 0.5)]
    low, high = sampler.ranges.guessed.span(weights)
    spread, discount = float(high - low) or 1.0, min(patience, sampler.discount)
    hopes = np.where(
        tries > 0,
        estimate.pairs.weighted(weights) + spread / np.sqrt(tries.clip(1)),
        (high + spread) / (1 - discount),
    )
    hopeful = _best(estimate, hopes, discount)
    return [
        _straying(estimate, choice, share)
        for choice, share in ((curious, 0.0), (hopeful, 0.0), (curious, 0.5), (hopeful, 0.3))
    ]


def _best(estimate: SimulatorModel, rewards: Floats, discount: float) -> np.ndarray:
    rewards[-1] = 0
    model = estimate.mdp(Criterion(discount), rewards=rewards[None])
    with listening(None):
        return oracle_for(model).plan(np.ones(1), lambda values: 1e-2 * np.abs(values).mean()).choice


def _straying(estimate: SimulatorModel, choice: np.ndarray, share: float) -> TablePolicy:
    """Follows `choice`, but prefers rare actions for a `share` of the steps. Untried ones come first."""
    state, tries = estimate.pairs.state, estimate.tries
    untried = sums_by(state, tries == 0)[state] > 0
    # A little of everything, so that an untried action that goes nowhere does not hold the episode.
    rare = np.where(untried, np.where(tries == 0, 1, 0.1), 1 / (1 + tries) ** 2)
    straying = np.where(untried, 0.9, share)
    flow = straying * rare / sums_by(state, rare)[state]
    flow[choice] += 1 - straying[choice]
    return estimate.policy(Strategy.from_flows(state, np.arange(len(state)), flow, choice))
