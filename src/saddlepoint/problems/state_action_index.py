"""The states that a learner knows of, and the actions that each offers to each player."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, offsets, owners, pair_keys, positions
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP

Offer = tuple[tuple[int, ...], tuple[int, ...]]  # the actions that a state offers to each player

NOBODY = Labels(range(1), "action")  # the second player's actions, where an agent is alone


@dataclass(frozen=True, eq=False, repr=False)
class StateActionIndex:
    """A state with m and n actions on offer has m * n pairs, row by row. Pairs are numbered by state."""

    states: Labels
    actions: tuple[Labels, Labels]
    sizes: Indices  # (S, 2) m and n
    offered: tuple[Indices, Indices]  # for each player, the actions of one state after another

    def __post_init__(self) -> None:
        # Kernels trust an index, which may come from a file.
        sound = self.sizes.shape == (len(self.states), 2) and np.all(self.sizes > 0)
        if not sound or any(
            offered.shape != (count,) or np.any((offered < 0) | (offered >= len(actions)))
            for offered, actions, count in zip(
                self.offered, self.actions, self.sizes.sum(axis=0), strict=True
            )
        ):
            raise ValueError("the actions on offer do not fit the states")

    @classmethod
    def of(cls, problem: MDP | MarkovGame) -> "StateActionIndex":
        if isinstance(problem, MarkovGame):
            rows, columns = problem.choices
            sizes = np.column_stack([np.diff(rows.first), np.diff(columns.first)])
            return cls(problem.states, problem.actions, sizes, (rows.action, columns.action))
        return cls.alone(problem.states, problem.actions, problem.pairs.first_pair, problem.pairs.action)

    @classmethod
    def alone(
        cls, states: Labels, actions: Labels, first_pair: Indices, action: Indices
    ) -> "StateActionIndex":
        """For an agent with no second player."""
        ones = np.ones(len(states), np.int32)
        return cls(
            states, (actions, NOBODY), np.column_stack([np.diff(first_pair), ones]), (action, 0 * ones)
        )

    @cached_property
    def first_pair(self) -> Indices:
        return offsets(self.sizes.prod(axis=1))

    @property
    def n_pairs(self) -> int:
        return int(self.first_pair[-1])

    def first_choice(self, player: int) -> Indices:
        """(S + 1,) where each state's actions begin in `offered`."""
        return offsets(self.sizes[:, player])

    def pairs(self) -> tuple[Indices, Indices, Indices]:
        """(L,) the state of each pair, and each player's action."""
        state = owners(self.first_pair)
        places = np.divmod(np.arange(self.n_pairs) - self.first_pair[state], self.sizes[state, 1])
        first, second = (self.offered[k][self.first_choice(k)[state] + places[k]] for k in range(2))
        return state, first, second

    @cached_property
    def action(self) -> Indices:
        """(L,) the action of each pair, or in a game, the joint one."""
        if len(self.actions[1]) == 1:
            return self.offered[0]
        _, first, second = self.pairs()
        return first * np.int32(len(self.actions[1])) + second

    def find(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The pair of each state and action, or -1 where that is not on offer."""
        return positions(pair_keys(owners(self.first_pair), self.action), pair_keys(state, action))

    def table(self, player: int, by_choice: Floats, elsewhere: float = 0.0) -> Floats:
        """(S, A) from a number for each action that a player is offered."""
        table = np.full((len(self.states), len(self.actions[player])), elsewhere)
        offered = self.offered[player]
        table[owners(self.first_choice(player)), offered] = by_choice[: len(offered)]
        return table

    def offers_like(self, other: "StateActionIndex") -> bool:
        return np.array_equal(self.sizes, other.sizes) and all(
            map(np.array_equal, self.offered, other.offered)
        )

    def same_as(self, other: "StateActionIndex") -> bool:
        return (self.states, self.actions) == (other.states, other.actions) and self.offers_like(other)


class GrowingIndex:
    """Numbers an environment's states as they are met, after those `known` from an earlier run."""

    def __init__(self, actions: tuple[Labels, Labels], known: StateActionIndex | None) -> None:
        self.actions = actions
        self._everything = tuple(range(len(actions[0])))
        self.numbers: dict[Hashable, int] = {}
        self.offers: list[Offer] = []
        self.sizes: list[tuple[int, int]] = []
        if known is not None:
            if known.actions != actions:
                raise InputError("resume comes from an environment with other actions than this one.")
            rows, columns = (np.split(known.offered[k], known.first_choice(k)[1:])[:-1] for k in range(2))
            for label, first, second in zip(known.states, rows, columns, strict=True):
                self.number(label, (tuple(first.tolist()), tuple(second.tolist())))

    def number(self, label: Hashable, offer: Offer) -> int | None:
        """The state's number, or None if it is known to offer other actions."""
        if label not in self.numbers:
            within_limit("states reached by a step function", len(self.sizes) + 1)
            self.numbers[label] = len(self.sizes)
            self.offers.append(offer)
            self.sizes.append((len(offer[0]), len(offer[1])))
        return self.numbers[label] if self.offers[self.numbers[label]] == offer else None

    def alone(self, label: Hashable, allowed: tuple[int, ...] | None, columns: tuple[int, ...] = (0,)) -> int:
        """The number of a lone agent's state, whose action mask must follow from its label."""
        if (number := self.number(label, (allowed or self._everything, columns))) is None:
            raise InputError(
                f"State {quoted(label)} has come with two different action masks. "
                "Put the mask, or what it depends on, in the observation."
            )
        return number

    def so_far(self) -> StateActionIndex:
        rows, columns = (
            np.fromiter(chain.from_iterable(each[k] for each in self.offers), np.int32) for k in range(2)
        )
        sizes = np.array(self.sizes, np.int32).reshape(-1, 2)
        return StateActionIndex(Labels(self.numbers, "state"), self.actions, sizes, (rows, columns))
