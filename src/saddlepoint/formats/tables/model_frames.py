"""The table of a model or a Markov game, for writing."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from saddlepoint.formats.final_rewards import final_to_write
from saddlepoint.formats.tables.cells import is_pattern
from saddlepoint.formats.tables.model_columns import ModelColumns, is_end_flag, is_reserved
from saddlepoint.formats.tables.model_rows import END, FINAL, START, TERMINAL
from saddlepoint.formats.tables.reading import ROW, open_table
from saddlepoint.problems.arrays import Floats, Mask, owners
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.coordinates import part_columns
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP


def model_frame(problem: MDP | MarkovGame) -> pl.DataFrame:
    """The table that `read_model_table` turns back into `problem`, but for its discount or horizon."""
    pairs, start = problem.pairs, problem.start
    pair = owners(pairs.first_outcome)
    rewards = pairs.outcome_pay()
    final = final_to_write(problem) if isinstance(problem, MDP) else None
    if final is not None:
        rewards = rewards - problem.discount * (final * pairs.terminal)[:, pairs.successor]
    if isinstance(problem, MDP):
        actions = {"action": (problem.actions, pairs.action)}
        objectives = _writable(problem.objectives)
    else:
        own = np.divmod(pairs.action, len(problem.actions[1]))
        actions = dict(zip(("action_1", "action_2"), zip(problem.actions, own, strict=True), strict=True))
        objectives = ["reward"] if np.array_equal(rewards[0], -rewards[1]) else ["reward_1", "reward_2"]
    states = problem.states.column()
    columns = {
        ROW: pairs.state[pair],
        "state": states.gather(pairs.state[pair]),
        **{name: labels.column().gather(own[pair]) for name, (labels, own) in actions.items()},
        "next_state": states.gather(pairs.successor),
        "probability": pairs.probability,
    }
    parts = [pl.DataFrame(columns | dict(zip(objectives, rewards, strict=False)))]
    reached = np.bincount(pairs.successor, minlength=len(states)) > 0
    listed = pairs.terminal & ~(reached & (states.cast(pl.String) == END).to_numpy())
    if len(ending := np.flatnonzero(listed if final is None else listed | final.any(axis=0))):
        keywords = np.where(pairs.terminal[ending], TERMINAL, FINAL)
        paid = {} if final is None else dict(zip(objectives, final[:, ending], strict=True))
        parts.append(
            pl.DataFrame({ROW: ending, "state": states[ending], next(iter(actions)): keywords} | paid)
        )
    if start is not None and (starting := _start_rows(problem.states, start)) is not None:
        shares = {"next_state": states[starting], "probability": start[starting]}
        parts.append(pl.DataFrame({ROW: -1, "state": START, **shares}))
    frame = pl.concat(parts, how="diagonal_relaxed").sort(ROW, maintain_order=True).drop(ROW)
    _check_flags(objectives, rewards, pairs.terminal[pairs.successor])
    ModelColumns.of(open_table(frame))  # It refuses the objectives that it would not read back.
    return _with_parts(frame, problem.states)


def _with_parts(frame: pl.DataFrame, states: Labels) -> pl.DataFrame:
    """With a column behind `state` and `next_state` for each named part, and the rows in their order."""
    taken = [*frame.columns, *(header.removeprefix("next_") for header in frame.columns), "rate", "episode"]
    timed = TimedStates.of(states)
    if not (parts := part_columns(timed.names if timed else states, taken)):
        return frame
    order: list[pl.Expr | str] = list(parts)
    if timed:
        parts = {name: each[timed.state] for name, each in parts.items()}
        order.insert(0, pl.col("state").replace_strict(states.column(), timed.step, default=None))
    headers = []
    for role, prefix in (("state", ""), ("next_state", "next_")):
        own = pl.DataFrame({role: states.column(), **{prefix + name: each for name, each in parts.items()}})
        frame = frame.join(own, on=role, how="left", maintain_order="left")
        headers.append(own.columns)
    before = frame.columns[1 : frame.columns.index("next_state")]
    front = [*headers[0], *before, *headers[1]]
    return frame.sort(order, maintain_order=True)[
        [*front, *(each for each in frame.columns if each not in front)]
    ]


def _check_flags(objectives: Sequence[str], rewards: Floats, ends: Mask) -> None:
    for name, paid in zip(objectives, rewards, strict=False):
        if is_end_flag(name) and np.isin(paid, (0, 1)).all() and paid[~ends].any():
            raise InputError(
                f"In a table, the objective {quoted(name)} would say where episodes end. Rename it."
            )


def _start_rows(states: Labels, start: Floats) -> np.ndarray | None:
    """The states of the start distribution, or None if the state named `START` says it all."""
    named = states.find(START)
    if named is not None and start[named] != 1:
        raise InputError(f'In a table, episodes begin in the state named "{START}". Rename that state.')
    return np.flatnonzero(start) if named is None else None


def _writable(objectives: Sequence[str]) -> Sequence[str]:
    for name in objectives:
        if is_reserved(name) or is_pattern(name):
            raise InputError(f"A table cannot have an objective named {quoted(name)}. Rename it.")
    return objectives
