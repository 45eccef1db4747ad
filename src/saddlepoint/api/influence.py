"""`influence`: which rows of a model matter most to each target, from occupancies and values."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from saddlepoint.api.policies import loaded, policy_on
from saddlepoint.planning.evaluation import process_of
from saddlepoint.problems.arrays import Floats, owners, sums_by
from saddlepoint.problems.combinations import mentioned, rows_of
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.frontier_request import names_in
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import Narrowed, factors_of
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.models import (
    CountModel,
    IntervalModel,
    ModelSet,
    OpposedModel,
    ScenarioModel,
    as_set,
)
from saddlepoint.problems.uncertain.unrolling import unrolled
from saddlepoint.results.influence import Influence
from saddlepoint.results.result import Result
from saddlepoint.sources.uncertain.adversaries import Nature
from saddlepoint.sources.uncertain.flow import strategy_of_chances
from saddlepoint.sources.uncertain.policies import lottery_of


def influence(
    model: Any, policy: Any, *, quantities: str | Iterable[str] = (), per_step: bool = False
) -> Influence:
    """Rank the model's rows by their effect on each of `quantities`, with the policy held fixed.

    `policy` is anything that `evaluate` takes. A `Result` brings its goal's quantities, and otherwise they
    are all objectives. An effect is that of moving 0.01 of a row's probability from its best outcome to its
    worst; under uncertainty, the row's own part of the range, or of the posterior's standard deviation.
    """
    texts, models, policy = list(names_in(quantities, "quantities")), as_set(model), loaded(policy)
    if models is None and not isinstance(model, MDP):
        raise InputError(f"influence needs a model, or a game with objectives, not {type(model).__name__}.")
    if isinstance(policy, Result) and models is None:
        model = model.including(policy.values)
    if isinstance(policy, Result):
        texts, per_step = texts or policy.goal.quantities, per_step or policy.goal.per_step
    given = (models or model).including([name for text in texts for name in mentioned(text)])
    plain = given.covering() if isinstance(given, ModelSet) else given
    texts = texts or list(given.objectives)
    plain.require_steps("influence")
    policy = policy_on(plain, policy)
    if models is None and factors_of(plain):  # Only the pairs that the policy takes are listed.
        count, steps = len(plain.pairs.action), plain.criterion.stages or 1
        taken = [np.flatnonzero(own[: steps * count]) % count for _, own in lottery_of(plain, policy)]
        plain = Narrowed.of(plain, taken, by_outcome=True).model
    cases = given.unrolled() if isinstance(given, ModelSet) else None
    flat = cases.nominal if cases else unrolled(plain)
    lottery = lottery_of(plain, policy)
    chains = [(share, own, process_of(flat, strategy_of_chances(flat.pairs, own))) for share, own in lottery]
    flows = [share * own * chain.visits(flat.needed_start)[flat.pairs.state] for share, own, chain in chains]
    totals, unit, rows = (
        flat.pairs.rewards @ sum(flows),
        plain.criterion.unit(per_step),
        len(plain.pairs.action),
    )
    steps, effects = plain.criterion.stages or 1, []
    for text in texts:
        above, below = rows_of(text, flat.objectives)
        if below is not None and not below @ totals > 0:
            raise InputError(f"Under this policy {quoted(text)} divides by 0, so no row has an effect on it.")
        weights = (
            unit * above
            if below is None
            else (above - above @ totals / (below @ totals) * below) / (below @ totals)
        )
        paid = flat.pairs.weighted(weights)
        values = [
            np.nan_to_num(chain.potential(sums_by(flat.pairs.state, own * paid))) for _, own, chain in chains
        ]
        effects.append(_effects(cases, flat, steps, weights, list(zip(flows, values, strict=True)))[:rows])
    visits = _folded(np.sum(flows, axis=0)[: steps * rows], steps)
    used = np.flatnonzero((visits > 0) & ~plain.terminal[plain.pairs.state])
    found, worth = np.array(effects)[:, used], None
    if isinstance(cases, CountModel):
        seen = sums_by(cases.pair[: len(cases.counts)], cases.counts + cases.prior, rows)[used]
        worth = found**2 / (seen + 1) / np.maximum((found**2).sum(axis=1, keepdims=True), 1e-300)
    return Influence(
        kind=cases.kind if cases else "plain",
        quantities=tuple(texts),
        states=plain.states,
        actions=plain.actions,
        state=plain.pairs.state[used],
        action=plain.pairs.action[used],
        visits=visits[used],
        effects=found,
        data_worth=worth,
    )


def _folded(by_step: Floats, steps: int) -> Floats:
    return by_step.reshape(steps, -1).sum(axis=0)


def _effects(cases: ModelSet | None, flat: MDP, steps: int, weights: Floats, members: list[Any]) -> Floats:
    """(L,) from each member's occupancy of the pairs and its values, in the unrolled nominal model."""
    pairs = flat.pairs
    if cases is not None and not isinstance(cases, CountModel):
        spans = np.sum([flow * _ranges(cases, weights, values) for flow, values in members], axis=0)
        return _folded(spans[: len(spans) - len(spans) % steps], steps)
    pair, paid = owners(pairs.first_outcome), weights @ pairs.outcome_pay()
    # The derivative of the total in each outcome's probability, which is the same at every step.
    by_member = [flow[pair] * (paid + flat.discount * values[pairs.successor]) for flow, values in members]
    slopes = _folded(np.sum(by_member, axis=0), steps)
    pair, chances, rows = pair[: len(slopes)], pairs.probability[: len(slopes)], len(pairs.action)
    if cases is None:
        ends = np.zeros((2, rows))
        ends[:, pair] = slopes
        np.maximum.at(ends[0], pair, slopes)
        np.minimum.at(ends[1], pair, slopes)
        return 0.01 * (ends[0] - ends[1])
    variances = sums_by(pair, chances * (slopes - sums_by(pair, chances * slopes)[pair]) ** 2, rows)
    return np.sqrt(variances / (sums_by(pair, cases.counts + cases.prior, rows) + 1))


def _ranges(cases: ModelSet, weights: Floats, values: Floats) -> Floats:
    """For each pair, how far one step before `values` differs between the cases."""

    def worth(pairs: Pairs) -> Floats:
        return pairs.weighted(weights) + cases.discount * (pairs.transitions @ values)

    if isinstance(cases, ScenarioModel):
        return np.ptp([worth(each.pairs) for each in cases.scenarios], axis=0)
    if isinstance(cases, OpposedModel):
        first, payoffs = np.unique(cases.own, return_index=True)[1], worth(cases.joint.pairs)
        return np.maximum.reduceat(payoffs, first) - np.minimum.reduceat(payoffs, first)
    assert isinstance(cases, IntervalModel)
    nature = Nature(cases, 0.0)
    least, most = (
        worth(cases.case_pairs(nature.reply(nature.uniform, side * weights, side * values)[0]))
        for side in (1, -1)
    )
    return most - least
