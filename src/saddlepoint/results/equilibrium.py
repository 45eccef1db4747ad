"""Both players' strategies in a game, their values, and how far they are from an equilibrium."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.matrix_game import PLAYERS
from saddlepoint.results.displayed import Displayed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equilibrium(Displayed):
    """What `equilibrium`, `equilibria` and `learn_equilibrium` return. Print it to read the strategies."""

    strategies: tuple[np.ndarray, np.ndarray]  # (A_i,) for each player, or (S, A_i) in a Markov game
    values: tuple[Any, Any] | None  # for each player, from the start; None if a Markov game has no start
    exploitability: float | None  # the most that a player gains by deviating; None without a model
    actions: tuple[Labels, Labels]
    method: str
    players: tuple[str, str] = PLAYERS

    leader: int | None = None  # the player who commits first
    joint: Floats | None = None  # (A_1, A_2) if a mediator draws both actions; `strategies` are its margins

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
