"""The product of a model and a memory: a model in which each chance and CVaR is an expected total."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.evaluation import strategy_of
from saddlepoint.planning.loops import Loop
from saddlepoint.policies.memory import EXCESS, Memory
from saddlepoint.policies.memory_policy import MemoryPolicy, members_of
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import LIMITS
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.quantities import CVaR, parse
from saddlepoint.problems.risks import side_of
from saddlepoint.sources.risk.expansion import FULL, LOST, NOT_GUIDED, expand, index_rows
from saddlepoint.sources.risk.flags import flagged, only_flags

LIMIT = "transitions of a model with memory"


class MemoryTooLarge(InputError):
    def __init__(self, memory: Memory, most: float) -> None:
        names = ", ".join(map(quoted, memory.names))
        steps = f" over {memory.clock:,} steps" * bool(memory.clock)
        super().__init__(
            f"The memory for {names or 'this policy'}{steps} is past the limit of {most:,.0f} {LIMIT}. Ask "
            "for fewer chances and CVaRs at once, or use a shorter horizon or a smaller discount."
        )


@dataclass(frozen=True, eq=False)
class Product:
    """`model` is undiscounted. In its state 0, before the start, an action is one of `options`."""

    base: MDP
    memory: Memory
    model: MDP
    rows: Floats  # the content of the memory in each of the model's states
    options: Indices  # (K, tallies) the origin of each tally
    share: Floats  # (L,) how likely a guide is to take each pair
    source: Indices  # (L,) the pair of `base` behind each, or -1

    @cached_property
    def strategy(self) -> Strategy:
        """The guide's, after the first option."""
        pairs, count = self.model.pairs, len(self.options)
        taken = np.append(0, np.arange(count, len(pairs.action))).astype(np.int32)
        return Strategy((pairs.first_pair - (count - 1)).clip(0), taken, self.share[taken])

    @cached_property
    def beyond(self) -> Mask:
        """(K,) the options that stand for thresholds past those listed."""
        beyond = np.zeros(len(self.options), np.bool_)
        for tally, origin in zip(self.memory.tallies, self.options.T, strict=True):
            beyond |= tally.beyond[origin]
        return beyond

    def only(self, options: np.ndarray) -> MDP:
        """The model with only some of the options."""
        if len(options) == len(self.options):
            return self.model
        kept = np.arange(len(self.model.pairs.action)) >= len(self.options)
        kept[options] = True
        return self.model.changed(pairs=self.model.pairs.keep(kept))

    def own_loop(self, model: MDP, loop: Loop) -> Loop:
        """A loop of `model`, which is a part of the product, in the pairs of `base`."""
        state = self.rows[model.pairs.state[loop.pairs], 0].astype(np.intp)
        pairs, which = np.unique(
            self.base.pairs.find(state, model.pairs.action[loop.pairs]), return_inverse=True
        )
        return Loop(pairs, sums_by(which, loop.flow))

    def reworded(self, message: str) -> str:
        """A planner's words on `model`, with the user's names for its numbered states and actions."""

        def named(found: re.Match[str]) -> str:
            if (state := int(self.rows[int(found[1]), 0])) < 0:
                return "the start"
            action = f", action {quoted(self.base.actions[int(found[2])])}" if found[2] else ""
            return f"state {quoted(self.base.states[state])}{action}"

        return re.sub(r"\bstate (\d+)(?:, action (\d+))?", named, message)

    def own_warnings(self, warnings: tuple[str, ...]) -> tuple[str, ...]:
        """Without those on states that the policy keeps clear of, since it has no rows for them."""
        idle = "values are NaN", "The start never leads to"
        return tuple(self.reworded(each) for each in warnings if not any(words in each for words in idle))

    @contextmanager
    def in_own_names(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.reworded(str(error))) from None

    def policy(self, found: Policy) -> Policy:
        """A policy of `model`, as one of `base` that keeps its own memory."""
        drawn = [
            (share * table.probability[entry], self._remembering(table, table.action[entry]))
            for share, table in members_of(found)
            for entry in range(table.first_entry[1])
        ]
        shares, members = zip(*drawn, strict=True)
        return members[0] if len(members) == 1 else MixturePolicy(members, np.array(shares))

    def _remembering(self, table: Any, option: int) -> MemoryPolicy:
        base, pairs, memory = self.base, self.model.pairs, self.memory
        strategy = strategy_of(self.model, table)
        taken = strategy.taken(pairs)
        taken[: len(self.options)] = np.arange(len(self.options)) == option
        nodes = np.flatnonzero(Graph(pairs).reached(np.array([0]), taken) & ~pairs.terminal)[1:]
        nodes = nodes[~base.terminal[self.rows[nodes, 0].astype(np.intp)]]
        entries = strategy.entries_of(nodes)
        tallies = tuple(
            replace(each, origins=each.origins[[chosen]], charges=each.charges[[chosen]])
            for each, chosen in zip(memory.tallies, self.options[option], strict=True)
        )
        return MemoryPolicy(
            base.states,
            base.actions,
            replace(memory, tallies=tallies),
            self.rows[nodes],
            offsets(np.diff(strategy.first_entry)[nodes]),
            table.action[entries],
            table.probability[entries],
            base.terminal,
            base.pairs.action[base.pairs.first_pair[:-1]],
            base.criterion.clocked,
        )


def unfold(
    model: MDP, memory: Memory, unit: float = 1.0, guide: MemoryPolicy | None = None, most: float = math.inf
) -> Product:
    """With the model's objectives times `unit`, and one for each event and tally of `memory`.

    With a `guide` in the model's own states, only its actions are taken. It may have `most` transitions.
    """
    most, own = min(most, LIMITS[LIMIT]), memory
    if guide is not None:
        kept = guide.memory
        clock = max(kept.clock, own.clock)
        memory = Memory(own.events + kept.events, own.tallies + kept.tallies, clock, model.discount)
    sizes = [len(each.origins) for each in memory.tallies]
    if math.prod(sizes) * np.count_nonzero(model.needed_start) > most:
        raise MemoryTooLarge(memory, most)
    options = np.indices(sizes, np.int32).reshape(len(sizes), math.prod(sizes)).T
    if guide is not None or not only_flags(model, memory):
        found = _search(model, memory, options, _guide(model, memory, own, guide), most)
    elif not (found := flagged(model, memory, most)):
        raise MemoryTooLarge(memory, most)
    rows, first_pair, first_outcome, source, share, due, successor, probability = found
    action = model.pairs.action.take(source)
    action[source < 0] = 0
    action[: len(options)] = np.arange(len(options))
    step = np.repeat(rows[:, 1].astype(np.intp), np.diff(first_pair)) if memory.clock else np.zeros(1, int)
    count = len(model.objectives)
    rewards = np.empty((count + len(own.events) + len(own.tallies), len(source)))
    _pay_means(model, memory, unit, source, step, len(options), rewards[:count])
    rewards[count : count + len(own.events)] = due.T[: len(own.events)]
    for at, tally in enumerate(own.tallies):
        paid = rewards[count + len(own.events) + at]
        paid[:] = due[:, len(memory.events) + at]
        if tally.slope:
            paid += _weights(model, memory, source, step) * tally.surcharges_on(model).take(source)
            paid[: len(options)] -= tally.rebate
        if tally.purpose == EXCESS and isinstance(risk := parse(tally.name, model.objectives), CVaR):
            paid *= side_of(risk) / risk.share
            paid[: len(options)] += side_of(risk) * tally.charges[options[:, at]]
    start = np.zeros(len(rows))
    start[0] = 1
    product = object.__new__(MDP).changed(
        states=Labels(range(len(rows)), "state"),
        actions=Labels(range(max(len(model.actions), len(options))), "action"),
        objectives=(*model.objectives, *own.names),
        pairs=Pairs(first_pair, action, first_outcome, successor, probability, rewards),
        criterion=Criterion(average=model.average),
        start=frozen(start),
        groups={},
    )
    return Product(model, memory, product, rows, options, share, source)


def _weights(model: MDP, memory: Memory, source: Indices, step: np.ndarray) -> Floats:
    """(L,) what each pair's reward counts for. Under a discount, all has faded after the clock."""
    counted = step < memory.clock if model.discount < 1 and memory.clock else True
    return memory.weights[step] * (source >= 0) * counted


def _pay_means(
    model: MDP, memory: Memory, unit: float, source: Indices, step: np.ndarray, options: int, rewards: Floats
) -> None:
    """Fill in the model's own `rewards`, discounted by the step, with the final ones on the last."""
    weight, ended, stages = (
        unit * _weights(model, memory, source, step),
        model.terminal,
        model.criterion.stages,
    )
    for row, paid in enumerate(rewards):
        np.multiply(model.pairs.rewards[row].take(source), weight, out=paid)
        if model.final is not None:
            paid[:options] = unit * model.needed_start @ (model.final[row] * ended)
            if stages:
                owed = model.discount * (model.pairs.transitions @ (model.final[row] * ~ended))
                paid += (step == stages - 1) * weight * owed.take(source)


def _guide(model: MDP, memory: Memory, own: Memory, guide: MemoryPolicy | None) -> tuple[Any, ...]:
    events = 2 + len(memory.events)
    tallies = range(events + len(own.tallies), events + len(memory.tallies))
    columns = np.array([0, 1, *range(2 + len(own.events), events), *tallies])
    key = np.zeros((1, len(columns)))
    if guide is None:
        rows, entries = key, (np.zeros(1, np.int32), np.zeros(0, np.int64), np.zeros(0))
        fallback = np.zeros(0, np.int64)
    else:
        rows = guide.rows + 0.0
        pair = model.pairs.find(np.repeat(rows[:, 0], np.diff(guide.first_entry)), guide.action)
        if (pair < 0).any():
            name = quoted(model.actions[guide.action[pair.argmin()]])
            raise InputError(f"The policy takes action {name} where it is not available.")
        entries = guide.first_entry.astype(np.int32), pair.astype(np.int64), guide.probability.copy()
        fallback = model.pairs.find(np.arange(len(model.states)), guide.fallback).astype(np.int64)
    clock, fades = (NOT_GUIDED, np.inf) if guide is None else (guide.memory.clock, float(guide.fades_at))
    bits = np.ascontiguousarray(rows).view(np.uint64)
    return (
        _indexed(bits, len(bits)),
        bits,
        *entries,
        fallback,
        columns,
        key,
        key.view(np.uint64),
        clock,
        fades,
    )


def _indexed(bits: np.ndarray, room: int) -> np.ndarray:
    table = np.full(2 << room.bit_length(), -1, np.int32)
    index_rows(table, bits)
    return table


def _watched(model: MDP, memory: Memory, options: Indices) -> tuple[np.ndarray, ...]:
    tallies, size = memory.tallies, len(model.states)
    gains, finals = np.empty((len(tallies), len(model.pairs.successor))), np.empty((len(tallies), size))
    cutoffs = np.empty((len(tallies), 2, max((each.cutoffs.shape[1] for each in tallies), default=1), size))
    settings, origins = np.empty((len(tallies), 7)), np.empty(options.shape)
    for at, each in enumerate(tallies):
        gains[at], finals[at] = each.gains_on(model)
        cutoffs[at], origins[:, at] = each.cutoffs, each.origins[options[:, at]]
        settings[at] = (
            each.purpose,
            each.width,
            each.lean,
            each.shrinking,
            each.until,
            each.bound,
            each.rounding,
        )
    marks = np.array([each.marks for each in memory.events], np.float64).reshape(-1, size)
    return marks, gains, finals, cutoffs, settings, origins, memory.weights


def _search(
    model: MDP, memory: Memory, options: Indices, guide: tuple[Any, ...], most: float
) -> tuple[np.ndarray, ...]:
    pairs, starts, stages = model.pairs, np.flatnonzero(model.needed_start), model.criterion.stages
    successor = np.append(pairs.successor, starts).astype(np.int32)
    probability = np.append(pairs.probability, model.needed_start[starts])
    moves = pairs.first_pair, pairs.first_outcome, successor, probability, model.terminal
    # Under a discount nothing has to end, and an event can happen however late.
    fading = model.discount < 1 and not stages
    looping = model.average or model.endless or (fading and bool(memory.events or not memory.clock))
    stop = memory.clock if stages or (fading and not looping) else np.inf
    widest = int(np.diff(pairs.first_outcome[pairs.first_pair]).max()) + 1
    rules = (
        model.discount,
        float(stages or np.inf),
        float(stop),
        looping,
        model.endless,
        model.average,
        widest,
    )
    watched, width = _watched(model, memory, options), len(memory.events) + len(memory.tallies)
    # With many events, the rows weigh more than the transitions.
    most = min(most, 4 * LIMITS[LIMIT] // (width + 2))
    counts, status = np.array([0, 1, 0, 0]), FULL
    rows, table = np.zeros((1, 2 + width)), np.zeros(0, np.int32)
    rows[0, 0] = -1
    first_pair, first_outcome, source, reached = (np.zeros(1, np.int32) for _ in range(4))
    share, due, chance = np.zeros(0), np.zeros((0, width)), np.zeros(0)
    while status == FULL:
        _, nodes, listed, outcomes = counts.tolist()
        spare = max(2 * widest + 1024, 0 if listed else len(options) * len(starts) + 2)
        if nodes + spare >= len(rows):
            room = 3 * nodes + spare
            rows, first_pair = _grown(rows, nodes, room), _grown(first_pair, nodes + 1, room + 1)
            table = _indexed(rows[:nodes].view(np.uint64), room)
        if (used := max(listed, outcomes)) + spare >= len(source):
            room = int(min(4 * used, most)) + spare
            first_outcome = _grown(first_outcome, listed + 1, room + 1)
            source, share, due = (_grown(each, listed, room) for each in (source, share, due))
            reached, chance = (_grown(each, outcomes, room) for each in (reached, chance))
        out = first_pair, first_outcome, source, share, due, reached, chance
        status = expand(counts, moves, watched, rules, guide, (table, rows, rows.view(np.uint64)), out)
        if counts[2:].max() > most:
            raise MemoryTooLarge(memory, most)
    done, nodes, listed, outcomes = counts.tolist()
    if status == LOST:
        raise InputError(
            f"The policy comes to state {quoted(model.states[int(rows[done, 0])])} with a memory that it has "
            "no action for. It was made for a model with another start, or other outcomes."
        )
    by_pair = (each[:listed] for each in (source, share, due))
    edges = first_pair[: nodes + 1], first_outcome[: listed + 1]
    return rows[:nodes], *edges, *by_pair, reached[:outcomes], chance[:outcomes]


def _grown(array: np.ndarray, used: int, room: int) -> np.ndarray:
    larger = np.empty((room, *array.shape[1:]), array.dtype)
    larger[: min(used, len(array))] = array[:used]
    return larger
