"""What an object from a file must satisfy, beyond the types of its fields and its own `__post_init__`."""

from typing import Any

import numpy as np

from saddlepoint.multiagent.learned_equilibrium import LearnedEquilibrium
from saddlepoint.policies.memory import Tally
from saddlepoint.policies.memory_policy import MemoryPolicy
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.combinations import is_combination
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.labels import Labels
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result
from saddlepoint.sources.transitions import Transitions


def checked(made: Any) -> Any:
    if not all(holds(made) for kind, holds in _INVARIANTS.items() if isinstance(made, kind)):
        raise ValueError(f"the fields of a {type(made).__name__} do not fit each other")
    return made


def _is_table(policy: TablePolicy) -> bool:
    """Compiled code trusts these, and does not check its indices."""
    first, action, probability = policy.first_entry, policy.action, policy.probability
    return bool(
        policy.terminal.shape == (len(policy.states),)
        and first.shape == (len(policy.states) * (policy.horizon or 1) + 1,)
        and action.shape == probability.shape == (first[-1],)
        and first[0] == 0
        and np.all(first[1:] > first[:-1])
        and np.all((action >= 0) & (action < len(policy.actions)))
        and (policy.unseen_action or 0) < len(policy.actions)
        and np.all((probability >= 0) & (probability <= 1 + SUM_TOLERANCE))
        and np.all(np.abs(np.add.reduceat(probability, first[:-1]) - 1) <= SUM_TOLERANCE)
    )


def _is_table_with_memory(policy: MemoryPolicy) -> bool:
    memory, rows, size = policy.memory, policy.rows, len(policy.states)
    table = policy.first_entry, policy.action, policy.probability, np.zeros(len(rows), np.bool_)
    return bool(
        rows.shape[1:] == (2 + len(memory.events) + len(memory.tallies),)
        and _is_table(TablePolicy(Labels(range(len(rows)), "row"), policy.actions, *table))
        and np.all((rows[:, :2] >= 0) & (rows[:, :2] <= (size - 1, memory.clock)))
        and np.isin(rows[:, 2 : 2 + len(memory.events)], (0, 1, 2)).all()
        and policy.terminal.shape == policy.fallback.shape == (size,)
        and np.all((policy.fallback >= 0) & (policy.fallback < len(policy.actions)))
        and all(each.marks.shape == (size,) for each in memory.events)
        and all(each.cutoffs.shape[2] == size and len(each.origins) == 1 for each in memory.tallies)
    )


def _is_tally(tally: Tally) -> bool:
    shape = tally.cutoffs.shape
    return (
        len(shape) == 3
        and shape[0] == 2
        and shape[1] > 0
        and tally.origins.shape == tally.charges.shape == (tally.origins.size or -1,)
    )


def _is_coherent(result: Result) -> bool:
    """Whether every target that the result speaks of is in its goal, and has a value."""
    objective = result.goal.objective
    for target in result.goal.targets:
        target.parts(list(result.values))
    return (
        {target.key for target in result.goal.targets} >= {*result.prices, *result.conflict}
        and (not result.values or not objective or is_combination(objective, list(result.values)))
        and (result.intervals is None or result.intervals.keys() >= result.values.keys())
    )


def _has_its_shapes(found: Equilibrium) -> bool:
    rows = () if found.states is None else (len(found.states),)
    return (
        [each.shape for each in found.strategies] == [(*rows, len(each)) for each in found.actions]
        and (found.values is not None or found.states is not None)
        and (found.joint is None or found.joint.shape == tuple(map(len, found.actions)))
        and (found.terminal is None or found.terminal.shape == rows)
        and (found.state_values is None or found.state_values.shape == (2, *rows))
    )


def _has_a_row_a_step(steps: Transitions) -> bool:
    flags = (steps.action.shape, steps.terminated.shape, steps.first.shape)
    return (
        steps.states.shape == steps.next_states.shape
        and {*flags, steps.states.shape[:-1], steps.rewards.shape[:-1]} == {(steps.action.size,)}
        and bool(np.all(steps.action >= 0))
    )


_INVARIANTS: dict[type, Any] = {
    TablePolicy: _is_table,
    MemoryPolicy: _is_table_with_memory,
    Tally: _is_tally,
    Result: _is_coherent,
    Frontier: lambda found: not found.policies or found.ranges.keys() >= set(found.objectives),
    Equilibrium: _has_its_shapes,
    LearnedEquilibrium: lambda found: np.all((found.places >= 0) & (found.places < len(found.states))),
    Transitions: _has_a_row_a_step,
}
