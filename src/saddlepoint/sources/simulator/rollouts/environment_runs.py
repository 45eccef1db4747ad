"""Runs a batch in an environment that is written in Python, adding as little as it can to each step."""

from array import array
from bisect import bisect
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from saddlepoint.environments.action_masks import Allowed, quick_key
from saddlepoint.environments.seeds import reset_seeds
from saddlepoint.policies.formed import Call
from saddlepoint.policies.memory_policy import remembers
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import as_label
from saddlepoint.sources.counts import ENDED, Counts
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.unseen import action_when_unseen

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator

# A state's actions, each as a number and in raw form, and where their shares of 0 to 1 meet.
Options = tuple[list[tuple[int, Any]], list[float]]
Categorical = tuple[int, list[tuple[int, Any]], list[float]]  # the same after the state's number in the batch

_ATTEMPTS = 5  # to rejoin an episode; they are all in vain where the observation holds the time

# What each policy does on seeing an observation. It is worked out once, and serves all its batches.
_KNOWN: WeakKeyDictionary[Any, dict[Hashable, tuple[tuple[Hashable, Allowed], Options]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class EnvironmentRuns:
    simulator: "Simulator"
    discount: float
    counting: bool  # policies are tables and transitions are counted; otherwise a policy is any callable
    rejoining: bool  # an episode that the environment cuts off goes on when a new one comes to the same state

    def __call__(self, batch: Batch) -> Rollout:
        buffer = _RolloutBuffer(self.simulator, batch, self.counting)
        error = None
        try:
            buffer.play(self.rejoining and not batch.exploring)
        except InputError as raised:
            error = raised
        paid = np.frombuffer(buffer.paid).reshape(-1, len(self.simulator.objectives)).T.copy()
        counts = buffer.counts(paid) if self.counting else None
        episodes = buffer.lengths(), np.array(buffer.ended, bool)
        return Rollout.of(
            paid,
            *episodes,
            self.discount / batch.survival,
            buffer.detours,
            counts=counts,
            starts=np.array(buffer.starts, np.int32),
            states=buffer.states,
            planned=np.array(buffer.planned) if batch.survival < 1 else None,
            error=error,
            cut_offs=buffer.cut_offs,
        )


class _RolloutBuffer:
    """Plays episodes, and notes what happens in flat lists."""

    def __init__(self, simulator: "Simulator", batch: Batch, counting: bool) -> None:
        self._simulator, self._batch, self._rng = simulator, batch, np.random.default_rng(batch.seed)
        self._seeds = reset_seeds(self._rng)
        self._counting, self._act, self._width = counting, batch.policy, len(simulator.objectives)
        self._known = _KNOWN.setdefault(batch.policy, {}) if counting else {}
        self._tells = isinstance(batch.policy, Policy) and remembers(batch.policy)
        self._timed = isinstance(batch.policy, Call) and batch.policy.timed
        self._last: dict[str, float] | None = None  # what the last step paid, if the policy is told
        self.paid = array("d")
        self.ended: list[bool] = []
        self._begun: list[int] = []  # where each episode begins in `paid`
        self.planned: list[int] = []
        self.detours: list[int] = []
        self.cut_offs: list[int] = []
        self.states: list[tuple[Any, Allowed]] = []
        self._moves: list[int] = []  # each step's state, action and successor
        self.starts: list[int] = []
        self._categoricals: dict[Hashable, Categorical] = {}
        self._draws = iter(self._rng.random(batch.allowance).tolist())

    @property
    def steps(self) -> int:
        return len(self.paid) // self._width

    def lengths(self) -> np.ndarray:
        bounds = np.array([*self._begun, len(self.paid)]) // self._width
        return np.diff(bounds - np.searchsorted(self.detours, bounds))

    def play(self, rejoining: bool) -> None:
        """Play the batch's episodes."""
        batch, paid, width, ends = self._batch, self.paid, self._width, self.ended
        play, steps = self._count if self._counting else self._follow, 0
        if self._counting and batch.policy.horizon:
            play = self._count_by_step
        remembering = self._tells or self._timed  # A detour would be taken for a part of the episode.
        stop = min(batch.steps, batch.allowance - (0 if batch.exploring else batch.length - 1))
        thinned, longest, allowance = batch.survival < 1, batch.length, batch.allowance
        anew = self._timed or (not self._counting and isinstance(batch.policy, Policy))
        while steps < stop:
            self._begun.append(len(paid))
            ends.append(False)
            length = longest if steps + longest <= allowance else allowance - steps
            if thinned:
                self.planned.append(int(self._rng.geometric(1 - batch.survival)))
                length = min(length, self.planned[-1])
            if anew:
                self._act, self._last = batch.policy.episode(self._rng), None
            self._reset(steps > 0)
            ends[-1], cut = play(length)
            if cut:
                self.cut_offs.append(self.steps - steps)
                ends[-1] = rejoining and not remembering and self._rejoin(length - self.cut_offs[-1])
            steps = len(paid) // width

    def _rejoin(self, left: int) -> bool:
        """Go on with an episode that was cut off, for at most `left` steps. Returns whether it ended."""
        ended, cut = False, True
        while cut and left and self._return_to(as_label(self._simulator.observation)):
            before = self.steps
            ended, cut = self._play(min(left, self._batch.allowance - before))
            left -= self.steps - before
        return ended

    def _return_to(self, label: Hashable) -> bool:
        """Play new episodes, which count for no total, until one shows this observation."""
        last = min(self.steps + 2 * self._batch.length, self._batch.allowance)
        for _ in range(_ATTEMPTS):
            self._reset(True)
            over = False
            while not over and self.steps < last:
                if as_label(self._simulator.observation) == label:
                    return True
                over = any(self._play(1))
                self.detours.append(self.steps - 1)
            if not over:
                break
        return False

    def _play(self, length: int) -> tuple[bool, bool]:
        return self._count(length) if self._counting else self._follow(length)

    def _reset(self, following: bool) -> None:
        simulator = self._simulator
        observation = simulator.reset(next(self._seeds), following)
        if self._counting:
            is_plain = type(observation) is np.ndarray and not simulator.info
            self._now = here = (
                is_plain and self._categoricals.get(observation.tobytes())
            ) or self._categorical(observation)
            self.starts.append(here[0])

    def _follow(self, length: int) -> tuple[bool, bool]:
        """Up to `length` steps of any policy. Returns whether the episode ended, or was cut off."""
        simulator = self._simulator
        for _ in range(length):
            told = (self._last,) if self._tells else ()
            _, paid, ended, cut = simulator.step(
                simulator.raw_action(self._act(simulator.observation, *told))
            )
            if self._tells:
                self._last = dict(zip(simulator.objectives, paid, strict=True))
            self.paid.fromlist(paid)
            if ended or cut:
                return bool(ended), bool(cut)
        return False, False

    def _count(self, length: int) -> tuple[bool, bool]:
        """The same for a table, noting each transition."""
        simulator, note, moves, here = self._simulator, self.paid.fromlist, self._moves, self._now
        step, find, is_array = (
            simulator.step,
            self._categoricals.get,
            type(simulator.observation) is np.ndarray,
        )
        cut = False
        for draw in islice(self._draws, length):
            state, options, edges = here
            number, action = options[bisect(edges, draw)] if edges else options[0]
            observation, paid, ended, cut = step(action)
            if ended:
                note(paid)
                moves += state, number, ENDED
                return True, False
            here = (is_array and not simulator.info and find(observation.tobytes())) or self._categorical(
                observation
            )
            note(paid)
            moves += state, number, here[0]
            if cut:
                break
        self._now = here
        return False, bool(cut)

    def _count_by_step(self, length: int) -> tuple[bool, bool]:
        """The same for a table that depends on the time."""
        policy, flags = self._batch.policy, (False, False)
        for step in range(length):
            state, key = self._now[0], (min(step, policy.horizon - 1), *self.states[self._now[0]])
            if key not in self._known:
                self._known[key] = key[1:], self._options(*key[1:], key[0])
            self._now = state, *self._known[key][1]
            if any(flags := self._count(1)):
                break
        return flags

    def _categorical(self, observation: Any) -> Categorical:
        key = quick_key(observation, self._simulator.info)
        if (here := self._categoricals.get(key)) is None:
            if key not in self._known:
                seen = as_label(observation), self._simulator.allowed()
                self._known[key] = seen, self._options(*seen)
            seen, options = self._known[key]
            here = self._categoricals[key] = len(self.states), *options
            self.states.append(seen)
        return here

    def _options(self, label: Hashable, allowed: Allowed, step: int = 0) -> Options:
        simulator, policy = self._simulator, self._batch.policy
        assert isinstance(policy, TablePolicy)
        if allowed and allowed[-1] >= len(simulator.actions):
            raise InputError(f"The action mask of state {quoted(label)} is longer than the list of actions.")
        if (row := policy.states.find(label)) is not None:
            row += step * len(policy.states)
            entries = slice(policy.first_entry[row], policy.first_entry[row + 1])
            actions, shares = policy.action[entries].tolist(), policy.probability[entries].tolist()
        elif self._batch.exploring:
            actions = list(allowed or range(len(simulator.actions)))
            shares = [1 / len(actions)] * len(actions)
        else:
            actions, shares = [action_when_unseen(policy, label, step, allowed)], [1.0]
        raw = [(action, simulator.raw_action(simulator.actions[action])) for action in actions]
        return raw, list(accumulate(shares[:-1]))

    def counts(self, paid: np.ndarray) -> Counts:
        state, action, successor = np.fromiter(self._moves, np.int32).reshape(-1, 3).T
        counts = Counts.of_steps(state, action, successor, paid, None)
        # A few steps are cheaper to send than to sort.
        return Counts.merged([counts]) if len(state) > 2000 else counts
