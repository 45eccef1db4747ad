"""Runs a batch in an environment that is written in Python, adding as little as it can to each step."""

from bisect import bisect
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.learning.sampling.batches import Batch, Summary
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.experience import ENDED, START, Counts
from saddlepoint.models.labels import as_label
from saddlepoint.models.policy import Policy, TablePolicy
from saddlepoint.models.sightings import Allowed, quick_key

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

# A state's number in the batch, its pairs with their raw actions, and where their shares of 0 to 1 meet.
Lot = tuple[int, list[tuple[int, Any]], list[float]]


@dataclass(frozen=True, eq=False)
class EnvironmentRuns:
    simulator: "Simulator"
    discount: float
    counting: bool  # policies are tables and transitions are counted; otherwise a policy is any callable
    rejoining: bool  # an episode that the environment cuts off goes on when a new one comes to the same state

    def __call__(self, batch: Batch) -> Summary:
        tape = _Tape(self.simulator, batch, self.counting)
        lengths: list[int] = []
        ended, error, counted = [], None, 0
        while (
            not error
            and tape.steps < batch.steps
            and (batch.exploring or tape.steps + batch.length <= batch.allowance)
        ):
            ended.append(False)
            try:
                ended[-1] = tape.episode(
                    min(tape.steps + batch.length, batch.allowance), self.rejoining and not batch.exploring
                )
            except InputError as raised:
                error = raised
            lengths.append(tape.steps - len(tape.detours) - counted)
            counted += lengths[-1]
        paid = np.array(tape.paid, dtype=np.float64).reshape(-1, len(self.simulator.objectives)).T
        counts = tape.counts(paid) if self.counting else None
        episodes = np.array(lengths, int), np.array(ended, bool)
        return Summary.of(
            paid, *episodes, self.discount, tape.detours, counts=counts, states=tape.states, error=error
        )


class _Tape:
    """Plays episodes, and notes what happens in flat lists."""

    def __init__(self, simulator: "Simulator", batch: Batch, counting: bool) -> None:
        self._simulator, self._batch, self._rng = simulator, batch, np.random.default_rng(batch.seed)
        self._seed: int | None = int(self._rng.integers(2**31))
        self._counting, self._act = counting, batch.policy
        self.paid: list[float] = []
        self.detours: list[int] = []
        self.states: list[tuple[Any, Allowed]] = []
        self._moves: list[int] = []  # each step's pair and successor
        self._starts: list[int] = []
        self._lots: dict[Hashable, Lot] = {}
        self._draws = iter(self._rng.random(batch.allowance).tolist())

    @property
    def steps(self) -> int:
        return len(self.paid) // len(self._simulator.objectives)

    def episode(self, last: int, rejoining: bool) -> bool:
        """Play one episode, until `steps` is `last` at the latest. Returns whether it ended."""
        play, policy = self._count if self._counting else self._follow, self._batch.policy
        if not self._counting and isinstance(policy, Policy):
            self._act = policy.episode(self._rng)
        self._reset()
        ended, cut = play(last - self.steps)
        while rejoining and cut and self.steps < last:
            left_off, over = as_label(self._simulator.observation), False
            self._reset()
            while not over and self.steps < last and as_label(self._simulator.observation) != left_off:
                over = any(play(1))
                self.detours.append(self.steps - 1)
            ended, cut = (False, False) if over else play(last - self.steps)
        return ended

    def _reset(self) -> None:
        observation, self._seed = self._simulator.reset(self._seed), None
        if self._counting:
            self._starts.append(self._lot(observation)[0])

    def _follow(self, length: int) -> tuple[bool, bool]:
        """Up to `length` steps of any policy. Returns whether the episode ended, or was cut off."""
        simulator = self._simulator
        for _ in range(length):
            _, paid, ended, cut = simulator.step(simulator.raw_action(self._act(simulator.observation)))
            self.paid += paid
            if ended or cut:
                return bool(ended), bool(cut)
        return False, False

    def _count(self, length: int) -> tuple[bool, bool]:
        """The same for a table, noting each transition."""
        simulator, rewards, moves = self._simulator, self.paid, self._moves
        step, find, is_array = simulator.step, self._lots.get, isinstance(simulator.observation, np.ndarray)
        state, options, edges = self._lot(simulator.observation)
        for draw in islice(self._draws, length):
            pair, action = options[bisect(edges, draw)] if edges else options[0]
            observation, paid, ended, cut = step(action)
            if ended:
                rewards += paid
                moves += pair, ENDED
                return True, False
            plain = is_array and not simulator.info
            state, options, edges = (plain and find(observation.tobytes())) or self._lot(observation)
            rewards += paid
            moves += pair, state
            if cut:
                return False, True
        return False, False

    def _lot(self, observation: Any) -> Lot:
        key = quick_key(observation, self._simulator.info)
        if (lot := self._lots.get(key)) is None:
            lot = self._lots[key] = self._new_lot(as_label(observation), self._simulator.allowed())
        return lot

    def _new_lot(self, label: Hashable, allowed: Allowed) -> Lot:
        simulator, policy, state = self._simulator, self._batch.policy, len(self.states)
        assert isinstance(policy, TablePolicy)
        if allowed and allowed[-1] >= len(simulator.actions):
            raise InputError(f"The action mask of state {quoted(label)} is longer than the list of actions.")
        self.states.append((label, allowed))
        if (row := policy.states.find(label)) is not None:
            entries = slice(policy.first_entry[row], policy.first_entry[row + 1])
            actions, shares = policy.action[entries].tolist(), policy.probability[entries].tolist()
        elif self._batch.exploring:
            actions = list(allowed or range(len(simulator.actions)))
            shares = [1 / len(actions)] * len(actions)
        else:
            actions, shares = [policy.unseen_action or 0], [1.0]
        first = state * len(simulator.actions)
        options = [(first + action, simulator.raw_action(simulator.actions[action])) for action in actions]
        return state, options, list(accumulate(shares[:-1]))

    def counts(self, paid: np.ndarray) -> Counts:
        pair, successor = np.array(self._moves, dtype=np.int32).reshape(-1, 2).T
        starts = np.array(self._starts, dtype=np.int32)
        rewards = np.hstack([paid, np.zeros((len(paid), len(starts)))])
        pair, successor = np.append(pair, np.full_like(starts, START)), np.append(successor, starts)
        counts = Counts(pair, successor, np.ones(len(pair)), rewards, rewards**2)
        # A few steps are cheaper to send than to sort.
        return Counts.merged([counts]) if len(pair) > 2000 else counts
