"""A game of two players who move at once, state after state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, frozen
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.choices import split_choices
from saddlepoint.problems.input.joint_layouts import dense_joint_rows, joint_numbers, player_rewards
from saddlepoint.problems.input.layouts import outcome_rows, pair_rows
from saddlepoint.problems.input.rows import UncheckedPairs, check_rows
from saddlepoint.problems.input.starts_and_ends import start_distribution, terminal_mask
from saddlepoint.problems.joint_actions import JointActions, PlayerChoices
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.pairs import Pairs


class GameOptions(TypedDict, total=False):
    """What every constructor of a `MarkovGame` takes besides the dynamics."""

    discount: float | None  # 0 to 1; at 1, values are totals until play ends
    horizon: int | None  # values are totals over this many steps
    start: Any  # a state, a dict of probabilities by state, or (S,) probabilities
    terminal: Any  # states or an (S,) mask: their rows are never taken
    state_names: Iterable[Any] | None
    action_names: tuple[Iterable[Any] | None, Iterable[Any] | None] | None  # for each player


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MarkovGame(UnderCriterion):
    """A game that was validated once and never changes.

    `transitions` is (S, A1, A2, S). `rewards` is (S, A1, A2) or shaped like the transitions: one array for
    a zero-sum game, which the first player maximises, or a tuple with one for each player. `available` is
    a pair of masks (S, A1) and (S, A2) of the actions on offer. For the other arguments see `GameOptions`.

    `pairs` has a row for each state and joint action, numbered `action_1 * A2 + action_2`, and the rewards
    of both players. So a state's rows are its payoff matrix, row by row.

    A dict of rewards names `objectives` of the first player, which `pairs` then holds instead.
    """

    states: Labels
    actions: tuple[Labels, Labels]
    objectives: tuple[str, ...]  # none, unless the rewards were a dict
    pairs: Pairs
    choices: tuple[PlayerChoices, PlayerChoices]
    criterion: Criterion
    start: Floats | None

    def __init__(
        self, transitions: Any, rewards: Any, *, available: Any = None, **options: Unpack[GameOptions]
    ) -> None:
        rows, (n_states, *sizes) = dense_joint_rows(transitions, rewards, available)
        actions = JointActions.checked_pair(options.get("action_names"), sizes)
        self._build(rows, n_states, actions, isinstance(rewards, Mapping), options)

    @classmethod
    def from_pairs(
        cls,
        states: Any,
        actions_1: Any,
        actions_2: Any,
        transitions: Any,
        rewards: Any,
        **options: Unpack[GameOptions],
    ) -> Self:
        """From a row for each state and joint action: three (L,) integer arrays and a sparse (L, S).

        `rewards` is (L,) for a zero-sum game, or a tuple with one such array for each player.
        """
        joint, actions = joint_numbers(actions_1, actions_2, options.get("action_names"))
        rows, n_states = pair_rows(states, joint, transitions, player_rewards(rewards, 1))
        return cls.__new__(cls)._build(rows, n_states, actions, isinstance(rewards, Mapping), options)

    @classmethod
    def from_outcomes(
        cls,
        states: Any,
        actions_1: Any,
        actions_2: Any,
        next_states: Any,
        probabilities: Any,
        rewards: Any,
        *,
        place: Callable[[np.ndarray], str] | None = None,
        **options: Unpack[GameOptions],
    ) -> Self:
        """From (N,) arrays with an entry for each outcome, in any order. States and actions are numbers.

        `place` turns positions in these arrays into the opening of an error, such as "duel.csv, row 3".
        """
        joint, actions = joint_numbers(actions_1, actions_2, options.get("action_names"))
        rows = outcome_rows(states, joint, next_states, probabilities, player_rewards(rewards, 1), place)
        n_states = int(max(rows.state.max(initial=0), rows.successor.max(initial=0))) + 1
        if (names := options.get("state_names")) is not None:
            options["state_names"] = names = names if isinstance(names, Labels) else list(names)
            n_states = max(n_states, len(names))
        return cls.__new__(cls)._build(rows, n_states, actions, isinstance(rewards, Mapping), options)

    def _build(
        self, rows: UncheckedPairs, n_states: int, actions: JointActions, named: bool, options: GameOptions
    ) -> Self:
        if stray := options.keys() - GameOptions.__annotations__.keys():
            raise unknown("option", stray.pop(), GameOptions.__annotations__)
        criterion = Criterion.checked(options.get("discount"), options.get("horizon"))
        states = Labels.checked(options.get("state_names"), n_states, "state")
        terminal = terminal_mask(options.get("terminal"), states)
        if criterion.kind == "total" and not terminal.any():
            raise InputError(
                "A Markov game that never ends needs a discount below 1, such as 0.95, or a horizon: without "
                "one it may have no equilibrium."
            )
        pairs = check_rows(
            rows, states, actions, terminal, None, "Pay it on the steps that lead there, or make it 0."
        )
        if len(pairs.rewards) == 1 and not named:
            paid = pairs.outcome_rewards
            pairs = replace(
                pairs,
                rewards=np.vstack([pairs.rewards, 0.0 - pairs.rewards]),
                outcome_rewards=None if paid is None else np.vstack([paid, 0.0 - paid]),
            )
        vars(self).update(
            states=states,
            actions=actions.players,
            objectives=tuple(rows.rewards) if named else (),
            pairs=pairs,
            choices=split_choices(pairs, rows, states, actions),
            criterion=criterion,
            start=start_distribution(options.get("start"), states),
        )
        return self

    def require_payoffs(self, verb: str) -> None:
        """Refuses named objectives, which do not say what each player wants."""
        if self.objectives:
            raise InputError(
                f"{verb} needs each player's payoffs, but a dict of rewards names objectives of the first "
                f"player: {', '.join(map(quoted, self.objectives[:8]))}. Give one array for a zero-sum game, "
                "or a tuple with an array for each player. For targets on objectives, use solve."
            )

    def require_end(self, verb: str) -> None:
        """Refuses a game at discount 1 that the players can keep from ending."""
        pairs, ending = self.pairs, self.terminal | (self.criterion.kind != "total")
        while not ending.all():
            entering = (
                np.minimum.reduceat(pairs.transitions @ ending.astype(float), pairs.first_pair[:-1]) > 0
            )
            if not (entering & ~ending).any():
                raise InputError(
                    f"At discount 1, {verb} needs play to end whatever the players do, but from state "
                    f"{quoted(self.states[int(ending.argmin())])} it need not. Give a horizon, or a discount "
                    "below 1."
                )
            ending |= entering

    def require_discount(self, verb: str) -> None:
        """Refuses a horizon, and totals at discount 1."""
        if self.criterion.kind != "discounted":
            raise InputError(f"{verb} needs a game with a discount below 1 and no horizon.")

    @property
    def terminal(self) -> Mask:
        """(S,) the states in which play has ended."""
        return self.pairs.terminal

    @cached_property
    def zero_sum(self) -> bool:
        """Whether the second player always expects to lose exactly what the first wins."""
        return not self.objectives and np.array_equal(self.pairs.rewards[0], -self.pairs.rewards[1])

    @cached_property
    def offsets(self) -> Floats:
        """(2,) the part of each player's rewards that is paid whatever happens. Where play ends, 0."""
        rewards = self.pairs.rewards
        return frozen(np.clip(0.0, rewards.min(axis=1), rewards.max(axis=1)))

    @cached_property
    def payoff_ranges(self) -> Floats:
        """(2,) each player's largest reward less the smallest. A terminal state's is 0."""
        return frozen(np.ptp(self.pairs.rewards, axis=1))

    def __repr__(self) -> str:
        paid = "zero-sum" if self.zero_sum else "general-sum"
        paid = f"objectives {', '.join(self.objectives)}" if self.objectives else paid
        return (
            f"MarkovGame({len(self.states):,} states, {len(self.actions[0]):,} by {len(self.actions[1]):,} "
            f"actions, {paid}; discount {self.discount:g}"
            + (f", horizon {self.horizon})" if self.horizon else ")")
        )
