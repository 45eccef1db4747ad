"""A CVaR that is sought, such as the mean of the highest 5 % held up.

It is the most that any 5 % of the episodes can average. So at its end each episode is counted or not, as one
more action, and a hidden pair of targets makes the chance of being counted 5 %.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.memory import LISTING
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import frozen, offsets, owners
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.quantities import CVaR, parse
from saddlepoint.problems.risks import side_of
from saddlepoint.results.memory_certificate import counted_in
from saddlepoint.results.result import Certificate, Result, Values
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.product import Product

_ROUNDING = 1e-14  # of the price of being counted, which `verify` turns into a threshold


def seeking(product: Product, solver: Solver) -> Solver:
    """A solver for parts of the product, in which each tally that lists a total pays its CVaR."""
    memory, sought = product.memory, {}
    for column, tally in enumerate(memory.tallies, 2 + len(memory.events)):
        if tally.purpose == LISTING and isinstance(risk := parse(tally.name, product.base.objectives), CVaR):
            totals = tally.width * product.rows[:, column] + tally.charges[0]
            sought[tally.name] = risk.share, side_of(risk) * totals / risk.share
    if not sought:
        return solver

    def solve(model: MDP, goal: Goal) -> Result:
        shares = {counted_in(name)[0]: share for name, (share, _) in sought.items()}
        hidden = [
            Target(name, kind, share) for name, share in shares.items() for kind in ("at_most", "at_least")
        ]
        result = solver(_counting(model, sought), replace(goal, targets=(*goal.targets, *hidden)))
        return replace(
            result,
            closest=_before_the_end(result.closest, model),
            values=Values({name: value for name, value in result.values.items() if name not in shares}),
            prices={key: price for key, price in result.prices.items() if key[0] not in shares},
            certificate=result.certificate and _restated(result.certificate, shares, model),
        )

    return solve


def _counting(model: MDP, sought: dict[str, Any]) -> MDP:
    """Each terminal state has an action for each set of tails to be counted in, which leads to a new one."""
    pairs, size, ways = model.pairs, len(model.states), 2 ** len(sought)
    edges = offsets(np.where(model.terminal[pairs.state], ways, 1))
    old = owners(edges)
    way, ending = np.arange(len(old)) - edges[old], old[model.terminal[pairs.state[old]]]
    counted = way >> np.arange(len(sought))[:, None] & 1
    rewards = np.vstack([pairs.rewards[:, old], counted])
    for (name, (_, worth)), own in zip(sought.items(), counted, strict=True):
        rewards[model.objectives.index(name)] = own * worth[pairs.state[old]]
    return model.changed(
        states=Labels(range(size + 1), "state"),
        actions=Labels(range(max(len(model.actions), ways)), "action"),
        objectives=(*model.objectives, *(counted_in(name)[0] for name in sought)),
        start=frozen(np.append(model.needed_start, 0)),
        pairs=Pairs(
            np.append(edges[pairs.first_pair], len(old) + 1).astype(np.int32),
            np.append(pairs.action[old] + way, 0).astype(np.int32),
            offsets(np.append(np.diff(pairs.first_outcome)[old].clip(1), 0)),
            np.insert(pairs.successor, pairs.first_outcome[ending], size),
            np.insert(pairs.probability, pairs.first_outcome[ending], 1.0),
            np.pad(rewards, ((0, 0), (0, 1))),
        ),
    )


def _before_the_end(table: Any, model: MDP) -> TablePolicy:
    state = owners(table.first_entry[:-1])
    over = model.terminal[state]
    kept = np.flatnonzero(~over | (np.diff(state, prepend=-1) > 0))
    return TablePolicy(
        model.states,
        model.actions,
        offsets(np.bincount(state[kept])),
        table.action[kept] * ~over[kept],
        np.where(over[kept], 1.0, table.probability[kept]),
        model.terminal,
    )


def _restated(certificate: Certificate, shares: dict[str, float], model: MDP) -> Certificate:
    """The ends are paid on arrival, and the hidden targets' numbers are taken into the values."""
    weights, level = dict(certificate.weights), 0.0
    for name, share in shares.items():
        price = weights[name, "at_most"] = weights[name, "at_most"] - weights.pop((name, "at_least"))
        level += price * share + _ROUNDING * abs(price)
    values = np.where(model.terminal, 0.0, certificate.values[:-1] + level)
    ranks = None if certificate.ranks is None else certificate.ranks[:-1]
    return replace(certificate, weights=weights, values=values, ranks=ranks)
