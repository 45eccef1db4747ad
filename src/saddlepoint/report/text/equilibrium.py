"""An equilibrium in plain words and a table."""

from typing import Any

import numpy as np

from saddlepoint.problems.labels import Labels
from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.description import Description
from saddlepoint.report.text.markup import text_table, wrapped
from saddlepoint.results.equilibrium import Equilibrium

_STATES_SHOWN = 10
_ACTIONS_SHOWN = 12
_ENDED = "(ended)"


def describe_equilibrium(found: Equilibrium) -> Description:
    headline, rows = _headline(found), strategies_table(found, _STATES_SHOWN)
    notes = [f"Warning: {each}" for each in found.warnings]
    notes += [f"Note: {each}" for each in getattr(found, "assumptions", ())]
    start, rest, shown = [], [], rows
    if found.states is None:
        shown = [[player, f"value {value}", f"plays {played}"] for player, value, played in rows[1:]]
    elif found.values is not None:
        values = (f"{name} {_number(value)}" for name, value in zip(found.players, found.values, strict=True))
        start = [printable(f"Values from the start: {', '.join(values)}")]
    if found.joint is not None:
        cells = np.argwhere(found.joint)
        draws = [
            f"({found.actions[0][i]}, {found.actions[1][j]}): {_number(found.joint[i, j])}"
            for i, j in cells[:_ACTIONS_SHOWN]
        ]
        start = [printable(f"The mediator draws {', '.join(draws)}{', ...' * (len(cells) > len(draws))}")]
    if (hidden := len(found.states or ()) - _STATES_SHOWN) > 0:
        rest = [f"... and {hidden:,} more states"]
    lines = [headline, *map("  {}".format, start), *text_table(shown), *map("  {}".format, rest)]
    return Description(headline, [rows], policy=rest + start, notes=notes, compact=lines + wrapped(notes))


def _headline(found: Equilibrium) -> str:
    marks = {
        "pure" if found.pure else "mixed": True,
        "Pareto-dominated": found.pareto_dominated,
        "global optimum": found.global_optimum,
        "saddle point": found.saddle_point,
    }
    facts = [", ".join(mark for mark, holds in marks.items() if holds)]
    if found.exploitability is not None:
        facts.append(f"exploitability {found.exploitability:.2g}")
    if found.bound is not None:
        facts.append(f"values within {found.bound:.2g}")
    if found.steps:
        facts.append(f"learned by {found.method} in {found.steps:,} steps")
    kind = "Equilibrium" if found.joint is None else "Correlated equilibrium"
    kind = kind if found.leader is None else f"Best commitment of {printable(found.players[found.leader])}"
    return f"{kind} ({'; '.join(facts)})"


def strategies_table(found: Equilibrium, most_states: int) -> list[list[str]]:
    """A header, then a row for each player, or in a Markov game, for each of the first states."""
    if found.states is None:
        parts = zip(found.players, found.values or (), found.strategies, found.actions, strict=True)
        rows = [[name, _number(value), _mixture(mix, actions)] for name, value, mix, actions in parts]
        return [["player", "value", "plays"], *rows]
    rows = [
        ["state", *(f"{printable(each)} {what}" for each in found.players for what in ("value", "plays"))]
    ]
    for state in range(min(len(found.states), most_states)):
        rows.append([printable(found.states[state])])
        ended = found.terminal is not None and found.terminal[state]
        for player in range(2):
            value = "" if found.state_values is None else _number(found.state_values[player][state])
            played = _ENDED if ended else _mixture(found.strategies[player][state], found.actions[player])
            rows[-1] += [value, played]
    return rows


def _number(value: Any) -> str:
    return number(value, 7) if isinstance(value, float) else str(value)


def _mixture(strategy: np.ndarray, actions: Labels) -> str:
    played = np.flatnonzero(strategy)
    if len(played) == 1:
        return printable(actions[played[0]])
    shares = [
        f"{printable(actions[action])}: {_number(strategy[action])}" for action in played[:_ACTIONS_SHOWN]
    ]
    rest = len(played) - len(shares)
    return ", ".join(shares) + (f", and {rest:,} more" if rest else "")
