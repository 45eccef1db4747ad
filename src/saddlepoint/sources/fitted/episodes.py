"""Runs training episodes on the workers, within the budget of steps, and keeps their experience."""

import math
from dataclasses import dataclass

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.continuous import ContinuousPolicy, Signature
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.runtime.progress import report
from saddlepoint.sources.fitted.transitions import Transitions
from saddlepoint.sources.simulator.sampler import Sampler

_MOST_BATCHES, _SHORTEST_BATCH = 64, 25
_KEPT_STEPS = 3_000  # of one call of `run`; past them, workers send back totals alone
_UNSEEN = 0.01  # the discounted weight that a training episode may leave out
_FEWEST_EPISODES = 6


@dataclass(frozen=True, eq=False)
class _Batch:
    policy: Policy | None  # None acts at random
    slips: float  # the share of random actions
    seed: int
    steps: int  # about as many as this, in whole episodes
    allowance: int  # and never more than this
    kept_steps: int


@dataclass(frozen=True, eq=False)
class _Player:
    """What every batch shares. Without a signature, observations may be anything and are not kept."""

    simulator: Simulator
    signature: Signature | None
    discount: float
    horizon: int

    def play(self, batch: _Batch) -> tuple[Floats, Floats, list[Transitions]]:
        """Each episode's totals, length and whether it ended; the least and most paid; and the steps kept."""
        rng, used = np.random.default_rng(batch.seed), 0
        episodes: list[Floats] = []
        extremes, kept = [], []
        while not episodes or (
            used * (1 + 0.5 / len(episodes)) < batch.steps and used + self.horizon <= batch.allowance
        ):
            observation = self.simulator.reset(None if episodes else int(rng.integers(2**31)))
            steps = self._episode(observation, batch, rng)
            totals = self.discount ** np.arange(len(steps)) @ steps.rewards
            episodes.append(np.append(totals, (len(steps), steps.terminated[-1])))
            extremes += [steps.rewards.min(axis=0), steps.rewards.max(axis=0)]
            if self.signature and used <= batch.kept_steps:
                kept.append(steps)
            used += len(steps)
        return np.array(episodes), np.array(extremes), [Transitions.joined(kept)] if kept else []

    def _episode(self, observation: object, batch: _Batch, rng: np.random.Generator) -> Transitions:
        simulator, policy = self.simulator, batch.policy
        read = self.signature.read if self.signature else lambda _: []
        states, actions, rewards = [read(observation)], [], []
        for _ in range(self.horizon):
            if policy is None or (batch.slips and rng.random() < batch.slips):
                action = int(rng.integers(len(simulator.actions)))
            else:
                action = policy.choose(states[-1]) if isinstance(policy, ContinuousPolicy) else -1
            label = policy(observation) if policy and action < 0 else simulator.actions[action]
            observation, paid, ended, cut = simulator.step(simulator.raw_action(label))
            states.append(read(observation))
            actions.append(action)
            rewards.append(paid)
            if ended or cut:
                break
        path, step = np.array(states, dtype=float), np.arange(len(actions))
        flags = (step == step[-1]) & bool(ended), step == 0
        return Transitions(path[:-1], np.array(actions, np.int32), path[1:], np.array(rewards, float), *flags)


class Episodes:
    def __init__(self, sampler: Sampler, signature: Signature | None, earlier: Transitions | None) -> None:
        self.sampler, self.kept = sampler, [] if earlier is None else [earlier]
        if sampler.budget < (least := _FEWEST_EPISODES * sampler.length):
            raise InputError(
                f"An episode can take {sampler.length:,} steps: give steps of at least {least:,}."
            )
        # On a small budget the check cuts episodes early. Policies should still be compared on whole ones.
        whole = math.log(_UNSEEN, sampler.discount) if sampler.limit is None and sampler.discount else 0
        self.horizon = max(sampler.length, int(min(whole, sampler.budget // _FEWEST_EPISODES)))
        self.length = float(min(self.horizon, sampler.source.limit or self.horizon))  # typical of late
        self._player, self._lengths = (
            _Player(sampler.source, signature, sampler.discount, self.horizon),
            [1.0],
        )

    @property
    def affordable(self) -> int:
        """How many more episodes fit in the budget, however long they turn out."""
        return self.sampler.left // self.horizon

    def experience(self) -> Transitions:
        self.kept = [Transitions.joined(self.kept)]
        return self.kept[0]

    def spend(self, steps: int, rewards: Floats) -> None:
        """Count steps against the budget, and widen the observed ranges to `rewards` (n, J)."""
        sampler = self.sampler
        seen = np.vstack([sampler.memory.extremes, rewards])
        sampler.memory.extremes = np.array([seen.min(axis=0), seen.max(axis=0)])
        sampler.used += steps
        report("learning", sampler.used, sampler.budget)

    def run(self, policy: Policy | None, steps: int, slips: float = 0.0) -> Floats:
        """(episodes, J + 1) totals, and the tail that the check would allow for: at least one episode."""
        sampler = self.sampler
        count = max(
            1, min(round(steps / max(self.length, _SHORTEST_BATCH)), _MOST_BATCHES, self.affordable // 2)
        )
        count = 2 ** int(math.log2(count))  # divides evenly among the usual numbers of workers
        batches = [
            _Batch(policy, slips, seed, steps // count, sampler.left // (2 * count), _KEPT_STEPS // count)
            for seed in sampler.rng.integers(2**63, size=count).tolist()
        ]
        parts = []
        for episodes, extremes, kept in sampler.workers.map(_Player.play, self._player, batches):
            parts.append(episodes)
            self.kept += kept
            self.spend(int(episodes[:, -2].sum()), extremes)
        *totals, lengths, ended = np.vstack(parts).T
        if policy is not None:
            self._lengths.append(lengths.mean())
            self.length = max(self._lengths[-5:])
        whole = (ended > 0) | (sampler.limit is not None)
        return np.column_stack([*totals, np.where(whole, 0, sampler.reach(lengths.clip(max=sampler.length)))])
