"""A product as something to simulate: each outcome pays what it would in an episode."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.memory import Memory
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.risk.product import Product, unfold


def by_outcome(product: Product, discounted: bool) -> MDP:
    """Its chances pay 1 when they come true. A terminal state ends the episode under any criterion."""
    base, pairs, memory, rows = product.base, product.model.pairs, product.memory, product.rows
    state, step = rows[:, :2].T.astype(np.intp)
    lengths = np.diff(pairs.first_outcome) * ((product.source >= 0) | (pairs.state == 0) | base.average)
    edges = offsets(lengths)
    pair = owners(edges)
    place = np.arange(len(pair)) - edges[pair]
    kept, source, here = pairs.first_outcome[pair] + place, product.source[pair], pairs.state[pair]
    there, moving = pairs.successor[kept], source >= 0
    paid = base.pairs.rewards[:, source] * moving
    if base.pairs.outcome_rewards is not None:
        paid[:, moving] = base.pairs.outcome_rewards[:, (base.pairs.first_outcome[source] + place)[moving]]
    if base.final is not None:
        ended = base.terminal[state[there]]
        last = moving & ~ended & (step[there] == (base.criterion.stages or -1))
        paid += base.final[:, state[there]] * (base.discount * last + ((here == 0) & ended))
    if discounted:
        paid *= memory.weights[step[here]] * (step[here] < memory.clock if base.discount < 1 else 1)
    count = len(product.model.objectives) - len(base.objectives)
    true = np.column_stack(
        [rows[:, 2 : 2 + len(memory.events)] == 1, rows[:, 2 + len(memory.events) :] == np.inf]
    )
    paid = np.vstack([paid, (true[there, :count] & ~true[here, :count]).T])
    chance = pairs.probability[kept]
    rewards = np.array([sums_by(pair, chance * each, len(lengths)) for each in paid])
    moves: dict[str, Any] = {"first_outcome": edges, "successor": there, "probability": chance}
    return product.model.changed(pairs=replace(pairs, **moves, rewards=rewards, outcome_rewards=paid))


def followed(model: MDP, guide: MemoryPolicy) -> tuple[MDP, Strategy]:
    """A model and a strategy without memory whose episodes are those of `guide` on `model`."""
    product = unfold(model, Memory((), (), model.criterion.stages or 0, model.discount), guide=guide)
    chain, state = by_outcome(product, discounted=False), product.rows[:, 0].astype(np.intp)
    return chain.changed(
        criterion=Criterion(model.discount, None, model.average),
        start=chain.pairs.transitions[[0]].toarray()[0],
        final=None if model.final is None else model.final[:, state],
    ), product.strategy
