"""The most or least chance of one event, with no targets, which needs no product.

The best action does not depend on the memory. The graph settles the states in which the chance is 0 or 1, and
only the others are planned for. The answer is then stated with a memory, like that of any other chance.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.linalg.overtime import limited_overtime
from saddlepoint.planning.bellman import greedy
from saddlepoint.planning.evaluation import strategy_of, whole_totals
from saddlepoint.planning.stopping import with_stops
from saddlepoint.policies.memory import Memory
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.settling import settled
from saddlepoint.results.memory_certificate import Branch, MemoryCertificate
from saddlepoint.results.result import Certificate, Result
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.question import RiskQuestion

# Searches for the states that can make sure of the event. Past these, planning for them is quicker.
_ROUNDS = 6


def is_reachability(question: RiskQuestion) -> bool:
    """Whether a goal is one event's chance alone, with no clock, on a model in which every policy counts."""
    model, goal = question.model, question.goal
    if goal.targets or question.watched or [each.name for each in question.events] != [goal.objective]:
        return False
    if model.criterion.kind == "total":
        return model.endless or not Graph(model.pairs).end_components()[1].any()
    return model.criterion.kind == "discounted"


def solve_reachability(question: RiskQuestion, solver: Solver, budget: Budget) -> Result | None:
    """None if a policy's values cannot be bounded."""
    model, event = question.model, _Event(question)
    inner = solver(event.model, question.goal)
    if (proof := inner.certificate) is None:
        return None
    choice = event.choice(strategy_of(event.model, inner.closest).pair)
    try:
        with limited_overtime(budget, model.pairs.n_outcomes):
            means = question.unit * whole_totals(settled(model).changed(counted=()), Strategy.always(choice))
    except SolverError:
        return None
    values = dict(zip(model.objectives, means.tolist(), strict=True)) | inner.values
    memory, node = event.memory, event.node
    return inner.changed(
        closest=lambda: _policy(model, memory, choice),
        values=values,
        intervals={name: (value, value) for name, value in values.items()},
        state_values=None,
        q_values=None,
        certificate=lambda: _certificate(model, memory, node, proof),
        criterion=model.criterion,
    )


@dataclass(frozen=True, eq=False)
class _Split:
    sure: Mask  # (S,) the states in which the best chance is 1
    doubtful: Mask  # (S,) those in which it is not known to be 1 or 0
    scores: Floats  # (L,) whose greedy choice is best in all but those


class _Event:
    """`model` has the doubtful states that the start leads to, then one that pays 1, and a terminal one."""

    def __init__(self, question: RiskQuestion) -> None:
        base, self.memory = question.model, Memory(tuple(question.events), (), 0, question.model.discount)
        self._pairs, self._graph = base.pairs, Graph(base.pairs)
        self._marks = self.memory.events[0].marks
        self._split = split = self._most() if question.goal.maximize else self._least()
        kept = self._graph.pairs_in(split.doubtful)
        reached = self._graph.reached(np.flatnonzero(base.needed_start > 0), kept)
        self._states = np.flatnonzero(reached & split.doubtful)
        count = len(self._states)
        # Where the start does not lead, the best chance that there is serves as a bound.
        won = split.sure | (split.doubtful & question.goal.maximize)
        self.node = np.int32(count + 1) - won
        self.node[self._states] = np.arange(count)
        stops, unpaid = np.arange(count + 1) == count, np.empty((0, len(kept)))
        node = np.where(reached, self.node, np.int32(count + 1))
        model, self._source = with_stops(base, node, kept, stops, unpaid)
        rewards = np.zeros((1, len(self._source)))
        rewards[0, -2] = 1
        self.model = model.changed(
            objectives=tuple(self.memory.names), pairs=replace(model.pairs, rewards=rewards), groups={}
        )

    @cached_property
    def _open(self) -> Mask:
        """(L,) the pairs of the states that do not decide the event."""
        return self._graph.pairs_in(self._marks == 0)

    def _most(self) -> _Split:
        there = self._marks == 1
        rank, allowed, distance = self._graph.surely(np.flatnonzero(there), self._open, _ROUNDS)
        sure = there if distance is None else rank == 0
        scores = np.zeros(len(allowed)) if distance is None else self._graph.descent(distance, allowed)
        return _Split(sure, ~sure & (rank != 1), scores)

    def _least(self) -> _Split:
        at_risk, avoiding = self._graph.avoiding(np.flatnonzero(self._marks == 1), self._open)
        distance = self._graph.towards(np.flatnonzero(~at_risk), self._open)[1]
        return _Split(distance < 0, distance > 0, avoiding.astype(np.float64))

    def choice(self, planned: Indices) -> Indices:
        """(S,) a best pair in each state, given those of `model`."""
        choice = np.empty(self._pairs.n_states, np.int32)
        greedy(self._pairs.first_pair, self._split.scores, choice)
        choice[self._states] = self._source.take(planned[:-2])
        return choice


def _rows(model: MDP, marks: Indices, allowed: Mask) -> tuple[np.ndarray, list[int]]:
    """The states that `allowed` pairs come to, by their flag, and how many have each flag."""
    graph, undecided = Graph(model.pairs), marks == 0
    first = graph.reached(np.flatnonzero(model.needed_start > 0), allowed & graph.pairs_in(undecided))
    later = (graph.reached(np.flatnonzero(first & (marks == flag)), allowed) for flag in (1, 2))
    states = [np.flatnonzero(each) for each in (first & undecided, *later)]
    return np.concatenate(states), list(map(len, states))


def _policy(model: MDP, memory: Memory, choice: Indices) -> MemoryPolicy:
    pairs = model.pairs
    states, counts = _rows(model, memory.events[0].marks, Strategy.always(choice).taken(pairs))
    rows = np.zeros((len(states), 3))
    rows[:, 0], rows[:, 2] = states, np.repeat(np.arange(3.0), counts)
    if model.terminal.any():
        rows, states = rows[live := ~model.terminal[states]], states[live]
    action = pairs.action.take(choice)
    table = np.arange(len(rows) + 1, dtype=np.int32), action.take(states), np.ones(len(rows))
    return MemoryPolicy(
        model.states, model.actions, memory, rows, *table, model.terminal, action, model.criterion.clocked
    )


def _certificate(model: MDP, memory: Memory, node: Indices, proof: Certificate) -> MemoryCertificate:
    """For every state and flag that can occur. Once the event is decided, nothing more is paid."""
    states, counts = _rows(model, memory.events[0].marks, np.ones(len(model.pairs.action), np.bool_))
    by_state, values = proof.values.take(node), np.zeros(1 + len(states))
    values[0], values[1 : 1 + counts[0]] = model.needed_start @ by_state, by_state[states[: counts[0]]]
    own = Certificate({}, frozen(values))
    return MemoryCertificate(
        own.weights,
        own.values,
        memory=memory,
        states=np.append(-1, states).astype(np.int32),
        contents=np.array([[0.0, flag] for flag in range(3)]),
        runs=np.array([1 + counts[0], *counts[1:]], np.int32),
        branches=(Branch(np.zeros(1, np.int32), False, own),),
        gauges=(),
    )
