"""Adds what batches saw to the experience, numbering an environment's states as they are met."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import offsets, owners
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.simulator.experience import ENDED, START, Counts, Experience
from saddlepoint.sources.simulator.rollouts.batches import Summary


class Memory:
    def __init__(self, source: Any, earlier: Experience | None) -> None:
        """`source` is an `MDP` or a `Simulator`."""
        self._numbered, width = isinstance(source, MDP), len(source.objectives)
        states, first_pair, action = Labels((), "state"), offsets([]), np.empty(0, dtype=np.int32)
        if self._numbered:
            states, first_pair, action = source.states, source.pairs.first_pair, source.pairs.action
        nothing = Counts.empty(width), np.zeros((2, width))
        fresh = Experience(states, source.actions, source.objectives, first_pair, action, *nothing)
        if earlier is not None:
            if earlier.objectives != fresh.objectives or earlier.actions != fresh.actions:
                raise InputError(
                    f"resume comes from a simulator with other actions or objectives "
                    f"({', '.join(earlier.objectives)})."
                )
            same = np.array_equal(earlier.first_pair, first_pair) and np.array_equal(earlier.action, action)
            if self._numbered and not same:
                raise InputError("resume comes from a simulator with other states than this model's.")
        self._kept = (
            fresh
            if earlier is None
            else replace(earlier, states=source.states)
            if self._numbered
            else earlier
        )
        self.extremes, self.steps, self.checks = self._kept.extremes, self._kept.steps, self._kept.checks
        self._waiting: list[tuple[Counts, list[int]]] = []
        self._numbers: dict[Any, int] = {}
        self._offered: list[tuple[int, ...]] = []
        if not self._numbered:
            self._numbers = {label: number for number, label in enumerate(self._kept.states)}
            self._offered = [
                tuple(each.tolist()) for each in np.split(self._kept.action, self._kept.first_pair[1:])[:-1]
            ]
        self._every_action = () if self._numbered else tuple(range(len(source.actions)))

    def add(self, summary: Summary) -> None:
        self.steps += summary.steps
        self.extremes = np.array(
            [
                np.minimum(self.extremes[0], summary.extremes[0]),
                np.maximum(self.extremes[1], summary.extremes[1]),
            ]
        )
        if summary.counts is not None:
            self._waiting.append((summary.counts, [self._number(*each) for each in summary.states]))

    def _number(self, label: Any, allowed: tuple[int, ...] | None) -> int:
        offered = allowed or self._every_action
        number = self._numbers.setdefault(label, len(self._numbers))
        if number == len(self._offered):
            within_limit("states reached by a step function", number + 1)
            self._offered.append(offered)
        elif self._offered[number] != offered:
            raise InputError(
                f"State {quoted(label)} has come with two different action masks. "
                "Put the mask, or what it depends on, in the observation."
            )
        return number

    @property
    def experience(self) -> Experience:
        kept = self._kept
        if len(new := self._offered[len(kept.states) :]):
            first_pair = offsets([*np.diff(kept.first_pair), *map(len, new)])
            action = np.concatenate([kept.action, *new], dtype=np.int32)
            kept = replace(kept, states=Labels(self._numbers, "state"), first_pair=first_pair, action=action)
        if self._waiting:
            parts = [counts for counts, _ in self._waiting]
            if not self._numbered:
                keys = owners(kept.first_pair).astype(np.int64) * len(kept.actions) + kept.action
                parts = [_renumbered(*each, keys, len(kept.actions)) for each in self._waiting if each[1]]
            kept, self._waiting = replace(kept, counts=Counts.merged([kept.counts, *parts])), []
        if (kept.steps, kept.checks) != (self.steps, self.checks):
            kept = replace(kept, extremes=self.extremes, steps=self.steps, checks=self.checks)
        self._kept = kept
        return kept


def _renumbered(counts: Counts, numbers: list[int], keys: np.ndarray, actions: int) -> Counts:
    """A batch's counts in the experience's numbers, without steps by an action that was not on offer."""
    number, began = np.array([*numbers, ENDED]), counts.pair == START
    wanted = number[counts.pair // actions] * actions + counts.pair % actions
    pair = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    kept = began | (keys[pair] == wanted)
    pair, successor = np.where(began, START, pair).astype(np.int32), number[counts.successor].astype(np.int32)
    return Counts(
        pair[kept], successor[kept], counts.count[kept], counts.sums[:, kept], counts.squares[:, kept]
    )
