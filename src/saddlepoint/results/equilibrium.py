"""Both players' strategies in a game, their values, and how far they are from an equilibrium."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.matrix_game import PLAYERS
from saddlepoint.problems.wording import number, printable
from saddlepoint.report.text.markup import for_notebook
from saddlepoint.report.text.result import aligned, wrapped

_STATES_SHOWN = 10
_ACTIONS_SHOWN = 12
_ENDED = "(ended)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equilibrium:
    """What `equilibrium`, `equilibria` and `learn_equilibrium` return. Print it to read the strategies."""

    strategies: tuple[np.ndarray, np.ndarray]  # (A_i,) for each player, or (S, A_i) in a Markov game
    values: tuple[Any, Any] | None  # for each player, from the start; None if a Markov game has no start
    exploitability: float | None  # the most that a player gains by deviating; None without a model
    actions: tuple[Labels, Labels]
    method: str
    players: tuple[str, str] = PLAYERS

    # Only Markov games have these.
    states: Labels | None = None
    terminal: Mask | None = None  # (S,) where play has ended; the strategies there are placeholders
    state_values: Floats | None = None  # (2, S)
    bound: float | None = None  # zero-sum: proven distance of the state values from the game's
    steps: int = 0  # simulator steps used
    warnings: tuple[str, ...] = ()

    # Only `equilibria` decides these.
    pareto_dominated: bool | None = None  # a lottery over outcomes pays one player more and neither less
    global_optimum: bool | None = None  # both players get their largest payoff
    saddle_point: bool | None = None  # neither player loses when the other deviates

    @property
    def pure(self) -> bool:
        """Whether neither player ever randomises."""
        return all(np.all(np.count_nonzero(strategy, axis=-1) <= 1) for strategy in self.strategies)

    def headline(self) -> str:
        marks = {
            "pure" if self.pure else "mixed": True,
            "Pareto-dominated": self.pareto_dominated,
            "global optimum": self.global_optimum,
            "saddle point": self.saddle_point,
        }
        facts = [", ".join(mark for mark, holds in marks.items() if holds)]
        if self.exploitability is not None:
            facts.append(f"exploitability {self.exploitability:.2g}")
        if self.bound is not None:
            facts.append(f"values within {self.bound:.2g}")
        if self.steps:
            facts.append(f"learned by {self.method} in {self.steps:,} steps")
        return f"Equilibrium ({'; '.join(facts)})"

    def table(self, most_states: int = _STATES_SHOWN) -> list[list[str]]:
        """A header, then a row for each player, or in a Markov game, for each of the first states."""
        if self.states is None:
            parts = zip(self.players, self.values or (), self.strategies, self.actions, strict=True)
            rows = [[name, _number(value), _mixture(mix, actions)] for name, value, mix, actions in parts]
            return [["player", "value", "plays"], *rows]
        rows = [
            ["state", *(f"{printable(each)} {what}" for each in self.players for what in ("value", "plays"))]
        ]
        for state in range(min(len(self.states), most_states)):
            rows.append([printable(self.states[state])])
            ended = self.terminal is not None and self.terminal[state]
            for player in range(2):
                value = "" if self.state_values is None else _number(self.state_values[player][state])
                played = _ENDED if ended else _mixture(self.strategies[player][state], self.actions[player])
                rows[-1] += [value, played]
        return rows

    def notes(self) -> list[str]:
        return [f"Warning: {warning}" for warning in self.warnings]

    def _start_values(self) -> list[str]:
        if self.states is None or self.values is None:
            return []
        values = (f"{name} {_number(value)}" for name, value in zip(self.players, self.values, strict=True))
        return [printable(f"Values from the start: {', '.join(values)}")]

    def _other_states(self) -> list[str]:
        rest = len(self.states or ()) - _STATES_SHOWN
        return [f"... and {rest:,} more states"] * (rest > 0)

    def __repr__(self) -> str:
        rows = self.table()
        if self.states is None:
            rows = [[player, f"value {value}", f"plays {played}"] for player, value, played in rows[1:]]
        before, after = (
            [f"  {line}" for line in each] for each in (self._start_values(), self._other_states())
        )
        return "\n".join([self.headline(), *before, *aligned(rows), *after, *wrapped(self.notes())])

    def _repr_html_(self) -> str:
        sentences = [*self._other_states(), *self._start_values(), *self.notes()]
        return for_notebook(self.headline(), [self.table()], sentences)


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
