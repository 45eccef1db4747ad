"""Runs training episodes on the workers, within the budget of steps, and keeps their experience."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.environments.simulator import Simulator
from saddlepoint.policies.continuous import ContinuousPolicy, Signature
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.runtime.progress import report
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.transitions import Transitions

_KEPT_STEPS = 3_000  # of one call of `run`; past them, workers send back totals alone
_UNSEEN = 0.01  # the discounted weight that a training episode may leave out
_FEWEST_EPISODES = 6


@dataclass(frozen=True, eq=False)
class _Acting:
    policy: Policy | None  # None acts at random
    slips: float  # the share of random actions
    kept_share: float  # of a batch's steps


@dataclass(frozen=True, eq=False, kw_only=True)
class _Played(Rollout):
    kept: list[Transitions]


@dataclass(frozen=True, eq=False)
class _Player:
    """What every batch shares. Without a signature, observations may be anything and are not kept."""

    simulator: Simulator
    signature: Signature | None
    discount: float
    horizon: int

    def __call__(self, batch: Batch) -> _Played:
        """About the batch's steps, in whole episodes."""
        rng, used, acting = np.random.default_rng(batch.seed), 0, batch.policy
        assert isinstance(acting, _Acting)
        episodes: list[Transitions] = []
        kept = 0
        while not episodes or (
            used * (1 + 0.5 / len(episodes)) < batch.steps and used + self.horizon <= batch.allowance
        ):
            observation = self.simulator.reset(int(rng.integers(2**31)))
            episodes.append(self._episode(observation, acting, rng))
            kept += bool(self.signature) and used <= acting.kept_share * batch.steps
            used += len(episodes[-1])
        return _Played.of(
            np.vstack([each.rewards for each in episodes]).T,
            np.array([len(each) for each in episodes]),
            np.array([each.terminated[-1] for each in episodes]),
            self.discount,
            kept=[Transitions.joined(episodes[:kept])] if kept else [],
        )

    def _episode(self, observation: object, acting: _Acting, rng: np.random.Generator) -> Transitions:
        simulator, policy = self.simulator, acting.policy
        read = self.signature.read if self.signature else lambda _: []
        states, actions, rewards = [read(observation)], [], []
        for _ in range(self.horizon):
            if policy is None or (acting.slips and rng.random() < acting.slips):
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


class GatheredEpisodes:
    def __init__(self, sampler: Sampler, signature: Signature | None, earlier: Transitions | None) -> None:
        assert isinstance(sampler.source, Simulator)
        self.simulator = sampler.source
        self.sampler, self.kept = sampler, [] if earlier is None else [earlier]
        # On a small budget the check cuts episodes early. Policies should still be compared on whole ones.
        whole = 0 if sampler.limit else sampler.criterion.steps_until(_UNSEEN)
        self.horizon = max(sampler.length, int(min(whole, sampler.budget // _FEWEST_EPISODES)))
        self.length = float(min(self.horizon, sampler.source.limit or self.horizon))  # typical of late
        self._player, self._lengths = (
            _Player(sampler.source, signature, sampler.discount, self.horizon),
            [1.0],
        )

    @property
    def least_budget(self) -> int:
        return _FEWEST_EPISODES * self.sampler.length

    def require_budget(self) -> None:
        sampler = self.sampler
        if sampler.budget < (least := self.least_budget):
            raise InputError(
                f"An episode can take {sampler.length:,} steps: give steps of at least {least:,}."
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
        self.sampler.memory.widen(rewards)
        self.sampler.used += steps
        report("learning", self.sampler.used, self.sampler.budget)

    def run(self, policy: Policy | None, steps: int, slips: float = 0.0) -> Floats:
        """(episodes, J + 1) totals, and the tail that the check would allow for: at least one episode."""
        sampler, acting = self.sampler, _Acting(policy, slips, _KEPT_STEPS / max(steps, 1))
        sampler.typical, played = self.length, []
        for rollout in sampler.wave(
            self._player, [acting], min(steps, sampler.left // 2), self.horizon, False
        ):
            played.append(rollout)
            sampler.rules.note(rollout)
            self.kept += rollout.kept
            self.spend(0, rollout.extremes)
        totals, lengths, ended = Rollout.episodes_of(played)
        if policy is not None:
            self._lengths.append(lengths.mean())
            self.length = max(self._lengths[-5:])
        whole = ended | (sampler.limit is not None)
        return np.column_stack(
            [totals, np.where(whole, 0, sampler.rules.reach(lengths.clip(max=sampler.length)))]
        )
