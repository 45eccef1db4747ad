"""Adds what batches saw to the experience, numbering an environment's states as they are met."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.state_action_index import NOBODY, GrowingIndex, StateActionIndex
from saddlepoint.sources.counts import ENDED, Counts
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.markov_test import require_drawn_from
from saddlepoint.sources.simulator.rollouts.batches import Rollout
from saddlepoint.targets.risk import RiskAccount

if TYPE_CHECKING:
    from saddlepoint.environments.simulator import Simulator


class RunRecord:
    def __init__(self, source: "MDP | Simulator", earlier: Experience | None, risk: RiskAccount) -> None:
        width = len(source.objectives)
        if earlier and (earlier.objectives, earlier.index.actions[0]) != (source.objectives, source.actions):
            raise InputError(
                "resume comes from a simulator with other actions or objectives "
                f"({', '.join(earlier.objectives)})."
            )
        self._growing = None
        if isinstance(source, MDP):
            index = StateActionIndex.of(source)
            if earlier and not replace(earlier.index, actions=index.actions).offers_like(index):
                raise InputError("resume comes from a simulator with other states than this model's.")
            if earlier:
                require_drawn_from(source, earlier)
        else:
            self._growing = GrowingIndex((source.actions, NOBODY), earlier.index if earlier else None)
            index = self._growing.so_far()
        self._kept = Experience(
            index=index,
            counts=earlier.counts if earlier else Counts.empty(width),
            starts=earlier.starts if earlier else np.zeros(len(index.states) + 1),
            objectives=source.objectives,
            extremes=earlier.extremes if earlier else np.zeros((2, width)),
            contradiction=earlier.contradiction if earlier else None,
        )
        self.extremes = self._kept.extremes
        self.steps, self.risk = earlier.steps if earlier else 0, risk
        self.checks = risk.checks  # for resumed runs: one that never had an episode has risked nothing
        self._counts: list[Counts] = []
        self._starts: list[np.ndarray] = []

    def count_checks(self) -> None:
        """Say that the checks drawn so far have put their risk at stake."""
        self.checks = self.risk.checks

    def widen(self, rewards: Floats) -> None:
        """Take in rewards (n, J) that were paid."""
        seen = np.vstack([self.extremes, rewards])
        self.extremes = np.array([seen.min(axis=0), seen.max(axis=0)])

    def note_contradiction(self, contradiction: str | None) -> None:
        """Keep it for resumed runs, whose own steps may be too few to show it again."""
        if contradiction != self._kept.contradiction:
            self._kept = replace(self._kept, contradiction=contradiction)

    def add(self, rollout: Rollout) -> None:
        self.steps += rollout.steps
        self.widen(rollout.extremes)
        if (counts := rollout.counts) is None:
            return
        starts = rollout.starts
        if self._growing is not None:
            number = np.array([*(self._growing.alone(*each) for each in rollout.states), ENDED], np.int32)
            counts = replace(counts, state=number[counts.state], successor=number[counts.successor])
            starts = number[starts]
        self._counts.append(counts)
        self._starts.append(starts)

    @property
    def experience(self) -> Experience:
        kept = self._kept
        index, counts, starts = kept.index, kept.counts, kept.starts
        if self._growing is not None and (new := len(self._growing.sizes) - len(index.states)):
            index, starts = self._growing.so_far(), np.insert(starts, -1, np.zeros(new))
        if self._counts:
            counts = Counts.merged([counts, *self._counts])
            if not (offered := index.find(counts.state, counts.action) >= 0).all():
                counts = counts.where(offered)
            starts = starts + np.bincount(np.concatenate(self._starts) % len(starts), minlength=len(starts))
            self._counts, self._starts = [], []
        if counts is not kept.counts or (kept.steps, kept.checks) != (self.steps, self.checks):
            self._kept = replace(
                kept,
                index=index,
                counts=counts,
                starts=starts,
                extremes=self.extremes,
                steps=self.steps,
                checks=self.checks,
            )
        return self._kept
