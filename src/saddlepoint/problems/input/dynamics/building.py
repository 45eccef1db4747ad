"""From a step on arrays to checked pairs, with the labels, start and ends that go with them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.factored.outcomes import Outcomes
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.grid_states import GridStates
from saddlepoint.problems.input.dynamics.blocks import Dynamics
from saddlepoint.problems.input.dynamics.declarations import declared_actions, declared_grid
from saddlepoint.problems.input.dynamics.exploration import Exploration
from saddlepoint.problems.input.dynamics.faults import fault
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit
from saddlepoint.problems.pairs import Pairs

# With fewer outcomes, a plain list of them costs next to nothing.
LISTED_OUTCOMES = 500_000


class Built(NamedTuple):
    pairs: Pairs
    objectives: tuple[str, ...]
    states: Labels
    actions: Labels
    start: dict[Any, Any] | None
    groups: dict[str, list[int]] | None  # if the states are (t, state): each terminal state's numbers


def build(
    step: Any,
    state: Any,
    actions: Any,
    noise: Any,
    allowed: Any,
    start: Any,
    terminal: Any,
    horizon: int | None,
) -> Built:
    grid = declared_grid(state)
    dynamics = Dynamics(step, grid, declared_actions(actions), noise, allowed, horizon)
    ended, starts = _ended(dynamics, terminal), _starts(grid, start)
    search = Exploration(dynamics, ended, horizon)
    if starts is None:
        within_limit("states times actions in a step on arrays", search.size * len(dynamics.actions))
    if bad := search.explore(np.arange(search.size) if starts is None else np.array(list(starts))):
        raise fault(dynamics, *divmod(bad[0], search.size), bad[1])
    codes, action, outcomes = search.found()
    means, largest = outcomes.expected()
    if not largest.max() <= LARGEST_REWARD:
        owner, pair = _first_unpayable(outcomes, int(largest.argmax()))
        raise fault(dynamics, *divmod(int(codes[owner]), search.size), pair)
    pairs: Pairs = FactoredPairs.of(action, means, outcomes)
    if pairs.n_outcomes < LISTED_OUTCOMES:
        pairs = pairs.keep(np.ones(len(action), np.bool_))
    time, codes = np.divmod(codes, search.size)
    states: Any = GridStates(grid.values, codes)
    named = None if starts is None else {grid.at(code): chance for code, chance in starts.items()}
    groups: dict[str, list[int]] | None = None
    if dynamics.timed:
        groups = {}
        for number in np.flatnonzero(ended(codes)).tolist():
            groups.setdefault(str(states[number]), []).append(number)
        states = zip(time.tolist(), states, strict=True)
        named = named and {(0, each): chance for each, chance in named.items()}
    return Built(
        pairs, tuple(search.paid), Labels(states, "state"), Labels(dynamics.actions, "action"), named, groups
    )


def _first_unpayable(outcomes: Outcomes, objective: int) -> tuple[int, int]:
    """A state, and which of its pairs."""
    (table, rows), chances, (state, item) = (
        outcomes.paid[objective],
        outcomes.chances,
        outcomes.menus.located(None),
    )
    bad = ~(np.abs(table.entries) <= LARGEST_REWARD)
    suspect = np.isin(rows, np.searchsorted(table.first, np.flatnonzero(bad), "right") - 1)
    for pair in np.flatnonzero(suspect[item]).tolist():
        possible = chances.table[chances.row[item[pair]]] > 0
        if (possible & ~(np.abs(table[rows[item[pair]]]) <= LARGEST_REWARD)).any():
            break
    return int(state[pair]), pair - int(outcomes.menus.first_pair[state[pair]])


def _code(grid: GridStates, state: Any, what: str) -> int:
    if (code := grid.code(state if isinstance(state, Mapping) else as_label(state))) is None:
        raise InputError(
            f"The {what} {quoted(state)} is not a declared state. Give a declared value for each of "
            f"{', '.join(map(quoted, grid.values))}, such as {tuple(grid.at(0))}."
        )
    return code


def _starts(grid: GridStates, start: Any) -> dict[int, Any] | None:
    """Probabilities by code, from a state or a dict of them by state."""
    if start is None:
        return None
    if not isinstance(start, Mapping) or not start or start.keys() == grid.values.keys():
        return {_code(grid, start, "start"): 1.0}
    return {_code(grid, state, "start"): chance for state, chance in start.items()}


def _ended(dynamics: Dynamics, terminal: Any) -> Callable[[np.ndarray], Mask]:
    """From a test on arrays, a state, or several."""
    if callable(terminal):
        return lambda codes: dynamics.ended(terminal, codes)
    grid = dynamics.grid
    single = isinstance(terminal, str | Mapping) or not isinstance(terminal, Iterable)
    single = single or (isinstance(terminal, tuple) and grid.code(terminal) is not None)
    listed = [] if terminal is None else [terminal] if single else terminal
    ends = [_code(grid, each, "terminal state") for each in listed]
    return lambda codes: np.isin(codes, ends)
