"""Runs a policy on a model with durations or rates, drawing the time of each step."""

import math
from typing import Any

import numpy as np

from saddlepoint.policies.drawing import draw, draw_start
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, owners
from saddlepoint.problems.combinations import missing_sums
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report
from saddlepoint.sources.simulator.rollouts.outcomes import NEGLIGIBLE, Effort

_STEPS_A_CALL = 2_000_000


def run_in_time(
    model: MDP,
    strategy: Strategy,
    first: Floats,
    length: float | None,
    longest: int,
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Floats, Mask]:
    """Each episode's totals (n, J), or their rates over `length`, and whether `longest` steps cut it off.

    `first` (L,) weighs the pair that an episode begins with.
    """
    pairs, events = model.pairs, model.events
    pair, flow = owners(pairs.first_outcome), _flow(model)
    spans = pairs.outcome_pay(model.objectives.index(str(model.duration)))
    paid = pairs.outcome_pay()
    if events is not None:
        paid = paid - flow[:, pair] * spans
        spans = np.where(events.eventless[pair] & (model.discount < 1), np.inf, spans)
    world: tuple[Any, ...] = (
        *strategy.table,
        pairs.first_outcome,
        pairs.probability,
        pairs.successor,
        spans,
        np.ascontiguousarray(paid.T),
        flow.T.copy(),
    )
    force = -math.log(model.discount) if model.discount else math.inf
    terms: tuple[Any, ...] = (
        np.cumsum(first),
        events is not None,
        model.discount,
        force,
        length or math.inf,
        longest,
        rng,
    )
    totals, began = np.zeros((effort.episodes, len(flow))), np.zeros(effort.episodes, np.int32)
    cut, done, used = np.zeros(effort.episodes, np.bool_), 0, 0
    while done < effort.episodes and (done < effort.fewest or used < effort.steps):
        report("simulating episodes", done, effort.episodes)
        allowed = int(max(1, min(_STEPS_A_CALL, effort.steps - used)))
        filled: tuple[Any, ...] = allowed, totals[done:], began[done:], cut[done:]
        episodes, steps = _walk(*world, *terms, *filled)
        done, used = done + episodes, used + steps
    if model.final is not None:
        totals += (model.final * model.terminal)[:, pairs.state[began]].T
    return totals[:done], cut[:done]


def _flow(model: MDP) -> Floats:
    """(J, L) with the rows of the objectives that a goal added."""
    flow = np.zeros(model.pairs.rewards.shape)
    if model.events is not None:
        flow[: len(model.events.flow)] = model.events.flow
        for row in range(len(model.events.flow), len(flow)):
            name = model.objectives[row]
            flow[row] = missing_sums([name], model.objectives[:row]).get(name, np.zeros(row)) @ flow[:row]
    return flow


@kernel
def _walk(
    first_entry: Indices,
    pair_of: Indices,
    share: Floats,
    first_outcome: Indices,
    probability: Floats,
    successor: Indices,
    spans: Floats,
    paid: Floats,
    flow: Floats,
    cumulative_first: Floats,
    exponential: bool,
    discount: float,
    force: float,
    length: float,
    longest: int,
    rng: np.random.Generator,
    allowed: int,
    totals: Floats,
    began: Indices,
    cut: Mask,
) -> tuple[int, int]:
    """Fill in episodes until `allowed` steps are used. Returns how many episodes and steps that took."""
    episode = used = 0
    while episode < len(began) and used < allowed:
        pair = began[episode] = draw_start(cumulative_first, rng)
        time, weight, steps = 0.0, 1.0, 0
        while first_outcome[pair] < first_outcome[pair + 1] and weight > NEGLIGIBLE and time < length:
            if steps == longest:
                cut[episode] = True
                break
            outcome = draw(first_outcome, probability, pair, rng)
            span, at_once, flowing = spans[outcome], weight, 0.0
            if exponential:
                span *= rng.standard_exponential()
                happens = time + span < length
                span = min(span, length - time)
                at_once = happens * weight * discount**span
                flowing = weight * (-np.expm1(-force * span) / force if force else span)
            for column in range(totals.shape[1]):
                totals[episode, column] += at_once * paid[outcome, column] + flowing * flow[pair, column]
            time, weight, steps = time + span, weight * discount**span, steps + 1
            pair = pair_of[draw(first_entry, share, successor[outcome], rng)]
        if length < np.inf:
            totals[episode] /= time if cut[episode] and time > 0 else max(time, length)
        episode, used = episode + 1, used + steps + 1
    return episode, used
