"""`learn` with risks: an ordinary goal on a simulator that keeps the memory, checked on fresh episodes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.environments.generators import borrowed
from saddlepoint.environments.model_environment import to_gymnasium
from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.memory import CHANCE, Event, Memory, Tally
from saddlepoint.policies.memory_policy import MemoryPolicy, members_of
from saddlepoint.policies.mixture import FunctionPolicy, MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import offsets, owners, spanned
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted, whole_number
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach, Tail
from saddlepoint.problems.risks import (
    TIE,
    Risk,
    fine,
    marks_among,
    marks_of,
    risks_in,
    side_of,
    steps_that_count,
    terms_of,
    typical,
)
from saddlepoint.problems.seeds import seeded
from saddlepoint.results.result import Result, Status, Values
from saddlepoint.sources.assumptions import MARKOV, OBSERVED_RANGES, assumed
from saddlepoint.sources.known.alignment import aligned
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.risk.piloting import Pilot
from saddlepoint.sources.risk.product import MemoryTooLarge
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.remembering import Remembering, Telling, Told, observations_of
from saddlepoint.sources.risk.tallies import TallyGrid, lattice_of
from saddlepoint.sources.risk.walking import by_outcome
from saddlepoint.sources.simulator.sampler import STEPS

Learner = Callable[..., Result]  # `learn` for the goal, from a simulator and its terms
_NO_RATES = "From a simulator, chances and CVaRs go with totals: leave out per_step."
Intervals = dict[str, tuple[float, float]]
_PILOT, _LONG_PILOT, _CELLS = 200, 30_000, 64


def learn_risks(source: Any, goal: Goal, terms: dict[str, Any], learner: Learner) -> Result:
    if goal.per_step:
        raise InputError(_NO_RATES)
    if terms["episode_limit"] is not None:
        terms = terms | {"episode_limit": whole_number(terms["episode_limit"], "episode_limit")}
    if not isinstance(source, MDP):
        simulator = Simulator(source, terms["objectives"], terms["actions"], goal.names)
        result = _from_environment(simulator, goal, terms, learner)
    else:
        result = _from_model(source, goal, terms, learner)
    return replace(result, state_values=None, q_values=None, certificate=None, experience=None)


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
    chances = risks_in(goal.quantities, model.objectives)
    _guarding(goal, chances)
    question = RiskQuestion(model, goal)
    if model.endless or (question.events and not model.horizon and not model.terminal.any()):
        raise InputError("A chance is checked on whole episodes, and these never end. Give an episode_limit.")
    if any(isinstance(each, CVaR) for each in chances.values()):
        simulator, own = Simulator(to_gymnasium(model)), terms | {"discount": model.discount}
        return replace(_from_environment(simulator, goal, own, learner, model), criterion=model.criterion)
    question.clock = steps_that_count(model)
    try:
        product = question.listed(*question.exact(TallyGrid()))
    except MemoryTooLarge as error:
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
        closest=product.policy(_without_time(table, simulated, product.rows)),
        criterion=model.criterion,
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


@dataclass(frozen=True, eq=False)
class _Watch:
    """The risks among some texts, in an environment. `model` is the one behind it, if there is one."""

    simulator: Simulator
    risks: dict[str, Risk]
    states: Labels
    events: tuple[Event, ...]
    discount: float
    limit: int | None
    ranges: Ranges
    terms: dict[str, Any]

    @classmethod
    def of(
        cls, simulator: Simulator, texts: Iterable[str], terms: dict[str, Any], model: MDP | None = None
    ) -> "_Watch":
        risks, states = risks_in(texts, simulator.objectives), observations_of(simulator)
        events = tuple(
            Event(name, marks_among(each, states, {}) if model is None else marks_of(model, each))
            for name, each in risks.items()
            if isinstance(each, Reach)
        )
        discount = Criterion.checked(terms.get("discount")).discount
        # Under a discount a time limit is no end, unless it is a model's horizon.
        simulator.obeys_limit = discount == 1 or model is not None
        limits = terms.get("episode_limit"), simulator.obeys_limit and simulator.limit
        limit = min(filter(None, limits), default=None)
        ranges = Ranges.given(
            simulator.objectives, terms.get("ranges"), terms.get("total_ranges"), simulator.declared
        )
        if limit is None and discount < 1 and not events:  # A total is judged where it has faded away.
            limit = _faded(discount)
        return cls(simulator, risks, states, events, discount, limit, ranges, terms)

    @cached_property
    def means(self) -> dict[str, CVaR]:
        return {name: each for name, each in self.risks.items() if isinstance(each, CVaR)}

    @property
    def binding(self) -> Ranges:
        """A declared range counts as stated where that of a CVaR or a discounted total rests on it."""
        ranges, terms = self.ranges, {name for each in self.means.values() for name, _ in each.total.terms}
        relied = [self.discount < 1 or name in terms for name in ranges.objectives]
        return replace(ranges, stated=np.where(relied, ranges.vouched, ranges.stated))

    def pilot(self, steps: int, policy: Policy | None = None) -> Pilot:
        """Of a small part of `steps`."""
        watching = len(self.risks) > len(self.events) and policy is None
        count = min(steps // 10, _LONG_PILOT if self.means else _PILOT * watching)
        seed = self.terms.get("seed")
        with borrowed(self.simulator.env, seeded(seed).spawn(1)[0]):
            pilot = Pilot.run(self.simulator, count, seed, self.discount, self.limit, policy)
        self.binding.widened(np.array([pilot.paid.min(axis=0, initial=0), pilot.paid.max(axis=0, initial=0)]))
        return pilot

    def top(self, risk: CVaR) -> float:
        """The most that its total can be, negated if the lower tail is meant."""
        discount, ends, (low, high) = self.discount, self.ranges.ends, self.ranges.totals
        steps = self.limit or np.inf
        lasting = ends * np.where(
            ends != 0, steps if discount == 1 else (1 - discount**steps) / (1 - discount), 0
        )
        ends = np.array([np.maximum(lasting[0], low), np.minimum(lasting[1], high)])
        return float(spanned(side_of(risk) * risk.total.row(self.ranges.objectives), ends)[1])

    def fixed(self, thresholds: dict[str, float]) -> tuple[dict[str, Tail], dict[str, float], dict[str, Any]]:
        """The tails and shares for a `Remembering`, and the terms for it, with these thresholds of CVaRs."""
        chances = [name for name in self.risks if name not in self.means]
        own = _with_ranges(self.terms, self.ranges, self.discount, chances)
        own["episode_limit"] = self.limit
        tails = {name: each for name, each in self.risks.items() if isinstance(each, Tail)}
        for name, risk in self.means.items():
            side, top = side_of(risk), self.top(risk)
            z = min(thresholds[name], top)
            tails[name] = Tail(risk.total, ">" if risk.high else "<", side * z)
            last, steps = (
                z + max(-z, 0) / risk.share,
                spanned(side * risk.total.row(self.ranges.objectives), self.ranges.ends),
            )
            step = steps[0] / risk.share + min(last, 0), steps[1] / risk.share + max(last, 0)
            most = z + (top - z + TIE * (abs(top) + abs(z))) / risk.share
            own["ranges"][name] = tuple(sorted(side * float(end) for end in step))
            own["total_ranges"][name] = (-np.inf, most) if risk.high else (-most, np.inf)
        return tails, {name: risk.share for name, risk in self.means.items()}, own

    def widened(self, intervals: Intervals | None) -> Intervals | None:
        """A fixed threshold bounds a CVaR on one side only. On the other, the mean does."""
        if intervals is None:
            return None
        names, own = self.simulator.objectives, dict(intervals)
        for name, risk in self.means.items():
            low, high = spanned(risk.total.row(names), np.array([intervals[each] for each in names]).T)
            own[name] = (float(low), intervals[name][1]) if risk.high else (intervals[name][0], float(high))
        return own


def _faded(discount: float) -> int:
    return max(1, int(Criterion(discount).steps_until(1e-13)))


def _guarding(goal: Goal, risks: dict[str, Risk]) -> None:
    for name, more in [
        (goal.objective, goal.maximize),
        *((each.name, each.sign > 0) for each in goal.targets),
    ]:
        if isinstance(risk := risks.get(name or ""), CVaR) and risk.high == more:
            raise InputError(
                f"From a simulator, {quoted(name)} can only be {'held down' if risk.high else 'held up'}. To "
                "seek that tail, use solve on a model, or ask for the chance that the total passes a number."
            )


def sampled_risks(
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
    watch, steps = _Watch.of(simulator, texts, terms), whole_number(terms["steps"], "steps")
    policy = policy if isinstance(policy, Policy) else FunctionPolicy(policy)
    pilot = watch.pilot(steps, policy)
    tails, shares, own = watch.fixed({name: pilot.quantile(risk) for name, risk in watch.means.items()})
    memory = Memory(watch.events, (), 0, watch.discount)
    telling = Telling(simulator, watch.states, memory, tails, shares, watch.limit, watch.binding)
    values = sample(telling, Told(policy, simulator.actions), goal, own | {"steps": steps - len(pilot.paid)})
    values.intervals = watch.widened(values.intervals)
    return values


def _from_environment(
    simulator: Simulator, goal: Goal, terms: dict[str, Any], learner: Learner, model: MDP | None = None
) -> Result:
    watch, assumptions = _Watch.of(simulator, goal.quantities, terms, model), assumed(terms["assume"])
    states, discount, limit = watch.states, watch.discount, watch.limit
    _guarding(goal, watch.risks)
    tops = {name: watch.top(risk) for name, risk in watch.means.items()}
    for each in goal.targets if OBSERVED_RANGES not in assumptions else ():
        if tops.get(each.name) == np.inf:
            raise InputError(
                f"No range says how {'high' if each.sign < 0 else 'low'} the total in {quoted(each.name)} "
                "can be, so a rare extreme could overturn any estimate. Give that end in total_ranges "
                "(--total-range), or in ranges (--range) with an episode_limit or a discount."
            )
    steps = STEPS if terms["steps"] is None else whole_number(terms["steps"], "steps", least=0)
    seen = (pilot := watch.pilot(steps)).paid
    tails, shares, own = watch.fixed(pilot.thresholds(goal, tops, steps // 2) if tops else {})
    exact = MARKOV in assumptions and not tops
    tallies = tuple(
        _tally(name, each, watch.ranges, seen, len(states), exact) for name, each in tails.items()
    )
    timed = discount < 1 or (tails and limit)
    clock = (limit or _faded(discount)) if timed else 0
    memory = Memory(watch.events, tallies, clock, discount)
    own["steps"] = steps - len(seen)
    if tops:  # Nothing that is shown of one threshold holds for all policies.
        own["assume"] = [each for each in assumptions if each != MARKOV]
    result = learner(Remembering(simulator, states, memory, tails, shares, limit, watch.binding), **own)
    chances, members = zip(*members_of(result.closest), strict=True)
    members = tuple(_with_memory(each, simulator, states, memory, model) for each in members)
    result = replace(
        result,
        closest=members[0] if len(members) == 1 else MixturePolicy(members, np.array(chances)),
        criterion=replace(result.criterion, discount=discount),
        steps=result.steps + len(seen),
    )
    return _at_thresholds(result, watch, tails) if tops else result


def _at_thresholds(result: Result, watch: _Watch, tails: dict[str, Tail]) -> Result:
    """What a verdict with fixed thresholds says of the CVaRs themselves."""
    notes = tuple(
        f"{name} was checked at a threshold of {tails[name].threshold:.6g}, fixed beforehand. Its "
        "value is an estimate that errs towards the tail."
        for name in watch.means
    )
    values, missed = Values(result.values), result.margin is not None and result.margin < 0
    vars(values).update(getattr(result.values, "__dict__", {}))
    values.intervals = watch.widened(result.intervals)
    result = replace(
        result, values=values, intervals=values.intervals, gap=None, warnings=(*result.warnings, *notes)
    )
    if result.status == Status.MET or (result.status == Status.UNDECIDED and not missed):
        return result
    reason = (
        "The best policy found misses the targets. With a CVaR, a simulator cannot show that every policy "
        "does. More steps may find a better one, and solve on a model would settle it."
    )
    return replace(result, status=Status.UNDECIDED, conflict=(), relaxed=None, reason=reason)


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


def _with_memory(
    table: Policy, simulator: Simulator, states: Labels, memory: Memory, model: MDP | None
) -> MemoryPolicy:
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
    policy = MemoryPolicy(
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
    if model is None:
        return policy
    # The environment took the first action on offer in place of one that was not.
    pairs, state = model.pairs, rows[owners(policy.first_entry), 0].astype(np.intp)
    first, everywhere = pairs.action[pairs.first_pair[:-1]], np.arange(len(states))
    return replace(
        policy,
        states=model.states,
        actions=model.actions,
        action=np.where(pairs.find(state, policy.action) < 0, first[state], policy.action),
        fallback=np.where(pairs.find(everywhere, policy.fallback) < 0, first, policy.fallback),
        terminal=model.terminal,
        clocked=model.criterion.clocked,
    )
