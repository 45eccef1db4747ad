from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces

import saddlepoint as sd

pettingzoo = pytest.importorskip("pettingzoo")


class Nim(pettingzoo.AECEnv):
    """Take one or two stones; the last wins. Both see the heap, and not whose turn it is."""

    metadata: ClassVar = {}
    render_mode = None

    def __init__(self, heap, masks, limit=None):
        self.possible_agents, self.first, self.masks, self.limit = ["a", "b"], heap, masks, limit

    def observation_space(self, agent):
        return spaces.Discrete(9)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.heap, self.clock = ["a", "b"], "a", self.first, 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            {"a": 0, "b": 0} for _ in range(4)
        )
        self.infos = {"a": {}, "b": {}}

    def observe(self, agent):
        if not self.masks:
            return self.heap
        return {"observation": self.heap, "action_mask": np.array([1, self.heap > 1], np.int8)}

    def step(self, action):
        if action is None:
            self._was_dead_step(action)
            return
        mover, other = sorted("ab", key=lambda agent: agent != self.agent_selection)
        self.heap, self.agent_selection, self.clock = max(self.heap - 1 - action, 0), other, self.clock + 1
        self.rewards = {mover: float(not self.heap), other: -float(not self.heap)}
        self.terminations = dict.fromkeys("ab", not self.heap)
        self.truncations = dict.fromkeys("ab", self.clock == self.limit)


@pytest.mark.parametrize("method", ["auto", "minimax-q"])
@pytest.mark.parametrize(("masks", "limit"), [(False, None), (True, None), (True, 3)])
def test_nim_is_won_on_the_third_move(method, masks, limit, tmp_path):
    from pettingzoo.utils import turn_based_aec_to_parallel

    env = turn_based_aec_to_parallel(Nim(4, masks, limit))
    found = sd.learn_equilibrium(env, steps=2000, seed=0, discount=0.95, method=method)
    assert found.values == pytest.approx((0.9025, -0.9025), abs=1e-6)
    sd.save(found, tmp_path / "nim.json")
    for seed in range(5):
        seen = env.reset()
        while env.agents:
            observations, rewards, *_, infos = env.step(sd.load(tmp_path / "nim.json").act(*seen, rng=seed))
            seen = observations, infos
        assert rewards["a"] == 1


class Shifts(pettingzoo.ParallelEnv):
    """Each agent is paid 1 a step while present. `leaves` gives its last step and its two flags then."""

    def __init__(self, leaves, joins=0):
        self.possible_agents, self.leaves, self.joins = ["a", "b"], leaves, joins

    def observation_space(self, agent):
        return spaces.Discrete(9)

    def action_space(self, agent):
        return spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        self.agents, self.now = ["a"] if self.joins else ["a", "b"], 0
        return dict.fromkeys(self.agents, 0), {each: {} for each in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.now += 1
        present = self.agents + ["b"] * (self.now == self.joins)
        terminated, truncated = (
            {each: self.leaves[each][0] == self.now and self.leaves[each][k] for each in present}
            for k in (1, 2)
        )
        self.agents = [each for each in present if not terminated[each] and not truncated[each]]
        paid = {each: float(each in actions) for each in present}
        return dict.fromkeys(present, self.now), paid, terminated, truncated, {each: {} for each in present}


@pytest.mark.parametrize(
    ("env", "values"),
    [
        (Shifts({"a": (1, False, True), "b": (3, True, False)}), (1, 1.75)),
        (Shifts({"a": (2, True, False), "b": (3, True, False)}, joins=1), (1.5, 0.75)),
    ],
)
def test_agents_leave_and_join_while_the_other_plays_on(env, values):
    assert sd.learn_equilibrium(env, steps=100, seed=0, discount=0.5).values == pytest.approx(values)


def test_both_flags_together_are_an_end():
    class Blind(Shifts):
        def step(self, actions):
            observations, *rest = super().step(actions)
            return dict.fromkeys(observations, 0), *rest

    env = Blind(dict.fromkeys("ab", (1, True, True)))
    assert sd.learn_equilibrium(env, steps=100, seed=0, discount=0.5).values == pytest.approx((1, 1))
