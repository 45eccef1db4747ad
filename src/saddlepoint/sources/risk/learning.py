"""`learn` with chances: an ordinary goal on a simulator that keeps the memory, checked on fresh episodes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.memory import CHANCE, Event, Memory, Tally
from saddlepoint.policies.memory_policy import MemoryPolicy, members_of
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import offsets, spanned
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted, whole_number
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach, Tail
from saddlepoint.problems.risks import (
    TIE,
    fine,
    marks_among,
    risks_in,
    side_of,
    steps_that_count,
    terms_of,
    typical,
)
from saddlepoint.results.result import Result, Values
from saddlepoint.sources.assumptions import MARKOV, assumed
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.risk.product import TooLarge
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.remembering import Remembering, Telling, Told, observations_of
from saddlepoint.sources.risk.tallies import Grid, lattice_of
from saddlepoint.sources.risk.walking import by_outcome
from saddlepoint.sources.simulator.sampler import STEPS

Learner = Callable[..., Result]  # `learn` for the goal, from a simulator and its terms
_NO_RATES = "From a simulator, chances go with totals: leave out per_step."
_PILOT, _CELLS = 200, 64


def learn_risks(source: Any, goal: Goal, terms: dict[str, Any], learner: Learner) -> Result:
    if goal.per_step:
        raise InputError(_NO_RATES)
    if terms["episode_limit"] is not None:
        terms = terms | {"episode_limit": whole_number(terms["episode_limit"], "episode_limit")}
    if isinstance(source, MDP):
        result = _from_model(source, goal, terms, learner)
    else:
        result = _from_environment(
            Simulator(source, terms["objectives"], terms["actions"], goal.names), goal, terms, learner
        )
    return replace(result, state_values=None, q_values=None, certificate=None, experience=None)


def _chances(texts: Iterable[str], objectives: tuple[str, ...]) -> dict[str, Reach | Tail]:
    chances = {}
    for name, risk in risks_in(texts, objectives).items():
        if isinstance(risk, CVaR):
            raise InputError(
                f"{quoted(name)} needs a known model: use solve. From a simulator, limit the chance that "
                'the total passes a number, such as "P(cost > 100)".'
            )
        chances[name] = risk
    return chances


def _with_ranges(
    terms: dict[str, Any], ranges: Ranges, discount: float, chances: list[str]
) -> dict[str, Any]:
    """The terms for rewards that are discounted already, beside chances, whose range is known."""
    step, totals = ranges.stated.copy(), ranges.totals.copy()
    step[0], step[1] = step[0].clip(max=0), step[1].clip(0)
    if discount < 1:
        low, high = ranges.ends / (1 - discount)
        totals = np.array([np.maximum(totals[0], low), np.minimum(totals[1], high)])
    listed = (
        {
            name: tuple(ends)
            for name, ends in zip(ranges.objectives, each.T.tolist(), strict=True)
            if np.isfinite(ends).any()
        }
        for each in (step, totals)
    )
    own = dict(
        zip(
            ("ranges", "total_ranges"),
            (each | dict.fromkeys(chances, (0, 1)) for each in listed),
            strict=True,
        )
    )
    return terms | own | {"discount": 1, "objectives": None, "actions": None}


def _from_model(model: MDP, goal: Goal, terms: dict[str, Any], learner: Learner) -> Result:
    if (
        model.average
        or terms["discount"] not in (None, model.discount)
        or terms["objectives"]
        or terms["actions"]
    ):
        raise InputError("For a chance, a model is simulated as it was built, and for totals. Or use solve.")
    if model.final is not None and model.criterion.until(terms["episode_limit"]) != model.criterion:
        raise InputError("This model's final_rewards are for its own end: leave out episode_limit.")
    model = model.including(goal.names).changed(criterion=model.criterion.until(terms["episode_limit"]))
    chances, question = _chances(goal.quantities, model.objectives), RiskQuestion(model, goal)
    if model.endless or (question.events and not model.horizon and not model.terminal.any()):
        raise InputError("A chance is checked on whole episodes, and these never end. Give an episode_limit.")
    question.clock = steps_that_count(model)
    try:
        product = question.listed(*question.exact(Grid()))
    except TooLarge as error:
        raise InputError(f"{error} Or use solve, which rounds totals to a grid.") from None
    declared = model.pairs.reward_ranges
    if model.final is not None:
        declared = declared + np.array(
            [model.final.min(axis=1, initial=0), model.final.max(axis=1, initial=0)]
        )
    ranges = Ranges.given(model.objectives, terms["ranges"], terms["total_ranges"], declared)
    own = _with_ranges(terms, ranges, model.discount, list(chances))
    ends = model.horizon or (question.clock if not question.events else 0)
    simulated = by_outcome(product, discounted=True)
    result = learner(simulated, **own | {"episode_limit": ends + 1 if ends else None})
    table = result.closest
    assert isinstance(table, TablePolicy)
    return replace(
        result,
        closest=product.policy(_without_time(table, product.model, product.rows)),
        criterion=model.criterion,
        state_values=None,
        q_values=None,
    )


def _without_time(table: TablePolicy, product: MDP, rows: np.ndarray) -> TablePolicy:
    """A state of the product occurs at one step only, so a table for each step says no more."""
    if table.horizon:
        node = product.states.positions_of(table.states)
        step = np.where(node > 0, rows[node, 1] + 1, 0).clip(max=table.horizon - 1).astype(np.intp)
        row = step * len(node) + np.arange(len(node))
        entries = spans(table.first_entry[row], table.first_entry[row + 1])
        first = offsets(np.diff(table.first_entry)[row])
        table = replace(
            table,
            first_entry=first,
            action=table.action[entries],
            probability=table.probability[entries],
            horizon=None,
        )
    return aligned(table, product)


def _watching(simulator: Simulator, texts: Iterable[str], terms: dict[str, Any]) -> tuple[Any, ...]:
    """The states, events, tails, discount, limit and ranges, and the terms for a `Remembering`."""
    chances, states = _chances(texts, simulator.objectives), observations_of(simulator)
    discount = Criterion.checked(terms.get("discount")).discount
    limit = min(filter(None, (terms.get("episode_limit"), simulator.limit)), default=None)
    tails = {name: each for name, each in chances.items() if isinstance(each, Tail)}
    events = tuple(
        Event(name, marks_among(each, states, {}))
        for name, each in chances.items()
        if isinstance(each, Reach)
    )
    ranges = Ranges.given(
        simulator.objectives, terms.get("ranges"), terms.get("total_ranges"), simulator.declared
    )
    own = _with_ranges(terms, ranges, discount, list(chances)) | {"episode_limit": limit}
    return states, events, tails, discount, limit, ranges, own


def sampled_chances(
    source: Any,
    policy: Any,
    goal: Goal,
    texts: Iterable[str],
    terms: dict[str, Any],
    sample: Callable[..., Values],
) -> Values:
    """`evaluate` in an environment. `sample` does that for a simulator, a policy, a goal and terms."""
    if goal.per_step:
        raise InputError(_NO_RATES)
    simulator = Simulator(source, terms.get("objectives"), terms.get("actions"))
    states, events, tails, discount, limit, _, own = _watching(simulator, texts, terms)
    telling = Telling(simulator, states, Memory(events, (), 0, discount), tails, limit)
    return sample(telling, Told(policy, simulator.actions), goal, own)


def _from_environment(simulator: Simulator, goal: Goal, terms: dict[str, Any], learner: Learner) -> Result:
    states, events, tails, discount, limit, ranges, own = _watching(simulator, goal.quantities, terms)
    steps = STEPS if terms["steps"] is None else whole_number(terms["steps"], "steps", least=0)
    seen = _pilot(simulator, min(_PILOT, steps // 10) * bool(tails), terms["seed"])
    markov = MARKOV in assumed(terms["assume"])
    tallies = tuple(_tally(name, each, ranges, seen, len(states), markov) for name, each in tails.items())
    timed = discount < 1 or (tails and limit)
    clock = (limit or int(Criterion(discount).steps_until(1e-13))) if timed else 0
    memory = Memory(events, tallies, clock, discount)
    own["steps"] = steps - len(seen)
    result = learner(Remembering(simulator, states, memory, tails, limit), **own)
    shares, members = zip(*members_of(result.closest), strict=True)
    members = tuple(_with_memory(each, simulator, states, memory) for each in members)
    policy: Policy = members[0] if len(members) == 1 else MixturePolicy(members, np.array(shares))
    criterion = replace(result.criterion, discount=discount)
    return replace(
        result,
        closest=policy,
        criterion=criterion,
        steps=result.steps + len(seen),
        state_values=None,
        q_values=None,
    )


def _pilot(simulator: Simulator, steps: int, seed: int | None) -> np.ndarray:
    """(steps, J) the rewards of random actions. They only suggest how finely to keep a total."""
    rng, paid, over = np.random.default_rng(None if seed is None else whole_number(seed, "seed", 0)), [], True
    for _ in range(steps):
        if over:
            simulator.reset(int(rng.integers(2**31)))
        action = int(rng.choice(simulator.allowed() or range(len(simulator.actions))))
        _, rewards, ended, cut = simulator.step(simulator.raw_action(simulator.actions[action]))
        paid.append(rewards)
        over = ended or cut
    return np.array(paid, np.float64).reshape(-1, len(simulator.objectives))


def _tally(name: str, tail: Tail, ranges: Ranges, seen: np.ndarray, size: int, exact: bool) -> Tally:
    """An observation that is said to be the whole state stays so only beside the exact total."""
    row, threshold = side_of(tail) * tail.total.row(ranges.objectives), side_of(tail) * tail.threshold
    usual = typical(gains := seen @ row)
    scale = max(abs(threshold), fine(gains) if exact else usual)
    width = lattice_of(gains, usual, scale) or 0.0
    if exact:
        width = 2.0 ** (math.floor(math.log2(scale)) - 47)
    elif width * _CELLS < scale:
        width = min(usual / 2, scale / 16) if width < usual / 2 else width
    # Where no step can take anything away, a total that has passed the threshold is settled.
    low, high = spanned(
        row, ranges.ends if exact else np.array([seen.min(axis=0, initial=0), seen.max(axis=0, initial=0)])
    )
    cutoffs = np.repeat([0 if low >= 0 else -np.inf, 0 if high <= 0 < -low else np.inf], size).reshape(
        2, 1, size
    )
    level = (threshold + TIE * scale * (1 if len(tail.comparison) == 1 else -1)) / width
    origin = np.array([-np.floor(level) - 0.5])
    return Tally(
        name, terms_of(tail, 1.0), CHANCE, width, 0, False, math.inf, math.inf, cutoffs, origin, np.zeros(1)
    )


def _with_memory(table: Policy, simulator: Simulator, states: Labels, memory: Memory) -> MemoryPolicy:
    """From a table whose states are rows of `memory`, and whose actions are positions."""
    assert isinstance(table, TablePolicy)
    width = 2 + len(memory.events) + len(memory.tallies)
    row = np.flatnonzero([type(each) is tuple and len(each) == width for each in table.states])
    rows = np.array([table.states[each] for each in row], np.float64).reshape(-1, width)
    if table.horizon:
        if not memory.clock:
            memory, rows, row = (
                replace(memory, clock=table.horizon),
                np.tile(rows, (table.horizon, 1)),
                np.tile(row, table.horizon),
            )
            rows[:, 1] = np.repeat(np.arange(table.horizon), len(rows) // table.horizon)
        row = row + len(table.states) * rows[:, 1].clip(max=table.horizon - 1).astype(np.intp)
    entries, position = (
        spans(table.first_entry[row], table.first_entry[row + 1]),
        np.array(table.actions.items, np.int32),
    )
    return MemoryPolicy(
        states,
        simulator.actions,
        memory,
        rows,
        offsets(np.diff(table.first_entry)[row]),
        position[table.action[entries]],
        table.probability[entries],
        np.zeros(len(states), np.bool_),
        np.full(len(states), position[table.unseen_action or 0], np.int32),
        improvises=True,
    )
