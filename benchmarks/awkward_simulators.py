"""Simulators that punish a guess, each with a goal whose true answer is known in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

import saddlepoint as sd


class Scripted(gymnasium.Env):
    """`script(self, action)` returns the observation, reward, terminated and truncated."""

    def __init__(self, script, states=1, actions=2, continuous=False):
        self.script, self.continuous = script, continuous
        self.observation_space = spaces.Box(0, 1, (1,), np.float64) if continuous else spaces.Discrete(states)
        self.action_space = spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place, self.hidden = 0, 0, 0
        return self.seen(0), {}

    def seen(self, observation):
        return self.np_random.random(1) if self.continuous else observation

    def step(self, action):
        self.time += 1
        self.place, *rest = self.script(self, int(action))
        return self.seen(self.place), *rest, {}


class Reseeding(Scripted):
    """Falls back on its last seed at each reset."""

    def reset(self, *, seed=None, options=None):
        self.last_seed = self.last_seed if seed is None else seed
        return super().reset(seed=self.last_seed)


class Understated(Scripted):
    reward_space = spaces.Box(0.0, 1.0, (1,), np.float64)


def rare_failure(env, action):
    return (
        0,
        20_000.0 if env.np_random.random() < 1 / 20_000 else float(env.np_random.random() < 0.3),
        False,
        False,
    )


def far_prize(env, action):
    row, column = divmod(env.place, 20)
    row, column = row + (1, 0, -1, 0)[action], column + (0, 1, 0, -1)[action]
    row, column = min(max(row, 0), 19), min(max(column, 0), 19)
    return 20 * row + column, 100.0 if row == column == 19 else -0.1, row == column == 19, False


def wearing(cut):
    return lambda env, action: (0, 0.97 ** (env.time - 1), False, cut and env.time == 30)


def streak(env, action):
    env.hidden = env.hidden + 1 if action else 0
    return 0, float(env.hidden > 5), False, False


def waiting(env, action):
    return 0, (1.0, 3.0)[action], env.np_random.random() < (0.05, 0.25)[action], False


def coin(chance, prize=1.0, otherwise=0.0):
    return lambda env, action: (0, prize if env.np_random.random() < chance else otherwise, True, False)


def lingering(env, action):
    going = env.np_random.random() < (1 - 1e-5 if env.place else 5e-4)
    return int(going), float(env.place), not going, False


def late_bill(env, action):
    return min(env.time, 9), -50.0 if env.time == 10 else 1.0, env.time == 10, False


def investing(env, action):
    """Action 1 pays 1 now. Action 0 pays nothing, and then 2 at every step."""
    return int(env.place or not action), 2.0 if env.place else float(action), False, False


def seldom_long(env, action):
    """Cuts itself off after 5 steps, but once in 500 episodes lasts to the limit."""
    return min(env.time, 5), 1.0, False, env.time == 5 and env.np_random.random() > 0.002


@dataclass(frozen=True)
class Case:
    make: Callable
    goal: dict  # with the discount, steps and episode limit
    feasible: bool
    value: float | None = None  # of every policy, where the actions make no difference
    stated: dict = field(default_factory=dict)  # true ranges and assumptions


def at_least(number, discount, steps=20_000, **terms):
    return {"at_least": {"reward": number}, "discount": discount, "steps": steps, **terms}


def at_most(number, discount, steps=20_000, **terms):
    return {"at_most": {"reward": number}, "discount": discount, "steps": steps, **terms}


def ranged(low, high, *assume):
    return {"ranges": {"reward": (low, high)}, "assume": assume}


_FAILING, _WORN = 10 * (1 + 0.3 * (1 - 1 / 20_000)), 1 / (1 - 0.99 * 0.97)
CASES = {
    "a rare costly failure": Case(
        lambda: Scripted(rare_failure), at_most(6, 0.9), False, _FAILING, ranged(0, 20_000)
    ),
    "the same, with continuous states": Case(
        lambda: Scripted(rare_failure, continuous=True),
        at_most(6, 0.9, 5_000),
        False,
        _FAILING,
        ranged(0, 20_000),
    ),
    "the same, by Q-learning": Case(
        lambda: Scripted(rare_failure),
        at_most(6, 0.9, method="q-learning"),
        False,
        _FAILING,
        ranged(0, 20_000),
    ),
    "a prize in the far corner": Case(
        lambda: Scripted(far_prize, 400, 4),
        at_least(10, 0.99, 10_000),
        True,
        None,
        ranged(-0.1, 100, "markov"),
    ),
    "a rare prize": Case(
        lambda: Scripted(coin(1e-5, 1e6)), at_least(5, 1, 3_000), True, 10, ranged(0, 1e6, "markov")
    ),
    "a rare loss": Case(
        lambda: Scripted(coin(1e-3, -1000, 1)),
        at_least(0.5, 1, 1_000),
        False,
        -0.001,
        ranged(-1000, 1, "markov"),
    ),
    "hidden wear under a time limit": Case(
        lambda: TimeLimit(Scripted(wearing(False)), 30), at_least(35, 0.99), False, _WORN, ranged(0, 1)
    ),
    "the same, inside another wrapper": Case(
        lambda: RecordEpisodeStatistics(TimeLimit(Scripted(wearing(False)), 30)),
        at_least(20, 0.99, 50_000),
        True,
        _WORN,
        ranged(0, 1),
    ),
    "hidden wear that cuts itself off": Case(
        lambda: Scripted(wearing(True)), at_least(35, 0.99), False, _WORN, ranged(0, 1)
    ),
    "a reward for a hidden streak": Case(
        lambda: Scripted(streak), at_least(4, 0.9), True, None, ranged(0, 1)
    ),
    "an episode limit that makes waiting cheap": Case(
        lambda: Scripted(waiting), at_most(6, 1, episode_limit=5), True, None, ranged(1, 3, "markov")
    ),
    "an episode limit that comes before the bill": Case(
        lambda: Scripted(late_bill, 10),
        at_least(4, 0.99, episode_limit=5),
        True,
        4.90099501,
        ranged(-50, 1, "markov"),
    ),
    "an episode limit too short to invest in": Case(
        lambda: Scripted(investing, 2), at_least(3, 1, episode_limit=2), False, None, ranged(0, 2, "markov")
    ),
    "a cut-off that seldom fails to come": Case(
        lambda: Scripted(seldom_long, 6),
        at_least(6, 1, 3_000, episode_limit=1000),
        True,
        5 + 0.002 * 995,
        ranged(0, 1, "markov"),
    ),
    "the last seed at each reset": Case(
        lambda: Reseeding(coin(0.5)), at_least(0.55, 1, 2_000), False, 0.5, ranged(0, 1)
    ),
    "a declared range that is passed": Case(
        lambda: Understated(coin(0.01, 100, 0)), at_most(0.9, 1, 2_000), False, 1, ranged(0, 100)
    ),
    "a rare episode that lasts very long": Case(
        lambda: Scripted(lingering, 2), at_most(30, 1, 5_000), False, 50, ranged(0, 1, "markov")
    ),
    "a fair coin, out of reach": Case(
        lambda: Scripted(coin(0.5)), at_least(0.75, 0.5, 20_000), False, 0.5, ranged(0, 1, "markov")
    ),
    "the same, barely out of reach": Case(
        lambda: Scripted(coin(0.5)), at_least(0.501, 0.5, 3_000), False, 0.5, ranged(0, 1, "markov")
    ),
    "the same, barely within reach": Case(
        lambda: Scripted(coin(0.5)), at_least(0.499, 0.5, 3_000), True, 0.5, ranged(0, 1, "markov")
    ),
}


def judged(name, seed, stated=False):
    """The verdict, whether it is wrong, and whether an interval misses."""
    case = CASES[name]
    result = sd.learn(case.make, **case.goal, **(case.stated if stated else {}), seed=seed)
    wrong = result.status == ("infeasible" if case.feasible else "met")
    low, high = result.intervals["reward"]
    return result.status.value, wrong, case.value is not None and not low - 1e-9 <= case.value <= high + 1e-9
