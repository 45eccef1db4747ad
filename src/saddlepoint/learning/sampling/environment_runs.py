"""Runs a batch in an environment that is written in Python, adding as little as it can to each step."""

from bisect import bisect
from collections.abc import Callable, Hashable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.learning.sampling.batches import Batch, Summary
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.experience import ENDED, START, Counts
from saddlepoint.models.labels import as_label
from saddlepoint.models.policy import Policy, TablePolicy
from saddlepoint.models.sightings import Allowed

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

# A state's number in the batch, its pairs with their raw actions, and where their shares of 0 to 1 meet.
Lot = tuple[int, list[tuple[int, Any]], list[float]]


class EnvironmentRuns:
    """With `counting`, policies are tables and transitions are counted. Without, a policy is any callable."""

    def __init__(self, simulator: "Simulator", discount: float, counting: bool) -> None:
        self.simulator, self.discount, self.counting = simulator, discount, counting

    def __call__(self, batch: Batch) -> Summary:
        simulator, rng = self.simulator, np.random.default_rng(batch.seed)
        tape = _Tape(simulator, batch, rng)
        seed: int | None = int(rng.integers(2**31))
        lengths, ended, error, steps, width = [], [], None, 0, len(simulator.objectives)
        while steps < batch.steps and (batch.exploring or steps + batch.length <= batch.allowance):
            length, over = min(batch.length, batch.allowance - steps), False
            try:
                observation, seed = simulator.reset(seed), None
                over = (tape.count if self.counting else tape.follow)(observation, length)
            except InputError as raised:
                error = raised
            lengths.append(len(tape.paid) // width - steps)
            ended.append(over)
            steps += lengths[-1]
            if error:
                break
        paid = np.array(tape.paid, dtype=np.float64).reshape(-1, width).T
        counts = tape.counts(paid) if self.counting else None
        return Summary.of(
            paid, np.array(lengths, int), np.array(ended, bool), self.discount, counts, tape.states, error
        )


class _Tape:
    """Plays episodes, and notes what happens in flat lists."""

    def __init__(self, simulator: "Simulator", batch: Batch, rng: np.random.Generator) -> None:
        self._simulator, self._batch, self._rng = simulator, batch, rng
        self.paid: list[float] = []
        self.states: list[tuple[Any, Allowed]] = []
        self._moves: list[int] = []  # each step's pair and successor
        self._starts: list[int] = []
        self._lots: dict[Hashable, Lot] = {}
        self._draws = iter(rng.random(batch.allowance).tolist())

    def follow(self, observation: Any, length: int) -> bool:
        """One episode of any policy. Returns whether it ended."""
        simulator, policy = self._simulator, self._batch.policy
        act: Callable[[Any], Any] = policy.episode(self._rng) if isinstance(policy, Policy) else policy
        for _ in range(length):
            observation, paid, ended, cut = simulator.step(simulator.raw_action(act(observation)))
            self.paid += paid
            if ended or cut:
                return bool(ended)
        return False

    def count(self, observation: Any, length: int) -> bool:
        """One episode of a table. Returns whether it ended."""
        simulator, lots, rewards, moves = self._simulator, self._lots, self.paid, self._moves
        step, find, is_array = simulator.step, lots.get, isinstance(observation, np.ndarray)
        state, options, edges = self._lot(observation)
        self._starts.append(state)
        for _, draw in zip(range(length), self._draws, strict=False):
            pair, action = options[bisect(edges, draw)] if edges else options[0]
            observation, paid, ended, cut = step(action)
            if ended:
                rewards += paid
                moves += pair, ENDED
                return True
            plain = is_array and not simulator.info
            state, options, edges = (plain and find(observation.tobytes())) or self._lot(observation)
            rewards += paid
            moves += pair, state
            if cut:
                break
        return False

    def _lot(self, observation: Any) -> Lot:
        info = self._simulator.info
        key: Hashable = (
            observation.tobytes() if isinstance(observation, np.ndarray) else as_label(observation)
        )
        if info and (mask := info.get("action_mask", info.get("admissible_actions"))) is not None:
            key = key, mask.tobytes() if isinstance(mask, np.ndarray) else tuple(mask)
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
