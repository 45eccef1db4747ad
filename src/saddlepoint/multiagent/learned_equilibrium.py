"""Strategies learned from play, and the experience that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.environments.action_masks import masked_observation
from saddlepoint.policies.policy import Randomness
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.sources.counts import Observations
from saddlepoint.td.q_tables import QTables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GameExperience:
    """What `learn_equilibrium(resume=...)` goes on from."""

    method: str
    discount: float
    steps: int
    from_environment: bool
    observed: (
        Observations | None
    )  # None where Q-tables were learned on a `MarkovGame`, which judges them itself
    tables: QTables | None  # None for the model-based method

    def __repr__(self) -> str:
        return f"GameExperience({self.method}, {self.steps:,} steps)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedEquilibrium(Equilibrium):
    """What `learn_equilibrium` returns. `assumptions` says what the values and exploitability rest on."""

    experience: GameExperience
    assumptions: tuple[str, ...] = ()
    places: Indices  # where each state of the experience stands in `states`

    @cached_property
    def q_values(self) -> tuple[Floats, Floats] | None:
        """For each player (S, A1, A2), or (S, A_i) from Q-learning; None from the model-based method."""
        if self.experience.tables is None:
            return None
        size = len(self.strategies[0])
        first, second = (
            scattered(each, self.places, size, np.nan) for each in self.experience.tables.q_values
        )
        return first, second

    @property
    def stage_games(self) -> dict[str, int]:
        """How many that Nash-Q solved had a "global optimum", a "saddle", "both" or "neither"."""
        return dict(self.experience.tables.stage_games) if self.experience.tables else {}

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None, rng: Randomness = None
    ) -> dict[Any, Any]:
        """Draw an action for each agent, from what a PettingZoo environment's `reset` or `step` returned.

        In a state that was never seen, an agent picks evenly among the actions that its mask allows.
        """
        agents = {str(agent): agent for agent in observations if str(agent) in self.players}
        if not agents:
            raise InputError(
                f"act takes a dict of observations by agent: {', '.join(map(quoted, self.players))}."
            )
        (first, rows), (second, columns) = (
            masked_observation(observations[agents[name]], (infos or {}).get(agents[name]))
            if name in agents
            else (None, ())
            for name in self.players
        )
        labels = [(first, second, rows, columns), (first, second), *[first] * (first == second)]
        generator, actions = np.random.default_rng(rng), {}
        for name, allowed, strategy, own in zip(
            self.players, (rows, columns), self.strategies, self.actions, strict=True
        ):
            if name in agents:
                # Where agents take turns, each answers as if it were theirs: the other's action is ignored.
                masks = (rows, ()) if name == self.players[0] else ((), columns)
                on_turn = [(first, second, name, *masks), (first, second, name)]
                found = (self.states.find(label) for label in on_turn + labels) if self.states else ()
                state = next((each for each in found if each is not None), None)
                choices = list(range(len(own)) if allowed is None else allowed or [0])
                weights = np.zeros(len(choices)) if state is None else strategy[state, choices]
                chances = weights / weights.sum() if weights.any() else None
                actions[agents[name]] = own[generator.choice(choices, p=chances)]
        return actions


def scattered(table: Floats, places: Indices, size: int, elsewhere: float) -> Floats:
    """A table of `size` rows, with those of `table` at `places`."""
    whole = np.full((size, *table.shape[1:]), elsewhere)
    whole[places] = table
    return frozen(whole)
